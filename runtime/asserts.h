// The records through which kernels report a failed `assert`.
#ifndef RUNTIME_ASSERTS_H
#define RUNTIME_ASSERTS_H

#include "runtime/context.h"
#include "runtime/entry.h"

typedef struct assert_slot assert_slot;

// Gives a kernel a record of its own, and its address on the device. The context must be current.
tile_status asserts_claim(gpu_context *context, const kernel_signature *signature,
                          assert_slot **claimed, cuda_pointer *address);
// The signature is about to be freed. A failure that is not yet reported still will be.
void asserts_release(gpu_context *context, assert_slot *slot);
// Reports one failure, if there is any, and forgets it.
tile_status asserts_report(gpu_context *context);
// How many failures are waiting to be reported.
int asserts_count(gpu_context *context);

// Sets the message for a failure, on the GPU and on the interpreter alike.
TILE_API tile_status tile_internal_fail_assert(const kernel_signature *kernel,
                                               const assert_record *record);

#endif
