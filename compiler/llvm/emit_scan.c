// Scans, in any layout and for operators that need not commute. The axis's bits are visited from
// low to high. Before a bit's turn, each group of elements that agree on that bit and all above has
// been scanned, and knows its total; the later of each two groups then takes in the earlier's
// total. Padding comes last, so only a reverse scan has to keep it out. A thread's run of
// neighbours gathers what it takes in as one carry, which its elements get at the end.
#include "compiler/llvm/emit_combine.h"

#define SHORTEST_RUN 4

typedef struct {
    combiner shared;
    thread_site where;
    int axis;
    tuple *prefixes;
    tuple *totals;  // at the first register of each group, else NULL
    int run_bits;   // 0 if runs are too short for a carry to pay
    tuple *carries; // at the first register of each run, once there may be one
    LLVMValueRef *has_carry;
    int rows; // of scratch, used so far
} scanner;

// Whether the upper of the two groups that `bit` joins at this register has any real element.
static LLVMValueRef upper_counts(const scanner *state, int index, int bit)
{
    emitter *e = state->shared.e;
    const layout *in = state->shared.layout;
    int extent = in->shape[state->axis];
    int part = layout_register_part(in, index).at[state->axis];
    int above = -(2 << bit);
    int highest = ((part | (int)in->thread_mask[state->axis]) & above) | 1 << bit;
    if (!state->shared.inst->reverse || highest < extent) {
        return emit_true(e);
    }
    LLVMValueRef start = emit_masked(e, emit_plus(e, state->where.at[state->axis], part), above);
    return emit_compare(e, LLVMIntSLT, start, extent - (1 << bit));
}

static tuple prepended(const scanner *state, tuple earlier, tuple later, LLVMValueRef applies)
{
    const combiner *shared = &state->shared;
    return combine_select(shared, applies, combine_pair(shared, earlier, later), later);
}

static void add_to_carry(const scanner *state, int index, tuple earlier, LLVMValueRef applies)
{
    tuple carry = state->carries[index];
    LLVMValueRef had = state->has_carry[index];
    if (!carry) {
        state->carries[index] = earlier;
        state->has_carry[index] = applies;
        return;
    }
    state->carries[index] =
        combine_select(&state->shared, had, prepended(state, earlier, carry, applies), earlier);
    state->has_carry[index] = LLVMBuildOr(state->shared.e->builder, had, applies, "");
}

// Puts `earlier` in front of every prefix in the group that starts at a register.
static void prepend(const scanner *state, int first, int bit, tuple earlier, LLVMValueRef applies)
{
    const layout *in = state->shared.layout;
    coordinates part = layout_register_part(in, first);
    int start = part.at[state->axis];
    bool by_runs = state->run_bits && bit >= state->run_bits;
    unsigned lowest = by_runs ? 1U << state->run_bits : 1;
    unsigned own_bits = ((1U << bit) - lowest) & ~in->thread_mask[state->axis];
    unsigned offset = 0;
    do {
        part.at[state->axis] = start + (int)offset;
        int index = layout_find_register(in, &part);
        if (index >= 0 && by_runs) {
            add_to_carry(state, index, earlier, applies);
        } else if (index >= 0) {
            state->prefixes[index] = prepended(state, earlier, state->prefixes[index], applies);
        }
        offset = (offset - own_bits) & own_bits; // the next subset
    } while (offset);
}

static void apply_carries(const scanner *state)
{
    const layout *in = state->shared.layout;
    for (int index = 0; index < in->register_count; index++) {
        coordinates part = layout_register_part(in, index);
        part.at[state->axis] &= -(1 << state->run_bits);
        int first = layout_find_register(in, &part);
        if (state->carries[first]) {
            state->prefixes[index] = prepended(state, state->carries[first], state->prefixes[index],
                                               state->has_carry[first]);
        }
    }
}

static tuple join_totals(const scanner *state, tuple lower, tuple upper, LLVMValueRef counts)
{
    if (!state->shared.inst->reverse) {
        return combine_pair(&state->shared, lower, upper);
    }
    return combine_select(&state->shared, counts, combine_pair(&state->shared, upper, lower),
                          lower);
}

static void scan_register_bit(const scanner *state, int bit)
{
    const layout *in = state->shared.layout;
    bool reverse = state->shared.inst->reverse;
    for (int lower = 0; lower < in->register_count; lower++) {
        coordinates part = layout_register_part(in, lower);
        if (!state->totals[lower] || part.at[state->axis] >> bit & 1) {
            continue;
        }
        part.at[state->axis] += 1 << bit;
        int upper = layout_find_register(in, &part);
        if (upper < 0) {
            continue;
        }
        LLVMValueRef counts = upper_counts(state, lower, bit);
        prepend(state, reverse ? lower : upper, bit, state->totals[reverse ? upper : lower],
                counts);
        state->totals[lower] =
            join_totals(state, state->totals[lower], state->totals[upper], counts);
        state->totals[upper] = NULL;
    }
}

static void publish_totals(const scanner *state)
{
    const layout *in = state->shared.layout;
    LLVMValueRef is_owner = emit_is_first(state->shared.e, ~gpu_scratch_bits(state->shared.inst));
    int row = state->rows;
    for (int index = 0; index < in->register_count; index++) {
        if (state->totals[index]) {
            combine_write(&state->shared, row++, is_owner, state->totals[index]);
        }
    }
    combine_wait(&state->shared);
}

// All threads of a group know its total, but of three warpgroups only the first is sure to exist.
static LLVMValueRef first_of_other_group(const scanner *state, int bit, int thread_bit)
{
    emitter *e = state->shared.e;
    int scanned = 0;
    for (int below = 0; below < bit; below++) {
        int owner = layout_thread_bit(state->shared.layout, state->axis, below);
        scanned |= owner < 0 ? 0 : 1 << owner;
    }
    return emit_xor(e, emit_masked(e, e->thread, ~scanned), emit_i32(e, 1 << thread_bit));
}

static void scan_thread_bit(scanner *state, int bit, int thread_bit)
{
    const combiner *shared = &state->shared;
    emitter *e = shared->e;
    LLVMValueRef is_lower = emit_is_first(e, 1U << thread_bit);
    LLVMValueRef is_later =
        shared->inst->reverse ? is_lower : LLVMBuildNot(e->builder, is_lower, "");
    LLVMValueRef partner = first_of_other_group(state, bit, thread_bit);
    if (thread_bit >= LANE_BITS) {
        publish_totals(state);
    }
    for (int index = 0; index < shared->layout->register_count; index++) {
        tuple own = state->totals[index];
        if (!own) {
            continue;
        }
        tuple other = thread_bit < LANE_BITS ? combine_shuffle(shared, own, thread_bit)
                                             : combine_read(shared, state->rows++, partner);
        LLVMValueRef counts = upper_counts(state, index, bit);
        prepend(state, index, bit, other, emit_and(e, is_later, counts));
        tuple lower = combine_select(shared, is_lower, own, other);
        tuple upper = combine_select(shared, is_lower, other, own);
        state->totals[index] = join_totals(state, lower, upper, counts);
    }
}

void emit_scan(emitter *e, const ir_inst *inst)
{
    const layout *in = inst->operands[0]->place->layout;
    scanner state = {.shared = {e, inst, in}, .axis = inst->index};
    state.where = emit_thread_site(e, in, e->thread);
    state.prefixes = combine_operands(&state.shared);
    state.totals = combine_operands(&state.shared);
    unsigned threaded = in->thread_mask[state.axis];
    state.run_bits = threaded && threaded % SHORTEST_RUN == 0 ? __builtin_ctz(threaded) : 0;
    state.carries = ARENA_NEW(e->memory, tuple, in->register_count);
    state.has_carry = ARENA_NEW(e->memory, LLVMValueRef, in->register_count);
    for (int bit = 0; 1 << bit < in->shape[state.axis] || in->thread_mask[state.axis] >> bit;
         bit++) {
        int thread_bit = layout_thread_bit(in, state.axis, bit);
        if (thread_bit < 0) {
            scan_register_bit(&state, bit);
        } else {
            scan_thread_bit(&state, bit, thread_bit);
        }
    }
    apply_carries(&state);
    combine_define_results(&state.shared, state.prefixes);
}
