// The most that a GPU can do in a second, by its clocks. Each is 0 where it is not known.
#ifndef COMPILER_CLI_PEAK_H
#define COMPILER_CLI_PEAK_H

#include "runtime/dtype.h"

#include <tile/runtime.h>

double peak_bytes(const tile_device_info *gpu);
// On operands of a type, in a `dot` or else. A fused product and sum count two.
double peak_operations(const tile_device_info *gpu, tile_dtype type, bool is_dot);

#endif
