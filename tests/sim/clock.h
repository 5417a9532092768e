// Vector clocks, which say what happens before what.
//
// An agent is a warp, or a source of asynchronous accesses: an mbarrier for the copies that signal
// it, a warpgroup for its wgmmas, a thread for its bulk stores. Each counts time from 1. A warp's
// clock holds the latest time of each agent that the warp has synchronised with. A barrier passes
// on the clocks of those that arrive to those that wait.
#ifndef SIM_CLOCK_H
#define SIM_CLOCK_H

#include "tests/sim/support.h"

#pragma GCC visibility push(hidden)

// The ordinary accesses that the async proxy can see are those followed by a proxy fence.
typedef enum {
    VIEW_ORDINARY,
    VIEW_FENCED_SHARED,
    VIEW_FENCED_GLOBAL,
    VIEW_COUNT,
} clock_view;

typedef struct {
    uint32_t (*times)[VIEW_COUNT];
    int count, capacity;
} vector_clock;

void clock_advance(vector_clock *clock, int agent, uint32_t time);
void clock_join(vector_clock *into, const vector_clock *from);
void clock_fence(vector_clock *clock, clock_view view);
void clock_free(vector_clock *clock);

static inline uint32_t clock_time(const vector_clock *clock, int agent, clock_view view)
{
    return agent < clock->count ? clock->times[agent][view] : 0;
}

#pragma GCC visibility pop

#endif
