#include "tests/sim/shadow.h"

#include <stdlib.h>
#include <string.h>

// A cluster that touches more than this is checked in instalments. Forgetting accesses can hide a
// race, but never makes one up.
enum {
    MAX_PAGES = 1 << 14
};

struct shadow_entry {
    uint64_t number; // 0 in an empty entry
    shadow_page page;
};

static struct shadow_entry *entry_for(const shadow_map *map, uint64_t number)
{
    for (uint64_t hash = number * UINT64_C(0x9e3779b97f4a7c15) >> 40;; hash++) {
        struct shadow_entry *entry = &map->entries[hash & (uint64_t)(map->capacity - 1)];
        if (entry->number == number || entry->number == 0) {
            return entry;
        }
    }
}

static void grow(shadow_map *map)
{
    struct shadow_entry *old = map->entries;
    int old_capacity = map->capacity;
    map->capacity = old_capacity ? 4 * old_capacity : 64;
    map->entries = allocate_zeroed((size_t)map->capacity * sizeof *old);
    for (int i = 0; i < old_capacity; i++) {
        if (old[i].number) {
            *entry_for(map, old[i].number) = old[i];
        }
    }
    free(old);
}

shadow_page *shadow_map_page(shadow_map *map, uint64_t address)
{
    uint64_t number = address / PAGE_BYTES;
    if (map->recent && map->recent->number == number) {
        return &map->recent->page;
    }
    if (map->count == MAX_PAGES) {
        shadow_map_clear(map);
    }
    if (2 * map->count >= map->capacity) {
        grow(map);
    }
    map->recent = entry_for(map, number);
    map->count += map->recent->number == 0;
    map->recent->number = number;
    return &map->recent->page;
}

void shadow_map_clear(shadow_map *map)
{
    if (map->count) {
        memset(map->entries, 0, (size_t)map->capacity * sizeof *map->entries);
    }
    map->count = 0;
    map->recent = NULL;
    arena_reset(&map->pool);
}

void shadow_map_free(shadow_map *map)
{
    free(map->entries);
    arena_free(&map->pool);
}

void shadow_page_refine(shadow_page *page, int shift, arena *pool)
{
    int count = PAGE_BYTES >> shift;
    shadow_cell *cells = arena_take(pool, (size_t)count * sizeof *cells);
    for (int i = 0; page->cells && i < count; i++) {
        cells[i] = page->cells[i >> (page->shift - shift)];
    }
    *page = (shadow_page){cells, shift};
}
