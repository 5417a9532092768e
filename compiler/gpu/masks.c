// Keeps masks out of the steady state. In a loop of dots, `where(columns <= rows, s, -inf)` changes
// only the few tiles on an edge. The least and greatest of each index tell, in a few scalar steps,
// that a tile is not one of those, and a branch then skips the mask. The same goes for
// `s + where(columns <= rows, 0, -inf)`.
#include "compiler/analysis/ranges.h"
#include "compiler/gpu/passes.h"

// Of each thread. Fewer are masked in less time than a branch takes.
#define FEWEST_ELEMENTS 16
// How many instructions may be looked at for one mask.
#define BUDGET 64
// An index that may be anywhere in a wider range than this proves nothing.
#define WIDEST_RANGE (1 << 20)

typedef struct {
    ir_builder builder;
    const value_range *ranges;
    const bool *is_free;
    ir_value **no_map;
    int budget;
    ir_value *in_order; // no interval has wrapped around
} prover;

// Scalars of i64, or NULL.
typedef struct {
    ir_value *least, *greatest;
} interval;

static ir_value *wrapped(ir_builder *builder, ir_value *value, tile_dtype type)
{
    return ir_build_cast(builder, ir_build_cast(builder, value, type), TILE_I64);
}

// An interval is far narrower than 32 bits, so if its ends are still in order, all of it is.
static interval build_sum(prover *state, const ir_inst *sum, interval a, interval b)
{
    ir_builder *builder = &state->builder;
    tile_dtype type = sum->results[0]->type.element;
    b = sum->op == IR_SUB ? (interval){b.greatest, b.least} : b;
    interval result = {.least = ir_build_binary(builder, sum->op, a.least, b.least)};
    result.greatest = ir_build_binary(builder, sum->op, a.greatest, b.greatest);
    if (!range_is_exact(sum->op, state->ranges[sum->operands[0]->id],
                        state->ranges[sum->operands[1]->id], type)) {
        result.least = wrapped(builder, result.least, type);
        result.greatest = wrapped(builder, result.greatest, type);
        ir_value *in_order = ir_build_binary(builder, IR_LE, result.least, result.greatest);
        state->in_order = ir_build_binary(builder, IR_AND, state->in_order, in_order);
    }
    return result;
}

// Of a free tile, or a scalar, of signed integers.
static interval build_interval(prover *state, ir_value *value)
{
    ir_builder *builder = &state->builder;
    const ir_inst *inst = value->inst;
    if (--state->budget < 0 || !dtype_is_signed(value->type.element)) {
        return (interval){0};
    }
    if (value->type.rank == 0) {
        ir_value *wide = ir_build_cast(builder, value, TILE_I64);
        return (interval){wide, wide};
    }
    if (ir_is_shaping(inst) || (inst->op == IR_CAST && value->type.element == TILE_I64)) {
        return build_interval(state, inst->operands[0]);
    }
    if ((inst->op == IR_ADD || inst->op == IR_SUB) && dtype_bytes(value->type.element) >= 4) {
        interval a = build_interval(state, inst->operands[0]);
        interval b = build_interval(state, inst->operands[1]);
        return a.least && b.least ? build_sum(state, inst, a, b) : (interval){0};
    }
    value_range range = state->ranges[value->id];
    if ((wide_int)range.max - range.min > WIDEST_RANGE) {
        return (interval){0};
    }
    ir_value *least = ir_build_int(builder, range.min);
    return (interval){least, ir_build_int(builder, range.max)};
}

static ir_value *prove_comparison(prover *state, const ir_inst *inst, bool truth)
{
    interval a = build_interval(state, inst->operands[0]);
    interval b = build_interval(state, inst->operands[1]);
    if (!a.least || !b.least) {
        return NULL;
    }
    if (truth) {
        return ir_build_binary(&state->builder, inst->op, a.greatest, b.least);
    }
    return ir_build_binary(&state->builder, inst->op == IR_LT ? IR_LE : IR_LT, b.greatest, a.least);
}

// A scalar that holds only if every element of the mask is `truth`, or NULL.
static ir_value *prove(prover *state, ir_value *mask, bool truth)
{
    const ir_inst *inst = mask->inst;
    if (--state->budget < 0) {
        return NULL;
    }
    if (mask->type.rank == 0) {
        return truth ? mask : ir_build_unary(&state->builder, IR_NOT, mask->type, mask);
    }
    if (ir_is_shaping(inst) || inst->op == IR_NOT) {
        return prove(state, inst->operands[0], truth != (inst->op == IR_NOT));
    }
    if (inst->op != IR_AND && inst->op != IR_OR) {
        return inst->op == IR_LT || inst->op == IR_LE ? prove_comparison(state, inst, truth) : NULL;
    }
    bool needs_both = truth == (inst->op == IR_AND);
    ir_value *a = prove(state, inst->operands[0], truth);
    ir_value *b = prove(state, inst->operands[1], truth);
    if (a && b) {
        return ir_build_binary(&state->builder, needs_both ? IR_AND : IR_OR, a, b);
    }
    return needs_both ? NULL : a ? a : b;
}

// Builds the tiles that the loop makes for the mask again, so that the first ones can go.
static ir_value *copy_mask(prover *state, ir_builder *builder, ir_value *value)
{
    if (!value->type.rank || value->inst->parent != state->builder.region || --state->budget < 0) {
        return value;
    }
    ir_inst *copy = ir_clone_with_limits(builder, value->inst, state->no_map);
    state->no_map[value->id] = NULL;
    ir_builder before = ir_builder_before(builder->kernel, copy);
    for (int i = 0; i < copy->operand_count; i++) {
        copy->operands[i] = copy_mask(state, &before, copy->operands[i]);
    }
    return copy->results[0];
}

// Opens a branch that is taken only if every element of the mask is `truth`. False if none is
// found.
static bool open_guard(prover *state, ir_value *mask, bool truth, ir_builder *then)
{
    state->in_order = ir_build_constant(&state->builder, TILE_BOOL, 1);
    ir_value *is_even = prove(state, mask, truth);
    if (is_even) {
        *then = branch_open(&state->builder,
                            ir_build_binary(&state->builder, IR_AND, is_even, state->in_order));
    }
    return is_even != NULL;
}

// Otherwise the instruction runs as it was, on its own copy of the operand that holds the mask.
static void close_guard(prover *state, ir_builder *then, ir_value *usual, ir_inst *inst, int masks)
{
    ir_builder otherwise = branch_turn(then, &usual, 1);
    state->budget = BUDGET;
    ir_value *own = copy_mask(state, &otherwise, inst->operands[masks]);
    ir_inst *copy = ir_clone_with_limits(&otherwise, inst, state->no_map);
    state->no_map[inst->results[0]->id] = NULL;
    copy->operands[masks] = own;
    ir_build(&otherwise, IR_YIELD, copy->results, 1);
    ir_hand_over(otherwise.kernel, inst->results[0], otherwise.region->owner);
}

static void guard_select(prover *state, ir_inst *select)
{
    ir_value *mask = select->operands[0];
    bool keeps_first = !state->is_free[select->operands[1]->id];
    ir_value *kept = select->operands[keeps_first ? 1 : 2];
    ir_builder then;
    if (state->is_free[mask->id] && state->is_free[select->operands[keeps_first ? 2 : 1]->id] &&
        !state->is_free[kept->id] && open_guard(state, mask, keeps_first, &then)) {
        close_guard(state, &then, kept, select, 0);
    }
}

static bool is_zero(const ir_value *value)
{
    scalar_bits bits = 0;
    return ir_is_constant(value, &bits) && bits == 0;
}

// The 0 is still added, since that changes the sign of a -0.
static void guard_sum(prover *state, ir_inst *sum)
{
    int masks = state->is_free[sum->operands[1]->id];
    const ir_inst *select = ir_match(sum->operands[masks], IR_SELECT);
    int zero = select && is_zero(select->operands[1]) ? 1 : 2;
    ir_builder then;
    if (select && state->is_free[select->results[0]->id] && is_zero(select->operands[zero]) &&
        open_guard(state, select->operands[0], zero == 1, &then)) {
        ir_value *usual =
            ir_build_binary(&then, IR_ADD, sum->operands[1 - masks], select->operands[zero]);
        usual->inst->mode = sum->mode;
        close_guard(state, &then, usual, sum, masks);
    }
}

// A table by value id. A mask costs little on the way to a dot, or after a whole loop of them.
static bool *find_dot_results(const gpu_plan *plan)
{
    bool *follows = ARENA_NEW(plan->memory, bool, plan->kernel->value_count);
    IR_WALK (inst, plan->kernel->body) {
        const ir_inst *owner = inst->op == IR_YIELD ? inst->parent->owner : NULL;
        for (int i = 0; owner && owner->op == IR_IF && i < owner->result_count; i++) {
            follows[owner->results[i]->id] |= follows[inst->operands[i]->id];
        }
        for (int i = 0; ir_has_flag(inst, OP_ELEMENTWISE) && i < inst->operand_count; i++) {
            follows[inst->results[0]->id] |= follows[inst->operands[i]->id];
        }
        if (inst->op == IR_DOT) {
            follows[inst->results[0]->id] = true;
        }
    }
    return follows;
}

void gpu_guard_masks(gpu_plan *plan)
{
    ir_kernel *kernel = plan->kernel;
    if (!ir_contains(kernel->body, IR_DOT) || plan->options->for_size) {
        return;
    }
    prover state = {.ranges = find_ranges(kernel), .is_free = gpu_find_free_tiles(kernel)};
    state.no_map = ARENA_NEW(plan->memory, ir_value *, kernel->value_count);
    const bool *follows_dot = find_dot_results(plan);
    IR_WALK (inst, kernel->body) {
        const ir_inst *owner = inst->parent->owner;
        if ((inst->op == IR_SELECT || inst->op == IR_ADD) && owner && ir_is_loop(owner) &&
            follows_dot[inst->results[0]->id] &&
            ir_element_count(&inst->results[0]->type) >=
                FEWEST_ELEMENTS * (int64_t)plan->space.count) {
            state.builder = ir_builder_before(kernel, inst);
            state.budget = BUDGET;
            (inst->op == IR_ADD ? guard_sum : guard_select)(&state, inst);
        }
    }
    opt_dead_code(kernel);
}
