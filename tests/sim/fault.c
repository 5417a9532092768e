// Messages about a running launch.
#include <stdarg.h>
#include <stdio.h>

#include "tests/sim/machine.h"

static void append_list(launch *l, const char *format, va_list arguments)
{
    size_t used = strlen(l->message);
    (void)vsnprintf(l->message + used, MESSAGE_BYTES - used, format, arguments);
}

static PRINTF_LIKE(2) void append(launch *l, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_list(l, format, arguments);
    va_end(arguments);
}

// How much of an instruction's text to quote.
static int quoted_length(const instruction *in)
{
    size_t length = strcspn(in->text, ";\n");
    return length < 160 ? (int)length : 160;
}

static void begin(launch *l, const instruction *in)
{
    span name = l->request.kernel->name;
    append(l, "kernel %.*s, PTX line %d: ", name.length, name.start, in->line);
}

static _Noreturn void finish(warp *w, int lane, CUresult result)
{
    const uint32_t *id = w->block->id;
    append(w->launch, "\n  in thread %d of block (%u, %u, %u): %.*s", w->index * LANES + lane,
           id[0], id[1], id[2], quoted_length(w->instruction), w->instruction->text);
    w->launch->result = result;
    longjmp(w->launch->failure, 1);
}

void fault(warp *w, int lane, CUresult result, const char *format, ...)
{
    begin(w->launch, w->instruction);
    va_list arguments;
    va_start(arguments, format);
    append_list(w->launch, format, arguments);
    va_end(arguments);
    finish(w, lane, result);
}

void fault_illegal(warp *w, const char *format, ...)
{
    begin(w->launch, w->instruction);
    va_list arguments;
    va_start(arguments, format);
    append_list(w->launch, format, arguments);
    va_end(arguments);
    finish(w, w->active ? first_lane(w->active) : 0, CUDA_ERROR_ILLEGAL_INSTRUCTION);
}

static const instruction *position_of(const path *p)
{
    return p->state == PATH_READY ? p->next : p->stopped_at;
}

static void describe_block(launch *l, const block *b)
{
    append(l, "\n  block (%u, %u, %u):", b->id[0], b->id[1], b->id[2]);
    for (const warp *w = b->warps; w < b->warps + l->warps_per_block; w++) {
        for (const path *p = w->paths; p < w->paths + w->path_count; p++) {
            const instruction *in = position_of(p);
            if (p->lanes) {
                append(l, "\n    warp %d, lanes %08x, line %d: %.*s", w->index, p->lanes, in->line,
                       quoted_length(in), in->text);
            }
        }
    }
    for (int i = 0; i < b->mbarriers.count; i++) {
        const mbarrier *m = b->mbarriers.at[i];
        if (m->is_awaited) {
            append(l, "\n    mbarrier %#x: phase %d lacks %d of %d arrivals and %d bytes",
                   m->offset, (int)m->phase, m->pending, m->expected, m->bytes);
        }
    }
}

void fault_stuck(cluster *c, CUresult result, const char *cause)
{
    launch *l = c->launch;
    for (const block *b = c->blocks; b < c->blocks + l->blocks_per_cluster; b++) {
        for (const warp *w = b->warps; w < b->warps + l->warps_per_block; w++) {
            if (w->living && !*l->message) {
                const path *p = w->paths;
                while (!p->lanes) {
                    p++;
                }
                begin(l, position_of(p));
                append(l, "%s", cause);
            }
        }
        describe_block(l, b);
    }
    l->result = result;
    longjmp(l->failure, 1);
}

void trace_instruction(warp *w, const instruction *in)
{
    (void)fprintf(stderr, "block %u warp %d lanes %08x line %d: %.*s", w->block->id[0], w->index,
                  w->active, in->line, quoted_length(in), in->text);
    if (in->operand_count && in->operands[0].is_written) {
        int bits = types[in->form->type[0]].bits;
        uint64_t mask = has(in->form, MOD_WIDE) ? UINT64_MAX : low_bits(bits);
        (void)fputs(" ->", stderr);
        for (uint32_t rest = w->active; rest; rest &= rest - 1) {
            uint64_t value = source(w, in, 0)[first_lane(rest)] & mask;
            (void)fprintf(stderr, " %llx", (unsigned long long)value);
        }
    }
    (void)fputc('\n', stderr);
}
