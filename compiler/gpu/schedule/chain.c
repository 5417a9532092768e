// Lets a launch start before the one ahead of it in its stream has ended, which CUDA calls a
// programmatic dependent launch. Such a launch starts once every block of the earlier one has run
// ADMIT_LATER or ended, and must AWAIT_EARLIER before it touches global memory.
//
// Each role waits on every path, even one that touches nothing: the next launch waits only for
// this one, and so relies on it to outlast all those before.
#include "compiler/gpu/passes.h"

// Math functions count, since some read tables.
static bool may_touch_memory(const ir_inst *inst)
{
    return ir_has_flag(inst, OP_READS | OP_EFFECT | OP_MATH) || inst->op == IR_CALL ||
           inst->op == IR_ASM;
}

static bool may_run_long(const ir_inst *inst)
{
    return inst->op == IR_FOR || inst->op == IR_LOOP || inst->op == IR_BLOCK_CALL;
}

// Of the instruction, or any within it.
static bool holds_within(const ir_inst *inst, bool (*test)(const ir_inst *))
{
    for (int i = 0; i < 2 && inst->regions[i]; i++) {
        IR_WALK (inner, inst->regions[i]) {
            if (test(inner)) {
                return true;
            }
        }
    }
    return test(inst);
}

// The first instruction that is more than arithmetic on scalars, or else the yield.
static ir_inst *find_first_work(const ir_region *body)
{
    ir_inst *inst = body->first;
    while (inst != body->last && !holds_within(inst, may_touch_memory) &&
           !holds_within(inst, may_run_long) && !gpu_works_on_tiles(inst)) {
        inst = inst->next;
    }
    return inst;
}

static void insert_before(ir_kernel *kernel, ir_inst *inst, ir_op op)
{
    ir_builder at = ir_builder_before(kernel, inst);
    ir_build(&at, op, NULL, 0);
}

// No later block starts until all of this launch have, so it takes no room that they need. But it
// holds room while it waits, and crowds onto the multiprocessors that were free first. So it is
// admitted only after the last loop, when little is left to do and nothing can spin any more.
void gpu_admit_later(gpu_plan *plan)
{
    if (!plan->options->target->has_dependent_launch) {
        return;
    }
    ir_inst *tail = find_first_work(plan->kernel->body);
    IR_FOR_EACH (inst, plan->kernel->body) {
        tail = holds_within(inst, may_run_long) ? inst->next : tail;
    }
    insert_before(plan->kernel, tail, IR_ADMIT_LATER);
}

static void await_in(ir_kernel *role)
{
    insert_before(role, find_first_work(role->body), IR_AWAIT_EARLIER);
}

void gpu_await_earlier(gpu_plan *plan)
{
    plan->entry.waits = plan->options->target->has_dependent_launch;
    // The emitter reads a table of lists as early as it can, so it waits before that by itself.
    if (!plan->entry.waits || signature_count_lists(plan->kernel->signature)) {
        return;
    }
    await_in(plan->kernel);
    if (plan->producer) {
        await_in(plan->producer);
    }
}
