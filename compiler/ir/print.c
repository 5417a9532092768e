// Prints a kernel. Values are numbered in the order of their definitions, so that the text does not
// depend on how many were made and dropped on the way.
#include "compiler/ir/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
    text_buffer *out;
    const ir_kernel *kernel;
    const ir_annotator *annotator;
    int *numbers; // by value id: one more than the printed number, or 0 before the definition
    int next_number;
} printer;

static void print_region(printer *p, const ir_region *region, int depth);

static void print_value(printer *p, const ir_value *value)
{
    if (p->numbers[value->id]) {
        text_printf(p->out, "%%%d", p->numbers[value->id] - 1);
    } else {
        text_printf(p->out, "%%undefined");
    }
}

static void print_values(printer *p, ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        text_printf(p->out, "%s", i ? ", " : " ");
        print_value(p, values[i]);
    }
}

static void print_definitions(printer *p, ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        p->numbers[values[i]->id] = ++p->next_number;
        text_printf(p->out, "%s", i ? ", " : "");
        print_value(p, values[i]);
        text_printf(p->out, ": %s", ir_type_text(p->out->memory, &values[i]->type));
        if (values[i]->limits) {
            text_printf(p->out, " from %" PRId64 " to %" PRId64, values[i]->limits->least,
                        values[i]->limits->greatest);
        }
    }
}

void ir_print_string(text_buffer *out, const char *text)
{
    text_printf(out, "\"");
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c == '"' || *c == '\\') {
            text_printf(out, "\\%c", *c);
        } else if (*c < ' ' || *c == 0x7f) {
            text_printf(out, "\\%03o", *c);
        } else {
            text_printf(out, "%c", *c);
        }
    }
    text_printf(out, "\"");
}

static void print_string(printer *p, const char *text)
{
    text_printf(p->out, " ");
    ir_print_string(p->out, text);
}

static void print_constant(printer *p, tile_dtype type, scalar_bits bits)
{
    if (type == TILE_BOOL) {
        text_printf(p->out, " %s", bits ? "true" : "false");
    } else if (dtype_is_float(type) && isnan(scalar_to_double(type, bits))) {
        text_printf(p->out, " nan 0x%" PRIx64, bits);
    } else if (dtype_is_float(type)) {
        text_printf(p->out, " %.*g", type == TILE_F64 ? 17 : 9, scalar_to_double(type, bits));
    } else if (dtype_is_signed(type)) {
        text_printf(p->out, " %" PRId64, scalar_to_int(type, bits));
    } else {
        text_printf(p->out, " %" PRIu64, bits);
    }
}

static const char *param_name(const printer *p, int index)
{
    return p->kernel->signature->params[index].name;
}

// Each `_` is an extent of its own, so it gets its number.
static void print_extent(printer *p, int index)
{
    const char *name = p->kernel->signature->extent_names[index];
    text_printf(p->out, "%.*s", (int)strcspn(name, "("), name);
    if (strcmp(name, "_") == 0) {
        text_printf(p->out, "%d", index);
    }
}

static bool is_implied(const printer *p, const ir_inst *inst, int index)
{
    return ir_is_implied(p->kernel->signature, inst->access, index, inst->operands[index]);
}

// Bounds follow `in` on a sliced axis, and `of` on a whole one whose extent is computed.
static void print_position(printer *p, const ir_inst *inst, int axis)
{
    const ir_access *access = inst->access;
    print_value(p, ir_access_position(inst, axis));
    if (access->tile_axis[axis] >= 0) {
        text_printf(p->out, " + axis%d", access->tile_axis[axis]);
    }
    bool is_sliced = access->sliced >> axis & 1;
    if (is_sliced || !is_implied(p, inst, access->rank + axis) ||
        !is_implied(p, inst, 2 * access->rank + axis)) {
        text_printf(p->out, is_sliced ? " in " : " of ");
        print_value(p, ir_access_lower(inst, axis));
        text_printf(p->out, ":");
        print_value(p, ir_access_upper(inst, axis));
    }
}

static void print_access(printer *p, const ir_inst *inst)
{
    const ir_access *access = inst->access;
    if (inst->op == IR_ATOMIC) {
        if (access->sync) {
            text_printf(p->out, " %s", ir_sync_names[access->sync]);
        }
        if (access->scope) {
            text_printf(p->out, " %s", ir_scope_names[access->scope]);
        }
        text_printf(p->out, " %s", ir_atomic_names[access->atomic]);
    }
    text_printf(p->out, " %s[", param_name(p, access->param));
    for (int axis = 0; axis < access->rank; axis++) {
        text_printf(p->out, "%s", axis ? ", " : "");
        print_position(p, inst, axis);
    }
    text_printf(p->out, access->by_offset ? "] by_offset" : "]");
    text_printf(p->out, "%s", access->is_apart ? " apart" : "");

    int mask = 3 * access->rank;
    if (!is_implied(p, inst, mask)) {
        text_printf(p->out, " mask ");
        print_value(p, ir_access_mask(inst));
    }
    text_printf(p->out, inst->op != IR_STORE && inst->op != IR_ATOMIC ? " pad" : " data");
    print_values(p, inst->operands + mask + 1, inst->operand_count - mask - 1);
}

static void print_list(printer *p, const char *name, const int *items, int count)
{
    text_printf(p->out, " %s [", name);
    for (int i = 0; i < count; i++) {
        text_printf(p->out, "%s%d", i ? ", " : "", items[i]);
    }
    text_printf(p->out, "]");
}

static void print_axis_set(printer *p, unsigned set)
{
    int axes[TILE_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < TILE_MAX_RANK; axis++) {
        if (set >> axis & 1) {
            axes[count++] = axis;
        }
    }
    print_list(p, "axes", axes, count);
}

static void print_arguments(printer *p, const ir_inst *inst)
{
    for (int i = 0; i < inst->argument_count; i++) {
        const ir_argument *argument = &inst->arguments[i];
        text_printf(p->out, i ? ", " : " arguments (");
        if (argument->is_array) {
            text_printf(p->out, argument->is_written ? "writes" : "reads");
            print_list(p, param_name(p, argument->param), argument->axes, argument->rank);
            text_printf(p->out, "%s", argument->is_strided ? " strided" : "");
        } else {
            text_printf(p->out, "value");
        }
    }
    text_printf(p->out, "%s", inst->argument_count ? ")" : "");
}

// For the operations whose `index` has a meaning that words can show. False for the others.
static bool print_index(printer *p, const ir_inst *inst)
{
    switch (inst->op) {
    case IR_PARAM:
    case IR_STRIDE:
    case IR_ITEM_EXTENT:
    case IR_ITEM_STRIDE:
        text_printf(p->out, " %s", param_name(p, inst->index));
        return true;
    case IR_EXTENT:
        text_printf(p->out, " ");
        print_extent(p, inst->index);
        return true;
    case IR_BLOCK_ID:
    case IR_NUM_BLOCKS:
    case IR_SLICE:
    case IR_CAT:
    case IR_TAKE:
    case IR_SCAN:
        text_printf(p->out, " axis %d", inst->index);
        return true;
    default:
        return false;
    }
}

static void print_plain_attributes(printer *p, const ir_inst *inst)
{
    bool has_index = print_index(p, inst);
    for (const ir_attribute *attribute = ir_attributes; attribute->name; attribute++) {
        const void *member = (const char *)inst + attribute->offset;
        bool is_word = attribute->is_flag || attribute->choice;
        if (is_word && (attribute->is_flag ? *(const bool *)member
                                           : *(const int *)member == attribute->choice)) {
            text_printf(p->out, " %s", attribute->name);
        } else if (!is_word && *(const int *)member && !(has_index && member == &inst->index)) {
            text_printf(p->out, " %s %d", attribute->name, *(const int *)member);
        }
    }
}

static void print_attributes(printer *p, const ir_inst *inst)
{
    print_plain_attributes(p, inst);
    if (inst->op == IR_CONSTANT) {
        print_constant(p, inst->results[0]->type.element, inst->bits);
    } else if (inst->op == IR_PERMUTE) {
        print_list(p, "order", inst->order, inst->results[0]->type.rank);
    } else if (inst->op == IR_REDUCE) {
        print_axis_set(p, inst->axes);
    } else if (inst->op == IR_ASSERT) {
        const signature_assert *site = &p->kernel->signature->asserts[inst->index];
        print_string(p, site->text);
        if (site->form) {
            print_string(p, site->form);
        }
    } else if (inst->text) {
        print_string(p, inst->text);
    }
    for (int i = 0; inst->pieces && i <= inst->operand_count; i++) {
        print_string(p, inst->pieces[i]);
        if (i < inst->operand_count) {
            print_string(p, inst->directives[i]);
        }
    }
    print_arguments(p, inst);
}

// `in PLACE, _, PLACE`, if any of the values has one.
static void print_places(printer *p, ir_value *const *values, int count)
{
    bool has_any = false;
    for (int i = 0; p->annotator && i < count; i++) {
        has_any |= values[i]->place != NULL;
    }
    for (int i = 0; has_any && i < count; i++) {
        text_printf(p->out, i ? ", " : " in ");
        if (values[i]->place) {
            p->annotator->place(p->out, values[i], p->annotator->data);
        } else {
            text_printf(p->out, "_");
        }
    }
}

static void print_inst(printer *p, const ir_inst *inst, int depth)
{
    text_printf(p->out, "%*s", 2 * depth, "");
    print_definitions(p, inst->results, inst->result_count);
    text_printf(p->out, "%s%s", inst->result_count ? " = " : "", ir_op_table[inst->op].name);
    if (inst->access && inst->operand_count > 3 * inst->access->rank) {
        print_access(p, inst);
    } else {
        print_values(p, inst->operands, inst->operand_count);
    }
    print_attributes(p, inst);
    print_places(p, inst->results, inst->result_count);
    if (p->annotator && inst->note) {
        text_printf(p->out, " with ");
        p->annotator->note(p->out, inst, p->annotator->data);
    }

    for (int i = 0; i < 2 && inst->regions[i]; i++) {
        const ir_region *region = inst->regions[i];
        text_printf(p->out, "%s", i ? " else" : "");
        if (region->param_count) {
            text_printf(p->out, " (");
            print_definitions(p, region->params, region->param_count);
            text_printf(p->out, ")");
            print_places(p, region->params, region->param_count);
        }
        print_region(p, region, depth);
    }
    text_printf(p->out, "\n");
}

static void print_region(printer *p, const ir_region *region, int depth)
{
    text_printf(p->out, " {\n");
    IR_FOR_EACH (inst, region) {
        print_inst(p, inst, depth + 1);
    }
    text_printf(p->out, "%*s}", 2 * depth, "");
}

static void print_axis(printer *p, const signature_param *param, int axis)
{
    const host_step *extent = &p->kernel->signature->steps[param->extents[axis]];
    if (extent->op == HOST_CONSTANT) {
        text_printf(p->out, "%" PRIu64, extent->value);
    } else if (extent->op == HOST_EXTENT) {
        print_extent(p, extent->index);
    } else {
        ir_print_string(p->out, param->extent_texts[axis]);
    }
}

static void print_signature(printer *p)
{
    const kernel_signature *signature = p->kernel->signature;
    text_printf(p->out, "kernel %s(", signature->name);
    for (int i = 0; i < signature->param_count; i++) {
        const signature_param *param = &signature->params[i];
        const char *kind = ir_param_kind_names[param->kind];
        text_printf(p->out, "%s%s: %s%s%s%s", i ? ", " : "", param->name, kind, *kind ? " " : "",
                    param->is_list ? "list " : "", dtype_table[param->type].name);
        if (param->kind == PARAM_SCALAR) {
            continue;
        }
        text_printf(p->out, "[");
        for (int axis = 0; axis < param->rank; axis++) {
            text_printf(p->out, "%s", axis ? ", " : "");
            print_axis(p, param, axis);
        }
        text_printf(p->out, "]");
    }
    text_printf(p->out, ")");
}

const int *ir_print(text_buffer *out, const ir_kernel *kernel, const ir_annotator *annotator)
{
    printer p = {.out = out, .kernel = kernel, .annotator = annotator};
    p.numbers = ARENA_NEW(&kernel->context->memory, int, kernel->value_count);
    print_signature(&p);
    if (kernel->fast) {
        text_printf(out, " fast");
    }
    if (kernel->stays_inside) {
        text_printf(out, " inside");
    }
    if (kernel->warps_hint) {
        text_printf(out, " warps %d", kernel->warps_hint);
    }
    if (kernel->stages_hint) {
        text_printf(out, " stages %d", kernel->stages_hint);
    }
    print_region(&p, kernel->body, 0);
    text_printf(out, "\n");
    return p.numbers;
}
