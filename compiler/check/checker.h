// The checker runs a kernel's source once, at compile time. What it can work out it does; for the
// rest it emits IR. Calls are inlined and `@unroll` loops repeated as it meets them.
#ifndef COMPILER_CHECK_CHECKER_H
#define COMPILER_CHECK_CHECKER_H

#include "compiler/check/check.h"
#include "compiler/check/value.h"
#include "runtime/suggestion.h"

#ifndef MAX_OPERATIONS
#define MAX_OPERATIONS 1000000
#endif
#define MAX_TILE_ELEMENTS (1 << 20)

// The items of a program by name. Once `declare_items` is done it is only read, so that threads
// can share it.
typedef struct program_scope {
    const ast_program *program;
    struct global **globals;  // by symbol id
    const ast_item **kernels; // likewise
} program_scope;

typedef struct variable {
    const symbol *name; // NULL for a flag of control flow
    source_span span;
    value content;
    bool is_mutable, is_counter;
    source_span first_constant; // what a `let mut` starts from, if that is a constant
    int shadowed;               // the variable that this one hides, or -1
    int callable;               // this or the nearest hidden one that is a function, or -1
    // The innermost branch that has recorded an assignment to it.
    const struct branch *recorded_in;
} variable;

// A `return` with values, which stands at the end of its region.
typedef struct {
    ir_region *region;
    source_span span;
    value *values;
    int count;
} return_site;

// `break`, `continue` and `return` set flags: hidden variables, merged at branches like any other.
// The statements after one that may have set a flag go into an `if` on that flag.
typedef struct loop_state {
    struct loop_state *outer;
    int stopped;  // the flag for `break` and `return`
    int skipping; // for those and `continue`
    bool has_break;
} loop_state;

// A kernel, an inlined call or a file's constant.
typedef struct frame {
    struct frame *caller;
    const ast_item *item;
    source_span call;
    int depth;
    int returned; // its flag, and its first variable; the parameters follow
    int param_count;
    loop_state *loop;
    return_site *sites;
    int site_count;
} frame;

enum {
    USE_WRITTEN = 1 << 0,
    USE_ACCUMULATED = 1 << 1,
};

// A constant whose arithmetic wrapped, and the `int` that it would have been.
typedef struct {
    ir_value *wrapped, *exact;
    source_span overflow; // as in `value`
} wrapped_constant;

// What indices.c needs, and the IR does not show.
typedef struct {
    ir_value **indices; // casts that make an index, a position, a bound or an extent
    ir_value **walls;   // casts that the program wrote
    wrapped_constant *constants;
    int index_count, wall_count, constant_count;
} index_notes;

// What a loop's variable may hold shows only once the body is checked. So a kernel is checked again
// until the forms (choice.c) of the arrays that its loops carry have stopped growing.
typedef struct {
    const view **forms; // in the order in which the checker meets them
    int count, next;
    bool has_grown;
} carried_forms;

// What becomes of a rule (rules.c) that has no outcome.
typedef enum {
    RULES_CLOSED,  // it is an error
    RULES_OPEN,    // it stays a run-time value, so there can be no body
    RULES_SAMPLED, // it reads a typical number for each run-time name
} rule_mode;

// A rule on its way into the signature's requirements.
typedef struct {
    int constant;
    const char *text;
    value result, holds;
} pending_rule;

// Of a compile-time parameter.
typedef struct {
    const ast_node *node;
    bool is_rule;
    bool is_replaced; // by the caller or by the arguments
    value own;        // the default's, if that is no rule
} constant_default;

typedef struct {
    compilation *context;
    arena *memory;
    const program_scope *scope;
    const kernel_outline *outline;
    kernel_signature *signature;
    unsigned *uses;      // by parameter
    const view **wholes; // likewise
    carried_forms carried;
    ir_kernel *kernel;
    ir_builder builder; // its span is that of the operation at hand
    struct constant_pool *pool;
    index_notes index_notes;
    ir_region *aside; // for what the launcher computes, and the body does not need
    rule_mode rules;
    pending_rule *pending_rules;
    int pending_rule_count;
    constant_default *defaults;
    int default_count;
    struct cover *covers;
    int cover_count;

    frame *frame;
    struct branch *branch;
    struct name_table *names;
    variable *variables; // a stack
    int variable_count, variable_capacity;
    // While in the standard library, the user's call: everything is said to happen there.
    source_span library_call;
    int errors_before_library;
    bool on_host;                // in the signature
    bool watches;                // as the options say, but not in a function that combines elements
    bool is_defining;            // in a value that the caller gave a compile-time parameter
    float_mode mode, modes_used; // of the forms such as `approx` around here
    // The latest `dot` with no accumulator, which a sum may adopt.
    source_span plain_dot_span;
    const ir_value *plain_dot;

    int errors_before;
    size_t bytes_before;
    int64_t steps;
    int statement_operations; // those that define no value
    int depth, region_depth;
    bool has_stopped;
} checker;

// check.c
void checker_start(checker *check, compilation *context, const program_scope *scope);

// outline.c: the parameters and then the results.
const ast_node **list_param_nodes(arena *memory, const ast_item *kernel);

// report.c. `fail` gives poison, and adds the chain of calls.
value fail(checker *check, source_span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void warn(checker *check, source_span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// "expected WHAT, found ...", unless it found poison.
value fail_expected(checker *check, value found, const char *what);
bool has_failed(const checker *check);
bool has_given_up(const checker *check);
const char *phrase(checker *check, value operand);
const char *type_text(checker *check, const ir_type *type);
const char *plural(int count);

// Adds a help if there was a name near enough.
bool suggestion_offer(checker *check, const suggestion *nearest);
// A hint for a name from another language, or NULL.
const char *foreign_name_hint(const char *name);

// limits.c. Each gives false after reporting that its limit is passed.
bool spend(checker *check, int64_t steps);
// Around each recursion. Call `ascend` only after true.
bool descend(checker *check, source_span span);
void ascend(checker *check);
bool check_tile_size(checker *check, const ir_type *type);
bool check_rank(checker *check, source_span span, int rank);
void fail_too_large(checker *check, const char *detail);

// variables.c
void frame_enter(checker *check, frame *entered, const ast_item *item, source_span span);
void frame_leave(checker *check);
variable *variable_at(const checker *check, int index);
int variable_declare(checker *check, const symbol *name, source_span span, value content);
// -1 if the current frame has none.
int variable_find(checker *check, const symbol *name);
void variables_drop(checker *check, int count);

// scope.c
program_scope *scope_new(compilation *context, const ast_program *program);
// Reports those that are defined twice, and evaluates the constants.
void declare_items(checker *check);
const ast_item *find_own_item(checker *check, const symbol *name);
bool is_global(checker *check, const symbol *name);
value look_up(checker *check, const ast_node *name);
value look_up_function(checker *check, const ast_node *name);
// A name that the program or the library has.
const symbol *known_symbol(const checker *check, const char *name);
value library_function(checker *check, const char *name);

// emit.c
void emit_start(checker *check);
void emit_finish(checker *check);
// Makes `span` the place of the instructions, and of most errors, that follow.
void focus(checker *check, source_span span);
source_span here(const checker *check);
// Constants are made once, at the top of the kernel.
ir_value *emit_constant(checker *check, const ir_type *type, scalar_bits bits);
ir_value *emit_bool(checker *check, bool truth);
// A scalar parameter or a run-time extent.
value emit_leaf(checker *check, ir_op op, int index, tile_dtype type);
// These take numbers that have a type.
ir_value *emit_value(checker *check, value number);
// The number must broadcast to the shape.
ir_value *emit_spread(checker *check, value number, const ir_type *shape);
ir_value *emit_reshape(checker *check, ir_value *tile, const ir_type *shape);
ir_value *emit_arange(checker *check, tile_dtype type, const ir_type *shape, int axis);
ir_value *emit_slice(checker *check, ir_value *tile, int axis, int start, int count, int step);
ir_value *emit_take(checker *check, ir_value *tile, ir_value *indices, int axis);
ir_inst *emit_statement(checker *check, ir_op op, ir_value *const *operands, int count);
ir_inst *emit_yield(checker *check, ir_region *region);
// Gives the region that was left, for `region_leave`.
ir_region *region_enter(checker *check, ir_region *region);
void region_leave(checker *check, ir_region *outer);
// Moves every instruction but a yield to the builder's place.
void region_splice(ir_builder *builder, ir_region *region);
// Replaces each `if` with both its branches and selects. Right only where there are no effects.
void region_flatten(checker *check, ir_region *region);

// convert.c
bool broadcasts_to(const ir_type *from, const ir_type *to);
// Widens `shape` so that the number broadcasts to it, or reports that it cannot.
bool broadcast_with(checker *check, ir_type *shape, value number);
value cast_value(checker *check, value number, tile_dtype type);
// `number as type`.
value cast_explicitly(checker *check, value number, tile_dtype type);
// A conversion that the program does not spell out.
value adopt(checker *check, value number, tile_dtype type);
// For an integer that becomes a float.
void warn_if_quotient(checker *check, value number);
// Gives an untyped number its default type. Reports what is no number.
value settle(checker *check, value operand);
typedef enum {
    PROMOTE_ARITHMETIC,
    PROMOTE_TO_FLOAT,
    PROMOTE_STORAGE // storage-only types may take part
} promotion;
// Gives numbers their common type. `what` names the operation. False after reporting an error.
bool promote(checker *check, const char *what, promotion mode, value *numbers, int count);
// The common type of two numbers, or bool if they have none.
tile_dtype promoted_type(value a, value b);
typedef enum {
    MISFIT_NONE,
    MISFIT_KIND, // it is no number
    MISFIT_SHAPE,
    MISFIT_TYPE
} misfit;
// Why `convert_assigned` refuses a value. The cure depends on the place, so callers add the help.
misfit find_misfit(value number, const ir_type *type);
// For a variable: broadcast, and perhaps widened.
value convert_assigned(checker *check, value number, const ir_type *type, const char *what);
// For an array's element.
value convert_written(checker *check, value number, tile_dtype type);
// For padding and defaults: a scalar, and if constant one that the type can hold.
value convert_held(checker *check, value number, tile_dtype type);
// An integer tile or scalar as `int`. The signed arithmetic that led to it will not wrap.
value convert_index(checker *check, value number);

// fold.c: an elementwise operation on untyped numbers.
value fold_untyped(checker *check, ir_op op, const value *operands, int count);

// arithmetic.c
// On operands of the right types: broadcasts, then folds or emits.
value apply(checker *check, ir_op op, const value *operands, int count);
value apply_binary(checker *check, ir_op op, value left, value right);
value apply_select(checker *check, value condition, value then, value otherwise);
// Promotes the operands in place as `op` needs. False after reporting an error.
bool prepare_operands(checker *check, ir_op op, const char *what, value *operands, int count);
value elementwise(checker *check, ir_op op, const char *what, value *operands, int count);

// expression.c
// May give the results of a call, where there are none or several.
value evaluate_results(checker *check, const ast_node *node);
value evaluate(checker *check, const ast_node *node);
value evaluate_constant(checker *check, const ast_node *node);
value single_value(checker *check, value results);
// These give false after reporting an error, or for poison.
bool expect_type(checker *check, value operand, tile_dtype *type);
bool expect_flag(checker *check, value operand, bool *flag); // leaves `flag` if absent
bool expect_constant_int(checker *check, value operand, const char *what, int64_t *number);
bool expect_axis(checker *check, value operand, int rank, int *axis);
// For a list of axes: `seen` is the set of those before it.
bool expect_new_axis(checker *check, value operand, int rank, unsigned *seen, int *axis);
bool expect_extent(checker *check, value operand, int *extent);
bool expect_shape(checker *check, value operand, ir_type *shape);

// operator.c
value evaluate_unary(checker *check, const ast_node *node);
value evaluate_chain(checker *check, const ast_node *node);
// `left OP= right`, without the assignment.
value evaluate_update(checker *check, value left, ast_operator op, source_span span,
                      const ast_node *right);

// logic.c: `&&` and `||`.
value evaluate_logic(checker *check, value left, ast_operator op, source_span span,
                     const ast_node *right);

// subscript.c
typedef struct {
    bool is_slice;
    source_span span;
    value parts[3]; // an index, or a slice's low, high and step
} subscript;

// Gives the count, or -1 after an error.
int evaluate_subscripts(checker *check, const ast_node *list, subscript **subscripts);
value evaluate_subscript(checker *check, const ast_node *node);

// view.c
view *view_copy(checker *check, const view *source);
// The first candidate without the others.
const view *view_alone(checker *check, const view *source);
value view_of_param(checker *check, int param, const value *extents);
// These two are of the parameter, or of the item of it that the view has picked.
value view_extent_of_param(checker *check, const view *source, int axis);
value view_stride_of_param(checker *check, const view *source, int axis);
value view_item(checker *check, value list, const subscript *subscripts, int count);
value view_of_layout(checker *check, value parent, const strided_layout *layout,
                     const value *extents, int rank);
// A view, which has rank 0 if it is one element.
value view_subscript(checker *check, value array, const subscript *subscripts, int count);
value view_permute(checker *check, value array, const int *order);
value view_length(checker *check, const view_axis *along);
// From an index in the view to a position in the array.
value view_position(checker *check, const view_axis *along, value index);
value view_contains(checker *check, const view_axis *along, value position);
// As `convert_index`, with a warning for a negative constant.
value view_index(checker *check, value index);
// Of an axis that is dropped: its position and a count of 1, or 0 and 0 if that is outside.
value view_dropped(checker *check, const view_axis *along, value *count);

// choice.c
typedef struct {
    value *items;
    int count;
} scalar_list;

// Gives `forms`, which may be NULL, itself if the array adds nothing.
const view *choice_add_forms(checker *check, const view *forms, const view *array);
// The lists of all arrays have one length and the same types, for the same forms.
scalar_list choice_take_apart(checker *check, const view *forms, const view *array);
const view *choice_put_together(checker *check, const view *forms, const value *scalars);
// Reports an `other` that cannot stand in for the array. `what` ends "expected an array ...".
bool choice_accepts(checker *check, value array, value other, const char *what);
value choice_where(checker *check, value condition, value then, value otherwise);
// What the sides of a finished `if` leave, for the builder's place after it.
const view *choice_join(checker *check, ir_inst *choice, const view *const sides[2]);
// These two do `use` with each candidate, and give what it gives for the chosen one. The first is
// for a number that costs no access, and the second for a tile or nothing.
typedef value (*candidate_use)(checker *check, value array, const void *context);
value choice_select(checker *check, value array, candidate_use use, const void *context);
value choice_branch(checker *check, value array, candidate_use use, const void *context);

// strided.c
// `number * factor`, or as good a position outside the view that is far from wrapping.
value strided_near(checker *check, value number, int factor);
// The offset in the parent, for a position on each axis. `*mask` also gets the view's bounds.
value strided_offset(checker *check, const view *source, const value *positions, value *mask);
// For a view of a vector: the offset of its first element. `*exists` says that it has one, and that
// all of it lies within the vector.
value strided_first(checker *check, const view *source, value *exists);

// access.c
value read_element(checker *check, value array);
void write_element(checker *check, value array, value element);
// Reports an array that is read-only.
bool note_write(checker *check, value array, unsigned use);

// dot.c: replaces the plain dot just made, which has the type of `sum`, with one onto `sum`.
value accumulate_dot(checker *check, value sum, value product);

// call.c
typedef struct {
    const struct builtin *builtin;
    const char *name;
    source_span span;
    const ast_node *written; // the arguments, or NULL for a call that the checker makes
    value *args;             // one for each parameter
    int count;
} call;

#define MAX_BUILTIN_PARAMS 8

// A parameter that ends in `?` may be left out; one in `=` may be, and is given only by name.
// A last one of `...` takes any more by position, and they come last in `args`. Names like `_this`
// are for the library alone.
typedef struct builtin {
    const char *name;
    value (*check)(checker *check, const call *site);
    const char *params[MAX_BUILTIN_PARAMS];
    int variant; // for functions that share their code
} builtin;

// Each ends in a row of zeros.
extern const builtin math_builtins[], shape_builtins[], access_builtins[], reduce_builtins[],
    dot_builtins[], debug_builtins[], mode_builtins[], device_builtins[], strided_builtins[],
    rule_builtins[];

value evaluate_call(checker *check, const ast_node *node);
value call_function(checker *check, value function, source_span span, value *args, int count);

// ordering.c: sets an atomic's order and scope from its last arguments, `sync`, `order` and
// `scope`. False after reporting an error.
bool expect_ordering(checker *check, const call *site, bool on_scalars, ir_access *access);

// bitcast.c
value check_bitcast(checker *check, const call *site);

// assertions.c: for the finished body.
void explain_assertions(checker *check);

// debug.c: if the options ask for it, shows the interpreter what a name has just been given.
void watch_value(checker *check, const symbol *name, source_span span, value content);

// print.c
value check_print(checker *check, const call *site);

// float_mode.c
// Sets the mode for the arguments of a call, if the function is one that does.
void mode_enter(checker *check, value function);
// The mode that an operation made here is to have. It reports one that cannot round as asked.
float_mode mode_for(checker *check, ir_op op, tile_dtype result, tile_dtype operand);

// inline.c
value inline_function(checker *check, const ast_item *item, const call *site);
void check_return(checker *check, const ast_node *statement);

// extern.c
void check_extern_declaration(checker *check, const ast_item *item);
value call_extern(checker *check, const ast_item *item, const call *site);

// statement.c
void check_block(checker *check, const ast_node *block);
// A constant or a run-time scalar. After an error, some run-time value.
value evaluate_condition(checker *check, const ast_node *node);
// A call that stands alone may give any number.
void evaluate_values(checker *check, const ast_node *list, value **values, int *count);

// branch.c
typedef struct branch {
    struct branch *outer;
    ir_inst *inst;
    ir_region *outer_region;
    int variable_count, site_count;
    const ir_value *guarded_flag; // set for a guard
    struct change *changes;
    int change_count;
} branch;

// The content is a tile or an array.
void assign_value(checker *check, int index, value content);
void assign(checker *check, int index, ir_value *content);
void branch_begin(checker *check, branch *opened, ir_value *condition);
void branch_else(checker *check);
void branch_end(checker *check);
// A branch that runs unless the flag is set. It is closed with `guard_end`.
void guard_begin(checker *check, ir_value *flag);
void guard_end(checker *check);
int flag_declare(checker *check);
ir_value *flag_value(const checker *check, int flag);
// Sets the flags of the innermost loop, if there is one.
void stop_loop(checker *check, ir_value *whether);

// loop.c
void check_for(checker *check, const ast_node *statement);
void check_while(checker *check, const ast_node *statement);

// instance.c
// Declares the compile-time parameters. One without a value is an error unless `may_lack`.
void bind_constants(checker *check, const kernel_outline *kernel, const check_options *options,
                    bool may_lack);
const char *find_definition(const check_options *options, const char *name);
// Absent if there is none.
value evaluate_default(checker *check, const ast_node *constant);
// Converts to the kind of `model`, a default or absent.
value convert_constant(checker *check, const char *name, value given, value model);

// rules.c
// A constant, or a run-time `int` or `bool` if the expression is a rule.
value evaluate_rule(checker *check, const ast_node *node);
// For the compile-time parameter that is about to be declared.
void require_outcome(checker *check, value rule, value outcome, const char *text);

// cover.c: what the values that were given in place of defaults must not be below.
typedef struct cover {
    const ast_node *constant;
    value least;
    const char *text;
    // A doubtful one binds only where the default's `usual` value is not below it either, and only
    // if the body agrees.
    bool is_doubtful;
    value usual;
    exact_int given;
    int requirement; // its place in the signature
} cover;

void find_covers(checker *check);

// whole.c: takes from the signature the doubtful covers that the body so far does not bear out.
void settle_covers(checker *check);

// attribute.c
void apply_attributes(checker *check, const kernel_outline *kernel);
tune_candidate *list_candidates(checker *check, const kernel_outline *kernel,
                                const check_options *options, int *count);

// signature.c: declares the parameters and extents, and completes the signature. False if errors
// leave too little known to check the body.
bool bind_signature(checker *check, const kernel_outline *kernel);

// host.c
typedef struct {
    ir_value *source;
    int *step;
} host_root;

// Turns what the roots need of the kernel's body and of `clauses` into the signature's steps.
void translate_for_host(checker *check, ir_region *clauses, const host_root *roots, int count);

// footprints.c: completes the signature with what the finished body does to each array.
void find_footprints(checker *check);
// FILE:LINE, with no folder.
const char *footprint_place(checker *check, const ir_inst *access);
// rereads.c: adds which inputs it reads after it has written other arrays. `in_step` is left as one
// of the prover's steps.
struct prover;
void find_rereads(checker *check, struct prover *by);

// indices.c
// A signed constant as the `int` that it would be had nothing wrapped, or an error if there is
// none. Any other value is unchanged.
value exact_constant(checker *check, value number);
// Whether an index that is computed with the elementwise operation is exact.
bool keeps_exactness(ir_op op);
// The first is for extents, the grid and requirements, and the second for the finished body.
void make_signature_exact(checker *check, const ir_region *clauses, const host_root *roots,
                          int count);
void make_indices_exact(checker *check);

#endif
