// Launching: bind the arguments, enter their context, find the entry, pack, fill and queue.
#include "runtime/fill.h"
#include "runtime/module.h"
#include "runtime/options.h"
#include "runtime/pack.h"
#include "runtime/sharing.h"

#include <stdlib.h>

typedef struct {
    tile_arg array;
    scalar_bits value;
} prepared_fill;

struct tile_prepared {
    packed_launch packed;
    gpu_context *context;
    tile_kernel *transient; // the instance, if that is; it is held
    int fill_count;
    prepared_fill fills[];
};

// One launch on its way.
typedef struct {
    tile_launch_options options;
    tile_kernel *instance; // held
    context_scope scope;
    binding bound;
} launch_state;

typedef struct {
    int device;
    const char *owner; // the array that decided it, or NULL if none has
    const void *pointer;
} array_home;

static tile_status locate_array(const cuda_driver *driver, const char *name, const void *pointer,
                                tile_stream stream, array_home *home)
{
    pointer_place place;
    TRY(pointer_find_place(driver, pointer, &place));
    if (!place.is_reachable) {
        if (pointer_may_belong_to_graph(driver, pointer, stream)) {
            return TILE_OK;
        }
        return FAIL(TILE_ERROR_POINTER,
                    "%s: %p is not device memory; it may be a host pointer, or have been freed",
                    name, pointer);
    }
    if (place.is_movable) {
        home->pointer = home->pointer ? home->pointer : pointer;
        return TILE_OK;
    }
    if (home->owner && place.device != home->device) {
        return FAIL(TILE_ERROR_POINTER, "%s is on device %d, but %s is on device %d", name,
                    place.device, home->owner, home->device);
    }
    if (!home->owner) {
        *home = (array_home){place.device, name, pointer};
    }
    return TILE_OK;
}

// `home` is NULL if the caller has said where the arrays are.
static tile_status check_pointer(const cuda_driver *driver, const signature_param *param,
                                 const tile_arg *array, tile_stream stream, array_home *home)
{
    const void *pointer = array->value.data;
    if (!pointer || array_is_empty(array) || array_is_unchecked(array)) {
        return TILE_OK;
    }
    if ((uintptr_t)pointer & (uintptr_t)(dtype_bytes(param->type) - 1)) {
        return FAIL(TILE_ERROR_POINTER, "%s: %p is not aligned to its %d-byte elements",
                    param->name, pointer, dtype_bytes(param->type));
    }
    return home ? locate_array(driver, param->name, pointer, stream, home) : TILE_OK;
}

static tile_status enter_arrays_context(const binding *bound, const tile_launch_options *options,
                                        context_scope *scope)
{
    const cuda_driver *driver = NULL;
    TRY(tile_internal_open_driver(&driver));
    bool is_known = options->flags & TILE_LAUNCH_ON_DEVICE;
    array_home home = {.device = is_known ? options->device : TILE_CURRENT_DEVICE};
    for (int i = 0; i < bound->signature->param_count; i++) {
        const signature_param *param = &bound->signature->params[i];
        array_sequence arrays = bound_arrays(bound, i);
        for (int64_t k = 0; k < arrays.count; k++) {
            tile_status status = check_pointer(driver, param, &arrays.items[k], options->stream,
                                               is_known ? NULL : &home);
            if (status) {
                return param->is_list ? bind_blame_item(status, param->name, k) : status;
            }
        }
    }
    return tile_internal_enter_device(home.device, options->stream, home.pointer, scope);
}

static tile_status bind_all(launch_state *launch, tile_kernel *kernel, const tile_arg *args,
                            int count)
{
    tile_kernel *earlier = launch->instance;
    tile_status status = kernel_arrange(kernel, args, count, &launch->bound, &launch->instance);
    kernel_release(earlier);
    TRY(status);
    TRY(bind_values(&launch->bound, launch->instance->signature));
    return bind_launch(&launch->bound, launch->options.grid_rank, launch->options.grid);
}

static tile_status bind_and_enter(launch_state *launch, tile_kernel *kernel, const tile_arg *args,
                                  int count, const tile_launch_options *options)
{
    TRY(options_copy(&launch->options, sizeof launch->options, options));
    TRY(bind_all(launch, kernel, args, count));
    TRY(enter_arrays_context(&launch->bound, &launch->options, &launch->scope));
    // A grid from the caller suits the tile sizes that the caller knows of, and no others.
    const module_operations *operations = kernel->module->operations;
    if (!operations->find_tuned || launch->options.grid_rank) {
        return TILE_OK;
    }
    if (kernel->module->tunes_first) {
        launch->options.size = sizeof launch->options;
        tile_status status = operations->tune_first(
            &(first_launch){kernel, launch->instance, args, count, &launch->options, &launch->bound,
                            launch->scope.context});
        if (status) {
            return tile_internal_leave(&launch->scope, status);
        }
    }
    tile_kernel *tuned =
        operations->find_tuned(launch->instance, &launch->bound, launch->scope.context->device);
    // The winner for arguments like these may still refuse these, by a `require` or a result's
    // shape, or have no block for them.
    bool is_refused =
        tuned && (bind_all(launch, tuned, args, count) != TILE_OK || !launch->bound.block_count);
    tile_status status = is_refused ? bind_all(launch, kernel, args, count) : TILE_OK;
    return status ? tile_internal_leave(&launch->scope, status) : TILE_OK;
}

// On success the context is current and the instance is held, until `end`.
static tile_status begin(launch_state *launch, tile_kernel *kernel, const tile_arg *args, int count,
                         const tile_launch_options *options)
{
    launch->instance = NULL;
    tile_status status = bind_and_enter(launch, kernel, args, count, options);
    if (status) {
        kernel_release(launch->instance);
    }
    return status;
}

static tile_status end(const launch_state *launch, tile_status status)
{
    kernel_release(launch->instance);
    return tile_internal_leave(&launch->scope, status);
}

tile_status tile_internal_launch_context(const binding *bound, const tile_launch_options *options,
                                         gpu_context **context)
{
    context_scope scope;
    TRY(enter_arrays_context(bound, options, &scope));
    *context = scope.context;
    return tile_internal_leave(&scope, TILE_OK);
}

static tile_status pack(const launch_state *launch, packed_launch *packed)
{
    gpu_context *context = launch->scope.context;
    kernel_variant *variant = NULL;
    int most_cluster = context->most_cluster;
    packed->table.apart = NULL;
    packed->blocks = 0;
    if (launch->bound.is_idle) {
        return TILE_OK;
    }
    // Even for an empty grid, which may come of the very parameter that does not compile.
    TRY(launch->instance->module->operations->find_variant(
        launch->instance, &launch->bound, context->device, most_cluster, &variant));
    if (!launch->bound.block_count) {
        return TILE_OK;
    }
    TRY(sharing_check(&launch->bound, variant->signature));
    const loaded_variant *loaded = NULL;
    tile_status status = tile_internal_load_variant(variant, context, &loaded);
    if (status) {
        // Code for a smaller cluster may fit.
        return context->most_cluster < most_cluster ? pack(launch, packed) : status;
    }
    return pack_launch(&launch->bound, variant, loaded, packed);
}

// Of a stream from elsewhere, the driver says only that some handle is invalid.
static tile_status explain_refusal(const gpu_context *context, tile_stream stream,
                                   tile_status status)
{
    cuda_context owner = NULL;
    if (context->driver->cuStreamGetCtx(stream, &owner) || owner == context->handle) {
        return status;
    }
    return FAIL(status,
                "%s; the launch is in a context on device %d, and the stream belongs to another",
                tile_last_error(), context->device->index);
}

static tile_status queue_kernel(const gpu_context *context, const packed_launch *packed,
                                void *const *parameters, tile_stream stream)
{
    if (packed->starts_early) {
        static cuda_launch_attribute early = {LAUNCH_EARLY, {1}};
        cuda_launch_config config = {{packed->blocks, 1, 1},
                                     {packed->threads, 1, 1},
                                     packed->shared_bytes,
                                     stream,
                                     &early,
                                     1};
        return CUDA_CALL(context->driver, cuLaunchKernelEx, &config, packed->function,
                         (void **)parameters, NULL);
    }
    return CUDA_CALL(context->driver, cuLaunchKernel, packed->function, packed->blocks, 1, 1,
                     packed->threads, 1, 1, packed->shared_bytes, stream, (void **)parameters,
                     NULL);
}

// Threads may share a prepared launch, so the table's address goes into a copy of the parameters.
static tile_status queue_with_table(gpu_context *context, const packed_launch *packed,
                                    tile_stream stream)
{
    cuda_pointer table = 0;
    TRY(list_table_send(context, &packed->table, stream, &table));
    void *parameters[MAX_PACKED_WORDS];
    memcpy((void *)parameters, (const void *)packed->parameters, sizeof parameters);
    parameters[packed->table_pointer] = &table;
    return list_table_discard(context, table, stream,
                              queue_kernel(context, packed, parameters, stream));
}

// `instance` may be NULL if it is not transient.
static tile_status queue(gpu_context *context, tile_kernel *instance, const packed_launch *packed,
                         tile_stream stream)
{
    if (!packed->blocks) {
        return TILE_OK;
    }
    tile_status status = packed->table.apart
                             ? queue_with_table(context, packed, stream)
                             : queue_kernel(context, packed, packed->parameters, stream);
    if (status) {
        return explain_refusal(context, stream, status);
    }
    // A graph may run the code at any later time, so that must then stay.
    if (instance && instance->is_transient && !in_flight_mark(&instance->marks, context, stream)) {
        instance->is_transient = false;
    }
    return TILE_OK;
}

static tile_status launch_now(const launch_state *launch, packed_launch *packed)
{
    gpu_context *context = launch->scope.context;
    const binding *bound = &launch->bound;
    TRY(asserts_report(context));
    TRY(pack(launch, packed));
    for (int i = 0; i < bound->signature->param_count; i++) {
        const signature_param *param = &bound->signature->params[i];
        if (param_is_filled(param)) {
            TRY(fill_array(context, bound->args[i], param->value, launch->options.stream));
        }
    }
    return queue(context, launch->instance, packed, launch->options.stream);
}

tile_status tile_launch(tile_kernel *kernel, const tile_arg *args, int count,
                        const tile_launch_options *options)
{
    launch_state launch;
    TRY(begin(&launch, kernel, args, count, options));
    packed_launch packed;
    packed.table.apart = NULL;
    tile_status status = launch_now(&launch, &packed);
    free(packed.table.apart);
    return end(&launch, status);
}

static tile_prepared *new_prepared(const launch_state *launch)
{
    const kernel_signature *signature = launch->bound.signature;
    size_t size = sizeof(tile_prepared) + ((size_t)signature->param_count * sizeof(prepared_fill));
    size_t alignment = _Alignof(tile_prepared);
    tile_prepared *prepared = aligned_alloc(alignment, (size + alignment - 1) & ~(alignment - 1));
    if (!prepared) {
        return NULL;
    }
    prepared->context = launch->scope.context;
    prepared->transient = launch->instance->is_transient ? launch->instance : NULL;
    prepared->fill_count = 0;
    for (int i = 0; i < signature->param_count; i++) {
        if (param_is_filled(&signature->params[i])) {
            prepared->fills[prepared->fill_count++] =
                (prepared_fill){*launch->bound.args[i], signature->params[i].value};
        }
    }
    return prepared;
}

tile_status tile_prepare(tile_kernel *kernel, const tile_arg *args, int count,
                         const tile_launch_options *options, tile_prepared **result)
{
    if (!result) {
        return FAIL(TILE_ERROR_USAGE, "tile_prepare: `prepared` is NULL");
    }
    *result = NULL;
    launch_state launch;
    TRY(begin(&launch, kernel, args, count, options));
    tile_prepared *prepared = new_prepared(&launch);
    tile_status status = prepared ? pack(&launch, &prepared->packed) : FAIL_MEMORY();
    status = tile_internal_leave(&launch.scope, status);
    if (status) {
        kernel_release(launch.instance);
        free(prepared ? prepared->packed.table.apart : NULL);
        free(prepared);
        return status;
    }
    *result = prepared;
    return TILE_OK;
}

static tile_status launch_prepared(const tile_prepared *prepared, tile_stream stream)
{
    TRY(asserts_report(prepared->context));
    for (int i = 0; i < prepared->fill_count; i++) {
        const prepared_fill *fill = &prepared->fills[i];
        TRY(fill_array(prepared->context, &fill->array, fill->value, stream));
    }
    return queue(prepared->context, prepared->transient, &prepared->packed, stream);
}

tile_status tile_prepared_launch(const tile_prepared *prepared, tile_stream stream)
{
    if (!prepared) {
        return FAIL(TILE_ERROR_USAGE, "tile_prepared_launch: `prepared` is NULL");
    }
    context_scope scope;
    TRY(tile_internal_enter_context(prepared->context, &scope));
    return tile_internal_leave(&scope, launch_prepared(prepared, stream));
}

void tile_prepared_free(tile_prepared *prepared)
{
    kernel_release(prepared ? prepared->transient : NULL);
    free(prepared ? prepared->packed.table.apart : NULL);
    free(prepared);
}
