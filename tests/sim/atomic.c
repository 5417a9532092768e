// Atomics and fences. Memory is sequentially consistent here, so ordering matters only to the race
// checks: a release publishes a warp's clock to its cluster, and an acquire takes it up.
#include <math.h>

#include "tests/sim/machine.h"

void order_after_write(warp *w, const form *f)
{
    if (w->has_fenced || has(f, MOD_RELEASE) || has(f, MOD_ACQ_REL)) {
        warp_release(w, &w->cluster->published);
    }
}

void order_after_read(warp *w, const form *f)
{
    w->has_read_strongly = true;
    if (has(f, MOD_ACQUIRE) || has(f, MOD_ACQ_REL)) {
        clock_join(&w->own.clock, &w->cluster->published);
    }
}

// A strong read may be part of a spin, so others get a turn.
void note_poll(warp *w, uint64_t address)
{
    w->cluster->idle_polls += address == w->last_poll;
    w->last_poll = address;
    warp_pause(w, PATH_YIELDED);
}

void note_strong_write(warp *w)
{
    for (int i = 0; i < w->launch->clusters.count; i++) {
        w->launch->clusters.at[i]->idle_polls = 0;
    }
    cluster_signal(w->cluster);
}

static uint64_t combine_floats(const form *f, ptx_type type, uint64_t old, uint64_t value,
                               bool flushes)
{
    flushes &= type == F32;
    double a = float_value(type, flushes ? float_flush(type, old) : old);
    double b = float_value(type, flushes ? float_flush(type, value) : value);
    double result = has(f, MOD_ADD) ? a + b : float_extreme(a, b, has(f, MOD_MAX), false);
    uint64_t bits = float_bits(type, result, ROUND_NEAREST, false);
    return flushes ? float_flush(type, bits) : bits;
}

static uint64_t combine_integers(const form *f, ptx_type type, uint64_t old, uint64_t value)
{
    uint64_t a = integer_value(type, old);
    uint64_t b = integer_value(type, value);
    if (has(f, MOD_MIN) || has(f, MOD_MAX)) {
        bool is_less = types[type].is_signed ? (int64_t)a < (int64_t)b : a < b;
        return is_less == has(f, MOD_MIN) ? a : b;
    }
    if (has(f, MOD_INC)) {
        return a >= b ? 0 : a + 1;
    }
    if (has(f, MOD_DEC)) {
        return a == 0 || a > b ? b : a - 1;
    }
    if (has(f, MOD_AND) || has(f, MOD_OR)) {
        return has(f, MOD_AND) ? a & b : a | b;
    }
    if (has(f, MOD_XOR)) {
        return a ^ b;
    }
    return has(f, MOD_ADD) ? a + b : b;
}

uint64_t atomic_combine(const form *f, ptx_type type, uint64_t old, uint64_t value, bool flushes)
{
    ptx_type element = types[type].element;
    if (!type_is_float(type)) {
        return combine_integers(f, type, old, value);
    }
    uint64_t low = combine_floats(f, element, old, value, flushes);
    return element == type ? low
                           : low | combine_floats(f, element, old >> 16, value >> 16, false) << 16;
}

// Updates one element, and gives what it held.
static uint64_t update(warp *w, const instruction *in, int lane, int index, const place *at)
{
    const form *f = in->form;
    ptx_type type = f->type[0];
    int first = in->operands[0].is_written ? 2 : 1;
    uint8_t *bytes = at->bytes + (size_t)index * type_bytes(type);
    uint64_t old = 0;
    memcpy(&old, bytes, type_bytes(type));
    uint64_t value = item(w, &in->operands[first], index)[lane];
    if (has(f, MOD_CAS)) {
        value = old == integer_value(type, value) ? source(w, in, first + 1)[lane] : old;
    } else {
        value = atomic_combine(f, type, old, value, at->space == SPACE_GLOBAL);
    }
    if (memcmp(bytes, &value, type_bytes(type)) != 0) {
        memcpy(bytes, &value, type_bytes(type));
        note_strong_write(w);
    }
    return old;
}

static void run_atomic(warp *w, const instruction *in)
{
    const form *f = in->form;
    bool has_result = in->operands[0].is_written;
    uint32_t size = type_bytes(f->type[0]) * (uint32_t)f->vector;
    uint64_t first_address = address_of(w, in, has_result, first_lane(w->active));
    for (uint32_t rest = w->active; rest; rest &= rest - 1) {
        int lane = first_lane(rest);
        place at = place_at(w, lane, f->space, address_of(w, in, has_result, lane), size, size);
        if (at.space != SPACE_GLOBAL && (at.space != SPACE_SHARED || f->vector > 1)) {
            fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "this atomic cannot reach that state space");
        }
        touch how = touch_by(w, lane, TOUCH_STRONG);
        if (at.space == SPACE_SHARED && !has(f, MOD_EXCH)) {
            race_read(w, &at, size, &how);
        }
        race_write(w, &at, size, &how, NULL);
        for (int i = 0; i < f->vector; i++) {
            uint64_t old = update(w, in, lane, i, &at);
            if (has_result) {
                destination(w, &in->operands[0], i)[lane] = old;
            }
        }
    }
    if (has_result) {
        order_after_read(w, f);
    }
    if (has_result && !has(f, MOD_MIN) && !has(f, MOD_MAX)) {
        note_poll(w, first_address);
    }
    order_after_write(w, f);
}

static void run_fence(warp *w, const instruction *in)
{
    (void)in;
    w->has_fenced = true;
    if (w->has_read_strongly) {
        clock_join(&w->own.clock, &w->cluster->published);
    }
}

static void run_proxy_fence(warp *w, const instruction *in)
{
    vector_clock *clock = &w->own.clock;
    state_space space = in->form->space;
    // The fence covers this warp's accesses without synchronising its lanes.
    uint32_t synchronised = clock_time(clock, w->agent, VIEW_ORDINARY);
    clock_advance(clock, w->agent, w->time++);
    if (space != SPACE_GLOBAL) {
        clock_fence(clock, VIEW_FENCED_SHARED);
    }
    if (space == SPACE_GLOBAL || space == SPACE_GENERIC) {
        clock_fence(clock, VIEW_FENCED_GLOBAL);
    }
    clock->times[w->agent][VIEW_ORDINARY] = synchronised;
}

#define ATOMIC_MODIFIERS " global" SHARED_SPACES ORDERINGS "L2::cache_hint"
#define SUMMABLE (ONLY(U32) | ONLY(S32) | ONLY(U64) | FLOAT_TYPES)

const opcode atomic_opcodes[] = {
    {"atom", "das?s", WORD_BITS, "and or xor exch" ATOMIC_MODIFIERS, .run = run_atomic},
    {"atom", "dass", BIT_TYPES, "cas" ATOMIC_MODIFIERS, .run = run_atomic},
    {"atom", "das?s", SUMMABLE, "add inc dec v2 v4" ATOMIC_MODIFIERS, .run = run_atomic},
    {"atom", "das?s", WORD_TYPES, "min max" ATOMIC_MODIFIERS, .run = run_atomic},
    {"atom", "das?s", HALF_TYPES, "add min max noftz v2 v4 v8" ATOMIC_MODIFIERS, .run = run_atomic},
    {"red", "as?s", WORD_BITS, "and or xor" ATOMIC_MODIFIERS, .run = run_atomic},
    {"red", "as?s", SUMMABLE, "add inc dec v2 v4" ATOMIC_MODIFIERS, .run = run_atomic},
    {"red", "as?s", WORD_TYPES, "min max" ATOMIC_MODIFIERS, .run = run_atomic},
    {"red", "as?s", HALF_TYPES, "add min max noftz v2 v4 v8" ATOMIC_MODIFIERS, .run = run_atomic},
    {"fence.proxy.async", "", NO_TYPE, "global shared::cta shared::cluster",
     .run = run_proxy_fence},
    {"fence.mbarrier_init.release.cluster", "", NO_TYPE, "", .run = run_fence},
    {"fence.acquire.sync_restrict::shared::cluster.cluster", "", NO_TYPE, "", .run = run_fence},
    {"fence.release.sync_restrict::shared::cta.cluster", "", NO_TYPE, "", .run = run_fence},
    {"fence", "", NO_TYPE, "sc acq_rel acquire release cta cluster gpu sys", .run = run_fence},
    {"membar", "", NO_TYPE, "cta gl sys", .run = run_fence},
    {0},
};
