// A ring with room for only two stages leaves the tensor cores waiting for memory. Where a loop
// does nothing but multiply tiles that it loads, this cuts each step along K into parts, so that
// the same bytes make more stages. The terms are summed in the same order.
//
//     for k in range(start, stop, step) { acc = dot(a[i, p], b[q, j], acc) }
//
// becomes, for two parts of 64,
//
//     for turn in range(2 * steps) {
//         k = start + turn / 2 * step
//         acc = dot(a[i, p + turn % 2 * 64], b[q + turn % 2 * 64, j], acc)
//     }
#include "compiler/gpu/passes.h"

// Of a part along K. It keeps the rows of 16-bit operands as long as the widest swizzle.
#define SHORTEST_PART 64

// An operand of the dot, behind its transposes.
typedef struct {
    ir_inst *load;
    int k_axis; // of the array
} operand_load;

static bool is_modest(const value_range *ranges, const ir_value *value)
{
    return value->type.element == TILE_I64 && range_is_modest(ranges[value->id]);
}

// The dot of a loop that carries only its sum, and has only loads, transposes and work on scalars
// besides; or NULL.
static ir_inst *find_lone_dot(const ir_inst *loop)
{
    ir_inst *dot = loop->result_count == 1 ? loop_next(loop, 0)->inst : NULL;
    if (!dot || dot->op != IR_DOT || dot->operands[2] != loop_param(loop, 0)) {
        return NULL;
    }
    IR_FOR_EACH (inst, loop->regions[0]) {
        bool is_expected =
            inst == dot || inst->op == IR_LOAD || inst->op == IR_PERMUTE || inst->op == IR_YIELD;
        if (!is_expected && (!gpu_can_run_ahead(inst) || inst->results[0]->type.rank)) {
            return NULL;
        }
    }
    return dot;
}

// Its `load` is NULL if the operand cannot be cut.
static operand_load find_load(const ir_inst *dot, int side, const value_range *ranges)
{
    bool flipped = false;
    ir_inst *load = gpu_behind_transposes(dot->operands[side], &flipped)->inst;
    if (!load || load->parent != dot->parent || !gpu_is_fetchable(load, 2) ||
        !gpu_has_scalar_operands(load, load->operand_count)) {
        return (operand_load){0};
    }
    operand_load found = {.load = load};
    int count = 0;
    for (int axis = 0; axis < load->access->rank; axis++) {
        if (load->access->tile_axis[axis] == (gpu_dot_k_axis(dot, side) ^ flipped)) {
            found.k_axis = axis;
            count++;
        }
    }
    bool can_cut = count == 1 && is_modest(ranges, ir_access_position(load, found.k_axis));
    return can_cut ? found : (operand_load){0};
}

// The logarithm of the number of parts.
static int choose_cuts(const gpu_plan *plan, const ir_inst *dot)
{
    const ir_type *left = &dot->operands[0]->type;
    if (dtype_bytes(left->element) != 2 || gpu_dot_kind_of(plan, dot) != DOT_WGMMA) {
        return 0;
    }
    int64_t bytes = 2 * (ir_element_count(left) + ir_element_count(&dot->operands[1]->type));
    int hint = plan->choices.stages;
    int wanted = hint && hint < ENOUGH_STAGES ? hint : ENOUGH_STAGES;
    int cuts = 0;
    while (wanted * (bytes >> cuts) > plan->options->target->shared_bytes &&
           (left->shape[1] >> cuts) % (2 * SHORTEST_PART) == 0) {
        cuts++;
    }
    return cuts;
}

// Gives the new counter.
static ir_value *count_parts(ir_kernel *kernel, ir_inst *loop, int cuts)
{
    ir_value *start = loop->operands[0];
    ir_value *step = loop->operands[2];
    ir_builder before = ir_builder_before(kernel, loop);
    ir_value *length = ir_build_binary(&before, IR_SUB, loop->operands[1], start);
    ir_value *steps = ir_build_binary(&before, IR_CDIV, length, step);
    loop->operands[0] = ir_build_int(&before, 0);
    loop->operands[1] = ir_build_binary(&before, IR_MUL, steps, ir_build_int(&before, 1 << cuts));
    loop->operands[2] = ir_build_int(&before, 1);

    ir_region *body = loop->regions[0];
    ir_builder top = ir_builder_before(kernel, body->first);
    ir_inst *sum = ir_build(&top, IR_ADD, (ir_value *[]){start, start}, 2);
    ir_value *turn = ir_hand_over(kernel, body->params[0], sum);
    top = ir_builder_before(kernel, sum);
    ir_value *whole = ir_build_binary(&top, IR_SHR, turn, ir_build_int(&top, cuts));
    sum->operands[1] = ir_build_binary(&top, IR_MUL, whole, step);
    return turn;
}

static void cut_operand(ir_kernel *kernel, ir_inst *dot, int side, operand_load source,
                        ir_value *turn, int cuts)
{
    int axis = gpu_dot_k_axis(dot, side);
    ir_value *tile = dot->operands[side];
    for (; tile->inst != source.load; tile = tile->inst->operands[0]) {
        tile->type.shape[axis] >>= cuts;
        axis = tile->inst->order[axis];
    }
    tile->type.shape[axis] >>= cuts;

    ir_builder at = ir_builder_before(kernel, source.load);
    ir_value *part = ir_build_binary(&at, IR_AND, turn, ir_build_int(&at, (1 << cuts) - 1));
    ir_value *offset =
        ir_build_binary(&at, IR_MUL, part, ir_build_int(&at, tile->type.shape[axis]));
    ir_value **position = &source.load->operands[source.k_axis];
    *position = ir_build_binary(&at, IR_ADD, *position, offset);
}

static void shorten(const gpu_plan *plan, ir_inst *loop, ir_inst *dot, int cuts)
{
    const value_range *ranges = find_ranges(plan->kernel);
    operand_load sources[] = {find_load(dot, 0, ranges), find_load(dot, 1, ranges)};
    bool can_cut = sources[0].load && sources[1].load && sources[0].load != sources[1].load &&
                   ranges[loop->operands[2]->id].min > 0;
    for (int i = 0; i < 3; i++) {
        can_cut &= is_modest(ranges, loop->operands[i]);
    }
    ir_value *turn = can_cut ? count_parts(plan->kernel, loop, cuts) : NULL;
    for (int side = 0; turn && side < 2; side++) {
        cut_operand(plan->kernel, dot, side, sources[side], turn, cuts);
    }
}

void gpu_shorten_steps(gpu_plan *plan)
{
    if (!plan->choices.roles) {
        return;
    }
    IR_WALK (loop, plan->kernel->body) {
        ir_inst *dot = loop->op == IR_FOR ? find_lone_dot(loop) : NULL;
        int cuts = dot ? choose_cuts(plan, dot) : 0;
        if (cuts) {
            shorten(plan, loop, dot, cuts);
        }
    }
}
