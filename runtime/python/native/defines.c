// Compile-time parameters, from keywords or from pairs of strings.
#include "runtime/python/native/native.h"

static bool is_constant(const kernel_object *self, PyObject *keyword)
{
    PyObject *role = PyDict_GetItem(self->roles, keyword);
    return role && PyLong_AsLong(role) == ROLE_CONSTANT;
}

// `texts` keeps the strings of `define` alive.
static bool read_define(PyObject *keyword, PyObject *value, PyObject *texts, tile_define *define)
{
    PyObject *text = PyLong_CheckExact(value)
                         ? PyObject_Str(value)
                         : PyObject_CallFunction(native.define_text, "OO", keyword, value);
    bool kept = text && PyList_Append(texts, text) == 0;
    Py_XDECREF(text);
    define->name = kept ? PyUnicode_AsUTF8AndSize(keyword, NULL) : NULL;
    define->value = define->name ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    return define->value != NULL;
}

bool defines_apply(const kernel_object *self, PyObject *kwargs, bool all, tile_kernel **kernel)
{
    PyObject *texts = PyList_New(0);
    tile_define *defines = PyMem_Calloc((size_t)PyDict_Size(kwargs), sizeof *defines);
    bool good = texts && defines;
    if (!good) {
        PyErr_NoMemory();
    }
    int count = 0;
    Py_ssize_t position = 0;
    PyObject *keyword = NULL;
    PyObject *value = NULL;
    while (good && PyDict_Next(kwargs, &position, &keyword, &value)) {
        if (value != Py_None && (all || is_constant(self, keyword))) {
            good = read_define(keyword, value, texts, &defines[count++]);
        }
    }
    if (good) {
        // Another thread may hold the module's lock for a whole compilation.
        PyThreadState *thread = PyEval_SaveThread();
        tile_status status = tile_kernel_specialize(self->kernel, defines, count, kernel);
        PyEval_RestoreThread(thread);
        good = report(status);
    }
    PyMem_Free(defines);
    Py_XDECREF(texts);
    return good;
}

tile_define *defines_read(PyObject *pairs, int *count)
{
    *count = (int)PyTuple_Size(pairs);
    tile_define *defines = *count < 0 ? NULL : PyMem_Calloc((size_t)*count, sizeof *defines);
    if (!defines && !PyErr_Occurred()) {
        PyErr_NoMemory();
    }
    for (int i = 0; defines && i < *count; i++) {
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, i), "ss", &defines[i].name,
                              &defines[i].value)) {
            PyMem_Free(defines);
            return NULL;
        }
    }
    return defines;
}
