// What `@fast` allows for f32 and narrower floats: a reciprocal for a shared divisor, `exp` by way
// of `exp2`, and products fused into sums. Infinities and NaN give what they did.
#include "compiler/opt/passes.h"

#define LOG2_E 1.4426950408889634
// From here on, neighbouring f32s are more than 1 apart.
#define COARSE_F32 16777216.0

static bool is_loose(const ir_inst *inst)
{
    tile_dtype type = inst->results[0]->type.element;
    return type == TILE_F32 || type == TILE_F16 || type == TILE_BF16;
}

static ir_value *build_f32(rewriter *r, double value)
{
    return build_constant(r, ir_scalar_type(TILE_F32), scalar_from_double(TILE_F32, value));
}

// Whether work on the value alone costs less than on the tile that it meets.
static bool is_shared(const ir_value *value)
{
    return ir_match(value, IR_CONSTANT) ||
           (ir_match(value, IR_BROADCAST) &&
            ir_element_count(&value->inst->operands[0]->type) < ir_element_count(&value->type));
}

// In f32, since the reciprocal of an f16 may overflow where the quotient does not.
static ir_value *multiply_by_reciprocal(rewriter *r, ir_value *dividend, ir_value *divisor)
{
    ir_value *one = build_f32(r, 1.0);
    ir_value *reciprocal = build_binary(r, IR_DIV, one, build_cast(r, divisor, TILE_F32));
    ir_value *product = build_binary(r, IR_MUL, build_cast(r, dividend, TILE_F32), reciprocal);
    return build_cast(r, product, dividend->type.element);
}

// `(x * scale + offset) * LOG2_E` as one fused operation on `x`.
//
// That rounds `offset * LOG2_E`, so where `x` cancels the offset the rounding error is left. For a
// row masked with -1e30 it would be 1e22, and its power infinite. Such offsets get the factor 1,
// which is exact, and which changes only powers whose exponent had no correct digit after the
// point.
static ir_value *scale_exponent(rewriter *r, ir_value *x, ir_value *scale, ir_value *offset)
{
    ir_value *size = build_unary(r, IR_ABS, offset);
    ir_value *is_fine = build_binary(r, IR_LT, size, build_f32(r, COARSE_F32));
    ir_value *one = build_f32(r, 1.0);
    ir_value *factor = build_ternary(r, IR_SELECT, is_fine, build_f32(r, LOG2_E), one);
    ir_value *slope = build_binary(r, IR_MUL, factor, scale);
    return build_ternary(r, IR_FMA, x, slope, build_binary(r, IR_MUL, offset, factor));
}

static ir_value *binary_exponent(rewriter *r, ir_value *exponent)
{
    const ir_inst *inst = exponent->inst;
    ir_value *last = inst && inst->operand_count ? inst->operands[inst->operand_count - 1] : NULL;
    if (ir_match(exponent, IR_SUB) && is_shared(last)) {
        ir_value *offset = build_unary(r, IR_NEG, last);
        return scale_exponent(r, inst->operands[0], build_f32(r, 1.0), offset);
    }
    if (ir_match(exponent, IR_FMA) && is_shared(last) && splat_source(inst->operands[1])) {
        return scale_exponent(r, inst->operands[0], inst->operands[1], last);
    }
    return build_binary(r, IR_MUL, exponent, build_f32(r, LOG2_E));
}

ir_value *rule_approximate(rewriter *r, const ir_inst *inst)
{
    if (!is_loose(inst)) {
        return NULL;
    }
    if (inst->op == IR_DIV && is_shared(inst->operands[1])) {
        return multiply_by_reciprocal(r, inst->operands[0], inst->operands[1]);
    }
    if (inst->op == IR_EXP) {
        ir_value *exponent = binary_exponent(r, build_cast(r, inst->operands[0], TILE_F32));
        return build_cast(r, build_unary(r, IR_EXP2, exponent), inst->results[0]->type.element);
    }
    return NULL;
}

// A product with other uses stays whole: `s - max(s)` must see the same `s` twice.
ir_value *rule_contract(rewriter *r, const ir_inst *inst)
{
    if ((inst->op != IR_ADD && inst->op != IR_SUB) || !is_loose(inst)) {
        return NULL;
    }
    for (int side = 0; side < 2; side++) {
        const ir_inst *product = ir_match(inst->operands[side], IR_MUL);
        if (!product || !rewrite_is_used_once(r, inst->operands[side])) {
            continue;
        }
        ir_value *factor = product->operands[1];
        ir_value *term = inst->operands[1 - side];
        if (inst->op == IR_SUB && side == 0) {
            term = build_unary(r, IR_NEG, term);
        } else if (inst->op == IR_SUB) {
            factor = build_unary(r, IR_NEG, factor);
        }
        return build_ternary(r, IR_FMA, product->operands[0], factor, term);
    }
    return NULL;
}
