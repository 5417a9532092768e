// Decides how a loop without dots loads ahead: through a ring, in registers, or into the cache.
#include "compiler/gpu/schedule/pipeliner.h"
#include "compiler/gpu/schedule/prefetch.h"

// Whether it loads tiles, and has no dots and no inner loop that loads tiles.
static bool streams_tiles(const ir_inst *loop)
{
    bool loads = false;
    IR_WALK (inst, loop->regions[0]) {
        bool is_tile_load = inst->op == IR_LOAD && inst->results[0]->type.rank;
        if (inst->op == IR_DOT || (is_tile_load && gpu_loop_around(inst) != loop)) {
            return false;
        }
        loads |= is_tile_load;
    }
    return loads;
}

// Whether it is an innermost `for` that loads only scalars, and writes. ptxas starts the loads of
// several iterations together only where no write lies between them.
static bool is_scalar_walk(const gpu_plan *plan, const ir_inst *loop)
{
    const ir_region *body = loop->regions[0];
    return loop->op == IR_FOR && !streams_tiles(loop) && !ir_contains(body, IR_DOT) &&
           !ir_contains(body, IR_FOR) && !ir_contains(body, IR_LOOP) &&
           ir_contains(body, IR_LOAD) && gpu_arrays_written_in(plan, body);
}

bool pipeliner_is_stream(const gpu_plan *plan, const ir_inst *loop)
{
    return streams_tiles(loop) || is_scalar_walk(plan, loop);
}

static void lift_loads(const pipeliner *state, const ir_inst *loop)
{
    const ir_inst *const *obstacles = gpu_find_obstacles(state->plan, loop);
    IR_FOR_EACH (inst, loop->regions[0]) {
        if (inst->op == IR_IF && !gpu_control_obstacle(obstacles, inst)) {
            gpu_lift_loads(state->plan->kernel, inst, obstacles);
        }
    }
}

// What all blocks load comes from the cache.
static bool is_own_data(const pipeliner *state, const ir_value *tile)
{
    return tile->type.rank && !state->indexes[tile->id] && state->grid_axes[tile->id];
}

// A ragged load needs its data at once, unless it is so small that it goes an element at a time.
static bool gains_by_a_lead(const pipeliner *state, const ir_inst *load)
{
    const ir_value *tile = load->results[0];
    return is_own_data(state, tile) && (!load->note->access->ragged_alignment ||
                                        ir_element_count(&tile->type) <= state->plan->space.count);
}

// The loads of tiles that can start early, and gain by it.
static gpu_leads find_streamed(const pipeliner *state, const ir_inst *loop)
{
    const ir_inst *const *obstacles = gpu_find_obstacles(state->plan, loop);
    gpu_leads found = {0};
    IR_WALK (inst, loop->regions[0]) {
        if (!pipeliner_knows(state, inst) || !gains_by_a_lead(state, inst)) {
            continue;
        }
        const char *reason = pipeliner_reason_to_stay(state->plan, loop, obstacles, inst);
        if (reason) {
            report_not_ahead(state->plan, inst, reason);
        } else {
            leads_add(state->plan, &found, inst, NULL);
        }
    }
    return found;
}

// A short row that is read again stays in the L1 cache, which rings pass by.
static bool is_better_cached(const pipeliner *state, const ir_inst *loop, const ir_inst *load)
{
    const value_range *ranges = state->ranges;
    bool is_long =
        loop->op == IR_FOR && ranges[loop->operands[2]->id].min > 0 &&
        ranges[loop->operands[1]->id].min >=
            opt_least_long_stop(ranges[loop->operands[0]->id], ranges[loop->operands[2]->id]);
    return !is_long && ir_is_reread(state->plan->kernel, load);
}

static gpu_leads choose_for_ring(const pipeliner *state, const ir_inst *loop,
                                 const gpu_leads *streamed)
{
    gpu_plan *plan = state->plan;
    gpu_leads leads = {0};
    if (plan->producer || plan->entry.cluster > 1 || pipeliner_is_short(state, loop)) {
        return leads;
    }
    int room = gpu_shared_for_streams(plan);
    int bytes = 0;
    int left_out = 0;
    for (int i = 0; i < streamed->count; i++) {
        ir_inst *load = streamed->loads[i];
        gpu_fetch *fetch =
            is_better_cached(state, loop, load) ? NULL : gpu_fetch_for_stream(plan, load);
        if (fetch && 2 * (bytes + fetch->format.bytes) <= room) {
            bytes += fetch->format.bytes;
            leads.most_stages = room / bytes;
            leads_add(plan, &leads, load, fetch);
        } else if (fetch && gpu_is_crowding(plan, load)) {
            left_out += fetch->format.bytes;
        }
    }
    // A ring does not repay a multiprocessor's room if each iteration waits for as much again.
    if (left_out >= bytes) {
        return (gpu_leads){0};
    }
    if (!gpu_has_room_for_stages(plan, loop, leads.fetches, leads.count)) {
        report_not_ahead(plan, leads.loads[0],
                         "its other tiles need the shared memory; use smaller ones");
        return (gpu_leads){0};
    }
    return leads;
}

// `words` counts what the loop already holds ahead.
static bool try_registers(gpu_plan *plan, gpu_leads *leads, ir_inst *load, int64_t *words)
{
    const ir_type *type = &load->results[0]->type;
    // An access also takes a register for its address or its guard, however little it brings.
    int64_t own = ir_tile_bytes(type) / 4;
    int64_t accesses = ir_element_count(type) / load->note->access->vector;
    own = own > 2 * accesses ? own : 2 * accesses;
    own = own > plan->space.count ? own : plan->space.count;
    if (!gpu_can_hold_ahead(plan, *words + own)) {
        return false;
    }
    *words += own;
    leads_add(plan, leads, load, NULL);
    return true;
}

// A prefetch costs registers too, so tiles that wait in those get one only to bridge a nest.
static void prefetch_the_rest(const pipeliner *state, const ir_inst *loop, bool some_are_held)
{
    if (pipeliner_is_short(state, loop) || (some_are_held && !gpu_loop_around(loop))) {
        return;
    }
    gpu_leads rest = {0};
    IR_FOR_EACH (inst, loop->regions[0]) {
        if (pipeliner_knows(state, inst) && is_own_data(state, inst->results[0])) {
            leads_add(state->plan, &rest, inst, NULL);
        }
    }
    gpu_prefetch_iterations(state->plan, rest.loads, rest.count, some_are_held, state->ranges);
}

// Scalars and indices go last. An index then runs one iteration ahead of the load that needs it,
// wherever that has moved to.
static gpu_leads choose_small_loads(gpu_plan *plan, const ir_inst *loop, int64_t *words)
{
    const ir_inst *const *obstacles = gpu_find_obstacles(plan, loop);
    const bool *indexes = gpu_find_indexing_values(plan);
    gpu_leads leads = {0};
    IR_FOR_EACH (inst, loop->regions[0]) {
        const ir_value *result = inst->op == IR_LOAD ? inst->results[0] : NULL;
        if (result && !obstacles[result->id] && (!result->type.rank || indexes[result->id])) {
            try_registers(plan, &leads, inst, words);
        }
    }
    return leads;
}

void pipeliner_run_stream(const pipeliner *state, ir_inst *loop)
{
    gpu_plan *plan = state->plan;
    // ptxas unrolls a short loop, and starts its loads together unless threads meet in between.
    const ir_region *body = loop->regions[0];
    if (pipeliner_is_short(state, loop) && !ir_contains(body, IR_REDUCE) &&
        !ir_contains(body, IR_SCAN)) {
        return;
    }
    lift_loads(state, loop);
    gpu_leads streamed = find_streamed(state, loop);
    gpu_leads ring = choose_for_ring(state, loop, &streamed);
    gpu_expand_stages(plan, loop, &ring, state->ranges);

    gpu_leads held = {0};
    int64_t words = 0;
    for (int i = 0; i < streamed.count; i++) {
        ir_inst *load = streamed.loads[i];
        if (load->op == IR_LOAD && !try_registers(plan, &held, load, &words)) {
            report_not_ahead(plan, load, "it would take too many registers; use smaller tiles");
            plan->spends_registers |= gpu_is_crowding(plan, load);
        }
    }
    if (!ring.count) {
        prefetch_the_rest(state, loop, held.count > 0);
    }
    gpu_expand_stages(plan, loop, &held, state->ranges);

    // In a `loop` the scalars may decide its end, and are then already as early as can be.
    if ((loop->op == IR_FOR && ring.count + held.count) || is_scalar_walk(plan, loop)) {
        opt_dead_code(plan->kernel);
        gpu_leads small = choose_small_loads(plan, loop, &words);
        gpu_expand_stages(plan, loop, &small, state->ranges);
    }
}
