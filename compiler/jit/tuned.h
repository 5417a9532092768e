// The winners of tuning: kept on disk, and in memory where a warm launch finds them with no lock.
#ifndef COMPILER_JIT_TUNED_H
#define COMPILER_JIT_TUNED_H

#include "compiler/jit/jit.h"

#include <tile/tune.h>

// Stored as lines of text, of which later versions may add other kinds:
//
//     tile-tuning 1
//     among 9f3c2a1b00d4e5f6
//     nanoseconds 181300
//     define BM 128
typedef struct {
    tile_candidate winner;
    uint64_t among; // a hash of the candidates that it beat
    uint64_t nanoseconds;
} tuning_record;

// False if the text is damaged or of another version, or if memory is out.
bool record_parse(pool *memory, const char *text, tuning_record *record);
// Such as "BM=128 warps=8", or "defaults". Stored records hash these, so the form is fixed.
const char *candidate_label(pool *memory, const tile_candidate *candidate);

// Each of these is about the size class of a launch that has been through bind_launch.

// What is kept, or NULL. It lasts as long as the module. The disk is asked again if it had nothing
// before.
const tuning_record *tuned_recall(jit_instance *instance, const binding *bound,
                                  const tile_device_info *device);
tile_status tuned_remember(jit_instance *instance, const binding *bound,
                           const tile_device_info *device, const tuning_record *record);
// The module operation `find_tuned`.
tile_kernel *jit_find_tuned(tile_kernel *instance, const binding *bound,
                            const tile_device_info *device);

#endif
