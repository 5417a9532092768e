// Finds how much shared memory the linked code will take, which the planner must leave it. That
// shows only in its PTX, so this compiles an entry that does nothing but call what the kernel
// calls.
#include "compiler/ir/loop.h"
#include "compiler/link/link.h"

#include <string.h>

// Bitcode, which has zero bytes, does not show it.
static bool may_declare_shared(const linked_code *code)
{
    return strstr(code->data, ".shared") || strstr(code->data, "addrspace(3)") ||
           strlen(code->data) < code->size;
}

typedef struct {
    llvm_unit *unit;
    LLVMValueRef memory; // the entry's parameter, through which nothing can be foreseen
    LLVMValueRef *arguments;
    int count;
} probe;

static void add_argument(probe *state, LLVMTypeRef type)
{
    LLVMValueRef value = LLVMBuildLoad2(state->unit->builder, type, state->memory, "");
    LLVMSetVolatile(value, true);
    ARENA_PUSH(&state->unit->context->memory, state->arguments, state->count, value);
}

static void add_value(probe *state, const ir_type *type, bool is_buffer)
{
    add_argument(state, is_buffer ? LLVMPointerTypeInContext(state->unit->llvm, 3)
                                  : llvm_element_type(state->unit, type->element));
}

// As emit_call.c passes them.
static void add_block_arguments(probe *state, const ir_inst *inst)
{
    const kernel_signature *signature = state->unit->kernel->signature;
    ir_value *const *operands = inst->operands;
    for (int i = 0; i < inst->argument_count; i++) {
        const ir_argument *argument = &inst->arguments[i];
        if (!argument->is_array) {
            add_value(state, &(*operands)->type, (*operands)->type.rank > 0);
            operands++;
            continue;
        }
        add_argument(state, LLVMPointerTypeInContext(state->unit->llvm, 0));
        for (int k = 0; k < 2 * argument->rank; k++) {
            add_argument(state, llvm_element_type(state->unit, TILE_I64));
        }
        operands += 2 * (size_t)signature->params[argument->param].rank;
        operands += argument->is_strided ? 2 * argument->rank : 0;
    }
}

static void add_call(probe *state, const ir_inst *inst)
{
    llvm_unit *unit = state->unit;
    const ir_type *result = inst->result_count ? &inst->results[0]->type : NULL;
    state->arguments = NULL;
    state->count = 0;
    if (inst->op == IR_BLOCK_CALL) {
        if (result && result->rank) {
            add_value(state, result, true);
            result = NULL;
        }
        add_block_arguments(state, inst);
    }
    for (int i = 0; i < inst->operand_count && inst->op == IR_CALL; i++) {
        add_value(state, &inst->operands[i]->type, false);
    }
    LLVMTypeRef type =
        result ? llvm_element_type(unit, result->element) : LLVMVoidTypeInContext(unit->llvm);
    LLVMValueRef call =
        llvm_call_user(unit, inst->text, inst->span, type, state->arguments, state->count);
    if (result) {
        LLVMSetVolatile(LLVMBuildStore(unit->builder, call, state->memory), true);
    }
}

bool llvm_measure_linked(const ir_kernel *kernel, const backend_options *options, int *bytes)
{
    bool may_take = false;
    for (int i = 0; i < options->linked_count; i++) {
        may_take |= may_declare_shared(&options->linked[i]);
    }
    if (!may_take ||
        (!ir_contains(kernel->body, IR_CALL) && !ir_contains(kernel->body, IR_BLOCK_CALL))) {
        return true;
    }
    backend_options *own = arena_copy(&kernel->context->memory, options, 1, sizeof *own);
    own->stage = BACKEND_PTX;
    own->line_info = false;
    llvm_unit *unit = llvm_unit_new(kernel, own);
    LLVMTypeRef pointer = LLVMPointerTypeInContext(unit->llvm, 0);
    LLVMValueRef entry =
        LLVMAddFunction(unit->module, options->symbol,
                        LLVMFunctionType(LLVMVoidTypeInContext(unit->llvm), &pointer, 1, false));
    LLVMSetFunctionCallConv(entry, LLVMPTXKernelCallConv);
    LLVMPositionBuilderAtEnd(unit->builder, LLVMAppendBasicBlockInContext(unit->llvm, entry, ""));
    probe state = {unit, .memory = LLVMGetParam(entry, 0)};
    IR_WALK (inst, kernel->body) {
        if (inst->op == IR_CALL || inst->op == IR_BLOCK_CALL) {
            add_call(&state, inst);
        }
    }
    LLVMBuildRetVoid(unit->builder);
    bool is_compiled = llvm_unit_finish(unit) != NULL;
    *bytes = unit->static_shared;
    return is_compiled;
}
