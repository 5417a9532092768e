// The passes that turn tile IR into GPU tile IR, in order.
#include "compiler/gpu/passes.h"

#include <string.h>

// A pass that can fail is an `attempt`, and any other a `run`.
typedef struct {
    const char *name;
    void (*run)(gpu_plan *plan);
    bool (*attempt)(gpu_plan *plan);
    gpu_rule *leaves; // what holds of every instruction from here on
} gpu_pass;

static const gpu_pass passes[] = {
    {"relax-atomics", .run = gpu_relax_atomics},
    {"hoist-loads", .run = gpu_hoist_loads},
    {"swap-operands", .run = gpu_swap_operands},
    {"shorten-steps", .run = gpu_shorten_steps},
    {"prepare-dots", .run = gpu_prepare_dots},
    {"settle-choices", .run = gpu_settle_choices},
    {"choose-warps", .attempt = gpu_choose_warps},
    {"split-picks", .run = gpu_split_picks},
    {"check-size", .attempt = gpu_check_expanded_size},
    {"split-sums", .run = gpu_split_sums},
    {"realign-loads", .run = gpu_realign_loads},
    {"guard-masks", .run = gpu_guard_masks},
    {"plan-dots", .run = gpu_plan_dots, .leaves = gpu_rule_dot_notes},
    {"plan-accesses", .run = gpu_plan_accesses, .leaves = gpu_rule_access_notes},
    {"follow-rows", .run = gpu_follow_rows},
    {"prefetch-blocks", .run = gpu_prefetch_blocks},
    {"prefetch-blocked", .run = gpu_prefetch_blocked},
    {"pipeline", .run = gpu_pipeline},
    {"load-scales-ahead", .run = gpu_load_scales_ahead},
    {"assign-layouts", .run = gpu_assign_layouts, .leaves = gpu_rule_places},
    {"defer-reductions", .run = gpu_defer_reductions},
    {"start-loads-early", .run = gpu_start_loads_early},
    {"group-loads", .run = gpu_group_loads},
    {"make-indices-late", .run = gpu_make_indices_late},
    {"scale-strips", .run = gpu_scale_strips},
    {"join-siblings", .run = gpu_join_siblings},
    {"evict-buffers", .attempt = gpu_evict_buffers},
    {"delay-dots", .run = gpu_delay_dots},
    {"place-waits", .run = gpu_place_waits, .leaves = gpu_rule_waits},
    {"repeat-clusters", .run = gpu_repeat_clusters},
    {"allocate", .attempt = gpu_allocate, .leaves = gpu_rule_offsets},
    {"sink-fills", .run = gpu_sink_fills},
    {"place-barriers", .run = gpu_place_barriers},
    {"cap-registers", .run = gpu_cap_registers},
    {"pack-blocks", .run = gpu_pack_blocks},
    {"multicast-fills", .run = gpu_multicast_fills},
    {"admit-later", .run = gpu_admit_later},
    {"walk-grid", .run = gpu_walk_grid, .leaves = gpu_rule_blocks},
    {"await-earlier", .run = gpu_await_earlier},
};

const char *gpu_pass_name(int index)
{
    return index < (int)(sizeof passes / sizeof *passes) ? passes[index].name : NULL;
}

bool gpu_run_pass(gpu_plan *plan, int index)
{
    if (passes[index].attempt) {
        return passes[index].attempt(plan);
    }
    passes[index].run(plan);
    return true;
}

static bool verify_kernel(const gpu_plan *plan, const ir_kernel *kernel, int done)
{
    const char *stage = done ? passes[done - 1].name : "optimiser";
    if (!ir_verify(kernel, stage)) {
        return false;
    }
    for (int i = -1; i < done; i++) {
        gpu_rule *rule = i < 0 ? gpu_rule_operations : passes[i].leaves;
        for (ir_inst *inst = kernel->body->first; rule && inst;
             inst = ir_walk_next(inst, kernel->body)) {
            const char *fault = rule(plan, inst);
            if (fault) {
                ir_report_fault(kernel, inst, stage, fault);
                return false;
            }
        }
    }
    return true;
}

bool gpu_verify(const gpu_plan *plan, int done)
{
    return (!plan->producer || verify_kernel(plan, plan->producer, done)) &&
           verify_kernel(plan, plan->kernel, done);
}

bool gpu_run_passes(gpu_plan *plan)
{
    const backend_options *options = plan->options;
    for (int i = 0; gpu_pass_name(i); i++) {
        if (!gpu_run_pass(plan, i) || (options->verifies && !gpu_verify(plan, i + 1))) {
            return false;
        }
        if (options->after && strcmp(options->after, passes[i].name) == 0) {
            plan->text_after = gpu_plan_text(plan);
        }
    }
    return true;
}
