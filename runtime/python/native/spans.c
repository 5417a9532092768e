// Turns the arrays that a kernel takes as pointers into flat arrays. A pointer may reach all of its
// array's storage, and pointers into one storage share one array, so the compiler knows that they
// may meet.
#include "runtime/python/native/native.h"

#include <structmember.h>

typedef struct {
    PyObject *array;
    tile_dtype type;
    int64_t size, address;      // of an element, and of the first
    int64_t first, end;         // the storage, in elements from there
    int64_t own_first, own_end; // and the array's own elements
    int span;
} pointer;

static bool measure(PyObject *array, array_notes *notes, pointer *found)
{
    tile_arg arg;
    array_origin origin;
    if (!array_read("an argument", array, notes, &arg, &origin)) {
        return false;
    }
    Py_XDECREF(origin.owner);
    int64_t size = (int64_t)tile_dtype_size(arg.type);
    *found = (pointer){array, arg.type, size, (int64_t)(uintptr_t)arg.value.data, .own_end = 1};
    for (int axis = 0; axis < arg.rank; axis++) {
        int64_t reach = (arg.shape[axis] - 1) * arg.strides[axis];
        *(reach < 0 ? &found->own_first : &found->own_end) += reach;
        if (!arg.shape[axis]) {
            *found = (pointer){array, arg.type, size, .span = 0};
            return true;
        }
    }
    found->first = found->own_first;
    found->end = found->own_end;
    if (origin.device == PLACE_NOWHERE || torch_storage(array, &arg, &found->first, &found->end)) {
        return true;
    }
    long long low = found->address + (found->first * size);
    long long high = found->address + (found->end * size);
    PyObject *bounds = PyObject_CallFunction(native.storage_bounds, "OLL", array, low, high);
    bool read = bounds && PyArg_ParseTuple(bounds, "LL", &low, &high);
    Py_XDECREF(bounds);
    found->first = (low - found->address) / size;
    found->end = (high - found->address) / size;
    return read;
}

static int64_t address_at(const pointer *each, int64_t element)
{
    return each->address + (element * each->size);
}

static bool share_storage(const pointer *a, const pointer *b)
{
    return a->address && b->address && address_at(a, a->first) < address_at(b, b->end) &&
           address_at(b, b->first) < address_at(a, a->end);
}

// Pointers of several types cannot share an array, so then each type keeps to its own elements.
static PyObject *make_span(pointer *all, int count, int index, int number, int64_t *start)
{
    const pointer *own = &all[index];
    int64_t first = own->first;
    int64_t end = own->end;
    int64_t own_first = own->own_first;
    int64_t own_end = own->own_end;
    bool is_mixed = false;
    all[index].span = number;
    for (int i = 0; i < count; i++) {
        if (i == index || !share_storage(own, &all[i])) {
            continue;
        }
        int64_t distance = all[i].address - own->address;
        if (all[i].span >= 0 || all[i].type != own->type || distance % own->size) {
            is_mixed = true;
            continue;
        }
        all[i].span = number;
        distance /= own->size;
        first = Py_MIN(first, distance + all[i].first);
        end = Py_MAX(end, distance + all[i].end);
        own_first = Py_MIN(own_first, distance + all[i].own_first);
        own_end = Py_MAX(own_end, distance + all[i].own_end);
    }
    first = is_mixed ? own_first : first;
    end = is_mixed ? own_end : end;
    *start = address_at(own, first);
    span_object *span = PyObject_New(span_object, (PyTypeObject *)native.span_type);
    if (span) {
        span->array = Py_NewRef(own->array);
        span->first = first;
        span->length = end - first;
    }
    return (PyObject *)span;
}

bool spans_make(const object_list *arrays, array_notes *notes, object_list *passed,
                object_list *places)
{
    int count = arrays->count;
    pointer *all = PyMem_Calloc((size_t)count + 1, sizeof *all + sizeof(int64_t));
    bool made = all || PyErr_NoMemory();
    int64_t *starts = made ? (int64_t *)(all + count) : NULL;
    for (int i = 0; made && i < count; i++) {
        made = measure(arrays->items[i], notes, &all[i]);
        all[i].span = -1;
    }
    for (int i = 0, number = 0; made && i < count; i++) {
        if (all[i].span < 0) {
            made = objects_take(passed, make_span(all, count, i, number, &starts[number]));
            number++;
        }
    }
    for (int i = 0; made && i < count; i++) {
        int64_t bytes = all[i].address - starts[all[i].span];
        long place = ((((long)all[i].span * 2) + (bytes != 0)) * 256) + all[i].type;
        made = objects_take(places, PyLong_FromLong(place)) &&
               (!bytes || objects_take(passed, PyLong_FromLongLong(bytes / all[i].size)));
    }
    PyMem_Free(all);
    return made;
}

static PyObject *make_spans(PyObject *Py_UNUSED(module), PyObject *pointers)
{
    object_list arrays;
    object_list passed;
    object_list places;
    objects_begin(&arrays);
    objects_begin(&passed);
    objects_begin(&places);
    bool made = objects_add_items(&arrays, pointers) && spans_make(&arrays, NULL, &passed, &places);
    PyObject *result =
        made ? Py_BuildValue("NN", objects_as_tuple(&passed), objects_as_tuple(&places)) : NULL;
    objects_end(&arrays);
    objects_end(&passed);
    objects_end(&places);
    return result;
}

PyMethodDef span_functions[] = {
    {"make_spans", make_spans, METH_O, NULL},
    {0},
};

static void span_dealloc(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    Py_DECREF(((span_object *)object)->array);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyMemberDef span_members[] = {
    {"array", T_OBJECT_EX, offsetof(span_object, array), READONLY, NULL},
    {"length", T_LONGLONG, offsetof(span_object, length), READONLY, NULL},
    {0},
};

static PyType_Slot span_slots[] = {
    {Py_tp_members, span_members},
    {Py_tp_dealloc, (void *)span_dealloc},
    {0},
};

PyType_Spec span_spec = {
    .name = "tilec._native.Span",
    .basicsize = sizeof(span_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = span_slots,
};
