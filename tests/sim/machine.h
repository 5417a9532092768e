// The state of a running launch, and what the instructions need to work on it.
//
// A launch runs a few clusters at a time, and a block outside any cluster is a cluster of one.
// Warps take turns. Each runs one instruction at a time for all the lanes that are at it.
#ifndef SIM_MACHINE_H
#define SIM_MACHINE_H

#include <setjmp.h>

#include "tests/sim/clock.h"
#include "tests/sim/heap.h"
#include "tests/sim/launch.h"
#include "tests/sim/shadow.h"

#pragma GCC visibility push(hidden)

#define ALL_LANES UINT32_MAX

enum {
    MAX_WARPS = 32,
    NAMED_BARRIERS = 16,
    // As in hardware, a shared address holds its block's rank in the cluster above this bit.
    RANK_SHIFT = 24,
};

typedef struct block block;
typedef struct cluster cluster;
typedef struct mbarrier mbarrier;

// A checked address.
typedef struct {
    uint8_t *bytes;
    uint64_t address;
    state_space space; // global, shared, local or param
    block *owner;      // of shared memory
} place;

// A piece of an asynchronous copy. Bytes past `valid` become zero.
typedef struct {
    place to;
    const uint8_t *from; // NULL for the bytes of `immediate`
    uint64_t immediate;
    uint32_t size, valid;
    const instruction *issued_by;
    ptx_type reduces; // the type that the instruction combines, if it is a reduction
    bool rounds;      // f32 to tf32
    int lane;
    uint32_t group, serial;
} copy_piece;

typedef LIST(copy_piece) piece_list;

// Asynchronous work that ends by signalling an mbarrier.
typedef struct {
    mbarrier *barrier;
    const instruction *issued_by;
    warp *issuer;
    int lane;
    piece_list pieces;
    uint16_t flags; // of its writes
    bool arrives;   // it stands for the lane's cp.async copies before `serial`, and counts no bytes
    uint32_t serial;
} transfer;

struct mbarrier {
    block *owner;
    uint32_t offset;
    bool is_valid, is_awaited;
    bool is_remote; // another block's threads have released to it
    int expected, pending, bytes;
    uint64_t phase;
    vector_clock arrived, completed;
    int agent;
    uint32_t time;
};

typedef enum {
    PATH_READY,
    PATH_MEETING, // at a collective instruction, for other lanes
    PATH_BLOCKED, // until something changes in the cluster
    PATH_YIELDED, // until the warp's next turn
} path_state;

// Lanes of a warp that are at the same instruction.
typedef struct {
    const instruction *next, *stopped_at;
    uint32_t lanes;
    path_state state;
} path;

// One thread's groups of asynchronous copies.
typedef struct {
    uint32_t copy_groups, bulk_groups; // committed
    uint32_t bulk_groups_read, last_bulk_store;
    const instruction *bulk_store;
    int bulk_agent; // for reads, and the next for writes; 0 until needed
} lane_copies;

// What wgmma has done with a register.
typedef struct {
    uint32_t group;         // the last that used it
    uint32_t written_after; // how many fences preceded its last ordinary write, plus 1
    int line;
    bool is_accumulator;
} register_owner;

// What a warp allocates, and keeps from one block to the next.
typedef struct {
    warp_value *registers;
    register_owner *owners;
    uint8_t *local;
    vector_clock clock;
    vector_clock landed; // its cp.async copies that have completed on an mbarrier
    piece_list copies, bulk_stores;
} warp_storage;

struct warp {
    warp_storage own;
    const warp_value *constants;
    struct launch *launch;
    cluster *cluster;
    block *block;
    int index;

    const instruction *instruction; // that is running, for the lanes `active` of `path`
    path *path;
    uint32_t active, living, carry;
    bool must_choose; // the paths have changed
    int path_count;
    uint64_t events_seen;

    int agent;
    uint32_t time;
    bool has_fenced, has_read_strongly;
    uint32_t (*met)[LANES]; // when two lanes last synchronised without the rest, or NULL

    int awaited_barrier; // or -1
    uint32_t barrier_true, barrier_threads;
    uint32_t cluster_arrived; // lanes, until the barrier is complete
    uint32_t cluster_open;    // lanes, until they have waited
    uint32_t unordered;       // lanes that may be running beside the kernel before, until they wait
    uint32_t register_limit;
    uint32_t wgmma_committed, wgmma_retired, wgmma_fences;
    uint32_t copies_issued;
    uint32_t copies_awaited; // the time of its last cp.async wait
    uint64_t last_poll;

    path paths[LANES + 1];
    lane_copies lanes[LANES];
};

typedef struct {
    uint32_t arrived; // warps
    uint32_t threads; // as the instruction gave it; 0 for the whole block
    uint32_t true_count, thread_count;
} named_barrier;

struct block {
    cluster *cluster;
    uint32_t id[3];
    int rank;
    warp *warps;
    int living_warps;
    uint8_t *shared;
    shadow_page *shared_pages;
    named_barrier barriers[NAMED_BARRIERS];
    vector_clock barrier_clocks[NAMED_BARRIERS];
    LIST(mbarrier *) mbarriers;
    int warpgroup_agent; // of the first warpgroup
    uint32_t spare_registers;
    bool is_unordered; // none of its threads has waited for that kernel
};

struct cluster {
    struct launch *launch;
    uint32_t id[3];
    block *blocks;
    int living_blocks;
    uint64_t events; // counts whatever could unblock a warp
    int stalls, rounds;
    uint32_t idle_polls;
    int agent_count;
    vector_clock arrived, completed; // of the cluster's barrier
    vector_clock published;          // through atomics and fences
    LIST(transfer) transfers;
    shadow_map global_shadow;
    arena pool; // for what lasts until the cluster ends
};

typedef struct launch {
    launch_request request;
    run_options options;
    const ptx_module *module;
    int warps_per_block, blocks_per_cluster;
    uint32_t shared_end;
    uint64_t cluster_count, next_cluster, ticks;
    LIST(cluster *) clusters;
    allocation *recent; // the last that was accessed
    piece_list pieces;  // of the bulk copy that is being issued
    char *message;
    CUresult result;
    jmp_buf failure;
} launch;

// fault.c. These end the launch, naming the instruction that `w` is running.
_Noreturn void fault(warp *w, int lane, CUresult result, const char *format, ...) PRINTF_LIKE(4);
_Noreturn void fault_illegal(warp *w, const char *format, ...) PRINTF_LIKE(2);
_Noreturn void fault_stuck(cluster *c, CUresult result, const char *cause);
void trace_instruction(warp *w, const instruction *in);

// warp.c. A turn tells whether the warp ran any instruction.
bool warp_take_turn(warp *w);
void warp_jump(warp *w, uint32_t lanes, const instruction *target);
void warp_pause(warp *w, path_state state);
void warp_retry_later(warp *w);
void warp_exit(warp *w, uint32_t lanes);
void cluster_signal(cluster *c);
uint32_t uniform_value(warp *w, const instruction *in, int index);

// special.c
uint64_t special_value(const warp *w, int special, int lane);

// address.c. A place's bytes lie in one allocation and are aligned.
place place_at(warp *w, int lane, state_space space, uint64_t address, uint32_t size,
               uint32_t alignment);
uint64_t generic_window(state_space space);
state_space space_of_generic(uint64_t address);

// race.c. Releasing and acquiring make one warp's past precede another's future.
void warp_release(warp *w, vector_clock *into);
void warp_synchronise(warp *w, uint32_t lanes);
void race_read(warp *w, const place *at, uint32_t size, const touch *how);
void race_write(warp *w, const place *at, uint32_t size, const touch *how, const void *value);
void race_stamp(cluster *c, const place *at, uint32_t size, const touch *how);

// atomic.c
void order_after_write(warp *w, const form *f);
void order_after_read(warp *w, const form *f);
void note_poll(warp *w, uint64_t address);
void note_strong_write(warp *w);
uint64_t atomic_combine(const form *f, ptx_type type, uint64_t old, uint64_t value, bool flushes);

// barrier.c
void barriers_note_exit(warp *w);

// mbarrier.c
mbarrier *mbarrier_at(warp *w, int lane, state_space space, uint64_t address);
void mbarrier_update(warp *w, mbarrier *barrier, int arrivals, int bytes);

// transfer.c
void piece_deliver(const copy_piece *piece);
void transfer_start(warp *w, transfer started);
bool transfer_finish_one(cluster *c);
void transfers_finish_arrivals(warp *w);
void transfers_note_exit(warp *w);

// copy.c and bulk.c
void copies_land(const transfer *arrival, const touch *landed);
void bulk_stores_note_exit(warp *w, uint32_t lanes);

// wgmma.c and print.c
void wgmma_watch(warp *w, const instruction *in);
void run_print(warp *w, const instruction *in);

static inline bool has_lane(uint32_t lanes, int lane)
{
    return lanes >> lane & 1;
}

static inline int first_lane(uint32_t lanes)
{
    return __builtin_ctz(lanes);
}

// One register or constant of an operand, as an array over the lanes.
static inline const uint64_t *item(warp *w, const operand *op, int index)
{
    if (index >= op->count) {
        fault_illegal(w, "an operand has too few elements");
    }
    int slot = op->slots[index];
    return slot >= 0 ? w->own.registers[slot].lane : w->constants[~slot].lane;
}

static inline const uint64_t *source(warp *w, const instruction *in, int index)
{
    if (index >= in->operand_count) {
        fault_illegal(w, "the instruction has too few operands");
    }
    return item(w, &in->operands[index], 0);
}

// The parser has checked that a destination is made of registers.
static inline uint64_t *destination(warp *w, const operand *op, int index)
{
    return (uint64_t *)item(w, op, index);
}

// Writes the active lanes.
static inline void put_item(warp *w, const operand *op, int index, const warp_value *value)
{
    uint64_t *to = destination(w, op, index);
    if (w->active == ALL_LANES) {
        memcpy(to, value, sizeof *value);
        return;
    }
    for (uint32_t rest = w->active; rest; rest &= rest - 1) {
        to[first_lane(rest)] = value->lane[first_lane(rest)];
    }
}

static inline void put_result(warp *w, const instruction *in, const warp_value *value)
{
    put_item(w, &in->operands[0], 0, value);
}

static inline void require_items(warp *w, const operand *op, int count)
{
    if (op->count != count) {
        fault_illegal(w, "an operand has %d elements where %d are needed", op->count, count);
    }
}

// The lanes in which a predicate holds.
static inline uint32_t true_lanes(const uint64_t *predicate, bool negated)
{
    uint32_t lanes = 0;
    for (int lane = 0; lane < LANES; lane++) {
        lanes |= (uint32_t)(predicate[lane] & 1) << lane;
    }
    return negated ? ~lanes : lanes;
}

static inline uint32_t predicate_lanes(warp *w, const instruction *in, int index)
{
    const uint64_t *predicate = source(w, in, index);
    return true_lanes(predicate, in->operands[index].negated);
}

static inline uint64_t address_of(warp *w, const instruction *in, int index, int lane)
{
    uint64_t base = source(w, in, index)[lane];
    return base + (uint64_t)in->operands[index].offset;
}

// An access by one lane of the running instruction.
static inline touch touch_by(const warp *w, int lane, unsigned flags)
{
    return (touch){w->time, 1U << lane, w->instruction->line, (uint16_t)w->agent, (uint16_t)flags};
}

#pragma GCC visibility pop

#endif
