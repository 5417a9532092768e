// The choices that fell short, which any pass may record and `--stats` prints.
#include "compiler/gpu/passes.h"

#include <string.h>

void gpu_fall_short(gpu_plan *plan, source_span span, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    gpu_shortfall added = {source_locate(plan->kernel->context, span),
                           arena_vprintf(plan->memory, format, arguments)};
    va_end(arguments);
    // Unrolling and pipelining copy instructions, and each copy may give the same reason.
    for (int i = 0; i < plan->shortfall_count; i++) {
        const gpu_shortfall *old = &plan->shortfalls[i];
        if (old->place.line == added.place.line && strcmp(old->place.file, added.place.file) == 0 &&
            strcmp(old->reason, added.reason) == 0) {
            return;
        }
    }
    ARENA_PUSH(plan->memory, plan->shortfalls, plan->shortfall_count, added);
    gpu_shortfall *slot = &plan->shortfalls[plan->shortfall_count - 1];
    for (; slot > plan->shortfalls && slot[-1].place.line > added.place.line; slot--) {
        slot[0] = slot[-1];
    }
    *slot = added;
}

const char *gpu_line_text(const gpu_plan *plan, const ir_inst *inst)
{
    return source_line_text(plan->kernel->context, inst->span, plan->kernel->span);
}

int gpu_access_bytes(const ir_inst *inst)
{
    const gpu_access *access = inst->note->access;
    const ir_value *tile = inst->result_count ? inst->results[0] : ir_access_data(inst, 0);
    int vector = inst->op == IR_FILL ? access->vector : gpu_plain_width(inst);
    if (tile->type.rank && tile->place && tile->place->layout) {
        int ragged = gpu_ragged_width(inst, tile->place->layout);
        int run = layout_run(tile->place->layout, access->fastest_axis);
        vector = ragged ? ragged : run < vector ? run : vector;
    }
    return vector * dtype_bytes(tile->type.element);
}

static void explain_access(gpu_plan *plan, const ir_inst *inst)
{
    const gpu_access *access = inst->note->access;
    if (access->transport == TRANSPORT_TMA || access->transport == TRANSPORT_TMA_OR_ASYNC) {
        return;
    }
    const ir_type *type = ir_access_type(inst);
    int bytes = gpu_access_bytes(inst);
    if (inst->op != IR_FILL && access->ragged_alignment && bytes == CHUNK_BYTES) {
        return;
    }
    const char *why = access->why;
    // A small tile gives each thread few neighbours, and costs little.
    if (!why && bytes < access->vector * dtype_bytes(type->element) &&
        ir_element_count(type) >= (int64_t)access->vector * plan->space.count) {
        why = "it shares its layout with a dot or another access";
    }
    if (why) {
        gpu_fall_short(plan, inst->span, "the %s of %s moves %s%d byte%s at a time: %s",
                       inst->op == IR_FILL ? "load" : ir_op_table[inst->op].name,
                       plan->kernel->signature->params[inst->access->param].name,
                       strstr(why, "TMA") ? "without TMA, " : "", bytes, bytes > 1 ? "s" : "", why);
    }
}

static void explain_ring(gpu_plan *plan, const ir_inst *wait)
{
    const gpu_ring *ring = wait->note->ring;
    int hint = plan->choices.stages;
    if (hint > ring->stages) {
        gpu_fall_short(
            plan, wait->span, "the hint stages=%d gives way to %d: %s", hint, ring->stages,
            ring->stages == MOST_STAGES ? "no ring has more"
                                        : "no more fit in shared memory; use smaller tiles");
    } else if (!hint && ring->stages < ring->most_stages &&
               ring->stages < (plan->ring_count == 1 ? ENOUGH_STAGES : 2)) {
        gpu_fall_short(plan, wait->span,
                       "the loop may wait for its loads: shared memory has room for just %d of its "
                       "stages, of %d bytes each; use smaller tiles, first along K",
                       ring->stages, ring->slot_bytes);
    }
}

static void explain_role(gpu_plan *plan, const ir_kernel *role)
{
    IR_WALK (inst, role->body) {
        if (ir_has_flag(inst, OP_ACCESS) && inst->op != IR_PREFETCH) {
            explain_access(plan, inst);
        } else if (inst->op == IR_RING_WAIT && inst->note->ring->in_loop) {
            explain_ring(plan, inst);
        }
    }
}

void gpu_find_shortfalls(gpu_plan *plan)
{
    if (plan->options->for_size) {
        gpu_fall_short(plan, plan->kernel->span,
                       "this entry moves one element at a time and pipelines nothing; it is for "
                       "launches that suit no other, and `--entries default` shows the others");
        return;
    }
    explain_role(plan, plan->kernel);
    if (plan->producer) {
        explain_role(plan, plan->producer);
    }
    if (plan->choices.stages > 1 && !plan->ring_count) {
        gpu_fall_short(plan, plan->kernel->span,
                       "the hint stages=%d has no effect: no loop is pipelined",
                       plan->choices.stages);
    }
}
