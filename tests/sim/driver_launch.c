// Checks a launch against the driver's documented limits, and packs its parameters.
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/driver.h"

enum {
    CLUSTER_DIMENSION = 4,
    PROGRAMMATIC_SERIALIZATION = 6,
    PRIORITY = 8
};
enum {
    BUFFER_POINTER = 1,
    BUFFER_SIZE = 2
};

typedef struct {
    int id;
    _Alignas(8) uint32_t value[16];
} launch_attribute;

typedef struct {
    uint32_t grid[3], block[3];
    uint32_t dynamic_shared;
    stream *queue;
    const launch_attribute *attributes;
    unsigned attribute_count;
} launch_config;

static CUresult refuse(CUresult status, const char *reason)
{
    report_error("launch refused: %s", reason);
    return status;
}

static CUresult check_block(const loaded_kernel *kernel, const launch_config *config)
{
    const uint32_t *block = config->block;
    const uint32_t *required = kernel->code->required_threads;
    if (!volume(block) || block[0] > MAX_THREADS || block[1] > MAX_THREADS || block[2] > 64 ||
        volume(block) > MAX_THREADS) {
        return refuse(CUDA_ERROR_INVALID_VALUE, "a block has 1 to 1024 threads");
    }
    if (required[0] && memcmp(required, block, sizeof config->block) != 0) {
        return refuse(CUDA_ERROR_INVALID_VALUE, "the block is not that of .reqntid");
    }
    if (volume(block) > kernel_max_threads(kernel->code)) {
        return refuse(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "the block exceeds .maxntid or .maxnreg");
    }
    if (config->dynamic_shared > (uint32_t)kernel->max_dynamic_shared) {
        return refuse(CUDA_ERROR_INVALID_VALUE,
                      "the kernel has not opted in to so much shared memory");
    }
    return CUDA_SUCCESS;
}

static CUresult choose_cluster(const loaded_kernel *kernel, const launch_config *config,
                               uint32_t cluster[3])
{
    static const uint32_t single[3] = {1, 1, 1};
    const ptx_function *code = kernel->code;
    const uint32_t *chosen = code->required_cluster[0] ? code->required_cluster : NULL;
    for (unsigned i = 0; i < config->attribute_count; i++) {
        const launch_attribute *attribute = &config->attributes[i];
        if (attribute->id == CLUSTER_DIMENSION) {
            if (chosen && memcmp(chosen, attribute->value, sizeof single) != 0) {
                return refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, "it is not .reqnctapercluster's");
            }
            chosen = attribute->value;
        } else if (attribute->id && attribute->id != PROGRAMMATIC_SERIALIZATION &&
                   attribute->id != PRIORITY) {
            return refuse(CUDA_ERROR_NOT_SUPPORTED, "a launch attribute is not simulated");
        }
    }
    memcpy(cluster, chosen ? chosen : single, sizeof single);
    uint64_t limit = (uint64_t)driver.arch->cluster_blocks;
    limit = limit > 8 && !kernel->allows_large_clusters ? 8 : limit;
    limit = code->max_cluster && code->max_cluster < limit ? code->max_cluster : limit;
    if ((code->needs_cluster && !chosen) || !volume(cluster) || volume(cluster) > limit) {
        return refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, "the cluster is missing or too large");
    }
    return CUDA_SUCCESS;
}

static CUresult check_grid(const launch_request *request)
{
    for (int axis = 0; axis < 3; axis++) {
        if (!request->grid[axis] || request->grid[axis] > (axis ? 65535 : INT32_MAX)) {
            return refuse(CUDA_ERROR_INVALID_VALUE, "an extent of the grid is out of range");
        }
        if (request->grid[axis] % request->cluster[axis]) {
            return refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, "the cluster does not divide the grid");
        }
    }
    return CUDA_SUCCESS;
}

static CUresult describe(const loaded_kernel *kernel, const launch_config *config,
                         launch_request *request)
{
    if (!config || (config->attribute_count && !config->attributes)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (!kernel_exists(kernel) || object_owner(kernel->module) != context_current()) {
        return refuse(CUDA_ERROR_INVALID_HANDLE, "the kernel is not loaded in the current context");
    }
    CUresult status = check_block(kernel, config);
    if (status != CUDA_SUCCESS) {
        return status;
    }
    uint32_t threads = (uint32_t)volume(config->block);
    *request = (launch_request){
        .kernel = kernel->code,
        .dynamic_shared = config->dynamic_shared,
        .device = context_current()->device,
        .resident_blocks =
            SM_COUNT * kernel_blocks_per_sm(kernel->code, threads, config->dynamic_shared),
    };
    for (unsigned i = 0; i < config->attribute_count; i++) {
        const launch_attribute *attribute = &config->attributes[i];
        request->starts_early |= attribute->id == PROGRAMMATIC_SERIALIZATION && attribute->value[0];
    }
    memcpy(request->grid, config->grid, sizeof request->grid);
    memcpy(request->block, config->block, sizeof request->block);
    return choose_cluster(kernel, config, request->cluster);
}

static CUresult pack_buffer(const ptx_function *code, void **extra, uint8_t *packed)
{
    const void *buffer = NULL;
    const size_t *size = NULL;
    for (; extra[0]; extra += 2) {
        buffer = (uintptr_t)extra[0] == BUFFER_POINTER ? extra[1] : buffer;
        size = (uintptr_t)extra[0] == BUFFER_SIZE ? extra[1] : size;
    }
    if (!buffer || !size || *size < code->parameter_bytes) {
        return refuse(CUDA_ERROR_INVALID_VALUE, "the buffer of parameters is too small");
    }
    memcpy(packed, buffer, code->parameter_bytes);
    return CUDA_SUCCESS;
}

static CUresult pack_parameters(const ptx_function *code, void **values, void **extra,
                                uint8_t *packed)
{
    if (extra) {
        return values ? CUDA_ERROR_INVALID_VALUE : pack_buffer(code, extra, packed);
    }
    for (int i = 0; i < code->parameters.count; i++) {
        if (!values || !values[i]) {
            return refuse(CUDA_ERROR_INVALID_VALUE, "a parameter is missing");
        }
        memcpy(packed + code->parameters.at[i].offset, values[i], code->parameters.at[i].size);
    }
    return CUDA_SUCCESS;
}

// The message names lines of a text that the JIT may have shown to no one.
static void save_module(const ptx_module *module)
{
    const char *path = getenv("TILE_SIM_SAVE");
    FILE *file = path && *path ? fopen(path, "w") : NULL;
    if (file) {
        (void)fputs(module->text, file);
        (void)fclose(file);
    }
}

CUresult work_launch(const work *item)
{
    if (!kernel_exists(item->kernel) || item->kernel->code != item->launch.kernel) {
        return refuse(CUDA_ERROR_INVALID_HANDLE, "the kernel's module has been unloaded");
    }
    char message[MESSAGE_BYTES];
    if (volume(item->launch.cluster) > (uint64_t)driver.most_cluster) {
        return refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, "the cluster does not fit in the context");
    }
    driver.launches++;
    driver.early_launches += item->launch.starts_early;
    driver.last_blocks = (long)volume(item->launch.grid);
    CUresult status = launch_run(&item->launch, driver.options, message);
    if (status != CUDA_SUCCESS) {
        report_error("%s", message);
        save_module(item->launch.kernel->module);
    }
    return status;
}

CUresult cuLaunchKernelEx(const launch_config *config, loaded_kernel *kernel, void **values,
                          void **extra)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    work item = {.kind = WORK_LAUNCH, .kernel = kernel};
    CUresult status = describe(kernel, config, &item.launch);
    if (status != CUDA_SUCCESS || (status = check_grid(&item.launch)) != CUDA_SUCCESS) {
        return status;
    }
    item.parameter_bytes = kernel->code->parameter_bytes;
    item.launch.parameters = allocate_zeroed(item.parameter_bytes);
    status = pack_parameters(kernel->code, values, extra, item.launch.parameters);
    if (status == CUDA_SUCCESS) {
        status = stream_submit(config->queue, &item);
    }
    free(item.launch.parameters);
    return status;
}

CUresult cuLaunchKernel(loaded_kernel *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z,
                        unsigned dynamic_shared, stream *queue, void **values, void **extra)
{
    launch_config config = {
        {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, dynamic_shared, queue, NULL, 0};
    return cuLaunchKernelEx(&config, kernel, values, extra);
}

// A cluster that is larger than the device still runs, alone, unless TILE_SIM_CLUSTER forbids it.
CUresult cuOccupancyMaxActiveClusters(int *count, loaded_kernel *kernel,
                                      const launch_config *config)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    launch_request request;
    CUresult status = describe(kernel, config, &request);
    if (status != CUDA_SUCCESS) {
        return status;
    }
    if (volume(request.cluster) > (uint64_t)driver.most_cluster) {
        return give_int(count, 0);
    }
    int clusters = request.resident_blocks / (int)volume(request.cluster);
    return give_int(count, clusters ? clusters : 1);
}
