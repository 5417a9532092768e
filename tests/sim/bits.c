// Logic, shifts and bit fields. A predicate is bit 0 of its register.
#include "tests/sim/lanes.h"

enum {
    TABLE_A = 0xf0,
    TABLE_B = 0xcc
};

// Any function of two operands, given as lop3's truth table.
static inline void apply_table(warp *w, const instruction *in, unsigned table)
{
    const uint64_t *a = source(w, in, 1);
    const uint64_t *b = source(w, in, in->operand_count - 1);
    uint64_t flip_a = in->operands[1].negated;
    uint64_t flip_b = in->operands[in->operand_count - 1].negated;
    warp_value result;
    for (int lane = 0; lane < LANES; lane++) {
        uint64_t x = a[lane] ^ flip_a;
        uint64_t y = b[lane] ^ flip_b;
        result.lane[lane] = (table & 0x80 ? x & y : 0) | (table & 0x20 ? x & ~y : 0) |
                            (table & 0x08 ? ~x & y : 0) | (table & 0x02 ? ~x & ~y : 0);
    }
    put_result(w, in, &result);
}

static VECTORISED void run_and(warp *w, const instruction *in)
{
    apply_table(w, in, TABLE_A & TABLE_B);
}

static VECTORISED void run_or(warp *w, const instruction *in)
{
    apply_table(w, in, TABLE_A | TABLE_B);
}

static VECTORISED void run_xor(warp *w, const instruction *in)
{
    apply_table(w, in, TABLE_A ^ TABLE_B);
}

static VECTORISED void run_not(warp *w, const instruction *in)
{
    apply_table(w, in, ~(unsigned)TABLE_A);
}

static VECTORISED void run_shift_left(warp *w, const instruction *in)
{
    const uint64_t *a = source(w, in, 1);
    const uint64_t *counts = source(w, in, 2);
    warp_value result;
    for (int lane = 0; lane < LANES; lane++) {
        uint64_t count = counts[lane] & UINT32_MAX;
        uint64_t shifted = a[lane] << (count & 63);
        result.lane[lane] = count < 64 ? shifted : 0;
    }
    put_result(w, in, &result);
}

static VECTORISED void run_shift_right(warp *w, const instruction *in)
{
    const uint64_t *counts = source(w, in, 2);
    uint64_t is_signed = types[in->form->type[0]].is_signed;
    warp_value a;
    read_integers(w, in, 1, in->form->type[0], &a);
    for (int lane = 0; lane < LANES; lane++) {
        uint64_t count = counts[lane] & UINT32_MAX;
        uint64_t fill = 0 - (a.lane[lane] >> 63 & is_signed);
        uint64_t shifted = (a.lane[lane] ^ fill) >> (count & 63);
        a.lane[lane] = (count < 64 ? shifted : 0) ^ fill;
    }
    put_result(w, in, &a);
}

static uint64_t funnel_shift(const form *f, const uint64_t *x)
{
    uint32_t count = (uint32_t)x[2];
    count = has(f, MOD_WRAP) ? count & 31 : (count < 32 ? count : 32);
    uint64_t both = x[1] << 32 | (uint32_t)x[0];
    return has(f, MOD_LEFT) ? both << count >> 32 : both >> count;
}

static uint64_t logic_of_three(const form *f, const uint64_t *x)
{
    (void)f;
    uint64_t result = 0;
    for (int row = 0; row < 8; row++) {
        if (x[3] >> row & 1) {
            result |=
                (row & 4 ? x[0] : ~x[0]) & (row & 2 ? x[1] : ~x[1]) & (row & 1 ? x[2] : ~x[2]);
        }
    }
    return result;
}

static uint64_t is_zero(const form *f, const uint64_t *x)
{
    return integer_value(f->type[0], x[0]) == 0;
}

static uint64_t permute_bytes(const form *f, const uint64_t *x)
{
    // Each mode is the plain form with one of four selectors.
    static const uint16_t modes[][4] = {
        {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
        {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
        {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232},
    };
    uint64_t selector = x[2];
    for (int mode = 0; mode < COUNT_OF(modes); mode++) {
        selector = has(f, MOD_F4E + mode) ? modes[mode][x[2] & 3] : selector;
    }
    uint64_t both = x[1] << 32 | (uint32_t)x[0];
    uint64_t result = 0;
    for (int i = 0; i < 4; i++, selector >>= 4) {
        uint64_t byte = both >> (8 * (selector & 7)) & 0xff;
        result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << (8 * i);
    }
    return result;
}

static uint64_t extract_field(const form *f, const uint64_t *x)
{
    ptx_type type = f->type[0];
    uint64_t a = integer_value(type, x[0]);
    int start = (uint8_t)x[1];
    int length = (uint8_t)x[2];
    if (!types[type].is_signed) {
        return start < 64 ? a >> start & low_bits(length) : 0;
    }
    uint64_t field = (uint64_t)((int64_t)a >> (start < 63 ? start : 63)) & low_bits(length);
    uint64_t sign = low_bits(length) / 2 + 1;
    return length ? (field ^ sign) - sign : 0;
}

static uint64_t insert_field(const form *f, const uint64_t *x)
{
    (void)f;
    int start = (uint8_t)x[2];
    if (start >= 64) {
        return x[1];
    }
    uint64_t mask = low_bits((uint8_t)x[3]) << start;
    return (x[1] & ~mask) | (x[0] << start & mask);
}

static int significant_bits(uint64_t value)
{
    return value ? 64 - __builtin_clzll(value) : 0;
}

static uint64_t count_ones(const form *f, const uint64_t *x)
{
    return (uint64_t)__builtin_popcountll(integer_value(f->type[0], x[0]));
}

static uint64_t count_leading_zeros(const form *f, const uint64_t *x)
{
    return (uint64_t)(types[f->type[0]].bits - significant_bits(integer_value(f->type[0], x[0])));
}

static uint64_t find_top_bit(const form *f, const uint64_t *x)
{
    ptx_type type = f->type[0];
    uint64_t a = integer_value(type, x[0]);
    int count = significant_bits(types[type].is_signed && a >> 63 ? ~a : a);
    return (uint32_t)(count && has(f, MOD_SHIFTAMT) ? types[type].bits - count : count - 1);
}

static uint64_t reverse_bits(const form *f, const uint64_t *x)
{
    uint64_t result = 0;
    for (int bit = 0; bit < types[f->type[0]].bits; bit++) {
        result = result << 1 | (x[0] >> bit & 1);
    }
    return result;
}

static int field_bound(const form *f, uint64_t value)
{
    return has(f, MOD_CLAMP) && (uint32_t)value >= 32 ? 32 : (int)(value & 31);
}

static uint64_t extend_field(const form *f, const uint64_t *x)
{
    uint64_t field[] = {x[0], 0, (uint64_t)field_bound(f, x[1])};
    return extract_field(f, field);
}

static uint64_t make_mask(const form *f, const uint64_t *x)
{
    return low_bits(field_bound(f, x[1])) << field_bound(f, x[0]);
}

#define LOGIC_TYPES (BIT_TYPES | ONLY(PRED))

const opcode bit_opcodes[] = {
    {"and", "dss", LOGIC_TYPES, "", .run = run_and},
    {"or", "dss", LOGIC_TYPES, "", .run = run_or},
    {"xor", "dss", LOGIC_TYPES, "", .run = run_xor},
    {"not", "ds", LOGIC_TYPES, "", .run = run_not},
    {"shl", "dss", BIT_TYPES, "", .run = run_shift_left},
    {"shr", "dss", BIT_TYPES | INTEGER_TYPES, "", .run = run_shift_right},
    {"shf", "dsss", ONLY(B32), "l r wrap clamp", .compute = funnel_shift},
    {"lop3", "dssss", ONLY(B32), "", .compute = logic_of_three},
    {"cnot", "ds", BIT_TYPES, "", .compute = is_zero},
    {"prmt", "dsss", ONLY(B32), "f4e b4e rc8 ecl ecr rc16", .compute = permute_bytes},
    {"bfe", "dsss", WORD_TYPES, "", .compute = extract_field},
    {"bfi", "dssss", WORD_BITS, "", .compute = insert_field},
    {"popc", "ds", WORD_BITS, "", .compute = count_ones},
    {"clz", "ds", WORD_BITS, "", .compute = count_leading_zeros},
    {"bfind", "ds", WORD_TYPES, "shiftamt", .compute = find_top_bit},
    {"brev", "ds", WORD_BITS, "", .compute = reverse_bits},
    {"szext", "dss", ONLY(U32) | ONLY(S32), "wrap clamp", .compute = extend_field},
    {"bmsk", "dss", ONLY(B32), "wrap clamp", .compute = make_mask},
    {0},
};
