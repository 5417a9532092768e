// Runs a grid: starts clusters in order, gives their warps turns, and notices when none can go on.
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/machine.h"

enum {
    POISON_BYTE = 0xfd,
    // A failed try_wait may be tried again, or given up; after this many, it is taken to be a loop.
    MAX_STALLS = 2000,
    MAX_IDLE_POLLS = 100000,
    // Late completion must not starve one warp while another spins.
    ROUNDS_PER_TRANSFER = 4096,
    TICKS_PER_TIME_CHECK = 1 << 20,
};

uint32_t kernel_entry_registers(const ptx_function *kernel)
{
    uint64_t threads = volume(kernel->required_threads) + volume(kernel->max_threads);
    if (kernel->max_registers || !threads) {
        return kernel->max_registers;
    }
    uint64_t resident = round_up(threads, LANES) * (kernel->min_blocks ? kernel->min_blocks : 1);
    uint32_t registers = (uint32_t)(65536 / resident) / 8 * 8;
    return registers < 255 ? registers : 255;
}

static void allocate_block(launch *l, block *b)
{
    size_t registers = (size_t)l->request.kernel->register_count;
    b->shared = reallocate(NULL, l->shared_end);
    b->warps = allocate_zeroed((size_t)l->warps_per_block * sizeof *b->warps);
    for (int i = 0; i < l->warps_per_block; i++) {
        warp_storage *own = &b->warps[i].own;
        own->registers = reallocate(NULL, registers * sizeof *own->registers);
        memset(own->registers, POISON_BYTE, registers * sizeof *own->registers);
        own->owners = allocate_zeroed(registers * sizeof *own->owners);
        own->local = allocate_zeroed((size_t)LANES * l->module->local_bytes);
    }
}

static void add_cluster(launch *l)
{
    cluster *c = allocate_zeroed(sizeof *c);
    *LIST_ADD(l->clusters) = c;
    c->launch = l;
    c->blocks = allocate_zeroed((size_t)l->blocks_per_cluster * sizeof *c->blocks);
    for (int rank = 0; rank < l->blocks_per_cluster; rank++) {
        allocate_block(l, &c->blocks[rank]);
    }
}

static void drop_barriers(block *b)
{
    for (int i = 0; i < b->mbarriers.count; i++) {
        clock_free(&b->mbarriers.at[i]->arrived);
        clock_free(&b->mbarriers.at[i]->completed);
    }
    b->mbarriers.count = 0;
    memset(b->barriers, 0, sizeof b->barriers);
    for (int i = 0; i < NAMED_BARRIERS; i++) {
        b->barrier_clocks[i].count = 0;
    }
}

static void free_block(launch *l, block *b)
{
    drop_barriers(b);
    for (int i = 0; i < NAMED_BARRIERS; i++) {
        clock_free(&b->barrier_clocks[i]);
    }
    for (int i = 0; i < l->warps_per_block; i++) {
        warp_storage *own = &b->warps[i].own;
        clock_free(&own->clock);
        clock_free(&own->landed);
        free(own->registers);
        free(own->owners);
        free(own->local);
        free(own->copies.at);
        free(own->bulk_stores.at);
    }
    free((void *)b->mbarriers.at);
    free(b->warps);
    free(b->shared);
}

static void free_cluster(launch *l, cluster *c)
{
    for (int rank = 0; rank < l->blocks_per_cluster; rank++) {
        free_block(l, &c->blocks[rank]);
    }
    for (int i = 0; i < c->transfers.count; i++) {
        free(c->transfers.at[i].pieces.at);
    }
    clock_free(&c->arrived);
    clock_free(&c->completed);
    clock_free(&c->published);
    shadow_map_free(&c->global_shadow);
    arena_free(&c->pool);
    free(c->transfers.at);
    free(c->blocks);
    free(c);
}

static void fill_presets(warp *w)
{
    const ptx_function *kernel = w->launch->request.kernel;
    uint64_t shared_base = (uint64_t)w->block->rank << RANK_SHIFT;
    for (int i = 0; i < kernel->presets.count; i++) {
        const preset *p = &kernel->presets.at[i];
        for (int lane = 0; lane < LANES; lane++) {
            w->own.registers[p->slot].lane[lane] =
                p->special >= 0 ? special_value(w, p->special, lane)
                                : shared_base + kernel->shared_offsets[p->variable];
        }
    }
}

static void start_warp(launch *l, block *b, int index)
{
    const ptx_function *kernel = l->request.kernel;
    warp *w = &b->warps[index];
    warp_storage own = w->own;
    own.clock.count = own.landed.count = own.copies.count = own.bulk_stores.count = 0;
    if (kernel->uses_wgmma) {
        memset(own.owners, 0, (size_t)kernel->register_count * sizeof *own.owners);
    }
    int threads = (int)volume(l->request.block) - index * LANES;
    *w = (warp){
        .own = own,
        .constants = l->module->constants.at,
        .launch = l,
        .cluster = b->cluster,
        .block = b,
        .index = index,
        .living = (uint32_t)low_bits(threads),
        .path_count = 1,
        .agent = b->rank * l->warps_per_block + index,
        .time = 1,
        .awaited_barrier = -1,
        .unordered = l->request.starts_early ? ALL_LANES : 0,
        .register_limit = kernel_entry_registers(kernel),
    };
    w->paths[0] = (path){.next = &l->module->code.at[kernel->first], .lanes = w->living};
    fill_presets(w);
}

static void start_block(launch *l, cluster *c, int rank)
{
    block *b = &c->blocks[rank];
    b->cluster = c;
    b->rank = rank;
    uint32_t rest = (uint32_t)rank;
    for (int axis = 0; axis < 3; axis++) {
        b->id[axis] = c->id[axis] * l->request.cluster[axis] + rest % l->request.cluster[axis];
        rest /= l->request.cluster[axis];
    }
    b->living_warps = l->warps_per_block;
    b->spare_registers = 0;
    b->is_unordered = l->request.starts_early;
    b->warpgroup_agent = c->agent_count;
    c->agent_count += l->request.kernel->uses_wgmma ? (l->warps_per_block + 3) / 4 : 0;
    memset(b->shared, POISON_BYTE, l->shared_end);
    b->shared_pages = arena_take(&c->pool, (l->shared_end / PAGE_BYTES + 1) * sizeof(shadow_page));
    for (int i = 0; i < l->warps_per_block; i++) {
        start_warp(l, b, i);
    }
}

static void start_cluster(launch *l, cluster *c)
{
    uint64_t rest = l->next_cluster++;
    for (int axis = 0; axis < 3; axis++) {
        uint32_t count = l->request.grid[axis] / l->request.cluster[axis];
        c->id[axis] = (uint32_t)(rest % count);
        rest /= count;
    }
    for (int rank = 0; rank < l->blocks_per_cluster; rank++) {
        drop_barriers(&c->blocks[rank]);
    }
    arena_reset(&c->pool);
    shadow_map_clear(&c->global_shadow);
    c->arrived.count = c->completed.count = c->published.count = 0;
    c->living_blocks = l->blocks_per_cluster;
    c->agent_count = l->blocks_per_cluster * l->warps_per_block;
    c->idle_polls = 0;
    cluster_signal(c);
    for (int rank = 0; rank < l->blocks_per_cluster; rank++) {
        start_block(l, c, rank);
    }
}

// The two modes also run the warps in opposite orders, so that each shows other interleavings.
static void run_round(launch *l, cluster *c)
{
    int count = l->blocks_per_cluster * l->warps_per_block;
    bool ran = false;
    for (int turn = 0; turn < count; turn++) {
        int i = l->options.early ? count - 1 - turn : turn;
        warp *w = &c->blocks[i / l->warps_per_block].warps[i % l->warps_per_block];
        ran |= w->living && warp_take_turn(w);
    }
    if ((ran && ++c->rounds % ROUNDS_PER_TRANSFER) || transfer_finish_one(c) || ran) {
        return;
    }
    if (++c->stalls > MAX_STALLS) {
        fault_stuck(c, CUDA_ERROR_LAUNCH_FAILED, "deadlock: every thread is waiting");
    }
    c->events++;
}

// When every running cluster polls memory that nobody changes, only a new one could help.
static void check_spinning(launch *l)
{
    cluster *spinning = NULL;
    for (int i = 0; i < l->clusters.count; i++) {
        cluster *c = l->clusters.at[i];
        if (c->living_blocks && c->idle_polls < (uint32_t)l->clusters.count) {
            return;
        }
        if (c->living_blocks && (!spinning || c->idle_polls < spinning->idle_polls)) {
            spinning = c;
        }
    }
    bool has_room = (l->clusters.count + 1) * l->blocks_per_cluster <= l->request.resident_blocks;
    if (spinning && has_room && l->next_cluster < l->cluster_count) {
        add_cluster(l);
    } else if (spinning && spinning->idle_polls > MAX_IDLE_POLLS / (uint32_t)l->clusters.count) {
        fault_stuck(spinning, CUDA_ERROR_LAUNCH_FAILED,
                    "deadlock: every block polls memory that none changes");
    }
}

static void run_grid(launch *l)
{
    double deadline = seconds_now() + l->options.timeout;
    uint64_t next_check = TICKS_PER_TIME_CHECK;
    do {
        add_cluster(l);
    } while (l->clusters.count * l->blocks_per_cluster < SM_COUNT &&
             (uint64_t)l->clusters.count < l->cluster_count);
    for (bool busy = true; busy;) {
        busy = false;
        for (int i = 0; i < l->clusters.count; i++) {
            cluster *c = l->clusters.at[i];
            if (!c->living_blocks && l->next_cluster < l->cluster_count) {
                start_cluster(l, c);
            }
            if (!c->living_blocks) {
                continue;
            }
            if (l->ticks > next_check) {
                next_check = l->ticks + TICKS_PER_TIME_CHECK;
                if (seconds_now() > deadline) {
                    fault_stuck(c, CUDA_ERROR_LAUNCH_TIMEOUT, "ran past TILE_SIM_TIMEOUT");
                }
            }
            run_round(l, c);
            busy = true;
        }
        check_spinning(l);
    }
}

static void run_guarded(launch *l)
{
    if (!setjmp(l->failure)) {
        run_grid(l);
    }
}

CUresult launch_run(const launch_request *request, run_options options, char message[MESSAGE_BYTES])
{
    message[0] = '\0';
    launch l = {
        .request = *request,
        .options = options,
        .module = request->kernel->module,
        .warps_per_block = (int)(round_up(volume(request->block), LANES) / LANES),
        .blocks_per_cluster = (int)volume(request->cluster),
        .shared_end = request->kernel->dynamic_start + request->dynamic_shared,
        .cluster_count = volume(request->grid) / volume(request->cluster),
        .message = message,
    };
    run_guarded(&l);
    (void)fflush(stdout);
    for (int i = 0; i < l.clusters.count; i++) {
        free_cluster(&l, l.clusters.at[i]);
    }
    free((void *)l.clusters.at);
    free(l.pieces.at);
    return l.result;
}
