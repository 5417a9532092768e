// Element types, and the casts between them. Every cast rounds once, from the exact value.
#include "runtime/dtype.h"

#include <math.h> // for its macros alone: the runtime does not link libm
#include <string.h>

const dtype_info dtype_table[DTYPE_COUNT] = {
    [TILE_BOOL] = {"bool", 1, DTYPE_BOOL, 0, 0, false},
    [TILE_I8] = {"i8", 1, DTYPE_SIGNED, 0, 0, false},
    [TILE_I16] = {"i16", 2, DTYPE_SIGNED, 0, 0, false},
    [TILE_I32] = {"i32", 4, DTYPE_SIGNED, 0, 0, false},
    [TILE_I64] = {"i64", 8, DTYPE_SIGNED, 0, 0, false},
    [TILE_U8] = {"u8", 1, DTYPE_UNSIGNED, 0, 0, false},
    [TILE_U16] = {"u16", 2, DTYPE_UNSIGNED, 0, 0, false},
    [TILE_U32] = {"u32", 4, DTYPE_UNSIGNED, 0, 0, false},
    [TILE_U64] = {"u64", 8, DTYPE_UNSIGNED, 0, 0, false},
    [TILE_F16] = {"f16", 2, DTYPE_FLOAT, 5, 10, false},
    [TILE_BF16] = {"bf16", 2, DTYPE_FLOAT, 8, 7, false},
    [TILE_F32] = {"f32", 4, DTYPE_FLOAT, 8, 23, false},
    [TILE_F64] = {"f64", 8, DTYPE_FLOAT, 11, 52, false},
    [TILE_F8E4M3] = {"f8e4m3", 1, DTYPE_FLOAT, 4, 3, true},
    [TILE_F8E5M2] = {"f8e5m2", 1, DTYPE_FLOAT, 5, 2, true},
    [TILE_TF32] = {"tf32", 4, DTYPE_FLOAT, 8, 10, true},
};

#define DOUBLE_MANTISSA_BITS 52
#define DOUBLE_BIAS 1023
#define TF32_UNUSED_BITS 13
// f8e4m3 spends no exponent on infinity: only this pattern, of either sign, is not finite.
#define F8E4M3_NAN 0x7f

bool dtype_from_name(const char *name, tile_dtype *type)
{
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (strcmp(dtype_table[i].name, name) == 0) {
            *type = (tile_dtype)i;
            return true;
        }
    }
    return false;
}

static uint64_t low_bits(int count)
{
    return count >= 64 ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

static int exponent_bias(const dtype_info *format)
{
    return (int)low_bits(format->exponent_bits - 1);
}

static uint64_t infinity_pattern(const dtype_info *format)
{
    return low_bits(format->exponent_bits) << format->mantissa_bits;
}

static uint64_t largest_pattern(tile_dtype type)
{
    return (type == TILE_F8E4M3 ? F8E4M3_NAN : infinity_pattern(&dtype_table[type])) - 1;
}

// From a pattern, which is the exponent and mantissa fields alone.
static scalar_bits pack_float(tile_dtype type, bool negative, uint64_t pattern)
{
    const dtype_info *format = &dtype_table[type];
    pattern |= (uint64_t)negative << (format->exponent_bits + format->mantissa_bits);
    return type == TILE_TF32 ? pattern << TF32_UNUSED_BITS : pattern;
}

scalar_bits dtype_max_value(tile_dtype type)
{
    if (dtype_is_float(type)) {
        return pack_float(type, false, largest_pattern(type));
    }
    return type == TILE_BOOL ? 1 : low_bits(8 * dtype_bytes(type) - dtype_is_signed(type));
}

scalar_bits dtype_min_value(tile_dtype type)
{
    if (dtype_is_float(type)) {
        return pack_float(type, true, largest_pattern(type));
    }
    return dtype_is_signed(type) ? dtype_max_value(type) + 1 : 0;
}

static uint64_t shift_right_to_even(uint64_t value, int shift)
{
    if (shift > 64) {
        return 0;
    }
    uint64_t kept = shift == 64 ? 0 : value >> shift;
    uint64_t lost = value & low_bits(shift);
    uint64_t half = (uint64_t)1 << (shift - 1);
    return kept + (lost > half || (lost == half && (kept & 1)));
}

// The float nearest to significand * 2^exponent.
static scalar_bits round_to_float(tile_dtype to, bool negative, uint64_t significand, int exponent)
{
    if (significand == 0) {
        return pack_float(to, negative, 0);
    }
    const dtype_info *format = &dtype_table[to];
    int lowest = 1 - exponent_bias(format);
    int leading = exponent + 63 - __builtin_clzll(significand);
    int binade = leading > lowest ? leading : lowest;
    int shift = binade - format->mantissa_bits - exponent;
    uint64_t rounded = shift > 0 ? shift_right_to_even(significand, shift) : significand << -shift;
    // The leading bit, and any carry from rounding, add to the exponent field.
    uint64_t pattern = ((uint64_t)(binade - lowest) << format->mantissa_bits) + rounded;
    if (pattern > largest_pattern(to)) {
        pattern = format->bytes == 1 ? largest_pattern(to) : infinity_pattern(format);
    }
    return pack_float(to, negative, pattern);
}

static scalar_bits float_from_double(tile_dtype to, double value)
{
    const dtype_info *format = &dtype_table[to];
    if (isnan(value)) {
        uint64_t quiet = (uint64_t)1 << (format->mantissa_bits - 1);
        return to == TILE_F8E4M3 ? F8E4M3_NAN
                                 : pack_float(to, false, infinity_pattern(format) | quiet);
    }
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (to == TILE_F64) {
        return bits;
    }
    if (to == TILE_F32) {
        float narrow = (float)value;
        uint32_t narrow_bits;
        memcpy(&narrow_bits, &narrow, sizeof narrow_bits);
        return narrow_bits;
    }
    // Read as normal numbers, zero and denormals still round to zero, and infinity overflows.
    int exponent = (int)((bits << 1) >> (DOUBLE_MANTISSA_BITS + 1)) - DOUBLE_BIAS;
    uint64_t leading = (uint64_t)1 << DOUBLE_MANTISSA_BITS;
    uint64_t significand = leading | (bits & (leading - 1));
    return round_to_float(to, bits >> 63, significand, exponent - DOUBLE_MANTISSA_BITS);
}

static double power_of_two(int exponent)
{
    uint64_t bits = (uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_MANTISSA_BITS;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double narrow_float_to_double(tile_dtype from, scalar_bits value)
{
    const dtype_info *format = &dtype_table[from];
    int sign_bit = 8 * format->bytes - 1;
    uint64_t pattern = value & low_bits(sign_bit);
    double magnitude;
    if (pattern > largest_pattern(from)) {
        magnitude = pattern == infinity_pattern(format) ? INFINITY : NAN;
    } else {
        int field = (int)(pattern >> format->mantissa_bits);
        uint64_t leading = (uint64_t)(field != 0) << format->mantissa_bits;
        int64_t significand = (int64_t)(leading | (pattern & low_bits(format->mantissa_bits)));
        int exponent = (field ? field : 1) - exponent_bias(format) - format->mantissa_bits;
        magnitude = (double)significand * power_of_two(exponent);
    }
    return (value >> sign_bit) & 1 ? -magnitude : magnitude;
}

double scalar_to_double(tile_dtype from, scalar_bits value)
{
    if (from == TILE_F32 || from == TILE_TF32) {
        uint32_t bits = (uint32_t)value;
        float narrow;
        memcpy(&narrow, &bits, sizeof narrow);
        return narrow;
    }
    if (from == TILE_F64) {
        double wide;
        memcpy(&wide, &value, sizeof wide);
        return wide;
    }
    if (dtype_is_float(from)) {
        return narrow_float_to_double(from, value);
    }
    return from == TILE_U64 ? (double)value : (double)scalar_to_int(from, value);
}

scalar_bits scalar_from_double(tile_dtype to, double value)
{
    if (dtype_is_float(to)) {
        return float_from_double(to, value);
    }
    if (to == TILE_BOOL) {
        return value != 0;
    }
    if (isnan(value)) {
        return 0;
    }
    double limit = power_of_two(8 * dtype_bytes(to) - dtype_is_signed(to));
    if (value >= limit) {
        return dtype_max_value(to);
    }
    if (value <= (dtype_is_signed(to) ? -limit : 0)) {
        return dtype_min_value(to);
    }
    return value < 0 ? scalar_from_int(to, (int64_t)value) : (uint64_t)value;
}

int64_t scalar_to_int(tile_dtype from, scalar_bits value)
{
    switch (dtype_table[from].kind) {
    case DTYPE_FLOAT:
        return (int64_t)scalar_from_double(TILE_I64, scalar_to_double(from, value));
    case DTYPE_BOOL:
        return value != 0;
    case DTYPE_SIGNED: {
        uint64_t sign = (uint64_t)1 << (8 * dtype_bytes(from) - 1);
        return (int64_t)((value ^ sign) - sign);
    }
    default:
        return (int64_t)value;
    }
}

scalar_bits scalar_from_int(tile_dtype to, int64_t value)
{
    if (dtype_is_float(to)) {
        return round_to_float(to, value < 0, value < 0 ? -(uint64_t)value : (uint64_t)value, 0);
    }
    return to == TILE_BOOL ? value != 0 : (uint64_t)value & low_bits(8 * dtype_bytes(to));
}

scalar_bits scalar_cast(tile_dtype from, tile_dtype to, scalar_bits value)
{
    if (from == to) {
        return value;
    }
    if (dtype_is_float(from)) {
        return scalar_from_double(to, scalar_to_double(from, value));
    }
    if (from == TILE_U64 && dtype_is_float(to)) {
        return round_to_float(to, false, value, 0);
    }
    return scalar_from_int(to, scalar_to_int(from, value));
}

scalar_bits scalar_hold(tile_dtype from, scalar_bits value, tile_dtype to)
{
    // The bits of an infinity follow those of the finite limit.
    bool was_saturated = to == TILE_F8E5M2 && from != to && isinf(scalar_to_double(from, value));
    return scalar_cast(from, to, value) + was_saturated;
}
