// The limits that keep the time, memory and stack of any check bounded.
#include "compiler/check/checker.h"

// Work at compile time that emits nothing is bounded too. A step is one expression or statement.
#define MAX_STEPS (10 * (int64_t)MAX_OPERATIONS)
#define BYTES_PER_STEP 16
// Of expressions, blocks and calls together.
#define MAX_DEPTH 1500

bool spend(checker *check, int64_t steps)
{
    check->steps += steps;
    bool has_too_many = check->kernel->value_count + check->statement_operations > MAX_OPERATIONS;
    if (!check->has_stopped && (has_too_many || check->steps > MAX_STEPS)) {
        fail(check, here(check),
             "the kernel is too large: the limit is 1,000,000 operations after inlining and "
             "unrolling%s",
             has_too_many ? "" : ", and ten times as many steps at compile time");
        report_help(check->context, "a `for` without `@unroll` is compiled only once");
        check->has_stopped = true;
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

void *checker_alloc(checker *check, size_t count, size_t size)
{
    check->steps += (int64_t)(count * size / BYTES_PER_STEP);
    return arena_alloc(check->memory, count, size);
}

value *new_values(checker *check, int count)
{
    return checker_alloc(check, count, sizeof(value));
}

value *copy_values(checker *check, const value *values, int count)
{
    value *copy = new_values(check, count);
    for (int i = 0; i < count; i++) {
        copy[i] = values[i];
    }
    return copy;
}

bool check_rank(checker *check, source_span span, int rank)
{
    if (rank > TILE_MAX_RANK) {
        fail(check, span, "rank %d is too high: the limit is %d", rank, TILE_MAX_RANK);
    }
    return rank <= TILE_MAX_RANK;
}
