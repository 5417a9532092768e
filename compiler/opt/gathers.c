// Cuts the arithmetic of gathers. A position that is a tile becomes the sum of a tile and a scalar:
//
//     ((image * h + row + r) * w + column + s) * c      is      pixels + (r * w + s) * c
//
// In a loop over `r` and `s` only the scalar then changes, and the tile can leave the loop. Where
// the launch keeps a position within 30 bits, that sum is an i32.
#include "compiler/opt/indexing.h"

// How many instructions may be looked at for one position.
#define SEARCH_BUDGET 48

static bool never_wraps(rewriter *r, const ir_inst *inst)
{
    const ir_value *result = inst->results[0];
    premises *given = rewrite_kernel_of(r)->premises;
    if (dtype_bytes(result->type.element) == 8 || address_is_exact(inst, rewrite_ranges(r))) {
        return true;
    }
    launch_bounds bounds =
        given ? launch_bounds_of(given, result, rewrite_ranges(r)) : (launch_bounds){0};
    return bounds.is_exact && premise_holds(given, bounds.valid);
}

static bool is_linear(const ir_inst *inst)
{
    if (inst->op == IR_CAST) {
        return dtype_is_integer(inst->operands[0]->type.element);
    }
    return inst->op == IR_ADD || inst->op == IR_SUB ||
           (inst->op == IR_MUL && splat_source(inst->operands[1]));
}

static moved_tile separate(rewriter *r, ir_value *value, int *budget)
{
    ir_value *zero = build_integer(r, TILE_I64, 0);
    const ir_inst *inst = --*budget < 0 ? NULL : value->inst;
    if (splat_source(value)) {
        return (moved_tile){NULL, build_cast(r, splat_source(value), TILE_I64)};
    }
    if (!inst || !(ir_is_shaping(inst) || is_linear(inst))) {
        return (moved_tile){build_cast(r, value, TILE_I64), zero};
    }
    moved_tile a = separate(r, inst->operands[0], budget);
    moved_tile b =
        inst->operand_count > 1 ? separate(r, inst->operands[1], budget) : (moved_tile){NULL, zero};
    bool has_scalar = a.scalar != zero || (inst->op != IR_MUL && b.scalar != zero);
    if (!has_scalar || (!ir_is_shaping(inst) && !never_wraps(r, inst))) {
        return (moved_tile){build_cast(r, value, TILE_I64), zero};
    }
    if (ir_is_shaping(inst) || inst->op == IR_CAST) {
        return (moved_tile){a.tile && inst->op != IR_CAST ? build_reshaped_like(r, inst, a.tile)
                                                          : a.tile,
                            a.scalar};
    }
    ir_value *right = inst->op == IR_MUL ? b.scalar : b.tile ? b.tile : zero;
    ir_value *tile = build_binary(r, inst->op, a.tile ? a.tile : zero, right);
    tile = build_broadcast(r, tile, &value->type);
    return (moved_tile){tile, build_binary(r, inst->op, a.scalar, b.scalar)};
}

moved_tile separate_scalar(rewriter *r, ir_value *value)
{
    int budget = SEARCH_BUDGET;
    return separate(r, value, &budget);
}

// A term for each set of a tile's axes, which varies along those alone.
typedef struct {
    ir_value *terms[1 << TILE_MAX_RANK];
    int budget;
    int steps; // that were taken apart
} axis_sum;

static void add_terms(rewriter *r, axis_sum *sum, ir_value *value, ir_value *factor)
{
    const ir_inst *inst = --sum->budget < 0 ? NULL : value->inst;
    if (!inst || !is_linear(inst) || !never_wraps(r, inst)) {
        unsigned axes = 0;
        for (int axis = 0; axis < value->type.rank; axis++) {
            axes |= (unsigned)!is_uniform_along(value, axis) << axis;
        }
        ir_value *term = build_binary(r, IR_MUL, build_cast(r, value, TILE_I64), factor);
        sum->terms[axes] =
            sum->terms[axes] ? build_binary(r, IR_ADD, sum->terms[axes], term) : term;
        return;
    }
    sum->steps += inst->op != IR_CAST;
    if (inst->op == IR_MUL) {
        factor = build_binary(r, IR_MUL, factor,
                              build_cast(r, splat_source(inst->operands[1]), TILE_I64));
    }
    add_terms(r, sum, inst->operands[0], factor);
    if (inst->op == IR_ADD || inst->op == IR_SUB) {
        add_terms(r, sum, inst->operands[1],
                  inst->op == IR_SUB ? build_unary(r, IR_NEG, factor) : factor);
    }
}

// The tile as `type`. If it is made of rows and columns, they meet only in one last sum.
static ir_value *sum_by_axes(rewriter *r, ir_value *tile, tile_dtype type)
{
    axis_sum sum = {.budget = SEARCH_BUDGET};
    add_terms(r, &sum, tile, build_integer(r, TILE_I64, 1));
    int all = (1 << tile->type.rank) - 1;
    ir_value *total = build_constant(r, ir_with_element(tile->type, type), 0);
    for (int axes = 0; axes < all; axes++) {
        if (sum.terms[axes]) {
            total = build_binary(r, IR_ADD, total, build_cast(r, sum.terms[axes], type));
            sum.steps--;
        }
    }
    return sum.terms[all] || sum.steps < 0 ? build_cast(r, tile, type) : total;
}

bool rule_gathers(rewriter *r, ir_inst *inst)
{
    for (int axis = 0; inst->access && axis < inst->access->rank && opt_is_in_loop(inst); axis++) {
        ir_value *position = ir_access_position(inst, axis);
        moved_tile parts = separate_scalar(r, position);
        if (!parts.tile) {
            continue;
        }
        bool is_small =
            stays_small(r, position, -MOST_SMALL) && stays_small(r, ir_access_upper(inst, axis), 0);
        tile_dtype type = is_small ? TILE_I32 : TILE_I64;
        position = build_binary(r, IR_ADD, sum_by_axes(r, parts.tile, type),
                                build_cast(r, parts.scalar, type));
        inst->operands[axis] = build_cast(r, position, TILE_I64);
    }
    return false;
}
