// cuTensorMapEncodeTiled, with the limits that cuda.h documents.
#include "tests/sim/driver.h"
#include "tests/sim/tensor_map.h"

// In the order of CUtensorMapDataType. The flushing and packed types are not simulated.
static const ptx_type element_types[] = {U8,  U16, U32, S32,  U64,       S64,
                                         F16, F32, F64, BF16, TYPE_NONE, TF32};

static CUresult refuse(const char *reason)
{
    report_error("tensor map refused: %s", reason);
    return CUDA_ERROR_INVALID_VALUE;
}

static const char *copy_axes(tensor_map *map, const uint64_t *extents, const uint64_t *strides,
                             const uint32_t *box, const uint32_t *steps)
{
    uint64_t box_bytes = type_bytes(map->type);
    for (int axis = 0; axis < map->rank; axis++) {
        if (extents[axis] < 1 || extents[axis] > UINT64_C(1) << 32) {
            return "an extent must be 1 to 2^32";
        }
        if (axis && (strides[axis - 1] % 16 || strides[axis - 1] >> 40)) {
            return "a stride must be a multiple of 16 below 2^40";
        }
        if (box[axis] < 1 || box[axis] > 256 || steps[axis] < 1 || steps[axis] > 8) {
            return "a box's extent must be 1 to 256, and an element stride 1 to 8";
        }
        if (axis) {
            map->strides[axis - 1] = strides[axis - 1];
        }
        map->extents[axis] = extents[axis];
        map->box[axis] = (uint16_t)box[axis];
        map->steps[axis] = (uint8_t)steps[axis];
        box_bytes *= (box[axis] + steps[axis] - 1) / steps[axis];
    }
    uint32_t row_bytes = box[0] * type_bytes(map->type);
    if (row_bytes % 16 || (map->swizzle && row_bytes > map->swizzle)) {
        return "a box's row must be a multiple of 16 bytes, and no wider than its swizzle";
    }
    return box_bytes > (uint64_t)driver.arch->block_shared + SHARED_START
               ? "the box is larger than shared memory"
               : NULL;
}

CUresult cuTensorMapEncodeTiled(void *encoded, unsigned type, uint32_t rank, void *base,
                                const uint64_t *extents, const uint64_t *strides,
                                const uint32_t *box, const uint32_t *steps, unsigned interleave,
                                unsigned swizzle, unsigned promotion, unsigned fill)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (driver.arch->capability < 90 || interleave || type >= (unsigned)COUNT_OF(element_types) ||
        element_types[type] == TYPE_NONE) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    if (!encoded || (uintptr_t)encoded % 64 || !base || (uintptr_t)base % 16) {
        return refuse("the map must be aligned to 64 bytes, and its tensor to 16");
    }
    if (rank < 1 || rank > MAX_RANK || !extents || (rank > 1 && !strides) || !box || !steps) {
        return refuse("the rank must be 1 to 5, with an array of each kind");
    }
    if (swizzle > 3 || promotion > 3 || fill > (unsigned)type_is_float(element_types[type])) {
        return refuse("the swizzle, promotion or fill is invalid");
    }
    tensor_map map = {
        .base = (uintptr_t)base,
        .magic = TENSOR_MAP_MAGIC,
        .rank = (uint8_t)rank,
        .type = (uint8_t)element_types[type],
        .swizzle = (uint8_t)(swizzle ? 16 << swizzle : 0),
        .fills_nan = (uint8_t)fill,
    };
    const char *problem = copy_axes(&map, extents, strides, box, steps);
    if (problem) {
        return refuse(problem);
    }
    memset(encoded, 0, TENSOR_MAP_BYTES);
    memcpy(encoded, &map, sizeof map);
    return CUDA_SUCCESS;
}
