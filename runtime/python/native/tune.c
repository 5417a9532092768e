// The methods of kernels and libraries that are about tuning.
#include "runtime/python/native/native.h"

#include "compiler/tune/winner.h"

typedef struct {
    tile_candidate *candidates;
    int count;
} candidate_list;

static void free_candidates(const candidate_list *list)
{
    for (int i = 0; i < list->count; i++) {
        PyMem_Free((void *)list->candidates[i].defines);
    }
    PyMem_Free(list->candidates);
}

static bool read_candidates(PyObject *tuples, candidate_list *list)
{
    Py_ssize_t total = PyTuple_Size(tuples);
    list->candidates = PyMem_Calloc((size_t)total, sizeof *list->candidates);
    if (!list->candidates) {
        PyErr_NoMemory();
        return false;
    }
    while (list->count < total) {
        PyObject *pairs = PyTuple_GetItem(tuples, list->count);
        tile_candidate *candidate = &list->candidates[list->count++];
        candidate->defines = defines_read(pairs, &candidate->define_count);
        if (!candidate->defines) {
            return false;
        }
    }
    return true;
}

static void show_progress(const char *phase, int done, int total, void *function)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *outcome = PyObject_CallFunction(function, "sii", phase, done, total);
    if (!outcome) {
        // Tuning cannot be stopped half-way, so an interrupt is raised again when it is over.
        bool interrupted = PyErr_ExceptionMatches(PyExc_KeyboardInterrupt);
        PyErr_Clear();
        if (interrupted) {
            PyErr_SetInterrupt();
        }
    }
    Py_XDECREF(outcome);
    PyGILState_Release(gil);
}

static PyObject *trial_at(const void *items, int index)
{
    const tile_trial *trial = ((const tile_trial *const *)items)[index];
    const tile_candidate *candidate = &trial->candidate;
    return Py_BuildValue("NdN", tuple_of(candidate->defines, candidate->define_count, define_at),
                         trial->microseconds,
                         trial->problem ? decode(trial->problem) : Py_NewRef(Py_None));
}

// A converter for PyArg_ParseTuple, of a kernel or None.
static int read_then(PyObject *object, void *address)
{
    if (object != Py_None && !PyObject_TypeCheck(object, (PyTypeObject *)native.kernel_type)) {
        return refuse("then: expected a kernel, not %R", object);
    }
    *(tile_kernel **)address = object == Py_None ? NULL : ((kernel_object *)object)->kernel;
    return true;
}

static PyObject *tune(const kernel_call *call, tile_tune_options *options)
{
    // Nothing is measured on the host, but a mistake should not wait for a GPU.
    for (int i = 0; call->device == PLACE_HOST && i < options->candidate_count; i++) {
        const tile_candidate *each = &options->candidates[i];
        tile_kernel *unused = NULL;
        if (!report(
                tile_kernel_specialize(call->kernel, each->defines, each->define_count, &unused))) {
            return NULL;
        }
    }
    if (call->device == PLACE_HOST && options->then) {
        return Py_BuildValue("OO()", Py_None, Py_None);
    }
    if (call->device == PLACE_HOST) {
        return call_run(call) ? Py_BuildValue("NO()", call_results(call), Py_None) : NULL;
    }
    tile_tuning *tuning = NULL;
    options->launch = &call->options;
    PyThreadState *thread = PyEval_SaveThread();
    tile_status status = tile_tune(call->kernel, call->args, call->count, options, &tuning);
    if (status == TILE_OK && call->wait) {
        status = tile_synchronize(call->device, call->options.stream);
    }
    PyEval_RestoreThread(thread);
    PyObject *outcome = NULL;
    // A chain is only measured here.
    if (options->then ? report(status) : call_conclude(call, status)) {
        outcome = Py_BuildValue("NNN", options->then ? Py_NewRef(Py_None) : call_results(call),
                                trial_at(&tuning->best, 0),
                                tuple_of(tuning->trials, tuning->trial_count, trial_at));
    }
    tile_tuning_free(tuning);
    return outcome;
}

PyObject *kernel_tune(PyObject *self, PyObject *packed)
{
    PyObject *args = NULL;
    PyObject *kwargs = NULL;
    PyObject *tuples = NULL;
    PyObject *progress = NULL;
    unsigned flags = 0;
    tile_kernel *then = NULL;
    if (!PyArg_ParseTuple(packed, "O!O!O!IO|O&", &PyTuple_Type, &args, &PyDict_Type, &kwargs,
                          &PyTuple_Type, &tuples, &flags, &progress, read_then, &then)) {
        return NULL;
    }
    kernel_call call;
    candidate_list list = {0};
    PyObject *outcome = NULL;
    if (call_bind(&call, (kernel_object *)self, args, kwargs, true) &&
        (then || call_allocate_results(&call)) && read_candidates(tuples, &list)) {
        tile_tune_options options = {
            .size = sizeof options,
            .flags = flags,
            .candidates = list.candidates,
            .candidate_count = list.count,
            .on_progress = progress == Py_None ? NULL : show_progress,
            .user = progress,
            .then = then,
        };
        outcome = tune(&call, &options);
    }
    free_candidates(&list);
    call_release(&call);
    return outcome;
}

static PyObject *choose(const kernel_call *call, tile_kernel *then)
{
    tile_kernel *chosen = NULL;
    tile_candidate winner = {0};
    // On the host there is no winner, and the call is only checked.
    tile_launch_options on_host = {.size = sizeof on_host, .grid_rank = 1};
    PyThreadState *thread = PyEval_SaveThread();
    tile_status status =
        tile_choose(call->kernel, then, call->args, call->count,
                    call->device == PLACE_HOST ? &on_host : &call->options, &chosen, &winner);
    PyEval_RestoreThread(thread);
    return report(status) ? tuple_of(winner.defines, winner.define_count, define_at) : NULL;
}

static PyObject *prepare(const kernel_call *call, tile_kernel *Py_UNUSED(then))
{
    tile_prepared *prepared = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    tile_status status =
        tile_prepare(call->kernel, call->args, call->count, &call->options, &prepared);
    tile_prepared_free(prepared);
    PyEval_RestoreThread(thread);
    return report(status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *setting_at(const void *items, int index)
{
    const tile_setting *setting = &((const tile_setting *)items)[index];
    return Py_BuildValue("sNs", setting->name, decode(setting->value), setting->origin);
}

static PyObject *explain(const kernel_call *call, tile_kernel *then)
{
    tile_launch_options options = call->options;
    array_origin origin = {.device = PLACE_HOST};
    if (call->like && !array_read("like", call->like, NULL, &(tile_arg){0}, &origin)) {
        return NULL;
    }
    Py_XDECREF(origin.owner);
    options.device = origin.device < 0 ? TILE_CURRENT_DEVICE : origin.device;
    tile_explanation *told = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    tile_status status = tile_internal_explain(call->kernel, then, call->args, call->count,
                                               &options, origin.device == PLACE_HOST, &told);
    PyEval_RestoreThread(thread);
    PyObject *fields = NULL;
    if (report(status)) {
        fields = Py_BuildValue("NiNNdN", tuple_of(told->settings, told->setting_count, setting_at),
                               (int)told->reason, decode(told->why),
                               tuple_of(told->winner.defines, told->winner.define_count, define_at),
                               told->microseconds, decode(told->text));
    }
    tile_explanation_free(told);
    return fields;
}

// Answers a question about the call in `packed`: its arguments, its keywords, and `then`.
static PyObject *ask(PyObject *self, PyObject *packed, bool runs,
                     PyObject *(*answer)(const kernel_call *, tile_kernel *))
{
    PyObject *args = NULL;
    PyObject *kwargs = NULL;
    tile_kernel *then = NULL;
    if (!PyArg_ParseTuple(packed, "O!O!O&", &PyTuple_Type, &args, &PyDict_Type, &kwargs, read_then,
                          &then)) {
        return NULL;
    }
    kernel_call call;
    bool is_bound = call_bind(&call, (kernel_object *)self, args, kwargs, runs);
    PyObject *outcome = is_bound ? answer(&call, then) : NULL;
    call_release(&call);
    return outcome;
}

PyObject *kernel_choose(PyObject *self, PyObject *packed)
{
    return ask(self, packed, true, choose);
}

PyObject *kernel_prepare(PyObject *self, PyObject *packed)
{
    return ask(self, packed, true, prepare);
}

PyObject *kernel_explain(PyObject *self, PyObject *packed)
{
    return ask(self, packed, false, explain);
}

PyObject *library_load_winners(PyObject *self, PyObject *packed)
{
    PyObject *bytes = NULL;
    const char *name = NULL;
    if (!PyArg_ParseTuple(packed, "Sy", &bytes, &name)) {
        return NULL;
    }
    tile_status status =
        tile_winners_load(((library_object *)self)->module, PyBytes_AsString(bytes),
                          (size_t)PyBytes_Size(bytes), name);
    return report(status) ? Py_NewRef(Py_None) : NULL;
}

PyObject *library_save_winners(PyObject *self, PyObject *packed)
{
    const char *path = NULL;
    if (!PyArg_ParseTuple(packed, "y", &path)) {
        return NULL;
    }
    PyThreadState *thread = PyEval_SaveThread();
    tile_status status = tile_winners_save(((library_object *)self)->module, path);
    PyEval_RestoreThread(thread);
    return report(status) ? Py_NewRef(Py_None) : NULL;
}
