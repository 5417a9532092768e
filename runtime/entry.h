// One compiled form of a kernel: what it assumes of the arguments, and how to launch it.
//
// An entry's parameters, each naturally aligned:
//   1. for each parameter of the signature: a scalar as its own type, or an array as its pointer
//      and then an i64 stride, in elements, for each axis; or a list as the i64 offset, in bytes,
//      of its rows in the table;
//   2. an i64 for each run-time extent;
//   3. the logical grid, as three i32;
//   4. if the signature has asserts, a pointer to an `assert_record`;
//   5. if it has lists, a pointer to their table, and then INLINE_TABLE_BYTES, aligned to 8, which
//      hold the table if that pointer is NULL;
//   6. each tensor map, as 128 bytes aligned to 64.
#ifndef RUNTIME_ENTRY_H
#define RUNTIME_ENTRY_H

#include "runtime/signature.h"

#define INLINE_TABLE_BYTES 2048

// A list has a row of 64-bit words for each item: its pointer, its strides and its extents. One
// more row, of zeros, stands for all that is outside the list.
static inline int list_row_words(const signature_param *list)
{
    return (2 * list->rank) - 1;
}

// What is known of an array, or of each item of a list that is not empty. All zeros claims nothing.
// No fact looks at the stride of an axis of extent 1 or less.
typedef struct {
    bool has_unit_axis;
    int unit_axis;   // has stride 1
    bool aligned;    // the base and every other stride are multiples of 16 bytes
    bool round_rows; // the unit axis is a multiple of 16 bytes long
    bool mappable;   // extents are in 1..2^30 and strides in 1..2^40 bytes, as TMA needs
} array_facts;

// What is known of an integer parameter or a run-time extent.
typedef struct {
    bool is_extent;
    int index;    // among the parameters or the extents
    int multiple; // it is one of this power of two; or 0
    bool is_one;  // only of a parameter
} integer_fact;

typedef struct {
    integer_fact *items;
    int count;
} integer_facts;

typedef struct {
    array_facts *arrays; // one for each parameter of the signature
    bool disjoint;       // no written array overlaps another, and none is all of memory
    integer_facts integers;
} launch_facts;

#define TENSOR_MAP_MAX_RANK 5

// A tensor map over a whole array, padded with zeros. Dimensions go innermost first.
typedef struct {
    int param;
    int rank;
    int axes[TENSOR_MAP_MAX_RANK]; // the array's axis for each dimension
    int box[TENSOR_MAP_MAX_RANK];
    int swizzle_bytes; // 0, 32, 64 or 128
    bool rounds;       // f32 to tf32
} tensor_map_recipe;

typedef struct {
    const char *symbol;
    launch_facts facts; // only those that the code relies on
    int threads;
    int shared_bytes;
    // Thread blocks launched for each block of the grid, as one cluster that the PTX declares.
    int cluster;
    // Blocks of the grid that each thread block runs side by side, one in each warp; else 1.
    int packed;
    // If not 0, the entry walks the grid itself: launch at most this many for each multiprocessor.
    int persistent_blocks;
    // It waits for the launches before it by itself, and so may be started before they end.
    bool waits;
    tensor_map_recipe *maps;
    int map_count;
} kernel_entry;

// Zeroed memory that both sides can reach. The first block to fail swaps `claimed` to 1, writes
// `block` and `shown`, and then writes `failed`: one more than the assert's number in the
// signature.
typedef struct {
    uint32_t claimed, failed;
    uint32_t block[3];
    scalar_bits shown[MAX_SHOWN]; // only as many low bytes as each one's type has
} assert_record;

#endif
