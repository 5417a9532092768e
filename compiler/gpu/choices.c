// Gives up the choices with which no plan could be had: first the hint for warps, then wgmma or the
// padding that tensor cores need. Afterwards any one dot has room for its operands, if it ever
// could.
#include "compiler/gpu/passes.h"

// What the warps and the dots' instructions that follow from some choices rule out, if anything.
static gpu_refusal obstacle_to(const gpu_plan *plan, gpu_choices choices)
{
    gpu_plan sketch = {.memory = plan->memory,
                       .options = plan->options,
                       .choices = choices,
                       .kernel = plan->kernel};
    if (gpu_choose_warps(&sketch) && gpu_check_expanded_size(&sketch)) {
        gpu_plan_dots(&sketch);
        gpu_check_least_room(&sketch);
    }
    return sketch.refusal;
}

void gpu_settle_choices(gpu_plan *plan)
{
    gpu_choices *choices = &plan->choices;
    if (!choices->warps && !ir_contains(plan->kernel->body, IR_DOT)) {
        return;
    }
    gpu_refusal obstacle = obstacle_to(plan, *choices);
    if (obstacle.message && choices->warps) {
        gpu_fall_short(plan, obstacle.span, "the hint warps=%d is left out: with it, %s",
                       choices->warps, obstacle.message);
        choices->warps = 0;
        // These serve only wgmma, which the hint may have ruled out.
        gpu_swap_operands(plan);
        gpu_shorten_steps(plan);
        obstacle = obstacle_to(plan, *choices);
    }
    gpu_choices larger = *choices;
    larger.avoids_wgmma = true;
    larger.roles = false;
    if (obstacle.message && !obstacle.lacks_shared && !obstacle_to(plan, larger).message) {
        *choices = larger;
    }
    const gpu_choices dense = {.stages = choices->stages};
    if (obstacle.lacks_shared && !obstacle_to(plan, dense).message) {
        gpu_fall_short(plan, obstacle.span,
                       "there is no room for pipelining or tensor cores: %s; use smaller tiles",
                       obstacle.message);
        *choices = dense;
    }
}
