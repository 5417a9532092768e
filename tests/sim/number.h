// PTX's types, and exact conversions between their bits and the host's doubles.
#ifndef SIM_NUMBER_H
#define SIM_NUMBER_H

#include <string.h>

#include "tests/sim/support.h"

#pragma GCC visibility push(hidden)

typedef enum {
    TYPE_NONE,
    PRED,
    B8,
    B16,
    B32,
    B64,
    U8,
    U16,
    U32,
    U64,
    S8,
    S16,
    S32,
    S64,
    U16X2,
    S16X2,
    F16,
    BF16,
    F16X2,
    BF16X2,
    TF32,
    F32,
    F64,
    E4M3,
    E5M2,
    E4M3X2,
    E5M2X2,
    TYPE_COUNT,
} ptx_type;

typedef struct {
    const char *name;
    int bits;         // of the whole value, which may be a packed pair
    ptx_type element; // the type itself, unless it is a pair
    bool is_signed;
    int exponent_bits, fraction_bits; // 0 for integers and pairs
} type_info;

extern const type_info types[TYPE_COUNT];

typedef enum {
    ROUND_NEAREST,
    ROUND_ZERO,
    ROUND_DOWN,
    ROUND_UP,
    ROUND_AWAY, // to nearest, ties away from zero
} rounding;

// Exact for every floating type. tf32 ignores its 13 low bits.
double float_value(ptx_type type, uint64_t bits);

// One rounding. With `finite`, what would overflow becomes the largest number. NaN is canonical.
uint64_t float_bits(ptx_type type, double value, rounding mode, bool finite);
uint64_t float_bits_of_integer(ptx_type type, bool negative, uint64_t magnitude, rounding mode);

// Replaces a subnormal by a zero of its sign.
uint64_t float_flush(ptx_type type, uint64_t bits);

// Minimum or maximum with -0 below +0. A NaN operand is ignored, unless `keep_nan`.
double float_extreme(double a, double b, bool greatest, bool keep_nan);

static inline bool type_is_float(ptx_type type)
{
    return type >= F16;
}

static inline unsigned type_bytes(ptx_type type)
{
    return (unsigned)types[type].bits / 8;
}

// The bits of a register above its type are unspecified, so integers are extended when read.
static inline uint64_t integer_value(ptx_type type, uint64_t bits)
{
    int spare = 64 - types[type].bits;
    return types[type].is_signed ? (uint64_t)((int64_t)(bits << spare) >> spare)
                                 : bits << spare >> spare;
}

static inline float as_f32(uint64_t bits)
{
    uint32_t word = (uint32_t)bits;
    float value;
    memcpy(&value, &word, sizeof value);
    return value;
}

static inline double as_f64(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Every f32 operation gives the one canonical NaN.
static inline uint32_t f32_bits(float value)
{
    uint32_t word;
    memcpy(&word, &value, sizeof word);
    return (word & 0x7fffffffU) > 0x7f800000U ? 0x7fffffffU : word;
}

static inline uint64_t f64_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

#pragma GCC visibility pop

#endif
