/* libtilert: load Tile kernels and launch them. Link with -ltilert.
 *
 *     tile_module *module;
 *     tile_kernel *add;
 *     tile_module_load_file("add.ptx", &module);
 *     tile_module_find_kernel(module, "add", &add);
 *     tile_arg args[] = {tile_vector(a, TILE_F32, n), tile_vector(b, TILE_F32, n),
 *                        tile_vector(c, TILE_F32, n)};
 *     tile_launch(add, args, 3, NULL);
 *
 * Errors. A function that can fail returns a status, and tile_last_error() then names the cause.
 * The library never ends the process. It prints only at exit, and only of a kernel's `assert` that
 * no call has reported.
 *
 * Threads. Any thread may call any function, and several may use one handle at once. Only freeing a
 * handle must not overlap its other uses.
 *
 * Structs grow at their end. In those that you fill, zero everything and set `size` to sizeof the
 * struct; NULL stands for all the defaults. Those that the library fills are reached by pointer.
 *
 * The GPU. The driver is opened by the first call that needs a GPU. Work goes to the calling
 * thread's current CUDA context if that is on the right device, else to the stream's, else to the
 * one that owns the memory, else to the device's primary context, which is the one that the CUDA
 * runtime API and PyTorch use. The current context is left as it was found. */
#ifndef TILE_RUNTIME_H
#define TILE_RUNTIME_H

#include <tile/args.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Modules and kernels ---- */

/* The kernels of one PTX file, or of one source file (see <tile/compiler.h>). */
typedef struct tile_module tile_module;
/* Owned by its module, and valid until that is freed. */
typedef struct tile_kernel tile_kernel;

/* Loads PTX that tilec wrote. The text is copied. These touch no GPU: an entry goes to the driver
 * when it is first launched. */
TILE_API tile_status tile_module_load_file(const char *path, tile_module **module);
TILE_API tile_status tile_module_load(const char *ptx, size_t size, tile_module **module);

/* Accepts NULL. Free the module's prepared launches, and any graph that captured it, first. */
TILE_API void tile_module_free(tile_module *module);

TILE_API int tile_module_kernel_count(const tile_module *module);
/* In the order of the source. NULL if `index` is out of range. */
TILE_API tile_kernel *tile_module_kernel_at(tile_module *module, int index);
/* A NULL `name` finds the module's only kernel. */
TILE_API tile_status tile_module_find_kernel(tile_module *module, const char *name,
                                             tile_kernel **kernel);

/* ---- Signatures ---- */

typedef enum tile_param_kind {
    TILE_PARAM_SCALAR = 0,
    TILE_PARAM_INPUT = 1,
    TILE_PARAM_MUT = 2,
    TILE_PARAM_RESULT = 3,
    /* Lists of arrays. The rank, the type and the extents are those of each array. */
    TILE_PARAM_LIST = 4,
    TILE_PARAM_MUT_LIST = 5
} tile_param_kind;

typedef struct tile_param {
    const char *name;
    tile_param_kind kind;
    int rank;
    const char *type_name;              /* "f32", or as written while the kernel is generic: "T" */
    const char *extents[TILE_MAX_RANK]; /* as written: "B + 1" */
    int has_default; /* a scalar's default, or the constant that fills a result */
    /* These two are meaningful only if the signature is not generic. */
    tile_dtype type;
    tile_arg default_value;
    /* An array that may be left out. Among the constants is one of its name: "given" or "none". */
    int is_optional;
    /* The extent that is written `NAME...`, and stands for any number of axes; or -1. */
    int group_axis;
} tile_param;

/* A compile-time parameter, and its value as Tile source: {"T", "bf16"}, {"BM", "64"}. */
typedef struct tile_define {
    const char *name;
    const char *value;
} tile_define;

typedef struct tile_signature {
    const char *name;
    const char *text; /* "add<T = f32>(a: f32[N], b: f32[N]) -> (c: f32[N])" */
    /* The kernel has, or can make, several instances, and is not yet the one for some arguments. */
    int is_generic;
    int has_grid; /* if not, each launch must give one */
    int param_count;
    const tile_param *const *params; /* results last */
    int constant_count;
    const tile_define *constants; /* a value is NULL while arguments or a default may decide it */
    int extent_count;
    const char *const *extents; /* the run-time extents that have names, as they first appear */
    /* For each constant, the rule by which it follows from a launch, "next_pow2(N)", or NULL. The
     * whole is NULL until a kernel from source is instantiated. */
    const char *const *rules;
} tile_signature;

/* Valid until the module is freed. NULL if `kernel` is. */
TILE_API const tile_signature *tile_kernel_signature(const tile_kernel *kernel);

/* The kernel with some compile-time parameters fixed, over any that were fixed before. The names
 * "warps" and "stages", unless the kernel has parameters so called, replace its hints. Equal
 * requests give the same handle, which is worth keeping. A kernel from PTX accepts only the values
 * that it was compiled with. */
TILE_API tile_status tile_kernel_specialize(tile_kernel *kernel, const tile_define *defines,
                                            int count, tile_kernel **specialized);

/* The kernel as these arguments decide it. Any may be left out, and no pointer is looked at. It
 * stays generic only if it has a rule, and they do not tell every extent and scalar. Launching does
 * this by itself. */
TILE_API tile_status tile_kernel_instantiate(tile_kernel *kernel, const tile_arg *args, int count,
                                             tile_kernel **instance);

/* Works out the arguments that are left out, with no GPU, so that results can be allocated.
 * `resolved` receives one unnamed argument for each parameter, and may be `args` itself if that has
 * the room. An array that was left out gets its type, its shape, row-major strides and NULL data:
 * set that, and `resolved` is ready to launch. An optional array stays out, unless the kernel is
 * specialised for it to be "given". Everything but pointers and the grid is checked. */
TILE_API tile_status tile_resolve(tile_kernel *kernel, const tile_arg *args, int count,
                                  tile_arg *resolved);

/* ---- Launching ---- */

/* A CUstream or cudaStream_t. NULL is the default stream. */
typedef void *tile_stream;

/* The caller knows that every array is on `device`, so the driver is not asked about them. */
#define TILE_LAUNCH_ON_DEVICE 1u

typedef struct tile_launch_options {
    size_t size;
    tile_stream stream;
    unsigned flags;
    int device;    /* with TILE_LAUNCH_ON_DEVICE */
    int grid_rank; /* 1 to 3 to replace the kernel's grid */
    int64_t grid[3];
} tile_launch_options;

/* Checks the arguments, picks or compiles the code that suits them, fills the results that have a
 * constant, and queues the kernel. Once warm it allocates nothing and never waits for the GPU, and
 * a CUDA graph can capture it, warm or not.
 *
 * If an earlier kernel's `assert` has failed in this context, that is reported, once, instead. */
TILE_API tile_status tile_launch(tile_kernel *kernel, const tile_arg *args, int count,
                                 const tile_launch_options *options);

/* A launch with everything but the stream decided, for hot loops. `options->stream` only helps to
 * choose the context. The arrays must stay where they are; their contents may change. */
typedef struct tile_prepared tile_prepared;

TILE_API tile_status tile_prepare(tile_kernel *kernel, const tile_arg *args, int count,
                                  const tile_launch_options *options, tile_prepared **prepared);
TILE_API tile_status tile_prepared_launch(const tile_prepared *prepared, tile_stream stream);
/* Accepts NULL. */
TILE_API void tile_prepared_free(tile_prepared *prepared);

/* ---- Devices and memory, for programs with no other CUDA code ---- */

/* As a device number: that of the current context, or 0 if there is none. */
#define TILE_CURRENT_DEVICE (-1)
/* As a stream to wait for: all the context's. */
#define TILE_ALL_STREAMS ((tile_stream)(intptr_t)-1)

/* Waits for a stream, and reports, once, an `assert` that has failed in its context. */
TILE_API tile_status tile_synchronize(int device, tile_stream stream);

typedef struct tile_device_info {
    const char *name;
    int index;
    int capability; /* 90 for sm_90 */
    int multiprocessors;
    int shared_bytes; /* the most that one block can have */
    int l2_bytes;
    int driver_version;              /* 12040 for CUDA 12.4 */
    int kilohertz, memory_kilohertz; /* the highest clocks */
    int memory_bus_bits;
} tile_device_info;

/* With no driver or no GPU, gives 0 and TILE_ERROR_NO_DEVICE. This and tile_device_get_info start
 * the driver, after which a forked child cannot use the GPU. */
TILE_API tile_status tile_device_count(int *count);
/* `*info` lasts as long as the process. */
TILE_API tile_status tile_device_get_info(int device, const tile_device_info **info);
/* The same, for a program that may fork later. If the driver is not yet started, it stays so: a
 * short-lived child process asks it, once. Past the last device, gives TILE_ERROR_NO_DEVICE. */
TILE_API tile_status tile_device_peek(int device, const tile_device_info **info);

/* Device memory, aligned to 256 bytes. 0 bytes gives NULL, which tile_buffer_free accepts. */
TILE_API tile_status tile_buffer_alloc(int device, size_t bytes, void **buffer);
TILE_API tile_status tile_buffer_free(void *buffer);

/* These work on any device memory. They follow the work of the default stream, and return when the
 * copy is complete. tile_copy_to_host reports a failed `assert` as tile_synchronize does, having
 * made the copy. */
TILE_API tile_status tile_copy_to_device(void *device_memory, const void *host_memory,
                                         size_t bytes);
TILE_API tile_status tile_copy_to_host(void *host_memory, const void *device_memory, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
