// The values of a kernel's compile-time parameters.
#include "compiler/check/checker.h"

#include <string.h>

static const char *find_last(const check_definition *definitions, int count, const char *name)
{
    for (int i = count - 1; i >= 0; i--) {
        if (!strcmp(definitions[i].name, name)) {
            return definitions[i].value;
        }
    }
    return NULL;
}

const char *find_definition(const check_options *options, const char *name)
{
    return find_last(options->definitions, options->definition_count, name);
}

// A type, a function, `none`, a `bool`, an untyped number, or a rule's run-time value.
static value as_parameter(checker *check, value given)
{
    exact_int integer = 0;
    given = exact_constant(check, given);
    value result = given;
    if (get_integer(given, &integer)) {
        result = value_integer(integer);
    } else if (given.kind == VALUE_CONSTANT && is_float(given)) {
        result = value_real(scalar_to_double(given.type, given.bits));
    } else if (given.kind != VALUE_TYPE && given.kind != VALUE_FUNCTION &&
               given.kind != VALUE_NONE && !is_scalar(given)) {
        return fail_expected(check, given, "a type, an integer, a float, a `bool` or a function");
    }
    result.span = given.span;
    result.quotient = given.quotient;
    return result;
}

static value_kind kind_of(value parameter)
{
    if (parameter.kind == VALUE_TILE) {
        return is_bool(parameter) ? VALUE_CONSTANT : VALUE_INTEGER;
    }
    return parameter.kind == VALUE_NONE ? VALUE_FUNCTION : parameter.kind;
}

value convert_constant(checker *check, const char *name, value given, value model)
{
    static const char *const kinds[] = {[VALUE_INTEGER] = "an integer",
                                        [VALUE_REAL] = "a float",
                                        [VALUE_CONSTANT] = "`true` or `false`",
                                        [VALUE_TYPE] = "a type",
                                        [VALUE_FUNCTION] = "a function or `none`"};
    given = as_parameter(check, given);
    if (is_poison(given) || is_poison(model) || model.kind == VALUE_ABSENT ||
        kind_of(model) == kind_of(given)) {
        return given;
    }
    if (given.kind == VALUE_INTEGER && model.kind == VALUE_REAL) {
        warn_if_quotient(check, given);
        return value_real((double)given.integer);
    }
    if (given.kind == VALUE_INTEGER && is_bool(model) && given.integer >> 1 == 0) {
        return value_bool(given.integer);
    }
    fail(check, given.span, "`%s` takes %s, not %s", name, kinds[kind_of(model)],
         phrase(check, given));
    report_note(check->context, model.span, "its default fixes the kind");
    return POISON;
}

static value infer_constant(const outline_constant *constant, const check_options *options)
{
    for (int i = 0; options->arguments && i < constant->source_count; i++) {
        constant_source source = constant->sources[i];
        const check_argument *argument = &options->arguments[source.param];
        if (argument->is_known && source.axis < argument->rank) {
            return source.axis < 0 ? value_type(argument->type)
                                   : value_integer(argument->extents[source.axis]);
        }
    }
    return (value){.kind = VALUE_ABSENT};
}

value evaluate_default(checker *check, const ast_node *constant)
{
    return constant->first ? as_parameter(check, evaluate_rule(check, constant->first))
                           : (value){.kind = VALUE_ABSENT};
}

static value evaluate_definition(checker *check, const char *name, const char *text, value model)
{
    const ast_node *parsed = parse_value(check->context, check->scope->program, name, text);
    check->is_defining = true;
    value given = parsed ? evaluate_rule(check, parsed) : POISON;
    check->is_defining = false;
    return convert_constant(check, name, given, model);
}

static value choose_constant(checker *check, const ast_node *node, const outline_constant *constant,
                             const check_options *options, bool *is_default)
{
    const char *name = constant->name;
    const char *text = find_definition(options, name);
    value chosen = evaluate_default(check, node);
    value shown = infer_constant(constant, options);
    constant_default own = {node, chosen.kind == VALUE_TILE, text || shown.kind != VALUE_ABSENT,
                            chosen};
    ARENA_PUSH(check->memory, check->defaults, check->default_count, own);
    if (text) {
        chosen = evaluate_definition(check, name, text, chosen);
    } else if (shown.kind != VALUE_ABSENT) {
        shown.span = node->span;
        return convert_constant(check, name, shown, chosen);
    }
    const char *outcome = find_last(options->outcomes, options->outcome_count, name);
    value rule = chosen;
    if (outcome) {
        chosen = evaluate_definition(check, name, outcome, chosen);
        *is_default = !strcmp(value_text(check->memory, chosen), value_text(check->memory, rule));
    }
    if (rule.kind == VALUE_TILE) {
        require_outcome(check, rule, chosen, text ? text : constant->default_text);
    }
    return chosen;
}

static void fail_without_value(checker *check, const ast_node *node, bool has_rule)
{
    const char *name = node->name->text;
    if (has_rule) {
        fail(check, node->span, "`%s` follows from a launch, and there is none", name);
        report_help(check->context,
                    "list the values that launches may need, with `--instances %s=...,...`", name);
    } else {
        fail(check, node->span, "`%s` has no value", name);
        report_help(check->context, "give it one with `-D %s=...`, or a default", name);
    }
}

// With no arguments to go by, the array is given: that is the form with more code to check.
static signature_constant choose_presence(checker *check, const kernel_outline *kernel,
                                          const outline_constant *constant,
                                          const check_options *options)
{
    const char *text = find_last(options->outcomes, options->outcome_count, constant->name);
    text = text ? text : find_definition(options, constant->name);
    if (text && strcmp(text, ARRAY_GIVEN) != 0 && strcmp(text, ARRAY_ABSENT) != 0) {
        fail(check, kernel->span, "the optional array `%s` is `given` or `none`, not `%s`",
             constant->name, text);
    }
    bool is_given = !options->arguments || options->arguments[constant->sources->param].is_known;
    const char *shown = is_given ? ARRAY_GIVEN : ARRAY_ABSENT;
    return (signature_constant){constant->name, .value = text ? text : shown};
}

void bind_constants(checker *check, const kernel_outline *kernel, const check_options *options,
                    bool may_lack)
{
    kernel_signature *signature = check->signature;
    signature->constants = ARENA_NEW(check->memory, signature_constant, kernel->constant_count);
    for (const ast_node *node = kernel->item->constants; node; node = node->next) {
        const outline_constant *constant = &kernel->constants[signature->constant_count];
        focus(check, node->span);
        bool is_default = false;
        value chosen = choose_constant(check, node, constant, options, &is_default);
        bool is_open = chosen.kind == VALUE_TILE;
        if (chosen.kind == VALUE_ABSENT || (is_open && check->rules != RULES_OPEN)) {
            chosen = POISON;
            if (!may_lack) {
                fail_without_value(check, node, is_open);
            }
        }
        variable_declare(check, node->name, node->span, chosen);
        signature->constants[signature->constant_count++] = (signature_constant){
            constant->name, is_open ? CONSTANT_OPEN : value_text(check->memory, chosen),
            is_default};
    }
    for (int i = kernel->declared_count; i < kernel->constant_count; i++) {
        signature->constants[signature->constant_count++] =
            choose_presence(check, kernel, &kernel->constants[i], options);
    }
    check->frame->param_count = kernel->declared_count;
}
