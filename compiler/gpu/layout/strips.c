// A loop that scales each product before it adds it, as in `acc += dot(a, b) * scale`, holds two
// tiles the size of its result. Where those would not fit in registers, the dot is made one strip
// at a time, and the elementwise instructions that take it into the sum, its *followers*, finish
// each strip before the next begins. This finds them, and moves all else that they need above the
// dot.
#include "compiler/gpu/passes.h"

typedef struct {
    ir_kernel *kernel;
    const int *uses;
    const ir_inst **made_from; // by value id: the dot that an elementwise value is made from
    bool *is_sum;              // by value id: the last follower of a dot gives it
    bool has_producer;
} survey;

static bool is_like_result(const ir_inst *dot, const ir_value *value)
{
    return value->place && value->place->layout &&
           layout_equal(value->place->layout, dot->note->dot->result);
}

// Calls and divisions have branches, and are emitted for a whole tile at once.
bool gpu_can_follow(const ir_inst *dot, const ir_inst *inst)
{
    return ir_has_flag(inst, OP_ELEMENTWISE) && inst->op != IR_CALL && inst->op != IR_ASM &&
           inst->op != IR_DIV && is_like_result(dot, inst->results[0]);
}

// A producer fills slots in the order of their waits, so a wait may come earlier.
static bool can_go_above(const survey *state, const ir_inst *inst)
{
    if (inst->op == IR_RING_WAIT) {
        return state->has_producer;
    }
    return !inst->regions[0] && !ir_has_flag(inst, OP_EFFECT) && inst->op != IR_DOT &&
           inst->op != IR_YIELD && (inst->op != IR_LOAD || inst->note->access->read_only);
}

// The instruction that adds the last of the product to a running sum, or NULL.
static ir_inst *find_last_follower(const survey *state, ir_inst *dot)
{
    state->made_from[dot->results[0]->id] = dot;
    int pending = state->uses[dot->results[0]->id];
    bool has_sum = false;
    for (ir_inst *inst = dot->next; can_go_above(state, inst); inst = inst->next) {
        int taken = 0;
        for (int i = 0; i < inst->operand_count; i++) {
            taken += state->made_from[inst->operands[i]->id] == dot;
        }
        if (!gpu_can_follow(dot, inst)) {
            if (taken) {
                return NULL;
            }
            continue;
        }
        for (int i = 0; i < inst->operand_count; i++) {
            has_sum |= inst->operands[i]->region || state->is_sum[inst->operands[i]->id];
        }
        const ir_value *result = inst->results[0];
        if (taken && taken == pending && has_sum) {
            return dtype_bytes(result->type.element) == 4 ? inst : NULL;
        }
        // One that only makes a scale stays here too, and so must not feed what goes above.
        state->made_from[result->id] = dot;
        pending += state->uses[result->id] - taken;
    }
    return NULL;
}

static void move_before(ir_kernel *kernel, ir_inst *inst, ir_inst *later)
{
    ir_builder builder = ir_builder_before(kernel, later);
    ir_remove(inst);
    ir_insert(&builder, inst);
}

// A whole tile of scales that is made before the dot would take as many registers as the product.
static void sink_operands(const survey *state, const ir_inst *dot, ir_inst *follower)
{
    for (int i = 0; i < follower->operand_count; i++) {
        const ir_value *operand = follower->operands[i];
        ir_inst *maker = operand->inst;
        if (maker && maker->parent == dot->parent && state->uses[operand->id] == 1 &&
            !state->made_from[operand->id] && !state->is_sum[operand->id] &&
            gpu_can_follow(dot, maker)) {
            move_before(state->kernel, maker, follower);
        }
    }
}

static void gather_followers(const survey *state, ir_inst *dot, ir_inst *last)
{
    gpu_dot *chosen = gpu_dot_to_change(&state->kernel->context->memory, dot);
    chosen->promotes = true;
    for (ir_inst *inst = dot->next, *next = NULL; inst != last; inst = next) {
        next = inst->next;
        if (!gpu_can_follow(dot, inst)) {
            move_before(state->kernel, inst, dot);
        }
    }
    for (ir_inst *inst = last; inst != dot; inst = inst->previous) {
        sink_operands(state, dot, inst);
        chosen->followers++;
    }
    state->is_sum[last->results[0]->id] = true;
}

void gpu_scale_strips(gpu_plan *plan)
{
    int count = plan->kernel->value_count;
    survey state = {plan->kernel, gpu_count_uses(plan->kernel),
                    ARENA_NEW(plan->memory, const ir_inst *, count),
                    ARENA_NEW(plan->memory, bool, count), plan->producer != NULL};
    IR_WALK (inst, plan->kernel->body) {
        if (!gpu_is_wgmma(inst) || !gpu_starts_at_zero(inst) ||
            inst->note->dot->result->register_count <= MOST_DOUBLED_REGISTERS) {
            continue;
        }
        ir_inst *last = find_last_follower(&state, inst);
        if (last) {
            gather_followers(&state, inst, last);
        }
    }
}
