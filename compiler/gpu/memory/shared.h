// How a tile lies in shared memory.
//
// A strided format is `start + sum of coordinate * stride`; if it is skewed, a gap of 16 bytes also
// follows each `skew_bytes` of a row. A swizzled one is what TMA writes and
// wgmma reads: rows are cut into panels of 32, 64 or 128 bytes, and within each eight rows of a
// panel the 16-byte chunks are permuted by XOR with the row. Either way each coordinate bit adds
// one amount to the offset and XORs another, so thread and register parts are found separately.
#ifndef COMPILER_GPU_MEMORY_SHARED_H
#define COMPILER_GPU_MEMORY_SHARED_H

#include "compiler/gpu/layout/layout.h"

typedef struct {
    int rank;
    int shape[TILE_MAX_RANK];
    int filled[TILE_MAX_RANK]; // at least the shape: a dot reads this far, and needs zeros along K
    int element_bytes;
    int start;
    int stride[TILE_MAX_RANK]; // in bytes
    int swizzle;               // the panel's width in bytes, or 0
    int inner, outer;          // the axis along a row, and the one down a panel if it is swizzled
    int skew_bytes;
    int panel_bytes;
    int bytes;
} shared_format;

// The byte offset is `start + added + xored`.
typedef struct {
    int added, xored;
} shared_offset;

shared_offset shared_offset_of(const shared_format *format, const coordinates *at);

shared_format shared_dense(const ir_type *type);
// `inner` is one of the last two axes, and the other of them is the outer one.
shared_format shared_swizzled(const ir_type *type, const int *filled, int inner);
// The strided format in which one layout writes and another reads with the fewest bank conflicts.
shared_format shared_for_exchange(const ir_type *type, const layout *writer, const layout *reader);

shared_format shared_permute(const shared_format *from, const int *order);
// Of a strided format.
shared_format shared_slice(const shared_format *from, int axis, int start, int step, int extent);

// The most neighbours that one aligned access can move for a thread, and along which axis.
int shared_vector(const shared_format *format, const layout *in, int *axis);
// Whether every address is a multiple of `bytes` where the coordinate along `axis` is one too.
bool shared_is_aligned(const shared_format *format, int axis, int bytes);

#endif
