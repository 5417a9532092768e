// The operations that move or combine the elements of tiles.
#include "compiler/interp/machine.h"

#include <string.h>

// The tensor cores ignore the bits that a tf32 does not have, whatever an array holds there.
#define TF32_MASK 0xffffe000

// A way through a tile's elements: a row-major walk of `shape` that moves by `strides`.
typedef struct {
    int rank;
    int64_t shape[TILE_MAX_RANK], strides[TILE_MAX_RANK];
} tile_walk;

// A tile seen as [outer, extent, inner] about one axis.
typedef struct {
    int64_t outer, extent, inner;
} axis_view;

static tile_walk dense_walk(const ir_type *type)
{
    tile_walk walk = {.rank = type->rank};
    int64_t stride = 1;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        walk.shape[axis] = type->shape[axis];
        walk.strides[axis] = stride;
        stride *= type->shape[axis];
    }
    return walk;
}

static axis_view view_axis(const ir_type *type, int axis)
{
    tile_walk walk = dense_walk(type);
    int64_t inner = walk.strides[axis];
    return (axis_view){ir_element_count(type) / (walk.shape[axis] * inner), walk.shape[axis],
                       inner};
}

static void gather(scalar_bits *to, const scalar_bits *from, const tile_walk *walk)
{
    int last = walk->rank - 1;
    if (last < 0) {
        *to = *from;
        return;
    }
    int64_t index[TILE_MAX_RANK] = {0};
    do {
        int64_t row = 0;
        for (int axis = 0; axis < last; axis++) {
            row += index[axis] * walk->strides[axis];
        }
        for (int64_t i = 0; i < walk->shape[last]; i++) {
            *to++ = from[row + i * walk->strides[last]];
        }
    } while (interp_advance(index, walk->shape, last));
}

// BROADCAST, RESHAPE, PERMUTE and SLICE.
static void rearrange(const interp_machine *machine, const ir_inst *inst)
{
    const scalar_bits *source = interp_tile(machine, inst->operands[0]);
    tile_walk operand = dense_walk(&inst->operands[0]->type);
    tile_walk walk = dense_walk(&inst->results[0]->type);
    for (int axis = 0; axis < walk.rank && inst->op != IR_RESHAPE; axis++) {
        int source_axis = inst->op == IR_PERMUTE ? inst->order[axis] : axis;
        walk.strides[axis] = operand.shape[source_axis] > 1 ? operand.strides[source_axis] : 0;
    }
    if (inst->op == IR_SLICE) {
        source += inst->start * walk.strides[inst->index];
        walk.strides[inst->index] *= inst->step;
    }
    gather(interp_tile(machine, inst->results[0]), source, &walk);
}

static void concatenate(const interp_machine *machine, const ir_inst *inst)
{
    scalar_bits *to = interp_tile(machine, inst->results[0]);
    axis_view view = view_axis(&inst->results[0]->type, inst->index);
    for (int64_t outer = 0; outer < view.outer; outer++) {
        for (int i = 0; i < inst->operand_count; i++) {
            int64_t count = inst->operands[i]->type.shape[inst->index] * view.inner;
            memcpy(to, interp_tile(machine, inst->operands[i]) + outer * count, count * sizeof *to);
            to += count;
        }
    }
}

static void take(const interp_machine *machine, const ir_inst *inst)
{
    const scalar_bits *source = interp_tile(machine, inst->operands[0]);
    const scalar_bits *indices = interp_tile(machine, inst->operands[1]);
    scalar_bits *result = interp_tile(machine, inst->results[0]);
    int64_t extent = inst->operands[0]->type.shape[inst->index];
    axis_view view = view_axis(&inst->results[0]->type, inst->index);
    for (int64_t i = 0; i < view.outer * view.extent * view.inner; i++) {
        int64_t outer = i / (view.extent * view.inner);
        int64_t index = (int64_t)indices[i];
        bool inside = index >= 0 && index < extent;
        result[i] = inside ? source[(outer * extent + index) * view.inner + i % view.inner] : 0;
    }
}

// Runs the region of a reduction or scan. Its scratch holds the tiles, `count` elements apart.
// False if the run has stopped.
static bool combine(interp_machine *machine, const interp_step *step, int64_t count, int64_t to,
                    int64_t earlier, int64_t later)
{
    scalar_bits *tiles = step->scratch;
    ir_value *const *params = step->inst->regions[0]->params;
    int tile_count = step->inst->operand_count;
    for (int i = 0; i < tile_count; i++) {
        *interp_tile(machine, params[i]) = tiles[i * count + earlier];
        *interp_tile(machine, params[tile_count + i]) = tiles[i * count + later];
    }
    // Origins are traced through the whole operation, not through each pair of elements.
    struct interp_origin *origins = machine->origins;
    machine->origins = NULL;
    const ir_inst *yield = interp_run_region(machine, step->regions[0]);
    machine->origins = origins;
    for (int i = 0; yield && i < tile_count; i++) {
        tiles[i * count + to] = *interp_tile(machine, yield->operands[i]);
    }
    return yield != NULL;
}

// A walk that has the axes in `axes` last.
static tile_walk walk_in_groups(const ir_type *type, unsigned axes)
{
    tile_walk dense = dense_walk(type);
    tile_walk walk = {0};
    for (unsigned wanted = 0; wanted < 2; wanted++) {
        for (int axis = 0; axis < type->rank; axis++) {
            if ((axes >> axis & 1) == wanted) {
                walk.shape[walk.rank] = dense.shape[axis];
                walk.strides[walk.rank++] = dense.strides[axis];
            }
        }
    }
    return walk;
}

// In a tree, so that a long sum is as accurate as a GPU's.
static void reduce(interp_machine *machine, const interp_step *step)
{
    const ir_inst *inst = step->inst;
    scalar_bits *tiles = step->scratch;
    int64_t count = ir_element_count(&inst->operands[0]->type);
    int64_t size = count / ir_element_count(&inst->results[0]->type);
    tile_walk walk = walk_in_groups(&inst->operands[0]->type, inst->axes);
    for (int i = 0; i < inst->operand_count; i++) {
        gather(tiles + i * count, interp_tile(machine, inst->operands[i]), &walk);
    }
    for (int64_t first = 0; first < count; first += size) {
        for (int64_t gap = 1; gap < size; gap *= 2) {
            for (int64_t left = first; left + gap < first + size; left += 2 * gap) {
                if (!combine(machine, step, count, left, left, left + gap)) {
                    return;
                }
            }
        }
        for (int i = 0; i < inst->result_count; i++) {
            interp_tile(machine, inst->results[i])[first / size] = tiles[i * count + first];
        }
    }
}

static void scan(interp_machine *machine, const interp_step *step)
{
    const ir_inst *inst = step->inst;
    scalar_bits *tiles = step->scratch;
    int64_t count = ir_element_count(&inst->operands[0]->type);
    axis_view view = view_axis(&inst->operands[0]->type, inst->index);
    for (int i = 0; i < inst->operand_count; i++) {
        memcpy(tiles + i * count, interp_tile(machine, inst->operands[i]), count * sizeof *tiles);
    }
    // Reversing the whole tile reverses the axis, and the order of the others does not matter.
    for (int64_t met = 0; met < count; met++) {
        int64_t element = inst->reverse ? count - 1 - met : met;
        if (met / view.inner % view.extent > 0) {
            int64_t previous = inst->reverse ? element + view.inner : element - view.inner;
            if (!combine(machine, step, count, element, previous, element)) {
                return;
            }
        }
    }
    for (int i = 0; i < inst->result_count; i++) {
        memcpy(interp_tile(machine, inst->results[i]), tiles + i * count, count * sizeof *tiles);
    }
}

// A dot computes in 64 bits, and rounds or wraps once at the end.
typedef union {
    double real;
    uint64_t integer;
} dot_number;

static dot_number *widen(const interp_machine *machine, const ir_value *value, dot_number *to)
{
    const scalar_bits *tile = interp_tile(machine, value);
    tile_dtype type = value->type.element;
    scalar_bits mask = type == TILE_TF32 ? TF32_MASK : UINT64_MAX;
    int64_t count = ir_element_count(&value->type);
    for (int64_t i = 0; i < count; i++) {
        if (dtype_is_float(type)) {
            to[i].real = scalar_to_double(type, tile[i] & mask);
        } else {
            to[i].integer = scalar_to_int(type, tile[i]);
        }
    }
    return to + count;
}

static void add_scaled_row(bool is_float, dot_number *sums, dot_number factor,
                           const dot_number *row, int64_t count)
{
    if (is_float) {
        for (int64_t i = 0; i < count; i++) {
            sums[i].real += factor.real * row[i].real;
        }
    } else {
        for (int64_t i = 0; i < count; i++) {
            sums[i].integer += factor.integer * row[i].integer;
        }
    }
}

static void dot(const interp_machine *machine, const interp_step *step)
{
    const ir_inst *inst = step->inst;
    dot_number *a = step->scratch;
    dot_number *b = widen(machine, inst->operands[0], a);
    dot_number *sums = widen(machine, inst->operands[1], b);
    widen(machine, inst->operands[2], sums);

    const ir_type *type = &inst->results[0]->type;
    bool is_float = dtype_is_float(type->element);
    int64_t count = ir_element_count(type);
    int64_t rows = type->shape[type->rank - 2];
    int64_t columns = type->shape[type->rank - 1];
    int64_t depth = inst->operands[0]->type.shape[type->rank - 1];
    for (int64_t row = 0; row < count / columns; row++) {
        const dot_number *matrix = b + row / rows * depth * columns;
        for (int64_t k = 0; k < depth; k++) {
            add_scaled_row(is_float, sums + row * columns, a[row * depth + k], matrix + k * columns,
                           columns);
        }
    }
    scalar_bits *result = interp_tile(machine, inst->results[0]);
    for (int64_t i = 0; i < count; i++) {
        result[i] = is_float ? scalar_from_double(type->element, sums[i].real)
                             : scalar_from_int(type->element, (int64_t)sums[i].integer);
    }
}

int64_t interp_scratch_count(const ir_inst *inst)
{
    int64_t count = 0;
    if (inst->op == IR_REDUCE || inst->op == IR_SCAN || inst->op == IR_DOT) {
        for (int i = 0; i < inst->operand_count; i++) {
            count += ir_element_count(&inst->operands[i]->type);
        }
    }
    return count;
}

static void count(interp_machine *machine, const ir_inst *inst)
{
    const scalar_bits *numbers = interp_tile(machine, inst->operands[0]);
    scalar_bits *counters = interp_tile(machine, inst->results[0]);
    size_t bins = (size_t)inst->results[0]->type.shape[0];
    memset(counters, 0, bins * sizeof *counters);
    for (int i = 0; i < inst->operands[0]->type.shape[0]; i++) {
        if (numbers[i] < bins) {
            counters[numbers[i]]++;
        }
    }
}

void interp_run_tile_op(interp_machine *machine, const interp_step *step)
{
    const ir_inst *inst = step->inst;
    switch (inst->op) {
    case IR_ARANGE:
        for (int i = 0; i < inst->results[0]->type.shape[0]; i++) {
            interp_tile(machine, inst->results[0])[i] = i;
        }
        break;
    case IR_CAT:
        concatenate(machine, inst);
        break;
    case IR_TAKE:
        take(machine, inst);
        break;
    case IR_REDUCE:
        reduce(machine, step);
        break;
    case IR_SCAN:
        scan(machine, step);
        break;
    case IR_TOP:
        interp_run_top(machine, inst);
        break;
    case IR_COUNT:
        count(machine, inst);
        break;
    case IR_DOT:
        dot(machine, step);
        break;
    default:
        rearrange(machine, inst);
    }
}
