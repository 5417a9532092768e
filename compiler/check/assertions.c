// Gives each assertion the values that it compares, for its report. This reads the finished IR, so
// it also finds a comparison that was bound to a name or made in a function, and one that has been
// made exact shows the exact numbers.
#include "compiler/check/checker.h"

#include <string.h>

#define DEEPEST_CONDITION 8

// The shaping instructions between a value and the condition, innermost first.
typedef struct shaping {
    const ir_inst *inst;
    const struct shaping *outer;
} shaping;

typedef struct {
    checker *check;
    ir_inst *assertion;
    text_buffer form;
    int room; // for more values
} explainer;

static void add_value(explainer *out, ir_value *shown, const shaping *around)
{
    ir_value *source = shown;
    while (ir_is_shaping(source->inst)) {
        source = source->inst->operands[0];
    }
    shown = source->type.rank ? shown : source;
    for (; around && source->type.rank; around = around->outer) {
        ir_type type = ir_with_element(around->inst->results[0]->type, shown->type.element);
        shown = ir_build_unary(&out->check->builder, around->inst->op, type, shown);
        shown->inst->order = around->inst->order;
    }
    ir_add_operand(out->check->kernel, out->assertion, shown);
    text_printf(&out->form, "{%s}", dtype_name(shown->type.element));
    out->room--;
}

static void add_comparison(explainer *out, const ir_inst *inst, const shaping *around)
{
    static const char *const signs[][2] = {{"==", "=="}, {"!=", "!="}, {"<", ">"}, {"<=", ">="}};
    // The IR has no `>`, but its place is still that of the operator.
    bool is_swapped = (inst->op == IR_LT || inst->op == IR_LE) && inst->span.start &&
                      *source_excerpt(out->check->context, inst->span) == '>';
    add_value(out, inst->operands[is_swapped], around);
    text_printf(&out->form, " %s ", signs[inst->op - IR_EQ][is_swapped]);
    add_value(out, inst->operands[!is_swapped], around);
}

// `outer` is the operation whose operand the condition is.
static void add_condition(explainer *out, ir_value *condition, const shaping *around, ir_op outer,
                          int depth)
{
    const ir_inst *inst = depth < DEEPEST_CONDITION ? condition->inst : NULL;
    ir_op op = inst ? inst->op : IR_YIELD;
    bool is_compared = inst && ir_has_flag(inst, OP_COMPARES);
    bool is_logic = op == IR_AND || op == IR_OR;
    bool is_enclosed = (outer == IR_NOT && (is_compared || is_logic)) ||
                       (is_logic && outer != IR_ASSERT && outer != op);
    text_printf(&out->form, "%s", is_enclosed ? "(" : "");
    if (out->room < 2) {
        text_printf(&out->form, "...");
    } else if (ir_is_shaping(inst)) {
        add_condition(out, inst->operands[0], &(shaping){inst, around}, outer, depth + 1);
    } else if (is_compared) {
        add_comparison(out, inst, around);
    } else if (is_logic) {
        add_condition(out, inst->operands[0], around, op, depth + 1);
        text_printf(&out->form, op == IR_AND ? " && " : " || ");
        add_condition(out, inst->operands[1], around, op, depth + 1);
    } else if (op == IR_NOT) {
        text_printf(&out->form, "!");
        add_condition(out, inst->operands[0], around, op, depth + 1);
    } else {
        add_value(out, condition, around);
    }
    text_printf(&out->form, "%s", is_enclosed ? ")" : "");
}

// The tile that an AND or an OR has reduced to `result`, or NULL.
static ir_value *find_reduced(const ir_value *result, ir_op op)
{
    const ir_inst *reshape = ir_match(result, IR_RESHAPE);
    const ir_inst *reduce = ir_match(reshape ? reshape->operands[0] : result, IR_REDUCE);
    const ir_region *step = reduce && reduce->operand_count == 1 ? reduce->regions[0] : NULL;
    bool is_plain = step && step->first->op == op && step->first->next == step->last &&
                    step->first->operands[0] != step->first->operands[1] &&
                    step->last->operands[0] == step->first->results[0];
    return is_plain ? reduce->operands[0] : NULL;
}

// `all(t)` and `!any(t)` say no more than an assertion of each element does.
static ir_value *for_each_element(checker *check, ir_value *condition)
{
    ir_value *every = find_reduced(condition, IR_AND);
    const ir_inst *negation = ir_match(condition, IR_NOT);
    ir_value *some = negation ? find_reduced(negation->operands[0], IR_OR) : NULL;
    if (some) {
        return ir_build_unary(&check->builder, IR_NOT, some->type, some);
    }
    return every ? every : condition;
}

static const char *add_operands(checker *check, ir_inst *assertion)
{
    ir_value *condition = assertion->operands[0] = for_each_element(check, assertion->operands[0]);
    const ir_type *type = &condition->type;
    explainer out = {check, assertion, {.memory = check->memory}, MAX_SHOWN - type->rank};
    add_condition(&out, condition, NULL, IR_ASSERT, 0);
    if (!strcmp(text_string(&out.form), "{bool}")) {
        assertion->operand_count = 1;
        out.form = (text_buffer){.memory = check->memory};
    }
    for (int axis = 0; axis < type->rank; axis++) {
        text_printf(&out.form, "%s%s", out.form.length ? ", " : "", axis ? "" : "at element [");
        ir_value *numbers = emit_arange(check, TILE_I32, type, axis);
        add_value(&out, ir_build_broadcast(&check->builder, numbers, type), NULL);
    }
    text_printf(&out.form, "%s", type->rank ? "]" : "");
    return out.form.length ? text_string(&out.form) : NULL;
}

static bool is_same_site(const signature_assert *a, const signature_assert *b)
{
    return a->file == b->file && a->line == b->line && a->text == b->text &&
           (a->form && b->form ? !strcmp(a->form, b->form) : a->form == b->form);
}

static void explain(checker *check, ir_inst *assertion, signature_assert site, int depth);

static void assert_before(checker *check, ir_inst *next, ir_value *condition, const ir_inst *model,
                          signature_assert site, int depth)
{
    ir_builder at = {check->kernel, next->parent, next, model->span};
    explain(check, ir_build(&at, IR_ASSERT, &condition, 1), site, depth + 1);
}

// An `&&` or `||` that reads memory is a branch, outside of which its values do not exist.
static bool move_into_branch(checker *check, ir_inst *assertion, signature_assert site, int depth)
{
    const ir_value *condition = assertion->operands[0];
    ir_inst *choice = ir_match(condition, IR_IF);
    for (int side = 0; side < 2 && choice && choice == assertion->previous; side++) {
        scalar_bits bits = 0;
        bool is_or = side == 1;
        if (!ir_is_constant(choice->regions[!side]->last->operands[condition->index], &bits) ||
            bits != is_or) {
            continue;
        }
        if (!is_or) {
            assert_before(check, choice, choice->operands[0], assertion, site, depth);
        }
        ir_inst *yield = choice->regions[side]->last;
        assert_before(check, yield, yield->operands[condition->index], assertion, site, depth);
        ir_remove(assertion);
        return true;
    }
    return false;
}

static void explain(checker *check, ir_inst *assertion, signature_assert site, int depth)
{
    kernel_signature *signature = check->signature;
    if (depth < DEEPEST_CONDITION && move_into_branch(check, assertion, site, depth)) {
        return;
    }
    check->builder = ir_builder_before(check->kernel, assertion);
    site.form = add_operands(check, assertion);
    int count = signature->assert_count;
    if (!count || !is_same_site(&signature->asserts[count - 1], &site)) {
        ARENA_PUSH(check->memory, signature->asserts, signature->assert_count, site);
    }
    assertion->index = signature->assert_count - 1;
}

void explain_assertions(checker *check)
{
    const signature_assert *sites = check->signature->asserts;
    check->signature->asserts = NULL;
    check->signature->assert_count = 0;
    ir_region *body = check->kernel->body;
    for (ir_inst *inst = sites ? body->first : NULL, *next = NULL; inst; inst = next) {
        next = ir_walk_next(inst, body);
        if (inst->op == IR_ASSERT) {
            explain(check, inst, sites[inst->index], 0);
        }
    }
}
