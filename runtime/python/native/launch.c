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

typedef struct {
    PyObject *watcher;
    int64_t last_poll;
    bool has_raised; // the exception is left set
} interpreter_run;

// Lets Ctrl-C end a long run.
static int is_interrupted(void *user)
{
    interpreter_run *run = user;
    if (!run->has_raised && coarse_nanoseconds() - run->last_poll >= NANOSECONDS_BETWEEN_POLLS) {
        PyGILState_STATE gil = PyGILState_Ensure();
        run->has_raised = PyErr_CheckSignals() < 0;
        PyGILState_Release(gil);
        run->last_poll = coarse_nanoseconds();
    }
    return run->has_raised;
}

static void show_value(const tile_named_value *named, void *user)
{
    interpreter_run *run = user;
    if (run->has_raised) {
        return;
    }
    const tile_arg *array = &named->elements;
    Py_ssize_t size = (Py_ssize_t)tile_dtype_size(array->type);
    for (int axis = 0; axis < array->rank; axis++) {
        size *= array->shape[axis];
    }
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *outcome = PyObject_CallFunction(
        run->watcher, "sNissNN", named->name, decode(named->file), named->line,
        tile_dtype_name(named->type), tile_dtype_name(array->type),
        tuple_of_ints(array->shape, array->rank),
        PyByteArray_FromStringAndSize(array->value.data, size));
    run->has_raised = !outcome;
    Py_XDECREF(outcome);
    PyGILState_Release(gil);
}

static tile_status interpret(const kernel_call *call)
{
    interpreter_run run = {call->watcher, .last_poll = coarse_nanoseconds()};
    tile_interpret_options options = {
        .size = sizeof options,
        .flags = call->self->library->interpreter_checks ? 0 : TILE_INTERPRET_UNCHECKED,
        .grid_rank = call->options.grid_rank,
        .on_print = print_to_stdout,
        .on_diagnostic = note_interpreter_diagnostic,
        .user = &run,
        .should_stop = is_interrupted,
        .on_value = call->watcher ? show_value : NULL,
    };
    memcpy(options.grid, call->options.grid, sizeof options.grid);
    memcpy(options.block, call->block, sizeof options.block);
    tile_status status = tile_interpret(call->kernel, call->args, call->count, &options);
    return run.has_raised ? TILE_ERROR_STOPPED : status;
}

static tile_status launch(const kernel_call *call)
{
    tile_status status = tile_launch(call->kernel, call->args, call->count, &call->options);
    if (status == TILE_OK && call->wait) {
        status = tile_synchronize(call->device, call->options.stream);
    }
    return status;
}

static PyObject *value_at(const void *values, int index)
{
    PyObject *value = ((PyObject *const *)values)[index];
    return Py_NewRef(value ? value : Py_None);
}

static PyObject *values_of(const kernel_call *call)
{
    return tuple_of((const void *)call->values, call->self->signature->param_count, value_at);
}

static bool is_followed(const kernel_call *call)
{
    return call->is_followed || (call->has_ours && call->options.stream);
}

static bool succeeded(PyObject *outcome)
{
    Py_XDECREF(outcome);
    return outcome != NULL;
}

bool call_prepare(kernel_call *call)
{
    call->is_followed = call->is_followed || (call->has_tensors && torch_is_unusual(call));
    return !is_followed(call) ||
           succeeded(PyObject_CallFunction(native.before_launch, "ONOiN", call->self,
                                           values_of(call), call->like ? call->like : Py_None,
                                           call->device, PyLong_FromVoidPtr(call->options.stream)));
}

static bool tell_owners(const kernel_call *call)
{
    tile_stream stream = call->options.stream;
    if (call->borrowed &&
        !succeeded(PyObject_CallFunction(native.hold_memory, "OiNO", call->borrowed, call->device,
                                         PyLong_FromVoidPtr(stream), call->given_stream))) {
        return false;
    }
    if (is_followed(call)) {
        return succeeded(PyObject_CallFunction(native.after_launch, "ONiN", call->self,
                                               values_of(call), call->device,
                                               PyLong_FromVoidPtr(stream)));
    }
    torch_count_writes(call);
    return true;
}

bool call_conclude(const kernel_call *call, tile_status status)
{
    if (report(status)) {
        return tell_owners(call);
    }
    // A run that was cut short, or whose warning was raised, has written all the same.
    if (status == TILE_OK || status == TILE_ERROR_ASSERT || status == TILE_ERROR_STOPPED) {
        PyObject *type = NULL;
        PyObject *value = NULL;
        PyObject *traceback = NULL;
        PyErr_Fetch(&type, &value, &traceback);
        tell_owners(call);
        PyErr_Restore(type, value, traceback);
    }
    return false;
}

bool call_run(const kernel_call *call)
{
    bool on_host = call->device == PLACE_HOST;
    PyThreadState *thread = PyEval_SaveThread();
    tile_status status = on_host ? interpret(call) : launch(call);
    PyEval_RestoreThread(thread);
    if (!on_host && status == TILE_OK) {
        library_keep_if_captured(call->self->library, call->options.stream);
    }
    return call_conclude(call, status);
}
