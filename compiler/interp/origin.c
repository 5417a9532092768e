// Follows origins through the operations between loads and stores. Where a rule would be intricate
// it says UNKNOWN, which may miss a mistake and never invents one.
#include "compiler/interp/origin.h"

static const origin_axis unbounded = {UNBOUNDED, INT64_MAX};
static const origin_axis unknown = {UNKNOWN, 0};

static void clear(interp_origin *origin)
{
    *origin = (interp_origin){0};
    for (int axis = 0; axis < TILE_MAX_RANK; axis++) {
        origin->along[axis] = unbounded;
    }
}

static void add_sources(interp_origin *origin, const interp_origin *other)
{
    origin->arrays |= other->arrays;
    origin->strays |= other->strays;
    origin->has_gap |= other->has_gap;
    origin->last_row = other->last_row > origin->last_row ? other->last_row : origin->last_row;
}

static void meet(origin_axis *axis, origin_axis other)
{
    axis->count = other.count < axis->count ? other.count : axis->count;
    axis->extent = other.extent < axis->extent ? other.extent : axis->extent;
}

void origin_start(const interp_machine *machine, const ir_inst *inst, interp_origin *origin)
{
    clear(origin);
    for (int i = 0; i < inst->operand_count; i++) {
        add_sources(origin, origin_of(machine, inst->operands[i]));
    }
}

static bool has_element(const interp_machine *machine, const ir_value *value, bool nonzero)
{
    const scalar_bits *tile = interp_tile(machine, value);
    for (int64_t i = 0, count = ir_element_count(&value->type); i < count; i++) {
        if ((tile[i] != 0) == nonzero) {
            return true;
        }
    }
    return false;
}

// Whether a `where`, or a product with zeros, keeps all of an operand from the result.
static bool is_masked_out(const interp_machine *machine, const ir_inst *inst, int operand)
{
    if (inst->op == IR_SELECT) {
        return operand > 0 && !has_element(machine, inst->operands[0], operand == 1);
    }
    if (inst->op != IR_MUL && inst->op != IR_AND && (inst->op != IR_FMA || operand == 2)) {
        return false;
    }
    const ir_value *factor = inst->operands[1 - operand];
    return !origin_of(machine, factor)->strays && !has_element(machine, factor, true);
}

// For operations whose operands have the result's axes.
static void trace_aligned(const interp_machine *machine, const ir_inst *inst, interp_origin *origin)
{
    clear(origin);
    for (int i = 0; i < inst->operand_count; i++) {
        interp_origin operand = *origin_of(machine, inst->operands[i]);
        operand.strays = operand.strays && !is_masked_out(machine, inst, i) ? operand.strays : 0;
        add_sources(origin, &operand);
        for (int axis = 0; axis < inst->operands[i]->type.rank; axis++) {
            meet(&origin->along[axis], operand.along[axis]);
        }
    }
}

// An axis survives if it keeps its extent, and as many elements lie before it.
static origin_axis reshaped_axis(const interp_machine *machine, const ir_inst *inst, int axis)
{
    const ir_type *from = &inst->operands[0]->type;
    const ir_type *to = &inst->results[0]->type;
    int64_t outer = 1;
    for (int before = 0; before < axis; before++) {
        outer *= to->shape[before];
    }
    for (int64_t source = 0, passed = 1; source < from->rank; passed *= from->shape[source++]) {
        if (passed == outer && from->shape[source] == to->shape[axis]) {
            return origin_of(machine, inst->operands[0])->along[source];
        }
    }
    return unknown;
}

static void trace_dot(const interp_machine *machine, const ir_inst *inst, interp_origin *origin)
{
    const interp_origin *a = origin_of(machine, inst->operands[0]);
    const interp_origin *b = origin_of(machine, inst->operands[1]);
    int columns = inst->results[0]->type.rank - 1;
    int rows = columns - 1;
    *origin = *origin_of(machine, inst->operands[2]);
    // Both operands have ended along K, as in the last part of a split sum: nothing is added.
    if (a->along[columns].count == 0 && b->along[rows].count == 0) {
        return;
    }
    add_sources(origin, a);
    add_sources(origin, b);
    for (int axis = 0; axis <= columns; axis++) {
        meet(&origin->along[axis], axis == columns ? unbounded : a->along[axis]);
        meet(&origin->along[axis], axis == rows ? unbounded : b->along[axis]);
    }
}

void origin_trace(const interp_machine *machine, const ir_inst *inst)
{
    if (!inst->result_count) {
        return;
    }
    const ir_type *type = &inst->results[0]->type;
    interp_origin origin;
    (inst->op == IR_DOT ? trace_dot : trace_aligned)(machine, inst, &origin);
    if (inst->op == IR_SLICE || inst->op == IR_CAT || inst->op == IR_TAKE || inst->op == IR_TOP ||
        inst->op == IR_COUNT) {
        origin.along[inst->index] = unknown;
    }
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->shape[axis] == 1) {
            origin.along[axis] = unbounded;
        } else if (inst->op == IR_PERMUTE) {
            origin.along[axis] = origin_of(machine, inst->operands[0])->along[inst->order[axis]];
        } else if (inst->op == IR_RESHAPE) {
            origin.along[axis] = reshaped_axis(machine, inst, axis);
        }
    }
    for (int i = 0; i < inst->result_count; i++) {
        *origin_of(machine, inst->results[i]) = origin;
    }
}
