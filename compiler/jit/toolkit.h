// The parts of a CUDA toolkit that are used where there is one. Nothing else needs it.
#ifndef COMPILER_JIT_TOOLKIT_H
#define COMPILER_JIT_TOOLKIT_H

#include "compiler/backend.h"

// The PTX of a .cu file, by NVRTC or else nvcc. NULL after reporting an error.
const char *toolkit_compile_cuda(compilation *context, const linked_code *source,
                                 const gpu_target *target);

// What `ptxas -v` says of a module, or NULL if it cannot be had.
const char *toolkit_assemble(arena *memory, const char *ptx, const gpu_target *target);

#endif
