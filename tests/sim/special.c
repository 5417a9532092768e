// Special registers. All are constant for a thread, so clocks and timers are not among them.
#include "tests/sim/machine.h"

// Those before LANE_ID have .x, .y and .z.
typedef enum {
    TID,
    NTID,
    CTAID,
    NCTAID,
    CLUSTER_ID,
    NCLUSTER_ID,
    CLUSTER_CTAID,
    CLUSTER_NCTAID,
    LANE_ID,
    WARP_ID,
    WARP_SIZE,
    SM_ID,
    NSM_ID,
    CLUSTER_RANK,
    CLUSTER_SIZE,
    MASK_EQ,
    MASK_LT,
    MASK_LE,
    MASK_GT,
    MASK_GE,
    DYNAMIC_SHARED,
    SPECIAL_COUNT,
} special_kind;

static const char *const names[SPECIAL_COUNT] = {
    "%tid",
    "%ntid",
    "%ctaid",
    "%nctaid",
    "%clusterid",
    "%nclusterid",
    "%cluster_ctaid",
    "%cluster_nctaid",
    "%laneid",
    "%warpid",
    "WARP_SZ",
    "%smid",
    "%nsmid",
    "%cluster_ctarank",
    "%cluster_nctarank",
    "%lanemask_eq",
    "%lanemask_lt",
    "%lanemask_le",
    "%lanemask_gt",
    "%lanemask_ge",
    "%dynamic_smem_size",
};

int special_named(span name)
{
    int axis = name.length > 2 && name.start[name.length - 2] == '.'
                   ? name.start[name.length - 1] - 'x'
                   : -1;
    bool has_axis = axis >= 0 && axis < 3;
    name.length -= has_axis ? 2 : 0;
    for (int kind = 0; kind < SPECIAL_COUNT; kind++) {
        if (span_is(name, names[kind]) && has_axis == (kind < LANE_ID)) {
            return kind * 3 + (has_axis ? axis : 0);
        }
    }
    return -1;
}

static uint64_t grid_value(const warp *w, special_kind kind, int axis, int lane)
{
    const launch_request *request = &w->launch->request;
    uint32_t thread = (uint32_t)(w->index * LANES + lane);
    switch (kind) {
    case TID:
        for (int inner = 0; inner < axis; inner++) {
            thread /= request->block[inner];
        }
        return thread < request->block[axis] ? thread : thread % request->block[axis];
    case NTID:
        return request->block[axis];
    case CTAID:
        return w->block->id[axis];
    case NCTAID:
        return request->grid[axis];
    case CLUSTER_ID:
        return w->cluster->id[axis];
    case NCLUSTER_ID:
        return request->grid[axis] / request->cluster[axis];
    case CLUSTER_CTAID:
        return w->block->id[axis] % request->cluster[axis];
    default:
        return request->cluster[axis];
    }
}

uint64_t special_value(const warp *w, int special, int lane)
{
    special_kind kind = (special_kind)(special / 3);
    switch (kind) {
    case LANE_ID:
        return (uint64_t)lane;
    case WARP_ID:
        return (uint64_t)w->index;
    case WARP_SIZE:
        return LANES;
    case SM_ID:
        return w->block->id[0] % SM_COUNT;
    case NSM_ID:
        return SM_COUNT;
    case CLUSTER_RANK:
        return (uint64_t)w->block->rank;
    case CLUSTER_SIZE:
        return (uint64_t)w->launch->blocks_per_cluster;
    case MASK_EQ:
        return UINT64_C(1) << lane;
    case MASK_LT:
        return low_bits(lane);
    case MASK_LE:
        return low_bits(lane + 1);
    case MASK_GT:
        return ~low_bits(lane + 1);
    case MASK_GE:
        return ~low_bits(lane);
    case DYNAMIC_SHARED:
        return w->launch->request.dynamic_shared;
    default:
        return grid_value(w, kind, special % 3, lane);
    }
}
