// Proves that a sum of products is not negative, perhaps on a condition that a launch can check.
//
// An *argument* collects what holds where an access runs: its loops' bounds, its branches, its mask
// and its slices. The proof takes those from the sum until only the launch's own numbers are left.
// For the place `bid(0) * pitch + column`, under the mask `column < N`,
//
//     (bid(0) + 1) * pitch - 1 - place   >=   pitch - 1 - column   >=   pitch - N
//
// so a block stays before the next one's row if `pitch >= N`.
#ifndef COMPILER_ANALYSIS_INEQUALITY_H
#define COMPILER_ANALYSIS_INEQUALITY_H

#include "compiler/analysis/addresses.h"
#include "compiler/analysis/places.h"

#define MOST_KNOWN 32
// No run-time factor of a counter or a block's number is greater, so that their product fits.
#define LONGEST_PITCH ((int64_t)1 << 32)

// All that is known of one finished kernel, which it does not change.
typedef struct prover {
    premises *given;
    const value_range *ranges;
    const place_form *places;
    struct atom *atoms;
    int atom_count;
    int budget;
} prover;

prover *prover_new(const ir_kernel *kernel);

// One run of an access. Beside another's, its tile has coordinates of its own, and if `turn` is not
// NULL, so are the values of that loop's body.
typedef struct {
    const ir_inst *access;
    bool is_other;
    const ir_region *turn;
} access_run;

typedef struct {
    prover *by;
    address_sum known[MOST_KNOWN]; // each is at least 0 where its condition holds
    int conditions[MOST_KNOWN];
    int count;
} argument;

// The sums here have equal factors for equal expressions, and no axes: a coordinate is a factor
// too.
// `*valid` is a condition that grows, as for `address_sum_of`.
address_sum run_sum(prover *by, const access_run *run, ir_value *value, int *valid);
// The place of an element that the access touches.
address_sum run_place(prover *by, const access_run *run, int axis, int *valid);

void argument_add_run(argument *all, const access_run *run);
// That a loop around `earlier` has moved on by the time of `later`: to another turn, or to its end.
void argument_add_progress(argument *all, const ir_inst *loop, const access_run *earlier,
                           const access_run *later);
// A condition under which `a + gap <= b`, or NO_STEP.
int argument_prove(const argument *all, const address_sum *a, int64_t gap, const address_sum *b);

// Here NO_STEP is false.
int step_either(premises *given, int a, int b);

#endif
