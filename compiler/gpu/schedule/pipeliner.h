// What the pipeliner's three parts share: pipeline.c, produced.c and streams.c.
#ifndef COMPILER_GPU_SCHEDULE_PIPELINER_H
#define COMPILER_GPU_SCHEDULE_PIPELINER_H

#include "compiler/gpu/schedule/pipeline.h"

typedef struct {
    gpu_plan *plan;
    gpu_fetch **fetches; // by value id, for the loads that the kernel had at first
    int value_count;
    const value_range *ranges;
    const bool *indexes;
    const unsigned *grid_axes;
} pipeliner;

static inline void leads_add(gpu_plan *plan, gpu_leads *leads, ir_inst *load, gpu_fetch *fetch)
{
    int count = leads->count;
    ARENA_PUSH(plan->memory, leads->loads, leads->count, load);
    if (fetch) {
        ARENA_PUSH(plan->memory, leads->fetches, count, fetch);
    }
}

static inline bool pipeliner_knows(const pipeliner *state, const ir_inst *inst)
{
    return inst->op == IR_LOAD && inst->results[0]->id < state->value_count;
}

static inline gpu_fetch *pipeliner_fetch(const pipeliner *state, const ir_inst *inst)
{
    return pipeliner_knows(state, inst) ? state->fetches[inst->results[0]->id] : NULL;
}

static inline const char *loaded_name(const gpu_plan *plan, const ir_inst *load)
{
    return plan->kernel->signature->params[load->access->param].name;
}

static inline void report_not_ahead(gpu_plan *plan, const ir_inst *load, const char *reason)
{
    gpu_fall_short(plan, load->span, "the loop does not load `%s` ahead: %s",
                   loaded_name(plan, load), reason);
}

// Gives up the extras, which take more shared memory: the other loads of a loop of dots, and skewed
// rows.
void pipeliner_drop_extras(gpu_plan *plan, gpu_fetch **fetches);
// Why the loop cannot start one of its loads early, or NULL.
const char *pipeliner_reason_to_stay(const gpu_plan *plan, const ir_inst *loop,
                                     const ir_inst *const *obstacles, const ir_inst *load);
bool pipeliner_is_short(const pipeliner *state, const ir_inst *loop);

// produced.c
bool gpu_allows_producer(gpu_plan *plan);
// None if the kernel is better off without a producer.
gpu_leads pipeliner_choose_produced(const pipeliner *state);

// streams.c
bool pipeliner_is_stream(const gpu_plan *plan, const ir_inst *loop);
void pipeliner_run_stream(const pipeliner *state, ir_inst *loop);

#endif
