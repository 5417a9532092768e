// An iteration of a loop of dots takes less time than a load from memory does. So its scalars are
// loaded an iteration early, and wait in registers. So are the scales that no ring takes, where the
// loop scales each product before it adds it.
#include "compiler/gpu/schedule/pipeline.h"

// Of a scale that is not one for each row, since a thread holds a quarter of a row.
#define MOST_ELEMENTS 8
#define MOST_LOADS 4
#define MOST_STEPS 8

typedef struct {
    const gpu_plan *plan;
    const ir_inst *loop;
    const ir_inst *const *obstacles;
    gpu_leads leads;
    bool *is_taken; // by value id
} search;

static void add_load(search *state, ir_inst *load)
{
    int id = load->results[0]->id;
    if (!state->is_taken[id] && state->leads.count < MOST_LOADS && !state->obstacles[id]) {
        state->is_taken[id] = true;
        ARENA_PUSH(state->plan->memory, state->leads.loads, state->leads.count, load);
    }
}

// Looks behind an operand of the work on a product. `by_row` says that it is the same along rows.
static void find_loads(search *state, const ir_value *value, bool by_row, int depth)
{
    ir_inst *inst = value->inst;
    if (!inst || inst->parent != state->loop->regions[0] || depth == MOST_STEPS) {
        return;
    }
    by_row |= value->type.rank == 2 && value->type.shape[1] == 1;
    if (inst->op == IR_LOAD && (by_row || ir_element_count(&value->type) <= MOST_ELEMENTS)) {
        add_load(state, inst);
    } else if (ir_is_shaping(inst) || ir_has_flag(inst, OP_ELEMENTWISE)) {
        for (int i = 0; i < inst->operand_count; i++) {
            find_loads(state, inst->operands[i], by_row, depth + 1);
        }
    }
}

// Whether the loop's value is a matrix that it adds to, and not by a dot's own accumulator.
static bool adds_products(const ir_inst *loop, int index)
{
    const ir_inst *sum = loop_next(loop, index)->inst;
    return sum && (sum->op == IR_ADD || sum->op == IR_FMA) && sum->results[0]->type.rank == 2 &&
           (sum->operands[0] == loop_param(loop, index) ||
            sum->operands[sum->operand_count - 1] == loop_param(loop, index));
}

static search find_scales(const gpu_plan *plan, const ir_inst *loop)
{
    search state = {.plan = plan,
                    .loop = loop,
                    .is_taken = ARENA_NEW(plan->memory, bool, plan->kernel->value_count)};
    state.obstacles = gpu_find_obstacles(plan, loop);
    for (int i = 0; i < loop->result_count; i++) {
        if (adds_products(loop, i)) {
            find_loads(&state, loop_next(loop, i), false, 0);
        }
    }
    IR_FOR_EACH (inst, loop->regions[0]) {
        if (inst->op == IR_LOAD && !inst->results[0]->type.rank) {
            add_load(&state, inst);
        }
    }
    return state;
}

static bool may_have_scales(const ir_inst *loop)
{
    return loop->op == IR_FOR && ir_contains(loop->regions[0], IR_DOT) &&
           ir_contains(loop->regions[0], IR_LOAD);
}

const bool *gpu_find_scales(const gpu_plan *plan, const ir_region *body)
{
    return may_have_scales(body->owner) ? find_scales(plan, body->owner).is_taken
                                        : ARENA_NEW(plan->memory, bool, plan->kernel->value_count);
}

void gpu_load_scales_ahead(gpu_plan *plan)
{
    if (!plan->producer || plan->choices.stages == 1) {
        return;
    }
    IR_WALK (loop, plan->kernel->body) {
        gpu_leads scales = may_have_scales(loop) ? find_scales(plan, loop).leads : (gpu_leads){0};
        if (scales.count) {
            gpu_expand_stages(plan, loop, &scales, find_ranges(plan->kernel));
        }
    }
    opt_dead_code(plan->kernel);
}
