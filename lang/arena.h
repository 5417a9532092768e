// The memory of one compilation. Nothing is freed until the whole arena is.
#ifndef LANG_ARENA_H
#define LANG_ARENA_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

typedef struct arena {
    struct arena_chunk *chunks;
    struct arena_cleanup *cleanups;
    size_t bytes; // handed out so far
    // Where allocation jumps when memory runs out, so that no caller checks for NULL.
    jmp_buf *out_of_memory;
} arena;

// Zeroed and aligned for any type.
void *arena_alloc(arena *memory, size_t count, size_t size);
#define ARENA_NEW(memory, type, count) ((type *)arena_alloc((memory), (count), sizeof(type)))

void *arena_copy(arena *memory, const void *items, size_t count, size_t size);
char *arena_string(arena *memory, const char *text, size_t length);
char *arena_printf(arena *memory, const char *format, ...) __attribute__((format(printf, 2, 3)));
char *arena_vprintf(arena *memory, const char *format, va_list arguments);

// Makes room for one more item in a list of `count` that only this function has allocated.
void *arena_grow(arena *memory, void *items, size_t count, size_t size);
#define ARENA_PUSH(memory, items, count, item)                              \
    do {                                                                    \
        (items) = arena_grow((memory), (items), (count), sizeof(*(items))); \
        (items)[(count)] = (item);                                          \
        (count)++;                                                          \
    } while (0)

// Calls `release(resource)` when the arena is freed, newest first, or at once if memory is out.
void arena_defer(arena *memory, void (*release)(void *), void *resource);
void arena_free(arena *memory);

// A string that grows. Start it as `{.memory = memory}`.
typedef struct {
    arena *memory;
    char *data;
    size_t length, capacity;
} text_buffer;

void text_append(text_buffer *text, const char *data, size_t length);
void text_printf(text_buffer *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Never NULL, and always terminated.
const char *text_string(const text_buffer *text);

#endif
