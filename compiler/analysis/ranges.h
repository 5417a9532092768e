// The least and the greatest that each integer may be, and its low zero bits.
//
// A range is of the value as an i64, so that of a u64 with its top bit set is negative.
#ifndef COMPILER_ANALYSIS_RANGES_H
#define COMPILER_ANALYSIS_RANGES_H

#include "compiler/ir/scalar.h"

// What holds for every element of an integer or bool value.
typedef struct {
    int64_t min, max; // the whole of i64 where nothing is known
    int zero_bits;    // the value is a multiple of 2 to this power (up to 63)
} value_range;

// A table indexed by value id.
value_range *find_ranges(const ir_kernel *kernel);

// Every value of the type.
value_range range_of_type(tile_dtype type);
value_range range_union(value_range a, value_range b);
// Whether every number from `min` to `max` is a value of the integer type (and of i64).
bool range_fits(wide_int min, wide_int max, tile_dtype type);
// Whether the range's numbers are the values themselves, so that they can be ordered.
bool range_is_ordered(value_range range, tile_dtype type);
// Whether sums of a few such i64s, and their products with small numbers, are far from wrapping.
static inline bool range_is_modest(value_range range)
{
    return range.min >= -((int64_t)1 << 56) && range.max <= (int64_t)1 << 56;
}
// Whether the ADD, SUB or MUL of any two such values is free of overflow.
bool range_is_exact(ir_op op, value_range a, value_range b, tile_dtype type);

value_range range_within_limits(value_range range, const ir_value *value);
// These read the operands' ranges from the table. They take an instruction with one result and no
// region, a cast of a float to an integer, and a FOR.
value_range range_of_result(const ir_inst *inst, const value_range *ranges);
value_range range_of_float_cast(const ir_inst *cast, const value_range *ranges);
value_range range_of_counter(const ir_inst *loop, const value_range *ranges);

// `find_ranges`, into a table of the caller's. `supposed_bits`, unless NULL, has zero bits that
// each value is taken to have.
void ranges_solve(const ir_kernel *kernel, const uint8_t *supposed_bits, value_range *ranges);

#endif
