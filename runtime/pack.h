// The parameters of a launch, in the order that runtime/entry.h defines.
#ifndef RUNTIME_PACK_H
#define RUNTIME_PACK_H

#include "runtime/bind.h"
#include "runtime/list_table.h"
#include "runtime/variant.h"

// Only scalars and the grid can take under 8 of the bytes that a launch may have.
#define MAX_PACKED_WORDS (MAX_PARAMS + 3 + (MAX_PARAMETER_BYTES / 8))

// All that a launch needs but a stream. It points into itself, so it cannot be copied.
typedef struct {
    cuda_function function;
    unsigned blocks, threads, shared_bytes;
    bool starts_early; // before the kernel ahead of it has ended
    void *parameters[MAX_PACKED_WORDS];
    uint64_t words[MAX_PACKED_WORDS]; // a narrower value is in the first bytes of its word
    cuda_tensor_map maps[MAX_TENSOR_MAPS];
    list_table table;
    int table_pointer; // its place among the parameters, where NULL stands in for a table apart
} packed_launch;

// The entry's facts hold, and the grid is not empty. `table.apart` starts as NULL, and the caller
// frees it, whether or not this succeeds.
tile_status pack_launch(const binding *bound, const kernel_variant *variant,
                        const loaded_variant *loaded, packed_launch *packed);

#endif
