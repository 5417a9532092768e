#include "compiler/gpu/schedule/ahead.h"

typedef struct {
    const gpu_plan *plan;
    const ir_inst *loop;
    array_set written; // between a load's early run and its turn
    const ir_inst **obstacles;
    bool changed;
} analysis;

bool gpu_can_run_ahead(const ir_inst *inst)
{
    switch (inst->op) {
    case IR_CONSTANT:
    case IR_PARAM:
    case IR_EXTENT:
    case IR_STRIDE:
    case IR_ITEM_EXTENT:
    case IR_ITEM_STRIDE:
    case IR_BLOCK_ID:
    case IR_NUM_BLOCKS:
    case IR_MEMBER_ID:
    case IR_ARANGE:
    case IR_BROADCAST:
    case IR_PERMUTE:
        return true;
    case IR_RESHAPE:
        return gpu_keeps_axes(inst);
    case IR_LOAD:
        return inst->note->access->read_only;
    case IR_CALL:
    case IR_ASM:
        return false;
    default:
        return ir_has_flag(inst, OP_ELEMENTWISE);
    }
}

static void hold_back(analysis *state, const ir_value *value, const ir_inst *obstacle)
{
    if (obstacle && !state->obstacles[value->id]) {
        state->obstacles[value->id] = obstacle;
        state->changed = true;
    }
}

static const ir_inst *first_obstacle(const ir_inst *const *obstacles, ir_value *const *values,
                                     int count)
{
    for (int i = 0; i < count; i++) {
        if (obstacles[values[i]->id]) {
            return obstacles[values[i]->id];
        }
    }
    return NULL;
}

const ir_inst *gpu_control_obstacle(const ir_inst *const *obstacles, const ir_inst *control)
{
    if (control->op == IR_LOOP) {
        return obstacles[loop_condition(control)->id];
    }
    return first_obstacle(obstacles, control->operands, control->op == IR_FOR ? 3 : 1);
}

// Only scalars are taken through branches and loops. Ahead of a `for`, the counter may be past the
// end, where an inner loop need not stop; so there, none is.
static void visit_control(analysis *state, const ir_inst *inst)
{
    bool is_own = inst == state->loop;
    const ir_inst *control = is_own ? NULL : gpu_control_obstacle(state->obstacles, inst);
    control = state->loop && state->loop->op == IR_FOR ? inst : control;
    for (int i = 0; i < inst->result_count; i++) {
        ir_value *ways[] = {inst->regions[0]->last->operands[i],
                            inst->op == IR_IF ? inst->regions[1]->last->operands[i]
                                              : loop_first(inst, i)};
        const ir_inst *obstacle = inst->results[i]->type.rank ? inst : control;
        obstacle = obstacle ? obstacle : first_obstacle(state->obstacles, ways, 2);
        hold_back(state, inst->results[i], obstacle);
        if (inst->op != IR_IF) {
            hold_back(state, loop_param(inst, i), obstacle);
        }
    }
    if (inst->op == IR_FOR && !is_own) {
        hold_back(state, inst->regions[0]->params[0], control);
    }
}

// Whether the only writes in the way are the stores that the load is known to be apart from.
static bool passes_own_stores(const analysis *state, const ir_inst *load)
{
    if (!load->access->is_apart || gpu_loop_around(load) != state->loop ||
        ir_contains(state->loop->regions[0], IR_DOT)) {
        return false;
    }
    array_set read = gpu_arrays_read(state->plan, load);
    IR_WALK (inst, state->loop->regions[0]) {
        bool is_own = inst->op == IR_STORE && inst->access->param == load->access->param;
        if (ir_sync_of(inst) & SYNC_ACQUIRE ||
            (!is_own && gpu_arrays_written(state->plan, inst) & read)) {
            return false;
        }
    }
    return true;
}

static void visit(analysis *state, const ir_inst *inst)
{
    if (ir_has_flag(inst, OP_CONTROL)) {
        visit_control(state, inst);
        return;
    }
    bool can_move = inst->op == IR_LOAD && state->loop
                        ? !(gpu_arrays_read(state->plan, inst) & state->written) ||
                              passes_own_stores(state, inst)
                        : gpu_can_run_ahead(inst);
    const ir_inst *obstacle = first_obstacle(state->obstacles, inst->operands, inst->operand_count);
    for (int i = 0; i < inst->result_count; i++) {
        hold_back(state, inst->results[i], can_move ? obstacle : inst);
    }
}

// After an atomic that acquires, other blocks' writes may be read too.
static array_set written_during(const gpu_plan *plan, const ir_region *body)
{
    IR_WALK (inst, body) {
        if (ir_sync_of(inst) & SYNC_ACQUIRE) {
            return gpu_arrays_written_in(plan, plan->kernel->body);
        }
    }
    return gpu_arrays_written_in(plan, body);
}

const ir_inst **gpu_find_obstacles(const gpu_plan *plan, const ir_inst *loop)
{
    const ir_region *scope = loop ? loop->regions[0] : plan->kernel->body;
    analysis state = {plan, loop, written_during(plan, scope),
                      ARENA_NEW(plan->memory, const ir_inst *, plan->kernel->value_count), true};
    while (state.changed) {
        state.changed = false;
        if (loop) {
            visit_control(&state, loop);
        }
        IR_WALK (inst, scope) {
            visit(&state, inst);
        }
    }
    return state.obstacles;
}

const char *gpu_describe_obstacle(const gpu_plan *plan, const ir_inst *obstacle)
{
    const char *line = gpu_line_text(plan, obstacle);
    if (obstacle->op == IR_LOAD) {
        return arena_printf(plan->memory,
                            "`%s` (%s), which the kernel also writes, or which overlaps an "
                            "array that it writes",
                            plan->kernel->signature->params[obstacle->access->param].name, line);
    }
    if (ir_has_flag(obstacle, OP_CONTROL)) {
        return arena_printf(plan->memory,
                            "a tile that is carried through the %s at %s; compute it from "
                            "scalars",
                            obstacle->op == IR_IF ? "branch" : "loop", line);
    }
    const char *name = obstacle->op == IR_REDUCE ? "reduction" : ir_op_table[obstacle->op].name;
    return arena_printf(plan->memory, "the %s at %s, which cannot run early", name, line);
}

const bool *gpu_find_indexing_values(const gpu_plan *plan)
{
    live_ranges live = find_live_ranges(plan->kernel);
    bool *indexes = ARENA_NEW(plan->memory, bool, plan->kernel->value_count);
    for (int position = live.count - 1; position >= 0; position--) {
        const ir_inst *inst = live.order[position];
        bool passes_on = inst->op == IR_LOAD || (gpu_can_run_ahead(inst) && inst->result_count &&
                                                 indexes[inst->results[0]->id]);
        for (int i = 0; i < inst->operand_count && passes_on; i++) {
            indexes[inst->operands[i]->id] = true;
        }
    }
    return indexes;
}

early_copier gpu_early_copier(const gpu_plan *plan, const ir_inst *loop)
{
    return (early_copier){loop, loop->regions[0]->first, loop->regions[0]->last,
                          gpu_find_obstacles(plan, loop),
                          ARENA_NEW(plan->memory, ir_value *, plan->kernel->value_count)};
}

void gpu_mask_load(ir_kernel *kernel, ir_inst *load, ir_value *condition)
{
    ir_builder before = ir_builder_before(kernel, load);
    ir_value *mask = ir_access_mask(load);
    scalar_bits bits = 0;
    bool is_full = ir_is_constant(mask, &bits) && bits;
    int index = 3 * load->access->rank;
    load->operands[index] =
        is_full ? condition
                : ir_build_binary(&before, IR_AND, mask,
                                  ir_build_broadcast(&before, condition, &mask->type));
}

// Marks, by value id, the loads of one side of a branch that can run early, and all that they need.
static const bool *find_lifted(const ir_kernel *kernel, const ir_region *side,
                               const ir_inst *const *obstacles)
{
    bool *is_lifted = ARENA_NEW(&kernel->context->memory, bool, kernel->value_count);
    for (const ir_inst *inst = side->last; inst; inst = inst->previous) {
        const ir_value *result = inst->result_count ? inst->results[0] : NULL;
        if (inst->op == IR_LOAD && !obstacles[result->id]) {
            is_lifted[result->id] = true;
        }
        for (int i = 0; result && is_lifted[result->id] && i < inst->operand_count; i++) {
            is_lifted[inst->operands[i]->id] = true;
        }
    }
    return is_lifted;
}

void gpu_lift_loads(ir_kernel *kernel, ir_inst *branch, const ir_inst *const *obstacles)
{
    for (int way = 0; way < 2; way++) {
        const ir_region *side = branch->regions[way];
        if (ir_contains(side, IR_IF) || ir_contains(side, IR_FOR) || ir_contains(side, IR_LOOP)) {
            continue;
        }
        const bool *is_lifted = find_lifted(kernel, side, obstacles);
        ir_builder before = ir_builder_before(kernel, branch);
        ir_value *taken = branch->operands[0];
        taken = way ? ir_build_unary(&before, IR_NOT, taken->type, taken) : taken;
        for (ir_inst *inst = side->first, *next = NULL; inst != side->last; inst = next) {
            next = inst->next;
            if (inst->result_count && is_lifted[inst->results[0]->id]) {
                ir_remove(inst);
                ir_insert(&before, inst);
                if (inst->op == IR_LOAD) {
                    gpu_mask_load(kernel, inst, taken);
                }
            }
        }
    }
}

static bool has_early_result(const early_copier *copier, const ir_inst *inst)
{
    for (int i = 0; i < inst->result_count; i++) {
        if (!copier->obstacles[inst->results[i]->id]) {
            return true;
        }
    }
    return false;
}

static void remove_effects(const ir_region *region)
{
    IR_WALK (inst, region) {
        if (ir_has_flag(inst, OP_EFFECT)) {
            ir_remove(inst);
        }
    }
}

void gpu_copy_early(const early_copier *copier, ir_builder *builder, ir_value *runs)
{
    bool passes_end =
        copier->loop->op == IR_LOOP && gpu_control_obstacle(copier->obstacles, copier->loop);
    for (const ir_inst *inst = copier->first; inst != copier->end; inst = inst->next) {
        if (!has_early_result(copier, inst)) {
            continue;
        }
        // In an iteration that does not run, nothing masks the loads within a branch.
        bool is_guarded = !passes_end && !(runs && inst->regions[0]);
        ir_inst *copy = (is_guarded ? ir_clone_with_limits : ir_clone)(builder, inst, copier->map);
        for (int i = 0; i < 2 && copy->regions[i]; i++) {
            remove_effects(copy->regions[i]);
        }
        if (copy->op == IR_LOAD && runs) {
            gpu_mask_load(builder->kernel, copy, runs);
        }
    }
}
