// Steers valid PTX around a fault of ptxas, in the text, since LLVM makes instructions of its own.
//
// For sm_90 and later, ptxas 13.0 fuses an integer minimum or maximum with another, or with a sum,
// and forgets it if an operand was negated: max(max(-a, -b), -c) becomes max(-a, b, -c), and
// min(8 - a, b) may become min(a - 8, b). It finds negations by its own algebra, so no operand is
// safe. It leaves a comparison and a selection alone.
#include "compiler/llvm/link.h"

#include <stdio.h>
#include <string.h>

#define LONGEST_LINE 128

// `min.s32 result, a, b;`, or with `max`, `.relu` or `u32`.
typedef struct {
    bool is_least, clips;
    char sign;
    char result[LONGEST_LINE], a[LONGEST_LINE], b[LONGEST_LINE];
} extreme;

// False for any other line, and for one on which the user's `asm` has put more.
static bool read_extreme(const char *line, size_t length, extreme *found)
{
    if (length >= LONGEST_LINE || strncmp(line, "\tm", 2) != 0) {
        return false;
    }
    char text[LONGEST_LINE];
    char opcode[LONGEST_LINE];
    int end = 0;
    snprintf(text, sizeof text, "%.*s", (int)length, line);
    if (sscanf(text, " %127s %127[^,;], %127[^,;], %127[^,;];%n", opcode, found->result, found->a,
               found->b, &end) != 4 ||
        (size_t)end != length) {
        return false;
    }
    found->is_least = strncmp(opcode, "min.", 4) == 0;
    if (!found->is_least && strncmp(opcode, "max.", 4) != 0) {
        return false;
    }
    const char *type = opcode + strlen("min.");
    found->clips = strcmp(type, "relu.s32") == 0;
    found->sign = strcmp(type, "u32") == 0 ? 'u' : 's';
    return found->clips || found->sign == 'u' || strcmp(type, "s32") == 0;
}

// On one line, and with one comparison for both kinds, which ptxas can share.
static void write_extreme(text_buffer *out, const extreme *each)
{
    const char *if_less = each->is_least ? each->a : each->b;
    const char *otherwise = each->is_least ? each->b : each->a;
    text_printf(out, "\t{ .reg .pred less; setp.lt.%c32 less, %s, %s; selp.b32 %s, %s, %s, less;",
                each->sign, each->a, each->b, each->result, if_less, otherwise);
    if (each->clips) {
        text_printf(out, " setp.lt.s32 less, %s, 0; selp.b32 %s, 0, %s, less;", each->result,
                    each->result, each->result);
    }
    text_printf(out, " }");
}

const char *ptx_mend(arena *memory, const char *module)
{
    text_buffer out = {.memory = memory};
    for (const char *line = module; *line;) {
        size_t length = strcspn(line, "\n");
        extreme found;
        if (read_extreme(line, length, &found)) {
            write_extreme(&out, &found);
        } else {
            text_append(&out, line, length);
        }
        text_append(&out, "\n", 1);
        line += length + (line[length] == '\n');
    }
    return text_string(&out);
}
