// Turns the arguments of a Python call into those of a launch, and chooses its device and stream.
#include "runtime/python/native/native.h"

#include "runtime/describe.h"

#include <stdio.h>

// Makes the list if there is none. `stolen` is NULL if making it failed.
static bool append(PyObject **list, PyObject *stolen)
{
    if (stolen && !*list) {
        *list = PyList_New(0);
    }
    bool appended = stolen && *list && PyList_Append(*list, stolen) == 0;
    Py_XDECREF(stolen);
    return appended;
}

static bool read_plain_number(const char *name, PyObject *number, tile_arg *arg)
{
    if (PyBool_Check(number)) {
        *arg = tile_bool(number == Py_True);
    } else if (PyFloat_Check(number)) {
        *arg = tile_float(PyFloat_AsDouble(number));
    } else {
        int overflow = 0;
        *arg = tile_int(PyLong_AsLongLongAndOverflow(number, &overflow));
        if (overflow) {
            *arg = tile_uint(PyLong_AsUnsignedLongLong(number));
        }
        if (overflow && PyErr_Occurred()) {
            PyErr_Clear();
            return refuse("%s: the integer does not fit in 64 bits", name);
        }
    }
    return true;
}

static bool read_number(const char *name, PyObject *value, tile_arg *arg)
{
    if (PyLong_Check(value) || PyFloat_Check(value)) {
        return read_plain_number(name, value, arg);
    }
    PyObject *number = PyObject_CallFunction(native.number, "sO", name, value);
    bool read = number && read_plain_number(name, number, arg);
    Py_XDECREF(number);
    return read;
}

static bool read_grid_axis(PyObject *value, int64_t *extent)
{
    tile_arg arg = {0};
    if (!read_number("grid", value, &arg)) {
        return false;
    }
    *extent = arg.value.integer;
    return arg.kind == TILE_ARG_INT || refuse("grid: %R is not a number of blocks", value);
}

static bool read_grid(PyObject *grid, tile_launch_options *options)
{
    if (!PyTuple_Check(grid) && !PyList_Check(grid)) {
        options->grid_rank = 1;
        return read_grid_axis(grid, &options->grid[0]);
    }
    Py_ssize_t rank = PySequence_Size(grid);
    bool read = (rank >= 1 && rank <= 3) || refuse("grid: expected 1 to 3 axes, not %zd", rank);
    options->grid_rank = (int)rank;
    for (int axis = 0; read && axis < rank; axis++) {
        PyObject *item = PySequence_GetItem(grid, axis);
        read = item && read_grid_axis(item, &options->grid[axis]);
        Py_XDECREF(item);
    }
    return read;
}

// The default stream has two handles, 0 and 1.
static tile_stream canonical_stream(tile_stream stream)
{
    return (uintptr_t)stream == 1 ? NULL : stream;
}

// PyTorch's streams and CuPy's have it as an attribute, which is quicker than asking Python.
static PyObject *handle_of(PyObject *stream)
{
    static PyObject *last_type;
    static PyObject *attribute; // None if there is no such
    if ((PyObject *)Py_TYPE(stream) != last_type) {
        PyObject *found = PyObject_CallFunctionObjArgs(native.stream_attribute, stream, NULL);
        if (!found) {
            return NULL;
        }
        PyObject *old[] = {last_type, attribute};
        last_type = Py_NewRef((PyObject *)Py_TYPE(stream));
        attribute = found;
        Py_XDECREF(old[0]);
        Py_XDECREF(old[1]);
    }
    return attribute != Py_None ? PyObject_GetAttr(stream, attribute)
                                : PyObject_CallFunctionObjArgs(native.stream_handle, stream, NULL);
}

static bool read_stream(kernel_call *call, PyObject *stream)
{
    PyObject *handle = handle_of(stream);
    call->given_stream = stream;
    call->options.stream = handle ? canonical_stream(PyLong_AsVoidPtr(handle)) : NULL;
    Py_XDECREF(handle);
    return !PyErr_Occurred();
}

static bool read_extent(kernel_call *call, PyObject *keyword, PyObject *value)
{
    tile_arg *arg = &call->args[call->count++];
    const char *name = PyUnicode_AsUTF8AndSize(keyword, NULL);
    bool read = name && read_number(name, value, arg);
    arg->name = name;
    return read;
}

static bool read_keyword(kernel_call *call, PyObject *keyword, PyObject *value, long role)
{
    switch (role) {
    case ROLE_EXTENT:
        return read_extent(call, keyword, value);
    case ROLE_GRID:
        return read_grid(value, &call->options);
    case ROLE_STREAM:
        return read_stream(call, value);
    case ROLE_LIKE:
        call->like = value;
        return true;
    default:
        if (call->values[role]) {
            return refuse("%s: %U is given twice", call->self->signature->name, keyword);
        }
        call->values[role] = value;
        return true;
    }
}

static bool refuse_keyword(const kernel_call *call, PyObject *keyword)
{
    const char *hint = "";
    if (PyUnicode_CompareWithASCIIString(keyword, "num_warps") == 0) {
        hint = "; Triton's `num_warps=` is `warps=` here";
    } else if (PyUnicode_CompareWithASCIIString(keyword, "num_stages") == 0) {
        hint = "; Triton's `num_stages=` is `stages=` here";
    }
    return refuse("there is no parameter %R in %s%s", keyword, call->self->signature->text, hint);
}

static bool read_keywords(kernel_call *call, PyObject *kwargs)
{
    bool has_constants = false;
    Py_ssize_t position = 0;
    PyObject *keyword = NULL;
    PyObject *value = NULL;
    while (PyDict_Next(kwargs, &position, &keyword, &value)) {
        PyObject *found = PyDict_GetItem(call->self->roles, keyword);
        if (!found) {
            return refuse_keyword(call, keyword);
        }
        long role = PyLong_AsLong(found);
        if (role == ROLE_CONSTANT) {
            has_constants = true;
        } else if (value != Py_None && !read_keyword(call, keyword, value, role)) {
            return false;
        }
    }
    return !has_constants || defines_apply(call->self, kwargs, false, &call->kernel);
}

static bool refuse_places(const kernel_call *call, const char *name, int device)
{
    if (device == PLACE_HOST) {
        return refuse("%s is on the host, but %s is on a GPU", name, call->placed_by);
    }
    if (call->device == PLACE_HOST) {
        return refuse("%s is on a GPU, but %s is on the host", name, call->placed_by);
    }
    return refuse("%s is on GPU %d, but %s is on GPU %d", name, device, call->placed_by,
                  call->device);
}

static bool join_place(kernel_call *call, const char *name, int device)
{
    if (device == PLACE_NOWHERE) {
        return refuse("%s has only a shape and a type, with no memory to run on", name);
    }
    if (device == PLACE_SOME_GPU) {
        call->options.flags &= ~TILE_LAUNCH_ON_DEVICE;
    }
    if (!call->placed_by || (call->device == PLACE_SOME_GPU && device != PLACE_HOST)) {
        call->placed_by = name;
        call->device = call->options.device = device;
    }
    bool agrees = device == call->device || (device == PLACE_SOME_GPU && call->device >= 0);
    return agrees || refuse_places(call, name, device);
}

static bool ask_stream(kernel_call *call, array_origin *origin)
{
    if (!origin->exchange || origin->device == PLACE_HOST) {
        return true;
    }
    if (origin->exchange != call->asked) {
        call->asked = origin->exchange;
        if (call->asked->current_stream(DLPACK_CUDA, origin->device, &call->asked_stream) != 0) {
            return false;
        }
    }
    origin->has_stream = true;
    origin->stream = call->asked_stream;
    return true;
}

// The array's owner works on `stream`, and might reuse its memory there while the kernel runs.
static bool borrow(kernel_call *call, PyObject *array, tile_stream stream)
{
    return append(&call->borrowed,
                  Py_BuildValue("ON", array_unviewed(array), PyLong_FromVoidPtr(stream)));
}

// The launch follows the first array's stream. Where frameworks disagree, it waits for the other's
// work before, and the call waits for it after.
static bool join_stream(kernel_call *call, array_origin *origin, PyObject *argument)
{
    call->wait |= origin->wait;
    if (!ask_stream(call, origin)) {
        return false;
    }
    if (!origin->has_stream || origin->device == PLACE_HOST) {
        return true;
    }
    tile_stream stream = canonical_stream(origin->stream);
    if (!call->has_stream && !call->given_stream) {
        call->has_stream = true;
        call->options.stream = stream;
    }
    if (stream == call->options.stream) {
        return true;
    }
    if (call->given_stream) {
        return !argument || borrow(call, argument, stream);
    }
    call->wait = true;
    return device_synchronize(origin->device, stream);
}

// `is_given` is false for `like`, and for a result that was allocated for the launch's stream.
static bool read_array(kernel_call *call, const char *name, PyObject *value, tile_arg *arg,
                       bool is_given)
{
    array_origin origin;
    if (!array_read(name, value, call->notes, arg, &origin) ||
        (origin.owner && !append(&call->kept, origin.owner))) {
        return false;
    }
    if (origin.device == PLACE_ANYWHERE) {
        return true;
    }
    if (!call->like) {
        call->like = value;
    }
    call->has_tensors |= torch_is_tensor(value);
    call->has_ours |= origin.is_ours;
    call->is_followed |= origin.is_followed;
    return !call->runs || (join_place(call, name, origin.device) &&
                           join_stream(call, &origin, is_given ? value : NULL));
}

// The call keeps the items as they are now, whatever becomes of the list.
static bool read_list(kernel_call *call, int index)
{
    const char *name = call->self->signature->params[index]->name;
    PyObject *value = call->values[index];
    // A `tilec.View` is a tuple too.
    if ((!PyList_Check(value) && !PyTuple_Check(value)) || array_unviewed(value) != value) {
        return refuse("%s: expected a list or a tuple of arrays, not %R", name, Py_TYPE(value));
    }
    PyObject *items = PySequence_Tuple(value);
    if (!append(&call->kept, items)) {
        return false;
    }
    call->values[index] = items;
    Py_ssize_t count = PyTuple_Size(items);
    PyObject *room = PyByteArray_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(tile_arg));
    if (!append(&call->kept, room)) {
        return false;
    }
    void *bytes = count ? PyByteArray_AsString(room) : NULL;
    tile_arg *args = bytes;
    call->args[index] = tile_list(args, count);
    char label[128];
    bool read = true;
    for (Py_ssize_t i = 0; read && i < count; i++) {
        snprintf(label, sizeof label, "%.100s[%zd]", name, i);
        read = read_array(call, label, PyTuple_GetItem(items, i), &args[i], true);
        call->placed_by = call->placed_by == label ? name : call->placed_by;
    }
    return read;
}

static bool read_scalar(kernel_call *call, const char *name, PyObject *value, tile_arg *arg)
{
    // A tensor's number, too, may have a gradient.
    call->is_followed |= !PyLong_Check(value) && !PyFloat_Check(value) &&
                         PyObject_HasAttrString(value, "requires_grad");
    return read_number(name, value, arg);
}

static bool read_parameters(kernel_call *call)
{
    const tile_signature *signature = call->self->signature;
    tile_arg unused;
    bool read = !call->like || read_array(call, "like", call->like, &unused, false);
    for (int i = 0; read && i < signature->param_count; i++) {
        const tile_param *param = signature->params[i];
        PyObject *value = call->values[i];
        if (value && described_is_list(param)) {
            read = read_list(call, i);
        } else if (value) {
            read = param->kind == TILE_PARAM_SCALAR
                       ? read_scalar(call, param->name, value, &call->args[i])
                       : read_array(call, param->name, value, &call->args[i], true);
        }
    }
    return read;
}

static bool begin(kernel_call *call, kernel_object *self, Py_ssize_t given, Py_ssize_t keywords,
                  bool runs)
{
    const tile_signature *signature = self->signature;
    *call = (kernel_call){
        .self = self,
        .kernel = self->kernel,
        .count = signature->param_count,
        .runs = runs,
        .device = PLACE_HOST,
        .options = {.size = sizeof call->options, .flags = TILE_LAUNCH_ON_DEVICE},
    };
    if (given > signature->param_count) {
        return refuse("%zd arguments are too many for %s", given, signature->text);
    }
    Py_ssize_t room = signature->param_count + keywords;
    call->args = PyMem_Calloc((size_t)room, sizeof(tile_arg) + sizeof(PyObject *));
    if (!call->args) {
        PyErr_NoMemory();
        return false;
    }
    call->values = (PyObject **)(call->args + room);
    return true;
}

bool call_bind(kernel_call *call, kernel_object *self, PyObject *args, PyObject *kwargs, bool runs)
{
    Py_ssize_t given = PyTuple_Size(args);
    if (!begin(call, self, given, kwargs ? PyDict_Size(kwargs) : 0, runs)) {
        return false;
    }
    for (Py_ssize_t i = 0; i < given; i++) {
        PyObject *value = PyTuple_GetItem(args, i);
        call->values[i] = value == Py_None ? NULL : value;
    }
    return (!kwargs || read_keywords(call, kwargs)) && read_parameters(call) &&
           (!runs || call_prepare(call));
}

bool call_bind_launch(kernel_call *call, kernel_object *self, const object_list *args,
                      PyObject *grid, PyObject *stream, array_notes *notes)
{
    if (!begin(call, self, args->count, 0, true)) {
        return false;
    }
    call->notes = notes;
    for (int i = 0; i < args->count; i++) {
        call->values[i] = args->items[i] == Py_None ? NULL : args->items[i];
    }
    return (grid == Py_None || read_grid(grid, &call->options)) &&
           (stream == Py_None || read_stream(call, stream)) && read_parameters(call) &&
           call_prepare(call);
}

void call_release(kernel_call *call)
{
    PyMem_Free(call->args);
    Py_XDECREF(call->kept);
    Py_XDECREF(call->borrowed);
}

bool call_resolve(kernel_call *call)
{
    PyThreadState *thread = PyEval_SaveThread();
    tile_status status = tile_resolve(call->kernel, call->args, call->count, call->args);
    PyEval_RestoreThread(thread);
    call->count = call->self->signature->param_count;
    return report(status);
}

static bool allocate_result(kernel_call *call, int index)
{
    const char *name = call->self->signature->params[index]->name;
    tile_arg *arg = &call->args[index];
    tile_dtype type = arg->type;
    PyObject *result = call->runs ? torch_allocate(call, arg) : NULL;
    if (!result && !PyErr_Occurred()) {
        result =
            PyObject_CallFunction(native.allocate, "sONiO", name, call->like ? call->like : Py_None,
                                  tuple_of_ints(arg->shape, arg->rank), (int)type,
                                  call->given_stream ? call->given_stream : Py_None);
    }
    if (!append(&call->kept, result) || !read_array(call, name, result, arg, false)) {
        return false;
    }
    if (tile_dtype_size(arg->type) != tile_dtype_size(type)) {
        return refuse("%s: the framework cannot hold %s", name, tile_dtype_name(type));
    }
    // An f32 array holds tf32, and nobody else has yet seen this array, even if it is immutable.
    arg->type = type;
    arg->flags = 0;
    call->values[index] = result;
    return true;
}

// An optional array stays out, even if the kernel is compiled for it: the launch then says so.
static bool resolve_results(kernel_call *call)
{
    const tile_signature *signature = call->self->signature;
    bool resolved = call_resolve(call);
    for (int i = 0; i < signature->param_count; i++) {
        if (signature->params[i]->is_optional && !call->values[i]) {
            call->args[i] = tile_none();
        }
    }
    return resolved;
}

bool call_allocate_results(kernel_call *call)
{
    const tile_signature *signature = call->self->signature;
    bool resolved = false;
    for (int i = 0; i < signature->param_count; i++) {
        tile_param_kind kind = signature->params[i]->kind;
        if (call->values[i] || kind == TILE_PARAM_SCALAR || signature->params[i]->is_optional) {
            continue;
        }
        if (kind != TILE_PARAM_RESULT) {
            return refuse("%s is missing, in %s", signature->params[i]->name, signature->text);
        }
        resolved = resolved || resolve_results(call);
        if (!resolved || !allocate_result(call, i)) {
            return false;
        }
    }
    return true;
}

PyObject *call_results(const kernel_call *call)
{
    const tile_signature *signature = call->self->signature;
    int first = signature->param_count;
    while (first > 0 && signature->params[first - 1]->kind == TILE_PARAM_RESULT) {
        first--;
    }
    int count = signature->param_count - first;
    if (count <= 1) {
        return Py_NewRef(count == 1 ? call->values[first] : Py_None);
    }
    PyObject *results = PyTuple_New(count);
    for (int i = 0; results && i < count; i++) {
        PyTuple_SetItem(results, i, Py_NewRef(call->values[first + i]));
    }
    return results;
}
