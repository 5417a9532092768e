// The pipeliner. From the dependences that ahead.c finds, it decides for every load who runs it and
// where its data waits:
//
//   a producer             in a ring      the operands of dots, and their neighbours
//   an earlier iteration   in a ring      those, with no producer; and the tiles of a long loop
//   the iteration before   in registers   what else a loop without dots loads
//
// Any other load stays where it is, and `--stats` is told why. What overlaps dots with other work
// depends on their registers, so delay.c and waits.c follow once there are layouts.
#include "compiler/gpu/schedule/pipeline.h"
#include "compiler/gpu/schedule/prefetch.h"

// Of a ring that the consumers fill for their own dots.
#define USUAL_COPY_STAGES 4
// A shorter loop would spend most of its time in filling a ring.
#define FEWEST_RING_TRIPS 8
// Blocks of so few warps hide their waits by their number, which shared memory limits.
#define MOST_TINY_WARPS 2
// Each loop costs some walks over the whole kernel, and `@unroll` can make thousands.
#define MOST_STREAMS 16

typedef struct {
    gpu_plan *plan;
    gpu_fetch **fetches; // by value id, for the loads that the kernel had at first
    int value_count;
    const value_range *ranges;
    const bool *indexes;
    const unsigned *grid_axes;
} pipeliner;

static void add_lead(gpu_plan *plan, gpu_leads *leads, ir_inst *load, gpu_fetch *fetch)
{
    int count = leads->count;
    ARENA_PUSH(plan->memory, leads->loads, leads->count, load);
    if (fetch) {
        ARENA_PUSH(plan->memory, leads->fetches, count, fetch);
    }
}

static bool is_first_load(const pipeliner *state, const ir_inst *inst)
{
    return inst->op == IR_LOAD && inst->results[0]->id < state->value_count;
}

static gpu_fetch *fetch_of(const pipeliner *state, const ir_inst *inst)
{
    return is_first_load(state, inst) ? state->fetches[inst->results[0]->id] : NULL;
}

static const char *array_name(const gpu_plan *plan, const ir_inst *load)
{
    return plan->kernel->signature->params[load->access->param].name;
}

static void report(gpu_plan *plan, const ir_inst *load, const char *reason)
{
    gpu_fall_short(plan, load->span, "the loop does not load `%s` ahead: %s",
                   array_name(plan, load), reason);
}

// Gives up the extras, which take more shared memory: the other loads of a loop of dots, and skewed
// rows.
static void drop_extras(gpu_plan *plan, gpu_fetch **fetches)
{
    const ir_inst *extra = NULL;
    IR_WALK (inst, plan->kernel->body) {
        gpu_fetch *fetch = inst->op == IR_LOAD ? fetches[inst->results[0]->id] : NULL;
        if (fetch && (fetch->is_skewed || !fetch->first_dot)) {
            fetches[inst->results[0]->id] = fetch->unskewed;
            extra = inst;
        }
    }
    if (extra) {
        gpu_fall_short(plan, extra->span,
                       "the load of %s is not staged in shared memory, where the dots need the "
                       "room; use smaller tiles",
                       array_name(plan, extra));
    }
}

// ---- A producer ----

static bool allows_producer(gpu_plan *plan)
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
                   "registers; use smaller tiles, or an architecture that ends in `a`",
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
    drop_extras(plan, state->fetches);
    gpu_leads kept = {.most_stages = leads.most_stages};
    for (int i = 0; i < leads.count; i++) {
        if (fetch_of(state, leads.loads[i])) {
            add_lead(plan, &kept, leads.loads[i], fetch_of(state, leads.loads[i]));
        }
    }
    return kept;
}

// A producer has too few threads to copy every tile element by element. And without a loop, it is
// worth its registers only if it brings a third of what wgmma and the rest of the block wait for.
static bool is_worth_a_producer(const gpu_plan *plan, const gpu_leads *leads)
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
    return is_async && (in_loop || (feeds_wgmma && surplus >= 0));
}

// None if the kernel is better off without a producer.
static gpu_leads choose_for_producer(const pipeliner *state)
{
    gpu_plan *plan = state->plan;
    const ir_inst *const *obstacles = gpu_find_obstacles(plan, NULL);
    gpu_leads leads = {.most_stages = MOST_STAGES};
    IR_WALK (inst, plan->kernel->body) {
        gpu_fetch *fetch = fetch_of(state, inst);
        const ir_inst *obstacle = fetch ? obstacle_to(obstacles, inst) : NULL;
        if (obstacle && fetch->first_dot) {
            gpu_fall_short(plan, inst->span, "`%s` gets no producer or TMA: it depends on %s",
                           array_name(plan, inst), gpu_describe_obstacle(plan, obstacle));
            if (could_be_staged(plan, inst)) {
                return (gpu_leads){0};
            }
        } else if (fetch && !obstacle && !state->indexes[inst->results[0]->id]) {
            add_lead(plan, &leads, inst, fetch);
        }
    }
    if (!is_worth_a_producer(plan, &leads)) {
        return (gpu_leads){0};
    }
    leads = within_room(state, leads);
    return leaves_room(plan, &leads) ? leads : (gpu_leads){0};
}

// ---- An earlier iteration ----

// The optimiser takes dots out of their branches, unless the condition comes late or the loop has
// other work on tiles.
static const char *reason_for_branch(const gpu_plan *plan, const ir_inst *loop, const ir_inst *load)
{
    const ir_inst *const *obstacles = gpu_find_obstacles(plan, NULL);
    for (const ir_inst *owner = load->parent->owner; owner != loop; owner = owner->parent->owner) {
        const ir_inst *obstacle = gpu_control_obstacle(obstacles, owner);
        if (obstacle) {
            return arena_printf(plan->memory,
                                "whether it runs depends on %s; load before the test, or test at "
                                "the end of the body",
                                gpu_describe_obstacle(plan, obstacle));
        }
    }
    return "it is in a branch; load it before the branch";
}

// Why the loop cannot start one of its loads early, or NULL.
static const char *reason_to_stay(const gpu_plan *plan, const ir_inst *loop,
                                  const ir_inst *const *obstacles, const ir_inst *load)
{
    const ir_region *body = loop->regions[0];
    if (load->parent != body) {
        return reason_for_branch(plan, loop, load);
    }
    const ir_inst *obstacle = obstacles[load->results[0]->id];
    // Loading past an end that cannot be foreseen pays only for dots, and even then an inner loop
    // might never end there. Arrays that are not disjoint may be all of memory, which has no
    // bounds.
    if (!obstacle && loop->op == IR_LOOP &&
        (ir_contains(body, IR_LOOP) || !ir_contains(body, IR_DOT) || !plan->entry.facts.disjoint)) {
        obstacle = gpu_control_obstacle(obstacles, loop);
    }
    return obstacle ? arena_printf(plan->memory, "it depends on %s",
                                   gpu_describe_obstacle(plan, obstacle))
                    : NULL;
}

static bool is_short(const pipeliner *state, const ir_inst *loop)
{
    if (loop->op != IR_FOR) {
        return false;
    }
    value_range counter = state->ranges[loop->regions[0]->params[0]->id];
    value_range step = state->ranges[loop->operands[2]->id];
    wide_int least_step = step.min > 0 ? step.min : step.max < 0 ? -(wide_int)step.max : 1;
    return ((wide_int)counter.max - counter.min) / least_step + 1 < FEWEST_RING_TRIPS;
}

// In a short loop of a tiny block, the ring takes no more than the block's share of shared memory.
static gpu_leads within_share(const pipeliner *state, const ir_inst *loop, gpu_leads leads)
{
    gpu_plan *plan = state->plan;
    if (!leads.count || plan->warps > MOST_TINY_WARPS || plan->choices.stages ||
        !is_short(state, loop)) {
        return leads;
    }
    int bytes = 0;
    for (int i = 0; i < leads.count; i++) {
        bytes += gpu_fetch_bytes(leads.fetches[i]);
    }
    if (2 * bytes > gpu_shared_for_streams(plan)) {
        gpu_fall_short(plan, loop->span,
                       "the loop is not pipelined: it is short, and a ring would leave room for "
                       "fewer of these small blocks; `@stages` asks for one");
        return (gpu_leads){0};
    }
    leads.most_stages = 2;
    return leads;
}

static gpu_leads choose_operands(const pipeliner *state, const ir_inst *loop)
{
    gpu_leads leads = {.most_stages = USUAL_COPY_STAGES};
    const ir_inst *const *obstacles = NULL;
    IR_WALK (inst, loop->regions[0]) {
        gpu_fetch *fetch = fetch_of(state, inst);
        if (!fetch || state->indexes[inst->results[0]->id] || gpu_loop_around(inst) != loop) {
            continue;
        }
        obstacles = obstacles ? obstacles : gpu_find_obstacles(state->plan, loop);
        const char *reason = reason_to_stay(state->plan, loop, obstacles, inst);
        if (!reason) {
            add_lead(state->plan, &leads, inst, fetch);
        } else if (fetch->first_dot) {
            report(state->plan, inst, reason);
        }
    }
    if (leads.count && !gpu_has_room_for_stages(state->plan, loop, leads.fetches, leads.count)) {
        gpu_fall_short(state->plan, loop->span,
                       "the loop is not pipelined: shared memory has no room for two stages of its "
                       "loads; use smaller tiles, first along K");
        return (gpu_leads){0};
    }
    return within_share(state, loop, leads);
}

// One line's loads that occur several times outside any loop.
static void report_unrolled(const pipeliner *state)
{
    const ir_inst *first = NULL;
    IR_FOR_EACH (inst, state->plan->kernel->body) {
        const gpu_fetch *fetch = fetch_of(state, inst);
        if (fetch && fetch->first_dot && first && first->span.start == inst->span.start) {
            report(state->plan, inst, "it is unrolled; take `@unroll` off");
        }
        first = fetch && !first ? inst : first;
    }
}

// ---- A loop without dots ----

// Whether it loads tiles, and has no dots and no inner loop that loads tiles.
static bool is_stream(const ir_inst *loop)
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

// Whether it is an innermost `for` that works on scalars alone, and writes. ptxas starts the loads
// of several iterations together only where no write lies between them.
static bool is_scalar_walk(const gpu_plan *plan, const ir_inst *loop)
{
    const ir_region *body = loop->regions[0];
    return loop->op == IR_FOR && !gpu_works_on_tiles(loop) && !ir_contains(body, IR_FOR) &&
           !ir_contains(body, IR_LOOP) && ir_contains(body, IR_LOAD) &&
           gpu_arrays_written_in(plan, body);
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

// A ragged load needs its data at once.
static bool gains_by_a_lead(const pipeliner *state, const ir_inst *load)
{
    return is_own_data(state, load->results[0]) && !load->note->access->ragged_alignment;
}

// The loads of tiles that can start early, and gain by it.
static gpu_leads find_streamed(const pipeliner *state, const ir_inst *loop)
{
    const ir_inst *const *obstacles = gpu_find_obstacles(state->plan, loop);
    gpu_leads found = {0};
    IR_WALK (inst, loop->regions[0]) {
        if (!is_first_load(state, inst) || !gains_by_a_lead(state, inst)) {
            continue;
        }
        const char *reason = reason_to_stay(state->plan, loop, obstacles, inst);
        if (reason) {
            report(state->plan, inst, reason);
        } else {
            add_lead(state->plan, &found, inst, NULL);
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
    if (plan->producer || plan->entry.cluster > 1 || is_short(state, loop)) {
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
            add_lead(plan, &leads, load, fetch);
        } else if (fetch && gpu_is_crowding(plan, load)) {
            left_out += fetch->format.bytes;
        }
    }
    // A ring does not repay a multiprocessor's room if each iteration waits for as much again.
    if (left_out >= bytes) {
        return (gpu_leads){0};
    }
    if (!gpu_has_room_for_stages(plan, loop, leads.fetches, leads.count)) {
        report(plan, leads.loads[0], "its other tiles need the shared memory; use smaller ones");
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
    add_lead(plan, leads, load, NULL);
    return true;
}

// A prefetch costs registers too, so tiles that wait in those get one only to bridge a nest.
static void prefetch_the_rest(const pipeliner *state, const ir_inst *loop, bool some_are_held)
{
    if (is_short(state, loop) || (some_are_held && !gpu_loop_around(loop))) {
        return;
    }
    gpu_leads rest = {0};
    IR_FOR_EACH (inst, loop->regions[0]) {
        if (is_first_load(state, inst) && is_own_data(state, inst->results[0])) {
            add_lead(state->plan, &rest, inst, NULL);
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

static void pipeline_stream(const pipeliner *state, ir_inst *loop)
{
    gpu_plan *plan = state->plan;
    // ptxas unrolls a short loop, and starts its loads together unless threads meet in between.
    const ir_region *body = loop->regions[0];
    if (is_short(state, loop) && !ir_contains(body, IR_REDUCE) && !ir_contains(body, IR_SCAN)) {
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
            report(plan, load, "it would take too many registers; use smaller tiles");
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

// ---- The pass ----

// With the extras, unless they would cost the operands their second stage.
static gpu_fetch **choose_fetches(gpu_plan *plan)
{
    gpu_fetch **fetches = gpu_find_fetches(plan);
    gpu_leads looped = {0};
    IR_WALK (inst, plan->kernel->body) {
        gpu_fetch *fetch = inst->op == IR_LOAD ? fetches[inst->results[0]->id] : NULL;
        if (fetch && gpu_is_in_loop(inst)) {
            add_lead(plan, &looped, inst, fetch);
        }
    }
    if (!gpu_has_room_for_rings(plan, looped.fetches, looped.count, 2)) {
        drop_extras(plan, fetches);
    }
    return fetches;
}

static void pipeline_loops(const pipeliner *state)
{
    gpu_plan *plan = state->plan;
    live_ranges live = find_live_ranges(plan->kernel);
    int streams = 0;
    // Outer loops come first, so each body is still as it was when its turn comes.
    for (int position = 0; position < live.count; position++) {
        ir_inst *loop = live.order[position];
        if (!ir_is_loop(loop)) {
            continue;
        }
        if (is_stream(loop) || is_scalar_walk(plan, loop)) {
            if (streams++ < MOST_STREAMS) {
                pipeline_stream(state, loop);
            } else {
                gpu_fall_short(plan, loop->span,
                               "the loop is not pipelined: only the first %d loops without dots "
                               "are; take `@unroll` off",
                               MOST_STREAMS);
            }
        } else if (!plan->producer) {
            gpu_leads operands = choose_operands(state, loop);
            gpu_expand_stages(plan, loop, &operands, state->ranges);
        }
    }
}

void gpu_pipeline(gpu_plan *plan)
{
    bool has_dots = ir_contains(plan->kernel->body, IR_DOT);
    bool has_loops =
        ir_contains(plan->kernel->body, IR_FOR) || ir_contains(plan->kernel->body, IR_LOOP);
    if (!plan->choices.padding || (!has_dots && !has_loops)) {
        return;
    }
    bool may_produce = has_dots && allows_producer(plan);
    if (may_produce) {
        gpu_fold_roundings(plan);
    }
    pipeliner state = {plan,
                       choose_fetches(plan),
                       plan->kernel->value_count,
                       find_ranges(plan->kernel),
                       gpu_find_indexing_values(plan),
                       gpu_find_grid_axes(plan->kernel)};
    gpu_leads produced = may_produce ? choose_for_producer(&state) : (gpu_leads){0};
    if (produced.count) {
        // A second stage is worth more than any staging.
        plan->choices.staging &=
            gpu_has_room_for_rings(plan, produced.fetches, produced.count, 2) &&
            gpu_roles_fit(plan, &produced, 2);
        gpu_expand_roles(plan, &produced);
    }
    if (plan->choices.rings && plan->choices.stages != 1) {
        if (!plan->producer) {
            report_unrolled(&state);
        }
        pipeline_loops(&state);
    }
    gpu_finish_fetches(plan, state.fetches, state.value_count);
    opt_dead_code(plan->kernel);
    if (has_dots) {
        gpu_choose_order(plan);
    }
}
