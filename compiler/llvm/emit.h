// Turns GPU tile IR into LLVM IR for one thread. A tile is an array of scalars, one for each
// register of its layout; a buffer is its 32-bit address in shared memory.
#ifndef COMPILER_LLVM_EMIT_H
#define COMPILER_LLVM_EMIT_H

#include "compiler/gpu/plan.h"
#include "compiler/llvm/unit.h"

typedef struct {
    LLVMValueRef value; // a scalar, an array's address as an i64, or a list's offset in the table
    LLVMValueRef strides[TILE_MAX_RANK];
    LLVMValueRef extents[TILE_MAX_RANK]; // only of an item
} emitted_param;

// Variables that say which slot of a ring comes next.
typedef struct {
    LLVMValueRef slot, phase;
} ring_cursor;

typedef struct {
    ring_cursor fill, wait, release;
} ring_cursors;

typedef struct {
    llvm_unit *unit;
    arena *memory;
    const gpu_plan *plan;
    LLVMBuilderRef builder;
    LLVMValueRef function;
    LLVMTypeRef i1, i16, i32, i64;

    emitted_param *params;
    LLVMValueRef *extents, *maps;
    LLVMValueRef grid[3];
    LLVMValueRef turn; // how many blocks this cluster has run before, as its JOIN_CLUSTER says
    LLVMValueRef twin, are_twins; // its rank in the cluster, and whether this launch pairs blocks
    LLVMValueRef member;          // the same rank, where members share a loop
    LLVMValueRef assert_record;
    LLVMValueRef list_table;           // a generic address, as an i64
    LLVMValueRef shared_array, shared; // the symbol, and its address
    ring_cursors *rings;
    LLVMValueRef print_lock; // NULL if none is needed
    bool has_printed;
    int block_weight, cuts; // of straight code since it was last cut, and the cuts so far

    // Of the role that is being emitted.
    LLVMValueRef **values; // by id
    const value_range *ranges;
    LLVMValueRef thread;     // its number in the role's layouts
    LLVMValueRef warp_start; // the number of its warp's first thread, which ptxas knows is uniform
    LLVMValueRef is_leader;  // true for the one thread that starts TMA loads
    const layout *scalar_layout;
    const gpu_buffer *window;         // whose rounds are being emitted, or NULL
    struct wgmma_group *in_flight;    // newest first
    struct ragged_access *unfinished; // loads whose results nothing has needed yet
} emitter;

// emit_kernel.c
void emit_kernel(llvm_unit *unit, const gpu_plan *plan);
void emit_worker_query(emitter *e, const ir_inst *inst);
void emit_launch_order(emitter *e, const ir_inst *inst);

// emit_region.c
void emit_instruction(emitter *e, const ir_inst *inst);
void emit_region(emitter *e, const ir_region *region);
const layout *emit_layout_of(const emitter *e, const ir_value *value);
LLVMValueRef emit_scalar_of(const emitter *e, const ir_value *value);
// The register with this part, NULL if there is none, or the value itself if it is a scalar.
LLVMValueRef emit_register_at(const emitter *e, const ir_value *value, const coordinates *part);
// Makes room for a value's registers.
LLVMValueRef *emit_define(emitter *e, const ir_value *value);

// emit_basic.c: integer arithmetic that leaves out what changes nothing.
LLVMValueRef emit_i32(const emitter *e, int64_t value);
LLVMValueRef emit_true(const emitter *e);
bool emit_is_true(LLVMValueRef condition);
LLVMValueRef emit_add(emitter *e, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef emit_sub(emitter *e, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef emit_mul(emitter *e, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef emit_xor(emitter *e, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef emit_and(emitter *e, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef emit_not(emitter *e, LLVMValueRef a);
LLVMValueRef emit_plus(emitter *e, LLVMValueRef a, int64_t constant);
LLVMValueRef emit_times(emitter *e, LLVMValueRef a, int64_t constant);
LLVMValueRef emit_masked(emitter *e, LLVMValueRef a, int64_t mask);
LLVMValueRef emit_compare(emitter *e, LLVMIntPredicate how, LLVMValueRef a, int64_t constant);
LLVMValueRef emit_select(emitter *e, LLVMValueRef condition, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef emit_clamp(emitter *e, LLVMValueRef a, int64_t least, int64_t most);
LLVMValueRef emit_widen(emitter *e, LLVMValueRef a);
// Combines, by `how`, the amounts of the bits that are set in `value`.
LLVMValueRef emit_bit_map(emitter *e, LLVMValueRef value, const int *amounts, int count,
                          LLVMOpcode how);
// Whether none of these bits is set in the thread's number.
LLVMValueRef emit_is_first(emitter *e, unsigned bits);

// A thread's position in a layout.
typedef struct {
    const layout *layout;
    LLVMValueRef thread;
    LLVMValueRef at[TILE_MAX_RANK];
} thread_site;

LLVMValueRef emit_coordinate(emitter *e, const layout *in, LLVMValueRef thread, int axis);
thread_site emit_thread_site(emitter *e, const layout *in, LLVMValueRef thread);
LLVMValueRef emit_is_within(emitter *e, const thread_site *site, const coordinates *part,
                            const int *limits);

// emit_narrow.c
LLVMValueRef emit_low_word(emitter *e, LLVMValueRef value);
// The i64 in that range whose low word this is.
LLVMValueRef emit_extended(emitter *e, LLVMValueRef word, const value_range *range);
// False if the instruction is none that it takes.
bool emit_narrow_scalar(emitter *e, const ir_inst *inst);

// emit_flow.c
LLVMBasicBlockRef emit_block(emitter *e);
void emit_continue_at(emitter *e, LLVMBasicBlockRef block);
LLVMValueRef emit_variable(emitter *e, LLVMTypeRef type);
// Replaces each value by a phi that takes it from `from`.
void emit_phis(emitter *e, LLVMValueRef *values, int count, LLVMBasicBlockRef from);
void emit_join_phis(LLVMValueRef *phis, LLVMValueRef *values, int count, LLVMBasicBlockRef from);

typedef struct {
    LLVMBasicBlockRef otherwise, end, then_end;
} branch;

LLVMValueRef emit_all_lanes(emitter *e, LLVMValueRef holds);
branch emit_if(emitter *e, LLVMValueRef condition);
// For a condition that is hardly ever true: its side is kept out of the way.
branch emit_if_seldom(emitter *e, LLVMValueRef condition);
void emit_else(emitter *e, branch *open);
// Leaves in `then` the values of whichever side ran.
void emit_end_if(emitter *e, branch *open, LLVMValueRef *then, LLVMValueRef *otherwise, int count);

typedef struct {
    LLVMBasicBlockRef head, end;
    LLVMValueRef counter;
    LLVMValueRef *phis;
    int count;
} counted_loop;

// Runs while an i32 counter is below `stop`, unsigned. `carried` is updated in place by the body.
counted_loop emit_loop(emitter *e, LLVMValueRef start, LLVMValueRef stop, LLVMValueRef *carried,
                       int count);
void emit_end_loop(emitter *e, const counted_loop *open, LLVMValueRef step, LLVMValueRef *carried);

// emit_ptx.c: inline PTX, from a format with these directives:
//   %v  a value          %l  a list of values in braces, from a pointer and a count
//   %o  the results      %g  a predicate as the instruction's guard
//   %s and %d as in printf; %O the results in braces even if there is one
//   %r  some results in braces, from the first's number and a count
//   %k  values that must be kept until here, given as for %l and not written
typedef struct {
    LLVMValueRef *values;
    int count;
    LLVMTypeRef type; // or NULL if the instruction also reads `values`
} ptx_results;

void emit_ptx(emitter *e, const char *format, ...);
void emit_ptx_to(emitter *e, ptx_results results, const char *format, ...);
// Several instructions as one statement, so that LLVM can put nothing between them.
typedef struct ptx_call ptx_call;
ptx_call *emit_ptx_begin(emitter *e, ptx_results results);
void emit_ptx_add(ptx_call *call, const char *format, ...);
void emit_ptx_end(ptx_call *call);
void emit_barrier(emitter *e);
void emit_warp_barrier(emitter *e);
void emit_proxy_fence(emitter *e);
void emit_wait_for_phase(emitter *e, LLVMValueRef barrier, LLVMValueRef phase);
// For a barrier that counts what other blocks of the cluster write to shared memory.
void emit_wait_for_cluster(emitter *e, LLVMValueRef barrier, LLVMValueRef phase);
// The address of the same place in another block of the cluster.
LLVMValueRef emit_remote_address(emitter *e, LLVMValueRef local, int rank);
// Of any type. The mode is PTX's: "bfly" or "idx".
LLVMValueRef emit_shuffle(emitter *e, const char *mode, LLVMValueRef value, LLVMValueRef lanes);

// emit_list.c. An item has the axes of its list, with a stride of 0 for the first.
emitted_param emit_item(emitter *e, int list, const ir_value *number);
// The parameter or, in a list, the item at the first position.
emitted_param emit_array(emitter *e, int param, ir_value *const *positions);

// emit_words.c: neighbouring elements as the words that memory instructions take.
#define MOST_WORDS 4
#define MOST_VECTOR 16

typedef struct {
    LLVMValueRef values[MOST_WORDS];
    int count;
    const char *suffix; // `.v4.b32`
} words;

words emit_pack(emitter *e, tile_dtype type, const LLVMValueRef *elements, int count);
void emit_unpack(emitter *e, tile_dtype type, const words *packed, LLVMValueRef *elements,
                 int count);

typedef struct {
    LLVMValueRef base;
    int64_t offset;
} address;

// Where the guard is false, `elements` keep their values.
void emit_read(emitter *e, const char *opcode, LLVMValueRef guard, address at, tile_dtype type,
               LLVMValueRef *elements, int count);
void emit_write(emitter *e, const char *opcode, LLVMValueRef guard, address at, tile_dtype type,
                const LLVMValueRef *elements, int count);
// To every block of the cluster.
void emit_write_shared(emitter *e, LLVMValueRef guard, address at, tile_dtype type,
                       const LLVMValueRef *elements, int count);

// A distance of less than a chunk, in bytes: `(value & unknown) + known`.
typedef struct {
    LLVMValueRef value;
    int unknown, known;
} byte_skew;

byte_skew emit_skew_within(byte_skew skew, int bits);
// Whether the distance has this bit.
LLVMValueRef emit_skew_has(emitter *e, byte_skew skew, int bit);
// The `count` words that start so far into `from`, which has MOST_WORDS more.
void emit_window(emitter *e, const LLVMValueRef *from, byte_skew skew, LLVMValueRef *to, int count);

// emit_shared.c
typedef struct {
    bool transposed;
    int word_axis, word_elements;
    tile_bit extra[2]; // the register bits that choose among the matrices of one instruction
    int extra_count;
} matrix_move;

// A thread's position in a buffer.
typedef struct {
    const shared_format *format;
    tile_dtype type;
    thread_site where;
    LLVMValueRef added, xored;
    int vector, vector_axis;
    bool by_matrices;
    matrix_move matrices;
    LLVMValueRef *registers;     // those read so far
    const LLVMValueRef *earlier; // what a window's earlier rounds have read, or NULL
} shared_site;

typedef enum {
    SHARED_READ,
    SHARED_WRITE,
    SHARED_COPY // only addresses are wanted
} shared_use;

shared_site emit_shared_site(emitter *e, LLVMValueRef base, const shared_format *format,
                             tile_dtype type, const thread_site *where, shared_use use);
address emit_shared_address(emitter *e, const shared_site *site, const coordinates *part);
LLVMValueRef emit_shared_address_at(emitter *e, LLVMValueRef base, const shared_format *format,
                                    const LLVMValueRef *at);
// The guard, and that the address is within the window, if there is one.
LLVMValueRef emit_in_window(emitter *e, LLVMValueRef guard, address at);
// Reads a register, with its neighbours, when it is first asked for.
LLVMValueRef emit_shared_read(emitter *e, const shared_site *site, const coordinates *part);
void emit_shared_write(emitter *e, const shared_site *site, const LLVMValueRef *registers);

// emit_buffer.c
LLVMValueRef emit_buffer_address(emitter *e, const gpu_buffer *buffer);
// Of a TO_SHARED, or of a CAT or a SLICE whose result is a buffer.
void emit_to_shared(emitter *e, const ir_inst *inst);
// Of a FROM_SHARED or a TAKE.
void emit_from_shared(emitter *e, const ir_inst *inst);
void emit_fill_in_place(emitter *e, const ir_inst *inst);

// emit_address.c: a thread's position in an access of an array.
typedef struct {
    const ir_inst *inst;
    thread_site where;
    LLVMValueRef origin, base; // for all threads, and for this one
    LLVMValueRef array_strides[TILE_MAX_RANK], tile_strides[TILE_MAX_RANK]; // in bytes
    LLVMValueRef allowed;
    bool gathers; // some position is a tile
    // For each tile axis, the coordinates that are in bounds, or NULL where all are.
    LLVMValueRef begin[TILE_MAX_RANK], end[TILE_MAX_RANK];
    int unreachable[TILE_MAX_RANK]; // how many of its last coordinates are never in bounds
} array_site;

array_site emit_array_site(emitter *e, const ir_inst *inst, const layout *in, LLVMValueRef thread);
address emit_array_address(emitter *e, const array_site *site, const coordinates *part);
LLVMValueRef emit_array_guard(emitter *e, const array_site *site, const coordinates *part);

// The bounds of a row that lies along an access's fastest axis.
typedef struct {
    LLVMValueRef guard; // the other axes' checks, without a mask that is a tile
    // As coordinates, less the thread's part. They reach past the tile only if that may be read.
    LLVMValueRef begin, end;
    int most_begin, least_end; // of those, for any thread
} row_bounds;

row_bounds emit_row_bounds(emitter *e, const array_site *site, coordinates part);
// Whether the row has all the elements from the register part `first` to before `end`.
LLVMValueRef emit_row_has(emitter *e, const row_bounds *row, int first, int end);
// Whether each row of the tile lies between two others of the array, with no gap, that may be read.
LLVMValueRef emit_rows_abut(emitter *e, const array_site *site);

// A thread's registers, in groups of neighbours along an access's fastest axis.
typedef struct {
    coordinates part; // of the first
    int registers[MOST_VECTOR];
} register_vector;

typedef struct {
    int width, count;
    register_vector *items;
} vector_list;

vector_list emit_find_vectors(emitter *e, const array_site *site, int widest);
// The last vector of a row may lack some registers, which are then -1.
vector_list emit_cut_vectors(emitter *e, const array_site *site, int width);
void emit_pick(const LLVMValueRef *registers, const register_vector *vector, int width,
               LLVMValueRef *elements);

// emit_divide.c
bool emit_has_shared_divisor(const emitter *e, const ir_inst *inst);
// Makes the registers from `first`, which is 0 the first time and always even, up to `end`.
void emit_shared_division(emitter *e, const ir_inst *inst, int first, int end);

// emit_chain.c: emits an instruction, or the run of elementwise ones that it starts. Gives the
// next.
const ir_inst *emit_chain(emitter *e, const ir_inst *first);

// The rest have one file for each group.
void emit_elementwise(emitter *e, const ir_inst *inst);
// Makes these registers early, and leaves the rest to `emit_elementwise`.
void emit_elementwise_part(emitter *e, const ir_inst *inst, const bool *wanted);
void emit_relayout(emitter *e, const ir_inst *inst);
void emit_shape(emitter *e, const ir_inst *inst);
void emit_prefetch(emitter *e, const ir_inst *inst);
void emit_load(emitter *e, const ir_inst *inst);
void emit_store(emitter *e, const ir_inst *inst);
const char *emit_load_opcode(emitter *e, const ir_inst *load);
const char *emit_store_opcode(const emitter *e, const ir_inst *store);
void emit_ragged_load(emitter *e, const ir_inst *inst);
// Finishes the ragged loads that cannot wait until after this instruction.
void emit_finish_loads(emitter *e, const ir_inst *next);
void emit_ragged_store(emitter *e, const ir_inst *inst);
void emit_fill(emitter *e, const ir_inst *inst, LLVMValueRef buffer);
void emit_skewed_fill(emitter *e, const ir_inst *inst, LLVMValueRef buffer);
// Moves each row of a skewed buffer into its place. It needs a barrier before and after.
void emit_unskew(emitter *e, const ir_value *buffer);
void emit_atomic(emitter *e, const ir_inst *inst);
void emit_tma_load(emitter *e, const ir_inst *inst, LLVMValueRef buffer, LLVMValueRef barrier);
// Whether only the array's own bounds, if any, cut the tile.
LLVMValueRef emit_is_within_slices(emitter *e, const ir_inst *inst);
void emit_tma_store(emitter *e, const ir_inst *inst);
void emit_reduce(emitter *e, const ir_inst *inst);
void emit_sum_members(emitter *e, const ir_inst *inst);
void emit_cluster_setup(emitter *e);
void emit_scan(emitter *e, const ir_inst *inst);
void emit_top(emitter *e, const ir_inst *inst);
void emit_count(emitter *e, const ir_inst *inst);
void emit_mma(emitter *e, const ir_inst *dot);
void emit_wgmma(emitter *e, const ir_inst *dot);
void emit_dot_wait(emitter *e, const ir_inst *inst);
void emit_fma_dot(emitter *e, const ir_inst *dot);
void emit_ring_op(emitter *e, const ir_inst *inst);
void emit_ring_setup(emitter *e);
void emit_ring_drain(emitter *e);
void emit_print(emitter *e, const ir_inst *inst);
void emit_assert(emitter *e, const ir_inst *inst);
void emit_block_call(emitter *e, const ir_inst *inst);

#endif
