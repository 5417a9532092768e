// Puts a barrier between any two accesses that different threads could otherwise reorder, to shared
// and to global memory. It runs after allocation, because reusing a buffer's bytes is such a case.
// Rings and TMA stores order themselves.
//
// It walks the kernel with the footprint of all that has been touched since the last barrier. An
// instruction that writes any of that, or reads what was written, gets a barrier before it.
#include "compiler/gpu/memory/tenants.h"

#define SHARED_WORDS 32 // of 64 granules: 256 KiB

typedef struct {
    uint64_t shared_read[SHARED_WORDS], shared_written[SHARED_WORDS];
    array_set read, written;
    array_set added; // by atomics that may run in any order among themselves
} footprint;

typedef struct {
    footprint pending; // since the last barrier
    // What the innermost loop's body may touch before its first barrier, and whether the walk is
    // still in that part.
    footprint *head;
    bool in_head;
    array_set owned; // whose elements each stay with one thread, and so need no barrier
} flow;

static void mark(uint64_t *granules, const gpu_buffer *buffer)
{
    int end = (buffer->offset + buffer->bytes + GRANULE - 1) / GRANULE;
    for (int granule = buffer->offset / GRANULE; granule < end; granule++) {
        granules[granule / 64] |= (uint64_t)1 << (granule % 64);
    }
}

static void merge(footprint *into, const footprint *from)
{
    for (int i = 0; i < SHARED_WORDS; i++) {
        into->shared_read[i] |= from->shared_read[i];
        into->shared_written[i] |= from->shared_written[i];
    }
    into->read |= from->read;
    into->written |= from->written;
    into->added |= from->added;
}

static bool conflict_in_shared(const footprint *a, const footprint *b)
{
    for (int i = 0; i < SHARED_WORDS; i++) {
        if ((a->shared_written[i] & (b->shared_read[i] | b->shared_written[i])) ||
            (a->shared_read[i] & b->shared_written[i])) {
            return true;
        }
    }
    return false;
}

static bool conflict(const footprint *a, const footprint *b)
{
    return (a->written & (b->read | b->written | b->added)) ||
           (a->read & (b->written | b->added)) || (a->added & (b->read | b->written)) ||
           conflict_in_shared(a, b);
}

static footprint footprint_of(const gpu_plan *plan, const ir_inst *inst)
{
    footprint found = {0};
    if (inst->op == IR_ATOMIC && inst->access->atomic == ATOMIC_ADD &&
        !inst->note->access->result_used) {
        found.added = gpu_arrays_written(plan, inst);
    } else if (inst->op != IR_STORE || inst->note->access->transport != TRANSPORT_TMA) {
        found.read = gpu_arrays_read(plan, inst);
        found.written = gpu_arrays_written(plan, inst);
    }
    for (int i = 0; i < inst->operand_count && inst->op != IR_VIEW; i++) {
        const gpu_buffer *buffer = gpu_buffer_of(inst->operands[i]);
        if (buffer && !buffer->ring) {
            mark(found.shared_read, buffer);
        }
    }
    const gpu_buffer *made = inst->result_count ? gpu_buffer_of(inst->results[0]) : NULL;
    if (made && !made->ring && inst->op != IR_VIEW && inst->op != IR_RESERVE) {
        mark(found.shared_written, made);
    } else if (inst->op == IR_RING_BEGIN || inst->op == IR_RING_END) {
        mark(found.shared_written, &inst->note->ring->storage);
    } else if (inst->note && inst->note->scratch) {
        mark(found.shared_written, inst->note->scratch);
    }
    return found;
}

static void pass_barrier(flow *state)
{
    state->pending = (footprint){0};
    state->in_head = false;
}

static void insert_barrier(const gpu_plan *plan, flow *state, ir_inst *before)
{
    ir_builder builder = ir_builder_before(plan->kernel, before);
    ir_build(&builder, IR_BARRIER, NULL, 0);
    pass_barrier(state);
}

static void touch(const gpu_plan *plan, flow *state, ir_inst *inst, const footprint *touched)
{
    if (conflict(&state->pending, touched)) {
        insert_barrier(plan, state, inst);
    }
    if (state->in_head) {
        merge(state->head, touched);
    }
}

static void visit_region(const gpu_plan *plan, flow *state, ir_region *region);

static void visit_branch(const gpu_plan *plan, flow *state, const ir_inst *branch)
{
    flow *other = arena_copy(plan->memory, state, 1, sizeof *state);
    visit_region(plan, state, branch->regions[0]);
    visit_region(plan, other, branch->regions[1]);
    merge(&state->pending, &other->pending);
    state->in_head |= other->in_head;
}

// The body is visited as if nothing came before it. Its head is then checked against the two things
// that may: the end of the body, and the code before the loop.
static void visit_loop(const gpu_plan *plan, flow *state, ir_inst *loop)
{
    flow *inner = ARENA_NEW(plan->memory, flow, 1);
    inner->head = ARENA_NEW(plan->memory, footprint, 1);
    inner->in_head = true;
    visit_region(plan, inner, loop->regions[0]);
    if (conflict(&inner->pending, inner->head) && plan->producer) {
        // As late as can be, so that a warpgroup may start its next dots before the others have
        // ended.
        flow *again = ARENA_NEW(plan->memory, flow, 1);
        again->pending = inner->pending;
        visit_region(plan, again, loop->regions[0]);
    } else if (conflict(&inner->pending, inner->head)) {
        insert_barrier(plan, inner, loop->regions[0]->last);
    }
    touch(plan, state, loop, inner->head);
    merge(&state->pending, &inner->pending);
}

static void visit_instruction(const gpu_plan *plan, flow *state, ir_inst *inst)
{
    // The user's function is bracketed by barriers, and without a producer a ring's wait is one.
    if (inst->op == IR_BARRIER || inst->op == IR_BLOCK_CALL ||
        (inst->op == IR_RING_WAIT && !plan->producer)) {
        pass_barrier(state);
        return;
    }
    // A reduction that waits on an mbarrier has scratch that nothing else uses.
    if (inst->note && inst->note->awaited_bytes) {
        return;
    }
    footprint touched = footprint_of(plan, inst);
    touched.read &= ~state->owned;
    touched.written &= ~state->owned;
    // The end of a ring only finishes the writes that began in it.
    if (inst->op != IR_RING_END) {
        touch(plan, state, inst, &touched);
    }
    if (inst->note && inst->note->scratch) {
        pass_barrier(state);
        mark(state->pending.shared_read, inst->note->scratch);
    } else {
        merge(&state->pending, &touched);
    }
}

static void visit_region(const gpu_plan *plan, flow *state, ir_region *region)
{
    IR_FOR_EACH (inst, region) {
        if (inst->op == IR_IF) {
            visit_branch(plan, state, inst);
        } else if (ir_is_loop(inst)) {
            visit_loop(plan, state, inst);
        } else if (!ir_has_flag(inst, OP_ELEMENTWISE)) {
            visit_instruction(plan, state, inst);
        }
    }
    IR_FOR_EACH (inst, region) {
        if (inst->op == IR_LOAD && gpu_may_read_late(plan, inst)) {
            state->pending.read |= gpu_arrays_read(plan, inst);
        }
    }
}

// A block's shared memory may be written by its cluster only once it has started. The first loads
// need not wait for that.
static void join_cluster(const gpu_plan *plan)
{
    ir_inst *first = plan->kernel->body->first;
    while (first->next && !first->regions[0] && first->op != IR_BARRIER && first->op != IR_TOP &&
           !(first->result_count && gpu_buffer_of(first->results[0]))) {
        first = first->next;
    }
    ir_builder builder = ir_builder_before(plan->kernel, first);
    ir_build(&builder, IR_JOIN_CLUSTER, NULL, 0);
}

// The one branch that has every use of shared memory that needs a barrier, else the kernel's body.
// A cluster's barrier is slow, so blocks that skip such a branch should not pay for it.
static const ir_region *find_sharing_region(const gpu_plan *plan, const footprint *head)
{
    const ir_region *body = plan->kernel->body;
    const ir_region *found = NULL;
    IR_WALK (inst, body) {
        if (inst->note && inst->note->awaited_bytes) {
            continue;
        }
        footprint touched = footprint_of(plan, inst);
        if (conflict_in_shared(&touched, head)) {
            found = !found || found == inst->parent ? inst->parent : body;
        }
    }
    bool is_branch = found && found->owner && found->owner->op == IR_IF;
    return is_branch && !plan->producer && found->owner->parent == body ? found : body;
}

void gpu_place_barriers(gpu_plan *plan)
{
    footprint head = {0};
    flow state = {.head = &head, .in_head = true, .owned = gpu_find_owned_arrays(plan)};
    visit_region(plan, &state, plan->kernel->body);
    // A persistent block starts over, and one of a cluster must outlive the writes to its memory.
    for (int i = 0; i < SHARED_WORDS && plan->entry.cluster > 1; i++) {
        head.shared_read[i] = UINT64_MAX;
        if (!plan->entry.persistent_blocks) {
            head.shared_written[i] = 0;
        }
    }
    if ((plan->producer || plan->entry.cluster > 1) && conflict_in_shared(&state.pending, &head)) {
        insert_barrier(plan, &state, find_sharing_region(plan, &head)->last);
    }
    if (plan->entry.cluster > 1) {
        join_cluster(plan);
    }
}
