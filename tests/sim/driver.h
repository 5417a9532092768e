// What the files that implement the Driver API (driver_*.c) share. Their exported functions have
// the signatures of cuda.h, with the simulator's own structs behind its opaque handles.
//
// One lock serialises all calls, and work is done when it is submitted, so streams differ only in
// their context and in whether they are capturing.
#ifndef SIM_DRIVER_H
#define SIM_DRIVER_H

#include <pthread.h>

#include "tests/sim/heap.h"
#include "tests/sim/launch.h"

#pragma GCC visibility push(hidden)

enum {
    MAX_DEVICES = 2,
    MAX_THREADS = 1024,
    SM_REGISTERS = 65536
};

typedef struct {
    const char *name;
    int capability;
    int block_shared; // the most that a block may opt in to
    int sm_threads, sm_blocks;
    int cluster_blocks; // the most that a kernel may opt in to
} architecture;

typedef struct {
    const architecture *arch;
    int device_count, driver_version;
    int device_sms; // that it claims; it runs as many blocks at once whatever this is
    int context_sms, most_cluster; // what any context has of its device
    run_options options;
    long calls, failing_call, launches, early_launches, last_blocks;
    bool is_initialised, is_misconfigured;
    _Atomic bool is_forked, is_torn_down;
    char last_error[MESSAGE_BYTES];
} driver_state;

extern driver_state driver;

typedef struct {
    uint64_t id;
    int device;
    int retained; // a primary context is alive while this is positive
    bool is_primary, is_alive;
} context;

typedef enum {
    OBJECT_MODULE,
    OBJECT_STREAM,
    OBJECT_EVENT,
    OBJECT_GRAPH,
    OBJECT_GRAPH_EXEC,
} object_kind;

// Handles are checked against a list of the live objects, so a stale one is an error, not a crash.
void *object_create(object_kind kind, size_t size, context *owner, void (*finish)(void *));
bool object_exists(const void *object, object_kind kind);
context *object_owner(const void *object);
void *object_next(object_kind kind, int *position); // from position 0, until NULL
CUresult object_destroy(void *object, object_kind kind);
void objects_destroy_owned(const context *owner);

context *context_current(void);
long contexts_created_and_alive(void);

// Stores a result through a pointer that the caller may have left null.
CUresult give_int(int *result, int value);

// As NVIDIA's does, the started driver fails in a forked child, and once its exit handler has run.
void driver_watch_process(void);

void report_error(const char *format, ...) PRINTF_LIKE(1);

typedef enum {
    NEEDS_NOTHING,
    NEEDS_INIT,
    NEEDS_CONTEXT,
} call_needs;

CUresult call_begin(call_needs needs, CUresult injected);
void call_end(const CUresult *status);

// Opens a driver function: holds the lock until it returns, and returns early if the call lacks
// what it needs, or is the one that should fail, with `injected`.
#define DRIVER_CALL_FAILING(needs, injected)                                                     \
    const CUresult call_status __attribute__((cleanup(call_end))) = call_begin(needs, injected); \
    if (call_status != CUDA_SUCCESS)                                                             \
    return call_status
#define DRIVER_CALL(needs) DRIVER_CALL_FAILING(needs, CUDA_ERROR_UNKNOWN)

typedef struct loaded_module loaded_module;

// A kernel of a loaded module.
typedef struct {
    const ptx_function *code;
    loaded_module *module;
    int max_dynamic_shared, carveout;
    bool allows_large_clusters;
} loaded_kernel;

struct loaded_module {
    ptx_module *ptx;
    loaded_kernel *kernels; // by the index of the function
};

bool kernel_exists(const loaded_kernel *kernel);
uint32_t kernel_max_threads(const ptx_function *kernel);
int kernel_blocks_per_sm(const ptx_function *kernel, uint32_t threads, size_t dynamic_shared);

// Something that a stream does, or that a graph remembers.
typedef struct {
    enum {
        WORK_LAUNCH,
        WORK_COPY,
        WORK_FILL,
    } kind;
    const loaded_kernel *kernel;
    launch_request launch;
    size_t parameter_bytes;
    uint64_t to, from; // a fill's `from` is its value
    bool to_host, from_host;
    size_t count, width; // elements, and the bytes of each
} work;

typedef struct stream stream;

// Does the work, or records it if the stream is capturing.
CUresult stream_submit(stream *queue, const work *item);
CUresult work_launch(const work *item);
CUresult work_move_bytes(const work *item);

// Calls that a capture cannot record fail while one is under way, and spoil it.
CUresult capture_check_unsafe(void);
CUresult capture_check_context(void);

#pragma GCC visibility pop

#endif
