// Gives every buffer its offset in shared memory, and every ring as many stages as fit.
//
// A producer and TMA work while the consumers do other things, so what they touch has its place for
// the whole kernel. Other buffers take turns: each is born at one instruction, and its bytes are
// free again after its last use. From offset 0 come the staging of TMA stores, a producer's rings,
// the scratch that other blocks of a cluster write, the buffers that take turns, and the mbarriers.
#include "compiler/gpu/passes.h"

#define GRANULE 128
// A small buffer is not handed straight to the next one, which would cost a barrier.
#define SMALL_BYTES 4096
// Of scratch buffers that keep their place for the whole kernel.
#define MOST_LASTING 16

typedef struct {
    gpu_buffer *buffer;
    int position;
} birth;

typedef struct {
    gpu_plan *plan;
    birth *births;
    int count;
    gpu_buffer **active; // by offset
    gpu_buffer *lasting[MOST_LASTING];
    int lasting_count;
} allocator;

// Notes the scratch of a reduction or a scan. Gives it if it is to be placed by its live range.
static gpu_buffer *make_scratch(allocator *state, ir_inst *inst)
{
    gpu_plan *plan = state->plan;
    int slots = gpu_scratch_slots(inst);
    if (!slots) {
        return NULL;
    }
    gpu_note *note = gpu_note_new(plan->memory, inst);
    note->scratch = ARENA_NEW(plan->memory, gpu_buffer, 1);
    // A cluster's barrier fences all memory, which takes longer than a whole reduction. So where it
    // can, each block sends its results to the others, whose mbarriers count the bytes that arrive.
    bool is_sent = plan->entry.cluster > 1 && inst->op == IR_REDUCE && !gpu_is_in_loop(inst) &&
                   plan->options->target->has_transactions &&
                   gpu_target_allows(plan->options->target, 81);
    // A persistent cluster uses two copies of the scratch in turn, so that a fast warp's next
    // results do not overwrite those that a slow one still reads. Two are enough if every warp
    // sends in every round, for then none can get two rounds ahead.
    bool takes_turns = plan->entry.persistent_blocks > 0;
    if (takes_turns &&
        (inst->parent->owner || inst->operands[0]->place->layout->copy_mask >> LANE_BITS)) {
        is_sent = false;
    }
    int sent_bytes = 0;
    for (int i = 0; i < inst->operand_count; i++) {
        int element = dtype_bytes(inst->operands[i]->type.element);
        note->scratch->bytes += round_up(slots * element, 16);
        sent_bytes += slots * element;
        is_sent &= element >= 4;
    }
    if (is_sent && sent_bytes <= SMALL_BYTES && state->lasting_count < MOST_LASTING) {
        note->awaited_bytes = sent_bytes;
        note->turn_bytes = round_up(note->scratch->bytes + MBARRIER_BYTES, 16);
        note->scratch->bytes = note->turn_bytes * (takes_turns ? 2 : 1);
        state->lasting[state->lasting_count++] = note->scratch;
        return NULL;
    }
    return note->scratch;
}

static void add_birth(allocator *state, gpu_buffer *buffer, int position)
{
    ARENA_PUSH(state->plan->memory, state->births, state->count, ((birth){buffer, position}));
    buffer->last_use = buffer->last_use > position ? buffer->last_use : position;
}

static void find_births(allocator *state)
{
    live_ranges live = find_live_ranges(state->plan->kernel);
    for (int position = 0; position < live.count; position++) {
        ir_inst *inst = live.order[position];
        gpu_buffer *buffer = inst->result_count ? gpu_buffer_of(inst->results[0]) : NULL;
        if (inst->op == IR_REDUCE || inst->op == IR_SCAN) {
            buffer = make_scratch(state, inst);
        } else if (inst->op == IR_TOP || inst->op == IR_SUM_MEMBERS) {
            buffer = ARENA_NEW(state->plan->memory, gpu_buffer, 1);
            buffer->bytes = inst->op == IR_TOP ? gpu_top_lists_of(inst).bytes
                                               : gpu_member_bytes(inst, inst->operand_count,
                                                                  state->plan->space.count);
            gpu_note_new(state->plan->memory, inst)->scratch = buffer;
        } else if (inst->op == IR_RING_BEGIN) {
            buffer = &inst->note->ring->storage;
        } else if (inst->op == IR_RING_END) {
            inst->note->ring->storage.last_use = position;
        } else if (buffer && live.last[inst->results[0]->id] > buffer->last_use) {
            buffer->last_use = live.last[inst->results[0]->id];
        }
        bool is_reserved = inst->op == IR_TO_SHARED && inst->operand_count == 2;
        if (buffer && !buffer->ring && inst->op != IR_VIEW && !is_reserved) {
            add_birth(state, buffer, position);
        }
    }
    state->active = ARENA_NEW(state->plan->memory, gpu_buffer *, state->count);
}

static int place_at(gpu_buffer *buffer, int offset)
{
    buffer->offset = round_up(offset, buffer->alignment > GRANULE ? buffer->alignment : GRANULE);
    return buffer->offset + buffer->bytes;
}

// First fit. Stops once past the limit, and gives the end of what it placed.
static int place_by_live_range(const allocator *state, int base, int limit)
{
    int end = base;
    int active = 0;
    for (int i = 0; i < state->count && end <= limit; i++) {
        int kept = 0;
        for (int k = 0; k < active; k++) {
            const gpu_buffer *old = state->active[k];
            bool lingers = old->bytes <= SMALL_BYTES && state->plan->choices.staging;
            if (old->last_use >= state->births[i - lingers].position) {
                state->active[kept++] = state->active[k];
            }
        }
        gpu_buffer *buffer = state->births[i].buffer;
        int index = 0;
        int top = place_at(buffer, base);
        for (; index < kept && top > state->active[index]->offset; index++) {
            top = place_at(buffer, state->active[index]->offset + state->active[index]->bytes);
        }
        for (int k = kept; k > index; k--) {
            state->active[k] = state->active[k - 1];
        }
        state->active[index] = buffer;
        active = kept + 1;
        end = top > end ? top : end;
    }
    return end;
}

// Lays everything out, with the stages that the rings now have.
static bool fits(const allocator *state, int limit)
{
    gpu_plan *plan = state->plan;
    int end = plan->staging ? place_at(plan->staging, 0) : 0;
    for (int i = 0; i < plan->ring_count && end <= limit; i++) {
        gpu_ring *ring = plan->rings[i];
        ring->storage.bytes = ring->stages * ring->slot_bytes;
        end = plan->producer ? place_at(&ring->storage, end) : end;
    }
    for (int i = 0; i < state->lasting_count; i++) {
        end = place_at(state->lasting[i], end);
    }
    end = place_by_live_range(state, end, limit);
    for (int i = 0; i < plan->ring_count && plan->producer; i++) {
        plan->rings[i]->barriers = round_up(end, MBARRIER_BYTES);
        end = plan->rings[i]->barriers + 2 * plan->rings[i]->stages * MBARRIER_BYTES;
    }
    plan->entry.shared_bytes = end;
    return end <= limit;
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
static void add_second_stages(const allocator *state, int limit)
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
static bool fit_stages(const allocator *state, int fewest, int limit)
{
    const gpu_plan *plan = state->plan;
    int hint = plan->choices.stages;
    int most = hint > 0 && hint < MOST_STAGES ? hint : MOST_STAGES;
    for (int stages = most; stages >= (fewest < most ? fewest : most); stages--) {
        // A second slot outside the loops lets the next block's first loads start early.
        for (int outside = stages > 1 ? 2 : 1; outside > 0; outside--) {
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
static bool fit_rings(const allocator *state, int limit)
{
    gpu_plan *plan = state->plan;
    int half = gpu_shared_for_two_blocks(plan);
    int held = 1;
    for (int i = 0; i < plan->ring_count; i++) {
        held = plan->rings[i]->fewest_stages > held ? plan->rings[i]->fewest_stages : held;
    }
    int needed = !plan->producer ? held + 1 : plan->ring_count == 1 ? held + 2 : 2;
    int wanted = plan->choices.stages > 0 ? plan->choices.stages : needed;
    bool has_two = half && fit_stages(state, wanted, half);
    if (plan->producer) {
        gpu_share_registers(plan, has_two ? 2 : 1);
    }
    // A second stage is worth more than any staging, so only a plan without that settles for one.
    return has_two || fit_stages(state, plan->choices.staging ? 2 : 1, limit);
}

static void refuse(gpu_plan *plan)
{
    const ir_value *largest = NULL;
    IR_WALK (inst, plan->kernel->body) {
        const gpu_buffer *buffer = inst->result_count ? gpu_buffer_of(inst->results[0]) : NULL;
        if (buffer && (!largest || buffer->bytes > gpu_buffer_of(largest)->bytes)) {
            largest = inst->results[0];
        }
    }
    const gpu_target *target = plan->options->target;
    plan->refusal = (gpu_refusal){
        largest ? largest->inst->span : plan->kernel->span,
        arena_printf(plan->memory,
                     "the tiles need at least %d bytes of shared memory at once, and %s has %d",
                     plan->entry.shared_bytes, target->name, target->shared_bytes),
        .help = "use smaller tiles; the operands of a dot, and tiles whose elements move between "
                "threads, pass through shared memory",
        .lacks_shared = true};
    if (target->capability == 80 && !plan->options->launch) {
        plan->refusal.help =
            arena_printf(plan->memory,
                         "%s. A file for sm_80 keeps to what every later GPU has; an A100 has more",
                         plan->refusal.help);
    }
    if (largest) {
        plan->refusal.note =
            arena_printf(plan->memory, "the largest is this %s, of %d bytes",
                         ir_type_text(plan->memory, &largest->type), gpu_buffer_of(largest)->bytes);
    }
}

bool gpu_allocate(gpu_plan *plan)
{
    allocator state = {.plan = plan};
    find_births(&state);
    int limit = plan->options->target->shared_bytes;
    if (plan->ring_count ? fit_rings(&state, limit) : fits(&state, limit)) {
        return true;
    }
    refuse(plan);
    return false;
}
