// Moves pure scalar work out of the loops that it does not depend on. Every such operation is
// defined on every input, so it may run even if the loop does not. Tiles stay, since they would
// hold registers throughout the loop, and so do loads and the user's own code.
#include "compiler/opt/passes.h"

typedef struct {
    int *depths;      // by value id: the number of regions around the definition
    ir_inst **owners; // of the regions around the current instruction, outermost first
} hoister;

// The outermost loop that holds the instruction but none of its operands, as an index of `owners`.
static int outermost_free_loop(const hoister *h, const ir_inst *inst, int floor, int depth)
{
    int level = floor;
    for (int i = 0; i < inst->operand_count; i++) {
        int defined = h->depths[inst->operands[i]->id];
        level = defined > level ? defined : level;
    }
    while (level < depth && h->owners[level]->op == IR_IF) {
        level++;
    }
    return level;
}

static void set_depths(hoister *h, ir_value *const *values, int count, int depth)
{
    for (int i = 0; i < count; i++) {
        h->depths[values[i]->id] = depth;
    }
}

// Nothing leaves the region at depth `floor`, which is the kernel's body or a combiner.
static void hoist_region(hoister *h, ir_region *region, int floor, int depth)
{
    set_depths(h, region->params, region->param_count, depth);
    ir_inst *next;
    for (ir_inst *inst = region->first; inst; inst = next) {
        next = inst->next;
        int level = opt_is_scalar_work(inst) ? outermost_free_loop(h, inst, floor, depth) : depth;
        if (level < depth) {
            ir_inst *loop = h->owners[level];
            ir_remove(inst);
            ir_insert(&(ir_builder){.region = loop->parent, .before = loop}, inst);
        }
        for (int i = 0; i < 2 && inst->regions[i]; i++) {
            h->owners[depth] = inst;
            hoist_region(h, inst->regions[i], ir_has_flag(inst, OP_CONTROL) ? floor : depth + 1,
                         depth + 1);
        }
        set_depths(h, inst->results, inst->result_count, level);
    }
}

bool opt_is_scalar_work(const ir_inst *inst)
{
    bool is_source = inst->op <= IR_NUM_BLOCKS;
    return is_source || (opt_is_builtin(inst) && inst->results[0]->type.rank == 0);
}

void opt_hoist(ir_kernel *kernel)
{
    arena *memory = &kernel->context->memory;
    int owner_count = 0;
    IR_WALK (inst, kernel->body) {
        owner_count += inst->regions[0] != NULL;
    }
    hoister h = {.depths = ARENA_NEW(memory, int, kernel->value_count),
                 .owners = ARENA_NEW(memory, ir_inst *, owner_count)};
    hoist_region(&h, kernel->body, 0, 0);
}
