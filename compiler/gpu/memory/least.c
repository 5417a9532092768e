// The least shared memory that each instruction can do with, which is known before there are
// layouts. room.c spends only what is beyond it, and evict.c can always get down to it.
#include "compiler/gpu/memory/tenants.h"

// Of a left operand, for each thread. With more, the code would take too long to compile.
#define MOST_FRAGMENT_ELEMENTS 512

shared_format gpu_least_format(const ir_inst *dot, int operand)
{
    const ir_type *type = &dot->operands[operand]->type;
    if (dot->note->dot->kind == DOT_FMA) {
        return shared_dense(type);
    }
    const int *filled = dot->note->dot->operands[operand]->shape;
    shared_format along_k = shared_swizzled(type, filled, gpu_dot_k_axis(dot, operand));
    shared_format other = shared_swizzled(type, filled, along_k.outer);
    return other.bytes < along_k.bytes && gpu_dot_reads_format(dot, operand, &other) ? other
                                                                                     : along_k;
}

const layout *gpu_left_fragments(arena *memory, const ir_inst *dot)
{
    if (dot->note->dot->kind == DOT_FMA) {
        return NULL;
    }
    const layout *in =
        layout_resized(memory, dot->note->dot->operands[0], dot->operands[0]->type.shape);
    return in->register_count <= MOST_FRAGMENT_ELEMENTS ? in : NULL;
}

const ir_value *gpu_operand_source(const ir_inst *dot, int side, bool *flipped)
{
    const ir_inst *view = ir_match(dot->operands[side], IR_VIEW);
    *flipped = view != NULL;
    return view ? view->operands[0] : gpu_behind_transposes(dot->operands[side], flipped);
}

static bool is_read_from_ring(const ir_inst *dot, int side, gpu_fetch *const *ringed, int count)
{
    static const int transposed[] = {1, 0};
    bool flipped = false;
    const ir_value *tile = gpu_operand_source(dot, side, &flipped);
    tile = ir_match(tile, IR_FROM_SHARED) ? tile->inst->operands[0] : tile;
    const shared_format *format =
        gpu_buffer_of(tile) && gpu_buffer_of(tile)->ring ? tile->place->format : NULL;
    for (int i = 0; i < count && !format; i++) {
        format = ringed[i]->load == tile->inst ? &ringed[i]->format : NULL;
    }
    if (!format) {
        return false;
    }
    shared_format seen = flipped ? shared_permute(format, transposed) : *format;
    return gpu_dot_reads_format(dot, side, &seen);
}

static bool is_filled(const ir_value *tile)
{
    return tile->inst && (tile->inst->op == IR_FILL || gpu_is_fetchable(tile->inst, 2));
}

static int dot_bytes(const gpu_plan *plan, const ir_inst *dot, gpu_fetch *const *ringed, int count)
{
    int bytes[2] = {0};
    for (int side = 0; side < 2; side++) {
        if (!is_read_from_ring(dot, side, ringed, count)) {
            shared_format least = gpu_least_format(dot, side);
            bytes[side] = round_up(least.bytes, least.swizzle ? SWIZZLE_ALIGNMENT : GRANULE);
        }
    }
    bool flipped = false;
    const ir_value *left = gpu_operand_source(dot, 0, &flipped);
    if (!is_filled(left)) {
        return bytes[1] + (bytes[0] && gpu_left_fragments(plan->memory, dot) ? 0 : bytes[0]);
    }
    if (left == gpu_operand_source(dot, 1, &flipped)) {
        return bytes[0] > bytes[1] ? bytes[0] : bytes[1];
    }
    return bytes[0] + bytes[1];
}

static int dense_bytes(ir_value *const *values, int count)
{
    int bytes = 0;
    for (int i = 0; i < count; i++) {
        bytes += values[i]->type.rank ? round_up(shared_dense(&values[i]->type).bytes, GRANULE) : 0;
    }
    return bytes;
}

int gpu_least_bytes(const gpu_plan *plan, const ir_inst *inst, gpu_fetch *const *ringed, int count)
{
    switch (inst->op) {
    case IR_DOT:
        return dot_bytes(plan, inst, ringed, count);
    case IR_TOP:
        return gpu_top_lists_of(inst, plan->space.count).bytes;
    case IR_SUM_MEMBERS:
        return inst->operands[0]->place ? gpu_scratch_bytes(plan, inst)
                                        : dense_bytes(inst->operands, inst->operand_count);
    case IR_COUNT:
        return dense_bytes(inst->results, 1);
    case IR_PRINT:
    case IR_BLOCK_CALL:
        return dense_bytes(inst->operands, inst->operand_count) +
               dense_bytes(inst->results, inst->result_count);
    case IR_FILL:
        return gpu_buffer_of(inst->results[0])->ring ? 0 : gpu_buffer_of(inst->results[0])->bytes;
    default:
        return 0;
    }
}
