// Finds the range of every value. A carried value starts from the range of its first value, and is
// widened until a walk over the whole kernel changes none. The number of walks is bounded.
#include "compiler/analysis/ranges.h"
#include "compiler/ir/loop.h"

// From this walk on, only the zero bits are kept of a carried value that still changes.
#define PATIENT_WALKS 2
// In this walk nothing is kept of any.
#define LAST_WALK 10
// Enough for a binary search.
#define MOST_FOLLOWED_TRIPS 32

typedef struct {
    value_range *ranges;
    const uint8_t *supposed_bits;
    int walk;
    bool changed;
} solver;

static void solve_region(solver *s, const ir_region *region);

static void know_nothing(solver *s, ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        s->ranges[values[i]->id] = range_of_type(values[i]->type.element);
    }
}

static void widen(solver *s, const ir_value *param, value_range next)
{
    value_range *range = &s->ranges[param->id];
    if (next.min >= range->min && next.max <= range->max && next.zero_bits >= range->zero_bits) {
        return;
    }
    value_range all = range_of_type(param->type.element);
    value_range wider = range_union(*range, next);
    wider.min = next.min < range->min ? all.min : wider.min;
    wider.max = next.max > range->max ? all.max : wider.max;
    all.zero_bits = wider.zero_bits;
    *range = s->walk < PATIENT_WALKS ? wider : all;
    s->changed = true;
}

// How often a short innermost loop that carries tiles of indices may run; 0 for any other.
static int count_followed_trips(const solver *s, const ir_inst *loop)
{
    bool has_indices = false;
    for (int i = 0; i < loop->result_count; i++) {
        has_indices |= loop->results[i]->type.rank && loop->results[i]->type.element == TILE_I64;
    }
    if (loop->op != IR_FOR || !has_indices || s->ranges[loop->operands[2]->id].min < 1 ||
        ir_contains(loop->regions[0], IR_FOR) || ir_contains(loop->regions[0], IR_LOOP)) {
        return 0;
    }
    wide_int length =
        (wide_int)s->ranges[loop->operands[1]->id].max - s->ranges[loop->operands[0]->id].min;
    return length > 0 && length <= MOST_FOLLOWED_TRIPS ? (int)length : 0;
}

// Such a loop's values need no widening, which would lose the bounds of those that grow slowly.
static void follow_trips(solver *s, const ir_inst *loop, int trips)
{
    for (int i = 0; i < loop->result_count; i++) {
        s->ranges[loop->results[i]->id] = s->ranges[loop_first(loop, i)->id];
    }
    for (int trip = 0; trip < trips; trip++) {
        for (int i = 0; i < loop->result_count; i++) {
            s->ranges[loop_param(loop, i)->id] = s->ranges[loop->results[i]->id];
        }
        solve_region(s, loop->regions[0]);
        for (int i = 0; i < loop->result_count; i++) {
            value_range *range = &s->ranges[loop->results[i]->id];
            *range = range_union(*range, s->ranges[loop_next(loop, i)->id]);
        }
    }
}

static void solve_loop(solver *s, const ir_inst *loop)
{
    const ir_region *body = loop->regions[0];
    int count = loop->result_count;
    int first_operand = loop->operand_count - count;
    int first_param = body->param_count - count;
    if (loop->op == IR_FOR) {
        s->ranges[body->params[0]->id] = range_of_counter(loop, s->ranges);
    }
    int trips = count_followed_trips(s, loop);
    if (trips) {
        follow_trips(s, loop, trips);
        return;
    }
    for (int i = 0; i < count; i++) {
        const ir_value *param = body->params[first_param + i];
        value_range range = s->ranges[loop->operands[first_operand + i]->id];
        if (s->walk == LAST_WALK) {
            range = range_of_type(param->type.element);
        } else if (s->walk > 0) {
            range = range_union(range, s->ranges[param->id]);
        }
        s->ranges[param->id] = range;
    }
    solve_region(s, body);
    for (int i = 0; i < count; i++) {
        value_range first = s->ranges[loop->operands[first_operand + i]->id];
        value_range next = s->ranges[body->last->operands[i]->id];
        s->ranges[loop->results[i]->id] = range_union(first, next);
        widen(s, body->params[first_param + i], next);
    }
}

static void solve_inst(solver *s, const ir_inst *inst)
{
    if (inst->op == IR_FOR || inst->op == IR_LOOP) {
        solve_loop(s, inst);
        return;
    }
    for (int i = 0; i < 2 && inst->regions[i]; i++) {
        know_nothing(s, inst->regions[i]->params, inst->regions[i]->param_count);
        solve_region(s, inst->regions[i]);
    }
    if (inst->op == IR_IF) {
        for (int i = 0; i < inst->result_count; i++) {
            value_range then = s->ranges[inst->regions[0]->last->operands[i]->id];
            value_range otherwise = s->ranges[inst->regions[1]->last->operands[i]->id];
            s->ranges[inst->results[i]->id] =
                range_within_limits(range_union(then, otherwise), inst->results[i]);
        }
    } else if (inst->result_count == 1 && !inst->regions[0]) {
        int id = inst->results[0]->id;
        s->ranges[id] = range_of_result(inst, s->ranges);
        if (s->supposed_bits && s->supposed_bits[id] > s->ranges[id].zero_bits) {
            s->ranges[id].zero_bits = s->supposed_bits[id];
        }
    } else {
        know_nothing(s, inst->results, inst->result_count);
    }
}

static void solve_region(solver *s, const ir_region *region)
{
    IR_FOR_EACH (inst, region) {
        solve_inst(s, inst);
    }
}

void ranges_solve(const ir_kernel *kernel, const uint8_t *supposed_bits, value_range *ranges)
{
    solver s = {.ranges = ranges, .supposed_bits = supposed_bits, .changed = true};
    for (; s.changed && s.walk <= LAST_WALK; s.walk++) {
        s.changed = false;
        solve_region(&s, kernel->body);
    }
}

value_range *find_ranges(const ir_kernel *kernel)
{
    value_range *ranges = ARENA_NEW(&kernel->context->memory, value_range, kernel->value_count);
    ranges_solve(kernel, NULL, ranges);
    return ranges;
}
