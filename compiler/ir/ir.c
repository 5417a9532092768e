// Questions about types, values and instructions.
#include "compiler/ir/ir.h"

ir_inst *ir_walk_next(const ir_inst *inst, const ir_region *root)
{
    for (int i = 0; i < 2; i++) {
        if (inst->regions[i] && inst->regions[i]->first) {
            return inst->regions[i]->first;
        }
    }
    while (!inst->next) {
        const ir_region *region = inst->parent;
        if (region == root) {
            return NULL;
        }
        inst = region->owner;
        if (region == inst->regions[0] && inst->regions[1] && inst->regions[1]->first) {
            return inst->regions[1]->first;
        }
    }
    return inst->next;
}

ir_type ir_scalar_type(tile_dtype element)
{
    return (ir_type){.element = element};
}

ir_type ir_with_element(ir_type type, tile_dtype element)
{
    type.element = element;
    return type;
}

bool ir_same_shape(const ir_type *a, const ir_type *b)
{
    if (a->rank != b->rank) {
        return false;
    }
    for (int axis = 0; axis < a->rank; axis++) {
        if (a->shape[axis] != b->shape[axis]) {
            return false;
        }
    }
    return true;
}

bool ir_same_type(const ir_type *a, const ir_type *b)
{
    return a->element == b->element && ir_same_shape(a, b);
}

int64_t ir_tile_bytes(const ir_type *type)
{
    return ir_element_count(type) * dtype_bytes(type->element);
}

int64_t ir_element_count(const ir_type *type)
{
    int64_t count = 1;
    for (int axis = 0; axis < type->rank; axis++) {
        count *= type->shape[axis];
    }
    return count;
}

const char *ir_type_text(arena *memory, const ir_type *type)
{
    text_buffer text = {.memory = memory};
    text_printf(&text, "%s", dtype_table[type->element].name);
    for (int axis = 0; axis < type->rank; axis++) {
        text_printf(&text, "%s%d", axis ? ", " : "[", type->shape[axis]);
    }
    if (type->rank) {
        text_printf(&text, "]");
    }
    return text_string(&text);
}

ir_inst *ir_match(const ir_value *value, ir_op op)
{
    return value->inst && value->inst->op == op ? value->inst : NULL;
}

bool ir_is_shaping(const ir_inst *inst)
{
    return inst && (inst->op == IR_BROADCAST || inst->op == IR_RESHAPE || inst->op == IR_PERMUTE);
}

int ir_source_axis(const ir_inst *shaping, int axis)
{
    const ir_type *from = &shaping->operands[0]->type;
    const ir_type *to = &shaping->results[0]->type;
    if (shaping->op == IR_PERMUTE) {
        return shaping->order[axis];
    }
    if (shaping->op == IR_BROADCAST) {
        return from->rank == 0 || from->shape[axis] == 1 ? -1 : axis;
    }
    int64_t stride = 1;
    for (int inner = axis + 1; inner < to->rank; inner++) {
        stride *= to->shape[inner];
    }
    for (int source = from->rank - 1; source >= 0; source--) {
        if (stride == 1 && from->shape[source] == to->shape[axis]) {
            return source;
        }
        if (stride % from->shape[source] != 0) {
            break;
        }
        stride /= from->shape[source];
    }
    return -1;
}

bool ir_is_constant(const ir_value *value, scalar_bits *bits)
{
    while (ir_match(value, IR_BROADCAST) || ir_match(value, IR_RESHAPE)) {
        value = value->inst->operands[0];
    }
    if (!ir_match(value, IR_CONSTANT)) {
        return false;
    }
    *bits = value->inst->bits;
    return true;
}

bool ir_region_within(const ir_region *region, const ir_region *outer)
{
    while (region != outer && region->owner) {
        region = region->owner->parent;
    }
    return region == outer;
}

ir_region *ir_defining_region(const ir_value *value)
{
    return value->inst ? value->inst->parent : value->region;
}

ir_value *ir_access_position(const ir_inst *inst, int axis)
{
    return inst->operands[axis];
}

ir_value *ir_access_lower(const ir_inst *inst, int axis)
{
    return inst->operands[inst->access->rank + axis];
}

ir_value *ir_access_upper(const ir_inst *inst, int axis)
{
    return inst->operands[2 * inst->access->rank + axis];
}

ir_value *ir_access_mask(const ir_inst *inst)
{
    int mask = 3 * inst->access->rank;
    return inst->operands[mask];
}

ir_value *ir_access_data(const ir_inst *inst, int which)
{
    return inst->operands[3 * inst->access->rank + 1 + which];
}

const ir_type *ir_access_type(const ir_inst *inst)
{
    return inst->result_count ? &inst->results[0]->type : &ir_access_data(inst, 0)->type;
}

int ir_shown_count(const ir_kernel *kernel, const ir_inst *assertion)
{
    const char *form = kernel->signature->asserts[assertion->index].form;
    int count = 0;
    for (tile_dtype type = TILE_BOOL; form_next_value(&form, &type);) {
        count++;
    }
    return count;
}

const char *ir_print_separator(arena *memory, const char *directive, int rank, int axis)
{
    if (*directive != '\n' || axis == rank - 1) {
        return ", ";
    }
    return arena_printf(memory, ",%s%*s", axis == rank - 2 ? "\n" : "\n\n", axis + 1, "");
}
