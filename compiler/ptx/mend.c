// Steers valid PTX around two faults of ptxas, in the text, since LLVM makes instructions of its
// own.
//
// For sm_90 and later, ptxas 13.0 fuses a 32-bit integer minimum or maximum with another, or with a
// sum, and forgets it if an operand was negated: max(max(-a, -b), -c) becomes max(-a, b, -c), and
// min(8 - a, b) may become min(a - 8, b). It finds negations by its own algebra, and turns a
// comparison and a selection back into a minimum. So each operand that was computed passes through
// a byte permutation that changes nothing, and that ptxas does not look into.
//
// In a loop, for any target, it takes the high half that `mov.b64 {_, h}, p` unpacks for the low
// one, and so turns high(x * m) * c into x * high(m * c). A shift gives the same half safely.
#include "compiler/link/link.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// The result and two operands.
#define FIELD_COUNT 3

typedef struct {
    arena *memory;
    bool *is_computed; // by the number of a register %rN, in any function
    long register_count;
} mender;

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

// The next word of a statement, moving `*cursor` past it.
static ptx_token next_field(const char **cursor)
{
    const char *start = *cursor + strspn(*cursor, " \t,");
    *cursor = start + strcspn(start, " \t,;\n");
    return (ptx_token){start, (int)(*cursor - start)};
}

// -1 if it is no such register.
static long register_number(const mender *state, const char *text)
{
    bool is_register = starts_with(text, "%r") && isdigit((unsigned char)text[2]);
    long number = is_register ? strtol(text + 2, NULL, 10) : -1;
    return number < state->register_count ? number : -1;
}

static bool is_extreme(ptx_token opcode)
{
    if (!starts_with(opcode.start, "min.") && !starts_with(opcode.start, "max.")) {
        return false;
    }
    ptx_token type = {opcode.start + 4, opcode.length - 4};
    return ptx_token_is(type, "s32") || ptx_token_is(type, "u32") || ptx_token_is(type, "relu.s32");
}

static void note_result(const mender *state, const char *statement)
{
    const char *cursor = statement + strspn(statement, " \t{");
    ptx_token opcode = next_field(&cursor);
    opcode = *opcode.start == '@' ? next_field(&cursor) : opcode;
    if (is_extreme(opcode) || starts_with(opcode.start, "ld.") ||
        starts_with(opcode.start, "shfl.")) {
        return;
    }
    // The result may be a list in braces.
    cursor += strspn(cursor, " \t");
    const char *end = cursor + strcspn(cursor, *cursor == '{' ? "};\n" : ",;\n");
    for (; cursor < end; cursor++) {
        long number = register_number(state, cursor);
        if (number >= 0) {
            state->is_computed[number] = true;
        }
    }
}

static bool needs_hiding(const mender *state, ptx_token operand)
{
    long number = register_number(state, operand.start);
    return number >= 0 && state->is_computed[number];
}

// These two write the line's replacement and give true, unless it can stay.

static bool mend_unpacking(text_buffer *out, const char *line)
{
    // PTX 7.0 has no `_`, so LLVM declares a register for a half that it drops.
    static const char dropping[] = "\t{ .reg .b32 tmp; ";
    bool is_scoped = starts_with(line, dropping);
    const char *cursor = line + (is_scoped ? strlen(dropping) : 0);
    if (!ptx_token_is(next_field(&cursor), "mov.b64")) {
        return false;
    }
    ptx_token low = next_field(&cursor);
    ptx_token high = next_field(&cursor);
    ptx_token whole = next_field(&cursor);
    if (*low.start != '{' || !starts_with(high.start, "%r") || !starts_with(whole.start, "%rd") ||
        high.start[high.length - 1] != '}' || !starts_with(cursor, is_scoped ? "; }\n" : ";\n")) {
        return false;
    }
    text_printf(out, "\t{ .reg .b64 shifted; shr.u64 shifted, %.*s, 32;", whole.length,
                whole.start);
    if (!is_scoped && !ptx_token_is(low, "{_")) {
        text_printf(out, " cvt.u32.u64 %.*s, %.*s;", low.length - 1, low.start + 1, whole.length,
                    whole.start);
    }
    text_printf(out, " cvt.u32.u64 %.*s, shifted; }\n", high.length - 1, high.start);
    return true;
}

static bool mend_extreme(const mender *state, text_buffer *out, const char *line)
{
    const char *cursor = line;
    ptx_token opcode = next_field(&cursor);
    if (!is_extreme(opcode)) {
        return false;
    }
    ptx_token fields[FIELD_COUNT];
    for (int i = 0; i < FIELD_COUNT; i++) {
        fields[i] = next_field(&cursor);
    }
    // The user's `asm` may put more on a line.
    if (!starts_with(cursor, ";\n") ||
        !(needs_hiding(state, fields[1]) || needs_hiding(state, fields[2]))) {
        return false;
    }
    text_printf(out, "\t{ .reg .b32 hidden1, hidden2;");
    for (int i = 1; i < FIELD_COUNT; i++) {
        if (needs_hiding(state, fields[i])) {
            text_printf(out, " prmt.b32 hidden%d, %.*s, 0, 0x3210;", i, fields[i].length,
                        fields[i].start);
            fields[i].start = arena_printf(state->memory, "hidden%d", i);
            fields[i].length = (int)strlen(fields[i].start);
        }
    }
    text_printf(out, " %.*s", opcode.length, opcode.start);
    for (int i = 0; i < FIELD_COUNT; i++) {
        text_printf(out, "%s %.*s", i ? "," : "", fields[i].length, fields[i].start);
    }
    text_printf(out, "; }\n");
    return true;
}

const char *ptx_mend(arena *memory, const char *module)
{
    // LLVM numbers registers densely, and each takes more than a character.
    mender state = {.memory = memory, .register_count = (long)strlen(module)};
    state.is_computed = ARENA_NEW(memory, bool, state.register_count);
    for (const char *at = module; *at; at += *at != '\0') {
        note_result(&state, at);
        at += strcspn(at, ";\n");
    }
    text_buffer out = {.memory = memory};
    for (const char *line = module; *line;) {
        size_t length = strcspn(line, "\n");
        length += line[length] == '\n';
        if (!mend_extreme(&state, &out, line) && !mend_unpacking(&out, line)) {
            text_append(&out, line, length);
        }
        line += length;
    }
    return text_string(&out);
}
