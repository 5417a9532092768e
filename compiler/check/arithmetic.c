// Elementwise operations: which types each takes, and the built-in functions that are made of them.
#include "compiler/check/checker.h"
#include "compiler/ir/scalar.h"

#include <math.h>

typedef enum {
    TAKES_ANY,     // bool too
    TAKES_NUMBERS, // integers and floats
    TAKES_BITS,    // integers and bool
    TAKES_INTEGERS,
    TAKES_FLOATS, // the rest become f32
} operand_class;

static bool is_rounding(ir_op op)
{
    return op >= IR_FLOOR && op <= IR_ROUND;
}

static operand_class class_of(ir_op op)
{
    bool is_extreme = op == IR_MIN || op == IR_MAX || op == IR_FMIN || op == IR_FMAX;
    if (is_extreme || op == IR_SELECT || ir_op_table[op].flags & OP_COMPARES) {
        return TAKES_ANY;
    }
    if ((op >= IR_ADD && op <= IR_ABS) || is_rounding(op)) {
        return TAKES_NUMBERS;
    }
    if (op >= IR_AND && op <= IR_NOT) {
        return TAKES_BITS;
    }
    return op >= IR_SHL && op <= IR_CLZ ? TAKES_INTEGERS : TAKES_FLOATS;
}

// Does the operation again without wrapping, in case the result becomes an index.
static void note_wrapping(checker *check, ir_op op, const value *operands, int count, value *result)
{
    if (!keeps_exactness(op) || !dtype_is_signed(result->type)) {
        return;
    }
    if (op == IR_SELECT) {
        result->lost = operands[operands[0].bits ? 1 : 2].lost;
        result->overflow = operands[operands[0].bits ? 1 : 2].overflow;
        return;
    }
    scalar_bits exact[2] = {0};
    for (int i = 0; i < count; i++) {
        exact[i] = scalar_cast(operands[i].type, TILE_I64, operands[i].bits) + operands[i].lost;
        result->overflow = result->overflow.start ? result->overflow : operands[i].overflow;
    }
    scalar_bits bits = scalar_evaluate(op, TILE_I64, TILE_I64, exact);
    result->lost = bits - scalar_cast(result->type, TILE_I64, result->bits);
    exact_int whole = 0;
    if (op != IR_MUL_SATURATE && !result->overflow.start &&
        arithmetic_exact(scalar_host_op(op), (int64_t)exact[0], (int64_t)exact[count - 1],
                         &whole) &&
        whole != (int64_t)bits) {
        result->overflow = here(check);
    }
}

value apply(checker *check, ir_op op, const value *operands, int count)
{
    ir_type type = {.rank = 0};
    scalar_bits bits[3] = {0};
    bool is_constant = true;
    for (int i = 0; i < count; i++) {
        if (is_poison(operands[i]) || !broadcast_with(check, &type, operands[i])) {
            return POISON;
        }
        is_constant &= operands[i].kind == VALUE_CONSTANT;
        bits[i] = operands[i].bits;
    }
    tile_dtype operand_type = operands[count - 1].type;
    type.element = ir_op_table[op].flags & OP_COMPARES ? TILE_BOOL : operand_type;
    float_mode mode = mode_for(check, op, type.element, operand_type);
    if (is_constant) {
        value result = value_constant(
            type.element, scalar_evaluate_in(mode, op, type.element, operand_type, bits));
        note_wrapping(check, op, operands, count, &result);
        for (int i = 0; i < count && (op == IR_LT || op == IR_LE); i++) {
            result = operands[i].overflow.start ? exact_constant(check, operands[i]) : result;
        }
        return result;
    }
    if (op == IR_SELECT && operands[0].kind == VALUE_CONSTANT) {
        return value_tile(emit_spread(check, operands[bits[0] ? 1 : 2], &type));
    }
    ir_value *spread[3] = {0};
    for (int i = 0; i < count; i++) {
        spread[i] = emit_spread(check, operands[i], &type);
    }
    ir_inst *inst = ir_build(&check->builder, op, spread, count);
    inst->mode = mode;
    return value_tile(ir_add_result(check->kernel, inst, type));
}

value apply_binary(checker *check, ir_op op, value left, value right)
{
    return apply(check, op, (value[]){left, right}, 2);
}

value apply_select(checker *check, value condition, value then, value otherwise)
{
    return apply(check, IR_SELECT, (value[]){condition, then, otherwise}, 3);
}

// Untyped numbers stay so among themselves. False if some operand is not one.
static bool join_untyped(checker *check, bool needs_float, value *operands, int count)
{
    for (int i = 0; i < count; i++) {
        if (!is_untyped(operands[i])) {
            return false;
        }
        needs_float |= is_float(operands[i]);
    }
    for (int i = 0; i < count && needs_float; i++) {
        if (operands[i].kind == VALUE_INTEGER) {
            warn_if_quotient(check, operands[i]);
            source_span span = operands[i].span;
            operands[i] = value_real((double)operands[i].integer);
            operands[i].span = span;
        }
    }
    return true;
}

bool prepare_operands(checker *check, ir_op op, const char *what, value *operands, int count)
{
    operand_class takes = class_of(op);
    for (int i = 0; i < count && (takes == TAKES_BITS || takes == TAKES_INTEGERS); i++) {
        if (is_float(operands[i])) {
            fail(check, here(check), "`%s` takes integers%s, not %s", what,
                 takes == TAKES_BITS ? " or `bool`" : "", phrase(check, operands[i]));
            if (op == IR_XOR) {
                report_help(check->context, "`^` is exclusive or; a power is `pow(x, y)`");
            }
            return false;
        }
    }
    promotion mode = takes == TAKES_FLOATS ? PROMOTE_TO_FLOAT : PROMOTE_ARITHMETIC;
    if (!join_untyped(check, takes == TAKES_FLOATS, operands, count) &&
        !promote(check, what, op == IR_SELECT ? PROMOTE_STORAGE : mode, operands, count)) {
        return false;
    }
    if (is_bool(operands[0]) && (takes == TAKES_NUMBERS || takes == TAKES_INTEGERS)) {
        fail(check, here(check), "`%s` cannot compute with `bool` alone", what);
        report_help(check->context, "to count, cast with `as i32`; for logic, use `&&`, `||`, `!`");
        return false;
    }
    return true;
}

value elementwise(checker *check, ir_op op, const char *what, value *operands, int count)
{
    if (!prepare_operands(check, op, what, operands, count)) {
        return POISON;
    }
    if (!is_float(operands[0]) && is_rounding(op)) {
        return operands[0];
    }
    if (!is_float(operands[0]) && (op == IR_FMIN || op == IR_FMAX)) {
        op = op == IR_FMIN ? IR_MIN : IR_MAX;
    }
    return is_untyped(operands[0]) ? fold_untyped(check, op, operands, count)
                                   : apply(check, op, operands, count);
}

static value check_math(checker *check, const call *site)
{
    ir_op op = site->builtin->variant;
    return elementwise(check, op, site->name, site->args, ir_op_table[op].operand_count);
}

static value check_where(checker *check, const call *site)
{
    value condition = site->args[0];
    value *choices = site->args + 1;
    if (!is_bool(condition)) {
        fail_expected(check, condition, "a `bool` condition");
        report_help(check->context, "compare it: `x != 0`");
        return POISON;
    }
    if (choices[0].kind == VALUE_ARRAY) {
        return choice_where(check, condition, choices[0], choices[1]);
    }
    if (!prepare_operands(check, IR_SELECT, site->name, choices, 2)) {
        return POISON;
    }
    if (is_untyped(choices[0]) && condition.kind == VALUE_CONSTANT) {
        return choices[condition.bits ? 0 : 1];
    }
    return apply_select(check, condition, settle(check, choices[0]), settle(check, choices[1]));
}

static value check_clamp(checker *check, const call *site)
{
    if (!prepare_operands(check, IR_MAX, site->name, site->args, 3)) {
        return POISON;
    }
    value raised = elementwise(check, IR_MAX, site->name, site->args, 2);
    return elementwise(check, IR_MIN, site->name, (value[]){raised, site->args[2]}, 2);
}

// The variant compares the magnitude with infinity, or is IR_NE for NaN.
static value check_classify(checker *check, const call *site)
{
    ir_op comparison = site->builtin->variant;
    if (!prepare_operands(check, IR_SQRT, site->name, site->args, 1)) {
        return POISON;
    }
    value operands[] = {site->args[0], site->args[0]};
    if (comparison != IR_NE) {
        operands[0] = elementwise(check, IR_ABS, site->name, site->args, 1);
        operands[1] = value_real(INFINITY);
    }
    return elementwise(check, comparison, site->name, operands, 2);
}

static value check_limit(checker *check, const call *site)
{
    tile_dtype type = TILE_BOOL;
    if (!expect_type(check, site->args[0], &type)) {
        return POISON;
    }
    bool is_max = site->builtin->variant == IR_MAX;
    scalar_bits bits = is_max ? dtype_max_value(type) : dtype_min_value(type);
    // A limit is for computing with, which a storage-only type would forbid.
    return dtype_table[type].storage_only ? value_real(scalar_to_double(type, bits))
                                          : value_constant(type, bits);
}

static value check_accum_type(checker *check, const call *site)
{
    tile_dtype type = TILE_BOOL;
    return expect_type(check, site->args[0], &type) ? value_type(accumulator_of(type)) : POISON;
}

const builtin math_builtins[] = {
    {"where", check_where, {"c", "a", "b"}, 0},
    {"maximum", check_math, {"a", "b"}, IR_MAX},
    {"minimum", check_math, {"a", "b"}, IR_MIN},
    {"fmax", check_math, {"a", "b"}, IR_FMAX},
    {"fmin", check_math, {"a", "b"}, IR_FMIN},
    {"clamp", check_clamp, {"x", "lo", "hi"}, 0},
    {"abs", check_math, {"x"}, IR_ABS},
    {"floor", check_math, {"x"}, IR_FLOOR},
    {"ceil", check_math, {"x"}, IR_CEIL},
    {"trunc", check_math, {"x"}, IR_TRUNC},
    {"round", check_math, {"x"}, IR_ROUND},
    {"sqrt", check_math, {"x"}, IR_SQRT},
    {"rsqrt", check_math, {"x"}, IR_RSQRT},
    {"exp", check_math, {"x"}, IR_EXP},
    {"exp2", check_math, {"x"}, IR_EXP2},
    {"expm1", check_math, {"x"}, IR_EXPM1},
    {"log", check_math, {"x"}, IR_LOG},
    {"log2", check_math, {"x"}, IR_LOG2},
    {"log1p", check_math, {"x"}, IR_LOG1P},
    {"pow", check_math, {"x", "y"}, IR_POW},
    {"sin", check_math, {"x"}, IR_SIN},
    {"cos", check_math, {"x"}, IR_COS},
    {"tan", check_math, {"x"}, IR_TAN},
    {"asin", check_math, {"x"}, IR_ASIN},
    {"acos", check_math, {"x"}, IR_ACOS},
    {"atan", check_math, {"x"}, IR_ATAN},
    {"atan2", check_math, {"y", "x"}, IR_ATAN2},
    {"sinh", check_math, {"x"}, IR_SINH},
    {"cosh", check_math, {"x"}, IR_COSH},
    {"tanh", check_math, {"x"}, IR_TANH},
    {"erf", check_math, {"x"}, IR_ERF},
    {"erfc", check_math, {"x"}, IR_ERFC},
    {"fma", check_math, {"a", "b", "c"}, IR_FMA},
    {"copysign", check_math, {"x", "y"}, IR_COPYSIGN},
    {"isnan", check_classify, {"x"}, IR_NE},
    {"isinf", check_classify, {"x"}, IR_EQ},
    {"isfinite", check_classify, {"x"}, IR_LT},
    {"cdiv", check_math, {"a", "b"}, IR_CDIV},
    {"quot", check_math, {"a", "b"}, IR_QUOT},
    {"rem", check_math, {"a", "b"}, IR_REM},
    {"next_pow2", check_math, {"x"}, IR_NEXT_POW2},
    {"mulhi", check_math, {"a", "b"}, IR_MULHI},
    {"popcount", check_math, {"x"}, IR_POPCOUNT},
    {"clz", check_math, {"x"}, IR_CLZ},
    {"bitcast", check_bitcast, {"x", "T"}, 0},
    {"max_value", check_limit, {"T"}, IR_MAX},
    {"min_value", check_limit, {"T"}, IR_MIN},
    {"accum_type", check_accum_type, {"T"}, 0},
    {0},
};
