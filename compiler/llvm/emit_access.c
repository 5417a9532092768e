// Loads, stores and fills by the threads themselves. Where a vector may straddle a bound or a mask,
// a check picks between whole vectors and narrower ones.
#include "compiler/llvm/emit.h"

static int narrower(int a, int b)
{
    return a < b ? a : b;
}

static int widest_vector(const ir_inst *inst, const layout *in, int most)
{
    return in->rank ? narrower(most, layout_run(in, inst->note->access->fastest_axis)) : 1;
}

static LLVMValueRef vectors_are_whole(emitter *e, const array_site *site, int vector)
{
    const layout *in = site->where.layout;
    int axis = site->inst->note->access->fastest_axis;
    LLVMValueRef whole = emit_true(e);
    LLVMValueRef bounds[] = {site->begin[axis], site->end[axis]};
    for (int i = 0; i < 2; i++) {
        if (bounds[i]) {
            LLVMValueRef rest = emit_masked(e, bounds[i], vector - 1);
            whole = emit_and(e, whole, emit_compare(e, LLVMIntEQ, rest, 0));
        }
    }
    const ir_value *mask = ir_access_mask(site->inst);
    for (int first = 0; first < in->register_count && mask->type.rank; first++) {
        int group[MOST_VECTOR];
        const LLVMValueRef *masks = e->values[mask->id];
        for (int i = emit_find_vector(in, first, axis, vector, group) ? 1 : vector; i < vector;
             i++) {
            whole = emit_and(
                e, whole, LLVMBuildICmp(e->builder, LLVMIntEQ, masks[first], masks[group[i]], ""));
        }
    }
    return whole;
}

static void load_vectors(emitter *e, const array_site *site, int vector, LLVMValueRef *registers)
{
    const ir_inst *inst = site->inst;
    const gpu_access *access = inst->note->access;
    const layout *in = site->where.layout;
    for (int first = 0; first < in->register_count; first++) {
        int group[MOST_VECTOR];
        if (!emit_find_vector(in, first, access->fastest_axis, vector, group)) {
            continue;
        }
        LLVMValueRef elements[MOST_VECTOR];
        for (int i = 0; i < vector; i++) {
            elements[i] = emit_scalar_of(e, ir_access_data(inst, 0));
        }
        coordinates part = layout_register_part(in, first);
        LLVMValueRef guard = emit_array_guard(e, site, &part);
        emit_read(e, access->read_only ? "ld.global.nc" : "ld.global", guard,
                  emit_array_address(e, site, &part), ir_access_type(inst)->element, elements,
                  vector);
        for (int i = 0; i < vector; i++) {
            registers[group[i]] = elements[i];
        }
    }
}

// Narrow elements cross the join as words, so that the usual path need not take them apart.
static int pack_vectors(emitter *e, const array_site *site, int vector,
                        const LLVMValueRef *registers, LLVMValueRef *packed_words)
{
    const layout *in = site->where.layout;
    int count = 0;
    for (int first = 0; first < in->register_count; first++) {
        int group[MOST_VECTOR];
        if (!emit_find_vector(in, first, site->inst->note->access->fastest_axis, vector, group)) {
            continue;
        }
        LLVMValueRef elements[MOST_VECTOR];
        for (int i = 0; i < vector; i++) {
            elements[i] = registers[group[i]];
        }
        words packed = emit_pack(e, ir_access_type(site->inst)->element, elements, vector);
        for (int i = 0; i < packed.count; i++) {
            packed_words[count++] = packed.values[i];
        }
    }
    return count;
}

static void unpack_vectors(emitter *e, const array_site *site, int vector,
                           const LLVMValueRef *packed_words, int count, LLVMValueRef *registers)
{
    const layout *in = site->where.layout;
    for (int first = 0; first < in->register_count; first++) {
        int group[MOST_VECTOR];
        if (!emit_find_vector(in, first, site->inst->note->access->fastest_axis, vector, group)) {
            continue;
        }
        words packed = {.count = count / (in->register_count / vector)};
        for (int i = 0; i < packed.count; i++) {
            packed.values[i] = *packed_words++;
        }
        LLVMValueRef elements[MOST_VECTOR];
        emit_unpack(e, ir_access_type(site->inst)->element, &packed, elements, vector);
        for (int i = 0; i < vector; i++) {
            registers[group[i]] = elements[i];
        }
    }
}

void emit_load(emitter *e, const ir_inst *inst)
{
    const layout *in = emit_layout_of(e, inst->results[0]);
    array_site site = emit_array_site(e, inst, in, e->thread);
    LLVMValueRef *registers = emit_define(e, inst->results[0]);
    int vector = widest_vector(inst, in, inst->note->access->vector);
    int sure = narrower(vector, inst->note->access->sure_vector);
    LLVMValueRef whole = sure < vector ? vectors_are_whole(e, &site, vector) : emit_true(e);
    if (emit_is_true(whole)) {
        load_vectors(e, &site, vector, registers);
        return;
    }
    LLVMValueRef *wide = ARENA_NEW(e->memory, LLVMValueRef, in->register_count);
    LLVMValueRef *narrow = ARENA_NEW(e->memory, LLVMValueRef, in->register_count);
    branch check = emit_if(e, whole);
    load_vectors(e, &site, vector, registers);
    int count = pack_vectors(e, &site, vector, registers, wide);
    emit_else(e, &check);
    load_vectors(e, &site, sure, registers);
    pack_vectors(e, &site, vector, registers, narrow);
    emit_end_if(e, &check, wide, narrow, count);
    unpack_vectors(e, &site, vector, wide, count, registers);
}

static void store_vectors(emitter *e, const array_site *site, int vector)
{
    const ir_value *data = ir_access_data(site->inst, 0);
    const layout *in = site->where.layout;
    for (int first = 0; first < in->register_count; first++) {
        int group[MOST_VECTOR];
        if (!emit_find_vector(in, first, site->inst->note->access->fastest_axis, vector, group)) {
            continue;
        }
        LLVMValueRef elements[MOST_VECTOR];
        for (int i = 0; i < vector; i++) {
            elements[i] = e->values[data->id][group[i]];
        }
        coordinates part = layout_register_part(in, first);
        LLVMValueRef guard = emit_array_guard(e, site, &part);
        emit_write(e, "st.global", guard, emit_array_address(e, site, &part), data->type.element,
                   elements, vector);
    }
}

void emit_store(emitter *e, const ir_inst *inst)
{
    const layout *in = emit_layout_of(e, ir_access_data(inst, 0));
    array_site site = emit_array_site(e, inst, in, e->thread);
    site.allowed = emit_and(e, site.allowed, emit_is_first(e, in->copy_mask));
    int vector = widest_vector(inst, in, inst->note->access->vector);
    int sure = narrower(vector, inst->note->access->sure_vector);
    LLVMValueRef whole = sure < vector ? vectors_are_whole(e, &site, vector) : emit_true(e);
    if (emit_is_true(whole)) {
        store_vectors(e, &site, vector);
        return;
    }
    branch check = emit_if(e, whole);
    store_vectors(e, &site, vector);
    emit_else(e, &check);
    store_vectors(e, &site, sure);
    emit_end_if(e, &check, NULL, NULL, 0);
}

static void copy_asynchronously(emitter *e, const array_site *source, const shared_site *target)
{
    const gpu_access *access = source->inst->note->access;
    const layout *in = source->where.layout;
    int bytes = access->vector * target->format->element_bytes;
    LLVMValueRef is_owner = emit_is_first(e, in->copy_mask);
    for (int first = 0; first < in->register_count; first++) {
        coordinates part = layout_register_part(in, first);
        if (part.at[access->fastest_axis] % access->vector) {
            continue;
        }
        // The bytes that are not read are written as zeros.
        LLVMValueRef read =
            emit_select(e, emit_array_guard(e, source, &part), emit_i32(e, bytes), emit_i32(e, 0));
        LLVMValueRef guard =
            emit_and(e, is_owner, emit_is_within(e, &source->where, &part, in->shape));
        address from = emit_array_address(e, source, &part);
        address to = emit_shared_address(e, target, &part);
        emit_ptx(e, "%gcp.async.%s.shared.global [%v+%d], [%v+%d], %d, %v;", guard,
                 bytes == 16 ? "cg" : "ca", to.base, (int)to.offset, from.base, (int)from.offset,
                 bytes, read);
    }
}

static void copy_as(emitter *e, const ir_inst *inst, LLVMValueRef buffer, LLVMValueRef thread)
{
    const gpu_access *access = inst->note->access;
    const ir_value *tile = inst->results[0];
    bool is_async = access->transport == TRANSPORT_ASYNC;
    shared_format *format = arena_copy(e->memory, tile->place->format, 1, sizeof *format);
    for (int axis = 0; axis < format->rank; axis++) {
        format->shape[axis] = format->filled[axis];
    }
    array_site source = emit_array_site(e, inst, access->layout, thread);
    shared_site target =
        emit_shared_site(e, buffer, format, tile->type.element, &source.where, SHARED_COPY);
    if (is_async) {
        copy_asynchronously(e, &source, &target);
        return;
    }
    LLVMValueRef *registers = ARENA_NEW(e->memory, LLVMValueRef, access->layout->register_count);
    load_vectors(e, &source, access->vector, registers);
    emit_shared_write(e, &target, registers);
}

void emit_fill(emitter *e, const ir_inst *inst, LLVMValueRef buffer)
{
    int own_bits = e->scalar_layout->space.bits;
    int all_bits = inst->note->access->layout->space.bits;
    if (all_bits == own_bits) {
        copy_as(e, inst, buffer, e->thread);
        return;
    }
    counted_loop rounds = emit_loop(e, emit_i32(e, 0), emit_i32(e, 1 << all_bits), NULL, 0);
    copy_as(e, inst, buffer, emit_add(e, e->thread, rounds.counter));
    emit_end_loop(e, &rounds, emit_i32(e, 1 << own_bits), NULL);
}
