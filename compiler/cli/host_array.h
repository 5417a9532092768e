// Dense row-major arrays in host memory.
#ifndef COMPILER_CLI_HOST_ARRAY_H
#define COMPILER_CLI_HOST_ARRAY_H

#include "runtime/dtype.h"
#include "runtime/pool.h"

#include <stdio.h>
#include <tile/args.h>

size_t array_count(const tile_arg *array);
size_t array_bytes(const tile_arg *array);
scalar_bits array_get(const tile_arg *array, size_t index);
void array_set(const tile_arg *array, size_t index, scalar_bits value);

// Gives the array zeroed memory.
tile_status array_allocate(pool *memory, tile_arg *array);
// Gives the array new memory, with its values cast to `type`.
tile_status array_convert(pool *memory, tile_arg *array, tile_dtype type);
// Floats in [-1, 1), integers in 0..99. They depend on the seed and the name alone.
void array_randomize(const tile_arg *array, uint64_t seed, const char *name);

// "c: f32[512, 512]", its range and mean, and its first and last elements.
void array_summarize(FILE *stream, const char *name, const tile_arg *array);
// Compares the GPU's array with the interpreter's, and prints a line if they agree. `coarsest` is
// the least precise type that went into them.
tile_status array_verify(FILE *stream, const char *name, const tile_arg *found,
                         const tile_arg *expected, tile_dtype coarsest);

#endif
