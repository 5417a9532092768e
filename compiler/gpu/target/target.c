#include "compiler/gpu/target/target.h"

#include "runtime/architecture.h"

#include <stddef.h>
#include <string.h>

// The latest PTX that a file needs, unless its target or linked code needs more: CUDA 12.4's.
#define FILE_PTX 84

// The lowest PTX in which mma.sync takes f8.
#define F8_MMA_PTX 84

// clang-format off
#define BELOW_F64 \
    {TILE_F16, 16, 16}, {TILE_BF16, 16, 16}, {TILE_TF32, 16, 8}, {TILE_I8, 16, 32}, {TILE_U8, 16, 32}
#define F8 {TILE_F8E4M3, 16, 32}, {TILE_F8E5M2, 16, 32}

static const mma_shape mma_80[] = {BELOW_F64, {TILE_F64, 8, 4}, {0}};
static const mma_shape mma_89[] = {BELOW_F64, F8, {TILE_F64, 8, 4}, {0}};
static const mma_shape mma_90[] = {BELOW_F64, F8, {TILE_F64, 16, 4}, {0}};
// Hopper's own f8 instruction is wgmma. For an mma.sync, ptxas converts each fragment to f16.
static const mma_shape mma_90a[] = {BELOW_F64, {TILE_F64, 16, 4}, {0}};
static const mma_shape wgmma_90a[] = {BELOW_F64, F8, {0}};

// A row holds what the compiler uses of a GPU, which may be less than the GPU has.
#define SHARED_KIB(count) .registers = 65536, .shared_bytes = (count) * 1024
#define AMPERE .largest_cluster = 1, .mma = mma_80
#define SINCE_90 \
    .largest_cluster = 8, .has_tma = true, .has_transactions = true, .has_stmatrix = true, \
    .has_bf16_atomics = true, .has_vector_atomics = true, .has_tf32_rounding = true, \
    .has_dependent_launch = true, .f8_cast_ptx = 78
#define PLAIN SINCE_90, .mma = mma_90
#define SUFFIXED PLAIN, .has_setmaxnreg = true

// Later rows are better.
static const gpu_target targets[] = {
    // An A100 has 163 KiB, but this is the target whose files run on every GPU.
    {"sm_80",    80, 70, SHARED_KIB(99),  AMPERE, .shared_remark =
                         "A file for sm_80 keeps to what every later GPU has; an A100 has more"},
    {"sm_86",    86, 71, SHARED_KIB(99),  AMPERE},
    {"sm_87",    87, 74, SHARED_KIB(163), AMPERE},
    {"sm_89",    89, 78, SHARED_KIB(99),  .largest_cluster = 1, .mma = mma_89, .f8_cast_ptx = 81},
    {"sm_90",    90, 80, SHARED_KIB(227), PLAIN},
    {"sm_90a",   90, 80, SHARED_KIB(227), SINCE_90, .mma = mma_90a, .wgmma = wgmma_90a,
                         .has_setmaxnreg = true, .has_multicast = true},
    {"sm_100",  100, 86, SHARED_KIB(227), PLAIN},
    {"sm_100f", 100, 88, SHARED_KIB(227), SUFFIXED},
    {"sm_100a", 100, 86, SHARED_KIB(227), SUFFIXED},
    {"sm_103",  103, 88, SHARED_KIB(227), PLAIN},
    {"sm_103f", 103, 88, SHARED_KIB(227), SUFFIXED},
    {"sm_103a", 103, 88, SHARED_KIB(227), SUFFIXED},
    {"sm_110",  110, 90, SHARED_KIB(227), PLAIN},
    {"sm_110f", 110, 90, SHARED_KIB(227), SUFFIXED},
    {"sm_110a", 110, 90, SHARED_KIB(227), SUFFIXED},
    {"sm_120",  120, 87, SHARED_KIB(99),  PLAIN},
    {"sm_120f", 120, 88, SHARED_KIB(99),  SUFFIXED},
    {"sm_120a", 120, 87, SHARED_KIB(99),  SUFFIXED},
    {"sm_121",  121, 88, SHARED_KIB(99),  PLAIN},
    {"sm_121f", 121, 88, SHARED_KIB(99),  SUFFIXED},
    {"sm_121a", 121, 88, SHARED_KIB(99),  SUFFIXED},
};
// clang-format on

const gpu_target *gpu_target_at(int index)
{
    return index < (int)(sizeof targets / sizeof *targets) ? &targets[index] : NULL;
}

const gpu_target *gpu_target_named(const char *name)
{
    for (int i = 0; gpu_target_at(i); i++) {
        if (strcmp(targets[i].name, name) == 0) {
            return &targets[i];
        }
    }
    return NULL;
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
    char suffix = target->name[strlen(target->name) - 1];
    return architecture_runs_on(target->capability, suffix, capability);
}

static const mma_shape *find_shape(const mma_shape *list, tile_dtype operand)
{
    for (; list && list->m; list++) {
        if (list->operand == operand) {
            return list;
        }
    }
    return NULL;
}

int gpu_mma_ptx(tile_dtype operand)
{
    return dtype_is_f8(operand) ? F8_MMA_PTX : 0;
}

const mma_shape *gpu_find_mma(const gpu_target *target, tile_dtype operand)
{
    return gpu_target_allows(target, gpu_mma_ptx(operand)) ? find_shape(target->mma, operand)
                                                           : NULL;
}

const mma_shape *gpu_find_wgmma(const gpu_target *target, tile_dtype operand)
{
    return find_shape(target->wgmma, operand);
}

void gpu_target_fit_driver(gpu_target *target, int driver_version, bool is_for_file)
{
    int major = driver_version / 1000;
    int minor = driver_version % 1000 / 10;
    // CUDA 12.0 has PTX 8.0 and 13.0 has 9.0. Only 12.6 brought no new version.
    target->driver_ptx = (10 * (major - 4)) + minor - (major == 12 && minor >= 6);
    target->newest_ptx = is_for_file ? gpu_target_loadable(target, FILE_PTX) : target->driver_ptx;
}

int gpu_largest_cluster(const gpu_target *target)
{
    int most = target->most_cluster;
    return most && most < target->largest_cluster ? most : target->largest_cluster;
}

int gpu_target_own_shared(const gpu_target *target)
{
    return target->shared_bytes - target->linked_bytes;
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
