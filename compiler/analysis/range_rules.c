// The range of each operation's result, given those of its operands.
#include "compiler/analysis/ranges.h"

#define MAX_ZERO_BITS 63

static wide_int least(wide_int a, wide_int b)
{
    return a < b ? a : b;
}

static wide_int greatest(wide_int a, wide_int b)
{
    return a > b ? a : b;
}

static int width_of(tile_dtype type)
{
    return 8 * dtype_bytes(type);
}

value_range range_of_type(tile_dtype type)
{
    if (type == TILE_BOOL) {
        return (value_range){0, 1, 0};
    }
    if (!dtype_is_integer(type) || width_of(type) == 64) {
        return (value_range){INT64_MIN, INT64_MAX, 0};
    }
    int64_t count = (int64_t)1 << width_of(type);
    int64_t min = dtype_is_signed(type) ? -count / 2 : 0;
    return (value_range){min, min + count - 1, 0};
}

value_range range_union(value_range a, value_range b)
{
    return (value_range){(int64_t)least(a.min, b.min), (int64_t)greatest(a.max, b.max),
                         (int)least(a.zero_bits, b.zero_bits)};
}

bool range_fits(wide_int min, wide_int max, tile_dtype type)
{
    value_range all = range_of_type(type);
    return min >= (type == TILE_U64 ? 0 : all.min) && max <= all.max;
}

bool range_is_ordered(value_range range, tile_dtype type)
{
    return !dtype_is_float(type) && (type != TILE_U64 || range.min >= 0);
}

// The range of numbers from `min` to `max` once they have wrapped into the type.
static value_range wrapped(wide_int min, wide_int max, wide_int zero_bits, tile_dtype type)
{
    value_range range = range_of_type(type);
    if (min < range.min || max > range.max) {
        min = range.min;
        max = range.max;
    }
    range.zero_bits = (int)least(zero_bits, MAX_ZERO_BITS);
    wide_int low_bits = ((wide_int)1 << range.zero_bits) - 1;
    range.max = (int64_t)(max & ~low_bits);
    // The ends cross only in code that never runs.
    range.min = (int64_t)least((min + low_bits) & ~low_bits, range.max);
    if (range.min == range.max) {
        range.zero_bits = range.min ? __builtin_ctzll((uint64_t)range.min) : MAX_ZERO_BITS;
    }
    return range;
}

static value_range between(wide_int min, wide_int max, tile_dtype type)
{
    return wrapped(min, max, 0, type);
}

static value_range multiples(value_range range, int factor, tile_dtype type)
{
    return factor ? wrapped(range.min, range.max, __builtin_ctz((unsigned)factor), type) : range;
}

// For i64s, and shifts of less than 64, whose results always fit.
static wide_int apply(ir_op op, wide_int a, wide_int b)
{
    wide_int result = 0;
    arithmetic_exact(scalar_host_op(op), a, b, &result);
    return result;
}

typedef struct {
    wide_int min, max;
} interval;

// For operations that are monotonic in each operand, whose extremes lie at the corners.
static interval corners(ir_op op, value_range a, value_range b)
{
    wide_int values[] = {apply(op, a.min, b.min), apply(op, a.min, b.max), apply(op, a.max, b.min),
                         apply(op, a.max, b.max)};
    interval result = {values[0], values[0]};
    for (int i = 1; i < 4; i++) {
        result = (interval){least(result.min, values[i]), greatest(result.max, values[i])};
    }
    return result;
}

static value_range monotonic(ir_op op, value_range a, value_range b, wide_int zero_bits,
                             tile_dtype type)
{
    interval exact = corners(op, a, b);
    return wrapped(exact.min, exact.max, zero_bits, type);
}

bool range_is_exact(ir_op op, value_range a, value_range b, tile_dtype type)
{
    interval exact = corners(op, a, b);
    return range_is_ordered(a, type) && range_is_ordered(b, type) &&
           range_fits(exact.min, exact.max, type);
}

static value_range saturated_product(value_range a, value_range b)
{
    interval exact = corners(IR_MUL, a, b);
    return wrapped(least(greatest(exact.min, INT64_MIN), INT64_MAX),
                   greatest(least(exact.max, INT64_MAX), INT64_MIN),
                   exact.max > INT64_MAX ? 0 : a.zero_bits + b.zero_bits, TILE_I64);
}

static value_range quotient(ir_op op, value_range a, value_range b, tile_dtype type)
{
    if (b.min < 0) {
        wide_int size = greatest(-(wide_int)a.min, a.max);
        return between(-size, size, type);
    }
    value_range positive = {(int64_t)greatest(b.min, 1), (int64_t)greatest(b.max, 1), 0};
    bool is_shift = b.min == b.max && b.min == (wide_int)1 << b.zero_bits;
    value_range range =
        monotonic(op, a, positive, is_shift ? greatest(a.zero_bits - b.zero_bits, 0) : 0, type);
    return b.min == 0 ? range_union(range, between(0, 0, type)) : range;
}

static value_range modulus(value_range a, value_range b, tile_dtype type)
{
    wide_int max = greatest((wide_int)b.max - 1, 0);
    return wrapped(least((wide_int)b.min + 1, 0), a.min >= 0 ? least(max, a.max) : max,
                   least(a.zero_bits, b.zero_bits), type);
}

static value_range remainder_of(value_range a, value_range b, tile_dtype type)
{
    wide_int size = greatest(greatest(-(wide_int)b.min, b.max) - 1, 0);
    return wrapped(greatest(least(a.min, 0), -size), least(greatest(a.max, 0), size),
                   least(a.zero_bits, b.zero_bits), type);
}

static value_range shifted(ir_op op, value_range a, value_range count, tile_dtype type)
{
    if (count.min >= 0 && count.max < width_of(type)) {
        wide_int zero_bits = op == IR_SHL ? a.zero_bits + count.min : a.zero_bits - count.max;
        return monotonic(op, a, count, greatest(zero_bits, 0), type);
    }
    return op == IR_SHL ? range_of_type(type) : between(least(a.min, 0), greatest(a.max, 0), type);
}

// The least 2^n - 1 that is no less than `value`.
static wide_int all_ones(wide_int value)
{
    return value <= 0 ? 0 : ((wide_int)1 << (64 - __builtin_clzll((uint64_t)value))) - 1;
}

static value_range bitwise(ir_op op, value_range a, value_range b, tile_dtype type)
{
    value_range both = range_union(a, b);
    wide_int ones = all_ones(greatest(both.max, -(wide_int)both.min - 1));
    wide_int min = both.min < 0 ? -ones - 1 : 0;
    if (op != IR_AND) {
        bool raises = op == IR_OR && both.min >= 0;
        return wrapped(raises ? greatest(a.min, b.min) : min, ones, both.zero_bits, type);
    }
    wide_int max = least(a.min >= 0 ? a.max : ones, b.min >= 0 ? b.max : ones);
    return wrapped(a.min >= 0 || b.min >= 0 ? 0 : min, max, greatest(a.zero_bits, b.zero_bits),
                   type);
}

static value_range compared(ir_op op, value_range a, value_range b)
{
    bool always;
    bool never;
    if (op == IR_LT || op == IR_LE) {
        always = op == IR_LT ? a.max < b.min : a.max <= b.min;
        never = op == IR_LT ? a.min >= b.max : a.min > b.max;
    } else {
        bool equal = a.min == b.max && a.max == b.min;
        bool apart = a.max < b.min || b.max < a.min;
        always = op == IR_EQ ? equal : apart;
        never = op == IR_EQ ? apart : equal;
    }
    return between(always, !never, TILE_BOOL);
}

// For operations that look at the values' order or sign.
static value_range of_ordered(ir_op op, value_range a, value_range b, tile_dtype type)
{
    switch (op) {
    case IR_DIV:
    case IR_CDIV:
    case IR_QUOT:
        return quotient(op, a, b, type);
    case IR_REM:
        return remainder_of(a, b, type);
    case IR_MOD:
        return modulus(a, b, type);
    case IR_MIN:
    case IR_MAX:
        return monotonic(op, a, b, least(a.zero_bits, b.zero_bits), type);
    case IR_SHR:
        return shifted(op, a, b, type);
    case IR_ABS:
        return wrapped(greatest(0, greatest(a.min, -(wide_int)a.max)),
                       greatest(a.max, -(wide_int)a.min), a.zero_bits, type);
    case IR_EQ:
    case IR_NE:
    case IR_LT:
    case IR_LE:
        return compared(op, a, b);
    default:
        return range_of_type(type);
    }
}

static value_range of_elementwise(const ir_inst *inst, value_range a, value_range b)
{
    tile_dtype type = inst->results[0]->type.element;
    tile_dtype operand = inst->operands[0]->type.element;
    switch (inst->op) {
    case IR_ADD:
    case IR_SUB:
        return monotonic(inst->op, a, b, least(a.zero_bits, b.zero_bits), type);
    case IR_MUL:
        return monotonic(IR_MUL, a, b, a.zero_bits + b.zero_bits, type);
    case IR_MUL_SATURATE:
        return saturated_product(a, b);
    case IR_NEG:
        return wrapped(-(wide_int)a.max, -(wide_int)a.min, a.zero_bits, type);
    case IR_NOT:
        return type == TILE_BOOL ? between(!a.max, !a.min, type) : between(~a.max, ~a.min, type);
    case IR_AND:
    case IR_OR:
    case IR_XOR:
        return bitwise(inst->op, a, b, type);
    case IR_SHL:
        return shifted(IR_SHL, a, b, type);
    case IR_POPCOUNT:
    case IR_CLZ:
        return between(0, width_of(type), type);
    case IR_CAST:
        if (type == TILE_BOOL) {
            return compared(IR_NE, a, between(0, 0, TILE_I64));
        }
        return wrapped(a.min, a.max, a.zero_bits, type);
    default:
        if (range_is_ordered(a, operand) && range_is_ordered(b, operand)) {
            return of_ordered(inst->op, a, b, type);
        }
        return range_of_type(type);
    }
}

static value_range union_of(ir_value *const *values, int count, const value_range *ranges)
{
    value_range range = ranges[values[0]->id];
    for (int i = 1; i < count; i++) {
        range = range_union(range, ranges[values[i]->id]);
    }
    return range;
}

value_range range_within_limits(value_range range, const ir_value *value)
{
    const ir_limits *limits = value->limits;
    return limits ? wrapped(greatest(range.min, limits->least), least(range.max, limits->greatest),
                            range.zero_bits, TILE_I64)
                  : range;
}

static value_range of_operation(const ir_inst *inst, const value_range *ranges)
{
    const ir_type *type = &inst->results[0]->type;
    tile_dtype element = type->element;
    if (dtype_is_float(element)) {
        return range_of_type(element);
    }
    switch (inst->op) {
    case IR_CONSTANT: {
        int64_t value = (int64_t)scalar_cast(element, TILE_I64, inst->bits);
        return between(value, value, element);
    }
    case IR_PARAM:
        return multiples(range_of_type(element), inst->step, element);
    case IR_EXTENT:
        return multiples(between(0, inst->start ? inst->start : MAX_ARRAY_EXTENT, element),
                         inst->step, element);
    case IR_ITEM_EXTENT:
        return multiples(between(0, MAX_ARRAY_EXTENT, element), inst->step, element);
    case IR_BLOCK_ID:
        return between(0, MAX_GRID_BLOCKS - 1, element);
    case IR_NUM_BLOCKS:
        return between(1, MAX_GRID_BLOCKS, element);
    case IR_ARANGE:
        return between(0, type->shape[0] - 1, element);
    case IR_BROADCAST:
    case IR_RESHAPE:
    case IR_PERMUTE:
    case IR_SLICE:
    case IR_CAT:
        return union_of(inst->operands, inst->operand_count, ranges);
    case IR_TAKE:
        return range_union(ranges[inst->operands[0]->id], between(0, 0, element));
    case IR_SELECT:
        return union_of(inst->operands + 1, 2, ranges);
    default:
        break;
    }
    if (inst->op == IR_CAST && dtype_is_float(inst->operands[0]->type.element)) {
        return range_of_float_cast(inst, ranges);
    }
    if (!ir_has_flag(inst, OP_ELEMENTWISE) || ir_op_table[inst->op].operand_count < 1 ||
        dtype_is_float(inst->operands[0]->type.element)) {
        return range_of_type(element);
    }
    return of_elementwise(inst, ranges[inst->operands[0]->id],
                          ranges[inst->operands[inst->operand_count - 1]->id]);
}

value_range range_of_result(const ir_inst *inst, const value_range *ranges)
{
    return range_within_limits(of_operation(inst, ranges), inst->results[0]);
}

value_range range_of_counter(const ir_inst *loop, const value_range *ranges)
{
    value_range start = ranges[loop->operands[0]->id];
    value_range stop = ranges[loop->operands[1]->id];
    value_range step = ranges[loop->operands[2]->id];
    wide_int min = step.min < 0 ? least(start.min, (wide_int)stop.min + 1) : start.min;
    wide_int max = step.max > 0 ? greatest(start.max, (wide_int)stop.max - 1) : start.max;
    if (step.min >= 0) {
        max = greatest(min, (wide_int)stop.max - 1);
    } else if (step.max <= 0) {
        min = least(max, (wide_int)stop.min + 1);
    }
    return range_within_limits(wrapped(min, max, least(start.zero_bits, step.zero_bits), TILE_I64),
                               loop->regions[0]->params[0]);
}
