// A `take` or a `slice` usually reads from a copy of its whole tile in shared memory. This rewrites
// those that pick a few elements of a tile too large for that, so that only the picks move.
//
// A slice becomes slices of extent 1, each written by the threads that hold it. For a run-time
// index, every element but the wanted one becomes zero, and a reduction ORs their bits together.
// That keeps -0 and every NaN as they are, and gives 0 for an index outside the tile.
#include "compiler/gpu/passes.h"

#define MOST_PICKS 8

static ir_value *build_one_slice(ir_builder *builder, ir_value *tile, int axis, int start)
{
    ir_type type = tile->type;
    type.shape[axis] = 1;
    ir_value *slice = ir_build_unary(builder, IR_SLICE, type, tile);
    slice->inst->index = axis;
    slice->inst->start = start;
    slice->inst->step = 1;
    return slice;
}

static ir_value *build_bitcast(ir_builder *builder, ir_value *value, tile_dtype element)
{
    return ir_build_unary(builder, IR_BITCAST, ir_with_element(value->type, element), value);
}

static ir_value *build_full(ir_builder *builder, const ir_type *type, int64_t number)
{
    scalar_bits bits = scalar_from_int(type->element, number);
    return ir_build_broadcast(builder, ir_build_constant(builder, type->element, bits), type);
}

// Whether each element of a tile of this type is at `index`, whose extent along the axis is 1.
static ir_value *build_is_picked(ir_builder *builder, const ir_type *type, int axis,
                                 ir_value *index)
{
    int extent = type->shape[axis];
    // Clamped to just outside the tile, an index can be compared in 32 bits.
    index = ir_build_binary(builder, IR_MAX, index, build_full(builder, &index->type, -1));
    index = ir_build_binary(builder, IR_MIN, index, build_full(builder, &index->type, extent));
    index = ir_build_cast(builder, index, TILE_I32);

    ir_inst *arange = ir_build(builder, IR_ARANGE, NULL, 0);
    ir_value *positions = ir_add_result(builder->kernel, arange, (ir_type){TILE_I32, 1, {extent}});
    ir_type line = ir_with_element(*type, TILE_I32);
    for (int other = 0; other < line.rank; other++) {
        line.shape[other] = other == axis ? extent : 1;
    }
    positions = line.rank == 1 ? positions : ir_build_unary(builder, IR_RESHAPE, line, positions);
    return ir_build_binary(builder, IR_EQ, ir_build_broadcast(builder, positions, type),
                           ir_build_broadcast(builder, index, type));
}

static ir_value *build_pick(ir_builder *builder, ir_value *tile, int axis, ir_value *index)
{
    static const tile_dtype unsigned_types[] = {
        [1] = TILE_U8, [2] = TILE_U16, [4] = TILE_U32, [8] = TILE_U64};
    tile_dtype element = tile->type.element;
    tile_dtype own = unsigned_types[dtype_bytes(element)];
    // The blocks of a cluster exchange whole words fastest.
    ir_value *bits =
        ir_build_cast(builder, build_bitcast(builder, tile, own), own == TILE_U64 ? own : TILE_U32);
    ir_value *is_picked = build_is_picked(builder, &tile->type, axis, index);
    ir_value *alone =
        ir_build_select(builder, is_picked, bits, build_full(builder, &bits->type, 0));
    ir_value *picked = gpu_build_reduce(builder, IR_OR, alone, 1U << axis);
    return build_bitcast(builder, ir_build_cast(builder, picked, own), element);
}

static void split_into_picks(ir_kernel *kernel, ir_inst *inst)
{
    ir_builder builder = ir_builder_before(kernel, inst);
    ir_value *tile = inst->operands[0];
    int axis = inst->index;
    int count = inst->results[0]->type.shape[axis];
    ir_value *picks[MOST_PICKS];
    for (int i = 0; i < count; i++) {
        if (inst->op == IR_SLICE) {
            picks[i] = build_one_slice(&builder, tile, axis, inst->start + i * inst->step);
        } else {
            ir_value *indices = inst->operands[1];
            picks[i] =
                build_pick(&builder, tile, axis,
                           count == 1 ? indices : build_one_slice(&builder, indices, axis, i));
        }
    }
    if (count == 1) {
        gpu_become(inst, IR_RESHAPE, picks[0], NULL);
    } else {
        ir_inst *cat = ir_build(&builder, IR_CAT, picks, count);
        cat->index = axis;
        gpu_become(inst, IR_RESHAPE, ir_add_result(kernel, cat, inst->results[0]->type), NULL);
    }
    inst->index = inst->start = inst->step = 0;
}

static bool picks_few(const ir_inst *inst)
{
    if (inst->op != IR_TAKE && inst->op != IR_SLICE) {
        return false;
    }
    const ir_type *result = &inst->results[0]->type;
    int count = result->shape[inst->index];
    // A slice of whole rows may only relabel registers.
    return inst->op == IR_TAKE ? count <= MOST_PICKS
                               : count > 1 && ir_element_count(result) <= MOST_PICKS;
}

// A kernel that is within an eighth of being too long moves the whole tile instead, in rounds.
void gpu_split_picks(gpu_plan *plan)
{
    IR_WALK (inst, plan->kernel->body) {
        if (picks_few(inst) && !gpu_can_copy_whole(plan, &inst->operands[0]->type) &&
            !gpu_is_too_long(plan->kernel, plan->space.count / 8 * 7)) {
            split_into_picks(plan->kernel, inst);
        }
    }
}
