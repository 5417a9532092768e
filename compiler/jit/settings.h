// The environment variables that say what is kept, where, and what is verified. An empty one is as
// if unset.
#ifndef COMPILER_JIT_SETTINGS_H
#define COMPILER_JIT_SETTINGS_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <tile/status.h>

typedef struct {
    bool uses_disk;       // TILE_CACHE
    bool verifies;        // TILE_VERIFY_IR
    uint64_t cache_bytes; // TILE_CACHE_SIZE
    int instance_limit;   // TILE_INSTANCES
    bool splits;          // code may suit the size of its grid, which can change the order of sums
} jit_settings;

// Refuses a value that it cannot read whole.
tile_status settings_read(jit_settings *settings);

// These two give false if no variable names a place, or the path is too long.
bool settings_cache_folder(char path[PATH_MAX]);
bool settings_tuning_folder(char path[PATH_MAX]);

#endif
