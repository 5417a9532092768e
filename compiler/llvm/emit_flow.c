// Branches and loops within the code of one instruction.
#include "compiler/llvm/emit.h"

#include <llvm-c/DebugInfo.h>

LLVMBasicBlockRef emit_block(emitter *e)
{
    return LLVMAppendBasicBlockInContext(e->unit->llvm, e->function, "");
}

void emit_continue_at(emitter *e, LLVMBasicBlockRef block)
{
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(e->builder));
    LLVMPositionBuilderAtEnd(e->builder, block);
}

LLVMValueRef emit_variable(emitter *e, LLVMTypeRef type)
{
    LLVMBasicBlockRef current = LLVMGetInsertBlock(e->builder);
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(e->function);
    LLVMMetadataRef line = LLVMGetCurrentDebugLocation2(e->builder);
    LLVMPositionBuilder(e->builder, entry, LLVMGetFirstInstruction(entry));
    LLVMValueRef variable = LLVMBuildAlloca(e->builder, type, "");
    LLVMPositionBuilderAtEnd(e->builder, current);
    LLVMSetCurrentDebugLocation2(e->builder, line);
    return variable;
}

void emit_phis(emitter *e, LLVMValueRef *values, int count, LLVMBasicBlockRef from)
{
    for (int i = 0; i < count; i++) {
        LLVMValueRef phi = LLVMBuildPhi(e->builder, LLVMTypeOf(values[i]), "");
        LLVMAddIncoming(phi, &values[i], &from, 1);
        values[i] = phi;
    }
}

void emit_join_phis(LLVMValueRef *phis, LLVMValueRef *values, int count, LLVMBasicBlockRef from)
{
    for (int i = 0; i < count; i++) {
        LLVMAddIncoming(phis[i], &values[i], &from, 1);
    }
}

LLVMValueRef emit_all_lanes(emitter *e, LLVMValueRef holds)
{
    LLVMValueRef arguments[] = {emit_i32(e, -1), holds};
    return llvm_call(e->unit, "llvm.nvvm.vote.all.sync", e->i1, arguments, 2);
}

branch emit_if(emitter *e, LLVMValueRef condition)
{
    LLVMBasicBlockRef then = emit_block(e);
    branch open = {.otherwise = emit_block(e)};
    open.end = emit_block(e);
    LLVMBuildCondBr(e->builder, condition, then, open.otherwise);
    emit_continue_at(e, then);
    return open;
}

branch emit_if_seldom(emitter *e, LLVMValueRef condition)
{
    static const char name[] = "branch_weights";
    LLVMContextRef llvm = e->unit->llvm;
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
    branch open = emit_if(e, condition);
    LLVMMetadataRef weights[] = {LLVMMDStringInContext2(llvm, name, sizeof name - 1),
                                 LLVMValueAsMetadata(emit_i32(e, 1)),
                                 LLVMValueAsMetadata(emit_i32(e, 1 << 20))};
    LLVMSetMetadata(LLVMGetBasicBlockTerminator(before), LLVMGetMDKindIDInContext(llvm, "prof", 4),
                    LLVMMetadataAsValue(llvm, LLVMMDNodeInContext2(llvm, weights, 3)));
    return open;
}

void emit_else(emitter *e, branch *open)
{
    open->then_end = LLVMGetInsertBlock(e->builder);
    LLVMBuildBr(e->builder, open->end);
    emit_continue_at(e, open->otherwise);
}

void emit_end_if(emitter *e, branch *open, LLVMValueRef *then, LLVMValueRef *otherwise, int count)
{
    if (!open->then_end) {
        emit_else(e, open);
    }
    LLVMBasicBlockRef otherwise_end = LLVMGetInsertBlock(e->builder);
    LLVMBuildBr(e->builder, open->end);
    emit_continue_at(e, open->end);
    emit_phis(e, then, count, open->then_end);
    emit_join_phis(then, otherwise, count, otherwise_end);
}

counted_loop emit_loop(emitter *e, LLVMValueRef start, LLVMValueRef stop, LLVMValueRef *carried,
                       int count)
{
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
    counted_loop open = {.head = emit_block(e), .counter = start, .count = count};
    LLVMBasicBlockRef body = emit_block(e);
    open.end = emit_block(e);
    LLVMBuildBr(e->builder, open.head);
    emit_continue_at(e, open.head);
    emit_phis(e, &open.counter, 1, before);
    emit_phis(e, carried, count, before);
    open.phis = arena_copy(e->memory, carried, (size_t)count, sizeof *carried);
    LLVMValueRef again = LLVMBuildICmp(e->builder, LLVMIntULT, open.counter, stop, "");
    LLVMBuildCondBr(e->builder, again, body, open.end);
    emit_continue_at(e, body);
    return open;
}

// Without this, ptxas unrolls a loop of known length that exists to keep the code small.
static void forbid_unrolling(emitter *e, LLVMValueRef back_edge)
{
    static const char option[] = "llvm.loop.unroll.disable";
    LLVMContextRef llvm = e->unit->llvm;
    LLVMMetadataRef name = LLVMMDStringInContext2(llvm, option, sizeof option - 1);
    LLVMMetadataRef items[] = {LLVMTemporaryMDNode(llvm, NULL, 0),
                               LLVMMDNodeInContext2(llvm, &name, 1)};
    LLVMMetadataRef node = LLVMMDNodeInContext2(llvm, items, 2);
    LLVMMetadataReplaceAllUsesWith(items[0], node);
    LLVMSetMetadata(back_edge, LLVMGetMDKindIDInContext(llvm, "llvm.loop", 9),
                    LLVMMetadataAsValue(llvm, node));
}

void emit_end_loop(emitter *e, const counted_loop *open, LLVMValueRef step, LLVMValueRef *carried)
{
    LLVMValueRef next = emit_add(e, open->counter, step);
    LLVMValueRef counter = open->counter;
    LLVMBasicBlockRef last = LLVMGetInsertBlock(e->builder);
    emit_join_phis(&counter, &next, 1, last);
    emit_join_phis(open->phis, carried, open->count, last);
    forbid_unrolling(e, LLVMBuildBr(e->builder, open->head));
    emit_continue_at(e, open->end);
    for (int i = 0; i < open->count; i++) {
        carried[i] = open->phis[i];
    }
}
