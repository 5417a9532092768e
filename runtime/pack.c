#include "runtime/pack.h"

#include "runtime/error.h"

#include <inttypes.h>

// The first driver whose graphs can hold a launch that starts early.
#define EARLY_START_DRIVER 12030
#define MAP_STRIDE_BYTES 16
#define MAP_STRIDE_LIMIT ((uint64_t)1 << 40)

// Floats and i32 keep their types, which TMA's atomic adds need.
static const unsigned map_types[DTYPE_COUNT] = {
    [TILE_BOOL] = MAP_U8, [TILE_I8] = MAP_U8,     [TILE_I16] = MAP_U16,   [TILE_I32] = MAP_I32,
    [TILE_I64] = MAP_U64, [TILE_U8] = MAP_U8,     [TILE_U16] = MAP_U16,   [TILE_U32] = MAP_U32,
    [TILE_U64] = MAP_U64, [TILE_F16] = MAP_F16,   [TILE_BF16] = MAP_BF16, [TILE_F32] = MAP_F32,
    [TILE_F64] = MAP_F64, [TILE_F8E4M3] = MAP_U8, [TILE_F8E5M2] = MAP_U8, [TILE_TF32] = MAP_F32,
};

static unsigned map_swizzle(int bytes)
{
    if (bytes < 64) {
        return bytes ? MAP_SWIZZLE_32 : MAP_SWIZZLE_NONE;
    }
    return bytes == 64 ? MAP_SWIZZLE_64 : MAP_SWIZZLE_128;
}

// An axis of extent 1 may have any stride, but a map needs a legal one.
static uint64_t stride_after(uint64_t extent, uint64_t stride)
{
    if (stride >= (MAP_STRIDE_LIMIT - MAP_STRIDE_BYTES) / extent) {
        return MAP_STRIDE_BYTES;
    }
    return ((extent * stride) + MAP_STRIDE_BYTES - 1) / MAP_STRIDE_BYTES * MAP_STRIDE_BYTES;
}

// Drivers up to CUDA 13.1 set a bit that CUTLASS clears for arrays under 128 KiB, so this does too.
static void mend_small_map(const tile_device_info *device, const tile_arg *array,
                           cuda_tensor_map *map)
{
    byte_range range = {0};
    if (device->driver_version <= 13010 && array_find_range(array, &range) &&
        range.end - range.first < (size_t)128 * 1024) {
        map->words[1] &= ~((uint64_t)1 << 21);
    }
}

static tile_status encode_map(const gpu_context *context, const tile_arg *array,
                              const tensor_map_recipe *recipe, cuda_tensor_map *map)
{
    static const uint32_t element_steps[TENSOR_MAP_MAX_RANK] = {1, 1, 1, 1, 1};
    uint64_t bytes = (uint64_t)dtype_bytes(array->type);
    uint64_t extents[TENSOR_MAP_MAX_RANK];
    uint64_t strides[TENSOR_MAP_MAX_RANK] = {bytes};
    uint32_t box[TENSOR_MAP_MAX_RANK];
    for (int dimension = 0; dimension < recipe->rank; dimension++) {
        int axis = recipe->axes[dimension];
        extents[dimension] = (uint64_t)array->shape[axis];
        box[dimension] = (uint32_t)recipe->box[dimension];
        if (dimension > 0) {
            strides[dimension] = array->shape[axis] > 1
                                     ? (uint64_t)array->strides[axis] * bytes
                                     : stride_after(extents[dimension - 1], strides[dimension - 1]);
        }
    }
    unsigned type = recipe->rounds ? MAP_TF32 : map_types[array->type];
    TRY(CUDA_CALL(context->driver, cuTensorMapEncodeTiled, map, type, (uint32_t)recipe->rank,
                  array->value.data, extents, strides + 1, box, element_steps, MAP_NOT_INTERLEAVED,
                  map_swizzle(recipe->swizzle_bytes), MAP_PROMOTE_128, MAP_PAD_ZERO));
    mend_small_map(context->device, array, map);
    return TILE_OK;
}

// The views that an entry takes after its parameters.
typedef struct {
    tile_arg items[MAX_VIEWS];
    int count;
} view_list;

static void lay_out_views(const binding *bound, const derivation *derived, view_list *views)
{
    scalar_bits values[MAX_DERIVED_STEPS];
    views->count = derived->view_count;
    derivation_evaluate(derived, bound_numbers(bound), values);
    for (int i = 0; i < views->count; i++) {
        const view_recipe *recipe = &derived->views[i];
        tile_arg *view = &views->items[i];
        *view = *bound->args[recipe->parent];
        view->flags = 0;
        view->value.data = (void *)((uintptr_t)view->value.data +
                                    (values[recipe->offset] * (size_t)dtype_bytes(view->type)));
        view->rank = recipe->rank;
        for (int axis = 0; axis < recipe->rank; axis++) {
            view->shape[axis] = (int64_t)values[recipe->extents[axis]];
            view->strides[axis] = (int64_t)values[recipe->strides[axis]];
        }
    }
}

static int pack_array(const tile_arg *array, uint64_t *words)
{
    words[0] = (uintptr_t)array->value.data;
    for (int axis = 0; axis < array->rank; axis++) {
        // A stride that the facts ignored must not misalign even an address that is masked.
        words[1 + axis] = array->shape[axis] > 1 ? (uint64_t)array->strides[axis] : 0;
    }
    return 1 + array->rank;
}

static int pack_words(const binding *bound, const view_list *views, const loaded_variant *loaded,
                      uint64_t *words)
{
    const kernel_signature *signature = bound->signature;
    int count = 0;
    size_t table_offset = 0;
    for (int i = 0; i < signature->param_count; i++) {
        if (signature->params[i].kind == PARAM_SCALAR) {
            words[count++] = bound->scalars[i];
        } else if (signature->params[i].is_list) {
            words[count++] = table_offset;
            table_offset += list_table_bytes_of(&signature->params[i], bound->args[i]);
        } else {
            count += pack_array(bound->args[i], &words[count]);
        }
    }
    // A view keeps even an unused stride, which the code may take for an equal stride or extent.
    for (int i = 0; i < views->count; i++) {
        words[count++] = (uintptr_t)views->items[i].value.data;
        for (int axis = 0; axis < views->items[i].rank; axis++) {
            words[count++] = (uint64_t)views->items[i].strides[axis];
        }
    }
    for (int i = 0; i < signature->extent_count; i++) {
        words[count++] = (uint64_t)bound->extents[i];
    }
    for (int i = 0; i < views->count; i++) {
        for (int axis = 0; axis < views->items[i].rank; axis++) {
            words[count++] = (uint64_t)views->items[i].shape[axis];
        }
    }
    for (int axis = 0; axis < 3; axis++) {
        words[count++] = (uint64_t)bound->grid[axis];
    }
    if (loaded->asserts) {
        words[count++] = loaded->assert_address;
    }
    return count;
}

tile_status pack_launch(const binding *bound, const kernel_variant *variant,
                        const loaded_variant *loaded, packed_launch *packed)
{
    const kernel_entry *entry = variant->entry;
    int64_t clusters = bound->block_count;
    if (entry->packed > 1) {
        clusters = (uint32_t)(clusters + entry->packed - 1) / (uint32_t)entry->packed;
    }
    clusters = clusters < loaded->most_clusters ? clusters : loaded->most_clusters;
    if (clusters * entry->cluster > MAX_GRID_BLOCKS) {
        return FAIL(TILE_ERROR_SHAPE,
                    "%s: each block takes %d of the GPU's, so %" PRId64 " blocks are too many",
                    bound->signature->name, entry->cluster, clusters);
    }
    packed->function = loaded->function;
    packed->blocks = (unsigned)(clusters * entry->cluster);
    packed->threads = (unsigned)entry->threads;
    packed->shared_bytes = (unsigned)entry->shared_bytes;
    packed->starts_early =
        entry->waits && loaded->context->device->driver_version >= EARLY_START_DRIVER;

    view_list views;
    lay_out_views(bound, entry_derivation(entry), &views);
    int count = pack_words(bound, &views, loaded, packed->words);
    for (int i = 0; i < count; i++) {
        packed->parameters[i] = &packed->words[i];
    }
    if (bound->list_count) {
        TRY(list_table_write(bound, &packed->table));
        packed->table_pointer = count;
        packed->words[count] = 0;
        packed->parameters[count] = &packed->words[count];
        packed->parameters[count + 1] = packed->table.inline_words;
        count += 2;
    }
    for (int i = 0; i < entry->map_count; i++) {
        int view = entry->maps[i].param - bound->signature->param_count;
        const tile_arg *array = view < 0 ? bound->args[entry->maps[i].param] : &views.items[view];
        TRY(encode_map(loaded->context, array, &entry->maps[i], &packed->maps[i]));
        packed->parameters[count + i] = &packed->maps[i];
    }
    return TILE_OK;
}
