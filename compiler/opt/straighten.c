// Gives every loop of dots one of the two forms that can be pipelined: a `for` with a constant step
// above 0, or a `loop`. In both the dots stand in the body itself, so that each iteration runs
// them. All else that decides which iterations there are becomes scalar work at the body's end.
//
// Each call takes every such loop one step on, and leaves much for the other passes to tidy:
//
//   count by hand   for i in a..b by s {B}   =>  if it runs { loop { B; i += s } while in range }
//   lift a guard    loop { H; if g {D}; T }  =>  seek; if found { loop { H; D; T; seek } }
//   join a nest     loop { H; loop {D}; T }  =>  H; loop { D; if the inner one ends { T; H } }
//
// `seek` runs the iterations in which `g` is false, up to the next in which it is true. `while`,
// `break`, `continue` and `if` are all such guards.
#include "compiler/ir/loop.h"
#include "compiler/opt/passes.h"

typedef struct {
    ir_kernel *kernel;
    ir_inst *loop;
    ir_inst *core; // the body's one branch or loop with dots
    ir_value **map;
    ir_value *truths[2];
} reshaper;

static bool has_dots(const ir_inst *inst)
{
    return inst->op == IR_DOT || (inst->regions[0] && ir_contains(inst->regions[0], IR_DOT)) ||
           (inst->regions[1] && ir_contains(inst->regions[1], IR_DOT));
}

static ir_value *mapped(const reshaper *s, ir_value *value)
{
    return s->map[value->id] ? s->map[value->id] : value;
}

static ir_value **new_list(const reshaper *s, int count)
{
    return ARENA_NEW(&s->kernel->context->memory, ir_value *, count);
}

static ir_value **copy_list(const reshaper *s, ir_value *const *values, int count)
{
    ir_value **copy = new_list(s, count + 1);
    for (int i = 0; i < count; i++) {
        copy[i] = values[i];
    }
    return copy;
}

static void bind(const reshaper *s, ir_value *const *old, ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        s->map[old[i]->id] = values[i];
    }
}

static void look_up(const reshaper *s, ir_value *const *old, ir_value **values, int count)
{
    for (int i = 0; i < count; i++) {
        values[i] = mapped(s, old[i]);
    }
}

static void copy_between(const reshaper *s, ir_builder *builder, const ir_inst *first,
                         const ir_inst *end)
{
    for (const ir_inst *inst = first; inst != end; inst = inst->next) {
        ir_clone_with_limits(builder, inst, s->map);
    }
}

// Closes a branch whose other side leaves `otherwise`, and gives the results in `values`.
static void join_with(const reshaper *s, ir_builder *then, ir_value **values,
                      ir_value *const *otherwise, int count)
{
    ir_builder other = branch_turn(then, values, count);
    ir_value **results = copy_list(s, otherwise, count);
    branch_close(&other, results, count);
    for (int i = 0; i < count; i++) {
        values[i] = results[i];
    }
}

// Puts the values in place of the loop's results, by way of a branch that is always taken.
static void replace_loop(const reshaper *s, ir_builder *builder, ir_value *const *values)
{
    int count = s->loop->result_count;
    ir_builder then = branch_open(builder, s->truths[true]);
    ir_builder otherwise = branch_turn(&then, values, count);
    ir_build(&otherwise, IR_YIELD, values, count);
    for (int i = 0; i < count; i++) {
        ir_hand_over(s->kernel, s->loop->results[i], then.region->owner);
    }
    ir_remove(s->loop);
}

// ---- Counting by hand ----

// The range of a carried value is seldom found. A mask that changes nothing shows it again, and so
// spares each access its checks for overflow and for a position below zero.
static ir_value *show_range(ir_builder *builder, ir_value *counter, value_range range)
{
    if (range.min < 0 || range.max < 1) {
        return counter;
    }
    int64_t mask = INT64_MAX >> (__builtin_clzll((uint64_t)range.max) - 1);
    return ir_build_binary(builder, IR_AND, counter, ir_build_int(builder, mask));
}

static void count_by_hand(const reshaper *s, ir_builder *builder, const value_range *ranges)
{
    const ir_region *old = s->loop->regions[0];
    ir_value *stop = s->loop->operands[1];
    ir_value *step = s->loop->operands[2];
    int count = s->loop->result_count;
    ir_value **values = new_list(s, count + 1);
    values[0] = s->loop->operands[0];
    look_up(s, s->loop->operands + 3, values + 1, count);

    ir_builder then = branch_open(builder, loop_is_before(builder, values[0], stop, step));
    ir_builder body = loop_open(&then, NULL, values, count + 1);
    bind(s, old->params, values, count + 1);
    s->map[old->params[0]->id] = show_range(&body, values[0], ranges[old->params[0]->id]);
    copy_between(s, &body, old->first, old->last);
    look_up(s, old->last->operands, values + 1, count);
    ir_value *next = ir_build_binary(&body, IR_ADD, values[0], step);
    ir_value *again = loop_is_before(&body, next, stop, step);
    if (!range_is_exact(IR_ADD, ranges[old->params[0]->id], ranges[step->id], TILE_I64)) {
        again = ir_build_binary(&body, IR_AND, again, loop_is_before(&body, values[0], next, step));
    }
    values[0] = next;
    loop_close(&body, values, again);
    join_with(s, &then, values + 1, s->loop->operands + 3, count);
    replace_loop(s, builder, values + 1);
}

// Whether a load's place follows from more than the counter, by arithmetic.
static bool loads_from_state(const reshaper *s)
{
    const ir_region *body = s->loop->regions[0];
    bool *has_state = ARENA_NEW(&s->kernel->context->memory, bool, s->kernel->value_count);
    for (int i = 1; i < body->param_count; i++) {
        has_state[body->params[i]->id] = !body->params[i]->type.rank;
    }
    IR_FOR_EACH (inst, body) {
        bool inherits = false;
        for (int i = 0; i < inst->operand_count; i++) {
            inherits |= has_state[inst->operands[i]->id];
        }
        if (inherits && inst->op == IR_LOAD && inst->results[0]->type.rank > 1) {
            return true;
        }
        for (int i = 0; i < inst->result_count; i++) {
            const ir_value *result = inst->results[i];
            has_state[result->id] =
                inherits || (ir_has_flag(inst, OP_CONTROL) && !result->type.rank);
        }
    }
    return false;
}

static bool is_plainly_counted(const reshaper *s)
{
    int64_t step = 0;
    return is_integer_constant(s->loop->operands[2], &step) && step > 0 && step <= INT32_MAX &&
           !loads_from_state(s);
}

// ---- Lifting a guard ----

// Whether the instructions only pass tiles on.
static bool is_scalar_code(const ir_inst *first, const ir_inst *end)
{
    for (const ir_inst *inst = first; inst != end; inst = inst->next) {
        bool is_control = ir_has_flag(inst, OP_CONTROL);
        for (int i = 0; i < 2 && is_control && inst->regions[i]; i++) {
            if (!is_scalar_code(inst->regions[i]->first, inst->regions[i]->last)) {
                return false;
            }
        }
        for (int i = 0; i < inst->operand_count && !is_control; i++) {
            if (inst->operands[i]->type.rank) {
                return false;
            }
        }
    }
    return true;
}

static void mark_operands(const ir_inst *inst, bool *marks)
{
    for (int i = 0; i < inst->operand_count; i++) {
        marks[inst->operands[i]->id] = true;
    }
    for (int i = 0; i < 2 && inst->regions[i]; i++) {
        IR_FOR_EACH (inner, inst->regions[i]) {
            mark_operands(inner, marks);
        }
    }
}

static bool has_marked_result(const ir_inst *inst, const bool *marks)
{
    for (int i = 0; i < inst->result_count; i++) {
        if (marks[inst->results[i]->id]) {
            return true;
        }
    }
    return false;
}

static bool has_flag_within(const ir_inst *inst, unsigned flags, bool counts_debugging)
{
    bool found = ir_has_flag(inst, flags) &&
                 (counts_debugging || (inst->op != IR_ASSERT && inst->op != IR_PRINT));
    for (int i = 0; i < 2 && inst->regions[i]; i++) {
        IR_FOR_EACH (inner, inst->regions[i]) {
            found |= has_flag_within(inner, flags, counts_debugging);
        }
    }
    return found;
}

// Marks the values that the guard needs. NULL unless it can be worked out early, and cheaply.
static const bool *find_guard_values(const reshaper *s)
{
    bool *needed = ARENA_NEW(&s->kernel->context->memory, bool, s->kernel->value_count);
    needed[s->core->operands[0]->id] = true;
    bool reads = false;
    for (const ir_inst *inst = s->core->previous; inst; inst = inst->previous) {
        if (!has_marked_result(inst, needed)) {
            if (reads && has_flag_within(inst, OP_EFFECT, false)) {
                return NULL;
            }
            continue;
        }
        if (!is_scalar_code(inst, inst->next) || has_flag_within(inst, OP_EFFECT, true)) {
            return NULL;
        }
        reads |= has_flag_within(inst, OP_READS, true);
        mark_operands(inst, needed);
    }
    return needed;
}

// One iteration in which the guard is known. `values` are the carried ones, and then whether to go
// on.
static void build_iteration(const reshaper *s, ir_builder *builder, ir_value **values, bool guard)
{
    const ir_region *body = s->loop->regions[0];
    const ir_region *side = s->core->regions[!guard];
    const ir_value *condition = s->core->operands[0];
    bind(s, body->params, values, body->param_count);
    copy_between(s, builder, body->first, s->core);
    s->map[condition->id] = s->truths[guard];
    copy_between(s, builder, side->first, side->last);
    for (int i = 0; i < s->core->result_count; i++) {
        s->map[s->core->results[i]->id] = mapped(s, side->last->operands[i]);
    }
    copy_between(s, builder, s->core->next, body->last);
    look_up(s, body->last->operands, values, body->param_count + 1);
    s->map[condition->id] = NULL;
}

// Whether the guard is `wanted` in the iteration that starts with these values. It may be one past
// the end, unless `is_sure`.
static ir_value *build_guard(const reshaper *s, ir_builder *builder, ir_value *const *values,
                             const bool *guard_values, bool wanted, bool is_sure)
{
    const ir_region *old = s->loop->regions[0];
    bind(s, old->params, values, old->param_count);
    for (const ir_inst *inst = old->first; inst != s->core; inst = inst->next) {
        if (has_marked_result(inst, guard_values)) {
            (is_sure ? ir_clone_with_limits : ir_clone)(builder, inst, s->map);
        }
    }
    ir_value *guard = mapped(s, s->core->operands[0]);
    return wanted ? guard : ir_build_unary(builder, IR_NOT, guard->type, guard);
}

// Runs iterations until the guard is `wanted`. The value after the carried ones says if it ever
// was.
static void build_seek(const reshaper *s, ir_builder *builder, ir_value **values,
                       const bool *guard_values, bool wanted)
{
    int count = s->loop->result_count;
    values[count] = s->truths[false];
    ir_builder body = loop_open(builder, NULL, values, count + 1);
    ir_value *found = build_guard(s, &body, values, guard_values, wanted, true);

    ir_value **passed = copy_list(s, values, count);
    ir_builder then = branch_open(&body, found);
    passed[count] = s->truths[false];
    ir_builder otherwise = branch_turn(&then, passed, count + 1);
    build_iteration(s, &otherwise, values, !wanted);
    branch_close(&otherwise, values, count + 1);
    ir_value *again = values[count];
    values[count] = found;
    loop_close(&body, values, again);
}

static bool can_lift(const reshaper *s)
{
    const ir_region *light = s->core->regions[ir_contains(s->core->regions[0], IR_DOT)];
    return is_scalar_code(light->first, light->last) &&
           is_scalar_code(s->core->next, s->loop->regions[0]->last) && find_guard_values(s);
}

// Whether the guard may be worked out for an iteration that does not run.
static bool guard_always_ends(const reshaper *s, const bool *guard_values)
{
    for (const ir_inst *inst = s->core->previous; inst; inst = inst->previous) {
        if (inst->regions[0] && has_marked_result(inst, guard_values)) {
            return false;
        }
    }
    return true;
}

static void lift_guard(const reshaper *s, ir_builder *builder)
{
    bool wanted = ir_contains(s->core->regions[0], IR_DOT);
    const bool *guard_values = find_guard_values(s);
    int count = s->loop->result_count;
    ir_value **values = copy_list(s, s->loop->operands, count);
    build_seek(s, builder, values, guard_values, wanted);

    ir_value **if_none = copy_list(s, values, count);
    ir_builder then = branch_open(builder, values[count]);
    ir_builder body = loop_open(&then, NULL, values, count);
    build_iteration(s, &body, values, wanted);
    ir_value **if_last = copy_list(s, values, count);
    // Most often the very next iteration will do. Its test has no branch, and hides among the dots.
    if_last[count] =
        guard_always_ends(s, guard_values)
            ? ir_build_binary(&body, IR_AND, values[count],
                              build_guard(s, &body, values, guard_values, wanted, false))
            : s->truths[false];
    ir_builder goes_on =
        branch_open(&body, ir_build_binary(&body, IR_NE, values[count], if_last[count]));
    build_seek(s, &goes_on, values, guard_values, wanted);
    join_with(s, &goes_on, values, if_last, count + 1);
    loop_close(&body, values, values[count]);
    join_with(s, &then, values, if_none, count);
    replace_loop(s, builder, values);
}

// ---- Joining a nest ----

// The inner loop's number for the tile that the outer one carries as `index`, or -1 if the tile
// does more than go in and come out.
static int inner_index(const reshaper *s, int index)
{
    const ir_value *next = loop_next(s->loop, index);
    bool passes =
        next->inst == s->core && loop_first(s->core, next->index) == loop_param(s->loop, index);
    return passes ? next->index : -1;
}

static bool can_join(const reshaper *s)
{
    const ir_region *body = s->loop->regions[0];
    for (int i = 0; i < s->loop->result_count; i++) {
        if (s->loop->results[i]->type.rank && inner_index(s, i) < 0) {
            return false;
        }
    }
    for (const ir_inst *inst = body->first; inst != s->core; inst = inst->next) {
        for (int i = 0; i < inst->result_count; i++) {
            if (inst->results[i]->type.rank) {
                return false;
            }
        }
    }
    return is_scalar_code(body->first, s->core) && is_scalar_code(s->core->next, body->last);
}

// The joined loop carries the outer loop's values, all that its head defines, and the inner loop's.
static ir_value **list_nest_values(const reshaper *s, int *count)
{
    arena *memory = &s->kernel->context->memory;
    const ir_region *body = s->loop->regions[0];
    ir_value **list = NULL;
    *count = 0;
    for (int i = 0; i < body->param_count; i++) {
        ARENA_PUSH(memory, list, *count, body->params[i]);
    }
    for (const ir_inst *inst = body->first; inst != s->core; inst = inst->next) {
        for (int i = 0; i < inst->result_count; i++) {
            ARENA_PUSH(memory, list, *count, inst->results[i]);
        }
    }
    for (int i = 0; i < s->core->result_count; i++) {
        ARENA_PUSH(memory, list, *count, loop_param(s->core, i));
    }
    return list;
}

// Runs the outer head on the first of `values`, and completes them.
static void build_head(const reshaper *s, ir_builder *builder, ir_value *const *carried,
                       ir_value **values, int count)
{
    const ir_region *body = s->loop->regions[0];
    int inner = count - s->core->result_count;
    bind(s, body->params, values, body->param_count);
    copy_between(s, builder, body->first, s->core);
    look_up(s, carried, values, inner);
    look_up(s, s->core->operands, values + inner, count - inner);
}

static void join_nest(const reshaper *s, ir_builder *builder)
{
    const ir_region *outer_body = s->loop->regions[0];
    const ir_region *inner_body = s->core->regions[0];
    int count = 0;
    ir_value *const *carried = list_nest_values(s, &count);
    int outer = s->loop->result_count;
    int inner = count - s->core->result_count;
    ir_value **values = new_list(s, count + 1);
    look_up(s, s->loop->operands, values, outer);
    build_head(s, builder, carried, values, count);

    ir_builder body = loop_open(builder, NULL, values, count);
    bind(s, carried, values, count);
    copy_between(s, &body, inner_body->first, inner_body->last);
    look_up(s, inner_body->last->operands, values + inner, count - inner + 1);
    ir_builder stays = branch_open(&body, values[count]);
    values[count] = s->truths[true];
    ir_builder moves = branch_turn(&stays, values, count + 1);

    bind(s, s->core->results, values + inner, count - inner);
    copy_between(s, &moves, s->core->next, outer_body->last);
    look_up(s, outer_body->last->operands, values, outer);
    ir_value **if_last = copy_list(s, values, count);
    if_last[count] = s->truths[false];
    ir_builder goes_on = branch_open(&moves, mapped(s, loop_condition(s->loop)));
    build_head(s, &goes_on, carried, values, count);
    join_with(s, &goes_on, values, if_last, count + 1);
    branch_close(&moves, values, count + 1);
    loop_close(&body, values, values[count]);

    for (int i = 0; i < outer; i++) {
        values[i] = values[i]->type.rank ? values[inner + inner_index(s, i)] : values[i];
    }
    replace_loop(s, builder, values);
}

// ---- Choosing a step ----

// NULL if the body has dots of its own, or several parts with some.
static ir_inst *find_core(const ir_inst *loop, bool *has_own_dots)
{
    ir_inst *core = NULL;
    int count = 0;
    IR_FOR_EACH (inst, loop->regions[0]) {
        *has_own_dots |= inst->op == IR_DOT;
        count += has_dots(inst);
        core = has_dots(inst) ? inst : core;
    }
    return count == 1 && !*has_own_dots ? core : NULL;
}

static ir_builder begin(reshaper *s, ir_inst *loop)
{
    ir_builder builder = ir_builder_before(s->kernel, loop);
    s->loop = loop;
    s->map = new_list(s, s->kernel->value_count);
    s->truths[false] = ir_build_constant(&builder, TILE_BOOL, false);
    s->truths[true] = ir_build_constant(&builder, TILE_BOOL, true);
    return builder;
}

static bool take_step(ir_kernel *kernel, ir_inst *loop, const value_range *ranges)
{
    bool has_own_dots = false;
    reshaper s = {kernel, loop, find_core(loop, &has_own_dots), NULL, {NULL}};
    bool can_go_on = s.core && (s.core->op == IR_IF ? can_lift(&s) : can_join(&s));
    if (!can_go_on && !(has_own_dots && loop->op == IR_FOR && !is_plainly_counted(&s))) {
        return false;
    }
    ir_builder builder = begin(&s, can_go_on && s.core->op == IR_FOR ? s.core : loop);
    if (s.loop->op == IR_FOR) {
        count_by_hand(&s, &builder, ranges);
    } else {
        (s.core->op == IR_IF ? lift_guard : join_nest)(&s, &builder);
    }
    return true;
}

// Inner loops go first.
static bool straighten_region(ir_kernel *kernel, ir_region *region, const value_range *ranges)
{
    bool changed = false;
    IR_FOR_EACH (inst, region) {
        bool inner_changed = false;
        for (int i = 0; i < 2 && ir_has_flag(inst, OP_CONTROL) && inst->regions[i]; i++) {
            inner_changed |= straighten_region(kernel, inst->regions[i], ranges);
        }
        changed |= inner_changed || (ir_is_loop(inst) && take_step(kernel, inst, ranges));
    }
    return changed;
}

bool opt_straighten_step(ir_kernel *kernel)
{
    return ir_contains(kernel->body, IR_DOT) &&
           straighten_region(kernel, kernel->body, find_ranges(kernel));
}
