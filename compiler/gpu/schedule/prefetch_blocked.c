// A load cannot pass a store to an array that may be its own, so a block that updates several tiles
// in place would wait for memory once for each. It asks the L2 cache for the later ones as soon as
// it has started its first load.
#include "compiler/gpu/schedule/prefetch.h"

#define MOST_PREFETCHES 8

void gpu_prefetch_blocked(gpu_plan *plan)
{
    ir_kernel *kernel = plan->kernel;
    const unsigned *grid_axes = gpu_find_grid_axes(kernel);
    prefetcher state = prefetcher_new(plan, (ir_builder){0}, kernel->body);
    ir_inst *inst = kernel->body->first;
    for (; inst && !inst->regions[0] && inst->op != IR_STORE; inst = inst->next) {
        for (int i = 0; i < inst->result_count; i++) {
            state.later[inst->results[i]->id] = inst->results[i];
        }
        if (inst->op == IR_LOAD && inst->results[0]->type.rank && !inst->note->access->read_only) {
            break;
        }
    }
    if (!inst || inst->op != IR_LOAD || plan->options->for_size) {
        return;
    }
    state.builder = gpu_builder_after(kernel, inst);
    array_set written = 0;
    for (int count = 0; inst && !inst->regions[0] && count < MOST_PREFETCHES; inst = inst->next) {
        if (inst->op == IR_LOAD && gpu_arrays_read(plan, inst) & written &&
            grid_axes[inst->results[0]->id] && prefetch_is_possible(&state, inst)) {
            prefetch_build(&state, inst);
            count++;
        }
        written |= gpu_arrays_written(plan, inst);
    }
}
