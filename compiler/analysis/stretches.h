// Which places along an axis a block keeps to, where only a launch can tell.
#ifndef COMPILER_ANALYSIS_STRETCHES_H
#define COMPILER_ANALYSIS_STRETCHES_H

#include "compiler/analysis/inequality.h"

// The block with the number `n` keeps to the `length` places from `start + n * length`. If further
// axes of the grid divide those in turn, the key says how.
typedef struct {
    unsigned grid_axes; // empty until an access has been added
    uint64_t key;
    int length, start, holds; // steps
    address_sum first;        // `start`
} stretch;

// False if the access may leave the stretches that earlier ones keep to.
bool stretch_add_access(prover *by, stretch *all, const ir_inst *access, int axis);

#endif
