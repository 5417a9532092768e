#include "runtime/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Most messages fit here, so that reporting a lack of memory needs none.
static _Thread_local char short_message[256];

// Holds a thread's message if it is longer.
static pthread_key_t long_message;
static bool has_key;
static pthread_once_t key_once = PTHREAD_ONCE_INIT;

static void create_key(void)
{
    has_key = pthread_key_create(&long_message, free) == 0;
}

static void keep_long_message(char *text)
{
    pthread_once(&key_once, create_key);
    char *previous = has_key ? pthread_getspecific(long_message) : NULL;
    bool is_kept = has_key && pthread_setspecific(long_message, text) == 0;
    free(is_kept ? previous : text);
}

void tile_internal_set_error(const char *format, ...)
{
    char start[sizeof short_message] = "";
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(start, sizeof start, format, arguments);
    va_end(arguments);

    char *whole = length >= (int)sizeof start ? malloc((size_t)length + 1) : NULL;
    if (whole) {
        va_start(arguments, format);
        vsnprintf(whole, (size_t)length + 1, format, arguments);
        va_end(arguments);
    }
    memcpy(short_message, start, sizeof start);
    keep_long_message(whole);
}

const char *tile_last_error(void)
{
    pthread_once(&key_once, create_key);
    const char *whole = has_key ? pthread_getspecific(long_message) : NULL;
    return whole ? whole : short_message;
}

const char *tile_status_name(tile_status status)
{
    static const char *const names[] = {
        "TILE_OK",
        "TILE_ERROR_USAGE",
        "TILE_ERROR_MEMORY",
        "TILE_ERROR_FILE",
        "TILE_ERROR_COMPILE",
        "TILE_ERROR_MANIFEST",
        "TILE_ERROR_NOT_FOUND",
        "TILE_ERROR_TYPE",
        "TILE_ERROR_SHAPE",
        "TILE_ERROR_POINTER",
        "TILE_ERROR_NO_DEVICE",
        "TILE_ERROR_MISMATCH",
        "TILE_ERROR_DRIVER",
        "TILE_ERROR_FORKED",
        "TILE_ERROR_ASSERT",
        "TILE_ERROR_UNSUPPORTED",
        "TILE_ERROR_STOPPED",
    };
    return (unsigned)status < sizeof names / sizeof *names ? names[status] : "an unknown status";
}

const char *tile_version(void)
{
    return TILE_VERSION;
}
