#include "compiler/gpu/target.h"

#include <stddef.h>
#include <string.h>

// PTX without a suffix runs on every later GPU, of which the smallest have 99 KiB.
#define PORTABLE_SHARED (99 * 1024)

static const gpu_target targets[] = {
    {"sm_80", 80, 70, PORTABLE_SHARED, false},   {"sm_86", 86, 71, PORTABLE_SHARED, false},
    {"sm_87", 87, 74, PORTABLE_SHARED, false},   {"sm_89", 89, 78, PORTABLE_SHARED, false},
    {"sm_90", 90, 78, PORTABLE_SHARED, false},   {"sm_90a", 90, 80, 227 * 1024, true},
    {"sm_100", 100, 86, PORTABLE_SHARED, false}, {"sm_103", 103, 88, PORTABLE_SHARED, false},
    {"sm_110", 110, 90, PORTABLE_SHARED, false}, {"sm_120", 120, 87, PORTABLE_SHARED, false},
    {"sm_121", 121, 88, PORTABLE_SHARED, false},
};

const gpu_target *gpu_target_at(int index)
{
    return index < (int)(sizeof targets / sizeof *targets) ? &targets[index] : NULL;
}

const gpu_target *gpu_target_named(const char *name)
{
    for (int i = 0; gpu_target_at(i); i++) {
        size_t length = strlen(targets[i].name);
        if (strncmp(targets[i].name, name, length) != 0) {
            continue;
        }
        // Nothing is emitted that only those variants of the later GPUs have.
        const char *suffix = name + length;
        bool is_variant = strcmp(suffix, "a") == 0 || strcmp(suffix, "f") == 0;
        if (!*suffix || (is_variant && targets[i].capability >= 100)) {
            return &targets[i];
        }
    }
    return NULL;
}

const gpu_target *gpu_target_for_capability(int capability)
{
    const gpu_target *best = NULL;
    for (int i = 0; gpu_target_at(i); i++) {
        const gpu_target *target = &targets[i];
        if (target->hopper ? target->capability == capability : target->capability <= capability) {
            best = target;
        }
    }
    return best;
}
