// Shortens the life of a buffer: its tile waits in registers, and is written for each reader.
#include "compiler/gpu/memory/tenants.h"

// `seen` is the old buffer, or a view of it. Gives the same of the new one.
static ir_value *see_alike(ir_builder *builder, const ir_value *seen, ir_value *copy)
{
    if (!ir_match(seen, IR_VIEW)) {
        return copy;
    }
    arena *memory = &builder->kernel->context->memory;
    return gpu_build_placed(builder, IR_VIEW, seen->type, copy,
                            gpu_in_buffer(memory, gpu_buffer_of(copy), seen->place->format));
}

gpu_buffer *gpu_copy_for_reader(gpu_plan *plan, const ir_inst *writer, ir_inst *reader)
{
    const ir_value *old = writer->results[0];
    ir_builder builder = ir_builder_before(plan->kernel, reader);
    builder.span = writer->span;
    ir_inst *write = ir_build(&builder, writer->op, writer->operands, writer->operand_count);
    write->index = writer->index;
    write->start = writer->start;
    write->step = writer->step;
    ir_value *copy = ir_add_result(plan->kernel, write, old->type);
    copy->place = gpu_in_new_buffer(plan->memory, old->place->format);
    gpu_buffer_of(copy)->read_by_wgmma = gpu_is_wgmma(reader);
    for (int i = 0; i < reader->operand_count; i++) {
        if (gpu_buffer_of(reader->operands[i]) == gpu_buffer_of(old)) {
            reader->operands[i] = see_alike(&builder, reader->operands[i], copy);
        }
    }
    return gpu_buffer_of(copy);
}

void gpu_remove_buffer(ir_inst *writer)
{
    const gpu_buffer *buffer = gpu_buffer_of(writer->results[0]);
    const ir_region *region = writer->parent;
    for (ir_inst *inst = writer; inst; inst = ir_walk_next(inst, region)) {
        if (inst->result_count && gpu_buffer_of(inst->results[0]) == buffer) {
            ir_remove(inst);
        }
    }
}
