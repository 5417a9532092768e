// What only a caller in C sees of tile_tune. tests/python has the rest.
#include "tests/runtime/cuda_host.h"

#include <pthread.h>
#include <string.h>
#include <tile/tune.h>

static const char source[] = "@tune(TILE = [32, 64, 1 << 21])\n"
                             "kernel k<TILE = 16>(y: mut f32[N]) grid(cdiv(N, TILE)) {\n"
                             "    store(y, [bid(0)], load(y, [bid(0)], [TILE]) + y[-1] + 1);\n"
                             "}\n";

typedef struct {
    pthread_t caller;
    int warnings, progress_calls;
} observer;

static void on_diagnostic(const tile_diagnostic *diagnostic, void *user)
{
    observer *seen = user;
    EXPECT(pthread_equal(pthread_self(), seen->caller));
    EXPECT(diagnostic->severity == TILE_SEVERITY_WARNING);
    seen->warnings++;
}

static void on_progress(const char *phase, int done, int total, void *user)
{
    observer *seen = user;
    EXPECT(pthread_equal(pthread_self(), seen->caller) && *phase && done <= total);
    seen->progress_calls++;
}

static float first_element(const tile_arg *array)
{
    float value = -1;
    OK(tile_copy_to_host(&value, array->value.data, sizeof value));
    return value;
}

static void test_misuse(tile_kernel *kernel, const tile_arg *y)
{
    tile_tuning *tuning = &(tile_tuning){0};
    EXPECT(tile_tune(NULL, y, 1, NULL, &tuning) == TILE_ERROR_USAGE && !tuning);
    tile_tune_options options = {sizeof options, .candidate_count = 1};
    EXPECT(tile_tune(kernel, y, 1, &options, NULL) == TILE_ERROR_USAGE);
    options.candidates = &(tile_candidate){NULL, 1};
    EXPECT(tile_tune(kernel, y, 1, &options, NULL) == TILE_ERROR_USAGE);
    EXPECT(tile_tune(kernel, NULL, 0, NULL, NULL) != TILE_OK);
    tile_tuning_free(NULL);
}

int main(void)
{
    observer seen = {.caller = pthread_self()};
    tile_compile_options compiling = {sizeof compiling, TILE_COMPILE_NO_DISK_CACHE,
                                      .on_diagnostic = on_diagnostic, .user = &seen};
    tile_module *module = NULL;
    OK(tile_compile(source, &compiling, &module));
    tile_kernel *kernel = tile_module_kernel_at(module, 0);
    float zeros[100] = {0};
    tile_arg y = tile_named("y", tile_vector(NULL, TILE_F32, 100));
    OK(tile_buffer_alloc(1, sizeof zeros, &y.value.data));
    OK(tile_copy_to_device(y.value.data, zeros, sizeof zeros));

    tile_tuning *tuning = NULL;
    tile_tune_options options = {sizeof options, TILE_TUNE_NO_LAUNCH, .on_progress = on_progress,
                                 .user = &seen};
    OK(tile_tune(kernel, &y, 1, &options, &tuning));
    EXPECT(first_element(&y) == 0 && seen.warnings == 1 && seen.progress_calls > 0);
    EXPECT(tuning->trial_count == 4 && tuning->trials[3]->problem && !tuning->best->problem);
    EXPECT(strcmp(tuning->trials[1]->label, "TILE=32") == 0);
    tile_tuning_free(tuning);

    OK(tile_tune(kernel, &y, 1, NULL, NULL));
    test_misuse(kernel, &y);
    EXPECT(first_element(&y) == 1);
    OK(tile_buffer_free(y.value.data));
    tile_module_free(module);
    return 0;
}
