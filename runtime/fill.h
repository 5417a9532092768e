// Filling a result with its constant.
#ifndef RUNTIME_FILL_H
#define RUNTIME_FILL_H

#include "runtime/context.h"
#include "runtime/strides.h"

// Queues the work, in a way that a graph can capture. The context is current, and the array's
// elements do not overlap.
tile_status fill_array(gpu_context *context, const tile_arg *array, scalar_bits value,
                       tile_stream stream);

#endif
