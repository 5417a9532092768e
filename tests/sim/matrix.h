// A warp's share of a tensor-core product, taken out of its fragments. Lane 4g + t holds parts of
// rows g and g + 8.
#ifndef SIM_MATRIX_H
#define SIM_MATRIX_H

#include "tests/sim/machine.h"

#pragma GCC visibility push(hidden)

enum {
    MAX_ROWS = 16,
    MAX_DEPTH = 32,
    MAX_COLUMNS = 256
};

// Doubles hold every operand, and every sum of integers, exactly.
typedef struct {
    int rows, columns, depth;
    double a[MAX_ROWS][MAX_DEPTH];
    double b[MAX_DEPTH][MAX_COLUMNS];
    double sum[MAX_ROWS][MAX_COLUMNS];
} matrix_product;

void matrix_read_a(warp *w, matrix_product *product, const operand *registers, ptx_type type);

// With no registers, the sum starts at zero.
void matrix_read_sum(warp *w, matrix_product *product, const operand *registers, ptx_type type);

// Adds a * b to the sum, and rounds it once into the instruction's destination.
void matrix_finish(warp *w, matrix_product *product, const instruction *in);

static inline double element_value(ptx_type type, uint64_t bits)
{
    return type_is_float(type) ? float_value(type, bits)
                               : (double)(int64_t)integer_value(type, bits);
}

#pragma GCC visibility pop

#endif
