// Devices, contexts, and each thread's stack of contexts.
#include <stdio.h>

#include "tests/sim/driver.h"

enum {
    MAX_STACK = 64
};

// A destroyed context may still be current in some thread, so its struct is never freed.
static context primaries[MAX_DEVICES];
static LIST(context *) created;
static uint64_t next_id = 1;

static _Thread_local context *stack[MAX_STACK];
static _Thread_local int depth;

context *context_current(void)
{
    return depth ? stack[depth - 1] : NULL;
}

static bool is_device(int device)
{
    return device >= 0 && device < driver.device_count;
}

static bool is_context(const context *handle)
{
    for (int i = 0; i < created.count; i++) {
        if (created.at[i] == handle) {
            return handle->is_alive;
        }
    }
    return handle == &primaries[0] || handle == &primaries[1];
}

long contexts_created_and_alive(void)
{
    long count = 0;
    for (int i = 0; i < created.count; i++) {
        count += created.at[i]->is_alive;
    }
    return count;
}

CUresult cuInit(unsigned flags)
{
    DRIVER_CALL(NEEDS_NOTHING);
    if (flags || driver.is_misconfigured) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (driver.is_forked) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    if (!driver.is_initialised && driver.device_count > 0) {
        driver_watch_process();
    }
    driver.is_initialised = driver.device_count > 0;
    return driver.is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult give_int(int *result, int value)
{
    if (!result) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *result = value;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    DRIVER_CALL(NEEDS_NOTHING);
    return give_int(version, driver.driver_version);
}

CUresult cuDeviceGetCount(int *count)
{
    DRIVER_CALL(NEEDS_INIT);
    return give_int(count, driver.device_count);
}

CUresult cuDeviceGet(int *device, int ordinal)
{
    DRIVER_CALL(NEEDS_INIT);
    return is_device(ordinal) ? give_int(device, ordinal) : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int size, int device)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!is_device(device) || !name || size <= 0) {
        return is_device(device) ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_DEVICE;
    }
    (void)snprintf(name, (size_t)size, "PTX simulator (%s)", driver.arch->name);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!is_device(device) || !bytes) {
        return bytes ? CUDA_ERROR_INVALID_DEVICE : CUDA_ERROR_INVALID_VALUE;
    }
    *bytes = DEVICE_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, int device)
{
    DRIVER_CALL(NEEDS_INIT);
    const architecture *arch = driver.arch;
    const int known[][2] = {
        {1, MAX_THREADS},                        // threads in a block
        {2, MAX_THREADS},                        // a block's x
        {3, MAX_THREADS},                        // y
        {4, 64},                                 // z
        {5, INT32_MAX},                          // a grid's x
        {6, 65535},                              // y
        {7, 65535},                              // z
        {8, 48 * 1024},                          // shared memory without opting in
        {10, LANES},                             // warp size
        {12, SM_REGISTERS},                      // registers of a block
        {13, 100},                               // clock in kHz; slow, as the simulator is
        {16, driver.device_sms},                 // multiprocessors
        {19, 1},                                 // can map host memory
        {36, 1000},                              // memory clock in kHz
        {37, 512},                               // memory bus in bits
        {38, 1 << 20},                           // L2 cache; small, so that flushing it is quick
        {39, arch->sm_threads},                  // threads in an SM
        {41, 1},                                 // unified addressing
        {75, arch->capability / 10},             // major
        {76, arch->capability % 10},             // minor
        {81, arch->block_shared + SHARED_START}, // shared memory of an SM
        {82, SM_REGISTERS},                      // registers of an SM
        {97, arch->block_shared},                // shared memory after opting in
        {106, arch->sm_blocks},                  // blocks in an SM
        {111, SHARED_START},                     // reserved shared memory
        {120, arch->capability >= 90},           // clusters
    };
    for (int i = 0; is_device(device) && i < COUNT_OF(known); i++) {
        if (known[i][0] == attribute) {
            return give_int(value, known[i][1]);
        }
    }
    return is_device(device) ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_DEVICE;
}

static void end_context(context *ended)
{
    objects_destroy_owned(ended);
    heap_free_owned(ended);
    ended->is_alive = false;
}

CUresult cuDevicePrimaryCtxRetain(context **handle, int device)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!is_device(device) || !handle) {
        return handle ? CUDA_ERROR_INVALID_DEVICE : CUDA_ERROR_INVALID_VALUE;
    }
    context *primary = &primaries[device];
    if (!primary->is_alive) {
        *primary = (context){next_id++, device, primary->retained, true, true};
    }
    primary->retained++;
    *handle = primary;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(int device)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!is_device(device) || !primaries[device].retained) {
        return is_device(device) ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_INVALID_DEVICE;
    }
    if (--primaries[device].retained == 0) {
        end_context(&primaries[device]);
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(int device)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!is_device(device)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    end_context(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!is_device(device) || !flags) {
        return flags ? CUDA_ERROR_INVALID_DEVICE : CUDA_ERROR_INVALID_VALUE;
    }
    *flags = 0;
    return give_int(active, primaries[device].is_alive);
}

static CUresult push(context *pushed)
{
    if (depth == MAX_STACK) {
        report_error("a thread has pushed %d contexts and popped none", MAX_STACK);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    stack[depth++] = pushed;
    return CUDA_SUCCESS;
}

// A new context gets the handle of a destroyed one, as it may from NVIDIA's driver.
static context *reuse_or_allocate(void)
{
    for (int i = 0; i < created.count; i++) {
        if (!created.at[i]->is_alive) {
            return created.at[i];
        }
    }
    context *made = allocate_zeroed(sizeof *made);
    *LIST_ADD(created) = made;
    return made;
}

CUresult cuCtxCreate_v2(context **handle, unsigned flags, int device)
{
    DRIVER_CALL(NEEDS_INIT);
    (void)flags;
    if (!is_device(device) || !handle) {
        return handle ? CUDA_ERROR_INVALID_DEVICE : CUDA_ERROR_INVALID_VALUE;
    }
    context *made = reuse_or_allocate();
    *made = (context){.id = next_id++, .device = device, .is_alive = true};
    *handle = made;
    return push(made);
}

CUresult cuCtxCreate_v4(context **handle, const void *options, unsigned flags, int device)
{
    return options ? CUDA_ERROR_NOT_SUPPORTED : cuCtxCreate_v2(handle, flags, device);
}

CUresult cuCtxDestroy_v2(context *handle)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!is_context(handle) || handle->is_primary) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    end_context(handle);
    depth -= context_current() == handle;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(context *handle)
{
    DRIVER_CALL(NEEDS_INIT);
    return is_context(handle) ? push(handle) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxPopCurrent_v2(context **handle)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!depth) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    depth--;
    if (handle) {
        *handle = stack[depth];
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(context *handle)
{
    DRIVER_CALL(NEEDS_INIT);
    if (handle && !is_context(handle)) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    depth -= depth > 0;
    return handle ? push(handle) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(context **handle)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!handle) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *handle = context_current();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(int *device)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return give_int(device, context_current()->device);
}

CUresult cuCtxGetId(context *handle, unsigned long long *id)
{
    DRIVER_CALL(handle ? NEEDS_INIT : NEEDS_CONTEXT);
    handle = handle ? handle : context_current();
    if (!is_context(handle) || !handle->is_alive || !id) {
        return id ? CUDA_ERROR_CONTEXT_IS_DESTROYED : CUDA_ERROR_INVALID_VALUE;
    }
    *id = handle->id;
    return CUDA_SUCCESS;
}

// Only the count of SMs, which is at byte 96.
CUresult cuCtxGetDevResource(context *handle, int resource[36], int kind)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!is_context(handle) || !resource || kind != 1) {
        return is_context(handle) ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_CONTEXT;
    }
    resource[0] = kind;
    return give_int(&resource[24], driver.context_sms);
}

CUresult cuCtxSynchronize(void)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return capture_check_context();
}
