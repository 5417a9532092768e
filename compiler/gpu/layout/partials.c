// Takes the meeting of threads out of a loop that only accumulates a reduction:
//
//     for ... { total = total * shrink + sum(tile) }
//
// Each thread then reduces what it holds and carries that *partial* result, and the threads combine
// theirs once, after the loop. Needs layouts, since they say which elements a thread holds.
#include "compiler/gpu/passes.h"

#define MOST_STEPS 16

// One instruction on the way from a carried value to its next: `value * factor op term`.
typedef struct {
    ir_inst *inst;
    ir_value *value;
    ir_value *factor, *term; // either may be NULL
} step;

typedef struct {
    step steps[MOST_STEPS];
    int count;
    ir_op op;
} accumulation;

// A reduction's operand, reshaped so that threads and registers select along different axes.
typedef struct {
    ir_type type;
    const layout *layout;
    unsigned in_registers, in_threads; // the axes that are reduced
} split;

typedef struct {
    gpu_plan *plan;
    int *uses;
    ir_inst **user; // by value id: the last one
} deferrer;

static const ir_value *behind_shaping(const ir_value *value)
{
    while (ir_is_shaping(value->inst)) {
        value = value->inst->operands[0];
    }
    return value;
}

// Whether it is `exp(a - max(a, b))`. An infinite factor would make NaN of a partial sum of 0.
static bool is_shrinking(const ir_value *factor)
{
    const ir_inst *power = behind_shaping(factor)->inst;
    const ir_inst *gap = power && (power->op == IR_EXP || power->op == IR_EXP2)
                             ? ir_match(power->operands[0], IR_SUB)
                             : NULL;
    const ir_inst *top = gap ? gap->operands[1]->inst : NULL;
    return top && (top->op == IR_MAX || top->op == IR_FMAX) &&
           (top->operands[0] == gap->operands[0] || top->operands[1] == gap->operands[0]);
}

static bool is_plain(const ir_inst *inst)
{
    return !inst->mode.flush && inst->mode.rounding == ROUND_NEAREST;
}

// False if the instruction does anything else with the value.
static bool read_step(const deferrer *state, ir_inst *inst, ir_value *value, accumulation *found)
{
    if (inst->operand_count < 2 || !is_plain(inst)) {
        return false;
    }
    ir_value *other = inst->operands[inst->operands[0] == value];
    step next = {inst, value, .term = other};
    ir_op op = inst->op;
    if (op == IR_MUL || (op == IR_FMA && inst->operands[2] != value)) {
        next = (step){inst, value, other, op == IR_FMA ? inst->operands[2] : NULL};
        op = IR_ADD;
        if (dtype_is_float(value->type.element) && !state->plan->kernel->fast &&
            !is_shrinking(other)) {
            return false;
        }
    } else if (op != IR_ADD && op != IR_MAX && op != IR_MIN && op != IR_FMAX && op != IR_FMIN) {
        return false;
    }
    if (found->count && op != found->op) {
        return false;
    }
    found->op = op;
    found->steps[found->count++] = next;
    return true;
}

static bool find_steps(const deferrer *state, const ir_inst *loop, int index, accumulation *found)
{
    ir_value *value = loop_param(loop, index);
    while (state->uses[value->id] == 1 && value != loop_next(loop, index)) {
        ir_inst *user = state->user[value->id];
        if (found->count == MOST_STEPS || user->parent != loop->regions[0] ||
            !read_step(state, user, value, found)) {
            return false;
        }
        value = user->results[0];
    }
    return state->uses[value->id] == 1;
}

static bool combines_by(const ir_inst *reduce, ir_op op)
{
    const ir_inst *only = gpu_sole_combiner(reduce);
    return only && only->op == op && is_plain(only);
}

// The reduction by `op` that gives a step its term and nothing else, if threads meet in it.
static ir_inst *reduction_of(const deferrer *state, const step *at, ir_op op)
{
    const ir_value *term = at->term;
    while (term && state->uses[term->id] == 1 && ir_match(term, IR_RESHAPE)) {
        term = term->inst->operands[0];
    }
    ir_inst *reduce = term && state->uses[term->id] == 1 ? ir_match(term, IR_REDUCE) : NULL;
    return reduce && reduce->parent == at->inst->parent && combines_by(reduce, op) &&
                   gpu_bits_along(reduce->operands[0]->place->layout, reduce->axes)
               ? reduce
               : NULL;
}

// False if some threads hold padding along a reduced axis, or it would take too many axes.
static bool split_axes(arena *memory, const ir_inst *reduce, split *made)
{
    const layout *in = reduce->operands[0]->place->layout;
    *made = (split){.type.element = reduce->results[0]->type.element};
    for (int axis = 0; axis < in->rank; axis++) {
        unsigned is_reduced = reduce->axes >> axis & 1;
        unsigned threads = is_reduced ? in->thread_mask[axis] : 0;
        int left = in->shape[axis];
        if (left % (1 << log2_ceil((int64_t)threads + 1))) {
            return false;
        }
        // From the highest bit down, each run of bits with one kind of owner becomes an axis.
        for (int bit = log2_ceil(left); left > 1; left = 1 << bit) {
            unsigned by_threads = threads >> (bit - 1) & 1;
            while (bit > 0 && (threads >> (bit - 1) & 1) == by_threads) {
                bit--;
            }
            if (made->type.rank == TILE_MAX_RANK) {
                return false;
            }
            made->in_threads |= by_threads << made->type.rank;
            made->in_registers |= (is_reduced & !by_threads) << made->type.rank;
            made->type.shape[made->type.rank++] = left >> bit;
        }
    }
    made->layout = layout_reshape(memory, in, &made->type);
    return made->layout != NULL;
}

static ir_value *build_shaping(ir_builder *at, ir_op op, ir_value *value, const layout *in)
{
    ir_type type = {value->type.element, in->rank, {0}};
    for (int axis = 0; axis < in->rank; axis++) {
        type.shape[axis] = in->shape[axis];
    }
    return gpu_build_placed(at, op, type, value,
                            gpu_in_registers(&at->kernel->context->memory, in));
}

static ir_value *build_reduce(ir_builder *at, ir_op op, ir_value *tile, unsigned axes)
{
    arena *memory = &at->kernel->context->memory;
    ir_value *reduced = axes ? gpu_build_reduce(at, op, tile, axes) : tile;
    reduced->place = gpu_in_registers(memory, layout_collapse(memory, tile->place->layout, axes));
    return reduced;
}

// Gives each thread's partial results the value that belongs to the whole ones.
static ir_value *build_spread(ir_builder *at, ir_value *whole, const split *parts)
{
    arena *memory = &at->kernel->context->memory;
    const layout *partial = layout_collapse(memory, parts->layout, parts->in_registers);
    if (whole->type.rank) {
        whole = build_shaping(at, IR_RESHAPE, whole,
                              layout_collapse(memory, partial, parts->in_threads));
    }
    return build_shaping(at, IR_BROADCAST, whole, partial);
}

// `value * factor op term`, in the layout of the value.
static ir_value *build_step(ir_builder *at, const step *next, ir_op op)
{
    if (!next->factor && !next->term) {
        return next->value;
    }
    ir_value *operands[] = {next->value, next->factor ? next->factor : next->term, next->term};
    op = !next->factor ? op : next->term ? IR_FMA : IR_MUL;
    ir_inst *inst = ir_build(at, op, operands, op == IR_FMA ? 3 : 2);
    ir_add_result(at->kernel, inst, next->value->type)->place = next->value->place;
    return inst->results[0];
}

// The step's term as partial results, or NULL if it is no reduction that splits as `parts` says.
static ir_value *build_term(const deferrer *state, const step *at, ir_op op, const split *parts)
{
    ir_inst *reduce = reduction_of(state, at, op);
    split own;
    if (!reduce || !split_axes(state->plan->memory, reduce, &own) ||
        !layout_equal(own.layout, parts->layout) || own.in_threads != parts->in_threads ||
        own.in_registers != parts->in_registers) {
        return NULL;
    }
    ir_builder before = ir_builder_before(state->plan->kernel, reduce);
    ir_value *tile = build_shaping(&before, IR_RESHAPE, reduce->operands[0], own.layout);
    return build_reduce(&before, op, tile, own.in_registers);
}

// The old value stays in the loop for its start and the other terms. Without those it dies.
static void defer(const deferrer *state, ir_inst *loop, int index, const accumulation *found,
                  const split *parts)
{
    ir_kernel *kernel = state->plan->kernel;
    ir_builder before = ir_builder_before(kernel, loop);
    ir_value *start = loop_first(loop, index);
    scalar_bits bits = 0;
    bool keeps_old = found->op == IR_ADD && !(ir_is_constant(start, &bits) && bits == 0);
    if (keeps_old) {
        tile_dtype type = start->type.element;
        start = ir_build_constant(&before, type, scalar_from_double(type, -0.0));
    }
    ir_value *first = build_spread(&before, start, parts);
    ir_value *partial = loop_add_carried(kernel, loop, first);
    ir_value *last = loop->results[loop->result_count - 1];
    partial->place = last->place = first->place;

    ir_value *old = loop_param(loop, index);
    for (const step *each = found->steps; each < found->steps + found->count; each++) {
        ir_builder at = ir_builder_before(kernel, each->inst);
        ir_value *term = build_term(state, each, found->op, parts);
        ir_value *factor = each->factor ? build_spread(&at, each->factor, parts) : NULL;
        partial = build_step(&at, &(step){NULL, partial, factor, term}, found->op);
        old =
            build_step(&at, &(step){NULL, old, each->factor, term ? NULL : each->term}, found->op);
        keeps_old |= each->term && !term;
    }
    loop_set_next(loop, index, old);
    loop_set_next(loop, last->index, partial);

    ir_builder after = gpu_builder_after(kernel, loop);
    ir_value *result = loop->results[index];
    ir_value *whole = build_reduce(&after, found->op, last, parts->in_threads);
    if (keeps_old) {
        whole = gpu_build_placed(&after, IR_RESHAPE, result->type, whole, result->place);
    }
    ir_inst *heir = ir_build(&after, keeps_old ? found->op : IR_RESHAPE, &whole, 1);
    ir_value *rest = ir_hand_over(kernel, result, heir);
    if (keeps_old) {
        ir_add_operand(kernel, heir,
                       old == loop_param(loop, index) ? loop_first(loop, index) : rest);
    }
}

static void survey_uses(deferrer *state)
{
    const ir_kernel *kernel = state->plan->kernel;
    state->uses = gpu_count_uses(kernel);
    state->user = ARENA_NEW(state->plan->memory, ir_inst *, kernel->value_count);
    IR_WALK (inst, kernel->body) {
        for (int i = 0; i < inst->operand_count; i++) {
            state->user[inst->operands[i]->id] = inst;
        }
    }
}

static bool try_deferring(const deferrer *state, ir_inst *loop, int index)
{
    accumulation found = {0};
    if (!find_steps(state, loop, index, &found)) {
        return false;
    }
    for (int i = 0; i < found.count; i++) {
        const ir_inst *reduce = reduction_of(state, &found.steps[i], found.op);
        split parts;
        if (reduce && split_axes(state->plan->memory, reduce, &parts)) {
            defer(state, loop, index, &found, &parts);
            return true;
        }
    }
    return false;
}

void gpu_defer_reductions(gpu_plan *plan)
{
    if (!ir_contains(plan->kernel->body, IR_REDUCE)) {
        return;
    }
    deferrer state = {.plan = plan};
    survey_uses(&state);
    live_ranges live = find_live_ranges(plan->kernel);
    // Inner loops come first, since what follows one may then leave the next too.
    for (int position = live.count - 1; position >= 0; position--) {
        ir_inst *loop = live.order[position];
        for (int i = ir_is_loop(loop) ? loop->result_count - 1 : -1; i >= 0; i--) {
            if (try_deferring(&state, loop, i)) {
                opt_dead_code(plan->kernel);
                survey_uses(&state);
            }
        }
    }
}
