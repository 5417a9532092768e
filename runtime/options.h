// Reading the structs of options that callers fill, which grow from version to version.
#ifndef RUNTIME_OPTIONS_H
#define RUNTIME_OPTIONS_H

#include "runtime/error.h"

#include <stddef.h>
#include <string.h>

// `given` is NULL, or starts with its size. What an older caller's lacks becomes zero. A newer
// caller's is accepted if it leaves zero all that this version does not know.
static inline tile_status options_copy(void *copy, size_t size, const void *given)
{
    size_t given_size = given ? *(const size_t *)given : 0;
    if (given_size == size) {
        memcpy(copy, given, size);
        return TILE_OK;
    }
    memset(copy, 0, size);
    if (!given) {
        return TILE_OK;
    }
    if (given_size < sizeof(size_t) || given_size % sizeof(size_t) || given_size > 4096) {
        return FAIL(TILE_ERROR_USAGE, "the options' `size` is %zu: set it to sizeof the struct",
                    given_size);
    }
    for (size_t at = size; at < given_size; at++) {
        if (((const char *)given)[at]) {
            return FAIL(TILE_ERROR_UNSUPPORTED,
                        "an option needs a newer library than this one, " TILE_VERSION);
        }
    }
    memcpy(copy, given, given_size < size ? given_size : size);
    return TILE_OK;
}

#endif
