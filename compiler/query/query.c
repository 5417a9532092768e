// Reads a request, and takes the source as far through the compiler as it can go.
#include "compiler/query/query.h"

#include "compiler/jit/jit.h"
#include "compiler/query/answer.h"

#include <string.h>
#include <unistd.h>

// What stands in for a parameter that only a launch's arrays would decide.
#define SAMPLE_TYPE "f32"
#define SAMPLE_EXTENT "128"

typedef struct {
    const char *next, *end; // in the request
    FILE *out;
    tile_status status;

    unsaved_file *files;
    const char **folders, **links;
    check_definition *definitions;
    int file_count, folder_count, link_count, definition_count;
    const char *arch;
    bool wants_statistics;
} query;

static const char *take_field(query *q)
{
    const char *field = q->next;
    const char *zero = memchr(field, 0, (size_t)(q->end - field));
    if (!zero) {
        q->status = FAIL(TILE_ERROR_USAGE, "the query is cut short");
        return "";
    }
    q->next = zero + 1;
    return field;
}

static void read_item(query *q, arena *memory)
{
    const char *word = take_field(q);
    if (strcmp(word, "text") == 0) {
        unsaved_file file = {.path = take_field(q)};
        file.text = take_field(q);
        ARENA_PUSH(memory, q->files, q->file_count, file);
    } else if (strcmp(word, "include") == 0) {
        ARENA_PUSH(memory, q->folders, q->folder_count, take_field(q));
    } else if (strcmp(word, "define") == 0) {
        check_definition definition = {.name = take_field(q)};
        definition.value = take_field(q);
        ARENA_PUSH(memory, q->definitions, q->definition_count, definition);
    } else if (strcmp(word, "link") == 0) {
        ARENA_PUSH(memory, q->links, q->link_count, take_field(q));
    } else if (strcmp(word, "arch") == 0) {
        q->arch = take_field(q);
    } else if (strcmp(word, "statistics") == 0) {
        q->wants_statistics = true;
    } else if (!q->status) {
        q->status = FAIL(TILE_ERROR_USAGE, "a query has no field `%.40s`", word);
    }
}

static parse_options source_of(const query *q)
{
    const unsaved_file *first = q->files;
    // By its path if it has been saved, so that an import of it is seen to be a cycle.
    bool is_saved = access(first->path, F_OK) == 0;
    return (parse_options){.path = first->path,
                           .text = is_saved ? NULL : first->text,
                           .size = strlen(first->text),
                           .include_folders = q->folders,
                           .include_folder_count = q->folder_count,
                           .unsaved = q->files,
                           .unsaved_count = q->file_count};
}

// Says which parameters lack a value, so that an error need not be the kernel's fault; or gives "".
static const char *sample_constants(arena *memory, const query *q, const kernel_outline *kernel,
                                    check_options *options)
{
    check_definition *all =
        ARENA_NEW(memory, check_definition, q->definition_count + kernel->declared_count);
    *options = (check_options){.definitions = all, .samples_rules = true};
    for (int i = 0; i < q->definition_count; i++) {
        all[options->definition_count++] = q->definitions[i];
    }
    text_buffer guesses = {.memory = memory};
    for (int i = 0; i < kernel->declared_count; i++) {
        const outline_constant *constant = &kernel->constants[i];
        bool is_known = constant->default_text;
        for (int j = 0; j < q->definition_count; j++) {
            is_known |= strcmp(q->definitions[j].name, constant->name) == 0;
        }
        if (is_known) {
            continue;
        }
        const char *sample = "unknown";
        if (constant->source_count) {
            sample = constant->sources->axis < 0 ? SAMPLE_TYPE : SAMPLE_EXTENT;
            all[options->definition_count++] = (check_definition){constant->name, sample};
        }
        text_printf(&guesses, "%s`%s` is %s", guesses.length ? ", " : "", constant->name, sample);
    }
    return text_string(&guesses);
}

// NULL after an error.
static const ir_kernel *check_sample(compilation *context, const query *q,
                                     const kernel_outline *kernel)
{
    check_options options;
    const char *guesses = sample_constants(&context->memory, q, kernel, &options);
    int first = context->diagnostic_count;
    const ir_kernel *checked = check_kernel(context, kernel, &options);
    for (int i = first; *guesses && i < context->diagnostic_count; i++) {
        diagnostic *message = &context->diagnostics[i];
        diagnostic_note note = {.is_help = true};
        note.text =
            arena_printf(&context->memory, "here %s; the setting `defines` gives values", guesses);
        ARENA_PUSH(&context->memory, message->notes, message->note_count, note);
        message->is_error = false;
    }
    return checked;
}

// The checker's warnings have been given already. An error past the checker is only a warning,
// since a launch may have another GPU, or code to link.
static void answer_error(const tile_diagnostic *delivered, void *out)
{
    if (delivered->severity == TILE_SEVERITY_ERROR) {
        diagnostic message = *jit_diagnostic_of(delivered);
        message.is_error = false;
        answer_message(out, &message);
    }
}

static void free_module(void *module)
{
    tile_module_free(module);
}

static void note_failure(query *q, tile_status status)
{
    q->status = status && status != TILE_ERROR_COMPILE ? status : q->status;
}

static tile_module *open_module(query *q, arena *memory)
{
    tile_compile_options options = {.size = sizeof options,
                                    .flags = TILE_COMPILE_NO_DISK_CACHE,
                                    .arch = q->arch,
                                    .include_dirs = q->folders,
                                    .include_dir_count = q->folder_count,
                                    .link_files = q->links,
                                    .link_file_count = q->link_count,
                                    .source_name = q->files->path,
                                    .on_diagnostic = answer_error,
                                    .user = q->out};
    tile_module *module = NULL;
    note_failure(q, jit_compile_source(source_of(q), &options, &module));
    arena_defer(memory, free_module, module);
    return module;
}

// Of the very instance that was checked.
static void answer_statistics(query *q, arena *memory, tile_module *module,
                              const ir_kernel *checked)
{
    const kernel_signature *signature = checked->signature;
    tile_define *defines = ARENA_NEW(memory, tile_define, signature->constant_count);
    for (int i = 0; i < signature->constant_count; i++) {
        defines[i] = (tile_define){signature->constants[i].name, signature->constants[i].value};
    }
    tile_emit_options options = {.size = sizeof options, .stage = TILE_STAGE_STATS};
    char *text = NULL;
    tile_status status = tile_module_find_kernel(module, signature->name, &options.kernel);
    if (!status) {
        status =
            jit_specialize(options.kernel, defines, signature->constant_count, &options.kernel);
    }
    note_failure(q, status ? status : tile_emit(module, &options, &text));
    if (text) {
        record_begin(q->out, "statistics", checked->span);
        record_text(q->out, "text", text);
        record_end(q->out);
    }
    tile_text_free(text);
}

static void answer_kernels(compilation *context, query *q, const ast_program *program)
{
    // After a syntax error, what was parsed still has types, but its errors would be echoes.
    bool is_whole = !context->error_count;
    int message_count = context->diagnostic_count;
    value_table *values = values_watch(context);
    int count = 0;
    const kernel_outline *kernels = check_outline(context, program, &count);
    values_watch_variables(values);
    const ir_kernel **checked = ARENA_NEW(&context->memory, const ir_kernel *, count);
    for (int i = 0; i < count && !kernels[i].is_imported; i++) {
        checked[i] = check_sample(context, q, &kernels[i]);
    }
    for (int i = 0; i < (is_whole ? context->diagnostic_count : message_count); i++) {
        answer_message(q->out, &context->diagnostics[i]);
    }
    answer_values(q->out, values);
    tile_module *module =
        q->wants_statistics && is_whole && count ? open_module(q, &context->memory) : NULL;
    for (int i = 0; module && i < count; i++) {
        if (checked[i]) {
            answer_statistics(q, &context->memory, module, checked[i]);
        }
    }
}

static bool answer_query(compilation *context, void *data)
{
    query *q = data;
    while (q->next < q->end && !q->status) {
        read_item(q, &context->memory);
    }
    if (q->status || !q->file_count) {
        q->status = q->status ? q->status : FAIL(TILE_ERROR_USAGE, "the query has no text");
        return true;
    }
    parse_options source = source_of(q);
    const ast_program *program = parse_what_is_sound(context, &source);
    answer_predefined(q->out);
    for (int i = 0; i < program->module_count; i++) {
        answer_file(q->out, program->modules[i]);
        answer_names(q->out, &context->memory, program, program->modules[i]);
    }
    answer_kernels(context, q, program);
    return true;
}

tile_status tile_internal_query(const char *request, size_t size, FILE *answer)
{
    compilation *context = compilation_new();
    query q = {request, request + size, answer, .status = TILE_OK};
    bool had_memory = context && compilation_run(context, answer_query, &q);
    compilation_free(context);
    return had_memory ? q.status : FAIL_MEMORY();
}
