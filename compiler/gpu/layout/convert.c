#include "compiler/gpu/layout/convert.h"

#include <string.h>

// Each costs two selects for a word, and with more of them shared memory is cheaper.
#define MOST_SHUFFLED_BITS 1
// Of each thread: the elements of a tile that is loaded a second time.
#define MOST_RELOADED 32

struct version {
    struct version *next;
    ir_value *value;
};

const layout *convert_home(const converter *state, const ir_value *value)
{
    if (value->type.rank == 0) {
        return state->scalar_layout;
    }
    return value->place ? value->place->layout : state->homes[value->id];
}

static ir_value *remember(converter *state, const ir_value *original, ir_value *value)
{
    struct version *version = ARENA_NEW(state->plan->memory, struct version, 1);
    *version = (struct version){state->known[original->id], value};
    state->known[original->id] = version;
    return value;
}

static ir_builder builder_after_definition(const converter *state, const ir_value *value)
{
    if (value->inst) {
        return gpu_builder_after(state->kernel, value->inst);
    }
    ir_region *region = value->region;
    return (ir_builder){state->kernel, region, region->first, region->owner->span};
}

static ir_value *write_buffer(converter *state, ir_value *value, const shared_format *format)
{
    ir_value *held = convert_to_layout(state, value, convert_home(state, value));
    ir_builder builder = builder_after_definition(state, held);
    return gpu_build_placed(&builder, IR_TO_SHARED, value->type, held,
                            gpu_in_new_buffer(state->plan->memory, format));
}

static ir_value *make_again(converter *state, const ir_value *value, const layout *in)
{
    ir_builder builder = ir_builder_before(state->kernel, value->inst);
    ir_value *copy = ir_clone_with_limits(&builder, value->inst, state->no_map)->results[0];
    state->no_map[value->id] = NULL;
    copy->place = gpu_in_registers(state->plan->memory, in);
    return copy;
}

bool convert_can_shuffle(const layout *from, const layout *to)
{
    int bits = layout_shuffled_bits(from, to);
    return bits >= 0 && bits <= MOST_SHUFFLED_BITS;
}

static ir_value *exchange(converter *state, ir_value *value, const layout *in)
{
    const ir_inst *read = ir_match(value, IR_FROM_SHARED);
    ir_value *buffer = read ? read->operands[0] : NULL;
    if (!buffer && convert_can_shuffle(value->place->layout, in)) {
        ir_builder builder = builder_after_definition(state, value);
        return gpu_build_placed(&builder, IR_RELAYOUT, value->type, value,
                                gpu_in_registers(state->plan->memory, in));
    }
    if (!buffer) {
        shared_format format = shared_for_exchange(&value->type, value->place->layout, in);
        buffer = write_buffer(state, value, &format);
    }
    ir_builder builder = builder_after_definition(state, read ? value : buffer);
    return gpu_build_placed(&builder, IR_FROM_SHARED, value->type, buffer,
                            gpu_in_registers(state->plan->memory, in));
}

// A small tile that is spread over two layouts, as the angles of a rotation are, comes from the L1
// cache the second time. That needs no barrier, so later loads need not wait for it.
static bool can_load_again(const converter *state, const ir_value *value, const layout *in)
{
    const ir_inst *inst = value->inst;
    if (!inst || !in || !in->copy_mask || in->register_count > MOST_RELOADED) {
        return false;
    }
    if (inst->op == IR_RESHAPE || inst->op == IR_CAST) {
        in = inst->op == IR_CAST ? in : gpu_operand_layout(state->plan->memory, inst, 0, in);
        return can_load_again(state, inst->operands[0], in);
    }
    bool can = inst->op == IR_LOAD && !gpu_is_in_loop(inst) && inst->note->access->read_only &&
               !inst->note->access->ragged_alignment && gpu_access_tolerates(state->plan, inst, in);
    for (int i = 0; can && i < inst->operand_count; i++) {
        can = !inst->operands[i]->type.rank || !inst->operands[i]->place;
    }
    return can;
}

ir_value *convert_to_layout(converter *state, ir_value *value, const layout *in)
{
    if (value->type.rank == 0 || (value->place && layout_equal(value->place->layout, in))) {
        return value;
    }
    for (const struct version *known = state->known[value->id]; known; known = known->next) {
        if (known->value->place->layout && layout_equal(known->value->place->layout, in)) {
            return known->value;
        }
    }
    // For a broadcast, that moves only its small operand.
    bool is_cheap =
        !value->place || ir_match(value, IR_BROADCAST) || can_load_again(state, value, in);
    return remember(state, value,
                    is_cheap ? make_again(state, value, in) : exchange(state, value, in));
}

ir_value *convert_to_dense_buffer(converter *state, ir_value *value)
{
    shared_format dense = shared_dense(&value->type);
    for (const struct version *known = state->known[value->id]; known; known = known->next) {
        const shared_format *format = known->value->place->format;
        if (format && memcmp(format, &dense, sizeof dense) == 0) {
            return known->value;
        }
    }
    return remember(state, value, write_buffer(state, value, &dense));
}

// Rows lie along the axis on which the writers hold neighbours, unless the dot cannot read that.
static shared_format dot_format(const converter *state, const ir_inst *dot, int operand)
{
    const ir_value *value = dot->operands[operand];
    if (!state->plan->choices.padding) {
        return shared_dense(&value->type);
    }
    const int *filled = dot->note->dot->operands[operand]->shape;
    const layout *writer = convert_home(state, value);
    if (dot->note->dot->kind == DOT_FMA) {
        return shared_for_exchange(&value->type, writer, dot->note->dot->operands[operand]);
    }
    int last = value->type.rank - 1;
    int inner = writer->threads[0].axis == last - 1 ? last - 1 : last;
    shared_format format = shared_swizzled(&value->type, filled, inner);
    if (gpu_dot_reads_format(dot, operand, &format)) {
        return format;
    }
    return shared_swizzled(&value->type, filled, gpu_dot_k_axis(dot, operand));
}

ir_value *convert_to_dot_buffer(converter *state, const ir_inst *dot, int operand)
{
    ir_value *value = dot->operands[operand];
    for (const struct version *known = state->known[value->id]; known; known = known->next) {
        const shared_format *format = known->value->place->format;
        if (format && gpu_dot_reads_format(dot, operand, format)) {
            return known->value;
        }
    }
    shared_format format = dot_format(state, dot, operand);
    return remember(state, value, write_buffer(state, value, &format));
}

void convert_result(converter *state, ir_inst *inst, int index, const gpu_place *made)
{
    ir_value *value = inst->results[index];
    ir_builder builder = gpu_builder_after(state->kernel, inst);
    ir_inst *read = ir_build(&builder, IR_FROM_SHARED, NULL, 0);
    ir_value *source = ir_hand_over(state->kernel, value, read);
    source->place = made;
    if (made->layout && inst->op != IR_ATOMIC &&
        convert_can_shuffle(made->layout, convert_home(state, value))) {
        read->op = IR_RELAYOUT;
    } else if (made->layout) {
        shared_format format =
            shared_for_exchange(&value->type, made->layout, convert_home(state, value));
        builder = ir_builder_before(state->kernel, read);
        source = gpu_build_placed(&builder, IR_TO_SHARED, value->type, source,
                                  gpu_in_new_buffer(state->plan->memory, &format));
    }
    ir_add_operand(state->kernel, read, source);
}
