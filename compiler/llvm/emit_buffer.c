// The instructions that make and read buffers of shared memory.
#include "compiler/llvm/emit.h"

LLVMValueRef emit_buffer_address(emitter *e, const gpu_buffer *buffer)
{
    return emit_plus(e, e->shared, buffer->offset);
}

static void write_tile(emitter *e, const ir_value *tile, LLVMValueRef base,
                       const shared_format *format)
{
    thread_site where = emit_thread_site(e, emit_layout_of(e, tile), e->thread);
    shared_site site = emit_shared_site(e, base, format, tile->type.element, &where, SHARED_WRITE);
    emit_shared_write(e, &site, e->values[tile->id]);
}

// Zeroes what a dot reads beyond the tile along one axis, and within it along the earlier ones.
static void zero_margin(emitter *e, const ir_value *buffer, LLVMValueRef base, int padded_axis)
{
    const shared_format *format = buffer->place->format;
    int extents[TILE_MAX_RANK];
    int count = 1;
    for (int axis = 0; axis < format->rank; axis++) {
        extents[axis] = axis < padded_axis ? format->shape[axis] : format->filled[axis];
        extents[axis] -= axis == padded_axis ? format->shape[axis] : 0;
        count *= extents[axis];
    }
    if (count == 0) {
        return;
    }
    counted_loop loop = emit_loop(e, e->thread, emit_i32(e, count), NULL, 0);
    LLVMValueRef at[TILE_MAX_RANK];
    LLVMValueRef rest = loop.counter;
    for (int axis = format->rank - 1; axis >= 0; axis--) {
        at[axis] = LLVMBuildURem(e->builder, rest, emit_i32(e, extents[axis]), "");
        at[axis] = emit_plus(e, at[axis], axis == padded_axis ? format->shape[axis] : 0);
        rest = LLVMBuildUDiv(e->builder, rest, emit_i32(e, extents[axis]), "");
    }
    address target = {emit_shared_address_at(e, base, format, at), 0};
    LLVMValueRef zero = llvm_constant(e->unit, buffer->type.element, 0);
    emit_write_shared(e, emit_in_window(e, emit_true(e), target), target, buffer->type.element,
                      &zero, 1);
    emit_end_loop(e, &loop, emit_i32(e, e->plan->space.count), NULL);
}

// The fill of a buffer that comes just before or after this one, with only scalars between.
static const ir_inst *adjacent_fill(const ir_inst *inst, bool after)
{
    do {
        inst = after ? inst->next : inst->previous;
    } while (inst && inst->result_count == 1 && inst->results[0]->type.rank == 0 &&
             (inst->operand_count == 0 || ir_has_flag(inst, OP_ELEMENTWISE)));
    return inst && inst->op == IR_FILL && !inst->results[0]->place->buffer->ring ? inst : NULL;
}

void emit_fill_in_place(emitter *e, const ir_inst *inst)
{
    LLVMValueRef base = emit_buffer_address(e, inst->results[0]->place->buffer);
    *emit_define(e, inst->results[0]) = base;
    emit_fill(e, inst, base);
    if (adjacent_fill(inst, true)) {
        return;
    }
    bool is_async = false;
    bool read_by_wgmma = false;
    bool is_skewed = false;
    for (const ir_inst *fill = inst; fill; fill = adjacent_fill(fill, false)) {
        is_async |= fill->note->access->transport == TRANSPORT_ASYNC;
        read_by_wgmma |= fill->results[0]->place->buffer->read_by_wgmma;
        is_skewed |= fill->results[0]->place->buffer->skewed;
    }
    if (is_async) {
        emit_ptx(e, "cp.async.wait_all;");
    }
    if (is_skewed) {
        emit_barrier(e);
    }
    for (const ir_inst *fill = inst; fill; fill = adjacent_fill(fill, false)) {
        if (fill->results[0]->place->buffer->skewed) {
            emit_unskew(e, fill->results[0]);
        }
    }
    if (read_by_wgmma) {
        emit_proxy_fence(e);
    }
}

static void write_cat(emitter *e, const ir_inst *inst, LLVMValueRef base)
{
    const gpu_place *place = inst->results[0]->place;
    int start = 0;
    for (int i = 0; i < inst->operand_count; i++) {
        int extent = inst->operands[i]->type.shape[inst->index];
        shared_format part = shared_slice(place->format, inst->index, start, 1, extent);
        write_tile(e, inst->operands[i], base, &part);
        start += extent;
    }
}

// Of a slice of extent 1. Only the threads that hold it write.
static void write_slice(emitter *e, const ir_inst *inst, LLVMValueRef base)
{
    const gpu_place *place = inst->results[0]->place;
    const layout *whole = emit_layout_of(e, inst->operands[0]);
    const layout *in = layout_collapse(e->memory, whole, 1U << inst->index);
    LLVMValueRef *registers = ARENA_NEW(e->memory, LLVMValueRef, in->register_count);
    for (int i = 0; i < in->register_count; i++) {
        coordinates part = layout_register_part(in, i);
        part.at[inst->index] = inst->start & ~(int)whole->thread_mask[inst->index];
        registers[i] = emit_register_at(e, inst->operands[0], &part);
    }
    int holder = 0;
    for (int i = 0; i < whole->space.bits; i++) {
        if (whole->threads[i].axis == inst->index) {
            holder |= (inst->start >> whole->threads[i].bit & 1) << i;
        }
    }
    // Of the threads that seem to hold copies the first writes, so the holder poses as that.
    thread_site where = emit_thread_site(e, in, emit_xor(e, e->thread, emit_i32(e, holder)));
    shared_site site = emit_shared_site(e, base, place->format, inst->results[0]->type.element,
                                        &where, SHARED_WRITE);
    emit_shared_write(e, &site, registers);
}

static void write_buffer(emitter *e, const ir_inst *inst, LLVMValueRef base)
{
    const ir_value *buffer = inst->results[0];
    if (inst->op != IR_TO_SHARED) {
        (inst->op == IR_CAT ? write_cat : write_slice)(e, inst, base);
        return;
    }
    write_tile(e, inst->operands[0], base, buffer->place->format);
    for (int axis = 0; axis < buffer->type.rank; axis++) {
        zero_margin(e, buffer, base, axis);
    }
}

void emit_to_shared(emitter *e, const ir_inst *inst)
{
    const gpu_buffer *buffer = inst->results[0]->place->buffer;
    LLVMValueRef base = emit_buffer_address(e, buffer);
    if (inst->op == IR_TO_SHARED && inst->operand_count == 2) {
        LLVMValueRef second = emit_plus(e, base, buffer->bytes / 2);
        base = emit_select(e, emit_scalar_of(e, inst->operands[1]), second, base);
    }
    *emit_define(e, inst->results[0]) = base;
    if (!buffer->rounds) {
        write_buffer(e, inst, base);
    }
    if (buffer->read_by_wgmma) {
        emit_proxy_fence(e);
    }
}

// The registers of what is not read keep their values.
static void read_tile(emitter *e, const ir_inst *inst, LLVMValueRef base, LLVMValueRef *registers)
{
    const ir_value *buffer = inst->operands[0];
    const layout *in = emit_layout_of(e, inst->results[0]);
    thread_site where = emit_thread_site(e, in, e->thread);
    shared_site site =
        emit_shared_site(e, base, buffer->place->format, buffer->type.element, &where, SHARED_READ);
    site.earlier = registers;
    for (int i = 0; i < in->register_count; i++) {
        coordinates part = layout_register_part(in, i);
        registers[i] = emit_shared_read(e, &site, &part);
    }
}

static void read_taken(emitter *e, const ir_inst *inst, LLVMValueRef base, LLVMValueRef *registers)
{
    const ir_value *buffer = inst->operands[0];
    const shared_format *format = buffer->place->format;
    const layout *in = emit_layout_of(e, inst->results[0]);
    thread_site where = emit_thread_site(e, in, e->thread);
    for (int i = 0; i < in->register_count; i++) {
        coordinates part = layout_register_part(in, i);
        LLVMValueRef index = emit_register_at(e, inst->operands[1], &part);
        LLVMValueRef guard = emit_compare(e, LLVMIntULT, index, format->shape[inst->index]);
        guard = emit_and(e, guard, emit_is_within(e, &where, &part, in->shape));
        LLVMValueRef at[TILE_MAX_RANK];
        for (int axis = 0; axis < in->rank; axis++) {
            at[axis] = axis == inst->index ? LLVMBuildTruncOrBitCast(e->builder, index, e->i32, "")
                                           : emit_plus(e, where.at[axis], part.at[axis]);
        }
        address source = {emit_shared_address_at(e, base, format, at), 0};
        emit_read(e, "ld.shared", emit_in_window(e, guard, source), source, buffer->type.element,
                  &registers[i], 1);
    }
}

static void read_buffer(emitter *e, const ir_inst *inst, LLVMValueRef base, LLVMValueRef *registers)
{
    (inst->op == IR_TAKE ? read_taken : read_tile)(e, inst, base, registers);
}

// In each round the tile seems to begin one window earlier, and only what then falls within the
// window is written and read. No vector lies across an end of it, as both are aligned.
static void move_in_rounds(emitter *e, const ir_inst *reader, LLVMValueRef *registers, int count)
{
    const ir_inst *writer = reader->operands[0]->inst;
    writer = writer->op == IR_VIEW ? writer->operands[0]->inst : writer;
    const gpu_buffer *window = e->window = writer->results[0]->place->buffer;
    counted_loop loop =
        emit_loop(e, emit_i32(e, 0), emit_i32(e, window->rounds * window->bytes), registers, count);
    LLVMValueRef base = emit_sub(e, emit_buffer_address(e, window), loop.counter);
    write_buffer(e, writer, base);
    emit_barrier(e);
    read_buffer(e, reader, base, registers);
    emit_barrier(e);
    emit_end_loop(e, &loop, emit_i32(e, window->bytes), registers);
    e->window = NULL;
}

void emit_from_shared(emitter *e, const ir_inst *inst)
{
    const ir_value *buffer = inst->operands[0];
    int count = emit_layout_of(e, inst->results[0])->register_count;
    LLVMValueRef *registers = emit_define(e, inst->results[0]);
    for (int i = 0; i < count; i++) {
        registers[i] = llvm_constant(e->unit, buffer->type.element, 0);
    }
    if (buffer->place->buffer->rounds) {
        move_in_rounds(e, inst, registers, count);
    } else {
        read_buffer(e, inst, emit_scalar_of(e, buffer), registers);
    }
}
