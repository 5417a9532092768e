// Each thread's code has an instruction for every element that it holds, and the time and memory of
// LLVM and of the driver follow their number. This refuses a kernel before they are spent.
#include "compiler/gpu/passes.h"

#define MOST_EXPANDED 250000

// With 0 threads, a tile counts as one element.
static gpu_refusal size_refusal(const ir_kernel *kernel, int threads)
{
    int64_t size = 0;
    const ir_inst *excess = NULL;
    IR_WALK (inst, kernel->body) {
        bool repeats =
            threads && inst->result_count && ir_has_flag(inst, OP_ELEMENTWISE | OP_ACCESS);
        size += repeats ? (ir_element_count(&inst->results[0]->type) - 1) / threads + 1 : 1;
        excess = excess || size <= MOST_EXPANDED ? excess : inst;
    }
    if (!excess) {
        return (gpu_refusal){0};
    }
    return (gpu_refusal){
        excess->span,
        arena_printf(&kernel->context->memory,
                     "the kernel is too large for a GPU: it expands to at least %lld operations "
                     "for each thread, and the limit is 250,000",
                     (long long)size),
        .help = "a `for` without `@unroll` is compiled only once, and smaller tiles leave each "
                "thread fewer elements"};
}

bool gpu_check_size(const ir_kernel *kernel)
{
    gpu_refusal refusal = size_refusal(kernel, 0);
    if (refusal.message) {
        gpu_report_refusal(kernel->context, &refusal);
    }
    return !refusal.message;
}

bool gpu_is_too_long(const ir_kernel *kernel, int threads)
{
    return size_refusal(kernel, threads).message != NULL;
}

bool gpu_check_expanded_size(gpu_plan *plan)
{
    plan->refusal = size_refusal(plan->kernel, plan->space.count);
    return !plan->refusal.message;
}
