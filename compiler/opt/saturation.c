// Quantising code rounds and clamps a float before it casts it. The casts to integers and to 8-bit
// floats saturate, so a bound at or past the type's limit changes nothing, and is dropped. A
// rounding moves past the bounds that are left, since a conversion can do it for nothing.
#include "compiler/opt/passes.h"

#include <math.h>

// The instruction that bounds `value` by a constant, if one does.
static const ir_inst *match_bound(const ir_value *value, double *bound)
{
    const ir_inst *inst = value->inst;
    scalar_bits bits = 0;
    if (!inst || inst->mode.flush ||
        (inst->op != IR_MIN && inst->op != IR_MAX && inst->op != IR_FMIN && inst->op != IR_FMAX) ||
        !ir_is_constant(inst->operands[1], &bits)) {
        return NULL;
    }
    *bound = scalar_to_double(value->type.element, bits);
    return inst;
}

static bool ignores_nan(ir_op op)
{
    return op == IR_FMIN || op == IR_FMAX;
}

static bool is_never_nan(const ir_value *value)
{
    double bound = 0;
    const ir_inst *inst = match_bound(value, &bound);
    return inst && ignores_nan(inst->op) && !isnan(bound);
}

// FMIN and FMAX turn NaN into their bound, so they are idle only where none can come.
static bool is_idle(ir_op op, const ir_value *operand, double bound, tile_dtype to)
{
    bool is_upper = op == IR_MIN || op == IR_FMIN;
    scalar_bits end = scalar_from_double(TILE_F64, is_upper ? INFINITY : -INFINITY);
    return (!ignores_nan(op) || is_never_nan(operand)) &&
           scalar_cast(TILE_F64, to, scalar_from_double(TILE_F64, bound)) ==
               scalar_cast(TILE_F64, to, end);
}

static bool is_rounding(const ir_inst *inst)
{
    return inst && !inst->mode.flush &&
           (inst->op == IR_ROUND || inst->op == IR_FLOOR || inst->op == IR_CEIL);
}

// A value whose cast to `to` is the same, with up to `depth` bounds tidied.
static ir_value *tidied(rewriter *r, ir_value *value, tile_dtype to, int depth)
{
    double bound = 0;
    const ir_inst *inst = depth ? match_bound(value, &bound) : NULL;
    if (!inst) {
        return value;
    }
    ir_value *inner = tidied(r, inst->operands[0], to, depth - 1);
    if (is_idle(inst->op, inner, bound, to)) {
        return inner;
    }
    if (dtype_is_integer(to) && is_rounding(inner->inst) && bound == floor(bound)) {
        ir_value *bounded = build_binary(r, inst->op, inner->inst->operands[0], inst->operands[1]);
        return build_unary(r, inner->inst->op, bounded);
    }
    return inner == inst->operands[0] ? value : build_binary(r, inst->op, inner, inst->operands[1]);
}

ir_value *rule_saturation(rewriter *r, const ir_inst *inst)
{
    tile_dtype to = inst->results[0]->type.element;
    bool saturates = dtype_is_integer(to) || dtype_is_f8(to);
    if (inst->op != IR_CAST || !saturates || !dtype_is_float(inst->operands[0]->type.element)) {
        return NULL;
    }
    ir_value *value = tidied(r, inst->operands[0], to, 2);
    // The whole number next to a 16-bit float is one too, so it need not go back to that type.
    if (dtype_bytes(value->type.element) == 2 && is_rounding(value->inst)) {
        value = build_unary(r, value->inst->op, build_cast(r, value->inst->operands[0], TILE_F32));
    }
    return value == inst->operands[0] ? NULL : build_cast(r, value, to);
}
