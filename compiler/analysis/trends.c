#include "compiler/analysis/trends.h"

#include <limits.h>

// How many instructions one question may look at.
#define SEARCH_BUDGET 400
// Elements this far apart still share sectors.
#define SMALL_STEP 16
// No caller tells longer trends apart.
#define LONG_TREND 128

static const trend jumps = {false, 1};
static const trend level = {false, INT_MAX};

static int shorter(int length, int64_t other)
{
    return other >= 1 && other < length ? (int)other : length;
}

static int64_t size_of(value_range range)
{
    int64_t size = range.max > -range.min ? range.max : -range.min;
    return size ? size : 1;
}

// One operand rises, and the other, whose range is given, is level.
static trend of_mixed(ir_op op, int length, value_range other, bool rises_first)
{
    switch (op) {
    case IR_MUL:
        return other.min >= -SMALL_STEP && other.max <= SMALL_STEP
                   ? (trend){true, shorter(length, LONG_TREND / size_of(other))}
                   : jumps;
    case IR_SHR:
        return rises_first && other.max < 30 && other.min >= 0
                   ? (trend){false, shorter(length, 1 << other.max)}
                   : jumps;
    case IR_DIV:
    case IR_MOD:
        return rises_first ? (trend){op == IR_MOD, shorter(length, other.max)} : jumps;
    case IR_AND:
        return (trend){true, other.min >= 0 && other.max < length ? (int)other.max + 1 : length};
    case IR_ADD:
    case IR_SUB:
    case IR_MIN:
    case IR_MAX:
        return (trend){true, length};
    default:
        return jumps;
    }
}

static trend follow(const ir_value *value, int axis, const value_range *ranges, int *budget)
{
    const ir_inst *inst = value->inst;
    if (value->type.rank == 0 || value->type.shape[axis] == 1) {
        return level;
    }
    if (!inst || --*budget < 0) {
        return jumps;
    }
    if (inst->op == IR_ARANGE) {
        return (trend){true, value->type.shape[axis]};
    }
    if (ir_is_shaping(inst)) {
        int source = ir_source_axis(inst, axis);
        return source >= 0                ? follow(inst->operands[0], source, ranges, budget)
               : inst->op == IR_BROADCAST ? level
                                          : jumps;
    }
    bool is_lookup = inst->op == IR_LOAD;
    for (int i = 0; is_lookup && i < inst->access->rank; i++) {
        is_lookup = inst->access->tile_axis[i] != axis;
    }
    if (!is_lookup && !ir_has_flag(inst, OP_ELEMENTWISE)) {
        return jumps;
    }
    int length = INT_MAX;
    unsigned rising = 0;
    for (int i = 0; i < (is_lookup ? inst->access->rank : inst->operand_count); i++) {
        trend own = follow(inst->operands[i], axis, ranges, budget);
        length = shorter(length, own.length);
        rising |= (unsigned)own.rises << i;
    }
    if (!rising || inst->op == IR_CAST || inst->op == IR_ABS) {
        return (trend){rising != 0, length};
    }
    return !is_lookup && inst->operand_count == 2 && rising != 3
               ? of_mixed(inst->op, length, ranges[inst->operands[rising == 1]->id], rising == 1)
               : jumps;
}

trend trend_along(const ir_value *value, int axis, const value_range *ranges)
{
    int budget = SEARCH_BUDGET;
    return follow(value, axis, ranges, &budget);
}
