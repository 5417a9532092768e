// The operations that stay within a warp: elementwise ones, and shapes that relabel registers.
#include "compiler/analysis/runs.h"
#include "compiler/llvm/emit.h"

// Sums and differences of four such numbers fit in 32 bits.
#define SMALL (1 << 28)

static void read_operands(const emitter *e, const ir_inst *inst, int index, LLVMValueRef *operands)
{
    for (int i = 0; i < inst->operand_count; i++) {
        operands[i] = e->values[inst->operands[i]->id][inst->operands[i]->type.rank ? index : 0];
    }
}

// The user's code never sees padding.
static void emit_user_code(emitter *e, const ir_inst *inst, LLVMValueRef *operands)
{
    const ir_value *result = inst->results[0];
    const layout *in = emit_layout_of(e, result);
    thread_site where = emit_thread_site(e, in, e->thread);
    LLVMValueRef *registers = emit_define(e, result);
    for (int i = 0; i < in->register_count; i++) {
        coordinates part = layout_register_part(in, i);
        LLVMValueRef zero = llvm_constant(e->unit, result->type.element, 0);
        branch real = emit_if(e, emit_is_within(e, &where, &part, in->shape));
        read_operands(e, inst, i, operands);
        registers[i] = llvm_elementwise(e->unit, inst, operands);
        emit_end_if(e, &real, &registers[i], &zero, 1);
    }
}

// Registers that a broadcast filled give the same result again.
static int find_twin(const emitter *e, const ir_inst *inst, int index)
{
    for (int earlier = index - 1; earlier >= 0 && earlier >= index - 2; earlier--) {
        bool same = true;
        for (int i = 0; i < inst->operand_count && same; i++) {
            const LLVMValueRef *registers = e->values[inst->operands[i]->id];
            same = registers[earlier] == registers[index];
        }
        if (same) {
            return earlier;
        }
    }
    return -1;
}

// Takes a constant term out of a sum.
static int64_t split_constant(LLVMValueRef *value)
{
    if (!LLVMIsAInstruction(*value) || LLVMGetInstructionOpcode(*value) != LLVMAdd ||
        !LLVMIsAConstantInt(LLVMGetOperand(*value, 1))) {
        return 0;
    }
    int64_t constant = LLVMConstIntGetSExtValue(LLVMGetOperand(*value, 1));
    if (constant < -SMALL || constant > SMALL) {
        return 0;
    }
    *value = LLVMGetOperand(*value, 0);
    return constant;
}

static bool compares_small_indices(const emitter *e, const ir_inst *inst)
{
    if ((inst->op != IR_LT && inst->op != IR_LE) || inst->operands[0]->type.element != TILE_I32) {
        return false;
    }
    const value_range *a = &e->ranges[inst->operands[0]->id];
    const value_range *b = &e->ranges[inst->operands[1]->id];
    return inst->results[0]->type.rank && a->min >= -SMALL && a->max <= SMALL && b->min >= -SMALL &&
           b->max <= SMALL;
}

// An index is its thread's part plus a constant. Comparing one difference with each constant saves
// a register for each index.
static void compare_indices(emitter *e, const ir_inst *inst, int count, LLVMValueRef *registers)
{
    for (int i = 0; i < count; i++) {
        LLVMValueRef sides[3];
        read_operands(e, inst, i, sides);
        int64_t limit = split_constant(&sides[1]) - split_constant(&sides[0]);
        registers[i] = emit_compare(e, inst->op == IR_LT ? LLVMIntSLT : LLVMIntSLE,
                                    emit_sub(e, sides[0], sides[1]), limit);
    }
}

static bool takes_bits_of_arange(const ir_inst *inst)
{
    scalar_bits bits = 0;
    if ((inst->op != IR_AND && inst->op != IR_SHR) || inst->results[0]->type.element != TILE_I32 ||
        !ir_is_constant(inst->operands[1], &bits)) {
        return false;
    }
    const ir_value *source = inst->operands[0];
    while (ir_is_shaping(source->inst)) {
        source = source->inst->operands[0];
    }
    return ir_match(source, IR_ARANGE) != NULL;
}

// A coordinate's two parts have no bit in common, so each can be masked or shifted by itself. The
// thread's is then done once, and the result is again that plus a constant.
static void take_bits_of_parts(emitter *e, const ir_inst *inst, int count, LLVMValueRef *registers)
{
    for (int i = 0; i < count; i++) {
        LLVMValueRef own[3];
        read_operands(e, inst, i, own);
        LLVMValueRef constant[] = {emit_i32(e, split_constant(&own[0])), own[1]};
        LLVMValueRef thread_bits = llvm_elementwise(e->unit, inst, own);
        registers[i] = emit_add(e, thread_bits, llvm_elementwise(e->unit, inst, constant));
    }
}

// Whether it is `0 <= a && a < n`, perhaps after something else, for an `n` that is not negative.
static bool tests_both_ends(const emitter *e, const ir_inst *inst)
{
    const ir_inst *upper = inst->op == IR_AND ? ir_match(inst->operands[1], IR_LT) : NULL;
    if (!upper || !inst->results[0]->type.rank ||
        !dtype_is_signed(upper->operands[0]->type.element) ||
        e->ranges[upper->operands[1]->id].min < 0) {
        return false;
    }
    const ir_inst *before = ir_match(inst->operands[0], IR_AND);
    const ir_inst *lower = ir_match(before ? before->operands[1] : inst->operands[0], IR_LE);
    scalar_bits bits = 0;
    return lower && lower->operands[1] == upper->operands[0] &&
           ir_is_constant(lower->operands[0], &bits) && bits == 0;
}

// A negative number is a large unsigned one.
static void compare_both_ends(emitter *e, const ir_inst *inst, int count, LLVMValueRef *registers)
{
    const ir_inst *before = ir_match(inst->operands[0], IR_AND);
    for (int i = 0; i < count; i++) {
        LLVMValueRef sides[3];
        read_operands(e, inst->operands[1]->inst, i, sides);
        registers[i] = emit_and(e, before ? e->values[before->operands[0]->id][i] : emit_true(e),
                                LLVMBuildICmp(e->builder, LLVMIntULT, sides[0], sides[1], ""));
    }
}

void emit_elementwise_part(emitter *e, const ir_inst *inst, const bool *wanted)
{
    const ir_value *result = inst->results[0];
    int count = emit_layout_of(e, result)->register_count;
    // The scalars of a reduction's region are emitted anew for each use of it.
    bool is_begun = result->type.rank && e->values[result->id];
    LLVMValueRef *registers = is_begun ? e->values[result->id] : emit_define(e, result);
    for (int i = 0; i < count; i++) {
        if (registers[i] || (wanted && !wanted[i])) {
            continue;
        }
        LLVMValueRef first[3];
        LLVMValueRef second[3];
        read_operands(e, inst, i, first);
        if (i % 2 == 0 && i + 1 < count && (!wanted || wanted[i + 1])) {
            read_operands(e, inst, i + 1, second);
            if (llvm_elementwise_pair(e->unit, inst, first, second, &registers[i])) {
                continue;
            }
        }
        int twin = find_twin(e, inst, i);
        registers[i] =
            twin < 0 || !registers[twin] ? llvm_elementwise(e->unit, inst, first) : registers[twin];
    }
}

// Neighbours whose quotients or comparisons are known to agree share one. What follows from that
// is then done once for them all.
static void share_equal_neighbours(emitter *e, const ir_inst *inst)
{
    const ir_value *result = inst->results[0];
    bool merges =
        inst->op == IR_DIV || inst->op == IR_SHR || inst->op == IR_LT || inst->op == IR_LE;
    if (!merges || !result->type.rank || dtype_is_float(inst->operands[0]->type.element)) {
        return;
    }
    const layout *in = result->place->layout;
    for (int axis = 0; axis < in->rank; axis++) {
        int run = run_equal(result, axis, e->ranges, layout_run(in, axis));
        for (int i = 0; run > 1 && i < in->register_count; i++) {
            coordinates part = layout_register_part(in, i);
            part.at[axis] &= -run;
            e->values[result->id][i] = emit_register_at(e, result, &part);
        }
    }
}

// Where remainders are known to count up, only the first of each run takes a division.
static void count_remainders(emitter *e, const ir_inst *inst)
{
    const ir_value *result = inst->results[0];
    if (inst->op != IR_MOD || !result->type.rank || dtype_is_float(result->type.element)) {
        return;
    }
    const layout *in = result->place->layout;
    for (int axis = 0; axis < in->rank; axis++) {
        int run = run_consecutive(result, axis, e->ranges, layout_run(in, axis));
        for (int i = 0; run > 1 && i < in->register_count; i++) {
            coordinates part = layout_register_part(in, i);
            int step = part.at[axis] % run;
            part.at[axis] -= step;
            e->values[result->id][i] = emit_plus(e, emit_register_at(e, result, &part), step);
        }
    }
}

void emit_elementwise(emitter *e, const ir_inst *inst)
{
    const ir_value *result = inst->results[0];
    int count = emit_layout_of(e, result)->register_count;
    if (inst->op == IR_CALL || inst->op == IR_ASM) {
        emit_user_code(e, inst, ARENA_NEW(e->memory, LLVMValueRef, inst->operand_count));
    } else if (emit_has_shared_divisor(e, inst)) {
        emit_shared_division(e, inst, 0, count);
    } else if (takes_bits_of_arange(inst)) {
        take_bits_of_parts(e, inst, count, emit_define(e, result));
    } else if (compares_small_indices(e, inst)) {
        compare_indices(e, inst, count, emit_define(e, result));
    } else if (tests_both_ends(e, inst)) {
        compare_both_ends(e, inst, count, emit_define(e, result));
    } else if (!emit_narrow_scalar(e, inst)) {
        emit_elementwise_part(e, inst, NULL);
    }
    share_equal_neighbours(e, inst);
    count_remainders(e, inst);
}

static LLVMValueRef slice_register(emitter *e, const ir_inst *inst, coordinates part)
{
    const layout *whole = emit_layout_of(e, inst->operands[0]);
    int axis = inst->index;
    int spared = layout_spared_bits(whole, emit_layout_of(e, inst->results[0]), axis);
    part.at[axis] = (inst->start & ~spared) + part.at[axis] * inst->step;
    LLVMValueRef own = emit_register_at(e, inst->operands[0], &part);
    int fixed = 0;
    int holder = 0;
    for (int i = 0; i < LANE_BITS; i++) {
        if (whole->threads[i].axis == axis && spared >> whole->threads[i].bit & 1) {
            fixed |= 1 << i;
            holder |= (inst->start >> whole->threads[i].bit & 1) << i;
        }
    }
    if (!fixed) {
        return own;
    }
    LLVMValueRef lane = emit_plus(e, emit_masked(e, e->thread, (WARP_SIZE - 1) & ~fixed), holder);
    return emit_shuffle(e, "idx", own, lane);
}

// An operand's padding can lie only over later operands, which therefore win.
static LLVMValueRef cat_register(emitter *e, const ir_inst *inst, coordinates part)
{
    const layout *whole = emit_layout_of(e, inst->results[0]);
    int axis = inst->index;
    LLVMValueRef result = NULL;
    int start = 0;
    for (int i = 0; i < inst->operand_count; start += inst->operands[i++]->type.shape[axis]) {
        int spared = layout_spared_bits(whole, emit_layout_of(e, inst->operands[i]), axis);
        coordinates within = part;
        within.at[axis] -= start & ~spared;
        LLVMValueRef held = emit_register_at(e, inst->operands[i], &within);
        if (held && result) {
            LLVMValueRef own = emit_masked(e, emit_coordinate(e, whole, e->thread, axis), spared);
            held = emit_select(e, emit_compare(e, LLVMIntEQ, own, start & spared), held, result);
        }
        result = held ? held : result;
    }
    return result;
}

static LLVMValueRef source_register(emitter *e, const ir_inst *inst, int index, coordinates part)
{
    const ir_value *source = inst->operands[0];
    coordinates from = part;
    switch (inst->op) {
    case IR_BROADCAST:
        for (int axis = 0; axis < source->type.rank; axis++) {
            from.at[axis] = source->type.shape[axis] > 1 ? part.at[axis] : 0;
        }
        break;
    case IR_PERMUTE:
        for (int axis = 0; axis < source->type.rank; axis++) {
            from.at[inst->order[axis]] = part.at[axis];
        }
        break;
    case IR_SLICE:
        return slice_register(e, inst, part);
    case IR_CAT:
        return cat_register(e, inst, part);
    default:
        return e->values[source->id][index]; // a reshape keeps the order
    }
    return emit_register_at(e, source, &from);
}

void emit_shape(emitter *e, const ir_inst *inst)
{
    const ir_value *result = inst->results[0];
    const layout *in = emit_layout_of(e, result);
    LLVMValueRef *registers = emit_define(e, result);
    LLVMValueRef start = inst->op == IR_ARANGE ? emit_coordinate(e, in, e->thread, 0) : NULL;
    for (int i = 0; i < in->register_count; i++) {
        coordinates part = layout_register_part(in, i);
        if (!start) {
            registers[i] = source_register(e, inst, i, part);
            continue;
        }
        registers[i] = emit_plus(e, start, part.at[0]);
        if (result->type.element == TILE_I64) {
            registers[i] = emit_widen(e, registers[i]);
        }
    }
}
