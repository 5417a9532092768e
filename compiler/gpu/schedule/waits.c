// A wgmma dot only starts its work. This puts each wait for one just before the first real use of
// its result, and each release of a ring's slot just after the slot's last reader.
#include "compiler/gpu/passes.h"

typedef struct {
    ir_inst *dot;
    const ir_value *first_accumulator; // of the chain of dots that this one ends
    bool is_continued;                 // a later dot took over its result
} flight;

typedef struct {
    gpu_plan *plan;
    const int *uses;
    int value_count; // when the pass began
    bool *released;  // by the id of a RING_WAIT's first result
} waiter;

typedef struct {
    flight *flights; // oldest first
    int count, retired;
} flights;

// The RING_WAIT whose slot holds a buffer that a producer fills, or NULL.
static ir_inst *wait_of(const waiter *state, const ir_value *value)
{
    while (ir_match(value, IR_VIEW)) {
        value = value->inst->operands[0];
    }
    return state->plan->producer ? ir_match(value, IR_RING_WAIT) : NULL;
}

static void add_buffers(ir_kernel *kernel, ir_inst *wait, const ir_inst *dot,
                        const ir_region *outside)
{
    for (int i = 0; i < 2; i++) {
        ir_value *buffer = dot->operands[i];
        while (outside && ir_match(buffer, IR_VIEW)) {
            buffer = buffer->inst->operands[0];
        }
        if (gpu_buffer_of(buffer) && ir_defining_region(buffer) != outside) {
            ir_add_operand(kernel, wait, buffer);
        }
    }
}

static ir_inst *build_wait(const waiter *state, ir_inst *before, const flights *list, int end)
{
    ir_kernel *kernel = state->plan->kernel;
    ir_builder builder = ir_builder_before(kernel, before);
    ir_inst *wait = ir_build(&builder, IR_DOT_WAIT, NULL, 0);
    wait->index = list->count - end;
    for (int i = list->retired; i < end; i++) {
        if (!list->flights[i].is_continued) {
            ir_add_operand(kernel, wait,
                           ir_hand_over(kernel, list->flights[i].dot->results[0], wait));
        }
    }
    return wait;
}

static void retire(const waiter *state, ir_inst *before, flights *list, int end)
{
    if (end <= list->retired) {
        return;
    }
    ir_inst *wait = build_wait(state, before, list, end);
    for (; list->retired < end; list->retired++) {
        add_buffers(state->plan->kernel, wait, list->flights[list->retired].dot, NULL);
    }
}

static int find_flight(const flights *list, const ir_value *value)
{
    for (int i = list->retired; i < list->count; i++) {
        if (list->flights[i].dot->results[0] == value) {
            return i;
        }
    }
    return -1;
}

// How many of the oldest dots must have landed before the instruction runs.
static int needed_by(const flights *list, const ir_inst *inst, int operand_count)
{
    int end = 0;
    for (int i = 0; i < operand_count; i++) {
        int index = find_flight(list, inst->operands[i]);
        end = index >= end ? index + 1 : end;
    }
    for (int i = 0; i < 2 && inst->regions[i]; i++) {
        IR_FOR_EACH (inner, inst->regions[i]) {
            int inner_end = inner->op == IR_DOT || inner->op == IR_RING_WAIT
                                ? list->count
                                : needed_by(list, inner, inner->operand_count);
            end = inner_end > end ? inner_end : end;
        }
    }
    return ir_is_loop(inst) && gpu_works_on_tiles(inst) ? list->count : end;
}

static bool has_one_use(const waiter *state, const ir_value *value)
{
    return value->id >= state->value_count || state->uses[value->id] == 1;
}

static void start_dot(const waiter *state, ir_inst *dot, flights *list)
{
    const ir_value *accumulator = dot->operands[2];
    int earlier = has_one_use(state, accumulator) ? find_flight(list, accumulator) : -1;
    retire(state, dot, list, needed_by(list, dot, earlier < 0 ? 3 : 2));
    flight started = {dot, accumulator, false};
    if (earlier >= list->retired) {
        list->flights[earlier].is_continued = true;
        started.first_accumulator = list->flights[earlier].first_accumulator;
    }
    ARENA_PUSH(state->plan->memory, list->flights, list->count, started);
}

// Which of the loop's values a chain of dots does nothing but add to, or -1.
static int carried_by(const waiter *state, const ir_region *body, const flight *last)
{
    const ir_value *param = last->first_accumulator;
    const ir_value *result = last->dot->results[0];
    if (param->region != body || !has_one_use(state, param) || !has_one_use(state, result)) {
        return -1;
    }
    int index = loop_index_of(param);
    return loop_next(body->owner, index) == result ? index : -1;
}

// Accumulators outside the tile are made anew for each dot, which must not happen in flight.
static bool fills_accumulators(const ir_inst *dot)
{
    const layout *const *operands = dot->note->dot->operands;
    const int *shape = dot->results[0]->type.shape;
    return operands[0]->shape[0] == shape[0] && operands[1]->shape[1] == shape[1];
}

// While a dot is in flight, the next iteration needs other bytes for its operands.
static bool has_room_to_overlap(const gpu_plan *plan, const ir_region *body, const flights *list)
{
    int bytes = 0;
    for (int i = 0; i < list->count; i++) {
        for (int operand = 0; operand < 2; operand++) {
            const ir_inst *write = ir_match(list->flights[i].dot->operands[operand], IR_TO_SHARED);
            bytes += write && write->parent == body ? gpu_buffer_of(write->results[0])->bytes : 0;
        }
    }
    return gpu_has_room_for(plan, body, bytes);
}

static bool can_stay_in_flight(const waiter *state, const ir_region *body, const flights *list)
{
    if (!body->owner || !ir_is_loop(body->owner) || list->retired || !list->count ||
        state->plan->choices.stages == 1) {
        return false;
    }
    for (int i = 0; i < list->count; i++) {
        const flight *each = &list->flights[i];
        for (int operand = 0; operand < 2; operand++) {
            const ir_value *value = each->dot->operands[operand];
            bool can_alternate = ir_match(value, IR_TO_SHARED) && state->plan->choices.staging;
            if (!wait_of(state, value) && !can_alternate &&
                (!gpu_buffer_of(value) || ir_defining_region(value) == body)) {
                return false;
            }
        }
        if (!fills_accumulators(each->dot) ||
            (!each->is_continued && carried_by(state, body, each) < 0)) {
            return false;
        }
    }
    return has_room_to_overlap(state->plan, body, list);
}

static void build_release(ir_builder *builder, gpu_ring *ring, ir_value *condition)
{
    ir_inst *release = gpu_build_ring_op(builder, IR_RING_RELEASE, ring);
    if (condition) {
        ir_add_operand(builder->kernel, release, condition);
    }
}

// An operand that the loop computes gets a second half, to be written while a dot reads the first.
// As the waits count as its readers, a barrier will stand between each and the next write.
static void alternate(ir_kernel *kernel, ir_inst *write, ir_inst *wait, ir_inst *last_wait)
{
    ir_region *body = write->parent;
    const ir_value *buffer = write->results[0];
    ir_builder before = ir_builder_before(kernel, body->owner);
    ir_value *whole = ir_add_result(kernel, ir_build(&before, IR_RESERVE, NULL, 0), buffer->type);
    whole->place = buffer->place;
    gpu_buffer *halves = buffer->place->buffer;
    halves->bytes = 2 * round_up(halves->bytes, halves->alignment);
    ir_add_operand(kernel, wait, whole);
    ir_add_operand(kernel, last_wait, whole);

    ir_inst *loop = body->owner;
    ir_value *is_second = loop_add_carried(kernel, loop, ir_build_constant(&before, TILE_BOOL, 0));
    ir_builder end = ir_builder_before(kernel, body->last);
    loop_set_next(loop, loop->result_count - 1,
                  ir_build_unary(&end, IR_NOT, is_second->type, is_second));
    ir_add_operand(kernel, write, is_second);
}

// Each iteration waits only for the dots of the one before, and frees their slots.
static void keep_in_flight(const waiter *state, ir_region *body, flights *list)
{
    ir_kernel *kernel = state->plan->kernel;
    ir_inst *loop = body->owner;
    ir_builder after = gpu_builder_after(kernel, loop);
    ir_inst *last_wait = ir_build(&after, IR_DOT_WAIT, NULL, 0);
    for (int i = 0; i < list->count; i++) {
        if (!list->flights[i].is_continued) {
            ir_value *result = loop->results[carried_by(state, body, &list->flights[i])];
            ir_add_operand(kernel, last_wait, ir_hand_over(kernel, result, last_wait));
        }
    }
    ir_inst *each_wait = build_wait(state, body->last, list, list->count);
    each_wait->index = list->count;

    ir_builder before = ir_builder_before(kernel, loop);
    ir_builder end = ir_builder_before(kernel, body->last);
    ir_value *held = loop_add_carried(kernel, loop, ir_build_constant(&before, TILE_BOOL, 0));
    ir_value *ran = loop->results[loop->result_count - 1];
    loop_set_next(loop, ran->index, ir_build_constant(&end, TILE_BOOL, 1));
    for (int i = 0; i < list->count; i++) {
        add_buffers(kernel, last_wait, list->flights[i].dot, body);
        for (int operand = 0; operand < 2; operand++) {
            const ir_value *buffer = list->flights[i].dot->operands[operand];
            ir_inst *write = ir_match(buffer, IR_TO_SHARED);
            if (write && write->parent == body && write->operand_count == 1) {
                alternate(kernel, write, each_wait, last_wait);
            }
            const ir_inst *wait = wait_of(state, buffer);
            if (wait && wait->parent == body && !state->released[wait->results[0]->id]) {
                state->released[wait->results[0]->id] = true;
                wait->note->ring->fewest_stages = 2;
                build_release(&end, wait->note->ring, held);
                build_release(&after, wait->note->ring, ran);
            }
        }
    }
}

// Why the iteration's one dot must land before `user`, the instruction that needs its result.
static const char *reason_to_wait(const waiter *state, const flights *list, const ir_inst *user)
{
    const ir_inst *dot = list->flights[0].dot;
    const gpu_plan *plan = state->plan;
    if (user->op != IR_YIELD) {
        return arena_printf(plan->memory, "its result is used at %s", gpu_line_text(plan, user));
    }
    if (dot->parent != dot->operands[2]->region) {
        return "it is in a branch; choose its tile numbers there, and multiply after the branch";
    }
    if (!gpu_buffer_of(dot->operands[0])) {
        return "the loop computes its left operand";
    }
    if (!plan->producer) {
        return "there is no producer";
    }
    if (!has_room_to_overlap(plan, dot->parent, list)) {
        return "shared memory has no room for the next operands; use smaller tiles, first along K";
    }
    return fills_accumulators(dot)
               ? "an operand is not loaded ahead"
               : "its rows or columns do not fill the instruction; use multiples of 64";
}

// For a dot that adds to a loop's value, and so might have stayed in flight.
static void report_wait(const waiter *state, const flights *list, const ir_inst *user)
{
    const ir_inst *dot = list->count == 1 && !list->retired ? list->flights[0].dot : NULL;
    if (dot && dot->operands[2]->region && state->plan->choices.rings &&
        state->plan->choices.stages != 1 && needed_by(list, user, user->operand_count)) {
        gpu_fall_short(state->plan, dot->span, "the loop waits for this dot in each iteration: %s",
                       reason_to_wait(state, list, user));
    }
}

static void place_waits(const waiter *state, ir_region *region)
{
    flights list = {0};
    IR_FOR_EACH (inst, region) {
        retire(state, inst, &list, state->plan->waits_at_once ? list.count : 0);
        if (gpu_is_wgmma(inst) && inst->note->dot->promotes) {
            retire(state, inst, &list, list.count);
        } else if (gpu_is_wgmma(inst)) {
            start_dot(state, inst, &list);
        } else if (inst->op != IR_YIELD) {
            report_wait(state, &list, inst);
            retire(state, inst, &list, needed_by(&list, inst, inst->operand_count));
        } else if (can_stay_in_flight(state, region, &list)) {
            keep_in_flight(state, region, &list);
        } else {
            report_wait(state, &list, inst);
            retire(state, inst, &list, list.count);
        }
        for (int i = 0; i < 2 && ir_has_flag(inst, OP_CONTROL) && inst->regions[i]; i++) {
            place_waits(state, inst->regions[i]);
        }
    }
}

static void place_releases(const waiter *state)
{
    ir_kernel *kernel = state->plan->kernel;
    ir_inst **last_reader = ARENA_NEW(state->plan->memory, ir_inst *, kernel->value_count);
    IR_WALK (inst, kernel->body) {
        for (int i = 0; i < inst->operand_count; i++) {
            const ir_inst *wait = wait_of(state, inst->operands[i]);
            ir_inst *reader = inst;
            while (wait && reader->parent != wait->parent) {
                reader = reader->parent->owner;
            }
            if (wait) {
                last_reader[wait->results[0]->id] = reader;
            }
        }
    }
    IR_WALK (inst, kernel->body) {
        if (inst->op == IR_RING_WAIT && !state->released[inst->results[0]->id]) {
            ir_inst *reader = last_reader[inst->results[0]->id];
            ir_builder builder = gpu_builder_after(kernel, reader ? reader : inst);
            build_release(&builder, inst->note->ring,
                          inst->operand_count ? inst->operands[0] : NULL);
        }
    }
}

static void note_ring_readers(const gpu_plan *plan)
{
    IR_WALK (inst, plan->kernel->body) {
        for (int i = 0; i < inst->operand_count && inst->op != IR_DOT_WAIT; i++) {
            const gpu_buffer *buffer = gpu_buffer_of(inst->operands[i]);
            if (buffer && buffer->ring && inst->op != IR_VIEW) {
                buffer->ring->read_by_wgmma |= gpu_is_wgmma(inst);
                buffer->ring->read_by_threads |= !gpu_is_wgmma(inst);
            }
        }
    }
}

void gpu_place_waits(gpu_plan *plan)
{
    int count = plan->kernel->value_count;
    waiter state = {plan, gpu_count_uses(plan->kernel), count,
                    ARENA_NEW(plan->memory, bool, count)};
    note_ring_readers(plan);
    place_waits(&state, plan->kernel->body);
    if (plan->producer) {
        place_releases(&state);
    }
}
