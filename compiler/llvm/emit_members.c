// Adds up the sums of a cluster's members (see gpu/schedule/split.c). Each thread of a later member
// leaves its registers in its own block's shared memory, and its counterpart in the first reads
// them from there.
#include "compiler/llvm/emit.h"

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

static void leave_sums(emitter *e, const ir_inst *inst, LLVMValueRef guard, LLVMValueRef base)
{
    for (int i = 0; i < inst->operand_count; i++) {
        const ir_value *sum = inst->operands[i];
        for (int at = 0; at < emit_layout_of(e, sum)->register_count;
             at += chunk_length(e, sum, at)) {
            emit_write(e, "st.shared", guard, slot_of(e, inst, i, at, base), sum->type.element,
                       e->values[sum->id] + at, chunk_length(e, sum, at));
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

// A block's shared memory lasts only as long as the block, so it waits until that has been read.
static void end_later_members(emitter *e, LLVMValueRef is_later)
{
    LLVMBasicBlockRef ending = emit_block(e);
    LLVMBasicBlockRef going_on = emit_block(e);
    LLVMBuildCondBr(e->builder, is_later, ending, going_on);
    emit_continue_at(e, ending);
    emit_ptx(e, "barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;");
    LLVMBuildRetVoid(e->builder);
    emit_continue_at(e, going_on);
}

void emit_sum_members(emitter *e, const ir_inst *inst)
{
    LLVMValueRef is_later = emit_compare(e, LLVMIntNE, e->member, 0);
    LLVMValueRef own = emit_add(e, emit_buffer_address(e, inst->note->scratch),
                                emit_times(e, e->thread, CHUNK_BYTES));
    leave_sums(e, inst, is_later, own);
    emit_ptx(e, "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;");
    end_later_members(e, is_later);
    for (int i = 0; i < inst->result_count; i++) {
        LLVMValueRef *sums = emit_define(e, inst->results[i]);
        for (int at = 0; at < emit_layout_of(e, inst->results[i])->register_count; at++) {
            sums[at] = e->values[inst->operands[i]->id][at];
        }
        for (int member = 1; member < e->plan->members; member++) {
            add_sums(e, inst, i, emit_remote_address(e, own, member));
        }
    }
    emit_ptx(e, "barrier.cluster.arrive.aligned;");
}
