// Evaluating a signature's expressions.
#ifndef RUNTIME_HOST_STEP_H
#define RUNTIME_HOST_STEP_H

#include "runtime/signature.h"

#define HOST_OP_COUNT (HOST_SELECT + 1)

typedef struct {
    const char *name; // in a manifest
    int operand_count;
} host_op_info;

extern const host_op_info host_op_table[HOST_OP_COUNT];

// Gives every step's value, from those of the scalar parameters and the run-time extents.
void host_evaluate(const kernel_signature *signature, const scalar_bits *scalars,
                   const int64_t *extents, scalar_bits *values);

#endif
