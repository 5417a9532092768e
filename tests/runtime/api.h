// Cases for the public C API, which run alike on the simulator and on a GPU. Each has a process of
// its own: `api NAME`, in the repository's root.
#ifndef TESTS_RUNTIME_API_H
#define TESTS_RUNTIME_API_H

#include "tests/runtime/cuda_host.h"

#include <string.h>

#define SKIP_STATUS 77
#define COUNT 100

// The status is `wanted`, and the message has `words`.
#define REFUSED(call, wanted, words)                \
    do {                                            \
        EXPECT((call) == (wanted));                 \
        EXPECT(strstr(tile_last_error(), (words))); \
    } while (0)

// y = x + 1, for f32 vectors unless they say otherwise.
extern const char increment_source[];

// The module of these two is never freed.
tile_kernel *kernel_from_source(const char *source);
tile_kernel *kernel_from_ptx(const char *source, const char *arch);

// COUNT floats that count up from `first`.
tile_arg new_vector(int device, float first);
int vector_counts_from(tile_arg vector, float first);

void *current_context(void);
void *create_context(int device);

#define API_CASES(X)      \
    X(signatures)         \
    X(specializing)       \
    X(resolving)          \
    X(wrong_arguments)    \
    X(wrong_scalars)      \
    X(wrong_calls)        \
    X(growing_options)    \
    X(diagnostics)        \
    X(interpreting)       \
    X(stored_sample)      \
    X(damaged_manifests)  \
    X(wrong_pointers)     \
    X(wrong_gpu)          \
    X(entry_choice)       \
    X(small_tensor_maps)  \
    X(filling)            \
    X(prepared_launches)  \
    X(failed_asserts)     \
    X(no_current_context) \
    X(own_contexts)       \
    X(reset_device)       \
    X(other_memory)       \
    X(pool_memory)        \
    X(foreign_stream)     \
    X(two_devices)        \
    X(threads)            \
    X(forking)            \
    X(graph_capture)      \
    X(graph_memory)       \
    X(freeing_in_capture)

#define API_DECLARATION(name) void case_##name(void);
API_CASES(API_DECLARATION)

#endif
