// The stack of variables and frames. Each name knows its innermost variable, so none is searched
// for.
#include "compiler/check/names.h"
#include "compiler/check/observer.h"

#include <string.h>

static name_entry **bucket_of(const name_table *table, const symbol *name)
{
    return &table->buckets[name->id & (table->bucket_count - 1)];
}

static void grow_names(checker *check)
{
    name_table old = check->names ? *check->names : (name_table){.bucket_count = 0};
    name_table *table = check->names = arena_copy(check->memory, &old, 1, sizeof old);
    table->bucket_count = old.bucket_count ? 4 * old.bucket_count : 32;
    table->buckets = ARENA_NEW(check->memory, name_entry *, table->bucket_count);
    for (int i = 0; i < old.bucket_count; i++) {
        while (old.buckets[i]) {
            name_entry *moved = old.buckets[i];
            old.buckets[i] = moved->next;
            moved->next = *bucket_of(table, moved->name);
            *bucket_of(table, moved->name) = moved;
        }
    }
}

// A name that only a definition's value has is none of the program's.
bool is_in_program(const checker *check, const symbol *name)
{
    return name->id < check->scope->program->symbols->count;
}

name_entry *entry_of(checker *check, const symbol *name)
{
    if (!check->names || check->names->count == check->names->bucket_count) {
        grow_names(check);
    }
    name_entry **bucket = bucket_of(check->names, name);
    name_entry *entry = *bucket;
    while (entry && entry->name != name) {
        entry = entry->next;
    }
    if (!entry) {
        entry = ARENA_NEW(check->memory, name_entry, 1);
        *entry = (name_entry){name, *bucket, .innermost = -1};
        entry->globals = is_in_program(check, name) ? check->scope->globals[name->id] : NULL;
        *bucket = entry;
        check->names->count++;
    }
    return entry;
}

variable *variable_at(const checker *check, int index)
{
    return &check->variables[index];
}

int variable_declare(checker *check, const symbol *name, source_span span, value content)
{
    int index = check->variable_count;
    if (index == check->variable_capacity) {
        variable *grown = ARENA_NEW(check->memory, variable, 2 * index + 16);
        check->variables = index ? memcpy(grown, check->variables, index * sizeof *grown) : grown;
        check->variable_capacity = 2 * index + 16;
    }
    variable declared = {name, span, content, .shadowed = -1, .callable = -1};
    if (name) {
        name_entry *entry = entry_of(check, name);
        declared.shadowed = entry->innermost;
        entry->innermost = index;
        observe(check, name, span, content);
        watch_value(check, name, span, content);
    }
    if (content.kind == VALUE_FUNCTION) {
        declared.callable = index;
    } else if (declared.shadowed >= 0) {
        declared.callable = variable_at(check, declared.shadowed)->callable;
    }
    check->variables[check->variable_count++] = declared;
    return index;
}

int variable_find(checker *check, const symbol *name)
{
    int index = entry_of(check, name)->innermost;
    return index > check->frame->returned ? index : -1;
}

void variables_drop(checker *check, int count)
{
    while (check->variable_count > count) {
        const variable *dropped = variable_at(check, --check->variable_count);
        if (dropped->name) {
            entry_of(check, dropped->name)->innermost = dropped->shadowed;
        }
    }
}

void frame_enter(checker *check, frame *entered, const ast_item *item, source_span span)
{
    int depth = check->frame ? check->frame->depth + 1 : 0;
    *entered = (frame){check->frame, item, span, depth, .returned = flag_declare(check)};
    check->frame = entered;
    if (is_library(item->module) && !check->library_call.start) {
        check->library_call = span;
        check->errors_before_library = check->context->error_count;
    }
}

void frame_leave(checker *check)
{
    variables_drop(check, check->frame->returned);
    check->frame = check->frame->caller;
    if (!check->frame || !is_library(check->frame->item->module)) {
        check->library_call = (source_span){0};
    }
}
