// Register layouts: which thread holds which element of a tile.
//
// Each bit of a thread's number selects one bit of one tile coordinate, or none, in which case the
// threads that differ in it hold copies. Bits 0 to 4 are the lane, then come the warp and the block
// within its cluster. Every coordinate bit that no thread bit selects belongs to the registers.
//
// For example, the accumulator of mma.m16n8k16 is [16, 8] with the lanes n2 n4 m1 m2 m4 (axis and
// weight), which leaves m8 and n1 to the registers. Lane 5 = 0b00101 starts at m = 1, n = 2, and
// its four registers add (0, 0), (0, 1), (8, 0) and (8, 1). So an element's coordinate is always
// `thread part + register part`, and the two have no bit in common.
//
// An extent need not be a power of two. A register whose own part is outside the tile does not
// exist; a thread for which the sum is outside holds padding, whose value is garbage.
#ifndef COMPILER_GPU_LAYOUT_LAYOUT_H
#define COMPILER_GPU_LAYOUT_LAYOUT_H

#include "compiler/ir/ir.h"

#define LANE_BITS 5
#define WARP_SIZE 32
#define MAX_THREAD_BITS 31
#define COPY_AXIS (-1)

typedef struct {
    int axis, bit;
} tile_bit;

// The threads that share a tile. `count` is not a power of two for three warpgroups, and then the
// missing threads must select only padding or copies.
typedef struct {
    int count;
    int bits;
} thread_space;

typedef struct {
    int rank;
    int shape[TILE_MAX_RANK];
    thread_space space;
    tile_bit threads[MAX_THREAD_BITS];

    // Derived by `layout_finish`. Registers are numbered in row-major order of their parts.
    unsigned thread_mask[TILE_MAX_RANK]; // the coordinate bits that threads select
    int reach[TILE_MAX_RANK];            // the largest thread part
    int registers_along[TILE_MAX_RANK];
    int register_count;
    unsigned copy_mask; // the bits of a thread's number that select nothing
} layout;

typedef struct {
    int at[TILE_MAX_RANK];
} coordinates;

int log2_ceil(int64_t value);
int round_up(int value, int multiple);
bool is_power_of_two(int64_t value);
thread_space thread_space_of(int count);
// How many of the low bits take both values whatever the others are.
int thread_space_full_bits(thread_space space);

// Every thread holds the whole tile. Assign `threads`, then finish it.
layout layout_begin(int rank, const int *shape, thread_space space);
const layout *layout_finish(arena *memory, const layout *draft);
// The same threads over other extents.
const layout *layout_resized(arena *memory, const layout *from, const int *shape);

bool layout_equal(const layout *a, const layout *b);
// How many bits the lanes of one layout select that the registers of the other do. It is -1 unless
// the two differ only in that way or in the order of lanes, and no lane holds a copy or padding.
int layout_shuffled_bits(const layout *from, const layout *to);
coordinates layout_register_part(const layout *in, int index);
coordinates layout_thread_part(const layout *in, int thread);
// The register with this part, or -1 if there is none.
int layout_find_register(const layout *in, const coordinates *part);
// The bit of a thread's number that selects this one, or -1 if the registers do.
int layout_thread_bit(const layout *in, int axis, int bit);
// How many neighbours along the axis lie in one thread, as a power of two.
int layout_run(const layout *in, int axis);

typedef struct {
    int fastest_axis; // along which neighbouring lanes should lie
    int vector;       // neighbours that each thread should hold there
    unsigned reduced; // axes that should not be split over warps
} layout_wishes;

const layout *layout_coalesced(arena *memory, const ir_type *type, thread_space space,
                               layout_wishes wishes);
// For a matrix that is read with its rows along `inner`, and written with them along the other
// axis.
const layout *layout_transposing(arena *memory, const ir_type *type, thread_space space, int inner,
                                 int element_bytes);

// For a matrix that is stored as the first of two wishes says, and loaded as the second does. Each
// thread holds a block with a vector both ways, so nothing passes between threads.
const layout *layout_crossed(arena *memory, const ir_type *type, thread_space space,
                             const layout_wishes *wishes);

// These give the layout in which an operation's result needs no data from another thread.
// Extents of 1 along the set of axes: the result of a reduction, or the operand of a broadcast.
const layout *layout_collapse(arena *memory, const layout *from, unsigned axes);
const layout *layout_permute(arena *memory, const layout *from, const int *order);
const layout *layout_unpermute(arena *memory, const layout *from, const int *order);
// NULL if there is none.
const layout *layout_reshape(arena *memory, const layout *from, const ir_type *to);
typedef struct {
    int axis, start, step, extent;
} tile_slice;

// Those of the thread bits `spared` that select a bit which is the same all over the slice come to
// hold copies, of what the threads that agree with `start` on that bit hold.
const layout *layout_slice(arena *memory, const layout *from, tile_slice slice, unsigned spared);
// The coordinate bits of those threads.
int layout_spared_bits(const layout *whole, const layout *slice, int axis);

void layout_print(text_buffer *out, const layout *in);

#endif
