// What the two kinds of loop have in common, and building branches and loops.
#ifndef COMPILER_IR_LOOP_H
#define COMPILER_IR_LOOP_H

#include "compiler/ir/ir.h"

// The carried value that becomes result `index`: as it starts, as the body gets it, and as the body
// leaves it.
ir_value *loop_first(const ir_inst *loop, int index);
ir_value *loop_param(const ir_inst *loop, int index);
ir_value *loop_next(const ir_inst *loop, int index);
// The `index` of a body's parameter, or -1 for a counter.
int loop_index_of(const ir_value *param);
// Whether an IR_LOOP runs again.
ir_value *loop_condition(const ir_inst *loop);
// Adds a carried value to a finished loop. It comes last, and `loop_set_next` completes it.
ir_value *loop_add_carried(ir_kernel *kernel, ir_inst *loop, ir_value *first);
void loop_set_next(ir_inst *loop, int index, ir_value *next);

// These build control flow around a list of values, which they change in place. Places follow.
//
//     ir_builder then = branch_open(builder, condition);
//     ...
//     ir_builder otherwise = branch_turn(&then, values, count);
//     ...
//     branch_close(&otherwise, other_values, count);    // which are now the results
ir_builder branch_open(ir_builder *builder, ir_value *condition);
ir_builder branch_turn(ir_builder *then, ir_value *const *values, int count);
void branch_close(ir_builder *otherwise, ir_value **values, int count);
// An IR_FOR with start, stop and step, or an IR_LOOP if `bounds` is NULL. The values become the
// body's, and then the results. `again` is NULL for an IR_FOR.
ir_builder loop_open(ir_builder *builder, ir_value *const *bounds, ir_value **values, int count);
void loop_close(ir_builder *body, ir_value **values, ir_value *again);

// Whether a counter that moves by `step` comes to `a` before `b`.
ir_value *loop_is_before(ir_builder *builder, ir_value *a, ir_value *b, ir_value *step);

// Makes `heir` define the value, with all its users, and returns the one that takes its old place.
ir_value *ir_hand_over(ir_kernel *kernel, ir_value *value, ir_inst *heir);
bool ir_contains(const ir_region *region, ir_op op);

// Whether it loads tiles, in the body of a loop, of an array that the body of another loads too.
bool ir_is_reread(const ir_kernel *kernel, const ir_inst *load);

#endif
