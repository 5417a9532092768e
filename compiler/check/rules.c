// A *rule* is a compile-time parameter's value that follows from a launch: `<W = next_pow2(N)>`.
//
// It is checked like an extent, and becomes steps for the launcher. A signature whose rules have no
// *outcomes* yet serves only to compute them. One that has them requires that they hold.
#include "compiler/check/checker.h"

#include <string.h>

// What a rule reads while a kernel is checked for no launch in particular.
#define SAMPLE_NUMBER 128

static value read_input(checker *check, ir_op op, int index, tile_dtype type)
{
    if (check->rules == RULES_SAMPLED) {
        return convert_held(check, value_integer(dtype_bytes(type) > 1 ? SAMPLE_NUMBER : 1), type);
    }
    return emit_leaf(check, op, index, type);
}

// The run-time extent or scalar parameter of this name, or absent.
static value find_input(checker *check, const symbol *name)
{
    const kernel_outline *kernel = check->outline;
    for (int i = 0; i < kernel->extent_count; i++) {
        if (symbol_is(name, kernel->extent_names[i])) {
            return read_input(check, IR_EXTENT, i, TILE_I64);
        }
    }
    int index = 0;
    for (const ast_node *param = kernel->item->params; param; param = param->next, index++) {
        tile_dtype type = TILE_I64;
        if (param->name == name && !param->second) {
            bool has_type = expect_type(check, evaluate(check, param->first), &type);
            return has_type ? read_input(check, IR_PARAM, index, type) : POISON;
        }
    }
    return (value){.kind = VALUE_ABSENT};
}

static void declare_input(checker *check, const ast_node *node)
{
    bool is_shared = is_global(check, node->name);
    // A parameter may have the name of a type or a function, which a rule then cannot read.
    if (is_shared && !is_constant_number(look_up(check, node))) {
        return;
    }
    value input = find_input(check, node->name);
    if (input.kind != VALUE_ABSENT && is_shared) {
        input = fail(check, node->span, "`%s` is both a constant and a run-time name of the kernel",
                     node->name->text);
        report_help(check->context, "rename one of them");
    }
    if (input.kind != VALUE_ABSENT) {
        variable_declare(check, node->name, node->span, input);
    }
}

// The signature is declared only once the compile-time parameters are.
static void declare_inputs(checker *check, const ast_node *list)
{
    for (const ast_node *node = list; node; node = node->next) {
        if (node->kind == AST_NAME && variable_find(check, node->name) < 0) {
            declare_input(check, node);
        } else if (ast_has_children(node)) {
            declare_inputs(check, node->kind == AST_CALL ? NULL : node->first);
            declare_inputs(check, node->second);
        }
    }
}

value evaluate_rule(checker *check, const ast_node *node)
{
    int variable_count = check->variable_count;
    // Without outcomes, the arrays' extents are made of the rules themselves.
    ir_region *outer =
        region_enter(check, check->rules == RULES_OPEN ? check->kernel->body : check->aside);
    check->on_host = true;
    declare_inputs(check, node);
    value result = evaluate(check, node);
    source_span span = result.span;
    if (result.kind == VALUE_TILE && is_scalar(result) && is_integer(result)) {
        result = convert_index(check, result);
    } else if (result.kind == VALUE_TILE && !(is_scalar(result) && is_bool(result))) {
        result = fail(check, span, "only an integer or a `bool` can follow from a launch, not %s",
                      phrase(check, result));
        report_help(check->context, "compute it in the kernel's body");
    }
    result.span = span;
    check->on_host = false;
    region_leave(check, outer);
    variables_drop(check, variable_count);
    return result;
}

void require_outcome(checker *check, value rule, value outcome, const char *text)
{
    ir_region *outer = region_enter(check, check->aside);
    value holds = apply_binary(check, IR_EQ, rule, adopt(check, outcome, rule.type));
    if (!is_poison(holds)) {
        pending_rule added = {check->signature->constant_count, text, rule, holds};
        ARENA_PUSH(check->memory, check->pending_rules, check->pending_rule_count, added);
    }
    region_leave(check, outer);
}

// The launcher passes it as one more extent.
static value check_multiprocessors(checker *check, const call *site)
{
    kernel_signature *signature = check->signature;
    if (!check->on_host) {
        fail(check, site->span, "`num_multiprocessors()` is only for a kernel's signature");
        report_help(check->context, "the body has `num_blocks(axis)`, or can take it as a "
                                    "compile-time parameter: `<P = num_multiprocessors()>`");
        return POISON;
    }
    int index = 0;
    while (index < signature->extent_count &&
           strcmp(signature->extent_names[index], MULTIPROCESSORS_EXTENT) != 0) {
        index++;
    }
    if (index == signature->extent_count) {
        ARENA_PUSH(check->memory, signature->extent_names, signature->extent_count,
                   MULTIPROCESSORS_EXTENT);
    }
    return read_input(check, IR_EXTENT, index, TILE_I64);
}

const builtin rule_builtins[] = {
    {"num_multiprocessors", check_multiprocessors, {NULL}, 0},
    {0},
};
