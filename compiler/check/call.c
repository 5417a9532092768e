// Calls: matching arguments with parameters, and handing them to what is called.
#include "compiler/check/checker.h"

#include <string.h>

// Calls with no more arguments than this allocate nothing.
#define FEW 6

typedef struct {
    const char *name;
    int length;
    bool is_optional, is_by_name;
} parameter;

// The parameters of either kind of function.
typedef struct {
    const char *function;
    parameter *items;
    int count, by_name_count;
    bool is_variadic;
} parameter_list;

static void list_parameters(checker *check, value function, parameter_list *list)
{
    if (function.builtin) {
        const char *const *names = function.builtin->params;
        for (int i = 0; i < MAX_BUILTIN_PARAMS && names[i] && !list->is_variadic; i++) {
            int length = (int)strcspn(names[i], "?=");
            char mark = names[i][length];
            list->is_variadic = names[i][0] == '.';
            list->items[i] = (parameter){names[i], length, mark != '\0', mark == '='};
            list->count += !list->is_variadic;
            list->by_name_count += mark == '=';
        }
        return;
    }
    int count = ast_count(function.item->params);
    if (count > FEW) {
        list->items = arena_alloc(check->memory, count, sizeof(parameter));
    }
    for (const ast_node *param = function.item->params; param; param = param->next) {
        const char *name = param->name->text;
        bool has_default = (param->kind == AST_NAMED ? param->first : param->third) != NULL;
        list->items[list->count++] = (parameter){name, (int)strlen(name), has_default, false};
    }
}

static void show_usage(checker *check, const parameter_list *list)
{
    text_buffer out = {.memory = check->memory};
    for (int i = 0; i < list->count; i++) {
        const parameter *item = &list->items[i];
        text_printf(&out, "%s%.*s%s", i ? ", " : "", item->length, item->name,
                    item->is_optional ? " = .." : "");
    }
    report_help(check->context, "the form is `%s(%s%s)`", list->function, text_string(&out),
                list->is_variadic ? ", ..." : "");
}

// The parameter for an argument by name, or -1 after reporting an error.
static int find_by_name(checker *check, const parameter_list *list, const ast_node *argument)
{
    const char *name = argument->name->text;
    spend(check, list->count / FEW);
    for (int i = 0; i < list->count; i++) {
        const parameter *item = &list->items[i];
        if (!strncmp(item->name, name, item->length) && !name[item->length]) {
            return i;
        }
    }
    fail(check, argument->span, "`%s` has no parameter `%s`", list->function, name);
    suggestion nearest = {.wanted = name};
    for (int i = 0; i < list->count; i++) {
        const parameter *item = &list->items[i];
        suggestion_consider(&nearest, arena_string(check->memory, item->name, item->length));
    }
    bool is_load = !strcmp(list->function, "load") || !strcmp(list->function, "load_at");
    bool is_store = !strcmp(list->function, "store") || !strcmp(list->function, "store_at");
    if ((is_load || is_store) && (!strcmp(name, "mask") || !strcmp(name, "other"))) {
        report_help(check->context, "bounds are automatic: %s; for any other mask, use `%s`",
                    is_load ? "what is outside the array reads as `pad`"
                            : "nothing is written outside the array",
                    is_load ? "gather" : "scatter");
    } else {
        suggestion_offer(check, &nearest);
    }
    show_usage(check, list);
    return -1;
}

static int find_by_position(checker *check, const parameter_list *list, int position, value given)
{
    if (list->is_variadic && position >= list->count - list->by_name_count) {
        return position + list->by_name_count;
    }
    if (position < list->count && list->items[position].is_by_name) {
        const parameter *item = &list->items[position];
        fail(check, given.span, "`%s` takes `%.*s` only by name", list->function, item->length,
             item->name);
        report_help(check->context, "write `%.*s = ...`", item->length, item->name);
        return -1;
    }
    if (position >= list->count && !list->is_variadic) {
        fail(check, given.span, "too many arguments: `%s` takes %d", list->function, list->count);
        show_usage(check, list);
        return -1;
    }
    return position;
}

// Fills `site->args`, which starts absent. False after reporting an error.
static bool bind(checker *check, const parameter_list *list, const value *given, int given_count,
                 const call *site)
{
    const ast_node *written = site->written;
    bool after_name = false;
    for (int i = 0; i < given_count; i++, written = written ? written->next : NULL) {
        bool has_name = written && written->kind == AST_NAMED;
        if (after_name && !has_name) {
            fail(check, given[i].span, "an argument by position cannot follow one by name");
            return false;
        }
        after_name = has_name;
        int index = has_name ? find_by_name(check, list, written)
                             : find_by_position(check, list, i, given[i]);
        if (index < 0 || check->has_stopped) {
            return false;
        }
        if (has_name && site->args[index].kind != VALUE_ABSENT) {
            fail(check, written->span, "`%s` is given twice", written->name->text);
            return false;
        }
        site->args[index] = given[i];
    }
    for (int i = 0; i < list->count; i++) {
        const parameter *item = &list->items[i];
        if (site->args[i].kind == VALUE_ABSENT && !item->is_optional) {
            fail(check, site->span, "`%s` is missing its argument `%.*s`", list->function,
                 item->length, item->name);
            show_usage(check, list);
            return false;
        }
    }
    return true;
}

static value invoke(checker *check, value function, call *site, const value *given, int count)
{
    parameter few_parameters[MAX_BUILTIN_PARAMS];
    value few_args[FEW] = {0};
    site->builtin = function.builtin;
    site->name = value_text(check->memory, function);
    parameter_list list = {site->name, few_parameters, .count = 0};
    list_parameters(check, function, &list);
    int slots = count + list.by_name_count;
    for (const ast_node *each = site->written; each; each = each->next) {
        slots -= each->kind == AST_NAMED;
    }
    site->count = list.is_variadic && slots > list.count ? slots : list.count;
    site->args = site->count > FEW ? ARENA_NEW(check->memory, value, site->count) : few_args;
    if (!bind(check, &list, given, count, site)) {
        return POISON;
    }
    for (int i = 0; i < count; i++) {
        if (is_poison(given[i])) {
            return POISON;
        }
    }
    focus(check, site->span);
    value result = POISON;
    if (function.builtin) {
        result = function.builtin->check(check, site);
    } else if (function.item->kind == ITEM_EXTERN) {
        result = call_extern(check, function.item, site);
    } else {
        result = inline_function(check, function.item, site);
    }
    focus(check, site->span);
    result.span = site->span;
    return result;
}

value call_function(checker *check, value function, source_span span, value *args, int count)
{
    if (!descend(check, span)) {
        return POISON;
    }
    value result = invoke(check, function, &(call){.span = span}, args, count);
    ascend(check);
    return result;
}

value evaluate_call(checker *check, const ast_node *node)
{
    const ast_node *callee = node->first;
    value function =
        callee->kind == AST_NAME ? look_up_function(check, callee) : evaluate(check, callee);
    if (function.kind != VALUE_FUNCTION && !is_poison(function)) {
        fail(check, callee->span, "cannot call %s: it is not a function", phrase(check, function));
        if (function.kind == VALUE_TYPE) {
            report_help(check->context, "a cast is written `x as %s`", dtype_name(function.type));
        }
    }
    value few[FEW];
    int count = ast_count(node->second);
    value *given = count > FEW ? ARENA_NEW(check->memory, value, count) : few;
    int position = 0;
    float_mode outer = check->mode;
    mode_enter(check, function);
    for (const ast_node *argument = node->second; argument; argument = argument->next) {
        given[position++] =
            evaluate(check, argument->kind == AST_NAMED ? argument->first : argument);
    }
    check->mode = outer;
    if (function.kind != VALUE_FUNCTION) {
        return POISON;
    }
    call site = {.span = node->span, .written = node->second};
    return invoke(check, function, &site, given, count);
}
