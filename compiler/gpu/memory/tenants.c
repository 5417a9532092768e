#include "compiler/gpu/memory/tenants.h"

#include <limits.h>

static tenant *add(tenancy *state, tenant added)
{
    if (added.buffer) {
        added.bytes = added.buffer->bytes;
        added.alignment = added.kind == TENANT_WINDOW ? 0 : added.buffer->alignment;
    }
    if (added.buffer && added.kind != TENANT_WINDOW) {
        added.buffer->tenant = state->count;
    }
    added.last = added.kind == TENANT_LASTING ? INT_MAX : added.first;
    ARENA_PUSH(state->plan->memory, state->tenants, state->count, added);
    return &state->tenants[state->count - 1];
}

// NULL for the buffers of a ring, and for one that is yet to be written.
static tenant *tenant_of(const tenancy *state, const gpu_buffer *buffer)
{
    bool is_known =
        buffer && buffer->tenant < state->count && state->tenants[buffer->tenant].buffer == buffer;
    return is_known ? &state->tenants[buffer->tenant] : NULL;
}

tenant *tenancy_exchange_of(const tenancy *state, const tenant *window)
{
    return tenant_of(state, window->buffer);
}

static void keep_until(tenant *each, int position)
{
    if (each && each->last < position) {
        each->last = position;
    }
}

// A producer and TMA work while the consumers do other things, and so do a cluster's other blocks.
static void add_lasting(tenancy *state)
{
    const gpu_plan *plan = state->plan;
    if (plan->staging) {
        add(state, (tenant){TENANT_LASTING, .buffer = plan->staging});
    }
    for (int i = 0; i < plan->ring_count && plan->producer; i++) {
        add(state, (tenant){TENANT_LASTING, &plan->rings[i]->storage, .ring = plan->rings[i]});
    }
    for (const ir_inst *inst = plan->kernel->body->first; inst && plan->entry.cluster > 1;
         inst = ir_walk_next(inst, plan->kernel->body)) {
        if (inst->note && inst->note->awaited_bytes) {
            add(state, (tenant){TENANT_LASTING, .buffer = inst->note->scratch});
        }
    }
}

// A table by value id: the last position before anything but another wgmma needs the value. Dots
// land in order, so a wgmma's result is there no later than the next one's.
static const int *find_landings(const gpu_plan *plan, const live_ranges *live)
{
    int *landings = ARENA_NEW(plan->memory, int, plan->kernel->value_count);
    const ir_inst *later = NULL;
    for (int position = live->count - 1; position >= 0; position--) {
        const ir_inst *inst = live->order[position];
        if (gpu_is_wgmma(inst)) {
            int *own = &landings[inst->results[0]->id];
            int next =
                later && later->parent == inst->parent ? landings[later->results[0]->id] : *own;
            *own = next < *own ? next : *own;
            later = inst;
        }
        for (int i = 0; i < inst->operand_count; i++) {
            bool continues = gpu_is_wgmma(inst) && i == 2 && !inst->note->dot->promotes;
            landings[inst->operands[i]->id] =
                continues ? landings[inst->results[0]->id] : position - 1;
        }
    }
    return landings;
}

static void add_reader(tenancy *state, ir_inst *inst, int position, const int *landings)
{
    for (int i = 0; i < inst->operand_count && inst->op != IR_VIEW; i++) {
        tenant *read = tenant_of(state, gpu_buffer_of(inst->operands[i]));
        if (!read) {
            continue;
        }
        read->reader = inst;
        if (landings && gpu_is_wgmma(inst) && !inst->note->dot->promotes) {
            keep_until(read, landings[inst->results[0]->id]);
        }
        if (inst->op != IR_FROM_SHARED && inst->op != IR_TAKE) {
            read->kind = TENANT_NEEDED;
        } else if (read->kind == TENANT_EXCHANGE) {
            add(state, (tenant){TENANT_WINDOW, read->buffer, .maker = read->maker, .reader = inst,
                                .first = position});
        }
    }
}

static void add_maker(tenancy *state, ir_inst *inst, int position, const live_ranges *live)
{
    gpu_buffer *buffer = inst->result_count ? gpu_buffer_of(inst->results[0]) : NULL;
    tenant made = {TENANT_NEEDED, buffer, .maker = inst, .first = position};
    if (inst->op == IR_RING_BEGIN) {
        made.ring = inst->note->ring;
        made.buffer = &made.ring->storage;
        add(state, made);
    } else if (inst->op == IR_RING_END) {
        keep_until(tenant_of(state, &inst->note->ring->storage), position);
    } else if (buffer && !buffer->ring) {
        if (inst->parent == state->overlapped && buffer->read_by_wgmma &&
            state->alternating_bytes) {
            return;
        }
        bool is_from_registers =
            inst->op == IR_TO_SHARED || inst->op == IR_CAT || inst->op == IR_SLICE;
        made.kind = is_from_registers ? TENANT_EXCHANGE : TENANT_NEEDED;
        tenant *known = tenant_of(state, buffer);
        // Pipelining copies instructions, and the copies write the same buffer.
        if (known && inst->op != IR_VIEW) {
            known->kind = TENANT_NEEDED;
        }
        keep_until(known ? known : add(state, made), live->last[inst->results[0]->id]);
    } else if (!inst->note || !inst->note->awaited_bytes) {
        made.buffer = inst->note ? inst->note->scratch : NULL;
        made.bytes = gpu_scratch_bytes(state->plan, inst);
        if (made.bytes) {
            add(state, made);
        }
    }
}

void tenancy_find(tenancy *state)
{
    const gpu_plan *plan = state->plan;
    live_ranges live = find_live_ranges(plan->kernel);
    const int *landings = state->overlaps ? find_landings(plan, &live) : NULL;
    add_lasting(state);
    int halves = -1;
    for (int position = 0; position < live.count; position++) {
        ir_inst *inst = live.order[position];
        if (state->alternating_bytes && inst == state->overlapped->owner) {
            halves = state->count;
            add(state, (tenant){TENANT_NEEDED, .first = position, .alignment = SWIZZLE_ALIGNMENT,
                                .bytes = 2 * state->alternating_bytes});
        } else if (halves >= 0 && inst->parent == state->overlapped) {
            keep_until(&state->tenants[halves], position);
        }
        add_reader(state, inst, position, landings);
        add_maker(state, inst, position, &live);
    }
    state->active = ARENA_NEW(plan->memory, tenant *, state->count);
}

static int stages_of(const tenancy *state, const gpu_ring *ring)
{
    if (!state->stages) {
        return ring->stages;
    }
    int stages = ring->in_loop ? state->stages : 1;
    return stages > ring->fewest_stages ? stages : ring->fewest_stages;
}

// Sets its size. False if it is to get no place.
static bool measure(const tenancy *state, tenant *each)
{
    if (each->ring) {
        each->bytes = stages_of(state, each->ring) * each->ring->slot_bytes;
    }
    if (each->kind != TENANT_WINDOW) {
        return each->kind != TENANT_EXCHANGE || !state->window;
    }
    each->bytes = each->buffer->bytes < state->window ? each->buffer->bytes : state->window;
    return state->window && tenancy_exchange_of(state, each)->kind == TENANT_EXCHANGE;
}

int tenant_start_from(const tenant *each, int offset)
{
    return round_up(offset, each->alignment > GRANULE ? each->alignment : GRANULE);
}

// Puts it in the first gap among `count` active tenants, and among those.
static void insert(tenant **active, int count, tenant *each, int base)
{
    int index = 0;
    each->offset = tenant_start_from(each, base);
    for (; index < count && each->offset + each->bytes > active[index]->offset; index++) {
        each->offset = tenant_start_from(each, active[index]->offset + active[index]->bytes);
    }
    for (int k = count; k > index; k--) {
        active[k] = active[k - 1];
    }
    active[index] = each;
}

int tenancy_place(tenancy *state, int limit)
{
    const gpu_plan *plan = state->plan;
    state->barrier_bytes = 0;
    for (int i = 0; i < plan->ring_count && plan->producer; i++) {
        state->barrier_bytes += 2 * stages_of(state, plan->rings[i]) * MBARRIER_BYTES;
    }
    int base = 0;
    int end = 0;
    int active = 0;
    int previous = 0; // the position of the last that was placed
    state->excess = NULL;
    for (int i = 0; i < state->count && !state->excess; i++) {
        tenant *each = &state->tenants[i];
        each->offset = -1;
        if (!measure(state, each)) {
            continue;
        }
        int kept = 0;
        for (int k = 0; k < active; k++) {
            bool lingers = state->lingers && state->active[k]->bytes <= SMALL_BYTES;
            if (state->active[k]->last >= (lingers ? previous : each->first)) {
                state->active[kept++] = state->active[k];
            }
        }
        insert(state->active, kept, each, base);
        end = each->offset + each->bytes > end ? each->offset + each->bytes : end;
        base = each->kind == TENANT_LASTING ? end : base;
        active = kept + (each->kind != TENANT_LASTING);
        previous = each->first;
        state->excess = end + state->barrier_bytes > limit ? each : NULL;
    }
    return state->barrier_bytes ? round_up(end, MBARRIER_BYTES) + state->barrier_bytes : end;
}
