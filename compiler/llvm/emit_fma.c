// Dots without tensor cores: a loop over K in which each thread reads its rows and columns. A dot's
// followers run in its loop.
#include "compiler/llvm/emit.h"

// One round of the loop makes at most about this many products for a thread.
#define PRODUCTS_PER_ROUND 1024
// With this many sums, few warps are there to cover the start of a round, so it is twice as long.
#define MANY_SUMS 64

typedef struct {
    const ir_inst *dot;
    int first_sum; // among the loop's values
    shared_site sites[2];
} member;

typedef struct {
    member *members;
    int count;
    LLVMValueRef *sums;
    int sum_count;
} multiplication;

static int choose_chunk(const emitter *e, int registers, int depth)
{
    int stretch = registers >= MANY_SUMS && depth > 16 ? 2 : 1;
    int chunk = e->plan->options->for_size ? 1 : 8 * stretch;
    while (depth % chunk || (chunk > 1 && chunk * registers > stretch * PRODUCTS_PER_ROUND)) {
        chunk /= 2;
    }
    return chunk;
}

// The loop's counter selects the high bits of K, as if it numbered more threads.
static shared_site operand_site(emitter *e, const ir_inst *dot, int operand, int chunk,
                                LLVMValueRef thread)
{
    const ir_value *buffer = dot->operands[operand];
    layout draft = *dot->note->dot->operands[operand];
    int k_axis = draft.rank - 1 - operand;
    int rounds = draft.shape[k_axis] / chunk;
    draft.space.count = rounds << draft.space.bits;
    for (int i = 0; i < log2_ceil(rounds); i++) {
        draft.threads[draft.space.bits++] = (tile_bit){k_axis, log2_ceil(chunk) + i};
    }
    thread_site where = emit_thread_site(e, layout_finish(e->memory, &draft), thread);
    return emit_shared_site(e, emit_scalar_of(e, buffer), buffer->place->format,
                            buffer->type.element, &where, SHARED_READ);
}

// Copies of a site share what it has read.
static void find_sites(emitter *e, const multiplication *state, int chunk, LLVMValueRef thread)
{
    for (int i = 0; i < 2 * state->count; i++) {
        member *own = &state->members[i / 2];
        const member *same = state->members;
        while (same->dot->operands[i % 2] != own->dot->operands[i % 2]) {
            same++;
        }
        own->sites[i % 2] =
            same < own ? same->sites[i % 2] : operand_site(e, own->dot, i % 2, chunk, thread);
    }
}

static void add_member(emitter *e, multiplication *state, const ir_inst *dot)
{
    member added = {.dot = dot, .first_sum = state->sum_count};
    for (int i = 0; i < state->count; i++) {
        if (state->members[i].dot->results[0] == dot->operands[2]) {
            added.first_sum = state->members[i].first_sum;
        }
    }
    bool is_new = added.first_sum == state->sum_count;
    for (int i = 0; is_new && i < dot->note->dot->result->register_count; i++) {
        ARENA_PUSH(e->memory, state->sums, state->sum_count, e->values[dot->operands[2]->id][i]);
    }
    ARENA_PUSH(e->memory, state->members, state->count, added);
}

static LLVMValueRef multiply_add(emitter *e, tile_dtype type, LLVMValueRef *operands)
{
    if (!dtype_is_float(type)) {
        return emit_add(e, emit_mul(e, operands[0], operands[1]), operands[2]);
    }
    const char *name = type == TILE_F64 ? "llvm.fma.f64" : "llvm.fma.f32";
    return llvm_call(e->unit, name, LLVMTypeOf(operands[2]), operands, 3);
}

// Which register takes the nth product: down one column, and up the next. Each product then has a
// factor of the last, which ptxas does not read again, and so fewer reads meet in a bank.
static int register_in_turn(const layout *in, int n)
{
    int last = in->rank - 1;
    int columns = 1;
    while (columns < in->register_count && layout_register_part(in, columns).at[last]) {
        columns++;
    }
    int rows = in->register_count / columns;
    int column = n / rows;
    return (column % 2 ? rows - 1 - n % rows : n % rows) * columns + column;
}

static void add_products(emitter *e, const member *each, int k, LLVMValueRef *sums)
{
    const layout *in = each->dot->note->dot->result;
    tile_dtype type = each->dot->results[0]->type.element;
    for (int n = 0; n < in->register_count; n++) {
        int i = register_in_turn(in, n);
        LLVMValueRef operands[] = {NULL, NULL, sums[i]};
        for (int operand = 0; operand < 2; operand++) {
            coordinates part = layout_register_part(in, i);
            part.at[in->rank - 1 - operand] = k;
            LLVMValueRef element = emit_shared_read(e, &each->sites[operand], &part);
            operands[operand] = llvm_cast(e->unit, each->sites[operand].type, type, element);
        }
        sums[i] = multiply_add(e, type, operands);
    }
}

void emit_fma_dot(emitter *e, const ir_inst *dot)
{
    if (e->values[dot->results[0]->id]) {
        return; // it was a follower
    }
    // A barrier or a release may since have come between a dot and its followers.
    multiplication state = {0};
    for (const ir_inst *inst = dot; inst->op == IR_DOT && state.count <= dot->note->dot->followers;
         inst = inst->next) {
        add_member(e, &state, inst);
    }
    const layout *in = dot->note->dot->result;
    int depth = dot->operands[0]->type.shape[in->rank - 1];
    int chunk = choose_chunk(e, state.count * in->register_count, depth);

    int step = 1 << in->space.bits;
    int stop = depth / chunk * step;
    counted_loop loop =
        emit_loop(e, emit_i32(e, 0), emit_i32(e, stop), state.sums, state.sum_count);
    find_sites(e, &state, chunk, emit_add(e, e->thread, loop.counter));
    for (int k = 0; k < chunk; k++) {
        for (int i = 0; i < state.count; i++) {
            add_products(e, &state.members[i], k, state.sums + state.members[i].first_sum);
        }
    }
    emit_end_loop(e, &loop, emit_i32(e, step), state.sums);
    for (int i = 0; i < state.count; i++) {
        e->values[state.members[i].dot->results[0]->id] = state.sums + state.members[i].first_sum;
    }
}
