// The way through the optimiser, the GPU passes and LLVM.
#include "compiler/backend.h"

#include "compiler/analysis/integers.h"
#include "compiler/analysis/premises.h"
#include "compiler/ir/text.h"
#include "compiler/link/link.h"
#include "compiler/llvm/emit.h"
#include "compiler/ptx/library.h"

#include <string.h>

// Stands for all the optimiser's passes, whichever is the last.
#define WHOLE_OPTIMISER "optimiser"

static int count_opt_passes(void)
{
    int count = 0;
    while (opt_pass_name(count)) {
        count++;
    }
    return count;
}

const char *backend_pass_name(int index)
{
    int count = count_opt_passes();
    if (index == count) {
        return WHOLE_OPTIMISER;
    }
    return index < count ? opt_pass_name(index) : gpu_pass_name(index - count - 1);
}

// The optimiser's pass after which the options want the IR, or -1 if they want no such one.
static int find_last_pass(const backend_options *options)
{
    for (int i = 0; options->after && i <= count_opt_passes(); i++) {
        if (strcmp(options->after, backend_pass_name(i)) == 0) {
            return i;
        }
    }
    return -1;
}

static bool plan_and_emit(const ir_kernel *kernel, const backend_options *options,
                          backend_result *result)
{
    const gpu_plan *plan = gpu_plan_kernel(kernel, options);
    if (!plan) {
        return false;
    }
    *result = (backend_result){.entry = plan->entry, .statistics = gpu_plan_statistics(plan)};
    result->entry.cluster = gpu_launched_cluster(plan);
    result->entry.facts.integers = options->facts.integers;
    if (kernel->premises) {
        result->derived = premises_finish(kernel->premises, result->entry.facts.arrays);
    }
    if (options->stage == BACKEND_GPU_IR) {
        result->text = options->after ? plan->text_after : gpu_plan_text(plan);
        return true;
    }
    llvm_unit *unit = llvm_unit_new(plan->kernel, options);
    emit_kernel(unit, plan);
    result->text = llvm_unit_finish(unit);
    const gpu_target *target = options->target;
    // Assembly may declare shared memory too, anew wherever it is inlined.
    int taken = round_up(unit->static_shared, OWN_SHARED_ALIGNMENT);
    if (result->text && taken + plan->entry.shared_bytes > target->shared_bytes) {
        report_error(kernel->context, llvm_user_span(unit),
                     "assembly and linked code declare %d bytes of shared memory, and the tiles "
                     "leave them %d",
                     taken, target->shared_bytes - plan->entry.shared_bytes);
        report_help(kernel->context, "declare it once, as a variable of a linked file");
        return false;
    }
    return result->text != NULL;
}

bool backend_compile(const ir_kernel *kernel, const backend_options *given, backend_result *result)
{
    compilation *context = kernel->context;
    backend_options options = *given;
    if (ptx_is_reserved(options.symbol)) {
        options.symbol = arena_printf(&context->memory, "%s$kernel", options.symbol);
    }
    if (!gpu_check_size(kernel) || (options.verifies && !ir_verify(kernel, "checking"))) {
        return false;
    }
    ir_kernel *optimised = ir_kernel_clone(kernel);
    integers_assume(optimised, options.facts.integers);
    if (options.has_premises) {
        optimised->premises = premises_new(optimised, options.facts.arrays, options.launch);
        options.facts.arrays = optimised->premises->arrays;
    }
    int last = find_last_pass(&options);
    if (!opt_run(optimised, 0, last < 0 ? OPT_LAST_PASS : last, options.verifies)) {
        return false;
    }
    if (last >= 0) {
        text_buffer text = {.memory = &context->memory};
        ir_print(&text, optimised, NULL);
        *result = (backend_result){.text = text_string(&text)};
        return true;
    }
    gpu_target target = *options.target;
    if (!llvm_measure_linked(optimised, &options, &target.linked_bytes)) {
        return false;
    }
    target.linked_bytes = round_up(target.linked_bytes, OWN_SHARED_ALIGNMENT);
    options.target = &target;
    return plan_and_emit(optimised, &options, result);
}
