#include "compiler/analysis/places.h"

#include "compiler/ir/loop.h"

// Factors and rests stay below this, so that no sum of them overflows.
#define LARGEST ((int64_t)1 << 50)
#define ALL_AXES 7U
// Of the branches between a counter and its next value.
#define DEEPEST_STEP 4

typedef struct {
    const value_range *ranges;
    place_form *forms;
    int *access_counts; // by parameter
} finder;

static const place_form unknown = {.is_known = false};

uint64_t mix_keys(uint64_t a, uint64_t b)
{
    uint64_t key = (a + 1) * 0x9E3779B97F4A7C15U ^ b;
    key = (key ^ key >> 31) * 0xBF58476D1CE4E5B9U;
    return key ^ key >> 29;
}

static place_form with_numbers(place_form form, wide_int factor, wide_int low, wide_int high)
{
    if (factor < -LARGEST || factor > LARGEST || low < -LARGEST || high > LARGEST) {
        return unknown;
    }
    form.factor = (int64_t)factor;
    form.low = (int64_t)low;
    form.high = (int64_t)high;
    return form.kind && !factor ? unknown : form;
}

static place_form between(wide_int low, wide_int high)
{
    return with_numbers((place_form){.is_known = true}, 0, low, high);
}

static place_form term_of(term_kind kind, unsigned axes, uint64_t key)
{
    return (place_form){.is_known = true, .kind = kind, .axes = axes, .term = key, .factor = 1};
}

static place_form base_of(uint64_t key)
{
    return (place_form){.is_known = true, .base = key};
}

// Whether it is one number, the same in every block.
static bool is_fixed(place_form form)
{
    return form.is_known && form.kind <= TERM_COUNT && form.low == form.high;
}

static bool is_number(place_form form)
{
    return is_fixed(form) && !form.kind && !form.base;
}

static bool is_bare(place_form form, term_kind kind)
{
    return form.is_known && form.kind == kind && !form.base && !form.low && !form.high;
}

static uint64_t key_of(place_form fixed)
{
    return mix_keys(mix_keys(fixed.base, (uint64_t)fixed.low),
                    mix_keys(fixed.axes, (uint64_t)fixed.factor));
}

static place_form scaled(place_form form, int64_t by)
{
    wide_int low = (wide_int)form.low * by;
    wide_int high = (wide_int)form.high * by;
    form.base *= (uint64_t)by;
    return with_numbers(form, (wide_int)form.factor * by, by < 0 ? high : low, by < 0 ? low : high);
}

static place_form sum(place_form a, place_form b)
{
    if (a.kind < b.kind) {
        return sum(b, a);
    }
    if (b.kind == TERM_COUNT && is_fixed(b)) {
        b = base_of(key_of(b));
    }
    if (a.kind == TERM_SPREAD && b.kind == TERM_BID && a.gaps == b.axes && a.factor == b.factor) {
        a.kind = TERM_BID;
        a.axes |= b.axes;
        a.term = mix_keys(a.term, b.term);
    } else if (a.kind == TERM_ROUNDS && b.kind == TERM_BID && a.axes == b.axes &&
               a.factor == b.factor) {
        a.kind = TERM_TURN;
        a.term = b.term;
    } else if (b.kind) {
        return unknown;
    }
    a.is_known &= b.is_known;
    a.base += b.base;
    return with_numbers(a, a.factor, a.low + b.low, a.high + b.high);
}

static place_form product(place_form a, place_form b)
{
    if (is_number(a) || is_number(b)) {
        return is_number(a) ? scaled(b, a.low) : scaled(a, b.low);
    }
    if (a.kind < b.kind) {
        return product(b, a);
    }
    if (!is_bare(b, TERM_COUNT) || (a.axes & b.axes)) {
        return unknown;
    }
    if (is_bare(a, TERM_COUNT)) {
        a.axes |= b.axes;
    } else if (is_bare(a, TERM_BID)) {
        a.kind = TERM_SPREAD;
        a.gaps = b.axes;
    } else {
        return unknown;
    }
    return scaled(a, b.factor);
}

// As in `i * num_blocks(0)`. Only a scalar has one value, which a later division relies on.
static place_form product_or_rounds(const ir_value *result, place_form a, place_form b)
{
    place_form count = a.kind ? a : b;
    place_form times = a.kind ? b : a;
    if (!is_bare(count, TERM_COUNT) || !times.is_known || times.kind || is_fixed(times) ||
        result->type.rank) {
        return product(a, b);
    }
    count.kind = TERM_ROUNDS;
    count.turn = result->id;
    return count;
}

static place_form divided(place_form a, place_form divisor, term_kind kind)
{
    bool is_whole = (is_bare(a, TERM_BID) || is_bare(a, TERM_TURN)) && a.factor == 1;
    if (!is_whole || !is_fixed(divisor) || (is_number(divisor) && !divisor.low)) {
        return unknown;
    }
    a.kind = kind;
    a.term = mix_keys(a.term, key_of(divisor));
    return a;
}

// The old value of a counter that nothing else touches.
static bool is_ticket(const finder *f, const ir_inst *inst)
{
    const ir_access *access = inst->access;
    scalar_bits mask = 0;
    place_form step = f->forms[ir_access_data(inst, 0)->id];
    return access->atomic == ATOMIC_ADD && access->scope != SCOPE_BLOCK && access->rank == 0 &&
           !ir_access_type(inst)->rank && f->access_counts[access->param] == 1 && is_number(step) &&
           step.low == 1 && ir_is_constant(ir_access_mask(inst), &mask) && mask;
}

static place_form of_arithmetic(const finder *f, const ir_inst *inst)
{
    const ir_value *first = inst->operands[0];
    const ir_value *last = inst->operands[inst->operand_count - 1];
    place_form a = f->forms[first->id];
    place_form b = f->forms[last->id];
    tile_dtype type = inst->results[0]->type.element;
    value_range range = f->ranges[first->id];
    bool is_wide = dtype_bytes(type) == 8;
    switch (inst->op) {
    case IR_CAST:
        return range_fits(range.min, range.max, type) ? a : unknown;
    case IR_DIV:
    case IR_MOD:
        return divided(a, b, inst->op == IR_DIV ? TERM_QUOTIENT : TERM_REMAINDER);
    case IR_QUOT:
    case IR_REM:
        // The two roundings cut the blocks differently, unless nothing is negative.
        a.term = range.min < 0 || f->ranges[last->id].min < 0 ? mix_keys(a.term, IR_QUOT) : a.term;
        return divided(a, b, inst->op == IR_QUOT ? TERM_QUOTIENT : TERM_REMAINDER);
    case IR_MUL_SATURATE:
        return product(a, b);
    case IR_MIN:
        return range.max <= f->ranges[last->id].min && type != TILE_U64 ? a : unknown;
    case IR_MAX:
        return range.min >= f->ranges[last->id].max && type != TILE_U64 ? a : unknown;
    case IR_SHL:
        return is_wide && is_number(b) && b.low >= 0 && b.low < 32 ? scaled(a, (int64_t)1 << b.low)
                                                                   : unknown;
    case IR_ADD:
    case IR_SUB:
    case IR_MUL:
        if (!is_wide && !range_is_exact(inst->op, range, f->ranges[last->id], type)) {
            return unknown;
        }
        return inst->op == IR_MUL ? product_or_rounds(inst->results[0], a, b)
                                  : sum(a, scaled(b, inst->op == IR_ADD ? 1 : -1));
    default:
        return ir_is_shaping(inst) || inst->op == IR_SLICE ? a : unknown;
    }
}

// A base of its own for any other operation on what is the same in every block.
static place_form of_fixed(const finder *f, const ir_inst *inst)
{
    uint64_t key = mix_keys(inst->op, inst->results[0]->type.element);
    if (!ir_has_flag(inst, OP_ELEMENTWISE) || inst->text) {
        return unknown;
    }
    for (int i = 0; i < inst->operand_count; i++) {
        place_form operand = f->forms[inst->operands[i]->id];
        if (!is_fixed(operand)) {
            return unknown;
        }
        key = mix_keys(key, key_of(operand));
    }
    return base_of(key);
}

static place_form of_result(const finder *f, const ir_inst *inst)
{
    const ir_value *result = inst->results[0];
    place_form form = unknown;
    switch (inst->op) {
    case IR_PARAM:
    case IR_EXTENT:
        return base_of(mix_keys(inst->op, (uint64_t)inst->index));
    case IR_STRIDE:
        return base_of(mix_keys(mix_keys(inst->op, (uint64_t)inst->index), (uint64_t)inst->start));
    case IR_BLOCK_ID:
        return term_of(TERM_BID, 1U << inst->index, mix_keys(inst->op, (uint64_t)inst->index));
    case IR_NUM_BLOCKS:
        return term_of(TERM_COUNT, 1U << inst->index, 0);
    case IR_ATOMIC:
        form = term_of(TERM_TURN, ALL_AXES, mix_keys(inst->op, (uint64_t)inst->access->param));
        return is_ticket(f, inst) ? form : unknown;
    default:
        if (inst->operand_count && !inst->regions[0] && !dtype_is_float(result->type.element)) {
            form = of_arithmetic(f, inst);
            return form.is_known ? form : of_fixed(f, inst);
        }
        return unknown;
    }
}

static bool same_origin(place_form a, place_form b)
{
    return a.is_known && b.is_known && a.kind == b.kind && a.axes == b.axes && a.gaps == b.gaps &&
           a.term == b.term && a.turn == b.turn && a.base == b.base && a.factor == b.factor;
}

// From `first` up to `end`, or to one side of it if it is a minimum.
static place_form up_to(const place_form *forms, place_form first, const ir_value *end)
{
    const ir_inst *least = ir_match(end, IR_MIN);
    for (int i = 0; i < (least ? 2 : 1); i++) {
        place_form limit = forms[(least ? least->operands[i] : end)->id];
        if (first.kind && same_origin(first, limit) && limit.high > first.low) {
            first.high = limit.high - 1;
            return first;
        }
    }
    return unknown;
}

static bool skips_all_blocks(place_form start, place_form step)
{
    return start.is_known && start.kind == TERM_BID && is_bare(step, TERM_COUNT) &&
           step.axes == start.axes && step.factor == start.factor;
}

static place_form turn_from(place_form start, const ir_value *counter)
{
    start.kind = TERM_TURN;
    start.turn = counter->id;
    return start;
}

// Whether `next` is the counter, or that moved on past all blocks, by whichever branch is taken.
static bool keeps_turn(const finder *f, const ir_value *next, const ir_value *counter,
                       place_form start, int depth)
{
    const ir_inst *inst = depth < DEEPEST_STEP ? next->inst : NULL;
    if (inst && inst->op == IR_IF) {
        return keeps_turn(f, inst->regions[0]->last->operands[next->index], counter, start,
                          depth + 1) &&
               keeps_turn(f, inst->regions[1]->last->operands[next->index], counter, start,
                          depth + 1);
    }
    return next == counter || (inst && inst->op == IR_ADD && inst->operands[0] == counter &&
                               skips_all_blocks(start, f->forms[inst->operands[1]->id]));
}

// Counters that the program keeps by hand.
static void find_carried_turns(const finder *f, const ir_inst *loop)
{
    for (int i = 0; i < loop->result_count; i++) {
        const ir_value *counter = loop_param(loop, i);
        place_form start = f->forms[loop_first(loop, i)->id];
        if (start.kind == TERM_BID && counter->type.element == TILE_I64 &&
            keeps_turn(f, loop_next(loop, i), counter, start, 0)) {
            f->forms[counter->id] = turn_from(start, counter);
        }
    }
}

static place_form of_counter(const finder *f, const ir_inst *loop)
{
    place_form start = f->forms[loop->operands[0]->id];
    place_form step = f->forms[loop->operands[2]->id];
    if (skips_all_blocks(start, step)) {
        return turn_from(start, loop->regions[0]->params[0]);
    }
    if (!is_number(step) || step.low < 1) {
        return unknown;
    }
    place_form counter = up_to(f->forms, start, loop->operands[1]);
    counter.high -= start.low == start.high ? (counter.high - counter.low) % step.low : 0;
    return counter;
}

static void set_form(const finder *f, const ir_value *value, place_form form)
{
    value_range range = f->ranges[value->id];
    bool has_range = range_is_ordered(range, value->type.element);
    f->forms[value->id] = form.is_known || !has_range ? form : between(range.min, range.max);
}

const place_form *find_place_forms(const ir_kernel *kernel, const value_range *ranges)
{
    arena *memory = &kernel->context->memory;
    finder f = {ranges, ARENA_NEW(memory, place_form, kernel->value_count),
                ARENA_NEW(memory, int, kernel->signature->param_count)};
    IR_WALK (inst, kernel->body) {
        if (inst->access) {
            f.access_counts[inst->access->param]++;
        }
        for (int i = 0; i < inst->argument_count; i++) {
            f.access_counts[inst->arguments[i].param] += inst->arguments[i].is_array;
        }
    }
    // A counter's step may stand in its loop, so the first walk is to learn the steps.
    for (int walk = 0; walk < 2; walk++) {
        IR_WALK (inst, kernel->body) {
            if (inst->op == IR_FOR) {
                set_form(&f, inst->regions[0]->params[0], of_counter(&f, inst));
            }
            if (inst->op == IR_FOR || inst->op == IR_LOOP) {
                find_carried_turns(&f, inst);
            } else if (inst->result_count == 1) {
                set_form(&f, inst->results[0], of_result(&f, inst));
            }
        }
    }
    return f.forms;
}

// The `a` of a slice's bound `min(max(a, *least), *length)`, or NULL.
static ir_value *unclamped(const ir_value *bound, const ir_value **least, const ir_value **length)
{
    const ir_inst *capped = ir_match(bound, IR_MIN);
    const ir_inst *raised = capped ? ir_match(capped->operands[0], IR_MAX) : NULL;
    *least = raised ? raised->operands[1] : NULL;
    *length = raised ? capped->operands[1] : NULL;
    return raised ? raised->operands[0] : NULL;
}

bool access_is_sliced(const ir_inst *access, int axis, ir_value **first, ir_value **end)
{
    const ir_value *lower = ir_access_lower(access, axis);
    const ir_value *least[2];
    const ir_value *length[2];
    *first = unclamped(lower, &least[0], &length[0]);
    *end = unclamped(ir_access_upper(access, axis), &least[1], &length[1]);
    return *first && *end && least[1] == lower && length[0] == length[1];
}

place_form access_place_form(const place_form *forms, const ir_inst *access, int axis)
{
    ir_value *first = NULL;
    ir_value *end = NULL;
    bool is_sliced = access_is_sliced(access, axis, &first, &end);
    place_form slice = is_sliced ? up_to(forms, forms[first->id], end) : unknown;
    if (slice.is_known) {
        return slice;
    }
    if (access->access->by_offset) {
        return unknown;
    }
    int along = access->access->tile_axis[axis];
    int extent = along < 0 ? 1 : ir_access_type(access)->shape[along];
    return sum(forms[ir_access_position(access, axis)->id], between(0, extent - 1));
}
