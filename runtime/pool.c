#include "runtime/pool.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct pool_block {
    struct pool_block *next;
    max_align_t data[];
};

void *pool_alloc(pool *memory, size_t count, size_t size)
{
    struct pool_block *block = NULL;
    if (size == 0 || count <= SIZE_MAX / 2 / size) {
        block = calloc(1, sizeof *block + (count * size));
    }
    if (!block) {
        memory->failed = true;
        return NULL;
    }
    block->next = memory->blocks;
    memory->blocks = block;
    return block->data;
}

char *pool_string(pool *memory, const char *text, size_t length)
{
    char *copy = pool_alloc(memory, length + 1, 1);
    if (copy && length) {
        memcpy(copy, text, length);
    }
    return copy;
}

const char *pool_printf(pool *memory, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : pool_alloc(memory, (size_t)length + 1, 1);
    if (!text) {
        memory->failed = true;
        return "";
    }
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void pool_free(pool *memory)
{
    while (memory->blocks) {
        struct pool_block *block = memory->blocks;
        memory->blocks = block->next;
        free(block);
    }
}
