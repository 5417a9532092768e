// An access's place is taken apart as digits are: `bid(0) * pitch + bid(1) * 64 + arange(64)` tells
// both numbers, if what follows each term stays below that term's factor.
#include "compiler/analysis/stretches.h"

#include "compiler/ir/loop.h"

#define DEEPEST_NEST 4

// The form of a number that only one block has, if the term is a positive multiple of one.
static const place_form *block_number(const prover *by, const address_term *term)
{
    const place_form *found = NULL;
    for (int i = 0; i < term->count; i++) {
        const ir_value *factor = term->factors[i];
        if (launch_step(by->given, factor) != NO_STEP) {
            continue;
        }
        if (found || ir_match(factor, IR_ARANGE)) {
            return NULL;
        }
        found = &by->places[factor->id];
    }
    bool tells = found && found->is_known &&
                 (found->kind == TERM_BID || found->kind == TERM_TURN) && found->factor == 1 &&
                 !found->base && !found->low && !found->high;
    return tells && term->coefficient > 0 ? found : NULL;
}

// The sum as it is in the first turn of each loop, but for loops over the grid.
static address_sum at_first_turn(prover *by, const access_run *run, const address_sum *sum,
                                 int depth)
{
    address_sum first = {.is_lost = sum->is_lost};
    for (const address_term *term = sum->terms; term < sum->terms + sum->count; term++) {
        ir_value *counter = NULL;
        for (int i = 0; i < term->count; i++) {
            counter = term->factors[i]->inst ? counter : term->factors[i];
        }
        if (!counter || block_number(by, term) || depth == DEEPEST_NEST) {
            sum_add_term(&first, *term);
            continue;
        }
        const ir_inst *loop = counter->region->owner;
        int index = loop_index_of(counter);
        address_sum start = run_sum(
            by, run, index < 0 ? loop->operands[0] : loop_first(loop, index), &(int){NO_STEP});
        start = at_first_turn(by, run, &start, depth + 1);
        address_term times = *term;
        term_divide(&times, &(address_term){1, NO_AXIS, 1, {counter}});
        sum_add_times(&first, &start, &times);
    }
    return first;
}

// A guess, which the proof then tests: a run-time factor is greater than a constant one.
static bool is_outer(const prover *by, const address_term *a, const address_term *b)
{
    if (a->count != b->count) {
        return a->count > b->count;
    }
    return a->coefficient != b->coefficient ? a->coefficient > b->coefficient
                                            : block_number(by, a)->axes < block_number(by, b)->axes;
}

// Removes the outermost term that tells the block. False if there is none.
static bool take_digit(const prover *by, address_sum *sum, address_term *digit)
{
    const address_term *best = NULL;
    for (const address_term *term = sum->terms; term < sum->terms + sum->count; term++) {
        best = block_number(by, term) && (!best || is_outer(by, term, best)) ? term : best;
    }
    if (best) {
        *digit = *best;
        sum->terms[best - sum->terms] = sum->terms[--sum->count];
    }
    return best != NULL;
}

// The condition that `rest` is from the stretch's start up to `length` more.
static int stays_within(const argument *known, const stretch *all, const address_sum *rest,
                        address_term length)
{
    premises *given = known->by->given;
    address_sum end = all->first;
    sum_add_term(&end, length);
    int holds = argument_prove(known, rest, 1, &end);
    holds = holds == NO_STEP
                ? NO_STEP
                : step_binary(given, HOST_AND, holds, argument_prove(known, &all->first, 0, rest));
    return step_and_ordered(given, holds, term_step(given, &length),
                            step_int(given, LONGEST_PITCH));
}

bool stretch_add_access(prover *by, stretch *all, const ir_inst *access, int axis)
{
    premises *given = by->given;
    access_run run = {access, .is_other = false};
    stretch own = {.length = NO_STEP, .holds = all->grid_axes ? all->holds : step_true(given)};
    address_sum rest = run_place(by, &run, axis, &own.holds);
    ir_value *first = NULL;
    ir_value *end = NULL;
    address_sum origin = access_is_sliced(access, axis, &first, &end)
                             ? run_sum(by, &run, first, &(int){NO_STEP})
                             : rest;
    origin = at_first_turn(by, &run, &origin, 0);
    if (!all->grid_axes) {
        for (int i = 0; i < origin.count; i++) {
            if (term_is_fixed(given, &origin.terms[i])) {
                sum_add_term(&all->first, origin.terms[i]);
            }
        }
    }
    argument known;
    address_term digit;
    while (!rest.is_lost && own.holds != NO_STEP && take_digit(by, &origin, &digit)) {
        const place_form *number = block_number(by, &digit);
        address_term length = term_fixed_part(given, &digit);
        if (!own.grid_axes) {
            known = (argument){by, .count = 0};
            argument_add_run(&known, &run);
            own.length = term_step(given, &length);
        }
        own.key = mix_keys(mix_keys(own.key, number->term),
                           own.grid_axes ? term_step(given, &length) : NO_STEP);
        own.grid_axes |= number->axes;
        digit.coefficient = -digit.coefficient;
        sum_add_term(&rest, digit);
        own.holds =
            step_binary(given, HOST_AND, own.holds, stays_within(&known, all, &rest, length));
    }
    if (!own.grid_axes || own.holds == NO_STEP || (all->grid_axes && all->key != own.key)) {
        return false;
    }
    if (all->grid_axes && all->length != own.length) {
        int agrees = step_binary(given, HOST_EQ, all->length, own.length);
        own.holds = step_binary(given, HOST_AND, own.holds, agrees);
    }
    own.first = all->first;
    own.start = sum_step(given, &own.first);
    *all = own;
    return own.holds != NO_STEP && own.start != NO_STEP;
}
