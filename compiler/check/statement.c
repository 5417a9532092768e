// Blocks, bindings, assignments and `if`.
#include "compiler/check/checker.h"

#include <string.h>

void evaluate_values(checker *check, const ast_node *list, value **values, int *count)
{
    *count = ast_count(list);
    *values = ARENA_NEW(check->memory, value, *count);
    if (*count == 1) {
        value results = evaluate_results(check, list);
        **values = results;
        if (results.kind == VALUE_RESULTS) {
            *count = results.count;
            *values = arena_copy(check->memory, results.items, results.count, sizeof(value));
        }
        return;
    }
    for (value *next = *values; list; list = list->next) {
        *next++ = evaluate(check, list);
    }
}

// The right side of a `let` or an assignment, with one value for each target; NULL after an error.
static const value *evaluate_right_side(checker *check, const ast_node *statement, value *single)
{
    int wanted = ast_count(statement->first);
    if (wanted == 1 && !statement->second->next) {
        *single = evaluate(check, statement->second);
        return single;
    }
    value *values = NULL;
    int count = 0;
    evaluate_values(check, statement->second, &values, &count);
    if (count == 1 && values->kind == VALUE_LIST && values->count == wanted) {
        return values->items;
    }
    if (count != wanted && !(count == 1 && is_poison(*values))) {
        fail(check, statement->span, "there %s %d name%s on the left, but %d value%s on the right",
             wanted == 1 ? "is" : "are", wanted, plural(wanted), count, plural(count));
    }
    return count == wanted ? values : NULL;
}

// As a variable holds it.
static value as_chosen(checker *check, value array)
{
    view *held = view_copy(check, array.view);
    held->is_chosen = held->other ? held->is_chosen : value_bool(true);
    array.view = held;
    return array;
}

static value first_content(checker *check, value content)
{
    if (content.kind == VALUE_ARRAY) {
        return as_chosen(check, content);
    }
    if (!is_number(content)) {
        fail_expected(check, content, "a tile, a scalar or an array for `let mut`");
        report_help(check->context, "types, lists and functions are bound without `mut`");
        return POISON;
    }
    content = settle(check, content);
    return is_poison(content) ? content : value_tile(emit_value(check, content));
}

static bool assigns(const ast_node *statement, const symbol *name)
{
    if (!statement) {
        return false;
    }
    bool is_block = statement->kind == AST_BLOCK;
    if (is_block || statement->kind == AST_ASSIGN) {
        for (const ast_node *part = statement->first; part; part = part->next) {
            if (is_block ? assigns(part, name) : part->kind == AST_NAME && part->name == name) {
                return true;
            }
        }
    }
    bool is_if = statement->kind == AST_IF;
    bool has_body = is_if || statement->kind == AST_FOR || statement->kind == AST_WHILE;
    return (is_if && assigns(statement->second, name)) ||
           (has_body && assigns(statement->third, name));
}

// `let sum = sum + x;` in a loop was meant as an assignment.
static void warn_if_hiding(checker *check, const ast_node *name)
{
    const frame *current = check->frame;
    int hidden = current->loop ? variable_find(check, name->name) : -1;
    if (hidden >= 0 && hidden < current->loop->stopped && variable_at(check, hidden)->is_mutable &&
        !assigns(current->item->body, name->name)) {
        const char *text = name->name->text;
        warn(check, name->span, "this hides the `let mut %s` outside the loop, which never changes",
             text);
        report_help(check->context, "to change that one, leave out `let`: `%s = ...;`", text);
    }
}

static void check_let(checker *check, const ast_node *statement)
{
    value single;
    const value *values = evaluate_right_side(check, statement, &single);
    focus(check, statement->span);
    for (const ast_node *name = statement->first; name; name = name->next) {
        bool is_mutable = name->flags & AST_IS_MUT;
        value content = values ? *values++ : POISON;
        warn_if_hiding(check, name);
        int index = variable_declare(check, name->name, name->span,
                                     is_mutable ? first_content(check, content) : content);
        variable_at(check, index)->is_mutable = is_mutable;
        if (is_mutable && is_constant_number(content)) {
            variable_at(check, index)->first_constant = content.span;
        }
    }
}

static void fail_immutable(checker *check, const ast_node *target, int index)
{
    const char *name = target->name->text;
    if (index < 0) {
        bool is_known = is_global(check, target->name);
        fail(check, target->span,
             is_known ? "cannot assign to `%s`, which is not a variable"
                      : "cannot assign to `%s`, which is not declared",
             name);
        report_help(check->context, "declare it with `let %s = ...;`, or `let mut` to change it",
                    name);
        return;
    }
    const variable *known = variable_at(check, index);
    if (known->content.kind == VALUE_ARRAY) {
        fail(check, target->span, "cannot assign to the array `%s` as a whole", name);
        report_help(check->context,
                    "write a tile with `store(%s, [i], tile)`, or one element with `%s[i] = ...`",
                    name, name);
        report_help(check->context, "a variable that can name another array is `let mut v = %s;`",
                    name);
    } else if (known->is_counter) {
        fail(check, target->span, "cannot assign to `%s`, the counter of a `for`", name);
        report_help(check->context,
                    "change a copy, `let mut %s = %s;`, or steer the loop by writing a `while`",
                    name, name);
    } else {
        fail(check, target->span, "cannot assign to `%s`, which is not `mut`", name);
        report_help(check->context, "declare it with `let mut %s = ...;`", name);
    }
    if (!check->library_call.start) {
        report_note(check->context, known->span, "`%s` is declared here", name);
    }
}

// The variable's content, or the view of rank 0 that is the element.
static value evaluate_target(checker *check, const ast_node *target)
{
    if (target->kind == AST_NAME) {
        int index = variable_find(check, target->name);
        if (index >= 0 && variable_at(check, index)->is_mutable) {
            return evaluate(check, target);
        }
        fail_immutable(check, target, index);
        return POISON;
    }
    value array = evaluate(check, target->first);
    subscript *subscripts = NULL;
    int count = evaluate_subscripts(check, target->second, &subscripts);
    if (array.kind != VALUE_ARRAY) {
        fail_expected(check, array, "an array, since only an array's element can be assigned");
        report_help(check->context, "%s",
                    array.kind == VALUE_ARRAY_LIST
                        ? "write into one of its arrays, as in `xs[i][j] = ...`"
                        : "a tile is a value: make a new one with `where`");
        return POISON;
    }
    focus(check, target->span);
    value element = count < 0 ? POISON : view_subscript(check, array, subscripts, count);
    if (!is_poison(element) && element.view->rank) {
        fail(check, target->span, "this is a view of rank %d, not one element", element.view->rank);
        report_help(check->context, "give a scalar for each axis, or write a tile with `store`");
        return POISON;
    }
    element.span = target->first->span;
    return element;
}

// A first value with which the variable would have `type`, as source.
static const char *first_value_text(checker *check, const variable *target, const ir_type *type)
{
    source_span span = target->first_constant;
    const char *first = span.start ? source_excerpt(check->context, span) : "0";
    const char *element = dtype_name(type->element);
    if (type->rank) {
        const char *shape = strchr(type_text(check, type), '[');
        return arena_printf(check->memory, "full(%s, %s, %s)", shape, first, element);
    }
    first = first[strspn(first, "-0123456789")] ? "0" : first;
    return type->element == TILE_F32 ? arena_printf(check->memory, "%s.0", first)
                                     : arena_printf(check->memory, "%s as %s", first, element);
}

static void help_with_misfit(checker *check, const variable *target, ir_type held, value content)
{
    const char *name = target->name->text;
    const char *element = dtype_name(held.element);
    misfit fault = find_misfit(content, &held);
    if (fault == MISFIT_SHAPE) {
        ir_type given = type_of(content);
        if (broadcasts_to(&held, &given)) {
            report_help(check->context,
                        "a variable keeps the shape of its first value: start `%s` from a tile "
                        "such as `%s`",
                        name, first_value_text(check, target, &given));
        }
    } else if (fault == MISFIT_TYPE && is_float(content) && !dtype_is_float(held.element)) {
        ir_type wanted = ir_with_element(held, content.type);
        report_help(check->context,
                    "start `%s` from a float such as `%s`; `as %s` would drop the value's fraction",
                    name, first_value_text(check, target, &wanted), element);
    } else if (fault == MISFIT_TYPE) {
        report_help(check->context, "convert the value with `as %s`, or give `%s` a wider type",
                    element, name);
    }
}

static void assign_target(checker *check, const ast_node *target, value place, value content)
{
    if (is_poison(place) || is_poison(content)) {
        return;
    }
    focus(check, target->span);
    if (target->kind != AST_NAME) {
        write_element(check, place, content);
        return;
    }
    int index = variable_find(check, target->name);
    if (place.kind == VALUE_ARRAY) {
        const char *what = arena_printf(check->memory, "for `%s`", target->name->text);
        if (choice_accepts(check, place, content, what)) {
            assign_value(check, index, as_chosen(check, content));
        }
        return;
    }
    value converted = convert_assigned(check, content, &place.ir->type, target->name->text);
    if (is_poison(converted)) {
        help_with_misfit(check, variable_at(check, index), place.ir->type, content);
    } else {
        assign(check, index, converted.ir);
        watch_value(check, target->name, target->span, converted);
    }
}

static void check_update(checker *check, const ast_node *statement)
{
    const ast_node *target = statement->first;
    value place = evaluate_target(check, target);
    bool is_element = place.kind == VALUE_ARRAY && target->kind != AST_NAME;
    value old = is_element ? read_element(check, place) : place;
    old.span = target->span;
    value content = evaluate_update(check, old, statement->op, statement->span, statement->second);
    assign_target(check, target, place, content);
}

static void check_assignment(checker *check, const ast_node *statement)
{
    int count = ast_count(statement->first);
    value one_place;
    value *places = count == 1 ? &one_place : ARENA_NEW(check->memory, value, count);
    int index = 0;
    for (const ast_node *target = statement->first; target; target = target->next) {
        places[index++] = evaluate_target(check, target);
    }
    value single;
    const value *values = evaluate_right_side(check, statement, &single);
    for (const ast_node *target = statement->first; target && values; target = target->next) {
        assign_target(check, target, *places++, *values++);
    }
}

value evaluate_condition(checker *check, const ast_node *node)
{
    value condition = evaluate(check, node);
    focus(check, node->span);
    if (is_bool(condition) && is_scalar(condition)) {
        return condition;
    }
    fail_expected(check, condition, "a scalar `bool` as the condition");
    if (is_number(condition)) {
        report_help(check->context, "%s",
                    is_scalar(condition)
                        ? "compare it: `x != 0`"
                        : "choose for each element with `where`, or reduce with `any` or `all`");
    }
    ir_value *unknown = emit_bool(check, false);
    return value_tile(ir_build_unary(&check->builder, IR_NOT, unknown->type, unknown));
}

static void check_statement(checker *check, const ast_node *statement);

static void check_if(checker *check, const ast_node *statement)
{
    value condition = evaluate_condition(check, statement->first);
    if (condition.kind == VALUE_CONSTANT) {
        check_statement(check, condition.bits ? statement->second : statement->third);
        return;
    }
    branch choice;
    branch_begin(check, &choice, condition.ir);
    check_statement(check, statement->second);
    branch_else(check);
    check_statement(check, statement->third);
    branch_end(check);
}

static void check_jump(checker *check, const ast_node *statement)
{
    loop_state *loop = check->frame->loop;
    bool is_break = statement->kind == AST_BREAK;
    if (!loop) {
        fail(check, statement->span, "`%s` is outside any loop", is_break ? "break" : "continue");
    } else if (is_break) {
        loop->has_break = true;
        stop_loop(check, emit_bool(check, true));
    } else {
        assign(check, loop->skipping, emit_bool(check, true));
    }
}

static void check_statement(checker *check, const ast_node *statement)
{
    if (!statement || !descend(check, statement->span)) {
        return;
    }
    focus(check, statement->span);
    switch (statement->kind) {
    case AST_BLOCK:
        check_block(check, statement);
        break;
    case AST_LET:
        check_let(check, statement);
        break;
    case AST_CONST:
        variable_declare(check, statement->name, statement->span,
                         evaluate_constant(check, statement->first));
        break;
    case AST_ASSIGN:
        (statement->op ? check_update : check_assignment)(check, statement);
        break;
    case AST_IF:
        check_if(check, statement);
        break;
    case AST_FOR:
        check_for(check, statement);
        break;
    case AST_WHILE:
        check_while(check, statement);
        break;
    case AST_BREAK:
    case AST_CONTINUE:
        check_jump(check, statement);
        break;
    case AST_RETURN:
        check_return(check, statement);
        break;
    default:
        evaluate_results(check, statement);
        break;
    }
    ascend(check);
}

static ir_value *exit_flag(const checker *check)
{
    const frame *current = check->frame;
    return flag_value(check, current->loop ? current->loop->skipping : current->returned);
}

void check_block(checker *check, const ast_node *block)
{
    int variable_count = check->variable_count;
    const branch *outer = check->branch;
    for (const ast_node *statement = block->first; statement; statement = statement->next) {
        if (has_given_up(check) || exit_flag(check) == emit_bool(check, true)) {
            break;
        }
        if (exit_flag(check) != emit_bool(check, false)) {
            // A run of exits stays flat as long as no variable ties the rest to the last guard.
            if (check->branch != outer && check->branch->variable_count == check->variable_count) {
                guard_end(check);
            }
            guard_begin(check, exit_flag(check));
        }
        check_statement(check, statement);
    }
    variables_drop(check, variable_count);
    while (check->branch != outer) {
        guard_end(check);
    }
}
