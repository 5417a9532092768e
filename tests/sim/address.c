// Turns addresses into host pointers, and refuses those that are misaligned or out of bounds.
#include "tests/sim/machine.h"

// Generic addresses of shared, local and parameter space lie in windows of 4 GiB from here.
#define WINDOWS UINT64_C(0x1f0000000000)

uint64_t generic_window(state_space space)
{
    space = space == SPACE_CLUSTER ? SPACE_SHARED : space;
    return space == SPACE_GLOBAL ? 0 : WINDOWS + ((uint64_t)space << 32);
}

state_space space_of_generic(uint64_t address)
{
    uint64_t window = (address - WINDOWS) >> 32;
    if (window == SPACE_SHARED) {
        return SPACE_CLUSTER;
    }
    return window == SPACE_LOCAL || window == SPACE_PARAM ? (state_space)window : SPACE_GLOBAL;
}

static _Noreturn void fault_outside(warp *w, int lane, uint64_t address, uint32_t size)
{
    const allocation *near = heap_nearest(address + 4096);
    if (!near || address > near->address + near->size + (1 << 19)) {
        fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "address %#llx is outside every allocation",
              (unsigned long long)address);
    }
    fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
          "%u bytes at offset %lld are outside an allocation of %llu bytes", size,
          (long long)(address - near->address), (unsigned long long)near->size);
}

static place global_place(warp *w, int lane, uint64_t address, uint32_t size)
{
    launch *l = w->launch;
    if (has_lane(w->unordered, lane)) {
        fault(w, lane, CUDA_ERROR_LAUNCH_FAILED,
              "global memory is touched before griddepcontrol.wait, in a launch that starts early");
    }
    if (!allocation_holds(l->recent, address, size)) {
        l->recent = heap_find(address);
        if (!allocation_holds(l->recent, address, size)) {
            fault_outside(w, lane, address, size);
        }
        if (l->recent->kind < MEMORY_PINNED && l->recent->device != l->request.device) {
            fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "the memory belongs to another device");
        }
    }
    uint64_t offset = address - l->recent->address;
    if (l->recent->reachable && memchr(l->recent->reachable + offset, 0, size)) {
        fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
              "%u bytes at offset %llu of an allocation are not all in an array", size,
              (unsigned long long)offset);
    }
    return (place){l->recent->bytes + offset, address, SPACE_GLOBAL, NULL};
}

static place shared_place(warp *w, int lane, state_space space, uint32_t address, uint32_t size)
{
    int rank = (int)(address >> RANK_SHIFT);
    uint32_t offset = address & (uint32_t)low_bits(RANK_SHIFT);
    bool is_reachable =
        space == SPACE_CLUSTER ? rank < w->launch->blocks_per_cluster : rank == w->block->rank;
    if (!is_reachable || offset < SHARED_START || (uint64_t)offset + size > w->launch->shared_end) {
        fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
              "%u bytes at %#x are outside shared memory, which runs from %#x to %#x", size,
              address, w->block->rank << RANK_SHIFT | SHARED_START,
              (unsigned)w->block->rank << RANK_SHIFT | w->launch->shared_end);
    }
    block *owner = &w->cluster->blocks[rank];
    if (!owner->living_warps) {
        fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "the block of rank %d has exited", rank);
    }
    return (place){owner->shared + offset, offset, SPACE_SHARED, owner};
}

static place private_place(warp *w, int lane, state_space space, uint64_t address, uint32_t size)
{
    const launch *l = w->launch;
    uint32_t local_bytes = l->module->local_bytes;
    if (space == SPACE_PARAM && address >= PARAM_START &&
        address - PARAM_START + size <= l->request.kernel->parameter_bytes) {
        return (place){l->request.parameters + (address - PARAM_START), address, space, NULL};
    }
    if (address + size > local_bytes) {
        fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "%u bytes at %#llx are outside %s", size,
              (unsigned long long)address,
              space == SPACE_PARAM ? "the parameters" : "local memory");
    }
    return (place){w->own.local + (size_t)lane * local_bytes + address, address, SPACE_LOCAL, NULL};
}

place place_at(warp *w, int lane, state_space space, uint64_t address, uint32_t size,
               uint32_t alignment)
{
    if (address & (alignment - 1)) {
        fault(w, lane, CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned: %#llx is no multiple of %u",
              (unsigned long long)address, alignment);
    }
    space = space == SPACE_GENERIC ? space_of_generic(address) : space;
    if (space == SPACE_GLOBAL) {
        return global_place(w, lane, address, size);
    }
    if (space == SPACE_SHARED || space == SPACE_CLUSTER) {
        return shared_place(w, lane, space, (uint32_t)address, size);
    }
    return private_place(w, lane, space, (uint32_t)address, size);
}
