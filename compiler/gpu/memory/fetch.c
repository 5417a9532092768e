// Sends the loads that feed dots through rings of shared memory. Afterwards each such load is a
// FROM_SHARED of a RING_WAIT's buffer, and a FILL somewhere earlier brings its data.
#include "compiler/gpu/passes.h"

static const int transposed[] = {1, 0};

bool gpu_is_fetchable(const ir_inst *inst, int rank)
{
    scalar_bits pad = 0;
    return inst->op == IR_LOAD && inst->results[0]->type.rank == rank &&
           ir_is_constant(ir_access_data(inst, 0), &pad) && pad == 0;
}

static gpu_fetch *fetch_new(const gpu_plan *plan, ir_inst *load)
{
    const ir_type *type = &load->results[0]->type;
    gpu_fetch *fetch = ARENA_NEW(plan->memory, gpu_fetch, 1);
    fetch->load = load;
    fetch->format = type->rank == 1
                        ? shared_dense(type)
                        : shared_swizzled(type, type->shape, load->note->access->fastest_axis);
    return fetch;
}

static gpu_fetch *fetch_of(const gpu_plan *plan, gpu_fetch **fetches, ir_inst *load)
{
    gpu_fetch **fetch = &fetches[load->results[0]->id];
    *fetch = *fetch ? *fetch : fetch_new(plan, load);
    return *fetch;
}

gpu_fetch *gpu_fetch_for_stream(const gpu_plan *plan, ir_inst *load)
{
    if (!gpu_is_fetchable(load, 1) && !gpu_is_fetchable(load, 2)) {
        return NULL;
    }
    const ir_type *type = &load->results[0]->type;
    const gpu_access *access = load->note->access;
    int bytes = dtype_bytes(type->element);
    // cp.async moves at least 4 bytes for each thread.
    bool suits = access->sure_start * bytes == 16 &&
                 type->shape[access->fastest_axis] * bytes >= 32 &&
                 ir_element_count(type) * bytes >= 4 * (int64_t)plan->space.count;
    gpu_fetch *fetch = suits ? fetch_new(plan, load) : NULL;
    // A swizzle would pad a few rows to eight.
    if (fetch && type->rank == 2 && access->fastest_axis == 1 && type->shape[0] < 8) {
        fetch->format = shared_dense(type);
    }
    return fetch;
}

static bool is_readable(const gpu_fetch *fetch, const ir_inst *dot, int operand, bool flipped)
{
    shared_format seen = flipped ? shared_permute(&fetch->format, transposed) : fetch->format;
    return gpu_dot_reads_format(dot, operand, &seen);
}

// Says why a load that feeds a dot cannot go straight into shared memory.
static void explain_detour(gpu_plan *plan, const ir_value *tile)
{
    const ir_inst *load = ir_match(tile, IR_LOAD);
    const char *why = tile->type.rank == 2 ? "its `pad` is not 0" : "its tile is not a matrix";
    for (int way = 0; ir_match(tile, IR_IF) && way < 2 && !load; way++) {
        load = ir_match(tile->inst->regions[way]->last->operands[tile->index], IR_LOAD);
        why = "it is loaded in a branch; choose its tile number there, or choose with `where`";
    }
    if (!tile->inst) {
        load = ir_match(loop_next(tile->region->owner, loop_index_of(tile)), IR_LOAD);
        why = "the loop carries it; load it where it is used, and the compiler will load ahead";
    }
    if (load) {
        gpu_fall_short(plan, load->span, "`%s` passes through registers on its way to the dot: %s",
                       plan->kernel->signature->params[load->access->param].name, why);
    }
}

// Whether cp.async should bring whole chunks of a load's rows, for want of even aligned words.
static bool is_better_skewed(const ir_inst *load)
{
    const gpu_access *access = load->note->access;
    return access->ragged_alignment &&
           access->sure_start * dtype_bytes(ir_access_type(load)->element) < 4 &&
           gpu_has_scalar_operands(load, load->operand_count);
}

static void suit_reader(gpu_fetch *fetch, const ir_inst *dot, int operand, bool flipped)
{
    const ir_value *tile = fetch->load->results[0];
    const int *needed = dot->note->dot->operands[operand]->shape;
    int filled[2];
    for (int axis = 0; axis < 2; axis++) {
        int now = fetch->format.filled[axis];
        filled[axis] = needed[axis ^ flipped] > now ? needed[axis ^ flipped] : now;
    }
    int k_axis = gpu_dot_k_axis(dot, operand);
    fetch->needs_zeros |= needed[k_axis] > tile->type.shape[k_axis ^ flipped];
    fetch->format = shared_swizzled(&tile->type, filled, fetch->format.inner);
    // Elements that are copied one by one can be transposed on the way.
    if (!fetch->first_dot && tile->inst->note->access->sure_start == 1 && !fetch->is_skewed &&
        !is_readable(fetch, dot, operand, flipped)) {
        fetch->format = shared_swizzled(&tile->type, filled, fetch->format.outer);
    }
    fetch->needs_rewriting |= !is_readable(fetch, dot, operand, flipped);
    fetch->first_dot = fetch->first_dot ? fetch->first_dot : dot;
}

static void add_reader(gpu_plan *plan, gpu_fetch **fetches, const ir_inst *dot, int operand)
{
    bool flipped = false;
    const ir_value *tile = gpu_behind_transposes(dot->operands[operand], &flipped);
    if (!tile->inst || !gpu_is_fetchable(tile->inst, 2)) {
        explain_detour(plan, tile);
        return;
    }
    gpu_fetch *fetch = fetch_of(plan, fetches, tile->inst);
    fetch->is_skewed = is_better_skewed(tile->inst);
    suit_reader(fetch, dot, operand, flipped);
    if (fetch->is_skewed) {
        fetch->unskewed = fetch->unskewed ? fetch->unskewed : fetch_new(plan, tile->inst);
        suit_reader(fetch->unskewed, dot, operand, flipped);
    }
}

// The other loads of a loop with a dot would stall it just as long.
static void add_neighbours(const gpu_plan *plan, gpu_fetch **fetches, const ir_region *region)
{
    const bool *is_scale = gpu_find_scales(plan, region);
    IR_FOR_EACH (inst, region) {
        if (!gpu_is_fetchable(inst, 1) && !gpu_is_fetchable(inst, 2)) {
            continue;
        }
        const ir_type *type = &inst->results[0]->type;
        const gpu_access *access = inst->note->access;
        int bytes = dtype_bytes(type->element);
        if (access->sure_vector * bytes == 16 && type->shape[access->fastest_axis] * bytes >= 32) {
            fetch_of(plan, fetches, inst);
        } else if (type->rank == 1 && type->shape[0] >= WARP_SIZE &&
                   access->sure_start * bytes >= 4 && gpu_producer_can_copy(plan) &&
                   !is_scale[inst->results[0]->id]) {
            fetch_of(plan, fetches, inst)->is_narrow = true;
        }
    }
}

gpu_fetch **gpu_find_fetches(gpu_plan *plan)
{
    gpu_fetch **fetches = ARENA_NEW(plan->memory, gpu_fetch *, plan->kernel->value_count);
    const ir_region *surveyed = NULL;
    IR_WALK (inst, plan->kernel->body) {
        if (inst->op != IR_DOT) {
            continue;
        }
        add_reader(plan, fetches, inst, 0);
        add_reader(plan, fetches, inst, 1);
        if (inst->parent != surveyed && gpu_is_in_loop(inst)) {
            add_neighbours(plan, fetches, inst->parent);
            surveyed = inst->parent;
        }
    }
    return fetches;
}

int gpu_fetch_bytes(const gpu_fetch *fetch)
{
    const shared_format *format = &fetch->format;
    return format->bytes +
           (fetch->is_skewed ? format->filled[format->outer] * (CHUNK_BYTES + 4) : 0);
}

gpu_ring *gpu_ring_new(gpu_plan *plan, bool in_loop)
{
    gpu_ring *ring = ARENA_NEW(plan->memory, gpu_ring, 1);
    ring->number = plan->ring_count;
    ring->in_loop = in_loop;
    ring->fewest_stages = 1;
    ring->storage.alignment = 128;
    ARENA_PUSH(plan->memory, plan->rings, plan->ring_count, ring);
    return ring;
}

ir_inst *gpu_build_ring_op(ir_builder *builder, ir_op op, gpu_ring *ring)
{
    ir_inst *inst = ir_build(builder, op, NULL, 0);
    gpu_note_new(&builder->kernel->context->memory, inst)->ring = ring;
    return inst;
}

// Moves the highest register bits to the counter of a loop, as if that numbered more threads.
// Each round has as many elements in flight as there are registers for.
static const layout *with_rounds(const gpu_plan *plan, const layout *in, int outer, bool produces)
{
    int spare = produces ? gpu_spare_registers(plan, 1) : 0;
    int most = plan->warps > WARPGROUP_WARPS && spare >= 112 ? 64 : spare >= 72 ? 32 : 16;
    while (in->register_count > most) {
        int axis = in->registers_along[outer] > 1 ? outer : 1 - outer;
        int bit = log2_ceil(in->shape[axis]) - 1;
        while (in->thread_mask[axis] >> bit & 1) {
            bit--;
        }
        layout draft = *in;
        draft.threads[draft.space.bits++] = (tile_bit){axis, bit};
        draft.space.count = 1 << draft.space.bits;
        in = layout_finish(plan->memory, &draft);
    }
    return in;
}

static bool try_skewed_fill(const gpu_plan *plan, const gpu_fetch *fetch, gpu_access *access,
                            const gpu_place *place, thread_space space)
{
    const shared_format *format = place->format;
    int width = CHUNK_BYTES / format->element_bytes;
    if (!fetch->is_skewed || format->filled[format->inner] % width) {
        return false;
    }
    // In a small tile some threads then hold copies, which is better than narrower vectors.
    ir_type chunks = {TILE_U8, 2, {format->filled[0], format->filled[1]}};
    chunks.shape[format->inner] /= width;
    layout draft =
        *layout_coalesced(plan->memory, &chunks, space, (layout_wishes){format->inner, 1, 0});
    draft.shape[format->inner] *= width;
    for (int i = 0; i < space.bits; i++) {
        draft.threads[i].bit += draft.threads[i].axis == format->inner ? log2_ceil(width) : 0;
    }
    access->layout = layout_finish(plan->memory, &draft);
    access->vector = width;
    access->transport = TRANSPORT_ASYNC;
    place->buffer->skewed = true;
    place->buffer->bytes = gpu_fetch_bytes(fetch);
    return true;
}

static void fill_by_threads(gpu_plan *plan, const gpu_fetch *fetch, const ir_inst *load,
                            const gpu_place *place, bool produces)
{
    gpu_access *access = load->note->access;
    const shared_format *format = place->format;
    ir_type filled = {TILE_U8, format->rank, {format->filled[0], format->filled[1]}};
    thread_space space = produces ? thread_space_of(WARPGROUP_THREADS) : plan->space;
    if (try_skewed_fill(plan, fetch, access, place, space)) {
        return;
    }
    // cp.async can stop within a vector, so the upper bound may be anywhere.
    bool can_stop = access->sure_start * format->element_bytes >= 4 && !access->rounds;
    layout_wishes wishes = {access->fastest_axis,
                            can_stop ? access->sure_start : access->sure_vector, 0};
    // Warps take rows, so that a thread has a few of each axis, and shares the work on their
    // indices.
    if (wishes.vector == 1 && format->rank == 2 &&
        !gpu_has_scalar_operands(load, load->access->rank)) {
        wishes.reduced = 1U << access->fastest_axis;
    }
    access->layout = layout_coalesced(plan->memory, &filled, space, wishes);
    int run = layout_run(access->layout, access->fastest_axis);
    access->vector = run < wishes.vector ? run : wishes.vector;
    if (access->vector * format->element_bytes >= 4 && !access->rounds) {
        access->transport = TRANSPORT_ASYNC;
    } else if (access->sure_vector < access->vector) {
        access->vector = access->sure_vector;
    }
    if (access->vector == 1 && format->rank == 2 &&
        gpu_has_scalar_operands(load, load->operand_count)) {
        access->layout = with_rounds(plan, access->layout, 1 - access->fastest_axis, produces);
    }
}

static const char *tma_obstacle(const gpu_plan *plan, const gpu_fetch *fetch)
{
    return fetch->needs_zeros ? "TMA cannot pad a tile along K"
                              : gpu_tma_obstacle(plan, fetch->load);
}

static bool suits_tma(const gpu_plan *plan, const gpu_fetch *fetch)
{
    return !tma_obstacle(plan, fetch) &&
           fetch->format.inner == fetch->load->note->access->fastest_axis;
}

bool gpu_takes_only_tma(const gpu_plan *plan, const gpu_fetch *fetch)
{
    return suits_tma(plan, fetch) && !fetch->load->access->sliced;
}

void gpu_sketch_ring(const gpu_plan *plan, const gpu_fetch *fetch, gpu_ring *ring)
{
    const shared_format *format = &fetch->format;
    const gpu_access *access = fetch->load->note->access;
    bool only_tma = gpu_takes_only_tma(plan, fetch);
    ring->tma_bytes += only_tma ? format->bytes : 0;
    ring->has_tma |= suits_tma(plan, fetch);
    ring->has_async_copies |= !only_tma;
    ring->has_plain_copies |=
        !only_tma && (fetch->is_skewed || access->rounds || format->bytes < SWIZZLE_ALIGNMENT ||
                      access->sure_start * format->element_bytes < 4);
    int alignment = ring->storage.alignment;
    alignment = ring->storage.alignment =
        8 * format->swizzle > alignment ? 8 * format->swizzle : alignment;
    ring->slot_bytes = round_up(round_up(ring->slot_bytes, alignment) +
                                    (only_tma ? format->bytes : gpu_fetch_bytes(fetch)),
                                alignment);
}

ir_value *gpu_join_ring(gpu_plan *plan, const gpu_fetch *fetch, ir_inst *wait)
{
    gpu_ring *ring = wait->note->ring;
    ir_inst *load = fetch->load;
    const shared_format *format = &fetch->format;
    ir_value *result = ir_add_result(plan->kernel, wait, load->results[0]->type);
    result->place = gpu_in_new_buffer(plan->memory, format);
    gpu_buffer *buffer = result->place->buffer;
    const char *obstacle = tma_obstacle(plan, fetch);
    gpu_access *access = load->note->access;
    bool by_tma = plan->producer && suits_tma(plan, fetch);
    if (plan->producer && gpu_takes_only_tma(plan, fetch)) {
        ring->tma_bytes += format->bytes;
    } else {
        fill_by_threads(plan, fetch, load, result->place, plan->producer != NULL);
        // What keeps the copies narrow matters more than what rules out TMA.
        bool is_narrow = access->why && access->transport == TRANSPORT_THREADS;
        access->why = plan->producer && !is_narrow ? obstacle : access->why;
        ring->has_async_copies |= access->transport == TRANSPORT_ASYNC;
        ring->has_plain_copies |= access->transport == TRANSPORT_THREADS || buffer->skewed;
        by_tma &= access->transport == TRANSPORT_ASYNC && !buffer->skewed;
    }
    if (by_tma) {
        gpu_use_tma(plan, load, format->swizzle ? format->panel_bytes / format->swizzle : 1,
                    format->swizzle);
        ring->has_tma = true;
    }

    if (buffer->alignment > ring->storage.alignment) {
        ring->storage.alignment = buffer->alignment;
    }
    buffer->ring = ring;
    buffer->offset = round_up(ring->slot_bytes, ring->storage.alignment);
    ring->slot_bytes = round_up(buffer->offset + buffer->bytes, ring->storage.alignment);
    return result;
}

void gpu_become_fill(ir_inst *load, const ir_value *buffer)
{
    load->op = IR_FILL;
    load->results[0]->place = buffer->place;
}

void gpu_become_read(ir_inst *load, ir_value *buffer)
{
    gpu_become(load, IR_FROM_SHARED, buffer, NULL);
}

// Lets a dot read the buffer itself, through any transposes, where it can take that format.
static void read_directly(gpu_plan *plan, ir_inst *dot, int operand)
{
    bool flipped = false;
    const ir_value *tile = gpu_behind_transposes(dot->operands[operand], &flipped);
    if (!ir_match(tile, IR_FROM_SHARED)) {
        return;
    }
    ir_value *buffer = tile->inst->operands[0];
    shared_format format = *buffer->place->format;
    format = flipped ? shared_permute(&format, transposed) : format;
    if (!gpu_dot_reads_format(dot, operand, &format)) {
        return;
    }
    if (flipped) {
        ir_builder builder = ir_builder_before(plan->kernel, dot);
        buffer = gpu_build_placed(&builder, IR_VIEW, dot->operands[operand]->type, buffer,
                                  gpu_in_buffer(plan->memory, buffer->place->buffer, &format));
    }
    dot->operands[operand] = buffer;
}

// A load that cannot run ahead still spares the registers by filling a buffer of its own.
static void fill_in_place(gpu_plan *plan, gpu_fetch **fetches, int value_count)
{
    ir_value **no_map = ARENA_NEW(plan->memory, ir_value *, plan->kernel->value_count);
    IR_WALK (inst, plan->kernel->body) {
        int id = inst->op == IR_LOAD ? inst->results[0]->id : value_count;
        const gpu_fetch *fetch = id < value_count ? fetches[id] : NULL;
        if (!fetch || !fetch->first_dot || fetch->needs_rewriting ||
            !gpu_has_room_to_fill(plan, fetch)) {
            continue;
        }
        ir_builder builder = ir_builder_before(plan->kernel, inst);
        ir_inst *fill = ir_clone(&builder, inst, no_map);
        no_map[id] = NULL;
        fill->op = IR_FILL;
        fill->results[0]->place = gpu_in_new_buffer(plan->memory, &fetch->format);
        // A producer's or a pipeline's copy of the load still has the old note.
        gpu_access *access = arena_copy(plan->memory, inst->note->access, 1, sizeof *access);
        gpu_note_new(plan->memory, fill)->access = access;
        fill_by_threads(plan, fetch, fill, fill->results[0]->place, false);
        gpu_become_read(inst, fill->results[0]);
    }
}

void gpu_finish_fetches(gpu_plan *plan, gpu_fetch **fetches, int value_count)
{
    fill_in_place(plan, fetches, value_count);
    IR_WALK (inst, plan->kernel->body) {
        if (inst->op == IR_DOT) {
            read_directly(plan, inst, 0);
            read_directly(plan, inst, 1);
        }
    }
}
