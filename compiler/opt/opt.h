// Passes over tile IR that know no GPU.
#ifndef COMPILER_OPT_OPT_H
#define COMPILER_OPT_OPT_H

#include "compiler/ir/ir.h"

// Runs every pass, in place.
void opt_run(ir_kernel *kernel);

// Removes the instructions, carried values and branch results that no effect depends on.
void opt_dead_code(ir_kernel *kernel);

// What holds for every element of an integer or bool value.
typedef struct {
    int64_t min, max; // the whole of i64 where nothing is known
    int zero_bits;    // the value is a multiple of 2 to this power (up to 63)
} value_range;

// A table indexed by value id.
value_range *opt_find_ranges(const ir_kernel *kernel);

#endif
