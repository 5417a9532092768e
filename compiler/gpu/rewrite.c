// Small questions about, and changes to, IR that several passes need.
#include "compiler/gpu/passes.h"

int *gpu_count_uses(const ir_kernel *kernel)
{
    int *uses = ARENA_NEW(&kernel->context->memory, int, kernel->value_count);
    IR_WALK (inst, kernel->body) {
        for (int i = 0; i < inst->operand_count; i++) {
            uses[inst->operands[i]->id]++;
        }
    }
    return uses;
}

int gpu_words_in(const ir_value *value)
{
    int count = value->place && value->place->layout ? value->place->layout->register_count : 1;
    return (count * dtype_bytes(value->type.element) + 3) / 4;
}

bool gpu_works_on_tiles(const ir_inst *inst)
{
    for (int i = 0; i < inst->result_count; i++) {
        if (inst->results[i]->type.rank) {
            return true;
        }
    }
    for (int i = 0; i < 2 && inst->regions[i]; i++) {
        IR_FOR_EACH (inner, inst->regions[i]) {
            if (gpu_works_on_tiles(inner)) {
                return true;
            }
        }
    }
    return false;
}

bool gpu_has_scalar_operands(const ir_inst *inst, int count)
{
    for (int i = 0; i < count; i++) {
        if (inst->operands[i]->type.rank) {
            return false;
        }
    }
    return true;
}

ir_inst *gpu_loop_around(const ir_inst *inst)
{
    ir_inst *owner = inst->parent->owner;
    while (owner && !ir_is_loop(owner)) {
        owner = owner->parent->owner;
    }
    return owner;
}

bool gpu_is_in_loop(const ir_inst *inst)
{
    return gpu_loop_around(inst) != NULL;
}

bool gpu_is_in_inner_loop(const ir_inst *inst)
{
    const ir_inst *loop = gpu_loop_around(inst);
    if (!loop) {
        return false;
    }
    IR_WALK (inner, loop->regions[0]) {
        if (inner->op == IR_DOT && gpu_loop_around(inner) != loop) {
            return false;
        }
    }
    return true;
}

bool gpu_steps_by_grid(const ir_inst *inst)
{
    return inst->op == IR_FOR && ir_match(inst->operands[2], IR_NUM_BLOCKS);
}

bool gpu_keeps_axes(const ir_inst *reshape)
{
    const ir_type *from = &reshape->operands[0]->type;
    const ir_type *to = &reshape->results[0]->type;
    int next = 0;
    for (int axis = 0; axis < from->rank; axis++) {
        if (from->shape[axis] == 1) {
            continue;
        }
        while (to->shape[next] == 1) {
            next++;
        }
        if (to->shape[next++] != from->shape[axis]) {
            return false;
        }
    }
    return true;
}

ir_value *gpu_behind_transposes(ir_value *matrix, bool *flipped)
{
    *flipped = false;
    for (; ir_match(matrix, IR_PERMUTE); matrix = matrix->inst->operands[0]) {
        *flipped ^= matrix->inst->order[0] != 0;
    }
    return matrix;
}

ir_builder gpu_builder_after(ir_kernel *kernel, ir_inst *inst)
{
    return (ir_builder){kernel, inst->parent, inst->next, inst->span};
}

gpu_note *gpu_note_new(arena *memory, ir_inst *inst)
{
    inst->note = ARENA_NEW(memory, gpu_note, 1);
    return inst->note;
}

const gpu_place *gpu_in_registers(arena *memory, const layout *in)
{
    gpu_place *place = ARENA_NEW(memory, gpu_place, 1);
    place->layout = in;
    return place;
}

const gpu_place *gpu_in_buffer(arena *memory, gpu_buffer *buffer, const shared_format *format)
{
    gpu_place *place = ARENA_NEW(memory, gpu_place, 1);
    place->buffer = buffer;
    place->format = arena_copy(memory, format, 1, sizeof *format);
    return place;
}

const gpu_place *gpu_in_new_buffer(arena *memory, const shared_format *format)
{
    gpu_buffer *buffer = ARENA_NEW(memory, gpu_buffer, 1);
    buffer->bytes = format->bytes;
    // The swizzle follows the address, and repeats every eight rows.
    buffer->alignment = format->swizzle ? 8 * format->swizzle : 16;
    return gpu_in_buffer(memory, buffer, format);
}

gpu_buffer *gpu_buffer_of(const ir_value *value)
{
    return value->place ? value->place->buffer : NULL;
}

ir_value *gpu_build_placed(ir_builder *builder, ir_op op, ir_type type, ir_value *operand,
                           const gpu_place *place)
{
    ir_value *result = ir_build_unary(builder, op, type, operand);
    result->place = place;
    return result;
}

ir_value *gpu_build_query(ir_builder *builder, ir_op op, int axis)
{
    ir_inst *inst = ir_build(builder, op, NULL, 0);
    inst->index = axis;
    tile_dtype type = op == IR_BLOCK_ID || op == IR_NUM_BLOCKS ? TILE_I64 : TILE_U32;
    return ir_build_cast(builder, ir_add_result(builder->kernel, inst, ir_scalar_type(type)),
                         TILE_U32);
}

ir_value *gpu_build_divide(ir_builder *builder, ir_value **value, ir_value *divisor)
{
    ir_value *quotient = ir_build_binary(builder, IR_QUOTIENT, *value, divisor);
    *value = ir_build_binary(builder, IR_SUB, *value,
                             ir_build_binary(builder, IR_MUL, quotient, divisor));
    return quotient;
}

void gpu_become(ir_inst *inst, ir_op op, ir_value *first, ir_value *second)
{
    *inst = (ir_inst){.op = op,
                      .span = inst->span,
                      .parent = inst->parent,
                      .previous = inst->previous,
                      .next = inst->next,
                      .operands = inst->operands,
                      .results = inst->results,
                      .operand_count = second ? 2 : 1,
                      .result_count = inst->result_count};
    inst->operands[0] = first;
    if (second) {
        inst->operands[1] = second;
    }
}

ir_value *gpu_build_reduce(ir_builder *builder, ir_op op, ir_value *tile, unsigned axes)
{
    ir_kernel *kernel = builder->kernel;
    ir_inst *reduce = ir_build(builder, IR_REDUCE, &tile, 1);
    reduce->axes = axes;
    ir_builder inside = {kernel, ir_add_region(kernel, reduce), NULL, builder->span};
    ir_value *left = ir_add_param(kernel, inside.region, ir_scalar_type(tile->type.element));
    ir_value *right = ir_add_param(kernel, inside.region, left->type);
    ir_value *combined = ir_build_binary(&inside, op, left, right);
    ir_build(&inside, IR_YIELD, &combined, 1);
    ir_type type = tile->type;
    for (int axis = 0; axis < type.rank; axis++) {
        type.shape[axis] = axes >> axis & 1 ? 1 : type.shape[axis];
    }
    return ir_add_result(kernel, reduce, type);
}

const ir_inst *gpu_sole_combiner(const ir_inst *reduce)
{
    const ir_region *region = reduce->regions[0];
    const ir_inst *only = region->first;
    bool is_sole = reduce->operand_count == 1 && only->next == region->last &&
                   ir_has_flag(only, OP_COMMUTES) && only->operands[0] != only->operands[1] &&
                   region->last->operands[0] == only->results[0];
    return is_sole ? only : NULL;
}
