// Running one piece of compiling, and passing on what it has to say.
#include "compiler/jit/jit.h"

#include <string.h>

struct seen_warning {
    struct seen_warning *next;
    uint32_t position;
    const char *text;
};

static _Thread_local bool is_quiet;

void jit_set_quiet(bool quiet)
{
    is_quiet = quiet;
}

// Each instance and variant checks the kernel anew, and would repeat its warnings.
static bool is_new_warning(jit_module *module, const diagnostic *warning)
{
    pthread_mutex_lock(&module->lock);
    const struct seen_warning *seen = module->seen_warnings;
    while (seen &&
           (seen->position != warning->span.start || strcmp(seen->text, warning->text) != 0)) {
        seen = seen->next;
    }
    struct seen_warning *added = seen ? NULL : POOL_NEW(&module->memory, struct seen_warning, 1);
    if (added) {
        *added = (struct seen_warning){module->seen_warnings, warning->span.start,
                                       pool_printf(&module->memory, "%s", warning->text)};
        module->seen_warnings = added;
    }
    pthread_mutex_unlock(&module->lock);
    return !seen;
}

typedef struct {
    tile_diagnostic shown;
    const diagnostic *whole;
} delivery;

const diagnostic *jit_diagnostic_of(const tile_diagnostic *delivered)
{
    return ((const delivery *)delivered)->whole;
}

void jit_deliver(compilation *context, int index, bool colour, tile_diagnostic_handler *handler,
                 void *user)
{
    compilation one = {
        .files = context->files,
        .file_count = context->file_count,
        .diagnostics = &context->diagnostics[index],
        .diagnostic_count = 1,
        .omitted_count = index == context->diagnostic_count - 1 ? context->omitted_count : 0,
    };
    source_place place = source_locate(&one, one.diagnostics->span);
    tile_severity lesser = one.diagnostics->is_remark ? TILE_SEVERITY_NOTE : TILE_SEVERITY_WARNING;
    tile_diagnostic shown = {
        .severity = one.diagnostics->is_error ? TILE_SEVERITY_ERROR : lesser,
        .file = place.file,
        .line = place.line,
        .column = place.column,
        .message = one.diagnostics->text,
        .text = diagnostics_render(&one, 0, colour),
    };
    delivery delivered = {shown, one.diagnostics};
    handler(&delivered.shown, user);
    arena_free(&one.memory);
}

tile_status jit_conclude(jit_module *module, compilation *context, bool succeeded)
{
    bool colour = module->flags & TILE_COMPILE_COLOR;
    for (int i = 0; module->on_diagnostic && !is_quiet && i < context->diagnostic_count; i++) {
        const diagnostic *message = &context->diagnostics[i];
        if (message->is_error || is_new_warning(module, message)) {
            jit_deliver(context, i, colour, module->on_diagnostic, module->user);
        }
    }
    if (succeeded && !context->error_count) {
        return TILE_OK;
    }
    const char *text = diagnostics_render(context, 0, colour);
    if (context->out_of_memory) {
        return FAIL_MEMORY();
    }
    size_t length = strlen(text);
    return FAIL(TILE_ERROR_COMPILE, "%.*s", (int)(length ? length - 1 : 0), text);
}

typedef struct {
    jit_job job;
    bool (*work)(jit_job *, void *);
    void *data;
} job_request;

static bool start_job(compilation *context, void *data)
{
    job_request *request = data;
    jit_job *job = &request->job;
    // The program is only read, so all that a job needs of it is that its spans mean the same.
    const compilation *parsed = job->module->parsed;
    for (int i = 0; i < parsed->file_count; i++) {
        ARENA_PUSH(&context->memory, context->files, context->file_count, parsed->files[i]);
    }
    return request->work(job, request->data);
}

tile_status jit_run(jit_module *module, bool (*work)(jit_job *job, void *data), void *data)
{
    compilation *context = compilation_new();
    if (!context) {
        return FAIL_MEMORY();
    }
    job_request request = {{.module = module, .context = context}, work, data};
    bool succeeded = compilation_run(context, start_job, &request);
    tile_status status =
        request.job.status ? request.job.status : jit_conclude(module, context, succeeded);
    if (status || !request.job.keeps_context) {
        compilation_free(context);
    }
    return status;
}
