// Gives a tile in whatever place its user needs: another layout, or a buffer. Each conversion is
// made once and shared by all who ask. The kernel must be walked backwards, users before
// definitions, since a free tile is made again for each user, and its operands are then needed in
// the new layout too.
#ifndef COMPILER_GPU_LAYOUT_CONVERT_H
#define COMPILER_GPU_LAYOUT_CONVERT_H

#include "compiler/gpu/passes.h"

typedef struct {
    gpu_plan *plan;
    ir_kernel *kernel;
    const layout *scalar_layout;
    const layout **homes;   // by id: where a tile with no place is made if nothing else decides
    struct version **known; // by id: the other places in which a tile already is
    const int *uses;
    ir_value **no_map; // an empty map for ir_clone
} converter;

// Where the tile is, or would be made.
const layout *convert_home(const converter *state, const ir_value *value);
// Whether a tile goes from one to the other without shared memory.
bool convert_can_shuffle(const layout *from, const layout *to);
// A tile with no place, or a small load, is made again, before its definition. Any other is
// converted after it.
ir_value *convert_to_layout(converter *state, ir_value *value, const layout *in);
ir_value *convert_to_dense_buffer(converter *state, ir_value *value);
ir_value *convert_to_dot_buffer(converter *state, const ir_inst *dot, int operand);
// Lets the instruction make a result in this place, and moves it from there to its users'.
void convert_result(converter *state, ir_inst *inst, int index, const gpu_place *made);

#endif
