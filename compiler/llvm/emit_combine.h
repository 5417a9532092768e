// What reductions and scans share: each works on one element of all its operands at a time.
#ifndef COMPILER_LLVM_EMIT_COMBINE_H
#define COMPILER_LLVM_EMIT_COMBINE_H

#include "compiler/llvm/emit.h"

// One scalar for each operand of the instruction.
typedef LLVMValueRef *tuple;

typedef struct {
    emitter *e;
    const ir_inst *inst;
    const layout *layout; // of the operands
} combiner;

// A tuple for each register.
tuple *combine_operands(const combiner *state);
void combine_define_results(const combiner *state, const tuple *registers);

tuple combine_pair(const combiner *state, tuple earlier, tuple later);
tuple combine_select(const combiner *state, LLVMValueRef condition, tuple then, tuple otherwise);
tuple combine_shuffle(const combiner *state, tuple value, int lane_bit);

// Scratch has a slot for each `row` and each distinct thread.
void combine_write(const combiner *state, int row, LLVMValueRef guard, tuple value);
// Waits until all that was written can be read.
void combine_wait(const combiner *state);
// Zeros from a thread that does not exist.
tuple combine_read(const combiner *state, int row, LLVMValueRef thread);

#endif
