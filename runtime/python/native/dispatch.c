// Launches a kernel that is written in Python: finds the Tile kernel that such arguments became,
// and checks that nothing which it took from its globals has changed since.
#include "runtime/python/native/native.h"

// What is made of each argument is its *spec*, from _frontend/arguments.py: a tuple of specs for
// the items of a tuple, a list of one for them all, or these bits.
enum {
    SPEC_CONSTANT = 1,
    SPEC_POINTERS = 2, // an array is a pointer, and an integer's value decides its type
    SPEC_ONE = 4,      // and the integer 1 is a constant
    // Then four bytes, with a bit for each axis whose value is part of the key: extents counted
    // from the first axis, extents counted from the last, and strides likewise.
    SPEC_AXES_SHIFT = 8
};

typedef struct {
    PyObject base;
    PyObject *specs;   // for the tuple of arguments
    PyObject *entries; // by key: the kernel, its guards, more arguments, and the result
    PyObject *last;    // the latest key and its entry, or NULL
    bool merges;       // two views of one array have been refused, so each launch looks for such
} dispatcher_object;

// One pass over the arguments fills the lists.
typedef struct {
    PyObject *kernel;
    object_list key;      // all that the translation depends on
    object_list pointers; // which become the first of the Tile kernel's arguments
    object_list others;   // which follow as they are
    object_list passed;   // both, in the end
    array_notes notes;
} sorting;

static struct {
    PyObject *type, *dtype, *ndim, *contents, *one;
    PyObject *dataclasses; // for each type of argument met, whether it is one
} known;

static bool key_axes(sorting *sorted, const int64_t *values, int rank, uint64_t bits)
{
    bool added = true;
    for (int axis = 0; added && axis < rank; axis++) {
        if ((bits >> axis | bits >> (8 + rank - 1 - axis)) & 1) {
            added = objects_take(&sorted->key, PyLong_FromLongLong(values[axis]));
        }
    }
    return added;
}

static bool key_array(sorting *sorted, PyObject *array, uint64_t spec, array_notes *notes)
{
    uint64_t axes = spec >> SPEC_AXES_SHIFT;
    // Reading such an array in full would take a call to Python.
    if (!axes && !array_is_exchanged(array) && PyObject_HasAttr(array, known.ndim)) {
        return objects_take(&sorted->key, PyObject_GetAttr(array, known.dtype)) &&
               objects_take(&sorted->key, PyObject_GetAttr(array, known.ndim));
    }
    tile_arg arg;
    array_origin origin;
    if (!array_read("an argument", array, notes, &arg, &origin)) {
        return false;
    }
    Py_XDECREF(origin.owner);
    return objects_take(&sorted->key, PyLong_FromLong(((long)arg.type * 16) + arg.rank)) &&
           key_axes(sorted, arg.shape, arg.rank, axes) &&
           key_axes(sorted, arg.strides, arg.rank, axes >> 16);
}

// A kernel may be translated for an array that is given twice.
static bool key_repeat(sorting *sorted, const PyObject *array)
{
    for (int i = 0; i < sorted->others.count; i++) {
        if (sorted->others.items[i] == array) {
            return objects_take(&sorted->key, PyLong_FromLong(-1 - i));
        }
    }
    return true;
}

// The launch checks that the others have the first one's type and extents, but not its strides.
static bool key_list(sorting *sorted, PyObject *list, uint64_t spec)
{
    bool added = PyList_Size(list) > 0 || refuse("the list is empty");
    Py_ssize_t count = spec >> (SPEC_AXES_SHIFT + 16) ? PyList_Size(list) : 1;
    for (Py_ssize_t i = 0; added && i < count; i++) {
        PyObject *item = PySequence_GetItem(list, i);
        added = item && key_array(sorted, item, spec, NULL);
        Py_XDECREF(item);
    }
    return added;
}

// The answers are kept, since looking for an attribute that is missing is slow.
static bool is_dataclass(PyObject *type)
{
    PyObject *answer = PyDict_GetItem(known.dataclasses, type);
    if (!answer) {
        answer = PyObject_HasAttrString(type, "__dataclass_fields__") ? Py_True : Py_False;
        PyDict_SetItem(known.dataclasses, type, answer);
        PyErr_Clear();
    }
    return answer == Py_True;
}

static bool sort_value(sorting *sorted, PyObject *value, PyObject *spec);

static bool sort_items(sorting *sorted, PyObject *items, PyObject *spec)
{
    Py_ssize_t count = PyTuple_Size(items);
    bool has_each = PyTuple_Check(spec);
    if (has_each && PyTuple_Size(spec) != count) {
        return refuse("expected %zd values, not %zd", PyTuple_Size(spec), count);
    }
    PyObject *shared = PyList_Check(spec) ? PyList_GetItem(spec, 0) : spec;
    bool added = objects_take(&sorted->key, PyLong_FromSsize_t(count));
    for (Py_ssize_t i = 0; added && i < count; i++) {
        PyObject *own = has_each ? PyTuple_GetItem(spec, i) : shared;
        added = sort_value(sorted, PyTuple_GetItem(items, i), own);
    }
    return added;
}

static bool sort_fields(sorting *sorted, PyObject *record, PyObject *spec)
{
    PyObject *items = PyObject_CallFunctionObjArgs(native.fields_of, record, NULL);
    bool added = items && sort_items(sorted, items, spec);
    Py_XDECREF(items);
    return added;
}

static bool key_constant(sorting *sorted, PyObject *value)
{
    if (!PyFloat_Check(value)) {
        return objects_add(&sorted->key, value);
    }
    // As numbers, the two zeros are equal and NaN is not even equal to itself.
    double number = PyFloat_AsDouble(value);
    long long bits = 0;
    memcpy(&bits, &number, sizeof bits);
    return objects_take(&sorted->key, PyLong_FromLongLong(bits));
}

static bool sort_integer(sorting *sorted, PyObject *value, uint64_t spec)
{
    int overflow = 0;
    long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (number == 1 && spec & SPEC_ONE) {
        return objects_add(&sorted->key, value);
    }
    long bits = number == (int32_t)number && !overflow ? 32 : 64;
    return objects_take(&sorted->key, PyLong_FromLong(bits + overflow)) &&
           objects_add(&sorted->others, value);
}

// For SPEC_POINTERS, and a value that is no number. The kernel says what an unusual one stands for.
static bool sort_pointer(sorting *sorted, PyObject *value, PyObject *spec)
{
    if (array_is_exchanged(value)) {
        return objects_add(&sorted->pointers, value);
    }
    PyObject *pair = PyObject_CallMethod(sorted->kernel, "_unpack", "OO", value, spec);
    PyObject *other = pair ? PyTuple_GetItem(pair, 0) : NULL;
    PyObject *other_spec = other ? PyTuple_GetItem(pair, 1) : NULL;
    bool added = other_spec && (other_spec == Py_None ? objects_add(&sorted->pointers, other)
                                                      : sort_value(sorted, other, other_spec));
    Py_XDECREF(pair);
    return added;
}

static bool sort_value(sorting *sorted, PyObject *value, PyObject *spec)
{
    PyObject *type = (PyObject *)Py_TYPE(value);
    if (!objects_add(&sorted->key, type)) {
        return false;
    }
    // The commonest arguments are spared the questions that ask their types.
    bool is_tensor = torch_is_tensor(value);
    bool is_plain = PyLong_CheckExact(value) || PyBool_Check(value) || value == Py_None;
    if (!is_tensor && !is_plain && PyTuple_Check(value) && type != native.view_type) {
        return sort_items(sorted, value, spec);
    }
    uint64_t bits = PyLong_CheckExact(spec) ? PyLong_AsUnsignedLongLong(spec) : 0;
    if (value == Py_None || (is_plain && bits == SPEC_CONSTANT)) {
        return objects_add(&sorted->key, value);
    }
    bool is_number = !is_tensor && (is_plain || PyLong_Check(value) || PyFloat_Check(value));
    if (bits & SPEC_POINTERS && is_number && PyLong_Check(value) && !PyBool_Check(value)) {
        return sort_integer(sorted, value, bits);
    }
    if (bits & SPEC_POINTERS && !is_number) {
        return sort_pointer(sorted, value, spec);
    }
    if (bits & SPEC_CONSTANT && PyList_Check(value)) {
        PyObject *items = PyList_AsTuple(value);
        bool added = items && sort_items(sorted, items, spec);
        Py_XDECREF(items);
        return added;
    }
    if (!is_number && !is_tensor && is_dataclass(type)) {
        return sort_fields(sorted, value, spec);
    }
    if (bits & SPEC_CONSTANT) {
        return key_constant(sorted, value);
    }
    if (!(is_number || key_repeat(sorted, value)) || !objects_add(&sorted->others, value)) {
        return false;
    }
    return is_number || (PyList_Check(value) ? key_list(sorted, value, bits)
                                             : key_array(sorted, value, bits, &sorted->notes));
}

// See `Guard` in _frontend/dependencies.py.
static bool guard_holds(PyObject *guard)
{
    PyObject *holder = PyTuple_GetItem(guard, 0);
    PyObject *name = PyTuple_GetItem(guard, 1);
    PyObject *expected = PyTuple_Size(guard) == 3 ? PyTuple_GetItem(guard, 2) : NULL;
    if (name == Py_Ellipsis) {
        return PyObject_Length(holder) == PyLong_AsSsize_t(expected);
    }
    if (PyDict_Check(holder)) {
        return PyDict_GetItem(holder, name) == expected;
    }
    if (!expected) {
        return PySequence_Contains(holder, name) == 0;
    }
    PyObject *found =
        name == Py_None ? PyObject_GetAttr(holder, known.contents) : PyObject_GetItem(holder, name);
    PyErr_Clear();
    Py_XDECREF(found);
    return found == expected;
}

static bool entry_holds(PyObject *entry)
{
    PyObject *guards = PyTuple_GetItem(entry, 1);
    for (Py_ssize_t i = PyTuple_Size(guards) - 1; i >= 0; i--) {
        if (!guard_holds(PyTuple_GetItem(guards, i))) {
            return false;
        }
    }
    return true;
}

static bool sort_arguments(sorting *sorted, PyObject *args, PyObject *specs)
{
    bool added = sort_items(sorted, args, specs) &&
                 (!sorted->pointers.count ||
                  spans_make(&sorted->pointers, &sorted->notes, &sorted->passed, &sorted->key));
    for (int i = 0; added && i < sorted->others.count; i++) {
        added = objects_add(&sorted->passed, sorted->others.items[i]);
    }
    return added;
}

// Most launches are like the last, which is quicker to see than it is to make and hash a key.
static PyObject *last_entry(const dispatcher_object *self, const object_list *key)
{
    PyObject *last = self->last ? PyTuple_GetItem(self->last, 0) : NULL;
    bool is_same = last && PyTuple_Size(last) == key->count;
    for (int i = 0; is_same && i < key->count; i++) {
        PyObject *old = PyTuple_GetItem(last, i);
        PyObject *own = key->items[i];
        is_same = old == own || (PyLong_CheckExact(old) && PyLong_CheckExact(own) &&
                                 PyObject_RichCompareBool(old, own, Py_EQ) == 1);
    }
    return is_same ? Py_NewRef(PyTuple_GetItem(self->last, 1)) : NULL;
}

static void keep_as_last(dispatcher_object *self, PyObject *key, PyObject *entry)
{
    PyObject *older = self->last;
    self->last = PyTuple_Pack(2, key, entry);
    if (!self->last) {
        PyErr_Clear();
    }
    Py_XDECREF(older);
}

// Gives a new reference, and fills `sorted->passed`.
static PyObject *find_entry(dispatcher_object *self, PyObject *args, PyObject *grid,
                            sorting *sorted)
{
    bool is_sorted = sort_arguments(sorted, args, self->specs);
    PyObject *entry = is_sorted ? last_entry(self, &sorted->key) : NULL;
    if (entry && entry_holds(entry)) {
        return entry;
    }
    Py_XDECREF(entry);
    PyObject *key = is_sorted ? objects_as_tuple(&sorted->key) : NULL;
    entry = key ? Py_XNewRef(PyDict_GetItemWithError(self->entries, key)) : NULL;
    if (!entry || !entry_holds(entry)) {
        // Python has the better message for arguments that cannot be sorted.
        PyObject *type = NULL;
        PyObject *value = NULL;
        PyObject *traceback = NULL;
        PyErr_Fetch(&type, &value, &traceback);
        Py_XDECREF(entry);
        sorted->notes.count = 0; // translating runs the user's Python, which may change an array
        entry = PyObject_CallFunctionObjArgs(native.translate, self, args, grid, NULL);
        if (entry && type) {
            PyErr_Restore(Py_NewRef(type), Py_XNewRef(value), Py_XNewRef(traceback));
        }
        if (entry && (type || PyDict_SetItem(self->entries, key, entry) < 0)) {
            Py_CLEAR(entry);
        }
        Py_XDECREF(type);
        Py_XDECREF(value);
        Py_XDECREF(traceback);
    }
    if (entry) {
        keep_as_last(self, key, entry);
    }
    Py_XDECREF(key);
    return entry;
}

// Lets the front end raise the error in its own terms.
static void reword_error(dispatcher_object *self)
{
    PyObject *type = NULL;
    PyObject *value = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *outcome = PyObject_CallMethod(&self->base, "_reword", "O", value);
    if (outcome) {
        PyErr_Restore(Py_NewRef(type), Py_NewRef(value), Py_XNewRef(traceback));
    }
    Py_XDECREF(outcome);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
}

static bool run(kernel_object *kernel, sorting *sorted, PyObject *grid, PyObject *stream)
{
    kernel_call call;
    bool ran = call_bind_launch(&call, kernel, &sorted->passed, grid, stream, &sorted->notes);
    // With no array to say where it runs, a stream means the GPU.
    if (!call.placed_by && call.given_stream) {
        call.device = call.options.device = PLACE_SOME_GPU;
    }
    ran = ran && call_run(&call);
    call_release(&call);
    return ran;
}

static PyObject *attempt(dispatcher_object *self, PyObject *stream, PyObject *grid, PyObject *args)
{
    sorting sorted; // too large to clear for each launch
    sorted.kernel = &self->base;
    sorted.notes.count = 0;
    object_list *lists[] = {&sorted.key, &sorted.pointers, &sorted.others, &sorted.passed};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        objects_begin(lists[i]);
    }
    PyObject *entry = find_entry(self, args, grid, &sorted);
    bool ran = entry && objects_add_items(&sorted.passed, PyTuple_GetItem(entry, 2)) &&
               run((kernel_object *)PyTuple_GetItem(entry, 0), &sorted, grid, stream);
    PyObject *result = ran ? Py_NewRef(PyTuple_GetItem(entry, 3)) : NULL;
    if (entry && !ran) {
        reword_error(self);
    }
    Py_XDECREF(entry);
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        objects_end(lists[i]);
    }
    return result;
}

static PyObject *attempt_merged(dispatcher_object *self, PyObject *stream, PyObject *grid,
                                PyObject *args)
{
    PyObject *merged = PyObject_CallFunctionObjArgs(native.merge, self, args, NULL);
    PyObject *result = merged ? attempt(self, stream, grid, merged) : NULL;
    self->merges |= result != NULL;
    Py_XDECREF(merged);
    return result;
}

static PyObject *dispatch(PyObject *stream, PyObject *grid, PyObject *kernel, PyObject *args)
{
    if (!PyObject_TypeCheck(kernel, (PyTypeObject *)known.type)) {
        refuse("%R is not a kernel: is its decorator missing?", kernel);
        return NULL;
    }
    if (!PyTuple_Check(args)) {
        refuse("the kernel's arguments must be a tuple, not %R", Py_TYPE(args));
        return NULL;
    }
    grid = PyTuple_Check(grid) && !PyTuple_Size(grid) ? known.one : grid;
    dispatcher_object *self = (dispatcher_object *)kernel;
    if (!self->merges) {
        PyObject *result = attempt(self, stream, grid, args);
        if (result || !PyErr_ExceptionMatches(native.argument_error)) {
            return result;
        }
        PyErr_Clear(); // nothing has run, and any other fault of the arguments is met again
    }
    return attempt_merged(self, stream, grid, args);
}

static PyObject *launch(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords)
{
    // It lets a launch overlap the one before it, which it need not.
    static const char option[] = "programmatic_dependent_launch";
    for (Py_ssize_t i = 0; keywords && i < PyTuple_Size(keywords); i++) {
        PyObject *name = PyTuple_GetItem(keywords, i);
        if (PyUnicode_CompareWithASCIIString(name, option) != 0) {
            return PyErr_Format(PyExc_TypeError, "launch() has no keyword argument %R", name);
        }
    }
    if (count != 4) {
        return PyErr_Format(PyExc_TypeError,
                            "launch(stream, grid, kernel, kernel_args) takes 4 arguments, not %zd",
                            count);
    }
    return dispatch(args[0], args[1], args[2], args[3]);
}

static int dispatcher_init(PyObject *object, PyObject *args, PyObject *Py_UNUSED(kwargs))
{
    dispatcher_object *self = (dispatcher_object *)object;
    PyObject *specs = NULL;
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &specs)) {
        return -1;
    }
    Py_DECREF(self->specs);
    self->specs = Py_NewRef(specs);
    return 0;
}

static PyObject *dispatcher_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                                PyObject *Py_UNUSED(kwargs))
{
    dispatcher_object *self = (dispatcher_object *)PyType_GenericAlloc(type, 0);
    if (self && (!(self->specs = PyTuple_New(0)) || !(self->entries = PyDict_New()))) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

// Guards hold the kernel's globals, which hold the kernel.
static int dispatcher_traverse(PyObject *object, visitproc visit, void *arg)
{
    Py_VISIT(((dispatcher_object *)object)->entries);
    Py_VISIT(((dispatcher_object *)object)->last);
    Py_VISIT(Py_TYPE(object));
    return 0;
}

// A dictionary can break a cycle by itself, but a tuple cannot.
static int dispatcher_clear(PyObject *object)
{
    Py_CLEAR(((dispatcher_object *)object)->last);
    return 0;
}

static void dispatcher_dealloc(PyObject *object)
{
    dispatcher_object *self = (dispatcher_object *)object;
    PyTypeObject *type = Py_TYPE(object);
    PyObject_GC_UnTrack(object);
    Py_XDECREF(self->specs);
    Py_XDECREF(self->entries);
    Py_XDECREF(self->last);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

static PyType_Slot dispatcher_slots[] = {
    {Py_tp_new, (void *)dispatcher_new},           {Py_tp_init, (void *)dispatcher_init},
    {Py_tp_traverse, (void *)dispatcher_traverse}, {Py_tp_clear, (void *)dispatcher_clear},
    {Py_tp_dealloc, (void *)dispatcher_dealloc},   {0},
};

static PyType_Spec dispatcher_spec = {
    .name = "tilec._native.Dispatcher",
    .basicsize = sizeof(dispatcher_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = dispatcher_slots,
};

static PyMethodDef dispatch_functions[] = {
    {"launch", (PyCFunction)(void (*)(void))launch, METH_FASTCALL | METH_KEYWORDS,
     "launch(stream, grid, kernel, kernel_args, /, *, programmatic_dependent_launch=False)\n--\n\n"
     "Runs a kernel over a grid: on the arrays' GPU, or on the interpreter if they are on the "
     "host.\nA stream of None is the arrays' current one."},
    {0},
};

bool dispatch_install(PyObject *module)
{
    const struct {
        PyObject **string;
        const char *text;
    } strings[] = {
        {&known.dtype, "dtype"},
        {&known.ndim, "ndim"},
        {&known.contents, "cell_contents"},
    };
    for (size_t i = 0; i < sizeof strings / sizeof *strings; i++) {
        *strings[i].string = PyUnicode_InternFromString(strings[i].text);
        if (!*strings[i].string) {
            return false;
        }
    }
    known.type = PyType_FromSpec(&dispatcher_spec);
    known.one = PyLong_FromLong(1);
    known.dataclasses = PyDict_New();
    return known.dataclasses && PyModule_AddObjectRef(module, "Dispatcher", known.type) == 0 &&
           PyModule_AddFunctions(module, dispatch_functions) == 0;
}
