// Decides whether a kernel gets a producer, and which loads that runs.
#include "compiler/gpu/schedule/pipeliner.h"

bool gpu_allows_producer(gpu_plan *plan)
{
    if (!plan->choices.roles || plan->warps % WARPGROUP_WARPS ||
        plan->warps > 3 * WARPGROUP_WARPS) {
        return false;
    }
    // Other effects stay with the consumers, and the producer reads only what no block writes. So a
    // block that it has run ahead into has not started, as far as any other can tell.
    IR_WALK (inst, plan->kernel->body) {
        if (inst->op == IR_BLOCK_CALL) {
            gpu_fall_short(plan, inst->span,
                           "there is no producer: a function that takes a tile or an array needs "
                           "all the block's threads");
            return false;
        }
    }
    return true;
}

// What keeps the producer from a load, or from knowing whether it runs; or NULL.
static const ir_inst *obstacle_to(const ir_inst *const *obstacles, const ir_inst *load)
{
    const ir_inst *found = obstacles[load->results[0]->id];
    for (const ir_inst *owner = load->parent->owner; owner && !found;
         owner = owner->parent->owner) {
        found = gpu_control_obstacle(obstacles, owner);
    }
    return found;
}

// Whether its own loop could start it early, which a loop does only where there is no producer.
static bool could_be_staged(const gpu_plan *plan, const ir_inst *load)
{
    const ir_inst *loop = gpu_loop_around(load);
    return loop && loop == load->parent->owner &&
           !gpu_find_obstacles(plan, loop)[load->results[0]->id];
}

static bool leaves_registers(const gpu_plan *plan, const gpu_leads *leads)
{
    bool only_tma = true;
    for (int i = 0; i < leads->count; i++) {
        only_tma &= gpu_takes_only_tma(plan, leads->fetches[i]);
    }
    return gpu_has_room_for_producer(plan, only_tma);
}

static bool leaves_room(gpu_plan *plan, const gpu_leads *leads)
{
    if (!gpu_has_room_for_rings(plan, leads->fetches, leads->count, 1) ||
        !gpu_roles_fit(plan, leads, 1)) {
        gpu_fall_short(plan, plan->kernel->span,
                       "there is no producer or TMA: shared memory has no room for all its tiles "
                       "at once; use smaller tiles, or fewer");
        return false;
    }
    if (leaves_registers(plan, leads)) {
        return true;
    }
    gpu_fall_short(plan, plan->kernel->span,
                   "there is no producer or TMA: on %s it would leave the tiles too few "
                   "registers; use smaller tiles",
                   plan->options->target->name);
    return false;
}

// Rings that are not alike cannot take turns, which may cost the extras their room after all.
static gpu_leads within_room(const pipeliner *state, gpu_leads leads)
{
    gpu_plan *plan = state->plan;
    if (!gpu_has_room_for_rings(plan, leads.fetches, leads.count, 2) ||
        gpu_roles_fit(plan, &leads, 2) || !leaves_registers(plan, &leads)) {
        return leads;
    }
    pipeliner_drop_extras(plan, state->fetches);
    gpu_leads kept = {.most_stages = leads.most_stages};
    for (int i = 0; i < leads.count; i++) {
        if (pipeliner_fetch(state, leads.loads[i])) {
            leads_add(plan, &kept, leads.loads[i], pipeliner_fetch(state, leads.loads[i]));
        }
    }
    return kept;
}

// A producer has too few threads to copy every tile element by element. And without a loop, it is
// worth its registers only if it brings a third of what wgmma and the rest of the block wait for.
static bool is_worth_a_producer(gpu_plan *plan, const gpu_leads *leads)
{
    bool is_async = false;
    bool in_loop = false;
    bool feeds_wgmma = false;
    int64_t surplus = 0;
    for (int i = 0; i < leads->count; i++) {
        const gpu_fetch *fetch = leads->fetches[i];
        is_async |= fetch->is_skewed ||
                    fetch->load->note->access->sure_start * fetch->format.element_bytes >= 4;
        in_loop |= gpu_is_in_loop(fetch->load);
        feeds_wgmma |= fetch->first_dot && gpu_is_wgmma(fetch->first_dot);
        surplus += 3 * ir_tile_bytes(ir_access_type(fetch->load));
    }
    IR_WALK (inst, plan->kernel->body) {
        surplus -= inst->op == IR_LOAD ? ir_tile_bytes(ir_access_type(inst)) : 0;
    }
    if (in_loop && !is_async) {
        gpu_fall_short(plan, leads->loads[0]->span,
                       "there is no producer: every operand moves an element at a time; make its "
                       "rows contiguous and aligned");
    }
    return is_async && (in_loop || (feeds_wgmma && surplus >= 0));
}

gpu_leads pipeliner_choose_produced(const pipeliner *state)
{
    gpu_plan *plan = state->plan;
    const ir_inst *const *obstacles = gpu_find_obstacles(plan, NULL);
    gpu_leads leads = {.most_stages = MOST_STAGES};
    IR_WALK (inst, plan->kernel->body) {
        gpu_fetch *fetch = pipeliner_fetch(state, inst);
        const ir_inst *obstacle = fetch ? obstacle_to(obstacles, inst) : NULL;
        if (obstacle && fetch->first_dot) {
            gpu_fall_short(plan, inst->span, "`%s` gets no producer or TMA: it depends on %s",
                           loaded_name(plan, inst), gpu_describe_obstacle(plan, obstacle));
            if (could_be_staged(plan, inst)) {
                return (gpu_leads){0};
            }
        } else if (fetch && !obstacle && !state->indexes[inst->results[0]->id]) {
            leads_add(plan, &leads, inst, fetch);
        }
    }
    if (!is_worth_a_producer(plan, &leads)) {
        return (gpu_leads){0};
    }
    leads = within_room(state, leads);
    return leaves_room(plan, &leads) ? leads : (gpu_leads){0};
}
