// The message behind tile_last_error().
//
// Names that start with tile_internal_ are exported for libtilec and tilec alone, which must share
// libtilert's state. They are no part of the public interface.
#ifndef RUNTIME_ERROR_H
#define RUNTIME_ERROR_H

#include <tile/status.h>

// An argument may be the current tile_last_error().
TILE_API void tile_internal_set_error(const char *format, ...)
    __attribute__((format(printf, 1, 2), cold));

// Sets the message, and is `status`.
#define FAIL(status, ...) (tile_internal_set_error(__VA_ARGS__), (status))
#define FAIL_MEMORY() FAIL(TILE_ERROR_MEMORY, "out of memory")

// Returns from the calling function if `call` fails.
#define TRY(call)                    \
    do {                             \
        tile_status tried_ = (call); \
        if (tried_ != TILE_OK) {     \
            return tried_;           \
        }                            \
    } while (0)

#endif
