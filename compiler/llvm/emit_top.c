// The k greatest elements of a row, in time that follows its length and not k times that.
//
// The threads fall into about 2k groups, and each group lists its greatest element. At least k
// elements reach the kth of those, and seldom many more. So the threads list the elements that do,
// and only those are sorted. If the list overflows, the kth of what it holds is a higher bar, and
// they try again. Each block of a cluster gets a copy of the list, and sorts it by itself.
#include "compiler/llvm/emit.h"
#include "compiler/llvm/scalar.h"

#include <math.h>

#define MASK_BITS 32

typedef struct {
    LLVMValueRef value, position;
} entry;

typedef struct {
    emitter *e;
    tile_dtype type;
    int k;
    gpu_top_lists lists;
    LLVMValueRef scratch;
    thread_site where;
    LLVMValueRef is_owner; // of the threads that hold copies
    const LLVMValueRef *registers;
} selector;

static LLVMValueRef compare(const selector *state, ir_op op, LLVMValueRef a, LLVMValueRef b)
{
    return (dtype_is_float(state->type) ? llvm_float_op : llvm_integer_op)(
        state->e->unit, op, state->type, (LLVMValueRef[]){a, b});
}

static LLVMValueRef negated(const selector *state, LLVMValueRef condition)
{
    return LLVMBuildNot(state->e->builder, condition, "");
}

// NaN is the greatest.
static LLVMValueRef is_greater(const selector *state, LLVMValueRef a, LLVMValueRef b)
{
    return emit_and(state->e, negated(state, compare(state, IR_LE, a, b)),
                    compare(state, IR_EQ, b, b));
}

static LLVMValueRef comes_before(const selector *state, entry a, entry b)
{
    emitter *e = state->e;
    LLVMValueRef is_earlier = LLVMBuildICmp(e->builder, LLVMIntULT, a.position, b.position, "");
    is_earlier = emit_and(e, is_earlier, negated(state, is_greater(state, b.value, a.value)));
    return LLVMBuildOr(e->builder, is_greater(state, a.value, b.value), is_earlier, "");
}

static entry choose(const selector *state, LLVMValueRef condition, entry a, entry b)
{
    return (entry){emit_select(state->e, condition, a.value, b.value),
                   emit_select(state->e, condition, a.position, b.position)};
}

static address position_slot(const selector *state, LLVMValueRef slot)
{
    return (address){emit_add(state->e, state->scratch, emit_times(state->e, slot, 4)), 0};
}

static address value_slot(const selector *state, LLVMValueRef slot)
{
    LLVMValueRef offset = emit_times(state->e, slot, dtype_bytes(state->type));
    return (address){emit_add(state->e, state->scratch, offset), state->lists.values};
}

static entry read_entry(const selector *state, LLVMValueRef slot)
{
    emitter *e = state->e;
    entry read = {llvm_constant(e->unit, state->type, 0), emit_i32(e, 0)};
    emit_read(e, "ld.shared", emit_true(e), value_slot(state, slot), state->type, &read.value, 1);
    emit_read(e, "ld.shared", emit_true(e), position_slot(state, slot), TILE_I32, &read.position,
              1);
    return read;
}

static void write_entry(const selector *state, LLVMValueRef guard, LLVMValueRef slot, entry written)
{
    emitter *e = state->e;
    branch writes = emit_if(e, guard);
    emit_write_shared(e, emit_true(e), value_slot(state, slot), state->type, &written.value, 1);
    emit_write_shared(e, emit_true(e), position_slot(state, slot), TILE_I32, &written.position, 1);
    emit_end_if(e, &writes, NULL, NULL, 0);
}

// The greatest of every `parts`th register. Where there is none, an entry after all real ones.
static entry best_of_part(const selector *state, int first)
{
    emitter *e = state->e;
    const layout *in = state->where.layout;
    scalar_bits lowest = dtype_is_float(state->type) ? scalar_from_double(state->type, -INFINITY)
                                                     : dtype_min_value(state->type);
    entry none = {llvm_constant(e->unit, state->type, lowest),
                  emit_plus(e, e->thread, in->shape[0] + first * in->space.count)};
    entry best = {none.value, emit_sub(e, none.position, state->where.at[0])};
    for (int i = in->register_count - 1; i >= 0; i--) {
        if (i % state->lists.parts == first) {
            coordinates part = layout_register_part(in, i);
            LLVMValueRef wins = negated(state, is_greater(state, best.value, state->registers[i]));
            wins = emit_and(e, wins, emit_is_within(e, &state->where, &part, in->shape));
            best = choose(state, wins, (entry){state->registers[i], emit_i32(e, part.at[0])}, best);
        }
    }
    best.position = emit_add(e, best.position, state->where.at[0]);
    return choose(state, state->is_owner, best, none);
}

// Lists the greatest element of each group, and gives the thread's own.
static entry list_groups(const selector *state)
{
    emitter *e = state->e;
    int lanes = state->lists.lanes;
    LLVMValueRef group = LLVMBuildLShr(e->builder, e->thread, emit_i32(e, log2_ceil(lanes)), "");
    entry own = {0};
    for (int part = 0; part < state->lists.parts; part++) {
        entry best = best_of_part(state, part);
        own = part ? choose(state, comes_before(state, best, own), best, own) : best;
        for (int lane = 1; lane < lanes; lane *= 2) {
            entry other = {emit_shuffle(e, "bfly", best.value, emit_i32(e, lane)),
                           emit_shuffle(e, "bfly", best.position, emit_i32(e, lane))};
            best = choose(state, comes_before(state, other, best), other, best);
        }
        LLVMValueRef slot = emit_plus(e, emit_times(e, group, state->lists.parts), part);
        write_entry(state, emit_is_first(e, (unsigned)lanes - 1), slot, best);
    }
    return own;
}

static void write_here(const selector *state, LLVMValueRef guard, LLVMValueRef slot, entry written)
{
    emitter *e = state->e;
    emit_write(e, "st.shared", guard, value_slot(state, slot), state->type, &written.value, 1);
    emit_write(e, "st.shared", guard, position_slot(state, slot), TILE_I32, &written.position, 1);
}

static void order_pair(const selector *state, LLVMValueRef low, LLVMValueRef high)
{
    entry first = read_entry(state, low);
    entry second = read_entry(state, high);
    LLVMValueRef swaps = comes_before(state, second, first);
    write_here(state, swaps, low, second);
    write_here(state, swaps, high, first);
}

// One step of the network: each slot whose bit `distance` is clear meets the slot `^ flipped`.
static void order_pairs(const selector *state, LLVMValueRef count, LLVMValueRef distance,
                        LLVMValueRef flipped)
{
    emitter *e = state->e;
    int threads = e->plan->warps * WARP_SIZE;
    bool spans_blocks = threads < e->plan->space.count;
    LLVMValueRef own = spans_blocks ? emit_masked(e, e->thread, threads - 1) : e->thread;
    LLVMValueRef half = LLVMBuildLShr(e->builder, emit_add(e, count, distance), emit_i32(e, 1), "");
    counted_loop pairs = emit_loop(e, own, half, NULL, 0);
    LLVMValueRef above = emit_and(e, pairs.counter, LLVMBuildNeg(e->builder, distance, ""));
    LLVMValueRef low = emit_add(e, pairs.counter, above);
    LLVMValueRef high = emit_xor(e, low, flipped);
    branch exists = emit_if(e, LLVMBuildICmp(e->builder, LLVMIntULT, high, count, ""));
    order_pair(state, low, high);
    emit_end_if(e, &exists, NULL, NULL, 0);
    emit_end_loop(e, &pairs, emit_i32(e, threads), NULL);
    if (spans_blocks) {
        emit_ptx(e, "bar.sync 0;");
    } else {
        emit_barrier(e);
    }
}

// A bitonic network whose exchanges all go one way, so that it needs no padding: a merge starts by
// meeting each slot with its mirror image.
static void sort_list(const selector *state, LLVMValueRef count)
{
    emitter *e = state->e;
    counted_loop merges = emit_loop(e, emit_i32(e, 1), count, NULL, 0);
    LLVMValueRef run = merges.counter;
    LLVMValueRef carried[] = {run, emit_plus(e, emit_add(e, run, run), -1)};
    LLVMValueRef length = emit_plus(e, llvm_overloaded2(e->unit, "cttz", run, emit_true(e)), 1);
    counted_loop steps = emit_loop(e, emit_i32(e, 0), length, carried, 2);
    order_pairs(state, count, carried[0], carried[1]);
    carried[0] = carried[1] = LLVMBuildLShr(e->builder, carried[0], emit_i32(e, 1), "");
    emit_end_loop(e, &steps, emit_i32(e, 1), carried);
    emit_end_loop(e, &merges, run, NULL);
}

// The count of all the candidates so far, which the first block of a cluster keeps.
static LLVMValueRef access_counter(const selector *state, const char *format)
{
    emitter *e = state->e;
    bool is_remote = e->plan->entry.cluster > 1;
    LLVMValueRef at = emit_plus(e, state->scratch, state->lists.counter);
    LLVMValueRef count = NULL;
    emit_ptx_to(e, (ptx_results){&count, 1, e->i32}, format, is_remote ? "::cluster" : "",
                is_remote ? emit_remote_address(e, at, 0) : at);
    return count;
}

// One of `count` registers, by a run-time index.
static LLVMValueRef pick_register(emitter *e, const LLVMValueRef *registers, int count,
                                  LLVMValueRef index)
{
    if (count == 1) {
        return registers[0];
    }
    int half = 1 << (log2_ceil(count) - 1);
    LLVMValueRef low = pick_register(e, registers, half, index);
    LLVMValueRef high = pick_register(e, registers + half, count - half, index);
    return emit_select(e, emit_compare(e, LLVMIntEQ, emit_masked(e, index, half), 0), low, high);
}

static LLVMValueRef position_of_register(const selector *state, LLVMValueRef index)
{
    const layout *in = state->where.layout;
    int amounts[MASK_BITS];
    int bits = log2_ceil(in->register_count);
    for (int bit = 0; bit < bits; bit++) {
        amounts[bit] = layout_register_part(in, 1 << bit).at[0];
    }
    return emit_add(state->e, state->where.at[0],
                    emit_bit_map(state->e, index, amounts, bits, LLVMAdd));
}

// Lists those of up to 32 registers that reach the bar. `listed` is the counter's earlier value.
static void list_registers(const selector *state, int first, entry bar, LLVMValueRef listed)
{
    emitter *e = state->e;
    const layout *in = state->where.layout;
    int count = in->register_count - first < MASK_BITS ? in->register_count - first : MASK_BITS;
    LLVMValueRef mask = emit_i32(e, 0);
    for (int i = 0; i < count; i++) {
        LLVMValueRef is_below = compare(state, IR_LT, state->registers[first + i], bar.value);
        mask = emit_select(e, is_below, mask, emit_plus(e, mask, (int64_t)1 << i));
    }
    counted_loop hits =
        emit_loop(e, emit_i32(e, 0), llvm_overloaded(e->unit, "ctpop", &mask, 1), &mask, 1);
    LLVMValueRef index = llvm_overloaded2(e->unit, "cttz", mask, emit_true(e));
    mask = emit_and(e, mask, emit_plus(e, mask, -1));
    entry hit = {pick_register(e, state->registers + first, count, index),
                 position_of_register(state, emit_plus(e, index, first))};
    LLVMValueRef is_real = emit_compare(e, LLVMIntULT, hit.position, in->shape[0]);
    branch reaches =
        emit_if(e, emit_and(e, is_real, negated(state, comes_before(state, bar, hit))));
    LLVMValueRef slot =
        emit_sub(e, access_counter(state, "atom.shared%s.add.u32 %o, [%v], 1;"), listed);
    write_entry(state, emit_compare(e, LLVMIntULT, slot, state->lists.capacity), slot, hit);
    emit_end_if(e, &reaches, NULL, NULL, 0);
    emit_end_loop(e, &hits, emit_i32(e, 1), &mask);
}

static void list_candidates(const selector *state, entry own, entry bar, LLVMValueRef listed)
{
    emitter *e = state->e;
    LLVMValueRef has_any = negated(state, comes_before(state, bar, own));
    branch lists = emit_if(e, emit_and(e, state->is_owner, has_any));
    for (int first = 0; first < state->where.layout->register_count; first += MASK_BITS) {
        list_registers(state, first, bar, listed);
    }
    emit_end_if(e, &lists, NULL, NULL, 0);
}

// The first round sorts the groups' elements, and each later one those that reach the last's kth.
static void select_in_rounds(const selector *state, entry own)
{
    emitter *e = state->e;
    LLVMValueRef listed = emit_i32(e, 0);
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
    LLVMBasicBlockRef round = emit_block(e);
    LLVMBasicBlockRef again = emit_block(e);
    LLVMBasicBlockRef end = emit_block(e);
    LLVMBuildBr(e->builder, round);
    emit_continue_at(e, round);
    emit_phis(e, &listed, 1, before);
    emit_barrier(e);
    LLVMValueRef total = access_counter(state, "ld.shared%s.u32 %o, [%v];");
    LLVMValueRef count = emit_sub(e, total, listed);
    LLVMValueRef fits = emit_compare(e, LLVMIntULE, count, state->lists.capacity);
    sort_list(state, emit_select(e, fits, count, emit_i32(e, state->lists.capacity)));
    entry bar = read_entry(state, emit_i32(e, state->k - 1));
    emit_barrier(e);
    LLVMBuildCondBr(e->builder, emit_and(e, fits, emit_compare(e, LLVMIntNE, listed, 0)), end,
                    again);

    emit_continue_at(e, again);
    list_candidates(state, own, bar, total);
    emit_join_phis(&listed, &total, 1, LLVMGetInsertBlock(e->builder));
    LLVMBuildBr(e->builder, round);
    emit_continue_at(e, end);
}

static void read_result(const selector *state, const ir_value *result,
                        address (*slot_address)(const selector *, LLVMValueRef))
{
    emitter *e = state->e;
    const layout *in = emit_layout_of(e, result);
    thread_site where = emit_thread_site(e, in, e->thread);
    LLVMValueRef *registers = emit_define(e, result);
    for (int i = 0; i < in->register_count; i++) {
        coordinates part = layout_register_part(in, i);
        LLVMValueRef slot = emit_plus(e, where.at[0], part.at[0]);
        registers[i] = llvm_constant(e->unit, result->type.element, 0);
        emit_read(e, "ld.shared", emit_is_within(e, &where, &part, in->shape),
                  slot_address(state, slot), result->type.element, &registers[i], 1);
    }
}

void emit_top(emitter *e, const ir_inst *inst)
{
    const layout *in = emit_layout_of(e, inst->operands[0]);
    selector state = {.e = e,
                      .type = inst->operands[0]->type.element,
                      .k = inst->results[0]->type.shape[0],
                      .lists = gpu_top_lists_of(inst, e->plan->space.count),
                      .scratch = emit_buffer_address(e, inst->note->scratch),
                      .where = emit_thread_site(e, in, e->thread),
                      .is_owner = emit_is_first(e, in->copy_mask),
                      .registers = e->values[inst->operands[0]->id]};
    LLVMValueRef groups = emit_i32(e, state.lists.groups);
    emit_write(e, "st.shared", emit_compare(e, LLVMIntEQ, e->thread, 0),
               (address){state.scratch, state.lists.counter}, TILE_I32, &groups, 1);
    select_in_rounds(&state, list_groups(&state));
    read_result(&state, inst->results[0], value_slot);
    read_result(&state, inst->results[1], position_slot);
}
