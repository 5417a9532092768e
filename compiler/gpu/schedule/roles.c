// Splits a kernel into a producer, which keeps the control flow and the fills, and consumers, which
// keep everything else. The producer runs ahead by itself, across loops and across blocks.
#include "compiler/gpu/schedule/pipeline.h"

// Loads share a ring if they stand together and are first needed together. Narrow copies in a ring
// of TMA's would cost its readers a fence each way.
static bool can_share_ring(const gpu_fetch *earlier, const gpu_fetch *later)
{
    if (earlier->is_narrow != later->is_narrow ||
        (earlier->first_dot && later->first_dot && earlier->first_dot != later->first_dot)) {
        return false;
    }
    const ir_inst *between = earlier->load;
    while (between && between != later->load && between->op != IR_DOT &&
           !ir_has_flag(between, OP_CONTROL)) {
        between = between->next;
    }
    return between == later->load;
}

// Gives the ring's wait.
static ir_inst *make_ring(gpu_plan *plan, gpu_fetch *const *fetches, int count, ir_value **no_map)
{
    ir_builder builder = ir_builder_before(plan->kernel, fetches[0]->load);
    gpu_ring *ring = gpu_ring_new(plan, gpu_is_in_inner_loop(fetches[0]->load));
    ir_inst *wait = gpu_build_ring_op(&builder, IR_RING_WAIT, ring);
    gpu_build_ring_op(&builder, IR_RING_ACQUIRE, ring);
    for (int i = 0; i < count; i++) {
        ir_inst *load = fetches[i]->load;
        ir_value *buffer = gpu_join_ring(plan, fetches[i], wait);
        builder = ir_builder_before(plan->kernel, load);
        gpu_become_fill(ir_clone(&builder, load, no_map), buffer);
        gpu_become_read(load, buffer);
    }
    gpu_build_ring_op(&builder, IR_RING_COMMIT, ring);
    return wait;
}

// Whether one's barriers and slots would do for the other.
static bool are_alike(const gpu_ring *a, const gpu_ring *b)
{
    return a->slot_bytes == b->slot_bytes && a->storage.alignment == b->storage.alignment &&
           a->tma_bytes == b->tma_bytes && a->has_tma == b->has_tma &&
           a->has_async_copies == b->has_async_copies && !a->has_plain_copies &&
           !b->has_plain_copies;
}

// Whether both stand in loops, of which neither holds the other.
static bool are_in_separate_loops(const ir_inst *a, const ir_inst *b)
{
    return gpu_is_in_inner_loop(a) && gpu_is_in_inner_loop(b) &&
           !ir_region_within(a->parent, gpu_loop_around(b)->regions[0]) &&
           !ir_region_within(b->parent, gpu_loop_around(a)->regions[0]);
}

// A loop has freed all its slots when it ends, so a later loop can go on with its ring. This gives
// the newest ring up for such a one. `latest` has the last wait of each ring.
static void reuse_ring(gpu_plan *plan, ir_inst *wait, ir_inst **latest)
{
    const gpu_ring *own = wait->note->ring;
    int number = 0;
    while (number < own->number &&
           !(are_alike(plan->rings[number], own) && are_in_separate_loops(latest[number], wait))) {
        number++;
    }
    latest[number] = wait;
    if (number == own->number) {
        return;
    }
    for (int i = 0; i < wait->result_count; i++) {
        gpu_buffer_of(wait->results[i])->ring = plan->rings[number];
    }
    for (const ir_inst *inst = wait; inst; inst = inst->next) {
        if (inst->note && inst->note->ring == own) {
            inst->note->ring = plan->rings[number];
        }
    }
    plan->ring_count--;
}

bool gpu_roles_fit(const gpu_plan *plan, const gpu_leads *leads, int stages)
{
    gpu_ring *rings = ARENA_NEW(plan->memory, gpu_ring, leads->count);
    const ir_inst **latest = ARENA_NEW(plan->memory, const ir_inst *, leads->count);
    int count = 0;
    int bytes = 0;
    int barriers = 0;
    for (int i = 0; i < leads->count;) {
        const ir_inst *load = leads->loads[i];
        gpu_ring *own = &rings[count];
        *own = (gpu_ring){.storage.alignment = 128};
        do {
            gpu_sketch_ring(plan, leads->fetches[i++], own);
        } while (i < leads->count && can_share_ring(leads->fetches[i - 1], leads->fetches[i]));
        int number = 0;
        while (number < count &&
               !(are_alike(&rings[number], own) && are_in_separate_loops(latest[number], load))) {
            number++;
        }
        latest[number] = load;
        if (number == count) {
            int slots = gpu_is_in_inner_loop(load) && plan->choices.stages != 1 ? stages : 1;
            bytes = round_up(bytes, own->storage.alignment) + slots * own->slot_bytes;
            barriers += slots * 2 * MBARRIER_BYTES;
            count++;
        }
    }
    return gpu_has_room_for_roles(plan, leads->fetches, leads->count,
                                  round_up(bytes, SWIZZLE_ALIGNMENT) + barriers);
}

static void keep_role(ir_kernel *kernel, bool producer)
{
    IR_WALK (inst, kernel->body) {
        bool produces =
            inst->op == IR_RING_ACQUIRE || inst->op == IR_FILL || inst->op == IR_RING_COMMIT;
        if (ir_has_flag(inst, OP_EFFECT) && produces != producer) {
            ir_remove(inst);
        }
    }
    opt_dead_code(kernel);
}

void gpu_expand_roles(gpu_plan *plan, const gpu_leads *leads)
{
    // The fills are planned for a producer, which until the split is the kernel itself.
    plan->producer = plan->kernel;
    ir_value **no_map = ARENA_NEW(plan->memory, ir_value *, plan->kernel->value_count);
    ir_inst **latest = ARENA_NEW(plan->memory, ir_inst *, leads->count);
    for (int first = 0, end = 1; first < leads->count; first = end++) {
        while (end < leads->count && can_share_ring(leads->fetches[end - 1], leads->fetches[end])) {
            end++;
        }
        ir_inst *wait = make_ring(plan, &leads->fetches[first], end - first, no_map);
        wait->note->ring->most_stages = leads->most_stages;
        reuse_ring(plan, wait, latest);
    }
    plan->producer = ir_kernel_clone(plan->kernel);
    keep_role(plan->producer, true);
    keep_role(plan->kernel, false);
    gpu_share_registers(plan, 1);
}

bool gpu_fills_only_by_tma(const gpu_plan *plan)
{
    for (int i = 0; i < plan->ring_count; i++) {
        if (plan->rings[i]->has_async_copies || plan->rings[i]->has_plain_copies) {
            return false;
        }
    }
    return true;
}
