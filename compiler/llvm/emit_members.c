// Adds up the sums of a cluster's members (see gpu/schedule/split.c). Each thread of a later member
// leaves its registers in its own block's shared memory, and its counterpart in the first reads
// them from there.
#include "compiler/llvm/emit.h"

#define MEET_RELAXED "barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;"

// Of the registers from `first` on, which are a chunk or the rest.
static int chunk_length(const emitter *e, const ir_value *sum, int first)
{
    int length = CHUNK_BYTES / dtype_bytes(sum->type.element);
    while (first + length > emit_layout_of(e, sum)->register_count) {
        length /= 2;
    }
    return length;
}

// Neighbouring threads have neighbouring chunks, so that none meet in a bank.
static address slot_of(const emitter *e, const ir_inst *inst, int operand, int index,
                       LLVMValueRef base)
{
    int threads = e->plan->space.count;
    int bytes = index * dtype_bytes(inst->operands[operand]->type.element);
    return (address){base, gpu_member_bytes(inst, operand, threads) +
                               bytes / CHUNK_BYTES * threads * CHUNK_BYTES + bytes % CHUNK_BYTES};
}

static void leave_sums(emitter *e, const ir_inst *inst, LLVMValueRef base)
{
    for (int i = 0; i < inst->operand_count; i++) {
        const ir_value *sum = inst->operands[i];
        for (int at = 0; at < emit_layout_of(e, sum)->register_count;
             at += chunk_length(e, sum, at)) {
            emit_write(e, "st.shared", emit_true(e), slot_of(e, inst, i, at, base),
                       sum->type.element, e->values[sum->id] + at, chunk_length(e, sum, at));
        }
    }
}

static void add_sums(emitter *e, const ir_inst *inst, int operand, LLVMValueRef base)
{
    const ir_value *sum = inst->results[operand];
    tile_dtype type = sum->type.element;
    for (int at = 0; at < emit_layout_of(e, sum)->register_count; at += chunk_length(e, sum, at)) {
        LLVMValueRef *own = e->values[sum->id] + at;
        LLVMValueRef other[MOST_WORDS];
        int length = chunk_length(e, sum, at);
        for (int k = 0; k < length; k++) {
            other[k] = llvm_constant(e->unit, type, 0);
        }
        emit_read(e, "ld.shared::cluster", emit_true(e), slot_of(e, inst, operand, at, base), type,
                  other, length);
        for (int k = 0; k < length; k++) {
            own[k] = LLVMBuildBinOp(e->builder, dtype_is_float(type) ? LLVMFAdd : LLVMAdd, own[k],
                                    other[k], "");
        }
    }
}

// A block's shared memory lasts only as long as the block, so a later member then waits at a
// barrier that the first passes by ending.
static void run_later_member(emitter *e, const ir_inst *inst, LLVMValueRef own)
{
    leave_sums(e, inst, own);
    // Releasing all memory would wait for the L2 cache.
    if (gpu_target_allows(e->unit->options->target, 86)) {
        llvm_require_ptx(e->unit, 86);
        emit_ptx(e, "fence.release.sync_restrict::shared::cta.cluster;");
        emit_ptx(e, MEET_RELAXED);
    } else {
        emit_ptx(e, "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;");
    }
    emit_ptx(e, MEET_RELAXED);
    LLVMBuildRetVoid(e->builder);
}

void emit_sum_members(emitter *e, const ir_inst *inst)
{
    LLVMValueRef own = emit_add(e, emit_buffer_address(e, inst->note->scratch),
                                emit_times(e, e->thread, CHUNK_BYTES));
    emit_barrier(e);
    LLVMBasicBlockRef later = emit_block(e);
    LLVMBasicBlockRef first = emit_block(e);
    LLVMBuildCondBr(e->builder, emit_compare(e, LLVMIntEQ, e->member, 0), first, later);
    emit_continue_at(e, later);
    run_later_member(e, inst, own);
    emit_continue_at(e, first);
    emit_ptx(e, MEET_RELAXED);
    for (int i = 0; i < inst->result_count; i++) {
        LLVMValueRef *sums = emit_define(e, inst->results[i]);
        for (int at = 0; at < emit_layout_of(e, inst->results[i])->register_count; at++) {
            sums[at] = e->values[inst->operands[i]->id][at];
        }
        for (int member = 1; member < e->plan->members; member++) {
            add_sums(e, inst, i, emit_remote_address(e, own, member));
        }
    }
}
