// Gives every buffer its offset in shared memory, and every ring as many stages as fit.
//
// From offset 0 come the staging of TMA stores, a producer's rings, the scratch that other blocks
// of a cluster write, the buffers that take turns, and the mbarriers. If the exchanges do not fit
// whole, the rings get no more than two stages, and the exchanges what is left.
#include "compiler/gpu/memory/tenants.h"

// Of scratch buffers that keep their place for the whole kernel.
#define MOST_LASTING 16
// A ring gets its second stage only if that leaves the exchanges this much.
#define FAIR_WINDOW 4096

// A cluster's barrier fences all memory, which takes longer than a whole reduction. So where it
// can, each block sends its results to the others, whose mbarriers count the bytes that arrive.
static bool try_sending(const gpu_plan *plan, const ir_inst *inst)
{
    bool is_sent = plan->entry.cluster > 1 && inst->op == IR_REDUCE && !gpu_is_in_loop(inst) &&
                   plan->options->target->has_transactions &&
                   gpu_target_allows(plan->options->target, 81);
    // A persistent cluster uses two copies of the scratch in turn, so that a fast warp's next
    // results do not overwrite those that a slow one still reads. Two are enough if every warp
    // sends in every round, for then none can get two rounds ahead.
    bool takes_turns = plan->entry.persistent_blocks > 0;
    if (!is_sent || (takes_turns && (inst->parent->owner ||
                                     inst->operands[0]->place->layout->copy_mask >> LANE_BITS))) {
        return false;
    }
    int sent_bytes = 0;
    for (int i = 0; i < inst->operand_count; i++) {
        int element = dtype_bytes(inst->operands[i]->type.element);
        sent_bytes += gpu_scratch_slots(inst) * element;
        is_sent &= element >= 4;
    }
    if (!is_sent || sent_bytes > SMALL_BYTES) {
        return false;
    }
    gpu_note *note = inst->note;
    note->awaited_bytes = sent_bytes;
    note->turn_bytes = round_up(note->scratch->bytes + MBARRIER_BYTES, 16);
    note->scratch->bytes = note->turn_bytes * (takes_turns ? 2 : 1);
    return true;
}

// Notes the scratch of each instruction that has any, of which up to `lasting` may be sent to.
static tenancy find_tenants(const gpu_plan *plan, int lasting)
{
    IR_WALK (inst, plan->kernel->body) {
        int bytes = gpu_scratch_bytes(plan, inst);
        if (bytes) {
            gpu_note *note = gpu_note_new(plan->memory, inst);
            note->scratch = ARENA_NEW(plan->memory, gpu_buffer, 1);
            note->scratch->bytes = bytes;
            lasting -= lasting && try_sending(plan, inst);
        }
    }
    tenancy state = {.plan = plan};
    tenancy_find(&state);
    return state;
}

static bool fits(tenancy *state, int limit)
{
    return tenancy_place(state, limit) <= limit;
}

static void set_stages(const gpu_plan *plan, int in_loops, int outside)
{
    for (int i = 0; i < plan->ring_count; i++) {
        gpu_ring *ring = plan->rings[i];
        int stages = ring->in_loop ? in_loops : outside;
        if (!plan->choices.stages && stages > ring->most_stages) {
            stages = ring->most_stages;
        }
        ring->stages = stages > ring->fewest_stages ? stages : ring->fewest_stages;
        if (ring->lookahead) {
            ring->lookahead->bits = (scalar_bits)ring->stages - 1;
        }
    }
}

// Where not every ring of a loop has room for a second stage, some may.
static void add_second_stages(tenancy *state, int limit)
{
    const gpu_plan *plan = state->plan;
    for (int i = 0; i < plan->ring_count && plan->producer && plan->choices.stages != 1; i++) {
        gpu_ring *ring = plan->rings[i];
        if (ring->in_loop && ring->stages == 1) {
            ring->stages = 2;
            ring->stages = fits(state, limit) ? 2 : 1;
        }
    }
    fits(state, limit);
}

// Gives the rings in loops the most stages that fit. False if not even `fewest` do.
static bool fit_stages(tenancy *state, int fewest, int most, int limit)
{
    const gpu_plan *plan = state->plan;
    int hint = plan->choices.stages;
    most = hint > 0 && hint < most ? hint : most;
    for (int stages = most; stages >= (fewest < most ? fewest : most); stages--) {
        // A second slot outside the loops lets the next block's first loads start early.
        for (int outside = stages > 1 && !state->window ? 2 : 1; outside > 0; outside--) {
            set_stages(plan, stages, outside);
            if (fits(state, limit)) {
                add_second_stages(state, limit);
                return true;
            }
        }
    }
    return false;
}

// Prefers two blocks on a multiprocessor, if each still gets a second stage. A producer's lone ring
// needs two more than its readers hold, since they have nothing else to do while memory is slow.
static bool fit_rings(gpu_plan *plan, tenancy *state, int limit)
{
    int half = gpu_shared_for_two_blocks(plan);
    int held = 1;
    for (int i = 0; i < plan->ring_count; i++) {
        held = plan->rings[i]->fewest_stages > held ? plan->rings[i]->fewest_stages : held;
    }
    int needed = !plan->producer ? held + 1 : plan->ring_count == 1 ? held + 2 : 2;
    int wanted = plan->choices.stages > 0 ? plan->choices.stages : needed;
    bool has_two = half && fit_stages(state, wanted, MOST_STAGES, half < limit ? half : limit);
    if (plan->producer) {
        gpu_share_registers(plan, has_two ? 2 : 1);
    }
    // Only a plan that was known to lack the room for a second stage settles for one so soon.
    return has_two || fit_stages(state, plan->choices.staging ? 2 : 1, MOST_STAGES, limit);
}

static bool fit_windows(tenancy *state, int limit)
{
    state->window = FAIR_WINDOW;
    if (fit_stages(state, 1, 2, limit)) {
        return true;
    }
    state->window = LEAST_WINDOW;
    set_stages(state->plan, 1, 1);
    return fits(state, limit);
}

static void hand_out(gpu_plan *plan, const tenancy *state)
{
    int end = 0;
    for (const tenant *each = state->tenants; each < state->tenants + state->count; each++) {
        if (each->offset >= 0) {
            each->buffer->offset = each->offset;
            each->buffer->bytes = each->bytes;
            end = each->offset + each->bytes > end ? each->offset + each->bytes : end;
        }
    }
    for (int i = 0; i < plan->ring_count && plan->producer; i++) {
        plan->rings[i]->barriers = round_up(end, MBARRIER_BYTES);
        end = plan->rings[i]->barriers + 2 * plan->rings[i]->stages * MBARRIER_BYTES;
    }
    plan->entry.shared_bytes = end;
}

static void refuse(gpu_plan *plan, tenancy *state, int limit)
{
    int bytes = tenancy_place(state, limit);
    const ir_inst *needy = state->excess->reader ? state->excess->reader : state->excess->maker;
    gpu_refuse_for_room(plan, needy ? needy : plan->kernel->body->first, bytes);
}

bool gpu_allocate(gpu_plan *plan)
{
    int limit = gpu_target_own_shared(plan->options->target);
    tenancy state = find_tenants(plan, MOST_LASTING);
    state.lingers = plan->choices.staging;
    if (!(plan->ring_count ? fit_rings(plan, &state, limit) : fits(&state, limit))) {
        state = find_tenants(plan, 0);
        if (!fit_windows(&state, limit)) {
            refuse(plan, &state, limit);
            return false;
        }
        gpu_fit_exchanges(plan, &state, limit - state.barrier_bytes);
    }
    hand_out(plan, &state);
    return true;
}
