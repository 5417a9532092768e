// The limits that keep the time, memory and stack of any check bounded.
#include "compiler/check/checker.h"

// Work that emits nothing is bounded too. A step is one expression or statement.
#define MAX_STEPS (10 * (int64_t)MAX_OPERATIONS)
// Of the syntax trees and one kernel's check together.
#define MAX_BYTES (420 * (size_t)MAX_OPERATIONS + 2 * MAX_SOURCE_BYTES)
// Of expressions, blocks and calls together.
#define MAX_DEPTH 1500

void fail_too_large(checker *check, const char *detail)
{
    fail(check, here(check),
         "the kernel is too large: the limit is 1,000,000 operations after inlining and "
         "unrolling%s",
         detail);
    report_help(check->context, "a `for` without `@unroll` is compiled only once");
    check->has_stopped = true;
}

bool spend(checker *check, int64_t steps)
{
    check->steps += steps;
    if (check->has_stopped) {
        return false;
    }
    size_t bytes = check->scope->program->bytes + check->memory->bytes - check->bytes_before;
    if (check->kernel->value_count + check->statement_operations > MAX_OPERATIONS) {
        fail_too_large(check, "");
    } else if (check->steps > MAX_STEPS || bytes > MAX_BYTES) {
        fail_too_large(check, ", and checking it is more work than that");
    }
    return !check->has_stopped;
}

bool descend(checker *check, source_span span)
{
    if (check->depth == MAX_DEPTH) {
        fail(check, span, "this is nested too deeply once calls are inlined");
        check->has_stopped = true;
    }
    if (!spend(check, 1)) {
        return false;
    }
    check->depth++;
    return true;
}

void ascend(checker *check)
{
    check->depth--;
}

bool check_tile_size(checker *check, const ir_type *type)
{
    double elements = 1;
    for (int axis = 0; axis < type->rank; axis++) {
        elements *= type->shape[axis];
    }
    if (elements > MAX_TILE_ELEMENTS) {
        fail(check, here(check), "a tile `%s` has %.0f elements: the limit is 2^20 (1,048,576)",
             type_text(check, type), elements);
        report_help(check->context, "use smaller tiles, and a loop or more blocks");
    }
    return elements <= MAX_TILE_ELEMENTS;
}

bool check_rank(checker *check, source_span span, int rank)
{
    if (rank > TILE_MAX_RANK) {
        fail(check, span, "rank %d is too high: the limit is %d", rank, TILE_MAX_RANK);
    }
    return rank <= TILE_MAX_RANK;
}
