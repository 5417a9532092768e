// Sets the choices that a kernel is planned with.
//
// Passes ask resources.h before they spend, and bend a hint where they read it, so one plan is
// enough for nearly every kernel. But which tiles must pass through shared memory to change their
// layout shows only once rings and staging have been granted, since those shape the layouts. If
// such buffers overflow it, the kernel is planned again with less.
#include "compiler/gpu/passes.h"

static gpu_choices all_choices(const backend_options *options, int warps, int stages)
{
    const gpu_target *target = options->target;
    bool rings = !options->for_size;
    return (gpu_choices){.warps = warps,
                         .stages = stages,
                         .cluster = true,
                         .staging = true,
                         .rings = rings,
                         .roles = rings && target->has_tma && target->has_transactions,
                         .padding = true};
}

// Takes the next thing out of the choices, and names all that is then lost. NULL if none is left.
static const char *give_up(gpu_choices *choices)
{
    if (choices->staging) {
        choices->staging = choices->cluster = false;
        return "staging for faster accesses";
    }
    if (choices->rings) {
        choices->rings = choices->roles = false;
        return "staging or pipelining";
    }
    // A hint gives way before tensor cores do.
    if (choices->padding && !choices->warps) {
        choices->padding = false;
        return "staging, pipelining or tensor cores";
    }
    return NULL;
}

static gpu_plan *plan_to_fit(const ir_kernel *kernel, const backend_options *options,
                             gpu_choices choices)
{
    gpu_plan *plan = gpu_plan_with(kernel, options, choices);
    for (const char *lost = NULL; plan->refusal.lacks_shared && (lost = give_up(&choices));) {
        const gpu_plan *refused = plan;
        plan = gpu_plan_with(kernel, options, choices);
        gpu_fall_short(plan, refused->refusal.span,
                       "there is no room for %s: %s; use smaller tiles, or fewer (each copy that "
                       "`@unroll` makes takes room)",
                       refused->entry.cluster > plan->entry.cluster ? "a cluster" : lost,
                       refused->refusal.message);
    }
    return plan;
}

gpu_plan *gpu_plan_kernel(const ir_kernel *kernel, const backend_options *options)
{
    int errors = kernel->context->error_count;
    gpu_plan *plan =
        plan_to_fit(kernel, options, all_choices(options, kernel->warps_hint, kernel->stages_hint));
    // Other warps have other layouts, so only this can promise that no hint makes a kernel fail.
    if (plan->refusal.message && plan->choices.warps) {
        gpu_refusal hinted = plan->refusal;
        plan = plan_to_fit(kernel, options, all_choices(options, 0, 0));
        gpu_fall_short(plan, hinted.span, "the hints are left out: with them, %s", hinted.message);
    }
    if (kernel->context->error_count > errors) {
        return NULL;
    }
    if (plan->refusal.message) {
        gpu_report_refusal(kernel->context, &plan->refusal);
        return NULL;
    }
    gpu_find_shortfalls(plan);
    return plan;
}
