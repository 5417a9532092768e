// A kernel's parameters, extents, grid and requirements. Their expressions are checked like any
// others, and the IR that they make is then translated for the host.
#include "compiler/check/checker.h"

typedef struct {
    checker *check;
    const kernel_outline *outline;
    const ast_node **nodes; // of the parameters and results
    host_root *roots;
    const ir_value **conditions; // of `require`
    int root_count, condition_count;
} header;

static void add_root(header *head, value number, int *step)
{
    if (!is_poison(number)) {
        host_root root = {emit_value(head->check, number), step};
        ARENA_PUSH(head->check->memory, head->roots, head->root_count, root);
    }
}

static value add_unnamed_extent(checker *check)
{
    kernel_signature *signature = check->signature;
    ARENA_PUSH(check->memory, signature->extent_names, signature->extent_count, "_");
    return emit_leaf(check, IR_EXTENT, signature->extent_count - 1, TILE_I64);
}

// Types come first, since a parameter or an extent may have a type's name.
static bool declare_types(header *head)
{
    checker *check = head->check;
    kernel_signature *signature = check->signature;
    signature->param_count = head->outline->param_count;
    signature->params = ARENA_NEW(check->memory, signature_param, signature->param_count);
    bool is_sound = true;
    for (int i = 0; i < signature->param_count; i++) {
        const outline_param *declared = &head->outline->params[i];
        signature_param *param = &signature->params[i];
        *param = (signature_param){declared->name, declared->kind, .rank = declared->rank};
        param->is_list = declared->is_list;
        param->is_absent = declared->is_optional && signature_lacks_array(signature, param->name);
        param->rank += declared->is_list;
        is_sound &= expect_type(check, evaluate(check, head->nodes[i]->first), &param->type);
    }
    return is_sound;
}

static void declare_scalars_and_extents(header *head)
{
    checker *check = head->check;
    for (int i = 0; i < check->signature->param_count; i++) {
        const signature_param *param = &check->signature->params[i];
        const ast_node *node = head->nodes[i];
        focus(check, node->span);
        if (param->kind == PARAM_SCALAR) {
            variable_declare(check, node->name, node->span,
                             emit_leaf(check, IR_PARAM, i, param->type));
        }
    }
    focus(check, head->outline->span);
    for (int i = 0; i < head->outline->extent_count; i++) {
        const char *text = head->outline->extent_names[i];
        variable_declare(check, known_symbol(check, text), head->outline->span,
                         emit_leaf(check, IR_EXTENT, i, TILE_I64));
    }
}

// An extent of an array or of the grid, as `int`.
static value evaluate_extent(checker *check, const ast_node *node)
{
    value extent = exact_constant(check, evaluate(check, node));
    focus(check, node->span);
    exact_int number = 0;
    if (!is_scalar(extent) || !is_integer(extent)) {
        return fail_expected(check, extent, "a scalar integer as an extent");
    }
    if (get_integer(extent, &number) && (number < 0 || number > MAX_ARRAY_EXTENT)) {
        return fail(check, node->span, "an extent is from 0 to 2^48, not %s",
                    value_text(check->memory, extent));
    }
    return convert_index(check, extent);
}

static void declare_array(header *head, int index)
{
    checker *check = head->check;
    signature_param *param = &check->signature->params[index];
    const ast_node *node = head->nodes[index];
    value extents[TILE_MAX_RANK];
    bool is_sound = true;
    int axis = 0;
    if (param->is_list) {
        extents[axis] = add_unnamed_extent(check);
        param->extent_texts[axis] = "_";
        add_root(head, extents[axis], &param->extents[axis]);
        axis++;
    }
    for (const ast_node *extent = node->second->first; extent; extent = extent->next, axis++) {
        bool is_unnamed = extent->kind == AST_NAME && symbol_is(extent->name, "_");
        extents[axis] = is_unnamed ? add_unnamed_extent(check) : evaluate_extent(check, extent);
        param->extent_texts[axis] =
            head->outline->params[index].extent_texts[axis - param->is_list];
        add_root(head, extents[axis], &param->extents[axis]);
        is_sound &= !is_poison(extents[axis]);
    }
    value array = {.kind = VALUE_NONE, .text = param->name};
    if (!param->is_absent) {
        array = is_sound ? view_of_param(check, index, extents) : POISON;
    }
    variable_declare(check, node->name, node->span, array);
}

static void declare_default(header *head, int index)
{
    checker *check = head->check;
    signature_param *param = &check->signature->params[index];
    const ast_node *given = head->nodes[index]->third;
    if (head->outline->params[index].has_value) {
        value held = convert_held(check, evaluate_constant(check, given), param->type);
        param->has_value = true;
        param->value = held.bits;
    }
}

static void declare_grid(header *head, const ast_node *clause)
{
    checker *check = head->check;
    kernel_signature *signature = check->signature;
    int count = ast_count(clause->second);
    if (signature->grid_rank) {
        fail(check, clause->span, "a kernel has only one `grid`");
    } else if (count < 1 || count > 3) {
        fail(check, clause->span, "a grid has 1 to 3 axes, not %d", count);
    } else {
        for (const ast_node *axis = clause->second; axis; axis = axis->next) {
            add_root(head, evaluate_extent(check, axis), &signature->grid[signature->grid_rank++]);
        }
    }
}

static void declare_requirements(header *head, const ast_node *clause)
{
    checker *check = head->check;
    kernel_signature *signature = check->signature;
    for (const ast_node *node = clause->second; node; node = node->next) {
        signature_require *added = &signature->requirements[signature->requirement_count++];
        added->text = source_excerpt(check->context, node->span);
        value condition = evaluate_condition(check, node);
        add_root(head, condition, &added->step);
        if (condition.kind == VALUE_TILE) {
            ARENA_PUSH(check->memory, head->conditions, head->condition_count, condition.ir);
        }
    }
}

// They go first among the requirements, since all the rest may depend on them.
static void declare_rules(header *head)
{
    checker *check = head->check;
    kernel_signature *signature = check->signature;
    for (int i = 0; i < check->pending_rule_count; i++) {
        const pending_rule *rule = &check->pending_rules[i];
        signature_require *added = &signature->requirements[signature->requirement_count++];
        *added =
            (signature_require){.text = rule->text, .is_rule = true, .constant = rule->constant};
        add_root(head, rule->holds, &added->step);
        add_root(head, rule->result, &added->outcome);
    }
}

// A kernel with `W = next_pow2(N)` takes a tile of W to hold all N, whatever value W is given.
static void require_cover(header *head, cover *covered)
{
    checker *check = head->check;
    const ast_node *constant = covered->constant;
    ast_node name = {AST_NAME, .span = constant->span, .name = constant->name};
    value given = convert_index(check, evaluate(check, &name));
    value least = convert_index(check, covered->least);
    if (covered->is_doubtful) {
        value usual = convert_index(check, covered->usual);
        least = apply_select(check, apply_binary(check, IR_LE, least, usual), least, given);
    }
    value holds = is_poison(given) ? given : apply_binary(check, IR_LE, least, given);
    covered->requirement = check->signature->requirement_count;
    signature_require *added =
        &check->signature->requirements[check->signature->requirement_count++];
    added->text = covered->text;
    add_root(head, holds, &added->step);
}

static void declare_clauses(header *head)
{
    checker *check = head->check;
    bool is_open = check->rules == RULES_OPEN && check->pending_rule_count;
    const ast_node *clauses = is_open ? NULL : head->outline->item->clauses;
    ir_region *outer = region_enter(check, check->aside);
    if (!is_open) {
        find_covers(check);
    }
    int count = check->pending_rule_count + check->cover_count;
    for (const ast_node *clause = clauses; clause; clause = clause->next) {
        count += ast_count(clause->second);
    }
    check->signature->requirements = ARENA_NEW(check->memory, signature_require, count);
    declare_rules(head);
    for (int i = 0; i < check->cover_count; i++) {
        require_cover(head, &check->covers[i]);
    }
    for (const ast_node *clause = clauses; clause; clause = clause->next) {
        bool is_grid = symbol_is(clause->first->name, "grid");
        (is_grid ? declare_grid : declare_requirements)(head, clause);
    }
    region_leave(check, outer);
}

// No launch breaks a requirement, so after `require(N <= 4096)` the body may rely on that limit.
static void note_limit(const ir_value *condition)
{
    const ir_inst *test = condition->inst;
    scalar_bits bits = 0;
    if (test && test->op == IR_AND) {
        note_limit(test->operands[0]);
        note_limit(test->operands[1]);
    }
    if (!test || (test->op != IR_LE && test->op != IR_LT) ||
        !ir_is_constant(test->operands[1], &bits)) {
        return;
    }
    ir_inst *extent = ir_match(test->operands[0], IR_EXTENT);
    scalar_bits limit = bits - (test->op == IR_LT);
    if (extent && limit > 0 && limit <= (scalar_bits)(extent->start ? extent->start : INT32_MAX)) {
        extent->start = (int)limit;
    }
}

bool bind_signature(checker *check, const kernel_outline *kernel)
{
    header head = {check, kernel, .nodes = list_param_nodes(check->memory, kernel->item)};
    check->uses = ARENA_NEW(check->memory, unsigned, kernel->param_count);
    check->wholes = ARENA_NEW(check->memory, const view *, kernel->param_count);
    if (!declare_types(&head)) {
        return false;
    }
    check->on_host = true;
    declare_scalars_and_extents(&head);
    for (int i = 0; i < kernel->param_count; i++) {
        declare_default(&head, i);
        if (kernel->params[i].kind != PARAM_SCALAR) {
            declare_array(&head, i);
        }
    }
    declare_clauses(&head);
    if (!has_failed(check)) {
        translate_for_host(check, check->aside, head.roots, head.root_count);
    }
    for (int i = 0; i < head.condition_count; i++) {
        note_limit(head.conditions[i]);
    }
    check->on_host = false;
    return true;
}
