// Makes a load that starts a known few elements past a 16-byte boundary out of two aligned ones.
// For vectors of four, one element past:
//
//     low  = a b c d | e f g h        the load = b c d e | f g h i
//     high = e f g h | i j k l
//
// Each vector of the result comes from the same vector of the two, so nothing leaves its thread.
// The taps of a stencil share their aligned loads.
#include "compiler/gpu/passes.h"

#include <string.h>

#define VECTOR_BYTES 16
#define MOST_RECENT 16

typedef struct {
    const ir_inst *load;
    const ir_value *base;
    int64_t offset;
    ir_value *vectors; // with one more axis, along each vector
} aligned_load;

typedef struct {
    gpu_plan *plan;
    const value_range *ranges;
    array_set written;
    ir_value **no_map;
    aligned_load recent[MOST_RECENT];
    int count;
} realigner;

// A load whose position on the contiguous axis is `base + offset`, with `base` aligned.
typedef struct {
    ir_inst *load;
    int axis, vector;
    ir_value *base;
    int64_t offset;
} shifted_load;

static bool has_whole_vectors(const gpu_plan *plan, const ir_inst *inst, int vector)
{
    const array_facts *facts = &plan->options->facts.arrays[inst->access->param];
    const ir_type *type = ir_access_type(inst);
    return facts->has_unit_axis && facts->aligned && type->rank && type->rank < TILE_MAX_RANK &&
           inst->access->tile_axis[facts->unit_axis] == type->rank - 1 &&
           type->shape[type->rank - 1] % vector == 0 &&
           ir_element_count(type) >= (int64_t)vector * plan->space.count;
}

static bool find_shift(const realigner *state, ir_inst *load, shifted_load *found)
{
    int vector = VECTOR_BYTES / dtype_bytes(load->results[0]->type.element);
    if (!has_whole_vectors(state->plan, load, vector) ||
        !gpu_has_scalar_operands(load, load->operand_count) ||
        gpu_arrays_read(state->plan, load) & state->written) {
        return false;
    }
    int axis = state->plan->options->facts.arrays[load->access->param].unit_axis;
    *found = (shifted_load){load, axis, vector, ir_access_position(load, axis), 0};
    const value_range *position = &state->ranges[found->base->id];
    if (position->min < -MAX_ARRAY_EXTENT * 2 || position->max > MAX_ARRAY_EXTENT * 2) {
        return false;
    }
    scalar_bits constant = 0;
    while (ir_match(found->base, IR_ADD) &&
           ir_is_constant(found->base->inst->operands[1], &constant)) {
        found->offset = (int64_t)((uint64_t)found->offset + constant);
        found->base = found->base->inst->operands[0];
    }
    return state->ranges[found->base->id].zero_bits >= log2_ceil(vector);
}

static bool serves(const aligned_load *known, const shifted_load *wanted, int64_t offset)
{
    const ir_inst *a = known->load;
    const ir_inst *b = wanted->load;
    if (known->base != wanted->base || known->offset != offset ||
        !ir_region_within(b->parent, a->parent) || a->access->param != b->access->param ||
        !ir_same_type(&a->results[0]->type, &b->results[0]->type) ||
        memcmp(a->access->tile_axis, b->access->tile_axis, (size_t)a->access->rank * sizeof(int)) !=
            0) {
        return false;
    }
    for (int i = 0; i < a->operand_count; i++) {
        if (i != wanted->axis && a->operands[i] != b->operands[i]) {
            return false;
        }
    }
    return true;
}

static ir_value *load_aligned(realigner *state, const shifted_load *wanted, int64_t offset)
{
    for (int i = 0; i < state->count && i < MOST_RECENT; i++) {
        if (serves(&state->recent[i], wanted, offset)) {
            return state->recent[i].vectors;
        }
    }
    ir_builder builder = ir_builder_before(state->plan->kernel, wanted->load);
    ir_value *position =
        ir_build_binary(&builder, IR_ADD, wanted->base, ir_build_int(&builder, offset));
    ir_inst *load = ir_clone(&builder, wanted->load, state->no_map);
    state->no_map[wanted->load->results[0]->id] = NULL;
    load->operands[wanted->axis] = position;

    ir_type type = load->results[0]->type;
    type.shape[type.rank - 1] /= wanted->vector;
    type.shape[type.rank++] = wanted->vector;
    ir_value *vectors = ir_build_unary(&builder, IR_RESHAPE, type, load->results[0]);
    state->recent[state->count++ % MOST_RECENT] =
        (aligned_load){load, wanted->base, offset, vectors};
    return vectors;
}

static ir_value *build_part(ir_builder *builder, ir_value *vectors, int start, int count)
{
    ir_type type = vectors->type;
    type.shape[type.rank - 1] = count;
    ir_inst *slice = ir_build_unary(builder, IR_SLICE, type, vectors)->inst;
    slice->index = type.rank - 1;
    slice->start = start;
    slice->step = 1;
    return slice->results[0];
}

static void realign(realigner *state, const shifted_load *wanted)
{
    int shift = (int)(wanted->offset & (wanted->vector - 1));
    ir_value *vectors = load_aligned(state, wanted, wanted->offset - shift);
    if (shift) {
        ir_value *high = load_aligned(state, wanted, wanted->offset - shift + wanted->vector);
        ir_builder builder = ir_builder_before(state->plan->kernel, wanted->load);
        ir_value *parts[2];
        parts[0] = build_part(&builder, vectors, shift, wanted->vector - shift);
        parts[1] = build_part(&builder, high, 0, shift);
        ir_inst *cat = ir_build(&builder, IR_CAT, parts, 2);
        cat->index = vectors->type.rank - 1;
        vectors = ir_add_result(state->plan->kernel, cat, vectors->type);
    }
    gpu_become(wanted->load, IR_RESHAPE, vectors, NULL);
}

// It pays only if the tiles are then held in vectors of that length, which any other length or a
// dot would prevent.
static bool is_worthwhile(const realigner *state)
{
    int bytes = 0;
    bool has_shift = false;
    IR_WALK (inst, state->plan->kernel->body) {
        if (!ir_has_flag(inst, OP_ACCESS) ||
            ir_element_count(ir_access_type(inst)) < 2 * (int64_t)state->plan->space.count) {
            continue;
        }
        int own = dtype_bytes(ir_access_type(inst)->element);
        if ((bytes && own != bytes) || !has_whole_vectors(state->plan, inst, VECTOR_BYTES / own)) {
            return false;
        }
        bytes = own;
        shifted_load found;
        has_shift |=
            inst->op == IR_LOAD && find_shift(state, inst, &found) && found.offset % found.vector;
    }
    return has_shift;
}

void gpu_realign_loads(gpu_plan *plan)
{
    ir_kernel *kernel = plan->kernel;
    if (ir_contains(kernel->body, IR_DOT)) {
        return;
    }
    realigner state = {.plan = plan,
                       .ranges = find_ranges(kernel),
                       .written = gpu_arrays_written_in(plan, kernel->body),
                       .no_map = ARENA_NEW(plan->memory, ir_value *, kernel->value_count)};
    if (!is_worthwhile(&state)) {
        return;
    }
    IR_WALK (inst, kernel->body) {
        shifted_load found;
        if (inst->op == IR_LOAD && find_shift(&state, inst, &found)) {
            realign(&state, &found);
        }
    }
    opt_dead_code(kernel);
}
