// Making a module from source.
#include "compiler/jit/jit.h"

#include "compiler/jit/cache.h"
#include "compiler/tune/first_use.h"
#include "runtime/file.h"
#include "runtime/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void free_module(tile_module *base)
{
    jit_module *module = (jit_module *)base;
    table_free(&module->instances);
    for (int i = 0; i < base->kernel_count; i++) {
        jit_kernel_free((jit_kernel *)base->kernels[i]);
    }
    jit_free_links(module);
    pool_free(&module->memory);
    pool_free(&module->winner_memory);
    compilation_free(module->parsed);
    pthread_mutex_destroy(&module->lock);
    pthread_mutex_destroy(&module->link_lock);
    pthread_mutex_destroy(&module->tuning_lock);
    free(module);
}

static const module_operations source_operations = {
    .specialize = jit_specialize,
    .instantiate = jit_instantiate,
    .find_tuned = jit_find_tuned,
    .tune_first = jit_tune_first,
    .find_variant = jit_find_variant,
    .free = free_module,
};

tile_status jit_require_source(const tile_module *module, const char *action)
{
    if (!module) {
        return FAIL(TILE_ERROR_USAGE, "%s needs a module or kernel, and got NULL", action);
    }
    if (module->operations != &source_operations) {
        return FAIL(TILE_ERROR_UNSUPPORTED, "%s needs Tile source, and this is PTX", action);
    }
    return TILE_OK;
}

typedef struct {
    jit_module *module;
    const tile_compile_options *options;
    parse_options source;
    int kernel_count;
} module_request;

static bool check_defines(compilation *context, const module_request *request)
{
    const kernel_outline *outlines = request->module->outlines;
    for (int i = 0; i < request->options->define_count; i++) {
        const tile_define *define = &request->options->defines[i];
        bool is_known = false;
        for (int j = 0; j < request->kernel_count; j++) {
            is_known |= jit_kernel_knows(&outlines[j], define->name);
        }
        check_definition definition = {define->name, define->value};
        check_options options = {.definitions = &definition, .definition_count = 1};
        if (!is_known) {
            check_definitions(context, outlines, request->kernel_count, &options);
        }
    }
    return !context->error_count;
}

static digest identify(const jit_module *module)
{
    hasher hash = hash_begin();
    hash_number(&hash, module->parsed->file_count);
    for (int i = 0; i < module->parsed->file_count; i++) {
        const source_file *file = module->parsed->files[i];
        hash_text(&hash, file->name);
        hash_field(&hash, file->text, file->size);
    }
    hash_number(&hash, module->link_count);
    for (int i = 0; i < module->link_count; i++) {
        hash_field(&hash, module->links[i].code.data, module->links[i].code.size);
    }
    hash_text(&hash, module->arch ? module->arch->name : NULL);
    hash_number(&hash, module->flags & TILE_COMPILE_LINE_INFO);
    return hash_end(&hash);
}

static bool read_program(compilation *context, void *data)
{
    module_request *request = data;
    jit_module *module = request->module;
    module->program = parse_program(context, &request->source);
    if (!module->program) {
        return false;
    }
    module->outlines = check_outline(context, module->program, &request->kernel_count);
    if (context->error_count || !check_defines(context, request)) {
        return false;
    }
    module->link_count = request->options->link_file_count;
    module->links = ARENA_NEW(&context->memory, link_input, module->link_count);
    for (int i = 0; i < module->link_count; i++) {
        jit_read_link(context, request->options->link_files[i], &module->links[i]);
    }
    for (int i = 0; i < request->kernel_count; i++) {
        if (module->outlines[i].param_count > MAX_PARAMS) {
            report_error(context, module->outlines[i].span,
                         "a kernel may have at most %d parameters", MAX_PARAMS);
        }
    }
    module->base.kernels = ARENA_NEW(&context->memory, tile_kernel *, request->kernel_count);
    return !context->error_count;
}

static tile_status find_arch(const char *name, const gpu_target **target)
{
    *target = name ? gpu_target_named(name) : NULL;
    if (!name || *target) {
        return TILE_OK;
    }
    pool memory = {0};
    const char *list = "";
    for (int i = 0; gpu_target_at(i); i++) {
        list = pool_printf(&memory, "%s%s%s", list, i ? ", " : "", gpu_target_at(i)->name);
    }
    tile_internal_set_error("`%s` is not a known architecture; they are %s", name, list);
    pool_free(&memory);
    return TILE_ERROR_USAGE;
}

static bool is_list_of_texts(const char *const *texts, int count)
{
    bool is_valid = count == 0 || (count > 0 && texts);
    for (int i = 0; is_valid && i < count; i++) {
        is_valid = texts[i] != NULL;
    }
    return is_valid;
}

static tile_status check_lists(const tile_compile_options *options)
{
    bool is_valid = is_list_of_texts(options->include_dirs, options->include_dir_count) &&
                    is_list_of_texts(options->link_files, options->link_file_count) &&
                    (options->define_count == 0 || (options->define_count > 0 && options->defines));
    for (int i = 0; is_valid && i < options->define_count; i++) {
        is_valid = options->defines[i].name && options->defines[i].value;
    }
    return is_valid ? TILE_OK : FAIL(TILE_ERROR_USAGE, "a list in the options has a NULL");
}

static tile_status build_module(jit_module *module, parse_options source,
                                const tile_compile_options *options)
{
    TRY(check_lists(options));
    TRY(find_arch(options->arch, &module->arch));
    TRY(settings_read(&module->settings));
    module->settings.uses_disk &= !(options->flags & TILE_COMPILE_NO_DISK_CACHE);
    if (module->settings.uses_disk) {
        cache_catch_up();
    }
    module->flags = options->flags;
    module->base.tunes_first = options->flags & TILE_COMPILE_TUNE;
    module->on_diagnostic = options->on_diagnostic;
    module->user = options->user;
    module->parsed = compilation_new();
    if (!module->parsed) {
        return FAIL_MEMORY();
    }
    source.path = source.text ? options->source_name : source.path;
    source.include_folders = options->include_dirs;
    source.include_folder_count = options->include_dir_count;
    module_request request = {module, options, source, 0};
    bool succeeded = compilation_run(module->parsed, read_program, &request);
    TRY(jit_conclude(module, module->parsed, succeeded));
    module->identity = identify(module);
    for (int i = 0; i < request.kernel_count; i++) {
        jit_kernel *kernel = NULL;
        TRY(jit_kernel_new(module, i, options->defines, options->define_count, &kernel));
        module->base.kernels[module->base.kernel_count++] = &kernel->base;
        module->base.own_kernel_count += !module->outlines[i].is_imported;
    }
    return TILE_OK;
}

tile_status jit_compile_source(parse_options source, const tile_compile_options *given,
                               tile_module **result)
{
    if (!result || !(source.path || source.text)) {
        return FAIL(TILE_ERROR_USAGE, "compiling needs a source and a place for the module");
    }
    *result = NULL;
    tile_compile_options options;
    TRY(options_copy(&options, sizeof options, given));
    if (!source.text && access(source.path, R_OK) != 0) {
        return file_error("read", source.path, errno);
    }
    jit_module *module = calloc(1, sizeof *module);
    if (!module) {
        return FAIL_MEMORY();
    }
    module->base.operations = &source_operations;
    pthread_mutex_init(&module->lock, NULL);
    pthread_mutex_init(&module->link_lock, NULL);
    pthread_mutex_init(&module->tuning_lock, NULL);
    tile_status status = build_module(module, source, &options);
    if (status) {
        free_module(&module->base);
        return status;
    }
    *result = &module->base;
    return TILE_OK;
}

tile_status tile_compile_file(const char *path, const tile_compile_options *options,
                              tile_module **module)
{
    return jit_compile_source((parse_options){.path = path}, options, module);
}

tile_status tile_compile_bytes(const char *source, size_t size, const tile_compile_options *options,
                               tile_module **module)
{
    return jit_compile_source((parse_options){.text = source, .size = size}, options, module);
}

tile_status tile_compile(const char *source, const tile_compile_options *options,
                         tile_module **module)
{
    return tile_compile_bytes(source, source ? strlen(source) : 0, options, module);
}

static bool check_all(jit_job *job, void *data)
{
    (void)data;
    const tile_module *module = &job->module->base;
    for (int i = 0; i < module->kernel_count; i++) {
        check_options options = jit_check_options(&job->context->memory, module->kernels[i]);
        options.samples_rules = true;
        jit_check_with(job, module->kernels[i], &options);
    }
    return true;
}

tile_status tile_check(tile_module *module)
{
    TRY(jit_require_source(module, "checking"));
    if (!((jit_module *)module)->link_count || !module->kernel_count) {
        return jit_run((jit_module *)module, check_all, NULL);
    }
    // Only compiling a kernel shows whether the linked code suits it.
    char *ptx = NULL;
    tile_emit_options options = {.size = sizeof options, .entries = "usual"};
    tile_status status = tile_emit(module, &options, &ptx);
    tile_text_free(ptx);
    return status;
}
