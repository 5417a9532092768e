// The range of each integer operation must hold its result for any operands within their ranges.
#include "compiler/analysis/ranges.h"
#include "compiler/ir/scalar.h"

#include <inttypes.h>
#include <stdio.h>

#define TRIALS 400000

static uint64_t next_random(uint64_t *state)
{
    *state += 0x9e3779b97f4a7c15U;
    uint64_t bits = (*state ^ (*state >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

static int random_below(uint64_t *state, int limit)
{
    return (int)(next_random(state) % limit);
}

// Mostly near a power of two or its negative, where sums and products start to wrap.
static int64_t random_number(uint64_t *state, tile_dtype type)
{
    uint64_t bits = random_below(state, 2) ? (uint64_t)1 << random_below(state, 64) : 0;
    bits += (uint64_t)random_below(state, 9) - 4;
    bits = random_below(state, 8) ? bits : next_random(state) >> random_below(state, 64);
    bits = random_below(state, 4) ? bits : -bits;
    bits <<= random_below(state, 4) ? 0 : random_below(state, 8);
    return scalar_to_int(type, scalar_from_int(type, (int64_t)bits));
}

static value_range range_of_number(int64_t number)
{
    return (value_range){number, number, number ? __builtin_ctzll(number) : 63};
}

// A range that holds `number`, often as one of its ends.
static value_range random_range(uint64_t *state, tile_dtype type, int64_t number)
{
    value_range range = range_of_number(number);
    for (int count = random_below(state, 3); count > 0; count--) {
        range = range_union(range, range_of_number(random_number(state, type)));
    }
    return range;
}

static bool holds(value_range range, int64_t number)
{
    return range.min <= number && number <= range.max &&
           range_of_number(number).zero_bits >= range.zero_bits;
}

static bool takes(ir_op op, tile_dtype type)
{
    bool is_logical = op >= IR_MIN && op <= IR_NOT;
    if (op == IR_CAST || is_logical || ir_op_table[op].flags & OP_COMPARES) {
        return true;
    }
    if (op == IR_MUL_SATURATE) {
        return type == TILE_I64;
    }
    return op >= IR_ADD && op <= IR_CLZ && type != TILE_BOOL;
}

static bool try_operation(uint64_t *state, ir_op op, tile_dtype type)
{
    tile_dtype to = ir_op_table[op].flags & OP_COMPARES ? TILE_BOOL : type;
    to = op == IR_CAST ? (tile_dtype)random_below(state, TILE_U64 + 1) : to;
    int64_t numbers[2];
    scalar_bits bits[2];
    value_range ranges[2];
    ir_value operands[2];
    for (int i = 0; i < 2; i++) {
        numbers[i] = random_number(state, type);
        bits[i] = scalar_from_int(type, numbers[i]);
        ranges[i] = random_range(state, type, numbers[i]);
        operands[i] = (ir_value){.id = i, .type = ir_scalar_type(type)};
    }
    ir_inst inst = {.op = op,
                    .operands = (ir_value *[]){&operands[0], &operands[1]},
                    .operand_count = ir_op_table[op].operand_count,
                    .results = (ir_value *[]){&(ir_value){.type = ir_scalar_type(to)}},
                    .result_count = 1};
    value_range range = range_of_result(&inst, ranges);
    int64_t result = scalar_to_int(to, scalar_evaluate(op, to, type, bits));
    if (!holds(range, result)) {
        printf("%s of %s %" PRId64 " and %" PRId64 " is %" PRId64 ", outside %" PRId64 "..%" PRId64
               " with %d zero bits\n",
               ir_op_table[op].name, dtype_table[type].name, numbers[0], numbers[1], result,
               range.min, range.max, range.zero_bits);
    }
    return holds(range, result);
}

// Tries the first values of the counter, and its last.
static bool try_counter(uint64_t *state)
{
    int64_t numbers[3];
    value_range ranges[3];
    ir_value operands[3];
    for (int i = 0; i < 3; i++) {
        numbers[i] = random_number(state, TILE_I64);
        ranges[i] = random_range(state, TILE_I64, numbers[i]);
        operands[i] = (ir_value){.id = i};
    }
    ir_region body = {.params = (ir_value *[]){&(ir_value){0}}};
    ir_inst loop = {.operands = (ir_value *[]){&operands[0], &operands[1], &operands[2]},
                    .regions = {&body}};
    value_range range = range_of_counter(&loop, ranges);
    wide_int step = numbers[2];
    wide_int distance = (wide_int)numbers[1] - numbers[0];
    wide_int trips = step ? (distance + step - (step > 0 ? 1 : -1)) / step : 0;
    const wide_int tried[] = {0, 1, trips - 1};
    for (int i = 0; i < 3; i++) {
        if (tried[i] >= 0 && tried[i] < trips &&
            !holds(range, (int64_t)(numbers[0] + tried[i] * step))) {
            printf("range(%" PRId64 ", %" PRId64 ", %" PRId64 ") leaves its counter's range\n",
                   numbers[0], numbers[1], numbers[2]);
            return false;
        }
    }
    return true;
}

int main(void)
{
    uint64_t state = 1;
    for (int done = 0; done < TRIALS;) {
        ir_op op = (ir_op)random_below(&state, IR_OP_COUNT);
        tile_dtype type = (tile_dtype)random_below(&state, TILE_U64 + 1);
        if (!takes(op, type)) {
            continue;
        }
        if (!try_operation(&state, op, type) || !try_counter(&state)) {
            return 1;
        }
        done++;
    }
    return 0;
}
