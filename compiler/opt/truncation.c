// Leaves no integer `quot` or `rem`, so that later passes know only one kind of division. They are
// `/` and `%` where ranges or the launch show that nothing is negative. Elsewhere they divide the
// magnitudes and put the sign back, as the machine's own signed division does.
#include "compiler/analysis/premises.h"
#include "compiler/opt/passes.h"

// The condition under which no element is negative.
static int step_not_negative(rewriter *r, premises *given, const ir_value *value)
{
    if (rewrite_range(r, value).min >= 0) {
        return step_true(given);
    }
    launch_bounds bounds = launch_bounds_of(given, value, rewrite_ranges(r));
    return step_and_ordered(given, bounds.valid, step_int(given, 0), bounds.least);
}

static bool rounds_alike(rewriter *r, const ir_value *a, const ir_value *b)
{
    value_range dividend = rewrite_range(r, a);
    value_range divisor = rewrite_range(r, b);
    bool is_exact = divisor.min == divisor.max && divisor.min == (wide_int)1 << divisor.zero_bits &&
                    dividend.zero_bits >= divisor.zero_bits;
    if (!dtype_is_signed(a->type.element) || is_exact || (dividend.min >= 0 && divisor.min >= 0)) {
        return true;
    }
    premises *given = rewrite_kernel_of(r)->premises;
    if (!given) {
        return false;
    }
    int first = step_not_negative(r, given, a);
    return premise_holds(given,
                         step_binary(given, HOST_AND, first, step_not_negative(r, given, b)));
}

// Unsigned, so that the lowest value has one too.
static ir_value *build_magnitude(rewriter *r, ir_value *value, tile_dtype type)
{
    value = build_cast(r, value, type == TILE_U32 ? TILE_I32 : TILE_I64);
    return build_cast(r, build_unary(r, IR_ABS, value), type);
}

// Adds to a negative dividend what makes a division by a power of two round it up.
static ir_value *build_raised(rewriter *r, ir_value *dividend, int64_t divisor)
{
    tile_dtype type = dividend->type.element;
    ir_value *sign =
        build_binary(r, IR_SHR, dividend, build_integer(r, type, 8 * dtype_bytes(type) - 1));
    ir_value *raise = build_binary(r, IR_AND, sign, build_integer(r, type, divisor - 1));
    return build_binary(r, IR_ADD, dividend, raise);
}

ir_value *rule_truncation(rewriter *r, const ir_inst *inst)
{
    tile_dtype type = inst->results[0]->type.element;
    if ((inst->op != IR_QUOT && inst->op != IR_REM) || dtype_is_float(type)) {
        return NULL;
    }
    ir_op op = inst->op == IR_QUOT ? IR_DIV : IR_MOD;
    ir_value *a = inst->operands[0];
    ir_value *b = inst->operands[1];
    if (rounds_alike(r, a, b)) {
        return build_binary(r, op, a, b);
    }
    int64_t divisor = 0;
    if (op == IR_DIV && is_integer_constant(b, &divisor) && divisor > 0 &&
        !(divisor & (divisor - 1))) {
        return build_binary(r, IR_DIV, build_raised(r, a, divisor), b);
    }
    tile_dtype plain =
        rewrite_fits(r, a, TILE_I32) && rewrite_fits(r, b, TILE_I32) ? TILE_U32 : TILE_U64;
    ir_value *dividend = build_magnitude(r, a, plain);
    ir_value *size =
        build_cast(r, build_binary(r, op, dividend, build_magnitude(r, b, plain)), type);
    bool takes_both = op == IR_DIV && rewrite_range(r, b).min < 0;
    ir_value *sign = takes_both ? build_binary(r, IR_XOR, a, b) : a;
    ir_value *is_negative = build_binary(r, IR_LT, sign, build_integer(r, type, 0));
    return build_ternary(r, IR_SELECT, is_negative, build_unary(r, IR_NEG, size), size);
}
