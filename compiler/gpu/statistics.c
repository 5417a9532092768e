// The summary of a plan that `--stats` shows: its resources, the path of each access and dot, and
// its shortfalls.
#include "compiler/gpu/passes.h"

#include <string.h>

#define RECENT_BYTES 4096

static const char *const dot_names[] = {"FMA", "mma.sync", "wgmma"};

void gpu_print_resources(text_buffer *out, const gpu_plan *plan)
{
    const kernel_entry *entry = &plan->entry;
    text_printf(out, "%d threads", entry->threads);
    if (plan->producer) {
        text_printf(out, " (%d of them produce)%s", entry->threads - plan->space.count,
                    plan->members ? "" : ", persistent");
    }
    if (plan->members) {
        text_printf(out, " in each of a cluster of %d that shares the loop", plan->members);
    }
    if (entry->packed > 1) {
        text_printf(out, " for %d blocks", entry->packed);
    }
    if (entry->cluster > 1) {
        text_printf(out, " in each of a cluster of %d%s", entry->cluster,
                    entry->persistent_blocks ? ", persistent" : "");
    }
    text_printf(out, ", %d bytes of shared memory", entry->shared_bytes);
    for (int i = 0; i < plan->ring_count; i++) {
        text_printf(out, "%s%d", i ? " + " : ", stages ", plan->rings[i]->stages);
    }
    text_printf(out, "\n");
}

static void print_access_path(text_buffer *out, const ir_inst *inst)
{
    gpu_transport transport = inst->note->access->transport;
    if (inst->op == IR_PREFETCH) {
        text_printf(out, "into the L2 cache, ahead of its turn");
    } else if (transport == TRANSPORT_TMA) {
        text_printf(out, "TMA");
    } else if (transport == TRANSPORT_TMA_OR_ASYNC) {
        text_printf(out, "TMA, or cp.async at the ends of the slice,");
    } else {
        text_printf(out, "%d-byte %s", gpu_access_bytes(inst),
                    transport == TRANSPORT_ASYNC ? "cp.async" : "accesses");
    }
}

static void print_path(text_buffer *out, const gpu_plan *plan, const ir_inst *inst)
{
    text_printf(out, "  %s: ", gpu_line_text(plan, inst));
    if (inst->op == IR_DOT) {
        const gpu_dot *dot = inst->note->dot;
        text_printf(out, "dot to %s: %s, left operand in %s",
                    ir_type_text(plan->memory, &inst->results[0]->type), dot_names[dot->kind],
                    gpu_buffer_of(inst->operands[0]) ? "shared memory" : "registers");
    } else if (inst->op == IR_COUNT) {
        text_printf(out, "histogram to %s: atomics in shared memory",
                    ir_type_text(plan->memory, &inst->results[0]->type));
    } else {
        text_printf(out, "%s %s %s: ", inst->op == IR_FILL ? "load" : ir_op_table[inst->op].name,
                    plan->kernel->signature->params[inst->access->param].name,
                    ir_type_text(plan->memory, ir_access_type(inst)));
        print_access_path(out, inst);
        if (inst->op == IR_FILL) {
            text_printf(out, " into %s%s",
                        gpu_buffer_of(inst->results[0])->ring ? "a ring" : "a buffer",
                        inst->note->access->is_multicast ? ", by multicast" : "");
        } else if (inst->note->access->is_ahead) {
            text_printf(out, ", one iteration ahead");
        }
    }
    text_printf(out, "\n");
}

// Unrolling, pipelining and roles copy instructions, so a line that was just given is left out.
static void print_paths(text_buffer *out, const gpu_plan *plan, const ir_kernel *kernel)
{
    IR_WALK (inst, kernel->body) {
        if (!ir_has_flag(inst, OP_ACCESS) && inst->op != IR_DOT && inst->op != IR_COUNT) {
            continue;
        }
        text_buffer line = {.memory = plan->memory};
        print_path(&line, plan, inst);
        size_t older = out->length > RECENT_BYTES ? out->length - RECENT_BYTES : 0;
        if (!strstr(text_string(out) + older, text_string(&line))) {
            text_append(out, text_string(&line), line.length);
        }
    }
}

static void print_order(text_buffer *out, const gpu_plan *plan)
{
    const int *axes = plan->grid_axes;
    text_printf(out, "  blocks go along the grid's axes %d, %d, %d", axes[0], axes[1], axes[2]);
    if (plan->order == ORDER_BANDS) {
        text_printf(out, ", in bands");
    } else if (plan->order == ORDER_PAIRS) {
        text_printf(out, ", long ones paired with short ones");
    }
    text_printf(out, plan->producer && plan->waves > 1 ? ", in several waves\n" : "\n");
}

const char *gpu_plan_statistics(const gpu_plan *plan)
{
    text_buffer out = {.memory = plan->memory};
    gpu_print_resources(&out, plan);
    if (plan->ring_count && ir_contains(plan->kernel->body, IR_DOT)) {
        print_order(&out, plan);
    }
    if (plan->producer) {
        print_paths(&out, plan, plan->producer);
    }
    print_paths(&out, plan, plan->kernel);
    for (int i = 0; i < plan->shortfall_count; i++) {
        const gpu_shortfall *each = &plan->shortfalls[i];
        text_printf(&out, "  %s:%d: %s\n", each->place.file, each->place.line, each->reason);
    }
    return text_string(&out);
}
