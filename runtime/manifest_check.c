// The rules that signatures and entries must keep, whether they come from a file or the compiler.
#include "runtime/bind.h"
#include "runtime/host_step.h"
#include "runtime/manifest.h"

const char *const param_kind_names[] = {"scalar", "input", "mut", "result"};

uint32_t manifest_checksum(const char *text, size_t size)
{
    uint32_t hash = 2166136261U; // FNV-1a
    for (size_t at = 0; at < size; at++) {
        if (text[at] != '\r') {
            hash = (hash ^ (unsigned char)text[at]) * 16777619U;
        }
    }
    return hash;
}

static bool is_below(int index, int count)
{
    return index >= 0 && index < count;
}

static bool fits_type(tile_dtype type, scalar_bits value)
{
    if (type == TILE_BOOL) {
        return value <= 1;
    }
    return dtype_bytes(type) == 8 || value >> (8 * dtype_bytes(type)) == 0;
}

static bool step_has_type(const kernel_signature *signature, int step, tile_dtype type)
{
    return is_below(step, signature->step_count) && signature->steps[step].type == type;
}

// `signature->steps` may be an entry's.
static bool step_is_valid(const kernel_signature *signature, int index)
{
    const host_step *step = &signature->steps[index];
    for (int i = 0; i < host_op_table[step->op].operand_count; i++) {
        if (!is_below(step->operands[i], index)) {
            return false;
        }
    }
    switch (step->op) {
    case HOST_CONSTANT:
        return fits_type(step->type, step->value);
    case HOST_EXTENT:
        return is_below(step->index, signature->extent_count) && step->type == TILE_I64;
    case HOST_BLOCKS:
        return is_below(step->index, 3) && step->type == TILE_I64;
    case HOST_STRIDE:
        return is_below(step->index / TILE_MAX_RANK, signature->param_count) &&
               is_below(step->index % TILE_MAX_RANK,
                        signature->params[step->index / TILE_MAX_RANK].rank) &&
               step->type == TILE_I64;
    case HOST_SCALAR:
        return is_below(step->index, signature->param_count) &&
               signature->params[step->index].kind == PARAM_SCALAR &&
               signature->params[step->index].type == step->type;
    case HOST_SELECT:
        return step_has_type(signature, step->operands[1], step->type) &&
               step_has_type(signature, step->operands[2], step->type);
    default:
        return host_op_table[step->op].operand_count == 1 ||
               step_has_type(signature, step->operands[1],
                             signature->steps[step->operands[0]].type);
    }
}

static bool param_is_valid(const kernel_signature *signature, const signature_param *param)
{
    for (int axis = 0; axis < param->rank; axis++) {
        if (!step_has_type(signature, param->extents[axis], TILE_I64)) {
            return false;
        }
    }
    if (param->is_list && (param->kind == PARAM_RESULT || param->rank == 0 ||
                           signature->steps[param->extents[0]].op != HOST_EXTENT)) {
        return false;
    }
    if (param->is_absent &&
        (param->is_list || (param->kind != PARAM_INPUT && param->kind != PARAM_MUT))) {
        return false;
    }
    bool may_have_value = param->kind == PARAM_SCALAR || param->kind == PARAM_RESULT;
    return (param->kind != PARAM_SCALAR || param->rank == 0) &&
           (!param->has_value || (may_have_value && fits_type(param->type, param->value)));
}

static bool proofs_are_valid(const kernel_signature *signature)
{
    kernel_signature own = *signature;
    own.steps = signature->proof_steps;
    own.step_count = signature->proof_step_count;
    bool is_valid = own.step_count <= MAX_DERIVED_STEPS;
    for (int i = 0; i < own.step_count; i++) {
        is_valid &= step_is_valid(&own, i);
    }
    for (int i = 0; i < own.param_count; i++) {
        const array_footprint *footprint = &own.params[i].footprint;
        is_valid &= !footprint->in_doubt || step_has_type(&own, footprint->in_step, TILE_BOOL);
        for (int axis = 0; axis < own.params[i].rank; axis++) {
            const axis_owner *owner = &footprint->owners[axis];
            is_valid &= !owner->is_measured || (step_has_type(&own, owner->length, TILE_I64) &&
                                                step_has_type(&own, owner->start, TILE_I64));
        }
    }
    return is_valid;
}

static size_t place_parameter(size_t offset, size_t bytes, size_t alignment)
{
    return ((offset + alignment - 1) / alignment * alignment) + bytes;
}

static size_t parameter_bytes(const kernel_signature *signature, const derivation *derived,
                              int map_count)
{
    size_t size = 0;
    for (int i = 0; i < signature->param_count; i++) {
        const signature_param *param = &signature->params[i];
        size_t bytes = param->kind == PARAM_SCALAR ? (size_t)dtype_bytes(param->type) : 8;
        size = place_parameter(size, bytes * (param->is_list ? 1 : 1 + (size_t)param->rank), bytes);
    }
    for (int i = 0; i < derived->view_count; i++) {
        size = place_parameter(size, 8 * (1 + 2 * (size_t)derived->views[i].rank), 8);
    }
    size = place_parameter(size, 8 * (size_t)signature->extent_count, 8);
    size = place_parameter(size, 3 * sizeof(int32_t), 4);
    size = signature->assert_count ? place_parameter(size, 8, 8) : size;
    size =
        signature_count_lists(signature) ? place_parameter(size, 8 + INLINE_TABLE_BYTES, 8) : size;
    return place_parameter(size, (size_t)map_count * TENSOR_MAP_BYTES, map_count ? 64 : 1);
}

const char *signature_find_fault(const kernel_signature *signature)
{
    if (signature_count_lists(signature) > MAX_LISTS) {
        return "a kernel may have at most 32 lists";
    }
    if (signature->param_count > MAX_PARAMS || signature->extent_count > MAX_EXTENTS ||
        parameter_bytes(signature, &(derivation){0}, 0) > MAX_PARAMETER_BYTES) {
        return "a kernel may have at most 256 parameters, which with their strides and extents "
               "must fit in 4096 bytes, or in half of that if one is a list";
    }
    if (signature->step_count > MAX_STEPS) {
        return "a kernel's extents, requirements and grid may have at most 2048 operations";
    }
    for (int i = 0; i < signature->step_count; i++) {
        host_op op = signature->steps[i].op;
        if (!step_is_valid(signature, i) || op == HOST_BLOCKS || op == HOST_STRIDE) {
            return "a step has wrong operands";
        }
    }
    for (int i = 0; i < signature->param_count; i++) {
        if (!param_is_valid(signature, &signature->params[i])) {
            return "a parameter has wrong extents or a wrong value";
        }
    }
    for (int i = 0; i < signature->requirement_count; i++) {
        const signature_require *requirement = &signature->requirements[i];
        if (!step_has_type(signature, requirement->step, TILE_BOOL)) {
            return "a requirement is not a bool step";
        }
        if (requirement->is_rule && !(is_below(requirement->constant, signature->constant_count) &&
                                      is_below(requirement->outcome, signature->step_count))) {
            return "a rule names no constant, or no step";
        }
    }
    for (int axis = 0; axis < signature->grid_rank; axis++) {
        if (!step_has_type(signature, signature->grid[axis], TILE_I64)) {
            return "an axis of the grid is not an i64 step";
        }
    }
    return proofs_are_valid(signature) ? NULL : "a footprint has wrong steps";
}

static bool view_is_valid(const kernel_signature *own, const view_recipe *view)
{
    bool is_valid = is_below(view->parent, own->param_count) &&
                    own->params[view->parent].rank >= 1 && !own->params[view->parent].is_list &&
                    step_has_type(own, view->offset, TILE_I64);
    for (int axis = 0; axis < view->rank; axis++) {
        is_valid &= step_has_type(own, view->extents[axis], TILE_I64) &&
                    step_has_type(own, view->strides[axis], TILE_I64);
    }
    return is_valid;
}

static bool derivation_is_valid(const kernel_signature *signature, const derivation *derived)
{
    kernel_signature own = *signature;
    own.steps = derived->steps;
    own.step_count = derived->step_count;
    bool is_valid = derived->step_count <= MAX_DERIVED_STEPS && derived->view_count <= MAX_VIEWS;
    for (int i = 0; i < derived->step_count; i++) {
        is_valid &= step_is_valid(&own, i);
    }
    for (int i = 0; i < derived->condition_count; i++) {
        is_valid &= step_has_type(&own, derived->conditions[i].step, TILE_BOOL);
    }
    for (int i = 0; i < derived->view_count; i++) {
        is_valid &= view_is_valid(&own, &derived->views[i]);
    }
    return is_valid;
}

// The facts of a view are among the entry's conditions.
static bool map_is_valid(const kernel_signature *signature, const kernel_entry *entry,
                         const derivation *derived, const tensor_map_recipe *map)
{
    if (!is_below(map->param, signature->param_count + derived->view_count) || map->rank < 1) {
        return false;
    }
    const view_recipe *view = map->param < signature->param_count
                                  ? NULL
                                  : &derived->views[map->param - signature->param_count];
    const signature_param *array = &signature->params[view ? view->parent : map->param];
    for (int dimension = 0; dimension < map->rank; dimension++) {
        if (!is_below(map->axes[dimension], view ? view->rank : array->rank) ||
            !is_below(map->box[dimension] - 1, 256)) {
            return false;
        }
    }
    const array_facts *facts = view ? NULL : &entry->facts.arrays[map->param];
    int swizzle = map->swizzle_bytes;
    return (view || (facts->has_unit_axis && facts->unit_axis == map->axes[0] && facts->aligned &&
                     facts->mappable)) &&
           !array->is_list && (!map->rounds || array->type == TILE_F32) &&
           (swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128);
}

static bool integer_fact_is_valid(const kernel_signature *signature, const integer_fact *fact)
{
    bool is_named = fact->is_extent ? is_below(fact->index, signature->extent_count)
                                    : is_below(fact->index, signature->param_count) &&
                                          signature->params[fact->index].kind == PARAM_SCALAR &&
                                          dtype_is_integer(signature->params[fact->index].type);
    return is_named && (fact->is_one || __builtin_popcount((unsigned)fact->multiple) == 1);
}

const char *entry_find_fault(const kernel_signature *signature, const kernel_entry *entry,
                             const derivation *derived)
{
    if (!is_below(entry->threads - 1, 1024) || !is_below(entry->cluster - 1, 16) ||
        !is_below(entry->packed - 1, 32) || !is_below(entry->persistent_blocks, 1024) ||
        entry->shared_bytes < 0) {
        return "an entry has a size that no GPU can launch";
    }
    if (!derivation_is_valid(signature, derived)) {
        return "an entry's steps, conditions or views are not valid";
    }
    if (parameter_bytes(signature, derived, entry->map_count) > MAX_PARAMETER_BYTES) {
        return "a kernel's parameters and tensor maps must fit in 4096 bytes";
    }
    for (int i = 0; i < signature->param_count; i++) {
        const array_facts *facts = &entry->facts.arrays[i];
        const signature_param *param = &signature->params[i];
        if (facts->has_unit_axis &&
            !is_below(facts->unit_axis - param->is_list, param->rank - param->is_list)) {
            return "a fact names an axis that the array lacks";
        }
    }
    for (int i = 0; i < entry->facts.integers.count; i++) {
        if (!integer_fact_is_valid(signature, &entry->facts.integers.items[i])) {
            return "a fact names no integer, or a multiple that is no power of two";
        }
    }
    for (int i = 0; i < entry->map_count; i++) {
        if (!map_is_valid(signature, entry, derived, &entry->maps[i])) {
            return "a tensor map is not valid, or lacks the facts that it needs";
        }
    }
    return NULL;
}
