// A block that reduces what it loads has no loads in flight for most of its life, and its registers
// leave room for few others to cover that. So once its own tiles have come, it asks the L2 cache
// for those of the block that will take its place. That needs neither registers nor shared memory.
#include "compiler/gpu/schedule/prefetch.h"

// Gives the place of the block that comes `distance` later, and whether the grid has one.
static ir_value *place_later_block(ir_builder *at, ir_value *distance, const int *order, int axes,
                                   ir_value **place)
{
    ir_value *carry = distance;
    for (int i = 0;; i++) {
        int axis = order[i];
        ir_value *extent = gpu_build_query(at, IR_NUM_BLOCKS, axis);
        ir_value *sum = ir_build_binary(at, IR_ADD, gpu_build_query(at, IR_BLOCK_ID, axis), carry);
        if (i == axes - 1) {
            place[axis] = ir_build_cast(at, sum, TILE_I64);
            return ir_build_binary(at, IR_LT, sum, extent);
        }
        carry = gpu_build_divide(at, &sum, extent);
        place[axis] = ir_build_cast(at, sum, TILE_I64);
    }
}

// The blocks that run at once. Tiles that are asked for much earlier leave the cache unused, so it
// is half of that for a large cluster with more tiles to come, which is slow to end.
static ir_value *choose_distance(const gpu_plan *plan, ir_builder *at)
{
    int cluster = plan->entry.cluster;
    int share = cluster > 2 && plan->peak_words > plan->held_words ? 2 * cluster : cluster;
    ir_value *each = ir_build_constant(at, TILE_U32, (scalar_bits)gpu_resident_blocks(plan));
    ir_value *all =
        ir_build_binary(at, IR_MUL, gpu_build_query(at, IR_NUM_MULTIPROCESSORS, 0), each);
    return ir_build_binary(at, IR_DIV, all, ir_build_constant(at, TILE_U32, (scalar_bits)share));
}

// Such a block ends as soon as its tiles have come, and so is never idle.
static bool only_sums_up(const gpu_plan *plan)
{
    int reductions = 0;
    IR_WALK (inst, plan->kernel->body) {
        reductions += inst->op == IR_REDUCE;
        bool writes = inst->op == IR_STORE || inst->op == IR_ATOMIC;
        if (ir_has_flag(inst, OP_MATH) ||
            (writes && reductions && ir_element_count(ir_access_type(inst)) > plan->space.count)) {
            return false;
        }
    }
    return reductions == 1;
}

// Marks the results if they may differ from the next block's. A quotient seldom does. Many blocks
// that ask for one line at once are far slower than if they loaded it through their L1 caches.
static bool mark_own(const gpu_plan *plan, const ir_inst *inst, bool *is_own)
{
    bool differs = inst->op == IR_BLOCK_ID && inst->index == plan->grid_axes[0];
    for (int i = 0; i < inst->operand_count && inst->op != IR_DIV && inst->op != IR_SHR; i++) {
        differs |= is_own[inst->operands[i]->id] && (!inst->access || i < inst->access->rank);
    }
    for (int i = 0; i < inst->result_count; i++) {
        is_own[inst->results[i]->id] = differs;
    }
    return differs;
}

void gpu_prefetch_blocks(gpu_plan *plan)
{
    ir_kernel *kernel = plan->kernel;
    ir_inst *meeting = kernel->body->first;
    while (meeting && meeting->op != IR_REDUCE && meeting->op != IR_SCAN) {
        meeting = ir_is_loop(meeting) ? NULL : meeting->next;
    }
    if (!meeting || only_sums_up(plan) || ir_contains(kernel->body, IR_DOT) ||
        plan->options->for_size) {
        return;
    }
    int axes = 1;
    IR_WALK (inst, kernel->body) {
        axes = inst->op == IR_BLOCK_ID && inst->index >= axes ? inst->index + 1 : axes;
    }
    const unsigned *grid_axes = gpu_find_grid_axes(kernel);
    bool *is_own = ARENA_NEW(plan->memory, bool, kernel->value_count);
    prefetcher state = prefetcher_new(plan, gpu_builder_after(kernel, meeting), kernel->body);
    ir_value *place[3];
    state.exists = place_later_block(&state.builder, choose_distance(plan, &state.builder),
                                     plan->grid_axes, axes, place);
    for (const ir_inst *inst = kernel->body->first; inst != meeting; inst = inst->next) {
        bool differs = mark_own(plan, inst, is_own);
        if (inst->op == IR_BLOCK_ID) {
            state.later[inst->results[0]->id] = place[inst->index];
        } else if (inst->result_count == 1 && !inst->results[0]->type.rank &&
                   !grid_axes[inst->results[0]->id]) {
            state.later[inst->results[0]->id] = inst->results[0];
        } else if (inst->op == IR_LOAD && differs && prefetch_is_possible(&state, inst)) {
            prefetch_build(&state, inst);
        }
    }
    opt_dead_code(kernel);
}
