// Gives gathers, scatters and atomics the plainest form that `ir_access` has for them. A term of
// `arange` moves from a position into `tile_axis`, a mask that limits a position moves into the
// bounds, and a broadcast scalar becomes a scalar. So
//
//     gather(a, [rows[:, none], start + arange(64)], mask = start + arange(64) < n)
//
// reads 64 consecutive elements from `start` in each row, up to the bound `n`, with no mask.
#include "compiler/opt/passes.h"

// How many instructions one search may look at.
#define SEARCH_BUDGET 24
// A position this far from 0 is outside every array, whatever small terms join it.
#define FAR_OUTSIDE (16 * MAX_ARRAY_EXTENT)

// The operand's axis that runs along the result's `axis`, or -1.
static int source_axis(const ir_inst *shaping, int axis)
{
    const ir_type *from = &shaping->operands[0]->type;
    const ir_type *to = &shaping->results[0]->type;
    if (shaping->op == IR_PERMUTE) {
        return shaping->order[axis];
    }
    if (shaping->op == IR_BROADCAST) {
        return is_uniform_along(shaping->results[0], axis) ? -1 : axis;
    }
    int64_t stride = 1;
    for (int inner = axis + 1; inner < to->rank; inner++) {
        stride *= to->shape[inner];
    }
    for (int source = from->rank - 1; source >= 0; source--) {
        if (stride == 1 && from->shape[source] == to->shape[axis]) {
            return source;
        }
        if (stride % from->shape[source] != 0) {
            break;
        }
        stride /= from->shape[source];
    }
    return -1;
}

static ir_value *peel(rewriter *r, const ir_value *value, int axis, int *budget);

static ir_value *peel_sum(rewriter *r, const ir_inst *sum, int axis, int *budget)
{
    tile_dtype element = sum->results[0]->type.element;
    // A sum of 64 bits wraps just as the access does.
    if (dtype_bytes(element) < 8 && !range_is_exact(sum->op, rewrite_range(r, sum->operands[0]),
                                                    rewrite_range(r, sum->operands[1]), element)) {
        return NULL;
    }
    for (int side = 0; side < (sum->op == IR_ADD ? 2 : 1); side++) {
        ir_value *rest = peel(r, sum->operands[side], axis, budget);
        if (rest) {
            return build_binary(r, sum->op, rest, build_cast(r, sum->operands[1 - side], TILE_I64));
        }
    }
    return NULL;
}

// If the value has its own coordinate along `axis` as a term: the other terms, as an i64 tile.
static ir_value *peel(rewriter *r, const ir_value *value, int axis, int *budget)
{
    const ir_inst *inst = value->inst;
    if (!inst || axis < 0 || --*budget < 0) {
        return NULL;
    }
    if (ir_is_shaping(inst)) {
        ir_value *rest = peel(r, inst->operands[0], source_axis(inst, axis), budget);
        return rest ? build_reshaped_like(r, inst, rest) : NULL;
    }
    switch (inst->op) {
    case IR_ARANGE:
        return build_constant(r, ir_with_element(value->type, TILE_I64), 0);
    case IR_CAST:
        if (!rewrite_fits(r, inst->operands[0], value->type.element)) {
            return NULL;
        }
        return peel(r, inst->operands[0], axis, budget);
    case IR_ADD:
    case IR_SUB:
        return peel_sum(r, inst, axis, budget);
    default:
        return NULL;
    }
}

static bool uses_tile_axis(const ir_access *access, int tile_axis)
{
    for (int axis = 0; axis < access->rank; axis++) {
        if (access->tile_axis[axis] == tile_axis) {
            return true;
        }
    }
    return false;
}

static void peel_position(rewriter *r, ir_inst *inst, ir_access *access, int axis)
{
    const ir_value *position = ir_access_position(inst, axis);
    for (int along = position->type.rank - 1; along >= 0 && access->tile_axis[axis] < 0; along--) {
        if (is_uniform_along(position, along) || uses_tile_axis(access, along)) {
            continue;
        }
        int budget = SEARCH_BUDGET;
        ir_value *rest = peel(r, position, along, &budget);
        if (rest && is_uniform_along(rest, along)) {
            inst->operands[axis] = rest;
            access->tile_axis[axis] = along;
        }
    }
}

// The instruction under a value's broadcast and reshape, or NULL.
static const ir_inst *under_shaping(const ir_value *value)
{
    for (int i = 0; i < 2 && ir_is_shaping(value->inst); i++) {
        value = value->inst->operands[0];
    }
    return value->inst;
}

// An operand of `work`, which is under `value`, in the shape of `value`.
static ir_value *lift_operand(rewriter *r, const ir_value *value, const ir_inst *work, int index)
{
    if (value->inst == work) {
        return work->operands[index];
    }
    return build_reshaped_like(r, value->inst,
                               lift_operand(r, value->inst->operands[0], work, index));
}

// Moves `left < right` or `left <= right` into the bounds, if it compares a position with a scalar.
static bool move_into_bounds(rewriter *r, ir_inst *inst, ir_access *access, ir_op op,
                             ir_value *left, ir_value *right)
{
    bool is_upper = splat_source(right) != NULL;
    ir_value *limit = splat_source(is_upper ? right : left);
    if (!limit || !rewrite_fits(r, limit, TILE_I64) || limit->type.element == TILE_U64) {
        return false;
    }
    const ir_value *limited = build_cast(r, is_upper ? left : right, TILE_I64);
    for (int axis = 0; axis < access->rank; axis++) {
        if (ir_access_position(inst, axis) != limited || access->tile_axis[axis] >= 0) {
            continue;
        }
        limit = build_cast(r, limit, TILE_I64);
        if (is_upper == (op == IR_LE)) {
            limit = build_clamp(r, limit, -FAR_OUTSIDE, FAR_OUTSIDE);
            limit = build_binary(r, IR_ADD, limit, build_integer(r, TILE_I64, 1));
        }
        ir_value **bound = &inst->operands[(is_upper ? 2 : 1) * access->rank + axis];
        limit = build_binary(r, IR_MAX, limit, ir_access_lower(inst, axis));
        limit = build_binary(r, IR_MIN, limit, ir_access_upper(inst, axis));
        access->sliced |= (unsigned)(limit != *bound) << axis;
        *bound = limit;
        return true;
    }
    return false;
}

// What is left of the mask once the bounds have taken the terms of it that they can.
static ir_value *reduce_mask(rewriter *r, ir_inst *inst, ir_access *access, ir_value *mask,
                             int *budget)
{
    const ir_inst *work = under_shaping(mask);
    if (!work || splat_source(mask) || --*budget < 0 ||
        (work->op != IR_AND && work->op != IR_LT && work->op != IR_LE)) {
        return mask;
    }
    ir_value *left = lift_operand(r, mask, work, 0);
    ir_value *right = lift_operand(r, mask, work, 1);
    if (work->op == IR_AND) {
        left = reduce_mask(r, inst, access, left, budget);
        return build_binary(r, IR_AND, left, reduce_mask(r, inst, access, right, budget));
    }
    if (move_into_bounds(r, inst, access, work->op, left, right)) {
        return build_constant(r, mask->type, true);
    }
    return mask;
}

// A product that saturates is not known to be a multiple of the tile's extent, and so not to be
// aligned. One whose factor is clamped is, and lies outside the array in the same cases.
static ir_value *without_saturation(rewriter *r, ir_value *position)
{
    const ir_inst *product = ir_match(position, IR_MUL_SATURATE);
    int64_t extent;
    if (!product || !is_integer_constant(product->operands[1], &extent) || extent < 1 ||
        extent > FAR_OUTSIDE) {
        return position;
    }
    int64_t limit = FAR_OUTSIDE / extent + 1;
    return build_binary(r, IR_MUL, build_clamp(r, product->operands[0], -limit, limit),
                        product->operands[1]);
}

static ir_value *tidy_position(rewriter *r, ir_value *position)
{
    position = splat_source(position) ? splat_source(position) : position;
    const ir_inst *sum = ir_match(position, IR_ADD);
    for (int side = 0; sum && side < 2; side++) {
        value_range origin = rewrite_range(r, sum->operands[1 - side]);
        if (ir_match(sum->operands[side], IR_MUL_SATURATE) && origin.min >= -FAR_OUTSIDE / 2 &&
            origin.max <= FAR_OUTSIDE / 2) {
            return build_binary(r, IR_ADD, without_saturation(r, sum->operands[side]),
                                sum->operands[1 - side]);
        }
    }
    return without_saturation(r, position);
}

bool rule_accesses(rewriter *r, ir_inst *inst)
{
    if (!ir_has_flag(inst, OP_ACCESS)) {
        return false;
    }
    // Copies of a kernel share their attributes.
    arena *memory = &rewrite_kernel_of(r)->context->memory;
    ir_access *access = arena_copy(memory, inst->access, 1, sizeof *access);
    inst->access = access;

    int budget = SEARCH_BUDGET;
    ir_value *mask = reduce_mask(r, inst, access, ir_access_mask(inst), &budget);
    int mask_index = 3 * access->rank;
    inst->operands[mask_index] = splat_source(mask) ? splat_source(mask) : mask;
    for (int axis = access->rank - 1; axis >= 0; axis--) {
        peel_position(r, inst, access, axis);
        inst->operands[axis] = tidy_position(r, inst->operands[axis]);
    }

    if (inst->op == IR_ATOMIC || rewrite_range(r, mask).max != 0) {
        return false;
    }
    if (inst->op == IR_LOAD) {
        const ir_value *result = inst->results[0];
        rewrite_replace(r, result, build_broadcast(r, ir_access_data(inst, 0), &result->type));
    }
    return true;
}
