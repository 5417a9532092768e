// Untyped numbers: integers are exact, and floats are f64.
#include "compiler/check/checker.h"
#include "compiler/ir/scalar.h"

#define EXACT_BITS 127

static exact_int floor_divide(exact_int a, exact_int b)
{
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// False on overflow.
static bool divide(ir_op op, exact_int a, exact_int b, exact_int *result)
{
    if (b == 0 || (b == -1 && op == IR_MOD)) {
        *result = 0;
    } else if (b == -1) {
        return !__builtin_sub_overflow(0, a, result);
    } else if (op == IR_MOD) {
        *result = a % b + (floor_divide(a, b) != a / b ? b : 0);
    } else {
        *result = floor_divide(a, b) + (op == IR_CDIV && a % b != 0);
    }
    return true;
}

static bool shift(ir_op op, exact_int a, exact_int count, exact_int *result)
{
    if (op == IR_SHR) {
        *result = a >> (count < 0 || count > EXACT_BITS ? EXACT_BITS : count);
        return true;
    }
    *result = 0;
    return count < 0 || a == 0 ||
           (count < EXACT_BITS && !__builtin_mul_overflow(a, (exact_int)1 << count, result));
}

static bool fold_exactly(ir_op op, exact_int a, exact_int b, exact_int *result)
{
    switch (op) {
    case IR_ADD:
        return !__builtin_add_overflow(a, b, result);
    case IR_SUB:
        return !__builtin_sub_overflow(a, b, result);
    case IR_MUL:
        return !__builtin_mul_overflow(a, b, result);
    case IR_NEG:
    case IR_ABS:
        return !__builtin_mul_overflow(a, op == IR_NEG || a < 0 ? -1 : 1, result);
    case IR_DIV:
    case IR_MOD:
    case IR_CDIV:
        return divide(op, a, b, result);
    case IR_SHL:
    case IR_SHR:
        return shift(op, a, b, result);
    case IR_NEXT_POW2:
        for (*result = 1; *result < a;) {
            if (__builtin_mul_overflow(*result, 2, result)) {
                return false;
            }
        }
        return true;
    case IR_MIN:
    case IR_MAX:
        *result = (a < b) == (op == IR_MIN) ? a : b;
        return true;
    case IR_AND:
        *result = a & b;
        return true;
    case IR_OR:
        *result = a | b;
        return true;
    default: // IR_XOR, and IR_NOT with b = -1
        *result = a ^ b;
        return true;
    }
}

// These count bits, so they see their operands as `int`.
static value fold_as_int(checker *check, ir_op op, const value *operands, int count)
{
    scalar_bits bits[2] = {0};
    for (int i = 0; i < count; i++) {
        value typed = settle(check, operands[i]);
        if (is_poison(typed)) {
            return POISON;
        }
        bits[i] = typed.bits;
    }
    return value_integer((int64_t)scalar_evaluate(op, TILE_I64, TILE_I64, bits));
}

static value fold_integers(checker *check, ir_op op, const value *operands, int count)
{
    exact_int a = operands[0].integer;
    exact_int b = count > 1 ? operands[1].integer : -1;
    exact_int result = 0;
    if (op == IR_MULHI || op == IR_POPCOUNT || op == IR_CLZ) {
        return fold_as_int(check, op, operands, count);
    }
    if (op == IR_EQ || op == IR_NE) {
        return value_bool((a == b) == (op == IR_EQ));
    }
    if (op == IR_LT || op == IR_LE) {
        return value_bool(a < b || (op == IR_LE && a == b));
    }
    if (!fold_exactly(op, a, b, &result)) {
        return fail(check, here(check), "this constant is too large: the limit is 2^127");
    }
    return value_integer(result);
}

value fold_untyped(checker *check, ir_op op, const value *operands, int count)
{
    if (operands[0].kind == VALUE_INTEGER) {
        return fold_integers(check, op, operands, count);
    }
    scalar_bits bits[3] = {0};
    for (int i = 0; i < count; i++) {
        bits[i] = scalar_from_double(TILE_F64, operands[i].real);
    }
    if (ir_op_table[op].flags & OP_COMPARES) {
        return value_bool(scalar_evaluate(op, TILE_BOOL, TILE_F64, bits));
    }
    return value_real(scalar_to_double(TILE_F64, scalar_evaluate(op, TILE_F64, TILE_F64, bits)));
}
