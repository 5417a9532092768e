// Makes twins of blocks that are neighbours along the first axis of the order. The two run as a
// cluster, each with its own tiles and its own producer. Where both load the same tile, each
// producer fetches half of it, and TMA writes that half to both. The L2 cache is then read less.
//
// A slot of such a ring is free only when both twins have read it, so they must take the same way
// through the kernel. If a launch has an odd number of blocks along that axis, the two blocks of a
// cluster are no neighbours, and each loads for itself.
#include "compiler/gpu/passes.h"

// With this many products for each loaded element, the dots never wait for the L2 cache.
#define ENOUGH_REUSE 200

static bool any_of(const bool *marks, ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        if (marks[values[i]->id]) {
            return true;
        }
    }
    return false;
}

static bool mark(bool *marks, const ir_value *value, bool reason)
{
    bool is_new = reason && !marks[value->id];
    marks[value->id] |= reason;
    return is_new;
}

static bool mark_results(bool *differs, const ir_inst *inst, int axis)
{
    bool changed = false;
    for (int i = 0; i < inst->result_count; i++) {
        bool reason = inst->op == IR_BLOCK_ID && inst->index == axis;
        if (inst->op == IR_IF) {
            reason = differs[inst->regions[0]->last->operands[i]->id] ||
                     differs[inst->regions[1]->last->operands[i]->id];
        } else if (ir_is_loop(inst)) {
            reason = differs[loop_first(inst, i)->id] || differs[loop_next(inst, i)->id];
            changed |= mark(differs, loop_param(inst, i), reason);
        } else {
            reason |= any_of(differs, inst->operands, inst->operand_count);
        }
        changed |= mark(differs, inst->results[i], reason);
    }
    return changed;
}

// By value id: whether twins may compute different values. NULL if they may go different ways.
static const bool *find_differences(const gpu_plan *plan)
{
    bool *differs = ARENA_NEW(plan->memory, bool, plan->producer->value_count);
    for (bool changed = true; changed;) {
        changed = false;
        IR_WALK (inst, plan->producer->body) {
            changed |= mark_results(differs, inst, plan->grid_axes[0]);
        }
    }
    IR_WALK (inst, plan->producer->body) {
        int controls = inst->op == IR_FOR ? 3 : inst->op == IR_IF;
        if (any_of(differs, inst->operands, controls) ||
            (inst->op == IR_LOOP && differs[loop_condition(inst)->id])) {
            return NULL;
        }
    }
    return differs;
}

// One twin could wait there for the other, which cannot pass the rings alone.
static bool synchronises_before_a_ring(const ir_region *body)
{
    bool has_synchronised = false;
    IR_WALK (inst, body) {
        bool synchronises = ir_sync_of(inst) != SYNC_RELAXED;
        for (const ir_inst *loop = synchronises ? gpu_loop_around(inst) : NULL; loop;
             loop = gpu_loop_around(loop)) {
            if (ir_contains(loop->regions[0], IR_RING_WAIT)) {
                return true;
            }
        }
        has_synchronised |= synchronises;
        if (has_synchronised && inst->op == IR_RING_WAIT) {
            return true;
        }
    }
    return false;
}

static bool allows_twins(const gpu_plan *plan)
{
    const gpu_target *target = plan->options->target;
    return plan->producer && target->has_multicast && gpu_largest_cluster(target) >= TWINS &&
           !plan->members && plan->order != ORDER_PAIRS && gpu_fills_only_by_tma(plan) &&
           !synchronises_before_a_ring(plan->kernel->body);
}

// Twins wait for each other, which pays only if the dots are short of data, and a second warpgroup
// can work meanwhile.
static bool is_bound_by_loads(const gpu_plan *plan)
{
    int64_t loaded = 0;
    int64_t multiplied = 0;
    IR_WALK (inst, plan->producer->body) {
        if (inst->op == IR_FILL && gpu_buffer_of(inst->results[0])->ring->in_loop) {
            loaded += inst->results[0]->place->format->bytes;
        }
    }
    IR_WALK (inst, plan->kernel->body) {
        if (inst->op == IR_DOT && gpu_is_in_inner_loop(inst)) {
            const ir_type *left = &inst->operands[0]->type;
            multiplied += ir_element_count(&inst->results[0]->type) * left->shape[left->rank - 1] *
                          dtype_bytes(left->element);
        }
    }
    return plan->warps > WARPGROUP_WARPS && multiplied < ENOUGH_REUSE * loaded;
}

void gpu_multicast_fills(gpu_plan *plan)
{
    const bool *differs =
        allows_twins(plan) && is_bound_by_loads(plan) ? find_differences(plan) : NULL;
    if (!differs) {
        return;
    }
    IR_WALK (inst, plan->producer->body) {
        if (inst->op != IR_FILL || differs[inst->results[0]->id]) {
            continue;
        }
        gpu_ring *ring = gpu_buffer_of(inst->results[0])->ring;
        if (ring->in_loop && gpu_halve_boxes(plan, inst)) {
            inst->note->access->is_multicast = ring->is_multicast = plan->has_twins = true;
        }
    }
}
