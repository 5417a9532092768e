#include "compiler/llvm/emit_fragment.h"

const char *fragment_type_name(tile_dtype type)
{
    switch (type) {
    case TILE_I8:
        return "s8";
    case TILE_I32:
        return "s32";
    case TILE_F8E4M3:
        return "e4m3";
    case TILE_F8E5M2:
        return "e5m2";
    default:
        return dtype_table[type].name;
    }
}

fragment_source fragment_source_of(emitter *e, const ir_inst *dot, int operand)
{
    const ir_value *value = dot->operands[operand];
    fragment_source source = {.dot = dot, .operand = operand};
    source.where = emit_thread_site(e, dot->note->dot->operands[operand], e->thread);
    if (value->place->buffer) {
        source.buffer = emit_shared_site(e, emit_scalar_of(e, value), value->place->format,
                                         value->type.element, &source.where, SHARED_READ);
    }
    return source;
}

static LLVMValueRef element_at(emitter *e, const fragment_source *source, const coordinates *part,
                               int k_axis)
{
    const ir_value *value = source->dot->operands[source->operand];
    if (value->place->buffer) {
        return emit_shared_read(e, &source->buffer, part);
    }
    LLVMValueRef zero = llvm_constant(e->unit, value->type.element, 0);
    LLVMValueRef held = emit_register_at(e, value, part);
    int room = value->type.shape[k_axis] - part->at[k_axis];
    if (!held || source->where.layout->reach[k_axis] < room) {
        return held ? held : zero;
    }
    return emit_select(e, emit_compare(e, LLVMIntSLT, source->where.at[k_axis], room), held, zero);
}

words fragment_at(emitter *e, const fragment_source *source, coordinates corner)
{
    const mma_shape *shape = source->dot->note->dot->shape;
    const ir_type *type = &source->dot->operands[source->operand]->type;
    int k_axis = type->rank - 1 - source->operand;
    int packed = dtype_bytes(type->element) < 4 ? 4 / dtype_bytes(type->element) : 1;
    int row_halves = source->operand == 0 ? shape->m / 8 : 1;
    words fragment = {.count = row_halves * shape->k / (4 * packed)};
    for (int word = 0; word < fragment.count; word++) {
        LLVMValueRef elements[4];
        for (int i = 0; i < packed; i++) {
            coordinates part = corner;
            part.at[type->rank - 2] += 8 * (word % row_halves);
            part.at[k_axis] += 4 * packed * (word / row_halves) + i;
            elements[i] = element_at(e, source, &part, k_axis);
        }
        fragment.values[word] = type->element == TILE_F64
                                    ? elements[0]
                                    : emit_pack(e, type->element, elements, packed).values[0];
    }
    return fragment;
}

coordinates fragment_accumulator(coordinates corner, int rank, int rows, int i)
{
    int per_column_group = rows / 4;
    corner.at[rank - 2] += 8 * (i % per_column_group / 2);
    corner.at[rank - 1] += 8 * (i / per_column_group) + i % 2;
    return corner;
}
