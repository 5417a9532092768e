// Short lists of objects on the stack. A launch makes several, and Python's would each allocate.
#include "runtime/python/native/native.h"

void objects_begin(object_list *list)
{
    list->items = list->first_items;
    list->count = 0;
    list->room = OBJECTS_ON_STACK;
}

static void free_items(object_list *list)
{
    if (list->items != list->first_items) {
        PyMem_Free((void *)list->items);
    }
}

static bool grow(object_list *list)
{
    size_t size = (size_t)list->room * sizeof(PyObject *);
    void *items = list->room <= INT_MAX / 2 ? PyMem_Malloc(2 * size) : NULL;
    if (!items) {
        PyErr_NoMemory();
        return false;
    }
    memcpy(items, (const void *)list->items, size);
    free_items(list);
    list->items = (PyObject **)items;
    list->room *= 2;
    return true;
}

bool objects_take(object_list *list, PyObject *stolen)
{
    if (!stolen || (list->count == list->room && !grow(list))) {
        Py_XDECREF(stolen);
        return false;
    }
    list->items[list->count++] = stolen;
    return true;
}

bool objects_add(object_list *list, PyObject *object)
{
    return objects_take(list, Py_XNewRef(object));
}

bool objects_add_items(object_list *list, PyObject *tuple)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    bool added = count >= 0;
    for (Py_ssize_t i = 0; added && i < count; i++) {
        added = objects_add(list, PyTuple_GetItem(tuple, i));
    }
    return added;
}

static PyObject *object_at(const void *items, int index)
{
    return Py_NewRef(((PyObject *const *)items)[index]);
}

PyObject *objects_as_tuple(const object_list *list)
{
    return tuple_of((const void *)list->items, list->count, object_at);
}

void objects_end(object_list *list)
{
    for (int i = 0; i < list->count; i++) {
        Py_DECREF(list->items[i]);
    }
    free_items(list);
}
