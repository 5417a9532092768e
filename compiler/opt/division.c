// Cheaper forms of integer `/`, `%` and `cdiv`. The language's division floors, which costs a
// correction after the machine's own; unsigned division needs none, and in 32 bits it is several
// times shorter than in 64.
#include "compiler/opt/passes.h"

static ir_value *by_constant(rewriter *r, ir_op op, ir_value *dividend, int64_t divisor)
{
    tile_dtype type = dividend->type.element;
    ir_value *largest_remainder = build_integer(r, type, divisor - 1);
    if (op == IR_CDIV) {
        if (!range_is_exact(IR_ADD, rewrite_range(r, dividend), rewrite_range(r, largest_remainder),
                            type)) {
            return NULL;
        }
        return build_binary(r, IR_DIV, build_binary(r, IR_ADD, dividend, largest_remainder),
                            build_integer(r, type, divisor));
    }
    if (divisor & (divisor - 1)) {
        return NULL;
    }
    if (op == IR_MOD) {
        return build_binary(r, IR_AND, dividend, largest_remainder);
    }
    return build_binary(r, IR_SHR, dividend, build_integer(r, type, __builtin_ctzll(divisor)));
}

static ir_value *as_unsigned(rewriter *r, ir_op op, ir_value *dividend, ir_value *divisor)
{
    tile_dtype type = dividend->type.element;
    value_range range = rewrite_range(r, dividend);
    if (range.min < 0 || rewrite_range(r, divisor).min < 0) {
        return NULL;
    }
    tile_dtype cheaper = range.max < UINT32_MAX || type == TILE_U32 ? TILE_U32 : TILE_U64;
    if (cheaper == type) {
        return NULL;
    }
    // All divisors above the dividend give the same.
    if (!rewrite_fits(r, divisor, cheaper)) {
        divisor = build_binary(r, IR_MIN, divisor, build_integer(r, type, UINT32_MAX));
    }
    ir_value *left = build_cast(r, dividend, cheaper);
    return build_cast(r, build_binary(r, op, left, build_cast(r, divisor, cheaper)), type);
}

ir_value *rule_division(rewriter *r, const ir_inst *inst)
{
    bool divides = inst->op == IR_DIV || inst->op == IR_MOD || inst->op == IR_CDIV;
    if (!divides || !dtype_is_integer(inst->results[0]->type.element)) {
        return NULL;
    }
    ir_value *value = NULL;
    int64_t divisor;
    if (is_integer_constant(inst->operands[1], &divisor) && divisor > 0) {
        value = by_constant(r, inst->op, inst->operands[0], divisor);
    }
    return value ? value : as_unsigned(r, inst->op, inst->operands[0], inst->operands[1]);
}
