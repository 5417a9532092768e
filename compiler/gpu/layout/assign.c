// Gives every tile a place, and every instruction its operands where it needs them. Afterwards
// elementwise and shape operations on registers move no data between warps.
#include "compiler/gpu/layout/convert.h"

// A slice of extent 1 goes through shared memory by itself, at the cost of a barrier. If its tile
// has more users than this, one copy of the whole serves all its slices.
#define MOST_SLICES 4

static void need_operands(converter *state, ir_inst *inst, const layout *in)
{
    for (int i = 0; i < inst->operand_count; i++) {
        inst->operands[i] = convert_to_layout(state, inst->operands[i], in);
    }
}

static void make_results_in(converter *state, ir_inst *inst, const layout *in)
{
    for (int i = 0; i < inst->result_count; i++) {
        if (!layout_equal(convert_home(state, inst->results[i]), in)) {
            convert_result(state, inst, i, gpu_in_registers(state->plan->memory, in));
        }
    }
}

static void make_result_in_buffer(converter *state, ir_inst *inst)
{
    shared_format dense = shared_dense(&inst->results[0]->type);
    convert_result(state, inst, 0, gpu_in_new_buffer(state->plan->memory, &dense));
}

// The general way for a reshape or slice: another view of the operand in shared memory.
static void read_through_view(converter *state, ir_inst *inst)
{
    const ir_type *type = &inst->results[0]->type;
    ir_value *buffer = convert_to_dense_buffer(state, inst->operands[0]);
    shared_format format = inst->op == IR_RESHAPE
                               ? shared_dense(type)
                               : shared_slice(buffer->place->format, inst->index, inst->start,
                                              inst->step, type->shape[inst->index]);
    ir_builder builder = ir_builder_before(state->kernel, inst);
    const gpu_place *place = gpu_in_buffer(state->plan->memory, buffer->place->buffer, &format);
    gpu_become(inst, IR_FROM_SHARED, gpu_build_placed(&builder, IR_VIEW, *type, buffer, place),
               NULL);
}

static void assign_relabelling(converter *state, ir_inst *inst)
{
    arena *memory = state->plan->memory;
    const layout *result = convert_home(state, inst->results[0]);
    const layout **needed = ARENA_NEW(memory, const layout *, inst->operand_count);
    bool relabels = true;
    for (int i = 0; i < inst->operand_count && relabels; i++) {
        bool is_spread = inst->op == IR_BROADCAST && inst->operands[i]->type.rank == 0;
        needed[i] = is_spread ? state->scalar_layout : gpu_operand_layout(memory, inst, i, result);
        relabels = needed[i] != NULL;
    }
    if (!relabels && inst->op == IR_RESHAPE) {
        read_through_view(state, inst);
        return;
    }
    for (int i = 0; i < inst->operand_count; i++) {
        const layout *in = relabels ? needed[i] : convert_home(state, inst->operands[i]);
        inst->operands[i] = convert_to_layout(state, inst->operands[i], in);
    }
    if (!relabels) {
        make_result_in_buffer(state, inst);
    }
}

static void assign_slice(converter *state, ir_inst *inst)
{
    const layout *from = convert_home(state, inst->operands[0]);
    const layout *result = convert_home(state, inst->results[0]);
    const layout *sliced = gpu_result_layout(state->plan->memory, inst, from);
    if (sliced && layout_equal(sliced, result)) {
        need_operands(state, inst, from);
    } else if (result->shape[inst->index] == 1 &&
               (state->uses[inst->operands[0]->id] <= MOST_SLICES ||
                !gpu_can_copy_whole(state->plan, &inst->operands[0]->type))) {
        need_operands(state, inst, from);
        make_result_in_buffer(state, inst);
    } else {
        read_through_view(state, inst);
    }
}

// The layout of the first tile that has a place, or NULL.
static const layout *first_held(ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        if (values[i]->place) {
            return values[i]->place->layout;
        }
    }
    return NULL;
}

static void assign_reduce(converter *state, ir_inst *inst)
{
    const layout *from = first_held(inst->operands, inst->operand_count);
    from = from ? from : convert_home(state, inst->operands[0]);
    need_operands(state, inst, from);
    make_results_in(state, inst, layout_collapse(state->plan->memory, from, inst->axes));
}

static void assign_dot(converter *state, ir_inst *dot)
{
    const gpu_dot *chosen = dot->note->dot;
    const ir_value *left = dot->operands[0];
    const layout *fragments =
        layout_resized(state->plan->memory, chosen->operands[0], left->type.shape);
    bool left_in_fragments = chosen->kind != DOT_FMA && left->place && left->place->layout &&
                             (layout_equal(left->place->layout, fragments) ||
                              (ir_defining_region(left) == dot->parent &&
                               convert_can_shuffle(left->place->layout, fragments)));
    if (left_in_fragments) {
        dot->operands[0] = convert_to_layout(state, dot->operands[0], fragments);
    }
    for (int i = left_in_fragments; i < 2; i++) {
        if (!gpu_buffer_of(dot->operands[i])) {
            dot->operands[i] = convert_to_dot_buffer(state, dot, i);
        }
        gpu_buffer_of(dot->operands[i])->read_by_wgmma |= chosen->kind == DOT_WGMMA;
    }
    dot->operands[2] = convert_to_layout(state, dot->operands[2], chosen->result);
    make_results_in(state, dot, chosen->result);
}

// One thread performs an atomic, so its copies learn the result through shared memory. Barriers
// carry its order to all the block's threads; after it, the one for that exchange serves.
static void finish_atomic(converter *state, ir_inst *inst, const layout *in)
{
    bool is_used = inst->note->access->result_used;
    if (inst->access->sync & SYNC_RELEASE) {
        ir_builder before = ir_builder_before(state->kernel, inst);
        ir_build(&before, IR_BARRIER, NULL, 0);
    }
    if (!is_used) {
        inst->results[0]->place = gpu_in_registers(state->plan->memory, in);
    } else if (in->copy_mask) {
        convert_result(state, inst, 0, gpu_in_registers(state->plan->memory, in));
    } else {
        make_results_in(state, inst, in);
    }
    if (inst->access->sync & SYNC_ACQUIRE && !(is_used && in->copy_mask)) {
        ir_builder after = gpu_builder_after(state->kernel, inst);
        ir_build(&after, IR_BARRIER, NULL, 0);
    }
}

// Whether an access should move its tile, through shared memory, to a layout that suits it.
static bool is_better_staged(gpu_plan *plan, const ir_inst *inst, const layout *in)
{
    if (gpu_access_tolerates(plan, inst, in)) {
        return false;
    }
    const layout *better = gpu_access_layout(plan, inst);
    return !layout_equal(in, better) &&
           gpu_can_stage(plan, inst, shared_for_exchange(ir_access_type(inst), in, better).bytes,
                         false);
}

static void assign_access(converter *state, ir_inst *inst)
{
    gpu_plan *plan = state->plan;
    const layout *in = inst->result_count ? convert_home(state, inst->results[0])
                                          : first_held(inst->operands, inst->operand_count);
    bool by_tma = in && gpu_try_tma_store(plan, inst, in);
    bool must_stay = by_tma || state->kernel == plan->producer;
    if (!in || (!must_stay && is_better_staged(plan, inst, in))) {
        in = gpu_access_layout(plan, inst);
    }
    need_operands(state, inst, in);
    if (inst->op == IR_ATOMIC) {
        finish_atomic(state, inst, in);
    } else {
        make_results_in(state, inst, in);
    }
}

static void assign_fill(converter *state, ir_inst *inst)
{
    const layout *in = inst->note->access->layout;
    if (in) {
        const int *shape = inst->results[0]->type.shape;
        need_operands(state, inst, layout_resized(state->plan->memory, in, shape));
    }
}

static void assign_buffered(converter *state, ir_inst *inst)
{
    for (int i = 0; i < inst->operand_count; i++) {
        if (inst->operands[i]->type.rank) {
            inst->operands[i] = convert_to_dense_buffer(state, inst->operands[i]);
        }
    }
    if (inst->result_count && inst->results[0]->type.rank) {
        make_result_in_buffer(state, inst);
    }
}

// The last operands of `inst` become the results of `owner`.
static void assign_carried(converter *state, ir_inst *inst, const ir_inst *owner, int first)
{
    for (int i = 0; owner && i < owner->result_count; i++) {
        inst->operands[first + i] = convert_to_layout(state, inst->operands[first + i],
                                                      convert_home(state, owner->results[i]));
    }
}

static void assign_region(converter *state, ir_region *region);

static void assign_instruction(converter *state, ir_inst *inst)
{
    switch (inst->op) {
    case IR_IF:
        assign_region(state, inst->regions[1]);
        assign_region(state, inst->regions[0]);
        break;
    case IR_FOR:
    case IR_LOOP:
        assign_region(state, inst->regions[0]);
        assign_carried(state, inst, inst, inst->operand_count - inst->result_count);
        break;
    case IR_SUM_MEMBERS:
        assign_carried(state, inst, inst, 0);
        break;
    case IR_YIELD:
        assign_carried(state, inst, inst->parent->owner, 0);
        break;
    case IR_BROADCAST:
    case IR_PERMUTE:
    case IR_RESHAPE:
    case IR_CAT:
        assign_relabelling(state, inst);
        break;
    case IR_SLICE:
        assign_slice(state, inst);
        break;
    case IR_TAKE:
        inst->operands[0] = convert_to_dense_buffer(state, inst->operands[0]);
        inst->operands[1] =
            convert_to_layout(state, inst->operands[1], convert_home(state, inst->results[0]));
        break;
    case IR_REDUCE:
        assign_reduce(state, inst);
        break;
    case IR_DOT:
        assign_dot(state, inst);
        break;
    case IR_LOAD:
    case IR_STORE:
    case IR_ATOMIC:
        assign_access(state, inst);
        break;
    case IR_PREFETCH:
        need_operands(state, inst, convert_home(state, inst->results[0]));
        break;
    case IR_FILL:
        assign_fill(state, inst);
        break;
    case IR_PRINT:
    case IR_BLOCK_CALL:
        assign_buffered(state, inst);
        break;
    case IR_COUNT:
        need_operands(state, inst, convert_home(state, inst->operands[0]));
        make_result_in_buffer(state, inst);
        break;
    case IR_TOP:
    case IR_ASSERT:
        need_operands(state, inst, convert_home(state, inst->operands[0]));
        break;
    default:
        if (ir_has_flag(inst, OP_ELEMENTWISE) || inst->op == IR_SCAN) {
            need_operands(state, inst, convert_home(state, inst->results[0]));
        }
        break;
    }
}

static void assign_region(converter *state, ir_region *region)
{
    IR_FOR_EACH_REVERSE (inst, region) {
        if (inst->result_count && inst->results[0]->type.rank && !inst->results[0]->place) {
            ir_remove(inst); // each user has its own copy by now
        } else {
            assign_instruction(state, inst);
        }
    }
}

static converter converter_new(gpu_plan *plan, ir_kernel *kernel, thread_space space)
{
    ir_type scalar = ir_scalar_type(TILE_I32);
    return (converter){
        .plan = plan,
        .kernel = kernel,
        .scalar_layout = layout_coalesced(plan->memory, &scalar, space, (layout_wishes){0}),
        .known = ARENA_NEW(plan->memory, struct version *, kernel->value_count),
        .uses = gpu_count_uses(kernel),
        .no_map = ARENA_NEW(plan->memory, ir_value *, kernel->value_count),
    };
}

static void place_values(const converter *state, const bool *is_free, ir_value **values, int count)
{
    for (int i = 0; i < count; i++) {
        ir_value *value = values[i];
        if (value->type.rank && !value->place && !is_free[value->id]) {
            value->place = gpu_in_registers(state->plan->memory, state->homes[value->id]);
        }
    }
}

void gpu_assign_layouts(gpu_plan *plan)
{
    converter state = converter_new(plan, plan->kernel, plan->space);
    const bool *is_free = gpu_find_free_tiles(plan->kernel);
    state.homes = gpu_choose_layouts(plan, is_free);
    IR_WALK (inst, plan->kernel->body) {
        place_values(&state, is_free, inst->results, inst->result_count);
        if (ir_is_loop(inst)) {
            place_values(&state, is_free, inst->regions[0]->params, inst->regions[0]->param_count);
        }
    }
    assign_region(&state, plan->kernel->body);
    opt_dead_code(plan->kernel);

    // The producer makes every tile again for the fill that needs it, and so converts nothing.
    if (plan->producer) {
        state = converter_new(plan, plan->producer, thread_space_of(WARPGROUP_THREADS));
        assign_region(&state, plan->producer->body);
    }
}
