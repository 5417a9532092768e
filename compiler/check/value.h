// What an expression stands for while a kernel is checked. Only a VALUE_TILE exists at run time.
#ifndef COMPILER_CHECK_VALUE_H
#define COMPILER_CHECK_VALUE_H

#include "compiler/ir/ir.h"
#include "lang/ast.h"

typedef enum {
    VALUE_ABSENT,     // an argument that was left out
    VALUE_POISON,     // an error was reported, and whatever uses this says no more
    VALUE_INTEGER,    // untyped: `integer`
    VALUE_REAL,       // untyped: `real`
    VALUE_CONSTANT,   // a scalar: `type`, `bits`
    VALUE_TILE,       // a tile or a scalar: `type`, `ir`
    VALUE_TYPE,       // `type`
    VALUE_NONE,       // `text`, if it is an optional array that was left out: its name
    VALUE_STRING,     // `text`
    VALUE_LIST,       // `items`, `count`
    VALUE_RESULTS,    // of a call that gives none or several: `items`, `count`
    VALUE_ARRAY,      // `type`, `view`
    VALUE_ARRAY_LIST, // a parameter: `type`, and a `view` that has the axes of its items
    VALUE_FUNCTION,   // `item` or `builtin`
} value_kind;

typedef struct value {
    value_kind kind;
    tile_dtype type;
    source_span span; // where it was last written
    union {
        exact_int integer;
        double real;
        scalar_bits bits;
        ir_value *ir;
        const char *text;
        const struct view *view;
        struct {
            const struct value *items;
            int count;
        };
        struct {
            const ast_item *item;
            const struct builtin *builtin;
        };
    };
    // For a signed constant whose arithmetic wrapped: its exact value less `bits`.
    uint64_t lost;
    source_span overflow; // the operation at which that exact value left the range of `int`
    // For warnings: the `/` that rounded this integer, and the step if it is a loop's counter.
    source_span quotient;
    int64_t step;
} value;

#define POISON ((value){.kind = VALUE_POISON})
#define NOTHING ((value){.kind = VALUE_RESULTS})

// One axis of an array, as a view sees it. All are `int` scalars, in the array's positions.
typedef struct {
    value extent;
    value lower, upper;
    value index; // absent unless the axis is dropped
    bool is_sliced;
} view_axis;

// Where the array that `view` made lies in its parent. All are `int` scalars.
typedef struct {
    const struct view *parent;
    value offset;
    value strides[TILE_MAX_RANK];
} strided_layout;

typedef struct view {
    int param;
    const strided_layout *layout; // NULL if the array is the parameter itself
    // For an array that is chosen at run time (choice.c): whether it is this one, and the next.
    value is_chosen;
    const struct view *other;
    int rank, array_rank;
    int axes[TILE_MAX_RANK]; // the array's axis for each of the view's
    view_axis along[];       // by the array's axis
} view;

static inline bool view_may_be_strided(const view *source)
{
    return source->layout || (source->other && view_may_be_strided(source->other));
}

static inline value value_integer(exact_int integer)
{
    return (value){.kind = VALUE_INTEGER, .type = TILE_I64, .integer = integer};
}

static inline value value_real(double real)
{
    return (value){.kind = VALUE_REAL, .type = TILE_F32, .real = real};
}

static inline value value_constant(tile_dtype type, scalar_bits bits)
{
    return (value){.kind = VALUE_CONSTANT, .type = type, .bits = bits};
}

// Typed, unlike `value_integer`.
static inline value value_int(int64_t number)
{
    return value_constant(TILE_I64, (scalar_bits)number);
}

static inline value value_bool(bool truth)
{
    return value_constant(TILE_BOOL, truth);
}

static inline value value_tile(ir_value *ir)
{
    return (value){.kind = VALUE_TILE, .type = ir->type.element, .ir = ir};
}

static inline value value_type(tile_dtype type)
{
    return (value){.kind = VALUE_TYPE, .type = type};
}

static inline bool is_poison(value operand)
{
    return operand.kind == VALUE_POISON;
}

static inline bool is_untyped(value operand)
{
    return operand.kind == VALUE_INTEGER || operand.kind == VALUE_REAL;
}

static inline bool is_constant_number(value operand)
{
    return is_untyped(operand) || operand.kind == VALUE_CONSTANT;
}

// A tile or a scalar of any type, `bool` too.
static inline bool is_number(value operand)
{
    return is_constant_number(operand) || operand.kind == VALUE_TILE;
}

static inline bool is_scalar(value operand)
{
    return is_constant_number(operand) || (operand.kind == VALUE_TILE && !operand.ir->type.rank);
}

static inline bool is_float(value operand)
{
    return is_number(operand) && dtype_is_float(operand.type);
}

static inline bool is_integer(value operand)
{
    return is_number(operand) && dtype_is_integer(operand.type);
}

static inline bool is_bool(value operand)
{
    return is_number(operand) && operand.type == TILE_BOOL;
}

// One item is given as itself.
value value_results(const value *items, int count);

bool is_compile_time(value operand);
bool get_integer(value operand, exact_int *integer); // if it is a constant one

// The shape of a number, and its type once it must have one.
ir_type type_of(value number);
const char *dtype_name(tile_dtype type);
tile_dtype accumulator_of(tile_dtype type);

// As in the source where it is a constant, else its type: `3`, `[4, 8]`, `f32[4]`.
const char *value_text(arena *memory, value operand);
// For a sentence: "the integer 3", "a tile `f32[4]`".
const char *value_phrase(arena *memory, value operand);

#endif
