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
        position = build_binary(r, IR_ADD, build_cast(r, parts.tile, type),
                                build_cast(r, parts.scalar, type));
        inst->operands[axis] = build_cast(r, position, TILE_I64);
    }
    return false;
}
