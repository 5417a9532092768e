// Comparisons and selections.
#include <math.h>

#include "tests/sim/lanes.h"

enum {
    LESS = 1,
    EQUAL = 2,
    GREATER = 4,
    UNORDERED = 8
};

// The relations in which each comparison holds.
static const uint8_t comparisons[] = {
    [MOD_EQ] = EQUAL,
    [MOD_NE] = LESS | GREATER,
    [MOD_LT] = LESS,
    [MOD_LE] = LESS | EQUAL,
    [MOD_GT] = GREATER,
    [MOD_GE] = GREATER | EQUAL,
    [MOD_LO] = LESS,
    [MOD_LS] = LESS | EQUAL,
    [MOD_HI] = GREATER,
    [MOD_HS] = GREATER | EQUAL,
    [MOD_EQU] = EQUAL | UNORDERED,
    [MOD_NEU] = LESS | GREATER | UNORDERED,
    [MOD_LTU] = LESS | UNORDERED,
    [MOD_LEU] = LESS | EQUAL | UNORDERED,
    [MOD_GTU] = GREATER | UNORDERED,
    [MOD_GEU] = GREATER | EQUAL | UNORDERED,
    [MOD_NUM] = LESS | EQUAL | GREATER,
    [MOD_UNORDERED] = UNORDERED,
};

static inline void read_doubles(warp *w, const instruction *in, int index, ptx_type type, int shift,
                                double *to)
{
    if (type == F32) {
        float values[LANES];
        read_floats(w, in, index, values);
        for (int lane = 0; lane < LANES; lane++) {
            to[lane] = values[lane];
        }
        return;
    }
    const uint64_t *bits = source(w, in, index);
    for (int lane = 0; lane < LANES; lane++) {
        to[lane] = operand_value(in->form, type, bits[lane] >> shift);
    }
}

// Compares the element of each operand that starts at bit `shift`.
static VECTORISED void compare(warp *w, const instruction *in, int shift,
                               warp_value *restrict holds)
{
    const form *f = in->form;
    uint64_t named = f->modifiers[0] & low_bits(COUNT_OF(comparisons));
    if (!named) {
        fault_illegal(w, "the instruction names no comparison");
    }
    uint64_t relations = comparisons[__builtin_ctzll(named)];
    uint64_t if_less = relations & 1;
    uint64_t if_equal = relations >> 1 & 1;
    uint64_t if_greater = relations >> 2 & 1;
    uint64_t if_unordered = relations >> 3;
    ptx_type type = types[f->type[f->type_count - 1]].element;
    if (type_is_float(type)) {
        double a[LANES];
        double b[LANES];
        read_doubles(w, in, 1, type, shift, a);
        read_doubles(w, in, 2, type, shift, b);
        for (int lane = 0; lane < LANES; lane++) {
            uint64_t value = a[lane] < b[lane] ? if_less : if_unordered;
            value = a[lane] > b[lane] ? if_greater : value;
            holds->lane[lane] = a[lane] == b[lane] ? if_equal : value;
        }
        return;
    }
    warp_value a;
    warp_value b;
    uint64_t bias = order_bias(type);
    read_integers(w, in, 1, type, &a);
    read_integers(w, in, 2, type, &b);
    for (int lane = 0; lane < LANES; lane++) {
        bool is_less = (int64_t)(a.lane[lane] ^ bias) < (int64_t)(b.lane[lane] ^ bias);
        uint64_t value = is_less ? if_less : if_greater;
        holds->lane[lane] = a.lane[lane] == b.lane[lane] ? if_equal : value;
    }
}

// Applies .and, .or or .xor with the fourth operand.
static void combine(warp *w, const instruction *in, warp_value *holds)
{
    if (in->operand_count < 4) {
        return;
    }
    uint32_t others = predicate_lanes(w, in, 3);
    for (int lane = 0; lane < LANES; lane++) {
        uint64_t other = others >> lane & 1;
        holds->lane[lane] = atomic_combine(in->form, PRED, holds->lane[lane], other, false);
    }
}

// In p|q, q is the upper element's result for a pair, and otherwise the opposite of p.
static void run_set_predicate(warp *w, const instruction *in)
{
    ptx_type type = in->form->type[0];
    warp_value holds;
    warp_value second;
    compare(w, in, 0, &holds);
    if (in->operands[0].count > 1) {
        for (int lane = 0; lane < LANES; lane++) {
            second.lane[lane] = !holds.lane[lane];
        }
        if (types[type].element != type) {
            compare(w, in, 16, &second);
        }
        combine(w, in, &second);
    }
    combine(w, in, &holds);
    put_result(w, in, &holds);
    if (in->operands[0].count > 1) {
        put_item(w, &in->operands[0], 1, &second);
    }
}

static void run_set(warp *w, const instruction *in)
{
    ptx_type to = types[in->form->type[0]].element;
    ptx_type from = in->form->type[1];
    bool is_pair = types[from].element != from;
    uint64_t truth =
        type_is_float(to) ? float_bits(to, 1, ROUND_NEAREST, false) : low_bits(is_pair ? 16 : 32);
    warp_value result = {0};
    for (int shift = 0; shift <= (is_pair ? 16 : 0); shift += 16) {
        warp_value holds;
        compare(w, in, shift, &holds);
        combine(w, in, &holds);
        for (int lane = 0; lane < LANES; lane++) {
            result.lane[lane] |= holds.lane[lane] * truth << shift;
        }
    }
    put_result(w, in, &result);
}

static VECTORISED void run_select(warp *w, const instruction *in)
{
    const uint64_t *a = source(w, in, 1);
    const uint64_t *b = source(w, in, 2);
    const uint64_t *condition = source(w, in, 3);
    uint64_t flip = in->operands[3].negated;
    warp_value result;
    for (int lane = 0; lane < LANES; lane++) {
        uint64_t mask = 0 - ((condition[lane] ^ flip) & 1);
        result.lane[lane] = (a[lane] & mask) | (b[lane] & ~mask);
    }
    put_result(w, in, &result);
}

static uint64_t select_by_sign(const form *f, const uint64_t *x)
{
    bool first = f->type[1] == F32 ? operand_value(f, F32, x[2]) >= 0 : (int32_t)x[2] >= 0;
    return first ? x[0] : x[1];
}

static uint64_t test_class(const form *f, const uint64_t *x)
{
    int kind = f->type[0] == F32 ? fpclassify(as_f32(x[0])) : fpclassify(as_f64(x[0]));
    if (kind == FP_NAN) {
        return has(f, MOD_NOTANUMBER);
    }
    if (kind == FP_INFINITE) {
        return has(f, MOD_INFINITE) || has(f, MOD_NUMBER);
    }
    return has(f, MOD_FINITE) || has(f, MOD_NUMBER) ||
           has(f, kind == FP_SUBNORMAL ? MOD_SUBNORMAL : MOD_NORMAL);
}

#define COMPARISONS "eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu num nan and or xor ftz"

const opcode compare_opcodes[] = {
    {"setp", "dss?s", REGISTER_TYPES | HALF_TYPES, COMPARISONS, .run = run_set_predicate},
    {"set", "dss?s", REGISTER_TYPES | HALF_TYPES, COMPARISONS, .run = run_set},
    {"selp", "dsss", REGISTER_TYPES, "", .run = run_select},
    {"slct", "dsss", REGISTER_TYPES, "ftz", .compute = select_by_sign},
    {"testp", "ds", FLOAT_TYPES, "finite infinite number notanumber normal subnormal",
     .compute = test_class},
    {0},
};
