// Moves loads up to a ragged load, across the elementwise work between them, so that all are in
// flight together. ptxas does that for other loads, but not across the branches by which a ragged
// one is finished. Nothing that writes is crossed, so no order changes that could be seen.
#include "compiler/gpu/passes.h"

// Of each thread: for the tiles of one group. In flight they may take twice as many.
#define MOST_WORDS_AHEAD 32
#define MOST_DEPTH 16

typedef struct {
    const gpu_plan *plan;
    const bool *is_free;
    // By value id: the group's first load, if the value is made after the group's last one.
    const ir_inst **after;
    ir_inst *first, *last;
    int64_t words;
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

static void add_load(grouper *state, ir_inst *load)
{
    const ir_type *type = &load->results[0]->type;
    int64_t words = ir_tile_bytes(type) / 4;
    if (state->first && can_move(state, load, 0) &&
        state->words + words <= MOST_WORDS_AHEAD * (int64_t)state->plan->space.count) {
        state->words += words;
        move_up(state, load);
    } else if (load->note->access->ragged_alignment && load->note->access->vector > 1) {
        state->first = state->last = load;
        state->words = words;
    } else {
        state->after[load->results[0]->id] = state->first;
    }
}

static void group_region(grouper *state, const ir_region *region)
{
    state->first = NULL;
    for (ir_inst *inst = region->first, *next = NULL; inst; inst = next) {
        next = inst->next;
        if (inst->op == IR_LOAD) {
            add_load(state, inst);
        } else if (gpu_can_run_ahead(inst) || ir_is_shaping(inst)) {
            state->after[inst->results[0]->id] = state->first;
        } else {
            for (int i = 0; i < 2 && inst->regions[i]; i++) {
                group_region(state, inst->regions[i]);
            }
            state->first = NULL;
        }
    }
}

void gpu_group_loads(gpu_plan *plan)
{
    grouper state = {.plan = plan,
                     .is_free = gpu_find_free_tiles(plan->kernel),
                     .after = ARENA_NEW(plan->memory, const ir_inst *, plan->kernel->value_count)};
    group_region(&state, plan->kernel->body);
}
