// The operations that GPU tile IR adds to those of ir/ops.h. plan.h describes them.
#ifndef COMPILER_GPU_OPS_H
#define COMPILER_GPU_OPS_H

#include "compiler/ir/ops.h"

// clang-format off
#define GPU_OPS(X) \
    X(TO_SHARED, "to_shared", -1, 0) \
    X(FROM_SHARED, "from_shared", 1, 0) \
    X(VIEW, "view", -1, 0) \
    X(RELAYOUT, "relayout", 1, 0) \
    X(RESERVE, "reserve", 0, 0) \
    X(BARRIER, "barrier", 0, OP_EFFECT) \
    X(START_LOADS, "start_loads", 0, OP_EFFECT) \
    X(JOIN_CLUSTER, "join_cluster", -1, OP_EFFECT) \
    X(AWAIT_EARLIER, "await_earlier", 0, OP_EFFECT) \
    X(ADMIT_LATER, "admit_later", -1, OP_EFFECT) \
    X(WORKER_ID, "worker_id", 0, 0) \
    X(NUM_WORKERS, "num_workers", 0, 0) \
    X(NUM_MULTIPROCESSORS, "num_multiprocessors", 0, 0) \
    X(MEMBER_ID, "member_id", 0, 0) \
    X(SUM_MEMBERS, "sum_members", -1, OP_EFFECT) \
    X(QUOTIENT, "quotient", 2, 0) \
    X(DOT_WAIT, "dot_wait", -1, OP_EFFECT) \
    X(FILL, "fill", -1, OP_ACCESS | OP_READS | OP_EFFECT) \
    X(PREFETCH, "prefetch", -1, OP_ACCESS | OP_EFFECT) \
    X(RING_BEGIN, "ring_begin", 0, OP_EFFECT) \
    X(RING_ACQUIRE, "ring_acquire", 0, OP_EFFECT) \
    X(RING_COMMIT, "ring_commit", 0, OP_EFFECT) \
    X(RING_WAIT, "ring_wait", -1, OP_EFFECT) \
    X(RING_RELEASE, "ring_release", -1, OP_EFFECT) \
    X(RING_END, "ring_end", 0, OP_EFFECT)
// clang-format on

enum {
    LAST_TILE_OP = IR_OP_COUNT - 1,
#define X(name, text, operands, flags) IR_##name,
    GPU_OPS(X)
#undef X
    GPU_OP_COUNT
};

#endif
