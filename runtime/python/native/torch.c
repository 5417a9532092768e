// What DLPack does not tell of a PyTorch tensor. A warm launch only finds out that there is nothing
// to tell, and counts its writes; anything else is left to _tensors.py.
//
// Asking through Python would take longer than all the rest of a launch, so this calls libtorch.
// A PyTorch that lacks one of the functions has all its tensors read by _tensors.py instead.
#include "runtime/python/native/native.h"

#include "runtime/dtype.h"
#include "runtime/strides.h"

#include <dlfcn.h>
#include <stdio.h>

// PyTorch logs a failure to allocate through its C API, so what might fail goes through Python.
#define MOST_BYTES_ALLOCATED ((double)(1 << 24))

// An at::Tensor.
typedef struct {
    const void *impl;
} torch_tensor;

// Our name, the symbol, the result and the parameters. None throws, as they are called here.
// clang-format off
#define TORCH_FUNCTIONS(X) \
    X(storage_size, "aoti_torch_get_storage_size", int32_t, const torch_tensor *, int64_t *) \
    X(storage_offset, "aoti_torch_get_storage_offset", int32_t, const torch_tensor *, int64_t *) \
    X(is_grad_enabled, "aoti_torch_grad_mode_is_enabled", bool, void) \
    X(is_neg, "_ZN2at6native6is_negERKNS_6TensorE", bool, const torch_tensor *) \
    X(is_inference, "_ZN2at6native12is_inferenceERKNS_6TensorE", bool, const torch_tensor *) \
    X(requires_grad, "_ZNK3c1010TensorImpl13requires_gradEv", bool, const void *) \
    X(bump_version, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE", void, \
      const torch_tensor *) \
    X(is_key_on, "_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE", bool, uint16_t) \
    X(empty, "aoti_torch_empty_strided", int32_t, int64_t, const int64_t *, const int64_t *, \
      int32_t, int32_t, int32_t, torch_tensor **) \
    X(release, "aoti_torch_delete_tensor_object", int32_t, torch_tensor *) \
    X(wrap, "_Z16THPVariable_WrapRKN2at10TensorBaseE", PyObject *, const torch_tensor *)
// clang-format on

#define TORCH_MEMBER(name, symbol, result, ...) result (*(name))(__VA_ARGS__);
static struct {
    TORCH_FUNCTIONS(TORCH_MEMBER)
    size_t offset; // of the torch_tensor in its Python object
    PyObject *tensor_type, *parameter_type;
    uint16_t tracer_keys[3], transform_key;
    int32_t (*dtypes[DTYPE_COUNT])(void); // each gives PyTorch's number for the type, or is NULL
    PyObject *forward_ad, *level_name;    // a module's globals, and a name in them
} torch;

static bool find_functions(const char *path)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    bool found = library != NULL;
#define TORCH_FIND(name, symbol, ...) \
    found = found && (*(void **)&torch.name = dlsym(library, symbol));
    TORCH_FUNCTIONS(TORCH_FIND)
    static const char *const names[DTYPE_COUNT] = {
        "bool",    "int8",          "int16",       "int32",   "int64",    "uint8",
        "uint16",  "uint32",        "uint64",      "float16", "bfloat16", "float32",
        "float64", "float8_e4m3fn", "float8_e5m2", "float32"};
    for (int i = 0; found && i < DTYPE_COUNT; i++) {
        char symbol[64];
        snprintf(symbol, sizeof symbol, "aoti_torch_dtype_%s", names[i]);
        *(void **)&torch.dtypes[i] = dlsym(library, symbol);
    }
    return found;
}

static const torch_tensor *unwrap(PyObject *tensor)
{
    return (const torch_tensor *)((const char *)array_unviewed(tensor) + torch.offset);
}

// It is the object's first field, or follows a flag.
static bool find_offset(PyObject *sample, const void *impl)
{
    torch.offset = sizeof(PyObject);
    if (unwrap(sample)->impl != impl) {
        torch.offset += sizeof(void *);
    }
    return unwrap(sample)->impl == impl;
}

// For `connect` in _tensors.py. Gives whether it worked.
static PyObject *connect_torch(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *path = NULL;
    PyObject *sample = NULL;
    void *impl = NULL;
    PyObject *types[2] = {NULL};
    uint16_t *keys = torch.tracer_keys;
    if (!PyArg_ParseTuple(args, "yOO&OO(HHHH)OO", &path, &sample, read_pointer, &impl, &types[0],
                          &types[1], &keys[0], &keys[1], &keys[2], &torch.transform_key,
                          &torch.forward_ad, &torch.level_name)) {
        return NULL;
    }
    Py_INCREF(torch.forward_ad);
    Py_INCREF(torch.level_name);
    bool is_connected = find_functions(path) && find_offset(sample, impl);
    torch.tensor_type = is_connected ? Py_NewRef(types[0]) : NULL;
    torch.parameter_type = is_connected ? Py_NewRef(types[1]) : NULL;
    return PyBool_FromLong(is_connected);
}

bool torch_is_tensor(PyObject *object)
{
    PyObject *type = object ? (PyObject *)Py_TYPE(array_unviewed(object)) : NULL;
    return type && (type == torch.tensor_type || type == torch.parameter_type);
}

bool torch_storage(PyObject *object, const tile_arg *arg, int64_t *first, int64_t *end)
{
    int64_t bytes = 0;
    int64_t offset = 0;
    if (!torch_is_tensor(object) || torch.storage_size(unwrap(object), &bytes) ||
        torch.storage_offset(unwrap(object), &offset)) {
        return false;
    }
    int64_t last = offset;
    for (int axis = 0; axis < arg->rank; axis++) {
        last += (arg->shape[axis] - 1) * arg->strides[axis];
    }
    int64_t size = (int64_t)tile_dtype_size(arg->type);
    bool has_address = (uintptr_t)arg->value.data != (uintptr_t)(offset * size);
    if (!has_address || (last + 1) * size > bytes) {
        return false;
    }
    *first = -offset;
    *end = (bytes >> __builtin_ctzll((uint64_t)size)) - offset;
    return true;
}

static bool fits_storage(PyObject *tensor, const tile_arg *arg)
{
    int64_t unused = 0;
    return array_is_span(tensor) || array_is_empty(arg) ||
           torch_storage(tensor, arg, &unused, &unused);
}

static bool may_be_watched(void)
{
    for (size_t i = 0; i < sizeof torch.tracer_keys / sizeof *torch.tracer_keys; i++) {
        if (torch.is_key_on(torch.tracer_keys[i])) {
            return true;
        }
    }
    PyObject *level = PyDict_GetItem(torch.forward_ad, torch.level_name);
    return !level || !PyLong_CheckExact(level) || PyLong_AsLong(level) >= 0;
}

PyObject *torch_allocate(const kernel_call *call, const tile_arg *result)
{
    double bytes = (double)tile_dtype_size(result->type);
    int64_t strides[TILE_MAX_RANK];
    int64_t step = 1;
    for (int axis = result->rank - 1; axis >= 0 && bytes <= MOST_BYTES_ALLOCATED; axis--) {
        int64_t extent = result->shape[axis] > 1 ? result->shape[axis] : 1;
        strides[axis] = step;
        bytes *= (double)extent;
        step *= bytes <= MOST_BYTES_ALLOCATED ? extent : 1;
    }
    bool is_cuda = call->device >= 0;
    if (!torch_is_tensor(call->like) || call->given_stream || bytes > MOST_BYTES_ALLOCATED ||
        !(is_cuda || call->device == PLACE_HOST) || !torch.dtypes[result->type] ||
        may_be_watched() || torch.is_key_on(torch.transform_key)) {
        return NULL;
    }
    torch_tensor *made = NULL;
    // Its kinds of device are 0 for the host and 1 for CUDA.
    if (torch.empty(result->rank, result->shape, strides, torch.dtypes[result->type](), is_cuda,
                    is_cuda ? call->device : -1, &made) != 0) {
        return NULL;
    }
    PyObject *tensor = torch.wrap(made);
    torch.release(made);
    return tensor;
}

static bool is_unusual(PyObject *value, const tile_arg *arg, bool minds_gradients)
{
    for (int64_t i = 0; arg->kind == TILE_ARG_LIST && i < arg->shape[0]; i++) {
        if (is_unusual(PyTuple_GetItem(value, i), &arg->value.items[i], minds_gradients)) {
            return true;
        }
    }
    const torch_tensor *tensor = torch_is_tensor(value) ? unwrap(value) : NULL;
    return tensor &&
           (torch.is_neg(tensor) || !fits_storage(value, arg) ||
            (minds_gradients && torch.requires_grad(tensor->impl) && torch.is_grad_enabled()));
}

static void count_write(PyObject *value)
{
    // An inference tensor has no version.
    if (torch_is_tensor(value) && !torch.is_inference(unwrap(value))) {
        torch.bump_version(unwrap(value));
    }
}

bool torch_is_unusual(const kernel_call *call)
{
    for (int i = 0; i < call->self->signature->param_count; i++) {
        if (is_unusual(call->values[i], &call->args[i], !call->self->evades_autograd)) {
            return true;
        }
    }
    return may_be_watched();
}

void torch_count_writes(const kernel_call *call)
{
    const tile_signature *signature = call->self->signature;
    // In an autograd.Function, where gradients are off, such programs overwrite what they saved.
    if (call->self->evades_autograd && (!torch.tensor_type || !torch.is_grad_enabled())) {
        return;
    }
    for (int i = 0; i < signature->param_count; i++) {
        tile_param_kind kind = signature->params[i]->kind;
        PyObject *value = call->values[i];
        if (kind == TILE_PARAM_RESULT || kind == TILE_PARAM_MUT) {
            count_write(value);
        }
        for (Py_ssize_t k = 0; kind == TILE_PARAM_MUT_LIST && k < PyTuple_Size(value); k++) {
            count_write(PyTuple_GetItem(value, k));
        }
    }
}

PyMethodDef torch_functions[] = {
    {"connect_torch", connect_torch, METH_VARARGS, NULL},
    {0},
};
