// tile_interpret: the launcher's checks, and then the reference interpreter.
#include "compiler/interp/interp.h"
#include "compiler/jit/probe.h"
#include "runtime/options.h"
#include "runtime/sharing.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    jit_instance *instance;
    ir_kernel *kernel;
    tile_interpret_options options;
    jit_probe *probe;
    compilation findings; // shares the kernel's files, which other threads may be reading
    const interp_report *latest;
    assert_record failure; // the first
} interpretation;

static bool check_and_keep(jit_job *job, void *data)
{
    interpretation *run = data;
    const tile_kernel *instance = &run->instance->base;
    run->kernel =
        run->probe ? run->probe->make(run->probe, job, instance) : jit_check(job, instance);
    job->keeps_context = true;
    return run->kernel != NULL;
}

static tile_status find_kernel(interpretation *run)
{
    run->kernel = run->instance->interpreted;
    if (run->kernel) {
        return TILE_OK;
    }
    TRY(jit_run(jit_module_of(&run->instance->base), check_and_keep, run));
    ir_kernel *earlier = NULL;
    if (!atomic_compare_exchange_strong(&run->instance->interpreted, &earlier, run->kernel)) {
        compilation_free(run->kernel->context);
        run->kernel = earlier;
    }
    return TILE_OK;
}

static void on_print(void *user, const char *line)
{
    const interpretation *run = user;
    run->options.on_print(line, strlen(line), run->options.user);
}

static void on_watch(void *user, const ir_inst *inst, const int64_t *block, const scalar_bits *tile)
{
    const interpretation *run = user;
    run->probe->see(run->probe, inst, block, tile);
}

static bool should_stop(void *user)
{
    const interpretation *run = user;
    return run->options.should_stop(run->options.user);
}

static bool record_finding(compilation *context, void *data)
{
    const interp_report *report = ((const interpretation *)data)->latest;
    if (report->kind == INTERP_DEVICE_CODE || report->kind == INTERP_DEADLOCK) {
        report_error(context, report->span, "%s", report->message);
    } else {
        report_warning(context, report->span, "%s", report->message);
    }
    if (report->note) {
        report_note(context, report->note_span, "%s", report->note);
    }
    if (report->help) {
        report_help(context, "%s", report->help);
    }
    return true;
}

static void on_report(void *user, const interp_report *report)
{
    interpretation *run = user;
    if (report->kind != INTERP_ASSERT_FAILED) {
        run->latest = report;
        compilation_run(&run->findings, record_finding, run);
    } else if (!run->failure.failed) {
        run->failure = *report->failure;
    }
}

static tile_status conclude(interpretation *run, interp_status outcome)
{
    const jit_module *module = jit_module_of(&run->instance->base);
    bool colour = module->flags & TILE_COMPILE_COLOR;
    bool has_own = run->options.on_diagnostic != NULL;
    tile_diagnostic_handler *handler = has_own ? run->options.on_diagnostic : module->on_diagnostic;
    for (int i = 0; handler && i < run->findings.diagnostic_count; i++) {
        jit_deliver(&run->findings, i, colour, handler, has_own ? run->options.user : module->user);
    }
    if (outcome == INTERP_OUT_OF_MEMORY || run->findings.out_of_memory) {
        return FAIL_MEMORY();
    }
    if (outcome == INTERP_STOPPED && !run->findings.error_count) {
        return FAIL(TILE_ERROR_STOPPED, "%s was stopped", run->kernel->signature->name);
    }
    if (outcome == INTERP_STOPPED) {
        const char *text = diagnostics_render(&run->findings, 0, colour);
        return FAIL(TILE_ERROR_UNSUPPORTED, "%.*s", (int)strlen(text) - 1, text);
    }
    return run->failure.failed ? tile_internal_fail_assert(run->kernel->signature, &run->failure)
                               : TILE_OK;
}

static void describe_array(const tile_arg *array, int first_axis, interp_argument *described)
{
    size_t size = (size_t)array->rank * sizeof(int64_t);
    described->data = array->value.data;
    memcpy(described->shape + first_axis, array->shape, size);
    memcpy(described->strides + first_axis, array->strides, size);
}

// The items of lists follow the parameters. NULL if there is no memory.
static interp_argument *describe_arguments(const binding *bound)
{
    int count = bound->signature->param_count;
    interp_argument *arguments = calloc((size_t)count + bound->item_count + 1, sizeof *arguments);
    interp_argument *next = arguments ? arguments + count : NULL;
    for (int i = 0; arguments && i < count; i++) {
        const tile_arg *array = bound->args[i];
        if (bound->signature->params[i].kind == PARAM_SCALAR) {
            arguments[i].scalar = bound->scalars[i];
            continue;
        }
        describe_array(array, 0, &arguments[i]);
        arguments[i].items = array->kind == TILE_ARG_LIST ? next : NULL;
        for (int64_t k = 0; arguments[i].items && k < array->shape[0]; k++, next++) {
            next->shape[0] = array->shape[0];
            describe_array(&array->value.items[k], 1, next);
        }
    }
    return arguments;
}

static tile_status fill_results(const binding *bound)
{
    interp_argument *arguments = describe_arguments(bound);
    if (!arguments) {
        return FAIL_MEMORY();
    }
    interp_fill_results(bound->signature, arguments);
    free(arguments);
    return TILE_OK;
}

static tile_status run_bound(interpretation *run, const binding *bound)
{
    interp_argument *arguments = describe_arguments(bound);
    if (!arguments) {
        return FAIL_MEMORY();
    }
    interp_launch launch = {
        .arguments = arguments,
        .extents = bound->extents,
        .grid = {bound->grid[0], bound->grid[1], bound->grid[2]},
        .check = !(run->options.flags & TILE_INTERPRET_UNCHECKED),
        .has_all_memory = bound->unchecked != NULL,
        .print = run->options.on_print ? on_print : NULL,
        .report = on_report,
        .watch = on_watch,
        .should_stop = run->options.should_stop ? should_stop : NULL,
        .user = run,
    };
    run->findings.files = run->kernel->context->files;
    run->findings.file_count = run->kernel->context->file_count;
    tile_status status = conclude(run, interp_run(run->kernel, &launch));
    arena_free(&run->findings.memory);
    free(arguments);
    return status;
}

static tile_status check_and_run(interpretation *run, const binding *bound)
{
    TRY(sharing_check(bound, run->kernel->signature));
    return run_bound(run, bound);
}

static tile_status check_block(const int64_t *block, const int64_t *grid)
{
    for (int axis = 0; axis < 3; axis++) {
        if (block[axis] < 0 || block[axis] >= grid[axis]) {
            return FAIL(TILE_ERROR_USAGE,
                        "there is no block %" PRId64 " along axis %d, where the grid has %" PRId64,
                        block[axis], axis, grid[axis]);
        }
    }
    return TILE_OK;
}

static tile_status bind_and_run(interpretation *run, binding *bound)
{
    TRY(bind_values(bound, run->instance->base.signature));
    TRY(bind_launch(bound, run->options.grid_rank, run->options.grid));
    TRY(run->options.on_value ? check_block(run->options.block, bound->grid) : TILE_OK);
    if (bound->is_idle) {
        return fill_results(bound);
    }
    if (!run->probe) {
        TRY(find_kernel(run));
        return check_and_run(run, bound);
    }
    TRY(jit_run(jit_module_of(&run->instance->base), check_and_keep, run));
    tile_status status = check_and_run(run, bound);
    compilation_free(run->kernel->context);
    return status;
}

tile_status jit_interpret(tile_kernel *kernel, const tile_arg *args, int count,
                          const tile_interpret_options *options, jit_probe *probe)
{
    TRY(jit_require_source(kernel ? kernel->module : NULL, "the interpreter"));
    binding bound;
    tile_kernel *instance = NULL;
    TRY(kernel_arrange(kernel, args, count, &bound, &instance));
    interpretation run = {(jit_instance *)instance, .options = *options, .probe = probe};
    tile_status status = bind_and_run(&run, &bound);
    kernel_release(instance);
    return status;
}

tile_status tile_interpret(tile_kernel *kernel, const tile_arg *args, int count,
                           const tile_interpret_options *options)
{
    tile_interpret_options whole;
    TRY(options_copy(&whole, sizeof whole, options));
    return whole.on_value ? jit_watch(kernel, args, count, &whole)
                          : jit_interpret(kernel, args, count, &whole, NULL);
}
