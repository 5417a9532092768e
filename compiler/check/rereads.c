// Finds the inputs that a block may read after it has written another array. If a launch lets the
// two overlap, such a read would see the result, and not the input.
//
// That is harmless where the two accesses are *in step*: each turn of a loop reads new places and
// then writes them, as in `for j in range(n) { store(y, [j], 2 * load(x, [j], [64])); }`.
#include "compiler/analysis/inequality.h"
#include "compiler/analysis/turns.h"
#include "compiler/check/checker.h"

#include <stdlib.h>

// With more pairs of a read and a write than this, none is looked at.
#define MOST_PAIRS ((int64_t)1 << 20)

typedef struct {
    const ir_inst *inst;
    int param, order;
} touch;

typedef struct {
    checker *check;
    prover *by;
    const turn_form *const *forms; // found only if they are needed
    touch *reads, *writes;
    int read_count, write_count;
} survey;

static void add_touch(survey *all, const ir_inst *inst, int param, bool is_written)
{
    touch added = {inst, param, all->read_count + all->write_count};
    if (is_written) {
        ARENA_PUSH(all->check->memory, all->writes, all->write_count, added);
    } else if (all->check->signature->params[param].kind == PARAM_INPUT) {
        ARENA_PUSH(all->check->memory, all->reads, all->read_count, added);
    }
}

static void add_touches(survey *all, const ir_inst *inst)
{
    if (inst->access) {
        bool updates = inst->op == IR_ATOMIC && inst->access->atomic != ATOMIC_LOAD;
        add_touch(all, inst, inst->access->param, inst->op == IR_STORE || updates);
    }
    // Linked code may write before it reads.
    for (int is_written = 1; is_written >= 0; is_written--) {
        for (int i = 0; i < inst->argument_count; i++) {
            const ir_argument *given = &inst->arguments[i];
            if (given->is_array && given->is_written == is_written) {
                add_touch(all, inst, given->param, is_written);
            }
        }
    }
}

// Which side of `branch` holds the instruction: 0, 1, or -1. What follows an early exit stands in
// a branch of its own, on the opposite condition.
static int side_of(const ir_inst *branch, const ir_inst *inst)
{
    for (const ir_region *region = inst->parent; region->owner; region = region->owner->parent) {
        const ir_inst *owner = region->owner;
        const ir_inst *opposite = owner->op == IR_IF ? ir_match(owner->operands[0], IR_NOT) : NULL;
        if (owner == branch || (opposite && opposite->operands[0] == branch->operands[0])) {
            return (region == owner->regions[1]) ^ (owner != branch);
        }
    }
    return -1;
}

// The loops around both, and whether one turn of them can run both.
static unsigned find_common_loops(const ir_inst *write, const ir_inst *read, bool *runs_both)
{
    int depth = 0;
    *runs_both = true;
    for (const ir_region *region = write->parent; region->owner; region = region->owner->parent) {
        const ir_inst *owner = region->owner;
        if (owner->op == IR_IF) {
            *runs_both &= side_of(owner, read) != (region == owner->regions[0]);
        } else {
            depth += ir_region_within(read->parent, region);
        }
    }
    return loops_down_to(depth);
}

static bool are_comparable(const ir_access *a, const ir_access *b)
{
    return a && b && !a->by_offset && !b->by_offset && a->rank == b->rank;
}

// Gives those of the `loops` in which an earlier turn may have written what is read. `*follows`
// says that the same turn may have, and is cleared if it cannot.
static unsigned find_doubts(const survey *all, const ir_inst *read, const ir_inst *write,
                            unsigned loops, bool *follows)
{
    unsigned told = 0;
    telling halves[TILE_MAX_RANK] = {0};
    for (int axis = 0; are_comparable(read->access, write->access) && axis < read->access->rank;
         axis++) {
        turn_form a = access_turn_form(all->forms, read, axis);
        turn_form b = access_turn_form(all->forms, write, axis);
        if (a.key != b.key || a.is_uneven) {
            continue;
        }
        if (a.high < b.low || b.high < a.low) {
            *follows = false;
            told |= turn_changes(&a) & loops ? 0 : loops;
        }
        int64_t width = (a.high > b.high ? a.high : b.high) - (a.low < b.low ? a.low : b.low) + 1;
        told |= turn_tells(&a, width) & turn_tells(&b, width);
        halves[axis] = llabs(a.tells.factor) >= width && b.tells.part ? a.tells : (telling){0};
        for (int other = 0; other < axis; other++) {
            bool is_pair = (halves[other].part ^ halves[axis].part) == TELLS_ALL &&
                           halves[other].key == halves[axis].key;
            told |= is_pair ? halves[axis].loops & halves[other].loops : 0;
        }
    }
    return loops & ~told;
}

// The condition that the write misses the read, if it ran in an earlier turn of `loop`; or if that
// is NULL, in the same turn of all the loops around both.
static int prove_apart(prover *by, const ir_inst *read, const ir_inst *write, const ir_inst *loop)
{
    premises *given = by->given;
    access_run later = {read, .is_other = false};
    access_run earlier = {write, true, loop ? loop->regions[0] : NULL};
    argument known = {by, .count = 0};
    for (const ir_region *region = write->parent; region->owner; region = region->owner->parent) {
        const ir_inst *owner = region->owner;
        if (loop ? owner == loop : ir_is_loop(owner) && !ir_region_within(read->parent, region)) {
            argument_add_progress(&known, owner, &earlier, &later);
        }
    }
    argument_add_run(&known, &earlier);
    argument_add_run(&known, &later);
    int holds = NO_STEP;
    for (int axis = 0; axis < read->access->rank; axis++) {
        int valid = step_true(given);
        address_sum a = run_place(by, &earlier, axis, &valid);
        address_sum b = run_place(by, &later, axis, &valid);
        int below = argument_prove(&known, &a, 1, &b);
        int apart = step_either(given, below, argument_prove(&known, &b, 1, &a));
        holds = step_either(given, holds, step_binary(given, HOST_AND, apart, valid));
    }
    return holds;
}

// The condition that the two are in step, or NO_STEP.
static int settle_doubts(const survey *all, const ir_inst *read, const ir_inst *write,
                         unsigned doubts, bool follows)
{
    premises *given = all->by->given;
    if (!are_comparable(read->access, write->access) || all->by->budget < 0 ||
        doubts >> KNOWN_DEPTHS) {
        return NO_STEP;
    }
    int holds = follows ? prove_apart(all->by, read, write, NULL) : step_true(given);
    for (const ir_region *region = write->parent; region->owner; region = region->owner->parent) {
        const ir_inst *loop = region->owner;
        // The loops around a loop are as many as its number.
        if (holds != NO_STEP && ir_is_loop(loop) &&
            doubts & (find_common_loops(loop, loop, &(bool){0}) + 1)) {
            holds = step_binary(given, HOST_AND, holds, prove_apart(all->by, read, write, loop));
        }
    }
    return holds;
}

static void compare(survey *all, const touch *read, const touch *write, array_footprint *footprint)
{
    bool runs_both = false;
    unsigned loops = find_common_loops(write->inst, read->inst, &runs_both);
    bool follows = runs_both && read->order > write->order;
    if ((!follows && !loops) || footprint->out_of_step & param_bit(write->param)) {
        return;
    }
    all->forms = all->forms ? all->forms : find_turn_forms(all->check->kernel, all->by->ranges);
    unsigned doubts = find_doubts(all, read->inst, write->inst, loops, &follows);
    bool is_doubtful = doubts || follows;
    if (!footprint->read_after || (is_doubtful && !footprint->out_of_step)) {
        footprint->reread_at = footprint_place(all->check, read->inst);
    }
    footprint->read_after |= param_bit(write->param);
    if (!is_doubtful) {
        return;
    }
    int holds = settle_doubts(all, read->inst, write->inst, doubts, follows);
    if (footprint->in_doubt) {
        holds = step_binary(all->by->given, HOST_AND, footprint->in_step, holds);
    }
    *(holds == NO_STEP ? &footprint->out_of_step : &footprint->in_doubt) |= param_bit(write->param);
    footprint->in_step = holds == NO_STEP ? footprint->in_step : holds;
}

void find_rereads(checker *check, prover *by)
{
    survey all = {check, by, .forms = NULL};
    IR_WALK (inst, check->kernel->body) {
        add_touches(&all, inst);
    }
    bool is_too_much = (int64_t)all.read_count * all.write_count > MOST_PAIRS;
    for (int i = 0; i < all.read_count; i++) {
        array_footprint *footprint = &check->signature->params[all.reads[i].param].footprint;
        if (is_too_much) {
            footprint->read_after = footprint->out_of_step = UINT64_MAX;
        }
        for (int j = 0; j < all.write_count && !is_too_much; j++) {
            compare(&all, &all.reads[i], &all.writes[j], footprint);
        }
    }
}
