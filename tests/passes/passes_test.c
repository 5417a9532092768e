// Runs the tests of single passes: tests/passes/*/*.ir, or the files that are named, whose results
// it then prints. A file holds cases, each of which is a kernel or a plan with these comments:
//
//     // run: hoist                 begins it; one pass, or `FIRST..LAST`
//     // 2x PATTERN                 just two lines of the result match
//     // next PATTERN               a line matches, after that of the last `next`
//     // unchanged                  the passes leave it as it is
//     // error PATTERN              the parser, the verifier or a pass refuses it
//
// Patterns are extended regular expressions. The IR is verified before the passes, and after each.
// For a pass that asks for premises, a line such as `launch {N=4096, grid=[4]}` follows the IR.
#include "compiler/analysis/premises.h"
#include "compiler/gpu/passes.h"
#include "compiler/gpu/text/fields.h"
#include "runtime/file.h"

#include <glob.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CASE_START "// run: "
#define MOST_BYTES (1 << 24)

typedef struct {
    const char *path, *file_text;
    size_t start, end; // in the file's text
    bool shows;
} test_case;

typedef struct {
    int first, last; // -1 if there is no such pass
} pass_range;

typedef struct {
    const char *before, *after; // the IR; both NULL if it was refused
    const char *errors;
} outcome;

static int find_pass(const char *(*name_of)(int), const char *name, size_t length)
{
    for (int i = 0; name_of(i); i++) {
        if (strlen(name_of(i)) == length && strncmp(name_of(i), name, length) == 0) {
            return i;
        }
    }
    return -1;
}

static pass_range find_passes(const char *(*name_of)(int), const char *line)
{
    size_t length = strcspn(line, ".\n");
    const char *last = line[length] == '.' ? line + length + strspn(line + length, ".") : line;
    return (pass_range){find_pass(name_of, line, length),
                        find_pass(name_of, last, strcspn(last, "\n"))};
}

static const char *kernel_text(const ir_kernel *kernel)
{
    text_buffer text = {.memory = &kernel->context->memory};
    ir_print(&text, kernel, NULL);
    return text_string(&text);
}

static outcome run_on_kernel(ir_kernel *kernel, pass_range passes)
{
    if (!ir_verify(kernel, "parsing")) {
        return (outcome){0};
    }
    const char *before = kernel_text(kernel);
    bool is_sound = opt_run(kernel, passes.first, passes.last, true);
    return is_sound ? (outcome){before, kernel_text(kernel), ""} : (outcome){0};
}

static outcome run_on_plan(gpu_plan *plan, pass_range passes)
{
    if (!gpu_verify(plan, passes.first)) {
        return (outcome){0};
    }
    const char *before = gpu_plan_text(plan);
    for (int i = passes.first; i <= passes.last; i++) {
        if (!gpu_run_pass(plan, i)) {
            gpu_report_refusal(plan->kernel->context, &plan->refusal);
            return (outcome){0};
        }
        if (!gpu_verify(plan, i + 1)) {
            return (outcome){0};
        }
    }
    return (outcome){before, gpu_plan_text(plan), ""};
}

static void expect_end(ir_reader *reader)
{
    if (reader_peek(reader)) {
        reader_fail(reader, "`" CASE_START "` or the end of the file");
    }
}

// The scalar or the extent whose name comes next.
static void read_launch_number(ir_reader *reader, scalar_bits *scalars, int64_t *extents)
{
    const kernel_signature *signature = reader->signature;
    for (int i = 0; i < signature->param_count; i++) {
        if (reader_accept(reader, signature->params[i].name)) {
            reader_expect(reader, "=");
            scalars[i] = scalar_from_int(signature->params[i].type, reader_number(reader));
            return;
        }
    }
    for (int i = 0; i < signature->extent_count; i++) {
        if (reader_accept(reader, signature->extent_names[i])) {
            reader_expect(reader, "=");
            extents[i] = reader_number(reader);
            return;
        }
    }
    reader_fail(reader, "a scalar, an extent, `grid` or `multiprocessors`");
}

// Arrays are packed, in the order of C.
static void lay_out_arrays(const ir_kernel *kernel, launch_numbers *launch, array_facts *facts)
{
    arena *memory = &kernel->context->memory;
    const kernel_signature *signature = kernel->signature;
    const tile_arg **arrays = ARENA_NEW(memory, const tile_arg *, signature->param_count);
    for (int i = 0; i < signature->param_count; i++) {
        const signature_param *param = &signature->params[i];
        tile_arg *array = ARENA_NEW(memory, tile_arg, 1);
        int64_t stride = 1;
        for (int axis = param->rank - 1; axis >= 0; axis--) {
            const host_step *extent = &signature->steps[param->extents[axis]];
            array->strides[axis] = stride;
            stride *=
                extent->op == HOST_EXTENT ? launch->extents[extent->index] : (int64_t)extent->value;
        }
        arrays[i] = array;
        facts[i] = (array_facts){param->rank > 0, param->rank - 1, .aligned = true};
    }
    launch->arrays = arrays;
}

// Gives the kernel premises if a launch comes next, and the number of its GPU's multiprocessors.
static int read_launch(ir_reader *reader, ir_kernel *kernel)
{
    if (!reader_accept(reader, "launch")) {
        return 0;
    }
    arena *memory = &reader->context->memory;
    reader->signature = (kernel_signature *)kernel->signature;
    scalar_bits *scalars = ARENA_NEW(memory, scalar_bits, kernel->signature->param_count);
    int64_t *extents = ARENA_NEW(memory, int64_t, kernel->signature->extent_count);
    int grid[TILE_MAX_RANK] = {1, 1, 1};
    int multiprocessors = 0;
    reader_expect(reader, "{");
    for (int count = 0; reader_has_more(reader, count, "}"); count++) {
        if (reader_accept(reader, "grid")) {
            reader_expect(reader, "=");
            reader_numbers(reader, grid);
        } else if (reader_accept(reader, "multiprocessors")) {
            reader_expect(reader, "=");
            multiprocessors = (int)reader_number(reader);
        } else {
            read_launch_number(reader, scalars, extents);
        }
    }
    reader_skip_lines(reader);
    int64_t blocks[] = {grid[0], grid[1], grid[2]};
    launch_numbers *launch = ARENA_NEW(memory, launch_numbers, 1);
    *launch =
        (launch_numbers){scalars, extents, .grid = arena_copy(memory, blocks, 3, sizeof *blocks)};
    array_facts *facts = ARENA_NEW(memory, array_facts, kernel->signature->param_count);
    lay_out_arrays(kernel, launch, facts);
    kernel->premises = premises_new(kernel, facts, launch);
    return multiprocessors;
}

static outcome run(compilation *context, const source_file *file, const char *start)
{
    jmp_buf failed;
    if (setjmp(failed)) {
        return (outcome){0};
    }
    ir_reader reader = {.context = context, .file = file, .at = start, .failed = &failed};
    pass_range passes = find_passes(opt_pass_name, start + strlen(CASE_START));
    if (passes.first >= 0 && passes.last >= passes.first) {
        ir_kernel *kernel = ir_parse(&reader);
        read_launch(&reader, kernel);
        expect_end(&reader);
        return run_on_kernel(kernel, passes);
    }
    passes = find_passes(gpu_pass_name, start + strlen(CASE_START));
    if (passes.first < 0 || passes.last < passes.first) {
        reader_fail(&reader, "a pass, or the first and the last of several, after `run:`");
    }
    gpu_plan *plan = gpu_plan_parse(&reader);
    gpu_target *target = arena_copy(&context->memory, plan->options->target, 1, sizeof *target);
    target->multiprocessors = read_launch(&reader, plan->kernel);
    ((backend_options *)plan->options)->target = target;
    expect_end(&reader);
    return run_on_plan(plan, passes);
}

// What follows the first line that matches, or NULL.
static const char *after_match(const char *text, const char *pattern)
{
    regex_t expression;
    if (regcomp(&expression, pattern, REG_EXTENDED | REG_NEWLINE) != 0) {
        printf("`%s` is no regular expression\n", pattern);
        exit(1);
    }
    regmatch_t match;
    bool is_found = *text && regexec(&expression, text, 1, &match, 0) == 0;
    regfree(&expression);
    const char *end = is_found ? strchrnul(text + match.rm_so, '\n') : NULL;
    return end && *end ? end + 1 : end;
}

static long count_matches(const char *text, const char *pattern)
{
    long count = 0;
    while ((text = after_match(text, pattern))) {
        count++;
    }
    return count;
}

static const char *after_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

typedef enum {
    REMARK,
    MET,
    NOT_MET
} verdict;

// `*rest` is what the last `next` left of the result.
static verdict judge(const char *comment, const outcome *result, const char **rest)
{
    char *after_count = NULL;
    long count = strtol(comment, &after_count, 10);
    const char *pattern = NULL;
    bool is_met = false;
    if (after_count != comment && (pattern = after_prefix(after_count, "x "))) {
        is_met = result->after && count_matches(result->after, pattern) == count;
    } else if ((pattern = after_prefix(comment, "next "))) {
        *rest = *rest ? after_match(*rest, pattern) : NULL;
        is_met = *rest != NULL;
    } else if ((pattern = after_prefix(comment, "error "))) {
        is_met = after_match(result->errors, pattern) != NULL;
    } else if (strcmp(comment, "unchanged") == 0) {
        is_met = result->after && strcmp(result->before, result->after) == 0;
    } else {
        return REMARK;
    }
    return is_met ? MET : NOT_MET;
}

static bool check_case(compilation *context, void *data)
{
    const test_case *test = data;
    const source_file *file =
        source_add(context, test->path, SOURCE_FILE, test->file_text, test->end);
    outcome result = run(context, file, file->text + test->start);
    result.errors = diagnostics_render(context, 0, false);
    const char *rest = result.after;
    int counts[NOT_MET + 1] = {0};
    for (const char *at = file->text + test->start; (at = strstr(at, "// "));) {
        uint32_t offset = file->offset + (uint32_t)(at - file->text);
        const char *comment = arena_string(&context->memory, at + 3, strcspn(at + 3, "\n"));
        at += 3 + strlen(comment);
        verdict found = judge(comment, &result, &rest);
        counts[found]++;
        if (found == NOT_MET) {
            int line = source_locate(context, (source_span){offset, offset + 1}).line;
            printf("%s:%d: not met: %s\n", test->path, line, comment);
        }
    }
    bool passed = counts[MET] && !counts[NOT_MET];
    if (!counts[MET] && !counts[NOT_MET]) {
        printf("%s: a case expects nothing\n", test->path);
    }
    if (test->shows || !passed) {
        printf("%s\n", result.after ? result.after : result.errors);
    }
    return passed;
}

static bool check_file(const char *path, bool shows)
{
    char *text = NULL;
    size_t size = 0;
    const char *start = file_read(path, MOST_BYTES, &text, &size) ? NULL : strstr(text, CASE_START);
    bool passed = start != NULL;
    if (!start) {
        printf("%s cannot be read, or has no case\n", path);
    }
    for (const char *next = NULL; start; start = next) {
        next = strstr(start + 1, CASE_START);
        test_case test = {path, text, (size_t)(start - text), next ? (size_t)(next - text) : size,
                          shows};
        compilation *context = compilation_new();
        passed &= context && compilation_run(context, check_case, &test);
        compilation_free(context);
    }
    free(text);
    return passed;
}

int main(int argc, char **argv)
{
    glob_t found = {0};
    bool passed = argc > 1 || glob("tests/passes/*/*.ir", 0, NULL, &found) == 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        passed &= check_file(found.gl_pathv[i], false);
    }
    for (int i = 1; i < argc; i++) {
        passed &= check_file(argv[i], true);
    }
    globfree(&found);
    return !passed;
}
