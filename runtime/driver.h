// The part of the CUDA Driver API that is used, declared here so that building needs no toolkit.
// tests/runtime checks it against cuda.h.
#ifndef RUNTIME_DRIVER_H
#define RUNTIME_DRIVER_H

#include <stdbool.h>
#include <stdint.h>
#include <tile/runtime.h>

typedef int cuda_result;
typedef unsigned long long cuda_pointer;
typedef struct CUctx_st *cuda_context;
typedef struct CUmod_st *cuda_module;
typedef struct CUfunc_st *cuda_function;
typedef struct CUstream_st *cuda_stream;
typedef struct CUevent_st *cuda_event;

typedef struct {
    _Alignas(128) uint64_t words[16];
} cuda_tensor_map;

typedef struct {
    unsigned id;
    _Alignas(8) unsigned value[16];
} cuda_launch_attribute;

// Of the multiprocessors' kind.
typedef struct {
    unsigned kind;
    unsigned char hidden[92];
    unsigned count;
    unsigned char rest[44];
} cuda_resource;

typedef struct {
    unsigned kind, count;
} cuda_affinity;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    cuda_stream stream;
    cuda_launch_attribute *attributes;
    unsigned attribute_count;
} cuda_launch_config;

// Our name, the name in cuda.h, and the value.
#define CUDA_CONSTANTS(X)                                                               \
    X(DRIVER_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                \
    X(DRIVER_NOT_INITIALIZED, CUDA_ERROR_NOT_INITIALIZED, 3)                            \
    X(DRIVER_INVALID_CONTEXT, CUDA_ERROR_INVALID_CONTEXT, 201)                          \
    X(DRIVER_NO_BINARY_FOR_GPU, CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                      \
    X(DRIVER_UNSUPPORTED_PTX_VERSION, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)          \
    X(DRIVER_CONTEXT_IS_DESTROYED, CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)                \
    X(DRIVER_INVALID_CLUSTER_SIZE, CUDA_ERROR_INVALID_CLUSTER_SIZE, 912)                \
    X(RESOURCE_MULTIPROCESSORS, CU_DEV_RESOURCE_TYPE_SM, 1)                             \
    X(AFFINITY_MULTIPROCESSORS, CU_EXEC_AFFINITY_TYPE_SM_COUNT, 0)                      \
    X(LAUNCH_CLUSTER, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                         \
    X(LAUNCH_EARLY, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)           \
    X(DEVICE_MULTIPROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)             \
    X(DEVICE_CLOCK, CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 13)                                 \
    X(DEVICE_MEMORY_CLOCK, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 36)                   \
    X(DEVICE_MEMORY_BUS, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 37)               \
    X(DEVICE_L2_BYTES, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38)                           \
    X(DEVICE_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                   \
    X(DEVICE_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                   \
    X(DEVICE_SHARED_BYTES, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)   \
    X(POINTER_CONTEXT, CU_POINTER_ATTRIBUTE_CONTEXT, 1)                                 \
    X(POINTER_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                         \
    X(POINTER_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)                   \
    X(POINTER_IS_MANAGED, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                           \
    X(POINTER_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                   \
    X(MEMORY_TYPE_HOST, CU_MEMORYTYPE_HOST, 1)                                          \
    X(MEMORY_TYPE_DEVICE, CU_MEMORYTYPE_DEVICE, 2)                                      \
    X(HOST_REGISTER_MAPPED, CU_MEMHOSTREGISTER_DEVICEMAP, 2)                            \
    X(JIT_ERROR_LOG, CU_JIT_ERROR_LOG_BUFFER, 5)                                        \
    X(JIT_ERROR_LOG_BYTES, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                       \
    X(JIT_LINE_INFO, CU_JIT_GENERATE_LINE_INFO, 13)                                     \
    X(FUNCTION_LOCAL_BYTES, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3)                      \
    X(FUNCTION_REGISTERS, CU_FUNC_ATTRIBUTE_NUM_REGS, 4)                                \
    X(FUNCTION_MAX_SHARED_BYTES, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)    \
    X(FUNCTION_LARGE_CLUSTERS, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 14) \
    X(CAPTURE_MODE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                          \
    X(EVENT_WITHOUT_TIMING, CU_EVENT_DISABLE_TIMING, 2)                                 \
    X(MAP_U8, CU_TENSOR_MAP_DATA_TYPE_UINT8, 0)                                         \
    X(MAP_U16, CU_TENSOR_MAP_DATA_TYPE_UINT16, 1)                                       \
    X(MAP_U32, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2)                                       \
    X(MAP_I32, CU_TENSOR_MAP_DATA_TYPE_INT32, 3)                                        \
    X(MAP_U64, CU_TENSOR_MAP_DATA_TYPE_UINT64, 4)                                       \
    X(MAP_F16, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 6)                                      \
    X(MAP_F32, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 7)                                      \
    X(MAP_F64, CU_TENSOR_MAP_DATA_TYPE_FLOAT64, 8)                                      \
    X(MAP_BF16, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 9)                                    \
    X(MAP_TF32, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32, 11)                                   \
    X(MAP_NOT_INTERLEAVED, CU_TENSOR_MAP_INTERLEAVE_NONE, 0)                            \
    X(MAP_SWIZZLE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, 0)                                  \
    X(MAP_SWIZZLE_32, CU_TENSOR_MAP_SWIZZLE_32B, 1)                                     \
    X(MAP_SWIZZLE_64, CU_TENSOR_MAP_SWIZZLE_64B, 2)                                     \
    X(MAP_SWIZZLE_128, CU_TENSOR_MAP_SWIZZLE_128B, 3)                                   \
    X(MAP_PROMOTE_128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)                           \
    X(MAP_PAD_ZERO, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0)

#define CUDA_ENUMERATOR(name, cuda_name, value) name = (value),
enum {
    CUDA_CONSTANTS(CUDA_ENUMERATOR)
};

// The symbol and its parameters; an enum is passed as `unsigned`. All are in CUDA 12.0.
// clang-format off
#define CUDA_FUNCTIONS(X) \
    X(cuInit, unsigned) \
    X(cuDriverGetVersion, int *) \
    X(cuGetErrorName, unsigned, const char **) \
    X(cuGetErrorString, unsigned, const char **) \
    X(cuDeviceGetCount, int *) \
    X(cuDeviceGet, int *, int) \
    X(cuDeviceGetName, char *, int, int) \
    X(cuDeviceGetAttribute, int *, unsigned, int) \
    X(cuDevicePrimaryCtxRetain, cuda_context *, int) \
    X(cuCtxGetCurrent, cuda_context *) \
    X(cuCtxGetDevice, int *) \
    X(cuCtxGetId, cuda_context, unsigned long long *) \
    X(cuCtxPushCurrent_v2, cuda_context) \
    X(cuCtxPopCurrent_v2, cuda_context *) \
    X(cuCtxSynchronize, void) \
    X(cuStreamGetCtx, cuda_stream, cuda_context *) \
    X(cuStreamSynchronize, cuda_stream) \
    X(cuStreamWaitEvent, cuda_stream, cuda_event, unsigned) \
    X(cuStreamIsCapturing, cuda_stream, unsigned *) \
    X(cuThreadExchangeStreamCaptureMode, unsigned *) \
    X(cuPointerGetAttributes, unsigned, unsigned *, void **, cuda_pointer) \
    X(cuModuleLoadDataEx, cuda_module *, const void *, unsigned, unsigned *, void **) \
    X(cuModuleUnload, cuda_module) \
    X(cuModuleGetFunction, cuda_function *, cuda_module, const char *) \
    X(cuFuncSetAttribute, cuda_function, unsigned, int) \
    X(cuFuncGetAttribute, int *, unsigned, cuda_function) \
    X(cuLaunchKernel, cuda_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, cuda_stream, void **, void **) \
    X(cuLaunchKernelEx, const cuda_launch_config *, cuda_function, void **, void **) \
    X(cuTensorMapEncodeTiled, cuda_tensor_map *, unsigned, uint32_t, void *, const uint64_t *, \
      const uint64_t *, const uint32_t *, const uint32_t *, unsigned, unsigned, unsigned, unsigned) \
    X(cuMemAlloc_v2, cuda_pointer *, size_t) \
    X(cuMemFree_v2, cuda_pointer) \
    X(cuMemAllocAsync, cuda_pointer *, size_t, cuda_stream) \
    X(cuMemFreeAsync, cuda_pointer, cuda_stream) \
    X(cuMemHostRegister_v2, void *, size_t, unsigned) \
    X(cuMemHostGetDevicePointer_v2, cuda_pointer *, void *, unsigned) \
    X(cuMemHostUnregister, void *) \
    X(cuMemcpyHtoD_v2, cuda_pointer, const void *, size_t) \
    X(cuMemcpyDtoH_v2, void *, cuda_pointer, size_t) \
    X(cuMemcpyDtoDAsync_v2, cuda_pointer, cuda_pointer, size_t, cuda_stream) \
    X(cuMemsetD8Async, cuda_pointer, unsigned char, size_t, cuda_stream) \
    X(cuMemsetD16Async, cuda_pointer, unsigned short, size_t, cuda_stream) \
    X(cuMemsetD32Async, cuda_pointer, unsigned, size_t, cuda_stream) \
    X(cuEventCreate, cuda_event *, unsigned) \
    X(cuEventRecord, cuda_event, cuda_stream) \
    X(cuEventSynchronize, cuda_event) \
    X(cuEventElapsedTime, float *, cuda_event, cuda_event) \
    X(cuEventDestroy_v2, cuda_event)
// These may be NULL.
#define CUDA_OPTIONAL_FUNCTIONS(X) \
    X(cuCtxGetDevResource, cuda_context, cuda_resource *, unsigned) \
    X(cuCtxGetExecAffinity, cuda_affinity *, unsigned) \
    X(cuOccupancyMaxActiveClusters, int *, cuda_function, const cuda_launch_config *)
// clang-format on

typedef struct {
    tile_device_info info;
    char name[128];
    int handle;
    _Atomic(cuda_context) primary; // retained when first needed, and kept
} cuda_device;

#define CUDA_MEMBER(name, ...) cuda_result (*(name))(__VA_ARGS__);
typedef struct {
    CUDA_FUNCTIONS(CUDA_MEMBER)
    CUDA_OPTIONAL_FUNCTIONS(CUDA_MEMBER)
    cuda_device *devices;
    int device_count; // at least 1, once open
} cuda_driver;

// Only finds the driver's functions, which does not start it.
tile_status driver_load(const cuda_driver **loaded);
// Whether anyone in this process, or in a parent, has started the loaded driver.
bool driver_is_started(void);
// Loads and starts the driver if need be. A failure is not remembered, so the next call tries
// again.
TILE_API tile_status tile_internal_open_driver(const cuda_driver **driver);
// Whether the driver was open in a parent of this process, and so must not be called.
bool driver_is_forked(void);

tile_status driver_pick_device(const cuda_device *devices, int count, int index,
                               const tile_device_info **info);

// Sets the message for a call that gave `result`, and gives the status that fits.
TILE_API tile_status tile_internal_driver_error(const char *call, cuda_result result);

static inline tile_status driver_check(const char *call, cuda_result result)
{
    if (!result) {
        return TILE_OK;
    }
    tile_status status = tile_internal_driver_error(call, result);
    return status ? status : TILE_ERROR_DRIVER;
}

// Calls a function of the driver, and is its status.
#define CUDA_CALL(driver, name, ...) driver_check(#name, (driver)->name(__VA_ARGS__))

#endif
