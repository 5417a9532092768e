// wgmma. Each warp computes its 16 rows when it issues the instruction. That cannot be told from a
// late completion, because its registers and shared memory stay the wgmma's until the wait, and any
// use of them before then is a fault.
#include "tests/sim/matrix.h"
#include "tests/sim/tensor_map.h"

enum {
    WARPGROUP = 4,
    CHUNK = 16,
    DEPTH_BYTES = 32
};

typedef struct {
    uint32_t start, leading, stride, swizzle;
    bool is_transposed; // M or N runs along a row, rather than K
    ptx_type type;
} descriptor;

static descriptor read_descriptor(warp *w, const instruction *in, int index, bool is_transposed)
{
    static const uint32_t swizzles[] = {0, 128, 64, 32};
    const uint64_t *values = source(w, in, index);
    uint64_t bits = values[0];
    for (int lane = 1; lane < LANES; lane++) {
        if (values[lane] != bits) {
            fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the lanes' descriptors differ");
        }
    }
    if (bits >> 49 & 7) {
        fault_illegal(w, "a descriptor with a base offset is not simulated");
    }
    return (descriptor){(bits & 0x3fff) << 4,
                        (bits >> 16 & 0x3fff) << 4,
                        (bits >> 32 & 0x3fff) << 4,
                        swizzles[bits >> 62],
                        is_transposed,
                        in->form->type[index]};
}

// The offset of 16 bytes: those from `byte` in row `row`, which is an M or N unless transposed.
static uint32_t chunk_offset(const descriptor *d, uint32_t row, uint32_t byte)
{
    uint32_t width = d->swizzle;
    if (!d->is_transposed) {
        return row / 8 * d->stride +
               (width ? row % 8 * width + byte : row % 8 * CHUNK + byte / CHUNK * d->leading);
    }
    if (width) {
        return byte / width * d->leading + byte % width + row / 8 * d->stride + row % 8 * width;
    }
    return byte / CHUNK * d->stride + row / 8 * d->leading + row % 8 * CHUNK;
}

// Decodes one chunk into every `step`-th element of `to`.
static void read_chunk(warp *w, const descriptor *d, uint32_t offset, double *to, size_t step)
{
    uint32_t address = swizzled(d->start + offset, d->swizzle) & 0x3ffff;
    address |= (uint32_t)w->block->rank << RANK_SHIFT;
    place at = place_at(w, 0, SPACE_SHARED, address, CHUNK, CHUNK);
    touch how = touch_by(w, 0, TOUCH_ASYNC_PROXY | TOUCH_COLLECTIVE);
    how.agent = (uint16_t)(w->block->warpgroup_agent + w->index / WARPGROUP);
    how.time = w->wgmma_committed + 1;
    race_read(w, &at, CHUNK, &how);
    uint64_t words[2];
    memcpy(words, at.bytes, CHUNK);
    for (int bit = 0; bit < 8 * CHUNK; bit += types[d->type].bits, to += step) {
        *to = element_value(d->type, words[bit / 64] >> (bit % 64));
    }
}

// Reads `count` rows of A or columns of B, from `first` on.
static void read_operand(warp *w, const descriptor *d, uint32_t first, uint32_t count, double *to,
                         size_t outer_step, size_t depth_step)
{
    uint32_t width = type_bytes(d->type);
    uint32_t packed = CHUNK / width;
    for (uint32_t outer = 0; outer < count; outer += d->is_transposed ? packed : 1) {
        for (uint32_t k = 0; k < DEPTH_BYTES / width; k += d->is_transposed ? 1 : packed) {
            uint32_t offset = d->is_transposed ? chunk_offset(d, k, (first + outer) * width)
                                               : chunk_offset(d, first + outer, k * width);
            read_chunk(w, d, offset, to + outer * outer_step + k * depth_step,
                       d->is_transposed ? outer_step : depth_step);
        }
    }
}

static bool is_in_flight(const warp *w, const register_owner *owner)
{
    return owner->group > w->wgmma_retired;
}

static void claim_registers(warp *w, const operand *registers, bool is_accumulator)
{
    for (int i = 0; i < registers->count; i++) {
        if (registers->slots[i] < 0) {
            continue;
        }
        register_owner *owner = &w->own.owners[registers->slots[i]];
        if (is_accumulator && owner->written_after > w->wgmma_fences) {
            fault_illegal(w, "no wgmma.fence follows the write of its accumulator at line %d",
                          owner->line);
        }
        if (is_in_flight(w, owner) && owner->is_accumulator != is_accumulator) {
            fault_illegal(w, "the wgmma at line %d still owns a register", owner->line);
        }
        *owner = (register_owner){w->wgmma_committed + 1, 0, w->instruction->line, is_accumulator};
    }
}

static void check_form(warp *w, const instruction *in)
{
    const form *f = in->form;
    ptx_type a = f->type[1];
    bool has_shape = f->m == 64 && f->n >= 8 && f->n <= MAX_COLUMNS && f->n % 8 == 0 &&
                     f->k * (int)type_bytes(a) == DEPTH_BYTES &&
                     (type_is_float(a) || f->n <= 32 || f->n % 16 == 0);
    if (f->type_count != 3 || type_bytes(a) != type_bytes(f->type[2]) || !has_shape) {
        fault_illegal(w, "wgmma has no such shape for these types");
    }
    int transposes = type_bytes(a) == 2 ? 1 + (in->operands[1].count == 1) : 0;
    if (in->operand_count != (type_is_float(a) ? 6 : 4) + transposes) {
        fault_illegal(w, "wgmma has the wrong number of operands for these types");
    }
    if (w->index / WARPGROUP * WARPGROUP + WARPGROUP > w->launch->warps_per_block) {
        fault_illegal(w, "wgmma needs a whole warpgroup");
    }
    if (!w->wgmma_fences) {
        fault_illegal(w, "no wgmma.fence precedes the first wgmma");
    }
}

static void run_multiply(warp *w, const instruction *in)
{
    check_form(w, in);
    const form *f = in->form;
    bool may_transpose = type_bytes(f->type[1]) == 2;
    matrix_product product;
    product.rows = MAX_ROWS;
    product.columns = f->n;
    product.depth = f->k;
    claim_registers(w, &in->operands[0], true);
    if (in->operands[1].count > 1) {
        claim_registers(w, &in->operands[1], false);
        matrix_read_a(w, &product, &in->operands[1], f->type[1]);
    } else {
        descriptor a = read_descriptor(w, in, 1, may_transpose && uniform_value(w, in, 6));
        uint32_t first = (uint32_t)(w->index % WARPGROUP * MAX_ROWS);
        read_operand(w, &a, first, MAX_ROWS, (double *)product.a, MAX_DEPTH, 1);
    }
    bool b_is_transposed = may_transpose && uniform_value(w, in, in->operand_count - 1);
    descriptor b = read_descriptor(w, in, 2, b_is_transposed);
    read_operand(w, &b, 0, (uint32_t)f->n, (double *)product.b, 1, MAX_COLUMNS);
    bool negates = in->operand_count > 4 && uniform_value(w, in, 4) != uniform_value(w, in, 5);
    for (int i = 0; negates && i < MAX_ROWS * f->k; i++) {
        product.a[i / f->k][i % f->k] *= -1;
    }
    bool accumulates = predicate_lanes(w, in, 3) != 0;
    matrix_read_sum(w, &product, accumulates ? &in->operands[0] : NULL, f->type[0]);
    matrix_finish(w, &product, in);
}

static void run_fence(warp *w, const instruction *in)
{
    (void)in;
    w->wgmma_fences++;
}

static void run_commit(warp *w, const instruction *in)
{
    (void)in;
    w->wgmma_committed++;
    cluster_signal(w->cluster);
}

// A group is complete for the whole warpgroup at once, so all four warps must have committed it.
static void run_wait(warp *w, const instruction *in)
{
    uint32_t allowed = uniform_value(w, in, 0);
    if (w->wgmma_committed <= w->wgmma_retired + allowed) {
        return;
    }
    uint32_t group = w->wgmma_committed - allowed;
    int first = w->index / WARPGROUP * WARPGROUP;
    for (int i = first; i < first + WARPGROUP && i < w->launch->warps_per_block; i++) {
        if (w->block->warps[i].wgmma_committed < group) {
            warp_retry_later(w);
            return;
        }
    }
    w->wgmma_retired = group;
    if (w->launch->request.kernel->uses_wgmma) {
        clock_advance(&w->own.clock, w->block->warpgroup_agent + w->index / WARPGROUP, group);
    }
}

// LLVM copies registers round inline assembly and at loop edges, and ptxas removes those copies. So
// a copy of an accumulator is another name for it, and no use.
static bool renames(warp *w, const instruction *in)
{
    if (strcmp(in->form->op->name, "mov") != 0 || in->operands[0].count != 1 ||
        in->operands[1].count != 1) {
        return false;
    }
    int from = in->operands[1].slots[0];
    register_owner *to = &w->own.owners[in->operands[0].slots[0]];
    if (from >= 0 && w->own.owners[from].is_accumulator) {
        *to = w->own.owners[from];
        return true;
    }
    if (is_in_flight(w, to)) {
        return false;
    }
    *to = from >= 0 ? w->own.owners[from] : (register_owner){0};
    return true;
}

void wgmma_watch(warp *w, const instruction *in)
{
    if (in->form->run == run_multiply || renames(w, in)) {
        return;
    }
    for (const operand *op = in->operands; op < in->operands + in->operand_count; op++) {
        for (int i = 0; i < op->count; i++) {
            register_owner *owner = op->slots[i] < 0 ? NULL : &w->own.owners[op->slots[i]];
            if (owner && is_in_flight(w, owner) && (owner->is_accumulator || op->is_written)) {
                fault_illegal(w, "%s is %s while the wgmma at line %d owns it",
                              owner->is_accumulator ? "an accumulator" : "a register of A",
                              op->is_written ? "written" : "read", owner->line);
            }
            if (owner && op->is_written) {
                *owner = (register_owner){.written_after = w->wgmma_fences + 1, .line = in->line};
            }
        }
    }
}

#define WGMMA_TYPES                                                                         \
    (ONLY(F16) | ONLY(BF16) | ONLY(TF32) | ONLY(F32) | ONLY(E4M3) | ONLY(E5M2) | ONLY(S8) | \
     ONLY(U8) | ONLY(S32))

const opcode wgmma_opcodes[] = {
    {"wgmma.mma_async", "dsss?ssss", WGMMA_TYPES, "sync aligned shape satfinite",
     .run = run_multiply, .meets = MEET_ALL},
    {"wgmma.fence.sync.aligned", "", NO_TYPE, "", .run = run_fence, .meets = MEET_ALL},
    {"wgmma.commit_group.sync.aligned", "", NO_TYPE, "", .run = run_commit, .meets = MEET_ALL},
    {"wgmma.wait_group.sync.aligned", "s", NO_TYPE, "", .run = run_wait, .meets = MEET_ALL},
    {0},
};
