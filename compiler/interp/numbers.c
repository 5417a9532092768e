// Finds positions that were given where tile numbers are meant, as in `load(x, [i * B], [B])`.
//
// Few of those tiles lie within the array, and bounds checks hide the rest. The sign is that every
// number is a multiple of the tile's extent, that some tile was inside, and that one which missed
// would have been inside as a position.
#include "compiler/interp/machine.h"

#include <inttypes.h>

#define LEAST_EXTENT 4 // every second or third tile may well be meant

typedef struct {
    bool has_hit, has_other; // a tile that is inside; a number that is no multiple
    int64_t miss, extent;    // the first number that missed, or 0; and the array's extent then
    uint32_t block_number;
} axis_numbers;

// The copies of an unrolled access share one.
typedef struct interp_numbers {
    struct interp_numbers *next;
    const ir_inst *inst;
    axis_numbers axes[TILE_MAX_RANK];
} interp_numbers;

static int tile_extent(const ir_inst *inst, int axis)
{
    int tile_axis = inst->access->tile_axis[axis];
    return tile_axis < 0 ? 1 : ir_access_type(inst)->shape[tile_axis];
}

static interp_numbers *find_numbers(interp_machine *machine, const ir_inst *inst)
{
    interp_numbers **link = &machine->numbers;
    for (; *link; link = &(*link)->next) {
        const ir_inst *known = (*link)->inst;
        if (known->span.start == inst->span.start && known->access->param == inst->access->param) {
            return *link;
        }
    }
    *link = ARENA_NEW(&machine->memory, interp_numbers, 1);
    (*link)->inst = inst;
    return *link;
}

void interp_note_numbers(interp_machine *machine, interp_step *step)
{
    const ir_inst *inst = step->inst;
    const ir_access *access = inst->access;
    if (!access->is_numbered || access->is_through_view) {
        return;
    }
    step->numbers = step->numbers ? step->numbers : find_numbers(machine, inst);
    for (int axis = 0; axis < access->rank; axis++) {
        int count = tile_extent(inst, axis);
        if (count < LEAST_EXTENT || access->sliced >> axis & 1) {
            continue;
        }
        axis_numbers *seen = &step->numbers->axes[axis];
        int64_t position = (int64_t)*interp_tile(machine, ir_access_position(inst, axis));
        int64_t extent = interp_array_of(machine, inst)->shape[axis];
        int64_t number = position / count;
        seen->has_other |= number % count != 0;
        seen->has_hit |= position >= 0 && position < extent;
        if (!seen->miss && position >= extent && number < extent) {
            seen->miss = number;
            seen->extent = extent;
            seen->block_number = machine->block_number;
        }
    }
}

static void report_numbers(interp_machine *machine, const ir_inst *inst, int axis,
                           const axis_numbers *seen)
{
    arena *memory = &machine->memory;
    interp_locate_block(machine, seen->block_number, machine->block);
    interp_report report = {.kind = INTERP_STRAY, .span = inst->span};
    report.message = arena_printf(
        memory, "%s %s wholly outside `%s`: tile %" PRId64 " on axis %d, whose extent is %" PRId64,
        interp_block_text(machine, seen->block_number), interp_writes(inst) ? "writes" : "reads",
        machine->kernel->signature->params[inst->access->param].name, seen->miss, axis,
        seen->extent);
    report.help = arena_printf(memory,
                               "each number given here is a multiple of %d, but it counts tiles, "
                               "not elements: do not multiply it by the tile's extent",
                               tile_extent(inst, axis));
    interp_send_report(machine, report);
}

void interp_finish_numbers(interp_machine *machine)
{
    for (const interp_numbers *each = machine->numbers; each; each = each->next) {
        for (int axis = 0; axis < each->inst->access->rank; axis++) {
            const axis_numbers *seen = &each->axes[axis];
            if (seen->miss && seen->has_hit && !seen->has_other) {
                report_numbers(machine, each->inst, axis, seen);
            }
        }
    }
}
