// Opens libcuda.so.1 on first use, and learns its devices.
#include "runtime/driver.h"

#include "runtime/error.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define LIBRARY "libcuda.so.1"
#define FORK_ADVICE                                                                          \
    "CUDA was in use before this process was forked, and cannot be used in the child: fork " \
    "before the first use of the GPU, or start a new program (in Python, the 'spawn' method)"

static cuda_driver driver;
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool has_library, is_started, is_open, is_forked;

static void after_fork(void)
{
    is_forked = is_started;
    pthread_mutex_init(&opening, NULL); // a thread that the child lacks may have held it
}

bool driver_is_forked(void)
{
    return is_forked;
}

tile_status tile_internal_driver_error(const char *call, cuda_result result)
{
    const char *name = NULL;
    const char *text = NULL;
    driver.cuGetErrorName((unsigned)result, &name);
    driver.cuGetErrorString((unsigned)result, &text);
    return FAIL(result == DRIVER_OUT_OF_MEMORY ? TILE_ERROR_MEMORY : TILE_ERROR_DRIVER,
                "%s failed: %s (%s, %d)", call, text ? text : "unknown error",
                name ? name : "CUresult", result);
}

#define CUDA_SYMBOL(name, ...) {#name, offsetof(cuda_driver, name), true},
#define CUDA_OPTIONAL_SYMBOL(name, ...) {#name, offsetof(cuda_driver, name), false},
static const struct {
    const char *name;
    size_t offset;
    bool is_required;
} symbols[] = {CUDA_FUNCTIONS(CUDA_SYMBOL) CUDA_OPTIONAL_FUNCTIONS(CUDA_OPTIONAL_SYMBOL)};

static tile_status load_library(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        return FAIL(TILE_ERROR_NO_DEVICE, "no CUDA driver is installed (%s)", dlerror());
    }
    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address && symbols[i].is_required) {
            dlclose(library);
            return FAIL(TILE_ERROR_NO_DEVICE,
                        "the CUDA driver is too old: it lacks %s, and must support CUDA 12.0",
                        symbols[i].name);
        }
        memcpy((char *)&driver + symbols[i].offset, (void *)&address, sizeof address);
    }
    if (pthread_atfork(NULL, NULL, after_fork) != 0) {
        dlclose(library);
        return FAIL_MEMORY();
    }
    has_library = true;
    return TILE_OK;
}

tile_status driver_load(const cuda_driver **loaded)
{
    *loaded = &driver;
    if (has_library) {
        return TILE_OK;
    }
    pthread_mutex_lock(&opening);
    tile_status status = has_library ? TILE_OK : load_library();
    pthread_mutex_unlock(&opening);
    return status;
}

bool driver_is_started(void)
{
    int count = 0;
    return is_started || driver.cuDeviceGetCount(&count) != DRIVER_NOT_INITIALIZED;
}

tile_status driver_pick_device(const cuda_device *devices, int count, int index,
                               const tile_device_info **info)
{
    if (index < 0 || index >= count) {
        return FAIL(TILE_ERROR_NO_DEVICE, "there is no device %d: the machine has %d", index,
                    count);
    }
    *info = &devices[index].info;
    return TILE_OK;
}

static tile_status describe_device(int index, cuda_device *device)
{
    tile_device_info *info = &device->info;
    info->name = device->name;
    info->index = index;
    TRY(CUDA_CALL(&driver, cuDriverGetVersion, &info->driver_version));
    TRY(CUDA_CALL(&driver, cuDeviceGet, &device->handle, index));
    TRY(CUDA_CALL(&driver, cuDeviceGetName, device->name, sizeof device->name - 1, device->handle));
    int major = 0;
    const struct {
        unsigned attribute;
        int *value;
    } queries[] = {
        {DEVICE_MAJOR, &major},
        {DEVICE_MINOR, &info->capability},
        {DEVICE_MULTIPROCESSORS, &info->multiprocessors},
        {DEVICE_SHARED_BYTES, &info->shared_bytes},
        {DEVICE_L2_BYTES, &info->l2_bytes},
        {DEVICE_CLOCK, &info->kilohertz},
        {DEVICE_MEMORY_CLOCK, &info->memory_kilohertz},
        {DEVICE_MEMORY_BUS, &info->memory_bus_bits},
    };
    for (size_t i = 0; i < sizeof queries / sizeof *queries; i++) {
        TRY(CUDA_CALL(&driver, cuDeviceGetAttribute, queries[i].value, queries[i].attribute,
                      device->handle));
    }
    info->capability += 10 * major;
    return TILE_OK;
}

static tile_status find_devices(void)
{
    int count = 0;
    TRY(CUDA_CALL(&driver, cuDeviceGetCount, &count));
    if (count < 1) {
        return FAIL(TILE_ERROR_NO_DEVICE, "the CUDA driver finds no GPU");
    }
    cuda_device *devices = calloc((size_t)count, sizeof *devices);
    tile_status status = devices ? TILE_OK : FAIL_MEMORY();
    for (int i = 0; !status && i < count; i++) {
        status = describe_device(i, &devices[i]);
    }
    if (status) {
        free(devices);
        return status;
    }
    driver.devices = devices;
    driver.device_count = count;
    return TILE_OK;
}

static tile_status open_driver(void)
{
    is_started = true;
    cuda_result result = driver.cuInit(0);
    if (result == DRIVER_NOT_INITIALIZED) {
        // What the driver says when some other code used it in the parent.
        return FAIL(TILE_ERROR_FORKED, "cuInit failed; the likely cause is that " FORK_ADVICE);
    }
    if (result) {
        is_started = false;
        tile_internal_driver_error("cuInit", result);
        return FAIL(TILE_ERROR_NO_DEVICE, "no GPU can be used: %s", tile_last_error());
    }
    TRY(find_devices());
    is_open = true;
    return TILE_OK;
}

tile_status tile_internal_open_driver(const cuda_driver **opened)
{
    *opened = &driver;
    if (is_forked) {
        return FAIL(TILE_ERROR_FORKED, FORK_ADVICE);
    }
    if (is_open) {
        return TILE_OK;
    }
    TRY(driver_load(opened));
    pthread_mutex_lock(&opening);
    tile_status status = is_open ? TILE_OK : open_driver();
    pthread_mutex_unlock(&opening);
    return status;
}
