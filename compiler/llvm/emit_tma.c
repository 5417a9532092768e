// Loads and stores by the tensor memory accelerator.
#include "compiler/llvm/emit.h"

#include <string.h>

// No mapped array is longer, so a position beyond it may be clamped, and then offset in 32 bits.
#define FAR (1 << 30)
// From this PTX on, a copy can say that it goes to the block's own memory. For sm_120, ptxas makes
// any other a call to the driver, and then ignores setmaxnreg too.
#define OWN_MEMORY_PTX 86

static void find_origin(emitter *e, const ir_inst *inst, const tensor_map_recipe *map,
                        LLVMValueRef *origin)
{
    for (int i = 0; i < map->rank; i++) {
        const value_range *range = &inst->note->access->position[map->axes[i]];
        LLVMValueRef position = emit_scalar_of(e, ir_access_position(inst, map->axes[i]));
        if (range->min < -FAR || range->max > FAR) {
            position = emit_clamp(e, position, range->min < 0 ? -FAR : 0, FAR);
        }
        origin[i] = LLVMBuildTrunc(e->builder, position, e->i32, "");
    }
}

static void move_origin(emitter *e, const ir_inst *inst, const tensor_map_recipe *map,
                        const LLVMValueRef *origin, const LLVMValueRef *by, LLVMValueRef *moved)
{
    for (int i = 0; i < map->rank; i++) {
        int along = inst->access->tile_axis[map->axes[i]];
        moved[i] = along < 0 ? origin[i] : emit_add(e, origin[i], by[along]);
    }
}

// The tile's coordinates for the box that starts at this byte of its buffer.
static void find_corner(emitter *e, const shared_format *format, const tensor_map_recipe *map,
                        int offset, LLVMValueRef *corner)
{
    corner[0] = corner[1] = emit_i32(e, 0);
    if (format->swizzle) {
        int panel = offset / format->panel_bytes;
        corner[format->inner] = emit_i32(e, (int64_t)panel * map->box[0]);
        corner[format->outer] = emit_i32(e, offset % format->panel_bytes / format->swizzle);
    }
}

// With `for_twins`, it loads this twin's half of the boxes, for both.
static void load_boxes(emitter *e, const ir_inst *inst, const LLVMValueRef *tile_origin,
                       LLVMValueRef buffer, LLVMValueRef barrier, bool for_twins)
{
    int index = inst->note->access->map;
    const tensor_map_recipe *map = &e->plan->entry.maps[index];
    const shared_format *format = inst->results[0]->place->format;
    int box_bytes = format->element_bytes;
    for (int i = 0; i < map->rank; i++) {
        box_bytes *= map->box[i];
    }
    LLVMValueRef origin[TENSOR_MAP_MAX_RANK];
    LLVMValueRef by[2];
    memcpy(origin, tile_origin, sizeof origin);
    int bytes = format->bytes / (for_twins ? TWINS : 1);
    if (for_twins) {
        find_corner(e, format, map, bytes, by);
        by[0] = emit_mul(e, e->twin, by[0]);
        by[1] = emit_mul(e, e->twin, by[1]);
        move_origin(e, inst, map, origin, by, origin);
        buffer = emit_add(e, buffer, emit_times(e, e->twin, bytes));
    }
    bool is_own = !for_twins && e->plan->options->target->ptx_version >= OWN_MEMORY_PTX;
    for (int offset = 0; offset < bytes; offset += box_bytes) {
        LLVMValueRef corner[TENSOR_MAP_MAX_RANK];
        find_corner(e, format, map, offset, by);
        move_origin(e, inst, map, origin, by, corner);
        emit_ptx(e,
                 "cp.async.bulk.tensor.%dd.shared::%s.global.mbarrier::complete_tx::bytes%s "
                 "[%v], [%v, %l], [%v]%s;",
                 map->rank, is_own ? "cta" : "cluster", for_twins ? ".multicast::cluster" : "",
                 emit_plus(e, buffer, offset), e->maps[index], corner, map->rank, barrier,
                 for_twins ? ", 3" : "");
    }
}

// An elected lane is known to be alone, which spares ptxas a loop over the lanes for each request.
static LLVMValueRef elect_if(emitter *e, LLVMValueRef warp_takes_part)
{
    LLVMValueRef elected = NULL;
    emit_ptx_to(e, (ptx_results){&elected, 1, e->i1}, "elect.sync _|%o, -1;");
    return emit_and(e, elected, warp_takes_part);
}

// Whether this thread sends a producer's requests.
static LLVMValueRef is_requester(emitter *e)
{
    return emit_is_true(e->is_leader)
               ? e->is_leader
               : elect_if(e, emit_compare(e, LLVMIntEQ, e->warp_start, e->plan->space.count));
}

void emit_tma_load(emitter *e, const ir_inst *inst, LLVMValueRef buffer, LLVMValueRef barrier)
{
    branch requests = emit_if(e, is_requester(e));
    LLVMValueRef origin[TENSOR_MAP_MAX_RANK] = {0};
    find_origin(e, inst, &e->plan->entry.maps[inst->note->access->map], origin);
    if (inst->note->access->is_multicast) {
        branch shares = emit_if(e, e->are_twins);
        load_boxes(e, inst, origin, buffer, barrier, true);
        emit_else(e, &shares);
        load_boxes(e, inst, origin, buffer, barrier, false);
        emit_end_if(e, &shares, NULL, NULL, 0);
    } else {
        load_boxes(e, inst, origin, buffer, barrier, false);
    }
    emit_end_if(e, &requests, NULL, NULL, 0);
}

LLVMValueRef emit_is_within_slices(emitter *e, const ir_inst *inst)
{
    LLVMValueRef within = emit_true(e);
    for (int axis = 0; axis < inst->access->rank; axis++) {
        if (!(inst->access->sliced >> axis & 1)) {
            continue;
        }
        int along = inst->access->tile_axis[axis];
        LLVMValueRef first = emit_scalar_of(e, ir_access_position(inst, axis));
        LLVMValueRef lower = emit_scalar_of(e, ir_access_lower(inst, axis));
        LLVMValueRef last_start = emit_plus(e, emit_scalar_of(e, ir_access_upper(inst, axis)),
                                            along < 0 ? -1 : -ir_access_type(inst)->shape[along]);
        within = emit_and(e, within, LLVMBuildICmp(e->builder, LLVMIntSGE, first, lower, ""));
        within = emit_and(e, within, LLVMBuildICmp(e->builder, LLVMIntSLE, first, last_start, ""));
    }
    return within;
}

// One warp's share of a piece: its lanes alone, over the piece's rows and columns.
static const layout *piece_layout(emitter *e, const layout *in, int columns)
{
    int shape[] = {STAGED_ROWS, columns};
    layout draft = layout_begin(2, shape, thread_space_of(WARP_SIZE));
    for (int i = 0; i < LANE_BITS; i++) {
        draft.threads[i] = in->threads[i];
    }
    return layout_finish(e->memory, &draft);
}

static void stage_piece(emitter *e, const ir_value *tile, const coordinates *corner,
                        const layout *piece, LLVMValueRef buffer)
{
    LLVMValueRef *registers = ARENA_NEW(e->memory, LLVMValueRef, piece->register_count);
    for (int i = 0; i < piece->register_count; i++) {
        coordinates part = layout_register_part(piece, i);
        part.at[0] += corner->at[0];
        part.at[1] += corner->at[1];
        registers[i] = emit_register_at(e, tile, &part);
    }
    ir_type type = {tile->type.element, 2, {piece->shape[0], piece->shape[1]}};
    shared_format format = shared_swizzled(&type, type.shape, 1);
    thread_site where = emit_thread_site(e, piece, e->thread);
    shared_site site = emit_shared_site(e, buffer, &format, type.element, &where, SHARED_WRITE);
    emit_shared_write(e, &site, registers);
}

typedef struct {
    const ir_inst *inst;
    thread_site warp;
    LLVMValueRef staging, is_sender;
    LLVMValueRef origin[TENSOR_MAP_MAX_RANK];
} sender;

static LLVMValueRef piece_buffer(emitter *e, const sender *state, int number)
{
    return emit_plus(e, state->staging, number % 2 ? STAGED_PIECE_BYTES : 0);
}

static void send_piece(emitter *e, const sender *state, const coordinates *part, int number)
{
    const gpu_access *access = state->inst->note->access;
    const tensor_map_recipe *map = &e->plan->entry.maps[access->map];
    LLVMValueRef by[2];
    for (int axis = 0; axis < 2; axis++) {
        by[axis] = emit_plus(e, state->warp.at[axis], part->at[axis]);
    }
    LLVMValueRef corner[TENSOR_MAP_MAX_RANK];
    move_origin(e, state->inst, map, state->origin, by, corner);
    LLVMValueRef guard = emit_is_within(e, &state->warp, part, state->warp.layout->shape);
    guard = emit_and(e, state->is_sender, guard);
    for (int k = 0; k < map->rank; k++) {
        if (access->position[map->axes[k]].min < 0) {
            guard = emit_and(e, guard, emit_compare(e, LLVMIntSGE, corner[k], 0));
        }
    }
    bool adds = state->inst->op == IR_ATOMIC;
    emit_ptx(e, "%gcp%s.async.bulk.tensor.%dd.global.shared::cta%s.bulk_group [%v, %l], [%v];",
             guard, adds ? ".reduce" : "", map->rank, adds ? ".add" : "", e->maps[access->map],
             corner, map->rank, piece_buffer(e, state, number));
    emit_ptx(e, "cp.async.bulk.commit_group;");
}

// Each warp sends its own rows through two buffers in turn, so warps never wait for each other.
// Both are free at first, so the first two pieces share one fence, which is slow beside a dot.
void emit_tma_store(emitter *e, const ir_inst *inst)
{
    const tensor_map_recipe *map = &e->plan->entry.maps[inst->note->access->map];
    const ir_value *tile = ir_access_data(inst, 0);
    const layout *in = tile->place->layout;
    const layout *piece = piece_layout(e, in, map->box[0]);
    sender state = {.inst = inst, .warp = emit_thread_site(e, in, e->warp_start)};
    state.staging = emit_add(e, emit_buffer_address(e, e->plan->staging),
                             emit_times(e, e->warp_start, 2 * STAGED_PIECE_BYTES / WARP_SIZE));
    LLVMValueRef copy = emit_masked(e, e->warp_start, in->copy_mask);
    state.is_sender = elect_if(e, emit_compare(e, LLVMIntEQ, copy, 0));
    find_origin(e, inst, map, state.origin);

    coordinates *parts = NULL;
    int count = 0;
    for (int i = 0; i < in->register_count; i++) {
        coordinates part = layout_register_part(in, i);
        if (part.at[0] % STAGED_ROWS == 0 && part.at[1] % map->box[0] == 0) {
            ARENA_PUSH(e->memory, parts, count, part);
        }
    }
    for (int first = 0, end = count > 1 ? 2 : 1; first < count; first = end++) {
        // `.read` waits only until the buffer is free.
        bool must_land = first == 0 && inst->note->access->follows_itself;
        emit_ptx(e, "cp.async.bulk.wait_group%s %d;", must_land ? "" : ".read", first > 0);
        emit_warp_barrier(e);
        for (int i = first; i < end; i++) {
            stage_piece(e, tile, &parts[i], piece, piece_buffer(e, &state, i));
        }
        emit_proxy_fence(e);
        emit_warp_barrier(e);
        for (int i = first; i < end; i++) {
            send_piece(e, &state, &parts[i], i);
        }
    }
}
