// Dots by mma.sync.
#include "compiler/llvm/emit_fragment.h"

// That share a short sum. More would save additions, but their operands would not fit in registers.
#define PROMOTED_STEPS 2

typedef struct {
    const ir_inst *dot;
    fragment_source sources[2];
    coordinates *corners; // of the accumulator's fragments
    int count;
    LLVMValueRef *registers;
} multiplication;

static words operand_for(emitter *e, const multiplication *state, int operand, int fragment, int k)
{
    coordinates corner = state->corners[fragment];
    corner.at[state->dot->results[0]->type.rank - 1 - operand] = k;
    return fragment_at(e, &state->sources[operand], corner);
}

// Two entries for each fragment of the accumulator.
static words *read_step(emitter *e, const multiplication *state, int k)
{
    words *operands = ARENA_NEW(e->memory, words, 2 * (size_t)state->count);
    for (int i = 0; i < 2 * state->count; i++) {
        operands[i] = operand_for(e, state, i % 2, i / 2, k);
    }
    return operands;
}

// Where the accumulator has each of a fragment's sums, or -1 for those outside the tile.
static int register_of(const multiplication *state, int fragment, int index)
{
    const gpu_dot *chosen = state->dot->note->dot;
    coordinates part = fragment_accumulator(state->corners[fragment], chosen->result->rank,
                                            chosen->shape->m, index);
    return layout_find_register(chosen->result, &part);
}

static void multiply(emitter *e, const ir_inst *dot, LLVMValueRef *sums, const words *operands)
{
    const mma_shape *shape = dot->note->dot->shape;
    const char *sum_type = fragment_type_name(dot->results[0]->type.element);
    emit_ptx_to(e, (ptx_results){sums, shape->m / 4, NULL},
                "mma.sync.aligned.m%dn8k%d.row.col.%s.%s.%s.%s %o, %l, %l, %o;", shape->m, shape->k,
                sum_type, fragment_type_name(dot->operands[0]->type.element),
                fragment_type_name(dot->operands[1]->type.element), sum_type, operands[0].values,
                operands[0].count, operands[1].values, operands[1].count);
}

// Takes one fragment through some steps. If it `adds`, they start from zero, and their result is
// then added to the accumulator.
static void accumulate(emitter *e, const multiplication *state, int fragment, const words **steps,
                       int step_count, bool adds)
{
    const ir_inst *dot = state->dot;
    int count = dot->note->dot->shape->m / 4;
    int indices[4];
    LLVMValueRef sums[4];
    for (int i = 0; i < count; i++) {
        indices[i] = register_of(state, fragment, i);
        sums[i] = indices[i] < 0 || adds ? llvm_constant(e->unit, dot->results[0]->type.element, 0)
                                         : state->registers[indices[i]];
    }
    for (int step = 0; step < step_count; step++) {
        multiply(e, dot, sums, &steps[step][2 * (size_t)fragment]);
    }
    for (int i = 0; i < count; i++) {
        if (indices[i] >= 0) {
            LLVMValueRef *sum = &state->registers[indices[i]];
            *sum = adds ? LLVMBuildFAdd(e->builder, *sum, sums[i], "") : sums[i];
        }
    }
}

// Each step's operands are read before the step before it multiplies, to hide their latency.
static void run_steps(emitter *e, const multiplication *state, int depth, int step)
{
    const words *next = read_step(e, state, 0);
    for (int k = step; k <= depth; k += step) {
        const words *operands = next;
        next = k < depth ? read_step(e, state, k) : NULL;
        for (int fragment = 0; fragment < state->count; fragment++) {
            accumulate(e, state, fragment, &operands, 1, false);
        }
    }
}

static void run_promoted_steps(emitter *e, const multiplication *state, int depth, int step)
{
    for (int k = 0; k < depth;) {
        bool adds = k > 0 || !gpu_starts_at_zero(state->dot);
        const words *steps[PROMOTED_STEPS];
        int count = 0;
        for (; count < PROMOTED_STEPS && k < depth; k += step) {
            steps[count++] = read_step(e, state, k);
        }
        for (int fragment = 0; fragment < state->count; fragment++) {
            accumulate(e, state, fragment, steps, count, adds);
        }
    }
}

void emit_mma(emitter *e, const ir_inst *dot)
{
    const gpu_dot *chosen = dot->note->dot;
    const layout *in = chosen->result;
    multiplication state = {.dot = dot, .registers = emit_define(e, dot->results[0])};
    llvm_require_ptx(e->unit, gpu_mma_ptx(chosen->shape->operand));
    for (int i = 0; i < 2; i++) {
        state.sources[i] = fragment_source_of(e, dot, i);
    }
    for (int i = 0; i < in->register_count; i++) {
        state.registers[i] = e->values[dot->operands[2]->id][i];
        coordinates part = layout_register_part(in, i);
        if (part.at[in->rank - 2] % chosen->shape->m == 0 && part.at[in->rank - 1] % 8 == 0) {
            ARENA_PUSH(e->memory, state.corners, state.count, part);
        }
    }
    int depth = chosen->operands[0]->shape[in->rank - 1];
    (chosen->promotes ? run_promoted_steps : run_steps)(e, &state, depth, chosen->shape->k);
}
