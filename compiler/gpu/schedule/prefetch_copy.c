// Builds a prefetch, with a copy of the arithmetic that leads to its load.
#include "compiler/gpu/schedule/ahead.h"
#include "compiler/gpu/schedule/prefetch.h"

// How many instructions may be looked at for one load.
#define BUDGET 64

prefetcher prefetcher_new(gpu_plan *plan, ir_builder builder, const ir_region *scope)
{
    return (prefetcher){plan, builder, scope,
                        .later = ARENA_NEW(plan->memory, ir_value *, plan->kernel->value_count)};
}

static bool is_known(const prefetcher *state, const ir_value *value)
{
    return !ir_region_within(ir_defining_region(value), state->scope) || state->later[value->id];
}

static bool can_copy_operands(const prefetcher *state, const ir_inst *inst, int *budget)
{
    bool can = --*budget > 0;
    for (int i = 0; can && i < inst->operand_count; i++) {
        const ir_inst *source = inst->operands[i]->inst;
        can = is_known(state, inst->operands[i]) ||
              (source && source->op != IR_LOAD && gpu_can_run_ahead(source) &&
               can_copy_operands(state, source, budget));
    }
    return can;
}

bool prefetch_is_possible(const prefetcher *state, const ir_inst *load)
{
    const gpu_access *access = load->note->access;
    const ir_type *tile = ir_access_type(load);
    int budget = BUDGET;
    return (access->vector > 1 || access->ragged_alignment) &&
           tile->shape[access->fastest_axis] * dtype_bytes(tile->element) >= SECTOR_BYTES &&
           can_copy_operands(state, load, &budget);
}

static ir_inst *copy_with_operands(prefetcher *state, const ir_inst *inst)
{
    for (int i = 0; i < inst->operand_count; i++) {
        if (!is_known(state, inst->operands[i])) {
            copy_with_operands(state, inst->operands[i]->inst);
        }
    }
    return ir_clone_with_limits(&state->builder, inst, state->later);
}

void prefetch_build(prefetcher *state, const ir_inst *load)
{
    ir_inst *copy = copy_with_operands(state, load);
    state->later[load->results[0]->id] = NULL;
    copy->op = IR_PREFETCH;
    if (state->exists) {
        gpu_mask_load(state->builder.kernel, copy, state->exists);
    }

    // The wish for a layout with a sector to each lane.
    gpu_access *access = arena_copy(state->plan->memory, load->note->access, 1, sizeof *access);
    const ir_type *tile = ir_access_type(load);
    int sector = SECTOR_BYTES / dtype_bytes(tile->element);
    int row = tile->shape[access->fastest_axis];
    access->vector = row % sector ? row : sector;
    access->ragged_alignment = 0;
    gpu_note_new(state->plan->memory, copy)->access = access;
}
