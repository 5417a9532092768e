// How many thread blocks of an entry fit on a multiprocessor, and what keeps out one more.
#include "compiler/jit/emit.h"

#define WARP_THREADS 32
#define MOST_REGISTERS 255
// A warp's registers come from one quarter of the file, in units of so many for each thread.
#define QUARTERS 4
#define REGISTER_UNIT 8
// The driver takes some shared memory for each block, and rounds up the sum.
#define RESERVED_BYTES 1024
#define SHARED_UNIT 128

typedef struct {
    int capability, warps, blocks, shared_kib;
} multiprocessor;

static const multiprocessor multiprocessors[] = {
    {80, 64, 32, 164},  {86, 48, 16, 100},  {87, 48, 16, 164},  {89, 48, 24, 100},
    {90, 64, 32, 228},  {100, 64, 32, 228}, {103, 64, 32, 228}, {110, 48, 24, 228},
    {120, 48, 24, 100}, {121, 48, 24, 100},
};

typedef enum {
    BY_WARPS,
    BY_BLOCKS,
    BY_REGISTERS,
    BY_SHARED,
    LIMIT_COUNT
} limit;

static int round_up(int number, int unit)
{
    return (number + unit - 1) / unit * unit;
}

static int blocks_by_registers(const gpu_target *target, int warps, int registers)
{
    int each = round_up(registers, REGISTER_UNIT) * WARP_THREADS;
    return target->registers / QUARTERS / each * QUARTERS / warps;
}

static void write_remedy(text_buffer *out, const gpu_target *target, const multiprocessor *sm,
                         int warps, const int *fits, int blocks)
{
    if (fits[BY_WARPS] == blocks || fits[BY_BLOCKS] == blocks) {
        return;
    }
    text_printf(out, "; one more would fit with at most");
    if (fits[BY_REGISTERS] == blocks) {
        int registers = round_up(MOST_REGISTERS, REGISTER_UNIT);
        while (blocks_by_registers(target, warps, registers) <= blocks) {
            registers -= REGISTER_UNIT;
        }
        text_printf(out, " %d registers%s", registers, fits[BY_SHARED] == blocks ? " and" : "");
    }
    if (fits[BY_SHARED] == blocks) {
        int share = sm->shared_kib * 1024 / (blocks + 1) / SHARED_UNIT * SHARED_UNIT;
        text_printf(out, " %d bytes", share - RESERVED_BYTES);
    }
}

void occupancy_write(text_buffer *out, const gpu_target *target, const entry_resources *used)
{
    static const char *const names[] = {"the number of warps", "the number of thread blocks",
                                        "registers", "shared memory"};
    const multiprocessor *sm = NULL;
    for (size_t i = 0; i < sizeof multiprocessors / sizeof *multiprocessors; i++) {
        sm = multiprocessors[i].capability == target->capability ? &multiprocessors[i] : sm;
    }
    if (!sm) {
        return;
    }
    int warps = used->threads / WARP_THREADS;
    int fits[] = {
        [BY_WARPS] = sm->warps / warps,
        [BY_BLOCKS] = sm->blocks,
        [BY_REGISTERS] =
            used->registers ? blocks_by_registers(target, warps, used->registers) : INT32_MAX,
        [BY_SHARED] =
            sm->shared_kib * 1024 / round_up(used->shared_bytes + RESERVED_BYTES, SHARED_UNIT),
    };
    int blocks = INT32_MAX;
    for (limit each = 0; each < LIMIT_COUNT; each++) {
        blocks = fits[each] < blocks ? fits[each] : blocks;
    }
    text_printf(out, "  occupancy %s%d%%: %d thread block%s, %d of a multiprocessor's %d warps",
                used->registers ? "" : "at most ", ((200 * blocks * warps / sm->warps) + 1) / 2,
                blocks, blocks == 1 ? "" : "s", blocks * warps, sm->warps);
    const char *before = ", limited by ";
    for (limit each = 0; each < LIMIT_COUNT && blocks * warps < sm->warps; each++) {
        if (fits[each] == blocks) {
            text_printf(out, "%s%s", before, names[each]);
            before = " and ";
        }
    }
    write_remedy(out, target, sm, warps, fits, blocks);
    text_printf(out, "\n");
}
