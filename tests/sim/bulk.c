// Bulk copies, with and without a tensor map (TMA).
#include "tests/sim/machine.h"
#include "tests/sim/tensor_map.h"

enum {
    CHUNK = 16,
    BOX_ALIGNMENT = 128
};

// One thread's bulk copy.
typedef struct {
    warp *w;
    const instruction *in;
    int lane;
    bool is_store;
    uint32_t shared; // the address of the box, in the block that is being served
    state_space shared_space;
    tensor_map map;
    int32_t origin[MAX_RANK];
} bulk_copy;

static bool is_reduction(const instruction *in)
{
    return strncmp(in->form->op->name, "cp.reduce", 9) == 0;
}

static void add_load(bulk_copy *copy, place to, const place *from, uint32_t size, uint32_t valid)
{
    warp *w = copy->w;
    copy_piece piece = {.to = to, .size = size, .valid = valid, .issued_by = copy->in};
    if (valid) {
        touch how = touch_by(w, copy->lane, TOUCH_ASYNC_PROXY);
        race_read(w, from, valid, &how);
        piece.from = from->bytes;
    }
    piece.reduces = is_reduction(copy->in) ? copy->in->form->type[0] : TYPE_NONE;
    piece.rounds = copy->map.type == TF32;
    *LIST_ADD(w->launch->pieces) = piece;
}

// A store's reads and writes belong to two agents of its thread, whose time is the group's number.
static void add_store(bulk_copy *copy, place to, place from, uint32_t size, ptx_type type)
{
    warp *w = copy->w;
    lane_copies *state = &w->lanes[copy->lane];
    if (!state->bulk_agent) {
        state->bulk_agent = w->cluster->agent_count;
        w->cluster->agent_count += 2;
    }
    state->last_bulk_store = state->bulk_groups + 1;
    state->bulk_store = copy->in;
    touch how = touch_by(w, copy->lane, TOUCH_ASYNC_PROXY);
    how.time = state->last_bulk_store;
    how.agent = (uint16_t)state->bulk_agent;
    race_read(w, &from, size, &how);
    how.agent++;
    how.flags |= is_reduction(copy->in) ? TOUCH_STRONG : 0;
    race_write(w, &to, size, &how, NULL);
    copy_piece piece = {
        .to = to,
        .from = from.bytes,
        .size = size,
        .valid = size,
        .issued_by = copy->in,
        .reduces = is_reduction(copy->in) ? type : TYPE_NONE,
        .lane = copy->lane,
        .group = state->last_bulk_store,
    };
    if (w->launch->options.early) {
        piece_deliver(&piece);
    } else {
        *LIST_ADD(w->own.bulk_stores) = piece;
    }
}

// Moves 16 bytes of a box, of which the first `valid` lie inside the tensor.
static void add_chunk(bulk_copy *copy, uint32_t offset, uint64_t global, uint32_t valid)
{
    static const uint16_t nans[CHUNK / 2] = {0x7ff7, 0x7ff7, 0x7ff7, 0x7ff7,
                                             0x7ff7, 0x7ff7, 0x7ff7, 0x7ff7};
    warp *w = copy->w;
    uint32_t address = swizzled(copy->shared + offset, copy->map.swizzle);
    place shared = place_at(w, copy->lane, copy->shared_space, address, CHUNK, CHUNK);
    // As in hardware, a store is clipped only to whole chunks.
    valid = copy->is_store && valid ? CHUNK : valid;
    place inside = valid ? place_at(w, copy->lane, SPACE_GLOBAL, global, valid, CHUNK) : shared;
    if (copy->is_store) {
        if (valid) {
            add_store(copy, inside, shared, CHUNK, copy->map.type);
        }
        return;
    }
    if (!copy->map.fills_nan || valid == CHUNK) {
        add_load(copy, shared, &inside, CHUNK, valid);
        return;
    }
    if (valid) {
        add_load(copy, shared, &inside, valid, valid);
    }
    shared.address += valid;
    shared.bytes += valid;
    *LIST_ADD(w->launch->pieces) = (copy_piece){
        .to = shared, .from = (const uint8_t *)nans, .size = CHUNK - valid, .valid = CHUNK - valid};
}

static void add_row(bulk_copy *copy, uint32_t offset, uint64_t global, bool is_inside)
{
    int64_t width = type_bytes(copy->map.type);
    int64_t row_end = is_inside ? (int64_t)copy->map.extents[0] * width : 0;
    for (int64_t byte = 0; byte < copy->map.box[0] * width; byte += CHUNK) {
        int64_t start = copy->origin[0] * width + byte;
        int64_t valid = start < 0 || start >= row_end ? 0 : row_end - start;
        add_chunk(copy, offset + (uint32_t)byte, global + (uint64_t)start,
                  valid < CHUNK ? (uint32_t)valid : CHUNK);
    }
}

static void add_box(bulk_copy *copy)
{
    const tensor_map *map = &copy->map;
    uint32_t position[MAX_RANK] = {0};
    int axis = 0;
    for (uint32_t offset = 0; axis < map->rank; offset += map->box[0] * type_bytes(map->type)) {
        uint64_t global = map->base;
        bool is_inside = true;
        for (axis = 1; axis < map->rank; axis++) {
            uint64_t index = (uint64_t)((int64_t)copy->origin[axis] + position[axis]);
            is_inside &= index < map->extents[axis];
            global += index * map->strides[axis - 1];
        }
        add_row(copy, offset, global, is_inside);
        for (axis = 1; axis < map->rank && (position[axis] += map->steps[axis]) >= map->box[axis];
             axis++) {
            position[axis] = 0;
        }
    }
}

static void read_tensor_map(bulk_copy *copy)
{
    warp *w = copy->w;
    const operand *tensor = &copy->in->operands[!copy->is_store];
    uint64_t address = address_of(w, copy->in, !copy->is_store, copy->lane);
    place at = place_at(w, copy->lane, SPACE_GENERIC, address, TENSOR_MAP_BYTES, 64);
    tensor_map *map = memcpy(&copy->map, at.bytes, sizeof copy->map);
    if ((at.space != SPACE_PARAM && at.space != SPACE_GLOBAL) || map->magic != TENSOR_MAP_MAGIC) {
        fault_illegal(w, "the operand is no tensor map in parameter, constant or global space");
    }
    if (!has(copy->in->form, MOD_D1 + map->rank - 1) || tensor->count != 1 + map->rank) {
        fault_illegal(w, "the tensor map has rank %d", map->rank);
    }
    for (int axis = 0; axis < map->rank; axis++) {
        copy->origin[axis] = (int32_t)item(w, tensor, 1 + axis)[copy->lane];
        if (copy->is_store && copy->origin[axis] < 0) {
            fault_illegal(w, "a tensor store has the negative coordinate %d", copy->origin[axis]);
        }
    }
    if ((uint32_t)copy->origin[0] * type_bytes(map->type) % CHUNK) {
        fault_illegal(w, "the inner coordinate %d is not 16-byte aligned", copy->origin[0]);
    }
    if (map->swizzle && map->box[0] * type_bytes(map->type) != map->swizzle) {
        fault_illegal(w, "a box that is narrower than its swizzle is not simulated");
    }
}

static void add_run(bulk_copy *copy)
{
    warp *w = copy->w;
    const instruction *in = copy->in;
    uint32_t size = (uint32_t)source(w, in, 2)[copy->lane];
    if (size % CHUNK) {
        fault_illegal(w, "the size of a bulk copy must be a multiple of 16");
    }
    bool between_blocks = !has(in->form, MOD_GLOBAL);
    uint64_t address = address_of(w, in, !copy->is_store, copy->lane);
    place shared = place_at(w, copy->lane, copy->shared_space, copy->shared, size, CHUNK);
    place other =
        place_at(w, copy->lane, between_blocks ? SPACE_SHARED : SPACE_GLOBAL, address, size, CHUNK);
    if (copy->is_store) {
        add_store(copy, other, shared, size, in->form->type[0]);
    } else {
        add_load(copy, shared, &other, size, size);
    }
}

static void add_pieces(bulk_copy *copy)
{
    if (copy->map.rank) {
        place_at(copy->w, copy->lane, copy->shared_space, copy->shared, CHUNK, BOX_ALIGNMENT);
        add_box(copy);
    } else {
        add_run(copy);
    }
}

static void start_load(bulk_copy *copy, uint32_t barrier_address)
{
    warp *w = copy->w;
    mbarrier *barrier = mbarrier_at(w, copy->lane, SPACE_CLUSTER, barrier_address);
    if ((int)(copy->shared >> RANK_SHIFT) != barrier->owner->rank) {
        fault_illegal(w, "the destination and the mbarrier must be in one block");
    }
    add_pieces(copy);
    unsigned flags = TOUCH_ASYNC_PROXY | (is_reduction(copy->in) ? TOUCH_STRONG : 0);
    transfer_start(w, (transfer){.barrier = barrier, .lane = copy->lane, .flags = (uint16_t)flags});
}

// A multicast reaches the same offsets in each block of its mask.
static void start_loads(bulk_copy *copy)
{
    warp *w = copy->w;
    int barrier_operand = copy->map.rank ? 2 : 3;
    uint32_t barrier = (uint32_t)address_of(w, copy->in, barrier_operand, copy->lane);
    if (!has(copy->in->form, MOD_MULTICAST)) {
        start_load(copy, barrier);
        return;
    }
    const uint32_t offset_mask = (uint32_t)low_bits(RANK_SHIFT);
    uint32_t blocks = (uint16_t)source(w, copy->in, barrier_operand + 1)[copy->lane];
    for (; blocks; blocks &= blocks - 1) {
        uint32_t base = (uint32_t)first_lane(blocks) << RANK_SHIFT;
        copy->shared = base | (copy->shared & offset_mask);
        start_load(copy, base | (barrier & offset_mask));
    }
}

static void run_bulk_copy(warp *w, const instruction *in)
{
    bool is_store = in->form->space == SPACE_GLOBAL;
    if (!has(in->form, is_store ? MOD_BULK_GROUP : MOD_COMPLETE_TX)) {
        fault_illegal(w, "loads complete on an mbarrier, and stores in a bulk group");
    }
    for (uint32_t rest = w->active; rest; rest &= rest - 1) {
        bulk_copy copy = {.w = w, .in = in, .lane = first_lane(rest), .is_store = is_store};
        copy.shared = (uint32_t)address_of(w, in, is_store, copy.lane);
        copy.shared_space = is_store ? SPACE_SHARED : in->form->space;
        if (strstr(in->form->op->name, "tensor")) {
            read_tensor_map(&copy);
        }
        if (is_store) {
            add_pieces(&copy);
        } else {
            start_loads(&copy);
        }
    }
}

static void run_commit(warp *w, const instruction *in)
{
    (void)in;
    for (uint32_t rest = w->active; rest; rest &= rest - 1) {
        w->lanes[first_lane(rest)].bulk_groups++;
    }
}

static void run_wait(warp *w, const instruction *in)
{
    uint32_t allowed = uniform_value(w, in, 0);
    for (uint32_t rest = w->active; rest; rest &= rest - 1) {
        lane_copies *state = &w->lanes[first_lane(rest)];
        if (state->bulk_agent && state->bulk_groups > state->bulk_groups_read + allowed) {
            state->bulk_groups_read = state->bulk_groups - allowed;
            clock_advance(&w->own.clock, state->bulk_agent, state->bulk_groups_read);
        }
        if (state->bulk_agent && state->bulk_groups > allowed && !has(in->form, MOD_READ)) {
            clock_advance(&w->own.clock, state->bulk_agent + 1, state->bulk_groups - allowed);
        }
    }
    piece_list *stores = &w->own.bulk_stores;
    int kept = 0;
    for (int i = 0; i < stores->count; i++) {
        if (stores->at[i].group <= w->lanes[stores->at[i].lane].bulk_groups_read) {
            piece_deliver(&stores->at[i]);
        } else {
            stores->at[kept++] = stores->at[i];
        }
    }
    stores->count = kept;
}

void bulk_stores_note_exit(warp *w, uint32_t lanes)
{
    for (uint32_t rest = lanes; rest; rest &= rest - 1) {
        const lane_copies *state = &w->lanes[first_lane(rest)];
        if (state->last_bulk_store > state->bulk_groups_read) {
            fault(w, first_lane(rest), CUDA_ERROR_LAUNCH_FAILED,
                  "the thread exits while its bulk store at line %d may still read shared memory",
                  state->bulk_store->line);
        }
    }
}

#define BULK \
    " global shared::cta shared::cluster mbarrier::complete_tx::bytes bulk_group L2::cache_hint"
#define TENSOR " 1d 2d 3d 4d 5d tile"
#define REDUCTIONS "add min max inc dec and or xor noftz"

const opcode bulk_opcodes[] = {
    {"cp.async.bulk.commit_group", "", NO_TYPE, "", .run = run_commit},
    {"cp.async.bulk.wait_group", "s", NO_TYPE, "read", .run = run_wait},
    {"cp.async.bulk.tensor", "aa?***", NO_TYPE, "multicast::cluster" TENSOR BULK,
     .run = run_bulk_copy},
    {"cp.reduce.async.bulk.tensor", "aa?s", NO_TYPE, REDUCTIONS TENSOR BULK, .run = run_bulk_copy},
    {"cp.async.bulk", "aas?***", NO_TYPE, "multicast::cluster" BULK, .run = run_bulk_copy},
    {"cp.reduce.async.bulk", "aas?*", REGISTER_TYPES | HALF_TYPES, REDUCTIONS BULK,
     .run = run_bulk_copy},
    {0},
};
