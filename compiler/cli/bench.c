// `tilec bench`. Every timed run starts alike: with the `mut` arrays as they were given, and with
// an L2 cache that holds none of the data.
#include "compiler/cli/peak.h"
#include "compiler/cli/workload.h"
#include "compiler/jit/work.h"
#include "compiler/tune/winner.h"
#include "runtime/context.h"
#include "runtime/error.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FEWEST_RUNS 5
#define MOST_RUNS 1000
#define BUDGET_SECONDS 0.5
#define COUNTING_SECONDS 3

typedef struct {
    workload *load;
    tile_arg *scratch; // the interpreter's arguments
    // The rest is for the GPU.
    const cuda_driver *driver;
    tile_prepared *prepared;
    cuda_event start, stop;
    void *flush;
    size_t flush_bytes;
    void **originals; // of the `mut` arrays
} bench;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + ((double)time.tv_nsec * 1e-9);
}

static bool is_mut(const workload *load, int index)
{
    return load->signature->params[index]->kind == TILE_PARAM_MUT &&
           array_bytes(&load->host[index]);
}

static tile_status time_interpreter(const bench *state, double *seconds)
{
    const workload *load = state->load;
    for (int i = 0; i < load->count; i++) {
        if (is_mut(load, i)) {
            memcpy(state->scratch[i].value.data, load->host[i].value.data,
                   array_bytes(&load->host[i]));
        }
    }
    double start = now();
    TRY(workload_interpret(load, state->scratch, false));
    *seconds = now() - start;
    return TILE_OK;
}

// The flush also keeps the GPU busy while the launch is queued, so the host's time is not counted.
static tile_status time_gpu(const bench *state, double *seconds)
{
    const workload *load = state->load;
    const cuda_driver *driver = state->driver;
    for (int i = 0; i < load->count; i++) {
        if (is_mut(load, i)) {
            TRY(CUDA_CALL(driver, cuMemcpyDtoDAsync_v2, (uintptr_t)load->device[i].value.data,
                          (uintptr_t)state->originals[i], array_bytes(&load->host[i]), NULL));
        }
    }
    TRY(CUDA_CALL(driver, cuMemsetD8Async, (uintptr_t)state->flush, 0, state->flush_bytes, NULL));
    TRY(CUDA_CALL(driver, cuEventRecord, state->start, NULL));
    TRY(tile_prepared_launch(state->prepared, NULL));
    TRY(CUDA_CALL(driver, cuEventRecord, state->stop, NULL));
    TRY(CUDA_CALL(driver, cuEventSynchronize, state->stop));
    float milliseconds = 0;
    TRY(CUDA_CALL(driver, cuEventElapsedTime, &milliseconds, state->start, state->stop));
    *seconds = milliseconds * 1e-3;
    return TILE_OK;
}

static int compare_times(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

// Gives the kernel that ran.
static tile_kernel *report_kernel(const workload *load)
{
    stored_winner winner = {0};
    if (!load->launch.grid_rank) {
        winner = tile_internal_find_winner(load->kernel, load->host, load->count, load->gpu);
    }
    const tile_signature *signature =
        winner.instance ? tile_kernel_signature(winner.instance) : load->signature;
    fprintf(load->report, "%s\n  on %s\n", signature->text,
            load->gpu ? load->gpu->name : "the reference interpreter");
    if (winner.instance) {
        fprintf(load->report, WINNER_LINE, winner.label);
    }
    return winner.instance ? winner.instance : load->kernel;
}

static void report_rate(const workload *load, double rate, double peak, const char *unit,
                        const char *what)
{
    bool is_large = rate >= 1e12 && *unit != 'B';
    double scale = is_large ? 1e-12 : 1e-9;
    fprintf(load->report, "  %.4g %c%s/s%s", rate * scale, is_large ? 'T' : 'G', unit, what);
    if (peak > 0) {
        fprintf(load->report, ": %.3g%% of the peak of %.5g", 100 * rate / peak, peak * scale);
    }
    fprintf(load->report, "\n");
}

static int is_past(void *deadline)
{
    return now() > *(const double *)deadline;
}

static void ignore(const tile_diagnostic *diagnostic, void *user)
{
    (void)diagnostic;
    (void)user;
}

static tile_status report_arithmetic(const workload *load, tile_kernel *kernel, double seconds)
{
    tile_arg *args = NULL;
    TRY(workload_copy(load, &args));
    double deadline = now() + COUNTING_SECONDS;
    tile_interpret_options options = {sizeof options,         TILE_INTERPRET_UNCHECKED,
                                      load->launch.grid_rank, .on_diagnostic = ignore,
                                      .user = &deadline,      .should_stop = is_past};
    memcpy(options.grid, load->launch.grid, sizeof options.grid);
    launch_work work;
    tile_status status = tile_internal_count_work(kernel, args, load->count, &options, &work);
    if (status == TILE_ERROR_STOPPED || status == TILE_ERROR_UNSUPPORTED) {
        fprintf(load->report, "  the arithmetic is not counted: the interpreter %s\n",
                status == TILE_ERROR_STOPPED ? "would take too long to follow the branches"
                                             : "cannot follow the branches");
        return TILE_OK;
    }
    for (int is_dot = 1; is_dot >= 0 && !status; is_dot--) {
        for (tile_dtype type = 0; type < DTYPE_COUNT; type++) {
            double count = (is_dot ? work.dots : work.others)[type];
            const char *what = pool_printf(&load->call->memory, " in %.4g operations %s %s", count,
                                           is_dot ? "of dots on" : "on", dtype_table[type].name);
            if (count > 0) {
                report_rate(load, count / seconds,
                            load->gpu ? peak_operations(load->gpu, type, is_dot) : 0,
                            dtype_is_float(type) ? "FLOP" : "OP", what);
            }
        }
    }
    return status;
}

static tile_status report(const workload *load, double *times, int count)
{
    qsort(times, (size_t)count, sizeof *times, compare_times);
    double median = times[count / 2];
    double bytes = 0;
    for (int i = 0; i < load->count; i++) {
        if (load->host[i].kind == TILE_ARG_ARRAY) {
            bytes += (double)array_bytes(&load->host[i]) * (is_mut(load, i) ? 2 : 1);
        }
    }
    tile_kernel *kernel = report_kernel(load);
    fprintf(load->report, "  median %.2f us, fastest %.2f us, slowest %.2f us, of %d runs\n",
            median * 1e6, times[0] * 1e6, times[count - 1] * 1e6, count);
    if (median <= 0) {
        return TILE_OK;
    }
    report_rate(load, bytes / median, load->gpu ? peak_bytes(load->gpu) : 0, "B",
                ", if each element moves once");
    if (load->call->is_ptx) {
        fprintf(load->report, "  the arithmetic is not counted: that needs source\n");
        return TILE_OK;
    }
    return report_arithmetic(load, kernel, median);
}

static tile_status measure(const bench *state, tile_status (*time_one)(const bench *, double *))
{
    double times[MOST_RUNS];
    int count = 0;
    double end = now() + BUDGET_SECONDS;
    while (count < FEWEST_RUNS || (count < MOST_RUNS && now() < end)) {
        TRY(time_one(state, &times[count++]));
    }
    // A launch reports the failed `assert` of the one before, which leaves the last.
    TRY(state->load->gpu ? tile_synchronize(state->load->gpu->index, NULL) : TILE_OK);
    return report(state->load, times, count);
}

static tile_status set_up_gpu(bench *state)
{
    workload *load = state->load;
    state->originals = POOL_NEW(&load->call->memory, void *, load->count);
    if (!state->originals) {
        return FAIL_MEMORY();
    }
    for (int i = 0; i < load->count; i++) {
        size_t bytes = is_mut(load, i) ? array_bytes(&load->host[i]) : 0;
        TRY(tile_buffer_alloc(load->gpu->index, bytes, &state->originals[i]));
        TRY(tile_copy_to_device(state->originals[i], load->host[i].value.data, bytes));
    }
    state->flush_bytes = 2 * (size_t)load->gpu->l2_bytes;
    TRY(tile_buffer_alloc(load->gpu->index, state->flush_bytes, &state->flush));
    TRY(CUDA_CALL(state->driver, cuEventCreate, &state->start, 0));
    TRY(CUDA_CALL(state->driver, cuEventCreate, &state->stop, 0));
    return tile_prepare(load->kernel, load->device, load->count, &load->launch, &state->prepared);
}

// What it holds on the device goes with the process.
static tile_status bench_gpu(bench *state)
{
    context_scope scope;
    TRY(tile_internal_enter_device(state->load->gpu->index, NULL, NULL, &scope));
    state->driver = scope.context->driver;
    tile_status status = set_up_gpu(state);
    status = status ? status : measure(state, time_gpu);
    tile_prepared_free(state->prepared);
    return tile_internal_leave(&scope, status);
}

// The first run warms up, and is the one that --verify and --out see.
static tile_status run_and_time(workload *load)
{
    bench state = {.load = load};
    tile_arg *results = NULL;
    TRY(workload_run(load, &results));
    if (load->gpu) {
        TRY(bench_gpu(&state));
    } else {
        TRY(workload_copy(load, &state.scratch));
        TRY(measure(&state, time_interpreter));
    }
    return workload_deliver(load, results, false);
}

tile_status command_bench(invocation *call)
{
    return workload_perform(call, run_and_time);
}
