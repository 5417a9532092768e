// Floating-point arithmetic, exact to IEEE 754 in every rounding mode.
//
// Types narrower than f64 compute in doubles. The double is rounded to odd where that matters,
// which keeps enough of the exact result for the one real rounding. An approximate instruction
// gives the nearest value, which is within every bound that PTX states but need not be the GPU's.
#include <fenv.h>
#include <math.h>

#include "tests/sim/lanes.h"

// The variants of the rows in the table below.
typedef enum {
    ADD,
    SUBTRACT,
    MULTIPLY,
    FUSED,
    MINIMUM,
    MAXIMUM,
    DIVIDE,
    RECIPROCAL,
    ROOT,
    RECIPROCAL_ROOT,
    SINE,
    COSINE,
    LOG2,
    EXP2,
    TANH,
} operation;

static double evaluate(const form *f, double a, double b, double c)
{
    switch ((operation)f->op->variant) {
    case ADD:
        return a + b;
    case SUBTRACT:
        return a - b;
    case MULTIPLY:
        return a * b;
    case FUSED:
        return fma(a, b, c);
    case MINIMUM:
    case MAXIMUM:
        if (has(f, MOD_XORSIGN)) {
            double sign = copysign(1, a) * copysign(1, b);
            return sign *
                   float_extreme(fabs(a), fabs(b), f->op->variant == MAXIMUM, has(f, MOD_KEEP_NAN));
        }
        return float_extreme(a, b, f->op->variant == MAXIMUM, has(f, MOD_KEEP_NAN));
    case DIVIDE:
        // The approximate form multiplies by a reciprocal, which is flushed to zero.
        return has(f, MOD_APPROX) && fabs(b) > 0x1p126 ? a * copysign(0, b) : a / b;
    case RECIPROCAL:
        return 1 / a;
    case ROOT:
        return sqrt(a);
    case RECIPROCAL_ROOT:
        return 1 / sqrt(a);
    case SINE:
        return sin(a);
    case COSINE:
        return cos(a);
    case LOG2:
        return log2(a);
    case EXP2:
        return exp2(a);
    default:
        return tanh(a);
    }
}

// The volatiles keep the arithmetic between the two changes of mode.
static double evaluate_directed(const form *f, const double *x)
{
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    volatile double a = x[0];
    volatile double b = x[1];
    volatile double c = x[2];
    fesetround(modes[f->rounding]);
    volatile double result = evaluate(f, a, b, c);
    fesetround(FE_TONEAREST);
    return result;
}

// The product of two narrow floats is exact, and the sum's error can be recovered exactly.
static double fuse_to_odd(const double *x)
{
    double product = x[0] * x[1];
    double sum = product + x[2];
    double from_addend = sum - product;
    double error = (product - (sum - from_addend)) + (x[2] - from_addend);
    if (!isfinite(sum) || error == 0 || (f64_bits(sum) & 1)) {
        return sum;
    }
    return as_f64((error > 0) == (sum > 0) ? f64_bits(sum) + 1 : f64_bits(sum) - 1);
}

static uint64_t compute_element(const form *f, ptx_type type, const uint64_t *bits, int shift)
{
    double x[3];
    // A second type, as in add.f32.f16, is that of all the sources but the last.
    int narrow = f->type_count < 2 ? 0 : 1 + (f->op->variant == FUSED);
    for (int i = 0; i < COUNT_OF(x); i++) {
        x[i] = operand_value(f, i < narrow ? f->type[1] : type, bits[i] >> shift);
    }
    double value;
    if (f->rounding != ROUND_NEAREST) {
        value = evaluate_directed(f, x); // two roundings in one direction are as good as one
    } else if (f->op->variant == FUSED && type != F64) {
        value = fuse_to_odd(x);
    } else {
        value = evaluate(f, x[0], x[1], x[2]);
    }
    uint64_t result = float_bits(type, clamp_result(f, value), f->rounding, false);
    return has(f, MOD_FTZ) ? float_flush(type, result) : result;
}

static uint64_t compute(const form *f, const uint64_t *bits)
{
    ptx_type type = types[f->type[0]].element;
    uint64_t low = compute_element(f, type, bits, 0);
    return type == f->type[0] ? low : low | compute_element(f, type, bits, 16) << 16;
}

// From sm_100 on there may be a third source.
static void run_extreme(warp *w, const instruction *in)
{
    if (in->operand_count == 3) {
        run_computed(w, in);
        return;
    }
    const ptx_module *module = w->launch->module;
    if (module->target < 100 || module->version < 88 || has(in->form, MOD_ABS)) {
        fault_illegal(w, "three sources need sm_100 and PTX 8.8, and no .abs");
    }
    warp_value result;
    for (int lane = 0; lane < LANES; lane++) {
        uint64_t bits[3] = {source(w, in, 1)[lane], source(w, in, 2)[lane]};
        bits[0] = compute(in->form, bits);
        bits[1] = source(w, in, 3)[lane];
        result.lane[lane] = compute(in->form, bits);
    }
    put_result(w, in, &result);
}

// These approximations for f64 use and give only the upper word.
static uint64_t compute_coarsely(const form *f, const uint64_t *bits)
{
    uint64_t upper[] = {float_flush(F64, bits[0] & ~low_bits(32)), 0, 0};
    uint64_t result = float_flush(F64, compute_element(f, F64, upper, 0));
    return isnan(as_f64(result)) ? UINT64_C(0x7fffffff00000000) : result & ~low_bits(32);
}

static inline void put_floats(warp *w, const instruction *in, const float *values)
{
    uint32_t words[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        words[lane] = f32_bits(values[lane]);
    }
    if (has(in->form, MOD_FTZ)) {
        for (int lane = 0; lane < LANES; lane++) {
            words[lane] = flush_f32(words[lane]);
        }
    }
    warp_value result;
    for (int lane = 0; lane < LANES; lane++) {
        result.lane[lane] = words[lane];
    }
    put_result(w, in, &result);
}

// The usual f32 arithmetic, for the whole warp at once.
static VECTORISED void run_nearest(warp *w, const instruction *in)
{
    float a[LANES];
    float b[LANES];
    float c[LANES];
    read_floats(w, in, 1, a);
    read_floats(w, in, 2, b);
    operation op = (operation)in->form->op->variant;
    if (op == FUSED) {
        read_floats(w, in, 3, c);
        for (int lane = 0; lane < LANES; lane++) {
            a[lane] = fmaf(a[lane], b[lane], c[lane]);
        }
    } else if (op == MULTIPLY) {
        for (int lane = 0; lane < LANES; lane++) {
            a[lane] *= b[lane];
        }
    } else {
        float sign = op == SUBTRACT ? -1 : 1;
        for (int lane = 0; lane < LANES; lane++) {
            a[lane] += sign * b[lane];
        }
    }
    put_floats(w, in, a);
}

// neg and abs change only sign bits, but PTX leaves their NaNs unspecified, and GPUs do change
// them.
static uint64_t change_sign(const form *f, const uint64_t *bits)
{
    ptx_type type = types[f->type[0]].element;
    uint64_t result = 0;
    for (int shift = 0; shift < types[f->type[0]].bits; shift += types[type].bits) {
        double value = operand_value(f, type, bits[0] >> shift);
        value = f->op->variant ? fabs(value) : -value;
        result |= float_bits(type, value, ROUND_NEAREST, false) << shift;
    }
    return result;
}

static uint64_t copy_sign(const form *f, const uint64_t *bits)
{
    uint64_t magnitude = low_bits(types[f->type[0]].bits - 1);
    return (bits[0] & ~magnitude) | (bits[1] & magnitude);
}

#define ALL_FLOATS (FLOAT_TYPES | HALF_TYPES)
#define ROUNDINGS "rn rz rm rp ftz"
#define EXTREMES "ftz NaN xorsign abs"

const opcode float_opcodes[] = {
    {"add", "dss", ONLY(F32), "rn ftz", .run = run_nearest, .variant = ADD},
    {"sub", "dss", ONLY(F32), "rn ftz", .run = run_nearest, .variant = SUBTRACT},
    {"mul", "dss", ONLY(F32), "rn ftz", .run = run_nearest, .variant = MULTIPLY},
    {"fma", "dsss", ONLY(F32), "rn ftz", .run = run_nearest, .variant = FUSED},
    {"add", "dss", ALL_FLOATS, ROUNDINGS " sat", .compute = compute, .variant = ADD},
    {"sub", "dss", ALL_FLOATS, ROUNDINGS " sat", .compute = compute, .variant = SUBTRACT},
    {"mul", "dss", ALL_FLOATS, ROUNDINGS " sat", .compute = compute, .variant = MULTIPLY},
    {"fma", "dsss", ALL_FLOATS, ROUNDINGS " sat relu", .compute = compute, .variant = FUSED},
    {"mad", "dsss", FLOAT_TYPES, ROUNDINGS " sat", .compute = compute, .variant = FUSED},
    {"min", "dss?s", ONLY(F32), EXTREMES, .run = run_extreme, .compute = compute,
     .variant = MINIMUM},
    {"max", "dss?s", ONLY(F32), EXTREMES, .run = run_extreme, .compute = compute,
     .variant = MAXIMUM},
    {"min", "dss", HALF_TYPES, EXTREMES, .compute = compute, .variant = MINIMUM},
    {"max", "dss", HALF_TYPES, EXTREMES, .compute = compute, .variant = MAXIMUM},
    {"min", "dss", ONLY(F64), "", .compute = compute, .variant = MINIMUM},
    {"max", "dss", ONLY(F64), "", .compute = compute, .variant = MAXIMUM},
    {"div", "dss", FLOAT_TYPES, ROUNDINGS " approx full", .compute = compute, .variant = DIVIDE},
    {"rcp.approx.ftz", "ds", ONLY(F64), "", .compute = compute_coarsely, .variant = RECIPROCAL},
    {"rsqrt.approx.ftz", "ds", ONLY(F64), "", .compute = compute_coarsely,
     .variant = RECIPROCAL_ROOT},
    {"rcp", "ds", FLOAT_TYPES, ROUNDINGS " approx", .compute = compute, .variant = RECIPROCAL},
    {"sqrt", "ds", FLOAT_TYPES, ROUNDINGS " approx", .compute = compute, .variant = ROOT},
    {"rsqrt.approx", "ds", FLOAT_TYPES, "ftz", .compute = compute, .variant = RECIPROCAL_ROOT},
    {"sin.approx", "ds", ONLY(F32), "ftz", .compute = compute, .variant = SINE},
    {"cos.approx", "ds", ONLY(F32), "ftz", .compute = compute, .variant = COSINE},
    {"lg2.approx", "ds", ONLY(F32), "ftz", .compute = compute, .variant = LOG2},
    {"ex2.approx", "ds", ONLY(F32) | HALF_TYPES, "ftz", .compute = compute, .variant = EXP2},
    {"tanh.approx", "ds", ONLY(F32) | HALF_TYPES, "", .compute = compute, .variant = TANH},
    {"neg", "ds", ALL_FLOATS, "ftz", .compute = change_sign},
    {"abs", "ds", ALL_FLOATS, "ftz", .compute = change_sign, .variant = 1},
    {"copysign", "dss", FLOAT_TYPES, "", .compute = copy_sign},
    {0},
};
