// Allocation, lists and a table of names. Running out of host memory ends the test process.
#ifndef SIM_SUPPORT_H
#define SIM_SUPPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

// Loops over lanes gain much from wide vectors, and the library must still load on any processor.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

void *allocate_zeroed(size_t size);
void *reallocate(void *memory, size_t size);

// A growing array. LIST_ADD appends a zeroed element, and gives its address.
#define LIST(type)           \
    struct {                 \
        type *at;            \
        int count, capacity; \
    }
#define LIST_ADD(list)                                                                     \
    ((list).at = list_grow((list).at, &(list).count, &(list).capacity, sizeof *(list).at), \
     &(list).at[(list).count - 1])
void *list_grow(void *items, int *count, int *capacity, size_t size);

// Zeroed memory that is released all at once. A reset keeps the chunks for reuse.
typedef struct {
    struct arena_chunk *first, *current;
    size_t used;
} arena;

void *arena_take(arena *pool, size_t size);
void arena_reset(arena *pool);
void arena_free(arena *pool);

// A piece of the PTX text.
typedef struct {
    const char *start;
    int length;
} span;

bool span_is(span text, const char *word);
bool span_equals(span a, span b);

// Maps a name and a scope to a number, which is 0 until it is set.
typedef struct {
    struct name_entry *entries;
    int count, capacity;
} name_table;

int *name_table_at(name_table *table, span name, int scope);
void name_table_free(name_table *table);

double seconds_now(void);

static inline uint64_t round_up(uint64_t value, uint64_t step)
{
    return (value + step - 1) / step * step;
}

static inline uint64_t low_bits(int count)
{
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

#pragma GCC visibility pop

#endif
