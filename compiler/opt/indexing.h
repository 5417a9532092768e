// Taking positions and masks apart, for the passes that work on accesses.
#ifndef COMPILER_OPT_INDEXING_H
#define COMPILER_OPT_INDEXING_H

#include "compiler/analysis/addresses.h"
#include "compiler/opt/passes.h"

#define VECTOR_BYTES 16
// The sum of two numbers that are no larger fits an i32.
#define MOST_SMALL ((1 << 30) - 1)

// If the value is its own coordinate along `axis` plus something that is uniform along it: that
// something, as an i64 tile. The sum may wrap in 64 bits, but in no fewer. Else NULL.
ir_value *peel_coordinate(rewriter *r, const ir_value *value, int axis);
// If the value is a scalar plus a coordinate, and that sum does not wrap: the scalar, as an i64.
ir_value *peel_to_scalar(rewriter *r, const ir_value *value, int *axis);

// Whether the caller has taken over `left op right`, where `op` is LT or LE.
typedef bool comparison_taker(void *data, ir_op op, ir_value *left, ir_value *right);
// What is left of a mask once `take` has been offered each comparison that the mask needs to hold.
ir_value *reduce_mask(rewriter *r, ir_value *mask, comparison_taker *take, void *data);

// Of a sum with no coordinates, as an i64.
ir_value *build_sum(rewriter *r, const address_sum *sum);
// The i64 tile of this shape whose elements are their coordinates along the axis.
ir_value *build_coordinate(rewriter *r, const ir_type *shape, int axis);

// Points an access at a view that the premises have, with these for each of its axes.
void access_through_view(rewriter *r, ir_inst *inst, int param, ir_value *const *positions,
                         const int *tile_axes, ir_value *mask);

// unseen.c
// Whether no result depends on the elements of a load for which `start` plus the coordinate along
// `axis` is `end` or more. The kernel has premises, and `end` is fixed for the launch.
bool rows_are_unseen(rewriter *r, const ir_inst *load, int axis, ir_value *start,
                     const ir_value *end);

// small.c
// Whether the value is from `least` to MOST_SMALL throughout the launch. Its range then says so.
bool stays_small(rewriter *r, ir_value *value, int least);
// The same for any sign, where that only saves a few instructions.
bool is_found_small(rewriter *r, ir_value *value);

// gathers.c
// Two i64s whose sum wraps to a value. The tile is NULL if there is none.
typedef struct {
    ir_value *tile, *scalar;
} moved_tile;

moved_tile separate_scalar(rewriter *r, ir_value *value);

#endif
