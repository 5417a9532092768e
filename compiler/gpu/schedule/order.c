// Chooses the order in which blocks take the grid, which grid.c then builds. It goes by which axes
// of the block's number each load of a ring, and the length of each loop, depends on.
//
// In a matmul, block (i, j) loads row i of A's tiles and column j of B's. Blocks that run at the
// same time should cover a patch that is about square in bytes, so that most of what they load is
// in the L2 cache. So they go in bands: a few values of i, for one j after another.
//
// In causal attention, block i loops i + 1 times. Each worker therefore takes a long block and a
// short one together, and all finish at about the same time.
#include "compiler/gpu/passes.h"

// Where only the data tells how long a block is, this many are launched for each that fits, and the
// GPU starts them as others end. It is prime, so that no block meets the same place in each row.
#define OVERSUBSCRIPTION 17
// In a set of grid axes: the value also depends on memory.
#define FROM_MEMORY 8U
// Likewise: it follows from the counter or the state of a loop that differs among blocks.
#define FROM_LOOP 16U
// The least that each thread must load of a tile that all blocks share, for it to be worth keeping.
#define FEWEST_COMMON_WORDS 8
// For each multiprocessor, in clusters that take several blocks each.
#define REPEATING_BLOCKS 8
#define WIDEST_ASPECT 4096

typedef struct {
    int64_t bytes[8];   // of the fills in loops, by the set of axes on which each depends
    unsigned filled;    // the axes on which any fill depends
    unsigned shared;    // those of them along which blocks share the operand of a loop
    unsigned lengthens; // what the lengths of loops depend on
    bool is_cut;        // a branch on several axes, as for a triangle, spares blocks a loop
} survey;

// Each entry is the set of the grid's axes on which the value depends.
const unsigned *gpu_find_grid_axes(const ir_kernel *kernel)
{
    unsigned *axes = ARENA_NEW(&kernel->context->memory, unsigned, kernel->value_count);
    IR_WALK (inst, kernel->body) {
        unsigned inherited = inst->op == IR_BLOCK_ID ? 1U << inst->index : 0;
        for (int i = 0; i < inst->operand_count; i++) {
            inherited |= axes[inst->operands[i]->id];
        }
        inherited |= inst->op == IR_LOAD && inherited & GRID_AXES ? FROM_MEMORY : 0;
        for (int i = 0; ir_is_loop(inst) && inherited && i < inst->regions[0]->param_count; i++) {
            axes[inst->regions[0]->params[i]->id] = FROM_LOOP;
        }
        const ir_inst *owner = inst->op == IR_YIELD ? inst->parent->owner : inst;
        for (int i = 0; owner && i < owner->result_count; i++) {
            axes[owner->results[i]->id] |= inherited;
        }
    }
    return axes;
}

static bool has_fill_in_loop(const ir_kernel *filler)
{
    IR_WALK (inst, filler->body) {
        if (inst->op == IR_FILL && gpu_is_in_loop(inst)) {
            return true;
        }
    }
    return false;
}

static survey take_survey(const ir_kernel *filler)
{
    const unsigned *axes = gpu_find_grid_axes(filler);
    bool only_loops = has_fill_in_loop(filler);
    survey found = {0};
    IR_WALK (inst, filler->body) {
        if (inst->op == IR_FOR) {
            // Blocks that take turns at a range get equal shares of it.
            found.lengthens |= gpu_steps_by_grid(inst) ? 0 : axes[inst->operands[0]->id];
            found.lengthens |= axes[inst->operands[1]->id];
        } else if (inst->op == IR_LOOP) {
            found.lengthens |= axes[loop_condition(inst)->id];
        } else if (inst->op == IR_IF && !gpu_is_in_loop(inst)) {
            unsigned tested = axes[inst->operands[0]->id];
            found.is_cut |=
                tested == (tested & GRID_AXES) && __builtin_popcount(tested) > 1 &&
                (ir_contains(inst->regions[0], IR_FOR) || ir_contains(inst->regions[1], IR_FOR));
        }
        if (inst->op != IR_FILL) {
            continue;
        }
        unsigned own = axes[inst->results[0]->id] & GRID_AXES;
        found.filled |= own;
        if (!only_loops || gpu_is_in_loop(inst)) {
            found.bytes[own] += inst->results[0]->place->format->bytes;
            found.shared |= own ? ~own : 0;
        }
    }
    found.shared &= found.filled;
    return found;
}

// The plan's `band_aspect` for this order, or 0 if bands would share nothing.
static int band_aspect(const survey *found, const int *order)
{
    int64_t bytes[4] = {0}; // by the set of the order's first two axes
    for (int axes = 0; axes < 8; axes++) {
        bytes[(axes >> order[0] & 1) | (axes >> order[1] & 1) << 1] += found->bytes[axes];
    }
    // An operand that seems to be each block's own may be shared after all, through an index.
    int64_t across = bytes[2] ? bytes[2] : bytes[3];
    if (!bytes[1] || !across) {
        return 0;
    }
    int64_t aspect = 16 * across / bytes[1];
    return aspect < 1 ? 1 : aspect < WIDEST_ASPECT ? (int)aspect : WIDEST_ASPECT;
}

// Blocks that share an operand should run together, so those axes come before a batch's.
static void order_axes(const survey *found, int *order)
{
    if (__builtin_popcount(found->shared) < 2 && band_aspect(found, order)) {
        return;
    }
    int count = 0;
    for (int is_shared = 1; is_shared >= 0; is_shared--) {
        for (int axis = 0; axis < 3; axis++) {
            if ((int)(found->shared >> axis & 1) == is_shared) {
                order[count++] = axis;
            }
        }
    }
}

void gpu_choose_order(gpu_plan *plan)
{
    survey found = take_survey(plan->producer ? plan->producer : plan->kernel);
    order_axes(&found, plan->grid_axes);
    plan->band_aspect = band_aspect(&found, plan->grid_axes);
    if (plan->producer && found.lengthens >> plan->grid_axes[0] & 1) {
        plan->order = ORDER_PAIRS;
    } else if (plan->band_aspect) {
        plan->order = ORDER_BANDS;
    }
    plan->waves = found.lengthens & FROM_MEMORY || found.is_cut ? OVERSUBSCRIPTION : 1;
}

// What every block loads stays in the L1 cache of a multiprocessor, unless blocks span a cluster:
// each multiprocessor then gets another part each time. So such a cluster takes several blocks.
void gpu_repeat_clusters(gpu_plan *plan)
{
    if (plan->entry.cluster == 1) {
        return;
    }
    const unsigned *axes = gpu_find_grid_axes(plan->kernel);
    IR_WALK (inst, plan->kernel->body) {
        const gpu_access *access = inst->op == IR_LOAD ? inst->note->access : NULL;
        // Loads of single elements are bound by their number, wherever they come from.
        if (access && !axes[inst->results[0]->id] && access->read_only && access->vector > 1 &&
            !gpu_is_in_loop(inst) && gpu_words_in(inst->results[0]) >= FEWEST_COMMON_WORDS) {
            plan->entry.persistent_blocks = REPEATING_BLOCKS;
        }
    }
}
