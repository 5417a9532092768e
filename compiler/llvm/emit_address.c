// Where each of a thread's elements of an access lies in its array, and whether it is in bounds.
// A scalar position is checked once, in 64 bits, which leaves 32-bit checks for the elements.
#include "compiler/llvm/emit.h"

// Far outside any array, yet no difference with a bound overflows.
#define FAR ((int64_t)1 << 62)
// In elements: no chunk of a ragged access lies further from its tile.
#define MARGIN (2 * CHUNK_BYTES)

static LLVMValueRef coordinate_of_bound(emitter *e, LLVMValueRef bound, LLVMValueRef position,
                                        int extent)
{
    LLVMValueRef clamped = emit_clamp(e, emit_sub(e, bound, position), 0, extent);
    return LLVMBuildTrunc(e->builder, clamped, e->i32, "");
}

// Whether the position, its bounds, which are never negative, and their distances all fit.
static bool checks_in_32_bits(const gpu_access *known, int axis)
{
    const value_range *range = &known->position[axis];
    wide_int reach = known->upper[axis].max;
    return range_fits(range->min, range->max, TILE_I32) && reach <= INT32_MAX &&
           reach - range->min <= INT32_MAX;
}

// Bounds are clamped to the tile so that they fit in 32 bits, so that its end also masks padding,
// and so that one outside it is not taken to cut a vector.
static bool can_skip_clamps(const array_site *site, int axis)
{
    const gpu_access *known = site->inst->note->access;
    int along = site->inst->access->tile_axis[axis];
    int extent = ir_access_type(site->inst)->shape[along];
    return checks_in_32_bits(known, axis) && known->position[axis].max <= INT32_MAX - extent &&
           is_power_of_two(extent) && site->where.layout->shape[along] == extent &&
           site->where.layout->reach[along] < extent &&
           (along != known->fastest_axis || known->vector <= known->sure_vector);
}

// No coordinate from the result on is below `bound`, which is or makes up the axis's upper one.
// A mask such as `arange(8192) < 5120` leaves `min(max(position + 5120, lower), extent)` there.
static int64_t count_below(const ir_inst *access, int axis, const ir_value *bound)
{
    const ir_inst *inst = bound->inst;
    int64_t count = INT64_MAX;
    for (int side = 0; inst && inst->operand_count == 2 && side < 2; side++) {
        const ir_value *own = inst->operands[side];
        const ir_value *other = inst->operands[1 - side];
        int64_t found = INT64_MAX;
        scalar_bits bits = 0;
        if (inst->op == IR_MIN || (inst->op == IR_MAX && other == ir_access_lower(access, axis))) {
            found = count_below(access, axis, own);
        } else if (inst->op == IR_ADD && other == ir_access_position(access, axis) &&
                   ir_is_constant(own, &bits)) {
            found = (int64_t)bits;
        }
        count = found < count ? found : count;
    }
    return count;
}

static int count_reachable(const ir_inst *inst, int axis, int extent)
{
    const gpu_access *known = inst->note->access;
    wide_int count = count_below(inst, axis, ir_access_upper(inst, axis));
    wide_int by_ranges = (wide_int)known->upper[axis].max - known->position[axis].min;
    count = by_ranges < count ? by_ranges : count;
    return count < 0 ? 0 : count < extent ? (int)count : extent;
}

static void check_scalar_position(emitter *e, array_site *site, int axis, LLVMValueRef position)
{
    const ir_inst *inst = site->inst;
    const gpu_access *known = inst->note->access;
    const value_range *range = &known->position[axis];
    int along = inst->access->tile_axis[axis];
    int extent = along < 0 ? 1 : ir_access_type(inst)->shape[along];
    LLVMValueRef lower = emit_scalar_of(e, ir_access_lower(inst, axis));
    LLVMValueRef upper = emit_scalar_of(e, ir_access_upper(inst, axis));
    bool checks_lower = range->min < known->lower[axis].max;
    bool checks_upper = range->max > FAR || range->max + extent > known->upper[axis].min;
    if (checks_in_32_bits(known, axis)) {
        position = emit_low_word(e, position);
        lower = emit_low_word(e, lower);
        upper = emit_low_word(e, upper);
    }
    // At multiples of its extent, a tile lies wholly on one side of the lower bound.
    int bits = log2_ceil(extent);
    bool is_uncut = range->zero_bits >= bits && known->lower[axis].zero_bits >= bits;
    if (checks_lower && is_uncut) {
        site->allowed =
            emit_and(e, site->allowed, LLVMBuildICmp(e->builder, LLVMIntSGE, position, lower, ""));
        checks_lower = false;
    }
    if (along < 0) {
        if (checks_upper) {
            site->allowed = emit_and(e, site->allowed,
                                     LLVMBuildICmp(e->builder, LLVMIntSLT, position, upper, ""));
        }
        return;
    }
    site->unreachable[along] = extent - count_reachable(inst, axis, extent);
    if (range->min < -FAR && !is_uncut) {
        position = emit_clamp(e, position, -FAR, FAR);
    }
    if (can_skip_clamps(site, axis)) {
        site->begin[along] = checks_lower ? emit_sub(e, lower, position) : NULL;
        site->end[along] = checks_upper ? emit_sub(e, upper, position) : NULL;
        return;
    }
    site->begin[along] = checks_lower ? coordinate_of_bound(e, lower, position, extent) : NULL;
    site->end[along] = checks_upper ? coordinate_of_bound(e, upper, position, extent) : NULL;
}

array_site emit_array_site(emitter *e, const ir_inst *inst, const layout *in, LLVMValueRef thread)
{
    const ir_access *access = inst->access;
    emitted_param array = emit_array(e, access->param, inst->operands);
    const ir_value *mask = ir_access_mask(inst);
    array_site site = {.inst = inst, .where = emit_thread_site(e, in, thread)};
    site.allowed = mask->type.rank ? emit_true(e) : emit_scalar_of(e, mask);
    site.base = array.value;
    LLVMValueRef own_offset = LLVMConstNull(e->i64);
    for (int axis = 0; axis < access->rank; axis++) {
        int along = access->tile_axis[axis];
        LLVMValueRef stride =
            emit_times(e, array.strides[axis], dtype_bytes(ir_access_type(inst)->element));
        site.array_strides[axis] = stride;
        if (along >= 0) {
            site.tile_strides[along] = stride;
            own_offset =
                emit_add(e, own_offset, emit_mul(e, emit_widen(e, site.where.at[along]), stride));
        }
        const ir_value *position = ir_access_position(inst, axis);
        site.gathers |= position->type.rank > 0;
        if (position->type.rank == 0) {
            site.base = emit_add(e, site.base, emit_mul(e, emit_scalar_of(e, position), stride));
            check_scalar_position(e, &site, axis, emit_scalar_of(e, position));
        }
    }
    site.origin = site.base;
    site.base = emit_add(e, site.base, own_offset);
    return site;
}

// Zero for a register that only pads a fill.
static LLVMValueRef operand_at(emitter *e, const ir_value *operand, const coordinates *part)
{
    LLVMValueRef value = emit_register_at(e, operand, part);
    return value ? value : llvm_constant(e->unit, operand->type.element, 0);
}

address emit_array_address(emitter *e, const array_site *site, const coordinates *part)
{
    address at = {site->base, 0};
    for (int axis = 0; axis < site->inst->access->rank; axis++) {
        const ir_value *position = ir_access_position(site->inst, axis);
        if (position->type.rank) {
            LLVMValueRef index = operand_at(e, position, part);
            at.base = emit_add(e, at.base, emit_mul(e, index, site->array_strides[axis]));
        }
    }
    for (int axis = 0; axis < site->where.layout->rank; axis++) {
        LLVMValueRef stride = site->tile_strides[axis];
        if (stride && LLVMIsAConstantInt(stride)) {
            at.offset += part->at[axis] * LLVMConstIntGetSExtValue(stride);
        } else if (stride) {
            at.base = emit_add(e, at.base, emit_times(e, stride, part->at[axis]));
        }
    }
    return at;
}

static LLVMValueRef check_tile_position(emitter *e, const array_site *site, int axis,
                                        const coordinates *part)
{
    const ir_inst *inst = site->inst;
    const gpu_access *known = inst->note->access;
    int along = inst->access->tile_axis[axis];
    if (along < 0 && known->position[axis].min >= known->lower[axis].max &&
        known->position[axis].max < known->upper[axis].min) {
        return emit_true(e);
    }
    LLVMValueRef place = operand_at(e, ir_access_position(inst, axis), part);
    if (along >= 0) {
        LLVMValueRef coordinate = emit_plus(e, site->where.at[along], part->at[along]);
        place = emit_add(e, place, emit_widen(e, coordinate));
    }
    LLVMValueRef lower = emit_scalar_of(e, ir_access_lower(inst, axis));
    LLVMValueRef length = emit_sub(e, emit_scalar_of(e, ir_access_upper(inst, axis)), lower);
    place = emit_sub(e, place, lower);
    // Then no place outside the bounds has the low bits of one inside.
    if (range_fits(known->position[axis].min, known->position[axis].max, TILE_I32) &&
        known->upper[axis].max <= INT32_MAX / 2) {
        place = LLVMBuildTrunc(e->builder, place, e->i32, "");
        length = LLVMBuildTrunc(e->builder, length, e->i32, "");
    }
    return LLVMBuildICmp(e->builder, LLVMIntULT, place, length, "");
}

// Adds the check of an axis's upper bound. A thread has few columns of a cp.async, so folding the
// other checks into the room leaves one comparison for each row. Elsewhere that costs registers.
static LLVMValueRef check_end(emitter *e, const array_site *site, int axis, int part,
                              LLVMValueRef guard)
{
    LLVMValueRef room = emit_sub(e, site->end[axis], site->where.at[axis]);
    if (site->inst->note->access->transport == TRANSPORT_THREADS) {
        return emit_and(e, guard, emit_compare(e, LLVMIntSGT, room, part));
    }
    return emit_compare(e, LLVMIntSGT, emit_select(e, guard, room, emit_i32(e, 0)), part);
}

// The checks of every axis but the one that lies along the tile's axis `skipped`.
static LLVMValueRef check_bounds(emitter *e, const array_site *site, const coordinates *part,
                                 int skipped)
{
    const ir_inst *inst = site->inst;
    const ir_type *type = ir_access_type(inst);
    int limits[TILE_MAX_RANK];
    LLVMValueRef guard = site->allowed;
    for (int i = 0; i < type->rank; i++) {
        int axis = (inst->note->access->fastest_axis + i) % type->rank;
        limits[axis] = site->end[axis] || axis == skipped ? INT32_MAX : type->shape[axis];
        if (site->end[axis] && axis != skipped) {
            guard = check_end(e, site, axis, part->at[axis], guard);
        }
        if (site->begin[axis] && axis != skipped) {
            LLVMValueRef first = emit_sub(e, site->begin[axis], site->where.at[axis]);
            guard = emit_and(e, guard, emit_compare(e, LLVMIntSLE, first, part->at[axis]));
        }
    }
    guard = emit_and(e, guard, emit_is_within(e, &site->where, part, limits));
    for (int axis = 0; axis < inst->access->rank; axis++) {
        if (ir_access_position(inst, axis)->type.rank && inst->access->tile_axis[axis] != skipped) {
            guard = emit_and(e, guard, check_tile_position(e, site, axis, part));
        }
    }
    return guard;
}

LLVMValueRef emit_array_guard(emitter *e, const array_site *site, const coordinates *part)
{
    const ir_type *type = ir_access_type(site->inst);
    for (int axis = 0; axis < type->rank; axis++) {
        if (part->at[axis] >= type->shape[axis] - site->unreachable[axis]) {
            return LLVMConstNull(e->i1);
        }
    }
    LLVMValueRef guard = check_bounds(e, site, part, TILE_MAX_RANK);
    const ir_value *mask = ir_access_mask(site->inst);
    return mask->type.rank ? emit_and(e, guard, operand_at(e, mask, part)) : guard;
}

static LLVMValueRef row_bound(emitter *e, const array_site *site, const ir_value *bound,
                              LLVMValueRef position, int margin)
{
    int along = site->inst->note->access->fastest_axis;
    LLVMValueRef limit =
        LLVMBuildTrunc(e->builder, emit_scalar_of(e, bound), LLVMTypeOf(position), "");
    LLVMValueRef near = emit_clamp(e, emit_sub(e, limit, position), -margin,
                                   site->where.layout->shape[along] + margin);
    return emit_sub(e, LLVMBuildTrunc(e->builder, near, e->i32, ""), site->where.at[along]);
}

static int clamped_difference(int64_t a, int64_t b, int extent, int margin)
{
    wide_int difference = (wide_int)a - b;
    return difference < -margin           ? -margin
           : difference > extent + margin ? extent + margin
                                          : (int)difference;
}

row_bounds emit_row_bounds(emitter *e, const array_site *site, coordinates part)
{
    const ir_inst *inst = site->inst;
    const gpu_access *known = inst->note->access;
    int along = known->fastest_axis;
    int axis = e->plan->entry.facts.arrays[inst->access->param].unit_axis;
    const value_range *range = &known->position[axis];
    part.at[along] = 0;
    const ir_value *given = ir_access_position(inst, axis);
    LLVMValueRef position =
        given->type.rank ? operand_at(e, given, &part) : emit_scalar_of(e, given);
    if (checks_in_32_bits(known, axis)) {
        position = emit_low_word(e, position);
    } else if (range->min < -FAR) {
        position = emit_clamp(e, position, -FAR, FAR);
    }
    // What lies beside the tile in a written array may be another block's to write.
    int margin = known->read_only ? MARGIN : 0;
    int extent = site->where.layout->shape[along];
    row_bounds row = {.guard = check_bounds(e, site, &part, along)};
    row.begin = row_bound(e, site, ir_access_lower(inst, axis), position, margin);
    row.end = row_bound(e, site, ir_access_upper(inst, axis), position, margin);
    row.most_begin = clamped_difference(known->lower[axis].max, range->min, extent, margin);
    row.least_end = clamped_difference(known->upper[axis].min, range->max, extent, margin) -
                    site->where.layout->reach[along];
    return row;
}

LLVMValueRef emit_row_has(emitter *e, const row_bounds *row, int first, int end)
{
    LLVMValueRef has = row->guard;
    if (row->least_end < end) {
        has = emit_compare(e, LLVMIntSGE, emit_select(e, has, row->end, emit_i32(e, -1)), end);
    }
    if (row->most_begin > first) {
        has = emit_and(e, has, emit_compare(e, LLVMIntSLE, row->begin, first));
    }
    return has;
}

LLVMValueRef emit_rows_abut(emitter *e, const array_site *site)
{
    const ir_inst *inst = site->inst;
    int unit = e->plan->entry.facts.arrays[inst->access->param].unit_axis;
    int axis = unit ? unit - 1 : 1;
    if (inst->access->rank == 1 || site->gathers || !inst->note->access->read_only) {
        return LLVMConstNull(e->i1);
    }
    const ir_type *type = ir_access_type(inst);
    LLVMValueRef length = emit_sub(e, emit_scalar_of(e, ir_access_upper(inst, unit)),
                                   emit_scalar_of(e, ir_access_lower(inst, unit)));
    LLVMValueRef bytes = emit_times(e, length, dtype_bytes(type->element));
    LLVMValueRef abut = LLVMBuildICmp(e->builder, LLVMIntEQ, site->array_strides[axis], bytes, "");
    abut = emit_and(e, abut, emit_compare(e, LLVMIntSGE, length, MARGIN));

    int along = inst->access->tile_axis[axis];
    LLVMValueRef position = emit_scalar_of(e, ir_access_position(inst, axis));
    LLVMValueRef lower = emit_scalar_of(e, ir_access_lower(inst, axis));
    LLVMValueRef limit = emit_plus(e, emit_scalar_of(e, ir_access_upper(inst, axis)),
                                   along < 0 ? -1 : -type->shape[along]);
    abut = emit_and(e, abut, LLVMBuildICmp(e->builder, LLVMIntSGT, position, lower, ""));
    return emit_and(e, abut, LLVMBuildICmp(e->builder, LLVMIntSLT, position, limit, ""));
}

vector_list emit_cut_vectors(emitter *e, const array_site *site, int width)
{
    const layout *in = site->where.layout;
    int axis = site->inst->note->access->fastest_axis;
    vector_list list = {.width = width};
    for (int first = 0; first < in->register_count; first++) {
        register_vector vector = {.part = layout_register_part(in, first)};
        coordinates part = vector.part;
        if (part.at[axis] % width) {
            continue;
        }
        for (int i = 0; i < width; i++, part.at[axis]++) {
            vector.registers[i] = layout_find_register(in, &part);
        }
        ARENA_PUSH(e->memory, list.items, list.count, vector);
    }
    return list;
}

vector_list emit_find_vectors(emitter *e, const array_site *site, int widest)
{
    const layout *in = site->where.layout;
    int run = in->rank ? layout_run(in, site->inst->note->access->fastest_axis) : 1;
    return emit_cut_vectors(e, site, run < widest ? run : widest);
}

void emit_pick(const LLVMValueRef *registers, const register_vector *vector, int width,
               LLVMValueRef *elements)
{
    for (int i = 0; i < width; i++) {
        elements[i] = registers[vector->registers[i]];
    }
}
