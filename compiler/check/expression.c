// Evaluating expressions, and demanding values of a kind.
#include "compiler/check/observer.h"

#define MAX_LIST_LEAVES 65536

// How many values a list holds at all depths, if not more than `room` and not too deep; else -1.
static int room_after(value list, int room, int depth)
{
    for (int i = 0; list.kind == VALUE_LIST && i < list.count && room >= 0; i++) {
        room = depth > MAX_NESTING ? -1 : room_after(list.items[i], room - 1, depth + 1);
    }
    return room;
}

static value evaluate_list(checker *check, const ast_node *node)
{
    int count = ast_count(node->first);
    value *items = ARENA_NEW(check->memory, value, count);
    value list = {.kind = VALUE_LIST, .items = items, .count = count};
    bool is_sound = true;
    for (const ast_node *item = node->first; item; item = item->next) {
        *items = evaluate(check, item);
        is_sound &= !is_poison(*items++);
    }
    // Lists of lists can double at each `let`, and whatever compares or prints them must end.
    int room = room_after(list, count + MAX_LIST_LEAVES, 1);
    if (room < 0) {
        return fail(check, node->span, "this list is too large, or nested too deeply");
    }
    return spend(check, MAX_LIST_LEAVES - room) && is_sound ? list : POISON;
}

static value evaluate_cast(checker *check, const ast_node *node)
{
    value operand = evaluate(check, node->first);
    tile_dtype type = TILE_BOOL;
    if (!expect_type(check, evaluate(check, node->second), &type)) {
        return POISON;
    }
    focus(check, node->span);
    value result =
        is_number(operand) ? cast_explicitly(check, operand, type) : settle(check, operand);
    result.quotient = (source_span){0};
    return result;
}

static value evaluate_kind(checker *check, const ast_node *node)
{
    switch (node->kind) {
    case AST_INTEGER:
        return value_integer(node->integer);
    case AST_REAL:
        return value_real(node->real);
    case AST_STRING:
        return (value){.kind = VALUE_STRING, .text = node->text};
    case AST_NAME:
        return look_up(check, node);
    case AST_LIST:
        return evaluate_list(check, node);
    case AST_UNARY:
        return evaluate_unary(check, node);
    case AST_CHAIN:
        return evaluate_chain(check, node);
    case AST_CAST:
        return evaluate_cast(check, node);
    case AST_CALL:
        return evaluate_call(check, node);
    case AST_SUBSCRIPT:
        return evaluate_subscript(check, node);
    default:
        return fail(check, node->span, "an argument cannot be given by name here");
    }
}

value evaluate_results(checker *check, const ast_node *node)
{
    if (!descend(check, node->span)) {
        return POISON;
    }
    value result = evaluate_kind(check, node);
    ascend(check);
    result.span = node->span;
    observe(check, NULL, node->span, result);
    return result;
}

value single_value(checker *check, value results)
{
    if (results.kind != VALUE_RESULTS) {
        return results;
    }
    fail(check, results.span, "this call gives %s, where one is needed", phrase(check, results));
    if (results.count) {
        report_help(check->context, "bind them first: `let a, b = ...;`");
    }
    return POISON;
}

value evaluate(checker *check, const ast_node *node)
{
    return single_value(check, evaluate_results(check, node));
}

static void explain_constants(checker *check)
{
    report_help(check->context,
                "a constant is made of literals and compile-time parameters, as in `kernel k<N = "
                "64>`; run-time extents, scalar parameters and `let mut` variables are not");
}

value evaluate_constant(checker *check, const ast_node *node)
{
    value result = evaluate(check, node);
    if (is_compile_time(result)) {
        return result;
    }
    fail_expected(check, result, "a compile-time constant");
    explain_constants(check);
    return POISON;
}

bool expect_type(checker *check, value operand, tile_dtype *type)
{
    if (operand.kind != VALUE_TYPE) {
        fail_expected(check, operand, "a type");
        return false;
    }
    *type = operand.type;
    return true;
}

bool expect_flag(checker *check, value operand, bool *flag)
{
    if (operand.kind == VALUE_CONSTANT && is_bool(operand)) {
        *flag = operand.bits;
    } else if (operand.kind != VALUE_ABSENT) {
        fail_expected(check, operand, "a constant `true` or `false`");
        return false;
    }
    return true;
}

bool expect_constant_int(checker *check, value operand, const char *what, int64_t *number)
{
    exact_int integer = 0;
    operand = exact_constant(check, operand);
    if (!get_integer(operand, &integer)) {
        fail_expected(check, operand,
                      arena_printf(check->memory, "a compile-time constant integer for %s", what));
        if (is_integer(operand) && is_scalar(operand)) {
            explain_constants(check);
        }
        return false;
    }
    *number = (int64_t)integer;
    if (integer != *number) {
        fail(check, operand.span, "%s is too large for %s", phrase(check, operand), what);
    }
    return integer == *number;
}

bool expect_axis(checker *check, value operand, int rank, int *axis)
{
    int64_t number = 0;
    if (!expect_constant_int(check, operand, "an axis", &number)) {
        return false;
    }
    if (number < -rank || number >= rank) {
        fail(check, operand.span, "axis %lld is out of range for rank %d", (long long)number, rank);
        return false;
    }
    *axis = (int)(number < 0 ? number + rank : number);
    return true;
}

bool expect_new_axis(checker *check, value operand, int rank, unsigned *seen, int *axis)
{
    if (!expect_axis(check, operand, rank, axis)) {
        return false;
    }
    if (*seen >> *axis & 1) {
        fail(check, operand.span, "axis %d is given twice", *axis);
        return false;
    }
    *seen |= 1U << *axis;
    return true;
}

bool expect_extent(checker *check, value operand, int *extent)
{
    int64_t number = 0;
    if (!expect_constant_int(check, operand, "a tile's extent", &number)) {
        const ir_inst *extent = operand.kind == VALUE_TILE ? ir_match(operand.ir, IR_EXTENT) : NULL;
        if (extent && extent->index < check->outline->extent_count) {
            report_help(check->context,
                        "for a tile that holds it all, use a parameter that follows "
                        "from the launch: `kernel k<W = next_pow2(%s)>`",
                        check->outline->extent_names[extent->index]);
        }
        return false;
    }
    if (number < 1) {
        fail(check, operand.span, "a tile's extent must be at least 1, not %lld",
             (long long)number);
        return false;
    }
    if (number > MAX_TILE_ELEMENTS) {
        fail(check, operand.span,
             "an extent of %lld is too large: the limit is 2^20 (1,048,576) elements in a tile",
             (long long)number);
        report_help(check->context, "use smaller tiles, and a loop or more blocks");
        return false;
    }
    *extent = (int)number;
    return true;
}

bool expect_shape(checker *check, value operand, ir_type *shape)
{
    if (operand.kind != VALUE_LIST) {
        fail_expected(check, operand, "a shape, which is a list such as `[64]` or `[64, 32]`");
        return false;
    }
    if (!check_rank(check, operand.span, operand.count)) {
        return false;
    }
    shape->rank = operand.count;
    for (int axis = 0; axis < operand.count; axis++) {
        if (!expect_extent(check, operand.items[axis], &shape->shape[axis])) {
            return false;
        }
    }
    return check_tile_size(check, shape);
}
