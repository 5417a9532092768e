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

// Whether this thread sends a producer's requests. Among threads that also copy, an elected lane is
// known to be alone, which spares ptxas a loop over the lanes for each request.
static LLVMValueRef is_requester(emitter *e)
{
    LLVMValueRef elected = e->is_leader;
    if (!emit_is_true(elected)) {
        emit_ptx_to(e, (ptx_results){&elected, 1, e->i1}, "elect.sync _|%o, -1;");
        elected =
            emit_and(e, elected, emit_compare(e, LLVMIntEQ, e->warp_start, e->plan->space.count));
    }
    return elected;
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

// Each warp sends its own rows through two buffers in turn, so warps never wait for each other.
void emit_tma_store(emitter *e, const ir_inst *inst)
{
    int index = inst->note->access->map;
    const tensor_map_recipe *map = &e->plan->entry.maps[index];
    const ir_value *tile = ir_access_data(inst, 0);
    const layout *in = tile->place->layout;
    const layout *piece = piece_layout(e, in, map->box[0]);
    thread_site warp = emit_thread_site(e, in, e->warp_start);
    LLVMValueRef staging =
        emit_add(e, emit_buffer_address(e, e->plan->staging),
                 emit_times(e, e->warp_start, 2 * STAGED_PIECE_BYTES / WARP_SIZE));
    LLVMValueRef is_sender = emit_is_first(e, in->copy_mask | (WARP_SIZE - 1));
    LLVMValueRef origin[TENSOR_MAP_MAX_RANK];
    find_origin(e, inst, map, origin);

    bool adds = inst->op == IR_ATOMIC;
    int sent = 0;
    for (int i = 0; i < in->register_count; i++) {
        coordinates part = layout_register_part(in, i);
        if (part.at[0] % STAGED_ROWS || part.at[1] % map->box[0]) {
            continue;
        }
        LLVMValueRef buffer = emit_plus(e, staging, sent % 2 ? STAGED_PIECE_BYTES : 0);
        if (sent != 1) {
            // `.read` waits only until the buffer is free.
            bool must_land = sent == 0 && inst->note->access->follows_itself;
            emit_ptx(e, "cp.async.bulk.wait_group%s %d;", must_land ? "" : ".read", sent > 0);
            emit_warp_barrier(e);
        }
        stage_piece(e, tile, &part, piece, buffer);
        emit_proxy_fence(e);
        emit_warp_barrier(e);

        LLVMValueRef by[2];
        for (int axis = 0; axis < 2; axis++) {
            by[axis] = emit_plus(e, warp.at[axis], part.at[axis]);
        }
        LLVMValueRef corner[TENSOR_MAP_MAX_RANK];
        move_origin(e, inst, map, origin, by, corner);
        LLVMValueRef guard = emit_and(e, is_sender, emit_is_within(e, &warp, &part, in->shape));
        for (int k = 0; k < map->rank; k++) {
            if (inst->note->access->position[map->axes[k]].min < 0) {
                guard = emit_and(e, guard, emit_compare(e, LLVMIntSGE, corner[k], 0));
            }
        }
        emit_ptx(e, "%gcp%s.async.bulk.tensor.%dd.global.shared::cta%s.bulk_group [%v, %l], [%v];",
                 guard, adds ? ".reduce" : "", map->rank, adds ? ".add" : "", e->maps[index],
                 corner, map->rank, buffer);
        emit_ptx(e, "cp.async.bulk.commit_group;");
        sent++;
    }
}
