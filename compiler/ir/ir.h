// Tile IR: typed SSA with structured control flow. Each operation is described in ops.h.
#ifndef COMPILER_IR_IR_H
#define COMPILER_IR_IR_H

#include "compiler/ir/ops.h"
#include "lang/diagnostic.h"
#include "runtime/signature.h"

typedef struct ir_inst ir_inst;
typedef struct ir_region ir_region;

// A scalar has rank 0. Every extent is at least 1.
typedef struct {
    tile_dtype element;
    int rank;
    int shape[TILE_MAX_RANK];
} ir_type;

// What the launcher has checked of every element of an integer. They bind only where the program
// as it was written computes the value. So `ir_clone` drops them.
typedef struct {
    int64_t least, greatest;
} ir_limits;

typedef struct ir_value {
    int id; // below the kernel's `value_count`, so that passes can keep tables
    ir_type type;
    ir_inst *inst;                // the definition, or NULL for a region's parameter
    ir_region *region;            // set only for a parameter
    int index;                    // among the results or parameters
    const ir_limits *limits;      // or NULL
    const struct ir_place *place; // where it is kept; the back end defines and sets this
} ir_value;

struct ir_region {
    ir_inst *owner; // NULL for the kernel's body
    ir_value **params;
    int param_count;
    ir_inst *first, *last;
};

typedef enum {
    ATOMIC_ADD,
    ATOMIC_MAX,
    ATOMIC_MIN,
    ATOMIC_AND,
    ATOMIC_OR,
    ATOMIC_XOR,
    ATOMIC_XCHG,
    ATOMIC_CAS,
    ATOMIC_LOAD,
    ATOMIC_STORE, // as ATOMIC_XCHG, but nothing may use the result
} ir_atomic_kind;

// How an atomic orders the other accesses of its whole block. These are bits.
typedef enum {
    SYNC_RELAXED,
    SYNC_ACQUIRE,
    SYNC_RELEASE,
    SYNC_ACQ_REL,
} ir_sync;

// Among whom an atomic is one.
typedef enum {
    SCOPE_DEVICE,
    SCOPE_BLOCK,
    SCOPE_SYSTEM,
} ir_scope;

// One form serves tile loads, gathers and single elements, through any view. Element x of the tile
// is at this place on the array's axis d, in wrapping i64 arithmetic:
//
//     position[d][x] + (tile_axis[d] < 0 ? 0 : x[tile_axis[d]])
//
// It is accessed if mask[x] holds and each place is in lower[d] <= place < upper[d]. For example,
// load(a[b], [i], [64]) has positions (b, mul_saturate(i, 64)) and tile axes (-1, 0).
//
// The operands are the positions, lower bounds and upper bounds, `rank` of each; the mask; and the
// data. Bounds are scalars with 0 <= lower <= upper <= extent. Each position, and the mask, is a
// scalar or has the tile's shape. The data is of the array's type: for a load the scalar padding,
// for a store the tile, for an atomic the tile (zeros for ATOMIC_LOAD) and for ATOMIC_CAS then also
// the expected tile. An atomic always has a result. No two array axes share a tile axis.
//
// In a list, axis 0 picks the item, by a scalar position. The extents of the others are the item's.
//
// Until the optimiser has run, an access may be `by_offset`. Its first position is then a distance
// in memory from the element at the lower bounds, and the others are 0. That distance is measured
// again from the lowest address, and divided by the size of each stride, the greatest first, with
// each quotient held to the bounds. An element is there only if nothing remains.
typedef struct {
    int param; // in the signature
    int rank;  // of the array
    int tile_axis[TILE_MAX_RANK];
    unsigned sliced;           // the axes whose bounds may be other than 0 and the array's extent
    bool is_numbered, has_pad; // as it was written: by tile numbers; with a `pad`
    bool is_through_view;      // one that `view` made
    bool by_offset;
    // A load in a loop, whose stores to this `param` come after it and touch none of what it reads
    // in other iterations. That loop has no dot and no other loop in it.
    bool is_apart;
    ir_atomic_kind atomic;
    ir_sync sync; // relaxed at SCOPE_BLOCK, since a block's own accesses are in order anyway
    ir_scope scope;
} ir_access;

// An argument of a block-level call. A scalar or a tile takes one operand. An array takes, for each
// of the array's axes, an i64 first position and an i64 count (0 or 1 for an axis that is dropped).
// If it `is_strided`, all those axes are dropped, and the view's own i64 extents and then its
// strides follow. Those count along `axes`, which are all the same.
typedef struct {
    bool is_array, is_written, is_strided;
    int param;
    int rank;                // of the view
    int axes[TILE_MAX_RANK]; // the array's axis for each of the view's
} ir_argument;

typedef enum {
    ROUND_NEAREST,
    ROUND_UP,
    ROUND_DOWN,
    ROUND_TO_ZERO,
} rounding_mode;

// How an elementwise operation on floats departs from IEEE's defaults: see `scalar_modes_of`.
typedef struct {
    bool approx;            // it may be less accurate
    bool flush;             // it takes a denormal operand or result for zero
    rounding_mode rounding; // never directed with `approx`: see rounding.h
} float_mode;

struct ir_inst {
    ir_op op;
    source_span span;
    ir_region *parent;
    ir_inst *previous, *next;
    ir_value **operands, **results;
    int operand_count, result_count;
    ir_region *regions[2];

    // Attributes. Those that the operation does not name are zero.
    int index;
    scalar_bits bits;
    int start, step;
    unsigned axes;
    bool reverse, short_sums;
    float_mode mode;
    const int *order;
    const char *text;
    const char **pieces;
    // For each operand of a PRINT, C's conversion for a string, a double or a 64-bit integer.
    // A newline before it asks for a line for each row.
    const char **directives;
    const ir_access *access;
    const ir_argument *arguments;
    int argument_count;
    struct ir_note *note; // how it is done; the back end defines and sets this
};

typedef struct {
    compilation *context;
    const kernel_signature *signature;
    source_span span;
    bool fast;
    bool stays_inside;           // so the interpreter reports an element that is outside its array
    int warps_hint, stages_hint; // 0 for none
    ir_region *body;
    int value_count;
    struct premises *premises; // what the optimiser may ask of the launch, or NULL
} ir_kernel;

// The body must not remove `inst`.
#define IR_FOR_EACH(inst, region) for (ir_inst *inst = (region)->first; inst; inst = inst->next)
#define IR_FOR_EACH_REVERSE(inst, region) \
    for (ir_inst *inst = (region)->last; inst; inst = inst->previous)
// Every instruction in a region and in those within it, an owner before its regions.
#define IR_WALK(inst, region) \
    for (ir_inst *inst = (region)->first; inst; inst = ir_walk_next(inst, (region)))
ir_inst *ir_walk_next(const ir_inst *inst, const ir_region *root);

static inline bool ir_has_flag(const ir_inst *inst, unsigned flags)
{
    return (ir_op_table[inst->op].flags & flags) != 0;
}

static inline bool ir_is_loop(const ir_inst *inst)
{
    return inst->op == IR_FOR || inst->op == IR_LOOP;
}

// Types.
ir_type ir_scalar_type(tile_dtype element);
ir_type ir_with_element(ir_type type, tile_dtype element);
bool ir_same_shape(const ir_type *a, const ir_type *b);
bool ir_same_type(const ir_type *a, const ir_type *b);
int64_t ir_element_count(const ir_type *type);
int64_t ir_tile_bytes(const ir_type *type);
// As in the source: `f32[64, 128]`.
const char *ir_type_text(arena *memory, const ir_type *type);

// The instruction that defines `value` if its operation is `op`, else NULL.
ir_inst *ir_match(const ir_value *value, ir_op op);
// Whether it is a BROADCAST, RESHAPE or PERMUTE. It may be NULL.
bool ir_is_shaping(const ir_inst *inst);
// The axis of such an instruction's operand that runs along the result's `axis`, or -1.
int ir_source_axis(const ir_inst *shaping, int axis);
// Whether every element is one constant, looking through broadcasts.
bool ir_is_constant(const ir_value *value, scalar_bits *bits);
// Whether `region` is `outer` or lies within it.
bool ir_region_within(const ir_region *region, const ir_region *outer);
ir_region *ir_defining_region(const ir_value *value);

// The operands of an access.
ir_value *ir_access_position(const ir_inst *inst, int axis);
ir_value *ir_access_lower(const ir_inst *inst, int axis);
ir_value *ir_access_upper(const ir_inst *inst, int axis);
ir_value *ir_access_mask(const ir_inst *inst);
ir_value *ir_access_data(const ir_inst *inst, int which);
// The tile that is read or written.
const ir_type *ir_access_type(const ir_inst *inst);

// What a PRINT puts between two items along an axis of a tile.
const char *ir_print_separator(arena *memory, const char *directive, int rank, int axis);
// The values that an ASSERT reports.
int ir_shown_count(const ir_kernel *kernel, const ir_inst *assertion);

// SYNC_RELAXED for what is no atomic.
static inline ir_sync ir_sync_of(const ir_inst *inst)
{
    return inst->op == IR_ATOMIC ? inst->access->sync : SYNC_RELAXED;
}

// Building. New instructions go before `before`, or at the region's end if that is NULL.
typedef struct {
    ir_kernel *kernel;
    ir_region *region;
    ir_inst *before;
    source_span span;
} ir_builder;

ir_kernel *ir_kernel_new(compilation *context, const kernel_signature *signature);
ir_builder ir_builder_before(ir_kernel *kernel, ir_inst *inst);
// Copies the list of operands. The instruction has no result yet.
ir_inst *ir_build(ir_builder *builder, ir_op op, ir_value *const *operands, int operand_count);
ir_value *ir_add_result(ir_kernel *kernel, ir_inst *inst, ir_type type);
void ir_add_operand(ir_kernel *kernel, ir_inst *inst, ir_value *operand);
ir_region *ir_add_region(ir_kernel *kernel, ir_inst *owner);
ir_value *ir_add_param(ir_kernel *kernel, ir_region *region, ir_type type);

ir_value *ir_build_constant(ir_builder *builder, tile_dtype element, scalar_bits bits);
ir_value *ir_build_int(ir_builder *builder, int64_t value);
ir_value *ir_build_unary(ir_builder *builder, ir_op op, ir_type type, ir_value *operand);
// The result has the left operand's type, or is bool for a comparison.
ir_value *ir_build_binary(ir_builder *builder, ir_op op, ir_value *left, ir_value *right);
ir_value *ir_build_select(ir_builder *builder, ir_value *condition, ir_value *then,
                          ir_value *otherwise);
// These two give the operand itself where it needs no change.
ir_value *ir_build_cast(ir_builder *builder, ir_value *value, tile_dtype element);
ir_value *ir_build_broadcast(ir_builder *builder, ir_value *value, const ir_type *shape);

void ir_remove(ir_inst *inst);
// Puts an instruction that is in no region at the builder's place.
void ir_insert(ir_builder *builder, ir_inst *inst);
// Copies `inst` with its regions, from any kernel. `map`, indexed by the ids of the original's
// values, replaces the operands that it has, and receives the copies of results and parameters.
ir_inst *ir_clone(ir_builder *builder, const ir_inst *inst, ir_value **map);
// For a copy that runs only where the original would have, or else feeds only masked accesses.
ir_inst *ir_clone_with_limits(ir_builder *builder, const ir_inst *inst, ir_value **map);
ir_kernel *ir_kernel_clone(const ir_kernel *kernel);

// Reports an internal error that names `stage` if the kernel breaks a rule of this file or ops.h.
bool ir_verify(const ir_kernel *kernel, const char *stage);
// The same report, for a back end's own rules. `culprit` may be NULL.
void ir_report_fault(const ir_kernel *kernel, const ir_inst *culprit, const char *stage,
                     const char *fault);

#endif
