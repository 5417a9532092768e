// The interpreter runs only what decides the kernel's branches and loops, and so counts the turns
// of a large matmul in a moment. Each region's arithmetic is known beforehand.
#include "compiler/jit/work.h"

#include "compiler/jit/probe.h"
#include "compiler/opt/opt.h"

typedef struct {
    jit_probe base;
    launch_work *total;
    launch_work *regions; // by the `index` of a WATCH
    int region_count;
} counter;

static int operations_of(const ir_inst *inst)
{
    bool computes = inst->op >= IR_ADD && inst->op <= IR_ERFC && inst->op != IR_NEG &&
                    inst->op != IR_ABS && dtype_is_float(inst->results[0]->type.element);
    return computes * (inst->op == IR_FMA ? 2 : 1);
}

// Gives whether there was any.
static bool add_work(launch_work *work, const ir_inst *inst)
{
    if (inst->op == IR_DOT) {
        const ir_type *left = &inst->operands[0]->type;
        work->dots[left->element] +=
            2.0 * (double)ir_element_count(&inst->results[0]->type) * left->shape[left->rank - 1];
        return true;
    }
    bool combines = inst->op == IR_REDUCE || inst->op == IR_SCAN;
    bool has_any = false;
    for (const ir_inst *step = combines ? inst->regions[0]->first : inst; step;
         step = combines ? step->next : NULL) {
        if (operations_of(step)) {
            work->others[step->results[0]->type.element] +=
                operations_of(step) * (double)ir_element_count(&inst->operands[0]->type);
            has_any = true;
        }
    }
    return has_any;
}

static void mark_regions(counter *counting, ir_kernel *kernel, ir_region *region)
{
    launch_work work = {0};
    bool has_any = false;
    IR_FOR_EACH (inst, region) {
        has_any |= add_work(&work, inst);
        for (int i = 0; i < 2 && inst->regions[i] && ir_has_flag(inst, OP_CONTROL); i++) {
            mark_regions(counting, kernel, inst->regions[i]);
        }
    }
    if (has_any) {
        ir_builder start = {kernel, region, region->first, kernel->span};
        ir_build(&start, IR_WATCH, NULL, 0)->index = counting->region_count;
        ARENA_PUSH(&kernel->context->memory, counting->regions, counting->region_count, work);
    }
}

// Whether the effect matters only to what reads an array that is not among the `needed`.
static bool is_needless(const ir_inst *inst, const bool *needed, const bool *is_used)
{
    bool gives = inst->result_count && is_used[inst->results[0]->id];
    if (!ir_has_flag(inst, OP_EFFECT) || inst->op == IR_WATCH || gives) {
        return false;
    }
    for (int i = 0; i < inst->argument_count; i++) {
        if (inst->arguments[i].is_written && needed[inst->arguments[i].param]) {
            return false;
        }
    }
    return !inst->access || !needed[inst->access->param];
}

static bool remove_needless(ir_kernel *kernel, const bool *needed)
{
    bool *is_used = ARENA_NEW(&kernel->context->memory, bool, kernel->value_count);
    IR_WALK (inst, kernel->body) {
        for (int i = 0; i < inst->operand_count; i++) {
            is_used[inst->operands[i]->id] = true;
        }
    }
    bool has_removed = false;
    for (ir_inst *inst = kernel->body->first, *next = NULL; inst; inst = next) {
        next = ir_walk_next(inst, kernel->body);
        if (is_needless(inst, needed, is_used)) {
            ir_remove(inst);
            has_removed = true;
        }
    }
    return has_removed;
}

// Writes stay only for the arrays that the rest turns out to read.
static ir_kernel *keep_control(const ir_kernel *whole)
{
    bool needed[MAX_PARAMS] = {0};
    for (;;) {
        ir_kernel *kernel = ir_kernel_clone(whole);
        while (remove_needless(kernel, needed)) {
            opt_dead_code(kernel);
        }
        bool needs_more = false;
        IR_WALK (inst, kernel->body) {
            if (inst->access && !needed[inst->access->param]) {
                needs_more = needed[inst->access->param] = true;
            }
        }
        if (!needs_more) {
            return kernel;
        }
    }
}

static ir_kernel *make(jit_probe *self, const jit_job *job, const tile_kernel *instance)
{
    ir_kernel *kernel = jit_check(job, instance);
    if (!kernel) {
        return NULL;
    }
    opt_dead_code(kernel);
    mark_regions((counter *)self, kernel, kernel->body);
    return keep_control(kernel);
}

static void see(jit_probe *self, const ir_inst *inst, const int64_t *block, const scalar_bits *tile)
{
    (void)block;
    (void)tile;
    const counter *counting = (counter *)self;
    for (int type = 0; type < DTYPE_COUNT; type++) {
        counting->total->dots[type] += counting->regions[inst->index].dots[type];
        counting->total->others[type] += counting->regions[inst->index].others[type];
    }
}

tile_status tile_internal_count_work(tile_kernel *kernel, const tile_arg *args, int count,
                                     const tile_interpret_options *options, launch_work *work)
{
    *work = (launch_work){0};
    counter counting = {{make, see}, .total = work};
    return jit_interpret(kernel, args, count, options, &counting.base);
}
