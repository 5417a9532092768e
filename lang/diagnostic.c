// Recording messages, and showing them with their source lines.
#include "lang/diagnostic.h"
#include "lang/utf8.h"

#include <string.h>

// Of errors, and separately of warnings.
#define MAX_MESSAGES 30
#define MAX_REMARKS 1000
// A longer line is shown only around the place.
#define MAX_SHOWN_BYTES 160

// Columns are slow to count, and only a line that `#line` has named can stand for several.
static bool are_together(const compilation *context, source_span a, source_span b)
{
    const source_file *file = source_file_of(context, a);
    return a.start == b.start ||
           (file && file->mark_count &&
            source_same_place(source_locate(context, a), source_locate(context, b)));
}

static bool should_drop(compilation *context, const diagnostic *message)
{
    int same_kind = 0;
    for (int i = 0; i < context->diagnostic_count; i++) {
        const diagnostic *earlier = &context->diagnostics[i];
        if (!strcmp(earlier->text, message->text) &&
            are_together(context, earlier->span, message->span)) {
            return true;
        }
        same_kind +=
            earlier->is_error == message->is_error && earlier->is_remark == message->is_remark;
    }
    bool is_one_too_many = same_kind >= (message->is_remark ? MAX_REMARKS : MAX_MESSAGES);
    context->omitted_count += is_one_too_many;
    return is_one_too_many;
}

static void add_message(compilation *context, diagnostic message, const char *text)
{
    message.text = text;
    context->error_count += message.is_error;
    context->latest_dropped = should_drop(context, &message);
    if (!context->latest_dropped) {
        ARENA_PUSH(&context->memory, context->diagnostics, context->diagnostic_count, message);
    }
}

static void add_note(compilation *context, diagnostic_note note)
{
    if (context->diagnostic_count && !context->latest_dropped) {
        diagnostic *latest = &context->diagnostics[context->diagnostic_count - 1];
        ARENA_PUSH(&context->memory, latest->notes, latest->note_count, note);
    }
}

void report_error(compilation *context, source_span span, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_message(context, (diagnostic){.is_error = true, .span = span},
                arena_vprintf(&context->memory, format, arguments));
    va_end(arguments);
}

void report_warning(compilation *context, source_span span, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_message(context, (diagnostic){.span = span},
                arena_vprintf(&context->memory, format, arguments));
    va_end(arguments);
}

void report_remark(compilation *context, source_span span, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_message(context, (diagnostic){.is_remark = true, .span = span},
                arena_vprintf(&context->memory, format, arguments));
    va_end(arguments);
}

void report_note(compilation *context, source_span span, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vprintf(&context->memory, format, arguments);
    va_end(arguments);
    add_note(context, (diagnostic_note){.span = span, .text = text});
}

void report_context(compilation *context, source_span span, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vprintf(&context->memory, format, arguments);
    va_end(arguments);
    add_note(context, (diagnostic_note){.span = span, .text = text, .is_context = true});
}

void report_help(compilation *context, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vprintf(&context->memory, format, arguments);
    va_end(arguments);
    add_note(context, (diagnostic_note){.text = text, .is_help = true});
}

typedef struct {
    const compilation *context;
    text_buffer out;
    int first;
    bool colour;
} renderer;

#define PLAIN "0"
#define BOLD "1"
#define RED "1;31"
#define YELLOW "1;33"
#define BLUE "1;34"
#define CYAN "1;36"

static void set_style(renderer *render, const char *style)
{
    if (render->colour) {
        text_printf(&render->out, "\033[%sm", style);
    }
}

// Shows text so that nothing in it can command the terminal, and gives the cells that it took.
static int show_text(renderer *render, const char *text, size_t size)
{
    int cells = 0;
    for (size_t at = 0; at < size;) {
        uint32_t character = 0;
        int length = utf8_decode(text + at, &character);
        bool is_control = character < 0x20 || (character >= 0x7F && character < 0xA0);
        if (character == '\t') {
            text_append(&render->out, "    ", 4);
            cells += 4;
        } else if (!length || is_control) {
            text_append(&render->out, "\xEF\xBF\xBD", 3);
            cells++;
        } else {
            text_append(&render->out, text + at, length);
            cells += utf8_width(character);
        }
        at += length ? length : 1;
    }
    return cells;
}

static size_t character_start(const char *text, size_t at, size_t limit)
{
    while (at > limit && (text[at] & 0xC0) == 0x80) {
        at--;
    }
    return at;
}

static size_t clamp_size(size_t value, size_t low, size_t high)
{
    if (value < low) {
        return low;
    }
    return value > high ? high : value;
}

static void show_snippet(renderer *render, source_span span, int line, const char *style)
{
    const source_file *file = source_file_of(render->context, span);
    const char *text = file->text;
    size_t begin = file->line_starts[line - 1];
    size_t end = begin;
    while (end < file->size && text[end] != '\n' && text[end] != '\r') {
        end++;
    }
    size_t from = clamp_size(span.start - file->offset, begin, end);
    bool cuts_begin = end - begin > MAX_SHOWN_BYTES && from - begin > MAX_SHOWN_BYTES / 2;
    if (cuts_begin) {
        begin = character_start(text, from - MAX_SHOWN_BYTES / 2, begin);
    }
    bool cuts_end = end - begin > MAX_SHOWN_BYTES;
    if (cuts_end) {
        end = character_start(text, begin + MAX_SHOWN_BYTES, from);
    }
    size_t to = clamp_size(span.end - file->offset, from, end);

    text_buffer *out = &render->out;
    set_style(render, BLUE);
    size_t before = out->length;
    text_printf(out, "%5d", line);
    int gutter = (int)(out->length - before);
    text_printf(out, " | ");
    set_style(render, PLAIN);
    int indent = show_text(render, "...", cuts_begin ? 3 : 0);
    indent += show_text(render, text + begin, from - begin);
    int width = show_text(render, text + from, to - from);
    show_text(render, text + to, end - to);
    text_printf(out, "%s\n", cuts_end ? "..." : "");
    set_style(render, BLUE);
    text_printf(out, "%*s | %*s", gutter, "", indent, "");
    set_style(render, style);
    for (int cell = 0; cell == 0 || cell < width; cell++) {
        text_append(out, cell ? "~" : "^", 1);
    }
    set_style(render, PLAIN);
    text_printf(out, "\n");
}

static source_place show_line(renderer *render, source_span span, const char *label,
                              const char *style, const char *text)
{
    source_place place = source_locate(render->context, span);
    if (place.line) {
        set_style(render, BOLD);
        show_text(render, place.file, strlen(place.file));
        text_printf(&render->out, place.column ? ":%d:%d: " : ":%d: ", place.line, place.column);
    }
    set_style(render, style);
    text_printf(&render->out, "%s: ", label);
    set_style(render, PLAIN);
    // A message may quote another program's output, with its line breaks.
    for (const char *line = text; *line;) {
        size_t length = strcspn(line, "\n");
        show_text(render, line, length);
        line += length + (line[length] != '\0');
        text_printf(&render->out, "%s", *line ? "\n" : "");
    }
    text_printf(&render->out, "\n");
    return place;
}

static void show_message(renderer *render, source_span span, const char *label, const char *style,
                         const char *text)
{
    source_place place = show_line(render, span, label, style, text);
    if (place.column) {
        show_snippet(render, span, place.line, style);
    }
}

static void show_notes(renderer *render, const diagnostic *message, bool helps, bool contexts)
{
    const char *bare_label = helps ? "      = help" : "      = note";
    for (int i = 0; i < message->note_count; i++) {
        const diagnostic_note *note = &message->notes[i];
        if (note->is_help == helps && note->is_context == contexts) {
            show_message(render, note->span, note->span.start ? "note" : bare_label, CYAN,
                         note->text);
        }
    }
}

static bool show_all(compilation *context, void *data)
{
    renderer *render = data;
    for (int i = render->first; i < context->diagnostic_count; i++) {
        const diagnostic *message = &context->diagnostics[i];
        if (message->is_remark) {
            show_line(render, message->span, "note", CYAN, message->text);
            continue;
        }
        show_message(render, message->span, message->is_error ? "error" : "warning",
                     message->is_error ? RED : YELLOW, message->text);
        show_notes(render, message, true, false);
        show_notes(render, message, false, false);
        show_notes(render, message, false, true);
    }
    if (context->omitted_count) {
        text_printf(&render->out, "note: further messages are not shown\n");
    }
    if (context->out_of_memory) {
        text_printf(&render->out, "error: out of memory\n");
    }
    return true;
}

const char *diagnostics_render(compilation *context, int first, bool colour)
{
    renderer render = {context, {.memory = &context->memory}, first, colour};
    if (!compilation_run(context, show_all, &render)) {
        return "error: out of memory\n";
    }
    return text_string(&render.out);
}
