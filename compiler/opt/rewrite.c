#include "compiler/opt/cse.h"
#include "compiler/opt/passes.h"

#include <string.h>

// Rules stop applying to what rules build at this depth, so that each instruction costs a bounded
// time and stack.
#define MAX_RULE_DEPTH 16

struct rewriter {
    ir_kernel *kernel;
    const rule_set *rules;
    ir_builder builder;
    cse_table available;
    int depth;

    // By value id.
    ir_value **replacements;
    value_range *ranges;
    int capacity;
    int solved_count; // of the values that the walk began with
};

static void walk_region(rewriter *r, ir_region *region);

static void *grown(rewriter *r, const void *table, int capacity, size_t size)
{
    void *copy = arena_alloc(&r->kernel->context->memory, capacity, size);
    return r->capacity ? memcpy(copy, table, r->capacity * size) : copy;
}

static void cover_new_values(rewriter *r)
{
    int count = r->kernel->value_count;
    if (count >= r->capacity) {
        int capacity = count + count / 2 + 64;
        r->replacements = (ir_value **)grown(r, (void *)r->replacements, capacity, sizeof(void *));
        r->ranges = grown(r, r->ranges, capacity, sizeof *r->ranges);
        r->capacity = capacity;
    }
}

rewriter *rewriter_new(ir_kernel *kernel)
{
    rewriter *r = ARENA_NEW(&kernel->context->memory, rewriter, 1);
    r->kernel = kernel;
    r->available.memory = &kernel->context->memory;
    return r;
}

ir_kernel *rewrite_kernel_of(const rewriter *r)
{
    return r->kernel;
}

value_range rewrite_range(const rewriter *r, const ir_value *value)
{
    return r->ranges[value->id];
}

const value_range *rewrite_ranges(const rewriter *r)
{
    return r->ranges;
}

value_range rewrite_result_range(const rewriter *r, const ir_inst *inst)
{
    return range_of_result(inst, r->ranges);
}

bool rewrite_fits(const rewriter *r, const ir_value *value, tile_dtype type)
{
    value_range range = r->ranges[value->id];
    return range_is_ordered(range, value->type.element) && range_fits(range.min, range.max, type);
}

void rewrite_limit(rewriter *r, ir_value *value, ir_limits limits)
{
    if (value->limits && value->limits->least > limits.least) {
        limits.least = value->limits->least;
    }
    value->limits = arena_copy(&r->kernel->context->memory, &limits, 1, sizeof limits);
    r->ranges[value->id] = range_within_limits(r->ranges[value->id], value);
}

ir_value *rewrite_resolve(const rewriter *r, ir_value *value)
{
    while (r->replacements[value->id]) {
        value = r->replacements[value->id];
    }
    return value;
}

void rewrite_replace(rewriter *r, const ir_value *old, ir_value *value)
{
    cover_new_values(r);
    r->replacements[old->id] = rewrite_resolve(r, value);
}

static ir_value *simplify(rewriter *r, const ir_inst *inst)
{
    value_rule *const rules[] = {rule_fold, rule_shapes, r->rules->values[0], r->rules->values[1]};
    ir_value *value = NULL;
    r->depth++;
    for (size_t i = 0; !value && r->depth < MAX_RULE_DEPTH && i < sizeof rules / sizeof *rules;
         i++) {
        value = rules[i] ? rules[i](r, inst) : NULL;
    }
    r->depth--;
    const ir_inst *equal = value ? NULL : cse_find(&r->available, inst);
    return equal ? equal->results[0] : value;
}

static void keep(rewriter *r, const ir_inst *inst)
{
    r->ranges[inst->results[0]->id] = range_of_result(inst, r->ranges);
    cse_add(&r->available, inst);
}

ir_value *rewrite_build(rewriter *r, const ir_inst *model, ir_value **operands, ir_type type)
{
    ir_inst draft = *model;
    ir_value result = {.type = type, .inst = &draft};
    draft.operands = operands;
    draft.results = (ir_value *[]){&result};
    draft.result_count = 1;
    ir_value *value = simplify(r, &draft);
    if (value) {
        return value;
    }
    ir_inst *inst = ir_build(&r->builder, model->op, operands, model->operand_count);
    inst->index = model->index;
    inst->bits = model->bits;
    inst->start = model->start;
    inst->step = model->step;
    inst->order = model->order;
    inst->short_sums = model->short_sums;
    inst->mode = model->mode;
    value = ir_add_result(r->kernel, inst, type);
    cover_new_values(r);
    keep(r, inst);
    return value;
}

static void walk_value(rewriter *r, ir_inst *inst)
{
    ir_value *value = simplify(r, inst);
    if (value) {
        rewrite_replace(r, inst->results[0], value);
        ir_remove(inst);
    } else {
        keep(r, inst);
    }
}

static void walk_combination(rewriter *r, ir_inst *inst)
{
    int floor = r->available.floor;
    r->available.floor = r->available.count;
    walk_region(r, inst->regions[0]);
    r->available.floor = floor;

    const ir_inst *equal = cse_find(&r->available, inst);
    if (!equal) {
        cse_add(&r->available, inst);
        return;
    }
    for (int i = 0; i < inst->result_count; i++) {
        rewrite_replace(r, inst->results[i], equal->results[i]);
    }
    ir_remove(inst);
}

// Nothing is known of a load, a loop or the like that a rule has put in the walk's way.
static void widen_unsolved(rewriter *r, ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        if (values[i]->id >= r->solved_count) {
            r->ranges[values[i]->id] =
                range_within_limits(range_of_type(values[i]->type.element), values[i]);
        }
    }
}

static void walk_other(rewriter *r, ir_inst *inst)
{
    widen_unsolved(r, inst->results, inst->result_count);
    for (int i = 0; i < 2 && inst->regions[i]; i++) {
        widen_unsolved(r, inst->regions[i]->params, inst->regions[i]->param_count);
    }
    if (rule_control(r, inst) || (r->rules->inst && r->rules->inst(r, inst))) {
        ir_remove(inst);
    } else if (inst->op == IR_REDUCE || inst->op == IR_SCAN) {
        walk_combination(r, inst);
    } else {
        if (inst->op == IR_FOR) {
            r->ranges[inst->regions[0]->params[0]->id] = range_of_counter(inst, r->ranges);
        }
        for (int i = 0; i < 2 && inst->regions[i]; i++) {
            walk_region(r, inst->regions[i]);
        }
    }
}

static void walk_region(rewriter *r, ir_region *region)
{
    int outer_count = r->available.count;
    for (ir_inst *inst = region->first; inst; inst = inst->next) {
        cover_new_values(r);
        for (int i = 0; i < inst->operand_count; i++) {
            inst->operands[i] = rewrite_resolve(r, inst->operands[i]);
        }
        r->builder = ir_builder_before(r->kernel, inst);
        if (inst->result_count == 1 && !inst->regions[0] &&
            !ir_has_flag(inst, OP_READS | OP_EFFECT)) {
            walk_value(r, inst);
        } else {
            walk_other(r, inst);
        }
    }
    cse_truncate(&r->available, outer_count);
}

void rewrite_kernel(rewriter *r, const rule_set *rules)
{
    r->rules = rules;
    cover_new_values(r);
    memset((void *)r->replacements, 0, r->capacity * sizeof *r->replacements);
    // The walk finds other ranges as it goes, but needs these for carried values and branches.
    ranges_solve(r->kernel, NULL, r->ranges);
    r->solved_count = r->kernel->value_count;
    walk_region(r, r->kernel->body);
}
