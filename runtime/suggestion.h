// The known name that is nearest to a misspelt one.
#ifndef RUNTIME_SUGGESTION_H
#define RUNTIME_SUGGESTION_H

#include <tile/runtime.h>

// Start it with `wanted`. `best` stays NULL until a candidate is near enough.
typedef struct {
    const char *wanted, *best;
    int distance;
} suggestion;

void suggestion_consider(suggestion *nearest, const char *candidate);

// Adds the signature's nearest name, if one is near enough, to the message of the failure that
// `wanted` has just caused. Gives TILE_ERROR_NOT_FOUND.
tile_status suggestion_add_to_error(const tile_signature *signature, const char *wanted);

#endif
