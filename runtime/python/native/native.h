// tilec._native: the path of a warm launch, and the way from Python to the two libraries.
// Whatever else can be written in Python is, and is reached through `tilec._hooks`.
//
// A function that gives false or NULL has set a Python exception.
#ifndef RUNTIME_PYTHON_NATIVE_NATIVE_H
#define RUNTIME_PYTHON_NATIVE_NATIVE_H

// Use no `#` in a format: a build with the headers of 3.13 or later would fail on earlier Pythons.
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "runtime/python/native/dlpack.h"
#include <stdbool.h>
#include <string.h>
#include <tile/compiler.h>

// The headers of Python 3.12 and later make these return a borrowed reference, which 3.11 would
// free.
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE
#undef Py_RETURN_NOTIMPLEMENTED

// Where an array is, if not on a GPU whose number is known.
enum {
    PLACE_SOME_GPU = TILE_CURRENT_DEVICE,
    PLACE_HOST = -2,
    PLACE_NOWHERE = -3, // it is only a shape and a type
    PLACE_ANYWHERE = -4 // it is all of memory, wherever the others are
};

// Set once while the package is imported.
typedef struct {
    // From tilec._hooks.
    PyObject *allocate, *define_text, *describe, *number, *report, *stream_handle, *argument_error;
    PyObject *exchange_test, *before_launch, *after_launch, *hold_memory, *view_type;
    PyObject *translate, *merge, *fields_of, *storage_bounds, *stream_attribute;

    PyObject *library_type, *kernel_type, *span_type;
    PyObject *exchanges; // for each type of array met, the capsule of its exchange API, or None
} native_state;

extern native_state native;

// ---- report.c ----

// Handlers run with no GIL and perhaps under a library's lock, so they only take notes.
tile_diagnostic_handler note_compiler_diagnostic, note_interpreter_diagnostic;
tile_print_handler print_to_stdout;

// Ends each call to the libraries: issues the warnings noted, and raises `status` if it is an
// error.
bool report(tile_status status);
// Whether this thread has noted any. It needs no GIL.
bool report_is_pending(void);
// Raises ArgumentError with a format of PyUnicode_FromFormat, and gives false.
bool refuse(const char *format, ...);
// For text that quotes source, which may be any bytes.
PyObject *decode(const char *text);

// ---- objects.c ----

#define OBJECTS_ON_STACK 32

// It holds a reference to each item, and must not be copied.
typedef struct {
    PyObject **items;
    int count, room;
    PyObject *first_items[OBJECTS_ON_STACK];
} object_list;

void objects_begin(object_list *list);
// `stolen` is NULL if making it failed.
bool objects_take(object_list *list, PyObject *stolen);
bool objects_add(object_list *list, PyObject *object);
bool objects_add_items(object_list *list, PyObject *tuple);
PyObject *objects_as_tuple(const object_list *list);
void objects_end(object_list *list);

// ---- library.c ----

typedef struct library_object {
    PyObject base;
    tile_module *module;
    bool interpreter_checks;
    bool is_captured;
    struct library_object *next_captured;
} library_object;

extern PyType_Spec library_spec;
extern PyMethodDef library_functions[];

// A graph holds code with no reference to it, so a library that one captures is kept for good.
void library_keep_if_captured(library_object *library, tile_stream stream);
PyObject *library_emit(library_object *library, tile_emit_options *options);

// ---- kernel.c ----

// What a keyword means, if it is not the number of a parameter.
enum {
    ROLE_EXTENT = -1,
    ROLE_CONSTANT = -2,
    ROLE_GRID = -3,
    ROLE_STREAM = -4,
    ROLE_LIKE = -5
};

typedef struct {
    PyObject base;
    library_object *library;
    tile_kernel *kernel;
    const tile_signature *signature;
    PyObject *roles;      // of each keyword
    bool evades_autograd; // as a kernel of cuTile does
} kernel_object;

extern PyType_Spec kernel_spec;

// ---- arrays.c ----

typedef struct {
    int device;                      // or a PLACE_
    const dlpack_exchange *exchange; // knows the current stream, if not NULL
    bool has_stream;
    tile_stream stream;
    bool wait, is_followed, is_ours; // see `Description` in _arrays.py
    PyObject *owner;                 // a new reference that keeps the memory alive, or NULL
} array_origin;

#define MOST_ARRAYS_NOTED 16

// What one launch has read through the exchange API, so that it need not ask for an array twice.
// The launch keeps those arrays alive.
typedef struct {
    int count;
    struct {
        const PyObject *array;
        tile_arg arg;
        array_origin origin;
    } items[MOST_ARRAYS_NOTED];
} array_notes;

extern PyMethodDef array_functions[];

// `length` neighbours in memory, from the one that is `first` past the array's own first.
typedef struct {
    PyObject base;
    PyObject *array;
    long long first, length;
} span_object;

static inline bool array_is_span(PyObject *object)
{
    return object && (PyObject *)Py_TYPE(object) == native.span_type;
}

// The array that a `View` or a `Span` is of. Anything else, NULL too, is given back.
static inline PyObject *array_unviewed(PyObject *object)
{
    object = array_is_span(object) ? ((span_object *)object)->array : object;
    bool is_view = object && (PyObject *)Py_TYPE(object) == native.view_type;
    return is_view ? PyTuple_GetItem(object, 0) : object;
}

// Whether array_read usually needs no Python for an object of this type.
bool array_is_exchanged(PyObject *object);
// `notes` may be NULL.
bool array_read(const char *name, PyObject *object, array_notes *notes, tile_arg *arg,
                array_origin *origin);

// ---- signature.c ----

typedef PyObject *item_converter(const void *items, int index);

item_converter define_at; // of a list of tile_define

PyObject *tuple_of(const void *items, int count, item_converter *convert);
PyObject *tuple_of_ints(const int64_t *values, int count);
PyObject *signature_as_tuple(const tile_signature *signature);

// ---- defines.c ----

// Applies the keywords that are compile-time parameters; with `all`, takes every one to be.
bool defines_apply(const kernel_object *self, PyObject *kwargs, bool all, tile_kernel **kernel);
// From a tuple of (name, value), which must outlive the list. Release that with PyMem_Free.
tile_define *defines_read(PyObject *pairs, int *count);

// ---- call.c ----

// The arguments of one call from Python.
typedef struct {
    kernel_object *self;
    tile_kernel *kernel; // with the call's compile-time parameters
    tile_arg *args;      // one for each parameter, and then the named extents
    int count;
    PyObject **values;  // for each parameter; NULL if it is left out
    PyObject *kept;     // a list of what must outlive the call, or NULL
    array_notes *notes; // or NULL
    bool runs;          // if not, it does not matter where the arrays are

    PyObject *like;         // whose framework allocates results
    PyObject *given_stream; // as the caller gave it, or NULL
    const char *placed_by;  // the first array, or NULL if there is none
    int device;             // or a PLACE_
    const dlpack_exchange *asked;
    tile_stream asked_stream; // its answer
    bool has_stream, wait;
    tile_launch_options options;

    bool has_tensors;   // some that torch_is_tensor
    bool has_ours;      // a DeviceArray
    bool is_followed;   // by _launches.py
    PyObject *borrowed; // a list for its `hold_memory`, or NULL

    PyObject *watcher; // takes each value that `block` names, or is NULL
    int64_t block[3];
} kernel_call;

// Release the call whether or not this succeeds.
bool call_bind(kernel_call *call, kernel_object *self, PyObject *args, PyObject *kwargs, bool runs);
// The same for a front end's launch, which runs.
bool call_bind_launch(kernel_call *call, kernel_object *self, const object_list *args,
                      PyObject *grid, PyObject *stream, array_notes *notes);
void call_release(kernel_call *call);

// Leaves one unnamed argument for each parameter.
bool call_resolve(kernel_call *call);
bool call_allocate_results(kernel_call *call);
// None, the one result, or a tuple.
PyObject *call_results(const kernel_call *call);

// ---- launch.c ----

// The last step of call_bind, for a call that runs.
bool call_prepare(kernel_call *call);
// On the GPU or the interpreter, as the arrays decide.
bool call_run(const kernel_call *call);
// Reports how a run went, and lets the arrays' owners know what it may have written.
bool call_conclude(const kernel_call *call, tile_status status);

// ---- dispatch.c ----

bool dispatch_install(PyObject *module);

// ---- spans.c ----

extern PyType_Spec span_spec;
extern PyMethodDef span_functions[];

// Adds to `passed` a `Span` for each storage, and then each pointer's offset in its span unless
// that is 0. Adds to `places` for each pointer: (2 * its span + whether it has one) * 256 + type.
bool spans_make(const object_list *arrays, array_notes *notes, object_list *passed,
                object_list *places);

// ---- torch.c ----

extern PyMethodDef torch_functions[];

// A Tensor or a Parameter, and no other subclass, or a view of one. `object` may be NULL.
bool torch_is_tensor(PyObject *object);
// Where a tensor's storage starts and ends, in elements from its first. False, with no error, for
// what is not a tensor that lies within its storage.
bool torch_storage(PyObject *object, const tile_arg *arg, int64_t *first, int64_t *end);
// A new tensor for a result, or NULL if _frameworks.py must make it.
PyObject *torch_allocate(const kernel_call *call, const tile_arg *result);
// Whether PyTorch may need more of this call than torch_count_writes.
bool torch_is_unusual(const kernel_call *call);
// Bumps the version of each tensor that is written, by which autograd notices.
void torch_count_writes(const kernel_call *call);

// ---- streams.c ----

extern PyMethodDef stream_functions[];

bool stream_is_captured(tile_stream stream);

// ---- tune.c ----

PyObject *kernel_tune(PyObject *self, PyObject *packed);
PyObject *kernel_choose(PyObject *self, PyObject *packed);
PyObject *kernel_prepare(PyObject *self, PyObject *packed); // compiles, and launches nothing
PyObject *kernel_explain(PyObject *self, PyObject *packed);
PyObject *library_load_winners(PyObject *self, PyObject *packed);
PyObject *library_save_winners(PyObject *self, PyObject *packed);

// ---- xla.c ----

extern PyMethodDef xla_methods[];

// ---- device.c ----

extern PyMethodDef device_functions[];

// A converter for PyArg_ParseTuple.
int read_pointer(PyObject *number, void *address);
bool device_synchronize(int device, tile_stream stream);

#endif
