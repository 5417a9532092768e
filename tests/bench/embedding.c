// What embedding costs a C program: a launch, a new process, the library's size, and memory over
// time. It needs a GPU. `embedding SCALE` does 1/SCALE of the launches and compiles.
#include "tests/runtime/cuda_host.h"

#include <ftw.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define COUNT 1024
#define BATCH 200 // few enough that the driver's queue never fills
#define ROUNDS 301
#define PROCESSES 5

static const char add_source[] =
    "kernel add<T = f32, TILE = 1024>(a: T[N], b: T[N]) -> (c: T[N]) grid(cdiv(N, TILE)) {\n"
    "    store(c, [bid(0)], load(a, [bid(0)], [TILE]) + load(b, [bid(0)], [TILE]));\n"
    "}\n";

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + ((double)time.tv_nsec * 1e-9);
}

static int compare(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static double median(double *values, int count)
{
    qsort(values, (size_t)count, sizeof *values, compare);
    return values[count / 2];
}

typedef int launch_function(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                            unsigned, void *, void **, void **);

typedef struct {
    tile_module *source, *file;
    tile_prepared *prepared;
    float *memory;
    tile_arg args[3];
    // The same entry, for the bare driver.
    launch_function *launch;
    void *function;
    unsigned threads;
} contestants;

typedef enum {
    BARE,
    FROM_PTX,
    FROM_SOURCE,
    ON_DEVICE,
    PREPARED,
    WAY_COUNT
} way;

static void make_context_current(void)
{
    void *context = NULL;
    CUDA(cuInit, (unsigned), 0);
    CUDA(cuDevicePrimaryCtxRetain, (void **, int), &context, 0);
    CUDA(cuCtxSetCurrent, (void *), context);
}

static void set_up(contestants *all)
{
    char *ptx = NULL;
    void *module = NULL;
    OK(tile_buffer_alloc(0, 3 * COUNT * sizeof(float), (void **)&all->memory));
    for (int i = 0; i < 3; i++) {
        all->args[i] = tile_vector(all->memory + (i * COUNT), TILE_F32, COUNT);
    }
    OK(tile_compile(add_source, NULL, &all->source));
    OK(tile_emit(all->source, NULL, &ptx));
    OK(tile_module_load(ptx, strlen(ptx), &all->file));
    OK(tile_prepare(tile_module_kernel_at(all->file, 0), all->args, 3, NULL, &all->prepared));
    CUDA(cuModuleLoadData, (void **, const void *), &module, ptx);
    CUDA(cuModuleGetFunction, (void **, void *, const char *), &all->function, module, "add$usual");
    all->threads = (unsigned)strtoul(strstr(ptx, " threads ") + strlen(" threads "), NULL, 10);
    all->launch = (launch_function *)host_symbol("cuLaunchKernel");
    tile_text_free(ptx);
}

static double time_batch(contestants *all, way how, int batch)
{
    int64_t one = 1;
    int64_t extent = COUNT;
    tile_arg *args = all->args;
    void *params[] = {&args[0].value, &one,    &args[1].value, &one, &args[2].value,
                      &one,           &extent, &one,           &one, &one};
    tile_kernel *kernel = tile_module_kernel_at(how == FROM_SOURCE ? all->source : all->file, 0);
    tile_launch_options known = {.size = sizeof known, .flags = TILE_LAUNCH_ON_DEVICE};
    int failed = 0;
    double start = now();
    for (int i = 0; i < batch; i++) {
        if (how == BARE) {
            failed |=
                all->launch(all->function, 1, 1, 1, all->threads, 1, 1, 0, NULL, params, NULL);
        } else if (how == PREPARED) {
            failed |= (int)tile_prepared_launch(all->prepared, NULL);
        } else {
            failed |= (int)tile_launch(kernel, args, 3, how == ON_DEVICE ? &known : NULL);
        }
    }
    double seconds = now() - start;
    EXPECT(!failed);
    OK(tile_synchronize(0, NULL));
    return seconds / batch;
}

static void check_result(contestants *all, way how)
{
    static float values[3 * COUNT];
    for (int i = 0; i < 3 * COUNT; i++) {
        values[i] = (float)i;
    }
    OK(tile_copy_to_device(all->memory, values, sizeof values));
    time_batch(all, how, 1);
    OK(tile_copy_to_host(values, all->memory, sizeof values));
    for (int i = 0; i < COUNT; i++) {
        EXPECT(values[(2 * COUNT) + i] == (float)((2 * i) + COUNT));
    }
}

static void measure_launches(contestants *all, int rounds)
{
    static const char *const names[] = {
        "bare cuLaunchKernel", "tile_launch, from PTX", "tile_launch, from source",
        "tile_launch, TILE_LAUNCH_ON_DEVICE", "tile_prepared_launch"};
    static double times[WAY_COUNT][ROUNDS];
    for (way how = BARE; how < WAY_COUNT; how++) {
        check_result(all, how);
    }
    for (int round = 0; round < rounds; round++) {
        for (way how = BARE; how < WAY_COUNT; how++) {
            times[how][round] = time_batch(all, how, BATCH);
        }
    }
    for (way how = BARE; how < WAY_COUNT; how++) {
        double time = median(times[how], rounds);
        printf("%-38s %8.3f us  %.3fx\n", names[how], time * 1e6,
               time / median(times[BARE], rounds));
    }
}

static long resident_kib(void)
{
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    EXPECT(file && fgets(line, sizeof line, file) && fclose(file) == 0);
    return strtol(strchr(line, ' '), NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024);
}

static void compile_and_launch(const tile_arg *args, int number)
{
    char tile[16];
    snprintf(tile, sizeof tile, "%d", 64 + number);
    tile_compile_options options = {.size = sizeof options,
                                    .flags = TILE_COMPILE_NO_DISK_CACHE,
                                    .defines = &(tile_define){"TILE", tile},
                                    .define_count = 1};
    tile_module *module = NULL;
    OK(tile_compile(add_source, &options, &module));
    OK(tile_launch(tile_module_kernel_at(module, 0), args, 3, NULL));
    OK(tile_synchronize(0, NULL));
    tile_module_free(module);
}

static void measure_memory(contestants *all, int launches, int compiles)
{
    long before = resident_kib();
    time_batch(all, FROM_SOURCE, launches);
    printf("memory over %d launches: %+ld KiB\n", launches, resident_kib() - before);
    for (int i = -(compiles / 20) - 1; i < compiles; i++) {
        before = i == 0 ? resident_kib() : before;
        compile_and_launch(all->args, i < 0 ? -i : i);
    }
    printf("memory over %d compiles: %+ld KiB\n", compiles, resident_kib() - before);
}

// In a new process: the time from source to a kernel that is ready to launch. Making the CUDA
// context is left out, as it is the same with any cache.
static int time_first_kernel(void)
{
    void *memory = NULL;
    make_context_current();
    OK(tile_buffer_alloc(0, (size_t)3 << 21, &memory));
    tile_arg args[3];
    for (int i = 0; i < 3; i++) {
        args[i] = tile_matrix((char *)memory + (i << 21), TILE_BF16, 1024, 1024);
    }
    tile_module *module = NULL;
    tile_prepared *prepared = NULL;
    double start = now();
    OK(tile_compile_file("examples/matmul.tile", NULL, &module));
    OK(tile_prepare(tile_module_kernel_at(module, 0), args, 3, NULL, &prepared));
    printf("%f\n", now() - start);
    tile_prepared_free(prepared);
    tile_module_free(module);
    return 0;
}

static double time_process(void)
{
    char command[64];
    char line[64] = "";
    snprintf(command, sizeof command, "/proc/%d/exe first-kernel", getpid());
    FILE *child = popen(command, "r"); // NOLINT(bugprone-command-processor)
    EXPECT(child && fgets(line, sizeof line, child) && pclose(child) == 0);
    return strtod(line, NULL);
}

static int remove_item(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

// The driver has a cache of its own, which is emptied with ours.
static void measure_processes(void)
{
    double cold[PROCESSES];
    double warm[PROCESSES];
    for (int i = 0; i < PROCESSES; i++) {
        char folder[] = "/tmp/tile-bench-XXXXXX";
        EXPECT(mkdtemp(folder));
        setenv("TILE_CACHE_DIR", folder, 1);
        setenv("CUDA_CACHE_PATH", folder, 1);
        cold[i] = time_process();
        warm[i] = time_process();
        nftw(folder, remove_item, 8, FTW_DEPTH | FTW_PHYS);
    }
    double cold_time = median(cold, PROCESSES);
    double warm_time = median(warm, PROCESSES);
    printf("matmul in a new process: cold %.1f ms, warm %.1f ms, %.3fx\n", cold_time * 1e3,
           warm_time * 1e3, warm_time / cold_time);
}

static void measure_size(void)
{
    Dl_info library;
    struct stat status;
    EXPECT(dladdr(tile_version(), &library) && stat(library.dli_fname, &status) == 0);
    printf("libtilert: %ld bytes (stripped only in a dist)\n", (long)status.st_size);
}

int main(int count, char **words)
{
    if (count > 1 && strcmp(words[1], "first-kernel") == 0) {
        return time_first_kernel();
    }
    int scale = count > 1 ? (int)strtol(words[1], NULL, 10) : 1;
    EXPECT(scale >= 1);
    const tile_device_info *device = NULL;
    OK(tile_device_get_info(0, &device));
    printf("%s, CUDA %d\n", device->name, device->driver_version);
    contestants all = {0};
    make_context_current();
    set_up(&all);
    measure_launches(&all, 1 + ((ROUNDS - 1) / scale));
    measure_processes();
    measure_size();
    fflush(stdout);
    measure_memory(&all, 1000000 / scale, 1000 / scale);
    tile_prepared_free(all.prepared);
    tile_module_free(all.file);
    tile_module_free(all.source);
    return 0;
}
