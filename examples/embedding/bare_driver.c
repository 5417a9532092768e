// Launches a kernel's general entry with the CUDA Driver API and nothing of Tile's, as docs/abi.md
// describes. The driver is reached through dlsym only so that this builds with no CUDA toolkit.
//
//     tilec ../add.tile -o add.ptx
//     cc bare_driver.c -ldl && ./a.out add.ptx
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT 3000
#define TILE 1024 // as in add.tile, whose grid is cdiv(N, TILE)
#define MAX_DYNAMIC_SHARED_SIZE_BYTES 8

static void require(int holds, const char *step)
{
    if (!holds) {
        fprintf(stderr, "%s failed\n", step);
        exit(1);
    }
}

static void *driver_function(const char *name)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    void *function = library ? dlsym(library, name) : NULL;
    require(function != NULL, "finding the CUDA driver");
    return function;
}

#define CUDA(name, types, ...) \
    require(((int(*) types)driver_function(#name))(__VA_ARGS__) == 0, #name)

static unsigned number_after(const char *line, const char *label)
{
    const char *found = strstr(line, label);
    require(found != NULL, "reading the manifest");
    return (unsigned)strtoul(found + strlen(label), NULL, 10);
}

// The general entry has the kernel's own name, and its line in the manifest gives its sizes.
static void *load_entry(const char *path, unsigned *threads, unsigned *shared_bytes)
{
    static char ptx[1 << 20];
    FILE *file = fopen(path, "rb");
    require(file && fread(ptx, 1, sizeof ptx - 1, file) > 0 && fclose(file) == 0,
            "reading the PTX");
    const char *line = strstr(ptx, "// entry \"add\" ");
    require(line != NULL, "finding the entry");
    *threads = number_after(line, " threads ");
    *shared_bytes = number_after(line, " shared ");
    void *module;
    void *function;
    CUDA(cuModuleLoadData, (void **, const void *), &module, ptx);
    CUDA(cuModuleGetFunction, (void **, void *, const char *), &function, module, "add");
    CUDA(cuFuncSetAttribute, (void *, int, int), function, MAX_DYNAMIC_SHARED_SIZE_BYTES,
         (int)*shared_bytes);
    return function;
}

int main(int count, char **words)
{
    void *context;
    CUDA(cuInit, (unsigned), 0);
    CUDA(cuDevicePrimaryCtxRetain, (void **, int), &context, 0);
    CUDA(cuCtxSetCurrent, (void *), context);
    unsigned threads;
    unsigned shared_bytes;
    void *function = load_entry(count > 1 ? words[1] : "add.ptx", &threads, &shared_bytes);

    static float values[COUNT];
    for (int i = 0; i < COUNT; i++) {
        values[i] = (float)i;
    }
    uint64_t x;
    CUDA(cuMemAlloc_v2, (uint64_t *, size_t), &x, 2 * sizeof values);
    CUDA(cuMemcpyHtoD_v2, (uint64_t, const void *, size_t), x, values, sizeof values);
    uint64_t sum = x + sizeof values;

    // Each array with its strides, then the extent N, then the grid.
    int64_t stride = 1;
    int64_t extent = COUNT;
    int32_t grid[3] = {(COUNT + TILE - 1) / TILE, 1, 1};
    void *params[] = {&x,      &stride, &x,       &stride,  &sum,
                      &stride, &extent, &grid[0], &grid[1], &grid[2]};
    CUDA(cuLaunchKernel,
         (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,
          void **, void **),
         function, (unsigned)(grid[0] * grid[1] * grid[2]), 1, 1, threads, 1, 1, shared_bytes, NULL,
         params, NULL);
    CUDA(cuMemcpyDtoH_v2, (void *, uint64_t, size_t), values, sum, sizeof values);
    printf("%g %g ... %g\n", values[0], values[1], values[COUNT - 1]);
    return 0;
}
