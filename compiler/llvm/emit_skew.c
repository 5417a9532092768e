// Brings rows that may start anywhere into shared memory, with no register waiting for them.
//
// cp.async moves only aligned chunks. So each row arrives from the boundary before its start, which
// is its skew away, and takes one chunk more than it has room for. That chunk and the skew go after
// the tile. The threads that wait for the tile then shift each row into its place:
//
//     arrives as   . a b c | d e f g    extra: h . . .    skew: 1
//     becomes      a b c d | e f g h
//
// A dot of the tile before is still running meanwhile.
#include "compiler/llvm/emit.h"

// The chunks that a thread reads before it writes any.
#define BATCH 4
// Lanes that go down eight rows meet in no bank, which leaves a warp this many parts of a row.
#define MOST_SEGMENTS 4

static LLVMValueRef extra_place(emitter *e, const shared_format *format, LLVMValueRef buffer,
                                LLVMValueRef row)
{
    return emit_add(e, emit_plus(e, buffer, format->bytes), emit_times(e, row, CHUNK_BYTES));
}

static address skew_place(emitter *e, const shared_format *format, LLVMValueRef buffer,
                          LLVMValueRef row)
{
    return (address){emit_add(e, buffer, emit_times(e, row, 4)),
                     format->bytes + format->filled[format->outer] * CHUNK_BYTES};
}

// Of the chunk with these coordinates, which may be a row's extra one.
static LLVMValueRef chunk_place(emitter *e, const shared_format *format, LLVMValueRef buffer,
                                const LLVMValueRef *at)
{
    LLVMValueRef extra = extra_place(e, format, buffer, at[format->outer]);
    LLVMValueRef within = emit_shared_address_at(e, buffer, format, at);
    return emit_select(e,
                       emit_compare(e, LLVMIntEQ, at[format->inner], format->filled[format->inner]),
                       extra, within);
}

// A row as the chunks that a thread copies. Its bounds are in bytes, from the first of them.
typedef struct {
    LLVMValueRef start, skew;
    LLVMValueRef guard, begin, end; // `begin` is NULL if no chunk can start before it
} chunked_row;

static chunked_row find_chunks(emitter *e, const array_site *site, const shared_format *format,
                               coordinates part)
{
    int bytes = format->element_bytes;
    int width = CHUNK_BYTES / bytes;
    row_bounds bounds = emit_row_bounds(e, site, part);
    // Rows that are `width` apart have the same skew, and so share all the work but one addition.
    int beyond = part.at[format->outer] / width * width;
    part.at[format->outer] -= beyond;
    part.at[format->inner] = 0;
    address first = emit_array_address(e, site, &part);
    LLVMValueRef start = emit_plus(e, first.base, first.offset);
    chunked_row row = {.start = emit_masked(e, start, -CHUNK_BYTES), .guard = bounds.guard};
    if (site->tile_strides[format->outer]) {
        row.start =
            emit_add(e, row.start, emit_times(e, site->tile_strides[format->outer], beyond));
    }
    row.skew = emit_masked(e, LLVMBuildTrunc(e->builder, start, e->i32, ""), CHUNK_BYTES - 1);

    // What lies past the tile must be zeros too, since a dot may read it.
    LLVMValueRef end =
        emit_sub(e, emit_i32(e, format->shape[format->inner]), site->where.at[format->inner]);
    end =
        emit_select(e, LLVMBuildICmp(e->builder, LLVMIntSLT, bounds.end, end, ""), bounds.end, end);
    row.end = emit_add(e, emit_times(e, end, bytes), row.skew);
    if (bounds.most_begin > -width) {
        row.begin = emit_add(e, emit_times(e, bounds.begin, bytes), row.skew);
    }
    return row;
}

// Whether a bound lies within the chunk at `offset`, and not at either of its ends.
static LLVMValueRef cuts(emitter *e, LLVMValueRef bound, int offset)
{
    return emit_compare(e, LLVMIntULT, emit_plus(e, bound, -offset - 1), CHUNK_BYTES - 1);
}

// `limit` is the bytes to read, or whether to read none. The rest are written as zeros.
static void copy_chunk(emitter *e, LLVMValueRef guard, address to, address from, LLVMValueRef limit)
{
    emit_ptx(e, "%gcp.async.cg.shared.global [%v+%d], [%v+%d], %d, %v;", guard, to.base,
             (int)to.offset, from.base, (int)from.offset, CHUNK_BYTES, limit);
}

// A chunk that a bound cuts takes many more instructions, so it is left to `copy_row_ends`.
static void copy_uncut_chunk(emitter *e, const chunked_row *row, int offset, LLVMValueRef guard,
                             address to)
{
    LLVMValueRef is_inside = emit_compare(e, LLVMIntSGT, row->end, offset);
    guard = emit_and(e, guard, emit_not(e, cuts(e, row->end, offset)));
    if (row->begin) {
        is_inside = emit_and(e, is_inside, emit_compare(e, LLVMIntSLE, row->begin, offset));
        guard = emit_and(e, guard, emit_not(e, cuts(e, row->begin, offset)));
    }
    copy_chunk(e, guard, to, (address){row->start, offset},
               emit_not(e, emit_and(e, is_inside, row->guard)));
}

// The chunk that a bound cuts, if the row has it.
typedef struct {
    LLVMValueRef exists, offset;
    address from, to;
} cut_chunk;

static cut_chunk find_cut(emitter *e, const shared_format *format, const chunked_row *row,
                          LLVMValueRef bound, LLVMValueRef number, LLVMValueRef buffer)
{
    int row_bytes = format->filled[format->inner] * format->element_bytes;
    cut_chunk cut = {.offset = emit_masked(e, bound, -CHUNK_BYTES)};
    cut.exists = emit_compare(e, LLVMIntULE, cut.offset, row_bytes);
    cut.exists =
        emit_and(e, cut.exists, LLVMBuildICmp(e->builder, LLVMIntNE, cut.offset, bound, ""));
    cut.from.base = emit_add(e, row->start, emit_widen(e, cut.offset));
    LLVMValueRef at[2];
    at[format->outer] = number;
    at[format->inner] =
        LLVMBuildUDiv(e->builder, cut.offset, emit_i32(e, format->element_bytes), "");
    cut.to.base = chunk_place(e, format, buffer, at);
    return cut;
}

// cp.async can stop within a chunk, but not start within one, so this goes element by element.
static void copy_from_within(emitter *e, const ir_inst *inst, const chunked_row *row,
                             const cut_chunk *cut)
{
    int bytes = dtype_bytes(ir_access_type(inst)->element);
    tile_dtype type = bytes == 1 ? TILE_U8 : TILE_U16;
    LLVMValueRef first = emit_sub(e, row->begin, cut->offset);
    LLVMValueRef end =
        emit_select(e, row->guard, emit_sub(e, row->end, cut->offset), emit_i32(e, 0));
    LLVMValueRef elements[MOST_VECTOR] = {llvm_constant(e->unit, type, 0)};
    for (int at = bytes; at < CHUNK_BYTES; at += bytes) {
        LLVMValueRef has = emit_compare(e, LLVMIntSLE, first, at);
        has = emit_and(e, has, emit_compare(e, LLVMIntSGT, end, at));
        elements[at / bytes] = elements[0];
        emit_read(e, emit_load_opcode(e, inst), has, (address){cut->from.base, at}, type,
                  &elements[at / bytes], 1);
    }
    emit_write(e, "st.shared", emit_true(e), cut->to, type, elements, CHUNK_BYTES / bytes);
}

static void copy_cut_chunks(emitter *e, const ir_inst *inst, const chunked_row *row,
                            LLVMValueRef guard, LLVMValueRef number, LLVMValueRef buffer)
{
    const shared_format *format = inst->results[0]->place->format;
    cut_chunk last = find_cut(e, format, row, row->end, number, buffer);
    LLVMValueRef reads = row->guard;
    if (row->begin) {
        LLVMValueRef before = emit_sub(e, row->begin, last.offset);
        last.exists = emit_and(e, last.exists, emit_not(e, cuts(e, before, 0)));
        reads = emit_and(e, reads, emit_compare(e, LLVMIntSLE, before, 0));
    }
    LLVMValueRef size = emit_select(e, reads, emit_sub(e, row->end, last.offset), emit_i32(e, 0));
    copy_chunk(e, emit_and(e, guard, last.exists), last.to, last.from, size);
    if (row->begin) {
        cut_chunk first = find_cut(e, format, row, row->begin, number, buffer);
        branch begins = emit_if(e, emit_and(e, guard, first.exists));
        copy_from_within(e, inst, row, &first);
        emit_end_if(e, &begins, NULL, NULL, 0);
    }
}

// What is needed once for each row, with a row for each thread.
static void copy_row_ends(emitter *e, const ir_inst *inst, LLVMValueRef buffer)
{
    const shared_format *format = inst->results[0]->place->format;
    ir_type column = {TILE_U8, 2, {1, 1}};
    column.shape[format->outer] = format->filled[format->outer];
    const layout *rows = layout_coalesced(e->memory, &column, e->scalar_layout->space,
                                          (layout_wishes){format->outer, 1, 0});
    array_site site =
        emit_array_site(e, inst, layout_resized(e->memory, rows, format->filled), e->thread);
    for (int i = 0; i < rows->register_count; i++) {
        coordinates part = layout_register_part(rows, i);
        LLVMValueRef number = emit_plus(e, site.where.at[format->outer], part.at[format->outer]);
        LLVMValueRef guard = emit_is_first(e, rows->copy_mask);
        guard = emit_and(e, guard, emit_is_within(e, &site.where, &part, format->filled));
        chunked_row row = find_chunks(e, &site, format, part);
        emit_write(e, "st.shared", guard, skew_place(e, format, buffer, number), TILE_U32,
                   &row.skew, 1);
        copy_uncut_chunk(e, &row, format->filled[format->inner] * format->element_bytes, guard,
                         (address){extra_place(e, format, buffer, number), 0});
        copy_cut_chunks(e, inst, &row, guard, number, buffer);
    }
}

void emit_skewed_fill(emitter *e, const ir_inst *inst, LLVMValueRef buffer)
{
    const ir_value *tile = inst->results[0];
    const shared_format *format = tile->place->format;
    const layout *in = inst->note->access->layout;
    llvm_require_ptx(e->unit, 75);
    array_site source = emit_array_site(e, inst, in, e->thread);
    shared_site target =
        emit_shared_site(e, buffer, format, tile->type.element, &source.where, SHARED_COPY);
    vector_list list = emit_cut_vectors(e, &source, CHUNK_BYTES / format->element_bytes);
    for (int i = 0; i < list.count; i++) {
        coordinates part = list.items[i].part;
        LLVMValueRef guard = emit_is_first(e, in->copy_mask);
        guard = emit_and(e, guard, emit_is_within(e, &source.where, &part, in->shape));
        chunked_row row = find_chunks(e, &source, format, part);
        copy_uncut_chunk(e, &row, part.at[format->inner] * format->element_bytes, guard,
                         emit_shared_address(e, &target, &part));
    }
    copy_row_ends(e, inst, buffer);
}

// Each thread takes a segment of `length` elements of a row, and a row stays within one warp.
static const layout *segment_layout(emitter *e, const shared_format *format, int *length)
{
    thread_space space = e->scalar_layout->space;
    int bits = thread_space_full_bits(space);
    int extent = format->filled[format->inner];
    int segments = 1;
    *length = 1 << log2_ceil(extent);
    while (segments < MOST_SEGMENTS && format->filled[format->outer] * segments < 1 << bits &&
           *length * format->element_bytes > CHUNK_BYTES && extent % (*length / 2) == 0) {
        segments *= 2;
        *length /= 2;
    }
    layout draft = layout_begin(2, format->filled, space);
    int first_lane = LANE_BITS - log2_ceil(segments);
    for (int i = 0, row_bit = 0; i < bits; i++) {
        draft.threads[i] = i >= first_lane && i < LANE_BITS
                               ? (tile_bit){format->inner, log2_ceil(*length) + i - first_lane}
                               : (tile_bit){format->outer, row_bit++};
    }
    *length = *length < extent ? *length : extent;
    return layout_finish(e->memory, &draft);
}

static void read_words(emitter *e, LLVMValueRef guard, address at, LLVMValueRef *to, int count)
{
    for (int k = 0; k < count; k++) {
        to[k] = emit_i32(e, 0);
    }
    emit_read(e, "ld.shared", guard, at, TILE_U32, to, count);
}

static void unskew_segment(emitter *e, const shared_site *site, LLVMValueRef buffer,
                           coordinates part, int length)
{
    const shared_format *format = site->format;
    int width = CHUNK_BYTES / format->element_bytes;
    int count = length / width;
    LLVMValueRef guard = emit_is_first(e, site->where.layout->copy_mask);
    guard = emit_and(e, guard, emit_is_within(e, &site->where, &part, format->filled));
    byte_skew skew = {.unknown = CHUNK_BYTES - format->element_bytes};
    LLVMValueRef after[2];
    after[format->outer] = emit_plus(e, site->where.at[format->outer], part.at[format->outer]);
    after[format->inner] = emit_plus(e, site->where.at[format->inner], length);
    read_words(e, guard, skew_place(e, format, buffer, after[format->outer]), &skew.value, 1);
    LLVMValueRef *chunks = ARENA_NEW(e->memory, LLVMValueRef, (count + 1) * MOST_WORDS);
    read_words(e, guard, (address){chunk_place(e, format, buffer, after), 0},
               &chunks[count * MOST_WORDS], MOST_WORDS);
    for (int i = 0, unread = 0; i < count; i++) {
        for (; i % BATCH == 0 && unread < count && unread <= i + BATCH; unread++) {
            part.at[format->inner] = unread * width;
            read_words(e, guard, emit_shared_address(e, site, &part), &chunks[unread * MOST_WORDS],
                       MOST_WORDS);
        }
        if (i == 0) {
            emit_warp_barrier(e); // the lane before has read this lane's first chunk
        }
        LLVMValueRef shifted[MOST_WORDS];
        emit_window(e, &chunks[i * MOST_WORDS], skew, shifted, MOST_WORDS);
        part.at[format->inner] = i * width;
        emit_write(e, "st.shared", guard, emit_shared_address(e, site, &part), TILE_U32, shifted,
                   MOST_WORDS);
    }
}

void emit_unskew(emitter *e, const ir_value *buffer)
{
    const shared_format *format = buffer->place->format;
    int length = 0;
    const layout *in = segment_layout(e, format, &length);
    thread_site where = emit_thread_site(e, in, e->thread);
    LLVMValueRef base = emit_scalar_of(e, buffer);
    shared_site site = emit_shared_site(e, base, format, buffer->type.element, &where, SHARED_COPY);
    coordinates part = {0};
    for (; part.at[format->outer] < format->filled[format->outer];
         part.at[format->outer] += in->reach[format->outer] + 1) {
        unskew_segment(e, &site, base, part, length);
    }
}
