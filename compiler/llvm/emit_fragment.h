// The registers in which tensor cores take their operands and accumulators.
#ifndef COMPILER_LLVM_EMIT_FRAGMENT_H
#define COMPILER_LLVM_EMIT_FRAGMENT_H

#include "compiler/llvm/emit.h"

// One operand of a dot, in a buffer or already in registers.
typedef struct {
    const ir_inst *dot;
    int operand;
    thread_site where;
    shared_site buffer;
} fragment_source;

const char *fragment_type_name(tile_dtype type);
fragment_source fragment_source_of(emitter *e, const ir_inst *dot, int operand);
// The words of the fragment whose first element has this register part, with zeros beyond K.
words fragment_at(emitter *e, const fragment_source *source, coordinates corner);

// The part of an instruction's i-th accumulator, in a fragment of `rows` that starts at `corner`.
coordinates fragment_accumulator(coordinates corner, int rank, int rows, int i);

#endif
