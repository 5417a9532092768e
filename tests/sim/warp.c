// Runs one warp. Lanes that branch apart form paths. The path at the earliest instruction runs
// first, and paths that reach one instruction merge. A collective instruction waits for its lanes.
#include <limits.h>

#include "tests/sim/machine.h"

enum {
    TURN_INSTRUCTIONS = 2000
};

void cluster_signal(cluster *c)
{
    c->events++;
    c->stalls = 0;
}

void warp_jump(warp *w, uint32_t lanes, const instruction *target)
{
    if (lanes == w->path->lanes) {
        w->path->next = target;
        return;
    }
    w->path->lanes &= ~lanes;
    w->paths[w->path_count++] = (path){.next = target, .lanes = lanes};
    w->must_choose = true;
}

void warp_pause(warp *w, path_state state)
{
    w->path->state = state;
    w->path->stopped_at = w->instruction;
    w->must_choose = true;
}

void warp_retry_later(warp *w)
{
    w->path->next = w->instruction;
    warp_pause(w, PATH_BLOCKED);
}

static void wake(warp *w, path_state state)
{
    for (int i = 0; i < w->path_count; i++) {
        if (w->paths[i].state == state) {
            w->paths[i].state = PATH_READY;
        }
    }
}

void warp_exit(warp *w, uint32_t lanes)
{
    w->path->lanes &= ~lanes;
    w->living &= ~lanes;
    w->must_choose = true;
    wake(w, PATH_MEETING);
    if (!w->living && --w->block->living_warps == 0) {
        w->cluster->living_blocks--;
        if (w->block->is_unordered) {
            fault(w, first_lane(lanes), CUDA_ERROR_LAUNCH_FAILED,
                  "the block ends without griddepcontrol.wait, in a launch that starts early");
        }
    }
    bulk_stores_note_exit(w, lanes);
    transfers_note_exit(w);
    barriers_note_exit(w);
}

uint32_t uniform_value(warp *w, const instruction *in, int index)
{
    const uint64_t *values = source(w, in, index);
    uint32_t value = (uint32_t)values[first_lane(w->active)];
    for (uint32_t rest = w->active; rest; rest &= rest - 1) {
        if ((uint32_t)values[first_lane(rest)] != value) {
            fault_illegal(w, "operand %d differs between the lanes of a warp", index + 1);
        }
    }
    return value;
}

void run_computed(warp *w, const instruction *in)
{
    const uint64_t *sources[MAX_OPERANDS];
    int count = in->operand_count - 1;
    for (int i = 0; i < count; i++) {
        sources[i] = source(w, in, i + 1);
    }
    uint64_t *result = destination(w, &in->operands[0], 0);
    uint64_t values[MAX_OPERANDS] = {0};
    for (uint32_t rest = w->active; rest; rest &= rest - 1) {
        int lane = first_lane(rest);
        for (int i = 0; i < count; i++) {
            values[i] = sources[i][lane];
        }
        result[lane] = in->form->op->compute(in->form, values);
    }
}

static void merge_paths(warp *w)
{
    int kept = 0;
    for (int i = 0; i < w->path_count; i++) {
        path moved = w->paths[i];
        int same = 0;
        while (same < kept && w->paths[same].next != moved.next) {
            same++;
        }
        if (moved.lanes && same == kept) {
            w->paths[kept++] = moved;
        } else if (moved.lanes) {
            w->paths[same].lanes |= moved.lanes;
            w->paths[same].state = PATH_READY;
        }
    }
    w->path_count = kept;
}

// The path to run, and the rank at which it may meet another.
static path *choose_path(warp *w, int *limit)
{
    merge_paths(w);
    path *best = NULL;
    for (path *p = w->paths; p < w->paths + w->path_count; p++) {
        if (p->state == PATH_READY && (!best || p->next->rank < best->next->rank)) {
            best = p;
        }
    }
    *limit = INT_MAX;
    for (const path *p = w->paths; best && p < w->paths + w->path_count; p++) {
        if (p->next->rank > best->next->rank && p->next->rank < *limit) {
            *limit = p->next->rank;
        }
    }
    return best;
}

static uint32_t lanes_needed(warp *w, const instruction *in)
{
    if (in->form->meets == MEET_ALL && w->living != ALL_LANES) {
        fault_illegal(w, "the instruction needs all 32 lanes of the warp");
    }
    if (in->form->meets != MEET_MASK) {
        return w->living;
    }
    const uint64_t *masks = source(w, in, in->operand_count - 1);
    uint32_t needed = 0;
    for (uint32_t rest = w->active; rest; rest &= rest - 1) {
        int lane = first_lane(rest);
        if (!has_lane((uint32_t)masks[lane], lane)) {
            fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the thread is not in its member mask");
        }
        needed |= (uint32_t)masks[lane];
    }
    return needed & w->living;
}

// Barriers that are not .aligned may be reached at different instructions.
static bool meet_apart(warp *w, const instruction *in, uint32_t missing)
{
    const char *name = in->form->op->name;
    bool is_loose = strncmp(name, "barrier", 7) == 0 ? !has(in->form, MOD_ALIGNED)
                                                     : strcmp(name, "bar.warp.sync") == 0;
    uint32_t present = 0;
    for (const path *p = w->paths; is_loose && p < w->paths + w->path_count; p++) {
        present |= p->state == PATH_MEETING && p->next->form == in->form ? p->lanes : 0;
    }
    if (missing & ~present) {
        return false;
    }
    for (path *p = w->paths; p < w->paths + w->path_count; p++) {
        if (p->lanes & missing) {
            p->next++;
            p->state = PATH_READY;
        }
    }
    w->must_choose = true;
    return true;
}

static bool lanes_are_present(warp *w, const instruction *in)
{
    uint32_t missing = lanes_needed(w, in) & ~w->active;
    if (missing & w->path->lanes) {
        fault_illegal(w, "lanes %08x skip a collective instruction", missing & w->path->lanes);
    }
    if (missing && !meet_apart(w, in, missing)) {
        warp_pause(w, PATH_MEETING);
        return false;
    }
    return true;
}

static VECTORISED uint32_t guarded_lanes(const warp *w, const instruction *in)
{
    return true_lanes(w->own.registers[in->guard].lane, in->guard_negated);
}

static void step(warp *w, path *p)
{
    const instruction *in = p->next;
    w->instruction = in;
    w->active = in->guard < 0 ? p->lanes : p->lanes & guarded_lanes(w, in);
    if (w->active && in->form->meets != MEET_NONE && !lanes_are_present(w, in)) {
        return;
    }
    p->next++;
    if (!w->active) {
        return;
    }
    if (in->watched) {
        wgmma_watch(w, in);
    }
    in->form->run(w, in);
    if (w->launch->options.trace) {
        trace_instruction(w, in);
    }
}

bool warp_take_turn(warp *w)
{
    wake(w, PATH_YIELDED);
    if (w->events_seen != w->cluster->events) {
        w->events_seen = w->cluster->events;
        wake(w, PATH_BLOCKED);
    }
    int budget = TURN_INSTRUCTIONS;
    int limit;
    while (budget > 0 && (w->path = choose_path(w, &limit))) {
        w->must_choose = false;
        do {
            step(w, w->path);
        } while (--budget > 0 && !w->must_choose && w->path->next->rank < limit);
    }
    w->launch->ticks += (uint64_t)(TURN_INSTRUCTIONS - budget);
    return budget < TURN_INSTRUCTIONS;
}
