// Rewrites the dots that no matrix instruction takes as they are. Afterwards every dot has an M, N
// and K above 1, and only tensor cores see an f8.
#include "compiler/gpu/passes.h"

// Of a thin dot: its products may each have a sum in registers if there are no more than these.
#define MOST_SUMS 8192

static ir_value *reshape_matrix(ir_builder *builder, ir_value *value, int rows, int columns)
{
    ir_type type = value->type;
    type.shape[type.rank - 2] = rows;
    type.shape[type.rank - 1] = columns;
    return ir_build_unary(builder, IR_RESHAPE, type, value);
}

// A loop carries a vector without its axis of extent 1.
static ir_value *behind_reshape(const int *uses, ir_value *value)
{
    return ir_match(value, IR_RESHAPE) && uses[value->id] == 1 ? value->inst->operands[0] : value;
}

// The value in which the loop does nothing but accumulate this dot, or NULL.
static ir_value *carried_sum(const int *uses, const ir_inst *dot)
{
    ir_value *sum = behind_reshape(uses, dot->operands[2]);
    const ir_inst *loop = dot->parent->owner;
    bool is_carried = !sum->inst && sum->region == dot->parent && ir_is_loop(loop) &&
                      loop_index_of(sum) >= 0 &&
                      behind_reshape(uses, loop_next(loop, loop_index_of(sum))) == dot->results[0];
    return is_carried && uses[sum->id] == 1 && uses[dot->results[0]->id] == 1 ? sum : NULL;
}

// The loop adds each product to a sum of its own, and threads meet only once, after it.
static void sum_after_loop(ir_kernel *kernel, ir_inst *dot, ir_value *sum, ir_value *a, ir_value *b,
                           int summed)
{
    ir_inst *loop = dot->parent->owner;
    int carried = loop_index_of(sum);
    const ir_value *next = loop_next(loop, carried);
    ir_builder builder = ir_builder_before(kernel, loop);
    ir_value *zero = ir_build_constant(&builder, a->type.element, 0);
    ir_value *sums = loop_add_carried(kernel, loop, ir_build_broadcast(&builder, zero, &a->type));
    int added = loop->result_count - 1;

    builder = ir_builder_before(kernel, dot);
    ir_inst *step = ir_build(&builder, IR_FMA, (ir_value *[]){a, b, sums}, 3);
    loop_set_next(loop, added, ir_add_result(kernel, step, a->type));
    loop_set_next(loop, carried, sum);
    // The dot goes, and so does the reshape of its result if there is one.
    if (next->inst != dot) {
        ir_remove(next->inst);
    }
    ir_remove(dot);

    builder = gpu_builder_after(kernel, loop);
    ir_value *total = gpu_build_reduce(&builder, IR_ADD, loop->results[added], summed);
    ir_value *operands[] = {loop_first(loop, carried),
                            ir_build_unary(&builder, IR_RESHAPE, sum->type, total)};
    ir_hand_over(kernel, loop->results[carried], ir_build(&builder, IR_ADD, operands, 2));
}

// A product with a vector reads each element once, so shared memory would gain nothing.
static void expand_thin_dot(ir_builder *builder, ir_inst *dot, ir_value *sum)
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
    if (sum && summed >= 0 && dtype_is_float(type->element) &&
        ir_element_count(&a->type) <= MOST_SUMS) {
        sum_after_loop(builder->kernel, dot, sum, a, b, summed);
        return;
    }
    ir_value *product = ir_build_binary(builder, IR_MUL, a, b);
    gpu_become(dot, IR_ADD, dot->operands[2],
               summed < 0 ? product : gpu_build_reduce(builder, IR_ADD, product, summed));
}

static void prepare_dot(gpu_plan *plan, const int *uses, ir_inst *dot)
{
    ir_builder builder = ir_builder_before(plan->kernel, dot);
    const ir_type *a = &dot->operands[0]->type;
    const ir_type *b = &dot->operands[1]->type;
    int last = a->rank - 1;
    if (a->shape[last - 1] == 1 || a->shape[last] == 1 || b->shape[last] == 1) {
        expand_thin_dot(&builder, dot, carried_sum(uses, dot));
        return;
    }
    if (dtype_is_f8(a->element) && gpu_dot_kind_of(plan, dot) == DOT_FMA) {
        dot->operands[0] = ir_build_cast(&builder, dot->operands[0], TILE_F16);
        dot->operands[1] = ir_build_cast(&builder, dot->operands[1], TILE_F16);
    }
}

void gpu_prepare_dots(gpu_plan *plan)
{
    const int *uses = gpu_count_uses(plan->kernel);
    IR_WALK (inst, plan->kernel->body) {
        if (inst->op == IR_DOT) {
            prepare_dot(plan, uses, inst);
        }
    }
}
