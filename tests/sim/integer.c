// Integer arithmetic. Results may hold anything above their type's width.
#include "tests/sim/lanes.h"

// The variants of the rows in the table below.
enum {
    ADD = 0,
    SUBTRACT = 1,
    TAKES_CARRY = 2,
    MINIMUM = 4,
    MAXIMUM = 8
};

__extension__ typedef unsigned __int128 uint128;

static VECTORISED void run_add(warp *w, const instruction *in)
{
    const uint64_t *a = source(w, in, 1);
    const uint64_t *b = source(w, in, 2);
    warp_value result;
    for (int lane = 0; lane < LANES; lane++) {
        result.lane[lane] = a[lane] + b[lane];
    }
    put_result(w, in, &result);
}

static VECTORISED void run_subtract(warp *w, const instruction *in)
{
    const uint64_t *a = source(w, in, 1);
    const uint64_t *b = source(w, in, 2);
    warp_value result;
    for (int lane = 0; lane < LANES; lane++) {
        result.lane[lane] = a[lane] - b[lane];
    }
    put_result(w, in, &result);
}

static uint64_t high_product(ptx_type type, uint64_t a, uint64_t b)
{
    if (types[type].bits < 64) {
        return a * b >> types[type].bits;
    }
    uint64_t high = (uint64_t)((uint128)a * b >> 64);
    return types[type].is_signed ? high - (a >> 63) * b - (b >> 63) * a : high;
}

// mul and mad. A product of extended operands is both the low and the wide one.
static VECTORISED void run_multiply(warp *w, const instruction *in)
{
    ptx_type type = in->form->type[0];
    warp_value a;
    warp_value b;
    read_integers(w, in, 1, type, &a);
    read_integers(w, in, 2, type, &b);
    if (has(in->form, MOD_HI)) {
        for (int lane = 0; lane < LANES; lane++) {
            a.lane[lane] = high_product(type, a.lane[lane], b.lane[lane]);
        }
    } else {
        for (int lane = 0; lane < LANES; lane++) {
            a.lane[lane] *= b.lane[lane];
        }
    }
    if (in->operand_count > 3) {
        const uint64_t *c = source(w, in, 3);
        for (int lane = 0; lane < LANES; lane++) {
            a.lane[lane] += c[lane];
        }
    }
    put_result(w, in, &a);
}

static VECTORISED void run_extreme(warp *w, const instruction *in)
{
    ptx_type type = in->form->type[0];
    uint64_t bias = in->form->op->variant == MAXIMUM ? ~order_bias(type) : order_bias(type);
    warp_value a;
    warp_value b;
    read_integers(w, in, 1, type, &a);
    read_integers(w, in, 2, type, &b);
    for (int lane = 0; lane < LANES; lane++) {
        bool keeps_a = (int64_t)(a.lane[lane] ^ bias) < (int64_t)(b.lane[lane] ^ bias);
        a.lane[lane] = keeps_a ? a.lane[lane] : b.lane[lane];
    }
    put_result(w, in, &a);
}

// add, sub and mad with a carry: .cc writes it, and the opcodes that end in c read it.
static void run_with_carry(warp *w, const instruction *in)
{
    const form *f = in->form;
    ptx_type type = f->type[0];
    uint64_t mask = low_bits(types[type].bits);
    for (uint32_t rest = w->active; rest; rest &= rest - 1) {
        int lane = first_lane(rest);
        uint64_t a = integer_value(type, source(w, in, 1)[lane]);
        uint64_t b = integer_value(type, source(w, in, 2)[lane]);
        if (in->operand_count > 3) {
            a = has(f, MOD_HI) ? high_product(type, a, b) : a * b;
            b = source(w, in, 3)[lane];
        }
        uint128 other =
            (uint128)(b & mask) + ((f->op->variant & TAKES_CARRY) && has_lane(w->carry, lane));
        uint128 sum = f->op->variant & SUBTRACT ? (a & mask) - other : (a & mask) + other;
        destination(w, &in->operands[0], 0)[lane] = (uint64_t)sum;
        if (has(f, MOD_CC)) {
            w->carry = (w->carry & ~(1U << lane)) | (uint32_t)(sum > mask) << lane;
        }
    }
}

// PTX leaves a zero divisor unspecified. NVIDIA's GPUs give all ones.
static uint64_t divide(const form *f, const uint64_t *x)
{
    ptx_type type = f->type[0];
    uint64_t a = integer_value(type, x[0]);
    uint64_t b = integer_value(type, x[1]);
    if (b == 0) {
        return UINT64_MAX;
    }
    if (!types[type].is_signed) {
        return a / b;
    }
    return b == UINT64_MAX ? 0 - a : (uint64_t)((int64_t)a / (int64_t)b);
}

static uint64_t remainder_of(const form *f, const uint64_t *x)
{
    return integer_value(f->type[0], x[1]) ? x[0] - divide(f, x) * x[1] : UINT64_MAX;
}

static uint64_t negate(const form *f, const uint64_t *x)
{
    (void)f;
    return 0 - x[0];
}

static uint64_t absolute(const form *f, const uint64_t *x)
{
    return (int64_t)integer_value(f->type[0], x[0]) < 0 ? 0 - x[0] : x[0];
}

static bool is_less(ptx_type type, uint64_t a, uint64_t b)
{
    return (int64_t)(integer_value(type, a) ^ order_bias(type)) <
           (int64_t)(integer_value(type, b) ^ order_bias(type));
}

static uint64_t add_difference(const form *f, const uint64_t *x)
{
    return x[2] + (is_less(f->type[0], x[0], x[1]) ? x[1] - x[0] : x[0] - x[1]);
}

static uint64_t saturating(const form *f, const uint64_t *x)
{
    int64_t b = (int32_t)x[1];
    int64_t sum = (int32_t)x[0] + (f->op->variant & SUBTRACT ? -b : b);
    return (uint64_t)(sum > INT32_MAX ? INT32_MAX : (sum < INT32_MIN ? INT32_MIN : sum));
}

// add, min and max on pairs, and the last two with .relu.
static uint64_t each_element(const form *f, const uint64_t *x)
{
    ptx_type type = types[f->type[0]].element;
    uint64_t result = 0;
    for (int shift = 0; shift < 32; shift += types[type].bits) {
        uint64_t a = x[0] >> shift;
        uint64_t b = x[1] >> shift;
        uint64_t value = is_less(type, a, b) == (f->op->variant == MINIMUM) ? a : b;
        value = f->op->variant == ADD ? a + b : value;
        if (!has(f, MOD_RELU) || is_less(type, 0, value)) {
            result |= (value & low_bits(types[type].bits)) << shift;
        }
    }
    return result;
}

static uint64_t multiply_24(const form *f, const uint64_t *x)
{
    uint64_t sign = f->type[0] == S32 ? 1 << 23 : 0;
    uint64_t product = (((x[0] & 0xffffff) ^ sign) - sign) * (((x[1] & 0xffffff) ^ sign) - sign);
    return (has(f, MOD_HI) ? product >> 16 : product) + x[2];
}

// dp4a, and dp2a, whose first operand has two wide elements.
static uint64_t dot_product(const form *f, const uint64_t *x)
{
    int count = f->op->variant;
    ptx_type a_type = f->type[0] == S32 ? (count == 4 ? S8 : S16) : (count == 4 ? U8 : U16);
    ptx_type b_type = f->type[1] == S32 ? S8 : U8;
    uint64_t b = has(f, MOD_HI) ? x[1] >> 16 : x[1];
    uint64_t sum = x[2];
    for (int i = 0; i < count; i++) {
        sum +=
            integer_value(a_type, x[0] >> (32 / count * i)) * integer_value(b_type, b >> (8 * i));
    }
    return sum;
}

#define PAIR_TYPES (ONLY(U16X2) | ONLY(S16X2))
#define INT32_TYPES (ONLY(U32) | ONLY(S32))

const opcode integer_opcodes[] = {
    {"add", "dss", INTEGER_TYPES, "", .run = run_add},
    {"sub", "dss", INTEGER_TYPES, "", .run = run_subtract},
    {"mul", "dss", INTEGER_TYPES, "lo hi wide", .run = run_multiply},
    {"mad", "dsss", INTEGER_TYPES, "lo hi wide", .run = run_multiply},
    {"min", "dss", INTEGER_TYPES, "", .run = run_extreme, .variant = MINIMUM},
    {"max", "dss", INTEGER_TYPES, "", .run = run_extreme, .variant = MAXIMUM},
    {"div", "dss", INTEGER_TYPES, "", .compute = divide},
    {"rem", "dss", INTEGER_TYPES, "", .compute = remainder_of},
    {"neg", "ds", SIGNED_TYPES, "", .compute = negate},
    {"abs", "ds", SIGNED_TYPES, "", .compute = absolute},
    {"add", "dss", WORD_TYPES, "cc", .run = run_with_carry},
    {"addc", "dss", WORD_TYPES, "cc", .run = run_with_carry, .variant = TAKES_CARRY},
    {"sub", "dss", WORD_TYPES, "cc", .run = run_with_carry, .variant = SUBTRACT},
    {"subc", "dss", WORD_TYPES, "cc", .run = run_with_carry, .variant = SUBTRACT | TAKES_CARRY},
    {"mad", "dsss", WORD_TYPES, "lo hi cc", .run = run_with_carry},
    {"madc", "dsss", WORD_TYPES, "lo hi cc", .run = run_with_carry, .variant = TAKES_CARRY},
    {"add", "dss", ONLY(S32), "sat", .compute = saturating},
    {"sub", "dss", ONLY(S32), "sat", .compute = saturating, .variant = SUBTRACT},
    {"add", "dss", PAIR_TYPES, "", .compute = each_element},
    {"min", "dss", PAIR_TYPES | ONLY(S32), "relu", .compute = each_element, .variant = MINIMUM},
    {"max", "dss", PAIR_TYPES | ONLY(S32), "relu", .compute = each_element, .variant = MAXIMUM},
    {"sad", "dsss", INTEGER_TYPES, "", .compute = add_difference},
    {"mul24", "dss", INT32_TYPES, "lo hi", .compute = multiply_24},
    {"mad24", "dsss", INT32_TYPES, "lo hi", .compute = multiply_24},
    {"dp4a", "dsss", INT32_TYPES, "", .compute = dot_product, .variant = 4},
    {"dp2a", "dsss", INT32_TYPES, "lo hi", .compute = dot_product, .variant = 2},
    {0},
};
