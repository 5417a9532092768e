// Turns the libraries' statuses, diagnostics and printing into Python's.
#include "runtime/python/native/native.h"

#include <stdarg.h>
#include <stdlib.h>

typedef struct note {
    struct note *next;
    bool from_interpreter;
    tile_diagnostic diagnostic;
    char strings[];
} note;

// Latest first.
static _Thread_local note *notes;

static const char *copy_string(char **cursor, const char *text)
{
    size_t size = strlen(text) + 1;
    const char *copy = memcpy(*cursor, text, size);
    *cursor += size;
    return copy;
}

static void take_note(const tile_diagnostic *found, bool from_interpreter)
{
    size_t size = strlen(found->file) + strlen(found->message) + strlen(found->text) + 3;
    note *taken = malloc(sizeof *taken + size);
    if (!taken) {
        return;
    }
    char *cursor = taken->strings;
    taken->diagnostic = *found;
    taken->diagnostic.file = copy_string(&cursor, found->file);
    taken->diagnostic.message = copy_string(&cursor, found->message);
    taken->diagnostic.text = copy_string(&cursor, found->text);
    taken->from_interpreter = from_interpreter;
    taken->next = notes;
    notes = taken;
}

void note_compiler_diagnostic(const tile_diagnostic *diagnostic, void *Py_UNUSED(user))
{
    take_note(diagnostic, false);
}

void note_interpreter_diagnostic(const tile_diagnostic *diagnostic, void *Py_UNUSED(user))
{
    take_note(diagnostic, true);
}

void print_to_stdout(const char *text, size_t size, void *Py_UNUSED(user))
{
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *line = PyUnicode_DecodeUTF8(text, (Py_ssize_t)size, "replace");
    if (line) {
        PySys_FormatStdout("%U", line);
        Py_DECREF(line);
    }
    PyErr_Clear();
    PyGILState_Release(gil);
}

PyObject *decode(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static PyObject *note_as_tuple(const note *taken)
{
    const tile_diagnostic *found = &taken->diagnostic;
    const char *severity = (const char *[]){"error", "warning", "note"}[found->severity];
    return Py_BuildValue("N(sNiiNN)", PyBool_FromLong(taken->from_interpreter), severity,
                         decode(found->file), found->line, found->column, decode(found->message),
                         decode(found->text));
}

static void free_notes(note *first)
{
    while (first) {
        note *next = first->next;
        free(first);
        first = next;
    }
}

static PyObject *notes_as_list(const note *latest)
{
    PyObject *list = PyList_New(0);
    for (const note *each = latest; list && each; each = each->next) {
        PyObject *item = note_as_tuple(each);
        if (!item || PyList_Insert(list, 0, item) < 0) {
            Py_CLEAR(list);
        }
        Py_XDECREF(item);
    }
    return list;
}

bool report(tile_status status)
{
    if (status == TILE_OK && !notes) {
        return true;
    }
    note *taken = notes;
    notes = NULL;
    PyObject *outcome = NULL;
    // What stops the interpreter is an exception, which is already set.
    if (status != TILE_ERROR_STOPPED) {
        PyObject *message = decode(status == TILE_OK ? "" : tile_last_error());
        outcome = PyObject_CallFunction(native.report, "sNN", tile_status_name(status), message,
                                        notes_as_list(taken));
    }
    free_notes(taken);
    Py_XDECREF(outcome);
    return outcome != NULL;
}

bool report_is_pending(void)
{
    return notes != NULL;
}

bool refuse(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyErr_FormatV(native.argument_error, format, values);
    va_end(values);
    return false;
}
