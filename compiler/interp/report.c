// Failed asserts, and what other reports share.
#include "compiler/interp/machine.h"

#include <inttypes.h>
#include <string.h>

#define MAX_REMEMBERED_REPORTS 256

bool interp_first_report(interp_step *step, interp_report_kind kind)
{
    bool first = !(step->reported >> kind & 1);
    step->reported |= 1U << kind;
    return first;
}

// Inlining and unrolling make many instructions of one place in the source.
static bool repeats(const interp_report *earlier, const interp_report *report)
{
    return report->kind != INTERP_LEFT_UNWRITTEN && earlier->kind == report->kind &&
           earlier->span.start == report->span.start && earlier->span.end == report->span.end;
}

void interp_send_report(interp_machine *machine, interp_report report)
{
    for (int i = 0; i < machine->report_count; i++) {
        if (repeats(&machine->reports[i], &report)) {
            return;
        }
    }
    memcpy(report.block, machine->block, sizeof report.block);
    if (machine->report_count < MAX_REMEMBERED_REPORTS) {
        ARENA_PUSH(&machine->memory, machine->reports, machine->report_count, report);
    }
    if (machine->launch->report) {
        machine->launch->report(machine->launch->user, &report);
    }
}

void interp_locate_block(const interp_machine *machine, uint32_t block_number, int64_t block[3])
{
    int64_t rest = block_number;
    for (int axis = 0; axis < 3; axis++) {
        block[axis] = rest % machine->launch->grid[axis];
        rest /= machine->launch->grid[axis];
    }
}

static void append_list(text_buffer *text, const int64_t *numbers, int count)
{
    for (int i = 0; i < count; i++) {
        text_printf(text, "%s%" PRId64, i ? ", " : "", numbers[i]);
    }
}

const char *interp_block_text(interp_machine *machine, uint32_t block_number)
{
    const int64_t *grid = machine->launch->grid;
    int rank = 3;
    while (rank > 1 && rank > machine->kernel->signature->grid_rank && grid[rank - 1] == 1) {
        rank--;
    }
    int64_t block[3];
    interp_locate_block(machine, block_number, block);
    text_buffer text = {.memory = &machine->memory};
    text_printf(&text, "block %s", rank > 1 ? "(" : "");
    append_list(&text, block, rank);
    text_printf(&text, "%s", rank > 1 ? ")" : "");
    return text_string(&text);
}

const char *interp_element_text(interp_machine *machine, int param, const int64_t *index)
{
    const signature_param *declared = &machine->kernel->signature->params[param];
    text_buffer text = {.memory = &machine->memory};
    text_printf(&text, "%s[", declared->name);
    if (declared->is_list) {
        text_printf(&text, "%lld][", (long long)*index++);
    }
    append_list(&text, index, declared->rank - declared->is_list);
    text_printf(&text, "]");
    return text_string(&text);
}

void interp_assert(interp_machine *machine, interp_step *step)
{
    const ir_inst *inst = step->inst;
    const scalar_bits *conditions = interp_tile(machine, inst->operands[0]);
    int64_t count = ir_element_count(&inst->operands[0]->type);
    int64_t at = 0;
    while (at < count && conditions[at]) {
        at++;
    }
    if (at == count || !interp_first_report(step, INTERP_ASSERT_FAILED)) {
        return;
    }
    assert_record record = {.failed = (uint32_t)inst->index + 1};
    for (int axis = 0; axis < 3; axis++) {
        record.block[axis] = (uint32_t)machine->block[axis];
    }
    for (int i = 1; i < inst->operand_count; i++) {
        const ir_value *shown = inst->operands[i];
        record.shown[i - 1] = interp_tile(machine, shown)[shown->type.rank ? at : 0];
    }
    interp_send_report(machine, (interp_report){.kind = INTERP_ASSERT_FAILED,
                                                .span = inst->span,
                                                .message = "an assertion failed",
                                                .failure = &record});
}
