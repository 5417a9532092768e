// Work on i64 scalars in 32 bits, where their ranges allow. Tiles are narrowed by the optimiser,
// but scalars only here, since the passes between read and make their arithmetic.
#include "compiler/llvm/emit.h"
#include "compiler/llvm/scalar.h"

static bool is_narrow(const emitter *e, const ir_value *value)
{
    return range_fits(e->ranges[value->id].min, e->ranges[value->id].max, TILE_I32);
}

LLVMValueRef emit_low_word(emitter *e, LLVMValueRef value)
{
    return LLVMBuildTrunc(e->builder, value, e->i32, "");
}

LLVMValueRef emit_extended(emitter *e, LLVMValueRef word, const value_range *range)
{
    return range->min >= 0 ? emit_widen(e, word) : LLVMBuildSExt(e->builder, word, e->i64, "");
}

bool emit_narrow_scalar(emitter *e, const ir_inst *inst)
{
    const ir_value *result = inst->results[0];
    bool compares = ir_has_flag(inst, OP_COMPARES);
    bool orders = compares || inst->op == IR_MIN || inst->op == IR_MAX;
    bool wraps = inst->op == IR_ADD || inst->op == IR_SUB || inst->op == IR_MUL;
    if (result->type.rank || !(orders || wraps) || inst->operands[0]->type.element != TILE_I64 ||
        !is_narrow(e, result) ||
        (orders && !(is_narrow(e, inst->operands[0]) && is_narrow(e, inst->operands[1])))) {
        return false;
    }
    LLVMValueRef operands[] = {emit_low_word(e, emit_scalar_of(e, inst->operands[0])),
                               emit_low_word(e, emit_scalar_of(e, inst->operands[1]))};
    LLVMValueRef word = llvm_integer_op(e->unit, inst->op, TILE_I32, operands);
    *emit_define(e, result) = compares ? word : emit_extended(e, word, &e->ranges[result->id]);
    return true;
}
