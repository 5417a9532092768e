// One walk over a kernel, in order, that replaces instructions by simpler ones.
//
// There are no use lists. A replaced value is noted in a table, and its users are changed when the
// walk reaches them. What a rule builds is itself simplified and merged with its equals at once, so
// each rule need only look a step or two back, and equal expressions can be compared as pointers.
// What a rule builds and does not use is left for the pass of dead code.
#ifndef COMPILER_OPT_REWRITE_H
#define COMPILER_OPT_REWRITE_H

#include "compiler/analysis/ranges.h"
#include "compiler/opt/opt.h"

typedef struct rewriter rewriter;

// For a pure instruction with one result and no region: a value that can stand for the result, or
// NULL. The instruction may be a draft that is not in the kernel, so its result must not be kept.
typedef ir_value *value_rule(rewriter *r, const ir_inst *inst);
// For any other, before its regions are walked. The rule may change the instruction, and may add
// instructions after it or inside it. True asks for its removal, once its results are replaced.
typedef bool inst_rule(rewriter *r, ir_inst *inst);

// Rules to apply besides those that always are. Any may be NULL.
typedef struct {
    value_rule *values[2];
    inst_rule *inst;
} rule_set;

rewriter *rewriter_new(ir_kernel *kernel);
void rewrite_kernel(rewriter *r, const rule_set *rules);

ir_kernel *rewrite_kernel_of(const rewriter *r);
value_range rewrite_range(const rewriter *r, const ir_value *value);
// The table of them, by value id, until anything more is built.
const value_range *rewrite_ranges(const rewriter *r);
// The range of the result, which may be a draft's.
value_range rewrite_result_range(const rewriter *r, const ir_inst *inst);
// Whether the value is an integer or bool, and all its elements are values of `type` too.
bool rewrite_fits(const rewriter *r, const ir_value *value, tile_dtype type);

// Records what the launcher will check of the value.
void rewrite_limit(rewriter *r, ir_value *value, ir_limits limits);
// Later uses of `old` get `value` instead.
void rewrite_replace(rewriter *r, const ir_value *old, ir_value *value);
// What stands for an operand that the walk has not reached.
ir_value *rewrite_resolve(const rewriter *r, ir_value *value);

// Builds an instruction with the operation and attributes of `model`, before the current one.
ir_value *rewrite_build(rewriter *r, const ir_inst *model, ir_value **operands, ir_type type);

// Shorthands, in build.c. Where a scalar operand meets a tile, it is broadcast.
ir_value *build_constant(rewriter *r, ir_type type, scalar_bits bits);
ir_value *build_integer(rewriter *r, tile_dtype element, int64_t value);
ir_value *build_unary(rewriter *r, ir_op op, ir_value *operand);
ir_value *build_binary(rewriter *r, ir_op op, ir_value *left, ir_value *right);
ir_value *build_ternary(rewriter *r, ir_op op, ir_value *first, ir_value *second, ir_value *third);
ir_value *build_clamp(rewriter *r, ir_value *value, int64_t min, int64_t max);
ir_value *build_cast(rewriter *r, ir_value *value, tile_dtype element);
ir_value *build_broadcast(rewriter *r, ir_value *value, const ir_type *shape);
ir_value *build_reshape(rewriter *r, ir_value *value, const ir_type *shape);
// The BROADCAST, RESHAPE or PERMUTE `shaping`, applied to another operand of the same shape.
ir_value *build_reshaped_like(rewriter *r, const ir_inst *shaping, ir_value *operand);

// Questions, in build.c.
// The scalar that the value is, or is a broadcast of; else NULL.
ir_value *splat_source(ir_value *value);
// Whether the value is a scalar, or a broadcast along `axis`.
bool is_uniform_along(const ir_value *value, int axis);
// Whether the value is an integer constant that i64 can hold.
bool is_integer_constant(const ir_value *value, int64_t *number);

#endif
