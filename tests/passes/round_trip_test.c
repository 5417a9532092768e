// Takes the kernels of the examples, or of the Tile files that are named, through every pass. After
// each, the IR must verify, and its text must parse back to IR that prints the same.
//
// Each GPU pass gets what was parsed, and an example must still end as the compiler's own plan
// does, which shows that the text leaves nothing out. Named files need not: parsing renumbers
// values, and the choice of layouts breaks ties by number.
#include "compiler/check/check.h"
#include "compiler/gpu/passes.h"
#include "compiler/gpu/text/fields.h"
#include "compiler/llvm/emit.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

static const char *const target_names[] = {"sm_80", "sm_90a"};

static bool must_end_alike;

static bool is_same(compilation *context, const char *what, const char *pass, const char *expected,
                    const char *text)
{
    size_t line = 0;
    for (size_t i = 0; expected[i] == text[i]; i++) {
        if (!text[i]) {
            return true;
        }
        line = text[i] == '\n' ? i + 1 : line;
    }
    report_error(context, (source_span){0}, "after %s, %s:\n  %.*s\nbecame\n  %.*s", pass, what,
                 (int)strcspn(expected + line, "\n"), expected + line,
                 (int)strcspn(text + line, "\n"), text + line);
    return false;
}

static ir_reader reader_of(compilation *context, const char *pass, const char *text,
                           jmp_buf *failed)
{
    const source_file *file = source_add(context, pass, SOURCE_TEXT, text, strlen(text));
    return (ir_reader){.context = context, .file = file, .at = file->text, .failed = failed};
}

static const char *kernel_text(const ir_kernel *kernel)
{
    text_buffer text = {.memory = &kernel->context->memory};
    ir_print(&text, kernel, NULL);
    return text_string(&text);
}

static bool kernel_survives(const ir_kernel *kernel, const char *pass)
{
    jmp_buf failed;
    if (setjmp(failed)) {
        return false;
    }
    const char *text = kernel_text(kernel);
    ir_reader reader = reader_of(kernel->context, pass, text, &failed);
    const ir_kernel *parsed = ir_parse(&reader);
    return ir_verify(parsed, pass) &&
           is_same(kernel->context, "the text changes", pass, text, kernel_text(parsed));
}

// The text does not say how the entry's parameters are numbered, but the emitted code does.
static kernel_signature *numbered_like(arena *memory, const kernel_signature *model)
{
    kernel_signature *signature = ARENA_NEW(memory, kernel_signature, 1);
    for (int i = 0; i < model->extent_count; i++) {
        const char *name = model->extent_names[i];
        name = strcmp(name, "_") == 0 ? arena_printf(memory, "_%d", i) : name;
        ARENA_PUSH(memory, signature->extent_names, signature->extent_count, name);
    }
    for (int i = 0; i < model->assert_count; i++) {
        ARENA_PUSH(memory, signature->asserts, signature->assert_count, model->asserts[i]);
    }
    return signature;
}

static gpu_plan *parse_plan(const ir_kernel *model, const char *text, int done)
{
    compilation *context = model->context;
    jmp_buf failed;
    if (setjmp(failed)) {
        return NULL;
    }
    const char *pass = gpu_pass_name(done - 1);
    ir_reader reader = reader_of(context, pass, text, &failed);
    reader.signature = numbered_like(&context->memory, model->signature);
    gpu_plan *plan = gpu_plan_parse(&reader);
    bool survives = gpu_verify(plan, done) &&
                    is_same(context, "the text changes", pass, text, gpu_plan_text(plan));
    return survives ? plan : NULL;
}

static launch_facts row_major_facts(arena *memory, const kernel_signature *signature)
{
    launch_facts facts = {.arrays = ARENA_NEW(memory, array_facts, signature->param_count),
                          .disjoint = true};
    for (int i = 0; i < signature->param_count; i++) {
        int rank = signature->params[i].rank;
        facts.arrays[i] = rank ? (array_facts){true, rank - 1, true, true, true} : (array_facts){0};
    }
    return facts;
}

static const char *llvm_text(const gpu_plan *plan, const backend_options *options)
{
    llvm_unit *unit = llvm_unit_new(plan->kernel, options);
    emit_kernel(unit, plan);
    char *message = LLVMPrintModuleToString(unit->module);
    const char *text = arena_string(plan->memory, message, strlen(message));
    LLVMDisposeMessage(message);
    return text;
}

// Only the emitter reads some members, so their absence from the text shows in its code alone.
static bool ends_alike(const gpu_plan *own, const gpu_plan *parsed)
{
    compilation *context = own->kernel->context;
    const char *what = "the plan differs for having been parsed";
    return is_same(context, what, "all passes", gpu_plan_text(own), gpu_plan_text(parsed)) &&
           is_same(context, what, "emitting", llvm_text(own, own->options),
                   llvm_text(parsed, own->options));
}

static bool plans_survive(const ir_kernel *kernel, const char *target)
{
    compilation *context = kernel->context;
    backend_options options = {.target = gpu_target_named(target),
                               .facts = row_major_facts(&context->memory, kernel->signature),
                               .symbol = kernel->signature->name,
                               .after = gpu_pass_name(0),
                               .verifies = true};
    const gpu_plan *own = gpu_plan_kernel(kernel, &options);
    if (!own) {
        return !strstr(diagnostics_render(context, 0, false), "internal error");
    }
    const char *text = own->text_after;
    int done = 1;
    for (gpu_plan *plan = NULL; (plan = parse_plan(kernel, text, done)); done++) {
        if (!gpu_pass_name(done)) {
            return !must_end_alike || ends_alike(own, plan);
        }
        if (!gpu_run_pass(plan, done)) {
            gpu_report_refusal(context, &plan->refusal);
            return !must_end_alike;
        }
        text = gpu_plan_text(plan);
    }
    return false;
}

static bool check_kernel_stages(ir_kernel *kernel)
{
    bool passed = kernel_survives(kernel, "checking");
    for (int i = 0; passed && opt_pass_name(i); i++) {
        passed = opt_run(kernel, i, i, true) && kernel_survives(kernel, opt_pass_name(i));
    }
    for (size_t i = 0; passed && i < sizeof target_names / sizeof *target_names; i++) {
        passed = plans_survive(kernel, target_names[i]);
    }
    return passed;
}

static bool check_program(compilation *context, void *path)
{
    const ast_program *program = parse_program(context, &(parse_options){.path = path});
    int count = 0;
    const kernel_outline *outlines = program ? check_outline(context, program, &count) : NULL;
    bool passed = outlines || (program && !context->error_count);
    for (int i = 0; passed && i < count; i++) {
        ir_kernel *kernel =
            check_kernel(context, &outlines[i], &(check_options){.samples_rules = true});
        passed = kernel && check_kernel_stages(kernel);
    }
    return passed;
}

static bool check_files(char **paths, size_t count)
{
    bool passed = count > 0;
    for (size_t i = 0; i < count; i++) {
        compilation *context = compilation_new();
        if (!compilation_run(context, check_program, paths[i])) {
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
        return !check_files(argv + 1, (size_t)argc - 1);
    }
    must_end_alike = true;
    glob_t found = {0};
    bool passed = glob("{examples,examples/*,tests/bench/kernels,tests/passes}/*.tile", GLOB_BRACE,
                       NULL, &found) == 0 &&
                  check_files(found.gl_pathv, found.gl_pathc);
    globfree(&found);
    return !passed;
}
