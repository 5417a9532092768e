#include "compiler/gpu/memory/shared.h"

#include <limits.h>

#define BANKS 32
#define BANK_BYTES 4
#define GAP_BYTES 16
#define MOST_SKEW_BYTES 2048

shared_offset shared_offset_of(const shared_format *format, const coordinates *at)
{
    shared_offset offset = {0};
    int width = format->swizzle;
    for (int axis = 0; axis < format->rank; axis++) {
        int bytes = at->at[axis] * format->stride[axis];
        if (width && axis == format->inner) {
            offset.added += bytes / width * format->panel_bytes + bytes % 16;
            offset.xored ^= bytes & (width - 16);
        } else if (format->skew_bytes && axis == format->inner) {
            offset.added += bytes + bytes / format->skew_bytes * GAP_BYTES;
        } else {
            offset.added += bytes;
        }
        if (width && axis == format->outer) {
            offset.xored ^= bytes >> 3 & (width - 16);
        }
    }
    return offset;
}

static shared_format format_begin(const ir_type *type)
{
    shared_format format = {.rank = type->rank, .element_bytes = dtype_bytes(type->element)};
    for (int axis = 0; axis < type->rank; axis++) {
        format.shape[axis] = format.filled[axis] = type->shape[axis];
    }
    format.bytes = format.element_bytes;
    return format;
}

static shared_format strided(const ir_type *type, int inner, int row_padding, int skew_bytes)
{
    shared_format format = format_begin(type);
    if (type->rank == 0) {
        return format;
    }
    format.inner = inner;
    format.stride[inner] = format.element_bytes;
    format.bytes = format.element_bytes * type->shape[inner];
    if (skew_bytes) {
        format.skew_bytes = skew_bytes;
        format.bytes += (format.bytes - 1) / skew_bytes * GAP_BYTES;
    }
    format.bytes += row_padding;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        if (axis != inner) {
            format.stride[axis] = format.bytes;
            format.bytes *= type->shape[axis];
        }
    }
    return format;
}

shared_format shared_dense(const ir_type *type)
{
    return strided(type, type->rank - 1, 0, 0);
}

shared_format shared_swizzled(const ir_type *type, const int *filled, int inner)
{
    shared_format format = format_begin(type);
    for (int axis = 0; axis < type->rank; axis++) {
        format.filled[axis] = filled[axis];
    }
    format.inner = inner;
    format.outer = 2 * type->rank - 3 - inner;
    int row_bytes = filled[inner] * format.element_bytes;
    if (row_bytes % 128 == 0 || row_bytes > 256) {
        format.swizzle = 128;
    } else {
        format.swizzle = row_bytes > 32 ? 64 : 32;
    }
    format.stride[inner] = format.element_bytes;
    format.stride[format.outer] = format.swizzle;
    format.panel_bytes = round_up(filled[format.outer], 8) * format.swizzle;
    format.bytes = round_up(row_bytes, format.swizzle) / format.swizzle * format.panel_bytes;
    for (int axis = type->rank - 3; axis >= 0; axis--) {
        format.stride[axis] = format.bytes;
        format.bytes *= filled[axis];
    }
    return format;
}

shared_format shared_permute(const shared_format *from, const int *order)
{
    shared_format format = *from;
    for (int axis = 0; axis < from->rank; axis++) {
        format.shape[axis] = from->shape[order[axis]];
        format.filled[axis] = from->filled[order[axis]];
        format.stride[axis] = from->stride[order[axis]];
        if (order[axis] == from->inner) {
            format.inner = axis;
        }
        if (order[axis] == from->outer) {
            format.outer = axis;
        }
    }
    return format;
}

shared_format shared_slice(const shared_format *from, int axis, int start, int step, int extent)
{
    shared_format format = *from;
    format.start += start * from->stride[axis];
    format.stride[axis] *= extent > 1 ? step : 1;
    format.shape[axis] = format.filled[axis] = extent;
    return format;
}

bool shared_is_aligned(const shared_format *format, int axis, int bytes)
{
    for (int other = 0; other < format->rank; other++) {
        if (other != axis && format->filled[other] > 1 && format->stride[other] % bytes) {
            return false;
        }
    }
    return format->start % bytes == 0;
}

int shared_vector(const shared_format *format, const layout *in, int *axis)
{
    int best = 1;
    *axis = 0;
    for (int candidate = 0; candidate < format->rank; candidate++) {
        if (format->stride[candidate] != format->element_bytes) {
            continue;
        }
        int count = layout_run(in, candidate);
        while (count * format->element_bytes > 16 || format->filled[candidate] % count ||
               !shared_is_aligned(format, candidate, count * format->element_bytes)) {
            count /= 2;
        }
        if (count > best) {
            best = count;
            *axis = candidate;
        }
    }
    return best;
}

// The passes through the banks that a warp needs to move all its registers.
static int access_cost(const shared_format *format, const layout *in)
{
    int axis = 0;
    int vector = shared_vector(format, in, &axis);
    int words = round_up(vector * format->element_bytes, BANK_BYTES) / BANK_BYTES;
    int lanes_at_once = WARP_SIZE / words;
    int seen[WARP_SIZE];
    int hits[BANKS] = {0};
    int worst = 1;
    for (int lane = 0; lane < lanes_at_once; lane++) {
        coordinates part = layout_thread_part(in, lane);
        seen[lane] = shared_offset_of(format, &part).added / BANK_BYTES;
        bool is_new = true;
        for (int earlier = 0; earlier < lane; earlier++) {
            is_new &= seen[earlier] != seen[lane];
        }
        int *bank = &hits[seen[lane] % BANKS];
        *bank += is_new;
        worst = *bank > worst ? *bank : worst;
    }
    return in->register_count / vector * (1 + worst * words);
}

typedef struct {
    const layout *writer, *reader;
    int most_bytes;
    shared_format best;
    int best_cost;
} contest;

static void try_paddings(contest *state, const ir_type *type, int inner, int skew_bytes)
{
    static const int paddings[] = {0, 16, 32, 8, 4};
    for (size_t i = 0; i < sizeof paddings / sizeof *paddings; i++) {
        shared_format format = strided(type, inner, paddings[i], skew_bytes);
        if (paddings[i] % format.element_bytes || format.bytes > state->most_bytes) {
            continue;
        }
        int cost = access_cost(&format, state->writer) + access_cost(&format, state->reader);
        if (cost < state->best_cost) {
            state->best = format;
            state->best_cost = cost;
        }
    }
}

shared_format shared_for_exchange(const ir_type *type, const layout *writer, const layout *reader)
{
    shared_format dense = shared_dense(type);
    contest state = {writer, reader, dense.bytes * 9 / 8 + 512, dense, INT_MAX};
    for (int inner = type->rank - 1; inner >= 0; inner--) {
        try_paddings(&state, type, inner, 0);
    }
    // Padding cannot help lanes that lie far apart within one row.
    for (int inner = type->rank - 1; inner >= 0; inner--) {
        for (int bytes = MOST_SKEW_BYTES; bytes >= BANKS * BANK_BYTES; bytes /= 2) {
            if (bytes < type->shape[inner] * dense.element_bytes) {
                try_paddings(&state, type, inner, bytes);
            }
        }
    }
    return state.best;
}
