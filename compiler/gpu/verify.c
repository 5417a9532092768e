// What plan.h promises of GPU tile IR, as rules for one instruction at a time. Each gives what is
// wrong, or NULL. The table in passes.c says from which pass on each of them holds.
#include "compiler/gpu/passes.h"

static const char *unless(bool holds, const char *fault)
{
    return holds ? NULL : fault;
}

static const layout *layout_of(const ir_value *value)
{
    return value->place ? value->place->layout : NULL;
}

static bool has_shape(const ir_type *type, int rank, const int *shape)
{
    for (int axis = 0; axis < type->rank; axis++) {
        if (shape[axis] != type->shape[axis]) {
            return false;
        }
    }
    return rank == type->rank;
}

static bool has_ring(const gpu_plan *plan, const gpu_ring *ring)
{
    return ring && ring->number >= 0 && ring->number < plan->ring_count &&
           plan->rings[ring->number] == ring;
}

static const char *check_ring_op(const gpu_plan *plan, const ir_inst *inst)
{
    if (!inst->note || !has_ring(plan, inst->note->ring)) {
        return "it names none of the plan's rings";
    }
    for (int i = 0; i < inst->result_count; i++) {
        const gpu_buffer *buffer = gpu_buffer_of(inst->results[i]);
        if (inst->op != IR_RING_WAIT || !buffer || buffer->ring != inst->note->ring) {
            return "only a wait has results, which are its ring's buffers";
        }
    }
    return NULL;
}

const char *gpu_rule_operations(const gpu_plan *plan, const ir_inst *inst)
{
    const ir_value *from = inst->operand_count ? inst->operands[0] : NULL;
    const ir_value *to = inst->result_count == 1 ? inst->results[0] : NULL;
    switch (inst->op) {
    case IR_TO_SHARED:
        return unless(from && to && !gpu_buffer_of(from) && gpu_buffer_of(to) &&
                          ir_same_type(&from->type, &to->type),
                      "it must move a value from registers to a buffer");
    case IR_FROM_SHARED:
        return unless(from && to && gpu_buffer_of(from) && !gpu_buffer_of(to) &&
                          ir_same_type(&from->type, &to->type),
                      "it must move a value from a buffer to registers");
    case IR_RELAYOUT:
        return unless(from && to && layout_of(from) && layout_of(to) &&
                          layout_shuffled_bits(layout_of(from), layout_of(to)) >= 0,
                      "it must keep each element within its warp");
    case IR_VIEW:
        return unless(from && to && gpu_buffer_of(to) && gpu_buffer_of(to) == gpu_buffer_of(from),
                      "it must give its operand's buffer");
    case IR_WORKER_ID:
    case IR_NUM_WORKERS:
    case IR_NUM_MULTIPROCESSORS:
    case IR_MEMBER_ID:
    case IR_QUOTIENT:
        return unless(to && !to->type.rank && to->type.element == TILE_U32, "it must give a u32");
    case IR_SUM_MEMBERS:
        return unless(plan->members > 1 && inst->operand_count == inst->result_count,
                      "it needs members, and a result for each operand");
    case IR_RESERVE:
    case IR_FILL:
        return unless(to && gpu_buffer_of(to), "it must give a buffer");
    case IR_RING_BEGIN:
    case IR_RING_ACQUIRE:
    case IR_RING_COMMIT:
    case IR_RING_WAIT:
    case IR_RING_RELEASE:
    case IR_RING_END:
        return check_ring_op(plan, inst);
    default:
        return NULL;
    }
}

const char *gpu_rule_dot_notes(const gpu_plan *plan, const ir_inst *inst)
{
    (void)plan;
    const gpu_dot *dot = inst->note ? inst->note->dot : NULL;
    return unless(inst->op != IR_DOT || (dot && dot->result && dot->operands[0] &&
                                         dot->operands[1] && (dot->shape || dot->kind == DOT_FMA)),
                  "a dot needs a note with its instruction and its layouts");
}

const char *gpu_rule_access_notes(const gpu_plan *plan, const ir_inst *inst)
{
    const gpu_access *access = inst->note ? inst->note->access : NULL;
    if (!ir_has_flag(inst, OP_ACCESS) || !access) {
        return unless(!ir_has_flag(inst, OP_ACCESS), "an access needs a note");
    }
    bool by_tma = access->transport == TRANSPORT_TMA || access->transport == TRANSPORT_TMA_OR_ASYNC;
    return unless(!by_tma || (access->map >= 0 && access->map < plan->entry.map_count &&
                              plan->entry.maps[access->map].param == inst->access->param),
                  "the entry has no tensor map of this array with that number");
}

static const char *check_places(ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        const ir_type *type = &values[i]->type;
        const gpu_place *place = values[i]->place;
        if (!place && type->rank) {
            return "a tile has no place";
        }
        if (place && (!place->layout == !place->buffer || !place->buffer != !place->format)) {
            return "a place must be a layout, or else a buffer and a format";
        }
        if (place &&
            !(place->layout ? has_shape(type, place->layout->rank, place->layout->shape)
                            : has_shape(type, place->format->rank, place->format->shape))) {
            return "a place is not of its value's shape";
        }
    }
    return NULL;
}

static bool is_in_layout(const ir_value *value, const layout *in)
{
    return !value->type.rank || (in && layout_of(value) && layout_equal(layout_of(value), in));
}

// Whether each tile of `a` has the layout of its counterpart in `b`.
static bool lie_alike(ir_value *const *a, ir_value *const *b, int count)
{
    for (int i = 0; i < count; i++) {
        if (!is_in_layout(a[i], layout_of(b[i]))) {
            return false;
        }
    }
    return true;
}

static bool keeps_layouts(const ir_inst *inst)
{
    int count = inst->result_count;
    const ir_region *body = inst->regions[0];
    if (!count) {
        return true;
    }
    if (inst->op == IR_IF) {
        return lie_alike(body->last->operands, inst->results, count) &&
               lie_alike(inst->regions[1]->last->operands, inst->results, count);
    }
    return lie_alike(inst->operands + inst->operand_count - count, inst->results, count) &&
           lie_alike(body->params + body->param_count - count, inst->results, count) &&
           lie_alike(body->last->operands, inst->results, count);
}

// Whether all the tiles that it takes and gives have one layout.
static bool has_one_layout(const ir_inst *inst)
{
    const layout *in = inst->result_count ? layout_of(inst->results[0]) : NULL;
    for (int i = 0; i < inst->operand_count; i++) {
        in = in || !inst->operands[i]->type.rank ? in : layout_of(inst->operands[i]);
        if (!is_in_layout(inst->operands[i], in)) {
            return false;
        }
    }
    return true;
}

static const char *check_dot_places(const ir_inst *inst)
{
    const layout *result = inst->note->dot->result;
    if (!is_in_layout(inst->operands[2], result) || !is_in_layout(inst->results[0], result)) {
        return "the accumulator and the result must have the layout of the note";
    }
    for (int i = 0; i < 2; i++) {
        const shared_format *format = inst->operands[i]->place->format;
        if (format ? !gpu_dot_reads_format(inst, i, format) : i == 1) {
            return "an operand is not in a buffer that the instruction can read";
        }
    }
    return NULL;
}

const char *gpu_rule_places(const gpu_plan *plan, const ir_inst *inst)
{
    (void)plan;
    const ir_region *body = inst->regions[0];
    const char *fault = check_places(inst->results, inst->result_count);
    if (fault || (body && (fault = check_places(body->params, body->param_count)))) {
        return fault;
    }
    if (ir_has_flag(inst, OP_CONTROL)) {
        return unless(keeps_layouts(inst), "a tile changes its layout in control flow");
    }
    if (ir_has_flag(inst, OP_ELEMENTWISE | OP_ACCESS) || inst->op == IR_SCAN) {
        return unless(has_one_layout(inst), "its tiles must all have one layout");
    }
    return inst->op == IR_DOT ? check_dot_places(inst) : NULL;
}

const char *gpu_rule_waits(const gpu_plan *plan, const ir_inst *inst)
{
    (void)plan;
    bool carries = inst->op == IR_DOT_WAIT || inst->op == IR_YIELD;
    for (int i = 0; i < inst->operand_count && !carries; i++) {
        const ir_inst *dot = inst->operands[i]->inst;
        bool accumulates = gpu_is_wgmma(inst) && i == 2;
        if (dot && gpu_is_wgmma(dot) && !dot->note->dot->promotes && !accumulates) {
            return "it reads the result of a wgmma that may be in flight";
        }
    }
    return NULL;
}

const char *gpu_rule_blocks(const gpu_plan *plan, const ir_inst *inst)
{
    return unless(inst->op != IR_BLOCK_ID &&
                      (inst->op != IR_ASSERT ||
                       inst->operand_count == ir_shown_count(plan->kernel, inst) + 4) &&
                      (inst->op != IR_JOIN_CLUSTER || inst->operand_count == 1),
                  "the walk over the grid has not told it which block it is in");
}

static bool lies_within(const gpu_buffer *buffer, int bytes)
{
    return buffer->offset >= 0 && buffer->offset + buffer->bytes <= bytes &&
           (!buffer->alignment || buffer->offset % buffer->alignment == 0);
}

static bool is_allocated(const gpu_plan *plan, const gpu_buffer *buffer)
{
    const gpu_ring *ring = buffer ? buffer->ring : NULL;
    if (!ring) {
        return !buffer || lies_within(buffer, plan->entry.shared_bytes);
    }
    return lies_within(buffer, ring->slot_bytes) && ring->stages >= ring->fewest_stages &&
           ring->stages * ring->slot_bytes <= ring->storage.bytes &&
           lies_within(&ring->storage, plan->entry.shared_bytes);
}

// Whether a window is read into registers, just after it is written from them.
static bool takes_rounds(const ir_inst *reader, const ir_value *seen)
{
    const ir_inst *writer = ir_match(seen, IR_VIEW) ? seen->inst->operands[0]->inst : seen->inst;
    const ir_inst *before = reader->previous;
    while (before && (before->op == IR_VIEW || before->op == IR_BARRIER)) {
        before = before->previous;
    }
    return (reader->op == IR_FROM_SHARED || reader->op == IR_TAKE) && before == writer &&
           (writer->op == IR_TO_SHARED || writer->op == IR_CAT || writer->op == IR_SLICE);
}

static const char *check_windows(const ir_inst *inst)
{
    for (int i = 0; i < inst->operand_count && inst->op != IR_VIEW; i++) {
        const gpu_buffer *buffer = gpu_buffer_of(inst->operands[i]);
        if (buffer && buffer->rounds &&
            (!takes_rounds(inst, inst->operands[i]) || buffer->bytes % CHUNK_BYTES ||
             buffer->rounds * buffer->bytes < inst->operands[i]->place->format->bytes)) {
            return "a window must move all its tile, from its writer to the next instruction";
        }
    }
    return NULL;
}

const char *gpu_rule_offsets(const gpu_plan *plan, const ir_inst *inst)
{
    bool holds = !inst->note || is_allocated(plan, inst->note->scratch);
    for (int i = 0; i < inst->result_count; i++) {
        holds &= is_allocated(plan, gpu_buffer_of(inst->results[i]));
    }
    return holds ? check_windows(inst)
                 : "a buffer is misaligned, or lies outside its slot or shared memory";
}
