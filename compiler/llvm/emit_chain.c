// An exact division or square root has branches, and ptxas moves no work across those. Emitted one
// operation at a time, every step of a formula would then be held for the whole tile. So a run of
// elementwise operations that has one is emitted a few registers at a time, from start to end.
#include "compiler/llvm/emit.h"

#define LONGEST_CHAIN 64
#define SLICE 8

typedef struct {
    const ir_inst *members[LONGEST_CHAIN];
    int count;
    int registers; // of each member
} chain;

static bool has_branches(const emitter *e, const ir_inst *inst)
{
    if (!dtype_is_float(inst->results[0]->type.element)) {
        scalar_bits bits = 0;
        bool divides = inst->op == IR_DIV || inst->op == IR_MOD || inst->op == IR_CDIV;
        return divides && !ir_is_constant(inst->operands[1], &bits);
    }
    return (inst->op == IR_DIV || inst->op == IR_SQRT) && !inst->mode.approx && !e->unit->fast;
}

static bool is_member(const chain *found, const ir_inst *inst)
{
    for (int i = 0; i < found->count; i++) {
        if (found->members[i] == inst) {
            return true;
        }
    }
    return false;
}

static bool reads_member(const chain *found, const ir_inst *inst)
{
    for (int i = 0; i < inst->operand_count; i++) {
        if (is_member(found, inst->operands[i]->inst)) {
            return true;
        }
    }
    return false;
}

static bool can_join(const emitter *e, const chain *found, const ir_inst *inst)
{
    if (!ir_has_flag(inst, OP_ELEMENTWISE) || inst->op == IR_CALL || inst->op == IR_ASM) {
        return false;
    }
    int registers = emit_layout_of(e, inst->results[0])->register_count;
    return found->count ? registers == found->registers : registers > SLICE;
}

// What lies between the members goes first, so a load there also starts sooner.
static bool can_go_first(const chain *found, const ir_inst *inst)
{
    bool is_plain = inst->op <= IR_NUM_BLOCKS || inst->op == IR_ARANGE || inst->op == IR_LOAD ||
                    inst->op == IR_START_LOADS || ir_is_shaping(inst) ||
                    ir_has_flag(inst, OP_ELEMENTWISE);
    return is_plain && found->count && !reads_member(found, inst);
}

// Whether it gives data, not indices, and more than one step follows its last branch.
static bool has_long_tail(const emitter *e, const chain *found)
{
    const ir_inst *last = found->members[found->count - 1];
    tile_dtype type = last->results[0]->type.element;
    return type != TILE_BOOL && (dtype_is_float(type) || dtype_bytes(type) < 4) &&
           !has_branches(e, last) && !has_branches(e, found->members[found->count - 2]);
}

// LLVM would sink the steps after a branch to where their results are used, past all the slices
// that follow. An empty statement that takes them holds them here.
static void finish_slice(emitter *e, const ir_value *result, int first, int end)
{
    tile_dtype type = result->type.element;
    int each = dtype_bytes(type) < 4 ? 4 / dtype_bytes(type) : 1;
    for (int i = first; i + each <= end; i += each) {
        words word = emit_pack(e, type, &e->values[result->id][i], each);
        llvm_asm(e->unit, ASM_ORDERED, "", dtype_bytes(type) == 8 ? "l" : "r",
                 LLVMVoidTypeInContext(e->unit->llvm), word.values, 1);
    }
}

static void emit_slices(emitter *e, const chain *found)
{
    bool *wanted = ARENA_NEW(e->memory, bool, found->registers);
    bool holds_slices = has_long_tail(e, found);
    for (int first = 0; first < found->registers; first += SLICE) {
        int end = first + SLICE < found->registers ? first + SLICE : found->registers;
        for (int i = first; i < end; i++) {
            wanted[i] = true;
        }
        for (int i = 0; i < found->count; i++) {
            const ir_inst *inst = found->members[i];
            llvm_set_line(e->unit, inst->span);
            if (emit_has_shared_divisor(e, inst)) {
                emit_shared_division(e, inst, first, end);
            } else {
                emit_elementwise_part(e, inst, wanted);
            }
        }
        if (holds_slices) {
            finish_slice(e, found->members[found->count - 1]->results[0], first, end);
        }
    }
}

const ir_inst *emit_chain(emitter *e, const ir_inst *first)
{
    chain found;
    found.count = found.registers = 0;
    bool branches = false;
    const ir_inst *last = first;
    for (const ir_inst *inst = first; found.count < LONGEST_CHAIN; inst = inst->next) {
        if (can_join(e, &found, inst)) {
            found.members[found.count++] = last = inst;
            found.registers = emit_layout_of(e, inst->results[0])->register_count;
            branches |= has_branches(e, inst);
        } else if (!can_go_first(&found, inst)) {
            break;
        }
    }
    bool is_sliced = branches && !e->in_flight;
    for (const ir_inst *inst = first; inst != last->next; inst = inst->next) {
        emit_finish_loads(e, inst);
        if (!is_sliced || !is_member(&found, inst)) {
            emit_instruction(e, inst);
        }
    }
    if (is_sliced) {
        emit_slices(e, &found);
    }
    return last->next;
}
