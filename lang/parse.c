// Reads the main file, all that it imports, and the standard library.
#include "lang/syntax.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

extern const unsigned char lang_std_source[];
extern const size_t lang_std_source_size;

// A file is read once, by whatever path it is reached.
typedef struct {
    dev_t device;
    ino_t inode;
    const ast_module *module;
    bool is_open; // its imports are being read
} known_file;

typedef struct {
    compilation *context;
    const parse_options *options;
    ast_program *program;
    known_file *known;
    int known_count;
    size_t bytes;
    int depth;
} loader;

static const char *wrong_encoding(const char *text, size_t size)
{
    if (size >= 4 && (!memcmp(text, "\xFF\xFE\0\0", 4) || !memcmp(text, "\0\0\xFE\xFF", 4))) {
        return "is encoded as UTF-32";
    }
    bool has_mark = size >= 2 && (!memcmp(text, "\xFF\xFE", 2) || !memcmp(text, "\xFE\xFF", 2));
    bool alternates =
        size >= 4 && !text[0] != !text[1] && !text[0] == !text[2] && !text[1] == !text[3];
    if (has_mark || alternates) {
        return "is encoded as UTF-16";
    }
    return size && memchr(text, 0, size) ? "is not text: it has a zero byte" : NULL;
}

static ast_module *parse_module(loader *load, source_file *file)
{
    arena *memory = &load->context->memory;
    ast_program *program = load->program;
    ast_module *module = ARENA_NEW(memory, ast_module, 1);
    module->file = file;
    module->index = program->module_count;
    ARENA_PUSH(memory, program->modules, program->module_count, module);
    parser state = {load->context, program->symbols, file, module, .value = NULL};
    syntax_read(&state);
    return module;
}

// `cause` is the import, or nowhere for the main file.
static ast_module *parse_text(loader *load, const char *name, source_origin origin,
                              const char *text, size_t size, source_span cause)
{
    compilation *context = load->context;
    if (size > MAX_SOURCE_BYTES - load->bytes) {
        report_error(context, cause, "%s: the source is too large: the limit is 4 MiB with imports",
                     name);
        return NULL;
    }
    load->bytes += size;
    const char *problem = wrong_encoding(text, size);
    if (problem) {
        report_error(context, cause, "%s %s", name, problem);
        report_help(context, "Tile source is saved as UTF-8");
        return NULL;
    }
    return parse_module(load, source_add(context, name, origin, text, size));
}

static void close_stream(void *resource)
{
    FILE **stream = resource;
    if (*stream) {
        fclose(*stream);
        *stream = NULL;
    }
}

// Reads to the end, or to just past the limit. Gives an error number.
static int read_file(const loader *load, const char *path, text_buffer *text)
{
    FILE **stream = ARENA_NEW(text->memory, FILE *, 1);
    arena_defer(text->memory, close_stream, (void *)stream);
    *stream = fopen(path, "rb");
    if (!*stream) {
        return errno;
    }
    char block[4096];
    size_t size = sizeof block;
    while (size == sizeof block && text->length <= MAX_SOURCE_BYTES - load->bytes) {
        size = fread(block, 1, sizeof block, *stream);
        text_append(text, block, size);
    }
    int failure = ferror(*stream) ? errno : 0;
    close_stream((void *)stream);
    return failure;
}

static bool read_unsaved(const loader *load, const struct stat *wanted, text_buffer *text)
{
    for (int i = 0; i < load->options->unsaved_count; i++) {
        const unsaved_file *file = &load->options->unsaved[i];
        struct stat status;
        if (stat(file->path, &status) == 0 && status.st_dev == wanted->st_dev &&
            status.st_ino == wanted->st_ino) {
            text_append(text, file->text, strlen(file->text));
            return true;
        }
    }
    return false;
}

static void load_imports(loader *load, ast_module *module);

static const ast_module *load_file(loader *load, const char *path, source_span cause)
{
    compilation *context = load->context;
    struct stat status;
    int failure = stat(path, &status) ? errno : 0;
    for (int i = 0; !failure && i < load->known_count; i++) {
        const known_file *known = &load->known[i];
        if (known->device != status.st_dev || known->inode != status.st_ino) {
            continue;
        }
        if (known->is_open) {
            report_error(context, cause, "import cycle: %s imports itself through this line",
                         known->module->file->name);
            report_help(context, "move what the files share into one that imports neither");
            return NULL;
        }
        return known->module;
    }
    text_buffer text = {.memory = &context->memory};
    if (!failure && !read_unsaved(load, &status, &text)) {
        failure = read_file(load, path, &text);
    }
    if (failure) {
        report_error(context, cause, "cannot read %s: %s", path, strerror(failure));
        return NULL;
    }
    ast_module *module =
        parse_text(load, path, SOURCE_FILE, text_string(&text), text.length, cause);
    int index = load->known_count;
    known_file known = {status.st_dev, status.st_ino, module, module != NULL};
    ARENA_PUSH(&context->memory, load->known, load->known_count, known);
    load_imports(load, module);
    load->known[index].is_open = false;
    return module;
}

static bool is_plain_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

// NULL after reporting that there is no such file.
static const char *find_import(const loader *load, const ast_item *import)
{
    compilation *context = load->context;
    const char *name = import->body->text;
    const char *importer = import->module->file->name;
    const char *slash = name[0] == '/' ? NULL : strrchr(importer, '/');
    int folder_length = slash ? (int)(slash + 1 - importer) : 0;
    const char *path = arena_printf(&context->memory, "%.*s%s", folder_length, importer, name);
    int folder_count = name[0] == '/' ? 0 : load->options->include_folder_count;
    text_buffer tried = {.memory = &context->memory};
    for (int i = 0; !is_plain_file(path); i++) {
        text_printf(&tried, "%s%s", i ? ", " : "", path);
        if (i == folder_count) {
            report_error(context, import->span, "cannot find \"%s\" to import", name);
            report_help(context, "looked for %s; `-I` adds a folder", text_string(&tried));
            return NULL;
        }
        path = arena_printf(&context->memory, "%s/%s", load->options->include_folders[i], name);
    }
    return path;
}

static void load_imports(loader *load, ast_module *module)
{
    for (int i = 0; module && i < module->item_count; i++) {
        ast_item *item = module->items[i];
        if (item->kind != ITEM_IMPORT || load->context->omitted_count) {
            continue;
        }
        if (load->depth == MAX_NESTING) {
            report_error(load->context, item->span,
                         "imports are nested too deeply: the limit is %d levels", MAX_NESTING);
            return;
        }
        const char *path = find_import(load, item);
        load->depth++;
        item->imported = path ? load_file(load, path, item->span) : NULL;
        load->depth--;
        if (item->imported) {
            ARENA_PUSH(&load->context->memory, module->imports, module->import_count,
                       item->imported);
        }
    }
}

const ast_program *parse_what_is_sound(compilation *context, const parse_options *options)
{
    size_t bytes_before = context->memory.bytes;
    loader load = {context, options, .program = ARENA_NEW(&context->memory, ast_program, 1)};
    load.program->symbols = ARENA_NEW(&context->memory, symbol_table, 1);
    source_span nowhere = {0};
    if (options->text) {
        const char *name = options->path ? options->path : "<source>";
        load_imports(&load,
                     parse_text(&load, name, SOURCE_TEXT, options->text, options->size, nowhere));
    } else {
        load_file(&load, options->path, nowhere);
    }
    parse_module(&load, source_add(context, "<std>", SOURCE_LIBRARY, (const char *)lang_std_source,
                                   lang_std_source_size));
    load.program->bytes = context->memory.bytes - bytes_before;
    return load.program;
}

const ast_program *parse_program(compilation *context, const parse_options *options)
{
    int errors_before = context->error_count;
    const ast_program *program = parse_what_is_sound(context, options);
    return context->error_count == errors_before ? program : NULL;
}

const ast_node *parse_value(compilation *context, const ast_program *program, const char *name,
                            const char *text)
{
    size_t size = strlen(text);
    if (size > MAX_SOURCE_BYTES) {
        report_error(context, (source_span){0}, "the value of `%s` is too long", name);
        return NULL;
    }
    const char *label = arena_printf(&context->memory, "<value of %s>", name);
    source_file *file = source_add(context, label, SOURCE_OPTION, text, size);
    symbol_table symbols = {.base = program->symbols};
    parser state = {context, &symbols, file, .module = NULL};
    syntax_read(&state);
    return state.error_count ? NULL : state.value;
}
