// Instructions that exchange values between the lanes of a warp.
#include "tests/sim/machine.h"

// The lanes that take part along with this one.
static uint32_t members(warp *w, const instruction *in, int lane)
{
    return (uint32_t)source(w, in, in->operand_count - 1)[lane] & w->active;
}

// Writes d, and p if the destination is d|p.
static void put_pair(warp *w, const instruction *in, const warp_value *value,
                     const warp_value *predicate)
{
    put_result(w, in, value);
    if (in->operands[0].count > 1) {
        put_item(w, &in->operands[0], 1, predicate);
    }
}

// The lane to read, or -1 if that is out of range.
static inline int shuffle_source(modifier mode, int lane, uint64_t selector, uint64_t bounds)
{
    int step = (int)(selector & 31);
    int segment = (int)(bounds >> 8 & 31);
    int limit = (lane & segment) | ((int)(bounds & 31) & ~segment);
    if (mode == MOD_UP) {
        return lane - step >= limit ? lane - step : -1;
    }
    int from = (lane & segment) | (step & ~segment);
    if (mode != MOD_IDX) {
        from = mode == MOD_DOWN ? lane + step : lane ^ step;
    }
    return from <= limit ? from : -1;
}

static void run_shuffle(warp *w, const instruction *in)
{
    modifier mode = MOD_UP;
    while (mode < MOD_IDX && !has(in->form, mode)) {
        mode++;
    }
    const uint64_t *values = source(w, in, 1);
    const uint64_t *selectors = source(w, in, 2);
    const uint64_t *bounds = source(w, in, 3);
    warp_value result;
    warp_value in_range;
    for (int lane = 0; lane < LANES; lane++) {
        int from = shuffle_source(mode, lane, selectors[lane], bounds[lane]);
        in_range.lane[lane] = from >= 0;
        from = from >= 0 ? from : lane;
        result.lane[lane] = has_lane(w->active, from) ? values[from] : UINT64_C(0xfdfdfdfd);
    }
    put_pair(w, in, &result, &in_range);
}

static void run_vote(warp *w, const instruction *in)
{
    const form *f = in->form;
    uint32_t votes = predicate_lanes(w, in, 1);
    warp_value result;
    for (int lane = 0; lane < LANES; lane++) {
        uint32_t voters = members(w, in, lane);
        uint32_t ayes = votes & voters;
        if (has(f, MOD_BALLOT) || has(f, MOD_ANY)) {
            result.lane[lane] = has(f, MOD_ANY) ? ayes != 0 : ayes;
        } else {
            result.lane[lane] = ayes == voters || (has(f, MOD_UNI) && !ayes);
        }
    }
    put_result(w, in, &result);
}

static void run_reduce(warp *w, const instruction *in)
{
    const uint64_t *values = source(w, in, 1);
    warp_value result = {0};
    for (uint32_t waiting = w->active; waiting;) {
        uint32_t group = members(w, in, first_lane(waiting));
        uint64_t total = values[first_lane(group)];
        for (uint32_t rest = group & (group - 1); rest; rest &= rest - 1) {
            total =
                atomic_combine(in->form, in->form->type[0], total, values[first_lane(rest)], false);
        }
        for (uint32_t rest = group; rest; rest &= rest - 1) {
            result.lane[first_lane(rest)] = total;
        }
        waiting &= ~group;
    }
    put_result(w, in, &result);
}

static void run_match(warp *w, const instruction *in)
{
    const uint64_t *values = source(w, in, 1);
    warp_value result;
    warp_value all_equal;
    for (int lane = 0; lane < LANES; lane++) {
        uint32_t equal = 0;
        for (uint32_t rest = members(w, in, lane); rest; rest &= rest - 1) {
            uint64_t difference = values[first_lane(rest)] ^ values[lane];
            equal |= (uint32_t)!integer_value(in->form->type[0], difference) << first_lane(rest);
        }
        all_equal.lane[lane] = equal == members(w, in, lane);
        result.lane[lane] = has(in->form, MOD_ANY) || all_equal.lane[lane] ? equal : 0;
    }
    put_pair(w, in, &result, &all_equal);
}

static void run_elect(warp *w, const instruction *in)
{
    require_items(w, &in->operands[0], 2);
    warp_value leader = {0};
    warp_value is_leader = {0};
    for (uint32_t rest = w->active; rest; rest &= rest - 1) {
        int lane = first_lane(rest);
        leader.lane[lane] = (uint64_t)first_lane(members(w, in, lane));
        is_leader.lane[lane] = leader.lane[lane] == (uint64_t)lane;
    }
    put_pair(w, in, &leader, &is_leader);
}

static void run_active_mask(warp *w, const instruction *in)
{
    for (uint32_t rest = w->active; rest; rest &= rest - 1) {
        destination(w, &in->operands[0], 0)[first_lane(rest)] = w->active;
    }
}

const opcode collective_opcodes[] = {
    {"shfl.sync", "dssss", ONLY(B32), "up down bfly idx", .run = run_shuffle, .meets = MEET_MASK},
    {"vote.sync", "dss", ONLY(PRED) | ONLY(B32), "all any uni ballot", .run = run_vote,
     .meets = MEET_MASK},
    {"redux.sync", "dss", ONLY(U32) | ONLY(S32) | ONLY(B32), "add min max and or xor",
     .run = run_reduce, .meets = MEET_MASK},
    {"match", "dss", ONLY(B32) | ONLY(B64), "any all sync", .run = run_match, .meets = MEET_MASK},
    {"elect.sync", "ds", NO_TYPE, "", .run = run_elect, .meets = MEET_MASK},
    {"activemask", "d", ONLY(B32), "", .run = run_active_mask},
    {0},
};
