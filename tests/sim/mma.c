// mma.sync, and the instructions that move its fragments.
#include <math.h>

#include "tests/sim/matrix.h"

static int per_register(ptx_type type)
{
    return type == F64 ? 1 : 32 / types[type].bits;
}

void matrix_read_a(warp *w, matrix_product *product, const operand *registers, ptx_type type)
{
    int packed = per_register(type);
    int halves = product->rows / 8;
    require_items(w, registers, product->rows * product->depth / (LANES * packed));
    for (int r = 0; r < registers->count; r++) {
        const uint64_t *bits = item(w, registers, r);
        for (int lane = 0; lane < LANES; lane++) {
            double *row = product->a[lane / 4 + 8 * (r % halves)];
            for (int e = 0; e < packed; e++) {
                row[packed * (lane % 4 + 4 * (r / halves)) + e] =
                    element_value(type, bits[lane] >> (e * types[type].bits));
            }
        }
    }
}

static void read_b(warp *w, matrix_product *product, const operand *registers, ptx_type type)
{
    int packed = per_register(type);
    require_items(w, registers, product->depth / (4 * packed));
    for (int r = 0; r < registers->count; r++) {
        const uint64_t *bits = item(w, registers, r);
        for (int lane = 0; lane < LANES; lane++) {
            for (int e = 0; e < packed; e++) {
                product->b[packed * (lane % 4 + 4 * r) + e][lane / 4] =
                    element_value(type, bits[lane] >> (e * types[type].bits));
            }
        }
    }
}

static double *sum_element(matrix_product *product, int index, int lane)
{
    return &product
                ->sum[lane / 4 + 8 * (index / 2 % 2)][8 * (index / 4) + 2 * (lane % 4) + index % 2];
}

void matrix_read_sum(warp *w, matrix_product *product, const operand *registers, ptx_type type)
{
    int count = product->rows * product->columns / LANES;
    int packed = per_register(type);
    if (!registers) {
        for (int row = 0; row < product->rows; row++) {
            memset(product->sum[row], 0, (size_t)product->columns * sizeof(double));
        }
        return;
    }
    require_items(w, registers, count / packed);
    for (int i = 0; i < count; i++) {
        const uint64_t *bits = item(w, registers, i / packed);
        int shift = i % packed * 16;
        for (int lane = 0; lane < LANES; lane++) {
            *sum_element(product, i, lane) =
                type == F32 ? as_f32(bits[lane]) : element_value(type, bits[lane] >> shift);
        }
    }
}

static VECTORISED void multiply(matrix_product *product)
{
    for (int row = 0; row < product->rows; row++) {
        for (int column = 0; column < product->columns; column += 8) {
            double sums[8];
            memcpy(sums, &product->sum[row][column], sizeof sums);
            for (int k = 0; k < product->depth; k++) {
                for (int i = 0; i < 8; i++) {
                    sums[i] = fma(product->a[row][k], product->b[k][column + i], sums[i]);
                }
            }
            memcpy(&product->sum[row][column], sums, sizeof sums);
        }
    }
}

static uint64_t sum_bits(const form *f, double sum)
{
    if (f->type[0] == F32) {
        return f32_bits((float)sum);
    }
    if (f->type[0] != S32) {
        return float_bits(f->type[0], sum, ROUND_NEAREST, false);
    }
    return (uint32_t)(int64_t)(has(f, MOD_SATFINITE) ? fmax(fmin(sum, INT32_MAX), INT32_MIN) : sum);
}

void matrix_finish(warp *w, matrix_product *product, const instruction *in)
{
    multiply(product);
    int count = product->rows * product->columns / LANES;
    int packed = per_register(in->form->type[0]);
    require_items(w, &in->operands[0], count / packed);
    for (int i = 0; i < count; i++) {
        uint64_t *bits = destination(w, &in->operands[0], i / packed);
        bool is_upper = i % packed;
        for (int lane = 0; lane < LANES; lane++) {
            uint64_t value = sum_bits(in->form, *sum_element(product, i, lane));
            bits[lane] = is_upper ? bits[lane] | value << 16 : value;
        }
    }
}

static bool is_known_shape(const form *f)
{
    ptx_type a = f->type[1];
    int bytes = f->k * (int)type_bytes(a);
    if (f->n != 8 || f->type_count != 4 || type_bytes(a) != type_bytes(f->type[2])) {
        return false;
    }
    if (a == F64) {
        return f->m == 8 ? f->k == 4 : f->m == 16 && (f->k == 4 || f->k == 8 || f->k == 16);
    }
    return f->m == 8 ? bytes == 16 && !type_is_float(a)
                     : f->m == 16 && (bytes == 16 || bytes == 32);
}

// Ada's tensor cores keep 13 bits after the point in a sum of 8-bit floats, and drop the rest.
static void shorten_sums(warp *w, const instruction *in)
{
    for (int i = 0; i < in->operands[0].count; i++) {
        uint64_t *bits = destination(w, &in->operands[0], i);
        for (int lane = 0; lane < LANES; lane++) {
            bits[lane] &= ~UINT64_C(0x3ff);
        }
    }
}

static void run_mma(warp *w, const instruction *in)
{
    const form *f = in->form;
    if (!is_known_shape(f)) {
        fault_illegal(w, "mma has no such shape for these types");
    }
    matrix_product product;
    product.rows = f->m;
    product.columns = f->n;
    product.depth = f->k;
    matrix_read_a(w, &product, &in->operands[1], f->type[1]);
    read_b(w, &product, &in->operands[2], f->type[2]);
    matrix_read_sum(w, &product, &in->operands[3], f->type[3]);
    matrix_finish(w, &product, in);
    if (w->launch->module->target == 89 && f->type[0] == F32 && type_bytes(f->type[1]) == 1) {
        shorten_sums(w, in);
    }
}

typedef uint16_t small_matrix[8][8];

static void matrix_to_register(small_matrix matrix, bool transposes, uint64_t *bits)
{
    for (int lane = 0; lane < LANES; lane++) {
        int g = lane / 4;
        int t = 2 * (lane % 4);
        bits[lane] = transposes ? matrix[t][g] | (uint32_t)matrix[t + 1][g] << 16
                                : matrix[g][t] | (uint32_t)matrix[g][t + 1] << 16;
    }
}

static void register_to_matrix(const uint64_t *bits, bool transposes, small_matrix matrix)
{
    for (int i = 0; i < 64; i++) {
        uint16_t *element = transposes ? &matrix[i % 8][i / 8] : &matrix[i / 8][i % 8];
        *element = (uint16_t)(bits[i / 2] >> (i % 2 * 16));
    }
}

// Lane 8j + i gives the address of row i of matrix j.
static void move_rows(warp *w, const instruction *in, small_matrix *matrices, bool stores)
{
    const form *f = in->form;
    int count = has(f, MOD_X4) ? 4 : 1 + has(f, MOD_X2);
    require_items(w, &in->operands[stores], count);
    for (int lane = 0; lane < 8 * count; lane++) {
        uint16_t *row = matrices[lane / 8][lane % 8];
        place at = place_at(w, lane, f->space, address_of(w, in, !stores, lane), 16, 16);
        if (at.owner != w->block) {
            fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "the row is not in this block's memory");
        }
        touch how = touch_by(w, lane, TOUCH_COLLECTIVE);
        if (stores) {
            race_write(w, &at, 16, &how, row);
            memcpy(at.bytes, row, 16);
        } else {
            race_read(w, &at, 16, &how);
            memcpy(row, at.bytes, 16);
        }
    }
}

static void run_load_matrix(warp *w, const instruction *in)
{
    small_matrix matrices[4];
    move_rows(w, in, matrices, false);
    for (int i = 0; i < in->operands[0].count; i++) {
        matrix_to_register(matrices[i], has(in->form, MOD_TRANS),
                           destination(w, &in->operands[0], i));
    }
}

static void run_store_matrix(warp *w, const instruction *in)
{
    small_matrix matrices[4];
    for (int i = 0; i < in->operands[1].count && i < COUNT_OF(matrices); i++) {
        register_to_matrix(item(w, &in->operands[1], i), has(in->form, MOD_TRANS), matrices[i]);
    }
    move_rows(w, in, matrices, true);
}

static void run_transpose_matrix(warp *w, const instruction *in)
{
    small_matrix matrix;
    register_to_matrix(source(w, in, 1), false, matrix);
    matrix_to_register(matrix, true, destination(w, &in->operands[0], 0));
}

#define MMA_TYPES                                                                             \
    (ONLY(F16) | ONLY(BF16) | ONLY(TF32) | FLOAT_TYPES | ONLY(E4M3) | ONLY(E5M2) | ONLY(S8) | \
     ONLY(U8) | ONLY(S32))
#define MATRIX_MODIFIERS "sync aligned m8n8 x1 x2 x4 trans shared shared::cta"

const opcode mma_opcodes[] = {
    {"mma.sync.aligned", "dsss", MMA_TYPES, "shape row col satfinite rn", .run = run_mma,
     .meets = MEET_ALL},
    {"ldmatrix", "da", ONLY(B16), MATRIX_MODIFIERS, .run = run_load_matrix, .meets = MEET_ALL},
    {"stmatrix", "as", ONLY(B16), MATRIX_MODIFIERS, .run = run_store_matrix, .meets = MEET_ALL},
    {"movmatrix.sync.aligned.m8n8.trans", "ds", ONLY(B16), "", .run = run_transpose_matrix,
     .meets = MEET_ALL},
    {0},
};
