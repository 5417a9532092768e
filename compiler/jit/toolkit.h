// The parts of a CUDA toolkit that are used where there is one. Nothing else needs it.
#ifndef COMPILER_JIT_TOOLKIT_H
#define COMPILER_JIT_TOOLKIT_H

#include "compiler/backend.h"

// The PTX of a .cu file, by NVRTC or else nvcc. `extra` is appended to the source, unless it does
// not compile so. NULL after reporting an error, which is of the file alone.
const char *toolkit_compile_cuda(compilation *context, const linked_code *source, const char *extra,
                                 const gpu_target *target);

// `*report` is what `ptxas -v` says of a module, or NULL if no ptxas here is new enough for it.
// False after reporting why ptxas rejects the module.
bool toolkit_assemble(compilation *context, const char *ptx, const gpu_target *target,
                      const char **report);

#endif
