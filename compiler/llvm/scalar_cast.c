// Casts. Most go through f32, which holds every narrower float exactly. A wider value gets there by
// rounding to odd: truncated, with the last bit set if anything was lost. That never makes a tie,
// so the rounding that follows is the only one that shows.
#include "compiler/llvm/scalar.h"

#include <stdio.h>

#define F32_MANTISSA_BITS 23
#define F32_BIAS 127
#define F32_NAN 0x7fc00000
#define F32_WITH_UNIT_STEP 0x4b400000 // 1.5 * 2^23
#define F16_WITH_UNIT_STEP 0x6400     // 2^10
#define F16_NAN 0x7e00
#define F8_NAN 0x7f
#define TF32_UNUSED_BITS 13

static LLVMValueRef with_number(llvm_unit *unit, LLVMOpcode opcode, LLVMValueRef a, int64_t number)
{
    return LLVMBuildBinOp(unit->builder, opcode, a, llvm_int_like(a, number), "");
}

static LLVMValueRef resize(llvm_unit *unit, tile_dtype from, tile_dtype to, LLVMValueRef value)
{
    return LLVMBuildIntCast2(unit->builder, value, llvm_element_type(unit, to),
                             dtype_is_signed(from), "");
}

// `result`, but `for_nan` where `value` is NaN.
static LLVMValueRef unless_nan(llvm_unit *unit, LLVMValueRef value, LLVMValueRef result,
                               int64_t for_nan)
{
    LLVMValueRef is_nan = LLVMBuildFCmp(unit->builder, LLVMRealUNO, value, value, "");
    return LLVMBuildSelect(unit->builder, is_nan, llvm_int_like(result, for_nan), result, "");
}

static bool has_f8_instructions(llvm_unit *unit)
{
    const gpu_target *target = unit->options->target;
    if (!target->f8_cast_ptx || !gpu_target_allows(target, target->f8_cast_ptx)) {
        return false;
    }
    llvm_require_ptx(unit, target->f8_cast_ptx);
    return true;
}

// Gives a vector of two f16s.
static LLVMValueRef unpack_f8_pair(llvm_unit *unit, tile_dtype from, LLVMValueRef packed)
{
    const char *text =
        from == TILE_F8E4M3 ? "cvt.rn.f16x2.e4m3x2 $0, $1;" : "cvt.rn.f16x2.e5m2x2 $0, $1;";
    LLVMValueRef word =
        llvm_asm(unit, ASM_PURE, text, "=r,h", llvm_element_type(unit, TILE_U32), &packed, 1);
    LLVMTypeRef halves = LLVMVectorType(llvm_element_type(unit, TILE_F16), 2);
    return LLVMBuildBitCast(unit->builder, word, halves, "");
}

// Gives an i16.
static LLVMValueRef pack_f8_pair(llvm_unit *unit, tile_dtype to, LLVMValueRef low,
                                 LLVMValueRef high)
{
    const char *text = to == TILE_F8E4M3 ? "cvt.rn.satfinite.e4m3x2.f32 $0, $1, $2;"
                                         : "cvt.rn.satfinite.e5m2x2.f32 $0, $1, $2;";
    return llvm_asm(unit, ASM_PURE, text, "=h,f,f", llvm_element_type(unit, TILE_U16),
                    (LLVMValueRef[]){high, low}, 2);
}

static LLVMValueRef f8_to_f16(llvm_unit *unit, tile_dtype from, LLVMValueRef value)
{
    LLVMBuilderRef builder = unit->builder;
    LLVMValueRef bits = resize(unit, TILE_U8, TILE_U16, value);
    if (from == TILE_F8E5M2) {
        return llvm_from_bits(unit, TILE_F16, with_number(unit, LLVMShl, bits, 8));
    }
    if (has_f8_instructions(unit)) {
        LLVMValueRef halves[2];
        llvm_split_pair(unit, unpack_f8_pair(unit, from, bits), halves);
        return halves[0];
    }
    // Put the fields in place, and let a product make up the difference in bias, denormals too.
    LLVMValueRef pattern = with_number(unit, LLVMAnd, bits, 0x7f);
    LLVMValueRef sign = with_number(unit, LLVMAnd, bits, 0x80);
    LLVMValueRef placed = with_number(unit, LLVMShl, LLVMBuildAdd(builder, bits, sign, ""), 7);
    LLVMValueRef is_nan =
        LLVMBuildICmp(builder, LLVMIntEQ, pattern, llvm_int_like(bits, F8_NAN), "");
    placed = LLVMBuildSelect(builder, is_nan, llvm_int_like(bits, F16_NAN), placed, "");
    LLVMValueRef small = llvm_from_bits(unit, TILE_F16, placed);
    return LLVMBuildFMul(builder, small, LLVMConstReal(LLVMTypeOf(small), 256), "");
}

// Adding a power of two whose last place is the f8's leaves the rounded significand in the low
// bits.
static LLVMValueRef f32_to_f8_by_hand(llvm_unit *unit, tile_dtype to, LLVMValueRef value)
{
    LLVMBuilderRef builder = unit->builder;
    int dropped = F32_MANTISSA_BITS - dtype_table[to].mantissa_bits;
    int64_t lowest = F32_BIAS + 2 - (1 << (dtype_table[to].exponent_bits - 1));
    LLVMValueRef bits = llvm_bits_of(unit, TILE_F32, value);
    LLVMValueRef largest =
        llvm_constant(unit, TILE_U32, scalar_cast(to, TILE_F32, dtype_max_value(to)));
    LLVMValueRef magnitude =
        llvm_overloaded2(unit, "umin", with_number(unit, LLVMAnd, bits, INT32_MAX), largest);
    LLVMValueRef binade =
        llvm_overloaded2(unit, "umax", with_number(unit, LLVMAnd, magnitude, 0x7f800000),
                         llvm_int_like(bits, lowest << F32_MANTISSA_BITS));
    LLVMValueRef power = with_number(unit, LLVMAdd, binade, (int64_t)dropped << F32_MANTISSA_BITS);
    LLVMValueRef sum = LLVMBuildFAdd(builder, llvm_from_bits(unit, TILE_F32, magnitude),
                                     llvm_from_bits(unit, TILE_F32, power), "");
    LLVMValueRef field = with_number(unit, LLVMSub, binade, lowest << F32_MANTISSA_BITS);
    field = with_number(unit, LLVMLShr, field, dropped);
    LLVMValueRef pattern = LLVMBuildAdd(builder, llvm_bits_of(unit, TILE_F32, sum), field, "");
    LLVMValueRef sign = with_number(unit, LLVMAnd, with_number(unit, LLVMLShr, bits, 24), 0x80);
    LLVMValueRef result = unless_nan(unit, value, LLVMBuildOr(builder, pattern, sign, ""), F8_NAN);
    return resize(unit, TILE_U32, TILE_U8, result);
}

static LLVMValueRef f32_to_tf32(llvm_unit *unit, LLVMValueRef value)
{
    LLVMValueRef bits = llvm_bits_of(unit, TILE_F32, value);
    if (unit->options->target->has_tf32_rounding) {
        bits = llvm_asm(unit, ASM_PURE, "cvt.rn.tf32.f32 $0, $1;", "=r,f", LLVMTypeOf(bits), &value,
                        1);
        return llvm_from_bits(unit, TILE_TF32, bits);
    }
    // The other conversion rounds ties away from zero.
    int64_t last_place = 1 << TF32_UNUSED_BITS;
    LLVMValueRef odd =
        with_number(unit, LLVMAnd, with_number(unit, LLVMLShr, bits, TF32_UNUSED_BITS), 1);
    bits =
        with_number(unit, LLVMAdd, LLVMBuildAdd(unit->builder, bits, odd, ""), last_place / 2 - 1);
    bits = with_number(unit, LLVMAnd, bits, -last_place);
    return llvm_from_bits(unit, TILE_TF32, unless_nan(unit, value, bits, F32_NAN));
}

// One shift or mask of the register that the element is packed in, with no unpacking first.
static LLVMValueRef bf16_to_f32(llvm_unit *unit, LLVMValueRef value)
{
    int index = 0;
    LLVMValueRef vector = llvm_source_vector(value, &index);
    unsigned count = vector ? LLVMGetVectorSize(LLVMTypeOf(vector)) : 0;
    LLVMTypeRef word_type = llvm_element_type(unit, TILE_U32);
    LLVMValueRef word;
    if (count == 2) {
        word = LLVMBuildBitCast(unit->builder, vector, word_type, "");
    } else if (count > 2 && count % 2 == 0) {
        word = LLVMBuildBitCast(unit->builder, vector, LLVMVectorType(word_type, count / 2), "");
        word = LLVMBuildExtractElement(unit->builder, word,
                                       llvm_constant(unit, TILE_I32, index / 2), "");
    } else {
        word = resize(unit, TILE_U16, TILE_U32, llvm_bits_of(unit, TILE_BF16, value));
        index = 0;
    }
    word = index % 2 ? with_number(unit, LLVMAnd, word, -0x10000)
                     : with_number(unit, LLVMShl, word, 16);
    return llvm_from_bits(unit, TILE_F32, word);
}

static LLVMValueRef narrow_float_to_f32(llvm_unit *unit, tile_dtype from, LLVMValueRef value)
{
    if (from == TILE_BF16) {
        return bf16_to_f32(unit, value);
    }
    if (dtype_is_f8(from)) {
        value = f8_to_f16(unit, from, value);
    }
    return LLVMBuildFPCast(unit->builder, value, llvm_element_type(unit, TILE_F32), "");
}

static bool is_byte(tile_dtype type)
{
    return type == TILE_I8 || type == TILE_U8;
}

// The 32 bits whose low part the value is, or NULL.
static LLVMValueRef truncated_word(const llvm_unit *unit, LLVMValueRef value)
{
    LLVMValueRef word = LLVMIsATruncInst(value) ? LLVMGetOperand(value, 0) : NULL;
    return word && LLVMTypeOf(word) == llvm_element_type(unit, TILE_U32) ? word : NULL;
}

// The 32 bits that a byte was extracted or shifted from, and its place there; or NULL.
static LLVMValueRef source_of_byte(const llvm_unit *unit, LLVMValueRef byte, int *index)
{
    LLVMValueRef vector = llvm_source_vector(byte, index);
    if (vector && LLVMGetVectorSize(LLVMTypeOf(vector)) == 4) {
        return vector;
    }
    if (vector) {
        return LLVMIsABitCastInst(vector) ? truncated_word(unit, LLVMGetOperand(vector, 0)) : NULL;
    }
    LLVMValueRef word = truncated_word(unit, byte);
    if (!word || LLVMGetInstructionOpcode(word) != LLVMLShr ||
        !LLVMIsAConstantInt(LLVMGetOperand(word, 1))) {
        return NULL;
    }
    unsigned long long shift = LLVMConstIntGetZExtValue(LLVMGetOperand(word, 1));
    *index = (int)(shift / 8);
    return shift % 8 == 0 && shift < 32 ? LLVMGetOperand(word, 0) : NULL;
}

// The word that holds a byte, and its place there. Signed bytes are raised by 128.
static LLVMValueRef word_of_byte(llvm_unit *unit, tile_dtype type, LLVMValueRef byte, int *index)
{
    LLVMValueRef word = source_of_byte(unit, byte, index);
    if (word) {
        word = LLVMBuildBitCast(unit->builder, word, llvm_element_type(unit, TILE_U32), "");
    } else {
        word = resize(unit, TILE_U8, TILE_U32, byte);
        *index = 0;
    }
    return type == TILE_I8 ? with_number(unit, LLVMXor, word, 0x80808080) : word;
}

// Each hexadecimal digit of `choice` picks a byte: 0 to 3 of `word`, or 4 to 7 of `other`.
static LLVMValueRef pick_bytes(llvm_unit *unit, LLVMValueRef word, int64_t other, int choice)
{
    LLVMValueRef arguments[] = {word, llvm_int_like(word, other), llvm_int_like(word, choice)};
    return llvm_call(unit, "llvm.nvvm.prmt", LLVMTypeOf(word), arguments, 3);
}

static LLVMValueRef integer_to_float(llvm_unit *unit, tile_dtype from, tile_dtype to,
                                     LLVMValueRef value)
{
    // The conversion unit is slow. A small integer can be added to a float's bits instead.
    if (is_byte(from) && to == TILE_F32) {
        int index = 0;
        LLVMValueRef word = word_of_byte(unit, from, value, &index);
        word = pick_bytes(unit, word, F32_WITH_UNIT_STEP, 0x7650 + index);
        return LLVMBuildFSub(unit->builder, llvm_from_bits(unit, to, word),
                             llvm_constant(unit, to, F32_WITH_UNIT_STEP + 128 * (from == TILE_I8)),
                             "");
    }
    if (dtype_bytes(from) < 4 && to == TILE_F32) {
        LLVMValueRef bits = resize(unit, from, TILE_I32, value);
        bits = with_number(unit, LLVMAdd, bits, F32_WITH_UNIT_STEP);
        return LLVMBuildFSub(unit->builder, llvm_from_bits(unit, to, bits),
                             llvm_constant(unit, to, F32_WITH_UNIT_STEP), "");
    }
    return LLVMBuildCast(unit->builder, dtype_is_signed(from) ? LLVMSIToFP : LLVMUIToFP, value,
                         llvm_element_type(unit, to), "");
}

// The name that NVVM's conversions give to an i32, u32, i64, u64, f32 or f64.
static const char *nvvm_letters(tile_dtype type)
{
    static const char *const letters[DTYPE_COUNT] = {[TILE_I32] = "i",  [TILE_U32] = "ui",
                                                     [TILE_I64] = "ll", [TILE_U64] = "ull",
                                                     [TILE_F32] = "f",  [TILE_F64] = "d"};
    return letters[type];
}

static LLVMValueRef convert_toward_zero(llvm_unit *unit, tile_dtype from, tile_dtype to,
                                        LLVMValueRef value)
{
    char name[32];
    snprintf(name, sizeof name, "llvm.nvvm.%s2%s.rz", nvvm_letters(from), nvvm_letters(to));
    return llvm_call(unit, name, llvm_element_type(unit, to), &value, 1);
}

static LLVMValueRef round_to_odd_f32(llvm_unit *unit, tile_dtype from, LLVMValueRef value)
{
    LLVMBuilderRef builder = unit->builder;
    LLVMValueRef truncated = convert_toward_zero(unit, from, TILE_F32, value);
    LLVMValueRef inexact;
    if (from == TILE_F64) {
        LLVMValueRef back = LLVMBuildFPExt(builder, truncated, LLVMTypeOf(value), "");
        inexact = LLVMBuildFCmp(builder, LLVMRealONE, back, value, "");
    } else {
        LLVMValueRef back = convert_toward_zero(unit, TILE_F32, from, truncated);
        inexact = LLVMBuildICmp(builder, LLVMIntNE, back, value, "");
    }
    LLVMValueRef bits = llvm_bits_of(unit, TILE_F32, truncated);
    bits = LLVMBuildOr(builder, bits, resize(unit, TILE_BOOL, TILE_U32, inexact), "");
    return llvm_from_bits(unit, TILE_F32, bits);
}

// An f32 that rounds to the narrower float `to` as `value` itself does.
static LLVMValueRef stand_in(llvm_unit *unit, tile_dtype from, tile_dtype to, LLVMValueRef value)
{
    if (dtype_is_float(from)) {
        return from == TILE_F64 ? round_to_odd_f32(unit, from, value)
                                : narrow_float_to_f32(unit, from, value);
    }
    // The integers that f32 cannot hold are past the range of f16 and f8.
    bool exact = dtype_bytes(from) < 4 || to == TILE_F16 || dtype_is_f8(to);
    return exact ? integer_to_float(unit, from, TILE_F32, value)
                 : round_to_odd_f32(unit, from, value);
}

static LLVMValueRef to_narrow_float(llvm_unit *unit, tile_dtype from, tile_dtype to,
                                    LLVMValueRef value)
{
    if (dtype_is_f8(from) && to == TILE_F16) {
        return f8_to_f16(unit, from, value);
    }
    value = stand_in(unit, from, to, value);
    if (to == TILE_TF32) {
        return f32_to_tf32(unit, value);
    }
    if (dtype_is_half(to)) {
        return LLVMBuildFPTrunc(unit->builder, value, llvm_element_type(unit, to), "");
    }
    return has_f8_instructions(unit)
               ? resize(unit, TILE_U16, TILE_U8, pack_f8_pair(unit, to, value, value))
               : f32_to_f8_by_hand(unit, to, value);
}

// From f32 or f64. PTX saturates, but gives 0 for NaN only between 32-bit types.
static LLVMValueRef float_to_integer(llvm_unit *unit, tile_dtype from, tile_dtype to,
                                     LLVMValueRef value)
{
    tile_dtype wide = dtype_bytes(to) >= 4 ? to : dtype_is_signed(to) ? TILE_I32 : TILE_U32;
    // ptxas 13.0 takes a choice between the bits 1 and 0 for a truth value, and converts it to 1.
    if (from == TILE_F32 && (LLVMIsABitCastInst(value) || LLVMIsASelectInst(value))) {
        value = llvm_asm(unit, ASM_PURE, "prmt.b32 $0, $1, 0, 0x3210;", "=f,f", LLVMTypeOf(value),
                         &value, 1);
    }
    LLVMValueRef result = convert_toward_zero(unit, from, wide, value);
    if (from == TILE_F64 || dtype_bytes(to) == 8) {
        result = unless_nan(unit, value, result, 0);
    }
    if (wide == to) {
        return result;
    }
    int64_t largest = (int64_t)dtype_max_value(to);
    if (dtype_is_signed(to)) {
        result = llvm_overloaded2(unit, "smax", result, llvm_int_like(result, -largest - 1));
    }
    result = llvm_overloaded2(unit, dtype_is_signed(to) ? "smin" : "umin", result,
                              llvm_int_like(result, largest));
    return resize(unit, wide, to, result);
}

static LLVMValueRef from_float(llvm_unit *unit, tile_dtype from, tile_dtype to, LLVMValueRef value)
{
    if (from != TILE_F64) {
        value = narrow_float_to_f32(unit, from, value);
        from = TILE_F32;
    }
    if (to == TILE_BOOL) {
        LLVMValueRef zero = llvm_constant(unit, from, 0);
        return LLVMBuildFCmp(unit->builder, LLVMRealUNE, value, zero, "");
    }
    if (dtype_is_float(to)) {
        return LLVMBuildFPCast(unit->builder, value, llvm_element_type(unit, to), "");
    }
    return float_to_integer(unit, from, to, value);
}

LLVMValueRef llvm_cast(llvm_unit *unit, tile_dtype from, tile_dtype to, LLVMValueRef value)
{
    if (from == to) {
        return value;
    }
    if (from == TILE_BOOL && dtype_is_float(to)) {
        return LLVMBuildSelect(unit->builder, value,
                               llvm_constant(unit, to, scalar_from_int(to, 1)),
                               llvm_constant(unit, to, 0), "");
    }
    if (dtype_is_float(to) && to != TILE_F32 && to != TILE_F64) {
        return to_narrow_float(unit, from, to, value);
    }
    if (dtype_is_float(from)) {
        return from_float(unit, from, to, value);
    }
    if (dtype_is_float(to)) {
        return integer_to_float(unit, from, to, value);
    }
    return to == TILE_BOOL ? LLVMBuildIsNotNull(unit->builder, value, "")
                           : resize(unit, from, to, value);
}

static void widen_f8_pair(llvm_unit *unit, tile_dtype from, tile_dtype to,
                          const LLVMValueRef values[2], LLVMValueRef results[2])
{
    LLVMValueRef packed = llvm_from_bits(unit, TILE_U16, llvm_vector_of(unit, values, 2));
    LLVMValueRef halves[2];
    llvm_split_pair(unit, unpack_f8_pair(unit, from, packed), halves);
    if (!llvm_cast_pair(unit, TILE_F16, to, halves, results)) {
        results[0] = llvm_cast(unit, TILE_F16, to, halves[0]);
        results[1] = llvm_cast(unit, TILE_F16, to, halves[1]);
    }
}

// As for an f32, but two bytes of one word at once.
static bool bytes_to_f16(llvm_unit *unit, tile_dtype from, const LLVMValueRef values[2],
                         LLVMValueRef results[2])
{
    int low = 0;
    int high = 0;
    LLVMValueRef source = source_of_byte(unit, values[0], &low);
    if (!source || source_of_byte(unit, values[1], &high) != source) {
        return false;
    }
    LLVMValueRef word = word_of_byte(unit, from, values[0], &low);
    word = pick_bytes(unit, word, F16_WITH_UNIT_STEP, 0x5050 + (high << 8) + low);
    LLVMValueRef zero = llvm_constant(unit, TILE_F16, F16_WITH_UNIT_STEP + 128 * (from == TILE_I8));
    LLVMValueRef zeros = LLVMConstVector((LLVMValueRef[]){zero, zero}, 2);
    LLVMValueRef halves = LLVMBuildBitCast(unit->builder, word, LLVMTypeOf(zeros), "");
    llvm_split_pair(unit, LLVMBuildFSub(unit->builder, halves, zeros, ""), results);
    return true;
}

// On Hopper ptxas makes one instruction of both conversions and the packing.
static void floats_to_bytes(llvm_unit *unit, tile_dtype from, tile_dtype to,
                            const LLVMValueRef values[2], LLVMValueRef results[2])
{
    LLVMValueRef high = from_float(unit, from, TILE_I32, values[1]);
    LLVMValueRef low = from_float(unit, from, TILE_I32, values[0]);
    const char *text = to == TILE_I8 ? "cvt.pack.sat.s8.s32.b32 $0, $1, $2, 0;"
                                     : "cvt.pack.sat.u8.s32.b32 $0, $1, $2, 0;";
    LLVMValueRef word =
        llvm_asm(unit, ASM_PURE, text, "=r,r,r", LLVMTypeOf(low), (LLVMValueRef[]){high, low}, 2);
    LLVMTypeRef bytes = LLVMVectorType(llvm_element_type(unit, to), 4);
    llvm_split_pair(unit, LLVMBuildBitCast(unit->builder, word, bytes, ""), results);
}

bool llvm_cast_pair(llvm_unit *unit, tile_dtype from, tile_dtype to, const LLVMValueRef values[2],
                    LLVMValueRef results[2])
{
    if (from == to || from == TILE_BOOL) {
        return false;
    }
    if (dtype_is_f8(from) && has_f8_instructions(unit)) {
        widen_f8_pair(unit, from, to, values, results);
        return true;
    }
    if (dtype_is_float(from) && is_byte(to)) {
        floats_to_bytes(unit, from, to, values, results);
        return true;
    }
    if (is_byte(from) && to == TILE_F16 && bytes_to_f16(unit, from, values, results)) {
        return true;
    }
    bool packs = dtype_is_f8(to) ? has_f8_instructions(unit) : dtype_is_half(to);
    if (!packs || (dtype_is_f8(from) && to == TILE_F16)) {
        return false;
    }
    LLVMValueRef wide[2];
    wide[0] = stand_in(unit, from, to, values[0]);
    wide[1] = stand_in(unit, from, to, values[1]);
    LLVMTypeRef type = LLVMVectorType(llvm_element_type(unit, to), 2);
    LLVMValueRef vector =
        dtype_is_f8(to)
            ? LLVMBuildBitCast(unit->builder, pack_f8_pair(unit, to, wide[0], wide[1]), type, "")
            : LLVMBuildFPTrunc(unit->builder, llvm_vector_of(unit, wide, 2), type, "");
    llvm_split_pair(unit, vector, results);
    return true;
}
