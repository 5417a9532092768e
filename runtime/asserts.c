// A context's slots are never freed, only used again. So each launch can look at them without a
// lock, and freeing a module never waits for the GPU as freeing pinned memory would.
#include "runtime/asserts.h"

#include "runtime/at_exit.h"
#include "runtime/bind.h"
#include "runtime/error.h"
#include "runtime/pool.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define PAGE_BYTES 4096
#define RECORD_BYTES sizeof(assert_record)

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

static tile_status share_page(const cuda_driver *driver, void *page, cuda_pointer *address)
{
    TRY(CUDA_CALL(driver, cuMemHostRegister_v2, page, PAGE_BYTES, HOST_REGISTER_MAPPED));
    tile_status status = CUDA_CALL(driver, cuMemHostGetDevicePointer_v2, address, page, 0);
    if (status) {
        driver->cuMemHostUnregister(page);
    }
    return status;
}

// The page is ours and not the driver's, so that a failure outlives its context.
static tile_status map_page(const cuda_driver *driver, assert_slot *slot)
{
    void *page = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) {
        return FAIL_MEMORY();
    }
    // Copy-on-write after a fork could leave the GPU writing to the child's copy.
    madvise(page, PAGE_BYTES, MADV_DONTFORK);
    tile_status status = share_page(driver, page, &slot->address);
    if (status) {
        munmap(page, PAGE_BYTES);
        return status;
    }
    slot->record = page;
    at_exit_report_asserts();
    return TILE_OK;
}

static tile_status add_slot(gpu_context *context, assert_slot **added)
{
    assert_slot *last = context->assert_slots;
    assert_slot *slot = calloc(1, sizeof *slot);
    if (!slot) {
        return FAIL_MEMORY();
    }
    if (last && last->place + 1 < (int)(PAGE_BYTES / RECORD_BYTES)) {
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

tile_status tile_internal_fail_assert(const kernel_signature *kernel, const assert_record *record)
{
    const signature_assert *site = &kernel->asserts[record->failed - 1];
    pool memory = {0};
    const char *shown = "";
    const char *rest = site->form;
    tile_dtype type = TILE_BOOL;
    for (int i = 0; i < MAX_SHOWN; i++) {
        const char *start = rest;
        const char *open = form_next_value(&rest, &type);
        if (!open) {
            break;
        }
        char number[32];
        scalar_bits bits = 0;
        memcpy(&bits, &record->shown[i], dtype_bytes(type));
        scalar_format(number, sizeof number, type, bits);
        shown = pool_printf(&memory, "%s%.*s%s", shown, (int)(open - start), start, number);
    }
    tile_internal_set_error("%s:%d: assertion failed in block (%u, %u, %u) of %s: %s%s", site->file,
                            site->line, record->block[0], record->block[1], record->block[2],
                            kernel->name, site->text,
                            rest ? pool_printf(&memory, " (%s%s)", shown, rest) : "");
    pool_free(&memory);
    return TILE_ERROR_ASSERT;
}

static void describe_failure(const assert_slot *slot)
{
    const kernel_signature *owner = slot->owner;
    uint32_t index = failed_number(slot) - 1;
    if (!owner || index >= (uint32_t)owner->assert_count) {
        tile_internal_set_error("%s", slot->message ? slot->message : "an assertion failed");
        return;
    }
    tile_internal_fail_assert(owner, slot->record);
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

int asserts_count(gpu_context *context)
{
    int count = 0;
    for (const assert_slot *slot = context->assert_slots; slot; slot = slot->next) {
        count += failed_number(slot) != 0;
    }
    return count;
}
