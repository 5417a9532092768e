// From syntax trees to tile IR: instantiates a kernel, types it, inlines and folds.
#ifndef COMPILER_CHECK_CHECK_H
#define COMPILER_CHECK_CHECK_H

#include "compiler/ir/ir.h"
#include "lang/parse.h"

#define MAX_CONSTANTS 256

// In place of an axis: the value is the element type, or whether the array is given at all.
enum {
    SOURCE_TYPE = -1,
    SOURCE_PRESENCE = -2
};

// Where an argument can tell the value of a compile-time parameter.
typedef struct {
    int param;
    int axis; // in the signature, whose extent is the value; or -1 if it is the element type
} constant_source;

typedef struct {
    const char *name;
    const char *default_text; // NULL if it has no default
    constant_source *sources; // the first whose argument is known decides
    int source_count;
} outline_constant;

typedef struct {
    const char *name;
    param_kind kind;
    int rank;
    const char *extent_texts[TILE_MAX_RANK];
    bool has_value;        // a scalar's default, or a result's fill
    const char *type_name; // as written: perhaps a compile-time parameter
    bool is_optional;      // an array with `= none`
    bool is_list;          // the rank and the extents are then those of its items
} outline_param;

// What is known of a kernel before its compile-time parameters have values. An instance depends
// only on the definitions and on what `sources` name of the arguments, so those can key a cache.
typedef struct {
    const char *name;
    source_span span;
    bool is_imported;
    // Those in `<...>`, and then one for each optional array, with its name: `none` or `given`.
    outline_constant *constants;
    int constant_count, declared_count;
    outline_param *params; // in the order of the signature: results last
    int param_count;
    const char **extent_names; // the run-time extents that have names, as they first appear
    int extent_count;
    bool has_grid, has_tuning;
    const struct program_scope *scope;
    const struct ast_item *item;
} kernel_outline;

// The program's kernels, those of the main file first. NULL, with a count of 0, after reporting
// an error in its declarations; a program with no kernel is no error, and gives an empty list.
const kernel_outline *check_outline(compilation *context, const ast_program *program, int *count);

// `value` is a constant expression: `bf16`, `128`, `-1.5`, `true`, `4 * 1024`.
typedef struct {
    const char *name, *value;
} check_definition;

typedef struct {
    bool is_known; // false for a scalar, and for an array that was left out
    tile_dtype type;
    int rank;
    int64_t extents[TILE_MAX_RANK];
} check_argument;

typedef struct {
    // Those that the kernel does not declare are ignored. Of two with one name, the later wins.
    const check_definition *definitions;
    int definition_count;
    // NULL, or one for each parameter. They are not checked here: that is the launcher's work.
    const check_argument *arguments;
    // Like definitions, but a rule (rules.c) stays in force, and must give that value.
    const check_definition *outcomes;
    int outcome_count;
    // With no outcomes: the kernel is checked for its errors alone, so any will do.
    bool samples_rules;
    // A WATCH follows each binding and assignment of a number, with the name as its `text`.
    bool watches;
} check_options;

// Reports each definition that names a compile-time parameter of none of the kernels.
bool check_definitions(compilation *context, const kernel_outline *kernels, int count,
                       const check_options *options);

// The next three give NULL after reporting an error. They only read the program and the outline,
// so each may have a compilation of its own whose `files` start with those of the parsing one.

// The instance's unoptimised IR, with its signature.
ir_kernel *check_kernel(compilation *context, const kernel_outline *kernel,
                        const check_options *options);
// The signature alone, with no asserts. The body is not looked at. With no outcomes, a parameter
// that has a rule gets the value CONSTANT_OPEN, and the signature then serves only to compute the
// rules.
const kernel_signature *check_signature(compilation *context, const kernel_outline *kernel,
                                        const check_options *options);

typedef struct {
    check_definition *definitions;
    int definition_count;
} tune_candidate;

// The product of each `@tune` in turn, without repeats. A parameter that `options` defines keeps
// that value, and is left out of the candidates. They may also name the hints `warps` and `stages`.
// With no `@tune`, one candidate that is empty.
const tune_candidate *check_tune_candidates(compilation *context, const kernel_outline *kernel,
                                            const check_options *options, int *count);

#endif
