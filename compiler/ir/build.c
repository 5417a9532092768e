// Making, moving and copying instructions.
#include "compiler/ir/ir.h"

static arena *memory_of(const ir_kernel *kernel)
{
    return &kernel->context->memory;
}

static ir_value *value_new(ir_kernel *kernel, ir_type type, int index)
{
    ir_value *value = ARENA_NEW(memory_of(kernel), ir_value, 1);
    *value = (ir_value){.id = kernel->value_count++, .type = type, .index = index};
    return value;
}

ir_kernel *ir_kernel_new(compilation *context, const kernel_signature *signature)
{
    ir_kernel *kernel = ARENA_NEW(&context->memory, ir_kernel, 1);
    kernel->context = context;
    kernel->signature = signature;
    kernel->body = ARENA_NEW(&context->memory, ir_region, 1);
    return kernel;
}

ir_builder ir_builder_before(ir_kernel *kernel, ir_inst *inst)
{
    return (ir_builder){kernel, inst->parent, inst, inst->span};
}

void ir_insert(ir_builder *builder, ir_inst *inst)
{
    ir_region *region = builder->region;
    inst->parent = region;
    inst->next = builder->before;
    inst->previous = inst->next ? inst->next->previous : region->last;
    *(inst->previous ? &inst->previous->next : &region->first) = inst;
    *(inst->next ? &inst->next->previous : &region->last) = inst;
}

// The instruction keeps its own links, so that a loop over the region can go on from it.
void ir_remove(ir_inst *inst)
{
    ir_region *region = inst->parent;
    *(inst->previous ? &inst->previous->next : &region->first) = inst->next;
    *(inst->next ? &inst->next->previous : &region->last) = inst->previous;
}

ir_inst *ir_build(ir_builder *builder, ir_op op, ir_value *const *operands, int operand_count)
{
    ir_inst *inst = ARENA_NEW(memory_of(builder->kernel), ir_inst, 1);
    inst->op = op;
    inst->span = builder->span;
    for (int i = 0; i < operand_count; i++) {
        ir_add_operand(builder->kernel, inst, operands[i]);
    }
    ir_insert(builder, inst);
    return inst;
}

void ir_add_operand(ir_kernel *kernel, ir_inst *inst, ir_value *operand)
{
    ARENA_PUSH(memory_of(kernel), inst->operands, inst->operand_count, operand);
}

ir_value *ir_add_result(ir_kernel *kernel, ir_inst *inst, ir_type type)
{
    ir_value *value = value_new(kernel, type, inst->result_count);
    value->inst = inst;
    ARENA_PUSH(memory_of(kernel), inst->results, inst->result_count, value);
    return value;
}

ir_region *ir_add_region(ir_kernel *kernel, ir_inst *owner)
{
    ir_region *region = ARENA_NEW(memory_of(kernel), ir_region, 1);
    region->owner = owner;
    owner->regions[owner->regions[0] ? 1 : 0] = region;
    return region;
}

ir_value *ir_add_param(ir_kernel *kernel, ir_region *region, ir_type type)
{
    ir_value *value = value_new(kernel, type, region->param_count);
    value->region = region;
    ARENA_PUSH(memory_of(kernel), region->params, region->param_count, value);
    return value;
}

ir_value *ir_build_constant(ir_builder *builder, tile_dtype element, scalar_bits bits)
{
    ir_inst *inst = ir_build(builder, IR_CONSTANT, NULL, 0);
    inst->bits = bits;
    return ir_add_result(builder->kernel, inst, ir_scalar_type(element));
}

ir_value *ir_build_int(ir_builder *builder, int64_t value)
{
    return ir_build_constant(builder, TILE_I64, (scalar_bits)value);
}

ir_value *ir_build_unary(ir_builder *builder, ir_op op, ir_type type, ir_value *operand)
{
    return ir_add_result(builder->kernel, ir_build(builder, op, &operand, 1), type);
}

ir_value *ir_build_binary(ir_builder *builder, ir_op op, ir_value *left, ir_value *right)
{
    ir_inst *inst = ir_build(builder, op, (ir_value *[]){left, right}, 2);
    tile_dtype element = ir_has_flag(inst, OP_COMPARES) ? TILE_BOOL : left->type.element;
    return ir_add_result(builder->kernel, inst, ir_with_element(left->type, element));
}

ir_value *ir_build_select(ir_builder *builder, ir_value *condition, ir_value *then,
                          ir_value *otherwise)
{
    ir_inst *inst = ir_build(builder, IR_SELECT, (ir_value *[]){condition, then, otherwise}, 3);
    return ir_add_result(builder->kernel, inst, then->type);
}

ir_value *ir_build_cast(ir_builder *builder, ir_value *value, tile_dtype element)
{
    if (value->type.element == element) {
        return value;
    }
    return ir_build_unary(builder, IR_CAST, ir_with_element(value->type, element), value);
}

ir_value *ir_build_broadcast(ir_builder *builder, ir_value *value, const ir_type *shape)
{
    if (ir_same_shape(&value->type, shape)) {
        return value;
    }
    ir_type type = ir_with_element(*shape, value->type.element);
    return ir_build_unary(builder, IR_BROADCAST, type, value);
}

static ir_value *inherit(ir_value *copy, const ir_value *value, bool keeps_limits)
{
    copy->limits = keeps_limits ? value->limits : NULL;
    copy->place = value->place;
    return copy;
}

static ir_inst *clone_inst(ir_builder *builder, const ir_inst *inst, ir_value **map,
                           bool keeps_limits);

static void clone_region(ir_kernel *kernel, ir_region *copy, const ir_region *region,
                         ir_value **map, bool keeps_limits)
{
    for (int i = 0; i < region->param_count; i++) {
        const ir_value *param = region->params[i];
        map[param->id] = inherit(ir_add_param(kernel, copy, param->type), param, keeps_limits);
    }
    ir_builder builder = {.kernel = kernel, .region = copy};
    IR_FOR_EACH (inst, region) {
        clone_inst(&builder, inst, map, keeps_limits);
    }
}

static ir_inst *clone_inst(ir_builder *builder, const ir_inst *inst, ir_value **map,
                           bool keeps_limits)
{
    ir_kernel *kernel = builder->kernel;
    ir_inst *copy = arena_copy(memory_of(kernel), inst, 1, sizeof *inst);
    copy->operand_count = copy->result_count = 0;
    copy->regions[0] = copy->regions[1] = NULL;
    ir_insert(builder, copy);
    for (int i = 0; i < inst->operand_count; i++) {
        ir_value *operand = inst->operands[i];
        ir_add_operand(kernel, copy, map[operand->id] ? map[operand->id] : operand);
    }
    for (int i = 0; i < 2 && inst->regions[i]; i++) {
        clone_region(kernel, ir_add_region(kernel, copy), inst->regions[i], map, keeps_limits);
    }
    for (int i = 0; i < inst->result_count; i++) {
        const ir_value *result = inst->results[i];
        map[result->id] = inherit(ir_add_result(kernel, copy, result->type), result, keeps_limits);
    }
    return copy;
}

ir_inst *ir_clone(ir_builder *builder, const ir_inst *inst, ir_value **map)
{
    return clone_inst(builder, inst, map, false);
}

ir_inst *ir_clone_with_limits(ir_builder *builder, const ir_inst *inst, ir_value **map)
{
    return clone_inst(builder, inst, map, true);
}

ir_kernel *ir_kernel_clone(const ir_kernel *kernel)
{
    arena *memory = memory_of(kernel);
    ir_kernel *copy = arena_copy(memory, kernel, 1, sizeof *kernel);
    copy->value_count = 0;
    copy->body = ARENA_NEW(memory, ir_region, 1);
    ir_value **map = ARENA_NEW(memory, ir_value *, kernel->value_count);
    clone_region(copy, copy->body, kernel->body, map, true);
    return copy;
}
