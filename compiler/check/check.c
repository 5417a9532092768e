// The checker's entry points for one kernel, and for all of them.
#include "compiler/check/checker.h"

#include <string.h>

void checker_start(checker *check, compilation *context, const program_scope *scope)
{
    *check = (checker){context, &context->memory, scope, .errors_before = context->error_count};
    check->bytes_before = context->memory.bytes;
    check->signature = ARENA_NEW(check->memory, kernel_signature, 1);
    emit_start(check);
}

static void enter_kernel(checker *check, frame *own, compilation *context,
                         const kernel_outline *kernel)
{
    checker_start(check, context, kernel->scope);
    kernel_signature *signature = check->signature;
    signature->name = kernel->name;
    for (int i = 0; i < kernel->extent_count; i++) {
        ARENA_PUSH(check->memory, signature->extent_names, signature->extent_count,
                   kernel->extent_names[i]);
    }
    check->outline = kernel;
    check->aside = ARENA_NEW(check->memory, ir_region, 1);
    check->kernel->span = kernel->span;
    focus(check, kernel->span);
    frame_enter(check, own, kernel->item, (source_span){0});
}

static void warn_of_results(checker *check, const kernel_outline *kernel)
{
    int index = ast_count(kernel->item->params);
    for (const ast_node *node = kernel->item->results; node; node = node->next, index++) {
        const char *name = node->name->text;
        if (node->third || check->uses[index] & USE_WRITTEN) {
            continue;
        }
        if (check->uses[index]) {
            warn(check, node->span, "result `%s` is only accumulated into, with no starting value",
                 name);
            report_help(check->context, "each launch fills it first if it has one: `%s: ... = 0`",
                        name);
        } else {
            warn(check, node->span, "result `%s` is never written", name);
        }
    }
}

static ir_kernel *instantiate(compilation *context, const kernel_outline *kernel,
                              const check_options *options, bool with_body, bool *needs_body)
{
    checker check;
    frame own;
    carried_forms known = {0};
    int64_t steps = 0;
    do {
        enter_kernel(&check, &own, context, kernel);
        check.carried = (carried_forms){known.forms, known.count, .next = 0};
        check.steps = steps;
        if (!options->outcome_count) {
            rule_mode with_none = options->samples_rules ? RULES_SAMPLED : RULES_CLOSED;
            check.rules = with_body ? with_none : RULES_OPEN;
        }
        bind_constants(&check, kernel, options, false);
        if (check.rules != RULES_OPEN || !check.pending_rule_count) {
            apply_attributes(&check, kernel);
        }
        if (bind_signature(&check, kernel) && with_body) {
            check.watches = options->watches;
            check_block(&check, kernel->item->body);
            spend(&check, 0);
        }
        known = check.carried;
        steps = check.steps;
    } while (known.has_grown && !has_failed(&check));
    if (!has_failed(&check)) {
        int count = check.signature->requirement_count;
        settle_covers(&check);
        *needs_body = check.signature->requirement_count < count;
    }
    if (with_body && !has_failed(&check)) {
        warn_of_results(&check, kernel);
        make_indices_exact(&check);
        explain_assertions(&check);
        emit_finish(&check);
        find_footprints(&check);
    }
    frame_leave(&check);
    return has_failed(&check) ? NULL : check.kernel;
}

ir_kernel *check_kernel(compilation *context, const kernel_outline *kernel,
                        const check_options *options)
{
    bool unused = false;
    return instantiate(context, kernel, options, true, &unused);
}

const kernel_signature *check_signature(compilation *context, const kernel_outline *kernel,
                                        const check_options *options)
{
    bool needs_body = false;
    const ir_kernel *instance = instantiate(context, kernel, options, false, &needs_body);
    if (needs_body) {
        // What is wrong with the body is told when a launch needs that.
        compilation before = *context;
        const ir_kernel *whole = check_kernel(context, kernel, options);
        instance = whole ? whole : instance;
        context->error_count = before.error_count;
        context->diagnostic_count = before.diagnostic_count;
        context->omitted_count = before.omitted_count;
    }
    return instance ? instance->signature : NULL;
}

const tune_candidate *check_tune_candidates(compilation *context, const kernel_outline *kernel,
                                            const check_options *options, int *count)
{
    checker check;
    frame own;
    enter_kernel(&check, &own, context, kernel);
    bind_constants(&check, kernel, options, true);
    *count = 0;
    const tune_candidate *candidates = list_candidates(&check, kernel, options, count);
    frame_leave(&check);
    *count = has_failed(&check) ? 0 : *count;
    return has_failed(&check) ? NULL : candidates;
}

static bool check_definition_name(compilation *context, const kernel_outline *kernels, int count,
                                  const char *name)
{
    suggestion nearest = {.wanted = name};
    bool is_run_time = false;
    for (const kernel_outline *kernel = kernels; kernel < kernels + count; kernel++) {
        for (int i = 0; i < kernel->constant_count; i++) {
            if (!strcmp(kernel->constants[i].name, name)) {
                return true;
            }
            suggestion_consider(&nearest, kernel->constants[i].name);
        }
        for (int i = 0; i < kernel->extent_count; i++) {
            is_run_time |= !strcmp(kernel->extent_names[i], name);
        }
    }
    report_error(context, (source_span){0}, "`%s` is not a compile-time parameter of %s", name,
                 count == 1 ? arena_printf(&context->memory, "`%s`", kernels->name) : "any kernel");
    if (is_run_time) {
        report_help(context, "it is a run-time extent, which each launch gives");
    } else if (nearest.best) {
        report_help(context, "did you mean `%s`?", nearest.best);
    }
    return false;
}

bool check_definitions(compilation *context, const kernel_outline *kernels, int count,
                       const check_options *options)
{
    bool is_sound = true;
    for (int i = 0; i < options->definition_count; i++) {
        is_sound &= check_definition_name(context, kernels, count, options->definitions[i].name);
    }
    return is_sound;
}
