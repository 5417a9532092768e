#include "compiler/ir/loop.h"

ir_value *loop_first(const ir_inst *loop, int index)
{
    return loop->operands[loop->operand_count - loop->result_count + index];
}

ir_value *loop_param(const ir_inst *loop, int index)
{
    return loop->regions[0]->params[(loop->op == IR_FOR) + index];
}

ir_value *loop_next(const ir_inst *loop, int index)
{
    return loop->regions[0]->last->operands[index];
}

int loop_index_of(const ir_value *param)
{
    return param->index - (param->region->owner->op == IR_FOR);
}

ir_value *loop_condition(const ir_inst *loop)
{
    return loop->regions[0]->last->operands[loop->result_count];
}

ir_value *loop_add_carried(ir_kernel *kernel, ir_inst *loop, ir_value *first)
{
    ir_value *param = ir_add_param(kernel, loop->regions[0], first->type);
    ir_add_operand(kernel, loop->regions[0]->last,
                   loop->op == IR_LOOP ? loop_condition(loop) : param);
    loop_set_next(loop, loop->result_count, param);
    ir_add_operand(kernel, loop, first);
    ir_add_result(kernel, loop, first->type);
    return param;
}

void loop_set_next(ir_inst *loop, int index, ir_value *next)
{
    loop->regions[0]->last->operands[index] = next;
}

static ir_builder new_region(const ir_builder *outside, ir_inst *owner)
{
    return (ir_builder){outside->kernel, ir_add_region(outside->kernel, owner), NULL,
                        outside->span};
}

static void become_results(ir_kernel *kernel, ir_inst *owner, ir_value **values, int count)
{
    for (int i = 0; i < count; i++) {
        ir_value *result = ir_add_result(kernel, owner, values[i]->type);
        result->place = values[i]->place;
        values[i] = result;
    }
}

ir_builder branch_open(ir_builder *builder, ir_value *condition)
{
    return new_region(builder, ir_build(builder, IR_IF, &condition, 1));
}

ir_builder branch_turn(ir_builder *then, ir_value *const *values, int count)
{
    ir_build(then, IR_YIELD, values, count);
    return new_region(then, then->region->owner);
}

void branch_close(ir_builder *otherwise, ir_value **values, int count)
{
    ir_build(otherwise, IR_YIELD, values, count);
    become_results(otherwise->kernel, otherwise->region->owner, values, count);
}

ir_builder loop_open(ir_builder *builder, ir_value *const *bounds, ir_value **values, int count)
{
    ir_inst *loop = ir_build(builder, bounds ? IR_FOR : IR_LOOP, bounds, bounds ? 3 : 0);
    ir_builder body = new_region(builder, loop);
    if (bounds) {
        ir_add_param(body.kernel, body.region, bounds[0]->type);
    }
    for (int i = 0; i < count; i++) {
        ir_add_operand(body.kernel, loop, values[i]);
        ir_value *param = ir_add_param(body.kernel, body.region, values[i]->type);
        param->place = values[i]->place;
        values[i] = param;
    }
    return body;
}

void loop_close(ir_builder *body, ir_value **values, ir_value *again)
{
    ir_inst *loop = body->region->owner;
    int count = body->region->param_count - (loop->op == IR_FOR);
    ir_inst *yield = ir_build(body, IR_YIELD, values, count);
    if (again) {
        ir_add_operand(body->kernel, yield, again);
    }
    become_results(body->kernel, loop, values, count);
}

ir_value *ir_hand_over(ir_kernel *kernel, ir_value *value, ir_inst *heir)
{
    ir_value *fresh = ir_add_result(kernel, heir, value->type);
    ir_inst *owner = value->inst;
    ir_region *region = value->region;
    int old_index = value->index;

    value->inst = heir;
    value->region = NULL;
    value->index = fresh->index;
    heir->results[value->index] = value;

    fresh->inst = owner;
    fresh->region = region;
    fresh->index = old_index;
    fresh->place = value->place;
    (owner ? owner->results : region->params)[old_index] = fresh;
    return fresh;
}

ir_value *loop_is_before(ir_builder *builder, ir_value *a, ir_value *b, ir_value *step)
{
    ir_value *zero = ir_build_int(builder, 0);
    ir_value *rises = ir_build_binary(builder, IR_AND, ir_build_binary(builder, IR_LT, zero, step),
                                      ir_build_binary(builder, IR_LT, a, b));
    ir_value *falls = ir_build_binary(builder, IR_AND, ir_build_binary(builder, IR_LT, step, zero),
                                      ir_build_binary(builder, IR_LT, b, a));
    return ir_build_binary(builder, IR_OR, rises, falls);
}

bool ir_contains(const ir_region *region, ir_op op)
{
    IR_WALK (inst, region) {
        if (inst->op == op) {
            return true;
        }
    }
    return false;
}

static bool loads_tiles_in_loop(const ir_inst *inst)
{
    const ir_inst *owner = inst->parent->owner;
    bool loads = inst->access && ir_has_flag(inst, OP_READS) && inst->op != IR_ATOMIC;
    return loads && inst->results[0]->type.rank && owner && ir_is_loop(owner);
}

bool ir_is_reread(const ir_kernel *kernel, const ir_inst *load)
{
    for (const ir_inst *inst = loads_tiles_in_loop(load) ? kernel->body->first : NULL; inst;
         inst = ir_walk_next(inst, kernel->body)) {
        if (loads_tiles_in_loop(inst) && inst->parent != load->parent &&
            inst->access->param == load->access->param) {
            return true;
        }
    }
    return false;
}
