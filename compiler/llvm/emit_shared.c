// Reads and writes a register layout in shared memory: by ldmatrix and stmatrix where the lanes lie
// as those need, else by the widest vectors that the format allows.
#include "compiler/llvm/emit.h"

#include <string.h>

static bool lanes_are(const layout *in, int first_lane, int count, int axis, int first_bit)
{
    for (int i = 0; i < count; i++) {
        if (layout_thread_bit(in, axis, first_bit + i) != first_lane + i) {
            return false;
        }
    }
    return true;
}

// Takes the lowest register bit of an axis, above `skipped` of them, if all registers pair up by
// it.
static void take_extra(matrix_move *move, const layout *in, int axis, int *skipped)
{
    if (move->extra_count == 2 || in->registers_along[axis] % (2 << *skipped)) {
        return;
    }
    int bit = -1;
    for (int found = 0; found <= *skipped;) {
        bit++;
        found += !(in->thread_mask[axis] >> bit & 1);
    }
    move->extra[move->extra_count++] = (tile_bit){axis, bit};
    (*skipped)++;
}

static bool find_matrix_move(const shared_format *format, const layout *in, matrix_move *move)
{
    int bytes = format->element_bytes;
    int word_axis = in->threads[0].axis;
    if (bytes > 4 || word_axis == COPY_AXIS || layout_run(in, word_axis) != 4 / bytes ||
        !lanes_are(in, 0, 2, word_axis, log2_ceil(4 / bytes))) {
        return false;
    }
    *move = (matrix_move){.word_axis = word_axis, .word_elements = 4 / bytes};
    int other_axis = in->threads[2].axis;
    int row_axis = word_axis;
    if (format->stride[word_axis] != bytes) {
        if (bytes != 2 || other_axis == COPY_AXIS || !lanes_are(in, 2, 3, other_axis, 0)) {
            return false;
        }
        move->transposed = true;
        row_axis = other_axis;
    }
    if (format->stride[row_axis] != bytes || !shared_is_aligned(format, row_axis, 16)) {
        return false;
    }
    int skipped[TILE_MAX_RANK] = {0};
    skipped[word_axis] = log2_ceil(move->word_elements);
    // In this order the words arrive as mma.sync takes them, and need no moves.
    bool other_first = other_axis != COPY_AXIS && other_axis < word_axis;
    for (int i = 0; i < 4; i++) {
        int axis = other_axis == COPY_AXIS || i % 2 == other_first ? word_axis : other_axis;
        take_extra(move, in, axis, &skipped[axis]);
    }
    return true;
}

static bool can_move_matrices(const emitter *e, const shared_site *site, shared_use use)
{
    const layout *in = site->where.layout;
    const int *limits = use == SHARED_READ ? site->format->filled : site->format->shape;
    coordinates last = layout_register_part(in, in->register_count - 1);
    for (int axis = 0; axis < in->rank; axis++) {
        if (last.at[axis] + in->reach[axis] >= limits[axis]) {
            return false;
        }
    }
    bool can_store = e->plan->options->target->has_stmatrix && e->plan->entry.cluster == 1 &&
                     !(in->copy_mask & (WARP_SIZE - 1));
    return site->type != TILE_BOOL && (use == SHARED_READ || (use == SHARED_WRITE && can_store));
}

// In a matrix instruction each lane gives the address of one row, of one of the matrices.
static void give_rows_to_lanes(tile_bit *threads, const matrix_move *move)
{
    for (int i = 0; i < 3; i++) {
        threads[i] = move->transposed ? (tile_bit){move->word_axis, i} : threads[i + 2];
    }
    for (int i = 0; i < 2; i++) {
        threads[3 + i] = i < move->extra_count ? move->extra[i] : (tile_bit){COPY_AXIS, 0};
    }
}

static void map_bits(emitter *e, const shared_format *format, LLVMValueRef value,
                     const tile_bit *bits, int count, LLVMValueRef *added, LLVMValueRef *xored)
{
    int adds[MAX_THREAD_BITS] = {0};
    int xors[MAX_THREAD_BITS] = {0};
    for (int i = 0; i < count; i++) {
        if (bits[i].axis != COPY_AXIS) {
            coordinates unit = {0};
            unit.at[bits[i].axis] = 1 << bits[i].bit;
            shared_offset offset = shared_offset_of(format, &unit);
            adds[i] = offset.added;
            xors[i] = offset.xored;
        }
    }
    *added = emit_add(e, *added, emit_bit_map(e, value, adds, count, LLVMAdd));
    *xored = emit_xor(e, *xored, emit_bit_map(e, value, xors, count, LLVMXor));
}

shared_site emit_shared_site(emitter *e, LLVMValueRef base, const shared_format *format,
                             tile_dtype type, const thread_site *where, shared_use use)
{
    const layout *in = where->layout;
    shared_site site = {.format = format, .type = type, .where = *where};
    site.vector = shared_vector(format, in, &site.vector_axis);
    site.by_matrices = !e->window && can_move_matrices(e, &site, use) &&
                       find_matrix_move(format, in, &site.matrices);
    site.registers = ARENA_NEW(e->memory, LLVMValueRef, in->register_count);
    tile_bit threads[MAX_THREAD_BITS];
    memcpy(threads, in->threads, sizeof threads);
    if (site.by_matrices) {
        give_rows_to_lanes(threads, &site.matrices);
    }
    site.added = base;
    site.xored = emit_i32(e, 0);
    map_bits(e, format, where->thread, threads, in->space.bits, &site.added, &site.xored);
    return site;
}

address emit_shared_address(emitter *e, const shared_site *site, const coordinates *part)
{
    shared_offset offset = shared_offset_of(site->format, part);
    LLVMValueRef xored = emit_xor(e, site->xored, emit_i32(e, offset.xored));
    return (address){emit_add(e, site->added, xored), site->format->start + offset.added};
}

LLVMValueRef emit_shared_address_at(emitter *e, LLVMValueRef base, const shared_format *format,
                                    const LLVMValueRef *at)
{
    LLVMValueRef added = emit_plus(e, base, format->start);
    LLVMValueRef xored = emit_i32(e, 0);
    for (int axis = 0; axis < format->rank; axis++) {
        tile_bit bits[MAX_THREAD_BITS];
        int count = log2_ceil(format->filled[axis]);
        for (int i = 0; i < count; i++) {
            bits[i] = (tile_bit){axis, i};
        }
        map_bits(e, format, at[axis], bits, count, &added, &xored);
    }
    return emit_add(e, added, xored);
}

LLVMValueRef emit_in_window(emitter *e, LLVMValueRef guard, address at)
{
    if (!e->window) {
        return guard;
    }
    LLVMValueRef within =
        emit_sub(e, emit_plus(e, at.base, at.offset), emit_buffer_address(e, e->window));
    return emit_and(e, guard, emit_compare(e, LLVMIntULT, within, e->window->bytes));
}

// The registers that one instruction moves together with the one at `part`, which becomes the
// part of the first of them.
static int find_group(const shared_site *site, coordinates *part, int *registers)
{
    const matrix_move *move = &site->matrices;
    int axis = site->by_matrices ? move->word_axis : site->vector_axis;
    int run = site->by_matrices ? move->word_elements : site->vector;
    int extra_count = site->by_matrices ? move->extra_count : 0;
    part->at[axis] &= -run;
    for (int i = 0; i < extra_count; i++) {
        part->at[move->extra[i].axis] &= ~(1 << move->extra[i].bit);
    }
    int count = run << extra_count;
    for (int index = 0; index < count; index++) {
        coordinates member = *part;
        member.at[axis] += index % run;
        for (int i = 0; i < extra_count; i++) {
            member.at[move->extra[i].axis] += (index / run >> i & 1) << move->extra[i].bit;
        }
        registers[index] = layout_find_register(site->where.layout, &member);
    }
    return count;
}

LLVMValueRef emit_shared_read(emitter *e, const shared_site *site, const coordinates *part)
{
    int wanted = layout_find_register(site->where.layout, part);
    if (site->registers[wanted]) {
        return site->registers[wanted];
    }
    coordinates first = *part;
    int registers[MOST_VECTOR];
    int count = find_group(site, &first, registers);
    address at = emit_shared_address(e, site, &first);
    LLVMValueRef elements[MOST_VECTOR];
    if (site->by_matrices) {
        words packed = {.count = 1 << site->matrices.extra_count};
        emit_ptx_to(e, (ptx_results){packed.values, packed.count, e->i32},
                    "ldmatrix.sync.aligned.m8n8.x%d%s.shared.b16 %O, [%v+%d];", packed.count,
                    site->matrices.transposed ? ".trans" : "", at.base, (int)at.offset);
        emit_unpack(e, site->type, &packed, elements, count);
    } else {
        for (int i = 0; i < count; i++) {
            elements[i] =
                site->earlier ? site->earlier[registers[i]] : llvm_constant(e->unit, site->type, 0);
        }
        LLVMValueRef guard = emit_is_within(e, &site->where, &first, site->format->filled);
        emit_read(e, "ld.shared", emit_in_window(e, guard, at), at, site->type, elements, count);
    }
    for (int i = 0; i < count; i++) {
        site->registers[registers[i]] = elements[i];
    }
    return site->registers[wanted];
}

void emit_shared_write(emitter *e, const shared_site *site, const LLVMValueRef *registers)
{
    const layout *in = site->where.layout;
    LLVMValueRef copy = emit_masked(e, site->where.thread, (int)in->copy_mask);
    LLVMValueRef is_owner = emit_compare(e, LLVMIntEQ, copy, 0);
    for (int index = 0; index < in->register_count; index++) {
        coordinates first = layout_register_part(in, index);
        int group[MOST_VECTOR];
        int count = find_group(site, &first, group);
        if (group[0] != index) {
            continue;
        }
        LLVMValueRef elements[MOST_VECTOR];
        for (int i = 0; i < count; i++) {
            elements[i] = registers[group[i]];
        }
        address at = emit_shared_address(e, site, &first);
        if (site->by_matrices) {
            words packed = emit_pack(e, site->type, elements, count);
            emit_ptx(e, "%gstmatrix.sync.aligned.m8n8.x%d%s.shared.b16 [%v+%d], %l;", is_owner,
                     packed.count, site->matrices.transposed ? ".trans" : "", at.base,
                     (int)at.offset, packed.values, packed.count);
        } else {
            LLVMValueRef within = emit_is_within(e, &site->where, &first, site->format->shape);
            emit_write_shared(e, emit_in_window(e, emit_and(e, is_owner, within), at), at,
                              site->type, elements, count);
        }
    }
}
