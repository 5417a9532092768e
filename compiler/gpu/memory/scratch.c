// The size of the shared memory through which a reduction or a scan crosses warps.
//
// Each thread first combines what it holds, and then the lanes of a warp combine by shuffles. If
// several warps share the axis, each writes its partial results to slots of a scratch buffer, and
// after a barrier reads those of the others. The allocator and the emitter both count slots here.
#include "compiler/gpu/passes.h"

unsigned gpu_bits_along(const layout *in, unsigned axes)
{
    unsigned bits = 0;
    for (int i = 0; i < in->space.bits; i++) {
        if (in->threads[i].axis != COPY_AXIS && axes >> in->threads[i].axis & 1) {
            bits |= 1U << i;
        }
    }
    return bits;
}

// The bits of a thread's number in which the threads that are combined differ.
static unsigned crossed_bits(const ir_inst *inst)
{
    unsigned axes = inst->op == IR_SCAN ? 1U << inst->index : inst->axes;
    return gpu_bits_along(inst->operands[0]->place->layout, axes);
}

// Threads that hold the same value share a slot. Those are the layout's copies, and the lanes that
// have already combined theirs by shuffles. A reduction has shuffled along all its lanes by then,
// and a scan only along those that select lower bits of the axis than any warp does.
unsigned gpu_scratch_bits(const ir_inst *inst)
{
    const layout *in = inst->operands[0]->place->layout;
    unsigned crossed = crossed_bits(inst);
    int first_warp_bit = MAX_THREAD_BITS;
    for (int i = LANE_BITS; i < in->space.bits && inst->op == IR_SCAN; i++) {
        if (crossed >> i & 1 && in->threads[i].bit < first_warp_bit) {
            first_warp_bit = in->threads[i].bit;
        }
    }
    unsigned distinct = gpu_bits_along(in, ~0U);
    for (int lane = 0; lane < LANE_BITS; lane++) {
        if (crossed >> lane & 1 && in->threads[lane].bit < first_warp_bit) {
            distinct &= ~(1U << lane);
        }
    }
    return distinct;
}

int gpu_scratch_slots(const ir_inst *inst)
{
    const layout *in = inst->operands[0]->place->layout;
    unsigned across_warps = crossed_bits(inst) >> LANE_BITS;
    if (!across_warps) {
        return 0;
    }
    int threads = 1 << __builtin_popcount(gpu_scratch_bits(inst));
    if (inst->op == IR_REDUCE) {
        return threads * inst->results[0]->place->layout->register_count;
    }
    // A scan exchanges, for each warp bit, the totals of the groups below that bit.
    int axis = inst->index;
    int slots = 0;
    for (int i = LANE_BITS; i < in->space.bits; i++) {
        if (in->threads[i].axis == axis) {
            unsigned below = (1U << in->threads[i].bit) - 1;
            int group = 1 << __builtin_popcount(below & ~in->thread_mask[axis]);
            int along = in->registers_along[axis];
            slots += threads * (in->register_count / along) * (round_up(along, group) / group);
        }
    }
    return slots;
}

int gpu_scratch_bytes(const gpu_plan *plan, const ir_inst *inst)
{
    if (inst->op == IR_TOP) {
        return gpu_top_lists_of(inst, plan->space.count).bytes;
    }
    if (inst->op == IR_SUM_MEMBERS) {
        return gpu_member_bytes(inst, inst->operand_count, plan->space.count);
    }
    int slots = inst->op == IR_REDUCE || inst->op == IR_SCAN ? gpu_scratch_slots(inst) : 0;
    int bytes = 0;
    for (int i = 0; slots && i < inst->operand_count; i++) {
        bytes += round_up(slots * dtype_bytes(inst->operands[i]->type.element), 16);
    }
    return bytes;
}

// Gives the thread bits from `*next` to `end` the lowest free bits of the axes in a set.
static void take_low_bits(layout *draft, int *next, int end, unsigned axes, int *low,
                          const int *high)
{
    for (int axis = draft->rank - 1; axis >= 0; axis--) {
        while (axes >> axis & 1 && *next < end && low[axis] < high[axis]) {
            draft->threads[(*next)++] = (tile_bit){axis, low[axis]++};
        }
    }
}

// Warps split the other axes as far as those go, and then the top of these.
const layout *gpu_layout_of_least_scratch(const gpu_plan *plan, const ir_type *type, unsigned axes)
{
    layout draft = layout_begin(type->rank, type->shape, plan->space);
    int low[TILE_MAX_RANK] = {0};
    int high[TILE_MAX_RANK] = {0};
    for (int axis = 0; axis < type->rank; axis++) {
        high[axis] = log2_ceil(type->shape[axis]);
    }
    int warp = LANE_BITS;
    int end = thread_space_full_bits(plan->space);
    take_low_bits(&draft, &warp, end, ~axes, low, high);
    for (int axis = 0; axis < type->rank; axis++) {
        while (axes >> axis & 1 && warp < end && high[axis] > LANE_BITS) {
            draft.threads[warp++] = (tile_bit){axis, --high[axis]};
        }
    }
    int lane = 0;
    take_low_bits(&draft, &lane, LANE_BITS, ~axes, low, high);
    take_low_bits(&draft, &lane, LANE_BITS, axes, low, high);
    return layout_finish(plan->memory, &draft);
}
