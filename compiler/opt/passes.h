// The optimiser's passes and sets of rules, one to a file. opt.c puts them in order.
#ifndef COMPILER_OPT_PASSES_H
#define COMPILER_OPT_PASSES_H

#include "compiler/opt/rewrite.h"

// Every rewrite applies these.
value_rule rule_fold;
value_rule rule_shapes;
inst_rule rule_control;

inst_rule rule_unroll;
inst_rule rule_induction;
inst_rule rule_repeats;
inst_rule rule_wraps;
inst_rule rule_views;
inst_rule rule_accesses;
inst_rule rule_flatten;
inst_rule rule_gathers;
inst_rule rule_long_loops;
inst_rule rule_reloads;
value_rule rule_truncation;
value_rule rule_division;
value_rule rule_narrow;
value_rule rule_saturation;
// This changes roundings, as only `@fast` and `approx` allow.
value_rule rule_approximate;

// Brings each loop of dots one step nearer to a form that can be pipelined. False if none moved.
bool opt_straighten_step(ir_kernel *kernel);

void opt_squeeze(ir_kernel *kernel);
void opt_advance_scalars(ir_kernel *kernel);
void opt_find_small(ir_kernel *kernel);
void opt_mark_in_place(ir_kernel *kernel);
void opt_hoist(ir_kernel *kernel);
// Whether the instruction is a pure operation on scalars that may run where it did not before.
bool opt_is_scalar_work(const ir_inst *inst);

bool opt_is_in_loop(const ir_inst *inst);

// Whether the operation is elementwise and `scalar_evaluate` knows it.
static inline bool opt_is_builtin(const ir_inst *inst)
{
    return ir_has_flag(inst, OP_ELEMENTWISE) && inst->op != IR_CALL && inst->op != IR_ASM;
}

#endif
