// Runs a call that is bound.
#include "runtime/python/native/native.h"

#include <time.h>

#define NANOSECONDS_BETWEEN_POLLS 50000000

static int64_t coarse_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return ((int64_t)now.tv_sec * 1000000000) + now.tv_nsec;
}

// Lets Ctrl-C end a long run. If a signal's handler raises, its exception is left set.
static int is_interrupted(void *user)
{
    int64_t *last_poll = user;
    if (coarse_nanoseconds() - *last_poll < NANOSECONDS_BETWEEN_POLLS) {
        return false;
    }
    PyGILState_STATE gil = PyGILState_Ensure();
    bool has_raised = PyErr_CheckSignals() < 0;
    PyGILState_Release(gil);
    *last_poll = coarse_nanoseconds();
    return has_raised;
}

static tile_status interpret(const kernel_call *call)
{
    int64_t last_poll = coarse_nanoseconds();
    tile_interpret_options options = {
        .size = sizeof options,
        .flags = call->self->library->interpreter_checks ? 0 : TILE_INTERPRET_UNCHECKED,
        .grid_rank = call->options.grid_rank,
        .on_print = print_to_stdout,
        .on_diagnostic = note_interpreter_diagnostic,
        .user = &last_poll,
        .should_stop = is_interrupted,
    };
    memcpy(options.grid, call->options.grid, sizeof options.grid);
    return tile_interpret(call->kernel, call->args, call->count, &options);
}

static tile_status launch(const kernel_call *call)
{
    tile_status status = tile_launch(call->kernel, call->args, call->count, &call->options);
    if (status == TILE_OK && call->wait) {
        status = tile_synchronize(call->device, call->options.stream);
    }
    return status;
}

bool call_run(const kernel_call *call)
{
    bool on_host = call->device == PLACE_HOST;
    // The default stream cannot be captured.
    call->self->library->maybe_captured |= !on_host && call->options.stream != NULL;
    PyThreadState *thread = PyEval_SaveThread();
    tile_status status = on_host ? interpret(call) : launch(call);
    PyEval_RestoreThread(thread);
    return report(status);
}
