// The pure instructions that are in scope, for finding common subexpressions.
#ifndef COMPILER_OPT_CSE_H
#define COMPILER_OPT_CSE_H

#include "compiler/ir/ir.h"

typedef struct {
    arena *memory;
    struct cse_entry *entries; // a stack, so that leaving a region pops its instructions
    int count, capacity;
    int *buckets; // `capacity` of them, each one more than the index of its latest entry
    int floor;    // entries below this lie outside the current combiner, and are hidden
} cse_table;

// An earlier instruction that computes the same, or NULL.
const ir_inst *cse_find(const cse_table *table, const ir_inst *inst);
void cse_add(cse_table *table, const ir_inst *inst);
// Forgets all but the first `count` entries.
void cse_truncate(cse_table *table, int count);

#endif
