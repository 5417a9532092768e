// Bounds on floats, for the integers that they are cast to. An index such as
// `clamp(x * scale, 0, 255) as i32` then takes 32 bits, and perhaps no check.
#include "compiler/analysis/ranges.h"

#include <math.h>

// How many instructions one question may look at.
#define SEARCH_BUDGET 32
// More than any rounding or approximation of one operation changes a result, relative to it.
#define SLACK 0x1p-6
// Every float of 16 bits or more holds this, and those of 32 or more hold the second.
#define MOST_NARROW 6e4
#define MOST_WIDE 1e30

// Of the elements that are not NaN.
typedef struct {
    double min, max;
    bool may_be_nan;
} float_bounds;

static const float_bounds unbounded = {-INFINITY, INFINITY, true};

// Rounding keeps a number's sign. The last term covers denormals.
static float_bounds rounded(float_bounds exact, tile_dtype type)
{
    double size = fmax(-exact.min, exact.max);
    if (dtype_bytes(type) < 2 || !(size <= (dtype_bytes(type) > 2 ? MOST_WIDE : MOST_NARROW))) {
        return unbounded;
    }
    double error = size * SLACK + 0x1p-10;
    return (float_bounds){exact.min < 0 ? exact.min - error : 0,
                          exact.max > 0 ? exact.max + error : 0, exact.may_be_nan};
}

static float_bounds sum(float_bounds a, float_bounds b)
{
    return (float_bounds){a.min + b.min, a.max + b.max, a.may_be_nan || b.may_be_nan};
}

static float_bounds negated(float_bounds a)
{
    return (float_bounds){-a.max, -a.min, a.may_be_nan};
}

static float_bounds product(float_bounds a, float_bounds b)
{
    if (!isfinite(a.max - a.min) || !isfinite(b.max - b.min)) {
        return unbounded;
    }
    double ends[] = {a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max};
    return (float_bounds){fmin(fmin(ends[0], ends[1]), fmin(ends[2], ends[3])),
                          fmax(fmax(ends[0], ends[1]), fmax(ends[2], ends[3])),
                          a.may_be_nan || b.may_be_nan};
}

// If it `skips_nan`, one operand that is NaN leaves the other as it is.
static float_bounds greater(float_bounds a, float_bounds b, bool skips_nan)
{
    double min = fmax(a.min, b.min);
    min = skips_nan && a.may_be_nan ? fmin(min, b.min) : min;
    min = skips_nan && b.may_be_nan ? fmin(min, a.min) : min;
    return (float_bounds){min, fmax(a.max, b.max),
                          skips_nan ? a.may_be_nan && b.may_be_nan : a.may_be_nan || b.may_be_nan};
}

static float_bounds of_arithmetic(const ir_inst *inst, const float_bounds *of)
{
    tile_dtype type = inst->results[0]->type.element;
    switch (inst->op) {
    case IR_CAST:
        return rounded(of[0], type);
    case IR_ADD:
    case IR_SUB:
        return rounded(sum(of[0], inst->op == IR_ADD ? of[1] : negated(of[1])), type);
    case IR_MUL:
        return rounded(product(of[0], of[1]), type);
    case IR_FMA:
        return rounded(sum(product(of[0], of[1]), of[2]), type);
    case IR_MAX:
    case IR_FMAX:
        return greater(of[0], of[1], inst->op == IR_FMAX);
    case IR_MIN:
    case IR_FMIN:
        return negated(greater(negated(of[0]), negated(of[1]), inst->op == IR_FMIN));
    case IR_FLOOR:
    case IR_CEIL:
    case IR_TRUNC:
    case IR_ROUND:
        return (float_bounds){floor(of[0].min), ceil(of[0].max), of[0].may_be_nan};
    default:
        return ir_is_shaping(inst) ? of[0] : unbounded;
    }
}

static float_bounds follow(const ir_value *value, const value_range *ranges, int *budget)
{
    tile_dtype type = value->type.element;
    const ir_inst *inst = value->inst;
    if (!dtype_is_float(type)) {
        value_range range = ranges[value->id];
        return range_is_ordered(range, type)
                   ? (float_bounds){(double)range.min, (double)range.max, false}
                   : unbounded;
    }
    if (inst && inst->op == IR_CONSTANT) {
        double number = scalar_to_double(type, inst->bits);
        return isnan(number) ? unbounded : (float_bounds){number, number, false};
    }
    if (!inst || inst->operand_count > 3 || inst->mode.flush || --*budget < 0) {
        return unbounded;
    }
    float_bounds operands[3] = {unbounded, unbounded, unbounded};
    for (int i = 0; i < inst->operand_count; i++) {
        operands[i] = follow(inst->operands[i], ranges, budget);
    }
    return of_arithmetic(inst, operands);
}

value_range range_of_float_cast(const ir_inst *cast, const value_range *ranges)
{
    int budget = SEARCH_BUDGET;
    float_bounds bounds = follow(cast->operands[0], ranges, &budget);
    tile_dtype type = cast->results[0]->type.element;
    value_range range = range_of_type(type);
    if (type == TILE_BOOL || type == TILE_U64) {
        return range;
    }
    // The cast saturates, and makes 0 of NaN.
    range.min = bounds.min > (double)range.min ? (int64_t)fmin(bounds.min, 0) : range.min;
    range.max = bounds.max < (double)range.max ? (int64_t)fmax(bounds.max, 0) : range.max;
    return range;
}
