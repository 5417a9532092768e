// Storage is assigned before anything runs, and a value's is reused after its last use. Memory
// therefore follows what is live at once, not the length of the kernel or its loops.
#include "compiler/interp/machine.h"

#define SIZE_CLASSES 64

// Storage that nothing uses at this point of the kernel.
typedef struct spare {
    struct spare *next;
} spare;

typedef struct {
    const ir_value *value;
    int depth;      // of its region
    int last_step;  // in its region: the one that is, or that holds, its last use
    int next_dying; // one more than the id of another value with the same last step
} lifetime;

typedef struct {
    interp_machine *machine;
    lifetime *lifetimes;
    int *enclosing; // the step in progress at each depth
    int *dying;     // for each step, one more than the id of the first value that ends there
    spare *spares[SIZE_CLASSES];
} planner;

static void begin_lifetimes(planner *plan, ir_value *const *values, int count, int depth, int step)
{
    for (int i = 0; i < count; i++) {
        plan->lifetimes[values[i]->id] = (lifetime){values[i], depth, step, 0};
    }
}

static interp_step *make_steps(planner *plan, const ir_region *region, int depth)
{
    interp_machine *machine = plan->machine;
    interp_step *first = NULL;
    interp_step **link = &first;
    begin_lifetimes(plan, region->params, region->param_count, depth, machine->step_count);
    IR_FOR_EACH (inst, region) {
        int number = machine->step_count++;
        interp_step *step = &machine->steps[number];
        step->inst = inst;
        *link = step;
        link = &step->next;
        plan->enclosing[depth] = number;
        for (int i = 0; i < inst->operand_count; i++) {
            lifetime *operand = &plan->lifetimes[inst->operands[i]->id];
            operand->last_step = plan->enclosing[operand->depth];
        }
        for (int i = 0; i < 2 && inst->regions[i]; i++) {
            step->regions[i] = make_steps(plan, inst->regions[i], depth + 1);
        }
        begin_lifetimes(plan, inst->results, inst->result_count, depth, number);
    }
    return first;
}

static int size_class(int64_t count)
{
    return count <= 1 ? 0 : 64 - __builtin_clzll(count - 1);
}

static void *take_storage(planner *plan, int64_t count)
{
    int size = size_class(count);
    spare *storage = plan->spares[size];
    if (!storage) {
        return ARENA_NEW(&plan->machine->memory, scalar_bits, (size_t)1 << size);
    }
    plan->spares[size] = storage->next;
    return storage;
}

static void return_storage(planner *plan, void *storage, int64_t count)
{
    spare *returned = storage;
    returned->next = plan->spares[size_class(count)];
    plan->spares[size_class(count)] = returned;
}

static void place_values(planner *plan, ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        plan->machine->tiles[values[i]->id] =
            take_storage(plan, ir_element_count(&values[i]->type));
    }
}

static void place_steps(planner *plan, interp_step *first)
{
    for (interp_step *step = first; step; step = step->next) {
        const ir_inst *inst = step->inst;
        int64_t scratch_count = interp_scratch_count(inst);
        step->scratch = scratch_count ? take_storage(plan, scratch_count) : NULL;
        place_values(plan, inst->results, inst->result_count);
        for (int i = 0; i < 2 && inst->regions[i]; i++) {
            place_values(plan, inst->regions[i]->params, inst->regions[i]->param_count);
            place_steps(plan, step->regions[i]);
        }
        if (step->scratch) {
            return_storage(plan, step->scratch, scratch_count);
        }
        for (int link = plan->dying[step - plan->machine->steps]; link;
             link = plan->lifetimes[link - 1].next_dying) {
            const ir_value *value = plan->lifetimes[link - 1].value;
            return_storage(plan, interp_tile(plan->machine, value), ir_element_count(&value->type));
        }
    }
}

void interp_plan(interp_machine *machine)
{
    const ir_kernel *kernel = machine->kernel;
    arena *memory = &machine->memory;
    size_t count = 0;
    IR_WALK (inst, kernel->body) {
        count++;
    }
    machine->steps = ARENA_NEW(memory, interp_step, count);
    machine->tiles = ARENA_NEW(memory, scalar_bits *, kernel->value_count);
    planner plan = {.machine = machine,
                    .lifetimes = ARENA_NEW(memory, lifetime, kernel->value_count),
                    .enclosing = ARENA_NEW(memory, int, count),
                    .dying = ARENA_NEW(memory, int, count)};
    interp_step *first = make_steps(&plan, kernel->body, 0);
    for (int id = 0; id < kernel->value_count; id++) {
        lifetime *life = &plan.lifetimes[id];
        if (life->value) {
            life->next_dying = plan.dying[life->last_step];
            plan.dying[life->last_step] = id + 1;
        }
    }
    place_steps(&plan, first);
}
