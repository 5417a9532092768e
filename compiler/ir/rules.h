// The typing rule of each operation, for the verifier.
#ifndef COMPILER_IR_RULES_H
#define COMPILER_IR_RULES_H

#include "compiler/ir/ir.h"

// What is wrong with the instruction's types and attributes, or NULL. Its operands must exist, and
// each of its regions must end in a yield. An operation with no rule of its own passes.
const char *ir_broken_rule(const ir_kernel *kernel, const ir_inst *inst);

#endif
