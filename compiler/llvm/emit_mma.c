// Dots by mma.sync.
#include "compiler/llvm/emit_fragment.h"

typedef struct {
    const ir_inst *dot;
    fragment_source sources[2];
    coordinates *corners; // of the accumulator's fragments
    int count;
    LLVMValueRef *registers;
    bool adds; // in this step, products start from zero and are then added to those
} multiplication;

static words operand_for(emitter *e, const multiplication *state, int operand, int fragment, int k)
{
    coordinates corner = state->corners[fragment];
    corner.at[state->dot->results[0]->type.rank - 1 - operand] = k;
    return fragment_at(e, &state->sources[operand], corner);
}

static void multiply(emitter *e, const multiplication *state, int fragment, const words *operands)
{
    const ir_inst *dot = state->dot;
    const gpu_dot *chosen = dot->note->dot;
    tile_dtype sum_type = dot->results[0]->type.element;
    int count = chosen->shape->m / 4;
    int indices[4];
    LLVMValueRef sums[4];
    for (int i = 0; i < count; i++) {
        coordinates part = fragment_accumulator(state->corners[fragment], chosen->result->rank,
                                                chosen->shape->m, i);
        indices[i] = layout_find_register(chosen->result, &part);
        sums[i] = indices[i] < 0 || state->adds ? llvm_constant(e->unit, sum_type, 0)
                                                : state->registers[indices[i]];
    }
    emit_ptx_to(e, (ptx_results){sums, count, NULL},
                "mma.sync.aligned.m%dn8k%d.row.col.%s.%s.%s.%s %o, %l, %l, %o;", chosen->shape->m,
                chosen->shape->k, fragment_type_name(sum_type),
                fragment_type_name(dot->operands[0]->type.element),
                fragment_type_name(dot->operands[1]->type.element), fragment_type_name(sum_type),
                operands[0].values, operands[0].count, operands[1].values, operands[1].count);
    for (int i = 0; i < count; i++) {
        if (indices[i] >= 0) {
            LLVMValueRef *sum = &state->registers[indices[i]];
            *sum = state->adds ? LLVMBuildFAdd(e->builder, *sum, sums[i], "") : sums[i];
        }
    }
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
    // Each step's operands are read before the step before it multiplies, to hide their latency.
    int depth = chosen->operands[0]->shape[in->rank - 1];
    const words *next = read_step(e, &state, 0);
    for (int k = chosen->shape->k; k <= depth; k += chosen->shape->k) {
        const words *operands = next;
        state.adds = chosen->promotes && (k > chosen->shape->k || !gpu_starts_at_zero(dot));
        next = k < depth ? read_step(e, &state, k) : NULL;
        for (int fragment = 0; fragment < state.count; fragment++, operands += 2) {
            multiply(e, &state, fragment, operands);
        }
    }
}
