// The first step of binding: which argument is for which parameter, and converting scalars.
#include "runtime/bind.h"
#include "runtime/describe.h"
#include "runtime/error.h"
#include "runtime/groups.h"
#include "runtime/suggestion.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_scalar(const tile_arg *arg)
{
    return arg->kind != TILE_ARG_ARRAY && arg->kind != TILE_ARG_LIST;
}

static const char *kind_text(const tile_arg *arg)
{
    if (is_scalar(arg)) {
        return arg->kind == TILE_ARG_NONE ? "nothing" : "a scalar";
    }
    return arg->kind == TILE_ARG_ARRAY ? "an array" : "a list";
}

tile_status bind_blame_item(tile_status status, const char *name, int64_t item)
{
    size_t length = strlen(name);
    if (!status || strncmp(tile_last_error(), name, length) != 0) {
        return status;
    }
    return FAIL(status, "%s[%" PRId64 "]%s", name, item, tile_last_error() + length);
}

static tile_status check_array(const tile_param *param, const tile_arg *arg)
{
    if (arg->kind != TILE_ARG_ARRAY) {
        return FAIL(TILE_ERROR_TYPE, "%s: expected an array, but got %s", param->name,
                    kind_text(arg));
    }
    if ((unsigned)arg->type >= DTYPE_COUNT) {
        return FAIL(TILE_ERROR_TYPE, "%s: %u is no element type", param->name, arg->type);
    }
    if (param->group_axis >= 0 && (arg->rank < param->rank - 1 || arg->rank > TILE_MAX_RANK)) {
        return FAIL(TILE_ERROR_SHAPE, "%s: rank is %d, but must be %d to %d", param->name,
                    arg->rank, param->rank - 1, TILE_MAX_RANK);
    }
    if (param->group_axis < 0 && arg->rank != param->rank) {
        return FAIL(TILE_ERROR_SHAPE, "%s: rank is %d, but must be %d", param->name, arg->rank,
                    param->rank);
    }
    for (int axis = 0; axis < arg->rank; axis++) {
        if (arg->shape[axis] < 0 || arg->shape[axis] > MAX_ARRAY_EXTENT) {
            return FAIL(TILE_ERROR_SHAPE, "%s: extent %d is %" PRId64 ", outside 0 to 2^48",
                        param->name, axis, arg->shape[axis]);
        }
    }
    return TILE_OK;
}

static tile_status place_list(binding *bound, const tile_param *param, int index,
                              const tile_arg *arg)
{
    if (arg->kind != TILE_ARG_LIST) {
        return FAIL(TILE_ERROR_TYPE, "%s: expected a list of arrays, but got %s", param->name,
                    kind_text(arg));
    }
    int64_t count = arg->shape[0];
    if (count < 0 || count > INT32_MAX || (count && !arg->value.items)) {
        return FAIL(TILE_ERROR_USAGE, "%s: the list's length or pointer is not valid", param->name);
    }
    if (bound->list_count == MAX_LISTS) {
        return FAIL(TILE_ERROR_UNSUPPORTED, "%s: a kernel may have at most %d lists", param->name,
                    MAX_LISTS);
    }
    tile_arg *list = &bound->lists[bound->list_count++];
    *list = tile_list(arg->value.items, count);
    list->rank += param->rank;
    for (int64_t i = 0; i < count; i++) {
        const tile_arg *item = &arg->value.items[i];
        TRY(bind_blame_item(check_array(param, item), param->name, i));
        list->type = arg->value.items->type;
        for (int axis = 0; axis < item->rank; axis++) {
            int64_t *most = &list->shape[1 + axis];
            *most = item->shape[axis] > *most ? item->shape[axis] : *most;
        }
    }
    bound->args[index] = list;
    bound->item_count += (size_t)count;
    return TILE_OK;
}

static tile_status place(binding *bound, const tile_signature *signature, int index,
                         const tile_arg *arg)
{
    if (arg->kind == TILE_ARG_NONE) {
        return TILE_OK;
    }
    if (bound->args[index]) {
        return FAIL(TILE_ERROR_TYPE, "%s: given twice", signature->params[index]->name);
    }
    const tile_param *param = signature->params[index];
    if ((unsigned)arg->kind > TILE_ARG_LIST) {
        return FAIL(TILE_ERROR_USAGE, "%s: %u is no kind of argument", param->name, arg->kind);
    }
    bound->given[index] = arg;
    if (described_is_list(param)) {
        return place_list(bound, param, index, arg);
    }
    bound->args[index] = arg;
    if (param->kind != TILE_PARAM_SCALAR) {
        TRY(check_array(param, arg));
        return param->group_axis < 0 ? TILE_OK : group_merge(bound, signature, index);
    }
    return is_scalar(arg) ? TILE_OK
                          : FAIL(TILE_ERROR_TYPE, "%s: expected a scalar, but got %s", param->name,
                                 kind_text(arg));
}

static tile_status check_given_once(const binding *bound, const tile_arg *extent)
{
    for (const tile_arg *earlier = bound->named; earlier < extent; earlier++) {
        if (strcmp(earlier->name, extent->name) == 0) {
            return FAIL(TILE_ERROR_TYPE, "%s: given twice", extent->name);
        }
    }
    return TILE_OK;
}

static tile_status place_named(binding *bound, const tile_signature *signature, const tile_arg *arg)
{
    if (!arg->name) {
        return FAIL(TILE_ERROR_USAGE, "%s: an argument with no name follows one with a name",
                    signature->name);
    }
    for (int i = 0; i < signature->param_count; i++) {
        if (strcmp(signature->params[i]->name, arg->name) == 0) {
            return place(bound, signature, i, arg);
        }
    }
    for (int i = 0; i < signature->extent_count; i++) {
        if (strcmp(signature->extents[i], arg->name) == 0) {
            return check_given_once(bound, arg);
        }
    }
    if (described_find_constant(signature, arg->name)) {
        return FAIL(TILE_ERROR_NOT_FOUND,
                    "%s is a compile-time parameter: give it to tile_kernel_specialize", arg->name);
    }
    tile_internal_set_error("no parameter or extent is called %s in %s", arg->name,
                            signature->text);
    return suggestion_add_to_error(signature, arg->name);
}

tile_status bind_arrange(binding *bound, const tile_signature *signature, const tile_arg *args,
                         int count)
{
    if (count < 0 || (count > 0 && !args)) {
        return FAIL(TILE_ERROR_USAGE, "%s: the list of arguments is not valid", signature->name);
    }
    int unnamed = 0;
    while (unnamed < count && !args[unnamed].name) {
        unnamed++;
    }
    if (unnamed > signature->param_count) {
        return FAIL(TILE_ERROR_TYPE, "%d arguments are too many for %s", unnamed, signature->text);
    }
    bound->list_count = bound->merged_count = 0;
    bound->item_count = 0;
    for (int i = 0; i < signature->param_count; i++) {
        bound->args[i] = bound->given[i] = NULL;
    }
    for (int i = 0; i < unnamed; i++) {
        TRY(place(bound, signature, i, &args[i]));
    }
    bound->named_count = count - unnamed;
    bound->named = bound->named_count ? &args[unnamed] : NULL;
    for (int i = unnamed; i < count; i++) {
        TRY(place_named(bound, signature, &args[i]));
    }
    return TILE_OK;
}

static tile_dtype type_of_scalar(const tile_arg *arg)
{
    if (arg->kind == TILE_ARG_FLOAT) {
        return TILE_F64;
    }
    return arg->kind == TILE_ARG_UINT ? TILE_U64 : TILE_I64;
}

static bool fits(tile_dtype from, scalar_bits value, tile_dtype to, scalar_bits converted)
{
    if (dtype_is_float(to)) {
        double given = scalar_to_double(from, value);
        double held = scalar_to_double(to, converted);
        if (!isfinite(given)) {
            return !isfinite(held);
        }
        // A cast to an f8 saturates, so its result does not show an overflow.
        double limit = dtype_bytes(to) == 1 ? scalar_to_double(to, dtype_max_value(to)) : INFINITY;
        return isfinite(held) && given >= -limit && given <= limit;
    }
    bool changes_sign = dtype_is_signed(from) != dtype_is_signed(to) && (int64_t)value < 0;
    return !changes_sign && scalar_cast(to, from, converted) == value;
}

tile_status bind_scalar(const char *name, tile_dtype type, const tile_arg *arg, scalar_bits *bits)
{
    tile_dtype from = type_of_scalar(arg);
    scalar_bits value = arg->value.unsigned_integer;
    if (arg->kind == TILE_ARG_BOOL) {
        value = value != 0;
    }
    if (!is_scalar(arg) || (from == TILE_F64 && !dtype_is_float(type))) {
        return FAIL(TILE_ERROR_TYPE, "%s: expected %s, but got %s", name, dtype_table[type].name,
                    is_scalar(arg) ? "a float" : kind_text(arg));
    }
    *bits = from == type ? value : scalar_hold(from, value, type);
    if (from != type && !fits(from, value, type, *bits)) {
        char text[32];
        scalar_format(text, sizeof text, from, value);
        return FAIL(TILE_ERROR_TYPE, "%s: %s is out of range for %s", name, text,
                    dtype_table[type].name);
    }
    return TILE_OK;
}

tile_arg scalar_to_arg(tile_dtype type, scalar_bits bits)
{
    if (dtype_is_float(type)) {
        return tile_float(scalar_to_double(type, bits));
    }
    if (type == TILE_BOOL) {
        return tile_bool(bits != 0);
    }
    return type == TILE_U64 ? tile_uint(bits) : tile_int(scalar_to_int(type, bits));
}

static void float_format(char *text, size_t size, tile_dtype type, scalar_bits bits)
{
    double value = scalar_to_double(type, bits);
    for (int digits = FLT_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, size, "%.*g", digits, value);
        if (scalar_from_double(type, strtod(text, NULL)) == bits) {
            return;
        }
    }
}

void scalar_format(char *text, size_t size, tile_dtype type, scalar_bits bits)
{
    if (dtype_is_float(type)) {
        float_format(text, size, type, bits);
    } else if (type == TILE_BOOL) {
        snprintf(text, size, "%s", bits ? "true" : "false");
    } else if (type == TILE_U64) {
        snprintf(text, size, "%" PRIu64, bits);
    } else {
        snprintf(text, size, "%" PRId64, scalar_to_int(type, bits));
    }
}
