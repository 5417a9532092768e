// The table of tile IR operations: X(NAME, printed name, operands or -1 if it varies, flags).
// Operands of an elementwise operation have the result's shape and, unless noted, its type.
#ifndef COMPILER_IR_OPS_H
#define COMPILER_IR_OPS_H

enum {
    OP_ELEMENTWISE = 1 << 0,
    OP_COMMUTES = 1 << 1,
    OP_COMPARES = 1 << 2, // gives bool, from operands of any one type
    OP_MATH = 1 << 3,     // floats only, and not correctly rounded: processors may differ
    OP_READS = 1 << 4,    // array memory
    OP_EFFECT = 1 << 5,   // stays, in order, even if no result is used
    OP_ACCESS = 1 << 6,   // has an `ir_access`
    OP_CONTROL = 1 << 7,  // its regions are control flow
};

// clang-format off
#define IR_OPS(X) \
    /* Scalars. */ \
    X(CONSTANT, "constant", 0, 0)     /* `bits` */ \
    /* These two are known to be multiples of `step`, a power of two, if that is not 0. */ \
    X(PARAM, "param", 0, 0)           /* the signature's scalar parameter `index` */ \
    X(EXTENT, "extent", 0, 0)         /* the signature's run-time extent `index`, an i64; */ \
                                      /* at most `start`, if that is not 0 */ \
    X(STRIDE, "stride", 0, 0)         /* of array `index` along axis `start`, an i64; */ \
                                      /* any number if the extent is under 2 */ \
    /* Of the item that an i64 picks from list `index`, along the list's axis `start`; an i64. */ \
    X(ITEM_EXTENT, "item_extent", 1, 0) /* 0 outside the list */ \
    X(ITEM_STRIDE, "item_stride", 1, 0) /* as STRIDE; any number if the item is empty */ \
    X(BLOCK_ID, "block_id", 0, 0)     /* along grid axis `index`, an i64 */ \
    X(NUM_BLOCKS, "num_blocks", 0, 0) \
    /* Arithmetic, on integers and on f16, bf16, f32 and f64. */ \
    X(ADD, "add", 2, OP_ELEMENTWISE | OP_COMMUTES) \
    X(SUB, "sub", 2, OP_ELEMENTWISE) \
    X(MUL, "mul", 2, OP_ELEMENTWISE | OP_COMMUTES) \
    X(DIV, "div", 2, OP_ELEMENTWISE) \
    X(MOD, "mod", 2, OP_ELEMENTWISE) \
    X(REM, "rem", 2, OP_ELEMENTWISE) /* this and QUOT round toward zero */ \
    X(NEG, "neg", 1, OP_ELEMENTWISE) \
    X(ABS, "abs", 1, OP_ELEMENTWISE) \
    X(MIN, "min", 2, OP_ELEMENTWISE | OP_COMMUTES) /* these two propagate NaN, and take bool */ \
    X(MAX, "max", 2, OP_ELEMENTWISE | OP_COMMUTES) \
    /* Integers. The first four take bool too. */ \
    X(AND, "and", 2, OP_ELEMENTWISE | OP_COMMUTES) \
    X(OR, "or", 2, OP_ELEMENTWISE | OP_COMMUTES) \
    X(XOR, "xor", 2, OP_ELEMENTWISE | OP_COMMUTES) \
    X(NOT, "not", 1, OP_ELEMENTWISE) \
    X(SHL, "shl", 2, OP_ELEMENTWISE) \
    X(SHR, "shr", 2, OP_ELEMENTWISE) \
    X(CDIV, "cdiv", 2, OP_ELEMENTWISE) \
    X(QUOT, "quot", 2, OP_ELEMENTWISE) \
    X(MULHI, "mulhi", 2, OP_ELEMENTWISE | OP_COMMUTES) \
    X(MUL_SATURATE, "mul_saturate", 2, OP_ELEMENTWISE | OP_COMMUTES) /* i64 only */ \
    X(NEXT_POW2, "next_pow2", 1, OP_ELEMENTWISE) \
    X(POPCOUNT, "popcount", 1, OP_ELEMENTWISE) \
    X(CLZ, "clz", 1, OP_ELEMENTWISE) \
    /* Floats. */ \
    X(FMA, "fma", 3, OP_ELEMENTWISE) \
    X(FMIN, "fmin", 2, OP_ELEMENTWISE | OP_COMMUTES) \
    X(FMAX, "fmax", 2, OP_ELEMENTWISE | OP_COMMUTES) \
    X(COPYSIGN, "copysign", 2, OP_ELEMENTWISE) \
    X(FLOOR, "floor", 1, OP_ELEMENTWISE) \
    X(CEIL, "ceil", 1, OP_ELEMENTWISE) \
    X(TRUNC, "trunc", 1, OP_ELEMENTWISE) \
    X(ROUND, "round", 1, OP_ELEMENTWISE) \
    X(SQRT, "sqrt", 1, OP_ELEMENTWISE) \
    X(RSQRT, "rsqrt", 1, OP_ELEMENTWISE | OP_MATH) \
    X(EXP, "exp", 1, OP_ELEMENTWISE | OP_MATH) \
    X(EXP2, "exp2", 1, OP_ELEMENTWISE | OP_MATH) \
    X(EXPM1, "expm1", 1, OP_ELEMENTWISE | OP_MATH) \
    X(LOG, "log", 1, OP_ELEMENTWISE | OP_MATH) \
    X(LOG2, "log2", 1, OP_ELEMENTWISE | OP_MATH) \
    X(LOG1P, "log1p", 1, OP_ELEMENTWISE | OP_MATH) \
    X(POW, "pow", 2, OP_ELEMENTWISE | OP_MATH) \
    X(SIN, "sin", 1, OP_ELEMENTWISE | OP_MATH) \
    X(COS, "cos", 1, OP_ELEMENTWISE | OP_MATH) \
    X(TAN, "tan", 1, OP_ELEMENTWISE | OP_MATH) \
    X(ASIN, "asin", 1, OP_ELEMENTWISE | OP_MATH) \
    X(ACOS, "acos", 1, OP_ELEMENTWISE | OP_MATH) \
    X(ATAN, "atan", 1, OP_ELEMENTWISE | OP_MATH) \
    X(ATAN2, "atan2", 2, OP_ELEMENTWISE | OP_MATH) \
    X(SINH, "sinh", 1, OP_ELEMENTWISE | OP_MATH) \
    X(COSH, "cosh", 1, OP_ELEMENTWISE | OP_MATH) \
    X(TANH, "tanh", 1, OP_ELEMENTWISE | OP_MATH) \
    X(ERF, "erf", 1, OP_ELEMENTWISE | OP_MATH) \
    X(ERFC, "erfc", 1, OP_ELEMENTWISE | OP_MATH) \
    /* Comparisons are false for NaN, but for NE. */ \
    X(EQ, "eq", 2, OP_ELEMENTWISE | OP_COMPARES | OP_COMMUTES) \
    X(NE, "ne", 2, OP_ELEMENTWISE | OP_COMPARES | OP_COMMUTES) \
    X(LT, "lt", 2, OP_ELEMENTWISE | OP_COMPARES) \
    X(LE, "le", 2, OP_ELEMENTWISE | OP_COMPARES) \
    X(SELECT, "select", 3, OP_ELEMENTWISE)   /* bool, then, else */ \
    X(CAST, "cast", 1, OP_ELEMENTWISE)       /* from any type */ \
    X(BITCAST, "bitcast", 1, OP_ELEMENTWISE) /* from any type of the same size */ \
    X(CALL, "call", -1, OP_ELEMENTWISE)      /* the user's pure function `text`; any types */ \
    X(ASM, "asm", -1, OP_ELEMENTWISE)        /* the pure inline PTX `text`; any types */ \
    /* Shapes. */ \
    X(ARANGE, "arange", 0, 0)       /* rank 1, of i32 or i64 */ \
    X(BROADCAST, "broadcast", 1, 0) /* from a scalar, or the same rank with some extents of 1 */ \
    X(RESHAPE, "reshape", 1, 0) \
    X(PERMUTE, "permute", 1, 0)     /* the result's axis i is the operand's `order[i]` */ \
    X(SLICE, "slice", 1, 0)         /* along axis `index`, element i is `start + i * step` */ \
    X(CAT, "cat", -1, 0)            /* along axis `index` */ \
    X(TAKE, "take", 2, 0)           /* tile, i64 indices of the result's shape; along `index` */ \
    /* n tiles of one shape give n tiles. The region takes 2n scalars, the earlier n first, */ \
    /* yields n, is pure, has no loop, and uses no value from outside. */ \
    X(REDUCE, "reduce", -1, 0)      /* each axis in the bit set `axes` becomes of extent 1 */ \
    X(SCAN, "scan", -1, 0)          /* inclusive, along `index`, perhaps in `reverse` */ \
    /* Of a tile of rank 1: its k greatest elements, greatest first, and their i32 positions. */ \
    /* NaN is the greatest, and of equals the earlier comes first. */ \
    X(TOP, "top", 1, 0) \
    X(COUNT, "count", 1, 0)         /* of i32[n]: how often each of the result's positions occurs */ \
    X(DOT, "dot", 3, 0)             /* [B,] M, K by [B,] K, N, added to [B,] M, N; */ \
                                    /* perhaps with `short_sums` */ \
    /* Arrays: see `ir_access`. */ \
    X(LOAD, "load", -1, OP_ACCESS | OP_READS) \
    X(STORE, "store", -1, OP_ACCESS | OP_EFFECT) \
    X(ATOMIC, "atomic", -1, OP_ACCESS | OP_READS | OP_EFFECT) \
    X(BLOCK_CALL, "block_call", -1, OP_READS | OP_EFFECT) /* `text`, with `arguments` */ \
    /* Debugging. */ \
    X(PRINT, "print", -1, OP_EFFECT)  /* `pieces[i]` before operand i, then the last piece */ \
    /* Every element is true; the signature's assert `index`. The values of its form follow, */ \
    /* each a scalar or of the same shape. Once the loop over blocks is built, so do three */ \
    /* u32s, which say what block this is. */ \
    X(ASSERT, "assert", -1, OP_EFFECT) \
    X(WATCH, "watch", -1, OP_EFFECT)  /* the interpreter tells its caller; no back end has it */ \
    /* Control flow. Each region ends in a YIELD. */ \
    X(IF, "if", 1, OP_CONTROL)      /* both regions yield the results */ \
    X(FOR, "for", -1, OP_CONTROL)   /* i64 start, stop, step, then the first carried values; */ \
                                    /* the region takes the counter and the carried values */ \
    X(LOOP, "loop", -1, OP_CONTROL) /* runs at least once; the region takes the carried */ \
                                    /* values and yields them, then whether to run again */ \
    X(YIELD, "yield", -1, 0)
// clang-format on

// A back end numbers its own operations from IR_OP_COUNT on.
typedef int ir_op;
enum {
#define X(name, text, operands, flags) IR_##name,
    IR_OPS(X)
#undef X
    IR_OP_COUNT
};

typedef struct {
    const char *name;
    int operand_count;
    unsigned flags;
} ir_op_info;

// By operation, with the back end's too, and then a row of zeros. compiler/ops.c puts it together.
extern const ir_op_info ir_op_table[];

#endif
