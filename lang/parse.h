// From source text to syntax trees.
#ifndef LANG_PARSE_H
#define LANG_PARSE_H

#include "lang/diagnostic.h"

// With imports, and without the standard library.
#define MAX_SOURCE_BYTES ((size_t)4 << 20)

// A main file, what it imports, and the standard library. Checking does not change it.
typedef struct ast_program ast_program;

// What an editor has in the place of a file's contents.
typedef struct {
    const char *path, *text;
} unsaved_file;

typedef struct {
    // The file to read or, with `text`, the name for messages. Imports start from its folder.
    const char *path;
    const char *text; // NULL to read `path`
    size_t size;
    const char *const *include_folders;
    int include_folder_count;
    const unsaved_file *unsaved;
    int unsaved_count;
} parse_options;

// NULL after reporting an error. Everything that was read is then in `context->files`, and the
// program depends on nothing else.
const ast_program *parse_program(compilation *context, const parse_options *options);
// The same, but after errors it gives the program without its broken items and statements.
const ast_program *parse_what_is_sound(compilation *context, const parse_options *options);

// The form of `--emit ast`.
void ast_print(text_buffer *out, const ast_program *program);

#endif
