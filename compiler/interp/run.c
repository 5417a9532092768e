// The grid, control flow, and the operations that act on each element alone.
#include "compiler/interp/origin.h"
#include "compiler/ir/scalar.h"

#include <fenv.h>
#include <string.h>

#define MAX_OPERANDS 3

static size_t bytes_of(const ir_value *value)
{
    return ir_element_count(&value->type) * sizeof(scalar_bits);
}

static void copy_values(const interp_machine *machine, ir_value *const *to, ir_value *const *from,
                        int count)
{
    for (int i = 0; i < count; i++) {
        memcpy(interp_tile(machine, to[i]), interp_tile(machine, from[i]), bytes_of(to[i]));
        if (machine->origins) {
            *origin_of(machine, to[i]) = *origin_of(machine, from[i]);
        }
    }
}

static bool same_values(const interp_machine *machine, ir_value *const *a, ir_value *const *b,
                        int count)
{
    for (int i = 0; i < count; i++) {
        if (memcmp(interp_tile(machine, a[i]), interp_tile(machine, b[i]), bytes_of(a[i])) != 0) {
            return false;
        }
    }
    return true;
}

static int64_t integer_operand(const interp_machine *machine, const ir_inst *inst, int operand)
{
    return (int64_t)*interp_tile(machine, inst->operands[operand]);
}

static void run_elementwise(const interp_machine *machine, const ir_inst *inst)
{
    const scalar_bits *tiles[MAX_OPERANDS];
    int operand_count = inst->operand_count;
    for (int i = 0; i < operand_count; i++) {
        tiles[i] = interp_tile(machine, inst->operands[i]);
    }
    tile_dtype operand_type = inst->operands[operand_count - 1]->type.element;
    const ir_type *type = &inst->results[0]->type;
    scalar_bits *result = interp_tile(machine, inst->results[0]);
    int64_t count = ir_element_count(type);
    for (int64_t element = 0; element < count; element++) {
        scalar_bits operands[MAX_OPERANDS] = {0};
        for (int i = 0; i < operand_count; i++) {
            operands[i] = tiles[i][element];
        }
        result[element] =
            scalar_evaluate_in(inst->mode, inst->op, type->element, operand_type, operands);
    }
}

static void run_if(interp_machine *machine, const interp_step *step)
{
    const ir_inst *inst = step->inst;
    bool taken = integer_operand(machine, inst, 0);
    const ir_inst *yield = interp_run_region(machine, step->regions[taken ? 0 : 1]);
    if (yield) {
        copy_values(machine, inst->results, yield->operands, inst->result_count);
    }
}

static uint64_t trip_count(int64_t start, int64_t stop, int64_t stride)
{
    if (stride > 0 && start < stop) {
        return ((uint64_t)stop - (uint64_t)start - 1) / (uint64_t)stride + 1;
    }
    if (stride < 0 && start > stop) {
        return ((uint64_t)start - (uint64_t)stop - 1) / -(uint64_t)stride + 1;
    }
    return 0;
}

// Between iterations the carried values rest in the loop's results, so a yield may swap them.
static void run_for(interp_machine *machine, const interp_step *step)
{
    const ir_inst *inst = step->inst;
    ir_value *const *params = inst->regions[0]->params;
    int64_t start = integer_operand(machine, inst, 0);
    int64_t stride = integer_operand(machine, inst, 2);
    uint64_t trips = trip_count(start, integer_operand(machine, inst, 1), stride);
    copy_values(machine, inst->results, inst->operands + 3, inst->result_count);
    for (uint64_t trip = 0; trip < trips; trip++) {
        *interp_tile(machine, params[0]) = (uint64_t)start + trip * (uint64_t)stride;
        copy_values(machine, params + 1, inst->results, inst->result_count);
        const ir_inst *yield = interp_run_region(machine, step->regions[0]);
        if (!yield) {
            return;
        }
        copy_values(machine, inst->results, yield->operands, inst->result_count);
    }
}

static void report_deadlock(interp_machine *machine, const ir_inst *loop)
{
    const char *message = arena_printf(
        &machine->memory,
        "%s can never leave this loop: it may wait only for a block that has already started",
        interp_block_text(machine, machine->block_number));
    interp_send_report(
        machine, (interp_report){.kind = INTERP_DEADLOCK, .span = loop->span, .message = message});
    machine->stopped = true;
}

static void run_loop(interp_machine *machine, const interp_step *step)
{
    const ir_inst *inst = step->inst;
    int carried = inst->result_count;
    copy_values(machine, inst->results, inst->operands, carried);
    for (bool again = true; again;) {
        uint64_t changes = machine->changes;
        copy_values(machine, inst->regions[0]->params, inst->results, carried);
        const ir_inst *yield = interp_run_region(machine, step->regions[0]);
        if (!yield) {
            return;
        }
        again = integer_operand(machine, yield, carried);
        // No other block runs meanwhile, so an iteration that changed nothing repeats for ever.
        if (again && changes == machine->changes &&
            same_values(machine, inst->results, yield->operands, carried)) {
            report_deadlock(machine, inst);
            return;
        }
        copy_values(machine, inst->results, yield->operands, carried);
    }
}

static scalar_bits ask_item(const interp_machine *machine, const ir_inst *inst)
{
    const interp_argument *item =
        interp_array(machine, inst->index, integer_operand(machine, inst, 0));
    if (item == &machine->launch->arguments[inst->index]) {
        return 0;
    }
    return (inst->op == IR_ITEM_EXTENT ? item->shape : item->strides)[inst->start];
}

static scalar_bits scalar_source(const interp_machine *machine, const ir_inst *inst)
{
    switch (inst->op) {
    case IR_CONSTANT:
        return inst->bits;
    case IR_PARAM:
        return machine->launch->arguments[inst->index].scalar;
    case IR_EXTENT:
        return machine->launch->extents[inst->index];
    case IR_STRIDE:
        return machine->launch->arguments[inst->index].strides[inst->start];
    case IR_ITEM_EXTENT:
    case IR_ITEM_STRIDE:
        return ask_item(machine, inst);
    case IR_BLOCK_ID:
        return machine->block[inst->index];
    default: // IR_NUM_BLOCKS
        return machine->launch->grid[inst->index];
    }
}

static void run_step(interp_machine *machine, interp_step *step)
{
    const ir_inst *inst = step->inst;
    switch (inst->op) {
    case IR_CONSTANT:
    case IR_PARAM:
    case IR_EXTENT:
    case IR_STRIDE:
    case IR_ITEM_EXTENT:
    case IR_ITEM_STRIDE:
    case IR_BLOCK_ID:
    case IR_NUM_BLOCKS:
        *interp_tile(machine, inst->results[0]) = scalar_source(machine, inst);
        break;
    case IR_LOAD:
    case IR_STORE:
    case IR_ATOMIC:
        interp_access(machine, step);
        break;
    case IR_CALL:
        interp_call(machine, inst);
        break;
    case IR_PRINT:
        interp_print(machine, inst);
        break;
    case IR_ASSERT:
        interp_assert(machine, step);
        break;
    case IR_WATCH:
        machine->launch->watch(machine->launch->user, inst, machine->block,
                               inst->operand_count ? interp_tile(machine, inst->operands[0])
                                                   : NULL);
        break;
    case IR_IF:
        run_if(machine, step);
        break;
    case IR_FOR:
        run_for(machine, step);
        break;
    case IR_LOOP:
        run_loop(machine, step);
        break;
    default:
        if (ir_has_flag(inst, OP_ELEMENTWISE)) {
            run_elementwise(machine, inst);
        } else {
            interp_run_tile_op(machine, step);
        }
    }
    if (machine->origins && !machine->stopped && !ir_has_flag(inst, OP_ACCESS | OP_CONTROL)) {
        origin_trace(machine, inst);
    }
}

const ir_inst *interp_run_region(interp_machine *machine, interp_step *first)
{
    if (machine->launch->should_stop && machine->launch->should_stop(machine->launch->user)) {
        machine->stopped = true;
    }
    for (interp_step *step = first; step && !machine->stopped; step = step->next) {
        if (step->inst->op == IR_YIELD) {
            return step->inst;
        }
        run_step(machine, step);
    }
    return NULL;
}

static bool refuse_device_code(interp_machine *machine)
{
    IR_WALK (inst, machine->kernel->body) {
        if ((inst->op == IR_CALL && !interp_can_call(inst)) || inst->op == IR_BLOCK_CALL ||
            inst->op == IR_ASM) {
            const char *message =
                arena_printf(&machine->memory,
                             "`%s` is device code, which the interpreter cannot run: use a GPU",
                             inst->op == IR_ASM ? "asm" : inst->text);
            interp_send_report(machine, (interp_report){.kind = INTERP_DEVICE_CODE,
                                                        .span = inst->span,
                                                        .message = message});
            return true;
        }
    }
    return false;
}

static interp_status run_grid(interp_machine *machine)
{
    if (refuse_device_code(machine)) {
        return INTERP_STOPPED;
    }
    interp_plan(machine);
    if (machine->launch->check) {
        interp_shadow_start(machine);
        machine->origins = ARENA_NEW(&machine->memory, interp_origin, machine->kernel->value_count);
    }
    interp_fill_results(machine->kernel->signature, machine->launch->arguments);
    const int64_t *grid = machine->launch->grid;
    int64_t count = grid[0] > 0 && grid[1] > 0 && grid[2] > 0 ? grid[0] * grid[1] * grid[2] : 0;
    for (int64_t number = 0; number < count; number++) {
        machine->block_number = (uint32_t)number;
        interp_locate_block(machine, machine->block_number, machine->block);
        interp_run_region(machine, machine->step_count ? machine->steps : NULL);
        if (machine->stopped) {
            return INTERP_STOPPED;
        }
        if (machine->shadow) {
            interp_shadow_end_block(machine);
        }
    }
    if (machine->shadow) {
        interp_finish_numbers(machine);
        interp_finish_edges(machine);
        interp_shadow_finish(machine);
    }
    return INTERP_FINISHED;
}

static interp_status run_catching_out_of_memory(interp_machine *machine)
{
    jmp_buf out_of_memory;
    interp_status status;
    machine->memory.out_of_memory = &out_of_memory;
    if (setjmp(out_of_memory)) {
        status = INTERP_OUT_OF_MEMORY;
    } else {
        status = run_grid(machine);
    }
    machine->memory.out_of_memory = NULL;
    return status;
}

interp_status interp_run(const ir_kernel *kernel, const interp_launch *launch)
{
    interp_machine machine = {.kernel = kernel, .launch = launch};
    machine.line.memory = &machine.memory;
    // The host may have changed the rounding, or asked to flush denormals.
    fenv_t host_environment;
    fegetenv(&host_environment);
    fesetenv(FE_DFL_ENV);
    interp_status status = run_catching_out_of_memory(&machine);
    fesetenv(&host_environment);
    arena_free(&machine.memory);
    return status;
}
