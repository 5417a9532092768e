// Dots without tensor cores: a loop over K in which each thread reads its rows and columns.
#include "compiler/llvm/emit.h"

// One round of the loop makes at most about this many products for a thread.
#define PRODUCTS_PER_ROUND 1024

static int choose_chunk(const emitter *e, const ir_inst *dot, int depth)
{
    int registers = dot->note->dot->result->register_count;
    int chunk = e->plan->options->for_size ? 1 : 8;
    while (depth % chunk || (chunk > 1 && chunk * registers > PRODUCTS_PER_ROUND)) {
        chunk /= 2;
    }
    return chunk;
}

// The loop's counter selects the high bits of K, as if it numbered more threads.
static shared_site operand_site(emitter *e, const ir_inst *dot, int operand, int chunk,
                                LLVMValueRef thread)
{
    const ir_value *buffer = dot->operands[operand];
    layout draft = *dot->note->dot->operands[operand];
    int k_axis = draft.rank - 1 - operand;
    int rounds = draft.shape[k_axis] / chunk;
    draft.space.count = rounds << draft.space.bits;
    for (int i = 0; i < log2_ceil(rounds); i++) {
        draft.threads[draft.space.bits++] = (tile_bit){k_axis, log2_ceil(chunk) + i};
    }
    thread_site where = emit_thread_site(e, layout_finish(e->memory, &draft), thread);
    return emit_shared_site(e, emit_scalar_of(e, buffer), buffer->place->format,
                            buffer->type.element, &where, SHARED_READ);
}

static LLVMValueRef multiply_add(emitter *e, tile_dtype type, LLVMValueRef *operands)
{
    if (!dtype_is_float(type)) {
        return emit_add(e, emit_mul(e, operands[0], operands[1]), operands[2]);
    }
    const char *name = type == TILE_F64 ? "llvm.fma.f64" : "llvm.fma.f32";
    return llvm_call(e->unit, name, LLVMTypeOf(operands[2]), operands, 3);
}

void emit_fma_dot(emitter *e, const ir_inst *dot)
{
    const layout *in = dot->note->dot->result;
    tile_dtype type = dot->results[0]->type.element;
    int depth = dot->operands[0]->type.shape[in->rank - 1];
    int chunk = choose_chunk(e, dot, depth);
    LLVMValueRef *sums = emit_define(e, dot->results[0]);
    for (int i = 0; i < in->register_count; i++) {
        sums[i] = e->values[dot->operands[2]->id][i];
    }

    int step = 1 << in->space.bits;
    int stop = depth / chunk * step;
    counted_loop loop = emit_loop(e, emit_i32(e, 0), emit_i32(e, stop), sums, in->register_count);
    LLVMValueRef thread = emit_add(e, e->thread, loop.counter);
    shared_site sites[2];
    for (int operand = 0; operand < 2; operand++) {
        sites[operand] = operand_site(e, dot, operand, chunk, thread);
    }
    for (int k = 0; k < chunk; k++) {
        for (int i = 0; i < in->register_count; i++) {
            LLVMValueRef operands[] = {NULL, NULL, sums[i]};
            for (int operand = 0; operand < 2; operand++) {
                coordinates part = layout_register_part(in, i);
                part.at[in->rank - 1 - operand] = k;
                LLVMValueRef element = emit_shared_read(e, &sites[operand], &part);
                operands[operand] = llvm_cast(e->unit, sites[operand].type, type, element);
            }
            sums[i] = multiply_add(e, type, operands);
        }
    }
    emit_end_loop(e, &loop, emit_i32(e, step), sums);
}
