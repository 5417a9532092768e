// Decides what TMA can move, and makes the recipes of its tensor maps.
//
// TMA copies a box of an array to or from shared memory at the request of one thread. It fills with
// zeros, or drops, what lies outside the array. A tensor map tells it the array's extents and
// strides and the box's shape, and the launch makes each map from its recipe.
#include "compiler/gpu/passes.h"

#include <string.h>

#define MOST_BOX_ROWS 256
// Parameters may take 4 KiB in all.
#define MOST_MAPS 16

const char *gpu_tma_obstacle(const gpu_plan *plan, const ir_inst *inst)
{
    const ir_access *access = inst->access;
    const gpu_access *found = inst->note->access;
    const ir_type *type = ir_access_type(inst);
    const array_facts *facts = &plan->options->facts.arrays[access->param];
    if (plan->kernel->signature->params[access->param].is_list) {
        return "the arrays of a list have no tensor maps";
    }
    if (!facts->has_unit_axis || access->tile_axis[facts->unit_axis] != found->fastest_axis ||
        !facts->aligned) {
        return "TMA needs contiguous rows that are aligned to 16 bytes";
    }
    if (!facts->mappable || access->rank > TENSOR_MAP_MAX_RANK) {
        return "TMA needs positive strides, extents in 1..2^30 and a rank of at most 5";
    }
    int mapped = 0;
    scalar_bits mask = 0;
    for (int axis = 0; axis < access->rank; axis++) {
        mapped += access->tile_axis[axis] >= 0 && ir_access_position(inst, axis)->type.rank == 0;
        mapped -= ir_access_position(inst, axis)->type.rank > 0;
    }
    bool is_boxed = type->rank == 2 || (type->rank == 1 && type->shape[0] <= MOST_BOX_ROWS);
    if (!is_boxed || mapped != type->rank || !ir_is_constant(ir_access_mask(inst), &mask) ||
        !mask) {
        return "TMA moves only matrices and short vectors, with no indices or mask";
    }
    if (found->position[facts->unit_axis].zero_bits < log2_ceil(16 / dtype_bytes(type->element))) {
        return "TMA needs a position that is known to be a multiple of 16 bytes";
    }
    // The table of lists takes the room of half.
    int most = signature_count_lists(plan->kernel->signature) ? MOST_MAPS / 2 : MOST_MAPS;
    return plan->entry.map_count < most ? NULL : "there is no room for more tensor maps";
}

// The most rows, in whole groups of eight, that cut a panel into equal boxes.
static int box_rows(int rows)
{
    int box = rows < MOST_BOX_ROWS ? rows : MOST_BOX_ROWS;
    while (rows % box) {
        box -= 8;
    }
    return box;
}

static bool is_same_map(const tensor_map_recipe *a, const tensor_map_recipe *b)
{
    return a->param == b->param && a->swizzle_bytes == b->swizzle_bytes && a->rounds == b->rounds &&
           memcmp(a->box, b->box, sizeof a->box) == 0;
}

void gpu_use_tma(gpu_plan *plan, ir_inst *inst, int rows, int swizzle)
{
    const ir_access *access = inst->access;
    array_facts *relied = &plan->entry.facts.arrays[access->param];
    relied->aligned = relied->mappable = true;

    tensor_map_recipe map = {.param = access->param, .rank = 1, .swizzle_bytes = swizzle};
    map.rounds = inst->note->access->rounds;
    map.axes[0] = relied->unit_axis;
    const ir_type *type = ir_access_type(inst);
    map.box[0] = swizzle ? swizzle / dtype_bytes(type->element) : type->shape[0];
    for (int axis = access->rank - 1; axis >= 0; axis--) {
        if (axis != relied->unit_axis) {
            map.axes[map.rank] = axis;
            map.box[map.rank++] = access->tile_axis[axis] < 0 ? 1 : box_rows(rows);
        }
    }
    kernel_entry *entry = &plan->entry;
    int index = 0;
    while (index < entry->map_count && !is_same_map(&entry->maps[index], &map)) {
        index++;
    }
    if (index == entry->map_count) {
        ARENA_PUSH(plan->memory, entry->maps, entry->map_count, map);
    }
    inst->note->access->transport = access->sliced ? TRANSPORT_TMA_OR_ASYNC : TRANSPORT_TMA;
    inst->note->access->map = index;
    inst->note->access->why = NULL;
}

bool gpu_halve_boxes(gpu_plan *plan, ir_inst *fill)
{
    const shared_format *format = fill->results[0]->place->format;
    if (!format->swizzle) {
        return false;
    }
    int panels = format->bytes / format->panel_bytes;
    int rows = format->panel_bytes / format->swizzle;
    if (panels > 1) {
        return panels % 2 == 0;
    }
    if (rows % 16 || plan->entry.map_count == MOST_MAPS) {
        return false;
    }
    gpu_use_tma(plan, fill, rows / 2, format->swizzle);
    return true;
}

// The load that only this cast reads, through any transposes, or NULL.
static ir_inst *load_behind(const ir_inst *cast, const int *uses)
{
    const ir_value *tile = cast->operands[0];
    while (uses[tile->id] == 1 && ir_match(tile, IR_PERMUTE)) {
        tile = tile->inst->operands[0];
    }
    return uses[tile->id] == 1 && tile->type.element == TILE_F32 ? ir_match(tile, IR_LOAD) : NULL;
}

static void fold_rounding(const gpu_plan *plan, const ir_value *operand, const int *uses)
{
    static const int unchanged[] = {0, 1};
    while (ir_match(operand, IR_PERMUTE)) {
        operand = operand->inst->operands[0];
    }
    ir_inst *cast = ir_match(operand, IR_CAST);
    bool is_plain = cast && !cast->mode.rounding && operand->type.element == TILE_TF32;
    ir_inst *load = is_plain ? load_behind(cast, uses) : NULL;
    if (!load || !gpu_is_fetchable(load, 2) || load->access->sliced ||
        !load->note->access->read_only || gpu_tma_obstacle(plan, load)) {
        return;
    }
    for (const ir_inst *step = cast; step != load; step = step->operands[0]->inst) {
        step->operands[0]->type.element = TILE_TF32;
    }
    load->note->access->rounds = true;
    cast->op = IR_PERMUTE;
    cast->order = unchanged;
}

void gpu_fold_roundings(gpu_plan *plan)
{
    const int *uses = gpu_count_uses(plan->kernel);
    IR_WALK (inst, plan->kernel->body) {
        for (int i = 0; i < 2 && inst->op == IR_DOT; i++) {
            fold_rounding(plan, inst->operands[i], uses);
        }
    }
}

// An atomic that releases publishes all the block's earlier writes.
static bool may_be_published(const gpu_plan *plan, const ir_inst *store)
{
    // In a loop, what stands before the store also comes after it.
    const ir_inst *first = store;
    while (gpu_loop_around(first)) {
        first = gpu_loop_around(first);
    }
    for (const ir_inst *inst = first; inst; inst = ir_walk_next(inst, plan->kernel->body)) {
        if (ir_sync_of(inst) & SYNC_RELEASE) {
            return true;
        }
    }
    return false;
}

static bool is_only_access(const gpu_plan *plan, const ir_inst *store)
{
    array_set array = gpu_arrays_written(plan, store);
    IR_WALK (inst, plan->kernel->body) {
        if (inst != store &&
            ((gpu_arrays_read(plan, inst) | gpu_arrays_written(plan, inst)) & array)) {
            return false;
        }
    }
    return true;
}

static bool is_multiple(const ir_value *position, const value_range *range, int extent)
{
    if (is_power_of_two(extent) || (range->min == 0 && range->max == 0)) {
        return range->zero_bits >= log2_ceil(extent);
    }
    // A product that saturates is outside the array, but one that wraps could be anywhere.
    const ir_inst *product = ir_match(position, range->min >= 0 ? IR_MUL : IR_MUL_SATURATE);
    product = product ? product : ir_match(position, IR_MUL_SATURATE);
    scalar_bits factor = 0;
    return product && ir_is_constant(product->operands[1], &factor) &&
           (int64_t)factor % extent == 0;
}

// Whether any two tiles that it stores are in the same place or share no element.
static bool keeps_to_whole_tiles(const ir_inst *store)
{
    for (int axis = 0; axis < store->access->rank; axis++) {
        int along = store->access->tile_axis[axis];
        if (along >= 0 &&
            !is_multiple(ir_access_position(store, axis), &store->note->access->position[axis],
                         ir_access_type(store)->shape[along])) {
            return false;
        }
    }
    return true;
}

// A TMA store lands at some later time, so nothing may depend on it. In a loop, each warp waits for
// its own part of the last tile to land before it sends the next. That keeps the two in order if
// an element always falls to the same warp, and it is free if much work lies between them.
static const char *order_obstacle(const gpu_plan *plan, const ir_inst *store)
{
    if (!is_only_access(plan, store)) {
        return "TMA stores only to an array that nothing else in the kernel touches";
    }
    if (may_be_published(plan, store)) {
        return "TMA cannot store what a later atomic publishes, unless that has `sync = false`";
    }
    const ir_inst *loop = gpu_loop_around(store);
    // Sums may land in any order.
    loop = store->op == IR_ATOMIC ? NULL : loop;
    if (loop && !gpu_steps_by_grid(loop) && gpu_is_in_inner_loop(store)) {
        return "TMA does not store from an innermost loop";
    }
    if (loop && !keeps_to_whole_tiles(store)) {
        return "in a loop, TMA stores only at multiples of the tile's shape";
    }
    return NULL;
}

// The width in bytes of the pieces that each warp holds whole, or 0 if there are none.
static int piece_width(const layout *in, int element_bytes)
{
    int columns = 128 / element_bytes;
    for (int i = 0; i < in->space.bits; i++) {
        tile_bit selected = in->threads[i];
        bool within_rows = selected.axis == 0 && 1 << selected.bit < STAGED_ROWS;
        if (i < LANE_BITS ? !within_rows && selected.axis != 1 : within_rows) {
            return 0;
        }
        if (i >= LANE_BITS && selected.axis == 1 && columns > 1 << selected.bit) {
            columns = 1 << selected.bit;
        }
    }
    while (in->shape[1] % columns) {
        columns /= 2;
    }
    for (int i = 0; i < LANE_BITS; i++) {
        if (in->threads[i].axis == 1 && 1 << in->threads[i].bit >= columns) {
            return 0;
        }
    }
    bool is_whole = in->shape[0] % STAGED_ROWS == 0 && columns * element_bytes >= 32;
    return is_whole ? columns * element_bytes : 0;
}

// TMA stores nothing from a negative coordinate, so such a piece must lie outside as a whole.
static bool may_straddle_zero(const ir_inst *store, int columns)
{
    for (int axis = 0; axis < store->access->rank; axis++) {
        const value_range *position = &store->note->access->position[axis];
        int along = store->access->tile_axis[axis];
        if (along >= 0 && position->min < 0 &&
            position->zero_bits < log2_ceil(along ? columns : STAGED_ROWS)) {
            return true;
        }
    }
    return false;
}

// TMA can also add floats to what is there, if nothing waits for that or wants the old values.
static bool can_be_sent(const ir_inst *inst)
{
    tile_dtype type = ir_access_type(inst)->element;
    return inst->op == IR_STORE ||
           (inst->op == IR_ATOMIC && inst->access->atomic == ATOMIC_ADD && !inst->access->sync &&
            inst->access->scope == SCOPE_DEVICE && !inst->note->access->result_used &&
            (type == TILE_F32 || type == TILE_F16 || type == TILE_BF16));
}

bool gpu_try_tma_store(gpu_plan *plan, ir_inst *store, const layout *in)
{
    gpu_access *found = store->note->access;
    int param = store->access->param;
    if (!plan->producer || !can_be_sent(store) || gpu_tma_obstacle(plan, store) ||
        found->fastest_axis != 1 || store->access->sliced) {
        return false;
    }
    // TMA clips a row only at a multiple of 16 bytes.
    int bytes = dtype_bytes(ir_access_type(store)->element);
    int width = piece_width(in, bytes);
    if (!width || !plan->options->facts.arrays[param].round_rows ||
        may_straddle_zero(store, width / bytes)) {
        return false;
    }
    const char *obstacle = order_obstacle(plan, store);
    if (obstacle) {
        found->why = obstacle;
        return false;
    }
    int staging_bytes = plan->warps * 2 * STAGED_PIECE_BYTES;
    if (!plan->staging && !gpu_can_stage(plan, store, staging_bytes, true)) {
        return false;
    }
    found->follows_itself = store->op == IR_STORE && gpu_is_in_loop(store);
    plan->entry.facts.arrays[param].round_rows = true;
    gpu_use_tma(plan, store, STAGED_ROWS, width);
    if (!plan->staging) {
        plan->staging = ARENA_NEW(plan->memory, gpu_buffer, 1);
        plan->staging->bytes = staging_bytes;
        plan->staging->alignment = 1024;
    }
    return true;
}
