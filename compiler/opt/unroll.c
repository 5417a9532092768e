// Writes out a loop of a few iterations that only loads small tiles and combines them, as over the
// taps of a stencil. It is too short to pipeline, and as a loop it would wait for memory each time.
#include "compiler/ir/loop.h"
#include "compiler/opt/passes.h"

#define MOST_TRIPS 4
// Of one tile, and of all that the whole loop loads, which may then be in registers at once.
#define MOST_TILE_BYTES (8 << 10)
#define MOST_LOADED_BYTES (96 << 10)
#define MOST_INSTRUCTIONS 128

// The bytes of the tiles that an iteration loads, or 0 if it does more than light work on those.
static int64_t count_loaded_bytes(const ir_region *body)
{
    int64_t loaded = 0;
    int count = 0;
    for (const ir_inst *inst = body->first; inst != body->last; inst = inst->next) {
        if (inst->regions[0] || inst->op == IR_DOT || ir_has_flag(inst, OP_EFFECT | OP_MATH) ||
            ++count > MOST_INSTRUCTIONS) {
            return 0;
        }
        if (inst->op == IR_LOAD && inst->results[0]->type.rank) {
            const ir_type *tile = &inst->results[0]->type;
            int64_t bytes = ir_tile_bytes(tile);
            if (bytes > MOST_TILE_BYTES) {
                return 0;
            }
            loaded += bytes;
        }
    }
    return loaded;
}

// Moves `values` on by one iteration.
static void copy_iteration(ir_builder *at, const ir_inst *loop, int64_t counter, ir_value **values)
{
    const ir_region *body = loop->regions[0];
    ir_value **map = ARENA_NEW(&at->kernel->context->memory, ir_value *, at->kernel->value_count);
    map[body->params[0]->id] = ir_build_int(at, counter);
    for (int i = 0; i < loop->result_count; i++) {
        map[loop_param(loop, i)->id] = values[i];
    }
    for (const ir_inst *inst = body->first; inst != body->last; inst = inst->next) {
        ir_clone_with_limits(at, inst, map);
    }
    for (int i = 0; i < loop->result_count; i++) {
        ir_value *next = loop_next(loop, i);
        values[i] = map[next->id] ? map[next->id] : next;
    }
}

bool rule_unroll(rewriter *r, ir_inst *loop)
{
    int64_t start = 0;
    int64_t stop = 0;
    int64_t step = 0;
    if (loop->op != IR_FOR || !is_integer_constant(loop->operands[0], &start) ||
        !is_integer_constant(loop->operands[1], &stop) ||
        !is_integer_constant(loop->operands[2], &step) || step <= 0) {
        return false;
    }
    wide_int trips = ((wide_int)stop - start + step - 1) / step;
    int64_t bytes = count_loaded_bytes(loop->regions[0]);
    if (!bytes || trips > MOST_TRIPS || trips * bytes > MOST_LOADED_BYTES) {
        return false;
    }
    ir_builder after = {rewrite_kernel_of(r), loop->parent, loop->next, loop->span};
    ir_value **values = arena_copy(&after.kernel->context->memory, loop->operands + 3,
                                   (size_t)loop->result_count, sizeof *values);
    for (wide_int counter = start; counter < stop; counter += step) {
        copy_iteration(&after, loop, (int64_t)counter, values);
    }
    for (int i = 0; i < loop->result_count; i++) {
        rewrite_replace(r, loop->results[i], values[i]);
    }
    return true;
}
