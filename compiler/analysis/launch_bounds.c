// The least and the greatest that an integer is in one launch, as steps for the launcher. With
// `i = bid(0) % cdiv(n, 64)`, ranges know next to nothing of `i * 64`, but a launcher can tell that
// it is from 0 to `(cdiv(n, 64) - 1) * 64`.
//
// Products and quotients are followed only where their operands have the right signs, which becomes
// part of the condition. So does that nothing narrower than 64 bits wraps; the launcher itself
// notices what wraps in 64.
#include "compiler/analysis/premises.h"

#include <string.h>

#define MOST_DEPTH 64
// A range that is no wider than this was set by the program, and not by a type.
#define WIDEST_USEFUL_RANGE (1 << 20)

typedef struct launch_memo {
    bool has_step, has_bounds;
    int step;
    launch_bounds bounds;
} launch_memo;

typedef struct {
    premises *given;
    const value_range *ranges;
    int depth;
} bounder;

static const launch_bounds unknown = {NO_STEP, NO_STEP, NO_STEP, false};

static launch_memo *memo_of(premises *given, const ir_value *value)
{
    if (value->id >= given->memo_count) {
        int count = 2 * given->kernel->value_count;
        launch_memo *memos = ARENA_NEW(&given->kernel->context->memory, launch_memo, count);
        if (given->memos) {
            memcpy(memos, given->memos, (size_t)given->memo_count * sizeof *memos);
        }
        given->memos = memos;
        given->memo_count = count;
    }
    return &given->memos[value->id];
}

static int find_step(premises *given, const ir_value *value, int depth);

// Numbered through all the views.
static int view_extent(const premises *given, int number)
{
    const view_recipe *view = given->derived.views;
    for (; number >= view->rank; view++) {
        number -= view->rank;
    }
    return view->extents[number];
}

static int translate(premises *given, const ir_inst *inst, int depth)
{
    if (ir_is_shaping(inst)) {
        return find_step(given, inst->operands[0], depth);
    }
    if (inst->op == IR_STRIDE) {
        return step_stride(given, inst->index, inst->start);
    }
    host_step step = {inst->op == IR_NUM_BLOCKS ? HOST_BLOCKS : scalar_host_op(inst->op),
                      .index = inst->index, .value = inst->bits};
    if (step.op == HOST_OP_COUNT) {
        return NO_STEP;
    }
    if (step.op == HOST_EXTENT && step.index >= given->declared->extent_count) {
        return view_extent(given, step.index - given->declared->extent_count);
    }
    step.type = inst->results[0]->type.element;
    for (int i = 0; i < inst->operand_count; i++) {
        step.operands[i] = find_step(given, inst->operands[i], depth);
    }
    return step_add(given, step);
}

static int find_step(premises *given, const ir_value *value, int depth)
{
    if (!value->inst || dtype_is_float(value->type.element) || depth == MOST_DEPTH) {
        return NO_STEP;
    }
    if (!memo_of(given, value)->has_step) {
        int step = translate(given, value->inst, depth + 1);
        memo_of(given, value)->step = step;
        memo_of(given, value)->has_step = true;
    }
    return memo_of(given, value)->step;
}

int launch_step(premises *given, const ir_value *value)
{
    return find_step(given, value, 0);
}

static launch_bounds find_bounds(bounder *b, const ir_value *value);

static bool is_known(launch_bounds bounds)
{
    return bounds.least != NO_STEP && bounds.greatest != NO_STEP && bounds.valid != NO_STEP;
}

// The bounds of a value that must be at least `least` for them to be valid.
static launch_bounds find_from(bounder *b, const ir_value *value, int64_t least)
{
    launch_bounds bounds = find_bounds(b, value);
    value_range range = b->ranges[value->id];
    if (range.min < least || bounds.least != bounds.greatest) {
        bounds.valid =
            step_and_ordered(b->given, bounds.valid, step_int(b->given, least), bounds.least);
    }
    return bounds;
}

static launch_bounds reversed(launch_bounds bounds)
{
    return (launch_bounds){bounds.greatest, bounds.least, bounds.valid, false};
}

// For an operation that rises with both operands.
static launch_bounds combine(premises *given, host_op op, launch_bounds a, launch_bounds b)
{
    launch_bounds bounds = {.least = step_binary(given, op, a.least, b.least), .is_exact = true};
    bounds.greatest = step_binary(given, op, a.greatest, b.greatest);
    bounds.valid = step_binary(given, HOST_AND, a.valid, b.valid);
    return bounds;
}

static launch_bounds either(bounder *b, const ir_value *first, const ir_value *second)
{
    launch_bounds one = find_bounds(b, first);
    launch_bounds other = find_bounds(b, second);
    launch_bounds bounds = combine(b->given, HOST_MIN, one, other);
    bounds.greatest = step_binary(b->given, HOST_MAX, one.greatest, other.greatest);
    return bounds;
}

static launch_bounds of_numbers(premises *given, int64_t least, int64_t greatest)
{
    launch_bounds bounds = {.least = step_int(given, least)};
    bounds.greatest = step_int(given, greatest);
    bounds.valid = step_true(given);
    return bounds;
}

static launch_bounds of_remainder(bounder *b, const ir_value *dividend, launch_bounds divisor)
{
    premises *given = b->given;
    launch_bounds bounds = {.least = step_int(given, 0), .valid = divisor.valid};
    bounds.greatest = step_with_int(given, HOST_ADD, divisor.greatest, -1);
    launch_bounds whole = find_bounds(b, dividend);
    int64_t least = -1;
    if (is_known(whole) && step_is_constant(given, whole.least, &least) && least >= 0) {
        bounds.greatest = step_binary(given, HOST_MIN, bounds.greatest, whole.greatest);
        bounds.valid = step_binary(given, HOST_AND, bounds.valid, whole.valid);
    }
    return bounds;
}

// A wide mask is how the optimiser says that a value is small, and leaves it as it is.
static launch_bounds of_masked(bounder *b, const ir_value *value, int64_t mask)
{
    launch_bounds bounds = find_from(b, value, 0);
    bounds.valid =
        step_and_ordered(b->given, bounds.valid, bounds.greatest, step_int(b->given, mask));
    return bounds;
}

// A product or a quotient. What is scaled by a number that is fixed for the launch may be negative.
static launch_bounds of_scaled(bounder *b, host_op op, const ir_value *left, const ir_value *right)
{
    bool is_fixed = launch_step(b->given, right) != NO_STEP;
    if (op == HOST_MUL && !is_fixed && launch_step(b->given, left) != NO_STEP) {
        return of_scaled(b, op, right, left);
    }
    launch_bounds first = is_fixed ? find_bounds(b, left) : find_from(b, left, 0);
    launch_bounds second = find_from(b, right, op != HOST_MUL);
    return combine(b->given, op, first, op == HOST_MUL ? second : reversed(second));
}

static launch_bounds of_binary(bounder *b, ir_op op, const ir_value *left, const ir_value *right)
{
    value_range range = b->ranges[right->id];
    bool is_constant = range.min == range.max && range_is_ordered(range, right->type.element);
    host_op host = op == IR_MUL_SATURATE ? HOST_MUL : scalar_host_op(op);
    if (host == HOST_MOD) {
        return of_remainder(b, left, find_from(b, right, 1));
    }
    if (host == HOST_AND && is_constant && range.min > WIDEST_USEFUL_RANGE &&
        (range.min & ((uint64_t)range.min + 1)) == 0) {
        return of_masked(b, left, range.min);
    }
    bool scales = host == HOST_MUL || host == HOST_DIV || host == HOST_CDIV;
    bool shifts = (host == HOST_SHL || host == HOST_SHR) && is_constant && range.min >= 0 &&
                  range.min < 8 * (int64_t)dtype_bytes(right->type.element);
    if (scales && !is_constant) {
        return of_scaled(b, host, left, right);
    }
    if (!scales && !shifts && host != HOST_ADD && host != HOST_SUB && host != HOST_MIN &&
        host != HOST_MAX) {
        return unknown;
    }
    launch_bounds first = find_bounds(b, left);
    launch_bounds second =
        is_constant ? of_numbers(b->given, range.min, range.max) : find_bounds(b, right);
    return combine(b->given, host, scales && range.min < 0 ? reversed(first) : first,
                   host == HOST_SUB ? reversed(second) : second);
}

static launch_bounds of_iterations(bounder *b, const ir_inst *loop)
{
    premises *given = b->given;
    launch_bounds start = find_bounds(b, loop->operands[0]);
    launch_bounds stop = find_bounds(b, loop->operands[1]);
    launch_bounds bounds = {start.least, start.greatest,
                            step_binary(given, HOST_AND, start.valid, stop.valid), false};
    if (b->ranges[loop->operands[2]->id].max < 0) {
        bounds.least = step_with_int(given, HOST_ADD, stop.least, 1);
        return bounds;
    }
    launch_bounds step = find_from(b, loop->operands[2], 1);
    bounds.valid = step_binary(given, HOST_AND, bounds.valid, step.valid);
    bounds.greatest = step_with_int(given, HOST_ADD, stop.greatest, -1);
    if (start.least == start.greatest && step.least == step.greatest) {
        int last = step_binary(given, HOST_SUB, bounds.greatest, start.least);
        last = step_binary(given, HOST_DIV, last, step.least);
        last = step_binary(given, HOST_MUL, last, step.least);
        bounds.greatest = step_binary(given, HOST_ADD, last, start.least);
    } else if (b->ranges[loop->regions[0]->params[0]->id].zero_bits) {
        int zero_bits = b->ranges[loop->regions[0]->params[0]->id].zero_bits;
        bounds.greatest =
            step_with_int(given, HOST_AND, bounds.greatest, (int64_t)(UINT64_MAX << zero_bits));
    }
    return bounds;
}

// The start counts even if the loop never runs, since what is worked out from it may leave the
// loop.
static launch_bounds of_counter(bounder *b, const ir_inst *loop)
{
    launch_bounds bounds = of_iterations(b, loop);
    if (b->ranges[loop->operands[2]->id].max < 0) {
        bounds.least = step_binary(b->given, HOST_MIN, bounds.least, bounds.greatest);
    } else {
        bounds.greatest = step_binary(b->given, HOST_MAX, bounds.least, bounds.greatest);
    }
    return bounds;
}

static launch_bounds of_result(bounder *b, const ir_value *value)
{
    const ir_inst *inst = value->inst;
    premises *given = b->given;
    switch (inst->op) {
    case IR_BLOCK_ID: {
        launch_bounds bounds = of_numbers(given, 0, 0);
        int blocks = step_add(given, (host_step){HOST_BLOCKS, TILE_I64, .index = inst->index});
        bounds.greatest = step_with_int(given, HOST_ADD, blocks, -1);
        return bounds;
    }
    case IR_BROADCAST:
    case IR_RESHAPE:
    case IR_PERMUTE:
    case IR_CAST: {
        launch_bounds bounds = find_bounds(b, inst->operands[0]);
        bounds.is_exact = true;
        return bounds;
    }
    case IR_NEG:
        return combine(given, HOST_SUB, of_numbers(given, 0, 0),
                       reversed(find_bounds(b, inst->operands[0])));
    case IR_SELECT:
        return either(b, inst->operands[1], inst->operands[2]);
    case IR_IF:
        return either(b, inst->regions[0]->last->operands[value->index],
                      inst->regions[1]->last->operands[value->index]);
    default:
        return ir_has_flag(inst, OP_ELEMENTWISE) && ir_op_table[inst->op].operand_count == 2
                   ? of_binary(b, inst->op, inst->operands[0], inst->operands[1])
                   : unknown;
    }
}

static bool may_leave_type(const ir_inst *inst, const value_range *ranges)
{
    tile_dtype type = inst->results[0]->type.element;
    ir_op op = inst->op;
    if (op == IR_CAST) {
        value_range range = ranges[inst->operands[0]->id];
        return type != TILE_I64 && !range_fits(range.min, range.max, type);
    }
    if (op == IR_ADD || op == IR_SUB || op == IR_MUL) {
        return !range_is_exact(op, ranges[inst->operands[0]->id], ranges[inst->operands[1]->id],
                               type);
    }
    return op == IR_NEG || op == IR_ABS || op == IR_SHL || op == IR_MUL_SATURATE ||
           ((op == IR_DIV || op == IR_CDIV) && ranges[inst->operands[1]->id].min < 0);
}

// The condition names both ends, so that it fails too if either wrapped for the launcher.
static int stays_in_type(premises *given, launch_bounds bounds, tile_dtype type)
{
    value_range all = range_of_type(type);
    int least = step_int(given, type == TILE_U64 ? 0 : all.min);
    int valid = step_and_ordered(given, bounds.valid, least, bounds.least);
    return step_and_ordered(given, valid, bounds.greatest, step_int(given, all.max));
}

static launch_bounds work_out(bounder *b, const ir_value *value)
{
    premises *given = b->given;
    int step = step_to_int(given, launch_step(given, value));
    launch_bounds bounds = {step, step, step_true(given), true};
    if (step == NO_STEP && value->inst) {
        bounds = of_result(b, value);
    } else if (!value->inst && value->region->owner->op == IR_FOR && value->index == 0) {
        bounds = of_counter(b, value->region->owner);
    }
    if (is_known(bounds) && value->inst && may_leave_type(value->inst, b->ranges)) {
        bounds.valid = stays_in_type(given, bounds, value->type.element);
    }
    if (is_known(bounds)) {
        return bounds;
    }
    value_range range = b->ranges[value->id];
    bool is_useful = range.min >= -WIDEST_USEFUL_RANGE && range.max <= WIDEST_USEFUL_RANGE &&
                     range_is_ordered(range, value->type.element);
    return is_useful ? of_numbers(given, range.min, range.max) : unknown;
}

static launch_bounds find_bounds(bounder *b, const ir_value *value)
{
    if (!dtype_is_integer(value->type.element) || b->depth == MOST_DEPTH) {
        return unknown;
    }
    if (!memo_of(b->given, value)->has_bounds) {
        b->depth++;
        launch_bounds bounds = work_out(b, value);
        b->depth--;
        memo_of(b->given, value)->bounds = bounds;
        memo_of(b->given, value)->has_bounds = true;
    }
    return memo_of(b->given, value)->bounds;
}

launch_bounds launch_bounds_of(premises *given, const ir_value *value, const value_range *ranges)
{
    return find_bounds(&(bounder){given, ranges, 0}, value);
}
