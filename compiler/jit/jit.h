// Modules from source. A kernel goes through three forms:
//
//   jit_kernel    generic, with the compile-time parameters that the caller has fixed;
//   jit_instance  with those that the arguments decide too, and so with a signature. If the kernel
//                 has rules, one that is still generic computes them, and so leads to another;
//   jit_variant   an instance's PTX, for one device and one set of facts.
//
// A warm launch finds each with no lock: instance_table.h says how for instances, and the other
// lists only grow. All compiling is done in jobs, which share nothing and so may run on many
// threads at once.
#ifndef COMPILER_JIT_JIT_H
#define COMPILER_JIT_JIT_H

#include "compiler/backend.h"
#include "compiler/check/check.h"
#include "compiler/jit/digest.h"
#include "compiler/jit/instance_table.h"
#include "compiler/jit/settings.h"
#include "runtime/module.h"

#include <tile/compiler.h>

typedef struct {
    linked_code code;
    bool is_cuda; // source, which becomes PTX once the target is known
} link_input;

typedef struct {
    tile_module base;
    compilation *parsed; // holds the rest, and is not changed once the module is made
    const ast_program *program;
    const kernel_outline *outlines;
    const gpu_target *arch; // NULL to follow the device
    link_input *links;
    int link_count;
    unsigned flags;
    jit_settings settings;
    tile_diagnostic_handler *on_diagnostic;
    void *user;
    digest identity; // of the sources, the linked files, the architecture and the flags

    pthread_mutex_t lock; // for the next three, and for adding kernels
    instance_table instances;
    pool memory;
    struct seen_warning *seen_warnings;
    pthread_mutex_t link_lock;
    struct link_set *link_sets;

    // The winners of tuning. The first three change under `lock`.
    _Atomic(const struct shelved_winner *) shelf;
    atomic_uint files_loaded;
    pool winner_memory;
    pthread_mutex_t tuning_lock; // held while a first use tunes
} jit_module;

struct jit_kernel {
    tile_kernel base;                       // `described.constants` has the values that are fixed
    int index;                              // in the module
    int warps, stages;                      // 0 to keep the kernel's own hints
    _Atomic(jit_kernel *) next;             // another specialisation of the same kernel
    _Atomic(jit_instance *) first_instance; // of those that stay for good
    _Atomic(uint64_t) meaning;              // key_meaning's, once it is known
    pool memory;
};

typedef struct jit_variant {
    struct jit_variant *next;
    int capability, shared_bytes, multiprocessors; // of the device
    int most_cluster;                              // that it was offered
    tile_module *code;
    bool is_borrowed;     // an earlier variant owns the code
    launch_facts offered; // of the arrays
    // What it mattered to know of the integers, and what was true of each.
    integer_fact *questions, *answers;
    int question_count;
    integer_facts told; // to the compiler
    array_facts arrays[];
} jit_variant;

struct jit_instance {
    tile_kernel base;
    jit_kernel *generic;
    // For each compile-time parameter: what the arguments or its rule say, and whether it is the
    // rule. `decided` is the instance's key, and so ends with a hash of `is_outcome`.
    int64_t *decided;
    bool *is_outcome;
    check_argument *arguments; // some that say so
    tile_module *signature_owner;
    pool memory; // for `described`

    pthread_mutex_t compiling; // so that threads which need one variant make it once
    _Atomic(jit_variant *) variants;
    _Atomic(ir_kernel *) interpreted; // with a compilation of its own
    _Atomic(struct tuned_class *) tuned;
    pool tuning_memory; // for those, under the module's lock

    // The table's own.
    _Atomic(jit_instance *) next; // in its bucket
    _Atomic(uint64_t) hash;
    jit_instance *later; // in the queue, or among the spares
    atomic_uint uses;
    unsigned uses_when_queued;
};

static inline jit_module *jit_module_of(const tile_kernel *kernel)
{
    return (jit_module *)kernel->module;
}

// NULL if the kernel has no signature yet.
static inline jit_instance *jit_instance_of(const tile_kernel *kernel)
{
    return kernel->signature ? (jit_instance *)kernel : NULL;
}

// The kernel itself, or the one that it is an instance of.
static inline jit_kernel *jit_generic_of(const tile_kernel *kernel)
{
    return kernel->signature ? jit_instance_of(kernel)->generic : (jit_kernel *)kernel;
}

// ---- module.c ----

tile_status jit_compile_source(parse_options source, const tile_compile_options *given,
                               tile_module **result);
// Whether the module is from source. If not, sets a message that `action` needs one.
tile_status jit_require_source(const tile_module *module, const char *action);

// ---- job.c ----

typedef struct {
    jit_module *module;
    compilation *context;
    tile_status status; // for a failure that has set its own message instead of reporting an error
    bool keeps_context; // set by work that will free it itself
} jit_job;

// Runs `work` in a compilation of its own, and then delivers its diagnostics.
tile_status jit_run(jit_module *module, bool (*work)(jit_job *job, void *data), void *data);
// While it is set, the jobs of this thread call no handler.
void jit_set_quiet(bool quiet);
// Hands over the diagnostics of a compilation, and for a failure sets the message.
tile_status jit_conclude(jit_module *module, compilation *context, bool succeeded);
// Gives one of them to a handler.
void jit_deliver(compilation *context, int index, bool colour, tile_diagnostic_handler *handler,
                 void *user);
// For a handler: all of what it was given, with spans and notes.
const diagnostic *jit_diagnostic_of(const tile_diagnostic *delivered);

// ---- kernel.c ----

// A kernel as the source has it, but for those of `defines` that it knows.
tile_status jit_kernel_new(jit_module *module, int index, const tile_define *defines, int count,
                           jit_kernel **kernel);
// With its specialisations.
void jit_kernel_free(jit_kernel *kernel);
tile_status jit_specialize(tile_kernel *kernel, const tile_define *defines, int count,
                           tile_kernel **specialized);
// Whether a define so named means anything to the kernel.
bool jit_kernel_knows(const kernel_outline *outline, const char *name);
void jit_hash_kernel(hasher *hash, const jit_kernel *kernel);

// ---- instance.c ----

// What `decided` holds for a parameter that is fixed, or that no argument tells.
#define UNDECIDED INT64_MIN

tile_status jit_instantiate(tile_kernel *kernel, binding *bound, tile_kernel **result);
// The next three take a kernel that is generic or not.
check_options jit_check_options(arena *memory, const tile_kernel *kernel);
// The checker's IR, with the kernel's hints. NULL after reporting an error.
ir_kernel *jit_check(const jit_job *job, const tile_kernel *kernel);
ir_kernel *jit_check_with(const jit_job *job, const tile_kernel *kernel,
                          const check_options *options);

// ---- variant.c ----

void jit_free_variant(jit_variant *variant);
tile_status jit_find_variant(tile_kernel *kernel, const binding *bound,
                             const tile_device_info *device, int most_cluster,
                             kernel_variant **variant);
// As analysis/integers.h takes them.
int64_t *jit_integer_values(arena *memory, const binding *bound);
// What the JIT compiles for on a device.
tile_status jit_target_for(const jit_module *module, const tile_device_info *device,
                           gpu_target *target);
// The back end, with the module's linked code and flags added to `options`.
bool jit_compile_entry(jit_job *job, const ir_kernel *kernel, backend_options options,
                       backend_result *result);

// ---- link.c ----

bool jit_read_link(compilation *context, const char *path, link_input *input);
// Gives `options` the module's linked code for its target, if the kernel calls any.
bool jit_add_links(jit_job *job, const ir_kernel *kernel, backend_options *options);
void jit_free_links(jit_module *module);

#endif
