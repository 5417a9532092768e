// A compilation's life, and the files that it has read.
#include "lang/diagnostic.h"

#include <stdlib.h>
#include <string.h>

compilation *compilation_new(void)
{
    return calloc(1, sizeof(compilation));
}

void compilation_free(compilation *context)
{
    if (context) {
        arena_free(&context->memory);
        free(context);
    }
}

bool compilation_run(compilation *context, bool (*work)(compilation *, void *), void *data)
{
    jmp_buf *outer = context->memory.out_of_memory;
    jmp_buf escape;
    if (setjmp(escape)) {
        context->memory.out_of_memory = outer;
        context->out_of_memory = true;
        context->error_count++;
        return false;
    }
    context->memory.out_of_memory = &escape;
    bool succeeded = work(context, data);
    context->memory.out_of_memory = outer;
    return succeeded;
}

static bool ends_line(const char *text, size_t at)
{
    return text[at] == '\n' || (text[at] == '\r' && text[at + 1] != '\n');
}

static void index_lines(arena *memory, source_file *file)
{
    size_t count = 1;
    for (size_t at = 0; at < file->size; at++) {
        count += ends_line(file->text, at);
    }
    file->line_starts = ARENA_NEW(memory, uint32_t, count);
    bool has_mark = strncmp(file->text, "\xEF\xBB\xBF", 3) == 0;
    file->line_starts[file->line_count++] = has_mark ? 3 : 0;
    for (size_t at = 0; at < file->size; at++) {
        if (ends_line(file->text, at)) {
            file->line_starts[file->line_count++] = (uint32_t)at + 1;
        }
    }
}

source_file *source_add(compilation *context, const char *name, source_origin origin,
                        const char *text, size_t size)
{
    arena *memory = &context->memory;
    source_file *file = ARENA_NEW(memory, source_file, 1);
    file->name = arena_string(memory, name, strlen(name));
    file->origin = origin;
    file->text = arena_string(memory, text, size);
    file->size = size;
    // The gap of one byte gives the end of each file a place of its own.
    file->offset = 1;
    if (context->file_count) {
        const source_file *last = context->files[context->file_count - 1];
        file->offset += last->offset + (uint32_t)last->size;
    }
    index_lines(memory, file);
    ARENA_PUSH(memory, context->files, context->file_count, file);
    return file;
}

const source_file *source_file_of(const compilation *context, source_span span)
{
    if (!span.start || !context->file_count) {
        return NULL;
    }
    int low = 0;
    int high = context->file_count;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        *(context->files[middle]->offset <= span.start ? &low : &high) = middle;
    }
    const source_file *file = context->files[low];
    return span.start - file->offset <= file->size ? file : NULL;
}

static int line_index(const source_file *file, uint32_t position)
{
    int low = 0;
    int high = file->line_count;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        *(file->line_starts[middle] <= position ? &low : &high) = middle;
    }
    return low;
}

// NULL if no directive comes before the line.
static const line_mark *mark_of(const source_file *file, int line)
{
    int low = -1;
    int high = file->mark_count;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        *(file->marks[middle].first <= line ? &low : &high) = middle;
    }
    return low < 0 ? NULL : &file->marks[low];
}

void source_mark(compilation *context, source_file *file, source_span directive, int number,
                 const char *name)
{
    int line = line_index(file, directive.start - file->offset);
    const line_mark *latest = mark_of(file, line);
    line_mark mark = {line + 1, number, name ? name : latest ? latest->name : file->name};
    ARENA_PUSH(&context->memory, file->marks, file->mark_count, mark);
}

static source_place locate(const compilation *context, source_span span, bool with_column)
{
    const source_file *file = source_file_of(context, span);
    if (!file) {
        return (source_place){"", 0, 0};
    }
    uint32_t position = span.start - file->offset;
    int line = line_index(file, position);
    const line_mark *mark = mark_of(file, line);
    if (mark) {
        return (source_place){mark->name, mark->number + (line - mark->first), 0};
    }
    int column = with_column;
    for (uint32_t at = file->line_starts[line]; with_column && at < position; at++) {
        column += (file->text[at] & 0xC0) != 0x80;
    }
    return (source_place){file->name, line + 1, column};
}

source_place source_locate(const compilation *context, source_span span)
{
    return locate(context, span, true);
}

source_place source_locate_line(const compilation *context, source_span span)
{
    return locate(context, span, false);
}

bool source_same_place(source_place a, source_place b)
{
    return a.line == b.line && a.column == b.column && strcmp(a.file, b.file) == 0;
}

const char *source_line_text(compilation *context, source_span span, source_span home)
{
    source_place place = source_locate(context, span);
    return !place.line || strcmp(place.file, source_locate(context, home).file) == 0
               ? arena_printf(&context->memory, "line %d", place.line)
               : arena_printf(&context->memory, "%s:%d", place.file, place.line);
}
