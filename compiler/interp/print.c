// `print`.
#include "compiler/interp/machine.h"

#include <math.h>
#include <string.h>

static void append_scalar(text_buffer *line, const char *directive, tile_dtype type,
                          scalar_bits value)
{
    if (type == TILE_BOOL) {
        text_printf(line, directive, value ? "true" : "false");
    } else if (dtype_is_integer(type)) {
        text_printf(line, directive, (long long)scalar_to_int(type, value));
    } else {
        double real = scalar_to_double(type, value);
        size_t start = line->length;
        text_printf(line, directive, isnan(real) ? fabs(real) : real);
        char *comma = strchr(line->data + start, ','); // from the host's locale
        if (comma) {
            *comma = '.';
        }
    }
}

// Gives the element after those that it has printed.
static const scalar_bits *append_tile(text_buffer *line, const char *directive, const ir_type *type,
                                      int axis, const scalar_bits *elements)
{
    if (axis == type->rank) {
        append_scalar(line, directive + (*directive == '\n'), type->element, *elements);
        return elements + 1;
    }
    const char *separator = ir_print_separator(line->memory, directive, type->rank, axis);
    for (int i = 0; i < type->shape[axis]; i++) {
        text_printf(line, "%s", i ? separator : "[");
        elements = append_tile(line, directive, type, axis + 1, elements);
    }
    text_printf(line, "]");
    return elements;
}

void interp_print(interp_machine *machine, const ir_inst *inst)
{
    if (!machine->launch->print) {
        return;
    }
    text_buffer *line = &machine->line;
    line->length = 0;
    for (int i = 0; i < inst->operand_count; i++) {
        const ir_value *operand = inst->operands[i];
        text_printf(line, "%s", inst->pieces[i]);
        append_tile(line, inst->directives[i], &operand->type, 0, interp_tile(machine, operand));
    }
    text_printf(line, "%s", inst->pieces[inst->operand_count]);
    if (line->length) {
        machine->launch->print(machine->launch->user, text_string(line));
    }
}
