// Making the public form of a signature.
#ifndef RUNTIME_DESCRIBE_H
#define RUNTIME_DESCRIBE_H

#include "runtime/pool.h"
#include "runtime/signature.h"

#include <tile/runtime.h>

// All three leave a lack of memory in `memory->failed`.

// `described` shares the strings of `signature`.
void describe_signature(pool *memory, const kernel_signature *signature, tile_signature *described);
// Gives `described` its list of parameters, for the caller to fill. NULL if memory is out.
tile_param *describe_params(pool *memory, int count, tile_signature *described);
// Sets `text` from the rest.
void describe_text(pool *memory, tile_signature *described);

#endif
