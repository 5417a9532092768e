// A tile of integers that loops and branches only move by scalars stays where it started, and a
// scalar carries how far it has gone. After `offsets += 64` the tile is then still `arange` plus
// a scalar for the accesses that use it, and takes no registers. Both forms wrap alike.
#include "compiler/ir/loop.h"
#include "compiler/opt/passes.h"

// How many additions are looked through.
#define MOST_MOVES 16

// The operand that the value is a scalar away from, or -1.
static int moved_operand(const ir_value *value)
{
    const ir_inst *inst = ir_match(value, IR_ADD) ? value->inst : ir_match(value, IR_SUB);
    if (inst && splat_source(inst->operands[1])) {
        return 0;
    }
    return inst && inst->op == IR_ADD && splat_source(inst->operands[0]) ? 1 : -1;
}

static ir_value *origin_of(ir_value *value)
{
    for (int i = 0; i < MOST_MOVES && moved_operand(value) >= 0; i++) {
        value = value->inst->operands[moved_operand(value)];
    }
    return value;
}

// The scalar by which a region's yield has moved from its origin, built before that yield.
static ir_value *build_distance(ir_kernel *kernel, const ir_region *region, int index)
{
    ir_builder end = ir_builder_before(kernel, region->last);
    ir_value *value = region->last->operands[index];
    const ir_value *origin = origin_of(value);
    ir_value *distance = NULL;
    for (; value != origin; value = value->inst->operands[moved_operand(value)]) {
        ir_value *step = splat_source(value->inst->operands[1 - moved_operand(value)]);
        step = value->inst->op == IR_SUB ? ir_build_unary(&end, IR_NEG, step->type, step) : step;
        distance = distance ? ir_build_binary(&end, IR_ADD, distance, step) : step;
    }
    return distance ? distance : ir_build_constant(&end, value->type.element, 0);
}

static ir_builder builder_after(ir_kernel *kernel, const ir_inst *inst)
{
    return (ir_builder){kernel, inst->parent, inst->next, inst->span};
}

// An ADD that has no result yet.
static ir_inst *build_move(ir_builder builder, ir_value *origin, ir_value *distance)
{
    ir_value *operands[] = {origin, ir_build_broadcast(&builder, distance, &origin->type)};
    return ir_build(&builder, IR_ADD, operands, 2);
}

// Makes `heir` define a region's parameter, with all its users.
static void hand_over_param(ir_kernel *kernel, ir_value *param, ir_inst *heir)
{
    ir_value *fresh = ir_add_result(kernel, heir, param->type);
    *fresh = (ir_value){fresh->id, param->type, .region = param->region, .index = param->index};
    fresh->region->params[fresh->index] = fresh;
    *param = (ir_value){param->id, param->type, .inst = heir};
    heir->results[0] = param;
}

static void advance_in_loop(ir_kernel *kernel, ir_inst *loop, int index)
{
    ir_value *param = loop_param(loop, index);
    if (origin_of(loop_next(loop, index)) != param) {
        return;
    }
    ir_region *body = loop->regions[0];
    ir_builder before = ir_builder_before(kernel, loop);
    ir_value *so_far =
        loop_add_carried(kernel, loop, ir_build_constant(&before, param->type.element, 0));
    int own = loop->result_count - 1;
    ir_value *distance = build_distance(kernel, body, index);
    ir_builder end = ir_builder_before(kernel, body->last);
    loop_set_next(loop, own, ir_build_binary(&end, IR_ADD, so_far, distance));

    ir_value *first = loop_first(loop, index);
    hand_over_param(kernel, param,
                    build_move(ir_builder_before(kernel, body->first), first, so_far));
    ir_hand_over(kernel, loop->results[index],
                 build_move(builder_after(kernel, loop), first, loop->results[own]));
}

static void advance_in_branch(ir_kernel *kernel, ir_inst *branch, int index)
{
    ir_value *origin = origin_of(branch->regions[0]->last->operands[index]);
    if (origin != origin_of(branch->regions[1]->last->operands[index])) {
        return;
    }
    for (int way = 0; way < 2; way++) {
        const ir_region *region = branch->regions[way];
        ir_add_operand(kernel, region->last, build_distance(kernel, region, index));
    }
    ir_value *distance = ir_add_result(kernel, branch, ir_scalar_type(origin->type.element));
    ir_hand_over(kernel, branch->results[index],
                 build_move(builder_after(kernel, branch), origin, distance));
}

// In `range(n, 0, -64)`, how far such a scalar has gone is `n` less the counter. Neither of those
// need be aligned, or start where a mask does. So the loop counts that distance instead.
static void count_distance(ir_kernel *kernel, ir_inst *loop)
{
    int64_t step = 0;
    if (!is_integer_constant(loop->operands[2], &step) || step >= -1 || step == INT64_MIN) {
        return;
    }
    ir_value *start = loop->operands[0];
    ir_value *stop = loop->operands[1];
    const value_range *ranges = find_ranges(kernel);
    if (!range_is_exact(IR_SUB, ranges[start->id], ranges[stop->id], TILE_I64)) {
        return;
    }
    ir_builder before = ir_builder_before(kernel, loop);
    loop->operands[0] = ir_build_int(&before, 0);
    loop->operands[1] = ir_build_binary(&before, IR_SUB, start, stop);
    loop->operands[2] = ir_build_int(&before, -step);
    ir_region *body = loop->regions[0];
    ir_builder top = ir_builder_before(kernel, body->first);
    ir_inst *counter = ir_build(&top, IR_SUB, (ir_value *[]){start, start}, 2);
    hand_over_param(kernel, body->params[0], counter);
    counter->operands[1] = body->params[0];
}

// Inner regions go first, so that to an outer one they are just more additions.
static void advance_in_region(ir_kernel *kernel, const ir_region *region)
{
    IR_FOR_EACH (inst, region) {
        if (!ir_has_flag(inst, OP_CONTROL)) {
            continue;
        }
        for (int i = 0; i < 2 && inst->regions[i]; i++) {
            advance_in_region(kernel, inst->regions[i]);
        }
        bool carries_integers = false;
        for (int i = 0; i < inst->result_count; i++) {
            const ir_type *type = &inst->results[i]->type;
            carries_integers |= !type->rank && dtype_is_integer(type->element);
            if (type->rank && dtype_is_integer(type->element)) {
                (inst->op == IR_IF ? advance_in_branch : advance_in_loop)(kernel, inst, i);
            }
        }
        if (inst->op == IR_FOR && carries_integers) {
            count_distance(kernel, inst);
        }
    }
}

void opt_advance_scalars(ir_kernel *kernel)
{
    advance_in_region(kernel, kernel->body);
}
