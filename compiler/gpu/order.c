// Chooses the order in which blocks take the grid, from what the loops and the fills of rings take
// from each axis of the block's number.
#include "compiler/gpu/passes.h"

// Blocks that run together should cover about as many bytes of each operand.
#define BAND_BLOCKS 132

static unsigned *find_grid_axes(const ir_kernel *kernel)
{
    unsigned *axes = ARENA_NEW(&kernel->context->memory, unsigned, kernel->value_count);
    IR_WALK (inst, kernel->body) {
        unsigned inherited = inst->op == IR_BLOCK_ID ? 1U << inst->index : 0;
        for (int i = 0; i < inst->operand_count; i++) {
            inherited |= axes[inst->operands[i]->id];
        }
        const ir_inst *owner = inst->op == IR_YIELD ? inst->parent->owner : inst;
        for (int i = 0; owner && i < owner->result_count; i++) {
            axes[owner->results[i]->id] |= inherited;
        }
    }
    return axes;
}

void gpu_choose_order(gpu_plan *plan)
{
    const ir_kernel *filler = plan->producer ? plan->producer : plan->kernel;
    const unsigned *axes = find_grid_axes(filler);
    int64_t bytes[4] = {0}; // by the set of the first two axes on which a fill depends
    bool uneven = false;
    IR_WALK (inst, filler->body) {
        if (inst->op == IR_FILL) {
            bytes[axes[inst->results[0]->id] & 3] += inst->results[0]->place->format->bytes;
        } else if (inst->op == IR_FOR) {
            uneven |= (axes[inst->operands[0]->id] | axes[inst->operands[1]->id]) & 1;
        }
    }
    // An operand that seems to be each block's own may be shared after all, through an index.
    int64_t across = bytes[2] ? bytes[2] : bytes[3];
    if (uneven && plan->producer) {
        plan->order = ORDER_PAIRS;
    } else if (bytes[1] && across) {
        plan->order = ORDER_BANDS;
        plan->band_rows = 1;
        while (2 * bytes[1] * plan->band_rows * plan->band_rows < BAND_BLOCKS * across) {
            plan->band_rows *= 2;
        }
    }
}
