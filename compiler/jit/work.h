// How much arithmetic a launch does, for `tilec bench`.
#ifndef COMPILER_JIT_WORK_H
#define COMPILER_JIT_WORK_H

#include "runtime/dtype.h"

#include <tile/compiler.h>

// Operations by their operands' type, as the source has them, on padding too. A product that is
// fused with a sum counts two.
typedef struct {
    double dots[DTYPE_COUNT];
    double others[DTYPE_COUNT]; // on floats
} launch_work;

// Takes what tile_interpret does, and may write the arrays as the kernel would.
TILE_API tile_status tile_internal_count_work(tile_kernel *kernel, const tile_arg *args, int count,
                                              const tile_interpret_options *options,
                                              launch_work *work);

#endif
