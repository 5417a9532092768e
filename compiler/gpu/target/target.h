// The GPUs that code can be made for. Passes ask a target for its abilities and limits, and never
// for its name or capability, so a new GPU is one more row of the table in target.c.
#ifndef COMPILER_GPU_TARGET_TARGET_H
#define COMPILER_GPU_TARGET_TARGET_H

#include "runtime/dtype.h"

#include <stdbool.h>

// A tensor-core instruction, by what one warp does in it: `m` rows, and `k` terms of each sum.
typedef struct {
    tile_dtype operand;
    int m, k;
} mma_shape;

typedef struct {
    const char *name; // `sm_90a`
    int capability;   // 90
    int ptx_version;  // the lowest that has this target: 80 for PTX 8.0

    int shared_bytes;    // for one block
    int registers;       // of a multiprocessor
    int largest_cluster; // in blocks; 1 for no clusters

    // The matrix instructions of a warp and of a warpgroup: NULL, or a list that ends with zeros.
    const mma_shape *mma, *wgmma;
    bool has_tma;              // copies of whole tiles, described by tensor maps
    bool has_multicast;        // one such copy to several blocks of a cluster
    bool has_transactions;     // mbarriers that wait for a number of bytes
    bool has_setmaxnreg;       // warpgroups that hand registers to each other
    bool has_dependent_launch; // a launch may start before the last has ended
    bool has_stmatrix;
    bool has_bf16_atomics, has_vector_atomics;
    bool has_tf32_rounding;    // to the nearest, with ties to even
    int f8_cast_ptx;           // the lowest PTX in which it converts to and from f8, or 0
    const char *shared_remark; // for a kernel that does not fit in a file's `shared_bytes`, or NULL

    // These are 0 until they are known, and are set in a copy.
    int driver_ptx;      // the latest that the driver can load
    int newest_ptx;      // the latest that the compiler's own code may need
    int most_cluster;    // the most blocks in a cluster that the context has room for
    int multiprocessors; // of the GPU that the launch is for
    int linked_bytes;    // of shared memory, which the kernel's linked code takes
} gpu_target;

// NULL if there is no such target.
const gpu_target *gpu_target_named(const char *name);
// The best target for a GPU, or NULL if it is too old. The caller may change `shared_bytes` in a
// copy.
const gpu_target *gpu_target_for_capability(int capability);
bool gpu_target_runs_on(const gpu_target *target, int capability);
// The instruction that multiplies this type, or NULL if the target or its driver has none.
const mma_shape *gpu_find_mma(const gpu_target *target, tile_dtype operand);
const mma_shape *gpu_find_wgmma(const gpu_target *target, tile_dtype operand);
// Within the room of the context, if that is known.
int gpu_largest_cluster(const gpu_target *target);
// The lowest PTX for an mma.sync of this type, or 0 if its target's own will do.
int gpu_mma_ptx(tile_dtype operand);
// Fits a copy to a driver, given as 12040 for CUDA 12.4. Code for a file may meet other drivers, so
// it takes no advantage of a recent one.
void gpu_target_fit_driver(gpu_target *target, int driver_version, bool is_for_file);
// The shared memory that is left for tiles.
int gpu_target_own_shared(const gpu_target *target);
// Whether the instructions of a PTX version may be used.
bool gpu_target_allows(const gpu_target *target, int ptx_version);
// The version, lowered if need be to one that the driver can load.
int gpu_target_loadable(const gpu_target *target, int ptx_version);
// For listing them: NULL past the last.
const gpu_target *gpu_target_at(int index);

#endif
