// The pipeliner. From the dependences that ahead.c finds, it decides for every load who runs it and
// where its data waits:
//
//   a producer             in a ring      the operands of dots, and their neighbours
//   an earlier iteration   in a ring      those, with no producer; and the tiles of a long loop
//   the iteration before   in registers   what else a loop without dots loads
//
// Any other load stays where it is, and `--stats` is told why. What overlaps dots with other work
// depends on their registers, so delay.c and waits.c follow once there are layouts.
#include "compiler/gpu/schedule/pipeliner.h"

// Of a ring that the consumers fill for their own dots.
#define USUAL_COPY_STAGES 4
// A shorter loop would spend most of its time in filling a ring.
#define FEWEST_RING_TRIPS 8
// Blocks of so few warps hide their waits by their number, which shared memory limits.
#define MOST_TINY_WARPS 2
// Each loop costs some walks over the whole kernel, and `@unroll` can make thousands.
#define MOST_STREAMS 16

void pipeliner_drop_extras(gpu_plan *plan, gpu_fetch **fetches)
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
                       loaded_name(plan, extra));
    }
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

const char *pipeliner_reason_to_stay(const gpu_plan *plan, const ir_inst *loop,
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

bool pipeliner_is_short(const pipeliner *state, const ir_inst *loop)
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
        !pipeliner_is_short(state, loop)) {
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
        gpu_fetch *fetch = pipeliner_fetch(state, inst);
        if (!fetch || state->indexes[inst->results[0]->id] || gpu_loop_around(inst) != loop) {
            continue;
        }
        obstacles = obstacles ? obstacles : gpu_find_obstacles(state->plan, loop);
        const char *reason = pipeliner_reason_to_stay(state->plan, loop, obstacles, inst);
        if (!reason) {
            leads_add(state->plan, &leads, inst, fetch);
        } else if (fetch->first_dot) {
            report_not_ahead(state->plan, inst, reason);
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
        const gpu_fetch *fetch = pipeliner_fetch(state, inst);
        if (fetch && fetch->first_dot && first && first->span.start == inst->span.start) {
            report_not_ahead(state->plan, inst, "it is unrolled; take `@unroll` off");
        }
        first = fetch && !first ? inst : first;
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
            leads_add(plan, &looped, inst, fetch);
        }
    }
    if (!gpu_has_room_for_rings(plan, looped.fetches, looped.count, 2)) {
        pipeliner_drop_extras(plan, fetches);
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
        if (pipeliner_is_stream(plan, loop)) {
            if (streams++ < MOST_STREAMS) {
                pipeliner_run_stream(state, loop);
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
    bool may_produce = has_dots && gpu_allows_producer(plan);
    if (may_produce) {
        gpu_fold_roundings(plan);
    }
    pipeliner state = {plan,
                       choose_fetches(plan),
                       plan->kernel->value_count,
                       find_ranges(plan->kernel),
                       gpu_find_indexing_values(plan),
                       gpu_find_grid_axes(plan->kernel)};
    gpu_leads produced = may_produce ? pipeliner_choose_produced(&state) : (gpu_leads){0};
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
