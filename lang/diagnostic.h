// Source positions, and the messages that point at them.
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
    int line, column; // from 1; 0 for nowhere
} source_place;

// What every stage shares: memory, the files read and the messages so far.
typedef struct compilation {
    arena memory;
    int error_count;
} compilation;

source_place source_locate(const compilation *context, source_span span);

void report_error(compilation *context, source_span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void report_warning(compilation *context, source_span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// These two add to the latest error or warning.
void report_note(compilation *context, source_span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void report_help(compilation *context, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
