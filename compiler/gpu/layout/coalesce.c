// The layout that suits memory: a vector for each thread, then lanes, then warps.
#include "compiler/gpu/layout/layout.h"

// The neighbours that a thread holds where the wish is for a whole row of an odd length.
#define RAGGED_RUN 8

typedef struct {
    layout draft;
    int order[TILE_MAX_RANK]; // axes, fastest first
    int next_bit[TILE_MAX_RANK];
    int assigned;
} coalescer;

// Whether threads can take this bit without a seventh or more of them holding padding.
static bool is_thrifty(int extent, int bit)
{
    return round_up(extent, 2 << bit) - extent <= extent / 7;
}

// Gives the thread bits below `limit` the next coordinate bits of all but the `avoided` axes.
static void take_bits(coalescer *state, int limit, unsigned avoided, bool thrifty)
{
    for (int i = 0; i < state->draft.rank; i++) {
        int axis = state->order[i];
        int extent = state->draft.shape[axis];
        int *bit = &state->next_bit[axis];
        while (!(avoided >> axis & 1) && state->assigned < limit && (1 << *bit) < extent &&
               (!thrifty || is_thrifty(extent, *bit))) {
            state->draft.threads[state->assigned++] = (tile_bit){axis, (*bit)++};
        }
    }
}

// Warps that must split a reduced outer axis take its high bits: a scan exchanges one total for
// each group of elements below a warp's bit, which for the lowest bits is the whole tile.
static void skip_low_bits(coalescer *state, int limit, unsigned reduced)
{
    for (int i = 1; i < state->draft.rank; i++) {
        int axis = state->order[i];
        int end = 0;
        while (is_thrifty(state->draft.shape[axis], end)) {
            end++;
        }
        int first = end - (limit - state->assigned);
        if (reduced >> axis & 1 && first > state->next_bit[axis]) {
            state->next_bit[axis] = first;
        }
    }
}

// Work that is done once for a reduced row is repeated by each of its lanes. So where a thread
// would hold just one vector of each of several rows, a row gets only the eight lanes of a cache
// line.
static void take_short_rows(coalescer *state, int usable, layout_wishes wishes)
{
    const int line_bits = 3;
    int axis = wishes.fastest_axis;
    int row_bits = 0;
    for (int other = 0; other < state->draft.rank; other++) {
        row_bits += wishes.reduced >> other & 1 ? 0 : __builtin_ctz(state->draft.shape[other]);
    }
    if (wishes.reduced >> axis & 1 && wishes.vector >= 4 && row_bits >= usable - line_bits &&
        state->draft.shape[axis] <= wishes.vector << LANE_BITS) {
        take_bits(state, line_bits, ~(1U << axis), true);
        take_bits(state, LANE_BITS, wishes.reduced, true);
    }
}

const layout *layout_coalesced(arena *memory, const ir_type *type, thread_space space,
                               layout_wishes wishes)
{
    coalescer state = {.draft = layout_begin(type->rank, type->shape, space)};
    if (type->rank == 0) {
        return layout_finish(memory, &state.draft);
    }
    int ordered = 0;
    int all_bits = 0;
    state.order[ordered++] = wishes.fastest_axis;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        all_bits += log2_ceil(type->shape[axis]);
        if (axis != wishes.fastest_axis) {
            state.order[ordered++] = axis;
        }
    }
    int usable = thread_space_full_bits(space);
    int vector_bits = log2_ceil(is_power_of_two(wishes.vector) ? wishes.vector : RAGGED_RUN);
    while (vector_bits > 0 && all_bits - vector_bits < usable) {
        vector_bits--;
    }
    state.next_bit[wishes.fastest_axis] = vector_bits;

    // Two lane bits follow the vector at any price, so that whole sectors are used.
    take_bits(&state, 2, ~(1U << wishes.fastest_axis), false);
    take_short_rows(&state, usable, wishes);
    take_bits(&state, LANE_BITS, 0, true);
    take_bits(&state, LANE_BITS, 0, false);
    take_bits(&state, usable, wishes.reduced, true);
    skip_low_bits(&state, usable, wishes.reduced);
    take_bits(&state, usable, 0, true);
    take_bits(&state, usable, 0, false);
    return layout_finish(memory, &state.draft);
}

// Each thread holds a block, so that it has a vector both ways. The lanes that meet in the banks
// differ along both axes, which leaves two-way conflicts; along one alone they would be 32-way.
const layout *layout_transposing(arena *memory, const ir_type *type, thread_space space, int inner,
                                 int element_bytes)
{
    int outer = 1 - inner;
    coalescer state = {.draft = layout_begin(type->rank, type->shape, space)};
    state.order[0] = inner;
    state.order[1] = outer;
    state.next_bit[inner] = 2;
    state.next_bit[outer] = element_bytes == 1 ? 4 : 2;
    take_bits(&state, 1, 1U << outer, false);
    take_bits(&state, 2, 1U << inner, false);
    take_bits(&state, LANE_BITS, 0, true);
    take_bits(&state, thread_space_full_bits(space), 0, true);
    take_bits(&state, thread_space_full_bits(space), 0, false);
    return layout_finish(memory, &state.draft);
}

const layout *layout_crossed(arena *memory, const ir_type *type, thread_space space,
                             const layout_wishes *wishes)
{
    coalescer state = {.draft = layout_begin(type->rank, type->shape, space)};
    int usable = thread_space_full_bits(space);
    int spare = log2_ceil(type->shape[0]) + log2_ceil(type->shape[1]) - usable;
    int *bits[2];
    for (int side = 0; side < 2; side++) {
        state.order[side] = wishes[side].fastest_axis;
        bits[side] = &state.next_bit[state.order[side]];
        *bits[side] = log2_ceil(wishes[side].vector);
    }
    while (*bits[0] + *bits[1] > spare) {
        (*bits[*bits[1] >= *bits[0]])--;
    }
    take_bits(&state, 2, 1U << state.order[1], true);
    take_bits(&state, LANE_BITS, 1U << state.order[0], true);
    take_bits(&state, usable, 0, true);
    take_bits(&state, usable, 0, false);
    return layout_finish(memory, &state.draft);
}
