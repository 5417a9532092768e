// Runs of the interpreter that look into a kernel, through the WATCH instructions of a private
// copy.
#ifndef COMPILER_JIT_PROBE_H
#define COMPILER_JIT_PROBE_H

#include "compiler/jit/jit.h"

typedef struct jit_probe {
    // Gives the copy, or NULL after reporting an error.
    ir_kernel *(*make)(struct jit_probe *self, const jit_job *job, const tile_kernel *instance);
    // As `watch` in interp.h.
    void (*see)(struct jit_probe *self, const ir_inst *inst, const int64_t *block,
                const scalar_bits *tile);
} jit_probe;

// tile_interpret, with whole options. The probe may be NULL.
tile_status jit_interpret(tile_kernel *kernel, const tile_arg *args, int count,
                          const tile_interpret_options *options, jit_probe *probe);
// The same for options with `on_value`.
tile_status jit_watch(tile_kernel *kernel, const tile_arg *args, int count,
                      const tile_interpret_options *options);

#endif
