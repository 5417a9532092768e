// The PTX simulator stands in for libcuda.so.1. Choose it with LD_LIBRARY_PATH=build/sim.
//
// It offers two devices of three SMs each. A launch runs before cuLaunchKernel returns. When it
// finds a fault, it prints the PTX line and the cause on stderr, and the launch returns an error;
// unlike on a GPU, the context stays usable. After cuInit, calls fail in a forked child, and in an
// exit handler that was registered before it.
//
//   TILE_SIM_ARCH=sm_80              the devices' architecture; up to sm_121 (sm_90)
//   TILE_SIM_ASYNC=late|early        when asynchronous copies and wgmma complete (late)
//   TILE_SIM_FAIL_CALL=n             the n-th driver call, counted from 1, fails
//   TILE_SIM_DEVICES=n               0, 1 or 2 devices (2)
//   TILE_SIM_DRIVER=12040            the driver's version, which limits the PTX's (13000)
//   TILE_SIM_SMS=n                   the SMs that a device says it has (3)
//   TILE_SIM_CONTEXT_SMS=n           the SMs that a context says it has, as a green one would (3)
//   TILE_SIM_CLUSTER=n               the largest cluster that fits in a context (16)
//   TILE_SIM_TIMEOUT=seconds         a launch that runs longer fails (120)
//   TILE_SIM_SAVE=path               write the PTX of a failed launch to this file
//   TILE_SIM_TRACE=1                 print each instruction that a warp runs, and its result
//
// The functions below change the same settings in a running process. A caller that has cached a
// device's attributes will not see a new architecture.
#ifndef TILE_SIM_H
#define TILE_SIM_H

// These two return 0, or -1 for an unknown name.
int tile_sim_set_arch(const char *name);
int tile_sim_set_async(const char *mode);

// Keeps kernels from the bytes of an allocation for which `reachable`, which is as long, has 0:
// those before an array that starts at an odd address, say, or between its rows.
void tile_sim_restrict(unsigned long long address, const unsigned char *reachable);

// Restarts the count of calls, and makes the n-th from now fail; 0 fails none.
void tile_sim_fail_call(long n);

// Driver calls since the count was restarted.
long tile_sim_call_count(void);

// Kernels that have run in this process, those of graphs included.
long tile_sim_launch_count(void);

// Those of them that were allowed to start before the kernel ahead had ended.
long tile_sim_early_launch_count(void);

// The thread blocks of the latest launch.
long tile_sim_last_blocks(void);

// Allocations, modules, streams, events, graphs and created contexts that are not yet freed.
long tile_sim_live_objects(void);

// The message of the last refused module or failed launch, or "".
const char *tile_sim_last_error(void);

#endif
