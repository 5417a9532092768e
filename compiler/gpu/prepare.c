// Rewrites the dots that no matrix instruction takes as they are. Afterwards every dot has an M, N
// and K above 1, and only tensor cores see an f8.
#include "compiler/gpu/passes.h"

static ir_value *reshape_matrix(ir_builder *builder, ir_value *value, int rows, int columns)
{
    ir_type type = value->type;
    type.shape[type.rank - 2] = rows;
    type.shape[type.rank - 1] = columns;
    return ir_build_unary(builder, IR_RESHAPE, type, value);
}

// A product with a vector reads each element once, so shared memory would gain nothing.
static void expand_thin_dot(ir_builder *builder, ir_inst *dot)
{
    const ir_type *type = &dot->results[0]->type;
    int last = type->rank - 1;
    ir_value *a = ir_build_cast(builder, dot->operands[0], type->element);
    ir_value *b = ir_build_cast(builder, dot->operands[1], type->element);
    int k = a->type.shape[last];
    int summed = -1;
    if (k == 1) {
        a = ir_build_broadcast(builder, a, type);
        b = ir_build_broadcast(builder, b, type);
    } else if (type->shape[last] == 1) {
        b = ir_build_broadcast(builder, reshape_matrix(builder, b, 1, k), &a->type);
        summed = last;
    } else {
        a = ir_build_broadcast(builder, reshape_matrix(builder, a, k, 1), &b->type);
        summed = last - 1;
    }
    ir_value *product = ir_build_binary(builder, IR_MUL, a, b);
    gpu_become(dot, IR_ADD, dot->operands[2],
               summed < 0 ? product : gpu_build_reduce(builder, IR_ADD, product, 1U << summed));
}

static void prepare_dot(gpu_plan *plan, ir_inst *dot)
{
    ir_builder builder = ir_builder_before(plan->kernel, dot);
    const ir_type *a = &dot->operands[0]->type;
    const ir_type *b = &dot->operands[1]->type;
    int last = a->rank - 1;
    if (a->shape[last - 1] == 1 || a->shape[last] == 1 || b->shape[last] == 1) {
        expand_thin_dot(&builder, dot);
        return;
    }
    if (dtype_is_f8(a->element) && gpu_dot_kind_of(plan, dot) == DOT_FMA) {
        dot->operands[0] = ir_build_cast(&builder, dot->operands[0], TILE_F16);
        dot->operands[1] = ir_build_cast(&builder, dot->operands[1], TILE_F16);
    }
}

void gpu_prepare_dots(gpu_plan *plan)
{
    IR_WALK (inst, plan->kernel->body) {
        if (inst->op == IR_DOT) {
            prepare_dot(plan, inst);
        }
    }
}
