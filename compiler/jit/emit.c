// tile_emit: compiling ahead of time, and the text of each stage.
#include "compiler/jit/emit.h"

#include "compiler/analysis/integers.h"
#include "compiler/ir/text.h"
#include "compiler/jit/jit.h"
#include "compiler/tune/winner.h"
#include "runtime/facts.h"
#include "runtime/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    tile_emit_options options;
    gpu_target target;
    const launch_facts *measured; // for one launch's entry; NULL for a file's
    binding bound;                // of that launch
    tile_arg *args;               // that it refers to
    const char *winner;           // its label, if a stored one replaces the kernel
    char *text;
} emit_request;

static backend_stage backend_stage_of(tile_stage stage)
{
    if (stage == TILE_STAGE_GPU_IR) {
        return BACKEND_GPU_IR;
    }
    return stage == TILE_STAGE_LLVM ? BACKEND_LLVM : BACKEND_PTX;
}

static const char *entries_of(const tile_emit_options *options)
{
    bool is_file = options->stage == TILE_STAGE_PTX || options->stage == TILE_STAGE_HEADER;
    const char *otherwise = is_file ? "default" : "usual";
    return options->entries ? options->entries : otherwise;
}

static bool compile_kernel(jit_job *job, const emit_request *request, listed_instance instance,
                           compiled_kernel *compiled)
{
    const ir_kernel *kernel = instance.kernel;
    arena *memory = &job->context->memory;
    backend_options options = {
        .target = &request->target,
        .symbol = instance.symbol,
        .stage = backend_stage_of(request->options.stage),
        .after = request->options.after,
    };
    if (!request->measured) {
        return entries_compile(job, kernel, options, entries_of(&request->options), compiled);
    }
    const int64_t *values = jit_integer_values(memory, &request->bound);
    launch_numbers numbers = bound_numbers(&request->bound);
    options.has_premises = true;
    options.launch = &numbers;
    options.facts = *request->measured;
    options.facts.integers = integers_choose(kernel, options.facts.arrays, values).facts;
    *compiled = (compiled_kernel){.signature = kernel->signature,
                                  .entries = ARENA_NEW(memory, backend_result, 1),
                                  .entry_count = 1};
    return jit_compile_entry(job, kernel, options, compiled->entries);
}

static void free_loaded(void *module)
{
    tile_module_free(module);
}

// The source's name, without its folder and suffix.
static const char *default_prefix(const jit_job *job)
{
    const char *path = job->context->files[0]->name;
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    return *name == '<' ? "kernels" : arena_string(&job->context->memory, name, strcspn(name, "."));
}

// Of the runtime's own names, just one has the form PREFIX_launch_KERNEL.
static bool check_prefix(jit_job *job, const emitted_file *file, const char *prefix)
{
    for (int i = 0; i < file->kernel_count && strcmp(prefix, "tile") == 0; i++) {
        if (strcmp(file->kernels[i].signature->name, "options") == 0) {
            report_error(job->context, (source_span){0},
                         "the header would define `tile_launch_options`, as <tile/runtime.h> does");
            report_help(job->context, "give another --prefix");
            return false;
        }
    }
    return true;
}

static bool write_file(jit_job *job, const emit_request *request, emitted_file *file,
                       text_buffer *out)
{
    file->ptx = ptx_file_write(out->memory, file->target, file->kernels, file->kernel_count);
    if (request->options.stage == TILE_STAGE_PTX) {
        text_append(out, file->ptx, strlen(file->ptx));
        return true;
    }
    job->status = tile_module_load(file->ptx, strlen(file->ptx), &file->loaded);
    if (job->status) {
        return false;
    }
    arena_defer(out->memory, free_loaded, file->loaded);
    if (request->options.stage == TILE_STAGE_STATS) {
        if (!statistics_write(job->context, out, file)) {
            return false;
        }
        if (request->winner) {
            text_printf(out, WINNER_LINE, request->winner);
        }
    } else {
        const char *prefix =
            request->options.prefix ? request->options.prefix : default_prefix(job);
        if (!check_prefix(job, file, prefix)) {
            return false;
        }
        header_write(out, file, prefix);
    }
    return true;
}

static bool write_kernels(jit_job *job, const emit_request *request, text_buffer *out)
{
    const tile_emit_options *options = &request->options;
    tile_kernel *const *kernels = options->kernel ? &options->kernel : job->module->base.kernels;
    int count = options->kernel ? 1 : job->module->base.kernel_count;
    if (!count) {
        report_error(job->context, (source_span){0}, "%s has no kernel",
                     job->context->files[0]->name);
        return false;
    }
    job->status = instances_check(kernels, count, options);
    instance_list checked = {0};
    for (int i = 0; i < count && !job->status; i++) {
        instances_add(job, kernels[i], options, &checked);
    }
    count = checked.count;
    if (!job->status && !job->context->error_count && options->entries) {
        job->status = entries_check(&checked, options->entries);
    }
    if (job->status) {
        return false;
    }
    bool is_file =
        options->stage != TILE_STAGE_IR && backend_stage_of(options->stage) == BACKEND_PTX;
    compiled_kernel *compiled = ARENA_NEW(out->memory, compiled_kernel, count);
    for (int i = 0; i < count && !job->context->error_count; i++) {
        text_printf(out, "%s", i && !is_file ? "\n" : "");
        if (options->stage == TILE_STAGE_IR) {
            ir_print(out, checked.items[i].kernel, NULL);
        } else if (!compile_kernel(job, request, checked.items[i], &compiled[i])) {
            return false;
        } else if (!is_file) {
            text_printf(out, "%s", compiled[i].entries[0].text);
        }
    }
    emitted_file file = {.target = &request->target, .kernels = compiled, .kernel_count = count};
    return !job->context->error_count && (!is_file || write_file(job, request, &file, out));
}

static bool emit_text(jit_job *job, void *data)
{
    emit_request *request = data;
    text_buffer out = {.memory = &job->context->memory};
    if (request->options.stage == TILE_STAGE_AST) {
        ast_print(&out, job->module->program);
    } else if (!write_kernels(job, request, &out)) {
        return false;
    }
    request->text = strdup(text_string(&out));
    job->status = request->text ? TILE_OK : FAIL_MEMORY();
    return !job->status;
}

// A file must suit every GPU of its architecture; one launch's entry is for the device at hand.
static gpu_target choose_target(const jit_module *module, const tile_emit_options *options)
{
    bool needs_target = options->stage != TILE_STAGE_AST && options->stage != TILE_STAGE_IR;
    const tile_device_info *device = NULL;
    if (needs_target && (!module->arch || options->args)) {
        tile_device_peek(TILE_CURRENT_DEVICE, &device);
    }
    gpu_target target;
    if (device && options->args && jit_target_for(module, device, &target) == TILE_OK) {
        return target;
    }
    if (module->arch) {
        return *module->arch;
    }
    const gpu_target *best = device ? gpu_target_for_capability(device->capability) : NULL;
    target = best ? *best : *gpu_target_at(0);
    if (best) {
        // A GPU with no row of its own may have less than the one whose code it takes.
        if (device->shared_bytes < target.shared_bytes) {
            target.shared_bytes = device->shared_bytes;
        }
        gpu_target_fit_driver(&target, device->driver_version, true);
    }
    return target;
}

static void apply_winner(emit_request *request, const tile_arg *args, int count, bool gives_grid)
{
    tile_emit_options *options = &request->options;
    const tile_device_info *device = NULL;
    if (!gives_grid) {
        tile_device_peek(TILE_CURRENT_DEVICE, &device);
    }
    stored_winner winner = tile_internal_find_winner(options->kernel, args, count, device);
    options->kernel = winner.instance ? winner.instance : options->kernel;
    request->winner = winner.label;
}

// Arrays that are left out, or have no address, are taken to be fresh: aligned and apart.
static tile_status measure_launch(emit_request *request, launch_facts *facts)
{
    tile_emit_options *options = &request->options;
    tile_launch_options launch;
    TRY(options_copy(&launch, sizeof launch, options->launch));
    const tile_signature *signature = tile_kernel_signature(options->kernel);
    tile_arg *args = request->args = calloc((size_t)signature->param_count + 1, sizeof *args);
    if (!args) {
        return FAIL_MEMORY();
    }
    binding *bound = &request->bound;
    tile_status status = tile_resolve(options->kernel, options->args, options->arg_count, args);
    if (!status) {
        apply_winner(request, args, signature->param_count, launch.grid_rank);
        status =
            kernel_arrange(options->kernel, args, signature->param_count, bound, &options->kernel);
    }
    if (!status) {
        kernel_keep(options->kernel);
        status = bind_values(bound, options->kernel->signature);
    }
    for (int i = 0; !status && i < signature->param_count; i++) {
        if (args[i].kind == TILE_ARG_ARRAY && !args[i].value.data) {
            bound->ranges[i] = (byte_range){0};
        }
    }
    if (!status) {
        facts_measure(bound, facts);
        const kernel_signature *own = bound->signature;
        for (int axis = 0; axis < 3; axis++) {
            bound->grid[axis] = axis < launch.grid_rank ? launch.grid[axis] : 1;
            if (!launch.grid_rank && axis < own->grid_rank) {
                bound->grid[axis] = (int64_t)bound->values[own->grid[axis]];
            }
        }
    }
    return status;
}

// Whichever of the two stages was named, the IR after a pass comes from the back end.
static tile_status choose_pass(tile_emit_options *options)
{
    if (options->stage != TILE_STAGE_IR && options->stage != TILE_STAGE_GPU_IR) {
        return FAIL(TILE_ERROR_USAGE, "only the stages ir and gpu-ir can be shown after a pass");
    }
    options->stage = TILE_STAGE_GPU_IR;
    char names[1024] = "";
    for (int i = 0; backend_pass_name(i); i++) {
        if (strcmp(options->after, backend_pass_name(i)) == 0) {
            return TILE_OK;
        }
        size_t length = strlen(names);
        snprintf(names + length, sizeof names - length, "%s%s", i ? ", " : "",
                 backend_pass_name(i));
    }
    return FAIL(TILE_ERROR_USAGE, "there is no pass `%s`; in order, they are %s", options->after,
                names);
}

tile_status tile_emit(tile_module *base, const tile_emit_options *given, char **text)
{
    if (!text) {
        return FAIL(TILE_ERROR_USAGE, "tile_emit: `text` is NULL");
    }
    *text = NULL;
    emit_request request = {0};
    tile_emit_options *options = &request.options;
    TRY(jit_require_source(base, "emitting"));
    TRY(options_copy(options, sizeof *options, given));
    if ((unsigned)options->stage > TILE_STAGE_STATS) {
        return FAIL(TILE_ERROR_USAGE, "tile_emit: %u is no stage", options->stage);
    }
    TRY(options->after ? choose_pass(options) : TILE_OK);
    if (options->kernel && options->kernel->module != base) {
        return FAIL(TILE_ERROR_USAGE, "tile_emit: the kernel belongs to another module");
    }
    array_facts arrays[MAX_PARAMS];
    launch_facts facts = {.arrays = arrays};
    if (options->args && options->entries) {
        return FAIL(TILE_ERROR_USAGE, "the arguments decide the entry, so `entries` cannot");
    }
    if (options->args && options->instance_count) {
        return FAIL(TILE_ERROR_USAGE, "the arguments decide the instance, so `instances` cannot");
    }
    tile_status status = TILE_OK;
    if (options->args) {
        TRY(options->kernel ? TILE_OK : tile_module_find_kernel(base, NULL, &options->kernel));
        status = measure_launch(&request, &facts);
        request.measured = &facts;
    }
    request.target = choose_target((jit_module *)base, options);
    status = status ? status : jit_run((jit_module *)base, emit_text, &request);
    free(request.args);
    if (status) {
        free(request.text);
        return status;
    }
    *text = request.text;
    return TILE_OK;
}

void tile_text_free(char *text)
{
    free(text);
}
