// Starts the loads of a stretch of elementwise work together. Left to itself, ptxas saves registers
// by starting each just before its use, at worst one at a time. And it moves none across the
// branches by which a ragged load is finished.
//
// So later loads move up to the first of their group, and a START_LOADS follows the last. Nothing
// that writes is crossed, so no order changes that could be seen. Before that, the loads that do
// not need a loaded scalar move up to it in the same way, so that they need not wait for it.
#include "compiler/gpu/passes.h"

// Of each thread, for one group: the registers that wait for its loads.
#define MOST_WORDS_AHEAD 32
// Of each thread: ptxas starts fewer loads together anyway.
#define FEWEST_LOADS 4
#define MOST_DEPTH 16

typedef struct {
    const gpu_plan *plan;
    const bool *is_free;
    // By value id: the group's first load, if the value is made after the group's last one, or is
    // a scalar that the group is not to wait for.
    const ir_inst **after;
    ir_inst *first, *last;
    int words, loads;
    bool is_ragged;
    bool follows_scalars; // groups start at those, and only change the order
} grouper;

static bool is_behind(const grouper *state, const ir_value *value)
{
    return state->after[value->id] == state->first;
}

// Whether the operands are there already, or cost no registers if they are made earlier.
static bool can_move(const grouper *state, const ir_inst *inst, int depth)
{
    for (int i = 0; i < inst->operand_count; i++) {
        const ir_value *operand = inst->operands[i];
        if (is_behind(state, operand) && (depth == MOST_DEPTH || operand->inst->op == IR_LOAD ||
                                          (operand->type.rank && !state->is_free[operand->id]) ||
                                          !can_move(state, operand->inst, depth + 1))) {
            return false;
        }
    }
    return true;
}

static void move_up(grouper *state, ir_inst *inst)
{
    for (int i = 0; i < inst->operand_count; i++) {
        if (is_behind(state, inst->operands[i])) {
            move_up(state, inst->operands[i]->inst);
        }
    }
    ir_remove(inst);
    ir_builder builder = gpu_builder_after(state->plan->kernel, state->last);
    ir_insert(&builder, inst);
    state->after[inst->results[0]->id] = NULL;
    state->last = inst;
}

static void close_group(grouper *state)
{
    bool is_worth = state->first && !state->follows_scalars && !state->is_ragged &&
                    state->loads >= FEWEST_LOADS && state->words <= MOST_WORDS_AHEAD &&
                    !gpu_is_in_loop(state->first) &&
                    !ir_contains(state->plan->kernel->body, IR_DOT);
    for (ir_inst *inst = state->first; is_worth && inst != state->last->next; inst = inst->next) {
        if (inst->op == IR_LOAD) {
            inst->note->access->stays = true;
        }
    }
    if (is_worth) {
        ir_builder after = gpu_builder_after(state->plan->kernel, state->last);
        ir_build(&after, IR_START_LOADS, NULL, 0);
    }
    state->first = NULL;
}

static bool starts_group(const grouper *state, const ir_inst *load, bool could_join, bool is_ragged)
{
    bool is_tile = load->results[0]->type.rank > 0;
    if (state->follows_scalars) {
        return !state->first && !is_tile && !gpu_is_in_loop(load);
    }
    return is_ragged || (!could_join && is_tile && !gpu_is_in_loop(load));
}

static void add_load(grouper *state, ir_inst *load)
{
    const ir_value *tile = load->results[0];
    bool is_ragged = tile->type.rank && gpu_ragged_width(load, tile->place->layout);
    int bytes = gpu_access_bytes(load);
    int count = tile->type.rank ? tile->place->layout->register_count : 1;
    int loads = count * dtype_bytes(tile->type.element) / bytes;
    int words = loads * round_up(bytes, 4) / 4;
    bool could_join = state->first && can_move(state, load, 0);
    if (could_join && state->words + words <= MOST_WORDS_AHEAD) {
        move_up(state, load);
    } else if (starts_group(state, load, could_join, is_ragged)) {
        close_group(state);
        state->first = state->last = load;
        state->words = state->loads = state->is_ragged = 0;
    } else {
        state->after[tile->id] = state->first;
        return;
    }
    if (state->follows_scalars && !tile->type.rank) {
        state->after[tile->id] = state->first;
    }
    state->words += words;
    state->loads += loads;
    state->is_ragged |= is_ragged;
}

static void group_region(grouper *state, const ir_region *region)
{
    // In a loop ptxas does better with loads that merely stay than with groups. One that follows a
    // store is left free to pass that.
    bool keeps_loads = region->owner && ir_is_loop(region->owner);
    for (ir_inst *inst = region->first, *next = NULL; inst; inst = next) {
        next = inst->next;
        keeps_loads &= inst->op != IR_STORE;
        if (inst->op == IR_LOAD) {
            if (keeps_loads && inst->results[0]->type.rank) {
                inst->note->access->stays = true;
            }
            add_load(state, inst);
        } else if (gpu_can_run_ahead(inst) || ir_is_shaping(inst) || inst->op == IR_PREFETCH) {
            state->after[inst->results[0]->id] = state->first;
        } else {
            close_group(state);
            for (int i = 0; i < 2 && inst->regions[i]; i++) {
                group_region(state, inst->regions[i]);
            }
        }
    }
}

void gpu_group_loads(gpu_plan *plan)
{
    const bool *is_free = gpu_find_free_tiles(plan->kernel);
    for (int round = 0; round < 2; round++) {
        grouper state = {.plan = plan, .is_free = is_free, .follows_scalars = round == 0};
        state.after = ARENA_NEW(plan->memory, const ir_inst *, plan->kernel->value_count);
        group_region(&state, plan->kernel->body);
    }
}
