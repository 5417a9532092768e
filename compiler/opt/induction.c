// An integer that a `for` loop advances by a fixed scalar is computed from the counter instead.
// `offsets += 64` then carries no tile, has a range, and is `arange` plus a scalar for the accesses
// that use it. Both forms wrap alike.
#include "compiler/opt/passes.h"

// The scalar from outside the loop that is added to or taken from `param` to give `next`, or NULL.
static ir_value *find_increment(rewriter *r, const ir_value *param, const ir_value *next)
{
    const ir_inst *update = ir_match(next, IR_ADD) ? next->inst : ir_match(next, IR_SUB);
    if (!update) {
        return NULL;
    }
    int side = update->op == IR_ADD && update->operands[1] == param;
    ir_value *increment = splat_source(update->operands[1 - side]);
    if (update->operands[side] != param || !increment ||
        ir_defining_region(increment) == param->region) {
        return NULL;
    }
    return rewrite_resolve(r, increment);
}

// The increment for each unit by which the counter moves, if that is whole; else NULL.
static ir_value *per_unit(rewriter *r, ir_value *increment, const ir_value *step_value)
{
    int64_t step;
    int64_t amount;
    if (!is_integer_constant(step_value, &step)) {
        return NULL;
    }
    if (step == 1 || step == -1) {
        return step == 1 ? increment : build_unary(r, IR_NEG, increment);
    }
    if (step == 0 || !is_integer_constant(increment, &amount) || amount % step != 0) {
        return NULL;
    }
    return build_integer(r, increment->type.element, amount / step);
}

bool rule_induction(rewriter *r, ir_inst *inst)
{
    for (int i = 0; inst->op == IR_FOR && i < inst->result_count; i++) {
        ir_region *body = inst->regions[0];
        const ir_value *param = body->params[1 + i];
        const ir_value *next = body->last->operands[i];
        tile_dtype element = param->type.element;
        ir_value *increment = dtype_is_integer(element) ? find_increment(r, param, next) : NULL;
        ir_value *rate = increment ? per_unit(r, increment, inst->operands[2]) : NULL;
        if (!rate) {
            continue;
        }
        ir_builder builder = ir_builder_before(rewrite_kernel_of(r), body->first);
        builder.span = next->inst->span;
        ir_value *moved = ir_build_binary(&builder, IR_SUB, body->params[0], inst->operands[0]);
        ir_value *total =
            ir_build_binary(&builder, IR_MUL, ir_build_cast(&builder, moved, element), rate);
        total = ir_build_broadcast(&builder, total, &param->type);
        rewrite_replace(r, param,
                        ir_build_binary(&builder, next->inst->op, inst->operands[3 + i], total));
    }
    return false;
}
