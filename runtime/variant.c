#include "runtime/variant.h"

#include "runtime/architecture.h"
#include "runtime/error.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define PORTABLE_CLUSTER 8

static tile_status check_device(const kernel_variant *variant, const tile_device_info *device)
{
    const manifest *file = variant->file;
    const char *name = variant->signature->name;
    if (!architecture_runs_on(file->capability, file->suffix[0], device->capability)) {
        return FAIL(TILE_ERROR_MISMATCH,
                    "%s was compiled for sm_%d%s, which device %d (%s, sm_%d) cannot run: %s", name,
                    file->capability, file->suffix, device->index, device->name, device->capability,
                    device->capability < 80 ? "Tile needs sm_80 or later"
                                            : "compile it for that GPU, or for sm_80");
    }
    if (variant->entry->shared_bytes > device->shared_bytes) {
        return FAIL(TILE_ERROR_MISMATCH,
                    "%s needs %d bytes of shared memory, and device %d (%s) has %d: compile it for "
                    "that GPU, or for sm_80",
                    name, variant->entry->shared_bytes, device->index, device->name,
                    device->shared_bytes);
    }
    return TILE_OK;
}

static tile_status refuse_code(const kernel_variant *variant, const tile_device_info *device,
                               cuda_result result, const char *log)
{
    const char *name = variant->signature->name;
    if (result == DRIVER_UNSUPPORTED_PTX_VERSION) {
        return FAIL(TILE_ERROR_MISMATCH,
                    "%s is PTX %d.%d, which is too new for this driver (CUDA %d.%d): update the "
                    "driver, or compile it on this machine with no architecture named",
                    name, variant->file->ptx_version / 10, variant->file->ptx_version % 10,
                    device->driver_version / 1000, device->driver_version % 1000 / 10);
    }
    tile_status status = driver_check("cuModuleLoadDataEx", result);
    return FAIL(result == DRIVER_NO_BINARY_FOR_GPU ? TILE_ERROR_MISMATCH : status,
                "cannot load %s: %s%s%s", name, tile_last_error(), *log ? "\n" : "", log);
}

static tile_status load_code(const kernel_variant *variant, loaded_variant *loaded)
{
    text_span header = variant->file->header;
    char *ptx = malloc(header.size + variant->code.size + 1);
    if (!ptx) {
        return FAIL_MEMORY();
    }
    memcpy(ptx, header.start, header.size);
    memcpy(ptx + header.size, variant->code.start, variant->code.size);
    ptx[header.size + variant->code.size] = '\0';

    char log[2048] = "";
    unsigned options[] = {JIT_ERROR_LOG, JIT_ERROR_LOG_BYTES, JIT_LINE_INFO};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes numbers so.
    void *values[] = {log, (void *)(sizeof log - 1), (void *)1};
    unsigned count = strstr(ptx, "\t.loc\t") ? 3 : 2;
    cuda_module module = NULL;
    cuda_result result =
        loaded->context->driver->cuModuleLoadDataEx(&module, ptx, count, options, values);
    free(ptx);
    if (result) {
        return refuse_code(variant, loaded->context->device, result, log);
    }
    loaded->module = module;
    return TILE_OK;
}

// How many of the entry's clusters can run at once, or -1 if the driver does not say. A cluster
// lies within one group of multiprocessors, which may leave some of them over, or be too small.
static int count_active_clusters(const kernel_entry *entry, const loaded_variant *loaded)
{
    const gpu_context *context = loaded->context;
    if (entry->cluster == 1 || !context->driver->cuOccupancyMaxActiveClusters) {
        return -1;
    }
    cuda_launch_attribute size = {LAUNCH_CLUSTER, {(unsigned)entry->cluster, 1, 1}};
    cuda_launch_config config = {
        .grid = {(unsigned)context->multiprocessors * (unsigned)entry->cluster, 1, 1},
        .block = {(unsigned)entry->threads, 1, 1},
        .shared_bytes = (unsigned)entry->shared_bytes,
        .attributes = &size,
        .attribute_count = 1,
    };
    int active = 0;
    cuda_result result =
        context->driver->cuOccupancyMaxActiveClusters(&active, loaded->function, &config);
    if (result) {
        return result == DRIVER_INVALID_CLUSTER_SIZE ? 0 : -1;
    }
    return active;
}

static tile_status find_most_clusters(const kernel_variant *variant, loaded_variant *loaded)
{
    const kernel_entry *entry = variant->entry;
    gpu_context *context = loaded->context;
    int active = count_active_clusters(entry, loaded);
    if (active == 0) {
        if (context->most_cluster >= entry->cluster) {
            context->most_cluster = entry->cluster / 2;
        }
        return FAIL(TILE_ERROR_MISMATCH,
                    "%s needs a cluster of %d blocks, which does not fit in this context (%d "
                    "multiprocessors of device %d): use smaller tiles, or launch it from source",
                    variant->signature->name, entry->cluster, context->multiprocessors,
                    context->device->index);
    }
    int64_t most = (int64_t)context->multiprocessors * entry->persistent_blocks / entry->cluster;
    most = active > 0 && active < most ? active : most;
    most = most > 1 ? most : 1;
    loaded->most_clusters = entry->persistent_blocks ? most : INT64_MAX;
    return TILE_OK;
}

static tile_status set_up(const kernel_variant *variant, loaded_variant *loaded)
{
    const cuda_driver *driver = loaded->context->driver;
    const kernel_entry *entry = variant->entry;
    TRY(load_code(variant, loaded));
    TRY(CUDA_CALL(driver, cuModuleGetFunction, &loaded->function, loaded->module, entry->symbol));
    if (entry->shared_bytes) {
        TRY(CUDA_CALL(driver, cuFuncSetAttribute, loaded->function, FUNCTION_MAX_SHARED_BYTES,
                      entry->shared_bytes));
    }
    if (entry->cluster > PORTABLE_CLUSTER) {
        TRY(CUDA_CALL(driver, cuFuncSetAttribute, loaded->function, FUNCTION_LARGE_CLUSTERS, 1));
    }
    TRY(find_most_clusters(variant, loaded));
    if (variant->signature->assert_count) {
        TRY(asserts_claim(loaded->context, variant->signature, &loaded->asserts,
                          &loaded->assert_address));
    }
    return TILE_OK;
}

static const loaded_variant *find_loaded(kernel_variant *variant, const gpu_context *context)
{
    const loaded_variant *loaded = variant->loaded;
    while (loaded && loaded->context != context) {
        loaded = loaded->next;
    }
    return loaded;
}

static tile_status add_loaded(kernel_variant *variant, gpu_context *context)
{
    TRY(check_device(variant, context->device));
    loaded_variant *loaded = calloc(1, sizeof *loaded);
    if (!loaded) {
        return FAIL_MEMORY();
    }
    loaded->context = context;
    unsigned mode = capture_exemption_begin(context->driver);
    tile_status status = set_up(variant, loaded);
    if (status && loaded->module) {
        context->driver->cuModuleUnload(loaded->module);
    }
    capture_exemption_end(context->driver, mode);
    if (status) {
        free(loaded);
        return status;
    }
    loaded->next = variant->loaded;
    variant->loaded = loaded;
    return TILE_OK;
}

tile_status tile_internal_load_variant(kernel_variant *variant, gpu_context *context,
                                       const loaded_variant **loaded)
{
    *loaded = find_loaded(variant, context);
    if (*loaded) {
        return TILE_OK;
    }
    pthread_mutex_lock(&variant->loading);
    tile_status status = find_loaded(variant, context) ? TILE_OK : add_loaded(variant, context);
    pthread_mutex_unlock(&variant->loading);
    *loaded = find_loaded(variant, context);
    return status;
}

// A context that is gone has taken the module with it.
static void unload(const loaded_variant *loaded)
{
    if (driver_is_forked()) {
        return;
    }
    context_scope scope;
    if (tile_internal_enter_context(loaded->context, &scope) == TILE_OK) {
        const cuda_driver *driver = loaded->context->driver;
        unsigned mode = capture_exemption_begin(driver);
        driver->cuModuleUnload(loaded->module);
        capture_exemption_end(driver, mode);
        tile_internal_leave(&scope, TILE_OK);
    }
    if (loaded->asserts) {
        asserts_release(loaded->context, loaded->asserts);
    }
}

void variant_unload(kernel_variant *variant)
{
    for (loaded_variant *loaded = variant->loaded, *next = NULL; loaded; loaded = next) {
        next = loaded->next;
        unload(loaded);
        free(loaded);
    }
    pthread_mutex_destroy(&variant->loading);
}
