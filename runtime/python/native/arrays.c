// Reads a Python array into a tile_arg: through DLPack's exchange API if its type has that, and
// otherwise from the description that the Python layer gives.
#include "runtime/python/native/native.h"

static const struct {
    uint8_t code, bits;
    tile_dtype type;
} dlpack_types[] = {
    {DLPACK_FLOAT, 32, TILE_F32},      {DLPACK_BFLOAT, 16, TILE_BF16},
    {DLPACK_FLOAT, 16, TILE_F16},      {DLPACK_FLOAT, 64, TILE_F64},
    {DLPACK_INT, 8, TILE_I8},          {DLPACK_INT, 16, TILE_I16},
    {DLPACK_INT, 32, TILE_I32},        {DLPACK_INT, 64, TILE_I64},
    {DLPACK_UINT, 8, TILE_U8},         {DLPACK_UINT, 16, TILE_U16},
    {DLPACK_UINT, 32, TILE_U32},       {DLPACK_UINT, 64, TILE_U64},
    {DLPACK_F8E4M3FN, 8, TILE_F8E4M3}, {DLPACK_F8E5M2, 8, TILE_F8E5M2},
    {DLPACK_BOOL, 8, TILE_BOOL},
};

static bool find_dlpack_type(const dlpack_tensor *tensor, tile_dtype *type)
{
    for (size_t i = 0; i < sizeof dlpack_types / sizeof *dlpack_types; i++) {
        if (dlpack_types[i].code == tensor->type_code &&
            dlpack_types[i].bits == tensor->type_bits) {
            *type = dlpack_types[i].type;
            return tensor->type_lanes == 1;
        }
    }
    return false;
}

// Gives NULL, or why Tile cannot use the tensor.
static const char *read_tensor(const dlpack_tensor *tensor, tile_arg *arg, int *device)
{
    tile_dtype type = TILE_BOOL;
    if (!find_dlpack_type(tensor, &type)) {
        return "Tile has no element type for this array";
    }
    if (tensor->rank < 0 || tensor->rank > TILE_MAX_RANK) {
        return "the array has more than 8 axes";
    }
    if (tensor->device_kind == DLPACK_CUDA || tensor->device_kind == DLPACK_CUDA_MANAGED) {
        *device = tensor->device;
    } else if (tensor->device_kind == DLPACK_CPU || tensor->device_kind == DLPACK_CUDA_HOST) {
        *device = PLACE_HOST;
    } else {
        return "the array is not on a CUDA GPU or the host";
    }
    char *data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
    *arg = tile_array(data, type, tensor->rank, tensor->shape, tensor->strides);
    return NULL;
}

static const char exchange_name[] = "dlpack_exchange_api";

static bool may_exchange(PyObject *array)
{
    PyObject *test = PyObject_CallFunctionObjArgs(native.exchange_test, Py_TYPE(array), NULL);
    PyObject *answer = test ? PyObject_CallFunctionObjArgs(test, array, NULL) : NULL;
    bool may = answer == Py_True;
    PyErr_Clear();
    Py_XDECREF(answer);
    Py_XDECREF(test);
    return may;
}

static const dlpack_exchange *exchange_of(PyObject *object)
{
    PyObject *type = (PyObject *)Py_TYPE(object);
    static PyObject *last_type; // which the dictionary keeps alive
    static const dlpack_exchange *last_exchange;
    if (type == last_type) {
        return last_exchange;
    }
    PyObject *capsule = PyDict_GetItem(native.exchanges, type);
    if (!capsule) {
        PyObject *found = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
        PyErr_Clear();
        capsule = PyCapsule_IsValid(found, exchange_name) && may_exchange(object) ? found : Py_None;
        if (PyDict_SetItem(native.exchanges, type, capsule) < 0) {
            PyErr_Clear();
            capsule = Py_None;
        }
        Py_XDECREF(found);
    }
    const dlpack_exchange *exchange =
        capsule == Py_None ? NULL : PyCapsule_GetPointer(capsule, exchange_name);
    while (exchange && exchange->major != DLPACK_MAJOR) {
        exchange = exchange->older;
    }
    if (!exchange || !exchange->export_borrowed) {
        return NULL;
    }
    last_type = type;
    last_exchange = exchange;
    return exchange;
}

bool array_is_exchanged(PyObject *object)
{
    return exchange_of(array_unviewed(object)) != NULL;
}

static bool apply_view(PyObject *view, tile_arg *arg)
{
    PyObject *name = PyTuple_GetItem(view, 1);
    for (tile_dtype type = 0; PyUnicode_Check(name) && tile_dtype_name(type); type++) {
        if (tile_dtype_size(type) == tile_dtype_size(arg->type) &&
            PyUnicode_CompareWithASCIIString(name, tile_dtype_name(type)) == 0) {
            arg->type = type;
            return true;
        }
    }
    return false;
}

// Leaves anything unusual to the Python layer, which has the better messages.
static bool try_exchange(PyObject *object, tile_arg *arg, array_origin *origin)
{
    PyObject *array = array_unviewed(object);
    const dlpack_exchange *exchange = exchange_of(array);
    if (!exchange) {
        return false;
    }
    dlpack_tensor tensor;
    if (exchange->export_borrowed(array, &tensor) != 0) {
        PyErr_Clear();
        return false;
    }
    if (read_tensor(&tensor, arg, &origin->device) ||
        (array != object && !apply_view(object, arg))) {
        return false;
    }
    origin->exchange = exchange;
    return true;
}

static bool read_ints(const char *name, PyObject *tuple, int64_t *values, int *count)
{
    Py_ssize_t size = PyTuple_Size(tuple);
    if (size > TILE_MAX_RANK) {
        return refuse("%s: the array has %zd axes, and the most is %d", name, size, TILE_MAX_RANK);
    }
    *count = (int)size;
    for (int i = 0; i < *count && !PyErr_Occurred(); i++) {
        values[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
    }
    return !PyErr_Occurred();
}

static bool read_description(const char *name, PyObject *description, tile_arg *arg,
                             array_origin *origin)
{
    PyObject *address = NULL;
    PyObject *dtype = NULL;
    PyObject *shape = NULL;
    PyObject *strides = NULL;
    PyObject *stream = NULL;
    PyObject *owner = NULL;
    int read_only = 0;
    int wait = 0;
    int is_followed = 0;
    int is_ours = 0;
    if (!PyArg_ParseTuple(description, "OOOOipOpOpp", &address, &dtype, &shape, &strides,
                          &origin->device, &read_only, &stream, &wait, &owner, &is_followed,
                          &is_ours)) {
        return false;
    }
    int rank = 0;
    int64_t extents[TILE_MAX_RANK] = {0};
    int64_t steps[TILE_MAX_RANK] = {0};
    if ((strides != Py_None && !read_ints(name, strides, steps, &rank)) ||
        !read_ints(name, shape, extents, &rank)) {
        return false;
    }
    tile_dtype type = (tile_dtype)PyLong_AsLong(PyTuple_GetItem(dtype, 0));
    *arg = tile_array(PyLong_AsVoidPtr(address), type, rank, extents,
                      strides == Py_None ? NULL : steps);
    arg->flags = read_only ? TILE_ARG_READ_ONLY : 0;
    if (origin->device == PLACE_ANYWHERE) {
        *arg = tile_all_memory(type);
    }
    origin->wait = wait;
    origin->is_followed = is_followed;
    origin->is_ours = is_ours;
    origin->has_stream = stream != Py_None;
    origin->stream = origin->has_stream && !PyErr_Occurred() ? PyLong_AsVoidPtr(stream) : NULL;
    if (PyErr_Occurred()) {
        return false;
    }
    origin->owner = owner == Py_None ? NULL : Py_NewRef(owner);
    return true;
}

static bool read_span(const char *name, const span_object *span, array_notes *notes, tile_arg *arg,
                      array_origin *origin)
{
    if (!array_read(name, span->array, notes, arg, origin)) {
        return false;
    }
    arg->value.unsigned_integer += (uint64_t)span->first * tile_dtype_size(arg->type);
    arg->rank = 1;
    arg->shape[0] = span->length;
    arg->strides[0] = 1;
    return true;
}

static bool recall(const array_notes *notes, const PyObject *array, tile_arg *arg,
                   array_origin *origin)
{
    for (int i = 0; notes && i < notes->count; i++) {
        if (notes->items[i].array == array) {
            *arg = notes->items[i].arg;
            *origin = notes->items[i].origin;
            return true;
        }
    }
    return false;
}

static void note(array_notes *notes, const PyObject *array, const tile_arg *arg,
                 const array_origin *origin)
{
    if (notes && notes->count < MOST_ARRAYS_NOTED) {
        notes->items[notes->count].array = array;
        notes->items[notes->count].arg = *arg;
        notes->items[notes->count++].origin = *origin;
    }
}

bool array_read(const char *name, PyObject *object, array_notes *notes, tile_arg *arg,
                array_origin *origin)
{
    if (array_is_span(object)) {
        return read_span(name, (span_object *)object, notes, arg, origin);
    }
    if (recall(notes, object, arg, origin)) {
        return true;
    }
    *origin = (array_origin){0};
    if (try_exchange(object, arg, origin)) {
        note(notes, object, arg, origin);
        return true;
    }
    PyObject *description = PyObject_CallFunction(native.describe, "sO", name, object);
    bool read = description && read_description(name, description, arg, origin);
    Py_XDECREF(description);
    return read;
}

// The capsule is only borrowed, so its producer frees the tensor when the capsule goes.
static PyObject *read_capsule(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const dlpack_tensor *tensor = NULL;
    bool read_only = false;
    if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        const dlpack_versioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        if (versioned->major != DLPACK_MAJOR) {
            refuse("DLPack %u is too new", versioned->major);
            return NULL;
        }
        tensor = &versioned->tensor;
        // Writing to a copy would be lost.
        read_only = (versioned->flags & (DLPACK_READ_ONLY | DLPACK_COPIED)) != 0;
    } else {
        tensor = PyCapsule_GetPointer(capsule, "dltensor");
    }
    if (!tensor) {
        return NULL;
    }
    tile_arg arg;
    int device = 0;
    const char *problem = read_tensor(tensor, &arg, &device);
    if (problem) {
        refuse("%s", problem);
        return NULL;
    }
    return Py_BuildValue("NiNNiN", PyLong_FromVoidPtr(arg.value.data), (int)arg.type,
                         tuple_of_ints(arg.shape, arg.rank), tuple_of_ints(arg.strides, arg.rank),
                         device, PyBool_FromLong(read_only));
}

static PyObject *has_buffer(PyObject *Py_UNUSED(module), PyObject *object)
{
    return PyBool_FromLong(PyObject_CheckBuffer(object));
}

static PyObject *buffer_address(PyObject *Py_UNUSED(module), PyObject *memory)
{
    Py_buffer buffer;
    if (PyObject_GetBuffer(memory, &buffer, PyBUF_RECORDS_RO) < 0) {
        return NULL;
    }
    PyObject *address = PyLong_FromVoidPtr(buffer.buf);
    PyBuffer_Release(&buffer);
    return address;
}

PyMethodDef array_functions[] = {
    {"read_capsule", read_capsule, METH_O, NULL},
    {"has_buffer", has_buffer, METH_O, NULL},
    {"buffer_address", buffer_address, METH_O, NULL},
    {0},
};
