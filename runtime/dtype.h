// The table of element types, shared by the runtime and the compiler.
#ifndef RUNTIME_DTYPE_H
#define RUNTIME_DTYPE_H

#include <stdbool.h>
#include <stdint.h>
#include <tile/types.h>

#define DTYPE_COUNT 16

typedef enum {
    DTYPE_BOOL,
    DTYPE_SIGNED,
    DTYPE_UNSIGNED,
    DTYPE_FLOAT
} dtype_kind;

typedef struct {
    const char *name;
    int bytes;
    dtype_kind kind;
    int exponent_bits, mantissa_bits;
    bool storage_only; // no arithmetic but `dot`
} dtype_info;

extern const dtype_info dtype_table[DTYPE_COUNT];

// One value of any type: its bytes in memory, zero-extended.
typedef uint64_t scalar_bits;

static inline int dtype_bytes(tile_dtype type)
{
    return dtype_table[type].bytes;
}

static inline bool dtype_is_float(tile_dtype type)
{
    return dtype_table[type].kind == DTYPE_FLOAT;
}

static inline bool dtype_is_f8(tile_dtype type)
{
    return type == TILE_F8E4M3 || type == TILE_F8E5M2;
}

static inline bool dtype_is_signed(tile_dtype type)
{
    return dtype_table[type].kind == DTYPE_SIGNED;
}

static inline bool dtype_is_integer(tile_dtype type)
{
    return dtype_is_signed(type) || dtype_table[type].kind == DTYPE_UNSIGNED;
}

// False if no type has that name.
bool dtype_from_name(const char *name, tile_dtype *type);

// The finite limits.
scalar_bits dtype_max_value(tile_dtype type);
scalar_bits dtype_min_value(tile_dtype type);

// A number that takes a type without a cast. As `scalar_cast`, but an f8e5m2 keeps an infinity.
scalar_bits scalar_hold(tile_dtype from, scalar_bits value, tile_dtype to);
// The language's `x as to`. The other four are the same, to and from f64 and i64.
scalar_bits scalar_cast(tile_dtype from, tile_dtype to, scalar_bits value);
double scalar_to_double(tile_dtype from, scalar_bits value);
scalar_bits scalar_from_double(tile_dtype to, double value);
int64_t scalar_to_int(tile_dtype from, scalar_bits value);
scalar_bits scalar_from_int(tile_dtype to, int64_t value);

#endif
