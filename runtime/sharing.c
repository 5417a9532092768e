// Two arrays are safe to share if they are views of one larger array with the same origin, and
// along its axes each block keeps to stretches of its own, the same through both.
#include "runtime/sharing.h"

#include "runtime/derivation.h"
#include "runtime/error.h"
#include "runtime/overlap.h"
#include "runtime/spans.h"

#include <inttypes.h>
#include <stdio.h>

#define CITATION_BYTES 256

typedef struct {
    const tile_arg *array;
    const axis_owner *owners;     // of its axes
    const axis_owner *list_owner; // of the list's, if it is an item
    int64_t item;
} sharer;

typedef struct {
    const binding *bound;
    const signature_param *params;
    const kernel_signature *compiled;
} inquiry;

// What the launch makes of the signature's proof steps.
typedef struct {
    scalar_bits values[MAX_DERIVED_STEPS];
    uint8_t losses[MAX_DERIVED_STEPS];
} findings;

// One that wrapped proves nothing.
static bool is_found(const findings *found, int step)
{
    return found->values[step] && !found->losses[step];
}

static bool give_same_places(const findings *found, const axis_owner *a, const axis_owner *b)
{
    if (!a->grid_axes || !b->grid_axes || a->key != b->key || a->is_measured != b->is_measured) {
        return false;
    }
    return !a->is_measured || (is_found(found, a->length) && is_found(found, b->length) &&
                               found->values[a->length] == found->values[b->length] &&
                               found->values[a->start] == found->values[b->start]);
}

// Atomic updates are made for racing with each other.
static bool can_race(const array_footprint *a, const array_footprint *b)
{
    return (a->writes && footprint_is_touched(b)) || (a->updates && b->reads);
}

// The other's axis that runs the same way through memory, or -1.
static int find_same_axis(const tile_arg *array, int axis, const tile_arg *other)
{
    for (int same = 0; same < other->rank && array->shape[axis] > 1; same++) {
        if (other->shape[same] > 1 && other->strides[same] == array->strides[axis]) {
            return same;
        }
    }
    return -1;
}

// Whether an element has the same indices in both.
static bool share_indices(const tile_arg *a, const tile_arg *b)
{
    if (a->value.data != b->value.data || dtype_bytes(a->type) != dtype_bytes(b->type) ||
        array_overlaps_itself(a) || array_overlaps_itself(b)) {
        return false;
    }
    tile_arg whole = *a;
    for (int axis = 0; axis < b->rank; axis++) {
        int same = find_same_axis(b, axis, a);
        if (same >= 0) {
            whole.shape[same] = b->shape[axis] > a->shape[same] ? b->shape[axis] : a->shape[same];
        } else if (b->shape[axis] > 1 && whole.rank == TILE_MAX_RANK) {
            return false;
        } else if (b->shape[axis] > 1) {
            whole.shape[whole.rank] = b->shape[axis];
            whole.strides[whole.rank++] = b->strides[axis];
        }
    }
    byte_range range;
    return array_find_range(&whole, &range) && !array_overlaps_itself(&whole);
}

// An axis of extent 1 runs along any other that its array does not have.
static bool run_together(const tile_arg *a, int axis, const tile_arg *b, int other)
{
    if (a->shape[axis] > 1 && b->shape[other] > 1) {
        return a->strides[axis] == b->strides[other];
    }
    return find_same_axis(a, axis, b) < 0 && find_same_axis(b, other, a) < 0;
}

static bool is_owned_alike(const findings *found, sharer a, int axis, sharer b)
{
    for (int other = 0; other < b.array->rank; other++) {
        if (give_same_places(found, &a.owners[axis], &b.owners[other]) &&
            run_together(a.array, axis, b.array, other)) {
            return true;
        }
    }
    return false;
}

// Whether each block picks its own items from both lists, and these two have one number.
static bool is_picked_alike(const findings *found, sharer a, sharer b)
{
    return a.list_owner && b.list_owner && a.item == b.item &&
           give_same_places(found, a.list_owner, b.list_owner);
}

static bool keep_blocks_apart(const binding *bound, const findings *found, sharer a, sharer b)
{
    // Sets of the grid's axes.
    unsigned told = 0;
    unsigned halves = 0;
    unsigned lost_halves = 0;
    for (int axis = a.list_owner ? -1 : 0; axis < a.array->rank; axis++) {
        const axis_owner *owner = axis < 0 ? a.list_owner : &a.owners[axis];
        if (axis < 0 ? is_picked_alike(found, a, b) : is_owned_alike(found, a, axis, b)) {
            *(owner->is_half ? &halves : &told) |= owner->grid_axes;
        } else if (owner->is_half) {
            lost_halves |= owner->grid_axes;
        }
    }
    told |= halves & ~lost_halves;
    for (int axis = 0; axis < 3; axis++) {
        if (bound->grid[axis] > 1 && !(told >> axis & 1)) {
            return false;
        }
    }
    return share_indices(a.array, b.array);
}

static bool pair_can_race(const void *context, int param, int other)
{
    const signature_param *params = ((const inquiry *)context)->params;
    return can_race(&params[param].footprint, &params[other].footprint) ||
           can_race(&params[other].footprint, &params[param].footprint);
}

static sharer sharer_of(const signature_param *param, const array_span *span)
{
    const axis_owner *owners = param->footprint.owners;
    return (sharer){span->array, owners + param->is_list, param->is_list ? owners : NULL,
                    span->item};
}

// ` (see FILE:LINE and FILE:LINE)`, of those that are known.
static const char *cite(char *text, size_t size, const char *first, const char *second)
{
    bool has_two = first && second && strcmp(first, second) != 0;
    snprintf(text, size, " (see %s%s%s)",
             first    ? first
             : second ? second
                      : "",
             has_two ? " and " : "", has_two ? second : "");
    return first || second ? text : "";
}

static tile_status refuse_pair(const signature_param *params, const array_span *written,
                               const array_span *other)
{
    char number[32] = "";
    if (params[other->param].is_list) {
        snprintf(number, sizeof number, "[%" PRId64 "]", other->item);
    }
    const signature_param *own = &params[written->param];
    char lines[CITATION_BYTES];
    tile_internal_set_error(
        "%s: it overlaps %s%s, and one block might write what another uses%s; give it memory "
        "of its own, or if the kernel orders its blocks itself, make the two one `mut` "
        "array",
        own->name, params[other->param].name, number,
        cite(lines, sizeof lines, own->footprint.widest_at,
             params[other->param].footprint.widest_at));
    return own->is_list ? bind_blame_item(TILE_ERROR_POINTER, own->name, written->item)
                        : TILE_ERROR_POINTER;
}

static bool have_one_layout(const tile_arg *a, const tile_arg *b)
{
    bool is_same = a->rank == b->rank && share_indices(a, b);
    for (int axis = 0; is_same && axis < a->rank; axis++) {
        is_same = run_together(a, axis, b, axis);
    }
    return is_same;
}

// Whether a block may read from the input what it has itself written to the other array.
static bool may_reread(const signature_param *params, const findings *found,
                       const array_span *input, const array_span *written)
{
    const array_footprint *footprint = &params[input->param].footprint;
    uint64_t bit = param_bit(written->param);
    bool is_out_of_step = (footprint->out_of_step & bit) ||
                          ((footprint->in_doubt & bit) && !is_found(found, footprint->in_step));
    return (footprint->read_after & bit) && param_is_written(&params[written->param]) &&
           (is_out_of_step || input->item != written->item ||
            !have_one_layout(input->array, written->array));
}

static tile_status refuse_reread(const signature_param *written, const signature_param *input)
{
    char line[CITATION_BYTES];
    return FAIL(
        TILE_ERROR_POINTER,
        "%s: it overlaps %s, which a block might read after it has overwritten it%s; give it "
        "memory of its own, or if that is meant, declare %s `mut`",
        written->name, input->name, cite(line, sizeof line, input->footprint.reread_at, NULL),
        input->name);
}

// Their ranges meet, and their parameters can race.
static tile_status check_pair(const void *context, const array_span *a, const array_span *b)
{
    const inquiry *asked = context;
    const signature_param *first = &asked->params[a->param];
    const signature_param *second = &asked->params[b->param];
    findings found;
    launch_numbers numbers = bound_numbers(asked->bound);
    for (int i = 0; i < asked->compiled->proof_step_count; i++) {
        host_evaluate_step(asked->compiled->proof_steps, i, &numbers, found.values, found.losses);
    }
    bool races =
        asked->bound->block_count > 1 &&
        !keep_blocks_apart(asked->bound, &found, sharer_of(first, a), sharer_of(second, b));
    bool rereads =
        may_reread(asked->params, &found, a, b) || may_reread(asked->params, &found, b, a);
    if (!(races || rereads) || !arrays_share_a_byte(a->array, a->range, b->array, b->range)) {
        return TILE_OK;
    }
    if (!races) {
        return first->kind == PARAM_INPUT ? refuse_reread(second, first)
                                          : refuse_reread(first, second);
    }
    bool is_first_written = first->footprint.writes || first->footprint.updates;
    return refuse_pair(asked->params, is_first_written ? a : b, is_first_written ? b : a);
}

static tile_status check_viewed(const signature_param *param, array_sequence arrays)
{
    for (int64_t i = 0; i < arrays.count; i++) {
        if (!array_is_empty(&arrays.items[i]) && !array_has_nested_strides(&arrays.items[i])) {
            tile_internal_set_error(
                "%s: the kernel makes a `view` of it, but its strides make its axes "
                "interleave or overlap; pass a contiguous copy, or view an array of one axis",
                param->name);
            return param->is_list ? bind_blame_item(TILE_ERROR_SHAPE, param->name, i)
                                  : TILE_ERROR_SHAPE;
        }
    }
    return TILE_OK;
}

tile_status sharing_check(const binding *bound, const kernel_signature *compiled)
{
    const signature_param *params = compiled->params;
    for (int i = 0; i < compiled->param_count; i++) {
        if (params[i].footprint.by_offset) {
            TRY(check_viewed(&params[i], bound_arrays(bound, i)));
        }
    }
    if (!bound->block_count) {
        return TILE_OK;
    }
    inquiry asked = {bound, params, compiled};
    if (bound->list_count) {
        span_visitor visitor = {pair_can_race, check_pair, &asked};
        return bound->meets_other || bound->meets_itself ? spans_visit(bound, &visitor) : TILE_OK;
    }
    for (int i = 1; i < compiled->param_count; i++) {
        for (int j = 0; j < i && params[i].kind != PARAM_SCALAR; j++) {
            if (params[j].kind != PARAM_SCALAR && ranges_meet(bound->ranges[i], bound->ranges[j]) &&
                pair_can_race(&asked, i, j)) {
                TRY(check_pair(&asked, &(array_span){bound->args[i], i, 0, bound->ranges[i]},
                               &(array_span){bound->args[j], j, 0, bound->ranges[j]}));
            }
        }
    }
    return TILE_OK;
}
