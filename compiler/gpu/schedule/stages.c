// Writes out a loop in which each iteration starts the loads of a later one:
//
//     ring_begin; for each of the first `stages - 1` iterations { fills; ring_commit }
//     for i { ring_wait; fills of iteration i + stages - 1; ring_commit; the rest }
//     ring_end
//
// Loads that wait in registers are one iteration ahead, and the loop carries their results.
//
// A `for` with a modest step finds the later iteration by adding to its counter. Any other loop
// carries a second copy of its scalars, the scout, which runs that far ahead and stays at the last
// iteration once it is there. A `loop` then goes on while slots are pending, so that it need not
// decide all that again.
#include "compiler/gpu/schedule/pipeline.h"

typedef struct {
    gpu_plan *plan;
    ir_inst *loop;
    const gpu_leads *leads;
    early_copier copier;
    gpu_ring *ring; // NULL for registers
    // For each load: its buffer in the ring, or the result of its latest copy.
    ir_value **data;
    ir_value **first_data; // in registers, for the first iteration
    int direction;         // of a modest step: 1 or -1. Else 0.
    int *followed;         // by the scout of a `loop`: numbers of the loop's values
    int followed_count;
} stager;

// Starts the loads of the iteration that the copier's map has, if that `runs`.
static void build_loads(const stager *state, ir_builder *builder, ir_value *runs)
{
    bool is_counted = state->loop->op == IR_FOR;
    gpu_copy_early(&state->copier, builder, is_counted ? runs : NULL);
    for (int i = 0; i < state->leads->count; i++) {
        ir_inst *copy = state->copier.map[state->leads->loads[i]->results[0]->id]->inst;
        if (!is_counted) {
            gpu_mask_load(builder->kernel, copy, runs);
        }
        if (state->ring) {
            gpu_become_fill(copy, state->data[i]);
        } else {
            state->data[i] = copy->results[0];
        }
    }
    if (state->ring) {
        gpu_build_ring_op(builder, IR_RING_COMMIT, state->ring);
    }
}

// For a ring it is a loop of `stages - 1` iterations, a number that is known only once memory is
// allocated.
static ir_builder open_prologue(const stager *state, ir_value **carried, int count)
{
    ir_builder builder = ir_builder_before(state->plan->kernel, state->loop);
    if (!state->ring) {
        return builder;
    }
    gpu_build_ring_op(&builder, IR_RING_BEGIN, state->ring);
    state->ring->lookahead = ir_build_int(&builder, 1)->inst;
    ir_value *bounds[] = {ir_build_int(&builder, 0), state->ring->lookahead->results[0], NULL};
    bounds[2] = ir_build_int(&builder, 1);
    return loop_open(&builder, bounds, carried, count);
}

static void close_prologue(stager *state, ir_builder *prologue, ir_value **carried)
{
    if (state->ring) {
        loop_close(prologue, carried, NULL);
    } else {
        state->first_data = arena_copy(state->plan->memory, state->data,
                                       (size_t)state->leads->count, sizeof *state->data);
    }
}

// ---- By the counter ----

// 1 or -1 if the step has that sign, and a few more steps past the end cannot overflow. Else 0.
static int find_direction(const ir_inst *loop, const value_range *ranges)
{
    value_range step = ranges[loop->operands[2]->id];
    if (step.min <= 0 && step.max >= 0) {
        return 0;
    }
    bool rises = step.min > 0;
    value_range counter = ranges[loop->regions[0]->params[0]->id];
    value_range start = ranges[loop->operands[0]->id];
    counter = range_union(counter, start);
    wide_int reach = rises ? counter.max + (wide_int)MOST_STAGES * step.max
                           : counter.min + (wide_int)MOST_STAGES * step.min;
    return !range_fits(reach, reach, TILE_I64) ? 0 : rises ? 1 : -1;
}

// For the iteration that is `ahead` steps after the one with counter `from`.
static void load_by_counter(const stager *state, ir_builder *builder, ir_value *from,
                            ir_value *ahead)
{
    ir_value *stop = state->loop->operands[1];
    ir_value *distance = ir_build_binary(builder, IR_MUL, ahead, state->loop->operands[2]);
    ir_value *counter = ir_build_binary(builder, IR_ADD, from, distance);
    state->copier.map[state->loop->regions[0]->params[0]->id] = counter;
    build_loads(state, builder,
                state->direction > 0 ? ir_build_binary(builder, IR_LT, counter, stop)
                                     : ir_build_binary(builder, IR_LT, stop, counter));
}

static void run_counter_ahead(stager *state, ir_builder *top)
{
    ir_builder prologue = open_prologue(state, NULL, 0);
    load_by_counter(state, &prologue, state->loop->operands[0],
                    state->ring ? prologue.region->params[0] : ir_build_int(&prologue, 0));
    close_prologue(state, &prologue, NULL);
    load_by_counter(state, top, top->region->params[0],
                    state->ring ? state->ring->lookahead->results[0] : ir_build_int(top, 1));
}

// ---- By a scout ----

// The scout is these, and then the counter of a `for`, or the values of a `loop` that it follows.
enum {
    SCOUT_RUNS,    // whether its iteration is one of the loop's
    SCOUT_PENDING, // the iterations that are loaded and not yet run
    SCOUT_VALUES
};

static ir_value *mapped(const stager *state, ir_value *value)
{
    return state->copier.map[value->id] ? state->copier.map[value->id] : value;
}

static void scout_counter(const stager *state, ir_builder *at, ir_value **scout)
{
    ir_value *const *bounds = state->loop->operands;
    ir_value *counter = scout[SCOUT_VALUES];
    state->copier.map[state->loop->regions[0]->params[0]->id] = counter;
    build_loads(state, at, scout[SCOUT_RUNS]);
    ir_value *next = ir_build_binary(at, IR_ADD, counter, bounds[2]);
    ir_value *in_range = loop_is_before(at, next, bounds[1], bounds[2]);
    ir_value *goes_on =
        ir_build_binary(at, IR_AND, in_range, loop_is_before(at, counter, next, bounds[2]));
    scout[SCOUT_RUNS] = ir_build_binary(at, IR_AND, scout[SCOUT_RUNS], goes_on);
    scout[SCOUT_VALUES] = next;
}

// Loads for the scout's iteration at `top`, and moves it on at `end`, where its branches do not
// come between the fills and the dots. If the loop's end cannot be foreseen, it loads on past it.
static void load_by_scout(const stager *state, ir_builder *top, ir_builder *end, ir_value **scout)
{
    const ir_inst *loop = state->loop;
    if (loop->op == IR_FOR) {
        scout_counter(state, top, scout);
        return;
    }
    for (int i = 0; i < state->followed_count; i++) {
        state->copier.map[loop_param(loop, state->followed[i])->id] = scout[SCOUT_VALUES + i];
    }
    build_loads(state, top, scout[SCOUT_RUNS]);
    gpu_copy_early(&state->copier, end, NULL);
    ir_value *filled = ir_build_cast(end, scout[SCOUT_RUNS], TILE_I32);
    scout[SCOUT_PENDING] = ir_build_binary(end, IR_ADD, scout[SCOUT_PENDING], filled);
    if (!gpu_control_obstacle(state->copier.obstacles, loop)) {
        scout[SCOUT_RUNS] =
            ir_build_binary(end, IR_AND, scout[SCOUT_RUNS], mapped(state, loop_condition(loop)));
    }
    for (int i = 0; i < state->followed_count; i++) {
        ir_value **value = &scout[SCOUT_VALUES + i];
        ir_value *next = mapped(state, loop_next(loop, state->followed[i]));
        *value = ir_build_select(end, scout[SCOUT_RUNS], next, *value);
    }
}

// Puts it at the first iteration, and gives the number of its values.
static int start_scout(stager *state, ir_value **scout)
{
    ir_inst *loop = state->loop;
    ir_builder before = ir_builder_before(state->plan->kernel, loop);
    scout[SCOUT_PENDING] = ir_build_constant(&before, TILE_I32, 0);
    if (loop->op == IR_FOR) {
        ir_value *const *bounds = loop->operands;
        scout[SCOUT_RUNS] = loop_is_before(&before, bounds[0], bounds[1], bounds[2]);
        scout[SCOUT_VALUES] = bounds[0];
        return SCOUT_VALUES + 1;
    }
    scout[SCOUT_RUNS] = ir_build_constant(&before, TILE_BOOL, true);
    for (int i = 0; i < loop->result_count; i++) {
        if (!state->copier.obstacles[loop_param(loop, i)->id]) {
            scout[SCOUT_VALUES + state->followed_count] = loop_first(loop, i);
            ARENA_PUSH(state->plan->memory, state->followed, state->followed_count, i);
        }
    }
    return SCOUT_VALUES + state->followed_count;
}

static void run_scout_ahead(stager *state, ir_builder *top)
{
    ir_inst *loop = state->loop;
    int old_count = loop->result_count;
    ir_value **scout = ARENA_NEW(state->plan->memory, ir_value *, SCOUT_VALUES + old_count + 1);
    int count = start_scout(state, scout);
    ir_value *zero = scout[SCOUT_PENDING];
    ir_builder prologue = open_prologue(state, scout, count);
    load_by_scout(state, &prologue, &prologue, scout);
    close_prologue(state, &prologue, scout);

    for (int i = 0; i < count; i++) {
        scout[i] = loop_add_carried(top->kernel, loop, scout[i]);
    }
    ir_builder end = ir_builder_before(top->kernel, loop->regions[0]->last);
    ir_value *one = ir_build_constant(&end, TILE_I32, 1);
    state->copier.end = one->inst; // what is built from here on must not be copied in its turn
    load_by_scout(state, top, &end, scout);
    scout[SCOUT_PENDING] = ir_build_binary(&end, IR_SUB, scout[SCOUT_PENDING], one);
    for (int i = 0; i < count; i++) {
        loop_set_next(loop, old_count + i, scout[i]);
    }
    if (loop->op == IR_LOOP && !gpu_control_obstacle(state->copier.obstacles, loop)) {
        loop_set_next(loop, loop->result_count,
                      ir_build_binary(&end, IR_LT, zero, scout[SCOUT_PENDING]));
    }
}

// ---- Where the data waits ----

static void open_ring(stager *state, ir_builder *top)
{
    state->ring = gpu_ring_new(state->plan, true);
    state->ring->fewest_stages = 2;
    state->ring->most_stages = state->leads->most_stages;
    ir_inst *wait = gpu_build_ring_op(top, IR_RING_WAIT, state->ring);
    for (int i = 0; i < state->leads->count; i++) {
        state->data[i] = gpu_join_ring(state->plan, state->leads->fetches[i], wait);
    }
}

static void close_ring(const stager *state)
{
    for (int i = 0; i < state->leads->count; i++) {
        gpu_become_read(state->leads->loads[i], state->data[i]);
    }
    ir_builder after = gpu_builder_after(state->plan->kernel, state->loop);
    gpu_build_ring_op(&after, IR_RING_END, state->ring);
}

static void carry_results(const stager *state)
{
    ir_kernel *kernel = state->plan->kernel;
    for (int i = 0; i < state->leads->count; i++) {
        ir_inst *load = state->leads->loads[i];
        ir_value *carried = loop_add_carried(kernel, state->loop, state->first_data[i]);
        loop_set_next(state->loop, state->loop->result_count - 1, state->data[i]);
        IR_WALK (inst, state->loop->regions[0]) {
            for (int k = 0; k < inst->operand_count; k++) {
                inst->operands[k] =
                    inst->operands[k] == load->results[0] ? carried : inst->operands[k];
            }
        }
        load->note->access->is_ahead = true;
        ir_remove(load);
    }
}

void gpu_expand_stages(gpu_plan *plan, ir_inst *loop, const gpu_leads *leads,
                       const value_range *ranges)
{
    if (!leads->count) {
        return;
    }
    stager state = {plan,
                    loop,
                    leads,
                    gpu_early_copier(plan, loop),
                    .data = ARENA_NEW(plan->memory, ir_value *, leads->count),
                    .direction = loop->op == IR_FOR ? find_direction(loop, ranges) : 0};
    ir_builder top = {plan->kernel, loop->regions[0], loop->regions[0]->first, loop->span};
    if (leads->fetches) {
        open_ring(&state, &top);
    }
    (state.direction ? run_counter_ahead : run_scout_ahead)(&state, &top);
    (leads->fetches ? close_ring : carry_results)(&state);
}

void gpu_sink_fills(gpu_plan *plan)
{
    IR_WALK (wait, plan->kernel->body) {
        if (plan->producer || wait->op != IR_RING_WAIT || wait->note->ring->stages < 3) {
            continue;
        }
        ir_inst *dot = wait;
        bool keeps_asserts = false; // all stay if any must, since the first to fail is reported
        while (dot && dot->op != IR_DOT && !ir_is_loop(dot)) {
            keeps_asserts |=
                dot->regions[0] || (dot->op == IR_ASSERT && dot->operands[0]->type.rank);
            dot = dot->next;
        }
        if (!dot || dot->op != IR_DOT) {
            continue;
        }
        ir_builder after = gpu_builder_after(plan->kernel, dot);
        for (ir_inst *inst = wait, *next = wait->next; inst != dot;
             inst = next, next = next->next) {
            if (inst->op == IR_RING_COMMIT || (inst->op == IR_ASSERT && !keeps_asserts) ||
                (inst->op == IR_FILL && gpu_buffer_of(inst->results[0])->ring)) {
                ir_remove(inst);
                ir_insert(&after, inst);
            }
        }
    }
}
