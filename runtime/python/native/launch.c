// Runs a call that is bound.
#include "runtime/python/native/native.h"

static tile_status interpret(const kernel_call *call)
{
    tile_interpret_options options = {
        .size = sizeof options,
        .flags = call->self->library->interpreter_checks ? 0 : TILE_INTERPRET_UNCHECKED,
        .grid_rank = call->options.grid_rank,
        .on_print = print_to_stdout,
        .on_diagnostic = note_interpreter_diagnostic,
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
