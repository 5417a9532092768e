// Elementwise operations, each with the meaning that compiler/ir/scalar.c gives it.
#include "compiler/llvm/scalar.h"

#include <stdio.h>

LLVMValueRef llvm_overloaded(llvm_unit *unit, const char *name, LLVMValueRef *arguments, int count)
{
    char full_name[32];
    int length = snprintf(full_name, sizeof full_name, "llvm.%s", name);
    LLVMTypeRef type = LLVMTypeOf(arguments[0]);
    LLVMValueRef function = LLVMGetIntrinsicDeclaration(
        unit->module, LLVMLookupIntrinsicID(full_name, length), &type, 1);
    return LLVMBuildCall2(unit->builder, LLVMGlobalGetValueType(function), function, arguments,
                          count, "");
}

LLVMValueRef llvm_overloaded2(llvm_unit *unit, const char *name, LLVMValueRef a, LLVMValueRef b)
{
    return llvm_overloaded(unit, name, (LLVMValueRef[]){a, b}, 2);
}

LLVMValueRef llvm_bits_of(llvm_unit *unit, tile_dtype type, LLVMValueRef value)
{
    LLVMTypeRef integer = LLVMIntTypeInContext(unit->llvm, 8 * dtype_bytes(type));
    return LLVMBuildZExtOrBitCast(unit->builder, value, integer, "");
}

LLVMValueRef llvm_from_bits(llvm_unit *unit, tile_dtype type, LLVMValueRef bits)
{
    if (type == TILE_BOOL) {
        return LLVMBuildIsNotNull(unit->builder, bits, "");
    }
    return LLVMBuildBitCast(unit->builder, bits, llvm_element_type(unit, type), "");
}

void llvm_split_pair(llvm_unit *unit, LLVMValueRef vector, LLVMValueRef elements[2])
{
    for (int i = 0; i < 2; i++) {
        elements[i] =
            LLVMBuildExtractElement(unit->builder, vector, llvm_constant(unit, TILE_I32, i), "");
    }
}

// LLVM would make a select for each part of `a || b`, though a comparison can take in another for
// nothing. So it is not shown the parts.
static LLVMValueRef build_select(llvm_unit *unit, LLVMValueRef *operands)
{
    LLVMValueRef condition = operands[0];
    LLVMOpcode how = LLVMIsAInstruction(condition) ? LLVMGetInstructionOpcode(condition) : LLVMRet;
    if (how == LLVMOr || how == LLVMAnd) {
        LLVMValueRef parts[] = {LLVMGetOperand(condition, 0), LLVMGetOperand(condition, 1)};
        condition =
            llvm_asm(unit, ASM_PURE, how == LLVMOr ? "or.pred $0, $1, $2;" : "and.pred $0, $1, $2;",
                     "=b,b,b", LLVMTypeOf(condition), parts, 2);
    }
    return LLVMBuildSelect(unit->builder, condition, operands[1], operands[2], "");
}

static LLVMValueRef user_call(llvm_unit *unit, const ir_inst *inst, LLVMValueRef *operands)
{
    LLVMTypeRef result = llvm_element_type(unit, inst->results[0]->type.element);
    LLVMValueRef call =
        llvm_call_user(unit, inst->text, inst->span, result, operands, inst->operand_count);
    for (int i = 0; i < inst->operand_count; i++) {
        if (dtype_is_signed(inst->operands[i]->type.element)) {
            llvm_mark_signed(unit, call, i);
        }
    }
    return call;
}

LLVMValueRef llvm_elementwise(llvm_unit *unit, const ir_inst *inst, LLVMValueRef *operands)
{
    if (inst->op == IR_CALL) {
        return user_call(unit, inst, operands);
    }
    if (inst->op == IR_ASM) {
        return llvm_user_asm(unit, inst, operands);
    }
    if (inst->mode.rounding) {
        return llvm_directed_op(unit, inst, operands);
    }
    tile_dtype type = inst->operands[0]->type.element;
    tile_dtype result = inst->results[0]->type.element;
    switch (inst->op) {
    case IR_SELECT:
        return build_select(unit, operands);
    case IR_CAST:
        return llvm_cast(unit, type, result, operands[0]);
    case IR_BITCAST:
        return llvm_from_bits(unit, result, llvm_bits_of(unit, type, operands[0]));
    default:
        return dtype_is_float(type) ? llvm_float_op_in(unit, inst->mode, inst->op, type, operands)
                                    : llvm_integer_op(unit, inst->op, type, operands);
    }
}

bool llvm_elementwise_pair(llvm_unit *unit, const ir_inst *inst, LLVMValueRef *first,
                           LLVMValueRef *second, LLVMValueRef results[2])
{
    if (inst->mode.rounding) {
        return false;
    }
    tile_dtype result = inst->results[0]->type.element;
    switch (inst->op) {
    case IR_CALL:
    case IR_ASM:
    case IR_SELECT:
    case IR_BITCAST:
        return false;
    case IR_CAST:
        return llvm_cast_pair(unit, inst->operands[0]->type.element, result,
                              (LLVMValueRef[]){first[0], second[0]}, results);
    default:
        return dtype_is_half(result) &&
               llvm_float_op_pair(unit, inst->mode, inst->op, result, first, second, results);
    }
}
