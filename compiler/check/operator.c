// Unary and binary operators, and the fusing of products and dots into sums.
#include "compiler/check/checker.h"

#include <string.h>

// A value, or a product of floats that is not yet made because a sum may fuse it.
typedef struct {
    value factors[2]; // the first is the value, if it is no product
    bool is_product;
    source_span span, operator_span;
} term;

static const ir_op binary_ops[] = {
    [OPERATOR_ADD] = IR_ADD,         [OPERATOR_SUBTRACT] = IR_SUB,  [OPERATOR_MULTIPLY] = IR_MUL,
    [OPERATOR_DIVIDE] = IR_DIV,      [OPERATOR_REMAINDER] = IR_MOD, [OPERATOR_SHIFT_LEFT] = IR_SHL,
    [OPERATOR_SHIFT_RIGHT] = IR_SHR, [OPERATOR_BIT_AND] = IR_AND,   [OPERATOR_BIT_XOR] = IR_XOR,
    [OPERATOR_BIT_OR] = IR_OR,       [OPERATOR_EQUAL] = IR_EQ,      [OPERATOR_UNEQUAL] = IR_NE,
    [OPERATOR_LESS] = IR_LT,         [OPERATOR_AT_MOST] = IR_LE,    [OPERATOR_GREATER] = IR_LT,
    [OPERATOR_AT_LEAST] = IR_LE,
};

static void term_set(term *target, value content, source_span span)
{
    content.span = span;
    target->factors[0] = content;
    target->is_product = false;
    target->span = span;
}

static value term_finish(checker *check, term *pending)
{
    if (pending->is_product) {
        source_span outer = here(check);
        focus(check, pending->operator_span);
        term_set(pending, apply(check, IR_MUL, pending->factors, 2), pending->span);
        focus(check, outer);
    }
    return pending->factors[0];
}

value evaluate_unary(checker *check, const ast_node *node)
{
    value operand = evaluate(check, node->first);
    focus(check, node->span);
    if (node->op == OPERATOR_NOT && !is_bool(operand)) {
        fail_expected(check, operand, "a `bool` for `!`");
        report_help(check->context, "compare with `x == 0`, or flip the bits with `~x`");
        return POISON;
    }
    ir_op op = node->op == OPERATOR_NEGATE ? IR_NEG : IR_NOT;
    value result = elementwise(check, op, ast_operator_text(node->op), &operand, 1);
    result.quotient = operand.quotient;
    return result;
}

// Equality where a side is a type, `none`, a string, a function or a list.
static value compare_others(checker *check, value left, value right)
{
    if (is_constant_number(left) && is_constant_number(right)) {
        return elementwise(check, IR_EQ, "==", (value[]){left, right}, 2);
    }
    if (left.kind == VALUE_NONE || right.kind == VALUE_NONE) {
        return value_bool(left.kind == right.kind);
    }
    if (left.kind != right.kind || !is_compile_time(left) || !is_compile_time(right)) {
        return fail(check, here(check), "cannot compare %s with %s", phrase(check, left),
                    phrase(check, right));
    }
    if (left.kind == VALUE_STRING) {
        return value_bool(strcmp(left.text, right.text) == 0);
    }
    if (left.kind == VALUE_FUNCTION) {
        return value_bool(left.item == right.item && left.builtin == right.builtin);
    }
    if (left.kind == VALUE_TYPE) {
        return value_bool(left.type == right.type);
    }
    value equal = value_bool(left.count == right.count);
    for (int i = 0; i < left.count && !is_poison(equal) && equal.bits; i++) {
        equal = spend(check, 1) ? compare_others(check, left.items[i], right.items[i]) : POISON;
    }
    return equal;
}

static bool may_round(value dividend, value divisor)
{
    exact_int a = 0;
    exact_int b = 0;
    return !get_integer(dividend, &a) || !get_integer(divisor, &b) || (b != 0 && b != -1 && a % b);
}

static value plain_binary(checker *check, ast_operator op, value left, value right)
{
    if (is_poison(left) || is_poison(right)) {
        return POISON;
    }
    bool is_equality = op == OPERATOR_EQUAL || op == OPERATOR_UNEQUAL;
    if (is_equality && !(is_number(left) && is_number(right))) {
        value equal = compare_others(check, left, right);
        return op == OPERATOR_EQUAL ? equal : apply(check, IR_NOT, &equal, 1);
    }
    bool swaps = op == OPERATOR_GREATER || op == OPERATOR_AT_LEAST;
    value operands[] = {swaps ? right : left, swaps ? left : right};
    value result = elementwise(check, binary_ops[op], ast_operator_text(op), operands, 2);
    if (op == OPERATOR_DIVIDE && is_integer(result) && may_round(left, right)) {
        result.quotient = here(check);
    }
    return result;
}

static void multiply(checker *check, term *left, term *right, source_span span)
{
    value factors[] = {term_finish(check, left), term_finish(check, right)};
    bool is_sound = !is_poison(factors[0]) && !is_poison(factors[1]) &&
                    prepare_operands(check, IR_MUL, "*", factors, 2);
    ir_type shape = {.rank = 0};
    if (!is_sound || !broadcast_with(check, &shape, factors[0]) ||
        !broadcast_with(check, &shape, factors[1])) {
        term_set(left, POISON, span);
    } else if (is_float(factors[0]) && !is_untyped(factors[0]) && !check->on_host) {
        *left = (term){{factors[0], factors[1]}, true, span, here(check)};
    } else {
        term_set(left, elementwise(check, IR_MUL, "*", factors, 2), span);
    }
}

// Whether `product` has the type of its sum with `other`.
static bool can_fuse(const term *product, const term *other)
{
    value addend = other->factors[0];
    if (!product->is_product || !is_number(addend)) {
        return false;
    }
    tile_dtype type = product->factors[0].type;
    return promoted_type(product->factors[0], addend) == type &&
           !dtype_table[addend.type].storage_only;
}

static value fuse(checker *check, term *product, term *other, bool negates_product,
                  bool negates_other)
{
    value operands[] = {product->factors[0], product->factors[1], term_finish(check, other)};
    operands[2] = adopt(check, operands[2], operands[0].type);
    // Negating the scalar factor, if there is one, costs least.
    int factor = is_scalar(operands[1]) ? 1 : 0;
    if (negates_product) {
        operands[factor] = apply(check, IR_NEG, &operands[factor], 1);
    }
    if (negates_other) {
        operands[2] = apply(check, IR_NEG, &operands[2], 1);
    }
    return apply(check, IR_FMA, operands, 3);
}

static bool is_plain_dot(const checker *check, const term *operand, const ast_node *node)
{
    value content = operand->factors[0];
    return node->kind == AST_CALL && content.kind == VALUE_TILE && content.ir == check->plain_dot &&
           node->span.start == check->plain_dot_span.start;
}

// Whether the dot could accumulate onto the term.
static bool matches_dot(checker *check, const term *sum, value product)
{
    ir_type type = {.rank = 0};
    for (int i = 0; i <= sum->is_product; i++) {
        if (!is_number(sum->factors[i]) || is_untyped(sum->factors[i])) {
            return false;
        }
        broadcast_with(check, &type, sum->factors[i]);
    }
    type.element = sum->factors[0].type;
    return ir_same_type(&type, &product.ir->type);
}

static value add(checker *check, term *left, ast_operator op, term *right, const ast_node *node)
{
    bool subtracts = op == OPERATOR_SUBTRACT;
    if (!subtracts && is_plain_dot(check, right, node) &&
        matches_dot(check, left, right->factors[0])) {
        return accumulate_dot(check, term_finish(check, left), right->factors[0]);
    }
    if (can_fuse(left, right)) {
        return fuse(check, left, right, false, subtracts);
    }
    if (can_fuse(right, left)) {
        return fuse(check, right, left, subtracts, false);
    }
    value first = term_finish(check, left);
    return plain_binary(check, op, first, term_finish(check, right));
}

static void evaluate_term(checker *check, const ast_node *node, term *result);

// Replaces `left` with `left op node`.
static void extend(checker *check, term *left, ast_operator op, source_span operator_span,
                   const ast_node *node)
{
    source_span span = {left->span.start, node->span.end};
    if (op == OPERATOR_AND || op == OPERATOR_OR) {
        value first = term_finish(check, left);
        term_set(left, evaluate_logic(check, first, op, operator_span, node), span);
        return;
    }
    term right;
    evaluate_term(check, node, &right);
    focus(check, operator_span);
    if (op == OPERATOR_MULTIPLY) {
        multiply(check, left, &right, span);
    } else if (op == OPERATOR_ADD || op == OPERATOR_SUBTRACT) {
        term_set(left, add(check, left, op, &right, node), span);
    } else {
        value first = term_finish(check, left);
        term_set(left, plain_binary(check, op, first, term_finish(check, &right)), span);
    }
}

static void evaluate_term(checker *check, const ast_node *node, term *result)
{
    if (node->kind != AST_CHAIN || !descend(check, node->span)) {
        term_set(result, evaluate(check, node), node->span);
        return;
    }
    evaluate_term(check, node->first, result);
    for (const ast_node *link = node->second; link && !check->has_stopped; link = link->next) {
        extend(check, result, link->op, link->span, link->first);
    }
    if (check->has_stopped) {
        term_set(result, POISON, node->span);
    }
    ascend(check);
}

value evaluate_chain(checker *check, const ast_node *node)
{
    term result;
    evaluate_term(check, node, &result);
    return term_finish(check, &result);
}

value evaluate_update(checker *check, value left, ast_operator op, source_span span,
                      const ast_node *right)
{
    term result;
    term_set(&result, left, left.span);
    extend(check, &result, op, span, right);
    return term_finish(check, &result);
}
