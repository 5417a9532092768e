// Making tiles, asking for their shapes, and rearranging them.
#include "compiler/check/checker.h"

// The variant is the fill of `zeros` and `ones`.
static value check_fill(checker *check, const call *site)
{
    ir_type type = {.rank = 0};
    if (!expect_type(check, site->args[site->count - 1], &type.element) ||
        !expect_shape(check, site->args[0], &type)) {
        return POISON;
    }
    value fill = site->count == 3 ? site->args[1] : value_integer(site->builtin->variant);
    if (!is_scalar(fill)) {
        return fail_expected(check, fill, "a scalar to fill the tile with");
    }
    fill = convert_written(check, fill, type.element);
    return is_poison(fill) || !type.rank ? fill : value_tile(emit_spread(check, fill, &type));
}

static value check_arange(checker *check, const call *site)
{
    ir_type type = {TILE_I64, 1, {0}};
    value wanted = site->args[1];
    if (wanted.kind != VALUE_ABSENT && !expect_type(check, wanted, &type.element)) {
        report_help(check->context, "`arange(n)` starts at 0: write `start + arange(n)`");
        return POISON;
    }
    if (!expect_extent(check, site->args[0], &type.shape[0]) ||
        is_poison(convert_held(check, value_integer(type.shape[0] - 1), type.element))) {
        return POISON;
    }
    tile_dtype counted = type.element == TILE_I64 ? TILE_I64 : TILE_I32;
    return cast_value(check, value_tile(emit_arange(check, counted, &type, 0)), type.element);
}

// -1 after reporting an error.
static int rank_of(checker *check, value operand)
{
    if (operand.kind == VALUE_ARRAY || operand.kind == VALUE_ARRAY_LIST) {
        return operand.view->rank;
    }
    if (!is_number(operand)) {
        fail_expected(check, operand, "an array or a tile");
        return -1;
    }
    return type_of(operand).rank;
}

static value length_along(checker *check, value array, const void *axis)
{
    return view_length(check, &array.view->along[array.view->axes[*(const int *)axis]]);
}

static value extent_of(checker *check, value operand, int axis)
{
    if (is_number(operand)) {
        return value_integer(operand.ir->type.shape[axis]);
    }
    value length = choice_select(check, operand, length_along, &axis);
    if (operand.view->is_chosen.kind != VALUE_ABSENT) { // more candidates may yet be found
        return value_tile(emit_value(check, length));
    }
    return length.kind == VALUE_CONSTANT ? value_integer((int64_t)length.bits) : length;
}

static value check_shape(checker *check, const call *site)
{
    int rank = rank_of(check, site->args[0]);
    int axis = 0;
    if (rank < 0) {
        return POISON;
    }
    if (site->args[1].kind != VALUE_ABSENT) {
        bool is_sound = expect_axis(check, site->args[1], rank, &axis);
        return is_sound ? extent_of(check, site->args[0], axis) : POISON;
    }
    value *extents = ARENA_NEW(check->memory, value, rank);
    for (axis = 0; axis < rank; axis++) {
        extents[axis] = extent_of(check, site->args[0], axis);
        extents[axis].span = site->span;
    }
    return (value){.kind = VALUE_LIST, .items = extents, .count = rank};
}

static value check_rank_query(checker *check, const call *site)
{
    int rank = rank_of(check, site->args[0]);
    return rank < 0 ? POISON : value_integer(rank);
}

static value check_dtype(checker *check, const call *site)
{
    return rank_of(check, site->args[0]) < 0 ? POISON : value_type(site->args[0].type);
}

static value check_len(checker *check, const call *site)
{
    if (site->args[0].kind == VALUE_ARRAY_LIST) {
        return site->args[0].view->along[0].extent;
    }
    if (site->args[0].kind != VALUE_LIST) {
        fail_expected(check, site->args[0], "a list");
        report_help(check->context, "the extent of an array or a tile is `shape(a, 0)`");
        return POISON;
    }
    return value_integer(site->args[0].count);
}

// The list with a -1 in it replaced by the extent that makes `elements`.
static value infer_extent(checker *check, value list, int64_t elements)
{
    if (list.kind != VALUE_LIST || list.count > TILE_MAX_RANK) {
        return list;
    }
    int open = -1;
    int64_t known = 1;
    for (int i = 0; i < list.count; i++) {
        exact_int number = 0;
        int extent = 0;
        if (get_integer(list.items[i], &number) && number == -1) {
            if (open >= 0) {
                return fail(check, list.items[i].span, "only one extent can be -1");
            }
            open = i;
        } else if (!expect_extent(check, list.items[i], &extent)) {
            return POISON;
        } else if (known <= elements) {
            known *= extent;
        }
    }
    if (open < 0) {
        return list;
    }
    if (elements % known) {
        return fail(check, list.span, "cannot reshape %lld elements to %s", (long long)elements,
                    value_text(check->memory, list));
    }
    value *items = ARENA_NEW(check->memory, value, list.count);
    for (int i = 0; i < list.count; i++) {
        items[i] = i == open ? value_integer(elements / known) : list.items[i];
    }
    list.items = items;
    return list;
}

static value check_reshape(checker *check, const call *site)
{
    value tile = settle(check, site->args[0]);
    if (is_poison(tile)) {
        return POISON;
    }
    ir_type from = type_of(tile);
    ir_type to = from;
    if (!expect_shape(check, infer_extent(check, site->args[1], ir_element_count(&from)), &to)) {
        return POISON;
    }
    if (ir_element_count(&from) != ir_element_count(&to)) {
        return fail(check, site->span, "cannot reshape `%s` to `%s`: %lld elements are not %lld",
                    type_text(check, &from), type_text(check, &to),
                    (long long)ir_element_count(&from), (long long)ir_element_count(&to));
    }
    return value_tile(emit_reshape(check, emit_value(check, tile), &to));
}

static value check_broadcast(checker *check, const call *site)
{
    value tile = settle(check, site->args[0]);
    ir_type from = type_of(tile);
    ir_type to = from;
    if (is_poison(tile) || !expect_shape(check, site->args[1], &to)) {
        return POISON;
    }
    if (!broadcasts_to(&from, &to)) {
        return fail(check, site->span, "cannot broadcast `%s` to `%s`", type_text(check, &from),
                    type_text(check, &to));
    }
    return value_tile(emit_spread(check, tile, &to));
}

static value permuted(checker *check, value operand, const int *order)
{
    if (operand.kind == VALUE_ARRAY) {
        return view_permute(check, operand, order);
    }
    ir_type type = type_of(operand);
    bool moves = false;
    for (int axis = 0; axis < type.rank; axis++) {
        type.shape[axis] = operand.ir->type.shape[order[axis]];
        moves |= order[axis] != axis;
    }
    if (!moves) {
        return operand;
    }
    ir_value *result = ir_build_unary(&check->builder, IR_PERMUTE, type, operand.ir);
    result->inst->order = arena_copy(check->memory, order, type.rank, sizeof *order);
    return value_tile(result);
}

static value check_transpose(checker *check, const call *site)
{
    int rank = rank_of(check, site->args[0]);
    if (rank < 0) {
        return POISON;
    }
    if (rank < 2) {
        fail(check, site->span, "`transpose` swaps the last two axes, but %s has rank %d",
             phrase(check, site->args[0]), rank);
        report_help(check->context, "`t[:, none]` makes a column");
        return POISON;
    }
    int order[TILE_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    }
    return permuted(check, site->args[0], order);
}

static value check_permute(checker *check, const call *site)
{
    int rank = rank_of(check, site->args[0]);
    value list = site->args[1];
    if (rank < 0) {
        return POISON;
    }
    if (list.kind != VALUE_LIST || list.count != rank) {
        return fail_expected(check, list, arena_printf(check->memory, "a list of %d axes", rank));
    }
    int order[TILE_MAX_RANK] = {0};
    unsigned seen = 0;
    for (int i = 0; i < rank; i++) {
        if (!expect_new_axis(check, list.items[i], rank, &seen, &order[i])) {
            return POISON;
        }
    }
    return permuted(check, site->args[0], order);
}

static bool expect_axis_or_first(checker *check, value operand, int rank, int *axis)
{
    return expect_axis(check, operand.kind == VALUE_ABSENT ? value_integer(0) : operand, rank,
                       axis);
}

static ir_type with_new_axis(ir_type type, int axis)
{
    for (int moved = type.rank++; moved > axis; moved--) {
        type.shape[moved] = type.shape[moved - 1];
    }
    type.shape[axis] = 1;
    return type;
}

// The type of the whole. The parts must agree, but along the axis of a `cat`.
static bool join_shapes(checker *check, const call *site, const value *parts, int axis,
                        ir_type *joined)
{
    bool stacks = site->builtin->variant;
    ir_type first = type_of(parts[0]);
    int64_t extent = 0;
    for (int i = 0; i < site->args[0].count; i++) {
        ir_type own = type_of(parts[i]);
        ir_type compared = own;
        extent += stacks ? 1 : own.shape[axis];
        compared.shape[axis] = stacks ? own.shape[axis] : first.shape[axis];
        if (!ir_same_shape(&compared, &first)) {
            fail(check, parts[i].span, "`%s` cannot join `%s` and `%s` along axis %d", site->name,
                 type_text(check, &first), type_text(check, &own), axis);
            return false;
        }
    }
    *joined = stacks ? with_new_axis(first, axis) : first;
    return expect_extent(check, value_integer(extent), &joined->shape[axis]) &&
           check_tile_size(check, joined);
}

// The variant tells `stack` from `cat`.
static value check_join(checker *check, const call *site)
{
    bool stacks = site->builtin->variant;
    value list = site->args[0];
    if (list.kind != VALUE_LIST || !list.count) {
        return fail_expected(check, list, "a list of tiles, such as `[a, b]`");
    }
    value *parts = arena_copy(check->memory, list.items, list.count, sizeof(value));
    if (!promote(check, site->name, PROMOTE_STORAGE, parts, list.count)) {
        return POISON;
    }
    int rank = type_of(parts[0]).rank + stacks;
    if (!rank) {
        return fail(check, list.span, "`cat` needs an axis to join along; scalars take `stack`");
    }
    int axis = 0;
    ir_type joined;
    if (!check_rank(check, site->span, rank) ||
        !expect_axis_or_first(check, site->args[1], rank, &axis) ||
        !join_shapes(check, site, parts, axis, &joined)) {
        return POISON;
    }
    ir_value **operands = arena_alloc(check->memory, list.count, sizeof *operands);
    for (int i = 0; i < list.count; i++) {
        ir_type type = stacks ? with_new_axis(type_of(parts[i]), axis) : type_of(parts[i]);
        operands[i] = emit_reshape(check, emit_value(check, parts[i]), &type);
    }
    if (list.count == 1) {
        return value_tile(operands[0]);
    }
    ir_inst *inst = ir_build(&check->builder, IR_CAT, operands, list.count);
    inst->index = axis;
    return value_tile(ir_add_result(check->kernel, inst, joined));
}

static value check_take_along(checker *check, const call *site)
{
    value tile = settle(check, site->args[0]);
    value indices = convert_index(check, site->args[1]);
    ir_type source = type_of(tile);
    ir_type result = type_of(indices);
    int axis = 0;
    if (is_poison(tile) || is_poison(indices) ||
        !expect_axis_or_first(check, site->args[2], source.rank, &axis)) {
        return POISON;
    }
    bool fits = source.rank == result.rank;
    for (int other = 0; other < source.rank && fits; other++) {
        int *mine = &source.shape[other];
        int *theirs = &result.shape[other];
        if (other != axis) {
            fits = *mine == *theirs || *mine == 1 || *theirs == 1;
            *mine = *theirs = *mine > *theirs ? *mine : *theirs;
        }
    }
    if (!fits) {
        fail(check, site->span, "`take_along` cannot index %s with %s along axis %d",
             phrase(check, tile), phrase(check, site->args[1]), axis);
        report_help(check->context, "both have one rank, and their other axes broadcast");
        return POISON;
    }
    if (!check_tile_size(check, &source) || !check_tile_size(check, &result)) {
        return POISON;
    }
    ir_value *spread = emit_spread(check, tile, &source);
    return value_tile(emit_take(check, spread, emit_spread(check, indices, &result), axis));
}

// The library is right for any rank through these two. `_around(t, axis)` is the shape
// [all before the axis, the axis, all after it].
static value check_around(checker *check, const call *site)
{
    value tile = settle(check, site->args[0]);
    ir_type type = type_of(tile);
    int axis = 0;
    if (is_poison(tile) || !expect_axis(check, site->args[1], type.rank, &axis)) {
        return POISON;
    }
    value *parts = ARENA_NEW(check->memory, value, 3);
    parts[0] = parts[1] = parts[2] = value_integer(1);
    for (int other = 0; other < type.rank; other++) {
        parts[(other >= axis) + (other > axis)].integer *= type.shape[other];
    }
    return (value){.kind = VALUE_LIST, .items = parts, .count = 3};
}

// Its callers have been through `_around`, and stay within the axis.
static value check_slice(checker *check, const call *site)
{
    int64_t numbers[3] = {0};
    int axis = 0;
    bool is_sound = expect_axis(check, site->args[1], type_of(site->args[0]).rank, &axis);
    for (int i = 0; i < 3 && is_sound; i++) {
        is_sound = expect_constant_int(check, site->args[2 + i], "a slice", &numbers[i]);
    }
    return is_sound ? value_tile(emit_slice(check, site->args[0].ir, axis, (int)numbers[0],
                                            (int)numbers[1], (int)numbers[2]))
                    : POISON;
}

// For `topk`, which gives it a tile of rank 1 and a `k` within that.
static value check_top(checker *check, const call *site)
{
    int64_t k = 0;
    if (!expect_constant_int(check, site->args[1], "`k`", &k)) {
        return POISON;
    }
    ir_value *row = site->args[0].ir;
    ir_inst *top = ir_build(&check->builder, IR_TOP, &row, 1);
    value *results = ARENA_NEW(check->memory, value, 2);
    for (int i = 0; i < 2; i++) {
        ir_type type = {i ? TILE_I32 : row->type.element, 1, {(int)k}};
        results[i] = value_tile(ir_add_result(check->kernel, top, type));
    }
    return (value){.kind = VALUE_LIST, .items = results, .count = 2};
}

static value check_count(checker *check, const call *site)
{
    int64_t bins = 0;
    if (!expect_constant_int(check, site->args[1], "`bins`", &bins)) {
        return POISON;
    }
    return value_tile(ir_build_unary(&check->builder, IR_COUNT, (ir_type){TILE_I32, 1, {(int)bins}},
                                     site->args[0].ir));
}

const builtin shape_builtins[] = {
    {"zeros", check_fill, {"shape", "T"}, 0},
    {"ones", check_fill, {"shape", "T"}, 1},
    {"full", check_fill, {"shape", "v", "T"}, 0},
    {"arange", check_arange, {"n", "T?"}, 0},
    {"shape", check_shape, {"a", "axis?"}, 0},
    {"rank", check_rank_query, {"a"}, 0},
    {"dtype", check_dtype, {"a"}, 0},
    {"len", check_len, {"list"}, 0},
    {"reshape", check_reshape, {"t", "shape"}, 0},
    {"broadcast", check_broadcast, {"t", "shape"}, 0},
    {"transpose", check_transpose, {"t"}, 0},
    {"permute", check_permute, {"t", "axes"}, 0},
    {"cat", check_join, {"tiles", "axis="}, false},
    {"stack", check_join, {"tiles", "axis="}, true},
    {"take_along", check_take_along, {"t", "indices", "axis="}, 0},
    {"_around", check_around, {"t", "axis"}, 0},
    {"_slice", check_slice, {"t", "axis", "start", "count", "step"}, 0},
    {"_count", check_count, {"t", "bins"}, 0},
    {"_top", check_top, {"t", "k"}, 0},
    {0},
};
