// Chooses one layout for each tile. Tiles that must agree are joined into classes. Dots fix their
// classes first; then the largest class still open takes the layout of its heaviest access. Each
// choice spreads through the shape operations that can then move no data.
#include "compiler/gpu/passes.h"

#include <stdlib.h>

// The neighbours that each thread should hold along an axis that is scanned.
#define SCANNED_RUN 8
// The longest axis that a slice or a join may leave wholly in each thread's registers.
#define MOST_STRETCH 16
// A tile that takes longer, as random numbers do, is not worth making twice.
#define MOST_FREE_STEPS 20
// Of each thread: a block of fewer elements would have short vectors both ways.
#define FEWEST_CROSSED 32

typedef struct {
    const ir_value *member;
    const layout *layout;
    const ir_inst **edges; // the shape operations and reductions that lead to other classes
    int edge_count;
    const ir_inst *anchor; // the heaviest access, or read of a ring
    int64_t weight;
    const ir_inst *across; // an access whose neighbours lie along another axis than the anchor's
    int position;          // of its first member in the kernel, from 1
    unsigned reduced, scanned; // sets of axes
    unsigned written_along;    // the K of a dot that cannot transpose its operand
} tile_class;

typedef struct {
    const gpu_plan *plan;
    const bool *is_free;
    int *parent;          // by value id: a union-find forest, with a tree for each class
    tile_class *classes;  // by the id of each root
    tile_class **pending; // those whose layouts have yet to spread
    int pending_count;
} chooser;

static bool has_free_operands(const bool *is_free, const ir_inst *inst)
{
    for (int i = 0; i < inst->operand_count; i++) {
        if (inst->operands[i]->type.rank && !is_free[inst->operands[i]->id]) {
            return false;
        }
    }
    return true;
}

// The steps of work on each element that lead to the result, along the longest way.
static int count_steps(const int *steps, const ir_inst *inst)
{
    int most = 0;
    for (int i = 0; i < inst->operand_count && inst->op != IR_BROADCAST; i++) {
        most = steps[inst->operands[i]->id] > most ? steps[inst->operands[i]->id] : most;
    }
    return most + (ir_has_flag(inst, OP_ELEMENTWISE) && inst->op != IR_CAST);
}

bool *gpu_find_free_tiles(const ir_kernel *kernel)
{
    bool *is_free = ARENA_NEW(&kernel->context->memory, bool, kernel->value_count);
    int *steps = ARENA_NEW(&kernel->context->memory, int, kernel->value_count);
    IR_WALK (inst, kernel->body) {
        bool repeats =
            inst->op == IR_ARANGE || ir_is_shaping(inst) ||
            (ir_has_flag(inst, OP_ELEMENTWISE) && inst->op != IR_CALL && inst->op != IR_ASM);
        if (repeats && inst->results[0]->type.rank && has_free_operands(is_free, inst)) {
            steps[inst->results[0]->id] = count_steps(steps, inst);
            is_free[inst->results[0]->id] = steps[inst->results[0]->id] <= MOST_FREE_STEPS;
        }
    }
    return is_free;
}

// The same threads for another extent of an axis that lies wholly in registers, or NULL.
static const layout *stretched(arena *memory, const layout *from, int axis, const ir_type *to)
{
    bool fits = !from->thread_mask[axis] && !from->copy_mask && to->shape[axis] <= MOST_STRETCH;
    return fits ? layout_resized(memory, from, to->shape) : NULL;
}

const layout *gpu_operand_layout(arena *memory, const ir_inst *inst, int operand,
                                 const layout *result)
{
    const ir_type *type = &inst->operands[operand]->type;
    unsigned repeated = 0;
    int start = 0;
    switch (inst->op) {
    case IR_BROADCAST:
        for (int axis = 0; axis < type->rank; axis++) {
            repeated |= (unsigned)(type->shape[axis] != result->shape[axis]) << axis;
        }
        return layout_collapse(memory, result, repeated);
    case IR_PERMUTE:
        return layout_unpermute(memory, result, inst->order);
    case IR_RESHAPE:
        return layout_reshape(memory, result, type);
    case IR_SLICE:
        return stretched(memory, result, inst->index, type);
    case IR_CAT:
        for (int i = 0; i < operand; i++) {
            start += inst->operands[i]->type.shape[inst->index];
        }
        // Where threads choose the operand, they all hold each, and select.
        return layout_slice(memory, result,
                            (tile_slice){inst->index, start, 1, type->shape[inst->index]}, ~0U);
    default:
        return NULL;
    }
}

// Threads that hold copies of the operands take one each, and registers take the rest.
static const layout *cat_layout(arena *memory, const ir_inst *cat, const layout *operand)
{
    int axis = cat->index;
    layout draft = *operand;
    draft.shape[axis] = cat->results[0]->type.shape[axis];
    int bit = log2_ceil(operand->shape[axis]);
    if (!is_power_of_two(operand->shape[axis]) || operand->thread_mask[axis] >> bit) {
        return stretched(memory, operand, axis, &cat->results[0]->type);
    }
    for (int i = 0; i < thread_space_full_bits(draft.space) && 1 << bit < draft.shape[axis]; i++) {
        if (draft.threads[i].axis == COPY_AXIS) {
            draft.threads[i] = (tile_bit){axis, bit++};
        }
    }
    return layout_finish(memory, &draft);
}

const layout *gpu_result_layout(arena *memory, const ir_inst *inst, const layout *operand)
{
    const ir_type *type = &inst->results[0]->type;
    switch (inst->op) {
    case IR_PERMUTE:
        return layout_permute(memory, operand, inst->order);
    case IR_RESHAPE:
        return layout_reshape(memory, operand, type);
    case IR_CAT:
        return cat_layout(memory, inst, operand);
    case IR_REDUCE:
        return layout_collapse(memory, operand, inst->axes);
    case IR_SLICE:
        // A shuffle can bring a slice to the other lanes.
        return layout_slice(
            memory, operand,
            (tile_slice){inst->index, inst->start, inst->step, type->shape[inst->index]},
            WARP_SIZE - 1);
    default:
        return NULL;
    }
}

static tile_class *class_of(const chooser *state, const ir_value *value)
{
    int id = value->id;
    while (state->parent[id] != id) {
        id = state->parent[id] = state->parent[state->parent[id]];
    }
    state->classes[id].member = value;
    return &state->classes[id];
}

static bool is_held(const chooser *state, const ir_value *value)
{
    return value->type.rank && !state->is_free[value->id] && !gpu_buffer_of(value);
}

// Joins `value` to `first`, and gives the one to join the next value to.
static const ir_value *join(const chooser *state, const ir_value *first, const ir_value *value)
{
    if (!is_held(state, value)) {
        return first;
    }
    if (!first) {
        return value;
    }
    state->parent[class_of(state, value) - state->classes] =
        (int)(class_of(state, first) - state->classes);
    return first;
}

static const ir_value *join_all(const chooser *state, const ir_value *first,
                                ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        first = join(state, first, values[i]);
    }
    return first;
}

static void join_control(const chooser *state, const ir_inst *inst)
{
    for (int i = 0; i < inst->result_count; i++) {
        const ir_value *result = join(state, NULL, inst->results[i]);
        const ir_region *first = inst->regions[0];
        join(state, result, first->last->operands[i]);
        if (inst->op == IR_IF) {
            join(state, result, inst->regions[1]->last->operands[i]);
        } else {
            join(state, result, first->params[first->param_count - inst->result_count + i]);
            join(state, result, inst->operands[inst->operand_count - inst->result_count + i]);
        }
    }
}

// Gives a member of the class that the instruction works in, or NULL.
static const ir_value *join_instruction(const chooser *state, const ir_inst *inst)
{
    if (ir_has_flag(inst, OP_CONTROL)) {
        join_control(state, inst);
    } else if (ir_has_flag(inst, OP_ELEMENTWISE | OP_ACCESS) || inst->op == IR_SCAN) {
        const ir_value *first = join_all(state, NULL, inst->results, inst->result_count);
        return join_all(state, first, inst->operands, inst->operand_count);
    } else if (inst->op == IR_DOT || inst->op == IR_TAKE) {
        return join(state, inst->results[0], inst->operands[inst->operand_count - 1]);
    } else if (inst->op == IR_REDUCE) {
        join_all(state, NULL, inst->results, inst->result_count);
        const ir_value *first = join_all(state, NULL, inst->operands, inst->operand_count);
        return first ? first : inst->operands[0];
    } else if (inst->op == IR_FROM_SHARED) {
        return inst->results[0];
    }
    for (int i = 0; inst->op == IR_SUM_MEMBERS && i < inst->result_count; i++) {
        join(state, join(state, NULL, inst->results[i]), inst->operands[i]);
    }
    return NULL;
}

static void add_edge(const chooser *state, const ir_value *value, const ir_inst *inst)
{
    tile_class *class = class_of(state, value);
    ARENA_PUSH(state->plan->memory, class->edges, class->edge_count, inst);
}

static void describe_operand(const chooser *state, const ir_inst *dot, int operand)
{
    bool flipped = false;
    const ir_value *tile = gpu_behind_transposes(dot->operands[operand], &flipped);
    int k_axis = gpu_dot_k_axis(dot, operand) ^ flipped;
    if (is_held(state, tile) && dtype_bytes(tile->type.element) != 2) {
        class_of(state, tile)->written_along |= 1U << k_axis;
    }
}

// Of an access that moves aligned vectors, or else -1.
static int fastest_axis_of(const ir_inst *inst)
{
    const gpu_access *access = inst && ir_has_flag(inst, OP_ACCESS) ? inst->note->access : NULL;
    return access && access->vector > 1 && !access->ragged_alignment ? access->fastest_axis : -1;
}

static void describe(const chooser *state, const ir_inst *inst)
{
    const ir_value *member = join_instruction(state, inst);
    if (member && (ir_has_flag(inst, OP_ACCESS) || inst->op == IR_FROM_SHARED)) {
        tile_class *class = class_of(state, member);
        const ir_type *type = inst->op == IR_STORE ? ir_access_type(inst) : &inst->results[0]->type;
        int64_t weight = dtype_bytes(type->element) * (gpu_is_in_loop(inst) ? 16 : 1);
        weight = inst->op == IR_LOAD && inst->note->access->is_lookup ? 1 : 2 * weight;
        // No cache joins the atomics of a thread.
        weight += inst->op == IR_ATOMIC;
        if (class->anchor && fastest_axis_of(inst) != fastest_axis_of(class->anchor)) {
            class->across = weight > class->weight ? class->anchor : inst;
        }
        if (weight > class->weight) {
            class->weight = weight;
            class->anchor = inst;
        }
    }
    if (member && (inst->op == IR_REDUCE || inst->op == IR_SCAN)) {
        class_of(state, member)->reduced |= inst->op == IR_SCAN ? 1U << inst->index : inst->axes;
        class_of(state, member)->scanned |= inst->op == IR_SCAN ? 1U << inst->index : 0;
    }
    for (int i = 0; i < 2 && gpu_is_wgmma(inst); i++) {
        describe_operand(state, inst, i);
    }
    bool relabels =
        ir_is_shaping(inst) || inst->op == IR_CAT || inst->op == IR_SLICE || inst->op == IR_REDUCE;
    if (relabels && is_held(state, inst->results[0])) {
        add_edge(state, inst->results[0], inst);
        add_edge(state, member ? member : inst->operands[0], inst);
    }
}

static void offer(chooser *state, const ir_value *value, const layout *in)
{
    tile_class *class = class_of(state, value);
    if (in && value->type.rank && !class->layout) {
        class->layout = in;
        state->pending[state->pending_count++] = class;
    }
}

static void spread_along(chooser *state, const tile_class *from, const ir_inst *inst)
{
    arena *memory = state->plan->memory;
    const tile_class *result = class_of(state, inst->results[0]);
    if (result != from && !result->layout) {
        offer(state, inst->results[0], gpu_result_layout(memory, inst, from->layout));
    }
    for (int i = 0; i < inst->operand_count && result == from; i++) {
        const ir_value *operand = inst->operands[i];
        if (is_held(state, operand) && !class_of(state, operand)->layout) {
            offer(state, operand, gpu_operand_layout(memory, inst, i, from->layout));
        }
    }
}

static void settle(chooser *state, const ir_value *value, const layout *in)
{
    offer(state, value, in);
    while (state->pending_count) {
        const tile_class *class = state->pending[--state->pending_count];
        for (int i = 0; i < class->edge_count; i++) {
            spread_along(state, class, class->edges[i]);
        }
    }
}

// A left operand that is computed beside its dot is best computed in fragments.
static void settle_left_operand(chooser *state, const ir_inst *dot)
{
    const gpu_dot *chosen = dot->note->dot;
    const ir_value *left = dot->operands[0];
    int words = chosen->operands[0]->register_count * dtype_bytes(left->type.element) / 4;
    if (chosen->kind == DOT_FMA || !is_held(state, left) || words > 64 ||
        ir_defining_region(left) != dot->parent) {
        return;
    }
    const ir_inst *anchor = class_of(state, left)->anchor;
    if (!anchor || anchor->op == IR_FROM_SHARED) {
        settle(state, left,
               layout_resized(state->plan->memory, chosen->operands[0], left->type.shape));
    }
}

// An access of a matrix, or of its transpose, that runs across the class's anchor; or NULL.
static const ir_inst *find_crossing(const chooser *state, const tile_class *class)
{
    for (int i = 0; i < class->edge_count; i++) {
        const ir_inst *edge = class->edges[i];
        const tile_class *other = class_of(state, edge->results[0]);
        other = other == class ? class_of(state, edge->operands[0]) : other;
        if (edge->op == IR_PERMUTE && edge->order[0] && !other->layout && !other->reduced &&
            fastest_axis_of(other->anchor) == fastest_axis_of(class->anchor)) {
            return other->anchor;
        }
    }
    return fastest_axis_of(class->across) == 1 - fastest_axis_of(class->anchor) ? class->across
                                                                                : NULL;
}

// Shared memory would transpose elements that are narrower than a word one at a time. NULL unless
// the tile is transposed on its way between arrays, and registers can do that better.
static const layout *crossed_layout(const chooser *state, const tile_class *class)
{
    const gpu_plan *plan = state->plan;
    const ir_type *type = &class->member->type;
    // A reduction of the whole tile is the same in any layout.
    bool is_free = !class->reduced || (class->reduced == 3 && !class->scanned);
    int axis = type->rank == 2 && is_free ? fastest_axis_of(class->anchor) : -1;
    const ir_inst *other = axis < 0 ? NULL : find_crossing(state, class);
    if (!other || ir_element_count(type) < FEWEST_CROSSED * (int64_t)plan->space.count ||
        (dtype_bytes(ir_access_type(other)->element) >= 4 &&
         dtype_bytes(ir_access_type(class->anchor)->element) >= 4)) {
        return NULL;
    }
    layout_wishes wishes[2];
    bool is_loaded = class->anchor->op == IR_LOAD;
    wishes[is_loaded] = (layout_wishes){axis, class->anchor->note->access->vector, 0};
    wishes[!is_loaded] = (layout_wishes){1 - axis, other->note->access->vector, 0};
    return layout_crossed(plan->memory, type, plan->space, wishes);
}

// With no access to suit, a tile that repeats each element of another a few times stays in that
// one's threads, as the fields of packed words do. NULL if it is none such.
static const layout *repeating_layout(const chooser *state, const tile_class *class)
{
    const layout *found = NULL;
    for (int i = 0; i < class->edge_count && !found; i++) {
        const ir_inst *edge = class->edges[i];
        const ir_type *type = &edge->results[0]->type;
        found = edge->op == IR_BROADCAST ? class_of(state, edge->operands[0])->layout : NULL;
        for (int axis = 0; found && axis < type->rank; axis++) {
            found = found->shape[axis] == type->shape[axis]
                        ? found
                        : stretched(state->plan->memory, found, axis, type);
        }
    }
    return found;
}

static const layout *own_layout(const gpu_plan *plan, const tile_class *class)
{
    const ir_inst *anchor = class->anchor;
    const ir_type *type = &class->member->type;
    layout_wishes wishes = {type->rank - 1, 4, class->reduced};
    if (anchor && anchor->op != IR_FROM_SHARED) {
        wishes.fastest_axis = anchor->note->access->fastest_axis;
        wishes.vector = anchor->note->access->vector;
    } else if (anchor) {
        const shared_format *format = anchor->operands[0]->place->format;
        if (type->rank == 2 && class->written_along >> format->outer & 1) {
            return layout_transposing(plan->memory, type, plan->space, format->inner,
                                      format->element_bytes);
        }
        wishes.fastest_axis = format->inner;
        wishes.vector = format->element_bytes > 2 ? 16 / format->element_bytes : 8;
    }
    // A scan shuffles once for each run of neighbours, which costs more than a wider stride.
    if (class->scanned >> wishes.fastest_axis & 1 && wishes.vector < SCANNED_RUN / 2) {
        wishes.vector = SCANNED_RUN;
    }
    while (type->shape[wishes.fastest_axis] % wishes.vector) {
        wishes.vector /= 2;
    }
    return layout_coalesced(plan->memory, type, plan->space, wishes);
}

static int compare_classes(const void *left, const void *right)
{
    const tile_class *a = *(const tile_class *const *)left;
    const tile_class *b = *(const tile_class *const *)right;
    int64_t difference = ir_element_count(&b->member->type) - ir_element_count(&a->member->type);
    difference = difference ? difference : b->weight - a->weight;
    difference = difference ? difference : a->position - b->position;
    return (difference > 0) - (difference < 0);
}

static void settle_the_rest(chooser *state, int count)
{
    tile_class **open = ARENA_NEW(state->plan->memory, tile_class *, count);
    size_t open_count = 0;
    for (int id = 0; id < count; id++) {
        const ir_value *member = state->classes[id].member;
        if (state->parent[id] == id && member && member->type.rank && !gpu_buffer_of(member)) {
            open[open_count++] = &state->classes[id];
        }
    }
    qsort(open, open_count, sizeof *open, compare_classes);
    for (size_t i = 0; i < open_count; i++) {
        if (!open[i]->layout) {
            const layout *in =
                (open[i]->anchor ? crossed_layout : repeating_layout)(state, open[i]);
            settle(state, open[i]->member, in ? in : own_layout(state->plan, open[i]));
        }
    }
}

const layout **gpu_choose_layouts(const gpu_plan *plan, const bool *is_free)
{
    arena *memory = plan->memory;
    const ir_region *body = plan->kernel->body;
    int count = plan->kernel->value_count;
    chooser state = {plan,
                     is_free,
                     ARENA_NEW(memory, int, count),
                     ARENA_NEW(memory, tile_class, count),
                     ARENA_NEW(memory, tile_class *, count),
                     0};
    for (int id = 0; id < count; id++) {
        state.parent[id] = id;
    }
    IR_WALK (inst, body) {
        join_instruction(&state, inst);
    }
    int position = 0;
    IR_WALK (inst, body) {
        describe(&state, inst);
        for (int i = 0; i < inst->result_count; i++) {
            tile_class *class = class_of(&state, inst->results[i]);
            class->position = class->position ? class->position : ++position;
        }
    }
    IR_WALK (inst, body) {
        if (inst->op == IR_DOT) {
            settle(&state, inst->results[0], inst->note->dot->result);
        }
    }
    IR_WALK (inst, body) {
        if (inst->op == IR_DOT) {
            settle_left_operand(&state, inst);
        }
    }
    settle_the_rest(&state, count);

    const layout **layouts = ARENA_NEW(memory, const layout *, count);
    for (int id = 0; id < count; id++) {
        int root = id;
        while (state.parent[root] != root) {
            root = state.parent[root];
        }
        layouts[id] = state.classes[root].layout;
    }
    return layouts;
}
