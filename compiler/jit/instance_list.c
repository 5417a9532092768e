// Which instances of a kernel a PTX file gets.
#include "compiler/jit/emit.h"
#include "compiler/jit/value_list.h"
#include "runtime/describe.h"
#include "runtime/family.h"
#include "runtime/suggestion.h"

#include <string.h>

// Past the limit it stops counting.
static int count_instances(const tile_kernel *kernel, const tile_emit_options *options)
{
    int64_t count = 1;
    for (int i = 0; i < options->instance_count && count <= MAX_INSTANCES; i++) {
        const tile_define *list = &options->instances[i];
        count *=
            described_find_constant(&kernel->described, list->name) ? count_values(list->value) : 1;
    }
    return count > MAX_INSTANCES ? MAX_INSTANCES + 1 : (int)count;
}

static tile_status check_list(tile_kernel *const *kernels, int count,
                              const tile_emit_options *options, int index)
{
    const tile_define *list = options->instances ? &options->instances[index] : NULL;
    if (!list || !list->name || !list->value) {
        return FAIL(TILE_ERROR_USAGE, "tile_emit: `instances`, or a name or value in it, is NULL");
    }
    for (int i = 0; i < index; i++) {
        if (strcmp(options->instances[i].name, list->name) == 0) {
            return FAIL(TILE_ERROR_USAGE, "the instances for %s are listed twice", list->name);
        }
    }
    for (int i = 0, values = count_values(list->value); i < values && i <= MAX_INSTANCES; i++) {
        if (!value_length(value_start(list->value, i))) {
            return FAIL(TILE_ERROR_USAGE, "one of the values for %s is empty", list->name);
        }
    }
    bool is_known = false;
    for (int i = 0; i < count; i++) {
        const tile_define *constant = described_find_constant(&kernels[i]->described, list->name);
        if (constant && constant->value && kernels[i]->described.is_generic) {
            return FAIL(TILE_ERROR_USAGE, "%s is fixed as %s, so it can have no other instances",
                        list->name, constant->value);
        }
        is_known |= constant != NULL;
    }
    if (is_known) {
        return TILE_OK;
    }
    tile_internal_set_error("no kernel has a compile-time parameter %s to make instances for",
                            list->name);
    return suggestion_add_to_error(&kernels[0]->described, list->name);
}

tile_status instances_check(tile_kernel *const *kernels, int count,
                            const tile_emit_options *options)
{
    for (int i = 0; i < options->instance_count; i++) {
        TRY(check_list(kernels, count, options, i));
    }
    for (int i = 0; i < count; i++) {
        if (count_instances(kernels[i], options) > MAX_INSTANCES) {
            return FAIL(TILE_ERROR_USAGE, "%s would have more than %d instances",
                        kernels[i]->described.name, MAX_INSTANCES);
        }
    }
    return TILE_OK;
}

void instances_add(jit_job *job, const tile_kernel *kernel, const tile_emit_options *options,
                   instance_list *list)
{
    arena *memory = &job->context->memory;
    int count = count_instances(kernel, options);
    int errors = job->context->error_count;
    for (int number = 0; number < count && job->context->error_count == errors; number++) {
        check_options chosen = jit_check_options(memory, kernel);
        check_definition *all = NULL;
        int all_count = 0;
        for (int i = 0; i < chosen.outcome_count; i++) {
            ARENA_PUSH(memory, all, all_count, chosen.outcomes[i]);
        }
        // The last list varies fastest.
        for (int i = 0, size = count; i < options->instance_count; i++) {
            const tile_define *values = &options->instances[i];
            if (described_find_constant(&kernel->described, values->name)) {
                size /= count_values(values->value);
                int index = number / size % count_values(values->value);
                const char *value = value_start(values->value, index);
                check_definition added = {values->name,
                                          arena_string(memory, value, value_length(value))};
                ARENA_PUSH(memory, all, all_count, added);
            }
        }
        chosen.outcomes = all;
        chosen.outcome_count = all_count;
        chosen.samples_rules = options->stage == TILE_STAGE_IR;
        const char *name = kernel->described.name;
        listed_instance made = {jit_check_with(job, kernel, &chosen),
                                count > 1 ? arena_printf(memory, "%s$%d", name, number) : name};
        ARENA_PUSH(memory, list->items, list->count, made);
    }
}
