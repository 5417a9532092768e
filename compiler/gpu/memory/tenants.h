// What holds shared memory when, and where all of it could lie. Finding that changes nothing in the
// plan, so a pass may ask it of a plan that it is still shaping.
//
// An exchange is a buffer that threads write from registers, and read back into them. Where it has
// no room it goes through a window in several rounds (rounds.c), so it needs only that window, and
// only while it is read.
#ifndef COMPILER_GPU_MEMORY_TENANTS_H
#define COMPILER_GPU_MEMORY_TENANTS_H

#include "compiler/gpu/passes.h"

#define GRANULE 128
// A small buffer is not handed straight to the next one, which would cost a barrier.
#define SMALL_BYTES 4096

typedef enum {
    TENANT_LASTING, // has its place for the whole kernel
    TENANT_NEEDED,
    TENANT_EXCHANGE,
    TENANT_WINDOW // for one reader of an exchange
} tenant_kind;

typedef struct {
    tenant_kind kind;
    gpu_buffer *buffer; // NULL for scratch that has no note yet
    gpu_ring *ring;     // whose slots it is, or NULL
    ir_inst *maker;     // or NULL
    ir_inst *reader;    // the last, or NULL
    int first, last;    // positions among the kernel's instructions
    int bytes, alignment;
    int offset; // -1 if it has no place
} tenant;

typedef struct {
    const gpu_plan *plan;
    // Before there are waits: whether a wgmma holds its operands until its result is used.
    bool overlaps;
    // The body of a loop whose dots are to stay in flight across iterations, or NULL.
    const ir_region *overlapped;
    int alternating_bytes; // of the operands that it writes, which would get a second half
    tenant *tenants;       // the lasting ones, then the others by their first position
    int count;
    tenant **active; // by offset

    // How they are to be placed.
    int stages;   // of the rings in loops, or 0 for the `stages` that each ring has
    int window;   // the bytes that an exchange gets, or 0 for all that it would like
    bool lingers; // whether small buffers do

    const tenant *excess; // the first that ended past the limit, or NULL
    int barrier_bytes;    // of a producer's rings, which come last
} tenancy;

// Fills in a tenancy that has its first four members.
void tenancy_find(tenancy *state);
// First fit. Stops once past the limit, and gives the end of what it placed.
int tenancy_place(tenancy *state, int limit);
// The exchange that a window is for.
tenant *tenancy_exchange_of(const tenancy *state, const tenant *window);
int tenant_start_from(const tenant *each, int offset);

// rounds.c. After a placement with windows, gives the exchanges what is left below the limit.
void gpu_fit_exchanges(gpu_plan *plan, tenancy *state, int limit);

// copies.c
// Writes a buffer's tile again just before one of its readers, into a new buffer that only this one
// reads. `writer` must make it from registers.
gpu_buffer *gpu_copy_for_reader(gpu_plan *plan, const ir_inst *writer, ir_inst *reader);
// Removes what writes and views a buffer that has lost its readers.
void gpu_remove_buffer(ir_inst *writer);

#endif
