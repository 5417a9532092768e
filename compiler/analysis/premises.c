// Builds steps, answers conditions, and keeps the views.
#include "compiler/analysis/premises.h"

#include <string.h>

// Of 8 bytes. The rest of a launch's parameters is left for tensor maps.
#define MOST_PARAMETER_WORDS 240

premises *premises_new(ir_kernel *kernel, const array_facts *arrays, const launch_numbers *launch)
{
    arena *memory = &kernel->context->memory;
    int count = kernel->signature->param_count;
    premises *given = ARENA_NEW(memory, premises, 1);
    *given = (premises){kernel, kernel->signature, launch,
                        .arrays = ARENA_NEW(memory, array_facts, count + MAX_VIEWS)};
    memcpy(given->arrays, arrays, (size_t)count * sizeof *arrays);
    return given;
}

void premises_follow(premises *given, ir_kernel *copy)
{
    given->kernel = copy;
    given->memos = NULL;
    given->memo_count = 0;
}

static bool is_same_step(const host_step *a, const host_step *b)
{
    return a->op == b->op && a->type == b->type && a->index == b->index && a->value == b->value &&
           memcmp(a->operands, b->operands, sizeof a->operands) == 0;
}

static int append_step(premises *given, host_step step)
{
    arena *memory = &given->kernel->context->memory;
    derivation *derived = &given->derived;
    int index = derived->step_count;
    if (index == MAX_DERIVED_STEPS) {
        return NO_STEP;
    }
    if (index == 0) {
        given->values = ARENA_NEW(memory, scalar_bits, MAX_DERIVED_STEPS);
        given->losses = ARENA_NEW(memory, uint8_t, MAX_DERIVED_STEPS);
    }
    ARENA_PUSH(memory, derived->steps, derived->step_count, step);
    if (given->launch || step.op == HOST_CONSTANT) {
        host_evaluate_step(derived->steps, index, given->launch, given->values, given->losses);
    }
    return index;
}

int step_add(premises *given, host_step step)
{
    for (int i = 0; i < host_op_table[step.op].operand_count; i++) {
        if (step.operands[i] == NO_STEP) {
            return NO_STEP;
        }
    }
    for (int i = 0; i < given->derived.step_count; i++) {
        if (is_same_step(&given->derived.steps[i], &step)) {
            return i;
        }
    }
    return append_step(given, step);
}

static int step_constant(premises *given, tile_dtype type, int64_t number)
{
    return step_add(given, (host_step){HOST_CONSTANT, type, .value = (scalar_bits)number});
}

int step_int(premises *given, int64_t number)
{
    return step_constant(given, TILE_I64, number);
}

int step_true(premises *given)
{
    return step_constant(given, TILE_BOOL, true);
}

int step_stride(premises *given, int param, int axis)
{
    return step_add(given,
                    (host_step){HOST_STRIDE, TILE_I64, .index = param * TILE_MAX_RANK + axis});
}

bool step_is_constant(const premises *given, int step, int64_t *number)
{
    const host_step *known = step == NO_STEP ? NULL : &given->derived.steps[step];
    if (!known || known->op != HOST_CONSTANT ||
        scalar_to_wide(known->type, known->value) > INT64_MAX) {
        return false;
    }
    *number = (int64_t)scalar_to_wide(known->type, known->value);
    return true;
}

int step_to_int(premises *given, int operand)
{
    int64_t number = 0;
    if (operand == NO_STEP || given->derived.steps[operand].type == TILE_I64) {
        return operand;
    }
    return step_is_constant(given, operand, &number)
               ? step_int(given, number)
               : step_add(given, (host_step){HOST_CAST, TILE_I64, .operands = {operand}});
}

// Whether `x op constant` is `x`.
static bool is_neutral(host_op op, tile_dtype type, int64_t constant)
{
    if (op == HOST_MUL || op == HOST_DIV || op == HOST_CDIV) {
        return constant == 1;
    }
    if (op == HOST_AND) {
        return constant == (type == TILE_BOOL ? 1 : -1);
    }
    return (op == HOST_ADD || op == HOST_SUB || op == HOST_OR) && constant == 0;
}

// (x + a) + b, as x + (a + b); or NO_STEP.
static int add_to_sum(premises *given, int left, int64_t right)
{
    host_step sum = given->derived.steps[left];
    int64_t inner = 0;
    if (sum.op != HOST_ADD || sum.type != TILE_I64 ||
        !step_is_constant(given, sum.operands[1], &inner) ||
        __builtin_add_overflow(inner, right, &inner)) {
        return NO_STEP;
    }
    return step_with_int(given, HOST_ADD, sum.operands[0], inner);
}

// Each launch pays for each step, so the plainest are folded. NO_STEP if this is none of those.
static int fold_with_constant(premises *given, host_op op, tile_dtype type, int left, int64_t right)
{
    if (is_neutral(op, type, right)) {
        return left;
    }
    if (right == 0 && (op == HOST_MUL || op == HOST_AND)) {
        return step_constant(given, type, 0);
    }
    return op == HOST_ADD ? add_to_sum(given, left, right) : NO_STEP;
}

int step_binary(premises *given, host_op op, int left, int right)
{
    if (left == NO_STEP || right == NO_STEP) {
        return NO_STEP;
    }
    tile_dtype type = op >= HOST_EQ ? TILE_BOOL : given->derived.steps[left].type;
    int64_t a = 0;
    int64_t b = 0;
    bool knows_left = step_is_constant(given, left, &a);
    bool knows_right = step_is_constant(given, right, &b);
    wide_int result = 0;
    if (knows_left && knows_right && arithmetic_exact(op, a, b, &result) &&
        range_fits(result, result, type)) {
        return step_constant(given, type, (int64_t)result);
    }
    if (knows_left && !knows_right &&
        (op == HOST_ADD || op == HOST_MUL || op == HOST_AND || op == HOST_OR)) {
        return step_binary(given, op, right, left);
    }
    if (left == right && (op == HOST_AND || op == HOST_OR || op == HOST_MIN || op == HOST_MAX)) {
        return left;
    }
    int folded = knows_right ? fold_with_constant(given, op, type, left, b) : NO_STEP;
    return folded != NO_STEP ? folded
                             : step_add(given, (host_step){op, type, .operands = {left, right}});
}

int step_with_int(premises *given, host_op op, int left, int64_t right)
{
    return step_binary(given, op, left, step_int(given, right));
}

int step_and_ordered(premises *given, int earlier, int low, int high)
{
    return step_binary(given, HOST_AND, earlier, step_binary(given, HOST_LE, low, high));
}

bool premise_holds(premises *given, int condition)
{
    int64_t truth = 0;
    if (condition == NO_STEP || step_is_constant(given, condition, &truth)) {
        return truth;
    }
    derivation *derived = &given->derived;
    for (int i = 0; i < derived->condition_count; i++) {
        if (derived->conditions[i].step == condition) {
            return derived->conditions[i].holds;
        }
    }
    launch_condition asked = {
        condition, !given->launch || (given->values[condition] && !given->losses[condition])};
    ARENA_PUSH(&given->kernel->context->memory, derived->conditions, derived->condition_count,
               asked);
    return asked.holds;
}

bool premise_is_multiple(premises *given, int step, int factor)
{
    int low_bits = step_with_int(given, HOST_AND, step, factor - 1);
    return premise_holds(given, step_with_int(given, HOST_EQ, low_bits, 0));
}

static int count_words(const kernel_signature *signature)
{
    int words = signature->extent_count;
    for (int i = 0; i < signature->param_count; i++) {
        words += 1 + signature->params[i].rank;
    }
    return words;
}

static void *extended(arena *memory, const void *items, int count, int more, size_t size)
{
    void *copy = arena_alloc(memory, (size_t)count + (size_t)more, size);
    return count ? memcpy(copy, items, (size_t)count * size) : copy;
}

// A copy of the signature, with the view as its last parameter and a new extent for each axis.
static kernel_signature *with_view(premises *given, const view_recipe *view)
{
    arena *memory = &given->kernel->context->memory;
    kernel_signature *own = arena_copy(memory, given->kernel->signature, 1, sizeof *own);
    own->params = extended(memory, own->params, own->param_count, 1, sizeof *own->params);
    own->steps = extended(memory, own->steps, own->step_count, view->rank, sizeof *own->steps);
    own->extent_names = (const char **)extended(memory, (void *)own->extent_names,
                                                own->extent_count, view->rank, sizeof(char *));
    const signature_param *parent = &own->params[view->parent];
    signature_param *param = &own->params[own->param_count++];
    *param = (signature_param){
        .name = arena_printf(memory, "%s_view%d", parent->name, given->derived.view_count),
        .kind = parent->kind == PARAM_INPUT ? PARAM_INPUT : PARAM_MUT,
        .type = parent->type,
        .rank = view->rank,
        .is_view = true,
        .parent = view->parent};
    for (int axis = 0; axis < view->rank; axis++) {
        host_step extent = given->derived.steps[view->extents[axis]];
        if (extent.op != HOST_CONSTANT) {
            extent = (host_step){HOST_EXTENT, TILE_I64, .index = own->extent_count};
        }
        own->extent_names[own->extent_count++] = param->extent_texts[axis] = "_";
        param->extents[axis] = own->step_count;
        own->steps[own->step_count++] = extent;
    }
    return own;
}

int premise_add_view(premises *given, const view_recipe *view, array_facts facts)
{
    derivation *derived = &given->derived;
    int first = given->declared->param_count;
    for (int i = 0; i < derived->view_count; i++) {
        if (memcmp(&derived->views[i], view, sizeof *view) == 0) {
            return first + i;
        }
    }
    if (derived->view_count == MAX_VIEWS ||
        count_words(given->kernel->signature) + 1 + 2 * view->rank > MOST_PARAMETER_WORDS) {
        return -1;
    }
    given->kernel->signature = with_view(given, view);
    given->arrays[first + derived->view_count] = facts;
    ARENA_PUSH(&given->kernel->context->memory, derived->views, derived->view_count, *view);
    return first + derived->view_count - 1;
}

int keep_step(const premises *given, derivation *kept, int *copies, int index)
{
    if (!copies[index]) {
        host_step step = given->derived.steps[index];
        for (int i = 0; i < host_op_table[step.op].operand_count; i++) {
            step.operands[i] = keep_step(given, kept, copies, step.operands[i]);
        }
        ARENA_PUSH(&given->kernel->context->memory, kept->steps, kept->step_count, step);
        copies[index] = kept->step_count;
    }
    return copies[index] - 1;
}

// What must hold is kept as its parts, which many conditions share.
static void keep_condition(const premises *given, derivation *kept, int *copies, bool *is_kept,
                           launch_condition condition)
{
    const host_step *step = &given->derived.steps[condition.step];
    if (is_kept[condition.step]) {
        return;
    }
    is_kept[condition.step] = true;
    if (condition.holds && step->op == HOST_AND) {
        for (int i = 0; i < 2; i++) {
            keep_condition(given, kept, copies, is_kept,
                           (launch_condition){step->operands[i], true});
        }
        return;
    }
    condition.step = keep_step(given, kept, copies, condition.step);
    ARENA_PUSH(&given->kernel->context->memory, kept->conditions, kept->condition_count, condition);
}

derivation premises_finish(const premises *given, array_facts *relied)
{
    arena *memory = &given->kernel->context->memory;
    const derivation *all = &given->derived;
    int *copies = ARENA_NEW(memory, int, all->step_count);
    derivation kept = {0};
    for (int i = 0; i < all->view_count; i++) {
        view_recipe view = all->views[i];
        relied[view.parent].has_unit_axis = given->arrays[view.parent].has_unit_axis;
        relied[view.parent].unit_axis = given->arrays[view.parent].unit_axis;
        relied[view.parent].aligned |= relied[given->declared->param_count + i].aligned;
        view.offset = keep_step(given, &kept, copies, view.offset);
        for (int axis = 0; axis < view.rank; axis++) {
            view.extents[axis] = keep_step(given, &kept, copies, view.extents[axis]);
            view.strides[axis] = keep_step(given, &kept, copies, view.strides[axis]);
        }
        ARENA_PUSH(memory, kept.views, kept.view_count, view);
    }
    // These come last, so that laying out the views need not evaluate them again.
    bool *is_kept = ARENA_NEW(memory, bool, all->step_count);
    for (int i = 0; i < all->condition_count; i++) {
        keep_condition(given, &kept, copies, is_kept, all->conditions[i]);
    }
    return kept;
}
