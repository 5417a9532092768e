// GPU tile IR: tile IR in which every value has a place and every hard operation has a note.
//
// A value is in registers, with a layout (layout/layout.h), or in a buffer of shared memory, with a
// format (memory/shared.h). A ring is a queue of such buffers, which loads fill ahead of their use;
// its slots are its stages. A kernel may have two roles: a producer, which is one warpgroup that
// only fills rings, and the consumers, which do the rest. These operations join those of tile IR:
//
//   TO_SHARED, FROM_SHARED  move a tile between the two; VIEW sees a buffer in another format.
//                           A wgmma that reads a VIEW runs only if its optional operand is true.
//   RELAYOUT                gives a tile another layout, by shuffles within each warp.
//   RESERVE                 starts the life of a buffer of two halves, which a loop's TO_SHARED
//                           then writes in turn, as its second operand says.
//   BARRIER                 orders memory among all the threads of a role.
//   START_LOADS             keeps ptxas from putting off the loads before it that `stay`.
//   JOIN_CLUSTER            waits until the cluster's other blocks have started. The walk over the
//                           grid gives it an operand: how many blocks the cluster has run before.
//   AWAIT_EARLIER           waits until the launches before this one have ended.
//   ADMIT_LATER             lets the next launch start, if its optional operand is true. The walk
//                           gives it one where workers run many blocks: whether this is the last.
//   WORKER_ID, NUM_WORKERS  are the u32s from which that walk starts (see schedule/grid.c).
//   NUM_MULTIPROCESSORS     is that of the GPU on which the code runs, as a u32.
//   MEMBER_ID               is the thread block's rank among the `members`, as a u32.
//   SUM_MEMBERS             adds up each operand over the members. Only the first returns from it.
//   QUOTIENT                divides one u32 by another that is known not to be 0.
//   DOT_WAIT                waits until at most `index` wgmma dots are in flight. It gives back its
//                           register operands, and counts as the last reader of its buffers.
//                           With an `index` of -1 it only keeps its operands from being delayed.
//   FILL                    a load straight into the current slot of a ring, or into a buffer.
//   PREFETCH                a load only as far as the L2 cache. Its result just gives the layout.
//   RING_ACQUIRE, _COMMIT   bracket the fills of one slot.
//   RING_WAIT               gives the buffers of the oldest slot not yet waited for. It too
//                           does nothing if it has an operand that is false.
//   RING_RELEASE            frees the oldest slot not yet freed, if its optional operand is true.
//   RING_BEGIN, _END        bracket the life of a ring that consumers fill for themselves.
//
// A new member of one of the structs below needs a row in text/fields.c, which prints and parses
// it.
#ifndef COMPILER_GPU_PLAN_H
#define COMPILER_GPU_PLAN_H

#include "compiler/analysis/ranges.h"
#include "compiler/backend.h"
#include "compiler/gpu/memory/shared.h"
#include "compiler/gpu/ops.h"
#include "compiler/ir/loop.h"
#include "compiler/opt/opt.h"

#define WARPGROUP_WARPS 4
#define WARPGROUP_THREADS 128
#define WGMMA_ROWS 64
// Of a result that a thread can hold twice over: as a product, and as a sum of products.
#define MOST_DOUBLED_REGISTERS 96
#define MBARRIER_BYTES 8
// The most that one thread moves at once, which must start at a multiple of its size.
#define CHUNK_BYTES 16
// Of a tile's rows, in elements. Shorter ragged ones go an element at a time.
#define SHORTEST_RAGGED_TILE 128
// The least that the caches move.
#define SECTOR_BYTES 32
#define LINE_BYTES 128
// The blocks of a cluster that shares its loads.
#define TWINS 2
// Of a ring in a loop. A dot that stays in flight holds two slots, so loading ahead takes a third.
#define ENOUGH_STAGES 3
#define MOST_STAGES 8
// The least shared memory through which a tile of any size can move between threads.
#define LEAST_WINDOW 512
// At which every swizzle starts afresh.
#define SWIZZLE_ALIGNMENT 1024
// Each warp stages a TMA store through two pieces of this many rows.
#define STAGED_ROWS 16
#define STAGED_PIECE_BYTES (STAGED_ROWS * 128)

typedef struct gpu_ring gpu_ring;

typedef struct {
    int bytes, alignment;
    int offset;     // in shared memory, or in each slot of its ring
    gpu_ring *ring; // or NULL
    bool read_by_wgmma;
    // Its rows arrive as whole chunks, and so begin some way into their places, until the readers
    // move them. After the tile come one more chunk for each row, then that distance as a u32.
    bool skewed;
    // If not 0, it is a window, through which its tile goes in this many parts of `bytes`. Its one
    // reader follows its writer, and does both their work.
    int rounds;
    int tenant; // its number, for memory/tenants.c
} gpu_buffer;

// Slots of buffers that are filled ahead of their use.
struct gpu_ring {
    int number;
    gpu_buffer storage;
    int slot_bytes;
    int stages;
    int fewest_stages; // the slots that its readers hold at once
    int most_stages;   // unless there is a hint
    bool in_loop;
    int tma_bytes; // that every slot is sure to get
    bool has_tma, has_async_copies, has_plain_copies;
    bool read_by_wgmma, read_by_threads;
    bool is_multicast;  // both twins write each slot, and so both must free it
    int barriers;       // with a producer: the offset of the full barriers, then the empty ones
    ir_inst *lookahead; // without one: the constant that is to be `stages - 1`
};

typedef struct ir_place {
    const layout *layout; // NULL in shared memory
    gpu_buffer *buffer;
    const shared_format *format;
} gpu_place;

typedef enum {
    TRANSPORT_THREADS,
    TRANSPORT_ASYNC, // cp.async
    TRANSPORT_TMA,
    // A map does not know the bounds of a slice, so cp.async takes the tiles that cross them.
    TRANSPORT_TMA_OR_ASYNC
} gpu_transport;

// What is known of a load, a store or an atomic, and how its data moves.
typedef struct {
    value_range position[TILE_MAX_RANK], lower[TILE_MAX_RANK], upper[TILE_MAX_RANK];
    int fastest_axis; // of the tile: where neighbours are nearest in memory
    int vector;       // the most neighbours there that are contiguous and aligned
    int sure_vector;  // the most that are also known to be inside or outside together
    int sure_start;   // as `sure_vector`, except that the upper bound may cut them
    // If not 0, the access is ragged: its rows are contiguous, but may start or end within a chunk.
    // They start at a multiple of this many elements, and `vector` is then only a wish.
    int ragged_alignment;
    bool read_only; // nothing that the kernel writes can be read by it
    bool result_used;
    bool is_lookup; // a gather whose neighbours share an element or a quotient: any layout suits
    bool is_ahead;  // a load whose result waits in registers for the next iteration
    bool stays;     // a load that ptxas must not put off, as it may one that is read-only
    bool rounds;    // a load that gives tf32 from an array of f32
    bool fetches_lines;  // a load that brings the L2 cache whole lines, for later blocks
    bool follows_itself; // a TMA store that must wait for its last tile to land
    bool is_multicast;   // a fill of which each twin does half, for both
    gpu_transport transport;
    int map;              // for TMA
    const layout *layout; // of the threads that do a fill; bits past the role's count its rounds
    const char *why;      // no faster path is taken, for `--stats`; or NULL
} gpu_access;

typedef enum {
    DOT_FMA,
    DOT_MMA,
    DOT_WGMMA
} gpu_dot_kind;

typedef struct {
    gpu_dot_kind kind;
    const mma_shape *shape;
    // Tensor cores add f8 products with fewer bits than an f32 has. So each pair of mma.syncs, or
    // each whole wgmma dot, starts from zero, and is at once added to its accumulator in f32. A
    // wgmma with followers does so too.
    bool promotes;
    // Later instructions that are carried out with it: see layout/strips.c and layout/siblings.c.
    int followers;
    const layout *result;
    // Over the extents that the instructions read, which may be more than the tiles'.
    const layout *operands[2];
} gpu_dot;

typedef struct ir_note {
    gpu_access *access;
    const gpu_dot *dot;
    gpu_ring *ring;
    gpu_buffer *scratch; // written, then read after a barrier, all within the instruction
    // If not 0, the scratch is used only once for a block, and that barrier is an mbarrier at the
    // end of its `turn_bytes`, which waits for this many bytes.
    int awaited_bytes, turn_bytes;
} gpu_note;

typedef enum {
    ORDER_PLAIN,
    ORDER_BANDS, // for the L2 cache: a few rows of the grid at a time
    ORDER_PAIRS  // for blocks of unequal length: the first along axis 0 with the last
} block_order;

// What a plan may use. It follows from the target and the hints, less what choices.c finds cannot
// work. The passes obey it, and within it spend what there is room for.
typedef struct {
    int warps;         // wanted, or 0 to go by the tiles
    int stages;        // the most for a loop's ring, or 0 to go by shared memory
    bool staging;      // shared memory may be spent on speed alone, as to coalesce a store
    bool rings;        // loads may run ahead of their use
    bool roles;        // a producer may do those loads
    bool padding;      // a dot's operands may be padded and swizzled, as tensor cores need
    bool avoids_wgmma; // which limits a block to twelve warps
} gpu_choices;

// Why there is no plan.
typedef struct {
    source_span span;
    const char *message; // NULL if there is no refusal
    const char *note, *help;
    bool lacks_shared;
} gpu_refusal;

// A choice that fell short, for `--stats`.
typedef struct {
    source_place place;
    const char *reason;
} gpu_shortfall;

// One entry of a kernel, as the passes shape it and the emitter reads it.
typedef struct {
    arena *memory;
    const backend_options *options;
    gpu_choices choices;
    gpu_refusal refusal;
    gpu_shortfall *shortfalls; // in the order of their lines
    int shortfall_count;
    ir_kernel *kernel;
    ir_kernel *producer; // run by one more warpgroup, or NULL
    kernel_entry entry;
    int warps;          // of each block, without the producer
    thread_space space; // those warps, in all the blocks of a cluster
    // Estimates of the registers that tiles need, over all threads: at the worst point, at
    // the worst reduction, scan or control flow, and at the worst dot. Between those, ptxas can
    // work through a tile piece by piece, and may need fewer.
    int64_t peak_words, held_words, dot_words;
    int64_t loaded_words; // the most that are on their way from memory at once
    gpu_ring **rings;
    int ring_count;
    gpu_buffer *staging; // for TMA stores, or NULL
    bool waits_at_once;  // for each wgmma, as shared memory cannot keep its operands any longer
    block_order order;
    int grid_axes[3]; // fastest first; the order takes these for its axes 0, 1 and 2
    int band_aspect;  // what a column of the grid loads, in sixteenths of what a row does
    bool has_twins;   // see schedule/multicast.c
    int members;      // thread blocks that share each block's loop, or 0: see schedule/split.c
    bool is_sparse;   // the launch has no more thread blocks than the GPU has multiprocessors
    int waves;        // of persistent blocks that may be launched
    int entry_registers, producer_registers, consumer_registers; // 0 to leave them to ptxas
    // Left to itself, ptxas saves registers by starting only a few of a tile's loads at a time.
    bool spends_registers;
    const char *text_after; // the plan as it stood after the pass that the options name
} gpu_plan;

// Plans an optimised kernel, which it leaves unchanged. NULL after reporting an error.
gpu_plan *gpu_plan_kernel(const ir_kernel *kernel, const backend_options *options);
// False after reporting that the code would be too long even if each tile had one element.
bool gpu_check_size(const ir_kernel *kernel);
// NULL past the last.
const char *gpu_pass_name(int index);
const char *gpu_plan_text(const gpu_plan *plan);
const char *gpu_plan_statistics(const gpu_plan *plan);
// The first line of both.
void gpu_print_resources(text_buffer *out, const gpu_plan *plan);

// Whether the instruction, or any within it, gives a tile.
bool gpu_works_on_tiles(const ir_inst *inst);
bool gpu_starts_at_zero(const ir_inst *dot);
// Whether its left operand may be the same in two iterations of a loop.
bool gpu_may_reuse_left(const ir_inst *dot);
// Whether the instruction is of the kind that a wgmma's `followers` counts.
bool gpu_can_follow(const ir_inst *dot, const ir_inst *inst);
bool gpu_fills_only_by_tma(const gpu_plan *plan);
// The elements of each vector of a ragged access in this layout, or 0 if plain accesses serve.
int gpu_ragged_width(const ir_inst *inst, const layout *in);
// Whether a ragged load may read its edges at any point up to the end of its region.
bool gpu_may_read_late(const gpu_plan *plan, const ir_inst *load);
// Whether two elements of an access's tile may have one position.
bool gpu_may_collide(const ir_inst *inst);
// The most neighbours that a plain access may try to move at once.
int gpu_plain_width(const ir_inst *inst);
// The one operation, which commutes, by which a reduction combines two elements; or NULL.
const ir_inst *gpu_sole_combiner(const ir_inst *reduce);
// The bits of a thread's number that select a bit of any axis in the set.
unsigned gpu_bits_along(const layout *in, unsigned axes);
// The bits of a thread's number that tell its slots of a reduction's or scan's scratch from others.
unsigned gpu_scratch_bits(const ir_inst *inst);
// The slots of scratch that it needs for each operand.
int gpu_scratch_slots(const ir_inst *inst);
// The scratch of the first `count` operands of a SUM_MEMBERS.
int gpu_member_bytes(const ir_inst *meeting, int count, int threads);
// The thread blocks of each cluster that is launched.
int gpu_launched_cluster(const gpu_plan *plan);

// The scratch of any instruction, which is 0 for most.
int gpu_scratch_bytes(const gpu_plan *plan, const ir_inst *inst);
const layout *gpu_layout_of_least_scratch(const gpu_plan *plan, const ir_type *type, unsigned axes);

// The scratch of a TOP: a list of positions, one of values, and a counter.
typedef struct {
    int lanes, parts, groups;   // a group is this many lanes, or one of this many parts of a thread
    int capacity;               // in candidates
    int values, counter, bytes; // two offsets, and the end
} gpu_top_lists;

gpu_top_lists gpu_top_lists_of(const ir_inst *inst, int threads);

#endif
