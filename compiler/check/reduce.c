// Reductions and scans. Built-in or custom, each has a region that combines scalars.
#include "compiler/check/checker.h"

// How elements combine: by `function` if it is one, else by `op`.
typedef struct {
    value function;
    ir_op op;
} combiner;

// A combiner must stand alone, but the checker keeps constants at the top of the kernel.
static bool close_combiner(checker *check, ir_region *region, const char *name)
{
    region_flatten(check, region);
    IR_FOR_EACH (inst, region) {
        bool is_tile = inst->result_count && inst->results[0]->type.rank;
        for (int i = 0; i < inst->operand_count; i++) {
            ir_value *operand = inst->operands[i];
            is_tile |= operand->type.rank > 0;
            if (ir_match(operand, IR_CONSTANT) && operand->inst->parent != region) {
                ir_builder builder = ir_builder_before(check->kernel, inst);
                inst->operands[i] =
                    ir_build_constant(&builder, operand->type.element, operand->inst->bits);
            }
        }
        bool is_loop = ir_has_flag(inst, OP_CONTROL);
        if (is_loop || is_tile || ir_has_flag(inst, OP_EFFECT) || inst->op == IR_BLOCK_ID ||
            inst->op == IR_NUM_BLOCKS || inst->op == IR_STRIDE) {
            source_span use = here(check);
            fail(check, inst->span, "`%s` combines elements, so it cannot have %s", name,
                 is_loop ? "a loop" : "effects, tiles, or anything but its own scalars");
            report_note(check->context, use, "it is used here");
            return false;
        }
    }
    return true;
}

static bool yield_combined(checker *check, ir_region *region, value results, const char *name)
{
    int count = region->param_count / 2;
    bool is_several = results.kind == VALUE_RESULTS || results.kind == VALUE_LIST;
    const value *items = is_several ? results.items : &results;
    int given = is_several ? results.count : 1;
    if (given != count && !is_poison(results)) {
        fail(check, here(check), "`%s` must return %d value%s, one for each tile, not %d", name,
             count, plural(count), given);
    }
    if (given != count) {
        return false;
    }
    const char *what = arena_printf(check->memory, "%s(...)", name);
    ir_value **operands = arena_alloc(check->memory, count, sizeof *operands);
    for (int i = 0; i < count; i++) {
        value item = items[i];
        item.span = here(check);
        const ir_type *type = &region->params[i]->type;
        bool narrows = find_misfit(item, type) == MISFIT_TYPE;
        item = convert_assigned(check, item, type, what);
        if (narrows) {
            report_help(check->context,
                        "cast the tile to the wider type first, or the result with `as %s`",
                        dtype_name(type->element));
        }
        if (is_poison(item)) {
            return false;
        }
        operands[i] = item.ir;
    }
    emit_statement(check, IR_YIELD, operands, count);
    return close_combiner(check, region, name);
}

static bool add_combiner(checker *check, ir_inst *inst, combiner how)
{
    int count = inst->operand_count;
    ir_region *region = ir_add_region(check->kernel, inst);
    value *params = ARENA_NEW(check->memory, value, 2 * count);
    for (int i = 0; i < 2 * count; i++) {
        ir_type type = ir_scalar_type(inst->operands[i % count]->type.element);
        params[i] = value_tile(ir_add_param(check->kernel, region, type));
        params[i].span = here(check);
    }
    ir_region *outer = region_enter(check, region);
    bool watches = check->watches;
    check->watches = false;
    bool is_custom = how.function.kind == VALUE_FUNCTION;
    value results = is_custom ? call_function(check, how.function, here(check), params, 2 * count)
                              : apply(check, how.op, params, 2);
    check->watches = watches;
    bool is_sound = yield_combined(check, region, results, value_text(check->memory, how.function));
    region_leave(check, outer);
    return is_sound;
}

// Tiles of one shape that are combined together.
typedef struct {
    value *tiles;
    int count;
    ir_type shape;
} operand_set;

static ir_inst *emit_combining(checker *check, ir_op op, const operand_set *set, combiner how,
                               const ir_type *result)
{
    ir_value **operands = arena_alloc(check->memory, set->count, sizeof *operands);
    for (int i = 0; i < set->count; i++) {
        operands[i] = emit_spread(check, set->tiles[i], &set->shape);
    }
    ir_inst *inst = ir_build(&check->builder, op, operands, set->count);
    for (int i = 0; i < set->count; i++) {
        ir_type type = ir_with_element(*result, set->tiles[i].type);
        set->tiles[i] = value_tile(ir_add_result(check->kernel, inst, type));
    }
    return add_combiner(check, inst, how) ? inst : NULL;
}

typedef struct {
    unsigned axes;
    bool keeps_axes;
} reduction;

// `options` are the arguments `axis` and `keepdims`.
static bool expect_reduction(checker *check, const value *options, int rank, reduction *plan)
{
    value axis = options[0];
    *plan = (reduction){0};
    if (axis.kind == VALUE_ABSENT || axis.kind == VALUE_NONE) {
        plan->axes = (1U << rank) - 1;
    } else {
        bool is_list = axis.kind == VALUE_LIST;
        for (int i = 0; i < (is_list ? axis.count : 1); i++) {
            int number = 0;
            if (!expect_new_axis(check, is_list ? axis.items[i] : axis, rank, &plan->axes,
                                 &number)) {
                return false;
            }
        }
    }
    return expect_flag(check, options[1], &plan->keeps_axes);
}

// Replaces the tiles with their reductions.
static bool emit_reduction(checker *check, const operand_set *set, combiner how, reduction plan)
{
    ir_type kept = set->shape;
    ir_type dropped = {.rank = 0};
    for (int axis = 0; axis < kept.rank; axis++) {
        if (plan.axes >> axis & 1) {
            kept.shape[axis] = 1;
        } else {
            dropped.shape[dropped.rank++] = kept.shape[axis];
        }
    }
    if (!plan.axes) {
        return true;
    }
    ir_inst *inst = emit_combining(check, IR_REDUCE, set, how, &kept);
    if (!inst) {
        return false;
    }
    inst->axes = plan.axes;
    for (int i = 0; i < set->count && !plan.keeps_axes; i++) {
        set->tiles[i] = value_tile(emit_reshape(check, set->tiles[i].ir, &dropped));
    }
    return true;
}

static value reduce_set(checker *check, const operand_set *set, combiner how, const value *options)
{
    reduction plan;
    bool is_sound = expect_reduction(check, options, set->shape.rank, &plan) &&
                    emit_reduction(check, set, how, plan);
    return is_sound ? value_results(set->tiles, set->count) : POISON;
}

// `options` are the arguments `axis` and `reverse`.
static value scan_set(checker *check, const operand_set *set, combiner how, const value *options)
{
    int axis = 0;
    bool reverse = false;
    bool has_axis = options[0].kind != VALUE_ABSENT && options[0].kind != VALUE_NONE;
    if (!has_axis && set->shape.rank > 1) {
        fail(check, here(check), "a scan of a tile of rank %d needs an axis", set->shape.rank);
        report_help(check->context, "add `axis = %d`, say", set->shape.rank - 1);
        return POISON;
    }
    if ((has_axis && !expect_axis(check, options[0], set->shape.rank, &axis)) ||
        !expect_flag(check, options[1], &reverse)) {
        return POISON;
    }
    if (set->shape.rank) {
        ir_inst *inst = emit_combining(check, IR_SCAN, set, how, &set->shape);
        if (!inst) {
            return POISON;
        }
        inst->index = axis;
        inst->reverse = reverse;
    }
    return value_results(set->tiles, set->count);
}

// The tile in the type that a built-in combines it in.
static value builtin_operand(checker *check, const call *site)
{
    ir_op op = site->builtin->variant;
    value tile = site->args[0];
    if (is_untyped(tile) && op != IR_AND && op != IR_OR) {
        return tile;
    }
    if (!promote(check, site->name, PROMOTE_ARITHMETIC, &tile, 1)) {
        if (tile.kind == VALUE_LIST) {
            report_help(check->context, "make a tile of the list with `stack`");
        }
        return POISON;
    }
    if (op == IR_ADD || op == IR_MUL) {
        return cast_value(check, tile, accumulator_of(tile.type));
    }
    return op == IR_AND || op == IR_OR ? cast_value(check, tile, TILE_BOOL) : tile;
}

static value check_reduction(checker *check, const call *site)
{
    value tile = builtin_operand(check, site);
    operand_set set = {&tile, 1, type_of(tile)};
    combiner how = {.op = site->builtin->variant};
    return is_poison(tile) ? tile : reduce_set(check, &set, how, site->args + 1);
}

static value check_running(checker *check, const call *site)
{
    value tile = builtin_operand(check, site);
    operand_set set = {&tile, 1, type_of(tile)};
    combiner how = {.op = site->builtin->variant};
    return is_poison(tile) ? tile : scan_set(check, &set, how, site->args + 1);
}

// The operation of a call whose last argument is `ignore_nan`. False after reporting an error.
static bool expect_extreme(checker *check, const call *site, bool has_floats, ir_op *op)
{
    bool ignores_nan = false;
    if (!expect_flag(check, site->args[site->count - 1], &ignores_nan)) {
        return false;
    }
    *op = site->builtin->variant;
    if (ignores_nan && has_floats) {
        *op = *op == IR_MAX ? IR_FMAX : IR_FMIN;
    }
    return true;
}

static value check_extreme(checker *check, const call *site)
{
    value *args = site->args;
    combiner how = {0};
    if (!expect_extreme(check, site, is_float(args[0]) || is_float(args[1]), &how.op)) {
        return POISON;
    }
    if (args[1].kind == VALUE_ABSENT) {
        value tile = builtin_operand(check, site);
        operand_set set = {&tile, 1, type_of(tile)};
        return is_poison(tile) ? tile : reduce_set(check, &set, how, args + 2);
    }
    bool has_tile =
        (is_number(args[0]) && !is_scalar(args[0])) || (is_number(args[1]) && !is_scalar(args[1]));
    if (has_tile || args[2].kind != VALUE_ABSENT || args[3].kind != VALUE_ABSENT) {
        fail(check, site->span, "`%s` of two values takes only two scalars", site->name);
        report_help(check->context,
                    "for each element, write `%simum(a, b)`; to reduce, `%s(t, axis = 0)`",
                    site->name, site->name);
        return POISON;
    }
    return elementwise(check, how.op, site->name, args, 2);
}

// The row-major number of each element among those that are reduced together.
static value flat_positions(checker *check, const ir_type *shape, unsigned axes)
{
    value positions = value_constant(TILE_I32, 0);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!(axes >> axis & 1)) {
            continue;
        }
        value own = value_tile(emit_arange(check, TILE_I32, shape, axis));
        if (positions.kind == VALUE_TILE) {
            value extent = value_constant(TILE_I32, shape->shape[axis]);
            own = apply_binary(check, IR_ADD, apply_binary(check, IR_MUL, positions, extent), own);
        }
        positions = own;
    }
    return positions;
}

static value check_arg_extreme(checker *check, const call *site)
{
    value tile = builtin_operand(check, site);
    ir_type shape = type_of(tile);
    reduction plan;
    combiner how = {0};
    if (is_poison(tile) || !expect_reduction(check, site->args + 1, shape.rank, &plan) ||
        !expect_extreme(check, site, is_float(tile), &how.op)) {
        return POISON;
    }
    value extreme = settle(check, tile);
    value args[] = {extreme, POISON, flat_positions(check, &shape, plan.axes),
                    value_bool(how.op != site->builtin->variant)};
    operand_set set = {&extreme, 1, shape};
    // A flushed extreme might equal no element.
    float_mode outer = check->mode;
    check->mode.flush = false;
    bool is_sound = emit_reduction(check, &set, how, (reduction){plan.axes, true});
    check->mode = outer;
    if (!is_sound) {
        return POISON;
    }
    args[1] = extreme;
    value first =
        call_function(check, library_function(check, "_positions_of"), site->span, args, 4);
    set.tiles = &first;
    if (is_poison(first) || !emit_reduction(check, &set, (combiner){.op = IR_MIN}, plan)) {
        return POISON;
    }
    value position = cast_value(check, first, TILE_I64);
    return plan.axes ? position : value_tile(emit_spread(check, position, &shape));
}

static value check_custom(checker *check, const call *site)
{
    combiner how = {.function = site->args[0]};
    value given = site->args[1];
    bool is_list = given.kind == VALUE_LIST;
    if (how.function.kind != VALUE_FUNCTION) {
        return fail_expected(check, how.function, "a function that combines two elements");
    }
    if (is_list && !given.count) {
        return fail_expected(check, given, "at least one tile");
    }
    operand_set set = {.count = is_list ? given.count : 1};
    set.tiles = arena_copy(check->memory, is_list ? given.items : &given, set.count, sizeof(value));
    for (int i = 0; i < set.count; i++) {
        set.tiles[i] = settle(check, set.tiles[i]);
        if (is_poison(set.tiles[i]) || !broadcast_with(check, &set.shape, set.tiles[i])) {
            return POISON;
        }
    }
    bool is_scan = site->builtin->variant == IR_SCAN;
    return (is_scan ? scan_set : reduce_set)(check, &set, how, site->args + 2);
}

const builtin reduce_builtins[] = {
    {"sum", check_reduction, {"t", "axis=", "keepdims="}, IR_ADD},
    {"prod", check_reduction, {"t", "axis=", "keepdims="}, IR_MUL},
    {"any", check_reduction, {"t", "axis=", "keepdims="}, IR_OR},
    {"all", check_reduction, {"t", "axis=", "keepdims="}, IR_AND},
    {"max", check_extreme, {"t", "b?", "axis=", "keepdims=", "ignore_nan="}, IR_MAX},
    {"min", check_extreme, {"t", "b?", "axis=", "keepdims=", "ignore_nan="}, IR_MIN},
    {"argmax", check_arg_extreme, {"t", "axis=", "keepdims=", "ignore_nan="}, IR_MAX},
    {"argmin", check_arg_extreme, {"t", "axis=", "keepdims=", "ignore_nan="}, IR_MIN},
    {"cumsum", check_running, {"t", "axis=", "reverse="}, IR_ADD},
    {"cumprod", check_running, {"t", "axis=", "reverse="}, IR_MUL},
    {"reduce", check_custom, {"f", "t", "axis=", "keepdims="}, IR_REDUCE},
    {"scan", check_custom, {"f", "t", "axis=", "reverse="}, IR_SCAN},
    {0},
};
