// A libFuzzer target for the parser and the checker. What they accept must be valid IR.
#include "compiler/check/check.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool check_everything(compilation *context, void *data)
{
    const ast_program *program = parse_program(context, data);
    if (!program) {
        return false;
    }
    text_buffer tree = {.memory = &context->memory};
    ast_print(&tree, program);
    int count = 0;
    const kernel_outline *kernels = check_outline(context, program, &count);
    const check_options options = {0};
    for (int i = 0; i < count; i++) {
        int errors_before = context->error_count;
        const ir_kernel *kernel = check_kernel(context, &kernels[i], &options);
        bool is_explained = context->error_count > errors_before;
        if (kernel ? !ir_verify(kernel, "checking") : !is_explained) {
            fputs(diagnostics_render(context, 0, false), stderr);
            abort();
        }
        int candidate_count = 0;
        check_tune_candidates(context, &kernels[i], &options, &candidate_count);
    }
    return true;
}

// An import could name any file. Without these it stays in the source's folder, which is not there.
static bool could_import(const char *text, size_t size)
{
    return memmem(text, size, "import", strlen("import")) &&
           (memmem(text, size, "\"/", 2) || memmem(text, size, "\"\\", 2));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    parse_options options = {
        .path = "no such folder/fuzz.tile", .text = (const char *)data, .size = size};
    if (!size || could_import(options.text, size)) {
        return -1;
    }
    compilation *context = compilation_new();
    compilation_run(context, check_everything, &options);
    diagnostics_render(context, 0, true);
    compilation_free(context);
    return 0;
}

// Changes to bytes seldom get past the parser, so most mutations move whole operands or lines.

typedef struct {
    size_t start, length;
} piece;

static piece pick_line(const uint8_t *data, size_t size, size_t at)
{
    while (at > 0 && data[at - 1] != '\n') {
        at--;
    }
    const uint8_t *end = memchr(data + at, '\n', size - at);
    return (piece){at, (end ? (size_t)(end + 1 - data) : size) - at};
}

static bool is_word(uint8_t byte)
{
    return isalnum(byte) || byte == '_' || byte == '.';
}

// A name, a number or a list, and if `whole` the arguments or subscripts that follow it.
static piece pick_operand(const uint8_t *data, size_t size, size_t at, bool whole)
{
    while (at < size && !is_word(data[at]) && data[at] != '[') {
        at++;
    }
    while (at > 0 && is_word(data[at - 1])) {
        at--;
    }
    size_t end = at;
    for (int depth = 0; end < size; end++) {
        bool opens = data[end] == '(' || data[end] == '[';
        if (!depth && !is_word(data[end]) && !(opens && (whole || end == at))) {
            break;
        }
        depth += opens - (data[end] == ')' || data[end] == ']');
    }
    return (piece){at, end - at};
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    int choice = rand_r(&seed) % 8;
    if (choice < 2 || !size) {
        return LLVMFuzzerMutate(data, size, max_size);
    }
    piece pieces[2];
    for (int i = 0; i < 2; i++) {
        size_t at = (size_t)rand_r(&seed) % size;
        pieces[i] =
            choice < 4 ? pick_line(data, size, at) : pick_operand(data, size, at, choice > 4);
    }
    piece from = pieces[0];
    piece to = pieces[1];
    uint8_t moved[256];
    to.length = choice == 2 ? 0 : to.length;
    if (from.length > sizeof moved || size - to.length + from.length > max_size) {
        return size;
    }
    memcpy(moved, data + from.start, from.length);
    memmove(data + to.start + from.length, data + to.start + to.length,
            size - to.start - to.length);
    memcpy(data + to.start, moved, from.length);
    return size - to.length + from.length;
}
