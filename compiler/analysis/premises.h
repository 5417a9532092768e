// What the optimiser may take as given of a launch, because the launcher will check it.
//
// A pass writes a condition as steps of the launcher's arithmetic, over the scalar arguments, the
// extents and the grid, and asks whether it holds. The JIT answers for the launch at hand. For a
// file the answer is yes, unless it can never be. Either way the entry keeps the condition
// (runtime/derivation.h), and runs only where it holds.
//
// A step is its number, or NO_STEP for what the launcher cannot compute. Any step that is made of
// NO_STEP is NO_STEP, and as a condition it does not hold.
#ifndef COMPILER_ANALYSIS_PREMISES_H
#define COMPILER_ANALYSIS_PREMISES_H

#include "compiler/analysis/ranges.h"
#include "runtime/derivation.h"
#include "runtime/entry.h"

#define NO_STEP (-1)

typedef struct premises {
    ir_kernel *kernel;
    const kernel_signature *declared; // the kernel's, without views
    const launch_numbers *launch;     // NULL for a file
    array_facts *arrays;              // of the parameters, and then of the views
    derivation derived;
    scalar_bits *values; // of each step, for that launch
    uint8_t *losses;
    struct launch_memo *memos; // by value id
    int memo_count;
} premises;

premises *premises_new(ir_kernel *kernel, const array_facts *arrays, const launch_numbers *launch);
// From now on, questions are about the values of this copy of the kernel.
void premises_follow(premises *given, ir_kernel *copy);
// What the launcher must work out, without the steps that came to nothing. `relied` gets the
// facts that views need of their parents.
derivation premises_finish(const premises *given, array_facts *relied);

// Copies a step, and those that it is made of. `copies` holds one more than each new number.
int keep_step(const premises *given, derivation *kept, int *copies, int index);

bool premise_holds(premises *given, int condition);
// Of an i64, and a power of two.
bool premise_is_multiple(premises *given, int step, int factor);
// Adds a view to the kernel's signature, or finds it there. Gives its parameter, or -1 if there is
// no room. The caller has made sure of the facts.
int premise_add_view(premises *given, const view_recipe *view, array_facts facts);

int step_add(premises *given, host_step step);
int step_int(premises *given, int64_t number);
int step_true(premises *given);
int step_stride(premises *given, int param, int axis);
int step_to_int(premises *given, int operand);
int step_binary(premises *given, host_op op, int left, int right);
int step_with_int(premises *given, host_op op, int left, int64_t right);
// `earlier`, and `low <= high`.
int step_and_ordered(premises *given, int earlier, int low, int high);
bool step_is_constant(const premises *given, int step, int64_t *number);

// launch_bounds.c

// The value itself, if it is an integer or a bool that is the same throughout a launch.
int launch_step(premises *given, const ir_value *value);

// Where `valid` holds, every element is from `least` to `greatest` throughout the launch.
typedef struct {
    int least, greatest, valid;
    bool is_exact; // and then the operation that gives it does not wrap
} launch_bounds;

launch_bounds launch_bounds_of(premises *given, const ir_value *value, const value_range *ranges);

#endif
