#include "tests/sim/clock.h"

#include <stdlib.h>
#include <string.h>

static void extend(vector_clock *clock, int count)
{
    if (count <= clock->count) {
        return;
    }
    if (count > clock->capacity) {
        clock->capacity = 2 * count + 16;
        clock->times = reallocate(clock->times, (size_t)clock->capacity * sizeof *clock->times);
    }
    memset(clock->times + clock->count, 0, (size_t)(count - clock->count) * sizeof *clock->times);
    clock->count = count;
}

void clock_advance(vector_clock *clock, int agent, uint32_t time)
{
    extend(clock, agent + 1);
    if (time > clock->times[agent][VIEW_ORDINARY]) {
        clock->times[agent][VIEW_ORDINARY] = time;
    }
}

void clock_join(vector_clock *into, const vector_clock *from)
{
    extend(into, from->count);
    for (int agent = 0; agent < from->count; agent++) {
        for (int view = 0; view < VIEW_COUNT; view++) {
            if (from->times[agent][view] > into->times[agent][view]) {
                into->times[agent][view] = from->times[agent][view];
            }
        }
    }
}

void clock_fence(vector_clock *clock, clock_view view)
{
    for (int agent = 0; agent < clock->count; agent++) {
        clock->times[agent][view] = clock->times[agent][VIEW_ORDINARY];
    }
}

void clock_free(vector_clock *clock)
{
    free(clock->times);
    *clock = (vector_clock){0};
}
