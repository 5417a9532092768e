// The optimiser's passes, in order.
#include "compiler/opt/passes.h"

// A pass is a function of the kernel or, without one, a rewrite: one walk that applies `rules` with
// those that always apply, and then removes dead code.
typedef struct {
    const char *name;
    void (*run)(ir_kernel *kernel);
    rule_set rules;
} opt_pass;

// Each step of a deep nest takes a round, and copies its scalar work.
#define MOST_ROUNDS 12

static void straighten(ir_kernel *kernel)
{
    for (int round = 0; round < MOST_ROUNDS && opt_straighten_step(kernel); round++) {
        rewriter *r = rewriter_new(kernel);
        // A branch becomes selects only once the tiles that it merely passed on are gone.
        for (int walk = 0; walk < 3; walk++) {
            rewrite_kernel(r, &(rule_set){0});
            opt_dead_code(kernel);
        }
        opt_hoist(kernel);
    }
}

static const opt_pass passes[] = {
    {"squeeze", .run = opt_squeeze},
    {.name = "simplify"},
    {"unroll", .rules = {.inst = rule_unroll}},
    {"advance", .run = opt_advance_scalars},
    {"hoist", .run = opt_hoist},
    // A step is seen to be invariant once it is hoisted.
    {"induction", .rules = {.inst = rule_induction}},
    {"truncation", .rules = {.values = {rule_truncation}}},
    {"repeats", .rules = {.inst = rule_repeats}},
    // Positions and masks are easier to read before they are narrowed.
    {"wraps", .rules = {.inst = rule_wraps}},
    {"views", .rules = {.inst = rule_views}},
    {"accesses", .rules = {.inst = rule_accesses}},
    {"flatten", .rules = {.inst = rule_flatten}},
    {"approximate", .rules = {.values = {rule_approximate}}},
    {"saturation", .rules = {.values = {rule_saturation}}},
    {"small", .run = opt_find_small},
    {"narrow", .rules = {.values = {rule_division, rule_narrow}}},
    {"gathers", .rules = {.inst = rule_gathers}},
    {"long-loops", .rules = {.inst = rule_long_loops}},
    {"hoist-again", .run = opt_hoist},
    // This walk also merges what was hoisted from different places.
    {"reloads", .rules = {.inst = rule_reloads}},
    {"straighten", .run = straighten},
    {"in-place", .run = opt_mark_in_place},
};

static void run_pass(rewriter *r, const opt_pass *pass)
{
    ir_kernel *kernel = rewrite_kernel_of(r);
    if (pass->run) {
        pass->run(kernel);
    } else {
        rewrite_kernel(r, &pass->rules);
        opt_dead_code(kernel);
    }
}

const char *opt_pass_name(int index)
{
    return index < (int)(sizeof passes / sizeof *passes) ? passes[index].name : NULL;
}

bool opt_run(ir_kernel *kernel, int first, int last, bool verifies)
{
    rewriter *r = rewriter_new(kernel);
    for (int i = first; i <= last && opt_pass_name(i); i++) {
        run_pass(r, &passes[i]);
        if (verifies && !ir_verify(kernel, passes[i].name)) {
            return false;
        }
    }
    return true;
}
