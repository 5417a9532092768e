// Orders the blocks of a kernel without dots so that those which run together are neighbours in
// memory. DRAM is slow to give a short piece of each of many rows, which is what the tiles
// `[bid(0), bid(1)]` ask of it in the grid's own order.
#include "compiler/gpu/passes.h"

// A longer piece of a row is as fast by itself.
#define LONGEST_PIECE_BYTES 1024

// The axis of the grid that leads along the access's rows, if just one does and each block takes no
// more than `bytes` of a row; or -1.
static int leading_axis(const gpu_plan *plan, const ir_inst *inst, const unsigned *grid_axes,
                        int bytes)
{
    const array_facts *facts = &plan->entry.facts.arrays[inst->access->param];
    const ir_type *tile = ir_access_type(inst);
    int along = facts->has_unit_axis ? inst->access->tile_axis[facts->unit_axis] : -1;
    if (along < 0 || tile->shape[along] * dtype_bytes(tile->element) > bytes) {
        return -1;
    }
    unsigned leading = grid_axes[ir_access_position(inst, facts->unit_axis)->id] & GRID_AXES;
    return is_power_of_two(leading) ? log2_ceil(leading) : -1;
}

// A load that still runs across the order takes whole lines from DRAM, for the blocks that follow.
static void fetch_lines(const gpu_plan *plan, const unsigned *grid_axes)
{
    IR_WALK (inst, plan->kernel->body) {
        if (inst->op == IR_LOAD && inst->results[0]->type.rank > 1) {
            inst->note->access->fetches_lines =
                leading_axis(plan, inst, grid_axes, LINE_BYTES) == plan->grid_axes[1];
        }
    }
}

void gpu_follow_rows(gpu_plan *plan)
{
    const ir_region *body = plan->kernel->body;
    // With atomics, a block may wait for those before it, and neighbours may contend.
    if (ir_contains(body, IR_DOT) || ir_contains(body, IR_ATOMIC)) {
        return;
    }
    const unsigned *grid_axes = gpu_find_grid_axes(plan->kernel);
    int64_t weights[3] = {0};
    int64_t all = 0;
    IR_WALK (inst, body) {
        if (ir_has_flag(inst, OP_ACCESS)) {
            int64_t bytes = ir_tile_bytes(ir_access_type(inst));
            int axis = leading_axis(plan, inst, grid_axes, LONGEST_PIECE_BYTES);
            // Scattered stores cost more than scattered loads, so a transpose follows its result.
            if (axis >= 0) {
                weights[axis] += bytes * (inst->op == IR_STORE ? 2 : 1);
            }
            all += bytes;
        }
    }
    int first = weights[2] > weights[1] ? 2 : 1;
    if (weights[first] > weights[0] && 2 * weights[first] >= all) {
        for (int i = first; i > 0; i--) {
            plan->grid_axes[i] = i - 1;
        }
        plan->grid_axes[0] = first;
    }
    fetch_lines(plan, grid_axes);
}
