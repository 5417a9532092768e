// The answer's JSON.
#include "compiler/query/answer.h"

static void write_string(FILE *out, const char *text)
{
    fputc('"', out);
    for (; *text; text++) {
        if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\') {
            fprintf(out, "\\u%04x", *text);
        } else {
            fputc(*text, out);
        }
    }
    fputc('"', out);
}

void record_begin(FILE *out, const char *kind, source_span span)
{
    fprintf(out, "{\"record\": \"%s\"", kind);
    record_span(out, "span", span);
}

void record_text(FILE *out, const char *key, const char *text)
{
    fprintf(out, ", \"%s\": ", key);
    write_string(out, text);
}

void record_span(FILE *out, const char *key, source_span span)
{
    fprintf(out, ", \"%s\": [%u, %u]", key, span.start, span.end);
}

void record_flag(FILE *out, const char *key, bool flag)
{
    fprintf(out, ", \"%s\": %s", key, flag ? "true" : "false");
}

void record_texts(FILE *out, const char *key, const char *const *texts, int count)
{
    fprintf(out, ", \"%s\": [", key);
    for (int i = 0; i < count; i++) {
        fputs(i ? ", " : "", out);
        write_string(out, texts[i]);
    }
    fputc(']', out);
}

void record_end(FILE *out)
{
    fputs("}\n", out);
}

void answer_file(FILE *out, const ast_module *module)
{
    const source_file *file = module->file;
    record_begin(out, "file", (source_span){file->offset, file->offset + (uint32_t)file->size});
    record_text(out, "name", file->name);
    record_text(out, "text", file->text);
    record_flag(out, "is_library", is_library(module));
    record_end(out);
}

void answer_message(FILE *out, const diagnostic *message)
{
    record_begin(out, "message", message->span);
    record_text(out, "text", message->text);
    record_flag(out, "is_error", message->is_error);
    record_flag(out, "is_remark", message->is_remark);
    fputs(", \"notes\": [", out);
    for (int i = 0; i < message->note_count; i++) {
        fputs(i ? ", " : "", out);
        record_begin(out, "note", message->notes[i].span);
        record_text(out, "text", message->notes[i].text);
        record_flag(out, "is_help", message->notes[i].is_help);
        fputc('}', out);
    }
    fputc(']', out);
    record_end(out);
}
