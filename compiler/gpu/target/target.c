#include "compiler/gpu/target/target.h"

#include <stddef.h>
#include <string.h>

// The latest PTX that a file needs, unless its target or linked code needs more: CUDA 12.4's.
#define FILE_PTX 84

static const mma_shape mma_80[] = {
    {TILE_F16, 16, 16},
    {TILE_BF16, 16, 16},
    {TILE_TF32, 16, 8},
    {TILE_I8, 16, 32},
    {TILE_U8, 16, 32},
    {TILE_F64, 8, 4},
    {0},
};

static const mma_shape mma_90[] = {
    {TILE_F16, 16, 16},
    {TILE_BF16, 16, 16},
    {TILE_TF32, 16, 8},
    {TILE_I8, 16, 32},
    {TILE_U8, 16, 32},
    {TILE_F64, 16, 8},
    {0},
};

static const mma_shape wgmma_90[] = {
    {TILE_F16, 16, 16}, {TILE_BF16, 16, 16},   {TILE_TF32, 16, 8},    {TILE_I8, 16, 32},
    {TILE_U8, 16, 32},  {TILE_F8E4M3, 16, 32}, {TILE_F8E5M2, 16, 32}, {0},
};

// A row holds what the compiler uses of a GPU, which may be less than the GPU has.
// PTX without a suffix runs on every later GPU, of which the smallest have 99 KiB.
#define PORTABLE .registers = 65536, .shared_bytes = 99 * 1024, .largest_cluster = 1
#define SINCE_90                                                                               \
    .mma = mma_90, .has_stmatrix = true, .has_bf16_atomics = true, .has_vector_atomics = true, \
    .has_tf32_rounding = true, .has_dependent_launch = true, .f8_cast_ptx = 78

// Later rows are better.
static const gpu_target targets[] = {
    {"sm_80", 80, 70, PORTABLE, .mma = mma_80},
    {"sm_86", 86, 71, PORTABLE, .mma = mma_80},
    {"sm_87", 87, 74, PORTABLE, .mma = mma_80},
    {"sm_89", 89, 78, PORTABLE, .mma = mma_80, .f8_cast_ptx = 81},
    {"sm_90", 90, 78, PORTABLE, SINCE_90},
    {"sm_90a", 90, 80, .is_exclusive = true, .registers = 65536, .shared_bytes = 227 * 1024,
     .largest_cluster = 8, SINCE_90, .wgmma = wgmma_90, .has_tma = true, .has_transactions = true,
     .has_setmaxnreg = true, .has_multicast = true},
    {"sm_100", 100, 86, PORTABLE, SINCE_90},
    {"sm_103", 103, 88, PORTABLE, SINCE_90},
    {"sm_110", 110, 90, PORTABLE, SINCE_90},
    {"sm_120", 120, 87, PORTABLE, SINCE_90},
    {"sm_121", 121, 88, PORTABLE, SINCE_90},
};

const gpu_target *gpu_target_at(int index)
{
    return index < (int)(sizeof targets / sizeof *targets) ? &targets[index] : NULL;
}

const gpu_target *gpu_target_named(const char *name)
{
    const gpu_target *stand_in = NULL;
    for (int i = 0; gpu_target_at(i); i++) {
        size_t length = strlen(targets[i].name);
        const char *suffix = strncmp(targets[i].name, name, length) == 0 ? name + length : NULL;
        if (suffix && !*suffix) {
            return &targets[i];
        }
        // A later GPU's variant that has no row of its own gets the plain one's code.
        if (suffix && (strcmp(suffix, "a") == 0 || strcmp(suffix, "f") == 0) &&
            targets[i].capability >= 100) {
            stand_in = &targets[i];
        }
    }
    return stand_in;
}

const gpu_target *gpu_target_for_capability(int capability)
{
    const gpu_target *best = NULL;
    for (int i = 0; gpu_target_at(i); i++) {
        best = gpu_target_runs_on(&targets[i], capability) ? &targets[i] : best;
    }
    return best;
}

bool gpu_target_runs_on(const gpu_target *target, int capability)
{
    return target->is_exclusive ? target->capability == capability
                                : target->capability <= capability;
}

const mma_shape *gpu_find_mma(const mma_shape *list, tile_dtype operand)
{
    for (; list && list->m; list++) {
        if (list->operand == operand) {
            return list;
        }
    }
    return NULL;
}

void gpu_target_fit_driver(gpu_target *target, int driver_version, bool is_for_file)
{
    int major = driver_version / 1000;
    int minor = driver_version % 1000 / 10;
    // CUDA 12.0 has PTX 8.0 and 13.0 has 9.0. Only 12.6 brought no new version.
    target->driver_ptx = (10 * (major - 4)) + minor - (major == 12 && minor >= 6);
    target->newest_ptx = is_for_file ? gpu_target_loadable(target, FILE_PTX) : target->driver_ptx;
}

bool gpu_target_allows(const gpu_target *target, int ptx_version)
{
    return ptx_version <= target->ptx_version ||
           ptx_version <= (target->newest_ptx ? target->newest_ptx : FILE_PTX);
}

int gpu_target_loadable(const gpu_target *target, int ptx_version)
{
    return target->driver_ptx && target->driver_ptx < ptx_version ? target->driver_ptx
                                                                  : ptx_version;
}
