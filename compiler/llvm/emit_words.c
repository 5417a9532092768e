// Moves neighbouring elements between registers and memory, as the widest words that hold them.
#include "compiler/llvm/emit.h"

#include <string.h>

static LLVMTypeRef stored_type(const emitter *e, tile_dtype type)
{
    return llvm_element_type(e->unit, type == TILE_BOOL ? TILE_U8 : type);
}

static int elements_per_word(tile_dtype type, int count)
{
    int most = dtype_bytes(type) < 4 ? 4 / dtype_bytes(type) : 1;
    return count < most ? count : most;
}

static LLVMTypeRef integer_of(const emitter *e, int bytes)
{
    return LLVMIntTypeInContext(e->unit->llvm, 8 * (unsigned)bytes);
}

words emit_pack(emitter *e, tile_dtype type, const LLVMValueRef *elements, int count)
{
    int each = elements_per_word(type, count);
    int bytes = each * dtype_bytes(type);
    words packed = {.count = count / each};
    const char *vector = packed.count == 1 ? "" : packed.count == 2 ? ".v2" : ".v4";
    packed.suffix = arena_printf(e->memory, "%s.b%d", vector, 8 * bytes);
    for (int i = 0; i < packed.count; i++) {
        LLVMValueRef parts[4] = {0};
        for (int k = 0; k < each; k++) {
            parts[k] = *elements++;
            if (type == TILE_BOOL) {
                parts[k] = LLVMBuildZExt(e->builder, parts[k], stored_type(e, type), "");
            }
        }
        LLVMValueRef word = each == 1 ? parts[0] : llvm_vector_of(e->unit, parts, each);
        word = LLVMBuildBitCast(e->builder, word, integer_of(e, bytes), "");
        // PTX has no 8-bit registers.
        packed.values[i] = bytes == 1 ? LLVMBuildZExt(e->builder, word, e->i16, "") : word;
    }
    return packed;
}

void emit_unpack(emitter *e, tile_dtype type, const words *packed, LLVMValueRef *elements,
                 int count)
{
    int each = elements_per_word(type, count);
    LLVMTypeRef element = stored_type(e, type);
    LLVMTypeRef integer = integer_of(e, each * dtype_bytes(type));
    for (int i = 0; i < packed->count; i++) {
        LLVMValueRef word = LLVMBuildTruncOrBitCast(e->builder, packed->values[i], integer, "");
        word = LLVMBuildBitCast(e->builder, word,
                                each == 1 ? element : LLVMVectorType(element, (unsigned)each), "");
        for (int k = 0; k < each; k++) {
            LLVMValueRef value =
                each == 1 ? word : LLVMBuildExtractElement(e->builder, word, emit_i32(e, k), "");
            *elements++ = type == TILE_BOOL ? emit_compare(e, LLVMIntNE, value, 0) : value;
        }
    }
}

void emit_read(emitter *e, const char *opcode, LLVMValueRef guard, address at, tile_dtype type,
               LLVMValueRef *elements, int count)
{
    // Padding that LLVM sees as a constant takes no registers, and its arithmetic is done once.
    if (LLVMIsNull(guard)) {
        return;
    }
    words packed = emit_pack(e, type, elements, count);
    // Into a 16-bit register, ptxas would follow each load by a merge that waits for it.
    if (LLVMTypeOf(packed.values[0]) == e->i16) {
        packed.values[0] = LLVMBuildZExt(e->builder, packed.values[0], e->i32, "");
    }
    LLVMTypeRef fresh = emit_is_true(guard) ? LLVMTypeOf(packed.values[0]) : NULL;
    emit_ptx_to(e, (ptx_results){packed.values, packed.count, fresh}, "%g%s%s %o, [%v+%d];", guard,
                opcode, packed.suffix, at.base, (int)at.offset);
    emit_unpack(e, type, &packed, elements, count);
}

void emit_write(emitter *e, const char *opcode, LLVMValueRef guard, address at, tile_dtype type,
                const LLVMValueRef *elements, int count)
{
    if (LLVMIsNull(guard)) {
        return;
    }
    words packed = emit_pack(e, type, elements, count);
    if (packed.count == 1) {
        emit_ptx(e, "%g%s%s [%v+%d], %v;", guard, opcode, packed.suffix, at.base, (int)at.offset,
                 packed.values[0]);
    } else {
        emit_ptx(e, "%g%s%s [%v+%d], %l;", guard, opcode, packed.suffix, at.base, (int)at.offset,
                 packed.values, packed.count);
    }
}

void emit_write_shared(emitter *e, LLVMValueRef guard, address at, tile_dtype type,
                       const LLVMValueRef *elements, int count)
{
    int cluster = e->plan->entry.cluster;
    if (cluster == 1) {
        emit_write(e, "st.shared", guard, at, type, elements, count);
        return;
    }
    for (int rank = 0; rank < cluster; rank++) {
        address remote = {emit_remote_address(e, emit_plus(e, at.base, at.offset), rank), 0};
        emit_write(e, "st.shared::cluster", guard, remote, type, elements, count);
    }
}

byte_skew emit_skew_within(byte_skew skew, int bits)
{
    return (byte_skew){skew.value, skew.unknown & bits, skew.known & bits};
}

LLVMValueRef emit_skew_has(emitter *e, byte_skew skew, int bit)
{
    return skew.unknown & bit ? emit_compare(e, LLVMIntNE, emit_masked(e, skew.value, bit), 0)
                              : LLVMConstInt(e->i1, (skew.known & bit) != 0, false);
}

// Registers cannot be indexed, so each bit that moves whole words is a row of selects.
void emit_window(emitter *e, const LLVMValueRef *from, byte_skew skew, LLVMValueRef *to, int count)
{
    LLVMValueRef moved[2 * MOST_WORDS];
    int length = count + MOST_WORDS - skew.known / 4;
    memcpy(moved, from + skew.known / 4, sizeof *moved * (size_t)length);
    for (int step = MOST_WORDS / 2; step > 0; step /= 2) {
        if (skew.unknown & 4 * step) {
            LLVMValueRef moves = emit_skew_has(e, skew, 4 * step);
            for (int i = 0; i + step < length; i++) {
                moved[i] = emit_select(e, moves, moved[i + step], moved[i]);
            }
        }
    }
    int bytes = (skew.unknown | skew.known) & 3;
    LLVMValueRef bits = emit_times(
        e, emit_plus(e, emit_masked(e, skew.value, skew.unknown & 3), skew.known & 3), 8);
    for (int i = 0; i < count; i++) {
        LLVMValueRef arguments[] = {moved[i + 1], moved[i], bits};
        to[i] = bytes ? llvm_call(e->unit, "llvm.fshr.i32", e->i32, arguments, 3) : moved[i];
    }
}
