// For programs that act as a host with CUDA code of its own.
#ifndef TESTS_RUNTIME_CUDA_HOST_H
#define TESTS_RUNTIME_CUDA_HOST_H

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <tile/compiler.h>

static inline void expect_at(int holds, const char *text, const char *file, int line)
{
    if (!holds) {
        fprintf(stderr, "%s:%d: expected %s\nlatest error: %s\n", file, line, text,
                tile_last_error());
        exit(1);
    }
}

#define EXPECT(condition) expect_at(!!(condition), #condition, __FILE__, __LINE__)
#define OK(call) expect_at((call) == TILE_OK, #call " to succeed", __FILE__, __LINE__)

// Of the driver or the simulator; NULL if there is none.
static inline void *host_symbol(const char *name)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    return library ? dlsym(library, name) : NULL;
}

// CUDA(cuCtxSetCurrent, (void *), context)
#define CUDA(name, types, ...) OK(((int(*) types)host_symbol(#name))(__VA_ARGS__))

#endif
