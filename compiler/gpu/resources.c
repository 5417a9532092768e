// The model of registers. Those that tiles take are estimated from their live ranges, before they
// have layouts.
#include "compiler/gpu/passes.h"

// What a consumer needs besides its tiles: to be at ease, and at the least.
#define OTHER_REGISTERS 64
#define FEWEST_OTHER_REGISTERS 32
// The least for a producer whose threads copy.
#define COPYING_REGISTERS 56
// ptxas gives a block of this many warps few enough registers for two blocks, but only just.
#define BORDERLINE_WARPS 8
// Of each thread, across a reduction, if three such blocks are to fit.
#define MOST_HELD_BY_THREE 56
// The same for two blocks of twice the size.
#define MOST_HELD_BY_TWO 40
// Of each thread: the results of all its dots, if it is to have only 104 registers.
#define MOST_LIGHT_DOTS 64
// Of each thread of a light block. ptxas starts all of a stretch's loads before it uses any.
#define MOST_LOADED_WORDS 56
// For tiles that are loaded ahead: the words of them that a thread may hold, and those of all the
// tiles of a block, so that two still fit on a multiprocessor.
#define MOST_AHEAD_WORDS 32
#define MOST_BLOCK_WORDS 24576
// Of shared memory: the driver keeps this much for itself in each block.
#define RESERVED_BYTES 1024

static int64_t words_of(const ir_type *type)
{
    return (ir_tile_bytes(type) + 3) / 4;
}

// Marks the tiles that will take no registers: broadcasts, and loads that only dots read.
static bool *find_weightless(const gpu_plan *plan, const live_ranges *live)
{
    bool *weightless = gpu_find_free_tiles(plan->kernel);
    bool *in_registers = ARENA_NEW(plan->memory, bool, plan->kernel->value_count);
    for (int position = live->count - 1; position >= 0; position--) {
        const ir_inst *inst = live->order[position];
        bool passes_on = inst->op == IR_PERMUTE && !in_registers[inst->results[0]->id];
        for (int i = inst->op == IR_DOT ? 2 : 0; i < inst->operand_count && !passes_on; i++) {
            in_registers[inst->operands[i]->id] = true;
        }
        if (passes_on || inst->op == IR_BROADCAST ||
            (inst->op == IR_LOAD && !in_registers[inst->results[0]->id])) {
            weightless[inst->results[0]->id] = true;
        }
    }
    return weightless;
}

// Notes, at each position in the kernel, the words of these values that are born or die there.
static void weigh(const live_ranges *live, const bool *weightless, ir_value *const *values,
                  int count, int64_t *changes)
{
    for (int i = 0; i < count; i++) {
        if (values[i]->type.rank && !weightless[values[i]->id]) {
            changes[live->first[values[i]->id]] += words_of(&values[i]->type);
            changes[live->last[values[i]->id]] -= words_of(&values[i]->type);
        }
    }
}

// The most that two or more loads bring between two regions, but for what all blocks load from the
// cache. A lone tile's size says enough by itself.
static int64_t count_loaded_words(const gpu_plan *plan)
{
    const unsigned *grid_axes = gpu_find_grid_axes(plan->kernel);
    int64_t most = 0;
    int64_t words = 0;
    IR_WALK (inst, plan->kernel->body) {
        if (inst->regions[0] || inst->op == IR_YIELD || inst->op == IR_STORE) {
            words = 0;
        } else if (inst->op == IR_LOAD && inst->results[0]->type.rank &&
                   grid_axes[inst->results[0]->id]) {
            int64_t all = words + words_of(&inst->results[0]->type);
            most = words && all > most ? all : most;
            words = all;
        }
    }
    return most;
}

void gpu_estimate_words(gpu_plan *plan)
{
    plan->loaded_words = count_loaded_words(plan);
    live_ranges live = find_live_ranges(plan->kernel);
    const bool *weightless = find_weightless(plan, &live);
    int64_t *changes = ARENA_NEW(plan->memory, int64_t, live.count + 1);
    for (int position = 0; position < live.count; position++) {
        const ir_inst *inst = live.order[position];
        weigh(&live, weightless, inst->results, inst->result_count, changes);
        if (ir_is_loop(inst)) {
            const ir_region *body = inst->regions[0];
            weigh(&live, weightless, body->params, body->param_count, changes);
        }
    }
    int64_t words = 0;
    for (int position = 0; position < live.count; position++) {
        const ir_inst *inst = live.order[position];
        words += changes[position];
        plan->peak_words = words > plan->peak_words ? words : plan->peak_words;
        if (inst->regions[0] && words > plan->held_words) {
            plan->held_words = words;
        }
        if (inst->op == IR_DOT && words > plan->dot_words) {
            plan->dot_words = words;
        }
    }
}

bool gpu_tiles_fit(const gpu_plan *plan, int warps, gpu_budget budget)
{
    return plan->peak_words <= (int64_t)budget * WARP_SIZE * warps;
}

bool gpu_is_light(const gpu_plan *plan, int warps)
{
    int64_t threads = (int64_t)WARP_SIZE * warps;
    return plan->held_words <= WORDS_MANY_BLOCKS * threads &&
           plan->loaded_words <= MOST_LOADED_WORDS * threads;
}

bool gpu_two_hold_loads(const gpu_plan *plan)
{
    return plan->loaded_words <= (int64_t)MOST_HELD_BY_TWO * 2 * BORDERLINE_WARPS * WARP_SIZE;
}

int gpu_words_left(const gpu_plan *plan, gpu_budget budget)
{
    return (int)budget - (int)(plan->peak_words / plan->space.count);
}

bool gpu_can_hold_ahead(const gpu_plan *plan, int64_t words)
{
    int64_t all = words + plan->peak_words;
    return words <= MOST_AHEAD_WORDS * (int64_t)plan->space.count &&
           all <= WORDS_AHEAD * (int64_t)plan->space.count &&
           all <= MOST_BLOCK_WORDS * (int64_t)plan->entry.cluster;
}

// setmaxnreg needs a whole warpgroup. Without it, warps that would only idle are better left out.
static int threads_with_producer(const gpu_plan *plan, bool only_tma)
{
    bool is_one_warp = only_tma && !plan->options->target->has_setmaxnreg;
    return plan->space.count + (is_one_warp ? WARP_SIZE : WARPGROUP_THREADS);
}

// Each thread of a block starts with the same number, a multiple of 8. setmaxnreg, if the target
// has it, then moves some from the producer to the consumers.
static int registers_at_entry(const gpu_plan *plan, int blocks, bool only_tma)
{
    // Each quarter of a multiprocessor has its own registers, and whole warps.
    int threads = round_up(blocks * threads_with_producer(plan, only_tma), WARPGROUP_THREADS);
    return plan->options->target->registers / threads / 8 * 8;
}

// A loop of FMAs holds more of its operands than an mma.sync does, and f8 products or their
// conversions wait in registers too.
static int registers_beside_tiles(const gpu_plan *plan)
{
    IR_WALK (inst, plan->kernel->body) {
        const mma_shape *shape = inst->op == IR_DOT ? inst->note->dot->shape : NULL;
        if (inst->op == IR_DOT && (!shape || dtype_is_f8(shape->operand))) {
            return OTHER_REGISTERS;
        }
    }
    return FEWEST_OTHER_REGISTERS;
}

static bool holds_tiles(const gpu_plan *plan, int blocks, bool only_tma)
{
    if (plan->options->target->has_setmaxnreg) {
        return true;
    }
    int64_t words = plan->held_words > plan->dot_words ? plan->held_words : plan->dot_words;
    return words / plan->space.count + registers_beside_tiles(plan) <=
           registers_at_entry(plan, blocks, only_tma);
}

bool gpu_has_room_for_producer(const gpu_plan *plan, bool only_tma)
{
    // A lone warpgroup of consumers needs another block beside it.
    return holds_tiles(plan, plan->warps > WARPGROUP_WARPS ? 1 : 2, only_tma);
}

int gpu_spare_registers(const gpu_plan *plan, int blocks)
{
    int consumers = plan->warps / WARPGROUP_WARPS;
    int needed = round_up((int)(plan->peak_words / plan->space.count) + OTHER_REGISTERS, 8);
    int each = registers_at_entry(plan, blocks, false);
    return plan->options->target->has_setmaxnreg ? each * (consumers + 1) - consumers * needed
                                                 : each;
}

bool gpu_producer_can_copy(const gpu_plan *plan)
{
    return plan->options->target->has_setmaxnreg &&
           gpu_spare_registers(plan, 1) >= COPYING_REGISTERS;
}

// One thread that starts TMA needs few. Ordinary loads go as fast as there are registers to fill.
static int producer_share(const gpu_plan *plan, int blocks)
{
    int spare = gpu_spare_registers(plan, blocks);
    int most = registers_at_entry(plan, blocks, false) - 8;
    if (gpu_fills_only_by_tma(plan)) {
        return 24;
    }
    return spare < COPYING_REGISTERS ? COPYING_REGISTERS : spare < most ? spare : most;
}

void gpu_share_registers(gpu_plan *plan, int blocks)
{
    int consumers = plan->warps / WARPGROUP_WARPS;
    int each = registers_at_entry(plan, blocks, gpu_fills_only_by_tma(plan));
    plan->entry.threads = threads_with_producer(plan, gpu_fills_only_by_tma(plan));
    plan->entry.persistent_blocks = plan->members ? 0 : blocks * plan->waves;
    // Every thread can have the most that there is, so nothing needs to move.
    if (each > 255) {
        plan->entry_registers = plan->producer_registers = 0;
        plan->consumer_registers = 248;
        return;
    }
    plan->entry_registers = plan->consumer_registers = each;
    if (!plan->options->target->has_setmaxnreg) {
        return;
    }
    int pool = each * (consumers + 1);
    plan->consumer_registers = (pool - producer_share(plan, blocks)) / consumers / 8 * 8;
    plan->producer_registers = pool - consumers * plan->consumer_registers;
}

bool gpu_consumer_holds(const gpu_plan *plan, int words)
{
    return words + FEWEST_OTHER_REGISTERS <= plan->consumer_registers;
}

// Realigning a store takes registers for a moment only. A block that holds few words, and has no
// loop, gets few enough by itself.
static bool realigns_much(const gpu_plan *plan)
{
    bool holds_many = plan->held_words / plan->space.count > FEWEST_OTHER_REGISTERS;
    IR_WALK (inst, plan->kernel->body) {
        if (inst->op == IR_STORE && inst->note->access->ragged_alignment &&
            inst->note->access->vector > 1 && (holds_many || gpu_is_in_loop(inst))) {
            return true;
        }
    }
    return false;
}

// How many blocks would share a multiprocessor, but for registers that ptxas needs only in passing;
// or 0.
static int blocks_at_risk(const gpu_plan *plan)
{
    int64_t threads = plan->space.count;
    // The second of a cluster that runs in a loop, or the third that stores ragged rows.
    if (plan->warps == BORDERLINE_WARPS) {
        if (plan->entry.persistent_blocks && gpu_is_light(plan, plan->space.count / WARP_SIZE)) {
            return 2;
        }
        bool is_small = plan->held_words <= MOST_HELD_BY_THREE * threads &&
                        gpu_words_left(plan, WORDS_THREE_BLOCKS) >= 0;
        return is_small && realigns_much(plan) ? 3 : 0;
    }
    // The second of twice the size, which holds little of what it loads.
    bool holds_little = plan->loaded_words <= WORDS_THREE_BLOCKS * threads &&
                        plan->loaded_words > MOST_HELD_BY_TWO * threads &&
                        plan->held_words <= MOST_HELD_BY_TWO * threads;
    bool is_alone = plan->ring_count || plan->spends_registers;
    return plan->warps == 2 * BORDERLINE_WARPS && !is_alone && holds_little ? 2 : 0;
}

void gpu_cap_registers(gpu_plan *plan)
{
    int blocks = ir_contains(plan->kernel->body, IR_DOT) ? 0 : blocks_at_risk(plan);
    if (blocks) {
        plan->entry_registers =
            plan->options->target->registers / (blocks * plan->warps * WARP_SIZE) / 8 * 8;
    }
}

int gpu_resident_blocks(const gpu_plan *plan)
{
    int each = (int)(plan->held_words / plan->space.count) + FEWEST_OTHER_REGISTERS;
    int blocks = plan->options->target->registers / (each * plan->warps * WARP_SIZE);
    return blocks > 1 ? blocks : 1;
}

bool gpu_is_crowding(const gpu_plan *plan, const ir_inst *load)
{
    if (words_of(&load->results[0]->type) < MOST_AHEAD_WORDS * (int64_t)plan->space.count) {
        return false;
    }
    const ir_inst *loop = gpu_loop_around(load);
    int64_t carried = 0;
    for (int i = 0; i < loop->result_count; i++) {
        carried += words_of(&loop->results[i]->type);
    }
    return plan->warps >= 2 * BORDERLINE_WARPS ||
           (plan->entry.cluster > 1 && carried > MOST_HELD_BY_THREE * (int64_t)plan->space.count);
}

bool gpu_pairs_light_blocks(const gpu_plan *plan)
{
    if (!plan->producer || !plan->options->target->has_setmaxnreg ||
        plan->warps != 2 * WARPGROUP_WARPS || !gpu_fills_only_by_tma(plan)) {
        return false;
    }
    int dots = 0;
    int words = 0;
    IR_WALK (inst, plan->kernel->body) {
        dots += gpu_is_wgmma(inst) && gpu_is_in_loop(inst);
        words += inst->op == IR_DOT ? inst->note->dot->result->register_count : 0;
    }
    return dots > 1 && words <= MOST_LIGHT_DOTS && gpu_words_left(plan, WORDS_FOUR_GROUPS) >= 0;
}

// One warpgroup alone leaves the tensor cores idle between its dots, so two blocks are better.
int gpu_shared_for_two_blocks(const gpu_plan *plan)
{
    bool helps = plan->warps <= WARPGROUP_WARPS && gpu_words_left(plan, WORDS_TWO_BLOCKS) >= 0 &&
                 (!plan->producer || holds_tiles(plan, 2, gpu_fills_only_by_tma(plan)));
    helps |= gpu_pairs_light_blocks(plan);
    return helps && !plan->is_sparse ? (plan->options->target->shared_bytes - RESERVED_BYTES) / 2
                                     : 0;
}

// The same share of shared memory as the block has of registers, so that about as many blocks fit.
// A hint may ask for more.
int gpu_shared_for_streams(const gpu_plan *plan)
{
    const gpu_target *target = plan->options->target;
    int64_t registers = plan->peak_words + (int64_t)FEWEST_OTHER_REGISTERS * plan->space.count;
    int64_t share = target->shared_bytes * registers / target->registers;
    if (plan->is_sparse) {
        // Two members of clusters may have to share a multiprocessor.
        int least = plan->members ? target->shared_bytes * 2 / 5 : target->shared_bytes;
        share = share > least ? share : least;
    }
    int most = target->shared_bytes / 4 * (2 * registers > target->registers ? 3 : 2);
    return plan->choices.stages || share > most ? most : (int)share;
}
