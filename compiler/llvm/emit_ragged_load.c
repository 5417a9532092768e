// A ragged load starts its chunks at once, and is finished when its result is needed. That takes
// branches, across which ptxas moves no later load up.
#include "compiler/llvm/emit_ragged.h"

#include <string.h>

// Vectors of each thread. With fewer, what every warp would spend on the edge is too much.
#define FEWEST_UNBRANCHED 4

static void fill_with_pad(emitter *e, const ragged_access *job, LLVMValueRef *elements)
{
    for (int i = 0; i < job->width; i++) {
        elements[i] = emit_scalar_of(e, ir_access_data(job->site.inst, 0));
    }
}

// Narrows a row's bounds by what the two chunks under a vector overhang it, and by `more` elements,
// unless the bytes beside the row are the array's too.
static row_bounds readable(emitter *e, const ragged_access *job, const ragged_vector *vector,
                           int more)
{
    row_bounds row = vector->row;
    int after = job->unknown ? job->width : 0;
    LLVMValueRef skew = emit_masked(e, job->skews[vector->group], job->unknown);
    LLVMValueRef before =
        LLVMBuildLShr(e->builder, skew, emit_i32(e, log2_ceil(job->element_bytes)), "");
    LLVMValueRef none = emit_i32(e, 0);
    LLVMValueRef later = emit_select(e, job->rows_abut, none, emit_plus(e, before, more));
    LLVMValueRef sooner = emit_select(e, job->rows_abut, none, emit_plus(e, before, -after - more));
    row.begin = emit_add(e, row.begin, later);
    row.end = emit_add(e, row.end, sooner);
    row.most_begin += (after ? after - 1 : 0) + more;
    row.least_end -= after + more;
    return row;
}

static void read_words(emitter *e, const ragged_access *job, LLVMValueRef guard, address at,
                       LLVMValueRef *to, int count)
{
    // Padding is the same when shifted.
    LLVMValueRef pad[MOST_VECTOR];
    fill_with_pad(e, job, pad);
    ragged_pack(e, job, pad, to);
    emit_read(e, emit_load_opcode(e, job->site.inst), guard, at, TILE_U32, to, count);
}

// The bytes of the part that is read beside a chunk.
static int side_bytes(const ragged_access *job)
{
    return job->chunk_words > 1 ? job->chunk_bytes / 2 : job->chunk_bytes;
}

// Reads the chunk that has most of the vector, and the half of another that has the rest.
static void start_chunks(emitter *e, const ragged_access *job, ragged_vector *vector)
{
    // A vector that has some element within bounds that are so much narrower has all within these.
    LLVMValueRef is_wide =
        ragged_moves_some(e, job, vector, readable(e, job, vector, job->width - 1));
    LLVMValueRef skew = emit_masked(e, job->skews[vector->group], job->unknown);
    LLVMValueRef late = emit_masked(e, skew, side_bytes(job));
    LLVMValueRef to_chunk = emit_sub(e, emit_times(e, late, 2), skew);
    LLVMValueRef to_side =
        emit_sub(e, emit_plus(e, emit_times(e, late, -1), job->chunk_bytes), skew);
    address at = vector->at;
    at.base = emit_add(e, vector->at.base, LLVMBuildSExt(e->builder, to_chunk, e->i64, ""));
    read_words(e, job, is_wide, at, vector->words, job->chunk_words);
    if (job->unknown) {
        at.base = emit_add(e, vector->at.base, LLVMBuildSExt(e->builder, to_side, e->i64, ""));
        read_words(e, job, is_wide, at, vector->words + job->chunk_words, side_bytes(job) / 4);
    }
}

static void shift_chunks(emitter *e, const ragged_access *job, const ragged_vector *vector,
                         byte_skew skew, LLVMValueRef *result)
{
    int side = side_bytes(job);
    int count = job->chunk_words + side / 4;
    LLVMValueRef is_late = emit_skew_has(e, skew, side);
    LLVMValueRef ordered[2 * MOST_WORDS];
    memcpy(ordered, vector->words, sizeof ordered);
    for (int i = 0; i < count; i++) {
        ordered[i] =
            emit_select(e, is_late, vector->words[(i + job->chunk_words) % count], ordered[i]);
    }
    emit_window(e, ordered, emit_skew_within(skew, side - 1), result, job->chunk_words);
}

static LLVMValueRef is_done(emitter *e, const ragged_access *job, const ragged_vector *vector)
{
    return ragged_moves(e, job, vector, readable(e, job, vector, 0), 0, job->width);
}

// Pads what the chunks should not have given, or loads what they could not give.
static void mend_words(emitter *e, const ragged_access *job, const ragged_vector *vector,
                       row_bounds row, LLVMValueRef is_edge, LLVMValueRef *mended)
{
    LLVMValueRef pad = emit_scalar_of(e, ir_access_data(job->site.inst, 0));
    LLVMValueRef is_narrow = emit_and(e, is_edge, emit_not(e, job->rows_abut));
    LLVMValueRef elements[MOST_VECTOR];
    ragged_unpack(e, job, vector->words, elements);
    for (int i = 0; i < ragged_length(job, vector); i++) {
        LLVMValueRef moves = ragged_moves(e, job, vector, row, i, i + 1);
        elements[i] = emit_select(e, moves, elements[i], pad);
        emit_read(e, emit_load_opcode(e, job->site.inst), emit_and(e, moves, is_narrow),
                  ragged_element(job, vector, i), job->type, &elements[i], 1);
    }
    ragged_pack(e, job, elements, mended);
}

// With nothing to shift and one edge, predicates do. ptxas can then start each chunk when it has
// the registers, as it does for any other load.
static bool needs_branches(emitter *e, const ragged_access *job)
{
    int edges = 0;
    for (int i = 0; i < job->count; i++) {
        edges += is_done(e, job, &job->vectors[i]) != job->vectors[i].row.guard;
    }
    return job->unknown || edges > 1 || job->count < FEWEST_UNBRANCHED;
}

static void mend_edge(emitter *e, const ragged_access *job, ragged_vector *vector, bool branches)
{
    LLVMValueRef done = is_done(e, job, vector);
    if (done == vector->row.guard) {
        return;
    }
    LLVMValueRef mended[MOST_WORDS];
    if (branches) {
        row_bounds row;
        branch edge = ragged_if_edge(e, job, vector, done, &row);
        mend_words(e, job, vector, row, emit_true(e), mended);
        emit_end_if(e, &edge, mended, vector->words, job->chunk_words);
    } else {
        mend_words(e, job, vector, vector->row, emit_not(e, done), mended);
    }
    memcpy(vector->words, mended, sizeof *mended * (size_t)job->chunk_words);
}

static void finish(emitter *e, const ragged_access *job)
{
    llvm_set_line(e->unit, job->site.inst->span);
    ragged_shift_all(e, job, shift_chunks);
    bool branches = needs_branches(e, job);
    LLVMValueRef *registers = emit_define(e, job->site.inst->results[0]);
    for (ragged_vector *vector = job->vectors; vector < job->vectors + job->count; vector++) {
        mend_edge(e, job, vector, branches);
        LLVMValueRef elements[MOST_VECTOR];
        ragged_unpack(e, job, vector->words, elements);
        for (int i = 0; i < ragged_length(job, vector); i++) {
            registers[vector->held->registers[i]] = elements[i];
        }
    }
}

static bool uses(const ir_inst *inst, const ir_value *value)
{
    for (int i = 0; i < inst->operand_count; i++) {
        if (inst->operands[i] == value) {
            return true;
        }
    }
    for (int i = 0; i < 2 && inst->regions[i]; i++) {
        IR_FOR_EACH (inner, inst->regions[i]) {
            if (uses(inner, value)) {
                return true;
            }
        }
    }
    return false;
}

// The chunks are not kept through a loop, and the edges are read before anything can write them.
static const ir_inst *find_due(const emitter *e, const ir_inst *load)
{
    bool may_wait = gpu_may_read_late(e->plan, load);
    const ir_inst *inst = load->next;
    while (inst->next && !ir_is_loop(inst) && !uses(inst, load->results[0]) &&
           (may_wait || !(inst->regions[0] || ir_has_flag(inst, OP_EFFECT)))) {
        inst = inst->next;
    }
    return inst;
}

void emit_ragged_load(emitter *e, const ir_inst *inst)
{
    ragged_access *job = ragged_new(e, inst, emit_layout_of(e, inst->results[0]));
    job->rows_abut = emit_rows_abut(e, &job->site);
    for (int i = 0; i < job->count; i++) {
        start_chunks(e, job, &job->vectors[i]);
    }
    job->due = find_due(e, inst);
    ragged_access **end = &e->unfinished;
    while (*end) {
        end = &(*end)->next;
    }
    *end = job;
}

// Whether only elementwise work comes first, which takes fewer registers if no branch cuts it.
static bool is_due_soon(const ragged_access *job, const ir_inst *next)
{
    while (next != job->due && (ir_has_flag(next, OP_ELEMENTWISE) || ir_is_shaping(next))) {
        next = next->next;
    }
    return next == job->due;
}

void emit_finish_loads(emitter *e, const ir_inst *next)
{
    const ragged_access *due = e->unfinished;
    while (due && due->due != next) {
        due = due->next;
    }
    for (ragged_access **link = &e->unfinished; due && *link;) {
        if (is_due_soon(*link, next)) {
            finish(e, *link);
            *link = (*link)->next;
        } else {
            link = &(*link)->next;
        }
    }
}
