// The sizes of the lists in shared memory through which `top` selects. The allocator and the
// emitter, which explains the method, both find them here.
#include "compiler/gpu/passes.h"

// Room for the many candidates that a row leaves whose greatest elements lie together.
#define LEAST_CAPACITY 1024

gpu_top_lists gpu_top_lists_of(const ir_inst *inst, int threads)
{
    int k = inst->results[0]->type.shape[0];
    // With 2k groups, a random row leaves about 1.4k candidates. A group lies within a warp.
    int wanted = 2 * k > threads / WARP_SIZE ? 2 * k : threads / WARP_SIZE;
    gpu_top_lists lists = {.lanes = 1, .parts = round_up(wanted, threads) / threads};
    while (threads / (2 * lists.lanes) >= wanted) {
        lists.lanes *= 2;
    }
    lists.groups = threads / lists.lanes * lists.parts;
    lists.capacity = lists.groups > LEAST_CAPACITY ? lists.groups : LEAST_CAPACITY;
    lists.values = round_up(4 * lists.capacity, 16);
    lists.counter =
        lists.values + round_up(dtype_bytes(inst->results[0]->type.element) * lists.capacity, 4);
    lists.bytes = lists.counter + 4;
    return lists;
}
