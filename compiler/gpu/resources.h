// The model of a multiprocessor's registers and shared memory. A pass asks it before it spends
// either on speed, and has no budget of its own.
#ifndef COMPILER_GPU_RESOURCES_H
#define COMPILER_GPU_RESOURCES_H

#include "compiler/gpu/plan.h"

struct gpu_fetch;

// How many 32-bit words of tiles each thread can hold, for each purpose. A thread has at most 255
// registers, and also needs some for addresses, counters and temporaries.
typedef enum {
    WORDS_FMA = 64,          // a dot without tensor cores still has warps to hide its waits
    WORDS_THREE_BLOCKS = 64, // three blocks of eight warps share a multiprocessor
    WORDS_MANY_BLOCKS = 72,  // enough blocks share a multiprocessor to keep its memory busy
    WORDS_AHEAD = 96,        // a loop without dots may also hold its next tiles
    WORDS_FOUR_GROUPS = 104, // two blocks of two warpgroups share it; some of these words overlap
    WORDS_TWO_BLOCKS = 160,  // two blocks of one warpgroup share it
    WORDS_EARLY = 184,       // loads may start early, and so hold their results for longer
    WORDS_ONE_BLOCK = 200,   // little or nothing spills
    WORDS_SPILLING = 512,    // with more, so much spills that ptxas takes minutes
} gpu_budget;

// Sets the plan's estimates of words, from which the other answers follow.
void gpu_estimate_words(gpu_plan *plan);
// Whether the tiles would stay within a budget if this many warps shared them.
bool gpu_tiles_fit(const gpu_plan *plan, int warps, gpu_budget budget);
// The same for WORDS_MANY_BLOCKS, and only the tiles that must be held whole, or are loaded
// together.
bool gpu_is_light(const gpu_plan *plan, int warps);
// Whether two blocks of 16 warps could each hold all that they load together.
bool gpu_two_hold_loads(const gpu_plan *plan);

// The rest are for a plan that has its warps.
// What the tiles leave each thread of a budget. It may be negative.
int gpu_words_left(const gpu_plan *plan, gpu_budget budget);
// Whether a loop has room for this many words of its next iteration's loads.
bool gpu_can_hold_ahead(const gpu_plan *plan, int64_t words);
// Without setmaxnreg, a producer takes as many registers for each thread as a consumer does.
bool gpu_has_room_for_producer(const gpu_plan *plan, bool only_tma);
// What the consumers leave each thread of a producer, with this many blocks on a multiprocessor.
int gpu_spare_registers(const gpu_plan *plan, int blocks);
// Whether that is enough for them to copy, and not only to start TMA.
bool gpu_producer_can_copy(const gpu_plan *plan);
// Sizes the producer, and divides the registers between it and its consumers.
void gpu_share_registers(gpu_plan *plan, int blocks);
// After that: whether a consumer can keep this many words in the operands and results of dots.
bool gpu_consumer_holds(const gpu_plan *plan, int words);
// About how many thread blocks share a multiprocessor, if they have no rings.
int gpu_resident_blocks(const gpu_plan *plan);
// Whether a loop's load is of a large tile, in blocks so few that each must keep memory busy alone.
bool gpu_is_crowding(const gpu_plan *plan, const ir_inst *load);

// Whether a loop of small dots is better off with a second block of two warpgroups beside it, whose
// work then fills its waits, than with the registers to overlap its own.
bool gpu_pairs_light_blocks(const gpu_plan *plan);
// The shared memory of each block, if two are to share a multiprocessor; 0 if they should not.
int gpu_shared_for_two_blocks(const gpu_plan *plan);
// What the ring of a loop without dots may take.
int gpu_shared_for_streams(const gpu_plan *plan);

// memory/room.c
// Whether these loads can have rings beside the operands of the kernel's dots, with this many
// stages for those in loops, unless the hint is 1. It is asked before there are any rings.
bool gpu_has_room_for_rings(const gpu_plan *plan, struct gpu_fetch *const *fetches, int count,
                            int stages);
// Whether a loop can have a ring of two stages, which it fills with these loads for itself.
bool gpu_has_room_for_stages(const gpu_plan *plan, const ir_inst *loop,
                             struct gpu_fetch *const *fetches, int count);
// Whether a producer's rings for these loads fit, if they take this many bytes in all.
bool gpu_has_room_for_roles(const gpu_plan *plan, struct gpu_fetch *const *fetches, int count,
                            int bytes);
// Whether a load that has no ring can fill a buffer of its own.
bool gpu_has_room_to_fill(const gpu_plan *plan, const struct gpu_fetch *fetch);
// Whether this many more bytes fit while a region runs, with a second stage for the rings of loops.
bool gpu_has_room_for(const gpu_plan *plan, const ir_region *region, int bytes);
// Whether a tile should be copied whole to shared memory, if just a few elements are wanted of it.
bool gpu_can_copy_whole(const gpu_plan *plan, const ir_type *tile);
// Whether an access may pass through a buffer of this size, only to go faster. It `lasts` for the
// whole kernel, or takes turns with others. If not, this records the shortfall.
bool gpu_can_stage(gpu_plan *plan, const ir_inst *access, int bytes, bool lasts);
// False after setting the refusal, if some instruction would not fit even by itself.
bool gpu_check_least_room(gpu_plan *plan);
void gpu_refuse_for_room(gpu_plan *plan, const ir_inst *inst, int bytes);

#endif
