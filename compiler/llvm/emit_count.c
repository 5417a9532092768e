// Counts how often each number occurs in a tile, by atomics on a buffer of shared memory.
#include "compiler/llvm/emit.h"

#define COUNTER_BYTES 4

static void clear_counters(emitter *e, LLVMValueRef buffer, int bins)
{
    counted_loop each = emit_loop(e, e->thread, emit_i32(e, bins), NULL, 0);
    address at = {emit_add(e, buffer, emit_times(e, each.counter, COUNTER_BYTES)), 0};
    emit_write_shared(e, emit_true(e), at, TILE_I32, (LLVMValueRef[]){emit_i32(e, 0)}, 1);
    emit_end_loop(e, &each, emit_i32(e, e->plan->space.count), NULL);
}

// Each block of a cluster has its own copy of every buffer.
static void add_one(emitter *e, LLVMValueRef guard, LLVMValueRef counter)
{
    int cluster = e->plan->entry.cluster;
    for (int rank = 0; rank < cluster; rank++) {
        emit_ptx(e, "%gred.relaxed.%s.add.u32 [%v], 1;", guard,
                 cluster > 1 ? "cluster.shared::cluster" : "cta.shared",
                 cluster > 1 ? emit_remote_address(e, counter, rank) : counter);
    }
}

void emit_count(emitter *e, const ir_inst *inst)
{
    const ir_value *numbers = inst->operands[0];
    const layout *in = numbers->place->layout;
    int bins = inst->results[0]->type.shape[0];
    LLVMValueRef buffer = emit_buffer_address(e, inst->results[0]->place->buffer);
    *emit_define(e, inst->results[0]) = buffer;
    clear_counters(e, buffer, bins);
    emit_barrier(e);

    thread_site where = emit_thread_site(e, in, e->thread);
    LLVMValueRef is_owner = emit_is_first(e, in->copy_mask);
    for (int i = 0; i < in->register_count; i++) {
        coordinates part = layout_register_part(in, i);
        LLVMValueRef number = e->values[numbers->id][i];
        LLVMValueRef guard = emit_and(e, is_owner, emit_is_within(e, &where, &part, in->shape));
        add_one(e, emit_and(e, guard, emit_compare(e, LLVMIntULT, number, bins)),
                emit_add(e, buffer, emit_times(e, number, COUNTER_BYTES)));
    }
}
