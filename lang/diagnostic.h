// A compilation: its memory, its sources, and the messages that point into them.
#ifndef LANG_DIAGNOSTIC_H
#define LANG_DIAGNOSTIC_H

#include "lang/arena.h"

#include <stdbool.h>
#include <stdint.h>

// Byte offsets into all the files of a compilation laid end to end. {0, 0} is nowhere.
typedef struct {
    uint32_t start, end;
} source_span;

typedef struct {
    const char *file;
    int line, column; // from 1; 0 for nowhere. A line that `#line` has named has no column.
} source_place;

typedef enum {
    SOURCE_FILE,    // read from `name`
    SOURCE_TEXT,    // handed over as a string
    SOURCE_LIBRARY, // the standard library
    SOURCE_OPTION,  // the value of a compile-time parameter
} source_origin;

// What a `#line` directive says of the lines after it.
typedef struct {
    int first; // the index of the next line in `line_starts`
    int number;
    const char *name;
} line_mark;

typedef struct {
    const char *name;
    source_origin origin;
    const char *text; // exactly as it was read, followed by a zero byte
    size_t size;
    uint32_t offset; // of its first byte, in spans
    uint32_t *line_starts;
    int line_count;
    line_mark *marks; // in order
    int mark_count;
} source_file;

typedef struct {
    source_span span; // nowhere for a help
    const char *text;
    bool is_help;
    bool is_context; // how the compiler came to be there; shown last
} diagnostic_note;

typedef struct {
    bool is_error;
    bool is_remark; // the program asked for it. What is neither is a warning.
    source_span span;
    const char *text;
    diagnostic_note *notes;
    int note_count;
} diagnostic;

// What every stage shares. One thread at a time may use it.
typedef struct compilation {
    arena memory;
    int error_count;
    bool out_of_memory;
    source_file **files; // in the order of reading
    int file_count;
    diagnostic *diagnostics; // an exact repeat is dropped, and so are all but the first few dozen
    int diagnostic_count;
    int omitted_count;
    bool latest_dropped;
    struct observer *observer; // of the checker; NULL but for an editor
} compilation;

// NULL if memory is out.
compilation *compilation_new(void);
void compilation_free(compilation *context);
// Calls `work(context, data)`, and gives its result. If memory runs out meanwhile, sets
// `out_of_memory`, counts an error and gives false. Whatever allocates must run within such a
// call, or have set `memory.out_of_memory` itself. Calls may nest.
bool compilation_run(compilation *context, bool (*work)(compilation *, void *), void *data);

// Copies the name and the text.
source_file *source_add(compilation *context, const char *name, source_origin origin,
                        const char *text, size_t size);
// For the `#line` at `directive`, which follows all those marked so far. A NULL name stays as it
// is.
void source_mark(compilation *context, source_file *file, source_span directive, int number,
                 const char *name);
// NULL for nowhere.
const source_file *source_file_of(const compilation *context, source_span span);
// Columns count characters.
source_place source_locate(const compilation *context, source_span span);
// With no column, which takes as long to find as its line is.
source_place source_locate_line(const compilation *context, source_span span);
bool source_same_place(source_place a, source_place b);
// "line 12", or "other.tile:12" if that is not in the same file as `home`.
const char *source_line_text(compilation *context, source_span span, source_span home);

void report_error(compilation *context, source_span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void report_warning(compilation *context, source_span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void report_remark(compilation *context, source_span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// These three add to the latest error or warning.
void report_note(compilation *context, source_span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void report_context(compilation *context, source_span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void report_help(compilation *context, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

// The messages from number `first` on as people read them, each ending in a newline; "" if there
// are none. The text lives in the arena. Safe outside `compilation_run`, and never NULL.
const char *diagnostics_render(compilation *context, int first, bool colour);

#endif
