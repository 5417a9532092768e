#include "tests/sim/number.h"

#include <math.h>

const type_info types[TYPE_COUNT] = {
    [TYPE_NONE] = {"", 64, TYPE_NONE, false, 0, 0},
    [PRED] = {"pred", 1, PRED, false, 0, 0},
    [B8] = {"b8", 8, B8, false, 0, 0},
    [B16] = {"b16", 16, B16, false, 0, 0},
    [B32] = {"b32", 32, B32, false, 0, 0},
    [B64] = {"b64", 64, B64, false, 0, 0},
    [U8] = {"u8", 8, U8, false, 0, 0},
    [U16] = {"u16", 16, U16, false, 0, 0},
    [U32] = {"u32", 32, U32, false, 0, 0},
    [U64] = {"u64", 64, U64, false, 0, 0},
    [S8] = {"s8", 8, S8, true, 0, 0},
    [S16] = {"s16", 16, S16, true, 0, 0},
    [S32] = {"s32", 32, S32, true, 0, 0},
    [S64] = {"s64", 64, S64, true, 0, 0},
    [U16X2] = {"u16x2", 32, U16, false, 0, 0},
    [S16X2] = {"s16x2", 32, S16, false, 0, 0},
    [F16] = {"f16", 16, F16, false, 5, 10},
    [BF16] = {"bf16", 16, BF16, false, 8, 7},
    [F16X2] = {"f16x2", 32, F16, false, 0, 0},
    [BF16X2] = {"bf16x2", 32, BF16, false, 0, 0},
    [TF32] = {"tf32", 32, TF32, false, 8, 10},
    [F32] = {"f32", 32, F32, false, 8, 23},
    [F64] = {"f64", 64, F64, false, 11, 52},
    [E4M3] = {"e4m3", 8, E4M3, false, 4, 3},
    [E5M2] = {"e5m2", 8, E5M2, false, 5, 2},
    [E4M3X2] = {"e4m3x2", 16, E4M3, false, 0, 0},
    [E5M2X2] = {"e5m2x2", 16, E5M2, false, 0, 0},
};

enum {
    TF32_PADDING = 13
};

static int exponent_bias(ptx_type type)
{
    return (1 << (types[type].exponent_bits - 1)) - 1;
}

// The first encoding past the finite ones: infinity, or NaN for e4m3, which has no infinity.
static uint64_t first_special(ptx_type type)
{
    return type == E4M3 ? 0x7f : low_bits(types[type].exponent_bits) << types[type].fraction_bits;
}

static double small_float_value(ptx_type type, uint64_t bits)
{
    int fraction_bits = types[type].fraction_bits;
    uint64_t magnitude = bits & low_bits(types[type].bits - 1);
    double sign = bits >> (types[type].bits - 1) & 1 ? -1.0 : 1.0;
    if (magnitude >= first_special(type)) {
        return type != E4M3 && magnitude == first_special(type) ? sign * INFINITY : NAN;
    }
    int exponent = (int)(magnitude >> fraction_bits);
    uint64_t significand = magnitude & low_bits(fraction_bits);
    if (exponent) {
        significand |= UINT64_C(1) << fraction_bits;
    } else {
        exponent = 1;
    }
    double unit = as_f64((uint64_t)(1023 + exponent - exponent_bias(type) - fraction_bits) << 52);
    return sign * (double)(int64_t)significand * unit;
}

double float_value(ptx_type type, uint64_t bits)
{
    switch (type) {
    case F64:
        return as_f64(bits);
    case F32:
        return as_f32(bits);
    case TF32:
        return as_f32(bits & ~low_bits(TF32_PADDING));
    case BF16:
        return as_f32(bits << 16);
    default:
        return small_float_value(type, bits);
    }
}

// `rest` is the discarded part, as a fraction of 2^64.
static bool rounds_up(rounding mode, bool negative, uint64_t kept, uint64_t rest)
{
    const uint64_t half = UINT64_C(1) << 63;
    switch (mode) {
    case ROUND_NEAREST:
        return rest > half || (rest == half && (kept & 1));
    case ROUND_AWAY:
        return rest >= half;
    case ROUND_DOWN:
        return rest && negative;
    case ROUND_UP:
        return rest && !negative;
    default:
        return false;
    }
}

// Encodes the magnitude significand * 2^scale. The result may lie past the finite encodings.
static uint64_t encode(ptx_type type, bool negative, uint64_t significand, int scale, rounding mode)
{
    if (!significand) {
        return 0;
    }
    int leading = __builtin_clzll(significand);
    significand <<= leading;
    int exponent = scale + 63 - leading + exponent_bias(type);
    int dropped = 63 - types[type].fraction_bits;
    if (exponent < 1) {
        dropped += 1 - exponent;
        exponent = 1;
    }
    uint64_t kept = dropped < 64 ? significand >> dropped : 0;
    uint64_t rest = dropped <= 64 ? significand << (64 - dropped) : 1;
    kept += rounds_up(mode, negative, kept, rest);
    // The hidden bit, and any carry out of the fraction, add to the exponent.
    return ((uint64_t)(exponent - 1) << types[type].fraction_bits) + kept;
}

static uint64_t with_sign(ptx_type type, bool negative, uint64_t magnitude)
{
    return (uint64_t)negative << (types[type].bits - 1) | magnitude
                                                              << (type == TF32 ? TF32_PADDING : 0);
}

static uint64_t limit_range(ptx_type type, bool negative, uint64_t magnitude, rounding mode)
{
    if (magnitude < first_special(type)) {
        return magnitude;
    }
    return first_special(type) - (rounds_up(mode, negative, 0, UINT64_MAX) ? 0 : 1);
}

uint64_t float_bits(ptx_type type, double value, rounding mode, bool finite)
{
    if (type == F64) {
        return f64_bits(value);
    }
    if (type == F32 && mode == ROUND_NEAREST && !finite) {
        return f32_bits((float)value);
    }
    if (isnan(value)) {
        return low_bits(types[type].bits - 1) & ~low_bits(type == TF32 ? TF32_PADDING : 0);
    }
    uint64_t bits = f64_bits(value);
    bool negative = bits >> 63;
    if (isinf(value)) {
        return with_sign(type, negative, first_special(type) - finite);
    }
    int exponent = (int)(bits >> 52 & 0x7ff);
    uint64_t significand = (bits & low_bits(52)) | (uint64_t)(exponent != 0) << 52;
    uint64_t magnitude = encode(type, negative, significand, exponent + !exponent - 1075, mode);
    return with_sign(type, negative,
                     limit_range(type, negative, magnitude, finite ? ROUND_ZERO : mode));
}

uint64_t float_bits_of_integer(ptx_type type, bool negative, uint64_t magnitude, rounding mode)
{
    uint64_t encoded = encode(type, negative, magnitude, 0, mode);
    return with_sign(type, negative, limit_range(type, negative, encoded, mode));
}

uint64_t float_flush(ptx_type type, uint64_t bits)
{
    uint64_t magnitude_mask = low_bits(types[type].bits - 1);
    bool subnormal = (bits & magnitude_mask) >> types[type].fraction_bits == 0;
    return subnormal ? bits & ~magnitude_mask : bits;
}

double float_extreme(double a, double b, bool greatest, bool keep_nan)
{
    if (isnan(a) || isnan(b)) {
        return isnan(a) == keep_nan ? a : b;
    }
    bool a_is_less = a < b || (a == b && signbit(a));
    return a_is_less == greatest ? b : a;
}
