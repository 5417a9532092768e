// Ranks the choices that a kernel can be planned with, and takes the best that works.
//
// Most kernels are planned once: their passes ask resources.c before they spend, and take what
// there is room for. But only a finished plan shows all the buffers that its layouts need. Where
// those overflow shared memory, or a hint leads to a refusal, the next rank is tried.
#include "compiler/gpu/passes.h"

typedef struct {
    bool keeps_hints;
    gpu_choices allowed;
    const char *lost; // for `--stats`
} rank;

#define EVERYTHING {.cluster = true, .staging = true, .rings = true, .padding = true}, NULL
#define NO_STAGING {.rings = true, .padding = true}, "staging for faster accesses"
#define NO_RINGS {.staging = true, .padding = true}, "pipelining"
#define NEITHER {.padding = true}, "staging or pipelining"
#define NO_PADDING {0}, "staging, pipelining or tensor cores"

// Hints give way before tensor cores do. Every rank is also here without them, so a hint cannot
// make a kernel fail.
static const rank ranks[] = {
    {true, EVERYTHING},  {true, NO_STAGING},  {true, NO_RINGS},  {true, NEITHER},  //
    {false, EVERYTHING}, {false, NO_STAGING}, {false, NO_RINGS}, {false, NEITHER}, //
    {true, NO_PADDING},  {false, NO_PADDING},
};

static gpu_choices choices_of(const rank *row, const ir_kernel *kernel,
                              const backend_options *options)
{
    const gpu_target *target = options->target;
    gpu_choices choices = row->allowed;
    choices.warps = row->keeps_hints ? kernel->warps_hint : 0;
    choices.stages = row->keeps_hints ? kernel->stages_hint : 0;
    choices.rings &= !options->for_size;
    choices.roles = choices.rings && target->has_tma && target->has_transactions;
    return choices;
}

// `refused` holds the latest plans that failed without the hints and with them, or NULL.
static void explain(gpu_plan *plan, const rank *row, const gpu_plan *const refused[2])
{
    const gpu_plan *better = refused[row->keeps_hints];
    if (better) {
        gpu_fall_short(plan, better->refusal.span,
                       "there is no room for %s: %s; use smaller tiles, or fewer (each copy that "
                       "`@unroll` makes takes room)",
                       better->entry.cluster > plan->entry.cluster ? "a cluster" : row->lost,
                       better->refusal.message);
    }
    if (!row->keeps_hints && refused[true]) {
        gpu_fall_short(plan, refused[true]->refusal.span, "the hints are left out: with them, %s",
                       refused[true]->refusal.message);
    }
    gpu_find_shortfalls(plan);
}

gpu_plan *gpu_plan_kernel(const ir_kernel *kernel, const backend_options *options)
{
    bool has_hints = kernel->warps_hint > 0 || kernel->stages_hint > 0;
    int errors = kernel->context->error_count;
    const gpu_plan *refused[2] = {NULL, NULL};
    for (const rank *row = ranks; row < ranks + sizeof ranks / sizeof *ranks; row++) {
        // Lower ranks save only shared memory.
        const gpu_plan *better = refused[row->keeps_hints];
        if ((row->keeps_hints && !has_hints) || (better && !better->refusal.lacks_shared)) {
            continue;
        }
        gpu_plan *plan = gpu_plan_with(kernel, options, choices_of(row, kernel, options));
        if (kernel->context->error_count > errors) {
            return NULL;
        }
        if (!plan->refusal.message) {
            explain(plan, row, refused);
            return plan;
        }
        refused[row->keeps_hints] = plan;
    }
    gpu_report_refusal(kernel->context, &refused[false]->refusal);
    return NULL;
}
