// Fits the exchanges around what cannot do without shared memory. One that finds no gap for all its
// life is written again for each reader, and goes through the widest gap that there is then. If
// that is too narrow it takes several rounds, each of which moves the next so many of its bytes.
#include "compiler/gpu/memory/tenants.h"

typedef struct {
    int start, bytes;
} gap;

// Whether `other` has bytes that `each` must keep clear of. An exchange may take its own windows'.
static bool is_in_the_way(const tenant *other, const tenant *each)
{
    bool is_own = other == each || (each->kind == TENANT_EXCHANGE && other->buffer == each->buffer);
    return !is_own && other->offset >= 0 && other->first <= each->last &&
           each->first <= other->last;
}

static gap widest_gap(const tenancy *state, const tenant *each, int limit)
{
    int count = 0;
    for (int i = 0; i < state->count; i++) {
        if (is_in_the_way(&state->tenants[i], each)) {
            state->active[count++] = &state->tenants[i];
        }
    }
    gap widest = {0};
    for (int i = -1; i < count; i++) {
        const tenant *below = i < 0 ? NULL : state->active[i];
        int start = tenant_start_from(each, below ? below->offset + below->bytes : 0);
        int end = limit;
        for (int k = 0; k < count; k++) {
            const tenant *other = state->active[k];
            end = other->offset + other->bytes > start && other->offset < end ? other->offset : end;
        }
        widest = end - start > widest.bytes ? (gap){start, end - start} : widest;
    }
    return widest;
}

static void place_whole(const tenancy *state, tenant *exchange, int limit)
{
    gap found = widest_gap(state, exchange, limit);
    if (found.bytes < exchange->bytes) {
        return;
    }
    exchange->offset = found.start;
    for (tenant *later = exchange + 1; later < state->tenants + state->count; later++) {
        later->offset = later->buffer == exchange->buffer ? -1 : later->offset;
    }
}

static void open_window(gpu_plan *plan, const tenancy *state, tenant *window, int limit)
{
    gap found = widest_gap(state, window, limit);
    gpu_buffer *copy = gpu_copy_for_reader(plan, window->maker, window->reader);
    copy->alignment = CHUNK_BYTES;
    if (found.bytes < copy->bytes) {
        int widest = found.bytes / GRANULE * GRANULE;
        copy->rounds = round_up(copy->bytes, widest) / widest;
        copy->bytes = round_up(round_up(copy->bytes, copy->rounds) / copy->rounds, GRANULE);
        gpu_fall_short(plan, window->maker->span,
                       "this %s moves between threads in %d rounds: it takes %d bytes, and "
                       "shared memory has %d free; use smaller tiles",
                       ir_type_text(plan->memory, &window->maker->results[0]->type), copy->rounds,
                       window->buffer->bytes, widest);
    }
    window->buffer = copy;
    window->offset = found.start;
    window->bytes = copy->bytes;
}

void gpu_fit_exchanges(gpu_plan *plan, tenancy *state, int limit)
{
    tenant *end = state->tenants + state->count;
    for (tenant *each = state->tenants; each < end; each++) {
        if (each->kind == TENANT_EXCHANGE) {
            place_whole(state, each, limit);
        }
    }
    for (tenant *each = state->tenants; each < end; each++) {
        if (each->kind == TENANT_WINDOW && each->offset >= 0) {
            open_window(plan, state, each, limit);
        }
    }
    for (tenant *each = state->tenants; each < end; each++) {
        if (each->kind == TENANT_EXCHANGE && each->offset < 0) {
            gpu_remove_buffer(each->maker);
        }
    }
}
