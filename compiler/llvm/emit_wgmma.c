// Dots by wgmma. LLVM would move arithmetic across the fence and the wait, so every register that
// the instructions use is passed through those. LLVM's time goes by the operands of its statements,
// so the instructions share one with their fence.
#include "compiler/llvm/emit_fragment.h"

#define MOST_COLUMNS 256
// What ptxas wants for one wgmma besides its accumulator.
#define OTHER_REGISTERS 32
#define WARPGROUP_BITS 7

// One accumulator of 64 rows.
typedef struct {
    coordinates corner;
    int columns;
    int first;   // of its sums, among the multiplication's
    words *left; // for each step of K, if that operand is in registers
} strip;

typedef struct {
    const ir_inst *dot;
    strip *strips;
    LLVMValueRef *sums;
    int strip_count, sum_count, steps;
    bool starts_at_zero;
    LLVMValueRef descriptors[2];
} multiplication;

struct wgmma_group {
    struct wgmma_group *older;
    multiplication work;
};

static bool is_transposed(const ir_inst *dot, int operand)
{
    return dot->operands[operand]->place->format->inner != 1 - operand;
}

// Of the warpgroup's first row or column.
static LLVMValueRef describe(emitter *e, const ir_inst *dot, int operand)
{
    const ir_value *buffer = dot->operands[operand];
    const shared_format *format = buffer->place->format;
    LLVMValueRef warpgroup = emit_masked(e, e->warp_start, -(1 << WARPGROUP_BITS));
    LLVMValueRef at[2];
    at[operand] = emit_coordinate(e, dot->note->dot->result, warpgroup, operand);
    at[1 - operand] = emit_i32(e, 0);
    LLVMValueRef start = emit_shared_address_at(e, emit_scalar_of(e, buffer), format, at);
    start = LLVMBuildLShr(e->builder, emit_masked(e, start, 0x3FFFF), emit_i32(e, 4), "");

    uint64_t leading = is_transposed(dot, operand) ? (uint64_t)format->panel_bytes >> 4 : 1;
    uint64_t stride = 8 * (uint64_t)format->swizzle >> 4;
    uint64_t mode = format->swizzle == 128 ? 1 : format->swizzle == 64 ? 2 : 3;
    return emit_plus(e, emit_widen(e, start), (int64_t)(leading << 16 | stride << 32 | mode << 62));
}

// Sets `descriptor0` or `descriptor1`. ptxas has few registers for descriptors, so each is summed
// just before its use, unless LLVM may share or hoist the sum.
static void set_descriptor(emitter *e, ptx_call *call, const multiplication *state, int operand,
                           coordinates corner, int step)
{
    const ir_value *buffer = state->dot->operands[operand];
    corner.at[1 - operand] = step * state->dot->note->dot->shape->k;
    shared_offset offset = shared_offset_of(buffer->place->format, &corner);
    int units = (offset.added + offset.xored) >> 4;
    LLVMValueRef first = state->descriptors[operand];
    if (buffer->inst && buffer->inst->parent != state->dot->parent) {
        emit_ptx_add(call, "mov.b64 descriptor%d, %v;", operand, emit_plus(e, first, units));
    } else {
        emit_ptx_add(call, "add.s64 descriptor%d, %v, %d;", operand, first, units);
    }
}

static void add_strip(emitter *e, multiplication *state, coordinates corner, int columns)
{
    const ir_inst *dot = state->dot;
    strip added = {corner, columns, state->sum_count, NULL};
    for (int i = 0; i < columns / 2; i++) {
        coordinates part = fragment_accumulator(corner, 2, 16, i);
        LLVMValueRef sum = emit_register_at(e, dot->operands[2], &part);
        sum = sum ? sum : llvm_constant(e->unit, dot->results[0]->type.element, 0);
        ARENA_PUSH(e->memory, state->sums, state->sum_count, sum);
    }
    if (!dot->operands[0]->place->buffer) {
        fragment_source source = fragment_source_of(e, dot, 0);
        added.left = ARENA_NEW(e->memory, words, state->steps);
        for (int step = 0; step < state->steps; step++) {
            coordinates first = {{corner.at[0], step * dot->note->dot->shape->k}};
            added.left[step] = fragment_at(e, &source, first);
        }
    }
    ARENA_PUSH(e->memory, state->strips, state->strip_count, added);
}

static void find_strips(emitter *e, multiplication *state)
{
    const gpu_dot *chosen = state->dot->note->dot;
    const layout *in = chosen->result;
    unsigned across_warpgroups = in->thread_mask[1] & ~7U;
    int columns = across_warpgroups ? (int)(across_warpgroups & -across_warpgroups)
                                    : chosen->operands[1]->shape[1];
    // A promoted strip needs its registers twice. Any must fit in those that the kernel starts
    // with, however many its role takes later.
    int at_entry = e->plan->entry_registers;
    bool is_halved = chosen->promotes && in->register_count > MOST_DOUBLED_REGISTERS;
    int widest = is_halved ? MOST_COLUMNS / 2 : MOST_COLUMNS;
    while (at_entry && (columns < widest ? columns : widest) / 2 + OTHER_REGISTERS > at_entry) {
        widest /= 2;
    }
    for (int i = 0; i < in->register_count; i++) {
        coordinates part = layout_register_part(in, i);
        if (part.at[0] % WGMMA_ROWS == 0 && part.at[1] % widest == 0) {
            int rest = columns - part.at[1];
            add_strip(e, state, part, rest < widest ? rest : widest);
        }
    }
}

// The operands after scale-d, which differ with the types.
static const char *modifiers(emitter *e, const ir_inst *dot)
{
    tile_dtype type = dot->operands[0]->type.element;
    if (dtype_is_integer(type)) {
        return "";
    }
    if (dtype_bytes(type) != 2) {
        return ", 1, 1";
    }
    if (!dot->operands[0]->place->buffer) {
        return arena_printf(e->memory, ", 1, 1, %d", is_transposed(dot, 1));
    }
    return arena_printf(e->memory, ", 1, 1, %d, %d", is_transposed(dot, 0), is_transposed(dot, 1));
}

static void multiply(emitter *e, ptx_call *call, const multiplication *state, const strip *each,
                     int step)
{
    const ir_inst *dot = state->dot;
    tile_dtype sum_type = dot->results[0]->type.element;
    bool accumulates = step > 0 || !state->starts_at_zero;
    const char *opcode =
        arena_printf(e->memory, "wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s", each->columns,
                     dot->note->dot->shape->k, fragment_type_name(sum_type),
                     fragment_type_name(dot->operands[0]->type.element),
                     fragment_type_name(dot->operands[1]->type.element));
    set_descriptor(e, call, state, 1, each->corner, step);
    if (each->left) {
        emit_ptx_add(call, "%s %r, %l, descriptor1, %d%s;", opcode, each->first, each->columns / 2,
                     each->left[step].values, MOST_WORDS, accumulates, modifiers(e, dot));
    } else {
        set_descriptor(e, call, state, 0, each->corner, step);
        emit_ptx_add(call, "%s %r, descriptor0, descriptor1, %d%s;", opcode, each->first,
                     each->columns / 2, accumulates, modifiers(e, dot));
    }
}

// A left operand that is being computed is fenced in parts, so that the first run meanwhile.
static int steps_per_fence(const multiplication *state)
{
    const ir_value *left = state->dot->operands[0];
    bool is_fresh = !left->place->buffer && left->inst &&
                    left->inst->parent == state->dot->parent &&
                    !ir_has_flag(left->inst, OP_CONTROL);
    return is_fresh && state->steps % 2 == 0 ? 2 : state->steps;
}

// LLVM would give a constant's register to the next instruction that changes that constant in
// place.
static void hold_left_operand(emitter *e, const multiplication *state, int first, int count)
{
    for (int i = 0; i < state->strip_count; i++) {
        for (int step = first; step < first + count && state->strips[i].left; step++) {
            emit_ptx_to(e, (ptx_results){state->strips[i].left[step].values, MOST_WORDS, NULL}, "");
        }
    }
}

static void start_group(emitter *e, const multiplication *state)
{
    const ir_inst *view = ir_match(state->dot->operands[1], IR_VIEW);
    LLVMValueRef guard =
        view && view->operand_count > 1 ? emit_scalar_of(e, view->operands[1]) : NULL;
    int together = guard ? state->steps : steps_per_fence(state);
    LLVMTypeRef sum_type = llvm_element_type(e->unit, state->dot->results[0]->type.element);
    for (int first = 0; first < state->steps; first += together) {
        bool is_new = first == 0 && state->starts_at_zero;
        ptx_results sums = {state->sums, state->sum_count, is_new ? sum_type : NULL};
        hold_left_operand(e, state, first, together);
        ptx_call *call = emit_ptx_begin(e, sums);
        emit_ptx_add(call, "{ .reg .b64 descriptor0, descriptor1;");
        if (guard) {
            emit_ptx_add(call, "%gbra.uni skipped;", emit_not(e, guard));
        }
        emit_ptx_add(call, "wgmma.fence.sync.aligned;");
        for (int step = first; step < first + together; step++) {
            for (int i = 0; i < state->strip_count; i++) {
                multiply(e, call, state, &state->strips[i], step);
            }
        }
        if (first + together == state->steps) {
            emit_ptx_add(call, "wgmma.commit_group.sync.aligned;");
        }
        // Later waits count on this group, so without it the earlier ones must land now.
        if (guard) {
            emit_ptx_add(call, "bra.uni done; skipped: wgmma.wait_group.sync.aligned 0; done:");
        }
        emit_ptx_add(call, "}");
        emit_ptx_end(call);
    }
    struct wgmma_group group = {e->in_flight, *state};
    e->in_flight = arena_copy(e->memory, &group, 1, sizeof group);
}

// Left operands keep their registers until then.
static void wait_for_groups(emitter *e, int left_in_flight)
{
    struct wgmma_group **landed = &e->in_flight;
    for (int i = 0; i < left_in_flight; i++) {
        landed = &(*landed)->older;
    }
    LLVMValueRef *read = NULL;
    int count = 0;
    for (; *landed; *landed = (*landed)->older) {
        const multiplication *work = &(*landed)->work;
        for (int i = 0; i < work->strip_count; i++) {
            const words *left = work->strips[i].left;
            for (int k = 0; left && k < work->steps * MOST_WORDS; k++) {
                ARENA_PUSH(e->memory, read, count, left[k / MOST_WORDS].values[k % MOST_WORDS]);
            }
        }
    }
    emit_ptx(e, "wgmma.wait_group.sync.aligned %d;%k", left_in_flight, read, count);
}

static void promote(emitter *e, const multiplication *state, const strip *each)
{
    int count = each->columns / 2;
    LLVMValueRef *sums = state->sums + each->first;
    LLVMValueRef *totals = arena_copy(e->memory, sums, (size_t)count, sizeof *totals);
    strip only = {each->corner, each->columns, 0, each->left};
    multiplication alone = *state;
    alone.strips = &only;
    alone.strip_count = 1;
    alone.sums = sums;
    alone.sum_count = count;
    alone.starts_at_zero = true;
    start_group(e, &alone);
    wait_for_groups(e, 0);
    emit_ptx_to(e, (ptx_results){sums, count, NULL}, "");
    for (int i = 0; i < count && !state->starts_at_zero; i++) {
        sums[i] = LLVMBuildFAdd(e->builder, totals[i], sums[i], "");
    }
    emit_ptx_to(e, (ptx_results){sums, count, NULL}, "");
}

// Gives which of the result's registers the strip has.
static const bool *define_strip(emitter *e, const multiplication *state, const strip *each)
{
    const ir_inst *dot = state->dot;
    const layout *in = dot->note->dot->result;
    bool *is_defined = ARENA_NEW(e->memory, bool, in->register_count);
    for (int k = 0; k < each->columns / 2; k++) {
        coordinates part = fragment_accumulator(each->corner, 2, 16, k);
        int index = layout_find_register(in, &part);
        if (index >= 0) {
            e->values[dot->results[0]->id][index] = state->sums[each->first + k];
            is_defined[index] = true;
        }
    }
    return is_defined;
}

// A false predicate, which ptxas cannot know.
static LLVMValueRef emit_never(emitter *e)
{
    return emit_compare(e, LLVMIntSLT, e->grid[0], 0);
}

// ptxas 13.0 takes a left operand that only wgmma reads for dead after that, even if the next
// iteration needs it, and gives its registers to another dot. Stores that never run prevent that.
static void keep_left_operand(emitter *e, const multiplication *state)
{
    if (!state->strips->left || !gpu_may_reuse_left(state->dot)) {
        return;
    }
    ptx_call *call = emit_ptx_begin(e, (ptx_results){0});
    emit_ptx_add(call, "{ %gbra.uni skipped;", emit_not(e, emit_never(e)));
    for (int i = 0; i < state->strip_count; i++) {
        for (int step = 0; step < state->steps && state->strips[i].corner.at[1] == 0; step++) {
            emit_ptx_add(call, "st.volatile.shared.v4.b32 [%v], %l;", e->shared,
                         state->strips[i].left[step].values, MOST_WORDS);
        }
    }
    emit_ptx_add(call, "skipped: }");
    emit_ptx_end(call);
}

// ptxas lifts a wait or a wgmma above the vector work that must come first, but not above a loop.
// This one never repeats.
static void end_basic_block(emitter *e)
{
    LLVMValueRef never = emit_never(e);
    emit_ptx(e, "{ again: %gnanosleep.u32 1; %gbra again; }", never, never);
}

static void emit_followers(emitter *e, const ir_inst *dot, const bool *wanted)
{
    const ir_inst *inst = dot;
    for (int left = dot->note->dot->followers; left > 0;) {
        inst = inst->next;
        if (gpu_can_follow(dot, inst)) {
            emit_elementwise_part(e, inst, wanted);
            left--;
        }
    }
    LLVMValueRef *sums = e->values[inst->results[0]->id];
    for (int i = 0; i < dot->note->dot->result->register_count; i++) {
        if (wanted[i]) {
            emit_ptx_to(e, (ptx_results){&sums[i], 1, NULL}, "");
        }
    }
    end_basic_block(e);
}

void emit_wgmma(emitter *e, const ir_inst *dot)
{
    const gpu_dot *chosen = dot->note->dot;
    multiplication state = {.dot = dot, .steps = chosen->operands[0]->shape[1] / chosen->shape->k};
    e->unit->has_wgmma = true;
    state.starts_at_zero = gpu_starts_at_zero(dot);
    for (int i = 0; i < 2; i++) {
        state.descriptors[i] = dot->operands[i]->place->buffer ? describe(e, dot, i) : NULL;
    }
    if (dtype_is_integer(dot->operands[0]->type.element) &&
        dot->operands[0]->type.element != dot->operands[1]->type.element) {
        llvm_require_ptx(e->unit, 84);
    }
    find_strips(e, &state);
    if (!chosen->promotes) {
        start_group(e, &state);
    }
    keep_left_operand(e, &state);
    emit_define(e, dot->results[0]);
    for (int i = 0; i < state.strip_count; i++) {
        if (chosen->promotes) {
            promote(e, &state, &state.strips[i]);
        }
        const bool *registers = define_strip(e, &state, &state.strips[i]);
        // The last strip is finished in its followers' own places, after its slot is freed.
        if (chosen->followers && i + 1 < state.strip_count) {
            emit_followers(e, dot, registers);
        }
    }
}

static bool follows_vector_work(const ir_inst *wait)
{
    for (const ir_inst *inst = wait->previous;
         inst && !(ir_has_flag(inst, OP_CONTROL) && gpu_works_on_tiles(inst));
         inst = inst->previous) {
        if (inst->op == IR_DOT || (inst->op == IR_DOT_WAIT && inst->index >= 0)) {
            return false;
        }
        if (inst->op == IR_REDUCE ||
            (ir_has_flag(inst, OP_ELEMENTWISE) && inst->results[0]->type.rank > 1)) {
            return true;
        }
    }
    return false;
}

void emit_dot_wait(emitter *e, const ir_inst *inst)
{
    if (inst->index >= 0) {
        if (follows_vector_work(inst)) {
            end_basic_block(e);
        }
        wait_for_groups(e, inst->index);
    }
    for (int i = 0; i < inst->result_count; i++) {
        const ir_value *result = inst->results[i];
        int count = result->place->layout->register_count;
        LLVMValueRef *registers = emit_define(e, result);
        for (int k = 0; k < count; k++) {
            registers[k] = e->values[inst->operands[i]->id][k];
        }
        if (dtype_bytes(result->type.element) == 4) {
            emit_ptx_to(e, (ptx_results){registers, count, NULL}, "");
        }
    }
}
