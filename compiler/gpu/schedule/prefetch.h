// A PREFETCH asks the L2 cache for a tile. It is a copy of a load, made with the numbers of a later
// block or iteration, and keeps the load's bounds. It gives no data, so it may pass any write.
#ifndef COMPILER_GPU_SCHEDULE_PREFETCH_H
#define COMPILER_GPU_SCHEDULE_PREFETCH_H

#include "compiler/gpu/passes.h"

typedef struct {
    gpu_plan *plan;
    ir_builder builder;
    const ir_region *scope; // values from outside it stay as they are
    ir_value **later;       // by value id: what the value is in the later block or iteration
    ir_value *exists;       // that block or iteration; NULL for this one
} prefetcher;

prefetcher prefetcher_new(gpu_plan *plan, ir_builder builder, const ir_region *scope);
// Whether it loads contiguous rows, and its operands follow from `later` with no load.
bool prefetch_is_possible(const prefetcher *state, const ir_inst *load);
void prefetch_build(prefetcher *state, const ir_inst *load);

// prefetch_loops.c: for loads in the body of one loop with no dots, whose next `lead` iterations
// are loaded anyway.
void gpu_prefetch_iterations(gpu_plan *plan, ir_inst *const *loads, int count, int lead,
                             const value_range *ranges);

#endif
