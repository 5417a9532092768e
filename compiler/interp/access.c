// Loads, stores and atomics, an element at a time, as `ir_access` defines them.
#include "compiler/interp/machine.h"
#include "compiler/ir/scalar.h"

#include <stdlib.h>
#include <string.h>

// An operand that is a tile, or a scalar that stands for every element.
typedef struct {
    const scalar_bits *elements;
    int64_t stride;
} spread_operand;

typedef struct {
    spread_operand position;
    int64_t lower, upper;
} axis_operands;

static spread_operand spread(const interp_machine *machine, const ir_value *value)
{
    return (spread_operand){interp_tile(machine, value), value->type.rank > 0};
}

static scalar_bits element_of(spread_operand operand, int64_t element)
{
    return operand.elements[element * operand.stride];
}

// Every host that can drive a GPU is little-endian.
static scalar_bits read_element(tile_dtype type, const char *address)
{
    scalar_bits value = 0;
    memcpy(&value, address, dtype_bytes(type));
    return type == TILE_BOOL ? value != 0 : value;
}

static void write_element(interp_machine *machine, tile_dtype type, char *address,
                          scalar_bits value)
{
    machine->changes += read_element(type, address) != value;
    memcpy(address, &value, dtype_bytes(type));
}

bool interp_is_empty(const interp_argument *array, int rank)
{
    for (int axis = 0; axis < rank; axis++) {
        if (array->shape[axis] == 0) {
            return true;
        }
    }
    return false;
}

const interp_argument *interp_array(const interp_machine *machine, int param, int64_t item)
{
    const interp_argument *whole = &machine->launch->arguments[param];
    return whole->items && item >= 0 && item < whole->shape[0] ? &whole->items[item] : whole;
}

const interp_argument *interp_array_of(const interp_machine *machine, const ir_inst *inst)
{
    const ir_access *access = inst->access;
    const ir_value *item = inst->operands[access->by_offset ? access->rank : 0];
    return interp_array(machine, access->param, (int64_t)*interp_tile(machine, item));
}

char *interp_address(const interp_machine *machine, int param, const int64_t *index)
{
    const signature_param *declared = &machine->kernel->signature->params[param];
    const interp_argument *array = interp_array(machine, param, index[0]);
    int64_t offset = 0;
    for (int axis = 0; axis < declared->rank; axis++) {
        offset += index[axis] * array->strides[axis];
    }
    return (char *)((uintptr_t)array->data + (uintptr_t)(offset * dtype_bytes(declared->type)));
}

// Gives the old value.
static scalar_bits apply_atomic(interp_machine *machine, const ir_inst *inst, tile_dtype type,
                                char *address, int64_t element)
{
    static const ir_op operations[] = {[ATOMIC_ADD] = IR_ADD, [ATOMIC_MAX] = IR_MAX,
                                       [ATOMIC_MIN] = IR_MIN, [ATOMIC_AND] = IR_AND,
                                       [ATOMIC_OR] = IR_OR,   [ATOMIC_XOR] = IR_XOR};
    ir_atomic_kind kind = inst->access->atomic;
    scalar_bits old = read_element(type, address);
    scalar_bits value = element_of(spread(machine, ir_access_data(inst, 0)), element);
    if (kind == ATOMIC_LOAD ||
        (kind == ATOMIC_CAS &&
         old != element_of(spread(machine, ir_access_data(inst, 1)), element))) {
        return old;
    }
    if (kind < ATOMIC_XCHG) {
        value = scalar_evaluate(operations[kind], type, type, (scalar_bits[]){old, value});
    }
    write_element(machine, type, address, value);
    return old;
}

// As `locate`, for an access that is `by_offset`.
static bool locate_offset(const interp_argument *array, int rank, const axis_operands *axes,
                          uint64_t rest, int64_t *index)
{
    int64_t sizes[TILE_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        int64_t last = axes[axis].upper - axes[axis].lower - 1;
        if (last < 0) {
            return false;
        }
        sizes[axis] = last ? llabs(array->strides[axis]) : 0;
        rest += array->strides[axis] < 0 ? last * sizes[axis] : 0;
    }
    for (int turn = 0; turn < rank; turn++) {
        int axis = 0;
        for (int other = 1; other < rank; other++) {
            axis = sizes[other] > sizes[axis] ? other : axis;
        }
        uint64_t last = axes[axis].upper - axes[axis].lower - 1;
        uint64_t steps = sizes[axis] ? rest / sizes[axis] : 0;
        steps = steps < last ? steps : last;
        rest -= steps * sizes[axis];
        index[axis] = axes[axis].lower +
                      (int64_t)(array->strides[axis] < 0 && sizes[axis] ? last - steps : steps);
        sizes[axis] = -1;
    }
    return rest == 0;
}

// Finds the array's index for an element of the tile. False if that is out of bounds.
static bool locate(const interp_argument *array, const ir_access *access, const axis_operands *axes,
                   int64_t element, const int64_t *tile_index, int64_t *index)
{
    if (access->by_offset) {
        return locate_offset(array, access->rank, axes, element_of(axes[0].position, element),
                             index);
    }
    for (int axis = 0; axis < access->rank; axis++) {
        int tile_axis = access->tile_axis[axis];
        uint64_t offset = tile_axis < 0 ? 0 : tile_index[tile_axis];
        index[axis] = (int64_t)(element_of(axes[axis].position, element) + offset);
        if (index[axis] < axes[axis].lower || index[axis] >= axes[axis].upper) {
            return false;
        }
    }
    return true;
}

void interp_access(interp_machine *machine, interp_step *step)
{
    const ir_inst *inst = step->inst;
    const ir_access *access = inst->access;
    const ir_type *type = ir_access_type(inst);
    const interp_argument *array = interp_array_of(machine, inst);
    axis_operands axes[TILE_MAX_RANK];
    for (int axis = 0; axis < access->rank; axis++) {
        axes[axis] = (axis_operands){spread(machine, ir_access_position(inst, axis)),
                                     (int64_t)*interp_tile(machine, ir_access_lower(inst, axis)),
                                     (int64_t)*interp_tile(machine, ir_access_upper(inst, axis))};
    }
    spread_operand mask = spread(machine, ir_access_mask(inst));
    spread_operand data = spread(machine, ir_access_data(inst, 0));
    int64_t shape[TILE_MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++) {
        shape[axis] = type->shape[axis];
    }
    int64_t tile_index[TILE_MAX_RANK] = {0};
    int64_t index[TILE_MAX_RANK] = {0};
    int64_t element = 0;
    bool touched = false;
    do {
        bool is_wanted = element_of(mask, element);
        bool inside = is_wanted && locate(array, access, axes, element, tile_index, index);
        if (is_wanted && !inside && access->is_through_view && machine->origins) {
            interp_leave_parent(machine, step);
        } else if (is_wanted && !inside && machine->kernel->stays_inside && machine->origins) {
            interp_leave_array(machine, step);
        }
        char *address = inside ? interp_address(machine, access->param, index) : NULL;
        if (inside && machine->shadow) {
            interp_shadow_touch(machine, step, address, index);
        }
        if (inst->op == IR_LOAD) {
            interp_tile(machine, inst->results[0])[element] =
                inside ? read_element(type->element, address) : element_of(data, element);
        } else if (inst->op == IR_ATOMIC) {
            interp_tile(machine, inst->results[0])[element] =
                inside ? apply_atomic(machine, inst, type->element, address, element) : 0;
        } else if (inside) {
            write_element(machine, type->element, address, element_of(data, element));
        }
        touched |= inside;
        element++;
    } while (interp_advance(tile_index, shape, type->rank));
    if (touched && machine->shadow) {
        interp_shadow_end_access(machine, inst);
    }
    if (machine->origins) {
        interp_check_edges(machine, step, touched);
        interp_note_numbers(machine, step);
    }
}

void interp_fill_results(const kernel_signature *signature, const interp_argument *arguments)
{
    for (int i = 0; i < signature->param_count; i++) {
        const signature_param *param = &signature->params[i];
        const interp_argument *array = &arguments[i];
        if (param->kind != PARAM_RESULT || !param->has_value ||
            interp_is_empty(array, param->rank)) {
            continue;
        }
        int64_t index[TILE_MAX_RANK] = {0};
        do {
            int64_t offset = 0;
            for (int axis = 0; axis < param->rank; axis++) {
                offset += index[axis] * array->strides[axis];
            }
            int bytes = dtype_bytes(param->type);
            memcpy((char *)array->data + (offset * bytes), &param->value, (size_t)bytes);
        } while (interp_advance(index, array->shape, param->rank));
    }
}
