// Reading a whole warp's operand as numbers, in loops that the C compiler can vectorise.
#ifndef SIM_LANES_H
#define SIM_LANES_H

#include "tests/sim/machine.h"

// Extends each lane from the type's width to 64 bits.
static inline void read_integers(warp *w, const instruction *in, int index, ptx_type type,
                                 warp_value *restrict to)
{
    const uint64_t *from = source(w, in, index);
    uint64_t mask = low_bits(types[type].bits);
    uint64_t sign = types[type].is_signed ? mask / 2 + 1 : 0;
    for (int lane = 0; lane < LANES; lane++) {
        to->lane[lane] = ((from[lane] & mask) ^ sign) - sign;
    }
}

// XORing extended integers with this makes their signed comparison the type's own.
static inline uint64_t order_bias(ptx_type type)
{
    return types[type].is_signed ? 0 : UINT64_C(1) << 63;
}

static inline uint32_t flush_f32(uint32_t bits)
{
    return bits & 0x7f800000U ? bits : bits & 0x80000000U;
}

static inline void read_floats(warp *w, const instruction *in, int index, float *restrict to)
{
    const uint64_t *from = source(w, in, index);
    uint32_t words[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        words[lane] = (uint32_t)from[lane];
    }
    if (has(in->form, MOD_FTZ)) {
        for (int lane = 0; lane < LANES; lane++) {
            words[lane] = flush_f32(words[lane]);
        }
    }
    memcpy(to, words, sizeof words);
}

// The value of one element of an operand, after any .ftz.
static inline double operand_value(const form *f, ptx_type type, uint64_t bits)
{
    return float_value(type, has(f, MOD_FTZ) ? float_flush(type, bits) : bits);
}

// Applies .sat and .relu. They act on the rounded result, but rounding keeps order and 0 and 1.
static inline double clamp_result(const form *f, double value)
{
    if (has(f, MOD_SAT)) {
        return value > 1 ? 1 : (value > 0 ? value : 0);
    }
    return has(f, MOD_RELU) && value <= 0 ? 0 : value;
}

#endif
