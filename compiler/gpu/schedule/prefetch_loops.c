// A loop's tiles that can wait neither in a ring nor in registers are asked of the L2 cache some
// iterations ahead. In a nest that goes on into the next turn of the outer loop,
// which neither a ring nor registers reach.
#include "compiler/gpu/schedule/prefetch.h"

// What a block should have on its way.
#define BYTES_AHEAD 16384
#define MOST_ITERATIONS 8
// For all the blocks of a multiprocessor. With more, the cache drops tiles before they are used.
#define MOST_CACHED_BYTES (256 << 10)

static bool counts_up_modestly(const ir_inst *loop, const value_range *ranges)
{
    bool is_modest = loop && loop->op == IR_FOR && ranges[loop->operands[2]->id].min > 0;
    for (int i = 0; i < 3 && is_modest; i++) {
        is_modest = range_is_modest(ranges[loop->operands[i]->id]);
    }
    return is_modest;
}

// Whether the loop stands in another's body, and is the same in each of its turns.
static bool is_inner(const ir_inst *loop, const value_range *ranges)
{
    scalar_bits step = 0;
    return counts_up_modestly(loop->parent->owner, ranges) &&
           ir_defining_region(loop->operands[0]) != loop->parent &&
           ir_defining_region(loop->operands[1]) != loop->parent &&
           ir_is_constant(loop->operands[2], &step);
}

static ir_value *counter_of(const ir_inst *loop)
{
    return loop->regions[0]->params[0];
}

static void look_ahead(prefetcher *state, const ir_inst *loop, ir_value *distance)
{
    ir_value *next = ir_build_binary(&state->builder, IR_ADD, counter_of(loop), distance);
    state->later[counter_of(loop)->id] = next;
    state->exists = ir_build_binary(&state->builder, IR_LT, next, loop->operands[1]);
}

// It looks no further than one whole turn.
static void look_across(prefetcher *state, const ir_inst *loop, ir_value *distance)
{
    ir_builder *at = &state->builder;
    const ir_inst *outer = loop->parent->owner;
    ir_value *length = ir_build_binary(at, IR_SUB, loop->operands[1], loop->operands[0]);
    ir_value *trips = ir_build_binary(at, IR_CDIV, length, loop->operands[2]);
    ir_value *turn = ir_build_binary(at, IR_MUL, trips, loop->operands[2]);
    look_ahead(state, loop, ir_build_binary(at, IR_MIN, distance, turn));

    ir_value *stays = state->exists;
    ir_value **next = &state->later[counter_of(loop)->id];
    *next = ir_build_select(at, stays, *next, ir_build_binary(at, IR_SUB, *next, turn));
    look_ahead(state, outer, ir_build_select(at, stays, ir_build_int(at, 0), outer->operands[2]));
}

void gpu_prefetch_iterations(gpu_plan *plan, ir_inst *const *loads, int count, int lead,
                             const value_range *ranges)
{
    const ir_inst *loop = count ? loads[0]->parent->owner : NULL;
    if (!counts_up_modestly(loop, ranges) || plan->options->for_size) {
        return;
    }
    int64_t bytes = 0;
    for (int i = 0; i < count; i++) {
        const ir_type *tile = ir_access_type(loads[i]);
        bytes += ir_tile_bytes(tile);
    }
    int64_t ahead = (BYTES_AHEAD + bytes - 1) / bytes;
    ahead = ahead < MOST_ITERATIONS ? ahead : MOST_ITERATIONS;
    int64_t cached = (int64_t)MOST_CACHED_BYTES * plan->entry.cluster / gpu_resident_blocks(plan);
    if (cached < bytes) {
        return;
    }
    ahead = lead + (ahead < cached / bytes ? ahead : cached / bytes);
    for (int i = 0; i < count; i++) {
        for (int across = is_inner(loop, ranges); across >= 0; across--) {
            prefetcher state = prefetcher_new(plan, gpu_builder_after(plan->kernel, loads[i]),
                                              across ? loop->parent : loop->regions[0]);
            ir_value *distance = ir_build_binary(&state.builder, IR_MUL, loop->operands[2],
                                                 ir_build_int(&state.builder, ahead));
            (across ? look_across : look_ahead)(&state, loop, distance);
            if (prefetch_is_possible(&state, loads[i])) {
                prefetch_build(&state, loads[i]);
                break;
            }
        }
    }
}
