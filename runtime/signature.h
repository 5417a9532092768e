// What a launcher knows of a kernel. The checker makes it, and the manifest carries it.
#ifndef RUNTIME_SIGNATURE_H
#define RUNTIME_SIGNATURE_H

#include "runtime/dtype.h"

#include <string.h>

// No axis is longer, which lets the compiler bound index arithmetic.
#define MAX_ARRAY_EXTENT ((int64_t)1 << 48)
// No grid has more blocks in all.
#define MAX_GRID_BLOCKS ((int64_t)INT32_MAX)

// Operations that the host evaluates, with the language's meaning.
typedef enum {
    HOST_CONSTANT, // `value`
    HOST_SCALAR,   // the scalar parameter `index`
    HOST_EXTENT,   // the run-time extent `index`
    // These two are only in an entry's own steps (derivation.h).
    HOST_BLOCKS, // the grid's extent along axis `index`
    HOST_STRIDE, // `index` is the parameter times TILE_MAX_RANK, plus the axis
    HOST_CAST,
    HOST_ADD,
    HOST_SUB,
    HOST_MUL,
    HOST_DIV,
    HOST_MOD,
    HOST_CDIV,
    HOST_QUOT,
    HOST_REM,
    HOST_MIN,
    HOST_MAX,
    HOST_NEG,
    HOST_ABS,
    HOST_NEXT_POW2,
    HOST_SHL,
    HOST_SHR,
    HOST_AND,
    HOST_OR,
    HOST_XOR,
    HOST_NOT,
    HOST_EQ,
    HOST_NE,
    HOST_LT,
    HOST_LE,
    HOST_SELECT,
} host_op;

#define HOST_OP_COUNT (HOST_SELECT + 1)

// One step of a signature's expressions. Operands are the numbers of earlier steps, and have one
// type (but for a select's condition).
typedef struct {
    host_op op;
    tile_dtype type;
    int operands[3];
    int index;
    scalar_bits value;
} host_step;

typedef enum {
    PARAM_SCALAR,
    PARAM_INPUT,
    PARAM_MUT,
    PARAM_RESULT
} param_kind;

// Along an axis of an array, blocks that differ on `grid_axes` touch no place in common. Axes with
// one key give each block the same places.
typedef struct {
    unsigned grid_axes; // a set; empty if nothing is known
    bool is_half;       // it holds only together with the array's other such axes
    uint64_t key;
    // Where only a launch can tell: two of the signature's `proof_steps`, on which axes must agree
    // too. The length is 0 in a launch whose blocks may not keep to their stretches.
    bool is_measured;
    int length, start;
} axis_owner;

// What a kernel's body does with an array. All zeros where the body is not known.
typedef struct {
    bool reads, writes, updates; // the last by atomics
    bool by_offset;              // a `view` finds its elements by their distance in memory
    axis_owner owners[TILE_MAX_RANK];
    // For an input, sets of `param_bit`s: the arrays that a block may have written before it reads
    // this one, and those of them where it may have done so at the same indices.
    uint64_t read_after, out_of_step;
    // Those where it has not if `in_step`, one of the `proof_steps`, is true.
    uint64_t in_doubt;
    int in_step;
    // For refusals, as FILE:LINE or NULL: the access that tells least of its block, and the read
    // that is the likeliest to follow a write.
    const char *widest_at, *reread_at;
} array_footprint;

// Parameters may share one, which only makes a set larger.
static inline uint64_t param_bit(int param)
{
    return (uint64_t)1 << (param % 64);
}

static inline bool footprint_is_touched(const array_footprint *footprint)
{
    return footprint->reads || footprint->writes || footprint->updates;
}

typedef struct {
    const char *name;
    param_kind kind;
    tile_dtype type;
    int rank;
    // The i64 step that gives each extent. `extent` and `extent + constant` bind the extent.
    int extents[TILE_MAX_RANK];
    const char *extent_texts[TILE_MAX_RANK];
    // A scalar's default, or what each launch fills a result with.
    bool has_value;
    scalar_bits value;
    array_footprint footprint;
    // A list of arrays, its *items*, counts as one array whose axis 0 picks the item. The list's
    // length is a run-time extent. So is each `_`: the greatest of the items' own extents there.
    bool is_list;
    // An optional array, in an instance that was compiled without it.
    bool is_absent;
    // Only in the compiler's own copy of a signature: see runtime/derivation.h.
    bool is_view;
    int parent;
} signature_param;

// Whether each item of a list has its own extent along the axis.
static inline bool axis_is_ragged(const signature_param *param, int axis)
{
    return param->is_list && axis > 0 && strcmp(param->extent_texts[axis], "_") == 0;
}

// Whether an extent is written `NAME...`: see groups.h.
static inline bool extent_is_group(const char *text)
{
    size_t length = strlen(text);
    return length > 3 && strcmp(text + length - 3, "...") == 0;
}

// An optional array has a compile-time parameter of its own name, with one of these values.
#define ARRAY_GIVEN "given"
#define ARRAY_ABSENT "none"

// The value of a compile-time parameter whose rule is yet to be computed.
#define CONSTANT_OPEN ""

// The name of a run-time extent that the launcher itself gives.
#define MULTIPROCESSORS_EXTENT "num_multiprocessors()"

typedef struct {
    const char *name, *value; // a compile-time parameter, with its value as source text
    bool is_default; // among a file's instances, this value is the one that the source gives
} signature_constant;

typedef struct {
    int step; // a bool
    const char *text;
    // For a compile-time parameter that follows from the launch, as in `<W = next_pow2(N)>`. Then
    // `text` is that rule, and `step` says that its `outcome`, an i64 or a bool, is the constant.
    bool is_rule;
    int constant, outcome;
} signature_require;

typedef struct {
    const char *file, *text;
    int line;
    // The condition at an element that fails it, or NULL. Each value that the kernel reports stands
    // as its type in braces: `{i32} < {i64}, at element [{i32}]`.
    const char *form;
} signature_assert;

#define MAX_SHOWN 13

// Moves `*form`, which may be NULL, past its next value, and gives where that starts; or NULL.
static inline const char *form_next_value(const char **form, tile_dtype *type)
{
    char name[8] = "";
    const char *open = *form ? strchr(*form, '{') : NULL;
    size_t length = open ? strcspn(open + 1, "}") : 0;
    if (!open || length >= sizeof name || !open[1 + length]) {
        return NULL;
    }
    memcpy(name, open + 1, length);
    *form = open + length + 2;
    return dtype_from_name(name, type) ? open : NULL;
}

typedef struct {
    const char *name;
    signature_constant *constants;
    signature_param *params;
    const char **extent_names; // each `_` is an extent of its own
    host_step *steps;
    signature_require *requirements;
    signature_assert *asserts;
    int constant_count, param_count, extent_count, step_count, requirement_count, assert_count;
    // For footprints. Like an entry's steps, they may read the grid and strides.
    host_step *proof_steps;
    int proof_step_count;
    int grid_rank; // 0 if the caller must give the grid
    int grid[3];   // i64 steps
} kernel_signature;

// The value of a compile-time parameter, or NULL if none has the name.
static inline const char *signature_find_constant(const kernel_signature *signature,
                                                  const char *name)
{
    for (int i = 0; i < signature->constant_count; i++) {
        if (strcmp(signature->constants[i].name, name) == 0) {
            return signature->constants[i].value;
        }
    }
    return NULL;
}

static inline bool signature_lacks_array(const kernel_signature *signature, const char *name)
{
    const char *presence = signature_find_constant(signature, name);
    return presence && strcmp(presence, ARRAY_ABSENT) == 0;
}

static inline int signature_count_lists(const kernel_signature *signature)
{
    int count = 0;
    for (int i = 0; i < signature->param_count; i++) {
        count += signature->params[i].is_list;
    }
    return count;
}

#endif
