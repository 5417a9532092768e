// The parser's actions: building nodes, and the rules of form that the grammar leaves open.
#include "lang/syntax.h"

static bool is_statement(const ast_node *node)
{
    return node->kind >= AST_BLOCK;
}

static void deepen(parser *state, ast_node *node, int depth)
{
    if (depth > node->depth) {
        node->depth = depth;
    }
    // A function's own body is a block, but not a nested one.
    if (node->depth > MAX_NESTING + (node->kind == AST_BLOCK)) {
        syntax_too_deep(state, node->span);
    }
}

static bool adds_a_level(const ast_node *node, const ast_node *child)
{
    switch (node->kind) {
    case AST_LIST:
    case AST_UNARY:
    case AST_CAST:
    case AST_CALL:
    case AST_SUBSCRIPT:
    case AST_BLOCK:
        return true;
    default:
        return node->kind == AST_IF && child->kind == AST_IF;
    }
}

ast_node *syntax_node(parser *state, ast_kind kind, source_span span, ast_node *first,
                      ast_node *second, ast_node *third)
{
    ast_node *node = ARENA_NEW(&state->context->memory, ast_node, 1);
    *node =
        (ast_node){.kind = kind, .span = span, .first = first, .second = second, .third = third};
    node->depth = kind == AST_BLOCK;
    const ast_node *lists[] = {first, second, third};
    for (int i = 0; i < 3; i++) {
        for (const ast_node *child = lists[i]; child; child = child->next) {
            if (is_statement(child) == is_statement(node)) {
                deepen(state, node, child->depth + adds_a_level(node, child));
            }
        }
    }
    return node;
}

ast_node *syntax_named(ast_node *name, ast_kind kind, ast_node *first)
{
    name->kind = kind;
    name->first = first;
    name->depth = first && !is_statement(name) ? first->depth : 0;
    return name;
}

ast_node *syntax_binary(parser *state, ast_node *left, ast_operator op, source_span op_span,
                        ast_node *right)
{
    ast_node *link = syntax_node(state, AST_LINK, op_span, right, NULL, NULL);
    link->op = op;
    ast_node *chain = left;
    if (left->kind == AST_CHAIN && !(left->flags & AST_IN_PARENTHESES)) {
        chain->third->next = link;
        deepen(state, chain, link->depth);
    } else {
        chain = syntax_node(state, AST_CHAIN, left->span, left, link, NULL);
    }
    chain->third = link;
    chain->span.end = right->span.end;
    return chain;
}

ast_node *syntax_parenthesise(parser *state, ast_node *inner, source_span span)
{
    inner->span = span;
    inner->flags |= AST_IN_PARENTHESES;
    deepen(state, inner, inner->depth + 1);
    return inner;
}

ast_node *syntax_assignment(parser *state, source_span span, ast_node *targets, ast_operator op,
                            ast_node *values)
{
    for (const ast_node *target = targets; target; target = target->next) {
        if (target->kind != AST_NAME && target->kind != AST_SUBSCRIPT) {
            syntax_error(state, target->span, "this cannot be assigned to",
                         "the left side is a `let mut` variable or an element of an array");
        }
    }
    ast_node *node = syntax_node(state, AST_ASSIGN, span, targets, values, NULL);
    node->op = op;
    return node;
}

ast_node *syntax_call_statement(parser *state, ast_node *expression)
{
    if (expression->kind != AST_CALL) {
        bool compares = expression->kind == AST_CHAIN && expression->third->op == OPERATOR_EQUAL;
        syntax_error(state, expression->span, "the value of this expression is not used",
                     compares ? "`==` compares; to assign, write `=`"
                              : "bind it with `let`, or hand it back with `return`");
    }
    return expression;
}

ast_node *syntax_for(parser *state, source_span span, ast_node *counter, ast_node *range,
                     ast_node *body)
{
    bool is_range = range->kind == AST_CALL && range->first->kind == AST_NAME &&
                    symbol_is(range->first->name, "range");
    if (!is_range) {
        syntax_error(state, range->span, "a `for` loop runs over `range(...)`",
                     "write `range(stop)`, `range(start, stop)` or `range(start, stop, step)`");
    }
    return syntax_node(state, AST_FOR, span, counter, range, body);
}

ast_item *syntax_item(parser *state, ast_item_kind kind, const ast_node *name, ast_node *body)
{
    arena *memory = &state->context->memory;
    ast_module *module = state->module;
    ast_item *item = ARENA_NEW(memory, ast_item, 1);
    *item = (ast_item){kind, name->name, name->span, module, .body = body};
    ARENA_PUSH(memory, module->items, module->item_count, item);
    return item;
}

// A broken statement is NULL.
ast_list syntax_append(ast_list list, ast_node *node)
{
    if (node) {
        *(list.last ? &list.last->next : &list.first) = node;
        list.last = node;
    }
    return list;
}

void syntax_expect_word(parser *state, const ast_node *name, const char *word, const char *other)
{
    if (symbol_is(name->name, word) || (other && symbol_is(name->name, other))) {
        return;
    }
    arena *memory = &state->context->memory;
    const char *choices = other ? arena_printf(memory, "%s` or `%s", word, other) : word;
    syntax_error(state, name->span,
                 arena_printf(memory, "expected `%s`, found `%s`", choices, name->name->text),
                 NULL);
}
