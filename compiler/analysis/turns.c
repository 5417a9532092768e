#include "compiler/analysis/turns.h"

#include "compiler/analysis/places.h"
#include "compiler/ir/loop.h"
#include "runtime/arithmetic.h"

#include <stdlib.h>

// Steps and ranges stay below this, so that no sum of them overflows.
#define LARGEST ((int64_t)1 << 50)

typedef struct {
    arena *memory;
    const value_range *ranges;
    turn_form **forms;
} finder;

unsigned loops_down_to(int depth)
{
    return (1U << (depth > KNOWN_DEPTHS ? KNOWN_DEPTHS + 1 : depth)) - 1;
}

unsigned turn_changes(const turn_form *form)
{
    unsigned loops = form->wild;
    for (int depth = 0; depth < KNOWN_DEPTHS; depth++) {
        loops |= (unsigned)(form->steps[depth] != 0) << depth;
    }
    return loops;
}

unsigned turn_tells(const turn_form *form, int64_t width)
{
    bool is_whole = form->tells.part == TELLS_ALL && llabs(form->tells.factor) >= width;
    unsigned told = is_whole ? form->tells.loops : 0;
    wide_int reach = width; // of all that the loops further in compute
    for (int depth = KNOWN_DEPTHS - 1; depth >= 0 && !(form->wild >> depth); depth--) {
        int64_t step = llabs(form->steps[depth]);
        told |= (unsigned)(step >= reach) << depth;
        if (step && (!form->trips[depth] || form->inexact >> depth & 1)) {
            break;
        }
        reach += (wide_int)step * (form->trips[depth] - 1);
    }
    return told;
}

static uint64_t whole_key(const turn_form *form)
{
    return mix_keys(form->key, mix_keys((uint64_t)form->low, (uint64_t)form->high));
}

static bool is_number(const turn_form *form)
{
    return !form->key && form->low == form->high;
}

// One value for all elements and all turns.
static bool is_still(const turn_form *form)
{
    return !turn_changes(form) && !form->is_uneven && form->low == form->high;
}

static int64_t common_factor(int64_t a, int64_t b)
{
    return b ? common_factor(b, a % b) : llabs(a);
}

static bool set_small(int64_t *number, wide_int value)
{
    *number = (int64_t)value;
    return value > -LARGEST && value < LARGEST;
}

// False if too little would be known of the result.
static bool add_scaled(turn_form *sum, const turn_form *term, int64_t factor)
{
    int64_t multiple = 0;
    bool is_sound =
        set_small(&sum->low, sum->low + (wide_int)factor * (factor < 0 ? term->high : term->low)) &&
        set_small(&sum->high,
                  sum->high + (wide_int)factor * (factor < 0 ? term->low : term->high)) &&
        set_small(&multiple, (wide_int)factor * term->multiple);
    if (turn_changes(term)) {
        sum->tells = turn_changes(sum) ? (telling){0} : term->tells;
        is_sound &= set_small(&sum->tells.factor, (wide_int)factor * sum->tells.factor);
    }
    for (int depth = 0; depth < KNOWN_DEPTHS; depth++) {
        int64_t step = term->steps[depth];
        is_sound &= !(step && sum->steps[depth] && (sum->inexact | term->inexact) >> depth & 1) &&
                    set_small(&sum->steps[depth], sum->steps[depth] + (wide_int)factor * step);
        sum->trips[depth] = step ? term->trips[depth] : sum->trips[depth];
    }
    if (term->stepping && (!sum->stepping || ir_region_within(term->stepping, sum->stepping))) {
        sum->stepping = term->stepping;
    }
    sum->key += term->key * (uint64_t)factor;
    sum->multiple = is_sound ? common_factor(sum->multiple, multiple) : 1;
    sum->wild |= term->wild;
    sum->inexact |= term->inexact;
    sum->is_uneven |= term->is_uneven;
    return is_sound && (!term->stepping || ir_region_within(sum->stepping, term->stepping));
}

// Whether it is one value for all turns, which moves whatever it multiplies or is added to.
static bool is_sure_factor(const finder *f, const ir_value *value)
{
    const turn_form *form = f->forms[value->id];
    value_range range = f->ranges[value->id];
    return is_number(form) || (is_still(form) && (range.min > 0 || range.max < 0));
}

// `by` is still, and not 0 unless it is a number.
static bool multiply(turn_form *form, const turn_form *moving, const turn_form *by)
{
    if (is_number(by)) {
        return add_scaled(form, moving, by->low);
    }
    turn_form whole = *moving;
    whole.multiple = common_factor(moving->multiple, moving->low);
    whole.low = whole.high = 0;
    bool is_sound = add_scaled(form, &whole, common_factor(by->multiple, by->low));
    form->key = mix_keys(IR_MUL, whole_key(moving) + whole_key(by));
    form->inexact = turn_changes(form);
    return is_sound && moving->low == moving->high;
}

static bool find_linear(const finder *f, const ir_inst *inst, turn_form *form)
{
    const ir_type *type = &inst->results[0]->type;
    if (inst->op == IR_CONSTANT) {
        return set_small(&form->low, scalar_to_int(type->element, inst->bits)) &&
               set_small(&form->high, form->low);
    }
    if (inst->op == IR_ARANGE) {
        form->high = type->shape[0] - 1;
        return true;
    }
    const turn_form *a = inst->operand_count ? f->forms[inst->operands[0]->id] : NULL;
    const turn_form *b = a ? f->forms[inst->operands[inst->operand_count - 1]->id] : NULL;
    if (!b || dtype_bytes(type->element) < 4) {
        return false;
    }
    if (inst->op == IR_ADD || inst->op == IR_SUB) {
        return add_scaled(form, a, 1) && add_scaled(form, b, inst->op == IR_ADD ? 1 : -1);
    }
    if (inst->op == IR_MUL || inst->op == IR_MUL_SATURATE) {
        bool is_by_a = is_number(a) || !is_still(b);
        const ir_value *by = inst->operands[!is_by_a];
        const turn_form *moving = is_by_a ? b : a;
        bool is_known = turn_changes(moving) ? is_sure_factor(f, by) : is_still(f->forms[by->id]);
        return is_known && multiply(form, moving, f->forms[by->id]);
    }
    if (inst->op == IR_SHL) {
        return is_number(b) && b->low >= 0 && b->low < 32 && add_scaled(form, a, 1LL << b->low);
    }
    return (ir_is_shaping(inst) || inst->op == IR_CAST) && add_scaled(form, a, 1);
}

static telling find_telling(const finder *f, const ir_inst *inst, int depth)
{
    if (inst->op == IR_ATOMIC) {
        const turn_form *step =
            inst->access->atomic == ATOMIC_ADD ? f->forms[ir_access_data(inst, 0)->id] : NULL;
        bool is_ticket = step && is_number(step) && step->low == 1 && !inst->access->rank;
        return is_ticket ? (telling){TELLS_ALL, 0, loops_down_to(depth), 1} : (telling){0};
    }
    bool is_quotient = inst->op == IR_DIV || inst->op == IR_QUOT;
    if (!is_quotient && inst->op != IR_MOD && inst->op != IR_REM) {
        return (telling){0};
    }
    const turn_form *a = f->forms[inst->operands[0]->id];
    const turn_form *b = f->forms[inst->operands[1]->id];
    uint64_t key =
        mix_keys(whole_key(a), whole_key(b) + (inst->op == IR_DIV || inst->op == IR_MOD));
    bool counts = is_still(b) && !a->is_uneven &&
                  (!a->stepping || ir_region_within(inst->parent, a->stepping));
    return (telling){is_quotient ? TELLS_QUOTIENT : TELLS_REMAINDER, key,
                     counts ? turn_tells(a, a->high - a->low + 1) : 0, 1};
}

static turn_form unknown_of(const ir_value *value, unsigned wild)
{
    return (turn_form){mix_keys(0, (uint64_t)value->id), .multiple = 1,
                       .is_uneven = value->type.rank > 0, .wild = wild};
}

static turn_form of_result(const finder *f, const ir_inst *inst, int index, int depth)
{
    turn_form form = {0};
    bool is_pure = inst->op <= IR_NUM_BLOCKS || inst->op == IR_ARANGE || ir_is_shaping(inst) ||
                   (ir_has_flag(inst, OP_ELEMENTWISE) && !inst->text);
    if (is_pure && find_linear(f, inst, &form)) {
        return form;
    }
    bool may_be_new = !is_pure && inst->op != IR_LOAD;
    form = unknown_of(inst->results[index], may_be_new ? loops_down_to(depth) : 0);
    uint64_t key = mix_keys(mix_keys(inst->op, inst->bits), mix_keys(inst->index, inst->start));
    for (int i = 0; i < inst->operand_count; i++) {
        const ir_value *value = inst->operands[i];
        bool is_constant = ir_is_constant(value, &(scalar_bits){0});
        turn_form other = unknown_of(value, is_constant ? 0 : loops_down_to(depth));
        const turn_form *operand = f->forms[value->id] ? f->forms[value->id] : &other;
        key = mix_keys(key, whole_key(operand));
        form.wild |= turn_changes(operand);
    }
    form.key = is_pure ? key : form.key;
    form.tells = find_telling(f, inst, depth);
    return form;
}

static void set_form(const finder *f, const ir_value *value, turn_form form)
{
    if (!f->forms[value->id]) {
        f->forms[value->id] = ARENA_NEW(f->memory, turn_form, 1);
    }
    *f->forms[value->id] = form;
}

const ir_region *find_stepping(const ir_value *next, const ir_value *counter,
                               const ir_region *around, const ir_value **step)
{
    const ir_inst *inst = next->inst;
    if (inst && (inst->op == IR_ADD || inst->op == IR_SUB) && inst->operands[0] == counter) {
        *step = next;
        return around;
    }
    for (int side = 0; inst && inst->op == IR_IF && side < 2; side++) {
        if (inst->regions[!side]->last->operands[next->index] == counter) {
            const ir_region *taken = inst->regions[side];
            return find_stepping(taken->last->operands[next->index], counter, taken, step);
        }
    }
    return NULL;
}

// The most turns from `first` up to `end`, or to one side of it if it is a minimum; or 0.
static int64_t count_trips(const finder *f, const turn_form *first, const ir_value *end,
                           int64_t step)
{
    const ir_inst *least = ir_match(end, IR_MIN);
    for (int i = 0; i < (least ? 2 : 1) && step > 0; i++) {
        const turn_form *limit = f->forms[(least ? least->operands[i] : end)->id];
        if (limit->key == first->key && limit->high > first->low) {
            return (limit->high - first->low + step - 1) / step;
        }
    }
    return 0;
}

static turn_form of_counter(const finder *f, const ir_inst *loop, const ir_value *param, int depth)
{
    turn_form wild = unknown_of(param, loops_down_to(depth + 1));
    int index = loop_index_of(param);
    const ir_value *next = NULL;
    const ir_region *stepping =
        index < 0 ? NULL : find_stepping(loop_next(loop, index), param, loop->regions[0], &next);
    if (depth >= KNOWN_DEPTHS || (index >= 0 && !stepping)) {
        return wild;
    }
    const turn_form *first =
        f->forms[(index < 0 ? loop->operands[0] : loop_first(loop, index))->id];
    const ir_value *gain = index < 0 ? loop->operands[2] : next->inst->operands[1];
    const turn_form *step = f->forms[gain->id];
    // A range whose step is 0 has no turn.
    if (!step || !(index < 0 ? is_still(step) : is_sure_factor(f, gain))) {
        return wild;
    }
    turn_form turns = {wild.key, .multiple = 1, .stepping = stepping};
    turns.steps[depth] = next && next->inst->op == IR_SUB ? -1 : 1;
    if (index < 0 && is_number(step)) {
        turns.trips[depth] = count_trips(f, first, loop->operands[1], step->low);
    }
    turn_form moved = {0};
    turn_form form = {0};
    bool is_sound = multiply(&moved, &turns, step) && add_scaled(&form, first, 1) &&
                    add_scaled(&form, &moved, 1);
    return is_sound ? form : wild;
}

static void find_in_region(const finder *f, const ir_region *region, int depth)
{
    IR_FOR_EACH (inst, region) {
        for (int side = 0; side < 2 && inst->regions[side] && ir_has_flag(inst, OP_CONTROL);
             side++) {
            const ir_region *inner = inst->regions[side];
            for (int i = 0; i < inner->param_count; i++) {
                if (dtype_is_integer(inner->params[i]->type.element)) {
                    set_form(f, inner->params[i], of_counter(f, inst, inner->params[i], depth));
                }
            }
            find_in_region(f, inner, depth + (inst->op != IR_IF));
        }
        for (int i = 0; i < inst->result_count; i++) {
            if (dtype_is_integer(inst->results[i]->type.element)) {
                set_form(f, inst->results[i], of_result(f, inst, i, depth));
            }
        }
    }
}

const turn_form *const *find_turn_forms(const ir_kernel *kernel, const value_range *ranges)
{
    arena *memory = &kernel->context->memory;
    finder f = {memory, ranges, ARENA_NEW(memory, turn_form *, kernel->value_count)};
    // A counter's step may stand in its loop, so the first walk is to learn the steps.
    find_in_region(&f, kernel->body, 0);
    find_in_region(&f, kernel->body, 0);
    return (const turn_form *const *)f.forms;
}

turn_form access_turn_form(const turn_form *const *forms, const ir_inst *access, int axis)
{
    turn_form form = *forms[ir_access_position(access, axis)->id];
    int along = access->access->tile_axis[axis];
    form.high += along < 0 ? 0 : ir_access_type(access)->shape[along] - 1;
    ir_value *first = NULL;
    ir_value *end = NULL;
    if (access_is_sliced(access, axis, &first, &end) && turn_changes(forms[first->id]) &&
        forms[first->id]->key == forms[end->id]->key) {
        form = *forms[first->id];
        form.high = forms[end->id]->high - 1;
    }
    if (form.stepping && !ir_region_within(access->parent, form.stepping)) {
        form.wild = loops_down_to(KNOWN_DEPTHS + 1);
        form.tells = (telling){0};
    }
    return form;
}
