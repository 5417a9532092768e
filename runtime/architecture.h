// Which GPUs can run the PTX for an architecture, such as sm_90, sm_100f or sm_120a.
#ifndef RUNTIME_ARCHITECTURE_H
#define RUNTIME_ARCHITECTURE_H

#include <stdbool.h>

// A capability is 90 for sm_90. Drivers before CUDA 13 gave sm_110 as sm_101.
static inline int architecture_family(int capability)
{
    return capability == 101 ? 11 : capability / 10;
}

// With the suffix `a`, only its own GPU. With `f`, later ones of its family too. Else any later
// one.
static inline bool architecture_runs_on(int capability, char suffix, int device)
{
    if (suffix == 'f' && architecture_family(capability) != architecture_family(device)) {
        return false;
    }
    return suffix == 'a' ? capability == device : capability <= device;
}

#endif
