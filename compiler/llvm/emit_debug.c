// `print` and `assert`.
#include "compiler/llvm/emit.h"
#include "compiler/llvm/scalar.h"

// vprintf takes no more.
#define MOST_PRINTED 32

typedef struct {
    emitter *e;
    text_buffer format;
    LLVMValueRef arguments[MOST_PRINTED];
    int count;
} printer;

static void flush(printer *out)
{
    emitter *e = out->e;
    if (out->format.length == 0) {
        return;
    }
    LLVMValueRef list = emit_variable(e, LLVMArrayType2(e->i64, (uint64_t)out->count + 1));
    for (int i = 0; i < out->count; i++) {
        LLVMValueRef index = emit_i32(e, i);
        LLVMBuildStore(e->builder, out->arguments[i],
                       LLVMBuildGEP2(e->builder, e->i64, list, &index, 1, ""));
    }
    LLVMValueRef arguments[] = {
        LLVMBuildGlobalString(e->builder, text_string(&out->format), "text"), list};
    llvm_call(e->unit, PRINT_FUNCTION, e->i32, arguments, 2);
    *out = (printer){.e = e, .format = {.memory = e->memory}};
}

static void put_text(printer *out, const char *text)
{
    for (; *text; text++) {
        text_append(&out->format, *text == '%' ? "%%" : text, *text == '%' ? 2 : 1);
    }
}

static void put_argument(printer *out, const char *directive, LLVMValueRef value)
{
    if (out->count == MOST_PRINTED) {
        flush(out);
    }
    text_printf(&out->format, "%s", directive);
    out->arguments[out->count++] = value;
}

static void put_choice(printer *out, const char *directive, LLVMValueRef condition,
                       const char *then, const char *otherwise)
{
    LLVMValueRef first = LLVMBuildGlobalString(out->e->builder, then, "text");
    LLVMValueRef second = LLVMBuildGlobalString(out->e->builder, otherwise, "text");
    put_argument(out, directive, emit_select(out->e, condition, first, second));
}

static void put_scalar(printer *out, const char *directive, tile_dtype type, LLVMValueRef value)
{
    llvm_unit *unit = out->e->unit;
    if (type == TILE_BOOL) {
        put_choice(out, directive, value, "true", "false");
    } else if (dtype_is_float(type)) {
        // The sign of a NaN means nothing, but would be shown.
        value = llvm_cast(unit, type, TILE_F64, value);
        LLVMValueRef is_nan = LLVMBuildFCmp(unit->builder, LLVMRealUNO, value, value, "");
        LLVMValueRef nan = llvm_constant(unit, TILE_F64, 0x7ff8000000000000);
        put_argument(out, directive, emit_select(out->e, is_nan, nan, value));
    } else {
        put_argument(out, directive, llvm_cast(unit, type, TILE_I64, value));
    }
}

static void put_tile(printer *out, const char *directive, const ir_value *buffer, int axis,
                     LLVMValueRef start)
{
    emitter *e = out->e;
    tile_dtype type = buffer->type.element;
    if (axis == buffer->type.rank) {
        LLVMValueRef element = llvm_constant(e->unit, type, 0);
        emit_read(e, "ld.shared", emit_true(e), (address){start, 0}, type, &element, 1);
        put_scalar(out, directive + (*directive == '\n'), type, element);
        return;
    }
    put_text(out, "[");
    flush(out);
    counted_loop loop =
        emit_loop(e, emit_i32(e, 0), emit_i32(e, buffer->type.shape[axis]), NULL, 0);
    put_choice(out, "%s", emit_compare(e, LLVMIntEQ, loop.counter, 0), "",
               ir_print_separator(e->memory, directive, buffer->type.rank, axis));
    LLVMValueRef offset = emit_times(e, loop.counter, buffer->place->format->stride[axis]);
    put_tile(out, directive, buffer, axis + 1, emit_add(e, start, offset));
    flush(out);
    emit_end_loop(e, &loop, emit_i32(e, 1), NULL);
    put_text(out, "]");
}

static bool prints_in_pieces(const ir_kernel *kernel)
{
    IR_WALK (inst, kernel->body) {
        for (int i = 0; i < inst->operand_count && inst->op == IR_PRINT; i++) {
            if (inst->operands[i]->type.rank || i >= MOST_PRINTED) {
                return true;
            }
        }
    }
    return false;
}

// A line that takes several calls would be mixed with other blocks' lines, so blocks take turns.
static LLVMValueRef print_lock(emitter *e)
{
    if (!e->has_printed && prints_in_pieces(e->plan->kernel)) {
        e->print_lock = LLVMAddGlobalInAddressSpace(e->unit->module, e->i32, "print_lock", 1);
        LLVMSetInitializer(e->print_lock, emit_i32(e, 0));
        LLVMSetLinkage(e->print_lock, LLVMInternalLinkage);
    }
    e->has_printed = true;
    return e->print_lock ? LLVMBuildPtrToInt(e->builder, e->print_lock, e->i64, "") : NULL;
}

void emit_print(emitter *e, const ir_inst *inst)
{
    branch first = emit_if(e, emit_compare(e, LLVMIntEQ, e->thread, 0));
    LLVMValueRef lock = print_lock(e);
    if (lock) {
        emit_ptx(e,
                 "{ .reg .b32 held; .reg .pred busy; again: "
                 "atom.acquire.gpu.global.exch.b32 held, [%v], 1; "
                 "setp.ne.b32 busy, held, 0; @busy bra again; }",
                 lock);
    }
    printer out = {.e = e, .format = {.memory = e->memory}};
    for (int i = 0; i < inst->operand_count; i++) {
        put_text(&out, inst->pieces[i]);
        const ir_value *operand = inst->operands[i];
        if (operand->type.rank) {
            put_tile(&out, inst->directives[i], operand, 0, emit_scalar_of(e, operand));
        } else {
            put_scalar(&out, inst->directives[i], operand->type.element,
                       emit_scalar_of(e, operand));
        }
    }
    put_text(&out, inst->pieces[inst->operand_count]);
    flush(&out);
    if (lock) {
        emit_ptx(e, "st.release.gpu.global.b32 [%v], 0;", lock);
    }
    emit_end_if(e, &first, NULL, NULL, 0);
    // The other lanes may have gone on while the first waited for the lock.
    emit_warp_barrier(e);
}

// Whether each of the thread's registers fails the assertion.
static LLVMValueRef *find_failures(emitter *e, const ir_value *condition, const layout *in)
{
    LLVMValueRef *fails = ARENA_NEW(e->memory, LLVMValueRef, in->register_count);
    thread_site where = emit_thread_site(e, in, e->thread);
    for (int i = 0; i < in->register_count; i++) {
        coordinates part = layout_register_part(in, i);
        LLVMValueRef is_real = emit_is_within(e, &where, &part, in->shape);
        fails[i] = emit_and(e, is_real, emit_not(e, e->values[condition->id][i]));
    }
    return fails;
}

// The operand's element at the first register that fails.
static LLVMValueRef pick_failing(emitter *e, const ir_value *shown, const LLVMValueRef *fails)
{
    int last = emit_layout_of(e, shown)->register_count - 1;
    LLVMValueRef picked = e->values[shown->id][last];
    for (int i = last - 1; i >= 0; i--) {
        picked = emit_select(e, fails[i], e->values[shown->id][i], picked);
    }
    return picked;
}

static void record_failure(emitter *e, const ir_inst *inst, const LLVMValueRef *fails)
{
    LLVMValueRef claimed = NULL;
    emit_ptx_to(e, (ptx_results){&claimed, 1, e->i32},
                "atom.relaxed.gpu.global.exch.b32 %o, [%v+%d], 1;", e->assert_record,
                (int)offsetof(assert_record, claimed));
    branch earliest = emit_if(e, emit_compare(e, LLVMIntEQ, claimed, 0));
    int count = inst->operand_count - 4;
    for (size_t axis = 0; axis < 3; axis++) {
        emit_ptx(e, "st.global.b32 [%v+%d], %v;", e->assert_record,
                 (int)(offsetof(assert_record, block) + axis * sizeof(uint32_t)),
                 emit_scalar_of(e, inst->operands[1 + count + axis]));
    }
    for (int i = 0; i < count; i++) {
        const ir_value *shown = inst->operands[1 + i];
        LLVMValueRef element = pick_failing(e, shown, fails);
        address slot = {e->assert_record,
                        (int64_t)(offsetof(assert_record, shown) + i * sizeof(scalar_bits))};
        emit_write(e, "st.global", emit_true(e), slot, shown->type.element, &element, 1);
    }
    emit_ptx(e, "st.release.sys.global.b32 [%v+%d], %d;", e->assert_record,
             (int)offsetof(assert_record, failed), inst->index + 1);
    emit_end_if(e, &earliest, NULL, NULL, 0);
}

void emit_assert(emitter *e, const ir_inst *inst)
{
    const layout *in = emit_layout_of(e, inst->operands[0]);
    LLVMValueRef *fails = find_failures(e, inst->operands[0], in);
    LLVMValueRef any = fails[0];
    for (int i = 1; i < in->register_count; i++) {
        any = LLVMBuildOr(e->builder, any, fails[i], "");
    }
    // The record is in the host's memory, so only the first lane of a warp that fails goes there.
    LLVMValueRef arguments[] = {emit_i32(e, -1), any};
    LLVMValueRef lanes = llvm_call(e->unit, "llvm.nvvm.vote.ballot.sync", e->i32, arguments, 2);
    branch failed = emit_if_seldom(e, emit_compare(e, LLVMIntNE, lanes, 0));
    LLVMValueRef first = llvm_overloaded2(e->unit, "cttz", lanes, emit_true(e));
    LLVMValueRef lane = emit_masked(e, e->thread, WARP_SIZE - 1);
    LLVMValueRef reports = emit_and(e, emit_is_first(e, in->copy_mask & -WARP_SIZE),
                                    LLVMBuildICmp(e->builder, LLVMIntEQ, lane, first, ""));
    branch chosen = emit_if(e, reports);
    record_failure(e, inst, fails);
    emit_end_if(e, &chosen, NULL, NULL, 0);
    emit_end_if(e, &failed, NULL, NULL, 0);
}
