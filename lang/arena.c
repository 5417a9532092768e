#include "lang/arena.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Under AddressSanitizer each allocation gets its own chunk, so that overruns are seen.
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define HAS_SANITIZER
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(HAS_SANITIZER)
#define CHUNK_BYTES 0
#else
#define CHUNK_BYTES ((size_t)64 * 1024)
#endif

struct arena_chunk {
    struct arena_chunk *next;
    size_t used, capacity;
    max_align_t data[];
};

struct arena_cleanup {
    struct arena_cleanup *next;
    void (*release)(void *);
    void *resource;
};

static struct arena_chunk *chunk_with_room(arena *memory, size_t bytes)
{
    struct arena_chunk *current = memory->chunks;
    if (current && current->capacity - current->used >= bytes) {
        return current;
    }
    int oversized = bytes > CHUNK_BYTES / 4;
    size_t capacity = oversized ? bytes : CHUNK_BYTES;
    struct arena_chunk *chunk = calloc(1, sizeof *chunk + capacity);
    if (!chunk) {
        longjmp(*memory->out_of_memory, 1);
    }
    chunk->capacity = capacity;
    struct arena_chunk **place = oversized && current ? &current->next : &memory->chunks;
    chunk->next = *place;
    *place = chunk;
    return chunk;
}

void *arena_alloc(arena *memory, size_t count, size_t size)
{
    if (size && count > SIZE_MAX / 2 / size) {
        longjmp(*memory->out_of_memory, 1);
    }
    size_t unit = _Alignof(max_align_t);
    size_t bytes = (count * size + unit - 1) / unit * unit;
    struct arena_chunk *chunk = chunk_with_room(memory, bytes);
    void *result = (char *)chunk->data + chunk->used;
    chunk->used += bytes;
    memory->bytes += bytes;
    return result;
}

void *arena_copy(arena *memory, const void *items, size_t count, size_t size)
{
    void *copy = arena_alloc(memory, count, size);
    if (count) {
        memcpy(copy, items, count * size);
    }
    return copy;
}

char *arena_string(arena *memory, const char *text, size_t length)
{
    char *copy = arena_alloc(memory, length + 1, 1);
    if (length) {
        memcpy(copy, text, length);
    }
    return copy;
}

char *arena_vprintf(arena *memory, const char *format, va_list arguments)
{
    va_list measured;
    va_copy(measured, arguments);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    size_t size = length > 0 ? (size_t)length + 1 : 1;
    char *result = arena_alloc(memory, size, 1);
    vsnprintf(result, size, format, arguments);
    return result;
}

char *arena_printf(arena *memory, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *result = arena_vprintf(memory, format, arguments);
    va_end(arguments);
    return result;
}

// The capacity is implied: the count rounded up to a power of two, and at least 4.
void *arena_grow(arena *memory, void *items, size_t count, size_t size)
{
    if (count == 0) {
        return arena_alloc(memory, 4, size);
    }
    if (count < 4 || (count & (count - 1))) {
        return items;
    }
    return memcpy(arena_alloc(memory, 2 * count, size), items, count * size);
}

void arena_defer(arena *memory, void (*release)(void *), void *resource)
{
    struct arena_cleanup *cleanup = malloc(sizeof *cleanup);
    if (!cleanup) {
        release(resource);
        longjmp(*memory->out_of_memory, 1);
    }
    *cleanup = (struct arena_cleanup){memory->cleanups, release, resource};
    memory->cleanups = cleanup;
}

void arena_free(arena *memory)
{
    while (memory->cleanups) {
        struct arena_cleanup *cleanup = memory->cleanups;
        memory->cleanups = cleanup->next;
        cleanup->release(cleanup->resource);
        free(cleanup);
    }
    while (memory->chunks) {
        struct arena_chunk *chunk = memory->chunks;
        memory->chunks = chunk->next;
        free(chunk);
    }
}

static char *text_reserve(text_buffer *text, size_t length)
{
    if (text->length + length >= text->capacity) {
        size_t capacity = 2 * (text->length + length) + 64;
        char *data = arena_alloc(text->memory, capacity, 1);
        memcpy(data, text_string(text), text->length);
        text->data = data;
        text->capacity = capacity;
    }
    char *end = text->data + text->length;
    text->length += length;
    text->data[text->length] = '\0';
    return end;
}

void text_append(text_buffer *text, const char *data, size_t length)
{
    if (length) {
        memcpy(text_reserve(text, length), data, length);
    }
}

void text_printf(text_buffer *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length <= 0) {
        return;
    }
    char *end = text_reserve(text, (size_t)length);
    va_start(arguments, format);
    vsnprintf(end, (size_t)length + 1, format, arguments);
    va_end(arguments);
}

const char *text_string(const text_buffer *text)
{
    return text->data ? text->data : "";
}
