// Makes a kernel's plan.
#include "compiler/gpu/passes.h"

static int count_arrays(const kernel_signature *signature)
{
    int count = 0;
    for (int i = 0; i < signature->param_count; i++) {
        count += signature->params[i].kind != PARAM_SCALAR;
    }
    return count;
}

static gpu_choices all_choices(const ir_kernel *kernel, const backend_options *options)
{
    const gpu_target *target = options->target;
    bool rings = !options->for_size;
    return (gpu_choices){.warps = kernel->warps_hint,
                         .stages = kernel->stages_hint,
                         .staging = true,
                         .rings = rings,
                         .roles = rings && target->has_tma && target->has_transactions,
                         .padding = true};
}

static gpu_plan *plan_new(const ir_kernel *kernel, const backend_options *options)
{
    arena *memory = &kernel->context->memory;
    const kernel_signature *signature = kernel->signature;
    gpu_plan *plan = ARENA_NEW(memory, gpu_plan, 1);
    *plan = (gpu_plan){.memory = memory,
                       .options = options,
                       .choices = all_choices(kernel, options),
                       .grid_axes = {0, 1, 2}};
    plan->kernel = ir_kernel_clone(kernel);
    plan->entry.symbol = options->symbol;
    plan->entry.facts.arrays = ARENA_NEW(memory, array_facts, signature->param_count);
    plan->entry.facts.disjoint = options->facts.disjoint && count_arrays(signature) > 1;

    ir_region *body = plan->kernel->body;
    if (!body->last || body->last->op != IR_YIELD) {
        ir_builder end = {plan->kernel, body, NULL, kernel->span};
        ir_build(&end, IR_YIELD, NULL, 0);
    }
    return plan;
}

gpu_plan *gpu_plan_kernel(const ir_kernel *kernel, const backend_options *options)
{
    int errors = kernel->context->error_count;
    gpu_plan *plan = plan_new(kernel, options);
    gpu_run_passes(plan);
    if (kernel->context->error_count > errors) {
        return NULL;
    }
    if (plan->refusal.message) {
        gpu_report_refusal(kernel->context, &plan->refusal);
        const gpu_target *target = options->target;
        if (plan->refusal.lacks_shared && target->linked_bytes) {
            report_note(kernel->context, (source_span){0},
                        "the linked code takes the other %d of its %d bytes", target->linked_bytes,
                        target->shared_bytes);
        }
        return NULL;
    }
    gpu_find_shortfalls(plan);
    return plan;
}

void gpu_report_refusal(compilation *context, const gpu_refusal *refusal)
{
    report_error(context, refusal->span, "%s", refusal->message);
    if (refusal->note) {
        report_note(context, (source_span){0}, "%s", refusal->note);
    }
    report_help(context, "%s", refusal->help);
}
