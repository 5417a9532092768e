// Signatures, and the checks of arguments and calls. None of these needs a GPU.
#include "tests/runtime/api.h"

static const char rich_source[] =
    "kernel rich<T = f32, W = 4, HALF = W / 2>(a: T[M, K], b: T[K, W], ends: mut i32[M + 1],\n"
    "    step: u8 = 3, eps: f16 = 0.5) -> (c: T[2 * M, HALF]) grid(M) require(K % step == 0) {\n"
    "    c[0, 0] = 1;\n"
    "}\n";

void case_signatures(void)
{
    const tile_signature *generic = tile_kernel_signature(kernel_from_source(rich_source));
    EXPECT(generic->is_generic && generic->has_grid && !generic->constants[0].value);
    EXPECT(!strcmp(generic->text, "rich<T, W, HALF>(a: T[M, K], b: T[K, W], ends: mut i32[M + 1], "
                                  "step: u8, eps: f16) -> (c: T[2 * M, HALF])"));
    const tile_signature *loaded = tile_kernel_signature(kernel_from_ptx(rich_source, "sm_80"));
    EXPECT(!loaded->is_generic && loaded->param_count == 6 && loaded->extent_count == 2);
    EXPECT(!strcmp(loaded->constants[2].name, "HALF") && !strcmp(loaded->constants[2].value, "2"));
    EXPECT(loaded->params[2]->kind == TILE_PARAM_MUT && loaded->params[2]->type == TILE_I32);
    EXPECT(loaded->params[3]->default_value.value.integer == 3);
    EXPECT(loaded->params[4]->default_value.value.real == 0.5);
}

void case_specializing(void)
{
    tile_kernel *kernel = kernel_from_source(rich_source);
    tile_kernel *first = NULL;
    tile_kernel *second = NULL;
    tile_define defines[] = {{"W", "16"}, {"warps", "2"}};
    OK(tile_kernel_specialize(kernel, defines, 2, &first));
    OK(tile_kernel_specialize(kernel, &defines[1], 1, &second));
    EXPECT(first != second && first != kernel);
    OK(tile_kernel_specialize(second, defines, 1, &second));
    EXPECT(first == second);

    tile_arg a = tile_matrix(NULL, TILE_F64, 1, 3);
    OK(tile_kernel_instantiate(first, &a, 1, &second));
    EXPECT(strstr(tile_kernel_signature(second)->text, "<T = f64, W = 16, HALF = 8>"));
    OK(tile_kernel_specialize(second, &(tile_define){"W", "6"}, 1, &second));
    OK(tile_kernel_instantiate(second, NULL, 0, &second));
    EXPECT(strstr(tile_kernel_signature(second)->text, "<T = f64, W = 6, HALF = 3>"));

    REFUSED(tile_kernel_specialize(kernel, &(tile_define){"X", "1"}, 1, &first),
            TILE_ERROR_NOT_FOUND, "no compile-time parameter is called X");
    REFUSED(tile_kernel_specialize(kernel, &(tile_define){"warps", "0"}, 1, &first),
            TILE_ERROR_TYPE, "warps");
    kernel = kernel_from_ptx(rich_source, "sm_80");
    OK(tile_kernel_specialize(kernel, &(tile_define){"W", "0x4"}, 1, &first));
    REFUSED(tile_kernel_specialize(kernel, defines, 1, &first), TILE_ERROR_UNSUPPORTED, "W = 4");
}

void case_resolving(void)
{
    tile_kernel *kernel = kernel_from_source(rich_source);
    tile_arg args[6] = {tile_named("b", tile_matrix(NULL, TILE_F16, 9, 10)),
                        tile_named("M", tile_int(5))};
    OK(tile_resolve(kernel, args, 2, args));
    EXPECT(args[0].type == TILE_F16 && args[0].shape[0] == 5 && args[0].shape[1] == 9);
    EXPECT(!args[1].name && args[1].shape[1] == 10 && args[2].shape[0] == 6);
    EXPECT(args[3].value.integer == 3 && !args[5].value.data);
    EXPECT(args[5].shape[0] == 10 && args[5].shape[1] == 5 && args[5].strides[0] == 5);
    REFUSED(tile_resolve(kernel, NULL, 0, args), TILE_ERROR_SHAPE, "extent `M` is not known");
}

// Right arguments, but for one. Each refusal comes before the driver is needed.
static tile_status launch_with(tile_kernel *kernel, int index, tile_arg wrong)
{
    static float memory[64];
    tile_arg args[7] = {tile_matrix(memory, TILE_F32, 2, 6), tile_matrix(memory, TILE_F32, 6, 4),
                        tile_vector(memory, TILE_I32, 3),
                        [5] = tile_matrix(memory, TILE_F32, 4, 2)};
    args[index] = wrong;
    return tile_launch(kernel, args, index == 6 ? 7 : 6, NULL);
}

static void check_refusals(tile_kernel *kernel)
{
    float x = 0;
    tile_arg locked = tile_vector(&x, TILE_I32, 3);
    locked.flags = TILE_ARG_READ_ONLY;
    const struct {
        int index;
        tile_status status;
        tile_arg arg;
        const char *words;
    } rows[] = {
        {1, TILE_ERROR_SHAPE, tile_matrix(&x, TILE_F32, 64, 4),
         "b: extent 0 is 64, but K = 6 from a"},
        {1, TILE_ERROR_TYPE, tile_matrix(&x, TILE_F16, 6, 4),
         "b: element type is f16, but must be f32"},
        {1, TILE_ERROR_SHAPE, tile_vector(&x, TILE_F32, 6), "b: rank is 1, but must be 2"},
        {1, TILE_ERROR_TYPE, tile_int(1), "b: expected an array"},
        {1, TILE_ERROR_TYPE, {0}, "b: the array is missing"},
        {1, TILE_ERROR_TYPE, tile_matrix(&x, (tile_dtype)99, 6, 4), "99 is no element type"},
        {1, TILE_ERROR_POINTER, tile_matrix(NULL, TILE_F32, 6, 4), "b: the pointer is NULL"},
        {0, TILE_ERROR_SHAPE, tile_matrix(&x, TILE_F32, -2, 6), "a: extent 0 is -2"},
        {0, TILE_ERROR_SHAPE,
         tile_array(&x, TILE_F32, 2, (int64_t[]){2, 6}, (int64_t[]){1, INT64_MIN}),
         "a: its strides"},
        {2, TILE_ERROR_SHAPE, tile_vector(&x, TILE_I32, 2), "but M + 1 = 3, where M = 2"},
        {2, TILE_ERROR_POINTER, locked, "ends: the array is read-only"},
        {3, TILE_ERROR_SHAPE, tile_int(4),
         "require(K % step == 0) does not hold, where K = 6, step = 4"},
        {3, TILE_ERROR_TYPE, locked, "step: expected a scalar"},
        {5, TILE_ERROR_SHAPE, tile_array(&x, TILE_F32, 2, (int64_t[]){4, 2}, (int64_t[]){1, 3}),
         "c: the kernel writes it"},
        {6, TILE_ERROR_TYPE, tile_int(1), "7 arguments are too many"},
        {6, TILE_ERROR_SHAPE, tile_named("K", tile_int(9)), "a: extent 1 is 6, but K = 9 as given"},
        {6, TILE_ERROR_NOT_FOUND, tile_named("Q", tile_int(9)), "is called Q"},
        {6, TILE_ERROR_NOT_FOUND, tile_named("W", tile_int(4)), "tile_kernel_specialize"},
        {6, TILE_ERROR_TYPE, tile_named("ends", locked), "ends: given twice"},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        fprintf(stderr, "%s\n", rows[i].words);
        REFUSED(launch_with(kernel, rows[i].index, rows[i].arg), rows[i].status, rows[i].words);
    }
}

void case_wrong_arguments(void)
{
    check_refusals(kernel_from_source(rich_source));
    check_refusals(kernel_from_ptx(rich_source, "sm_80"));

    tile_kernel *kernel = kernel_from_source("kernel k() {}");
    tile_launch_options options = {.size = sizeof options};
    REFUSED(tile_launch(kernel, NULL, 0, &options), TILE_ERROR_SHAPE, "must give one");
    options = (tile_launch_options){sizeof options, .grid_rank = 2, .grid = {1 << 16, 1 << 15}};
    REFUSED(tile_launch(kernel, NULL, 0, &options), TILE_ERROR_SHAPE, "more than 2^31 - 1");
    options.grid[1] = -1;
    REFUSED(tile_launch(kernel, NULL, 0, &options), TILE_ERROR_SHAPE, "negative");
}

void case_wrong_scalars(void)
{
    tile_kernel *kernel = kernel_from_source("kernel k(a: u8, b: i64, c: u64, d: f16, e: bool) {}");
    const tile_arg limits[] = {tile_int(255), tile_int(INT64_MIN), tile_uint(UINT64_MAX),
                               tile_int(65504), tile_int(1)};
    const tile_arg beyond[] = {tile_int(256), tile_uint((uint64_t)INT64_MAX + 1), tile_int(-1),
                               tile_float(1e5), tile_int(2)};
    tile_arg args[5];
    OK(tile_resolve(kernel, limits, 5, args));
    for (int i = 0; i < 5; i++) {
        memcpy(args, limits, sizeof args);
        args[i] = beyond[i];
        REFUSED(tile_resolve(kernel, args, 5, args), TILE_ERROR_TYPE, "out of range");
    }
    args[0] = tile_float(1);
    REFUSED(tile_resolve(kernel, args, 5, args), TILE_ERROR_TYPE,
            "a: expected u8, but got a float");
    REFUSED(tile_resolve(kernel, limits, 4, args), TILE_ERROR_TYPE, "e: missing");
}

void case_wrong_calls(void)
{
    tile_module *module = NULL;
    tile_kernel *kernel = NULL;
    char *text = NULL;
    EXPECT(tile_launch(NULL, NULL, 0, NULL) == TILE_ERROR_USAGE);
    EXPECT(tile_interpret(NULL, NULL, 0, NULL) == TILE_ERROR_USAGE);
    EXPECT(tile_prepared_launch(NULL, NULL) == TILE_ERROR_USAGE);
    EXPECT(tile_compile(NULL, NULL, &module) == TILE_ERROR_USAGE);
    EXPECT(tile_module_load(NULL, 0, &module) == TILE_ERROR_USAGE);
    EXPECT(tile_emit(NULL, NULL, &text) == TILE_ERROR_USAGE);
    EXPECT(tile_launch(kernel_from_source(increment_source), NULL, 2, NULL) == TILE_ERROR_USAGE);
    REFUSED(tile_module_load_file("absent.ptx", &module), TILE_ERROR_FILE, "absent.ptx");
    REFUSED(tile_compile_file("absent.tile", NULL, &module), TILE_ERROR_FILE, "absent.tile");
    REFUSED(tile_interpret(kernel_from_ptx(increment_source, "sm_80"), NULL, 0, NULL),
            TILE_ERROR_UNSUPPORTED, "needs Tile source");
    OK(tile_compile("kernel a() {} kernel b() {}", NULL, &module));
    REFUSED(tile_module_find_kernel(module, NULL, &kernel), TILE_ERROR_NOT_FOUND, "a, b");
    REFUSED(tile_module_find_kernel(module, "c", &kernel), TILE_ERROR_NOT_FOUND, "a, b");
    EXPECT(!tile_module_kernel_at(module, 2) && !tile_module_kernel_at(module, -1));
    tile_module_free(module);
    tile_module_free(NULL);
}

void case_growing_options(void)
{
    tile_kernel *kernel = kernel_from_source("kernel k() grid(1) {}");
    struct {
        tile_interpret_options known;
        int64_t future;
    } options = {.known = {.size = sizeof options}};
    OK(tile_interpret(kernel, NULL, 0, &options.known));
    options.future = 1;
    REFUSED(tile_interpret(kernel, NULL, 0, &options.known), TILE_ERROR_UNSUPPORTED,
            "newer library");
    options.known = (tile_interpret_options){.size = sizeof(size_t), .grid_rank = 99};
    OK(tile_interpret(kernel, NULL, 0, &options.known));
    options.known.size = 0;
    REFUSED(tile_interpret(kernel, NULL, 0, &options.known), TILE_ERROR_USAGE, "`size`");
}

typedef struct {
    int errors, warnings, line;
    char printed[64];
} heard;

static void hear(const tile_diagnostic *diagnostic, void *user)
{
    heard *all = user;
    EXPECT(!strcmp(diagnostic->file, "mine.tile") && strstr(diagnostic->text, diagnostic->message));
    *(diagnostic->severity == TILE_SEVERITY_ERROR ? &all->errors : &all->warnings) += 1;
    all->line = diagnostic->line;
}

static void hear_print(const char *text, size_t size, void *user)
{
    strncat(((heard *)user)->printed, text, size);
}

static tile_module *compile_heard(const char *source, heard *all)
{
    tile_compile_options options = {sizeof options, .source_name = "mine.tile",
                                    .on_diagnostic = hear, .user = all};
    tile_module *module = NULL;
    OK(tile_compile(source, &options, &module));
    return module;
}

void case_diagnostics(void)
{
    heard all = {0};
    tile_module *module = compile_heard("kernel k() {\n let a = x;\n let b = y;\n}", &all);
    for (int round = 1; round <= 2; round++) {
        REFUSED(tile_check(module), TILE_ERROR_COMPILE, "mine.tile:3:10: error");
        EXPECT(all.errors == 2 * round && all.line == 3);
    }
    tile_module_free(module);
    module = compile_heard("kernel k() -> (never: f32[1]) {}", &all);
    OK(tile_check(module));
    OK(tile_check(module));
    EXPECT(all.warnings == 1);
    tile_module_free(module);
}

void case_interpreting(void)
{
    heard all = {0};
    tile_module *module = compile_heard("kernel k(n: int) -> (y: i32[1]) grid(2) {\n"
                                        "    y[0] = bid(0);\n"
                                        "    print(\"{}\", bid(0));\n"
                                        "    assert(bid(0) < n, \"too far\");\n}",
                                        &all);
    int32_t y = -1;
    tile_arg args[] = {tile_int(1), tile_vector(&y, TILE_I32, 1)};
    tile_interpret_options options = {sizeof options, .on_print = hear_print, .user = &all};
    REFUSED(tile_interpret(tile_module_kernel_at(module, 0), args, 2, &options), TILE_ERROR_ASSERT,
            "mine.tile:4: assertion failed in block (1, 0, 0) of k: too far");
    EXPECT(y == 1 && !strcmp(all.printed, "0\n1\n") && all.warnings == 1 && all.line == 2);
    tile_module_free(module);
}
