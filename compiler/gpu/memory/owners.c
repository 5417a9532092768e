// Finds the arrays of which a block touches just one tile, always in the same threads, as an update
// in place does. Each element then has one owner, whose own order is enough, so that no barrier
// need stand between the loads and the stores.
#include "compiler/gpu/passes.h"

#include <string.h>

static const layout *layout_of(const ir_inst *access)
{
    const ir_value *tile = access->op == IR_LOAD ? access->results[0] : ir_access_data(access, 0);
    return tile->place ? tile->place->layout : NULL;
}

// Whether no two elements of the tile lie in one place. The elements of a written array never
// overlap, but those of a view may.
static bool has_distinct_places(const gpu_plan *plan, const ir_inst *inst)
{
    const ir_access *access = inst->access;
    const array_facts *facts = &plan->entry.facts.arrays[access->param];
    const ir_type *tile = ir_access_type(inst);
    int along = facts->has_unit_axis ? access->tile_axis[facts->unit_axis] : -1;
    bool is_one_run = along >= 0 && tile->shape[along] == ir_element_count(tile);
    return !gpu_may_collide(inst) &&
           (is_one_run || !plan->kernel->signature->params[access->param].is_view);
}

// Whether each element moves once, by the one thread that holds it.
static bool moves_own_elements(const gpu_plan *plan, const ir_inst *inst)
{
    if ((inst->op != IR_LOAD && inst->op != IR_STORE) || gpu_is_in_loop(inst)) {
        return false;
    }
    const gpu_access *known = inst->note->access;
    return layout_of(inst) && !layout_of(inst)->copy_mask && !known->ragged_alignment &&
           known->transport == TRANSPORT_THREADS && has_distinct_places(plan, inst);
}

static bool are_alike(const ir_inst *a, const ir_inst *b)
{
    size_t rank = (size_t)a->access->rank;
    return a->access->param == b->access->param && layout_equal(layout_of(a), layout_of(b)) &&
           memcmp(a->access->tile_axis, b->access->tile_axis, rank * sizeof(int)) == 0 &&
           memcmp(a->operands, b->operands, rank * sizeof *a->operands) == 0;
}

array_set gpu_find_owned_arrays(const gpu_plan *plan)
{
    const ir_inst *first[64] = {0}; // for each bit of a set
    array_set owned = plan->producer ? 0 : UINT64_MAX;
    IR_WALK (inst, plan->kernel->body) {
        array_set touched = owned & (gpu_arrays_read(plan, inst) | gpu_arrays_written(plan, inst));
        if (!touched) {
            continue;
        }
        const ir_inst **earlier = &first[__builtin_ctzll(touched)];
        if (moves_own_elements(plan, inst) && (!*earlier || are_alike(*earlier, inst))) {
            *earlier = inst;
        } else {
            owned &= ~touched;
        }
    }
    return owned;
}
