// Atomics. Of the threads that hold copies of an element, only the first performs it.
//
// An atomic on scalars carries its order itself. One on tiles is relaxed for each element, between
// one fence that releases and one that acquires. The plan's barriers stand outside those.
#include "compiler/ir/text.h"
#include "compiler/llvm/emit.h"

typedef struct {
    const ir_inst *inst;
    tile_dtype type;
    int bits;
    const char *order, *scope; // of each element, as PTX spells them
    address at;
    LLVMValueRef guard;
} atomic_site;

static LLVMValueRef as_word(emitter *e, const atomic_site *site, LLVMValueRef value)
{
    return emit_pack(e, site->type, &value, 1).values[0];
}

static LLVMValueRef from_word(emitter *e, const atomic_site *site, LLVMValueRef word)
{
    return LLVMBuildBitCast(e->builder, word, llvm_element_type(e->unit, site->type), "");
}

static LLVMValueRef zero_word(emitter *e, const atomic_site *site)
{
    return as_word(e, site, llvm_constant(e->unit, site->type, 0));
}

static const char *add_suffix(emitter *e, const atomic_site *site)
{
    if (!dtype_is_float(site->type)) {
        return arena_printf(e->memory, "u%d", site->bits);
    }
    return arena_printf(e->memory, "%s%s", site->bits == 16 ? "noftz." : "",
                        dtype_table[site->type].name);
}

// The operation and type as PTX spells them, or NULL if it has no such instruction.
static const char *opcode_of(emitter *e, const atomic_site *site)
{
    static const char *const names[] = {"add", "max", "min", "and", "or", "xor", "exch"};
    ir_atomic_kind kind = site->inst->access->atomic;
    if (kind == ATOMIC_ADD) {
        bool is_missing = site->type == TILE_BF16 && !e->plan->options->target->has_bf16_atomics;
        return is_missing ? NULL : arena_printf(e->memory, "add.%s", add_suffix(e, site));
    }
    if (kind != ATOMIC_MAX && kind != ATOMIC_MIN) {
        return arena_printf(e->memory, "%s.b%d", names[kind], site->bits);
    }
    if (dtype_is_float(site->type)) {
        return NULL;
    }
    return arena_printf(e->memory, "%s.%s%d", names[kind], dtype_is_signed(site->type) ? "s" : "u",
                        site->bits);
}

static LLVMValueRef load_word(emitter *e, const atomic_site *site)
{
    LLVMValueRef word = zero_word(e, site);
    emit_ptx_to(e, (ptx_results){&word, 1, NULL}, "%gld.relaxed.%s.global.b%d %o, [%v+%d];",
                site->guard, site->scope, site->bits, site->at.base, (int)site->at.offset);
    return word;
}

static LLVMValueRef compare_and_swap(emitter *e, const atomic_site *site, LLVMValueRef expected,
                                     LLVMValueRef desired)
{
    LLVMValueRef word = zero_word(e, site);
    emit_ptx_to(e, (ptx_results){&word, 1, NULL},
                "%gatom.%s.%s.global.cas.b%d %o, [%v+%d], %v, %v;", site->guard, site->order,
                site->scope, site->bits, site->at.base, (int)site->at.offset, expected, desired);
    return word;
}

// The lanes leave together. If they leave apart, ptxas 13.0 may join them again only after it has
// noted which lanes the next branch waits for, and a later shuffle then runs without some.
static LLVMValueRef update_by_swapping(emitter *e, const atomic_site *site, LLVMValueRef operand)
{
    static const ir_op operations[] = {IR_ADD, IR_MAX, IR_MIN};
    ir_value scalar = {.type = ir_scalar_type(site->type)};
    ir_value *values[] = {&scalar, &scalar};
    ir_inst combine = {.op = operations[site->inst->access->atomic],
                       .operands = values,
                       .operand_count = 2,
                       .results = values,
                       .result_count = 1};

    // What the lane last saw, and whether it has yet to succeed.
    LLVMValueRef carried[] = {load_word(e, site), site->guard};
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
    LLVMBasicBlockRef again = emit_block(e);
    LLVMBasicBlockRef done = emit_block(e);
    LLVMBuildBr(e->builder, again);
    emit_continue_at(e, again);
    emit_phis(e, carried, 2, before);
    atomic_site attempt = *site;
    attempt.guard = carried[1];
    LLVMValueRef operands[] = {from_word(e, site, carried[0]), operand};
    LLVMValueRef desired = as_word(e, site, llvm_elementwise(e->unit, &combine, operands));
    LLVMValueRef seen = compare_and_swap(e, &attempt, carried[0], desired);
    seen = emit_select(e, attempt.guard, seen, carried[0]);
    LLVMValueRef next[] = {seen, LLVMBuildICmp(e->builder, LLVMIntNE, seen, carried[0], "")};
    emit_join_phis(carried, next, 2, again);
    LLVMBuildCondBr(e->builder, emit_all_lanes(e, emit_not(e, next[1])), done, again);
    emit_continue_at(e, done);
    return seen;
}

static void fence(emitter *e, const atomic_site *site, LLVMValueRef guard)
{
    emit_ptx(e, "%gfence.acq_rel.%s;", guard, site->scope);
}

static LLVMValueRef load(emitter *e, const atomic_site *site, ir_sync sync)
{
    if (sync & SYNC_RELEASE) {
        fence(e, site, site->guard);
    }
    const char *opcode =
        arena_printf(e->memory, "ld.%s.%s.global", ir_sync_names[sync & SYNC_ACQUIRE], site->scope);
    LLVMValueRef element = llvm_constant(e->unit, site->type, 0);
    emit_read(e, opcode, site->guard, site->at, site->type, &element, 1);
    return element;
}

// Gives the old value, as a word.
static LLVMValueRef update(emitter *e, const atomic_site *site, int index)
{
    const ir_inst *inst = site->inst;
    LLVMValueRef operand = e->values[ir_access_data(inst, 0)->id][index];
    if (inst->access->atomic == ATOMIC_CAS) {
        LLVMValueRef expected = as_word(e, site, e->values[ir_access_data(inst, 1)->id][index]);
        return compare_and_swap(e, site, expected, as_word(e, site, operand));
    }
    const char *opcode = opcode_of(e, site);
    if (!opcode) {
        return update_by_swapping(e, site, operand);
    }
    LLVMValueRef word = zero_word(e, site);
    // A float operand must be a register, or its bits would be read as an integer.
    operand = site->bits > 16 ? operand : as_word(e, site, operand);
    // `red` takes no part in an acquire, not even with a fence after it.
    if (inst->note->access->result_used || inst->access->sync & SYNC_ACQUIRE ||
        inst->access->atomic == ATOMIC_XCHG) {
        emit_ptx_to(e, (ptx_results){&word, 1, NULL}, "%gatom.%s.%s.global.%s %o, [%v+%d], %v;",
                    site->guard, site->order, site->scope, opcode, site->at.base,
                    (int)site->at.offset, operand);
    } else {
        emit_ptx(e, "%gred.%s.%s.global.%s [%v+%d], %v;", site->guard, site->order, site->scope,
                 opcode, site->at.base, (int)site->at.offset, operand);
    }
    return word;
}

static LLVMValueRef perform(emitter *e, const atomic_site *site, ir_sync sync, int index)
{
    const ir_inst *inst = site->inst;
    if (inst->access->atomic == ATOMIC_LOAD) {
        return load(e, site, sync);
    }
    if (inst->access->atomic != ATOMIC_STORE) {
        return from_word(e, site, update(e, site, index));
    }
    const char *opcode = arena_printf(e->memory, "st.%s.%s.global", site->order, site->scope);
    emit_write(e, opcode, site->guard, site->at, site->type,
               &e->values[ir_access_data(inst, 0)->id][index], 1);
    return llvm_constant(e->unit, site->type, 0);
}

static void add_vector(emitter *e, const atomic_site *site, const register_vector *vector,
                       int count)
{
    LLVMValueRef elements[MOST_VECTOR];
    emit_pick(e->values[ir_access_data(site->inst, 0)->id], vector, count, elements);
    words packed = emit_pack(e, site->type, elements, count);
    const char *type =
        arena_printf(e->memory, "%s%s", dtype_table[site->type].name, site->bits == 16 ? "x2" : "");
    const char *exact = site->bits == 16 ? ".noftz" : "";
    llvm_require_ptx(e->unit, 81);
    if (packed.count == 1) {
        emit_ptx(e, "%gred.relaxed.%s.global.add%s.%s [%v+%d], %v;", site->guard, site->scope,
                 exact, type, site->at.base, (int)site->at.offset, packed.values[0]);
    } else {
        emit_ptx(e, "%gred.relaxed.%s.global.add%s.v%d.%s [%v+%d], %l;", site->guard, site->scope,
                 exact, packed.count, type, site->at.base, (int)site->at.offset, packed.values,
                 packed.count);
    }
}

static const char *scope_name(const emitter *e, ir_scope scope)
{
    if (scope == SCOPE_BLOCK) {
        return e->plan->entry.cluster > 1 ? "cluster" : "cta";
    }
    return scope == SCOPE_SYSTEM ? "sys" : "gpu";
}

void emit_atomic(emitter *e, const ir_inst *inst)
{
    const gpu_access *access = inst->note->access;
    const layout *in = emit_layout_of(e, inst->results[0]);
    array_site array = emit_array_site(e, inst, in, e->thread);
    LLVMValueRef takes_part = emit_is_first(e, in->copy_mask);
    array.allowed = emit_and(e, array.allowed, takes_part);
    atomic_site site = {.inst = inst, .type = inst->results[0]->type.element};
    site.bits = 8 * dtype_bytes(site.type);
    ir_sync fenced = in->rank ? inst->access->sync : SYNC_RELAXED;
    ir_sync own = in->rank ? SYNC_RELAXED : inst->access->sync;
    site.order = ir_sync_names[own];
    site.scope = scope_name(e, inst->access->scope);
    if (fenced & SYNC_RELEASE) {
        fence(e, &site, takes_part);
    }

    LLVMValueRef *registers = emit_define(e, inst->results[0]);
    vector_list list = emit_find_vectors(e, &array, access->vector);
    for (const register_vector *vector = list.items; vector < list.items + list.count; vector++) {
        site.at = emit_array_address(e, &array, &vector->part);
        site.guard = emit_array_guard(e, &array, &vector->part);
        int index = vector->registers[0];
        if (list.width > 1) {
            add_vector(e, &site, vector, list.width);
        } else {
            registers[index] = perform(e, &site, own, index);
        }
    }
    if (fenced & SYNC_ACQUIRE) {
        fence(e, &site, takes_part);
    }
}
