// The extension's entry point.
#include "runtime/python/native/native.h"

native_state native;

static PyObject *set_hooks(PyObject *Py_UNUSED(module), PyObject *hooks)
{
    const struct {
        const char *name;
        PyObject **hook;
    } wanted[] = {
        {"after_launch", &native.after_launch},
        {"allocate", &native.allocate},
        {"before_launch", &native.before_launch},
        {"define_text", &native.define_text},
        {"describe", &native.describe},
        {"exchange_test", &native.exchange_test},
        {"fields_of", &native.fields_of},
        {"hold_memory", &native.hold_memory},
        {"number", &native.number},
        {"report", &native.report},
        {"stream_attribute", &native.stream_attribute},
        {"stream_handle", &native.stream_handle},
        {"merge", &native.merge},
        {"translate", &native.translate},
        {"ArgumentError", &native.argument_error},
        {"storage_bounds", &native.storage_bounds},
        {"View", &native.view_type},
    };
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
        *wanted[i].hook = PyObject_GetAttrString(hooks, wanted[i].name);
        if (!*wanted[i].hook) {
            return NULL;
        }
    }
    return Py_NewRef(Py_None);
}

static PyObject *version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    return PyUnicode_FromString(tile_version());
}

static PyMethodDef module_functions[] = {
    {"set_hooks", set_hooks, METH_O, NULL},
    {"version", version, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef module_definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tilec._native",
    .m_size = -1,
    .m_methods = module_functions,
};

static bool fill_module(PyObject *module)
{
    native.exchanges = PyDict_New();
    native.library_type = PyType_FromSpec(&library_spec);
    native.kernel_type = PyType_FromSpec(&kernel_spec);
    native.span_type = PyType_FromSpec(&span_spec);
    bool filled = native.exchanges &&
                  PyModule_AddObjectRef(module, "Span", native.span_type) == 0 &&
                  PyModule_AddObjectRef(module, "Library", native.library_type) == 0 &&
                  PyModule_AddObjectRef(module, "Kernel", native.kernel_type) == 0 &&
                  PyModule_AddFunctions(module, library_functions) == 0 &&
                  PyModule_AddFunctions(module, array_functions) == 0 &&
                  PyModule_AddFunctions(module, device_functions) == 0 &&
                  PyModule_AddFunctions(module, stream_functions) == 0 &&
                  PyModule_AddFunctions(module, torch_functions) == 0 && dispatch_install(module) &&
                  PyModule_AddFunctions(module, span_functions) == 0 &&
                  PyModule_AddFunctions(module, xla_methods) == 0 &&
                  PyModule_AddIntConstant(module, "HOST", PLACE_HOST) == 0 &&
                  PyModule_AddIntConstant(module, "SOME_GPU", PLACE_SOME_GPU) == 0 &&
                  PyModule_AddIntConstant(module, "ANYWHERE", PLACE_ANYWHERE) == 0 &&
                  PyModule_AddIntConstant(module, "NOWHERE", PLACE_NOWHERE) == 0;
    return filled;
}

PyMODINIT_FUNC PyInit__native(void) // NOLINT(readability-identifier-naming)
{
    PyObject *module = PyModule_Create(&module_definition);
    if (module && !fill_module(module)) {
        Py_CLEAR(module);
    }
    return module;
}
