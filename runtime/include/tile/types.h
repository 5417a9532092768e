/* The element types of Tile arrays and scalars. */
#ifndef TILE_TYPES_H
#define TILE_TYPES_H

#define TILE_MAX_RANK 8

/* The values are stable. A bool is one byte; tf32 is an f32 whose low 13 bits are zero. */
typedef enum tile_dtype {
    TILE_BOOL = 0,
    TILE_I8 = 1,
    TILE_I16 = 2,
    TILE_I32 = 3,
    TILE_I64 = 4,
    TILE_U8 = 5,
    TILE_U16 = 6,
    TILE_U32 = 7,
    TILE_U64 = 8,
    TILE_F16 = 9,
    TILE_BF16 = 10,
    TILE_F32 = 11,
    TILE_F64 = 12,
    TILE_F8E4M3 = 13,
    TILE_F8E5M2 = 14,
    TILE_TF32 = 15
} tile_dtype;

#endif
