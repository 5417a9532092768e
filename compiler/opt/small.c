// Integers that the launch keeps small, though their types do not. They get limits, and ranges do
// the rest: a division then needs no sign, and it and every check of a bound need half the bits.
#include "compiler/ir/loop.h"
#include "compiler/opt/indexing.h"

// Every launch pays for each step of the premises, so they are asked for speed alone up to here.
// A kernel with dots runs long enough to afford more.
#define MOST_STEPS 200
#define MOST_STEPS_WITH_DOTS 600
// With no more than these, and no loop or gather, the checks cost the GPU less than that.
#define FEW_ACCESSES 4
// The fewest iterations for which it pays to load ahead what another loop will find in the cache.
#define FEWEST_REREAD_TRIPS 4

// Whether the instruction gives its operand's numbers again.
static bool passes_numbers_on(const rewriter *r, const ir_inst *inst)
{
    return ir_is_shaping(inst) ||
           (inst && inst->op == IR_CAST &&
            rewrite_fits(r, inst->operands[0], inst->results[0]->type.element));
}

bool stays_small(rewriter *r, ir_value *value, int least)
{
    premises *given = rewrite_kernel_of(r)->premises;
    value_range range = rewrite_range(r, value);
    bool is_sure = range.min >= least && range.max <= MOST_SMALL;
    if (is_sure || !given) {
        return is_sure;
    }
    launch_bounds bounds = launch_bounds_of(given, value, rewrite_ranges(r));
    int holds = bounds.valid;
    if (range.min < least) {
        holds = step_and_ordered(given, holds, step_int(given, least), bounds.least);
    }
    holds = step_and_ordered(given, holds, bounds.greatest, step_int(given, MOST_SMALL));
    if (!premise_holds(given, holds)) {
        return false;
    }
    for (; value; value = passes_numbers_on(r, value->inst) ? value->inst->operands[0] : NULL) {
        rewrite_limit(r, value, (ir_limits){least, MOST_SMALL});
    }
    return true;
}

static bool affords_steps(const premises *given)
{
    int count = given->derived.step_count;
    return count < MOST_STEPS ||
           (count < MOST_STEPS_WITH_DOTS && ir_contains(given->kernel->body, IR_DOT));
}

// A file cannot see its launch, and must not refuse its usual entry to a large one for this.
bool is_found_small(rewriter *r, ir_value *value)
{
    const premises *given = rewrite_kernel_of(r)->premises;
    value_range range = rewrite_range(r, value);
    if (range.min >= -MOST_SMALL && range.max <= MOST_SMALL) {
        return true;
    }
    return given && given->launch && affords_steps(given) &&
           (stays_small(r, value, 0) || stays_small(r, value, -MOST_SMALL));
}

static void limit_division(rewriter *r, const ir_inst *inst)
{
    value_range a = rewrite_range(r, inst->operands[0]);
    value_range b = rewrite_range(r, inst->operands[1]);
    bool is_shift = b.min == b.max && b.min > 0 && (b.min & (b.min - 1)) == 0;
    // A tile's range matters to what follows, and a scalar's only to the division itself.
    int64_t most = inst->results[0]->type.rank ? MOST_SMALL : UINT32_MAX - 1;
    if (!is_shift && !(a.min >= 0 && a.max <= most && b.min >= 0) &&
        stays_small(r, inst->operands[0], 0)) {
        stays_small(r, inst->operands[1], 1);
    }
}

static ir_value *rule_small_divisions(rewriter *r, const ir_inst *inst)
{
    bool divides = inst->op == IR_DIV || inst->op == IR_MOD || inst->op == IR_CDIV;
    tile_dtype type = inst->results[0]->type.element;
    if (divides && dtype_is_integer(type) && dtype_bytes(type) >= 4) {
        limit_division(r, inst);
    }
    return NULL;
}

static bool has_much_to_check(const ir_kernel *kernel)
{
    int accesses = 0;
    IR_WALK (inst, kernel->body) {
        for (int axis = 0; inst->access && axis < inst->access->rank; axis++) {
            accesses += ir_access_position(inst, axis)->type.rank ? FEW_ACCESSES : 0;
        }
        if (inst->access && ir_access_type(inst)->rank) {
            // Rows that start anywhere have edges to find.
            bool is_ragged = kernel->premises && inst->access->rank > 1 &&
                             !kernel->premises->arrays[inst->access->param].aligned;
            accesses += is_ragged ? FEW_ACCESSES : 1;
        }
        if (ir_is_loop(inst) || accesses > FEW_ACCESSES) {
            return true;
        }
    }
    return false;
}

// The first operands that are ordered, and not only added and multiplied.
static int count_ordered(const ir_inst *inst)
{
    if (inst->access) {
        return 3 * inst->access->rank;
    }
    bool orders =
        inst->op == IR_LT || inst->op == IR_LE || inst->op == IR_MIN || inst->op == IR_MAX;
    return inst->op == IR_FOR ? 3 : orders && inst->operands[0]->type.element == TILE_I64 ? 2 : 0;
}

static ir_value *limit_value(rewriter *r, const ir_inst *inst)
{
    for (int i = 0; i < count_ordered(inst); i++) {
        is_found_small(r, inst->operands[i]);
    }
    return NULL;
}

static bool limit_other(rewriter *r, ir_inst *inst)
{
    limit_value(r, inst);
    for (int i = 0; inst->op == IR_FOR && i < inst->result_count; i++) {
        if (inst->results[i]->type.rank && inst->results[i]->type.element == TILE_I64) {
            is_found_small(r, loop_first(inst, i));
        }
    }
    return false;
}

void opt_find_small(ir_kernel *kernel)
{
    rule_set rules = {.values = {rule_small_divisions}};
    if (has_much_to_check(kernel)) {
        rules.values[1] = limit_value;
        rules.inst = limit_other;
    }
    rewrite_kernel(rewriter_new(kernel), &rules);
    opt_dead_code(kernel);
}

wide_int opt_least_long_stop(value_range start, value_range step)
{
    return start.max + (wide_int)(FEWEST_REREAD_TRIPS - 1) * step.max + 1;
}

// The pipeliner must know whether a loop that reads a row again is long, or is there only in case.
bool rule_long_loops(rewriter *r, ir_inst *loop)
{
    const ir_kernel *kernel = rewrite_kernel_of(r);
    if (loop->op != IR_FOR || !kernel->premises || !kernel->premises->launch ||
        ir_contains(loop->regions[0], IR_DOT)) {
        return false;
    }
    const ir_inst *load = loop->regions[0]->first;
    while (load && !ir_is_reread(kernel, load)) {
        load = load->next;
    }
    wide_int stop = opt_least_long_stop(rewrite_range(r, loop->operands[0]),
                                        rewrite_range(r, loop->operands[2]));
    if (load && stop > 1 && stop <= MOST_SMALL / 2) {
        stays_small(r, loop->operands[1], (int)stop);
    }
    return false;
}
