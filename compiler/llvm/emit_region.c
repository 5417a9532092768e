// Regions, control flow, and the choice of what emits each instruction.
#include "compiler/llvm/emit.h"

// In operations on one register.
#define LONG_BLOCK 3000
#define ACCESS_WEIGHT 16
#define MOST_CONDITION_STEPS 6

typedef struct {
    LLVMValueRef *values;
    int count;
} carried_list;

const layout *emit_layout_of(const emitter *e, const ir_value *value)
{
    return value->place && value->place->layout ? value->place->layout : e->scalar_layout;
}

LLVMValueRef emit_scalar_of(const emitter *e, const ir_value *value)
{
    return e->values[value->id][0];
}

LLVMValueRef emit_register_at(const emitter *e, const ir_value *value, const coordinates *part)
{
    int index = layout_find_register(emit_layout_of(e, value), part);
    return index < 0 ? NULL : e->values[value->id][index];
}

LLVMValueRef *emit_define(emitter *e, const ir_value *value)
{
    int count = emit_layout_of(e, value)->register_count;
    e->values[value->id] = ARENA_NEW(e->memory, LLVMValueRef, count);
    return e->values[value->id];
}

// Narrow elements cross control flow packed into words.
static int packed_together(const emitter *e, const ir_value *value)
{
    int bytes = dtype_bytes(value->type.element);
    int count = bytes < 4 && value->type.element != TILE_BOOL ? 4 / bytes : 1;
    return emit_layout_of(e, value)->register_count % count ? 1 : count;
}

static carried_list flatten(emitter *e, ir_value *const *values, int count)
{
    carried_list list = {0};
    for (int i = 0; i < count; i++) {
        const LLVMValueRef *registers = e->values[values[i]->id];
        int each = packed_together(e, values[i]);
        for (int k = 0; k < emit_layout_of(e, values[i])->register_count; k += each) {
            LLVMValueRef word =
                each == 1 ? registers[k]
                          : emit_pack(e, values[i]->type.element, &registers[k], each).values[0];
            ARENA_PUSH(e->memory, list.values, list.count, word);
        }
    }
    return list;
}

static void unflatten(emitter *e, const LLVMValueRef *flat, ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        LLVMValueRef *registers = emit_define(e, values[i]);
        int each = packed_together(e, values[i]);
        for (int k = 0; k < emit_layout_of(e, values[i])->register_count; k += each) {
            words packed = {.values = {*flat++}, .count = 1};
            registers[k] = packed.values[0];
            if (each > 1) {
                emit_unpack(e, values[i]->type.element, &packed, &registers[k], each);
            }
        }
    }
}

static carried_list emit_body(emitter *e, const ir_region *region)
{
    emit_region(e, region);
    return flatten(e, region->last->operands, region->owner->result_count);
}

// Whether a scalar was made from a tile, within a few steps.
static bool comes_from_tile(const ir_value *value, int steps)
{
    const ir_inst *inst = value->inst;
    bool found = value->type.rank > 0;
    for (int i = 0; inst && steps && !found && i < inst->operand_count; i++) {
        found = comes_from_tile(inst->operands[i], steps - 1);
    }
    return found;
}

// ptxas cannot see that all lanes agree on such a condition, and would give up its uniform
// registers and plain shuffles for the rest of the loop. A vote shows it.
static LLVMValueRef condition_of(emitter *e, const ir_value *value)
{
    bool is_hidden = !e->plan->options->for_size && comes_from_tile(value, MOST_CONDITION_STEPS);
    return is_hidden ? emit_all_lanes(e, emit_scalar_of(e, value)) : emit_scalar_of(e, value);
}

static void emit_branch(emitter *e, const ir_inst *inst)
{
    branch open = emit_if(e, condition_of(e, inst->operands[0]));
    carried_list then = emit_body(e, inst->regions[0]);
    emit_else(e, &open);
    carried_list otherwise = emit_body(e, inst->regions[1]);
    emit_end_if(e, &open, then.values, otherwise.values, then.count);
    unflatten(e, then.values, inst->results, inst->result_count);
}

static LLVMValueRef is_before(emitter *e, LLVMValueRef counter, LLVMValueRef stop,
                              LLVMValueRef step)
{
    LLVMValueRef rising = emit_and(e, emit_compare(e, LLVMIntSGT, step, 0),
                                   LLVMBuildICmp(e->builder, LLVMIntSLT, counter, stop, ""));
    LLVMValueRef falling = emit_and(e, emit_compare(e, LLVMIntSLT, step, 0),
                                    LLVMBuildICmp(e->builder, LLVMIntSGT, counter, stop, ""));
    return LLVMBuildOr(e->builder, rising, falling, "");
}

// A step that would overflow ends the loop instead.
static LLVMValueRef next_counter(emitter *e, LLVMValueRef counter, LLVMValueRef stop,
                                 LLVMValueRef step, bool may_overflow)
{
    LLVMValueRef next = emit_add(e, counter, step);
    return may_overflow ? emit_select(e, is_before(e, counter, next, step), next, stop) : next;
}

// Whether the counter keeps within the type, even with its last step.
static bool counts_within(const emitter *e, const ir_inst *loop, tile_dtype type)
{
    value_range counter = e->ranges[loop->regions[0]->params[0]->id];
    value_range step = e->ranges[loop->operands[2]->id];
    bool fits =
        range_fits((wide_int)counter.min + step.min, (wide_int)counter.max + step.max, type);
    for (int i = 0; i < 3; i++) {
        value_range range = e->ranges[loop->operands[i]->id];
        fits = fits && range_fits(range.min, range.max, type);
    }
    return fits;
}

static void emit_for(emitter *e, const ir_inst *inst)
{
    const ir_region *region = inst->regions[0];
    LLVMValueRef counter = emit_scalar_of(e, inst->operands[0]);
    LLVMValueRef stop = emit_scalar_of(e, inst->operands[1]);
    LLVMValueRef step = emit_scalar_of(e, inst->operands[2]);
    bool is_narrow = counts_within(e, inst, TILE_I32);
    if (is_narrow) {
        counter = emit_low_word(e, counter);
        stop = emit_low_word(e, stop);
        step = emit_low_word(e, step);
    }
    carried_list carried = flatten(e, inst->operands + 3, inst->result_count);

    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
    LLVMBasicBlockRef head = emit_block(e);
    LLVMBasicBlockRef body = emit_block(e);
    LLVMBasicBlockRef end = emit_block(e);
    LLVMBuildBr(e->builder, head);
    emit_continue_at(e, head);
    emit_phis(e, &counter, 1, before);
    emit_phis(e, carried.values, carried.count, before);
    LLVMBuildCondBr(e->builder, is_before(e, counter, stop, step), body, end);

    emit_continue_at(e, body);
    *emit_define(e, region->params[0]) =
        is_narrow ? emit_extended(e, counter, &e->ranges[region->params[0]->id]) : counter;
    unflatten(e, carried.values, region->params + 1, inst->result_count);
    carried_list next = emit_body(e, region);
    LLVMValueRef advanced = next_counter(e, counter, stop, step, !counts_within(e, inst, TILE_I64));
    emit_join_phis(&counter, &advanced, 1, LLVMGetInsertBlock(e->builder));
    emit_join_phis(carried.values, next.values, next.count, LLVMGetInsertBlock(e->builder));
    LLVMBuildBr(e->builder, head);

    emit_continue_at(e, end);
    unflatten(e, carried.values, inst->results, inst->result_count);
}

static void emit_repeat(emitter *e, const ir_inst *inst)
{
    const ir_region *region = inst->regions[0];
    carried_list carried = flatten(e, inst->operands, inst->result_count);
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
    LLVMBasicBlockRef body = emit_block(e);
    LLVMBasicBlockRef end = emit_block(e);
    LLVMBuildBr(e->builder, body);
    emit_continue_at(e, body);
    emit_phis(e, carried.values, carried.count, before);
    unflatten(e, carried.values, region->params, inst->result_count);
    carried_list next = emit_body(e, region);
    emit_join_phis(carried.values, next.values, next.count, LLVMGetInsertBlock(e->builder));
    LLVMValueRef again = condition_of(e, region->last->operands[inst->result_count]);
    LLVMBuildCondBr(e->builder, again, body, end);
    emit_continue_at(e, end);
    unflatten(e, next.values, inst->results, inst->result_count);
}

static void emit_leaf(emitter *e, const ir_inst *inst)
{
    LLVMValueRef *result = emit_define(e, inst->results[0]);
    switch (inst->op) {
    case IR_CONSTANT:
        *result = llvm_constant(e->unit, inst->results[0]->type.element, inst->bits);
        break;
    case IR_PARAM:
        *result = e->params[inst->index].value;
        break;
    case IR_EXTENT:
        *result = e->extents[inst->index];
        break;
    case IR_STRIDE:
        *result = e->params[inst->index].strides[inst->start];
        break;
    case IR_ITEM_EXTENT:
        *result = emit_item(e, inst->index, inst->operands[0]).extents[inst->start];
        break;
    case IR_ITEM_STRIDE:
        *result = emit_item(e, inst->index, inst->operands[0]).strides[inst->start];
        break;
    case IR_RESERVE:
        *result = emit_buffer_address(e, inst->results[0]->place->buffer);
        break;
    case IR_VIEW:
        *result = emit_scalar_of(e, inst->operands[0]);
        break;
    case IR_QUOTIENT:
        *result = LLVMBuildUDiv(e->builder, emit_scalar_of(e, inst->operands[0]),
                                emit_scalar_of(e, inst->operands[1]), "");
        break;
    default:
        *result = emit_widen(e, e->grid[inst->index]);
        break;
    }
}

static void emit_cat_or_slice(emitter *e, const ir_inst *inst)
{
    (inst->results[0]->place->buffer ? emit_to_shared : emit_shape)(e, inst);
}

static void emit_any_write(emitter *e, const ir_inst *inst)
{
    if (inst->note->access->transport == TRANSPORT_TMA) {
        emit_tma_store(e, inst);
    } else {
        (inst->op == IR_STORE ? emit_store : emit_atomic)(e, inst);
    }
}

static void emit_dot(emitter *e, const ir_inst *inst)
{
    gpu_dot_kind kind = inst->note->dot->kind;
    (kind == DOT_WGMMA ? emit_wgmma : kind == DOT_MMA ? emit_mma : emit_fma_dot)(e, inst);
}

static void emit_barrier_op(emitter *e, const ir_inst *inst)
{
    if (inst->op == IR_JOIN_CLUSTER) {
        e->turn = emit_scalar_of(e, inst->operands[0]);
        branch first = emit_if(e, emit_compare(e, LLVMIntEQ, e->turn, 0));
        emit_ptx(e, "barrier.cluster.wait.aligned;");
        emit_end_if(e, &first, NULL, NULL, 0);
    } else {
        emit_barrier(e);
    }
}

// ptxas schedules each basic block by itself, and an exit that is never taken ends one.
static void emit_start_loads(emitter *e, const ir_inst *inst)
{
    (void)inst;
    emit_ptx(e, "%gexit;", emit_compare(e, LLVMIntEQ, e->grid[0], -++e->cuts));
}

// Those left out are elementwise, but for the yield, which its owner reads.
static void (*const emitters[GPU_OP_COUNT])(emitter *, const ir_inst *) = {
    [IR_CONSTANT] = emit_leaf,
    [IR_PARAM] = emit_leaf,
    [IR_EXTENT] = emit_leaf,
    [IR_STRIDE] = emit_leaf,
    [IR_ITEM_EXTENT] = emit_leaf,
    [IR_ITEM_STRIDE] = emit_leaf,
    [IR_NUM_BLOCKS] = emit_leaf,
    [IR_ARANGE] = emit_shape,
    [IR_BROADCAST] = emit_shape,
    [IR_RESHAPE] = emit_shape,
    [IR_PERMUTE] = emit_shape,
    [IR_SLICE] = emit_cat_or_slice,
    [IR_CAT] = emit_cat_or_slice,
    [IR_TAKE] = emit_from_shared,
    [IR_REDUCE] = emit_reduce,
    [IR_SCAN] = emit_scan,
    [IR_TOP] = emit_top,
    [IR_COUNT] = emit_count,
    [IR_DOT] = emit_dot,
    [IR_LOAD] = emit_load,
    [IR_STORE] = emit_any_write,
    [IR_ATOMIC] = emit_any_write,
    [IR_BLOCK_CALL] = emit_block_call,
    [IR_PRINT] = emit_print,
    [IR_ASSERT] = emit_assert,
    [IR_IF] = emit_branch,
    [IR_FOR] = emit_for,
    [IR_LOOP] = emit_repeat,
    [IR_TO_SHARED] = emit_to_shared,
    [IR_FROM_SHARED] = emit_from_shared,
    [IR_RELAYOUT] = emit_relayout,
    [IR_VIEW] = emit_leaf,
    [IR_RESERVE] = emit_leaf,
    [IR_WORKER_ID] = emit_worker_query,
    [IR_NUM_WORKERS] = emit_worker_query,
    [IR_NUM_MULTIPROCESSORS] = emit_worker_query,
    [IR_MEMBER_ID] = emit_worker_query,
    [IR_SUM_MEMBERS] = emit_sum_members,
    [IR_QUOTIENT] = emit_leaf,
    [IR_BARRIER] = emit_barrier_op,
    [IR_START_LOADS] = emit_start_loads,
    [IR_JOIN_CLUSTER] = emit_barrier_op,
    [IR_AWAIT_EARLIER] = emit_launch_order,
    [IR_ADMIT_LATER] = emit_launch_order,
    [IR_DOT_WAIT] = emit_dot_wait,
    [IR_PREFETCH] = emit_prefetch,
    [IR_FILL] = emit_ring_op,
    [IR_RING_BEGIN] = emit_ring_op,
    [IR_RING_ACQUIRE] = emit_ring_op,
    [IR_RING_COMMIT] = emit_ring_op,
    [IR_RING_WAIT] = emit_ring_op,
    [IR_RING_RELEASE] = emit_ring_op,
    [IR_RING_END] = emit_ring_op,
};

// LLVM's time grows faster than the length of a basic block. A branch that is never taken, on a
// condition of its own, cuts one in two for good.
static void cut_long_block(emitter *e, const ir_inst *inst)
{
    if (ir_has_flag(inst, OP_CONTROL) || e->in_flight) {
        e->block_weight = 0;
        return;
    }
    const ir_value *tile = inst->op == IR_STORE ? ir_access_data(inst, 0)
                           : inst->result_count ? inst->results[0]
                                                : NULL;
    int registers = tile ? emit_layout_of(e, tile)->register_count : 1;
    e->block_weight += registers + (ir_has_flag(inst, OP_ACCESS) ? ACCESS_WEIGHT : 0);
    if (e->block_weight > LONG_BLOCK) {
        e->block_weight = 0;
        e->cuts++;
        branch never = emit_if(e, emit_compare(e, LLVMIntEQ, e->grid[0], -e->cuts));
        emit_ptx(e, "");
        emit_end_if(e, &never, NULL, NULL, 0);
    }
}

void emit_instruction(emitter *e, const ir_inst *inst)
{
    llvm_set_line(e->unit, inst->span);
    (emitters[inst->op] ? emitters[inst->op] : emit_elementwise)(e, inst);
    cut_long_block(e, inst);
}

void emit_region(emitter *e, const ir_region *region)
{
    for (const ir_inst *inst = region->first; inst != region->last;) {
        inst = emit_chain(e, inst);
    }
    emit_finish_loads(e, region->last);
}
