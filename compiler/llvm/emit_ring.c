// Rings. With a producer, each slot has a barrier that says it is full and one that says it is
// empty, and both sides count the phases. Without one, cp.async groups and a block barrier serve.
#include "compiler/llvm/emit.h"

static LLVMValueRef value_of(emitter *e, LLVMValueRef variable)
{
    return LLVMBuildLoad2(e->builder, e->i32, variable, "");
}

static void rewind_cursor(emitter *e, const ring_cursor *cursor)
{
    LLVMBuildStore(e->builder, emit_i32(e, 0), cursor->slot);
    LLVMBuildStore(e->builder, emit_i32(e, 0), cursor->phase);
}

static void advance(emitter *e, const gpu_ring *ring, const ring_cursor *cursor,
                    LLVMValueRef condition)
{
    LLVMValueRef step = LLVMBuildZExt(e->builder, condition, e->i32, "");
    LLVMValueRef next = emit_add(e, value_of(e, cursor->slot), step);
    LLVMValueRef wraps = emit_compare(e, LLVMIntEQ, next, ring->stages);
    LLVMValueRef flip = LLVMBuildZExt(e->builder, wraps, e->i32, "");
    LLVMBuildStore(e->builder, emit_select(e, wraps, emit_i32(e, 0), next), cursor->slot);
    LLVMBuildStore(e->builder, emit_xor(e, value_of(e, cursor->phase), flip), cursor->phase);
}

static LLVMValueRef full_barrier(emitter *e, const gpu_ring *ring, LLVMValueRef slot)
{
    return emit_add(e, emit_plus(e, e->shared, ring->barriers),
                    emit_times(e, slot, MBARRIER_BYTES));
}

static LLVMValueRef empty_barrier(emitter *e, const gpu_ring *ring, LLVMValueRef slot)
{
    return full_barrier(e, ring, emit_plus(e, slot, ring->stages));
}

static LLVMValueRef buffer_in(emitter *e, const gpu_buffer *buffer, const ring_cursor *cursor)
{
    const gpu_ring *ring = buffer->ring;
    LLVMValueRef first = emit_plus(e, e->shared, ring->storage.offset + buffer->offset);
    return emit_add(e, first, emit_times(e, value_of(e, cursor->slot), ring->slot_bytes));
}

static bool has_thread_copies(const gpu_ring *ring)
{
    return ring->has_async_copies || ring->has_plain_copies;
}

static void wait_until_free(emitter *e, const gpu_ring *ring, const ring_cursor *cursor)
{
    LLVMValueRef earlier_phase = emit_xor(e, value_of(e, cursor->phase), emit_i32(e, 1));
    emit_wait_for_phase(e, empty_barrier(e, ring, value_of(e, cursor->slot)), earlier_phase);
}

static void acquire(emitter *e, const gpu_ring *ring, const ring_cursor *cursor)
{
    // A thread that waits and never arrives could fall a whole phase behind, and then wait forever.
    branch taking_part = emit_if(e, has_thread_copies(ring) ? emit_true(e) : e->is_leader);
    LLVMValueRef slot = value_of(e, cursor->slot);
    wait_until_free(e, ring, cursor);
    if (ring->tma_bytes) {
        emit_ptx(e, "%gmbarrier.arrive.expect_tx.shared::cta.b64 _, [%v], %d;", e->is_leader,
                 full_barrier(e, ring, slot), ring->tma_bytes);
    }
    emit_end_if(e, &taking_part, NULL, NULL, 0);
}

static void fill(emitter *e, const ir_inst *inst)
{
    const gpu_buffer *buffer = inst->results[0]->place->buffer;
    if (!buffer->ring) {
        emit_fill_in_place(e, inst);
        return;
    }
    const ring_cursor *cursor = &e->rings[buffer->ring->number].fill;
    LLVMValueRef target = buffer_in(e, buffer, cursor);
    LLVMValueRef full = full_barrier(e, buffer->ring, value_of(e, cursor->slot));
    if (inst->note->access->transport == TRANSPORT_TMA) {
        emit_tma_load(e, inst, target, full);
    } else if (inst->note->access->transport == TRANSPORT_TMA_OR_ASYNC) {
        branch whole = emit_if(e, emit_is_within_slices(e, inst));
        emit_ptx(e, "%gmbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%v], %d;", e->is_leader,
                 full, buffer->bytes);
        emit_tma_load(e, inst, target, full);
        emit_else(e, &whole);
        emit_fill(e, inst, target);
        emit_end_if(e, &whole, NULL, NULL, 0);
    } else {
        emit_fill(e, inst, target);
    }
}

static void commit(emitter *e, const gpu_ring *ring, const ring_cursor *cursor)
{
    LLVMValueRef full = full_barrier(e, ring, value_of(e, cursor->slot));
    if (!e->plan->producer) {
        emit_ptx(e, "cp.async.commit_group;");
    } else {
        if (ring->has_async_copies) {
            emit_ptx(e, "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%v];", full);
        }
        if (ring->has_plain_copies) {
            emit_ptx(e, "mbarrier.arrive.shared::cta.b64 _, [%v];", full);
        }
    }
    advance(e, ring, cursor, emit_true(e));
}

static void await_slot(emitter *e, const ir_inst *inst, const ring_cursor *cursor)
{
    const gpu_ring *ring = inst->note->ring;
    if (e->plan->producer) {
        emit_wait_for_phase(e, full_barrier(e, ring, value_of(e, cursor->slot)),
                            value_of(e, cursor->phase));
    } else {
        emit_ptx(e, "cp.async.wait_group %d;", ring->stages - 2);
    }
    bool is_skewed = false;
    for (int i = 0; i < inst->result_count; i++) {
        if (inst->results[i]->place->buffer->skewed) {
            if (!is_skewed && !e->plan->producer) {
                emit_barrier(e);
            }
            emit_unskew(e, inst->results[i]);
            is_skewed = true;
        }
    }
    if (has_thread_copies(ring) && ring->read_by_wgmma) {
        emit_proxy_fence(e);
    }
    if (is_skewed || !e->plan->producer) {
        emit_barrier(e);
    }
}

static LLVMValueRef condition_of(emitter *e, const ir_inst *inst)
{
    return inst->operand_count ? emit_scalar_of(e, inst->operands[0]) : emit_true(e);
}

static void wait(emitter *e, const ir_inst *inst, const ring_cursor *cursor)
{
    for (int i = 0; i < inst->result_count; i++) {
        *emit_define(e, inst->results[i]) = buffer_in(e, inst->results[i]->place->buffer, cursor);
    }
    branch due = emit_if(e, condition_of(e, inst));
    await_slot(e, inst, cursor);
    emit_end_if(e, &due, NULL, NULL, 0);
    advance(e, inst->note->ring, cursor, condition_of(e, inst));
}

static void release(emitter *e, const ir_inst *inst, const ring_cursor *cursor)
{
    const gpu_ring *ring = inst->note->ring;
    LLVMValueRef held = condition_of(e, inst);
    if (ring->read_by_threads && ring->has_tma) {
        emit_proxy_fence(e);
    }
    emit_warp_barrier(e);
    LLVMValueRef guard =
        emit_and(e, held, emit_is_first(e, WARP_SIZE - (ring->is_multicast ? TWINS : 1)));
    LLVMValueRef empty = empty_barrier(e, ring, value_of(e, cursor->slot));
    if (ring->is_multicast) {
        // The warp's first lane tells one twin, and its second the other. A lone block is told
        // twice.
        LLVMValueRef rank =
            emit_select(e, e->are_twins, emit_masked(e, e->thread, TWINS - 1), e->twin);
        LLVMValueRef remote = NULL;
        emit_ptx_to(e, (ptx_results){&remote, 1, e->i32}, "mapa.shared::cluster.u32 %o, %v, %v;",
                    empty, rank);
        emit_ptx(e, "%gmbarrier.arrive.shared::cluster.b64 _, [%v];", guard, remote);
    } else {
        emit_ptx(e, "%gmbarrier.arrive.shared::cta.b64 _, [%v];", guard, empty);
    }
    advance(e, ring, cursor, held);
}

void emit_ring_op(emitter *e, const ir_inst *inst)
{
    if (inst->op == IR_FILL) {
        fill(e, inst);
        return;
    }
    const gpu_ring *ring = inst->note->ring;
    const ring_cursors *cursors = &e->rings[ring->number];
    switch (inst->op) {
    case IR_RING_BEGIN:
        rewind_cursor(e, &cursors->fill);
        rewind_cursor(e, &cursors->wait);
        break;
    case IR_RING_ACQUIRE:
        acquire(e, ring, &cursors->fill);
        break;
    case IR_RING_COMMIT:
        commit(e, ring, &cursors->fill);
        break;
    case IR_RING_WAIT:
        wait(e, inst, &cursors->wait);
        break;
    case IR_RING_RELEASE:
        release(e, inst, &cursors->release);
        break;
    default:
        emit_ptx(e, "cp.async.wait_group 0;");
        break;
    }
}

static void initialise_barriers(emitter *e, const gpu_ring *ring)
{
    int fillers = (ring->tma_bytes > 0) +
                  WARPGROUP_THREADS * (ring->has_async_copies + ring->has_plain_copies);
    int readers = e->plan->warps * (ring->is_multicast ? TWINS : 1);
    for (int i = 0; i < 2 * ring->stages; i++) {
        emit_ptx(e, "mbarrier.init.shared::cta.b64 [%v+%d], %d;", e->shared,
                 ring->barriers + i * MBARRIER_BYTES, i < ring->stages ? fillers : readers);
    }
}

static ring_cursor cursor_new(emitter *e)
{
    ring_cursor cursor = {.slot = emit_variable(e, e->i32)};
    cursor.phase = emit_variable(e, e->i32);
    rewind_cursor(e, &cursor);
    return cursor;
}

void emit_ring_setup(emitter *e)
{
    const gpu_plan *plan = e->plan;
    e->rings = ARENA_NEW(e->memory, ring_cursors, plan->ring_count);
    for (int i = 0; i < plan->ring_count; i++) {
        e->rings[i].fill = cursor_new(e);
        e->rings[i].wait = cursor_new(e);
        e->rings[i].release = cursor_new(e);
    }
    if (!plan->producer) {
        return;
    }
    branch first = emit_if(e, emit_compare(e, LLVMIntEQ, e->thread, 0));
    for (int i = 0; i < plan->entry.map_count; i++) {
        emit_ptx(e, "prefetch.tensormap [%v];", e->maps[i]);
    }
    for (int i = 0; i < plan->ring_count; i++) {
        initialise_barriers(e, plan->rings[i]);
    }
    emit_ptx(e, "fence.mbarrier_init.release.cluster;");
    emit_end_if(e, &first, NULL, NULL, 0);
    if (plan->has_twins) {
        emit_ptx(e, "barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;");
    } else {
        emit_ptx(e, "bar.sync 0;");
    }
}

// A block must not end while its twin may still arrive at its barriers, so its producer stays until
// every slot that they share is free.
void emit_ring_drain(emitter *e)
{
    for (int i = 0; i < e->plan->ring_count; i++) {
        const gpu_ring *ring = e->plan->rings[i];
        for (int slot = 0; ring->is_multicast && slot < ring->stages; slot++) {
            wait_until_free(e, ring, &e->rings[i].fill);
            advance(e, ring, &e->rings[i].fill, emit_true(e));
        }
    }
}
