// What the simulator keeps in the 128 opaque bytes of a CUtensorMap.
#ifndef SIM_TENSOR_MAP_H
#define SIM_TENSOR_MAP_H

#include <stdint.h>

enum {
    TENSOR_MAP_BYTES = 128,
    TENSOR_MAP_MAGIC = 0x70616d54,
    MAX_RANK = 5
};

typedef struct {
    uint64_t base;
    uint64_t unused; // hosts clear a bit of this word to work round a fault of the real driver
    uint64_t extents[MAX_RANK];
    uint64_t strides[MAX_RANK - 1]; // in bytes, from axis 1
    uint32_t magic;
    uint16_t box[MAX_RANK];
    uint8_t steps[MAX_RANK];
    uint8_t rank, type;
    uint8_t swizzle; // its span in bytes, or 0
    uint8_t fills_nan;
} tensor_map;

_Static_assert(sizeof(tensor_map) <= TENSOR_MAP_BYTES, "a tensor map must fit a CUtensorMap");

// Where a swizzle of this span puts the byte of a shared address.
static inline uint32_t swizzled(uint32_t address, uint32_t span)
{
    return span ? address ^ (address >> 3 & (span - 16)) : address;
}

#endif
