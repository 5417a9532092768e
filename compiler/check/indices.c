// Makes the signed arithmetic that leads to an index exact.
//
// With `ids: i32[B]`, the product in `load_at(table, [ids[b] * D], [D])` is an i32, and would wrap.
// Only once a kernel is checked is it known what leads to an index, since that may pass through
// variables, calls and loops. So this pass then gives each such value a twin that is computed in
// 64 bits, and points the indices at the twins. All other uses keep the value that wraps.
//
//     %p: i32 = mul %id, %d          %p: i32 = mul %id, %d
//     %i: i64 = cast %p        =>    %i: i64 = mul (cast %id), (cast %d)
//
// A twin is made only where the ranges leave room for a wrap. It starts from loads, parameters,
// and the results of `as`, `%` and bit operations, which all keep their own meaning.
#include "compiler/analysis/ranges.h"
#include "compiler/check/checker.h"
#include "compiler/ir/loop.h"

// Each walk takes a wrap one step round a loop. After this many, all carried values are suspect.
#define PATIENT_WALKS 6

enum {
    IS_INDEX = 1 << 0, // the cast that `convert_index` made
    IS_WALL = 1 << 1,  // the result of an `as`
    MAY_WRAP = 1 << 2, // it may differ from its exact value
    IS_NEEDED = 1 << 3,
    IS_NEAR_INDEX = 1 << 4, // it is computed from a value that leads to an index
    IS_MIXED = 1 << 5,      // it is computed from a product with a hash's multiplier
};

// Hashes multiply by odd constants of this size and more, which no row is as long as.
#define LEAST_HASH_MULTIPLIER (1 << 20)

typedef struct {
    ir_kernel *kernel;
    const value_range *ranges; // NULL if they are not known
    int count;                 // of the values that the checker made, and of these tables
    uint8_t *marks;
    ir_value **twins;
    ir_value **pending;
    int pending_count;
    int walk;
    bool changed;
} widener;

static bool has_mark(const widener *w, const ir_value *value, unsigned mark)
{
    return value->id < w->count && (w->marks[value->id] & mark);
}

static value fail_overflow(checker *check, source_span span)
{
    fail(check, span, "this constant overflows `int`, and its exact value is needed");
    report_help(check->context, "if it is meant to wrap, as in a hash, write `(...) as int`");
    return POISON;
}

value exact_constant(checker *check, value number)
{
    if (number.kind != VALUE_CONSTANT || !(number.lost || number.overflow.start)) {
        return number;
    }
    if (number.overflow.start) {
        return fail_overflow(check, number.overflow);
    }
    value exact = cast_value(check, number, TILE_I64);
    exact.bits += exact.lost;
    exact.lost = 0;
    return exact;
}

bool keeps_exactness(ir_op op)
{
    return (op >= IR_ADD && op <= IR_MAX && op != IR_MOD && op != IR_REM) || op == IR_CDIV ||
           op == IR_QUOT || op == IR_SELECT || op == IR_MUL_SATURATE;
}

// The one operation of a built-in sum, product or extreme; else NULL.
static const ir_inst *plain_combiner(const ir_inst *inst)
{
    if ((inst->op != IR_REDUCE && inst->op != IR_SCAN) || inst->operand_count != 1) {
        return NULL;
    }
    const ir_region *region = inst->regions[0];
    const ir_inst *step = region->first;
    bool is_plain = keeps_exactness(step->op) && ir_has_flag(step, OP_COMMUTES) &&
                    step->operands[0] != step->operands[1] &&
                    region->last->operands[0]->inst == step;
    return is_plain ? step : NULL;
}

// Whether the instruction gives the exact result when it is given exact operands in 64 bits.
static bool can_widen(const widener *w, const ir_inst *inst)
{
    const ir_value *result = inst->results[0];
    if (inst->op == IR_CAST) {
        tile_dtype from = inst->operands[0]->type.element;
        return !has_mark(w, result, IS_WALL) && dtype_is_signed(from) &&
               dtype_bytes(from) <= dtype_bytes(result->type.element);
    }
    return keeps_exactness(inst->op) || (inst->op >= IR_BROADCAST && inst->op <= IR_TAKE) ||
           plain_combiner(inst);
}

// Whether the operand's value goes into the result, and does not only choose.
static bool is_data(const ir_inst *inst, int operand)
{
    return operand != (inst->op == IR_SELECT ? 0 : inst->op == IR_TAKE ? 1 : -1);
}

static bool overflows_by_itself(const widener *w, const ir_inst *inst)
{
    const ir_inst *step = plain_combiner(inst);
    ir_op op = step ? step->op : inst->op;
    tile_dtype type = inst->results[0]->type.element;
    bool negates = op == IR_NEG || op == IR_ABS;
    if (type == TILE_I64 || !(negates || op == IR_ADD || op == IR_SUB || op == IR_MUL)) {
        return false;
    }
    if (!w->ranges) {
        return true;
    }
    value_range first = w->ranges[inst->operands[0]->id];
    if (step) {
        wide_int count = ir_element_count(&inst->operands[0]->type);
        return op == IR_MUL || !range_fits(first.min * count, first.max * count, type);
    }
    return negates ? first.min == range_of_type(type).min
                   : !range_is_exact(op, first, w->ranges[inst->operands[1]->id], type);
}

static bool mixes(const ir_inst *inst)
{
    for (int i = 0; inst->op == IR_MUL && i < 2; i++) {
        scalar_bits bits = 0;
        if (ir_is_constant(inst->operands[i], &bits)) {
            int64_t factor = scalar_to_int(inst->operands[i]->type.element, bits);
            if (factor % 2 && (factor > LEAST_HASH_MULTIPLIER || factor < -LEAST_HASH_MULTIPLIER)) {
                return true;
            }
        }
    }
    return false;
}

// Then it is no bound: a hash means to wrap, even where it decides a mask.
static bool compares_hash(const widener *w, const ir_inst *inst)
{
    for (int i = 0; i < 2 && ir_has_flag(inst, OP_COMPARES); i++) {
        if (has_mark(w, inst->operands[i], IS_MIXED) &&
            !has_mark(w, inst->operands[i], IS_NEAR_INDEX)) {
            return true;
        }
    }
    return false;
}

// What flows into a result of an `if` or a loop, and so into the loop's parameter.
static ir_value *joined(const ir_inst *inst, int index, int way)
{
    if (inst->op == IR_IF || way == 0) {
        return inst->regions[way]->last->operands[index];
    }
    return loop_first(inst, index);
}

static void mark_join(widener *w, const ir_inst *inst, int index, unsigned mark)
{
    const ir_value *result = inst->results[index];
    bool is_loop = inst->op != IR_IF;
    bool holds = has_mark(w, joined(inst, index, 0), mark) ||
                 has_mark(w, joined(inst, index, 1), mark) ||
                 (is_loop && w->walk == PATIENT_WALKS && mark == MAY_WRAP &&
                  dtype_is_signed(result->type.element));
    if (holds && !has_mark(w, result, mark)) {
        w->marks[result->id] |= mark;
        w->marks[is_loop ? loop_param(inst, index)->id : result->id] |= mark;
        w->changed |= is_loop;
    }
}

// Takes a mark forwards, from operands to results.
static void spread_mark(widener *w, const ir_region *region, unsigned mark)
{
    IR_FOR_EACH (inst, region) {
        if (ir_has_flag(inst, OP_CONTROL)) {
            for (int i = 0; i < 2 && inst->regions[i]; i++) {
                spread_mark(w, inst->regions[i], mark);
            }
            for (int i = 0; i < inst->result_count; i++) {
                mark_join(w, inst, i, mark);
            }
        } else if (inst->result_count == 1 && dtype_is_signed(inst->results[0]->type.element) &&
                   !has_mark(w, inst->results[0], IS_INDEX) && can_widen(w, inst)) {
            bool holds = (mark == MAY_WRAP && overflows_by_itself(w, inst)) ||
                         (mark == IS_MIXED && mixes(inst));
            for (int i = 0; i < inst->operand_count; i++) {
                holds |= is_data(inst, i) && has_mark(w, inst->operands[i], mark);
            }
            w->marks[inst->results[0]->id] |= holds ? mark : 0;
        }
    }
}

static void need(widener *w, ir_value *value)
{
    bool matters = dtype_is_signed(value->type.element) || value->type.element == TILE_BOOL;
    if (matters && !has_mark(w, value, IS_NEEDED)) {
        w->marks[value->id] |= IS_NEEDED | (has_mark(w, value, MAY_WRAP) ? IS_NEAR_INDEX : 0);
        w->pending[w->pending_count++] = value;
    }
}

static void need_operands(widener *w, const ir_inst *inst)
{
    for (int i = 0; i < inst->operand_count; i++) {
        need(w, inst->operands[i]);
    }
}

// A needed `bool` is a mask or a choice between indices, and its order comparisons are bounds.
static bool passes_on_bounds(const ir_inst *inst)
{
    return inst->op == IR_LT || inst->op == IR_LE || (inst->op >= IR_AND && inst->op <= IR_NOT) ||
           inst->op == IR_SELECT || ir_is_shaping(inst);
}

static void need_sources(widener *w, const ir_value *value)
{
    const ir_inst *inst = value->inst ? value->inst : value->region->owner;
    if (ir_has_flag(inst, OP_CONTROL)) {
        int index = value->inst ? value->index : loop_index_of(value);
        if (index >= 0) {
            need(w, inst->results[index]);
            need(w, joined(inst, index, 0));
            need(w, joined(inst, index, 1));
        }
    } else if (value->type.element == TILE_BOOL ? passes_on_bounds(inst) && !compares_hash(w, inst)
                                                : can_widen(w, inst)) {
        need_operands(w, inst);
    }
}

static void drain(widener *w)
{
    while (w->pending_count) {
        need_sources(w, w->pending[--w->pending_count]);
    }
}

static void need_indices(widener *w, const ir_region *region)
{
    IR_WALK (inst, region) {
        if (inst->result_count && has_mark(w, inst->results[0], IS_INDEX)) {
            need_operands(w, inst);
        } else if (inst->access) {
            need(w, ir_access_mask(inst));
        }
    }
    drain(w);
}

static bool is_position(const widener *w, const ir_value *value)
{
    if (has_mark(w, value, IS_NEAR_INDEX) || value->type.element == TILE_I64) {
        return true;
    }
    while (!has_mark(w, value, IS_NEEDED) && ir_is_shaping(value->inst)) {
        value = value->inst->operands[0];
    }
    scalar_bits bits = 0;
    return has_mark(w, value, IS_NEEDED) && dtype_is_signed(value->type.element) &&
           !ir_is_constant(value, &bits);
}

// What is compared with an index, or with any `int`, is a bound: `if at < h * w { x[at] = 0; }`.
static void need_guards(widener *w, const ir_region *region)
{
    spread_mark(w, region, IS_NEAR_INDEX);
    IR_WALK (inst, region) {
        bool may_wrap =
            ir_has_flag(inst, OP_COMPARES) &&
            (has_mark(w, inst->operands[0], MAY_WRAP) || has_mark(w, inst->operands[1], MAY_WRAP));
        if (may_wrap && !compares_hash(w, inst) &&
            (is_position(w, inst->operands[0]) || is_position(w, inst->operands[1]))) {
            w->marks[inst->results[0]->id] |= IS_NEAR_INDEX;
            need_operands(w, inst);
        }
    }
    drain(w);
}

static bool wants_twin(const widener *w, const ir_value *value)
{
    return has_mark(w, value, IS_NEEDED) && has_mark(w, value, MAY_WRAP);
}

static ir_value *exact(const widener *w, ir_value *value, ir_inst *user)
{
    ir_builder builder = ir_builder_before(w->kernel, user);
    return wants_twin(w, value) ? w->twins[value->id] : ir_build_cast(&builder, value, TILE_I64);
}

static ir_type wide_type(const ir_value *value)
{
    return ir_with_element(value->type, TILE_I64);
}

static void add_combiner(widener *w, ir_inst *twin, ir_op op)
{
    ir_builder inside = {w->kernel, ir_add_region(w->kernel, twin), NULL, twin->span};
    ir_value *first = ir_add_param(w->kernel, inside.region, ir_scalar_type(TILE_I64));
    ir_value *second = ir_add_param(w->kernel, inside.region, ir_scalar_type(TILE_I64));
    ir_value *result = ir_build_binary(&inside, op, first, second);
    ir_build(&inside, IR_YIELD, &result, 1);
}

static ir_value *build_twin(widener *w, ir_inst *inst)
{
    if (inst->op == IR_CAST) {
        return exact(w, inst->operands[0], inst);
    }
    ir_inst *twin = arena_copy(&w->kernel->context->memory, inst, 1, sizeof *inst);
    twin->operand_count = twin->result_count = 0;
    twin->regions[0] = NULL;
    for (int i = 0; i < inst->operand_count; i++) {
        ir_value *operand = inst->operands[i];
        ir_add_operand(w->kernel, twin, is_data(inst, i) ? exact(w, operand, inst) : operand);
    }
    if (inst->regions[0]) {
        add_combiner(w, twin, plain_combiner(inst)->op);
    }
    ir_builder builder = ir_builder_before(w->kernel, inst);
    ir_insert(&builder, twin);
    return ir_add_result(w->kernel, twin, wide_type(inst->results[0]));
}

static void widen_region(widener *w, const ir_region *region);

// Adds a result, and for a loop a carried value, for each one that wants a twin.
static void widen_control(widener *w, ir_inst *inst)
{
    int count = inst->result_count;
    int first_operand = inst->operand_count - count;
    ir_region *body = inst->regions[0];
    int first_param = body->param_count - count;
    for (int i = 0; i < count && inst->op != IR_IF; i++) {
        const ir_value *param = body->params[first_param + i];
        if (wants_twin(w, inst->results[i])) {
            ir_add_operand(w->kernel, inst, exact(w, inst->operands[first_operand + i], inst));
            w->twins[param->id] = ir_add_param(w->kernel, body, wide_type(param));
        }
    }
    for (int way = 0; way < 2 && inst->regions[way]; way++) {
        widen_region(w, inst->regions[way]);
        ir_inst *yield = inst->regions[way]->last;
        ir_value *repeats = inst->op == IR_LOOP ? yield->operands[--yield->operand_count] : NULL;
        for (int i = 0; i < count; i++) {
            if (wants_twin(w, inst->results[i])) {
                ir_add_operand(w->kernel, yield, exact(w, yield->operands[i], yield));
            }
        }
        if (repeats) {
            ir_add_operand(w->kernel, yield, repeats);
        }
    }
    for (int i = 0; i < count; i++) {
        const ir_value *result = inst->results[i];
        if (wants_twin(w, result)) {
            w->twins[result->id] = ir_add_result(w->kernel, inst, wide_type(result));
        }
    }
}

static bool takes_twins(const widener *w, const ir_inst *inst)
{
    const ir_value *result = inst->results[0];
    bool is_bound = (inst->op == IR_LT || inst->op == IR_LE) && has_mark(w, result, IS_NEEDED) &&
                    !compares_hash(w, inst);
    bool is_guard = ir_has_flag(inst, OP_COMPARES) && has_mark(w, result, IS_NEAR_INDEX);
    return (is_bound || is_guard || has_mark(w, result, IS_INDEX)) &&
           (wants_twin(w, inst->operands[0]) ||
            wants_twin(w, inst->operands[inst->operand_count - 1]));
}

static void widen_region(widener *w, const ir_region *region)
{
    IR_FOR_EACH (inst, region) {
        if (ir_has_flag(inst, OP_CONTROL)) {
            widen_control(w, inst);
        } else if (inst->result_count == 1 && takes_twins(w, inst)) {
            for (int i = 0; i < inst->operand_count; i++) {
                inst->operands[i] = exact(w, inst->operands[i], inst);
            }
        } else if (inst->result_count == 1 && wants_twin(w, inst->results[0]) &&
                   !w->twins[inst->results[0]->id]) {
            w->twins[inst->results[0]->id] = build_twin(w, inst);
        }
    }
}

static widener start(checker *check)
{
    const index_notes *notes = &check->index_notes;
    int count = check->kernel->value_count;
    widener w = {check->kernel, .count = count, .marks = ARENA_NEW(check->memory, uint8_t, count)};
    w.twins = ARENA_NEW(check->memory, ir_value *, count);
    w.pending = ARENA_NEW(check->memory, ir_value *, count);
    for (int i = 0; i < notes->index_count; i++) {
        w.marks[notes->indices[i]->id] |= IS_INDEX;
    }
    for (int i = 0; i < notes->wall_count; i++) {
        w.marks[notes->walls[i]->id] |= IS_WALL;
    }
    for (int i = 0; i < notes->constant_count; i++) {
        w.marks[notes->constants[i].wrapped->id] |= MAY_WRAP;
        w.twins[notes->constants[i].wrapped->id] = notes->constants[i].exact;
    }
    return w;
}

static void refuse_overflows(checker *check, const widener *w)
{
    const index_notes *notes = &check->index_notes;
    for (int i = 0; i < notes->constant_count && !has_failed(check); i++) {
        const wrapped_constant *constant = &notes->constants[i];
        if (constant->overflow.start && has_mark(w, constant->wrapped, IS_NEEDED)) {
            fail_overflow(check, constant->overflow);
        }
    }
}

static void find_wraps(widener *w, const ir_region *region)
{
    for (w->changed = true; w->changed; w->walk++) {
        w->changed = false;
        spread_mark(w, region, MAY_WRAP);
    }
    w->walk = 0;
}

void make_signature_exact(checker *check, const ir_region *clauses, const host_root *roots,
                          int count)
{
    widener w = start(check);
    const ir_region *regions[] = {check->kernel->body, clauses};
    for (int i = 0; i < 2; i++) {
        find_wraps(&w, regions[i]);
    }
    for (int i = 0; i < count; i++) {
        need(&w, roots[i].source);
    }
    for (int i = 0; i < 2; i++) {
        need_indices(&w, regions[i]);
    }
    need_guards(&w, clauses);
    refuse_overflows(check, &w);
    for (int i = 0; i < 2; i++) {
        widen_region(&w, regions[i]);
    }
}

static bool is_idle_cast(const ir_inst *inst)
{
    return inst && inst->op == IR_CAST && dtype_is_signed(inst->results[0]->type.element) &&
           inst->results[0]->type.element == inst->operands[0]->type.element;
}

// Those that served only to mark an index or an `as`.
static void remove_idle_casts(const ir_region *body)
{
    IR_WALK (inst, body) {
        for (int i = 0; i < inst->operand_count; i++) {
            if (is_idle_cast(inst->operands[i]->inst)) {
                inst->operands[i] = inst->operands[i]->inst->operands[0];
            }
        }
        if (is_idle_cast(inst)) {
            ir_remove(inst);
        }
    }
}

void make_indices_exact(checker *check)
{
    const ir_region *body = check->kernel->body;
    widener w = start(check);
    w.ranges = find_ranges(check->kernel);
    find_wraps(&w, body);
    // Twice, for a hash that a loop carries.
    spread_mark(&w, body, IS_MIXED);
    spread_mark(&w, body, IS_MIXED);
    need_indices(&w, body);
    need_guards(&w, body);
    refuse_overflows(check, &w);
    widen_region(&w, body);
    remove_idle_casts(body);
}
