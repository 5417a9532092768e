// Does the arithmetic of i64 tiles in 32 bits where the ranges allow. Each narrowed result is
// widened again, and the casts between two narrowed operations cancel.
//
// Indices seldom fit, because they start from a block's position. But in a comparison such as
// `j * 128 + arange(128) < n` only the difference of the scalars matters, and only where it is near
// the tile's own values, so this becomes `arange(128) < clamp(n - j * 128, -16, 128)`, which fits.
#include "compiler/opt/passes.h"

// How many instructions the search for a value's scalar terms may look at.
#define SEARCH_BUDGET 12
// A clamp between multiples of this leaves a mask that cuts no vector known to be such.
#define ROUND_ENDS 16

// A scalar plus a tile, in wrapping arithmetic.
typedef struct {
    ir_value *scalar, *tile;
} split_sum;

static split_sum split(rewriter *r, ir_value *value, int *budget)
{
    if (splat_source(value)) {
        return (split_sum){splat_source(value), build_constant(r, value->type, 0)};
    }
    const ir_inst *inst = --*budget < 0 || rewrite_fits(r, value, TILE_I32) ? NULL : value->inst;
    if (ir_is_shaping(inst)) {
        split_sum inner = split(r, inst->operands[0], budget);
        return (split_sum){inner.scalar, build_reshaped_like(r, inst, inner.tile)};
    }
    if (inst && (inst->op == IR_ADD || inst->op == IR_SUB)) {
        split_sum left = split(r, inst->operands[0], budget);
        split_sum right = split(r, inst->operands[1], budget);
        ir_value *scalar = build_binary(r, inst->op, left.scalar, right.scalar);
        return (split_sum){scalar, build_binary(r, inst->op, left.tile, right.tile)};
    }
    return (split_sum){build_integer(r, TILE_I64, 0), value};
}

static bool is_exact(const rewriter *r, ir_op op, const ir_value *a, const ir_value *b)
{
    return range_is_exact(op, rewrite_range(r, a), rewrite_range(r, b), TILE_I64);
}

// Of scalars. A difference that has wrapped has the wrong sign, and is past the other end.
static ir_value *build_clamped_difference(rewriter *r, ir_value *a, ir_value *b, int64_t min,
                                          int64_t max)
{
    ir_value *difference = build_binary(r, IR_SUB, a, b);
    ir_value *clamped = build_clamp(r, difference, min, max);
    if (is_exact(r, IR_SUB, a, b)) {
        return clamped;
    }
    ir_value *is_less = build_binary(r, IR_LT, a, b);
    ir_value *seems_less = build_binary(r, IR_LT, difference, build_integer(r, TILE_I64, 0));
    ir_value *end = build_ternary(r, IR_SELECT, is_less, build_integer(r, TILE_I64, min),
                                  build_integer(r, TILE_I64, max));
    return build_ternary(r, IR_SELECT, build_binary(r, IR_NE, is_less, seems_less), end, clamped);
}

// `moved.tile` plus the difference of the scalars, clamped so that it compares with `fixed.tile` as
// the two sums do; or NULL.
static ir_value *add_clamped_difference(rewriter *r, split_sum fixed, split_sum moved)
{
    value_range fixed_range = rewrite_range(r, fixed.tile);
    value_range moved_range = rewrite_range(r, moved.tile);
    int64_t min = (fixed_range.min - moved_range.max - 1) & -ROUND_ENDS;
    int64_t max = (fixed_range.max - moved_range.min + ROUND_ENDS) & -ROUND_ENDS;
    if (!range_fits(moved_range.min + min, moved_range.max + max, TILE_I32)) {
        return NULL;
    }
    value_range origin = rewrite_range(r, fixed.scalar);
    if (!is_exact(r, IR_SUB, moved.scalar, fixed.scalar) &&
        range_fits((wide_int)origin.min + min, (wide_int)origin.max + max, TILE_I64)) {
        moved.scalar = build_clamp(r, moved.scalar, origin.min + min, origin.max + max);
    }
    return build_binary(r, IR_ADD, moved.tile,
                        build_clamped_difference(r, moved.scalar, fixed.scalar, min, max));
}

static ir_value *narrow_comparison(rewriter *r, const ir_inst *inst)
{
    split_sum sides[2];
    for (int i = 0; i < 2; i++) {
        int budget = SEARCH_BUDGET;
        sides[i] = split(r, inst->operands[i], &budget);
        if (!rewrite_fits(r, sides[i].tile, TILE_I32) ||
            !is_exact(r, IR_ADD, sides[i].scalar, sides[i].tile)) {
            return NULL;
        }
    }
    // A thread holds few rows and many columns, so the addition goes to a side that is uniform.
    int last_axis = inst->results[0]->type.rank - 1;
    int moved = splat_source(sides[1].tile) || !is_uniform_along(sides[0].tile, last_axis);
    sides[moved].tile = add_clamped_difference(r, sides[1 - moved], sides[moved]);
    return sides[moved].tile ? build_binary(r, inst->op, sides[0].tile, sides[1].tile) : NULL;
}

// Converting from 64 bits is slow. The scalar's high bits, and its low bits plus the tile, are each
// exact in f32, so their sum is rounded once, as the conversion is.
static ir_value *narrow_conversion(rewriter *r, const ir_inst *inst)
{
    const int64_t low_limit = (int64_t)1 << 23;
    int budget = SEARCH_BUDGET;
    split_sum sum = split(r, inst->operands[0], &budget);
    value_range scalar = rewrite_range(r, sum.scalar);
    value_range tile = rewrite_range(r, sum.tile);
    if (scalar.min < -(low_limit << 24) || scalar.max > low_limit << 24 || tile.min < -low_limit ||
        tile.max > low_limit) {
        return NULL;
    }
    ir_value *low = build_binary(r, IR_AND, sum.scalar, build_integer(r, TILE_I64, low_limit - 1));
    ir_value *high = build_cast(r, build_binary(r, IR_SUB, sum.scalar, low), TILE_F32);
    ir_value *rest = build_cast(r, build_binary(r, IR_ADD, sum.tile, low), TILE_I32);
    return build_binary(r, IR_ADD, build_cast(r, rest, TILE_F32), high);
}

// Whether the operation gives the same at any width that holds its operands and result.
static bool ignores_width(const ir_inst *inst)
{
    switch (inst->op) {
    case IR_MULHI:
    case IR_MUL_SATURATE:
    case IR_NEXT_POW2:
    case IR_POPCOUNT:
    case IR_CLZ:
    case IR_CAST:
    case IR_BITCAST:
        return false;
    default:
        return opt_is_builtin(inst);
    }
}

ir_value *rule_narrow(rewriter *r, const ir_inst *inst)
{
    ir_type type = inst->results[0]->type;
    ir_type narrow = ir_with_element(type, type.element == TILE_I64 ? TILE_I32 : type.element);
    if (inst->op == IR_ARANGE && type.element == TILE_I64) {
        return build_cast(r, rewrite_build(r, inst, NULL, narrow), TILE_I64);
    }
    if (inst->op == IR_CAST && type.rank && type.element == TILE_F32 && !inst->mode.rounding &&
        inst->operands[0]->type.element == TILE_I64 &&
        !rewrite_fits(r, inst->operands[0], TILE_I32)) {
        return narrow_conversion(r, inst);
    }
    if (type.rank == 0 || !ignores_width(inst) ||
        inst->operands[inst->operand_count - 1]->type.element != TILE_I64) {
        return NULL;
    }
    value_range range = rewrite_result_range(r, inst);
    bool fits = range_fits(range.min, range.max, TILE_I32);
    // The low bits of a sum or a product depend on no others.
    bool wraps = inst->op == IR_ADD || inst->op == IR_SUB || inst->op == IR_MUL;
    for (int i = 0; i < inst->operand_count && !(wraps && inst->results[0]->limits); i++) {
        fits = fits && rewrite_fits(r, inst->operands[i], TILE_I32);
    }
    if (!fits) {
        return ir_has_flag(inst, OP_COMPARES) ? narrow_comparison(r, inst) : NULL;
    }
    ir_value *operands[3];
    for (int i = 0; i < inst->operand_count; i++) {
        ir_value *operand = inst->operands[i];
        operands[i] =
            operand->type.element == TILE_I64 ? build_cast(r, operand, TILE_I32) : operand;
    }
    ir_value *result = rewrite_build(r, inst, operands, narrow);
    if (inst->results[0]->limits) {
        rewrite_limit(r, result, *inst->results[0]->limits);
    }
    return build_cast(r, result, type.element);
}
