// Merges and drops operations on shapes, and does elementwise work before a broadcast rather than
// after it. A value then has the form broadcast(reshape(work)), with either step left out, so one
// look at it tells along which axes it is uniform.
#include "compiler/opt/passes.h"

// Whether the shapes differ only in axes of extent 1. If so, `axes` gets the axis of `from` for
// each longer axis of `to`, and -1 for the others.
static bool match_long_axes(const ir_type *from, const ir_type *to, int *axes)
{
    int source = 0;
    for (int axis = 0; axis < to->rank; axis++) {
        axes[axis] = -1;
        if (to->shape[axis] == 1) {
            continue;
        }
        while (source < from->rank && from->shape[source] == 1) {
            source++;
        }
        if (source == from->rank || from->shape[source] != to->shape[axis]) {
            return false;
        }
        axes[axis] = source++;
    }
    return true;
}

static ir_value *simplify_reshape(rewriter *r, ir_value *operand, const ir_type *type)
{
    if (ir_same_shape(&operand->type, type)) {
        return operand;
    }
    if (ir_match(operand, IR_RESHAPE)) {
        return build_reshape(r, operand->inst->operands[0], type);
    }
    int axes[TILE_MAX_RANK];
    if (!ir_match(operand, IR_BROADCAST) || !match_long_axes(&operand->type, type, axes)) {
        return NULL;
    }
    ir_value *source = operand->inst->operands[0];
    ir_type small = *type;
    for (int axis = 0; axis < type->rank; axis++) {
        small.shape[axis] = axes[axis] < 0 ? 1 : source->type.shape[axes[axis]];
    }
    return build_broadcast(r, build_reshape(r, source, &small), type);
}

static ir_value *build_permute(rewriter *r, ir_value *operand, const int *order)
{
    ir_type type = operand->type;
    for (int axis = 0; axis < type.rank; axis++) {
        type.shape[axis] = operand->type.shape[order[axis]];
    }
    arena *memory = &rewrite_kernel_of(r)->context->memory;
    ir_inst model = {.op = IR_PERMUTE, .operand_count = 1};
    model.order = arena_copy(memory, order, type.rank, sizeof *order);
    return rewrite_build(r, &model, &operand, type);
}

static bool keeps_element_order(const ir_inst *permute)
{
    const ir_type *type = &permute->results[0]->type;
    int previous = -1;
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->shape[axis] > 1) {
            if (permute->order[axis] < previous) {
                return false;
            }
            previous = permute->order[axis];
        }
    }
    return true;
}

static ir_value *simplify_permute(rewriter *r, const ir_inst *inst)
{
    ir_value *operand = inst->operands[0];
    const ir_type *type = &inst->results[0]->type;
    if (keeps_element_order(inst)) {
        return build_reshape(r, operand, type);
    }
    if (ir_match(operand, IR_BROADCAST)) {
        return build_broadcast(r, build_permute(r, operand->inst->operands[0], inst->order), type);
    }
    if (!ir_match(operand, IR_PERMUTE)) {
        return NULL;
    }
    int order[TILE_MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++) {
        order[axis] = operand->inst->order[inst->order[axis]];
    }
    return build_permute(r, operand->inst->operands[0], order);
}

static ir_value *simplify_slice(rewriter *r, const ir_inst *inst)
{
    ir_value *operand = inst->operands[0];
    const ir_type *type = &inst->results[0]->type;
    if (ir_same_shape(&operand->type, type) && inst->start == 0) {
        return operand;
    }
    if (ir_match(operand, IR_BROADCAST) && is_uniform_along(operand, inst->index)) {
        return build_broadcast(r, operand->inst->operands[0], type);
    }
    if (!ir_match(operand, IR_ARANGE)) {
        return NULL;
    }
    ir_value *counts = rewrite_build(r, operand->inst, NULL, *type);
    ir_value *steps = build_binary(r, IR_MUL, counts, build_integer(r, type->element, inst->step));
    return build_binary(r, IR_ADD, steps, build_integer(r, type->element, inst->start));
}

// Applies `inst` to the operands' sources, brought to the shape `small`.
static ir_value *build_on_sources(rewriter *r, const ir_inst *inst, const ir_type *small)
{
    ir_value *operands[3];
    for (int i = 0; i < inst->operand_count; i++) {
        operands[i] = build_broadcast(r, inst->operands[i]->inst->operands[0], small);
    }
    return rewrite_build(r, inst, operands,
                         ir_with_element(*small, inst->results[0]->type.element));
}

static ir_value *work_before_broadcast(rewriter *r, const ir_inst *inst)
{
    const ir_type *type = &inst->results[0]->type;
    ir_type small = ir_scalar_type(type->element);
    for (int i = 0; i < inst->operand_count; i++) {
        if (!ir_match(inst->operands[i], IR_BROADCAST)) {
            return NULL;
        }
        const ir_type *source = &inst->operands[i]->inst->operands[0]->type;
        for (int axis = 0; axis < source->rank; axis++) {
            small.rank = source->rank;
            if (source->shape[axis] > small.shape[axis]) {
                small.shape[axis] = source->shape[axis];
            }
        }
    }
    if (ir_same_shape(&small, type)) {
        return NULL;
    }
    return build_broadcast(r, build_on_sources(r, inst, &small), type);
}

// Only for reshapes that add axes of extent 1, as on the way to a broadcast.
static ir_value *work_before_reshape(rewriter *r, const ir_inst *inst)
{
    const ir_type *type = &inst->results[0]->type;
    const ir_type *small = NULL;
    for (int i = 0; i < inst->operand_count; i++) {
        ir_value *operand = inst->operands[i];
        if (ir_match(operand, IR_BROADCAST) && splat_source(operand)) {
            continue;
        }
        if (!ir_match(operand, IR_RESHAPE) ||
            (small && !ir_same_shape(small, &operand->inst->operands[0]->type))) {
            return NULL;
        }
        small = &operand->inst->operands[0]->type;
    }
    int axes[TILE_MAX_RANK];
    if (!small || small->rank >= type->rank || !match_long_axes(small, type, axes)) {
        return NULL;
    }
    return build_reshape(r, build_on_sources(r, inst, small), type);
}

ir_value *rule_shapes(rewriter *r, const ir_inst *inst)
{
    if (inst->operand_count == 0) {
        return NULL;
    }
    ir_value *operand = inst->operands[0];
    const ir_type *type = &inst->results[0]->type;
    if (opt_is_builtin(inst)) {
        ir_value *value = work_before_broadcast(r, inst);
        return value ? value : work_before_reshape(r, inst);
    }
    bool only_moves = inst->op == IR_RESHAPE || inst->op == IR_PERMUTE || inst->op == IR_SLICE;
    if (only_moves && splat_source(operand)) {
        return build_broadcast(r, splat_source(operand), type);
    }
    switch (inst->op) {
    case IR_BROADCAST:
        if (ir_match(operand, IR_BROADCAST)) {
            return build_broadcast(r, operand->inst->operands[0], type);
        }
        return ir_same_shape(&operand->type, type) ? operand : NULL;
    case IR_RESHAPE:
        return simplify_reshape(r, operand, type);
    case IR_PERMUTE:
        return simplify_permute(r, inst);
    case IR_SLICE:
        return simplify_slice(r, inst);
    case IR_CAT:
        return inst->operand_count == 1 ? operand : NULL;
    default:
        return NULL;
    }
}
