// What the pipeliner decides, and the two ways of writing it out.
#ifndef COMPILER_GPU_SCHEDULE_PIPELINE_H
#define COMPILER_GPU_SCHEDULE_PIPELINE_H

#include "compiler/gpu/schedule/ahead.h"

// Loads that are to run ahead of their turn together, in the order in which they stand.
typedef struct {
    ir_inst **loads;
    gpu_fetch **fetches; // one for each, if they wait in shared memory and not in registers
    int count;
    int most_stages; // of their rings, unless there is a hint
} gpu_leads;

// roles.c: a producer runs them.
void gpu_expand_roles(gpu_plan *plan, const gpu_leads *leads);
// Whether its rings would fit, with this many stages for those in loops, unless the hint is 1.
bool gpu_roles_fit(const gpu_plan *plan, const gpu_leads *leads, int stages);
// stages.c: an earlier iteration of their loop runs them. `ranges` must cover its bounds.
void gpu_expand_stages(gpu_plan *plan, ir_inst *loop, const gpu_leads *leads,
                       const value_range *ranges);

#endif
