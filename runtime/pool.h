// Memory that is freed all at once. Unlike the compiler's arena, it gives NULL when memory is out.
#ifndef RUNTIME_POOL_H
#define RUNTIME_POOL_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    struct pool_block *blocks;
    bool failed; // some allocation has, so that a run of them can be checked once
} pool;

// Zeroed, and not NULL for a count of 0.
void *pool_alloc(pool *memory, size_t count, size_t size);
#define POOL_NEW(memory, type, count) ((type *)pool_alloc((memory), (count), sizeof(type)))

char *pool_string(pool *memory, const char *text, size_t length);
// Gives "" when memory is out, so that calls can be chained.
const char *pool_printf(pool *memory, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void pool_free(pool *memory);

#endif
