// Chooses each dot's instruction, and the layouts of its result and operands.
#include "compiler/gpu/passes.h"

// How many values are looked at for the source of a left operand.
#define SEARCH_BUDGET 64
// The elements of a right operand that are worth a barrier, if warps then read only a part each.
#define FEWEST_SHARED 4096

static bool mixes_signs(const ir_kernel *kernel)
{
    IR_WALK (inst, kernel->body) {
        if (inst->op == IR_DOT && dtype_is_integer(inst->operands[0]->type.element) &&
            inst->operands[0]->type.element != inst->operands[1]->type.element) {
            return true;
        }
    }
    return false;
}

// Why wgmma cannot give a result of this type, or NULL if it can.
static const char *wgmma_obstacle(const gpu_plan *plan, const ir_type *type, tile_dtype operand)
{
    const gpu_target *target = plan->options->target;
    int hint = plan->choices.warps;
    if (!gpu_find_wgmma(target, operand)) {
        return "the target has no wgmma for this type";
    }
    if (dtype_is_integer(operand) && !gpu_target_allows(target, 84) && mixes_signs(plan->kernel)) {
        return "wgmma on i8 and u8 together needs a driver for CUDA 12.4";
    }
    if (plan->choices.avoids_wgmma) {
        return "the tiles need more warps than a block with wgmma can have; use smaller ones";
    }
    if (type->rank != 2) {
        return "wgmma takes one matrix; put the batch on an axis of the grid";
    }
    if (type->shape[0] <= WGMMA_ROWS / 2) {
        return "wgmma needs more than 32 rows; use a taller tile, or compute the transposed "
               "product";
    }
    return hint > 0 && hint < WARPGROUP_WARPS ? "wgmma needs four warps; raise the hint" : NULL;
}

gpu_dot_kind gpu_dot_kind_for(const gpu_plan *plan, tile_dtype operand, const ir_type *result)
{
    if (!plan->choices.padding) {
        return DOT_FMA;
    }
    if (!wgmma_obstacle(plan, result, operand)) {
        return DOT_WGMMA;
    }
    return gpu_find_mma(plan->options->target, operand) ? DOT_MMA : DOT_FMA;
}

gpu_dot_kind gpu_dot_kind_of(const gpu_plan *plan, const ir_inst *dot)
{
    return gpu_dot_kind_for(plan, dot->operands[0]->type.element, &dot->results[0]->type);
}

bool gpu_is_wgmma(const ir_inst *inst)
{
    return inst->op == IR_DOT && inst->note->dot->kind == DOT_WGMMA;
}

bool gpu_starts_at_zero(const ir_inst *dot)
{
    scalar_bits start = 0;
    return ir_is_constant(dot->operands[2], &start) && start == 0;
}

gpu_dot *gpu_dot_to_change(arena *memory, ir_inst *dot)
{
    gpu_dot *copy = arena_copy(memory, dot->note->dot, 1, sizeof *copy);
    gpu_note_new(memory, dot)->dot = copy;
    return copy;
}

int gpu_dot_k_axis(const ir_inst *dot, int operand)
{
    return dot->results[0]->type.rank - 1 - operand;
}

bool gpu_dot_reads_format(const ir_inst *dot, int operand, const shared_format *format)
{
    const gpu_dot *chosen = dot->note->dot;
    for (int axis = 0; axis < format->rank; axis++) {
        if (format->filled[axis] < chosen->operands[operand]->shape[axis]) {
            return false;
        }
    }
    if (chosen->kind != DOT_WGMMA) {
        return true;
    }
    // wgmma can transpose only 16-bit elements.
    return format->swizzle &&
           (format->element_bytes == 2 || format->inner == gpu_dot_k_axis(dot, operand));
}

// In attention, the result of one dot (the scores) becomes the left operand of the next. It can
// stay in registers if each warp holds whole rows of it, and holds the same rows of the second dot.
// So the warps do not split the columns of a dot that `gives`, even if some then repeat its work,
// and they split the rows of one that `takes` before its columns.
typedef struct {
    bool gives, takes;
} chaining;

// A table by the id of each dot's result. A chain may pass through elementwise operations.
static chaining *find_chains(const gpu_plan *plan)
{
    int count = plan->kernel->value_count;
    chaining *chained = ARENA_NEW(plan->memory, chaining, count);
    const ir_value **source = ARENA_NEW(plan->memory, const ir_value *, count);
    IR_WALK (inst, plan->kernel->body) {
        const ir_inst *owner = inst->parent->owner;
        if (inst->op == IR_DOT) {
            const ir_value *earlier = source[inst->operands[0]->id];
            source[inst->results[0]->id] = inst->results[0];
            if (earlier) {
                chained[earlier->id].gives = chained[inst->results[0]->id].takes = true;
            }
        }
        for (int i = 0; i < inst->operand_count; i++) {
            const ir_value *dot = source[inst->operands[i]->id];
            if (dot && ir_has_flag(inst, OP_ELEMENTWISE)) {
                source[inst->results[0]->id] = dot;
            } else if (dot && inst->op == IR_YIELD && owner && i < owner->result_count) {
                source[owner->results[i]->id] = dot;
            }
        }
    }
    return chained;
}

// In the result of every matrix instruction, a warp covers 8 rows with 4 pairs of columns each.
static layout fragment_lanes(const ir_type *type, thread_space space)
{
    layout draft = layout_begin(type->rank, type->shape, space);
    for (int i = 0; i < LANE_BITS; i++) {
        draft.threads[i] =
            i < 2 ? (tile_bit){type->rank - 1, i + 1} : (tile_bit){type->rank - 2, i - 2};
    }
    return draft;
}

// The four warps of a warpgroup take 16 rows each. Warpgroups split the rows, and then the columns.
static layout wgmma_result(const ir_type *type, thread_space space, chaining chained)
{
    layout draft = fragment_lanes(type, space);
    int row_tiles = round_up(type->shape[0], WGMMA_ROWS) / WGMMA_ROWS;
    int next = LANE_BITS;
    draft.threads[next++] = (tile_bit){0, 4};
    draft.threads[next++] = (tile_bit){0, 5};
    if (!is_power_of_two(space.count)) {
        if (row_tiles % 3 == 0 && is_power_of_two(row_tiles / 3)) {
            int lowest = log2_ceil(row_tiles / 3 * (int64_t)WGMMA_ROWS);
            draft.threads[next] = (tile_bit){0, lowest};
            draft.threads[next + 1] = (tile_bit){0, lowest + 1};
        }
        return draft;
    }
    for (int bit = 6; next < space.bits && (1 << bit) < type->shape[0]; bit++) {
        draft.threads[next++] = (tile_bit){0, bit};
    }
    // Each warpgroup's columns must be adjacent, and start on a panel.
    int columns = type->shape[1];
    for (; next < space.bits && !chained.gives && is_power_of_two(columns) && columns >= 128;
         next++) {
        columns /= 2;
        draft.threads[next] = (tile_bit){1, log2_ceil(columns)};
    }
    return draft;
}

// Keeps each warp's share as square as it can, which reads the operands least often.
static layout mma_result(const ir_type *type, thread_space space, int atom_rows, chaining chained)
{
    layout draft = fragment_lanes(type, space);
    int m = type->rank - 2;
    int n = type->rank - 1;
    int next = LANE_BITS;
    int limit = thread_space_full_bits(space);
    for (int bit = 0; m > 0 && next < limit && (1 << bit) < type->shape[0]; bit++) {
        draft.threads[next++] = (tile_bit){0, bit};
    }
    int m_bits = 0;
    int n_bits = 0;
    for (int i = next; i < limit; i++) {
        bool can_split_m = atom_rows << m_bits < type->shape[m];
        bool can_split_n =
            !chained.gives && !(chained.takes && can_split_m) && 8 << n_bits < type->shape[n];
        if (can_split_m && (!can_split_n || type->shape[m] >> m_bits >= type->shape[n] >> n_bits)) {
            m_bits++;
        } else if (can_split_n) {
            n_bits++;
        }
    }
    for (int i = 0; i < m_bits; i++) {
        draft.threads[next++] = (tile_bit){m, log2_ceil(atom_rows) + i};
    }
    // A warp's columns stay adjacent as far as they divide evenly, for the sake of stores.
    int lowest = 6;
    while (lowest > 3 && type->shape[n] % (1 << (lowest + n_bits))) {
        lowest--;
    }
    for (int i = 0; i < n_bits; i++) {
        draft.threads[next++] = (tile_bit){n, lowest + i};
    }
    return draft;
}

// Each thread gets a block of the result, as square as can be, so that it uses each operand that it
// reads many times. Shared memory gives 16-byte reads twice as fast if the lanes that differ in bit
// 0, or in bit 1, read the same bytes, so those two bits go to different axes.
static layout fma_result(const ir_type *type, thread_space space)
{
    layout draft = layout_begin(type->rank, type->shape, space);
    int m = type->rank - 2;
    int n = type->rank - 1;
    int next_bit[TILE_MAX_RANK] = {0};
    int taken[TILE_MAX_RANK] = {0};
    if (type->shape[n] % 4 == 0 && ir_element_count(type) >= 8 * (int64_t)space.count) {
        next_bit[n] = dtype_bytes(type->element) == 8 ? 1 : 2;
    }
    for (int i = 0; i < thread_space_full_bits(space); i++) {
        bool wider = type->shape[n] >> taken[n] > type->shape[m] >> taken[m];
        bool along_n = i < LANE_BITS ? i != 1 && i != 4 : wider;
        int choices[] = {i < LANE_BITS || m == 0 ? -1 : 0, along_n ? n : m, along_n ? m : n, 0};
        for (size_t c = 0; c < sizeof choices / sizeof *choices; c++) {
            int axis = choices[c];
            if (axis >= 0 && 1 << next_bit[axis] < type->shape[axis]) {
                draft.threads[i] = (tile_bit){axis, next_bit[axis]++};
                taken[axis]++;
                break;
            }
        }
    }
    return draft;
}

// How far along an axis the threads of a layout go, padding included.
static int covered_extent(const layout *in, int axis)
{
    coordinates last = layout_register_part(in, in->register_count - 1);
    return last.at[axis] + in->reach[axis] + 1;
}

// What each thread reads of an operand: the rows or columns of its results, and all of K.
static const layout *operand_layout(arena *memory, const ir_inst *dot, const gpu_dot *chosen,
                                    int operand)
{
    const ir_type *type = &dot->operands[operand]->type;
    int k_axis = gpu_dot_k_axis(dot, operand);
    int own_axis = gpu_dot_k_axis(dot, 1 - operand);
    layout draft = *layout_collapse(memory, chosen->result, 1U << k_axis);
    draft.shape[k_axis] = type->shape[k_axis];
    if (chosen->kind == DOT_FMA) {
        return layout_finish(memory, &draft);
    }

    int bytes = dtype_bytes(type->element);
    int packed_bits = bytes < 4 ? log2_ceil(4 / bytes) : 0;
    for (int i = 0; i < LANE_BITS; i++) {
        draft.threads[i] =
            i < 2 ? (tile_bit){k_axis, packed_bits + i} : (tile_bit){own_axis, i - 2};
    }
    int atom = operand == 0 ? chosen->shape->m : 8;
    if (chosen->kind == DOT_WGMMA) {
        bool wide_integers = dtype_is_integer(type->element) && type->shape[own_axis] > 32;
        atom = operand == 0 ? WGMMA_ROWS : 8 << wide_integers;
    }
    draft.shape[k_axis] = round_up(type->shape[k_axis], chosen->shape->k);
    draft.shape[own_axis] = round_up(covered_extent(chosen->result, own_axis), atom);
    if (type->rank == 3) {
        draft.shape[0] = covered_extent(chosen->result, 0);
    }
    return layout_finish(memory, &draft);
}

static void plan_dot(gpu_plan *plan, ir_inst *dot, chaining chained)
{
    const ir_type *type = &dot->results[0]->type;
    gpu_dot *chosen = ARENA_NEW(plan->memory, gpu_dot, 1);
    chosen->kind = gpu_dot_kind_of(plan, dot);
    const gpu_target *target = plan->options->target;
    tile_dtype operand = dot->operands[0]->type.element;
    chosen->shape = (chosen->kind == DOT_WGMMA ? gpu_find_wgmma : gpu_find_mma)(target, operand);
    bool needs_long_sums = dtype_is_f8(operand) && !dot->short_sums;
    layout draft;
    if (chosen->kind == DOT_WGMMA) {
        draft = wgmma_result(type, plan->space, chained);
        chosen->promotes = needs_long_sums && !gpu_starts_at_zero(dot);
    } else if (chosen->kind == DOT_MMA) {
        // With no rows to split, as in decoding, every warp would repeat all of a large product.
        chained.gives &= type->shape[type->rank - 2] > chosen->shape->m || type->rank > 2 ||
                         ir_element_count(&dot->operands[1]->type) < FEWEST_SHARED;
        draft = mma_result(type, plan->space, chosen->shape->m, chained);
        chosen->promotes = needs_long_sums;
        if (gpu_find_wgmma(target, operand)) {
            gpu_fall_short(plan, dot->span, "the dot takes the slower mma.sync: %s",
                           wgmma_obstacle(plan, type, operand));
        }
    } else {
        draft = fma_result(type, plan->space);
        if (!chosen->shape) {
            gpu_fall_short(plan, dot->span,
                           "the dot is not on tensor cores, which do not take %s; cast its "
                           "operands to %s if that is precise enough",
                           dtype_table[operand].name, dtype_is_float(operand) ? "tf32" : "i8");
        }
    }
    chosen->result = layout_finish(plan->memory, &draft);
    for (int i = 0; i < 2; i++) {
        chosen->operands[i] = operand_layout(plan->memory, dot, chosen, i);
    }
    gpu_note_new(plan->memory, dot)->dot = chosen;
}

void gpu_plan_dots(gpu_plan *plan)
{
    const chaining *chained = find_chains(plan);
    IR_WALK (inst, plan->kernel->body) {
        if (inst->op == IR_DOT) {
            plan_dot(plan, inst, chained[inst->results[0]->id]);
        }
    }
}

// Whether each iteration surely makes the tile again, from a ring or from a dot's result.
static bool is_made_anew(const ir_value *tile, const ir_inst *loop, int *budget)
{
    const ir_inst *inst = tile->inst;
    if (!tile->type.rank || --*budget < 0) {
        return false;
    }
    if (!inst) {
        return tile->region == loop->regions[0] &&
               is_made_anew(loop_next(loop, loop_index_of(tile)), loop, budget);
    }
    if (!ir_region_within(inst->parent, loop->regions[0])) {
        return false;
    }
    bool is_new = inst->op == IR_DOT || inst->op == IR_DOT_WAIT || inst->op == IR_RING_WAIT;
    bool passes_on = ir_has_flag(inst, OP_ELEMENTWISE) || ir_is_shaping(inst) ||
                     inst->op == IR_FROM_SHARED || inst->op == IR_VIEW || inst->op == IR_RELAYOUT;
    for (int i = 0; passes_on && !is_new && i < inst->operand_count; i++) {
        is_new = is_made_anew(inst->operands[i], loop, budget);
    }
    return is_new;
}

bool gpu_may_reuse_left(const ir_inst *dot)
{
    const ir_inst *loop = gpu_loop_around(dot);
    int budget = SEARCH_BUDGET;
    return loop && !is_made_anew(dot->operands[0], loop, &budget);
}
