// Broadcasting, promotion, and the conversions that each place in a program allows.
#include "compiler/check/checker.h"
#include "compiler/ir/rounding.h"
#include "compiler/ir/scalar.h"

#include <math.h>

bool broadcasts_to(const ir_type *from, const ir_type *to)
{
    for (int back = 1; back <= from->rank && from->rank <= to->rank; back++) {
        int extent = from->shape[from->rank - back];
        if (extent != 1 && extent != to->shape[to->rank - back]) {
            return false;
        }
    }
    return from->rank <= to->rank;
}

bool broadcast_with(checker *check, ir_type *shape, value number)
{
    if (is_scalar(number)) {
        return true;
    }
    const ir_type *other = &number.ir->type;
    ir_type joined = shape->rank > other->rank ? *shape : *other;
    for (int back = 1; back <= shape->rank && back <= other->rank; back++) {
        int mine = shape->shape[shape->rank - back];
        int theirs = other->shape[other->rank - back];
        if (mine != theirs && mine != 1 && theirs != 1) {
            fail(check, here(check), "cannot broadcast `%s` with `%s`: extents %d and %d differ",
                 type_text(check, shape), type_text(check, other), mine, theirs);
            if (shape->rank != other->rank) {
                report_help(check->context,
                            "shapes line up at their last axis; `t[:, none]` makes a column");
            }
            return false;
        }
        joined.shape[joined.rank - back] = mine == 1 ? theirs : mine;
    }
    *shape = joined;
    return check_tile_size(check, shape);
}

static scalar_bits integer_as(tile_dtype type, exact_int integer)
{
    if (type == TILE_BOOL) {
        return integer != 0;
    }
    if (!dtype_is_float(type) || integer == (int64_t)integer) {
        return scalar_from_int(type, (int64_t)integer);
    }
    if (type == TILE_F64) {
        return scalar_from_double(type, (double)integer);
    }
    // The bits that a double lacks are kept as one sticky bit, so that there is only one rounding.
    exact_magnitude magnitude = integer < 0 ? -(exact_magnitude)integer : (exact_magnitude)integer;
    int shift = 0;
    for (; magnitude >> 53; shift++) {
        magnitude = magnitude >> 1 | (magnitude & 1);
    }
    return scalar_from_double(type, ldexp((double)magnitude, shift) * (integer < 0 ? -1 : 1));
}

value cast_value(checker *check, value number, tile_dtype type)
{
    value result = number;
    if (number.kind == VALUE_INTEGER) {
        result = value_constant(type, integer_as(type, number.integer));
    } else if (number.kind == VALUE_REAL) {
        result = value_constant(type, scalar_from_double(type, number.real));
    } else if (number.kind == VALUE_CONSTANT && number.type != type) {
        float_mode mode = mode_for(check, IR_CAST, type, number.type);
        result = value_constant(type,
                                scalar_evaluate_in(mode, IR_CAST, type, number.type, &number.bits));
        result.lost = dtype_is_signed(type) ? number.lost : 0;
        result.overflow = dtype_is_signed(type) ? number.overflow : (source_span){0};
    } else if (number.kind == VALUE_TILE && number.type != type) {
        result = value_tile(ir_build_cast(&check->builder, number.ir, type));
        result.ir->inst->mode = mode_for(check, IR_CAST, type, number.type);
    }
    result.span = number.span;
    return result;
}

// A cast that is made even to the same type, so that indices.c can tell it from its operand.
static value cast_apart(checker *check, value number, tile_dtype type)
{
    if (number.type == type) {
        number.ir = ir_build_unary(&check->builder, IR_CAST, number.ir->type, number.ir);
    }
    return cast_value(check, number, type);
}

// Only `as` rounds an untyped number in a direction, so that a literal is the same everywhere.
static value cast_untyped(checker *check, value number, tile_dtype type)
{
    value result = cast_value(check, number, type);
    bool is_real = number.kind == VALUE_REAL;
    float_mode mode = mode_for(check, IR_CAST, type, is_real ? TILE_F64 : TILE_I64);
    if (mode.rounding && is_real) {
        scalar_bits bits = scalar_from_double(TILE_F64, number.real);
        result.bits = rounding_evaluate(mode.rounding, IR_CAST, type, TILE_F64, &bits);
    } else if (mode.rounding) {
        result.bits = rounding_of_integer(mode.rounding, type, number.integer, result.bits);
    }
    return result;
}

value cast_explicitly(checker *check, value number, tile_dtype type)
{
    number.lost = 0;
    number.overflow = (source_span){0};
    if (is_untyped(number)) {
        return cast_untyped(check, number, type);
    }
    if (number.type == type) {
        mode_for(check, IR_CAST, type, type); // it counts as a use of the mode
    }
    if (number.kind != VALUE_TILE || !dtype_is_signed(type)) {
        return cast_value(check, number, type);
    }
    index_notes *notes = &check->index_notes;
    value result = cast_apart(check, number, type);
    ARENA_PUSH(check->memory, notes->walls, notes->wall_count, result.ir);
    return result;
}

static bool is_in_range(checker *check, value constant, tile_dtype type)
{
    value converted = cast_value(check, constant, type);
    double real = scalar_to_double(TILE_F64, cast_value(check, constant, TILE_F64).bits);
    double held = scalar_to_double(type, converted.bits);
    exact_int integer = 0;
    exact_int held_integer = 0;
    if (!dtype_is_float(type)) {
        bool are_integers =
            get_integer(constant, &integer) && get_integer(converted, &held_integer);
        return are_integers ? integer == held_integer : real == held;
    }
    if (dtype_bytes(type) == 1 && isfinite(real)) { // these casts saturate
        return fabs(real) <= scalar_to_double(type, dtype_max_value(type));
    }
    return isfinite(real) ? isfinite(held) : isnan(real) || type != TILE_F8E4M3;
}

static value fail_out_of_range(checker *check, value constant, tile_dtype type)
{
    arena *memory = check->memory;
    fail(check, constant.span, "%s is out of range for `%s`", value_text(memory, constant),
         dtype_name(type));
    report_help(check->context, "`%s` holds %s to %s; cast with `as` to choose another type",
                dtype_name(type), value_text(memory, value_constant(type, dtype_min_value(type))),
                value_text(memory, value_constant(type, dtype_max_value(type))));
    return POISON;
}

static void warn_if_vanishing(checker *check, value number, tile_dtype type)
{
    if (number.kind == VALUE_REAL && number.real != 0 &&
        scalar_to_double(type, scalar_from_double(type, number.real)) == 0) {
        warn(check, number.span, "%s rounds to zero in `%s`", value_text(check->memory, number),
             dtype_name(type));
        report_help(check->context,
                    "the least `%s` above zero is about %.2g; cast the other operand to a "
                    "wider type with `as`",
                    dtype_name(type), scalar_to_double(type, 1));
    }
}

value adopt(checker *check, value number, tile_dtype type)
{
    if (is_untyped(number) && type != TILE_BOOL && !is_in_range(check, number, type)) {
        return fail_out_of_range(check, number, type);
    }
    if (dtype_is_float(type)) {
        warn_if_quotient(check, number);
        warn_if_vanishing(check, number, type);
    }
    value result = cast_value(check, number, type);
    if (type == TILE_F8E5M2 && is_constant_number(number) && is_float(number)) {
        result.bits = scalar_hold(TILE_F64, cast_value(check, number, TILE_F64).bits, type);
    }
    return result;
}

void warn_if_quotient(checker *check, value number)
{
    if (number.quotient.start) {
        warn(check, number.quotient, "this integer division rounds down, and then becomes a float");
        report_help(check->context, "for a fraction, make an operand a float: `1.0 / n`; if the "
                                    "rounding is meant, write `(a / b) as f32`");
    }
}

static value fail_not_number(checker *check, value operand, const char *what)
{
    fail_expected(check, operand,
                  what ? arena_printf(check->memory, "a tile or a scalar for `%s`", what)
                       : "a tile or a scalar");
    if (operand.kind == VALUE_ARRAY) {
        report_help(check->context, "an array is in memory: read a tile of it with `load`, or one "
                                    "element with a subscript for each axis");
    }
    return POISON;
}

value settle(checker *check, value operand)
{
    if (!is_number(operand)) {
        return fail_not_number(check, operand, NULL);
    }
    return is_untyped(operand) ? adopt(check, operand, operand.type) : operand;
}

// The widest typed operand of each kind, or bool where there is none.
typedef struct {
    tile_dtype widest[DTYPE_FLOAT + 1];
    bool has_real, has_integer; // untyped
    bool needs_f32;             // if there is a 16-bit float
} type_census;

static void count_operand(type_census *census, value number)
{
    census->has_real |= number.kind == VALUE_REAL;
    census->has_integer |= number.kind == VALUE_INTEGER;
    if (is_untyped(number)) {
        return;
    }
    tile_dtype *widest = &census->widest[dtype_table[number.type].kind];
    int bytes = dtype_bytes(number.type);
    bool is_other_half = *widest != number.type && dtype_bytes(*widest) == 2 && bytes == 2;
    census->needs_f32 |= is_float(number) && is_other_half;
    census->needs_f32 |= is_integer(number) && number.kind == VALUE_TILE && bytes > 1;
    if (*widest == TILE_BOOL || bytes > dtype_bytes(*widest)) {
        *widest = number.type;
    }
}

// False where signed meets unsigned that is as wide.
static bool common_type(const type_census *census, bool needs_float, tile_dtype *type)
{
    tile_dtype real = census->widest[DTYPE_FLOAT];
    tile_dtype with_sign = census->widest[DTYPE_SIGNED];
    tile_dtype without_sign = census->widest[DTYPE_UNSIGNED];
    if (real != TILE_BOOL) {
        *type = dtype_bytes(real) == 2 && census->needs_f32 ? TILE_F32 : real;
    } else if (census->has_real || needs_float) {
        *type = TILE_F32;
    } else if (with_sign != TILE_BOOL) {
        *type = with_sign;
        return without_sign == TILE_BOOL || dtype_bytes(with_sign) > dtype_bytes(without_sign);
    } else {
        *type = without_sign == TILE_BOOL && census->has_integer ? TILE_I64 : without_sign;
    }
    return true;
}

static bool check_storage(checker *check, const char *what, promotion mode, const value *numbers,
                          int count)
{
    const value *stored = NULL;
    for (int i = 0; i < count && !stored; i++) {
        stored = dtype_table[numbers[i].type].storage_only ? &numbers[i] : NULL;
    }
    for (int i = 0; i < count && stored; i++) {
        bool mixes = !is_untyped(numbers[i]) && numbers[i].type != stored->type;
        if (mode != PROMOTE_STORAGE || mixes) {
            fail(check, here(check),
                 "`%s` cannot %s `%s`, which is only for storage, casts, "
                 "shape operations and `dot`",
                 what, mode == PROMOTE_STORAGE ? "mix another type with" : "compute with",
                 dtype_name(stored->type));
            report_help(check->context, "cast it first: `x as f32`");
            return false;
        }
    }
    return true;
}

bool promote(checker *check, const char *what, promotion mode, value *numbers, int count)
{
    type_census census = {0};
    for (int i = 0; i < count; i++) {
        if (!is_number(numbers[i])) {
            fail_not_number(check, numbers[i], what);
            return false;
        }
        count_operand(&census, numbers[i]);
    }
    if (!check_storage(check, what, mode, numbers, count)) {
        return false;
    }
    tile_dtype type = TILE_BOOL;
    if (!common_type(&census, mode == PROMOTE_TO_FLOAT, &type)) {
        fail(check, here(check), "`%s` cannot mix signed `%s` with unsigned `%s`", what,
             dtype_name(type), dtype_name(census.widest[DTYPE_UNSIGNED]));
        report_help(check->context, "neither holds all of the other: cast one with `as`");
        return false;
    }
    for (int i = 0; i < count; i++) {
        numbers[i] = adopt(check, numbers[i], type);
        if (is_poison(numbers[i])) {
            return false;
        }
    }
    return true;
}

tile_dtype promoted_type(value a, value b)
{
    type_census census = {0};
    count_operand(&census, a);
    count_operand(&census, b);
    tile_dtype common = TILE_BOOL;
    return common_type(&census, false, &common) ? common : TILE_BOOL;
}

static bool widens(value number, tile_dtype type)
{
    if (is_untyped(number)) {
        return dtype_is_float(type) || (is_integer(number) && type != TILE_BOOL);
    }
    if (dtype_table[type].storage_only || dtype_table[number.type].storage_only) {
        bool is_plain_float = dtype_is_float(type) && !dtype_table[type].storage_only;
        return type == number.type ||
               (is_plain_float && dtype_bytes(type) >= dtype_bytes(number.type));
    }
    return type == TILE_BOOL ? is_bool(number)
                             : promoted_type(number, value_constant(type, 0)) == type;
}

misfit find_misfit(value number, const ir_type *type)
{
    if (!is_number(number)) {
        return MISFIT_KIND;
    }
    ir_type given = type_of(number);
    if (!broadcasts_to(&given, type)) {
        return MISFIT_SHAPE;
    }
    return widens(number, type->element) ? MISFIT_NONE : MISFIT_TYPE;
}

value convert_assigned(checker *check, value number, const ir_type *type, const char *what)
{
    switch (find_misfit(number, type)) {
    case MISFIT_KIND:
        return fail_not_number(check, number, what);
    case MISFIT_SHAPE:
        return fail(check, number.span, "`%s` is `%s`, and the shape of %s does not fit it", what,
                    type_text(check, type), phrase(check, number));
    case MISFIT_TYPE:
        return fail(check, number.span, "`%s` is `%s`, and %s would have to narrow", what,
                    type_text(check, type), phrase(check, number));
    case MISFIT_NONE:
        break;
    }
    number = adopt(check, number, type->element);
    return is_poison(number) ? number : value_tile(emit_spread(check, number, type));
}

value convert_written(checker *check, value number, tile_dtype type)
{
    if (!is_number(number)) {
        return fail_not_number(check, number, NULL);
    }
    if (is_float(number) && !dtype_is_float(type)) {
        fail(check, number.span, "%s does not become `%s` by itself", phrase(check, number),
             dtype_name(type));
        report_help(check->context, "a float needs a cast: `x as %s`", dtype_name(type));
        return POISON;
    }
    return adopt(check, number, type);
}

value convert_held(checker *check, value number, tile_dtype type)
{
    if (!is_scalar(number)) {
        return fail_expected(check, number, "a scalar");
    }
    if (!is_constant_number(number)) {
        return convert_written(check, number, type);
    }
    if (!is_in_range(check, number, type)) {
        return fail_out_of_range(check, number, type);
    }
    return adopt(check, number, type);
}

value convert_index(checker *check, value number)
{
    exact_int integer = 0;
    if (!is_integer(number)) {
        fail_expected(check, number, "an integer");
        if (is_number(number)) {
            report_help(check->context, "convert it with `as int`");
        }
        return POISON;
    }
    // An unsigned position past the range of `int` is outside, and must not wrap to the inside.
    if (number.type == TILE_U64 && !(get_integer(number, &integer) && integer <= INT64_MAX)) {
        number = apply_binary(check, IR_MIN, number, value_constant(TILE_U64, INT64_MAX));
    }
    if (number.kind != VALUE_TILE) {
        return exact_constant(check, adopt(check, number, TILE_I64));
    }
    index_notes *notes = &check->index_notes;
    value index = cast_apart(check, number, TILE_I64);
    ARENA_PUSH(check->memory, notes->indices, notes->index_count, index.ir);
    return index;
}
