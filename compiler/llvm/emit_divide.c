// Division by a value that several elements, or all the iterations of a loop, share. Its reciprocal
// is found once, and each exact quotient then takes a few products. These ways do not serve every
// input, so a group of elements shares one branch to the ordinary division, which is seldom taken.
#include "compiler/llvm/emit.h"
#include "compiler/llvm/scalar.h"

#define LARGEST_GROUP 8
// Lifts the least f32 so far that the remainder of its division is exact.
#define LIFT 0x1p64
#define F32_MANTISSA 0x7fffff
#define F32_HALF_LAST_PLACE 0x33000000 // 2^-25, for numbers from 0.5 to 1

typedef struct {
    emitter *e;
    const ir_inst *inst;
    tile_dtype type;
    const LLVMValueRef *dividends, *divisors;
    bool is_invariant;
    LLVMValueRef doubt; // whether any quick result of the group may be wrong; NULL if none can
} divider;

static void add_doubt(divider *state, LLVMValueRef doubt)
{
    state->doubt = state->doubt ? LLVMBuildOr(state->e->builder, state->doubt, doubt, "") : doubt;
}

static LLVMValueRef f32_of(const emitter *e, double value)
{
    return LLVMConstReal(llvm_element_type(e->unit, TILE_F32), value);
}

static LLVMValueRef f32_op(const emitter *e, ir_op op, LLVMValueRef a, LLVMValueRef b)
{
    return llvm_float_op(e->unit, op, TILE_F32, (LLVMValueRef[]){a, b});
}

// `c - a * b`, rounded once.
static LLVMValueRef less_product(const emitter *e, LLVMValueRef c, LLVMValueRef a, LLVMValueRef b)
{
    return llvm_overloaded(e->unit, "fma", (LLVMValueRef[]){f32_op(e, IR_NEG, a, NULL), b, c}, 3);
}

// Doubts a value whose magnitude stands to `limit` as `how` says.
static void doubt_size(divider *state, LLVMValueRef value, LLVMRealPredicate how,
                       LLVMValueRef limit)
{
    LLVMValueRef size = f32_op(state->e, IR_ABS, value, NULL);
    add_doubt(state, LLVMBuildFCmp(state->e->builder, how, size, limit, ""));
}

// `1 / b`, rounded to nearest unless it is doubted. It is so where `1 - b * r` is less than b times
// half of r's last place. That test also fails for 0, infinity, NaN, and an r that was flushed.
static LLVMValueRef reciprocal_of(divider *state, LLVMValueRef b)
{
    emitter *e = state->e;
    LLVMValueRef one = f32_of(e, 1);
    LLVMValueRef r = LLVMIsConstant(b)
                         ? LLVMBuildFDiv(e->builder, one, b, "")
                         : llvm_call(e->unit, "llvm.nvvm.rcp.approx.ftz.f", LLVMTypeOf(b), &b, 1);
    r = llvm_overloaded(e->unit, "fma", (LLVMValueRef[]){less_product(e, one, b, r), r, r}, 3);
    LLVMValueRef limit = emit_masked(e, llvm_bits_of(e->unit, TILE_F32, b), F32_MANTISSA);
    limit = LLVMBuildOr(e->builder, limit, emit_i32(e, F32_HALF_LAST_PLACE), "");
    doubt_size(state, less_product(e, one, b, r), LLVMRealUGE,
               llvm_from_bits(e->unit, TILE_F32, limit));
    return r;
}

typedef struct {
    LLVMValueRef lift;       // with the divisor's sign
    LLVMValueRef lifted;     // the divisor times that, so positive
    LLVMValueRef reciprocal; // of `lifted`
    LLVMValueRef tie;        // the remainder of a quotient halfway between two denormals
} float_divisor;

static float_divisor prepare_float(divider *state, LLVMValueRef b)
{
    emitter *e = state->e;
    b = llvm_cast(e->unit, state->type, TILE_F32, b);
    LLVMValueRef sign = emit_masked(e, llvm_bits_of(e->unit, TILE_F32, b), INT32_MIN);
    LLVMValueRef lift = llvm_bits_of(e->unit, TILE_F32, f32_of(e, LIFT));
    float_divisor by;
    by.lift = llvm_from_bits(e->unit, TILE_F32, LLVMBuildOr(e->builder, sign, lift, ""));
    by.lifted = f32_op(e, IR_MUL, b, by.lift);
    by.reciprocal = reciprocal_of(state, by.lifted);
    by.tie = f32_op(e, IR_MUL, f32_op(e, IR_ABS, b, NULL), f32_of(e, LIFT * 0x1p-150));
    doubt_size(state, by.lifted, LLVMRealOLT, f32_of(e, 2)); // so that no quotient overflows
    return by;
}

// With the nearest reciprocal, one correction by the exact remainder gives the nearest quotient
// (Brisebarre, Muller and Raina, 2004), though not always the even one of two. Only denormals can
// tie. A dividend that is not finite once it is lifted leaves NaN, and the same test finds that.
static LLVMValueRef quick_float(divider *state, LLVMValueRef a, const float_divisor *by)
{
    emitter *e = state->e;
    a = f32_op(e, IR_MUL, llvm_cast(e->unit, state->type, TILE_F32, a), by->lift);
    LLVMValueRef estimate = f32_op(e, IR_MUL, a, by->reciprocal);
    // Subtracting the excess keeps the sign of a zero, which adding the shortfall would not.
    LLVMValueRef terms[] = {estimate, by->lifted, f32_op(e, IR_NEG, a, NULL)};
    LLVMValueRef excess = llvm_overloaded(e->unit, "fma", terms, 3);
    doubt_size(state, excess, LLVMRealUEQ, by->tie);
    return less_product(e, estimate, excess, by->reciprocal);
}

// Whether the operand is known to be a value of u32.
static bool is_word(const divider *state, int operand)
{
    const value_range *range = &state->e->ranges[state->inst->operands[operand]->id];
    return state->type == TILE_U32 || (range->min >= 0 && range->max <= UINT32_MAX);
}

// Doubts the group if any of its operands is negative or has more than 32 bits.
static void doubt_width(divider *state, int first, int count)
{
    emitter *e = state->e;
    LLVMValueRef all = llvm_constant(e->unit, state->type, 0);
    for (int i = first; i < first + count; i++) {
        all = is_word(state, 0) ? all : LLVMBuildOr(e->builder, all, state->dividends[i], "");
        all = is_word(state, 1) ? all : LLVMBuildOr(e->builder, all, state->divisors[i], "");
    }
    LLVMValueRef high =
        LLVMBuildLShr(e->builder, all, llvm_int_like(all, state->type == TILE_I32 ? 31 : 32), "");
    add_doubt(state,
              emit_compare(e, LLVMIntNE, llvm_cast(e->unit, state->type, TILE_I32, high), 0));
}

static LLVMValueRef u32_op(const emitter *e, ir_op op, LLVMValueRef a, LLVMValueRef b)
{
    return llvm_integer_op(e->unit, op, TILE_U32, (LLVMValueRef[]){a, b});
}

// (2^32 - 1) / b. LLVM moves no division out of a loop, so that of a divisor which a loop keeps is
// put at the end of the block that defines it.
static LLVMValueRef multiplier_of(const divider *state, LLVMValueRef b)
{
    emitter *e = state->e;
    LLVMBasicBlockRef current = LLVMGetInsertBlock(e->builder);
    LLVMMetadataRef line = LLVMGetCurrentDebugLocation2(e->builder);
    if (state->is_invariant) {
        LLVMBasicBlockRef home = LLVMIsAInstruction(b) ? LLVMGetInstructionParent(b)
                                                       : LLVMGetEntryBasicBlock(e->function);
        LLVMPositionBuilder(e->builder, home, LLVMGetBasicBlockTerminator(home));
    }
    LLVMValueRef multiplier =
        u32_op(e, IR_DIV, emit_i32(e, -1), llvm_cast(e->unit, state->type, TILE_U32, b));
    LLVMPositionBuilderAtEnd(e->builder, current);
    LLVMSetCurrentDebugLocation2(e->builder, line);
    return multiplier;
}

// With m = (2^32 - 1) / b, the high half of a * m is the quotient or one less. For a divisor of 0
// it is 0, and nothing exceeds b - 1.
static LLVMValueRef quick_integer(const divider *state, LLVMValueRef a, LLVMValueRef b)
{
    emitter *e = state->e;
    LLVMValueRef multiplier = multiplier_of(state, b);
    a = llvm_cast(e->unit, state->type, TILE_U32, a);
    b = llvm_cast(e->unit, state->type, TILE_U32, b);
    LLVMValueRef quotient = u32_op(e, IR_MULHI, a, multiplier);
    LLVMValueRef rest = emit_add(e, emit_mul(e, quotient, u32_op(e, IR_NEG, b, NULL)), a);
    LLVMValueRef is_short = u32_op(e, IR_LT, emit_plus(e, b, -1), rest);
    quotient = emit_select(e, is_short, emit_plus(e, quotient, 1), quotient);
    rest = emit_select(e, is_short, emit_sub(e, rest, b), rest);
    rest = emit_mul(e, rest, u32_op(e, IR_MIN, b, emit_i32(e, 1)));
    LLVMValueRef result = state->inst->op == IR_MOD ? rest : quotient;
    if (state->inst->op == IR_CDIV) {
        result =
            emit_select(e, emit_compare(e, LLVMIntEQ, rest, 0), result, emit_plus(e, result, 1));
    }
    return llvm_cast(e->unit, TILE_U32, state->type, result);
}

// The high half of a product, shifted. For any u32 some divisors need a multiplier of 33 bits, and
// three more instructions, but none does for a dividend of 31.
static LLVMValueRef by_constant(const divider *state, LLVMValueRef a, LLVMValueRef b)
{
    emitter *e = state->e;
    uint64_t most = (uint64_t)e->ranges[state->inst->operands[0]->id].max;
    uint64_t divisor = LLVMConstIntGetZExtValue(b);
    uint64_t scale = (uint64_t)1 << 32;
    while (most * (divisor - scale % divisor) >= scale) {
        scale *= 2;
    }
    // In a loop, LLVM would give a counter of its own to each product and remainder that it saw.
    LLVMValueRef factors[] = {a, LLVMConstInt(e->i32, scale / divisor + 1, false)};
    LLVMValueRef high =
        llvm_asm(e->unit, ASM_PURE, "mul.hi.u32 $0, $1, $2;", "=r,r,r", e->i32, factors, 2);
    LLVMValueRef quotient = u32_op(e, IR_SHR, high, emit_i32(e, __builtin_ctzll(scale) - 32));
    if (state->inst->op == IR_DIV) {
        return quotient;
    }
    LLVMValueRef terms[] = {quotient, u32_op(e, IR_NEG, b, NULL), a};
    return llvm_asm(e->unit, ASM_PURE, "mad.lo.u32 $0, $1, $2, $3;", "=r,r,r,r", e->i32, terms, 3);
}

static bool is_small_by_constant(const emitter *e, const ir_inst *inst)
{
    scalar_bits divisor = 0;
    const value_range *range = &e->ranges[inst->operands[0]->id];
    return inst->op != IR_CDIV && inst->results[0]->type.element == TILE_U32 &&
           inst->results[0]->type.rank && range->min >= 0 && range->max <= INT32_MAX &&
           ir_is_constant(inst->operands[1], &divisor) && divisor <= INT32_MAX &&
           (divisor & (divisor - 1));
}

static LLVMValueRef ordinary(const divider *state, int index)
{
    emitter *e = state->e;
    LLVMValueRef a = state->dividends[index];
    LLVMValueRef b = state->divisors[index];
    if (!dtype_is_float(state->type)) {
        return llvm_integer_op(e->unit, state->inst->op, state->type, (LLVMValueRef[]){a, b});
    }
    return f32_op(e, IR_DIV, llvm_cast(e->unit, state->type, TILE_F32, a),
                  llvm_cast(e->unit, state->type, TILE_F32, b));
}

// Floats are left in f32. LLVM merges the work on a divisor that comes again.
static void divide_group(divider *state, int first, int count, LLVMValueRef *results)
{
    state->doubt = NULL;
    float_divisor by = {0};
    for (int i = first; i < first + count; i++) {
        if (!dtype_is_float(state->type)) {
            results[i] = (is_small_by_constant(state->e, state->inst)
                              ? by_constant
                              : quick_integer)(state, state->dividends[i], state->divisors[i]);
            continue;
        }
        if (i == first || state->divisors[i] != state->divisors[i - 1]) {
            by = prepare_float(state, state->divisors[i]);
        }
        results[i] = quick_float(state, state->dividends[i], &by);
    }
    if (!dtype_is_float(state->type)) {
        if (is_word(state, 0) && is_word(state, 1)) {
            return;
        }
        doubt_width(state, first, count);
    }
    LLVMValueRef sure[LARGEST_GROUP];
    branch doubted = emit_if_seldom(state->e, state->doubt);
    for (int i = 0; i < count; i++) {
        sure[i] = ordinary(state, first + i);
    }
    emit_end_if(state->e, &doubted, sure, &results[first], count);
    for (int i = 0; i < count; i++) {
        results[first + i] = sure[i];
    }
}

static void narrow_quotients(const divider *state, LLVMValueRef *results, int count)
{
    llvm_unit *unit = state->e->unit;
    for (int i = 0; i + 1 < count; i += 2) {
        llvm_cast_pair(unit, TILE_F32, state->type, &results[i], &results[i]);
    }
    if (count % 2) {
        results[count - 1] = llvm_cast(unit, TILE_F32, state->type, results[count - 1]);
    }
}

// How many of a thread's elements meet each value of the divisor.
static int sharers_of(const emitter *e, const ir_value *divisor)
{
    const ir_inst *broadcast = ir_match(divisor, IR_BROADCAST);
    return broadcast ? emit_layout_of(e, divisor)->register_count /
                           emit_layout_of(e, broadcast->operands[0])->register_count
                     : 1;
}

// Whether a loop around the division leaves its divisor as it is.
static bool is_invariant(const ir_inst *inst)
{
    const ir_value *divisor = inst->operands[1];
    const ir_inst *broadcast = ir_match(divisor, IR_BROADCAST);
    const ir_region *home = ir_defining_region(broadcast ? broadcast->operands[0] : divisor);
    for (const ir_region *in = inst->parent; in != home; in = in->owner->parent) {
        if (ir_is_loop(in->owner)) {
            return true;
        }
    }
    return false;
}

bool emit_has_shared_divisor(const emitter *e, const ir_inst *inst)
{
    // A branch would come between a wgmma and its wait.
    if ((inst->op != IR_DIV && inst->op != IR_MOD && inst->op != IR_CDIV) || e->in_flight) {
        return false;
    }
    tile_dtype type = inst->results[0]->type.element;
    bool is_constant = LLVMIsConstant(e->values[inst->operands[1]->id][0]);
    bool is_shared = sharers_of(e, inst->operands[1]) > 1;
    if (dtype_is_float(type)) {
        bool is_exact =
            !e->unit->fast && !inst->mode.approx && !inst->mode.flush && !inst->mode.rounding;
        return inst->op == IR_DIV && type != TILE_F64 && is_exact && (is_shared || is_constant);
    }
    if (is_constant) {
        return is_small_by_constant(e, inst); // LLVM has as good a way for the rest
    }
    return dtype_bytes(type) >= 4 && (is_shared || is_invariant(inst));
}

void emit_shared_division(emitter *e, const ir_inst *inst, int first, int end)
{
    divider state = {.e = e,
                     .inst = inst,
                     .type = inst->results[0]->type.element,
                     .is_invariant = is_invariant(inst),
                     .dividends = e->values[inst->operands[0]->id],
                     .divisors = e->values[inst->operands[1]->id]};
    int count = emit_layout_of(e, inst->results[0])->register_count;
    LLVMValueRef *results =
        first ? e->values[inst->results[0]->id] : emit_define(e, inst->results[0]);
    // A group's dividends and quotients are all in registers until its branch. With few elements
    // to a thread, those registers decide how many blocks run at once.
    int group = count <= 32 ? LARGEST_GROUP / 2 : LARGEST_GROUP;
    for (int at = first; at < end; at += group) {
        divide_group(&state, at, end - at < group ? end - at : group, results);
    }
    if (dtype_is_half(state.type)) {
        narrow_quotients(&state, results + first, end - first);
    }
}
