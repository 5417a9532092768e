#include "compiler/analysis/inequality.h"

#include "compiler/analysis/turns.h"
#include "compiler/ir/loop.h"

// Of one kernel, and of one proof: how many sums may be looked at.
#define KERNEL_BUDGET 20000
#define PROOF_BUDGET 200
#define MOST_ATOMS 512
#define MOST_DEPTH 8
// A wider range was set by a type, and would only make conditions that never hold.
#define WIDEST_USEFUL_RANGE (1 << 20)
// Arithmetic whose range lies within this has not wrapped.
#define UNWRAPPED ((int64_t)1 << 62)

typedef struct atom {
    uint64_t key;
    ir_value *value;
} atom;

prover *prover_new(const ir_kernel *kernel)
{
    arena *memory = &kernel->context->memory;
    // The values that are made for proofs take their ids from a copy.
    ir_kernel *copy = arena_copy(memory, kernel, 1, sizeof *kernel);
    array_facts *facts = ARENA_NEW(memory, array_facts, kernel->signature->param_count);
    prover *by = ARENA_NEW(memory, prover, 1);
    const value_range *ranges = find_ranges(kernel);
    *by = (prover){premises_new(copy, facts, NULL), ranges, find_place_forms(kernel, ranges),
                   .budget = KERNEL_BUDGET};
    return by;
}

static uint64_t key_of(const prover *by, const access_run *run, const ir_value *value, int depth)
{
    const ir_inst *inst = value->inst;
    int step = launch_step(by->given, value);
    if (step != NO_STEP || (inst && inst->op == IR_BLOCK_ID)) {
        return step != NO_STEP ? mix_keys(IR_PARAM, step) : mix_keys(inst->op, inst->index);
    }
    if (!inst || !ir_has_flag(inst, OP_ELEMENTWISE) || inst->text || depth == MOST_DEPTH ||
        dtype_is_float(value->type.element)) {
        bool is_own = run->turn && ir_region_within(ir_defining_region(value), run->turn);
        return mix_keys(mix_keys(IR_YIELD, is_own), value->id);
    }
    uint64_t key = mix_keys(inst->op, value->type.element);
    for (int i = 0; i < inst->operand_count; i++) {
        key = mix_keys(key, key_of(by, run, inst->operands[i], depth + 1));
    }
    return key;
}

static ir_value *new_value(prover *by, ir_op op, int index)
{
    ir_kernel *kernel = by->given->kernel;
    ir_builder aside = {kernel, ARENA_NEW(&kernel->context->memory, ir_region, 1), .before = NULL};
    ir_inst *inst = ir_build(&aside, op, NULL, 0);
    inst->index = index;
    return ir_add_result(kernel, inst, ir_scalar_type(TILE_I64));
}

// Multiplies by the one factor that stands for all with this key: a copy of `value`, or if that is
// NULL a coordinate.
static void multiply(prover *by, address_sum *sum, uint64_t key, const ir_value *value)
{
    arena *memory = &by->given->kernel->context->memory;
    int at = 0;
    while (at < by->atom_count && by->atoms[at].key != key) {
        at++;
    }
    if (at == MOST_ATOMS) {
        sum->is_lost = true;
        return;
    }
    if (at == by->atom_count) {
        atom added = {key, value ? arena_copy(memory, value, 1, sizeof *value)
                                 : new_value(by, IR_ARANGE, 0)};
        ARENA_PUSH(memory, by->atoms, by->atom_count, added);
    }
    address_sum product = {0};
    sum_add_times(&product, sum, &(address_term){1, NO_AXIS, 1, {by->atoms[at].value}});
    *sum = product;
}

static void add_sum(address_sum *sum, const address_sum *other, int64_t times)
{
    address_term factor = term_of_number(times);
    sum_add_times(sum, other, &factor);
}

static address_sum number(int64_t value)
{
    address_sum sum = {0};
    sum_add_term(&sum, term_of_number(value));
    return sum;
}

static address_sum coordinate(prover *by, const access_run *run, int axis)
{
    address_sum sum = number(1);
    multiply(by, &sum, mix_keys(mix_keys(IR_ARANGE, run->is_other), axis), NULL);
    return sum;
}

// `axes` leads from the value's to those of the access's tile.
static address_sum sum_along(prover *by, const access_run *run, ir_value *value,
                             const axis_map *axes, int *valid)
{
    if (--by->budget < 0) {
        return (address_sum){.is_lost = true};
    }
    address_sum written = address_sum_of(by->given, value, by->ranges, valid);
    address_sum sum = {.is_lost = written.is_lost};
    for (const address_term *term = written.terms; term < written.terms + written.count; term++) {
        address_sum part = number(1);
        if (term->axis != NO_AXIS) {
            part = coordinate(by, run, axes->of[term->axis]);
            part.is_lost |= axes->of[term->axis] == NO_AXIS;
        }
        for (int i = 0; i < term->count; i++) {
            multiply(by, &part, key_of(by, run, term->factors[i], 0), term->factors[i]);
        }
        add_sum(&sum, &part, term->coefficient);
    }
    return sum;
}

address_sum run_sum(prover *by, const access_run *run, ir_value *value, int *valid)
{
    axis_map axes = axes_of_whole();
    return sum_along(by, run, value, &axes, valid);
}

address_sum run_place(prover *by, const access_run *run, int axis, int *valid)
{
    ir_value *position = ir_access_position(run->access, axis);
    address_sum sum = {.is_lost = run->access->access->by_offset};
    // Where a tile's number saturates, nothing is touched.
    const ir_inst *scaling = ir_match(position, IR_MUL_SATURATE);
    scalar_bits times = 1;
    bool is_scaled = scaling && ir_is_constant(scaling->operands[1], &times);
    address_sum first = run_sum(by, run, is_scaled ? scaling->operands[0] : position, valid);
    add_sum(&sum, &first, is_scaled ? (int64_t)times : 1);
    int along = run->access->access->tile_axis[axis];
    if (along >= 0) {
        address_sum within = coordinate(by, run, along);
        add_sum(&sum, &within, 1);
    }
    return sum;
}

static address_sum difference(const address_sum *a, int64_t gap, const address_sum *b)
{
    address_sum sum = number(-gap);
    add_sum(&sum, b, 1);
    add_sum(&sum, a, -1);
    return sum;
}

// That `a + gap <= b`.
static void add_known(argument *all, const address_sum *a, int64_t gap, const address_sum *b,
                      int condition)
{
    if (all->count < MOST_KNOWN && condition != NO_STEP && !a->is_lost && !b->is_lost) {
        all->known[all->count] = difference(a, gap, b);
        all->conditions[all->count++] = condition;
    }
}

// What was compared must be the sum itself, and not only have its low 64 bits.
static address_sum exact_sum(prover *by, const access_run *run, ir_value *value,
                             const axis_map *axes, int *valid)
{
    address_sum sum = sum_along(by, run, value, axes, valid);
    value_range range = by->ranges[value->id];
    bool is_bare = sum.count == 1 && sum.terms[0].count == 1 && sum.terms[0].coefficient == 1;
    if (!is_bare && (range.min < -UNWRAPPED || range.max > UNWRAPPED)) {
        int bounded = launch_bounds_of(by->given, value, by->ranges).valid;
        *valid = step_binary(by->given, HOST_AND, *valid, bounded);
    }
    sum.is_lost |= !dtype_is_integer(value->type.element) || value->type.element == TILE_U64;
    return sum;
}

// That `sum + gap <= limit`, or if it is no upper one, `limit + gap <= sum`.
static void add_limit(argument *all, const access_run *run, const address_sum *sum, int64_t gap,
                      ir_value *limit, bool is_upper, axis_map axes, int valid, int depth)
{
    const ir_inst *inst = depth < MOST_DEPTH ? limit->inst : NULL;
    if (ir_is_shaping(inst)) {
        add_limit(all, run, sum, gap, inst->operands[0], is_upper, axes_before(inst, &axes), valid,
                  depth + 1);
    } else if (inst && inst->op == (is_upper ? IR_MIN : IR_MAX) &&
               launch_step(all->by->given, limit) == NO_STEP) {
        for (int i = 0; i < 2; i++) {
            add_limit(all, run, sum, gap, inst->operands[i], is_upper, axes, valid, depth + 3);
        }
    } else {
        address_sum other = exact_sum(all->by, run, limit, &axes, &valid);
        add_known(all, is_upper ? sum : &other, gap, is_upper ? &other : sum, valid);
    }
}

static void add_condition(argument *all, const access_run *run, const ir_value *condition,
                          bool holds, axis_map axes, int depth)
{
    const ir_inst *inst = depth < MOST_DEPTH && all->count < MOST_KNOWN ? condition->inst : NULL;
    if (!inst) {
        return;
    }
    if (ir_is_shaping(inst)) {
        add_condition(all, run, inst->operands[0], holds, axes_before(inst, &axes), depth + 1);
    } else if (inst->op == IR_NOT || inst->op == (holds ? IR_AND : IR_OR)) {
        for (int i = 0; i < inst->operand_count; i++) {
            add_condition(all, run, inst->operands[i], holds ^ (inst->op == IR_NOT), axes,
                          depth + 1);
        }
    } else if ((inst->op == IR_LT || inst->op == IR_LE) &&
               dtype_is_integer(inst->operands[0]->type.element)) {
        int valid = step_true(all->by->given);
        address_sum less = exact_sum(all->by, run, inst->operands[!holds], &axes, &valid);
        add_limit(all, run, &less, (inst->op == IR_LT) == holds, inst->operands[holds], true, axes,
                  valid, 0);
    }
}

// The condition that a step goes forwards, and is too short to wrap in any loop that ends.
static int goes_forwards(const prover *by, const ir_value *step)
{
    premises *given = by->given;
    int size = step_to_int(given, launch_step(given, step));
    int holds = step_and_ordered(given, step_true(given), step_int(given, 1), size);
    return step_and_ordered(given, holds, size, step_int(given, INT32_MAX));
}

// What a counter that is kept by hand gains in each turn that runs `*stepping`, or NULL.
static ir_value *find_gain(const ir_inst *loop, int index, const ir_region **stepping)
{
    const ir_value *counter = loop_param(loop, index);
    const ir_value *next = NULL;
    *stepping = find_stepping(loop_next(loop, index), counter, loop->regions[0], &next);
    bool rises = *stepping && next->inst->op == IR_ADD && counter->type.element == TILE_I64;
    return rises ? next->inst->operands[1] : NULL;
}

// A counter stays a whole step below its stop, if that is a whole number of steps from its start.
static void add_last_turn(argument *all, const access_run *run, const ir_inst *loop,
                          const address_sum *counter, int valid)
{
    premises *given = all->by->given;
    axis_map axes = axes_of_whole();
    scalar_bits step = 0;
    if (!ir_is_constant(loop->operands[2], &step) || step < 2 || step > INT32_MAX) {
        return;
    }
    address_sum start = exact_sum(all->by, run, loop->operands[0], &axes, &valid);
    address_sum stop = exact_sum(all->by, run, loop->operands[1], &axes, &valid);
    address_sum length = difference(&start, 0, &stop);
    address_sum odd = {0};
    for (int i = 0; i < length.count; i++) {
        if (length.terms[i].coefficient % (int64_t)step) {
            sum_add_term(&odd, length.terms[i]);
        }
    }
    int left = step_with_int(given, HOST_MOD, sum_step(given, &odd), (int64_t)step);
    add_known(all, counter, (int64_t)step, &stop,
              step_binary(given, HOST_AND, valid, step_with_int(given, HOST_EQ, left, 0)));
}

static void add_loop(argument *all, const access_run *run, const ir_inst *loop)
{
    axis_map axes = axes_of_whole();
    for (int i = loop->op == IR_FOR ? -1 : 0; i < loop->result_count; i++) {
        const ir_region *stepping = NULL;
        const ir_value *step = i < 0 ? loop->operands[2] : find_gain(loop, i, &stepping);
        int valid = step ? goes_forwards(all->by, step) : NO_STEP;
        if (valid == NO_STEP) {
            continue;
        }
        ir_value *value = i < 0 ? loop->regions[0]->params[0] : loop_param(loop, i);
        address_sum counter = run_sum(all->by, run, value, &valid);
        add_limit(all, run, &counter, 0, i < 0 ? loop->operands[0] : loop_first(loop, i), false,
                  axes, valid, 0);
        if (i < 0) {
            add_last_turn(all, run, loop, &counter, valid);
            add_limit(all, run, &counter, 1, loop->operands[1], true, axes, valid, 0);
        }
    }
}

void argument_add_run(argument *all, const access_run *run)
{
    const ir_inst *access = run->access;
    const ir_type *tile = ir_access_type(access);
    axis_map axes = axes_of_whole();
    address_sum zero = {0};
    for (int axis = 0; axis < tile->rank; axis++) {
        address_sum within = coordinate(all->by, run, axis);
        address_sum extent = number(tile->shape[axis]);
        add_known(all, &zero, 0, &within, step_true(all->by->given));
        add_known(all, &within, 1, &extent, step_true(all->by->given));
    }
    add_condition(all, run, ir_access_mask(access), true, axes, 0);
    for (int axis = 0; axis < access->access->rank; axis++) {
        ir_value *first = NULL;
        ir_value *end = NULL;
        if (access_is_sliced(access, axis, &first, &end)) {
            int valid = step_true(all->by->given);
            address_sum place = run_place(all->by, run, axis, &valid);
            add_limit(all, run, &place, 0, first, false, axes, valid, 0);
            add_limit(all, run, &place, 1, end, true, axes, valid, 0);
        }
    }
    for (const ir_region *region = access->parent; region->owner; region = region->owner->parent) {
        const ir_inst *owner = region->owner;
        if (owner->op == IR_IF) {
            add_condition(all, run, owner->operands[0], region == owner->regions[0], axes, 0);
        } else {
            add_loop(all, run, owner);
        }
    }
}

void argument_add_progress(argument *all, const ir_inst *loop, const access_run *earlier,
                           const access_run *later)
{
    bool has_ended = !ir_region_within(later->access->parent, loop->regions[0]);
    for (int i = loop->op == IR_FOR && !has_ended ? -1 : 0; i < loop->result_count; i++) {
        const ir_region *stepping = loop->regions[0];
        ir_value *step = i < 0 ? loop->operands[2] : find_gain(loop, i, &stepping);
        if (!step || !ir_region_within(earlier->access->parent, stepping)) {
            continue;
        }
        int valid = goes_forwards(all->by, step);
        ir_value *counter = i < 0 ? loop->regions[0]->params[0] : loop_param(loop, i);
        address_sum moved = run_sum(all->by, earlier, counter, &valid);
        address_sum gain = run_sum(all->by, earlier, step, &valid);
        address_sum now = run_sum(all->by, later, has_ended ? loop->results[i] : counter, &valid);
        add_sum(&moved, &gain, 1);
        add_known(all, &moved, 0, &now, valid);
    }
}

int step_either(premises *given, int a, int b)
{
    int64_t holds = 0;
    if (b == NO_STEP || step_is_constant(given, b, &holds)) {
        return holds ? b : a;
    }
    if (a == NO_STEP || step_is_constant(given, a, &holds)) {
        return holds ? a : b;
    }
    return step_binary(given, HOST_OR, a, b);
}

// The term with the factor that is computed last, of those that are not the launch's own.
static const address_term *find_pivot(const prover *by, const address_sum *sum, ir_value **last)
{
    const address_term *pivot = NULL;
    for (const address_term *term = sum->terms; term < sum->terms + sum->count; term++) {
        for (int i = 0; i < term->count; i++) {
            if (launch_step(by->given, term->factors[i]) == NO_STEP &&
                (!pivot || term->factors[i]->id > (*last)->id)) {
                pivot = term;
                *last = term->factors[i];
            }
        }
    }
    return pivot;
}

// What holds of a factor wherever it stands, as a sum that is at least 0; or an empty one.
static address_sum own_bound(prover *by, ir_value *factor, bool is_upper)
{
    const ir_inst *inst = factor->inst;
    address_sum itself = {.count = 1, .terms = {{1, NO_AXIS, 1, {factor}}}};
    address_sum bound = number(1);
    if (inst && inst->op == IR_ARANGE) {
        return (address_sum){0};
    }
    if (inst && inst->op == IR_BLOCK_ID && is_upper) {
        ir_value *count = new_value(by, IR_NUM_BLOCKS, inst->index);
        multiply(by, &bound, mix_keys(IR_PARAM, launch_step(by->given, count)), count);
        return difference(&itself, 1, &bound);
    }
    int64_t end = is_upper ? by->ranges[factor->id].max : by->ranges[factor->id].min;
    if (end < -WIDEST_USEFUL_RANGE || end > WIDEST_USEFUL_RANGE) {
        return (address_sum){0};
    }
    bound = number(end);
    return is_upper ? difference(&itself, 0, &bound) : difference(&bound, 0, &itself);
}

static int prove(const argument *all, const address_sum *sum, uint64_t used, int *budget);

// Takes as many times `known` from the sum as removes the pivot.
static int prove_with(const argument *all, const address_sum *sum, const address_term *pivot,
                      const address_sum *known, uint64_t used, int *budget)
{
    premises *given = all->by->given;
    for (int i = 0; i < known->count && !known->is_lost; i++) {
        address_term times = *pivot;
        if (!term_divide(&times, &known->terms[i]) || times.coefficient < 0 ||
            !term_is_fixed(given, &times)) {
            continue;
        }
        address_sum rest = *sum;
        address_term minus = times;
        minus.coefficient = -times.coefficient;
        sum_add_times(&rest, known, &minus);
        int holds = prove(all, &rest, used, budget);
        int factor = holds == NO_STEP ? NO_STEP : term_step(given, &times);
        holds = step_and_ordered(given, holds, step_int(given, 0), factor);
        return step_and_ordered(given, holds, factor, step_int(given, LONGEST_PITCH));
    }
    return NO_STEP;
}

static bool has_small_coefficients(const address_sum *sum)
{
    bool is_small = !sum->is_lost;
    for (int i = 0; i < sum->count; i++) {
        is_small &=
            sum->terms[i].coefficient >= -INT32_MAX && sum->terms[i].coefficient <= INT32_MAX;
    }
    return is_small;
}

static int prove(const argument *all, const address_sum *sum, uint64_t used, int *budget)
{
    premises *given = all->by->given;
    if (--*budget < 0 || --all->by->budget < 0 || !has_small_coefficients(sum)) {
        return NO_STEP;
    }
    ir_value *factor = NULL;
    const address_term *pivot = find_pivot(all->by, sum, &factor);
    int64_t truth = 0;
    if (!pivot) {
        int holds = step_binary(given, HOST_LE, step_int(given, 0), sum_step(given, sum));
        return step_either(given, NO_STEP, holds);
    }
    int holds = NO_STEP;
    for (int i = 0; i < all->count && !step_is_constant(given, holds, &truth); i++) {
        if (!(used >> i & 1) && has_small_coefficients(&all->known[i])) {
            int way = prove_with(all, sum, pivot, &all->known[i], used | (uint64_t)1 << i, budget);
            holds =
                step_either(given, holds, step_binary(given, HOST_AND, way, all->conditions[i]));
        }
    }
    if (step_is_constant(given, holds, &truth) && truth) {
        return holds;
    }
    address_sum bound = own_bound(all->by, factor, pivot->coefficient < 0);
    return step_either(given, holds, prove_with(all, sum, pivot, &bound, used, budget));
}

int argument_prove(const argument *all, const address_sum *a, int64_t gap, const address_sum *b)
{
    address_sum sum = difference(a, gap, b);
    return prove(all, &sum, 0, &(int){PROOF_BUDGET});
}
