// The interface between the driver and the simulated machine.
#ifndef SIM_LAUNCH_H
#define SIM_LAUNCH_H

#include "tests/sim/ptx.h"
#include "tests/sim/result.h"

#pragma GCC visibility push(hidden)

// So few that persistent kernels loop even in small tests.
enum {
    SM_COUNT = 3
};

typedef struct {
    const ptx_function *kernel;
    uint32_t grid[3], block[3], cluster[3];
    uint32_t dynamic_shared;
    uint8_t *parameters;
    int device;
    int resident_blocks; // how many the device can hold at once
    bool starts_early;   // on a GPU, the kernel before it might still be running
} launch_request;

typedef struct {
    bool early; // asynchronous operations complete when issued, rather than when awaited
    bool trace;
    double timeout;
} run_options;

// Runs a launch that the driver has validated. On a fault, `message` says where and why.
CUresult launch_run(const launch_request *request, run_options options,
                    char message[MESSAGE_BYTES]);

// The registers that each thread starts with, or 0 if the kernel's directives leave that open.
uint32_t kernel_entry_registers(const ptx_function *kernel);

static inline uint64_t volume(const uint32_t extents[3])
{
    return (uint64_t)extents[0] * extents[1] * extents[2];
}

#pragma GCC visibility pop

#endif
