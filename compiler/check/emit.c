// Making instructions and regions for the checker.
#include "compiler/check/checker.h"

// Exits add levels to those that the source has.
#define MAX_REGION_DEPTH (3 * MAX_NESTING)

typedef struct {
    ir_value *constant;
    uint32_t hash;
} pooled;

// An open-addressed set of the kernel's constants, and of their broadcasts.
typedef struct constant_pool {
    pooled *slots;
    int capacity, count;
    ir_inst *last;
    ir_value *truths[2];
} constant_pool;

void emit_start(checker *check)
{
    check->kernel = ir_kernel_new(check->context, check->signature);
    check->builder = (ir_builder){check->kernel, check->kernel->body, .before = NULL};
    check->pool = ARENA_NEW(check->memory, constant_pool, 1);
}

// Drops the constants and parameters that nothing came to use.
void emit_finish(checker *check)
{
    ir_region *body = check->kernel->body;
    int *uses = ARENA_NEW(check->memory, int, check->kernel->value_count);
    IR_WALK (inst, body) {
        for (int i = 0; i < inst->operand_count; i++) {
            uses[inst->operands[i]->id]++;
        }
    }
    IR_FOR_EACH_REVERSE (inst, body) {
        bool is_leaf = inst->op == IR_CONSTANT || inst->op == IR_PARAM || inst->op == IR_EXTENT;
        if ((is_leaf || inst->op == IR_BROADCAST) && !uses[inst->results[0]->id]) {
            ir_remove(inst);
            if (!is_leaf) {
                uses[inst->operands[0]->id]--;
            }
        }
    }
}

void focus(checker *check, source_span span)
{
    check->builder.span = check->library_call.start ? check->library_call : span;
}

source_span here(const checker *check)
{
    return check->builder.span;
}

static uint32_t constant_hash(const ir_type *type, scalar_bits bits)
{
    const uint64_t mixer = 0x9E3779B97F4A7C15U;
    uint64_t hash = (bits ^ bits >> 32) * mixer + type->element;
    for (int axis = 0; axis < type->rank; axis++) {
        hash = hash * mixer + type->shape[axis];
    }
    return (uint32_t)(hash * mixer >> 32);
}

// With no type, the first free slot for the hash.
static pooled *pool_slot(const constant_pool *pool, uint32_t hash, const ir_type *type,
                         scalar_bits bits)
{
    for (uint32_t probe = hash;; probe++) {
        pooled *slot = &pool->slots[probe & (pool->capacity - 1)];
        scalar_bits held = 0;
        if (!slot->constant ||
            (type && slot->hash == hash && ir_same_type(&slot->constant->type, type) &&
             ir_is_constant(slot->constant, &held) && held == bits)) {
            return slot;
        }
    }
}

static void pool_reserve(checker *check)
{
    constant_pool *pool = check->pool;
    if (4 * (pool->count + 1) <= 3 * pool->capacity) {
        return;
    }
    constant_pool old = *pool;
    pool->capacity = old.capacity ? 4 * old.capacity : 32;
    pool->slots = ARENA_NEW(check->memory, pooled, pool->capacity);
    for (int i = 0; i < old.capacity; i++) {
        if (old.slots[i].constant) {
            *pool_slot(pool, old.slots[i].hash, NULL, 0) = old.slots[i];
        }
    }
}

ir_value *emit_constant(checker *check, const ir_type *type, scalar_bits bits)
{
    constant_pool *pool = check->pool;
    ir_type scalar_type = ir_scalar_type(type->element);
    ir_value *scalar = type->rank ? emit_constant(check, &scalar_type, bits) : NULL;
    pool_reserve(check);
    uint32_t hash = constant_hash(type, bits);
    pooled *slot = pool_slot(pool, hash, type, bits);
    if (!slot->constant) {
        ir_region *body = check->kernel->body;
        ir_inst *before = pool->last ? pool->last->next : body->first;
        ir_builder top = {check->kernel, body, before, here(check)};
        slot->hash = hash;
        slot->constant = scalar ? ir_build_broadcast(&top, scalar, type)
                                : ir_build_constant(&top, type->element, bits);
        pool->last = slot->constant->inst;
        pool->count++;
    }
    return slot->constant;
}

value emit_leaf(checker *check, ir_op op, int index, tile_dtype type)
{
    ir_inst *inst = ir_build(&check->builder, op, NULL, 0);
    inst->index = index;
    return value_tile(ir_add_result(check->kernel, inst, ir_scalar_type(type)));
}

ir_value *emit_bool(checker *check, bool truth)
{
    ir_value **known = &check->pool->truths[truth];
    if (!*known) {
        *known = emit_value(check, value_bool(truth));
    }
    return *known;
}

ir_value *emit_value(checker *check, value number)
{
    ir_type type = type_of(number);
    return emit_spread(check, number, &type);
}

// It stays out of the pool, where it would be taken for a constant that never wrapped.
static ir_value *emit_wrapped(checker *check, value number, const ir_type *shape)
{
    ir_type scalar = ir_scalar_type(TILE_I64);
    ir_value *exact = emit_constant(check, &scalar,
                                    scalar_cast(number.type, TILE_I64, number.bits) + number.lost);
    ir_builder top = {check->kernel, check->kernel->body, exact->inst->next, here(check)};
    wrapped_constant pair = {ir_build_constant(&top, number.type, number.bits), exact,
                             number.overflow};
    index_notes *notes = &check->index_notes;
    ARENA_PUSH(check->memory, notes->constants, notes->constant_count, pair);
    return ir_build_broadcast(&top, pair.wrapped, shape);
}

ir_value *emit_spread(checker *check, value number, const ir_type *shape)
{
    if (number.kind == VALUE_CONSTANT && (number.lost || number.overflow.start)) {
        return emit_wrapped(check, number, shape);
    }
    if (number.kind == VALUE_CONSTANT) {
        ir_type type = ir_with_element(*shape, number.type);
        return emit_constant(check, &type, number.bits);
    }
    ir_value *tile = number.ir;
    if (tile->type.rank && tile->type.rank < shape->rank) {
        ir_type padded = *shape;
        int added = shape->rank - tile->type.rank;
        for (int axis = 0; axis < shape->rank; axis++) {
            padded.shape[axis] = axis < added ? 1 : tile->type.shape[axis - added];
        }
        tile = emit_reshape(check, tile, &padded);
    }
    return ir_build_broadcast(&check->builder, tile, shape);
}

ir_value *emit_reshape(checker *check, ir_value *tile, const ir_type *shape)
{
    if (ir_same_shape(&tile->type, shape) || !tile->type.rank) {
        return ir_build_broadcast(&check->builder, tile, shape);
    }
    ir_type type = ir_with_element(*shape, tile->type.element);
    return ir_build_unary(&check->builder, IR_RESHAPE, type, tile);
}

// The positions along one axis of `shape`, with an extent of 1 on the others.
ir_value *emit_arange(checker *check, tile_dtype type, const ir_type *shape, int axis)
{
    ir_type line = {type, 1, {shape->shape[axis]}};
    ir_inst *inst = ir_build(&check->builder, IR_ARANGE, NULL, 0);
    ir_type turned = *shape;
    for (int other = 0; other < shape->rank; other++) {
        turned.shape[other] = other == axis ? shape->shape[axis] : 1;
    }
    return emit_reshape(check, ir_add_result(check->kernel, inst, line), &turned);
}

ir_value *emit_slice(checker *check, ir_value *tile, int axis, int start, int count, int step)
{
    step = count == 1 ? 1 : step;
    if (count == tile->type.shape[axis] && step == 1) {
        return tile;
    }
    ir_type type = tile->type;
    type.shape[axis] = count;
    ir_value *slice = ir_build_unary(&check->builder, IR_SLICE, type, tile);
    slice->inst->index = axis;
    slice->inst->start = start;
    slice->inst->step = step;
    return slice;
}

ir_value *emit_take(checker *check, ir_value *tile, ir_value *indices, int axis)
{
    ir_inst *inst = ir_build(&check->builder, IR_TAKE, (ir_value *[]){tile, indices}, 2);
    inst->index = axis;
    return ir_add_result(check->kernel, inst, ir_with_element(indices->type, tile->type.element));
}

ir_inst *emit_statement(checker *check, ir_op op, ir_value *const *operands, int count)
{
    check->statement_operations++;
    return ir_build(&check->builder, op, operands, count);
}

ir_inst *emit_yield(checker *check, ir_region *region)
{
    ir_builder end = {check->kernel, region, NULL, region->owner->span};
    check->statement_operations++;
    return ir_build(&end, IR_YIELD, NULL, 0);
}

ir_region *region_enter(checker *check, ir_region *region)
{
    if (++check->region_depth > MAX_REGION_DEPTH) {
        fail(check, here(check), "branches and loops are nested too deeply once calls are inlined");
        report_help(check->context, "what follows an early exit counts as nested in it");
        check->has_stopped = true;
    }
    ir_region *outer = check->builder.region;
    check->builder.region = region;
    return outer;
}

void region_leave(checker *check, ir_region *outer)
{
    check->region_depth--;
    check->builder.region = outer;
}

void region_splice(ir_builder *builder, ir_region *region)
{
    while (region->first && region->first->op != IR_YIELD) {
        ir_inst *inst = region->first;
        ir_remove(inst);
        ir_insert(builder, inst);
    }
}

void region_flatten(checker *check, ir_region *region)
{
    IR_FOR_EACH (inst, region) {
        if (inst->op != IR_IF) {
            continue;
        }
        ir_builder builder = ir_builder_before(check->kernel, inst);
        for (int side = 0; side < 2; side++) {
            region_flatten(check, inst->regions[side]);
            region_splice(&builder, inst->regions[side]);
        }
        for (int i = 0; i < inst->result_count; i++) {
            ir_value *result = inst->results[i];
            ir_value *operands[] = {ir_build_broadcast(&builder, inst->operands[0], &result->type),
                                    inst->regions[0]->last->operands[i],
                                    inst->regions[1]->last->operands[i]};
            // The select takes over the value itself, so no use needs to change.
            ir_inst *select = ir_build(&builder, IR_SELECT, operands, 3);
            ARENA_PUSH(check->memory, select->results, select->result_count, result);
            result->inst = select;
            result->index = 0;
        }
        ir_remove(inst);
    }
}
