// Optimises each kernel of tests/opt/*.tile, and checks the printed IR against the comments in it.
// `// 2x PATTERN` means that just two lines match the extended regular expression.
//
// With file names as arguments, prints their optimised IR as well.
#include "compiler/check/check.h"
#include "compiler/opt/opt.h"

#include <glob.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *path;
    bool shows;
} test_file;

static int count_matching_lines(const char *text, const char *pattern)
{
    regex_t expression;
    if (regcomp(&expression, pattern, REG_EXTENDED | REG_NEWLINE) != 0) {
        return -1;
    }
    int count = 0;
    regmatch_t match;
    while (text && regexec(&expression, text, 1, &match, 0) == 0) {
        count++;
        text = strchr(text + match.rm_so, '\n');
        text = text ? text + 1 : NULL;
    }
    regfree(&expression);
    return count;
}

// `source` is a kernel's text, which ends at a brace in the first column.
static bool meets_expectations(arena *memory, const char *source, const char *ir)
{
    const char *end = strstr(source, "\n}");
    int checked = 0;
    bool passed = true;
    for (const char *at = strstr(source, "// "); at && at < end; at = strstr(at + 1, "// ")) {
        char *after;
        long expected = strtol(at + 3, &after, 10);
        if (after == at + 3 || strncmp(after, "x ", 2) != 0) {
            continue;
        }
        const char *pattern = arena_string(memory, after + 2, strcspn(after + 2, "\n"));
        int count = count_matching_lines(ir, pattern);
        if (count != expected) {
            printf("%d lines match `%s`, not %ld\n", count, pattern, expected);
            passed = false;
        }
        checked++;
    }
    return passed && checked > 0;
}

static bool test_kernel(compilation *context, const kernel_outline *outline, bool shows)
{
    ir_kernel *kernel = check_kernel(context, outline, &(check_options){0});
    if (!kernel || !ir_verify(kernel, "checking")) {
        return false;
    }
    opt_run(kernel);
    text_buffer ir = {.memory = &context->memory};
    ir_print(&ir, kernel, NULL, NULL);
    const source_file *file = source_file_of(context, outline->span);
    const char *source = file->text + (outline->span.start - file->offset);
    bool passed = ir_verify(kernel, "optimising") &&
                  meets_expectations(&context->memory, source, text_string(&ir));
    if (shows || !passed) {
        printf("%s\n", text_string(&ir));
    }
    return passed;
}

static bool test_kernels(compilation *context, void *data)
{
    const test_file *file = data;
    const ast_program *program = parse_program(context, &(parse_options){.path = file->path});
    int count = 0;
    const kernel_outline *outlines = program ? check_outline(context, program, &count) : NULL;
    bool passed = count > 0;
    for (int i = 0; i < count; i++) {
        passed &= test_kernel(context, &outlines[i], file->shows);
    }
    return passed;
}

static bool test_files(char **paths, size_t count, bool shows)
{
    bool passed = count > 0;
    for (size_t i = 0; i < count; i++) {
        compilation *context = compilation_new();
        if (!compilation_run(context, test_kernels, &(test_file){paths[i], shows})) {
            printf("%s failed\n%s", paths[i], diagnostics_render(context, 0, false));
            passed = false;
        }
        compilation_free(context);
    }
    return passed;
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        return !test_files(argv + 1, argc - 1, true);
    }
    glob_t found = {0};
    bool passed = glob("tests/opt/*.tile", 0, NULL, &found) == 0 &&
                  test_files(found.gl_pathv, found.gl_pathc, false);
    globfree(&found);
    return !passed;
}
