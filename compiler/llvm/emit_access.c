// Loads, stores and fills by the threads themselves. Where a vector may straddle a bound or a mask,
// a check picks between whole vectors and narrower ones.
#include "compiler/llvm/emit.h"

#define LONG_STORE 32

static LLVMValueRef vectors_are_whole(emitter *e, const array_site *site, const vector_list *list)
{
    const gpu_access *access = site->inst->note->access;
    LLVMValueRef whole = emit_true(e);
    if (list->width <= access->sure_vector) {
        return whole;
    }
    LLVMValueRef bounds[] = {site->begin[access->fastest_axis], site->end[access->fastest_axis]};
    for (int i = 0; i < 2; i++) {
        if (bounds[i]) {
            LLVMValueRef rest = emit_masked(e, bounds[i], list->width - 1);
            whole = emit_and(e, whole, emit_compare(e, LLVMIntEQ, rest, 0));
        }
    }
    const ir_value *mask = ir_access_mask(site->inst);
    for (int i = 0; i < list->count && mask->type.rank; i++) {
        LLVMValueRef masks[MOST_VECTOR];
        emit_pick(e->values[mask->id], &list->items[i], list->width, masks);
        for (int k = 1; k < list->width; k++) {
            whole =
                emit_and(e, whole, LLVMBuildICmp(e->builder, LLVMIntEQ, masks[0], masks[k], ""));
        }
    }
    return whole;
}

static void put_back(LLVMValueRef *registers, const register_vector *vector, int width,
                     const LLVMValueRef *elements)
{
    for (int i = 0; i < width; i++) {
        registers[vector->registers[i]] = elements[i];
    }
}

const char *emit_load_opcode(emitter *e, const ir_inst *load)
{
    const gpu_access *access = load->note->access;
    bool is_constant = access->read_only && !access->stays;
    if (access->fetches_lines) {
        llvm_require_ptx(e->unit, 74);
        return is_constant ? "ld.global.nc.L2::128B" : "ld.global.L2::128B";
    }
    return is_constant ? "ld.global.nc" : "ld.global";
}

// Whether two registers of a gather are sure to get the same element.
static bool load_alike(const emitter *e, const array_site *site, const register_vector *a,
                       const register_vector *b)
{
    const ir_inst *load = site->inst;
    bool are_alike = site->gathers;
    for (int axis = 0; axis < site->where.layout->rank; axis++) {
        are_alike &=
            a->part.at[axis] == b->part.at[axis] ||
            (!site->tile_strides[axis] && is_power_of_two(site->where.layout->shape[axis]));
    }
    for (int i = 0; i < load->operand_count && are_alike; i++) {
        are_alike = emit_register_at(e, load->operands[i], &a->part) ==
                    emit_register_at(e, load->operands[i], &b->part);
    }
    return are_alike;
}

static void load_vectors(emitter *e, const array_site *site, int widest, LLVMValueRef *registers)
{
    const ir_inst *inst = site->inst;
    const char *opcode = emit_load_opcode(e, inst);
    vector_list list = emit_find_vectors(e, site, widest);
    for (const register_vector *vector = list.items; vector < list.items + list.count; vector++) {
        if (list.width == 1 && vector > list.items && load_alike(e, site, vector - 1, vector)) {
            registers[vector->registers[0]] = registers[vector[-1].registers[0]];
            continue;
        }
        LLVMValueRef elements[MOST_VECTOR];
        for (int i = 0; i < list.width; i++) {
            elements[i] = emit_scalar_of(e, ir_access_data(inst, 0));
        }
        LLVMValueRef guard = emit_array_guard(e, site, &vector->part);
        emit_read(e, opcode, guard, emit_array_address(e, site, &vector->part),
                  ir_access_type(inst)->element, elements, list.width);
        for (int i = 0; i < list.width && inst->note->access->rounds; i++) {
            elements[i] = llvm_cast(e->unit, TILE_F32, TILE_TF32, elements[i]);
        }
        put_back(registers, vector, list.width, elements);
    }
}

// Narrow elements cross the join as words, so that the usual path need not take them apart.
static int pack_vectors(emitter *e, tile_dtype type, const vector_list *list,
                        const LLVMValueRef *registers, LLVMValueRef *all_words)
{
    int count = 0;
    for (int i = 0; i < list->count; i++) {
        LLVMValueRef elements[MOST_VECTOR];
        emit_pick(registers, &list->items[i], list->width, elements);
        words packed = emit_pack(e, type, elements, list->width);
        for (int k = 0; k < packed.count; k++) {
            all_words[count++] = packed.values[k];
        }
    }
    return count;
}

static void unpack_vectors(emitter *e, tile_dtype type, const vector_list *list,
                           const LLVMValueRef *all_words, int count, LLVMValueRef *registers)
{
    for (int i = 0; i < list->count; i++) {
        words packed = {.count = count / list->count};
        for (int k = 0; k < packed.count; k++) {
            packed.values[k] = *all_words++;
        }
        LLVMValueRef elements[MOST_VECTOR];
        emit_unpack(e, type, &packed, elements, list->width);
        put_back(registers, &list->items[i], list->width, elements);
    }
}

void emit_load(emitter *e, const ir_inst *inst)
{
    const gpu_access *access = inst->note->access;
    const layout *in = emit_layout_of(e, inst->results[0]);
    if (gpu_ragged_width(inst, in)) {
        emit_ragged_load(e, inst);
        return;
    }
    array_site site = emit_array_site(e, inst, in, e->thread);
    LLVMValueRef *registers = emit_define(e, inst->results[0]);
    vector_list list = emit_find_vectors(e, &site, gpu_plain_width(inst));
    LLVMValueRef whole = vectors_are_whole(e, &site, &list);
    if (emit_is_true(whole)) {
        load_vectors(e, &site, list.width, registers);
        return;
    }
    tile_dtype type = inst->results[0]->type.element;
    LLVMValueRef *wide = ARENA_NEW(e->memory, LLVMValueRef, in->register_count);
    LLVMValueRef *narrow = ARENA_NEW(e->memory, LLVMValueRef, in->register_count);
    branch check = emit_if(e, whole);
    load_vectors(e, &site, list.width, registers);
    int count = pack_vectors(e, type, &list, registers, wide);
    emit_else(e, &check);
    load_vectors(e, &site, access->sure_vector, registers);
    pack_vectors(e, type, &list, registers, narrow);
    emit_end_if(e, &check, wide, narrow, count);
    unpack_vectors(e, type, &list, wide, count, registers);
}

void emit_prefetch(emitter *e, const ir_inst *inst)
{
    const layout *in = emit_layout_of(e, inst->results[0]);
    array_site site = emit_array_site(e, inst, in, e->thread);
    site.allowed = emit_and(e, site.allowed, emit_is_first(e, in->copy_mask));
    int axis = inst->note->access->fastest_axis;
    unsigned limits = in->thread_mask[axis] |
                      (unsigned)(SECTOR_BYTES / dtype_bytes(inst->results[0]->type.element));
    for (int i = 0; i < in->register_count; i++) {
        coordinates part = layout_register_part(in, i);
        if (part.at[axis] % (int)(limits & -limits) == 0) {
            address at = emit_array_address(e, &site, &part);
            emit_ptx(e, "%gprefetch.global.L2 [%v+%d];", emit_array_guard(e, &site, &part), at.base,
                     (int)at.offset);
        }
    }
}

// Weak stores to one place would be a race, in which no value need win.
const char *emit_store_opcode(const emitter *e, const ir_inst *store)
{
    const char *strong =
        e->plan->entry.cluster > 1 ? "st.relaxed.cluster.global" : "st.relaxed.cta.global";
    return gpu_may_collide(store) ? strong : "st.global";
}

static void store_vectors(emitter *e, const array_site *site, int widest)
{
    const ir_value *data = ir_access_data(site->inst, 0);
    const char *opcode = emit_store_opcode(e, site->inst);
    vector_list list = emit_find_vectors(e, site, widest);
    for (const register_vector *vector = list.items; vector < list.items + list.count; vector++) {
        LLVMValueRef elements[MOST_VECTOR];
        emit_pick(e->values[data->id], vector, list.width, elements);
        LLVMValueRef guard = emit_array_guard(e, site, &vector->part);
        emit_write(e, opcode, guard, emit_array_address(e, site, &vector->part), data->type.element,
                   elements, list.width);
    }
}

void emit_store(emitter *e, const ir_inst *inst)
{
    const gpu_access *access = inst->note->access;
    const layout *in = emit_layout_of(e, ir_access_data(inst, 0));
    if (gpu_ragged_width(inst, in)) {
        emit_ragged_store(e, inst);
        return;
    }
    array_site site = emit_array_site(e, inst, in, e->thread);
    LLVMValueRef allowed = emit_and(e, site.allowed, emit_is_first(e, in->copy_mask));
    vector_list list = emit_find_vectors(e, &site, gpu_plain_width(inst));
    // Behind a branch, ptxas cannot work out all the addresses early and run out of registers.
    bool is_long = list.count > LONG_STORE;
    site.allowed = is_long ? emit_true(e) : allowed;
    branch stores = emit_if(e, is_long ? allowed : emit_true(e));

    LLVMValueRef whole = vectors_are_whole(e, &site, &list);
    branch check = emit_if(e, whole);
    store_vectors(e, &site, list.width);
    emit_else(e, &check);
    if (!emit_is_true(whole)) {
        store_vectors(e, &site, access->sure_vector);
    }
    emit_end_if(e, &check, NULL, NULL, 0);
    emit_end_if(e, &stores, NULL, NULL, 0);
}

// Whether to ignore the source, or how many of its bytes to read. The rest are written as zeros.
static LLVMValueRef source_limit(emitter *e, const array_site *source, const coordinates *part)
{
    const gpu_access *access = source->inst->note->access;
    int axis = access->fastest_axis;
    LLVMValueRef starts_inside = emit_array_guard(e, source, part);
    if (access->vector <= access->sure_vector || !source->end[axis]) {
        return LLVMBuildNot(e->builder, starts_inside, "");
    }
    LLVMValueRef room =
        emit_plus(e, emit_sub(e, source->end[axis], source->where.at[axis]), -part->at[axis]);
    room = emit_select(e, emit_compare(e, LLVMIntULT, room, access->vector), room,
                       emit_i32(e, access->vector));
    int bytes = dtype_bytes(ir_access_type(source->inst)->element);
    return emit_select(e, starts_inside, emit_times(e, room, bytes), emit_i32(e, 0));
}

// Steps from one address to the next. Products of strides would be made again in each iteration of
// a loop that is short of registers, and take longer than sums.
static address address_after(emitter *e, const array_site *site, address last,
                             const coordinates *from, const coordinates *to)
{
    array_site moved = *site;
    moved.base = last.base;
    coordinates step = *to;
    for (int axis = 0; axis < site->where.layout->rank; axis++) {
        step.at[axis] -= from->at[axis];
    }
    address next = emit_array_address(e, &moved, &step);
    next.offset += last.offset;
    return next;
}

static void copy_asynchronously(emitter *e, const array_site *source, const shared_site *target)
{
    const gpu_access *access = source->inst->note->access;
    const layout *in = source->where.layout;
    int bytes = access->vector * target->format->element_bytes;
    llvm_require_ptx(e->unit, 75);
    LLVMValueRef is_owner = emit_is_first(e, in->copy_mask);
    vector_list list = emit_find_vectors(e, source, access->vector);
    address from = {0};
    for (int i = 0; i < list.count; i++) {
        coordinates part = list.items[i].part;
        LLVMValueRef guard =
            emit_and(e, is_owner, emit_is_within(e, &source->where, &part, in->shape));
        from = i && !source->gathers
                   ? address_after(e, source, from, &list.items[i - 1].part, &part)
                   : emit_array_address(e, source, &part);
        address to = emit_shared_address(e, target, &part);
        emit_ptx(e, "%gcp.async.%s.shared.global [%v+%d], [%v+%d], %d, %v;", guard,
                 bytes == 16 ? "cg" : "ca", to.base, (int)to.offset, from.base, (int)from.offset,
                 bytes, source_limit(e, source, &part));
    }
}

static void copy_as(emitter *e, const ir_inst *inst, LLVMValueRef buffer, LLVMValueRef thread)
{
    const gpu_access *access = inst->note->access;
    const ir_value *tile = inst->results[0];
    bool is_async = access->transport != TRANSPORT_THREADS;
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
    if (inst->results[0]->place->buffer->skewed) {
        emit_skewed_fill(e, inst, buffer);
        return;
    }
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
