// Passes over tile IR that know no GPU.
#ifndef COMPILER_OPT_OPT_H
#define COMPILER_OPT_OPT_H

#include "compiler/analysis/ranges.h"

#include <limits.h>

#define OPT_LAST_PASS INT_MAX

// NULL past the last.
const char *opt_pass_name(int index);
// Runs those passes, in place. If it `verifies` after each, false after reporting a fault.
bool opt_run(ir_kernel *kernel, int first, int last, bool verifies);

// Removes the instructions, carried values and branch results that no effect depends on.
void opt_dead_code(ir_kernel *kernel);
// The least stop with which a rising loop is long enough to load ahead what another loop reads too.
// The optimiser gives the stop that limit if the launch allows.
wide_int opt_least_long_stop(value_range start, value_range step);

#endif
