// Barriers of a warp, a block and a cluster. A block's barrier counts warps; waiting at one is a
// second step, which is retried until the barrier has let the warp go.
#include "tests/sim/machine.h"

static void run_warp_barrier(warp *w, const instruction *in)
{
    const uint64_t *masks = source(w, in, 0);
    for (uint32_t rest = w->active; rest;) {
        uint32_t lanes = (uint32_t)masks[first_lane(rest)];
        warp_synchronise(w, lanes);
        rest &= ~lanes;
    }
}

static void release_if_complete(block *b, int id)
{
    named_barrier *barrier = &b->barriers[id];
    uint32_t needed = barrier->threads ? barrier->threads / LANES : (uint32_t)b->living_warps;
    if (!barrier->arrived || barrier->arrived < needed) {
        return;
    }
    for (warp *w = b->warps; w < b->warps + b->cluster->launch->warps_per_block; w++) {
        if (w->awaited_barrier == id) {
            w->awaited_barrier = -1;
            w->barrier_true = barrier->true_count;
            w->barrier_threads = barrier->thread_count;
            clock_join(&w->own.clock, &b->barrier_clocks[id]);
        }
    }
    *barrier = (named_barrier){0};
    b->barrier_clocks[id].count = 0;
    cluster_signal(b->cluster);
}

static void run_arrive(warp *w, const instruction *in)
{
    bool reduces = in->operands[0].is_written;
    uint32_t id = uniform_value(w, in, reduces);
    bool has_count = in->operand_count == (reduces ? 4 : 2);
    uint32_t threads = has_count ? uniform_value(w, in, reduces + 1) : 0;
    if (id >= NAMED_BARRIERS || threads % LANES || (has_count && !threads)) {
        fault_illegal(w, "a barrier's id is 0 to 15, and its count a multiple of 32");
    }
    named_barrier *barrier = &w->block->barriers[id];
    uint32_t whole = (uint32_t)w->launch->warps_per_block * LANES;
    uint32_t earlier = barrier->threads ? barrier->threads : whole;
    if (barrier->arrived && earlier != (threads ? threads : whole)) {
        fault_illegal(w, "other warps have come to barrier %u with a count of %u", id, earlier);
    }
    barrier->threads = threads;
    barrier->arrived++;
    if (reduces) {
        uint32_t lanes = predicate_lanes(w, in, in->operand_count - 1) & w->active;
        barrier->true_count += (uint32_t)__builtin_popcount(lanes);
        barrier->thread_count += (uint32_t)__builtin_popcount(w->active);
    }
    warp_release(w, &w->block->barrier_clocks[id]);
    if (in->form->op->then) {
        w->awaited_barrier = (int)id;
    }
    release_if_complete(w->block, (int)id);
}

static void run_wait(warp *w, const instruction *in)
{
    if (w->awaited_barrier >= 0) {
        warp_retry_later(w);
        return;
    }
    if (!in->operand_count) {
        return;
    }
    const form *arrival = in[-1].form;
    uint64_t value = w->barrier_true;
    if (!has(arrival, MOD_POPC)) {
        value = has(arrival, MOD_AND) ? w->barrier_true == w->barrier_threads : value != 0;
    }
    for (uint32_t rest = w->active; rest; rest &= rest - 1) {
        destination(w, &in->operands[0], 0)[first_lane(rest)] = value;
    }
}

// The cluster's barrier counts threads, and is complete when all the living have arrived.
static void release_cluster_if_complete(cluster *c)
{
    int per_block = c->launch->warps_per_block;
    int count = c->launch->blocks_per_cluster * per_block;
    for (int i = 0; i < count; i++) {
        const warp *w = &c->blocks[i / per_block].warps[i % per_block];
        if (w->living & ~w->cluster_arrived) {
            return;
        }
    }
    for (int i = 0; i < count; i++) {
        c->blocks[i / per_block].warps[i % per_block].cluster_arrived = 0;
    }
    clock_join(&c->completed, &c->arrived);
    cluster_signal(c);
}

static void run_cluster_arrive(warp *w, const instruction *in)
{
    if (w->cluster_open & w->active) {
        fault_illegal(w, "the thread arrives at the cluster's barrier again before waiting");
    }
    w->cluster_open |= w->active;
    w->cluster_arrived |= w->active;
    if (!has(in->form, MOD_RELAXED) || w->has_fenced) {
        warp_release(w, &w->cluster->arrived);
    }
    release_cluster_if_complete(w->cluster);
}

static void run_cluster_wait(warp *w, const instruction *in)
{
    (void)in;
    if (w->active & ~w->cluster_open) {
        fault_illegal(w, "the thread waits at the cluster's barrier without having arrived");
    }
    if (w->cluster_arrived & w->active) {
        warp_retry_later(w);
        return;
    }
    w->cluster_open &= ~w->active;
    clock_join(&w->own.clock, &w->cluster->completed);
}

void barriers_note_exit(warp *w)
{
    for (int id = 0; id < NAMED_BARRIERS && !w->living; id++) {
        release_if_complete(w->block, id);
    }
    release_cluster_if_complete(w->cluster);
}

#define REDUCED (ONLY(U32) | ONLY(PRED))

const opcode barrier_opcodes[] = {
    {"bar.warp.sync", "s", NO_TYPE, "", .run = run_warp_barrier, .meets = MEET_MASK},
    {"bar", "s?s", NO_TYPE, "cta sync", run_arrive, MEET_LIVING, .then = "#wait"},
    {"bar", "ss", NO_TYPE, "cta arrive", .run = run_arrive, .meets = MEET_LIVING},
    {"bar", "dss?s", REDUCED, "cta red popc and or", run_arrive, MEET_LIVING, .then = "#wait"},
    {"barrier", "s?s", NO_TYPE, "cta sync aligned", run_arrive, MEET_LIVING, .then = "#wait"},
    {"barrier", "ss", NO_TYPE, "cta arrive aligned", .run = run_arrive, .meets = MEET_LIVING},
    {"barrier", "dss?s", REDUCED, "cta red popc and or aligned", run_arrive, MEET_LIVING,
     .then = "#wait"},
    {"#wait", "", NO_TYPE, "", .run = run_wait},
    {"barrier.cluster.arrive", "", NO_TYPE, "release relaxed aligned", .run = run_cluster_arrive},
    {"barrier.cluster.wait", "", NO_TYPE, "acquire aligned", .run = run_cluster_wait},
    {0},
};
