// The parts of tile_emit: a kernel's entries, and the forms that are made from a finished PTX file.
#ifndef COMPILER_JIT_EMIT_H
#define COMPILER_JIT_EMIT_H

#include "compiler/jit/jit.h"
#include "compiler/ptx/file.h"

#include <tile/runtime.h>

typedef struct {
    const gpu_target *target;
    const compiled_kernel *kernels;
    int kernel_count;
    const char *ptx;
    tile_module *loaded; // from `ptx`
} emitted_file;

typedef struct {
    ir_kernel *kernel;  // NULL after an error
    const char *symbol; // of its general entry
} listed_instance;

typedef struct {
    listed_instance *items;
    int count;
} instance_list;

// Whether `instances` in the options makes sense for these kernels.
tile_status instances_check(tile_kernel *const *kernels, int count,
                            const tile_emit_options *options);
// Checks those that it asks of one kernel.
void instances_add(jit_job *job, const tile_kernel *kernel, const tile_emit_options *options,
                   instance_list *list);

// `items` is as `entries` in tile_emit_options. Each must suit one of the instances.
tile_status entries_check(const instance_list *instances, const char *items);
// Those that suit this kernel, and then the general one, whose symbol is in `options`. For a stage
// before PTX, only the first.
bool entries_compile(jit_job *job, const ir_kernel *kernel, backend_options options,
                     const char *items, compiled_kernel *compiled);

// Every name in the header starts with `prefix`, made into an identifier.
void header_write(text_buffer *out, const emitted_file *file, const char *prefix);
// False after reporting an error.
bool statistics_write(compilation *context, text_buffer *out, const emitted_file *file);

typedef struct {
    int threads, shared_bytes;
    int registers; // of each thread, or 0 if they are not known
} entry_resources;

// One line of --stats.
void occupancy_write(text_buffer *out, const gpu_target *target, const entry_resources *used);

#endif
