// The GPUs that code can be made for.
#ifndef COMPILER_GPU_TARGET_H
#define COMPILER_GPU_TARGET_H

#include <stdbool.h>

typedef struct {
    const char *name; // `sm_90a`
    int capability;   // 90
    int ptx_version;  // the lowest that has this target: 80 for PTX 8.0
    int shared_bytes; // for one block, on every GPU that can run the code
    bool hopper;      // wgmma, and code that runs on this capability alone
} gpu_target;

// NULL if there is no such target.
const gpu_target *gpu_target_named(const char *name);
// The best target for a GPU, or NULL if it is too old. The caller may raise `shared_bytes` in a
// copy.
const gpu_target *gpu_target_for_capability(int capability);
// For listing them: NULL past the last.
const gpu_target *gpu_target_at(int index);

#endif
