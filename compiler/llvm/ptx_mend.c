// Steers valid PTX around a fault of ptxas, in the text, since LLVM makes instructions of its own.
//
// For sm_90 and sm_100, ptxas 13.0 fuses two signed minima or maxima into one of three operands,
// and forgets it if one of those was negated: max(max(-a, -b), -c) becomes max(-a, b, -c). It also
// finds negations by algebra, so no operand is safe. A byte permutation that changes nothing keeps
// the two apart.
#include "compiler/llvm/link.h"

#include <string.h>

static bool is_signed_extreme(ptx_token opcode)
{
    return ptx_token_is(opcode, "min.s32") || ptx_token_is(opcode, "max.s32") ||
           ptx_token_is(opcode, "min.relu.s32") || ptx_token_is(opcode, "max.relu.s32");
}

static ptx_token field_at(const char *at)
{
    at += strspn(at, " \t");
    return (ptx_token){at, (int)strcspn(at, " \t,\n")};
}

const char *ptx_mend(arena *memory, const char *module)
{
    text_buffer out = {.memory = memory};
    for (const char *line = module; *line;) {
        size_t length = strcspn(line, "\n");
        length += line[length] == '\n';
        text_append(&out, line, length);
        ptx_token opcode = field_at(line);
        ptx_token result = field_at(opcode.start + opcode.length);
        // The user's `asm` may put more on a line, such as the end of the result's scope.
        if (is_signed_extreme(opcode) && strcspn(line, ";") + strlen(";\n") == length) {
            text_printf(&out, "\tprmt.b32 \t%.*s, %.*s, 0, 0x3210;\n", result.length, result.start,
                        result.length, result.start);
        }
        line += length;
    }
    return text_string(&out);
}
