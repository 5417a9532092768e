#include "compiler/backend.h"

#include "compiler/llvm/emit.h"

bool backend_compile(const ir_kernel *kernel, const backend_options *options,
                     backend_result *result)
{
    ir_kernel *optimised = ir_kernel_clone(kernel);
    opt_run(optimised);
    const gpu_plan *plan = gpu_plan_kernel(optimised, options);
    if (!plan) {
        return false;
    }
    *result = (backend_result){.entry = plan->entry, .statistics = gpu_plan_statistics(plan)};
    if (options->stage == BACKEND_GPU_IR) {
        result->text = gpu_plan_text(plan);
        return true;
    }
    llvm_unit *unit = llvm_unit_new(kernel->context, options, kernel->fast);
    emit_kernel(unit, plan);
    result->text = llvm_unit_finish(unit);
    return result->text != NULL;
}
