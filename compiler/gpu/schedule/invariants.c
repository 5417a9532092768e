// Moves the loads that give the same tile in every iteration out of their loop, with the work that
// follows from them alone. The result is held throughout the loop, so only innermost loops give any
// up, and only as much as is cheap to hold.
#include "compiler/gpu/passes.h"

// Of the elements that a loop may hold in registers. It may also hold a quarter of its largest
// tile.
#define FEWEST_HELD 512

typedef struct {
    bool is_fixed;     // the same in every iteration
    bool in_registers; // the loop would hold it there, or as much that follows from it
    bool leaves;
} value_note;

typedef struct {
    gpu_plan *plan;
    array_set written;
    value_note *notes; // by value id
    ir_inst *loop;
} hoister;

static value_note *note_of(const hoister *h, const ir_value *value)
{
    return &h->notes[value->id];
}

static bool is_in_body(const hoister *h, const ir_value *value)
{
    return ir_region_within(ir_defining_region(value), h->loop->regions[0]);
}

static bool is_fixed(const hoister *h, const ir_inst *inst)
{
    for (int i = 0; i < inst->operand_count; i++) {
        if (is_in_body(h, inst->operands[i]) && !note_of(h, inst->operands[i])->is_fixed) {
            return false;
        }
    }
    if (inst->op == IR_LOAD) {
        return !(gpu_arrays_read(h->plan, inst) & h->written);
    }
    return inst->result_count == 1 && (inst->op == IR_REDUCE || gpu_can_run_ahead(inst));
}

// What only dots read waits in shared memory.
static void find_registers(const hoister *h, const ir_region *region)
{
    IR_FOR_EACH_REVERSE (inst, region) {
        const value_note *result = inst->result_count ? note_of(h, inst->results[0]) : NULL;
        bool holds =
            !result || !result->is_fixed || result->in_registers || inst->op == IR_BROADCAST;
        for (int i = inst->op == IR_DOT ? 2 : 0; i < inst->operand_count; i++) {
            note_of(h, inst->operands[i])->in_registers |= holds;
        }
        for (int i = 0; inst->op == IR_IF && i < 2; i++) {
            find_registers(h, inst->regions[i]);
        }
    }
}

// Whether it follows from a load that left, and is no larger.
static bool follows(const hoister *h, const ir_inst *inst)
{
    for (int i = 0; i < inst->operand_count; i++) {
        if (note_of(h, inst->operands[i])->leaves &&
            ir_element_count(&inst->results[0]->type) <=
                ir_element_count(&inst->operands[i]->type)) {
            return true;
        }
    }
    return false;
}

static void move_out(const hoister *h, ir_inst *inst)
{
    for (int i = 0; i < inst->operand_count; i++) {
        if (is_in_body(h, inst->operands[i])) {
            move_out(h, inst->operands[i]->inst);
        }
    }
    ir_builder before = ir_builder_before(h->plan->kernel, h->loop);
    ir_remove(inst);
    ir_insert(&before, inst);
}

static void hoist_loop(const hoister *h)
{
    const ir_region *body = h->loop->regions[0];
    int64_t elements = FEWEST_HELD;
    int64_t bytes = h->plan->options->target->shared_bytes / 4;
    IR_FOR_EACH (inst, body) {
        for (int i = 0; i < inst->result_count; i++) {
            int64_t quarter = ir_element_count(&inst->results[i]->type) / 4;
            elements = quarter > elements ? quarter : elements;
            note_of(h, inst->results[i])->is_fixed = is_fixed(h, inst);
        }
    }
    find_registers(h, body);
    for (ir_inst *inst = body->first, *next = NULL; inst != body->last; inst = next) {
        next = inst->next;
        value_note *note = inst->result_count == 1 ? note_of(h, inst->results[0]) : NULL;
        if (!note) {
            continue;
        }
        // It may need a load that had to stay.
        note->is_fixed = is_fixed(h, inst);
        if (note->is_fixed && inst->op == IR_LOAD) {
            const ir_type *type = &inst->results[0]->type;
            int64_t *left = note->in_registers ? &elements : &bytes;
            int64_t cost = note->in_registers ? ir_element_count(type) : ir_tile_bytes(type);
            note->is_fixed = cost <= *left;
            *left -= note->is_fixed ? cost : 0;
        }
        note->leaves = note->is_fixed && (inst->op == IR_LOAD || follows(h, inst));
        if (note->leaves) {
            move_out(h, inst);
        }
    }
}

void gpu_hoist_loads(gpu_plan *plan)
{
    // The load will run even if the loop does not. Arrays that are not disjoint may be all of
    // memory, which has no bounds to make that safe.
    if (!plan->entry.facts.disjoint) {
        return;
    }
    const ir_region *body = plan->kernel->body;
    hoister h = {plan, gpu_arrays_written_in(plan, body),
                 ARENA_NEW(plan->memory, value_note, plan->kernel->value_count), NULL};
    IR_WALK (inst, body) {
        if (ir_is_loop(inst) && !ir_contains(inst->regions[0], IR_FOR) &&
            !ir_contains(inst->regions[0], IR_LOOP)) {
            h.loop = inst;
            hoist_loop(&h);
        }
    }
}
