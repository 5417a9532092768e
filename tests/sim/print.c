// vprintf: a format, and its arguments packed in memory, each at its natural alignment.
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/machine.h"

enum {
    MAX_CONVERSION = 32
};

static uint64_t read_bits(warp *w, int lane, state_space space, uint64_t address, uint32_t size)
{
    uint64_t bits = 0;
    memcpy(&bits, place_at(w, lane, space, address, size, size).bytes, size);
    return bits;
}

static const char *read_string(warp *w, int lane, uint64_t address)
{
    for (uint64_t end = address; read_bits(w, lane, SPACE_GENERIC, end, 1); end++) {
    }
    return (const char *)place_at(w, lane, SPACE_GENERIC, address, 1, 1).bytes;
}

static uint64_t next_argument(warp *w, int lane, uint64_t *arguments, uint32_t size)
{
    *arguments = round_up(*arguments, size) + size;
    return read_bits(w, lane, SPACE_GENERIC, *arguments - size, size);
}

// Prints one conversion, such as %-8.3f, and gives its length.
static size_t print_conversion(warp *w, int lane, const char *at, uint64_t *arguments)
{
    size_t length = 2 + strspn(at + 1, "-+ #0123456789.lh");
    char kind = at[length - 1];
    if (!kind || !strchr("%cdiouxXeEfFgGaAsp", kind) || length >= MAX_CONVERSION) {
        fault_illegal(w, "vprintf has a conversion that CUDA does not know");
    }
    char format[MAX_CONVERSION] = "";
    memcpy(format, at, length);
    if (kind == '%') {
        putchar('%');
    } else if (kind == 's') {
        printf(format, read_string(w, lane, next_argument(w, lane, arguments, 8)));
    } else if (strchr("eEfFgGaA", kind)) {
        printf(format, as_f64(next_argument(w, lane, arguments, 8)));
    } else if (kind == 'p' || strchr(format, 'l')) {
        printf(format, (long long)next_argument(w, lane, arguments, 8));
    } else {
        printf(format, (int)next_argument(w, lane, arguments, 4));
    }
    return length;
}

void run_print(warp *w, const instruction *in)
{
    const operand *addresses = &in->operands[0];
    for (uint32_t rest = w->active; rest; rest &= rest - 1) {
        int lane = first_lane(rest);
        uint64_t format = read_bits(w, lane, SPACE_LOCAL, item(w, addresses, 1)[0], 8);
        uint64_t arguments = read_bits(w, lane, SPACE_LOCAL, item(w, addresses, 2)[0], 8);
        for (const char *at = read_string(w, lane, format); *at;) {
            if (*at == '%') {
                at += print_conversion(w, lane, at, &arguments);
            } else {
                putchar(*at++);
            }
        }
    }
}
