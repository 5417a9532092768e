#include "tests/sim/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    CHUNK_BYTES = 1 << 18
};

struct arena_chunk {
    struct arena_chunk *next;
    size_t size;
    _Alignas(16) uint8_t bytes[];
};

struct name_entry {
    span name;
    int scope, value;
};

static void *checked(void *memory)
{
    if (!memory) {
        (void)fputs("tile-sim: out of host memory\n", stderr);
        abort();
    }
    return memory;
}

void *allocate_zeroed(size_t size)
{
    return checked(calloc(1, size ? size : 1));
}

void *reallocate(void *memory, size_t size)
{
    return checked(realloc(memory, size ? size : 1));
}

void *list_grow(void *items, int *count, int *capacity, size_t size)
{
    if (*count == *capacity) {
        *capacity = *capacity ? *capacity * 2 : 8;
        items = reallocate(items, (size_t)*capacity * size);
    }
    memset((uint8_t *)items + (size_t)*count * size, 0, size);
    ++*count;
    return items;
}

void *arena_take(arena *pool, size_t size)
{
    size = round_up(size, 16);
    while (!pool->current || pool->used + size > pool->current->size) {
        struct arena_chunk **link = pool->current ? &pool->current->next : &pool->first;
        if (!*link) {
            size_t bytes = size > CHUNK_BYTES ? size : CHUNK_BYTES;
            *link = reallocate(NULL, sizeof **link + bytes);
            (*link)->next = NULL;
            (*link)->size = bytes;
        }
        pool->current = *link;
        pool->used = 0;
    }
    void *memory = pool->current->bytes + pool->used;
    pool->used += size;
    return memset(memory, 0, size);
}

void arena_reset(arena *pool)
{
    pool->current = NULL;
    pool->used = 0;
}

void arena_free(arena *pool)
{
    while (pool->first) {
        struct arena_chunk *next = pool->first->next;
        free(pool->first);
        pool->first = next;
    }
    arena_reset(pool);
}

bool span_is(span text, const char *word)
{
    return strncmp(word, text.start, (size_t)text.length) == 0 && word[text.length] == '\0';
}

bool span_equals(span a, span b)
{
    return a.length == b.length && memcmp(a.start, b.start, (size_t)a.length) == 0;
}

static struct name_entry *entry_for(const name_table *table, span name, int scope)
{
    uint32_t hash = 2166136261U ^ (uint32_t)scope;
    for (int i = 0; i < name.length; i++) {
        hash = (hash * 16777619U) ^ (uint8_t)name.start[i];
    }
    for (hash = hash * 2654435761U >> 8;; hash++) {
        struct name_entry *entry = &table->entries[hash & (uint32_t)(table->capacity - 1)];
        if (!entry->name.start || (entry->scope == scope && span_equals(entry->name, name))) {
            return entry;
        }
    }
}

static void grow_table(name_table *table)
{
    name_table old = *table;
    table->capacity = old.capacity ? old.capacity * 4 : 256;
    table->entries = allocate_zeroed((size_t)table->capacity * sizeof *table->entries);
    for (int i = 0; i < old.capacity; i++) {
        if (old.entries[i].name.start) {
            *entry_for(table, old.entries[i].name, old.entries[i].scope) = old.entries[i];
        }
    }
    free(old.entries);
}

int *name_table_at(name_table *table, span name, int scope)
{
    if (table->count * 2 >= table->capacity) {
        grow_table(table);
    }
    struct name_entry *entry = entry_for(table, name, scope);
    if (!entry->name.start) {
        *entry = (struct name_entry){name, scope, 0};
        table->count++;
    }
    return &entry->value;
}

void name_table_free(name_table *table)
{
    free(table->entries);
    *table = (name_table){0};
}

double seconds_now(void)
{
    struct timespec time;
    (void)timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}
