// The type of kernels: calling one launches it.
#include "runtime/python/native/native.h"

#include <structmember.h>

static bool add_role(PyObject *roles, const char *keyword, long role)
{
    PyObject *number = PyLong_FromLong(role);
    bool added = number && PyDict_SetItemString(roles, keyword, number) == 0;
    Py_XDECREF(number);
    return added;
}

// The kernel's own names go in last, and so win.
static bool add_roles(PyObject *roles, const tile_signature *signature)
{
    static const struct {
        const char *keyword;
        int role;
    } options[] = {
        {"grid", ROLE_GRID},      {"grid_", ROLE_GRID},      {"stream", ROLE_STREAM},
        {"stream_", ROLE_STREAM}, {"like", ROLE_LIKE},       {"like_", ROLE_LIKE},
        {"warps", ROLE_CONSTANT}, {"stages", ROLE_CONSTANT},
    };
    bool added = true;
    for (size_t i = 0; added && i < sizeof options / sizeof *options; i++) {
        added = add_role(roles, options[i].keyword, options[i].role);
    }
    for (int i = 0; added && i < signature->extent_count; i++) {
        added = add_role(roles, signature->extents[i], ROLE_EXTENT);
    }
    for (int i = 0; added && i < signature->constant_count; i++) {
        added = add_role(roles, signature->constants[i].name, ROLE_CONSTANT);
    }
    for (int i = 0; added && i < signature->param_count; i++) {
        added = add_role(roles, signature->params[i]->name, i);
    }
    return added;
}

static PyObject *kernel_wrap(PyTypeObject *type, library_object *library, tile_kernel *kernel)
{
    kernel_object *self = (kernel_object *)PyType_GenericAlloc(type, 0);
    if (!self) {
        return NULL;
    }
    self->library = (library_object *)Py_NewRef(&library->base);
    self->kernel = kernel;
    self->signature = tile_kernel_signature(kernel);
    self->roles = PyDict_New();
    if (!self->roles || !add_roles(self->roles, self->signature)) {
        Py_DECREF(&self->base);
        return NULL;
    }
    return &self->base;
}

static PyObject *kernel_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs))
{
    library_object *library = NULL;
    int index = 0;
    if (!PyArg_ParseTuple(args, "O!i", native.library_type, &library, &index)) {
        return NULL;
    }
    tile_kernel *kernel = tile_module_kernel_at(library->module, index);
    if (!kernel) {
        return PyErr_Format(PyExc_IndexError, "there is no kernel %d", index);
    }
    return kernel_wrap(type, library, kernel);
}

static void kernel_dealloc(PyObject *object)
{
    kernel_object *self = (kernel_object *)object;
    PyTypeObject *type = Py_TYPE(object);
    Py_XDECREF(self->roles);
    Py_DECREF(&self->library->base);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

static PyObject *kernel_call_it(PyObject *self, PyObject *args, PyObject *kwargs)
{
    kernel_call call;
    bool ran = call_bind(&call, (kernel_object *)self, args, kwargs, true) &&
               call_allocate_results(&call) && call_run(&call);
    PyObject *results = ran ? call_results(&call) : NULL;
    call_release(&call);
    return results;
}

static PyObject *kernel_inspect(PyObject *self, PyObject *packed)
{
    PyObject *args = NULL;
    PyObject *kwargs = NULL;
    PyObject *watcher = NULL;
    int64_t block[3];
    if (!PyArg_ParseTuple(packed, "O!O!(LLL)O", &PyTuple_Type, &args, &PyDict_Type, &kwargs,
                          &block[0], &block[1], &block[2], &watcher)) {
        return NULL;
    }
    kernel_call call;
    bool ran = call_bind(&call, (kernel_object *)self, args, kwargs, true);
    if (ran && call.device != PLACE_HOST) {
        ran = refuse("inspect runs on the interpreter, so it needs arrays on the host");
    }
    call.watcher = watcher;
    memcpy(call.block, block, sizeof block);
    ran = ran && call_allocate_results(&call) && call_run(&call);
    PyObject *results = ran ? call_results(&call) : NULL;
    call_release(&call);
    return results;
}

static PyObject *kernel_signature(PyObject *self, PyObject *Py_UNUSED(none))
{
    return signature_as_tuple(((kernel_object *)self)->signature);
}

static PyObject *kernel_specialize(PyObject *object, PyObject *constants)
{
    kernel_object *self = (kernel_object *)object;
    tile_kernel *kernel = NULL;
    if (!defines_apply(self, constants, true, &kernel)) {
        return NULL;
    }
    return kernel_wrap(Py_TYPE(object), self->library, kernel);
}

static PyObject *instantiate(kernel_call *call, tile_emit_options Py_UNUSED(options))
{
    tile_kernel *instance = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    tile_status status = tile_kernel_instantiate(call->kernel, call->args, call->count, &instance);
    PyEval_RestoreThread(thread);
    if (!report(status)) {
        return NULL;
    }
    return kernel_wrap(Py_TYPE(&call->self->base), call->self->library, instance);
}

static PyObject *resolve(kernel_call *call, tile_emit_options Py_UNUSED(options))
{
    const tile_signature *signature = call->self->signature;
    PyObject *results = call_resolve(call) ? PyList_New(0) : NULL;
    for (int i = 0; results && i < signature->param_count; i++) {
        if (signature->params[i]->kind != TILE_PARAM_RESULT) {
            continue;
        }
        const tile_arg *arg = &call->args[i];
        PyObject *item =
            Py_BuildValue("sNs", signature->params[i]->name, tuple_of_ints(arg->shape, arg->rank),
                          tile_dtype_name(arg->type));
        if (!item || PyList_Append(results, item) < 0) {
            Py_CLEAR(results);
        }
        Py_XDECREF(item);
    }
    return results;
}

// The code depends on alignment and overlap. Arrays with no memory are taken to be aligned, and far
// from each other and from all real ones.
static void invent_addresses(kernel_call *call)
{
    for (int i = 0; i < call->count; i++) {
        tile_arg *arg = &call->args[i];
        if (arg->kind == TILE_ARG_ARRAY && !arg->value.data && !(arg->flags & TILE_ARG_UNCHECKED)) {
            arg->value.unsigned_integer = ((uint64_t)1 << 62) + ((uint64_t)i << 50);
        }
    }
}

static PyObject *emit(kernel_call *call, tile_emit_options options)
{
    bool has_arguments = false;
    for (int i = 0; i < call->count; i++) {
        has_arguments |= call->args[i].kind != TILE_ARG_NONE;
    }
    options.kernel = call->kernel;
    if (has_arguments) {
        if (!call_resolve(call)) {
            return NULL;
        }
        invent_addresses(call);
        options.args = call->args;
        options.arg_count = call->count;
        options.launch = &call->options;
    }
    return library_emit(call->self->library, &options);
}

// Answers a question about the call in `packed`: its arguments, its keywords, and what to emit.
static PyObject *ask(PyObject *self, PyObject *packed,
                     PyObject *(*answer)(kernel_call *, tile_emit_options))
{
    PyObject *args = NULL;
    PyObject *kwargs = NULL;
    int stage = 0;
    const char *entries = NULL;
    if (!PyArg_ParseTuple(packed, "O!O!|iz", &PyTuple_Type, &args, &PyDict_Type, &kwargs, &stage,
                          &entries)) {
        return NULL;
    }
    kernel_call call;
    bool bound = call_bind(&call, (kernel_object *)self, args, kwargs, false);
    tile_emit_options options = {.stage = (tile_stage)stage, .entries = entries};
    PyObject *result = bound ? answer(&call, options) : NULL;
    call_release(&call);
    return result;
}

static PyObject *kernel_instantiate(PyObject *self, PyObject *packed)
{
    return ask(self, packed, instantiate);
}

static PyObject *kernel_resolve(PyObject *self, PyObject *packed)
{
    return ask(self, packed, resolve);
}

static PyObject *kernel_emit(PyObject *self, PyObject *packed)
{
    return ask(self, packed, emit);
}

static PyMethodDef kernel_methods[] = {
    {"_signature", kernel_signature, METH_NOARGS, NULL},
    {"_specialize", kernel_specialize, METH_O, NULL},
    {"_instantiate", kernel_instantiate, METH_VARARGS, NULL},
    {"_resolve", kernel_resolve, METH_VARARGS, NULL},
    {"_emit", kernel_emit, METH_VARARGS, NULL},
    {"_inspect", kernel_inspect, METH_VARARGS, NULL},
    {"_tune", kernel_tune, METH_VARARGS, NULL},
    {"_choose", kernel_choose, METH_VARARGS, NULL},
    {"_prepare", kernel_prepare, METH_VARARGS, NULL},
    {"_explain", kernel_explain, METH_VARARGS, NULL},
    {0},
};

static PyMemberDef kernel_members[] = {
    {"_evades_autograd", T_BOOL, offsetof(kernel_object, evades_autograd), 0, NULL},
    {0},
};

static PyType_Slot kernel_slots[] = {
    {Py_tp_members, kernel_members},         {Py_tp_new, (void *)kernel_new},
    {Py_tp_dealloc, (void *)kernel_dealloc}, {Py_tp_call, (void *)kernel_call_it},
    {Py_tp_methods, kernel_methods},         {0},
};

PyType_Spec kernel_spec = {
    .name = "tilec._native.Kernel",
    .basicsize = sizeof(kernel_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = kernel_slots,
};
