// The parts of DLPack's ABI, version 1.3, that the extension reads.
#ifndef RUNTIME_PYTHON_NATIVE_DLPACK_H
#define RUNTIME_PYTHON_NATIVE_DLPACK_H

#include <stdint.h>

#define DLPACK_MAJOR 1
#define DLPACK_READ_ONLY 1u
#define DLPACK_COPIED 2u

enum {
    DLPACK_CPU = 1,
    DLPACK_CUDA = 2,
    DLPACK_CUDA_HOST = 3,
    DLPACK_CUDA_MANAGED = 13
};

enum {
    DLPACK_INT = 0,
    DLPACK_UINT = 1,
    DLPACK_FLOAT = 2,
    DLPACK_BFLOAT = 4,
    DLPACK_BOOL = 6,
    DLPACK_F8E4M3FN = 10,
    DLPACK_F8E5M2 = 12
};

// An unversioned capsule points to one of these, followed by fields that only its owner needs.
typedef struct {
    void *data;
    int32_t device_kind, device;
    int32_t rank;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    const int64_t *shape;
    const int64_t *strides; // in elements; NULL if dense and row-major
    uint64_t byte_offset;
} dlpack_tensor;

typedef struct {
    uint32_t major, minor;
    void *owner, *deleter;
    uint64_t flags;
    dlpack_tensor tensor;
} dlpack_versioned;

// What `type.__dlpack_c_exchange_api__` points to. Functions give 0, or -1 with an exception set.
typedef struct dlpack_exchange {
    uint32_t major, minor;
    const struct dlpack_exchange *older;
    void *allocate, *export_owned, *import_owned;
    int (*export_borrowed)(void *object, dlpack_tensor *tensor); // may be NULL
    int (*current_stream)(int32_t device_kind, int32_t device, void **stream);
} dlpack_exchange;

#endif
