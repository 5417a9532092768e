// What each expression and variable has stood for. A function is checked for each call, and an
// unrolled loop for each iteration, so one place may have several values.
#include "compiler/check/observer.h"
#include "compiler/query/answer.h"

#include <string.h>

#define MAX_TEXTS 6

typedef struct place {
    struct place *next; // another that starts at the same byte
    source_span span;
    const char *texts[MAX_TEXTS + 1];
    int count;
} place;

struct value_table {
    observer base;
    arena memory;   // of its own, since the checker has a limit on the compilation's
    place **places; // by the offset of their start
    uint32_t size;
    bool has_variables;
};

// A number, or else as the signature has it. Any other is `_`.
static const char *extent_text(arena *memory, const checker *check, const view *seen, int axis)
{
    const view_axis *along = &seen->along[axis];
    if (seen->other || along->is_sliced) {
        return "_";
    }
    if (is_constant_number(along->extent)) {
        return value_text(memory, along->extent);
    }
    const outline_param *param = &check->outline->params[seen->param];
    return seen->layout ? "_" : param->extent_texts[axis - param->is_list];
}

static const char *array_text(arena *memory, const checker *check, value array)
{
    text_buffer out = {.memory = memory};
    const view *seen = array.view;
    for (int axis = 0; axis < seen->rank; axis++) {
        text_printf(&out, "%s%s", axis ? ", " : "",
                    extent_text(memory, check, seen, seen->axes[axis]));
    }
    return arena_printf(memory, array.kind == VALUE_ARRAY ? ": array %s[%s]" : ": list of %s[%s]",
                        dtype_name(array.type), text_string(&out));
}

// As it would follow a name.
static const char *describe(arena *memory, const checker *check, value seen)
{
    const char *text = value_text(memory, seen);
    switch (seen.kind) {
    case VALUE_ARRAY:
    case VALUE_ARRAY_LIST:
        return array_text(memory, check, seen);
    case VALUE_TILE:
    case VALUE_RESULTS:
        return arena_printf(memory, ": %s", text);
    case VALUE_CONSTANT:
        return arena_printf(memory, ": %s = %s", dtype_name(seen.type), text);
    case VALUE_FUNCTION:
        return arena_printf(memory, " = fn %s", text);
    default:
        return arena_printf(memory, " = %s", text);
    }
}

static place *place_of(value_table *table, source_span span)
{
    place **slot = &table->places[span.start];
    while (*slot && (*slot)->span.end != span.end) {
        slot = &(*slot)->next;
    }
    if (!*slot) {
        *slot = ARENA_NEW(&table->memory, place, 1);
        (*slot)->span = span;
    }
    return *slot;
}

static void see(observer *self, const checker *check, const symbol *name, value seen)
{
    value_table *table = (value_table *)self;
    bool is_nothing = is_poison(seen) || (seen.kind == VALUE_RESULTS && !seen.count);
    if (is_nothing || !seen.span.start || seen.span.start >= table->size ||
        (name && !table->has_variables)) {
        return;
    }
    // Extents are declared at the name of their kernel.
    if (name && check->outline && seen.span.start == check->outline->span.start) {
        return;
    }
    table->memory.out_of_memory = check->memory->out_of_memory;
    place *found = place_of(table, seen.span);
    if (found->count > MAX_TEXTS) {
        return;
    }
    const char *text = describe(&table->memory, check, seen);
    for (int i = 0; i < found->count; i++) {
        if (strcmp(found->texts[i], text) == 0) {
            return;
        }
    }
    found->texts[found->count] = found->count < MAX_TEXTS ? text : " ...";
    found->count++;
}

static void free_table(void *table)
{
    arena_free(&((value_table *)table)->memory);
}

value_table *values_watch(compilation *context)
{
    value_table *table = ARENA_NEW(&context->memory, value_table, 1);
    table->base.see = see;
    // The standard library comes last, and is left out.
    table->size = context->files[context->file_count - 1]->offset;
    table->places = ARENA_NEW(&context->memory, place *, table->size);
    arena_defer(&context->memory, free_table, table);
    context->observer = &table->base;
    return table;
}

void values_watch_variables(value_table *table)
{
    table->has_variables = true;
}

void answer_values(FILE *out, const value_table *table)
{
    for (uint32_t start = 0; start < table->size; start++) {
        for (const place *each = table->places[start]; each; each = each->next) {
            record_begin(out, "value", each->span);
            record_texts(out, "texts", each->texts, each->count);
            record_end(out);
        }
    }
}
