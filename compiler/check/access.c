// Loads, stores, gathers, scatters and atomics, which all become one form of access.
#include "compiler/check/checker.h"

// Where the elements of a tile are in a view.
typedef struct {
    value array;
    value indices[TILE_MAX_RANK]; // in the view, as `int`
    bool is_tiled;                // each index is the first of the tile's along that axis
    bool is_numbered;             // and was given as a tile number
    bool by_offset;               // the first index is all that there is: see `ir_access`
    value mask;
    ir_type shape;
} placement;

// The variants of the tile forms.
enum {
    BY_TILE_NUMBER,
    BY_POSITION
};

static ir_value *emit_scalar_or_spread(checker *check, value number, const ir_type *shape)
{
    return is_scalar(number) ? emit_value(check, number) : emit_spread(check, number, shape);
}

// The position of every element, on each axis of the view's array.
static void find_positions(checker *check, const placement *place, value *positions)
{
    const view *source = place->array.view;
    for (int axis = 0; axis < source->array_rank; axis++) {
        positions[axis] = source->along[axis].index;
    }
    for (int axis = 0; axis < source->rank; axis++) {
        int own = source->axes[axis];
        positions[own] = view_position(check, &source->along[own], place->indices[axis]);
        if (place->is_tiled) {
            value offsets = value_tile(emit_arange(check, TILE_I64, &place->shape, axis));
            positions[own] = apply_binary(check, IR_ADD, positions[own], offsets);
        }
    }
}

// The same elements of a strided view's parent, where the one index is an offset.
static placement place_in_parent(checker *check, const placement *place)
{
    value positions[TILE_MAX_RANK];
    find_positions(check, place, positions);
    placement outer = {place->array, .mask = place->mask, .shape = place->shape};
    outer.indices[0] = strided_offset(check, place->array.view, positions, &outer.mask);
    outer.array.view = place->array.view->layout->parent;
    outer.by_offset = outer.array.view->rank > 1;
    return outer;
}

// Sets the positions and the bounds.
static void emit_places(checker *check, const placement *place, ir_access *access,
                        ir_value **operands)
{
    const view *source = place->array.view;
    int rank = source->array_rank;
    value positions[TILE_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        positions[axis] = source->along[axis].index;
        access->tile_axis[axis] = -1;
        access->sliced |= (unsigned)source->along[axis].is_sliced << axis;
    }
    for (int axis = 0; axis < source->rank && !place->by_offset; axis++) {
        int own = source->axes[axis];
        positions[own] = view_position(check, &source->along[own], place->indices[axis]);
        access->tile_axis[own] = place->is_tiled ? axis : -1;
    }
    for (int axis = 0; axis < rank; axis++) {
        view_axis along = source->along[axis];
        if (place->by_offset && along.index.kind != VALUE_ABSENT) {
            along.lower = view_dropped(check, &source->along[axis], &along.upper);
            along.upper = apply_binary(check, IR_ADD, along.lower, along.upper);
            access->sliced |= 1U << axis;
        }
        if (place->by_offset) {
            positions[axis] = axis ? value_int(0) : place->indices[0];
        }
        operands[axis] = emit_scalar_or_spread(check, positions[axis], &place->shape);
        operands[rank + axis] = emit_value(check, along.lower);
        operands[2 * rank + axis] = emit_value(check, along.upper);
    }
}

// All of an access but its array.
typedef struct {
    ir_op op;
    const placement *place;
    ir_access access;
    ir_value *data, *expected;
} access_request;

static value access_candidate(checker *check, value array, const void *context)
{
    const access_request *request = context;
    ir_access access = request->access;
    access.is_numbered = request->place->is_numbered;
    placement own = *request->place;
    const placement *place = &own;
    own.array = array;
    while (own.array.view->layout) {
        own = place_in_parent(check, place);
        access.is_through_view = true;
    }
    int rank = access.rank = place->array.view->array_rank;
    access.param = place->array.view->param;
    access.by_offset = place->by_offset;
    ir_value *operands[3 * TILE_MAX_RANK + 2];
    emit_places(check, place, &access, operands);
    operands[3 * rank] = emit_scalar_or_spread(check, place->mask, &place->shape);
    operands[3 * rank + 1] = request->data;
    ir_inst *inst = ir_build(&check->builder, request->op, operands, 3 * rank + 2);
    inst->access = arena_copy(check->memory, &access, 1, sizeof access);
    if (request->expected) {
        ir_add_operand(check->kernel, inst, request->expected);
    }
    if (request->op == IR_STORE) {
        check->statement_operations++;
        return NOTHING;
    }
    return value_tile(
        ir_add_result(check->kernel, inst, ir_with_element(place->shape, array.type)));
}

static value emit_access(checker *check, access_request request)
{
    return choice_branch(check, request.place->array, access_candidate, &request);
}

static value emit_load(checker *check, const placement *place, value pad)
{
    ir_access access = {.has_pad = pad.kind != VALUE_ABSENT};
    pad = convert_held(check, pad.kind == VALUE_ABSENT ? value_integer(0) : pad, place->array.type);
    if (is_poison(pad)) {
        return POISON;
    }
    return emit_access(check,
                       (access_request){IR_LOAD, place, access, .data = emit_value(check, pad)});
}

bool note_write(checker *check, value array, unsigned use)
{
    for (const view *candidate = array.view; candidate; candidate = candidate->other) {
        const signature_param *param = &check->signature->params[candidate->param];
        if (param->kind == PARAM_INPUT) {
            fail(check, array.span,
                 array.view->other ? "this may be `%s`, which is read-only" : "`%s` is read-only",
                 param->name);
            report_help(check->context, "declare it as `%s: mut ...`%s", param->name,
                        param->is_list ? "" : ", or as a result after `->`");
            return false;
        }
        check->uses[candidate->param] |= use;
    }
    return true;
}

// NULL after reporting an error.
static ir_value *emit_written(checker *check, const placement *place, value data)
{
    data = convert_written(check, data, place->array.type);
    return is_poison(data) ? NULL : emit_spread(check, data, &place->shape);
}

static value emit_store(checker *check, const placement *place, value data)
{
    bool may_write = note_write(check, place->array, USE_WRITTEN);
    ir_value *written = emit_written(check, place, data);
    if (may_write && written) {
        emit_access(check, (access_request){IR_STORE, place, .data = written});
    }
    return NOTHING;
}

value read_element(checker *check, value array)
{
    return emit_load(check, &(placement){array, .mask = value_bool(true)}, value_integer(0));
}

void write_element(checker *check, value array, value element)
{
    if (is_number(element) && !is_scalar(element)) {
        fail_expected(check, element, "a scalar for one element");
        report_help(check->context, "write a tile with `store`, or take an element with `t[0]`");
        return;
    }
    emit_store(check, &(placement){array, .mask = value_bool(true)}, element);
}

// Checks the array, and that there is an index for each of its axes.
static bool begin_placement(checker *check, const call *site, placement *place)
{
    value array = site->args[0];
    value indices = site->args[1];
    *place = (placement){array, .mask = value_bool(true)};
    if (array.kind != VALUE_ARRAY) {
        fail_expected(check, array, arena_printf(check->memory, "an array for `%s`", site->name));
        if (array.kind == VALUE_ARRAY_LIST) {
            report_help(check->context, "pick one of its arrays, as in `xs[i]`");
        } else if (array.kind == VALUE_TILE) {
            report_help(check->context, "a tile is indexed with `t[i]` or `take_along`; an array "
                                        "with a scalar for every axis is one element, not a view");
        }
        return false;
    }
    if (indices.kind != VALUE_LIST) {
        fail_expected(check, indices, "a list with an index for each axis, such as `[i]`");
        return false;
    }
    if (indices.count != array.view->rank) {
        fail(check, indices.span, "the array has rank %d, but there %s %d %s", array.view->rank,
             indices.count == 1 ? "is" : "are", indices.count,
             indices.count == 1 ? "index" : "indices");
        return false;
    }
    return true;
}

static value tile_origin(checker *check, const view *source, value number, int extent)
{
    if (number.step == extent && extent != 1) {
        warn(check, number.span,
             "this counter moves in steps of %d, but is used as the number of a tile of %d", extent,
             extent);
        report_help(check->context,
                    "loop over `range(cdiv(n, %d))`, or give a position to "
                    "`load_at` and `store_at`",
                    extent);
    }
    value index = view_index(check, number);
    if (view_may_be_strided(source)) {
        return strided_near(check, index, extent);
    }
    return extent == 1 ? index : apply_binary(check, IR_MUL_SATURATE, index, value_int(extent));
}

// `sized` is the argument that gave the shape.
static bool place_tile(checker *check, const call *site, const ir_type *shape, value sized,
                       placement *place)
{
    if (!begin_placement(check, site, place)) {
        return false;
    }
    if (shape->rank != place->array.view->rank) {
        fail(check, sized.span, "the array has rank %d, but the tile has rank %d",
             place->array.view->rank, shape->rank);
        report_help(check->context, "%s",
                    shape->rank ? "drop an axis of the array with `a[i]`, or `reshape` the tile"
                                : "one element is `a[i]`, and `a[i] = x;` writes it");
        return false;
    }
    place->is_tiled = true;
    place->is_numbered = site->builtin->variant == BY_TILE_NUMBER;
    place->shape = *shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        value index = site->args[1].items[axis];
        if (!is_scalar(index)) {
            fail_expected(check, index, "a scalar integer");
            report_help(check->context, "a tile of indices is for `gather` and `scatter`");
            return false;
        }
        const view *source = place->array.view;
        if (place->is_numbered) {
            place->indices[axis] = tile_origin(check, source, index, shape->shape[axis]);
        } else {
            index = convert_index(check, index);
            place->indices[axis] =
                view_may_be_strided(source) ? strided_near(check, index, 1) : index;
        }
        if (is_poison(place->indices[axis])) {
            return false;
        }
    }
    return true;
}

static bool place_read(checker *check, const call *site, placement *place)
{
    ir_type shape = {.element = site->args[0].type};
    return expect_shape(check, site->args[2], &shape) &&
           place_tile(check, site, &shape, site->args[2], place);
}

static bool place_written(checker *check, const call *site, placement *place)
{
    value data = site->args[2];
    if (!is_number(data)) {
        settle(check, data);
        return false;
    }
    ir_type shape = type_of(data);
    return place_tile(check, site, &shape, data, place);
}

static bool place_scattered(checker *check, const call *site, value mask, const value *data,
                            int data_count, placement *place)
{
    if (!begin_placement(check, site, place)) {
        return false;
    }
    for (int axis = 0; axis < site->args[1].count; axis++) {
        value index = place->indices[axis] = view_index(check, site->args[1].items[axis]);
        if (is_poison(index) || !broadcast_with(check, &place->shape, index)) {
            return false;
        }
    }
    if (mask.kind != VALUE_ABSENT) {
        place->mask = is_bool(mask) ? mask : fail_expected(check, mask, "a `bool` mask");
    }
    for (int i = 0; i < data_count; i++) {
        if (!is_number(data[i])) {
            settle(check, data[i]);
            return false;
        }
        if (!broadcast_with(check, &place->shape, data[i])) {
            return false;
        }
    }
    return !is_poison(place->mask) && broadcast_with(check, &place->shape, place->mask);
}

static value check_load(checker *check, const call *site)
{
    placement place;
    return place_read(check, site, &place) ? emit_load(check, &place, site->args[3]) : POISON;
}

static value check_store(checker *check, const call *site)
{
    placement place;
    return place_written(check, site, &place) ? emit_store(check, &place, site->args[2]) : POISON;
}

static value check_gather(checker *check, const call *site)
{
    placement place;
    bool is_sound = place_scattered(check, site, site->args[2], NULL, 0, &place);
    return is_sound ? emit_load(check, &place, site->args[3]) : POISON;
}

static value check_scatter(checker *check, const call *site)
{
    placement place;
    bool is_sound = place_scattered(check, site, site->args[3], &site->args[2], 1, &place);
    return is_sound ? emit_store(check, &place, site->args[2]) : POISON;
}

static value inside_candidate(checker *check, value array, const void *context)
{
    placement place = *(const placement *)context;
    place.array = array;
    value positions[TILE_MAX_RANK];
    find_positions(check, &place, positions);
    const view *source = place.array.view;
    value is_inside = value_bool(true);
    for (int axis = 0; axis < source->array_rank; axis++) {
        value term = view_contains(check, &source->along[axis], positions[axis]);
        is_inside = axis ? apply_binary(check, IR_AND, is_inside, term) : term;
    }
    return is_inside;
}

static value check_inside(checker *check, const call *site)
{
    placement place;
    bool is_sound = place_read(check, site, &place);
    return is_sound ? choice_select(check, place.array, inside_candidate, &place) : POISON;
}

static bool check_atomic_type(checker *check, const call *site, ir_atomic_kind kind)
{
    tile_dtype type = site->args[0].type;
    bool is_bitwise = kind == ATOMIC_AND || kind == ATOMIC_OR || kind == ATOMIC_XOR;
    int least_bytes = kind == ATOMIC_ADD && dtype_is_float(type) ? 2 : 4;
    if (kind == ATOMIC_LOAD || kind == ATOMIC_STORE ||
        (dtype_bytes(type) >= least_bytes && !dtype_table[type].storage_only &&
         !(is_bitwise && dtype_is_float(type)))) {
        return true;
    }
    fail(check, site->args[0].span, "`%s` does not work on an array of `%s`", site->name,
         dtype_name(type));
    report_help(check->context, "it takes 32- and 64-bit integers%s%s",
                is_bitwise ? "" : ", `f32` and `f64`",
                kind == ATOMIC_ADD ? ", and `f16` and `bf16`" : "");
    return false;
}

static value check_store_add(checker *check, const call *site)
{
    placement place;
    if (!place_written(check, site, &place) || !check_atomic_type(check, site, ATOMIC_ADD) ||
        !note_write(check, place.array, USE_ACCUMULATED)) {
        return POISON;
    }
    ir_value *added = emit_written(check, &place, site->args[2]);
    if (added) {
        emit_access(check,
                    (access_request){IR_ATOMIC, &place, {.atomic = ATOMIC_ADD}, .data = added});
    }
    return NOTHING;
}

static value check_atomic(checker *check, const call *site)
{
    ir_access access = {.atomic = site->builtin->variant};
    int data_count = site->count - 6;
    value mask = site->args[2 + data_count];
    placement place;
    if (!place_scattered(check, site, mask, site->args + 2, data_count, &place) ||
        !check_atomic_type(check, site, access.atomic)) {
        return POISON;
    }
    bool stores = access.atomic == ATOMIC_STORE;
    unsigned use = stores || access.atomic == ATOMIC_XCHG ? USE_WRITTEN : USE_ACCUMULATED;
    if (!expect_ordering(check, site, place.shape.rank == 0, &access) ||
        (data_count && !note_write(check, place.array, use))) {
        return POISON;
    }
    ir_value *expected = data_count == 2 ? emit_written(check, &place, site->args[2]) : NULL;
    ir_value *data =
        emit_written(check, &place, data_count ? site->args[1 + data_count] : value_integer(0));
    if (!data || (data_count == 2 && !expected)) {
        return POISON;
    }
    value old = emit_access(check, (access_request){IR_ATOMIC, &place, access, data, expected});
    return stores ? NOTHING : old;
}

static value check_grid_query(checker *check, const call *site)
{
    int64_t axis = 0;
    if (!expect_constant_int(check, site->args[0], "an axis of the grid", &axis)) {
        return POISON;
    }
    if (axis < 0 || axis > 2) {
        return fail(check, site->args[0].span, "the grid's axes are 0, 1 and 2, not %lld",
                    (long long)axis);
    }
    ir_inst *inst = ir_build(&check->builder, site->builtin->variant, NULL, 0);
    inst->index = (int)axis;
    return value_tile(ir_add_result(check->kernel, inst, ir_scalar_type(TILE_I64)));
}

#define ATOMIC_OPTIONS "mask?", "sync=", "order=", "scope="

const builtin access_builtins[] = {
    {"bid", check_grid_query, {"axis"}, IR_BLOCK_ID},
    {"num_blocks", check_grid_query, {"axis"}, IR_NUM_BLOCKS},
    {"load", check_load, {"a", "index", "shape", "pad?"}, BY_TILE_NUMBER},
    {"load_at", check_load, {"a", "index", "shape", "pad?"}, BY_POSITION},
    {"store", check_store, {"a", "index", "t"}, BY_TILE_NUMBER},
    {"store_at", check_store, {"a", "index", "t"}, BY_POSITION},
    {"store_add", check_store_add, {"a", "index", "t"}, BY_TILE_NUMBER},
    {"store_add_at", check_store_add, {"a", "index", "t"}, BY_POSITION},
    {"inside", check_inside, {"a", "index", "shape"}, BY_TILE_NUMBER},
    {"inside_at", check_inside, {"a", "index", "shape"}, BY_POSITION},
    {"gather", check_gather, {"a", "index", "mask?", "pad?"}, 0},
    {"scatter", check_scatter, {"a", "index", "t", "mask?"}, 0},
    {"atomic_add", check_atomic, {"a", "index", "v", ATOMIC_OPTIONS}, ATOMIC_ADD},
    {"atomic_max", check_atomic, {"a", "index", "v", ATOMIC_OPTIONS}, ATOMIC_MAX},
    {"atomic_min", check_atomic, {"a", "index", "v", ATOMIC_OPTIONS}, ATOMIC_MIN},
    {"atomic_and", check_atomic, {"a", "index", "v", ATOMIC_OPTIONS}, ATOMIC_AND},
    {"atomic_or", check_atomic, {"a", "index", "v", ATOMIC_OPTIONS}, ATOMIC_OR},
    {"atomic_xor", check_atomic, {"a", "index", "v", ATOMIC_OPTIONS}, ATOMIC_XOR},
    {"atomic_xchg", check_atomic, {"a", "index", "v", ATOMIC_OPTIONS}, ATOMIC_XCHG},
    {"atomic_cas", check_atomic, {"a", "index", "expected", "v", ATOMIC_OPTIONS}, ATOMIC_CAS},
    {"atomic_load", check_atomic, {"a", "index", ATOMIC_OPTIONS}, ATOMIC_LOAD},
    {"atomic_store", check_atomic, {"a", "index", "v", ATOMIC_OPTIONS}, ATOMIC_STORE},
    {0},
};
