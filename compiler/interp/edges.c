// Tells the ordinary edge of an array from a mistake that bounds checks would hide.
//
// A load is a stray if it lies wholly outside its array. That is reported once a store writes a
// value which took padding from it, and no element from that array: a halo takes both. A stray
// along a tiled axis may be only past the edge, so it waits for the end of the run to show whether
// data was left unread.
//
// A store always drops what is past the end. That is reported if the arrays which the tile came
// from are longer along that axis, and still had elements there.
#include "compiler/interp/coverage.h"
#include "compiler/interp/origin.h"

#include <inttypes.h>

// Where an access lies along one axis of its array.
typedef struct {
    int axis;
    int64_t first, extent;
    int count; // 0 if each element has a position of its own
} axis_range;

static axis_range range_along(const interp_machine *machine, const ir_inst *inst, int axis)
{
    const ir_value *position = ir_access_position(inst, axis);
    int tile_axis = inst->access->tile_axis[axis];
    int count = tile_axis < 0 ? 1 : ir_access_type(inst)->shape[tile_axis];
    return (axis_range){axis, (int64_t)*interp_tile(machine, position),
                        interp_array_of(machine, inst)->shape[axis],
                        position->type.rank || inst->access->is_through_view ? 0 : count};
}

static bool is_sliced(const ir_inst *inst, int axis)
{
    return inst->access->sliced >> axis & 1;
}

// How many of the range's positions come before `end`.
static int count_before(axis_range range, int64_t end)
{
    if (range.first >= end) {
        return 0;
    }
    return range.first < end - range.count ? range.count : (int)(end - range.first);
}

static const char *array_name(const interp_machine *machine, const ir_inst *inst)
{
    return machine->kernel->signature->params[inst->access->param].name;
}

static bool is_in_list(const interp_machine *machine, const ir_inst *inst)
{
    return machine->kernel->signature->params[inst->access->param].is_list;
}

// "on axis 1, whose extent is 8"
static const char *axis_text(interp_machine *machine, const ir_inst *inst, axis_range range)
{
    bool is_item = is_in_list(machine, inst);
    if (is_item && range.axis == 0) {
        return arena_printf(&machine->memory, "of a list whose length is %" PRId64, range.extent);
    }
    return arena_printf(&machine->memory, "on axis %d%s, whose extent is %" PRId64,
                        range.axis - is_item, is_item ? " of one of its arrays" : "", range.extent);
}

static const char *range_text(interp_machine *machine, int64_t first, int count)
{
    if (count == 1) {
        return arena_printf(&machine->memory, "index %" PRId64, first);
    }
    int64_t last = first > INT64_MAX - count ? INT64_MAX : first + count - 1;
    return arena_printf(&machine->memory, "indices %" PRId64 " to %" PRId64, first, last);
}

// ---- Loads ----

typedef struct interp_stray {
    interp_step *step;
    axis_range range; // the latest time
    due_tiles due;    // that would excuse it
} interp_stray;

// A stray whose padding reached a store.
typedef struct interp_doubt {
    struct interp_doubt *next;
    interp_stray stray;
    const ir_inst *store;
    uint32_t block_number;
} interp_doubt;

// Gives its bit, or 0 if all are taken. The copies of an unrolled load share one, but a
// missed view and a missed tile do not.
static uint64_t note_stray(interp_machine *machine, interp_step *step, axis_range range)
{
    if (!machine->strays) {
        machine->strays = ARENA_NEW(&machine->memory, interp_stray, ORIGIN_BITS);
    }
    for (int i = 0; i < ORIGIN_BITS; i++) {
        const interp_step *known = machine->strays[i].step;
        if (!known || (known->inst->span.start == step->inst->span.start &&
                       (machine->strays[i].range.count > 1) == (range.count > 1) &&
                       known->inst->access->param == step->inst->access->param)) {
            due_tiles due = range.count > 1 ? coverage_due(machine, step) : (due_tiles){0};
            machine->strays[i] = (interp_stray){step, range, due};
            return (uint64_t)1 << i;
        }
    }
    return 0;
}

static uint64_t array_bit(const ir_inst *inst)
{
    return (uint64_t)1 << inst->access->param % ORIGIN_BITS;
}

// A `pad` says that padding is meant, and a position within a tile of the array is a shift or a
// halo. Neither excuses the index of a view, or of an axis that the tile takes one element of.
static bool is_meant(const ir_access *access, axis_range range)
{
    bool is_near =
        range.first > -2 * (int64_t)range.count && range.first - range.count < range.extent;
    return range.count > 1 && (access->has_pad || (is_near && !access->is_numbered));
}

// Whoever slices an axis has chosen its ends, and an empty array has no right index. The items of a
// list differ in size, so tiles are expected to pass some of them.
static bool is_stray(const interp_machine *machine, const ir_inst *inst, axis_range range)
{
    const ir_access *access = inst->access;
    return range.count && (range.first >= range.extent || range.first <= -range.count) &&
           !is_sliced(inst, range.axis) && !is_meant(access, range) &&
           !interp_is_empty(interp_array_of(machine, inst), access->rank) &&
           !(range.count > 1 && is_in_list(machine, inst));
}

static void trace_load(interp_machine *machine, interp_step *step, bool touched)
{
    const ir_inst *inst = step->inst;
    int rank = inst->results[0]->type.rank;
    interp_origin *origin = origin_of(machine, inst->results[0]);
    origin_start(machine, inst, origin);
    origin->arrays |= touched ? array_bit(inst) : 0;
    origin->has_gap |= !touched;
    for (int axis = 0; axis < rank; axis++) {
        origin->along[axis].count = inst->results[0]->type.shape[axis] > 1 ? UNKNOWN : UNBOUNDED;
    }
    bool is_tiled = false;
    for (int axis = 0; rank && axis < inst->access->rank; axis++) {
        axis_range range = range_along(machine, inst, axis);
        if (range.count > 1) {
            is_tiled = true;
            int64_t upper = (int64_t)*interp_tile(machine, ir_access_upper(inst, axis));
            origin->along[inst->access->tile_axis[axis]] =
                (origin_axis){count_before(range, upper), range.extent};
        } else if (range.count && range.first > origin->last_row) {
            origin->last_row = range.first;
        }
        if (is_stray(machine, inst, range)) {
            origin->strays |= note_stray(machine, step, range);
        }
    }
    if (is_tiled && touched && !is_in_list(machine, inst)) {
        coverage_mark(machine, step);
    }
}

// ---- Stores ----

static void report_stray(interp_machine *machine, const interp_stray *stray, const ir_inst *store)
{
    if (!interp_first_report(stray->step, INTERP_STRAY)) {
        return;
    }
    arena *memory = &machine->memory;
    const ir_inst *load = stray->step->inst;
    axis_range range = stray->range;
    interp_report report = {.kind = INTERP_STRAY, .span = load->span, .note_span = store->span};
    report.message = arena_printf(
        memory, "%s reads wholly outside `%s`: %s %s",
        interp_block_text(machine, machine->block_number), array_name(machine, load),
        range_text(machine, range.first, range.count), axis_text(machine, load, range));
    report.note = arena_printf(memory, "its padding reaches `%s` here", array_name(machine, store));
    report.help =
        range.count > 1
            ? "if that is meant, say so with `pad = 0`"
            : "if that is meant, choose the value with `if`, or with `where` and `inside`";
    interp_send_report(machine, report);
}

static void add_doubt(interp_machine *machine, const interp_stray *stray, const ir_inst *store)
{
    interp_doubt *doubt = ARENA_NEW(&machine->memory, interp_doubt, 1);
    *doubt = (interp_doubt){NULL, *stray, store, machine->block_number};
    *(machine->doubts ? &machine->last_doubt->next : &machine->doubts) = doubt;
    machine->last_doubt = doubt;
}

void interp_finish_edges(interp_machine *machine)
{
    for (const interp_doubt *doubt = machine->doubts; doubt; doubt = doubt->next) {
        if (!coverage_is_met(&doubt->stray.due)) {
            machine->block_number = doubt->block_number;
            interp_locate_block(machine, doubt->block_number, machine->block);
            report_stray(machine, &doubt->stray, doubt->store);
        }
    }
}

static void check_strays(interp_machine *machine, const ir_inst *store)
{
    interp_origin written;
    origin_start(machine, store, &written);
    for (uint64_t rest = written.strays; rest; rest &= rest - 1) {
        const interp_stray *stray = &machine->strays[__builtin_ctzll(rest)];
        // Other blocks add the tiles that are inside, so this is only a share with nothing in it.
        bool is_empty_share = store->op == IR_ATOMIC && stray->range.count > 1;
        if (written.arrays & array_bit(stray->step->inst) || is_empty_share) {
            continue;
        }
        if (!stray->due.map) {
            report_stray(machine, stray, store);
        } else if (coverage_is_new(&stray->due)) {
            add_doubt(machine, stray, store);
        }
    }
}

// How many of the range's positions, from the first, hold elements of longer arrays.
static int count_from_longer(const ir_inst *store, const interp_origin *data, axis_range range)
{
    if (range.count <= 1) {
        return data->arrays && data->last_row >= range.extent ? range.count : 0;
    }
    origin_axis source = data->along[store->access->tile_axis[range.axis]];
    return source.count != UNBOUNDED && source.extent > range.extent ? source.count : 0;
}

static void report_loss(interp_machine *machine, const ir_inst *store, axis_range range, int kept,
                        int held)
{
    interp_report report = {.kind = INTERP_LOST_DATA, .span = store->span};
    report.message = arena_printf(
        &machine->memory, "%s loses data past the end of `%s`: %s %s",
        interp_block_text(machine, machine->block_number), array_name(machine, store),
        range_text(machine, range.first + kept, held - kept), axis_text(machine, store, range));
    report.help = "the tile comes from a longer array; if that is meant, load from a slice of it, "
                  "as `x[:n]`";
    interp_send_report(machine, report);
}

static void check_loss(interp_machine *machine, interp_step *step)
{
    const ir_inst *store = step->inst;
    const interp_origin *data = origin_of(machine, ir_access_data(store, 0));
    const ir_value *mask = ir_access_mask(store);
    if (data->has_gap || !ir_access_type(store)->rank || mask->type.rank ||
        !*interp_tile(machine, mask)) {
        return;
    }
    for (int axis = 0; axis < store->access->rank; axis++) {
        axis_range range = range_along(machine, store, axis);
        int kept = count_before(range, range.extent);
        int held = count_from_longer(store, data, range);
        if (held > kept && !is_sliced(store, axis) && interp_first_report(step, INTERP_LOST_DATA)) {
            report_loss(machine, store, range, kept, held);
        }
    }
}

static void report_outside(interp_machine *machine, interp_step *step, const char *before_name,
                           const char *after_name, const char *help)
{
    if (!interp_first_report(step, INTERP_OUTSIDE_PARENT)) {
        return;
    }
    interp_report report = {.kind = INTERP_OUTSIDE_PARENT, .span = step->inst->span, .help = help};
    report.message = arena_printf(&machine->memory, "%s %s %s `%s`%s",
                                  interp_block_text(machine, machine->block_number),
                                  interp_writes(step->inst) ? "writes" : "reads", before_name,
                                  array_name(machine, step->inst), after_name);
    interp_send_report(machine, report);
}

void interp_leave_parent(interp_machine *machine, interp_step *step)
{
    report_outside(machine, step, "an element of a view that is not in the part of",
                   " that it views",
                   "such an element is padding, and a write to it is dropped; check the view's "
                   "offset, extents and strides");
}

void interp_leave_array(interp_machine *machine, interp_step *step)
{
    report_outside(machine, step, "outside", "",
                   "such an element is padding, and a write to it is dropped; check the offsets "
                   "and the mask");
}

void interp_check_edges(interp_machine *machine, interp_step *step, bool touched)
{
    const ir_inst *inst = step->inst;
    if (inst->op != IR_STORE) {
        trace_load(machine, step, touched);
    }
    if (interp_writes(inst)) {
        check_loss(machine, step);
    }
    if (interp_writes(inst) && touched) {
        check_strays(machine, inst);
    }
}
