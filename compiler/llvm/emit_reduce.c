// Reductions, one coordinate bit at a time: in registers, across lanes, then across warps through
// shared memory. No identity is needed. Of two partial results the one with the bit clear has the
// lower coordinates, so it is real whenever the other is, and the other is real exactly if its own
// lowest coordinate is inside the tile.
#include "compiler/llvm/emit_combine.h"

// Reading this many bits' worth of other warps' results is cheaper than shuffling them.
#define WARP_BITS_IN_REGISTERS 2

static tuple merge(const combiner *state, tuple low, tuple high, LLVMValueRef high_is_real)
{
    return combine_select(state, high_is_real, combine_pair(state, low, high), low);
}

// Whether the tile's end never falls between two partial results that differ in this bit. They are
// then merged unasked: if both lie beyond it, a higher bit drops the outcome.
static bool ends_after_pairs(const layout *in, tile_bit crossed)
{
    return in->shape[crossed.axis] % (2 << crossed.bit) == 0;
}

static void reduce_register_bit(const combiner *state, const thread_site *where, tuple *partials,
                                tile_bit crossed)
{
    const layout *in = state->layout;
    for (int low = 0; low < in->register_count; low++) {
        coordinates part = layout_register_part(in, low);
        if (!partials[low] || part.at[crossed.axis] >> crossed.bit & 1) {
            continue;
        }
        part.at[crossed.axis] += 1 << crossed.bit;
        int high = layout_find_register(in, &part);
        if (high < 0) {
            continue;
        }
        int room = in->shape[crossed.axis] - part.at[crossed.axis];
        LLVMValueRef is_real =
            in->reach[crossed.axis] < room || ends_after_pairs(in, crossed)
                ? emit_true(state->e)
                : emit_compare(state->e, LLVMIntSLT, where->at[crossed.axis], room);
        partials[low] = merge(state, partials[low], partials[high], is_real);
        partials[high] = NULL;
    }
}

// Leaves one partial result for each register of the result, in its order.
static int reduce_registers(const combiner *state, tuple *partials)
{
    const layout *in = state->layout;
    thread_site where = emit_thread_site(state->e, in, state->e->thread);
    for (int axis = in->rank - 1; axis >= 0; axis--) {
        for (int bit = 0; state->inst->axes >> axis & 1 && 1 << bit < in->shape[axis]; bit++) {
            if (!(in->thread_mask[axis] >> bit & 1)) {
                reduce_register_bit(state, &where, partials, (tile_bit){axis, bit});
            }
        }
    }
    int count = 0;
    for (int i = 0; i < in->register_count; i++) {
        if (partials[i]) {
            partials[count++] = partials[i];
        }
    }
    return count;
}

// Whether the partial result of `thread` with `bit` set is real, once the bits `done` are reduced.
static LLVMValueRef upper_is_real(const combiner *state, LLVMValueRef thread, unsigned done,
                                  int bit)
{
    const layout *in = state->layout;
    int axis = in->threads[bit].axis;
    int highest = (int)(((1U << in->space.bits) - 1) & ~done);
    if (layout_thread_part(in, highest).at[axis] < in->shape[axis] ||
        ends_after_pairs(in, in->threads[bit])) {
        return emit_true(state->e);
    }
    LLVMValueRef upper = emit_masked(state->e, thread, highest & ~(1 << bit));
    LLVMValueRef at = emit_coordinate(state->e, in, emit_plus(state->e, upper, 1 << bit), axis);
    return emit_compare(state->e, LLVMIntSLT, at, in->shape[axis]);
}

static void reduce_lane_bit(const combiner *state, tuple *partials, int count, int lane_bit,
                            LLVMValueRef is_real)
{
    LLVMValueRef is_low = emit_is_first(state->e, 1U << lane_bit);
    // Copies must agree to the bit, so other functions get their operands in one order on both
    // sides.
    if (emit_is_true(is_real) && gpu_sole_combiner(state->inst)) {
        is_low = emit_true(state->e);
    }
    for (int i = 0; i < count; i++) {
        tuple other = combine_shuffle(state, partials[i], lane_bit);
        tuple low = combine_select(state, is_low, partials[i], other);
        tuple high = combine_select(state, is_low, other, partials[i]);
        partials[i] = merge(state, low, high, is_real);
    }
}

// Reads and merges the results of the warps that differ from `thread` in the lowest bits of `bits`.
static tuple gather_warps(const combiner *state, int row, LLVMValueRef thread, unsigned bits,
                          unsigned done)
{
    if (!bits) {
        return combine_read(state, row, thread);
    }
    int bit = log2_ceil((int64_t)bits + 1) - 1;
    unsigned below = bits & ~(1U << bit);
    tuple low = gather_warps(state, row, thread, below, done);
    tuple high = gather_warps(state, row, emit_plus(state->e, thread, 1 << bit), below, done);
    return merge(state, low, high, upper_is_real(state, thread, done | below, bit));
}

// Lanes that hold copies by now each stand for some of the warps, and then shuffle again.
static void reduce_warps(const combiner *state, tuple *partials, int count, unsigned crossed)
{
    emitter *e = state->e;
    unsigned done = crossed & (WARP_SIZE - 1);
    unsigned copies = state->layout->copy_mask | done;
    LLVMValueRef is_owner = emit_is_first(e, copies);
    for (int i = 0; i < count; i++) {
        combine_write(state, i, is_owner, partials[i]);
    }
    combine_wait(state);

    unsigned in_registers = crossed & ~done;
    int stands_for[LANE_BITS] = {0};
    for (int lane = 0; lane < LANE_BITS; lane++) {
        if (copies >> lane & 1 && __builtin_popcount(in_registers) > WARP_BITS_IN_REGISTERS) {
            stands_for[lane] = (int)(in_registers & -in_registers);
            in_registers &= in_registers - 1;
        }
    }
    LLVMValueRef thread = emit_masked(e, e->thread, (int)~(crossed | copies));
    thread = emit_add(e, thread, emit_bit_map(e, e->thread, stands_for, LANE_BITS, LLVMAdd));
    for (int i = 0; i < count; i++) {
        partials[i] = gather_warps(state, i, thread, in_registers, done);
    }
    done |= in_registers;
    for (int lane = 0; lane < LANE_BITS; lane++) {
        if (stands_for[lane]) {
            LLVMValueRef is_real = upper_is_real(state, thread, done, log2_ceil(stands_for[lane]));
            reduce_lane_bit(state, partials, count, lane, is_real);
            done |= (unsigned)stands_for[lane];
        }
    }
}

void emit_reduce(emitter *e, const ir_inst *inst)
{
    combiner state = {e, inst, inst->operands[0]->place->layout};
    tuple *partials = combine_operands(&state);
    int count = reduce_registers(&state, partials);
    unsigned crossed = gpu_bits_along(state.layout, inst->axes);
    for (int lane = 0; lane < LANE_BITS; lane++) {
        if (crossed >> lane & 1) {
            unsigned done = crossed & ((1U << lane) - 1);
            reduce_lane_bit(&state, partials, count, lane,
                            upper_is_real(&state, e->thread, done, lane));
        }
    }
    if (crossed >> LANE_BITS) {
        reduce_warps(&state, partials, count, crossed);
    }
    combine_define_results(&state, partials);
}
