// Streams, events, and graphs that are captured from a stream.
#include <stdlib.h>
#include <time.h>

#include "tests/sim/driver.h"

enum {
    NON_BLOCKING = 1,
    DISABLE_TIMING = 2,
    LAST_DEFAULT_STREAM = 2,
    PER_THREAD_STREAM = 2
};

typedef enum {
    CAPTURE_GLOBAL,
    CAPTURE_THREAD_LOCAL,
    CAPTURE_RELAXED,
} capture_mode;

typedef struct {
    LIST(work) items;
} graph;

struct stream {
    unsigned flags;
    bool is_capturing, is_spoiled;
    capture_mode mode;
    pthread_t capturer;
    graph captured;
};

typedef struct {
    unsigned flags;
    bool is_recorded, is_captured;
    double seconds;
} event;

static _Thread_local capture_mode thread_mode;

static void graph_append(graph *to, const work *item)
{
    work *added = LIST_ADD(to->items);
    *added = *item;
    if (item->kind == WORK_LAUNCH) {
        size_t size = item->parameter_bytes;
        added->launch.parameters = memcpy(allocate_zeroed(size), item->launch.parameters, size);
    }
}

static void graph_clear(void *object)
{
    graph *cleared = object;
    for (int i = 0; i < cleared->items.count; i++) {
        free(cleared->items.at[i].launch.parameters);
    }
    free(cleared->items.at);
    *cleared = (graph){0};
}

static graph *graph_copy(const graph *from, object_kind kind)
{
    graph *copy = object_create(kind, sizeof *copy, NULL, graph_clear);
    for (int i = 0; i < from->items.count; i++) {
        graph_append(copy, &from->items.at[i]);
    }
    return copy;
}

static bool is_default(const stream *queue)
{
    return (uintptr_t)queue <= LAST_DEFAULT_STREAM;
}

// Spoils each capture that a call conflicts with, and tells whether there was one.
static bool spoil_captures(bool (*conflicts)(const stream *))
{
    bool found = false;
    int position = 0;
    for (stream *queue; (queue = object_next(OBJECT_STREAM, &position));) {
        if (queue->is_capturing && conflicts(queue)) {
            found = queue->is_spoiled = true;
        }
    }
    return found;
}

static bool forbids_unsafe_calls(const stream *queue)
{
    if (thread_mode == CAPTURE_RELAXED || queue->mode == CAPTURE_RELAXED) {
        return false;
    }
    return pthread_equal(queue->capturer, pthread_self()) ||
           (thread_mode == CAPTURE_GLOBAL && queue->mode == CAPTURE_GLOBAL);
}

static bool is_in_current_context(const stream *queue)
{
    return object_owner(queue) == context_current();
}

static bool blocks_legacy_stream(const stream *queue)
{
    return is_in_current_context(queue) && !(queue->flags & NON_BLOCKING);
}

CUresult capture_check_unsafe(void)
{
    return spoil_captures(forbids_unsafe_calls) ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                                                : CUDA_SUCCESS;
}

CUresult capture_check_context(void)
{
    return spoil_captures(is_in_current_context) ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                                                 : CUDA_SUCCESS;
}

// A default stream is that of the current context; any other knows its own.
static call_needs needs_of(const stream *queue)
{
    return is_default(queue) ? NEEDS_CONTEXT : NEEDS_INIT;
}

static CUresult check_stream(const stream *queue)
{
    if (!is_default(queue)) {
        return object_exists(queue, OBJECT_STREAM) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
    }
    bool is_legacy = (uintptr_t)queue != PER_THREAD_STREAM;
    return is_legacy && spoil_captures(blocks_legacy_stream) ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
                                                             : CUDA_SUCCESS;
}

static context *context_of(const stream *queue)
{
    return is_default(queue) ? context_current() : object_owner(queue);
}

static bool is_capturing(const stream *queue)
{
    return !is_default(queue) && queue->is_capturing;
}

static CUresult perform(stream *queue, const work *item)
{
    if (!is_capturing(queue)) {
        return item->kind == WORK_LAUNCH ? work_launch(item) : work_move_bytes(item);
    }
    if (queue->is_spoiled) {
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    }
    graph_append(&queue->captured, item);
    return CUDA_SUCCESS;
}

CUresult stream_submit(stream *queue, const work *item)
{
    CUresult status = check_stream(queue);
    if (status == CUDA_SUCCESS && item->kind == WORK_LAUNCH &&
        context_of(queue) != context_current()) {
        report_error("the stream belongs to another context than the kernel");
        return CUDA_ERROR_INVALID_HANDLE;
    }
    return status == CUDA_SUCCESS ? perform(queue, item) : status;
}

static void finish_stream(void *object)
{
    graph_clear(&((stream *)object)->captured);
}

CUresult cuStreamCreate(stream **handle, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!handle || flags > NON_BLOCKING) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *handle = object_create(OBJECT_STREAM, sizeof **handle, context_current(), finish_stream);
    (*handle)->flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(stream *queue)
{
    DRIVER_CALL(NEEDS_INIT);
    return object_destroy(queue, OBJECT_STREAM);
}

CUresult cuStreamGetCtx(stream *queue, context **handle)
{
    DRIVER_CALL(needs_of(queue));
    if (!handle || (!is_default(queue) && !object_exists(queue, OBJECT_STREAM))) {
        return handle ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
    }
    *handle = context_of(queue);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(stream *queue)
{
    DRIVER_CALL(needs_of(queue));
    CUresult status = check_stream(queue);
    if (status == CUDA_SUCCESS && is_capturing(queue)) {
        queue->is_spoiled = true;
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
    return status == CUDA_SUCCESS ? capture_check_unsafe() : status;
}

CUresult cuStreamQuery(stream *queue)
{
    return cuStreamSynchronize(queue);
}

CUresult cuStreamWaitEvent(stream *queue, event *awaited, unsigned flags)
{
    DRIVER_CALL(needs_of(queue));
    if (!object_exists(awaited, OBJECT_EVENT) || flags > 1) {
        return flags > 1 ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_INVALID_HANDLE;
    }
    CUresult status = check_stream(queue);
    if (status == CUDA_SUCCESS && awaited->is_captured && !is_capturing(queue)) {
        report_error("a capture that spans streams is not simulated");
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    return status;
}

CUresult cuThreadExchangeStreamCaptureMode(capture_mode *mode)
{
    DRIVER_CALL(NEEDS_NOTHING);
    if (!mode || *mode > CAPTURE_RELAXED) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    capture_mode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(stream *queue, capture_mode mode)
{
    DRIVER_CALL(needs_of(queue));
    if (!object_exists(queue, OBJECT_STREAM)) {
        return is_default(queue) ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                                 : CUDA_ERROR_INVALID_HANDLE;
    }
    if (queue->is_capturing || mode > CAPTURE_RELAXED) {
        return queue->is_capturing ? CUDA_ERROR_ILLEGAL_STATE : CUDA_ERROR_INVALID_VALUE;
    }
    *queue = (stream){queue->flags, .is_capturing = true, .mode = mode, .capturer = pthread_self()};
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(stream *queue, int *state)
{
    DRIVER_CALL(needs_of(queue));
    if (is_default(queue)) {
        // Unlike any other use of the legacy stream, asking spoils no capture.
        int position = 0;
        for (const stream *other; (other = object_next(OBJECT_STREAM, &position));) {
            if ((uintptr_t)queue != PER_THREAD_STREAM && other->is_capturing &&
                blocks_legacy_stream(other)) {
                return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
            }
        }
        return give_int(state, 0);
    }
    return object_exists(queue, OBJECT_STREAM)
               ? give_int(state, queue->is_capturing + queue->is_spoiled)
               : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuStreamEndCapture(stream *queue, graph **handle)
{
    DRIVER_CALL(needs_of(queue));
    if (!handle || !object_exists(queue, OBJECT_STREAM) || !queue->is_capturing) {
        return handle ? CUDA_ERROR_ILLEGAL_STATE : CUDA_ERROR_INVALID_VALUE;
    }
    if (queue->mode != CAPTURE_RELAXED && !pthread_equal(queue->capturer, pthread_self())) {
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    }
    *handle = queue->is_spoiled ? NULL : graph_copy(&queue->captured, OBJECT_GRAPH);
    graph_clear(&queue->captured);
    queue->is_capturing = queue->is_spoiled = false;
    return *handle ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuGraphInstantiateWithFlags(graph **handle, graph *captured, unsigned long long flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    (void)flags;
    if (!handle || !object_exists(captured, OBJECT_GRAPH)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *handle = graph_copy(captured, OBJECT_GRAPH_EXEC);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(graph *executable, stream *queue)
{
    DRIVER_CALL(needs_of(queue));
    if (!object_exists(executable, OBJECT_GRAPH_EXEC)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    CUresult status = check_stream(queue);
    for (int i = 0; i < executable->items.count && status == CUDA_SUCCESS; i++) {
        status = perform(queue, &executable->items.at[i]);
    }
    return status;
}

CUresult cuGraphDestroy(graph *captured)
{
    DRIVER_CALL(NEEDS_INIT);
    return object_destroy(captured, OBJECT_GRAPH);
}

CUresult cuGraphExecDestroy(graph *executable)
{
    DRIVER_CALL(NEEDS_INIT);
    return object_destroy(executable, OBJECT_GRAPH_EXEC);
}

CUresult cuEventCreate(event **handle, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!handle || flags >= 8) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *handle = object_create(OBJECT_EVENT, sizeof **handle, context_current(), NULL);
    (*handle)->flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(event *destroyed)
{
    DRIVER_CALL(NEEDS_INIT);
    return object_destroy(destroyed, OBJECT_EVENT);
}

CUresult cuEventRecord(event *recorded, stream *queue)
{
    DRIVER_CALL(needs_of(queue));
    CUresult status = check_stream(queue);
    if (status != CUDA_SUCCESS) {
        return status;
    }
    if (!object_exists(recorded, OBJECT_EVENT) || object_owner(recorded) != context_of(queue)) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    *recorded =
        (event){recorded->flags, true, is_capturing(queue), (double)clock() / CLOCKS_PER_SEC};
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(event *awaited)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!object_exists(awaited, OBJECT_EVENT)) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    return awaited->is_captured ? CUDA_ERROR_CAPTURED_EVENT : capture_check_unsafe();
}

CUresult cuEventQuery(event *awaited)
{
    return cuEventSynchronize(awaited);
}

static bool has_time(const event *timed)
{
    return object_exists(timed, OBJECT_EVENT) && timed->is_recorded && !timed->is_captured &&
           !(timed->flags & DISABLE_TIMING);
}

// The processor's time for the simulation. It says nothing about a GPU, but a busy machine leaves
// it alone, so tuning finds the same winners.
CUresult cuEventElapsedTime(float *milliseconds, event *start, event *end)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!milliseconds || !has_time(start) || !has_time(end)) {
        return milliseconds ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
    }
    *milliseconds = (float)((end->seconds - start->seconds) * 1e3);
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime_v2(float *milliseconds, event *start, event *end)
{
    return cuEventElapsedTime(milliseconds, start, end);
}
