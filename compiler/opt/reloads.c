// Loads a tile once where a region loads it again with no write in between, as attention does when
// its keys are also its values.
#include "compiler/opt/passes.h"

#include <string.h>

// How far back it looks, which bounds the time and how long a tile is kept.
#define MOST_EARLIER 256

static bool is_same_load(const ir_inst *a, const ir_inst *b)
{
    return a->op == IR_LOAD && a->access->param == b->access->param &&
           a->access->by_offset == b->access->by_offset &&
           ir_same_type(&a->results[0]->type, &b->results[0]->type) &&
           memcmp(a->access->tile_axis, b->access->tile_axis, a->access->rank * sizeof(int)) == 0 &&
           memcmp((void *)a->operands, (void *)b->operands, a->operand_count * sizeof(void *)) == 0;
}

static bool may_write(const ir_inst *inst)
{
    bool writes = ir_has_flag(inst, OP_EFFECT) && ir_has_flag(inst, OP_ACCESS | OP_READS);
    for (int i = 0; i < 2 && ir_has_flag(inst, OP_CONTROL) && inst->regions[i]; i++) {
        IR_FOR_EACH (inner, inst->regions[i]) {
            writes = writes || may_write(inner);
        }
    }
    return writes;
}

bool rule_reloads(rewriter *r, ir_inst *inst)
{
    const ir_inst *earlier = inst->op == IR_LOAD ? inst->previous : NULL;
    for (int i = 0; i < MOST_EARLIER && earlier && !may_write(earlier); i++) {
        if (is_same_load(earlier, inst)) {
            rewrite_replace(r, inst->results[0], earlier->results[0]);
            return true;
        }
        earlier = earlier->previous;
    }
    return false;
}
