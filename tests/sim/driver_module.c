// Modules, their kernels, and what those need of a device.
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/driver.h"

enum {
    ERROR_LOG = 5,
    ERROR_LOG_SIZE = 6,
    DEFAULT_SHARED = 48 * 1024
};

typedef enum {
    MAX_THREADS_PER_BLOCK = 0,
    SHARED_SIZE_BYTES = 1,
    CONST_SIZE_BYTES = 2,
    LOCAL_SIZE_BYTES = 3,
    NUM_REGS = 4,
    PTX_VERSION = 5,
    BINARY_VERSION = 6,
    MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
    PREFERRED_SHARED_MEMORY_CARVEOUT = 9,
    NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14,
} function_attribute;

// The latest PTX version that each driver knows.
static int latest_ptx_version(void)
{
    int major = driver.driver_version / 1000;
    int minor = driver.driver_version % 1000 / 10;
    if (major == 12 && minor >= 6) {
        return 80 + minor - 1;
    }
    return (major - 4) * 10 + minor;
}

static bool can_run(const ptx_module *ptx, int capability)
{
    switch (ptx->suffix[0]) {
    case 'a':
        return ptx->target == capability;
    case 'f':
        return ptx->target <= capability && ptx->target / 10 == capability / 10;
    default:
        return ptx->target <= capability;
    }
}

static CUresult check_module(const ptx_module *ptx, char message[MESSAGE_BYTES])
{
    if (ptx->version > latest_ptx_version()) {
        (void)snprintf(message, MESSAGE_BYTES, "PTX version %d.%d is later than the driver's",
                       ptx->version / 10, ptx->version % 10);
        return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    }
    if (!can_run(ptx, driver.arch->capability)) {
        (void)snprintf(message, MESSAGE_BYTES, "PTX for sm_%d%s cannot run on %s", ptx->target,
                       ptx->suffix, driver.arch->name);
        return CUDA_ERROR_INVALID_PTX;
    }
    return CUDA_SUCCESS;
}

static void write_log(unsigned count, const int *options, void **values, const char *message)
{
    char *log = NULL;
    void **size = NULL;
    for (unsigned i = 0; i < count; i++) {
        log = options[i] == ERROR_LOG ? values[i] : log;
        size = options[i] == ERROR_LOG_SIZE ? &values[i] : size;
    }
    if (log && size && (unsigned)(uintptr_t)*size) {
        (void)snprintf(log, (unsigned)(uintptr_t)*size, "%s", message);
        *size = (void *)(uintptr_t)strlen(log);
    }
}

static void finish_module(void *object)
{
    loaded_module *module = object;
    ptx_free(module->ptx);
    free(module->kernels);
}

static loaded_module *adopt(ptx_module *ptx)
{
    loaded_module *module =
        object_create(OBJECT_MODULE, sizeof *module, context_current(), finish_module);
    module->ptx = ptx;
    module->kernels = allocate_zeroed((size_t)ptx->functions.count * sizeof *module->kernels);
    for (int i = 0; i < ptx->functions.count; i++) {
        const ptx_function *code = ptx->functions.at[i];
        module->kernels[i] =
            (loaded_kernel){code, module, DEFAULT_SHARED - (int)code->static_shared, -1, false};
    }
    return module;
}

CUresult cuModuleLoadDataEx(loaded_module **handle, const void *image, unsigned count, int *options,
                            void **values)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!handle || !image || (count && (!options || !values))) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    char message[MESSAGE_BYTES];
    ptx_module *ptx = ptx_load(image, context_current(), context_current()->device, message);
    CUresult status = ptx ? check_module(ptx, message) : CUDA_ERROR_INVALID_PTX;
    write_log(count, options, values, message);
    if (status == CUDA_SUCCESS) {
        *handle = adopt(ptx);
        return CUDA_SUCCESS;
    }
    if (ptx) {
        ptx_free(ptx);
    }
    report_error("%s", message);
    return status;
}

CUresult cuModuleLoadData(loaded_module **handle, const void *image)
{
    return cuModuleLoadDataEx(handle, image, 0, NULL, NULL);
}

CUresult cuModuleUnload(loaded_module *module)
{
    DRIVER_CALL(NEEDS_INIT);
    return object_destroy(module, OBJECT_MODULE);
}

CUresult cuModuleGetFunction(loaded_kernel **handle, loaded_module *module, const char *name)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!handle || !name || !object_exists(module, OBJECT_MODULE)) {
        return handle && name ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
    }
    for (int i = 0; i < module->ptx->functions.count; i++) {
        const ptx_function *code = module->kernels[i].code;
        if (code->is_kernel && code->is_defined && span_is(code->name, name)) {
            *handle = &module->kernels[i];
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleGetGlobal_v2(uint64_t *pointer, size_t *size, loaded_module *module,
                              const char *name)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!name || !object_exists(module, OBJECT_MODULE)) {
        return name ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
    }
    for (int i = 0; i < module->ptx->globals.count; i++) {
        const global_variable *variable = &module->ptx->globals.at[i];
        if (span_is(variable->name, name)) {
            *(pointer ? pointer : &(uint64_t){0}) = variable->address;
            *(size ? size : &(size_t){0}) = variable->size;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

bool kernel_exists(const loaded_kernel *kernel)
{
    int position = 0;
    for (const loaded_module *module; (module = object_next(OBJECT_MODULE, &position));) {
        uintptr_t offset = (uintptr_t)kernel - (uintptr_t)module->kernels;
        if (offset < (size_t)module->ptx->functions.count * sizeof *kernel) {
            return offset % sizeof *kernel == 0 && kernel->code->is_kernel;
        }
    }
    return false;
}

// Only ptxas knows the real count. This one lets the kernel's largest block run.
static uint32_t registers_per_thread(const ptx_function *kernel)
{
    return kernel->max_registers ? kernel->max_registers : 32;
}

uint32_t kernel_max_threads(const ptx_function *kernel)
{
    uint64_t declared = volume(kernel->required_threads) + volume(kernel->max_threads);
    uint32_t registers = (uint32_t)round_up(registers_per_thread(kernel), 8);
    uint32_t limit = SM_REGISTERS / registers / LANES * LANES;
    limit = limit < MAX_THREADS ? limit : MAX_THREADS;
    return declared && declared < limit ? (uint32_t)declared : limit;
}

int kernel_blocks_per_sm(const ptx_function *kernel, uint32_t threads, size_t dynamic_shared)
{
    uint64_t rounded = round_up(threads, LANES);
    uint64_t limits[] = {
        (uint64_t)driver.arch->sm_threads / rounded,
        SM_REGISTERS / (rounded * round_up(registers_per_thread(kernel), 8)),
        (uint64_t)(driver.arch->block_shared + SHARED_START) /
            (kernel->dynamic_start + dynamic_shared),
    };
    uint64_t blocks = (uint64_t)driver.arch->sm_blocks;
    for (int i = 0; i < COUNT_OF(limits); i++) {
        blocks = limits[i] < blocks ? limits[i] : blocks;
    }
    return (int)blocks;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, loaded_kernel *kernel,
                                                     int threads, size_t dynamic_shared)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!kernel_exists(kernel) || threads <= 0) {
        return threads > 0 ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
    }
    bool fits = dynamic_shared <= (size_t)kernel->max_dynamic_shared;
    return give_int(
        blocks, fits ? kernel_blocks_per_sm(kernel->code, (uint32_t)threads, dynamic_shared) : 0);
}

CUresult cuFuncGetAttribute(int *value, function_attribute attribute, loaded_kernel *kernel)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!kernel_exists(kernel)) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    switch (attribute) {
    case MAX_THREADS_PER_BLOCK:
        return give_int(value, (int)kernel_max_threads(kernel->code));
    case SHARED_SIZE_BYTES:
        return give_int(value, (int)kernel->code->static_shared);
    case CONST_SIZE_BYTES:
    case LOCAL_SIZE_BYTES:
        return give_int(value, 0);
    case NUM_REGS:
        return give_int(value, (int)registers_per_thread(kernel->code));
    case PTX_VERSION:
        return give_int(value, kernel->module->ptx->target);
    case BINARY_VERSION:
        return give_int(value, driver.arch->capability);
    case MAX_DYNAMIC_SHARED_SIZE_BYTES:
        return give_int(value, kernel->max_dynamic_shared);
    case PREFERRED_SHARED_MEMORY_CARVEOUT:
        return give_int(value, kernel->carveout);
    case NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
        return give_int(value, kernel->allows_large_clusters);
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuFuncSetAttribute(loaded_kernel *kernel, function_attribute attribute, int value)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!kernel_exists(kernel)) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    int room = driver.arch->block_shared - (int)kernel->code->static_shared;
    if (attribute == MAX_DYNAMIC_SHARED_SIZE_BYTES && value >= 0 && value <= room) {
        kernel->max_dynamic_shared = value;
    } else if (attribute == PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 && value <= 100) {
        kernel->carveout = value;
    } else if (attribute == NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
        kernel->allows_large_clusters = value;
    } else {
        return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}
