// A context's slots are never freed, only used again. So each launch can look at them without a
// lock, and freeing a module never waits for the GPU as freeing pinned memory would.
#include "runtime/asserts.h"

#include "runtime/error.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define PAGE_BYTES 4096
#define RECORD_BYTES 64

struct assert_slot {
    struct assert_slot *next;
    assert_record *record;
    cuda_pointer address;
    int place; // in its page
    // The rest is under the context's lock.
    const kernel_signature *owner; // NULL once released
    char *message;                 // of a failure that outlived its owner
};

static uint32_t failed_number(const assert_slot *slot)
{
    return __atomic_load_n(&slot->record->failed, __ATOMIC_ACQUIRE);
}

static tile_status map_page(const cuda_driver *driver, assert_slot *slot)
{
    void *page = NULL;
    TRY(CUDA_CALL(driver, cuMemHostAlloc, &page, PAGE_BYTES, HOST_ALLOC_MAPPED));
    tile_status status = CUDA_CALL(driver, cuMemHostGetDevicePointer_v2, &slot->address, page, 0);
    if (status) {
        driver->cuMemFreeHost(page);
        return status;
    }
    slot->record = memset(page, 0, PAGE_BYTES);
    return TILE_OK;
}

static tile_status add_slot(gpu_context *context, assert_slot **added)
{
    assert_slot *last = context->assert_slots;
    assert_slot *slot = calloc(1, sizeof *slot);
    if (!slot) {
        return FAIL_MEMORY();
    }
    if (last && last->place + 1 < PAGE_BYTES / RECORD_BYTES) {
        slot->record = (assert_record *)((char *)last->record + RECORD_BYTES);
        slot->address = last->address + RECORD_BYTES;
        slot->place = last->place + 1;
    } else {
        tile_status status = map_page(context->driver, slot);
        if (status) {
            free(slot);
            return status;
        }
    }
    slot->next = last;
    context->assert_slots = slot;
    *added = slot;
    return TILE_OK;
}

tile_status asserts_claim(gpu_context *context, const kernel_signature *signature,
                          assert_slot **claimed, cuda_pointer *address)
{
    pthread_mutex_lock(&context->lock);
    assert_slot *slot = context->assert_slots;
    while (slot && (slot->owner || failed_number(slot))) {
        slot = slot->next;
    }
    tile_status status = slot ? TILE_OK : add_slot(context, &slot);
    if (!status) {
        slot->owner = signature;
        *claimed = slot;
        *address = slot->address;
    }
    pthread_mutex_unlock(&context->lock);
    return status;
}

static void describe_failure(const assert_slot *slot)
{
    const kernel_signature *owner = slot->owner;
    uint32_t index = failed_number(slot) - 1;
    if (!owner || index >= (uint32_t)owner->assert_count) {
        tile_internal_set_error("%s", slot->message ? slot->message : "an assertion failed");
        return;
    }
    const signature_assert *site = &owner->asserts[index];
    const uint32_t *block = slot->record->block;
    tile_internal_set_error(ASSERT_MESSAGE, site->file, site->line, block[0], block[1], block[2],
                            owner->name, site->text);
}

void asserts_release(gpu_context *context, assert_slot *slot)
{
    pthread_mutex_lock(&context->lock);
    if (failed_number(slot)) {
        describe_failure(slot);
        slot->message = strdup(tile_last_error());
    }
    slot->owner = NULL;
    pthread_mutex_unlock(&context->lock);
}

// False if another thread has reported it meanwhile.
static bool take_failure(gpu_context *context, assert_slot *slot)
{
    pthread_mutex_lock(&context->lock);
    bool has_failed = failed_number(slot) != 0;
    if (has_failed) {
        describe_failure(slot);
        free(slot->message);
        slot->message = NULL;
        __atomic_store_n(&slot->record->failed, 0, __ATOMIC_RELEASE);
        __atomic_store_n(&slot->record->claimed, 0, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&context->lock);
    return has_failed;
}

tile_status asserts_report(gpu_context *context)
{
    for (assert_slot *slot = context->assert_slots; slot; slot = slot->next) {
        if (failed_number(slot) && take_failure(context, slot)) {
            return TILE_ERROR_ASSERT;
        }
    }
    return TILE_OK;
}
