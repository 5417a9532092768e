// Gives gathers, scatters and atomics the plainest form that `ir_access` has for them. A term of
// `arange` moves from a position into `tile_axis`, a mask that limits a position moves into the
// bounds, and a broadcast scalar becomes a scalar. So
//
//     gather(a, [rows[:, none], start + arange(64)], mask = start + arange(64) < n)
//
// reads 64 consecutive elements from `start` in each row, up to the bound `n`, with no mask.
#include "compiler/opt/indexing.h"

// A position this far from 0 is outside every array, whatever small terms join it.
#define FAR_OUTSIDE (16 * MAX_ARRAY_EXTENT)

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
        ir_value *rest = uses_tile_axis(access, along) ? NULL : peel_coordinate(r, position, along);
        if (rest) {
            inst->operands[axis] = rest;
            access->tile_axis[axis] = along;
        }
    }
}

// An access whose mask is being moved into its bounds.
typedef struct {
    rewriter *r;
    ir_inst *inst;
    ir_access *access;
} bounded;

// A comparison of a tile with a scalar.
typedef struct {
    ir_value *tile, *limit; // as i64
    bool is_upper;
    bool is_one_more; // the bound is one more than the limit
} comparison;

static bool read_comparison(rewriter *r, ir_op op, ir_value *left, ir_value *right,
                            comparison *found)
{
    bool is_upper = splat_source(right) != NULL;
    ir_value *limit = splat_source(is_upper ? right : left);
    if (!limit || limit->type.element == TILE_U64) {
        return false;
    }
    *found = (comparison){.tile = build_cast(r, is_upper ? left : right, TILE_I64)};
    found->limit = build_cast(r, limit, TILE_I64);
    found->is_upper = is_upper;
    found->is_one_more = is_upper == (op == IR_LE);
    return true;
}

// The end of an array whose rows are whole vectors, in a form that shows that. A mask that cuts no
// vector then leaves a bound that cuts none.
static ir_value *show_round_end(const bounded *b, int axis, const ir_value *limit)
{
    premises *given = rewrite_kernel_of(b->r)->premises;
    ir_value *end = ir_access_upper(b->inst, axis);
    int vector = VECTOR_BYTES / dtype_bytes(ir_access_type(b->inst)->element);
    int bits = __builtin_ctz((unsigned)vector);
    if (!given || given->arrays[b->access->param].unit_axis != axis ||
        rewrite_range(b->r, limit).zero_bits < bits || rewrite_range(b->r, end).zero_bits >= bits ||
        !premise_is_multiple(given, launch_step(given, end), vector)) {
        return end;
    }
    return build_binary(b->r, IR_AND, end, build_integer(b->r, TILE_I64, -vector));
}

static void tighten_bound(const bounded *b, int axis, bool is_upper, ir_value *limit)
{
    ir_value **bound = &b->inst->operands[(is_upper ? 2 : 1) * b->access->rank + axis];
    limit = build_binary(b->r, IR_MAX, limit, ir_access_lower(b->inst, axis));
    if (build_binary(b->r, IR_MIN, limit, ir_access_upper(b->inst, axis)) != *bound) {
        *bound = build_binary(b->r, IR_MIN, limit, show_round_end(b, axis, limit));
        b->access->sliced |= 1U << axis;
    }
}

static ir_value *plus_one(rewriter *r, ir_value *value)
{
    return build_binary(r, IR_ADD, value, build_integer(r, TILE_I64, 1));
}

// Takes a comparison of a position itself.
static bool bound_position(void *data, ir_op op, ir_value *left, ir_value *right)
{
    const bounded *b = data;
    comparison found;
    if (!read_comparison(b->r, op, left, right, &found)) {
        return false;
    }
    for (int axis = 0; axis < b->access->rank; axis++) {
        if (ir_access_position(b->inst, axis) == found.tile && b->access->tile_axis[axis] < 0) {
            ir_value *near = build_clamp(b->r, found.limit, -FAR_OUTSIDE, FAR_OUTSIDE);
            tighten_bound(b, axis, found.is_upper,
                          found.is_one_more ? plus_one(b->r, near) : found.limit);
            return true;
        }
    }
    return false;
}

// How many of `start + arange(count)`, which does not wrap, come before the bound.
static ir_value *count_before(rewriter *r, ir_value *start, int count, const comparison *found)
{
    ir_value *most = build_integer(r, TILE_I64, count);
    ir_value *gap = build_binary(r, IR_SUB, found->limit, start);
    if (range_is_exact(IR_SUB, rewrite_range(r, found->limit), rewrite_range(r, start), TILE_I64)) {
        return found->is_one_more ? plus_one(r, build_clamp(r, gap, -1, count - 1))
                                  : build_clamp(r, gap, 0, count);
    }
    // A gap that has wrapped is negative, and wider than any tile.
    ir_value *zero = build_integer(r, TILE_I64, 0);
    gap = build_ternary(r, IR_SELECT, build_binary(r, IR_LT, gap, zero), most,
                        build_clamp(r, gap, 0, count));
    gap = found->is_one_more ? build_binary(r, IR_MIN, plus_one(r, gap), most) : gap;
    return build_ternary(r, IR_SELECT, build_binary(r, IR_LT, found->limit, start), zero, gap);
}

// Where the run from `start` meets its limit, in the array. A loop mostly moves `position` and
// `start` alike, so that the first form stays the same.
static ir_value *place_of_limit(rewriter *r, ir_value *position, ir_value *start, int count,
                                const comparison *found)
{
    if (!is_found_small(r, start) || !is_found_small(r, found->limit) ||
        !is_found_small(r, position)) {
        return build_binary(r, IR_ADD, position, count_before(r, start, count, found));
    }
    ir_value *limit = found->is_one_more ? plus_one(r, found->limit) : found->limit;
    return build_binary(r, IR_ADD, build_binary(r, IR_SUB, position, start), limit);
}

// Takes a comparison of a run along the same axis of the tile as a scalar position. If the position
// plus the count wraps, the tile is outside the array whatever the bounds are.
static bool bound_run(void *data, ir_op op, ir_value *left, ir_value *right)
{
    const bounded *b = data;
    comparison found;
    int along = NO_AXIS;
    ir_value *start = read_comparison(b->r, op, left, right, &found)
                          ? peel_to_scalar(b->r, found.tile, &along)
                          : NULL;
    for (int axis = 0; start && axis < b->access->rank; axis++) {
        ir_value *position = ir_access_position(b->inst, axis);
        if (b->access->tile_axis[axis] == along && position->type.rank == 0) {
            tighten_bound(b, axis, found.is_upper,
                          place_of_limit(b->r, position, start, left->type.shape[along], &found));
            return true;
        }
    }
    return false;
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

    bounded b = {r, inst, access};
    ir_value *mask = reduce_mask(r, ir_access_mask(inst), bound_position, &b);
    for (int axis = access->rank - 1; axis >= 0; axis--) {
        peel_position(r, inst, access, axis);
        inst->operands[axis] = tidy_position(r, inst->operands[axis]);
    }
    int mask_index = 3 * access->rank;
    mask = inst->operands[mask_index] = reduce_mask(r, mask, bound_run, &b);

    if (inst->op == IR_ATOMIC || rewrite_range(r, mask).max != 0) {
        return false;
    }
    if (inst->op == IR_LOAD) {
        const ir_value *result = inst->results[0];
        rewrite_replace(r, result, build_broadcast(r, ir_access_data(inst, 0), &result->type));
    }
    return true;
}
