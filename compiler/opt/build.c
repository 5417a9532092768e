// The shorthands and questions of rewrite.h.
#include "compiler/opt/rewrite.h"

static ir_value *build_shaping(rewriter *r, ir_op op, ir_value *value, const ir_type *shape)
{
    if (ir_same_shape(&value->type, shape)) {
        return value;
    }
    return rewrite_build(r, &(ir_inst){.op = op, .operand_count = 1}, &value,
                         ir_with_element(*shape, value->type.element));
}

ir_value *build_broadcast(rewriter *r, ir_value *value, const ir_type *shape)
{
    return build_shaping(r, IR_BROADCAST, value, shape);
}

ir_value *build_reshape(rewriter *r, ir_value *value, const ir_type *shape)
{
    return build_shaping(r, IR_RESHAPE, value, shape);
}

ir_value *build_reshaped_like(rewriter *r, const ir_inst *shaping, ir_value *operand)
{
    return rewrite_build(r, shaping, &operand,
                         ir_with_element(shaping->results[0]->type, operand->type.element));
}

ir_value *build_constant(rewriter *r, ir_type type, scalar_bits bits)
{
    ir_inst model = {.op = IR_CONSTANT, .bits = bits};
    return build_broadcast(r, rewrite_build(r, &model, NULL, ir_scalar_type(type.element)), &type);
}

ir_value *build_integer(rewriter *r, tile_dtype element, int64_t value)
{
    return build_constant(r, ir_scalar_type(element), scalar_from_int(element, value));
}

static ir_value *build_elementwise(rewriter *r, ir_op op, ir_value **operands, int count)
{
    ir_type type = operands[count - 1]->type;
    for (int i = 0; i < count && type.rank == 0; i++) {
        type = ir_with_element(operands[i]->type, type.element);
    }
    for (int i = 0; i < count; i++) {
        operands[i] = build_broadcast(r, operands[i], &type);
    }
    ir_inst model = {.op = op, .operand_count = count};
    if (ir_has_flag(&model, OP_COMPARES)) {
        type.element = TILE_BOOL;
    }
    return rewrite_build(r, &model, operands, type);
}

ir_value *build_unary(rewriter *r, ir_op op, ir_value *operand)
{
    return build_elementwise(r, op, &operand, 1);
}

ir_value *build_binary(rewriter *r, ir_op op, ir_value *left, ir_value *right)
{
    return build_elementwise(r, op, (ir_value *[]){left, right}, 2);
}

ir_value *build_ternary(rewriter *r, ir_op op, ir_value *first, ir_value *second, ir_value *third)
{
    return build_elementwise(r, op, (ir_value *[]){first, second, third}, 3);
}

ir_value *build_clamp(rewriter *r, ir_value *value, int64_t min, int64_t max)
{
    tile_dtype element = value->type.element;
    value = build_binary(r, IR_MAX, value, build_integer(r, element, min));
    return build_binary(r, IR_MIN, value, build_integer(r, element, max));
}

ir_value *build_cast(rewriter *r, ir_value *value, tile_dtype element)
{
    if (value->type.element == element) {
        return value;
    }
    return rewrite_build(r, &(ir_inst){.op = IR_CAST, .operand_count = 1}, &value,
                         ir_with_element(value->type, element));
}

ir_value *splat_source(ir_value *value)
{
    if (ir_match(value, IR_BROADCAST)) {
        value = value->inst->operands[0];
    }
    return value->type.rank == 0 ? value : NULL;
}

bool is_uniform_along(const ir_value *value, int axis)
{
    if (ir_match(value, IR_BROADCAST)) {
        value = value->inst->operands[0];
    }
    return value->type.rank == 0 || value->type.shape[axis] == 1;
}

bool is_integer_constant(const ir_value *value, int64_t *number)
{
    scalar_bits bits;
    if (!dtype_is_integer(value->type.element) || !ir_is_constant(value, &bits)) {
        return false;
    }
    *number = (int64_t)scalar_cast(value->type.element, TILE_I64, bits);
    return value->type.element != TILE_U64 || *number >= 0;
}
