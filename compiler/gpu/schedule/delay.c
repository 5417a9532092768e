// Where a loop runs a dot, vector work, and a dot of that work's result, moves the second dot into
// the next iteration, so that the tensor cores run it while the threads do the vector work:
//
//     for each iteration { first dot; the previous second dot, if any; vector work }
//     the last second dot, if any
//
// Light iterations would feel the test for a previous dot, so their first is peeled instead. That
// costs ptxas a third more time.
//
// A dot that reads registers holds its threads up until most of it has run. So where the work first
// reduces rows, that is enough to cover the rest. Waiting there lets the conversions and the
// scaling of the accumulator, which need the dot's registers, fill the gaps between exponentials.
#include "compiler/gpu/passes.h"

#include <string.h>

#define MOST_LIGHT_PRODUCTS (1 << 20) // multiplications in an iteration, for each warpgroup

typedef enum {
    PART_EARLY, // up to the first dot
    PART_DOT,   // the second dot, and its wait for a ring
    PART_WORK,  // while that dot is still running
    PART_LATE   // the rest, with all that needs its result or overwrites its operand
} body_part;

typedef struct {
    gpu_plan *plan;
    const int *uses;
    ir_inst *loop, *first_dot, *dot;
    const ir_inst *wait; // for the second dot's right operand, or NULL
    int carried;         // which of the loop's values is the second dot's accumulator
    int count;           // of instructions in the body, without its yield
    body_part *parts;
    const ir_value *last_work; // what PART_WORK must have made before the wait
    ir_value **map;
} rotation;

// Gives the loop's last two dots, if both stand in its body and the second takes what the threads
// made of the first.
static bool find_dots(rotation *state)
{
    IR_FOR_EACH (inst, state->loop->regions[0]) {
        if (inst->op == IR_DOT) {
            state->first_dot = state->dot;
            state->dot = inst;
        }
        state->count += inst->op != IR_YIELD;
    }
    return state->first_dot && gpu_is_wgmma(state->dot) && !gpu_buffer_of(state->dot->operands[0]);
}

// Why the second dot cannot be left in flight across the rest of the body, or NULL.
static const char *find_obstacle(rotation *state)
{
    const ir_region *body = state->loop->regions[0];
    IR_WALK (inst, body) {
        if (inst->op == IR_DOT && (inst->parent != body || !gpu_is_wgmma(inst))) {
            return "another dot is in a branch or an inner loop, or is too small for wgmma";
        }
        if (inst->op == IR_DOT && inst->note->dot->promotes) {
            return "each dot of 8-bit floats is waited for at once, unless it has `short_sums`";
        }
        if (inst->op == IR_FILL || (inst->op == IR_RING_WAIT && inst->parent != body) ||
            (ir_is_loop(inst) && gpu_works_on_tiles(inst))) {
            return "the loop has an inner loop over tiles, or an operand that is not loaded ahead";
        }
    }
    const ir_value *result = state->dot->results[0];
    for (int i = 0; i < state->loop->result_count; i++) {
        state->carried = loop_next(state->loop, i) == result ? i : state->carried;
    }
    if (state->carried < 0 || state->uses[result->id] > 1) {
        return "its result is used before the next iteration";
    }
    int words = gpu_words_in(state->first_dot->results[0]) + gpu_words_in(state->dot->operands[0]) +
                gpu_words_in(result);
    if (!gpu_has_room_for(state->plan, state->dot->parent, 0)) {
        return "shared memory has no room for a second stage; use smaller tiles";
    }
    return !gpu_consumer_holds(state->plan, words)
               ? "both dots' tiles do not fit in registers; use smaller ones"
               : NULL;
}

static bool reads_any(const ir_inst *inst, const bool *marked)
{
    for (int i = 0; i < inst->operand_count; i++) {
        if (marked[inst->operands[i]->id]) {
            return true;
        }
    }
    for (int i = 0; i < 2 && inst->regions[i]; i++) {
        IR_FOR_EACH (inner, inst->regions[i]) {
            if (reads_any(inner, marked)) {
                return true;
            }
        }
    }
    return false;
}

// Marks the right operand's way from its ring, which must serve the second dot alone.
static bool mark_right_operand(rotation *state, bool *moves)
{
    const ir_value *right = state->dot->operands[1];
    while (ir_defining_region(right) == state->loop->regions[0]) {
        const ir_inst *inst = right->inst;
        if (state->uses[right->id] != 1 || inst->result_count != 1 ||
            (inst->op != IR_VIEW && inst->op != IR_RING_WAIT)) {
            return false;
        }
        moves[right->id] = true;
        if (inst->op == IR_RING_WAIT) {
            inst->note->ring->fewest_stages = 2;
            state->wait = inst;
            break;
        }
        right = inst->operands[0];
    }
    return true;
}

// If the instruction is the first step back from reduced rows to whole ones, gives what it takes of
// the former. `reduced` marks those, by value id.
static const ir_value *find_spread_rows(const ir_inst *inst, bool *reduced)
{
    for (int i = 0; i < inst->operand_count; i++) {
        const ir_inst *spread = ir_match(inst->operands[i], IR_BROADCAST);
        if (spread && reduced[spread->results[0]->id] && ir_has_flag(inst, OP_ELEMENTWISE) &&
            inst->results[0]->type.rank == 2 && inst->results[0]->type.shape[1] > 1) {
            return spread->results[0];
        }
    }
    for (int i = 0; i < inst->result_count; i++) {
        reduced[inst->results[i]->id] = inst->op == IR_REDUCE || reads_any(inst, reduced);
    }
    return NULL;
}

// Whether it works on scalars alone, and may pass any other instruction whose results it ignores.
static bool is_loose_scalar_work(const ir_inst *inst)
{
    bool is_loose = !gpu_works_on_tiles(inst) && !ir_has_flag(inst, OP_EFFECT) &&
                    (inst->op != IR_LOAD || inst->note->access->read_only);
    for (int i = 0; i < 2 && inst->regions[i]; i++) {
        IR_FOR_EACH (inner, inst->regions[i]) {
            is_loose &= inner->op == IR_YIELD || is_loose_scalar_work(inner);
        }
    }
    return is_loose;
}

// The search for the next iteration has branches. After the late work, they would draw its end away
// from the exponentials.
static void keep_scalars_early(const rotation *state)
{
    bool *late = ARENA_NEW(state->plan->memory, bool, state->plan->kernel->value_count);
    const ir_inst *inst = state->loop->regions[0]->first;
    for (int i = 0; i < state->count; i++, inst = inst->next) {
        if (state->parts[i] == PART_LATE && is_loose_scalar_work(inst) && !reads_any(inst, late)) {
            state->parts[i] = PART_WORK;
        }
        for (int k = 0; k < inst->result_count; k++) {
            late[inst->results[k]->id] = state->parts[i] == PART_LATE;
        }
    }
}

static bool sort_body(rotation *state)
{
    arena *memory = state->plan->memory;
    const ir_region *body = state->loop->regions[0];
    bool *moves = ARENA_NEW(memory, bool, state->plan->kernel->value_count);
    bool *late = ARENA_NEW(memory, bool, state->plan->kernel->value_count);
    bool *reduced = ARENA_NEW(memory, bool, state->plan->kernel->value_count);
    if (!mark_right_operand(state, moves)) {
        return false;
    }
    late[loop_param(state->loop, state->carried)->id] = true;
    state->parts = ARENA_NEW(memory, body_part, state->count);
    body_part usual = PART_EARLY;
    const ir_inst *inst = body->first;
    for (int i = 0; i < state->count; i++, inst = inst->next) {
        const ir_value *result = inst->result_count ? inst->results[0] : NULL;
        bool is_conversion = result == state->dot->operands[0] && inst->op == IR_CAST &&
                             state->uses[result->id] == 1;
        if (usual == PART_WORK && !reads_any(inst, late)) {
            state->last_work = find_spread_rows(inst, reduced);
            usual = state->last_work ? PART_LATE : usual;
        }
        state->parts[i] = usual;
        if (inst == state->dot || (result && moves[result->id])) {
            state->parts[i] = PART_DOT;
        } else if (is_conversion || reads_any(inst, late)) {
            if (!result || !ir_has_flag(inst, OP_ELEMENTWISE)) {
                return false;
            }
            state->parts[i] = PART_LATE;
            late[result->id] = true;
        }
        usual = inst == state->first_dot ? PART_WORK : usual;
    }
    keep_scalars_early(state);
    return true;
}

static ir_value *mapped(const rotation *state, ir_value *value)
{
    return state->map[value->id] ? state->map[value->id] : value;
}

static void build_part(const rotation *state, ir_builder *builder, body_part part)
{
    const ir_inst *inst = state->loop->regions[0]->first;
    for (int i = 0; i < state->count; i++, inst = inst->next) {
        if (state->parts[i] == part && inst != state->dot) {
            ir_clone_with_limits(builder, inst, state->map);
        }
    }
}

// Performs the second dot that is due. `values` are the loop's carried values, with that dot's
// accumulator still to be used; then its left operand; then whether one is due, or NULL if surely.
static void build_dot(const rotation *state, ir_builder *builder, ir_value **values)
{
    ir_value *is_due = values[state->loop->result_count + 1];
    build_part(state, builder, PART_DOT);
    ir_value *right = mapped(state, state->dot->operands[1]);
    if (is_due) {
        right = gpu_build_placed(builder, IR_VIEW, right->type, right, right->place);
        ir_add_operand(builder->kernel, right->inst, is_due);
    }
    if (is_due && state->wait) {
        ir_add_operand(builder->kernel, mapped(state, state->wait->results[0])->inst, is_due);
    }
    ir_inst *dot = ir_clone_with_limits(builder, state->dot, state->map);
    dot->operands[0] = values[state->loop->result_count];
    dot->operands[1] = right;
    dot->operands[2] = values[state->carried];
    values[state->carried] = dot->results[0];
}

static void pin(const rotation *state, ir_builder *builder, const ir_value *value)
{
    ir_value *now = state->map[value->id];
    if (now && ir_defining_region(now) == builder->region) {
        state->map[value->id] = gpu_build_placed(builder, IR_DOT_WAIT, now->type, now, now->place);
        state->map[value->id]->inst->index = -1;
    }
}

// Using the second dot's result here puts the wait for it after the vector work, which nothing else
// would hold above it, and before its left operand's registers are overwritten.
static void finish_dot(const rotation *state, ir_builder *builder)
{
    const ir_inst *conversion = ir_match(state->dot->operands[0], IR_CAST);
    const ir_value *left = conversion ? conversion->operands[0] : state->dot->operands[0];
    pin(state, builder, state->last_work ? state->last_work : left);
    pin(state, builder, loop_param(state->loop, state->carried));
}

// Moves `values` on by one iteration, all but its second dot. Gives whether a `loop` goes on.
static ir_value *build_iteration(const rotation *state, ir_builder *builder, ir_value *counter,
                                 ir_value **values)
{
    const ir_inst *loop = state->loop;
    int count = loop->result_count;
    bool is_first = !values[count];
    if (counter) {
        state->map[loop->regions[0]->params[0]->id] = counter;
    }
    for (int i = 0; i < count; i++) {
        state->map[loop_param(loop, i)->id] = values[i];
    }
    build_part(state, builder, PART_EARLY);
    if (!is_first) {
        build_dot(state, builder, values);
        state->map[loop_param(loop, state->carried)->id] = values[state->carried];
    }
    build_part(state, builder, PART_WORK);
    if (!is_first) {
        finish_dot(state, builder);
    }
    build_part(state, builder, PART_LATE);
    for (int i = 0; i < count; i++) {
        values[i] =
            mapped(state, i == state->carried ? state->dot->operands[2] : loop_next(loop, i));
    }
    values[count] = mapped(state, state->dot->operands[0]);
    values[count + 1] = values[count + 1] ? ir_build_constant(builder, TILE_BOOL, true) : NULL;
    return counter ? NULL : mapped(state, loop_condition(loop));
}

// `bounds` is NULL for a `loop`.
static void build_loop(const rotation *state, ir_builder *builder, ir_value **bounds,
                       ir_value **values)
{
    int count = state->loop->result_count + 1;
    ir_builder body = loop_open(builder, bounds, values, count + (values[count] != NULL));
    ir_value *counter = bounds ? body.region->params[0] : NULL;
    loop_close(&body, values, build_iteration(state, &body, counter, values));
}

static void build_guarded(const rotation *state, ir_builder *builder, ir_value **values)
{
    ir_inst *loop = state->loop;
    const ir_value *left = state->dot->operands[0];
    ir_value *zero = ir_build_constant(builder, left->type.element, 0);
    values[loop->result_count] =
        gpu_build_placed(builder, IR_BROADCAST, left->type, zero, left->place);
    values[loop->result_count + 1] = ir_build_constant(builder, TILE_BOOL, false);
    build_loop(state, builder, loop->op == IR_FOR ? loop->operands : NULL, values);
    build_dot(state, builder, values);
}

static void build_peeled_for(const rotation *state, ir_builder *builder, ir_value **values)
{
    ir_value **old = state->loop->operands;
    int count = state->loop->result_count;
    ir_builder then = branch_open(builder, ir_build_binary(builder, IR_LT, old[0], old[1]));
    build_iteration(state, &then, old[0], values);
    ir_value *next = ir_build_binary(&then, IR_ADD, old[0], old[2]);
    ir_value *wrapped = ir_build_binary(&then, IR_LT, next, old[0]);
    ir_value *bounds[] = {ir_build_select(&then, wrapped, old[1], next), old[1], old[2]};
    build_loop(state, &then, bounds, values);
    build_dot(state, &then, values);
    ir_builder otherwise = branch_turn(&then, values, count);
    memcpy(values, old + 3, (size_t)count * sizeof *values);
    branch_close(&otherwise, values, count);
}

static void build_peeled_loop(const rotation *state, ir_builder *builder, ir_value **values)
{
    int count = state->loop->result_count + 1;
    ir_builder then = branch_open(builder, build_iteration(state, builder, NULL, values));
    ir_value **steady = arena_copy(state->plan->memory, values, (size_t)count + 1, sizeof *values);
    build_loop(state, &then, NULL, steady);
    ir_builder otherwise = branch_turn(&then, steady, count);
    branch_close(&otherwise, values, count);
    build_dot(state, builder, values);
}

static bool is_light(const rotation *state)
{
    int64_t products = 0;
    IR_FOR_EACH (inst, state->loop->regions[0]) {
        if (inst->op == IR_DOT) {
            const ir_type *left = &inst->operands[0]->type;
            products += ir_element_count(&inst->results[0]->type) * left->shape[left->rank - 1];
        }
    }
    return products * WARPGROUP_WARPS <= (int64_t)MOST_LIGHT_PRODUCTS * state->plan->warps;
}

static void rotate(rotation *state)
{
    ir_kernel *kernel = state->plan->kernel;
    ir_inst *loop = state->loop;
    state->map = ARENA_NEW(state->plan->memory, ir_value *, kernel->value_count);
    ir_value **values = ARENA_NEW(state->plan->memory, ir_value *, loop->result_count + 2);
    for (int i = 0; i < loop->result_count; i++) {
        values[i] = loop_first(loop, i);
    }
    ir_builder builder = ir_builder_before(kernel, loop);
    if (!is_light(state)) {
        build_guarded(state, &builder, values);
    } else {
        (loop->op == IR_FOR ? build_peeled_for : build_peeled_loop)(state, &builder, values);
    }
    IR_WALK (inst, loop->parent) {
        for (int i = 0; i < inst->operand_count; i++) {
            ir_value *operand = inst->operands[i];
            inst->operands[i] = operand->inst == loop ? values[operand->index] : operand;
        }
    }
    ir_remove(loop);
}

void gpu_delay_dots(gpu_plan *plan)
{
    if (!plan->choices.roles || plan->choices.stages == 1 || gpu_pairs_light_blocks(plan)) {
        return;
    }
    live_ranges live = find_live_ranges(plan->kernel);
    const int *uses = gpu_count_uses(plan->kernel);
    for (int position = 0; position < live.count; position++) {
        rotation state = {.plan = plan, .uses = uses, .loop = live.order[position], .carried = -1};
        if (!ir_is_loop(state.loop) || !find_dots(&state)) {
            continue;
        }
        const char *reason = plan->producer ? find_obstacle(&state) : "there is no producer";
        if (!reason && !sort_body(&state)) {
            reason = "its right operand has another reader, or its accumulator is used other than "
                     "element by element";
        }
        if (reason) {
            gpu_fall_short(plan, state.dot->span,
                           "this dot does not overlap the work before it: %s", reason);
        } else {
            rotate(&state);
        }
    }
}
