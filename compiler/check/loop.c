// Loops. A `for` that nothing leaves early is an IR_FOR; any other loop is an IR_LOOP.
#include "compiler/check/checker.h"

// What an iteration of `@unroll` costs beside its body.
#define ITERATION_STEPS 2

// An array goes round a loop as its scalars, which are hidden variables.
typedef struct {
    int variable;
    int number; // among the checker's carried forms
    const view *forms;
    int first_scalar, scalar_count;
} carried_array;

typedef struct {
    loop_state state;
    ir_inst *inst;
    ir_region *body, *outer_region;
    int *carried; // the variables, in the order of the region's parameters after any counter
    int carried_count;
    carried_array *arrays;
    int array_count;
    int site_count, variable_count;
} open_loop;

static void state_enter(checker *check, loop_state *state)
{
    *state = (loop_state){.outer = check->frame->loop, .stopped = flag_declare(check)};
    state->skipping = flag_declare(check);
    check->frame->loop = state;
}

// A `return` in the loop stops the one around it too.
static void state_leave(checker *check, const loop_state *state)
{
    variables_drop(check, state->stopped);
    check->frame->loop = state->outer;
    ir_value *returned = flag_value(check, check->frame->returned);
    if (returned != emit_bool(check, false)) {
        stop_loop(check, returned);
    }
}

static void carry_tile(checker *check, open_loop *loop, int index)
{
    ir_value *initial = variable_at(check, index)->content.ir;
    ir_add_operand(check->kernel, loop->inst, initial);
    assign(check, index, ir_add_param(check->kernel, loop->body, initial->type));
    ARENA_PUSH(check->memory, loop->carried, loop->carried_count, index);
}

static void carry_array(checker *check, open_loop *loop, int index)
{
    for (int i = 0; i < loop->array_count; i++) {
        if (loop->arrays[i].variable == index) {
            return;
        }
    }
    carried_forms *known = &check->carried;
    if (known->next == known->count) {
        ARENA_PUSH(check->memory, known->forms, known->count, NULL);
    }
    const view *first = variable_at(check, index)->content.view;
    carried_array array = {index, known->next++, .first_scalar = check->variable_count};
    array.forms = choice_add_forms(check, known->forms[array.number], first);
    ir_builder after = check->builder;
    check->builder.before = loop->inst;
    scalar_list scalars = choice_take_apart(check, array.forms, first);
    check->builder = after;
    for (; array.scalar_count < scalars.count; array.scalar_count++) {
        value scalar = value_tile(emit_value(check, scalars.items[array.scalar_count]));
        carry_tile(check, loop, variable_declare(check, NULL, here(check), scalar));
    }
    ARENA_PUSH(check->memory, loop->arrays, loop->array_count, array);
}

// Makes the arrays from their scalars, at the start of the body and after the loop.
static void assemble_arrays(checker *check, const open_loop *loop)
{
    for (int i = 0; i < loop->array_count; i++) {
        const carried_array *array = &loop->arrays[i];
        value *scalars = ARENA_NEW(check->memory, value, array->scalar_count);
        for (int k = 0; k < array->scalar_count; k++) {
            scalars[k] = variable_at(check, array->first_scalar + k)->content;
        }
        value content = variable_at(check, array->variable)->content;
        content.view = choice_put_together(check, array->forms, scalars);
        assign_value(check, array->variable, content);
    }
}

// Ends the body's instructions. A form that the loop does not carry yet is lost in this run.
static ir_inst *end_iteration(checker *check, const open_loop *loop)
{
    for (int i = 0; i < loop->array_count; i++) {
        const carried_array *array = &loop->arrays[i];
        const view *last = variable_at(check, array->variable)->content.view;
        const view *forms = choice_add_forms(check, array->forms, last);
        check->carried.forms[array->number] = forms;
        check->carried.has_grown |= forms != array->forms;
        scalar_list scalars = choice_take_apart(check, array->forms, last);
        for (int k = 0; k < scalars.count; k++) {
            assign(check, array->first_scalar + k, emit_value(check, scalars.items[k]));
        }
    }
    return emit_yield(check, loop->body);
}

static void carry_target(checker *check, open_loop *loop, const ast_node *target)
{
    int index = target->kind == AST_NAME ? variable_find(check, target->name) : -1;
    const variable *assigned = index < 0 ? NULL : variable_at(check, index);
    if (!assigned || !assigned->is_mutable || is_poison(assigned->content)) {
        return;
    }
    if (assigned->content.kind == VALUE_ARRAY) {
        carry_array(check, loop, index);
    } else if (assigned->content.ir->region != loop->body) {
        carry_tile(check, loop, index);
    }
}

// Carries each variable that the statements might assign.
static void carry_assigned(checker *check, open_loop *loop, const ast_node *statements)
{
    for (const ast_node *node = statements; node; node = node->next) {
        check->steps++;
        if (node->kind == AST_ASSIGN) {
            for (const ast_node *target = node->first; target; target = target->next) {
                carry_target(check, loop, target);
            }
        } else if (node->kind == AST_BLOCK) {
            carry_assigned(check, loop, node->first);
        } else if (node->kind == AST_IF || node->kind == AST_FOR || node->kind == AST_WHILE) {
            carry_assigned(check, loop, node->kind == AST_IF ? node->second : NULL);
            carry_assigned(check, loop, node->third);
        }
    }
}

static void loop_begin(checker *check, open_loop *loop, ir_inst *inst, const ast_node *block)
{
    *loop = (open_loop){.inst = inst, .body = ir_add_region(check->kernel, inst)};
    loop->site_count = check->frame->site_count;
    loop->variable_count = check->variable_count;
    if (inst->op == IR_FOR) {
        ir_add_param(check->kernel, loop->body, ir_scalar_type(TILE_I64));
    }
    carry_assigned(check, loop, block);
    loop->outer_region = region_enter(check, loop->body);
    assemble_arrays(check, loop);
    state_enter(check, &loop->state);
}

static void loop_leave(checker *check, const open_loop *loop)
{
    state_leave(check, &loop->state);
    variables_drop(check, loop->variable_count);
}

// A parameter that is dropped keeps its region and has -1 - (its operand's number) as its index.
static ir_value *undropped(const open_loop *loop, ir_value *const *initial, ir_value *used)
{
    return used->region == loop->body && used->index < 0 ? initial[-1 - used->index] : used;
}

static void replace_dropped(checker *check, const open_loop *loop, ir_value *const *initial)
{
    IR_WALK (inst, loop->body) {
        check->steps++;
        for (int i = 0; i < inst->operand_count; i++) {
            inst->operands[i] = undropped(loop, initial, inst->operands[i]);
        }
    }
    for (int i = loop->site_count; i < check->frame->site_count; i++) {
        const return_site *site = &check->frame->sites[i];
        for (value *held = site->values; held < site->values + site->count; held++) {
            if (held->kind == VALUE_TILE) {
                held->ir = undropped(loop, initial, held->ir);
            }
        }
    }
}

// An array is made of values that `replace_dropped` does not reach.
static bool returns_array(const checker *check, const open_loop *loop)
{
    for (int i = loop->site_count; i < check->frame->site_count; i++) {
        const return_site *site = &check->frame->sites[i];
        for (int k = 0; k < site->count; k++) {
            if (site->values[k].kind == VALUE_ARRAY) {
                return true;
            }
        }
    }
    return false;
}

// Yields the variables that did change, and makes the others plain uses of their first values.
static void yield_carried(checker *check, open_loop *loop, ir_inst *yield)
{
    ir_inst *inst = loop->inst;
    ir_region *body = loop->body;
    int count = loop->carried_count;
    inst->operand_count -= count;
    body->param_count -= count;
    size_t size = sizeof(ir_value *);
    ir_value **initial =
        count ? arena_copy(check->memory, inst->operands + inst->operand_count, count, size) : NULL;
    ir_value **params = count ? body->params + body->param_count : NULL;
    bool may_drop = !returns_array(check, loop);
    loop->carried_count = 0;
    for (int i = 0; i < count; i++) {
        int index = loop->carried[i];
        ir_value *param = params[i];
        ir_value *last = variable_at(check, index)->content.ir;
        if (last == param && may_drop) {
            param->index = -1 - i;
            assign(check, index, initial[i]);
            continue;
        }
        param->index = body->param_count;
        body->params[body->param_count++] = param;
        inst->operands[inst->operand_count++] = initial[i];
        ir_add_operand(check->kernel, yield, last);
        loop->carried[loop->carried_count++] = index;
    }
    if (loop->carried_count < count) {
        replace_dropped(check, loop, initial);
    }
}

// Ends the body, but for the counter and the condition that an IR_LOOP needs.
static void loop_end(checker *check, open_loop *loop, ir_inst *yield)
{
    int returned = check->frame->returned;
    ir_value *no = emit_bool(check, false);
    if (flag_value(check, returned) != no) {
        ir_add_operand(check->kernel, loop->inst, no);
        ir_add_param(check->kernel, loop->body, no->type);
        ARENA_PUSH(check->memory, loop->carried, loop->carried_count, returned);
    }
    yield_carried(check, loop, yield);
    region_leave(check, loop->outer_region);
}

// `inst` has one result for each of the values that its first region yields first.
static void take_results(checker *check, const open_loop *loop, const ir_inst *inst)
{
    int first = inst->result_count - loop->carried_count;
    for (int i = 0; i < loop->carried_count; i++) {
        assign(check, loop->carried[i], inst->results[first + i]);
    }
    assemble_arrays(check, loop);
}

static void add_results(checker *check, const open_loop *loop)
{
    for (int i = loop->inst->op == IR_FOR; i < loop->body->param_count; i++) {
        ir_add_result(check->kernel, loop->inst, loop->body->params[i]->type);
    }
}

// `condition && !stopped`
static value unless_stopped(checker *check, const loop_state *state, value condition)
{
    ir_value *stopped = flag_value(check, state->stopped);
    if (stopped == emit_bool(check, false)) {
        return condition;
    }
    value goes_on = apply(check, IR_NOT, (value[]){value_tile(stopped)}, 1);
    bool is_always = condition.kind == VALUE_CONSTANT && condition.bits;
    return is_always ? goes_on : apply_binary(check, IR_AND, condition, goes_on);
}

// Whether to run again goes into the yield early, so that pruning sees it, and then to its end.
static void move_operand_last(ir_inst *yield, int position)
{
    ir_value *again = yield->operands[position];
    for (int i = position + 1; i < yield->operand_count; i++) {
        yield->operands[i - 1] = yield->operands[i];
    }
    yield->operands[yield->operand_count - 1] = again;
}

void check_while(checker *check, const ast_node *statement)
{
    open_loop loop;
    loop_begin(check, &loop, emit_statement(check, IR_LOOP, NULL, 0), statement->third);
    value condition = evaluate_condition(check, statement->first);
    if (condition.kind == VALUE_TILE) {
        branch choice;
        branch_begin(check, &choice, condition.ir);
        check_block(check, statement->third);
        branch_else(check);
        branch_end(check);
    } else if (condition.bits) {
        check_block(check, statement->third);
    }
    focus(check, statement->span);
    ir_value *again = emit_value(check, unless_stopped(check, &loop.state, condition));
    ir_inst *yield = end_iteration(check, &loop);
    ir_add_operand(check->kernel, yield, again);
    bool may_return = flag_value(check, check->frame->returned) != emit_bool(check, false);
    loop_end(check, &loop, yield);
    move_operand_last(yield, 0);
    add_results(check, &loop);
    take_results(check, &loop, loop.inst);
    if (may_return && condition.kind == VALUE_CONSTANT && !loop.state.has_break) {
        assign(check, check->frame->returned, emit_bool(check, true));
    }
    loop_leave(check, &loop);
}

typedef struct {
    value start, stop, step;
} range;

// Whether the counter is in the range, or with `ahead` whether its next value is. Distances are
// unsigned, so that no step can overflow.
static value is_in_range(checker *check, const range *bounds, value counter, bool ahead)
{
    exact_int step = 0;
    bool is_known = get_integer(bounds->step, &step);
    value ways[2] = {value_bool(false), value_bool(false)};
    for (int down = 0; down < 2; down++) {
        if (is_known && (down ? step >= 0 : step <= 0)) {
            continue;
        }
        value low = down ? bounds->stop : counter;
        value high = down ? counter : bounds->stop;
        if (ahead && (step == 1 || step == -1)) {
            *(down ? &high : &low) = apply_binary(check, IR_ADD, counter, bounds->step);
        } else if (ahead) {
            value stride = down ? apply(check, IR_NEG, &bounds->step, 1) : bounds->step;
            high = cast_value(check, apply_binary(check, IR_SUB, high, low), TILE_U64);
            low = cast_value(check, stride, TILE_U64);
        }
        ways[down] = apply_binary(check, IR_LT, low, high);
    }
    if (is_known) {
        return ways[step < 0];
    }
    value is_up = apply_binary(check, IR_LT, value_int(0), bounds->step);
    value is_down = apply_binary(check, IR_LT, bounds->step, value_int(0));
    return apply_select(check, is_up, ways[0], apply_binary(check, IR_AND, is_down, ways[1]));
}

// Turns the finished IR_FOR into an IR_LOOP that carries its counter, within an `if`.
static const ir_inst *make_leavable(checker *check, open_loop *loop, const range *bounds)
{
    ir_inst *inst = loop->inst;
    inst->op = IR_LOOP;
    inst->operand_count -= 2;
    for (int i = 1; i < inst->operand_count; i++) {
        inst->operands[i] = inst->operands[i + 2];
    }
    add_results(check, loop);
    value runs = is_in_range(check, bounds, bounds->start, false);
    if (runs.kind == VALUE_CONSTANT && runs.bits) {
        return inst;
    }
    ir_inst *choice = emit_statement(check, IR_IF, (ir_value *[]){emit_value(check, runs)}, 1);
    ir_region *then = ir_add_region(check->kernel, choice);
    ir_remove(inst);
    ir_insert(&(ir_builder){check->kernel, then, .before = NULL}, inst);
    ir_inst *looped = emit_yield(check, then);
    ir_inst *skipped = emit_yield(check, ir_add_region(check->kernel, choice));
    for (int i = 1; i < inst->result_count; i++) {
        ir_add_operand(check->kernel, looped, inst->results[i]);
        ir_add_operand(check->kernel, skipped, inst->operands[i]);
        ir_add_result(check->kernel, choice, inst->results[i]->type);
    }
    return choice;
}

static void check_iteration(checker *check, const ast_node *statement, value counter,
                            const range *bounds)
{
    exact_int step = 0;
    get_integer(bounds->step, &step);
    counter.step = (int64_t)step;
    int index = variable_declare(check, statement->first->name, statement->first->span, counter);
    variable_at(check, index)->is_counter = true;
    check_block(check, statement->third);
    variables_drop(check, index);
    focus(check, statement->span);
}

static void check_counted(checker *check, const ast_node *statement, const range *bounds)
{
    ir_value *operands[3];
    operands[0] = emit_value(check, bounds->start);
    operands[1] = emit_value(check, bounds->stop);
    operands[2] = emit_value(check, bounds->step);
    open_loop loop;
    loop_begin(check, &loop, emit_statement(check, IR_FOR, operands, 3), statement->third);
    value counter = value_tile(loop.body->params[0]);
    check_iteration(check, statement, counter, bounds);
    if (flag_value(check, loop.state.stopped) == emit_bool(check, false)) {
        loop_end(check, &loop, end_iteration(check, &loop));
        add_results(check, &loop);
        take_results(check, &loop, loop.inst);
    } else {
        value again = unless_stopped(check, &loop.state, is_in_range(check, bounds, counter, true));
        value next = apply_binary(check, IR_ADD, counter, bounds->step);
        ir_inst *yield = end_iteration(check, &loop);
        ir_add_operand(check->kernel, yield, next.ir);
        ir_add_operand(check->kernel, yield, emit_value(check, again));
        loop_end(check, &loop, yield);
        move_operand_last(yield, 1);
        take_results(check, &loop, make_leavable(check, &loop, bounds));
    }
    loop_leave(check, &loop);
}

static void check_unrolled(checker *check, const ast_node *statement, const range *bounds)
{
    int64_t start = 0;
    int64_t stop = 0;
    int64_t step = 0;
    const char *what = "the range of `@unroll`";
    if (!expect_constant_int(check, bounds->start, what, &start) ||
        !expect_constant_int(check, bounds->stop, what, &stop) ||
        !expect_constant_int(check, bounds->step, what, &step)) {
        return;
    }
    if (step && ((exact_int)stop - start) / step > MAX_OPERATIONS) {
        fail_too_large(check, "");
        return;
    }
    int errors_before = check->context->error_count;
    loop_state state;
    state_enter(check, &state);
    for (exact_int counter = start; step > 0 ? counter < stop : step < 0 && counter > stop;
         counter += step) {
        ir_value *stopped = flag_value(check, state.stopped);
        bool is_guarded = stopped != emit_bool(check, false);
        if (stopped == emit_bool(check, true) || check->context->error_count > errors_before ||
            !spend(check, ITERATION_STEPS)) {
            break;
        }
        if (is_guarded) {
            guard_begin(check, stopped);
        }
        assign(check, state.skipping, emit_bool(check, false));
        check_iteration(check, statement, value_int((int64_t)counter), bounds);
        if (is_guarded) {
            assign(check, state.skipping, emit_bool(check, false));
            guard_end(check);
        }
    }
    state_leave(check, &state);
}

// False after reporting an error; the bounds are then still fit to check the body with.
static bool evaluate_range(checker *check, const ast_node *node, range *bounds)
{
    *bounds = (range){value_int(0), value_int(0), value_int(1)};
    int count = ast_count(node->second);
    if (count < 1 || count > 3) {
        fail(check, node->span, "`range` takes 1 to 3 arguments, not %d", count);
        return false;
    }
    value *places[] = {&bounds->start, &bounds->stop, &bounds->step};
    value **place = count == 1 ? places + 1 : places;
    bool is_sound = true;
    for (const ast_node *argument = node->second; argument; argument = argument->next, place++) {
        value bound = evaluate(check, argument);
        focus(check, argument->span);
        bound = is_scalar(bound) ? convert_index(check, bound)
                                 : fail_expected(check, bound, "a scalar integer for `range`");
        is_sound &= !is_poison(bound);
        **place = is_poison(bound) ? **place : bound;
    }
    return is_sound;
}

void check_for(checker *check, const ast_node *statement)
{
    range bounds;
    bool is_sound = evaluate_range(check, statement->second, &bounds);
    focus(check, statement->span);
    if (!(statement->flags & AST_IS_UNROLLED)) {
        check_counted(check, statement, &bounds);
    } else if (is_sound) {
        check_unrolled(check, statement, &bounds);
    }
}
