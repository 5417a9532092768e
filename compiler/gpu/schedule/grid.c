// Wraps the kernel's body, and the producer's, in the walk over the grid that order.c chose.
//
// A launch starts a row of workers. A worker is what runs one block at a time: a thread block, a
// cluster of them, or one warp where blocks are packed. Blocks are numbered from 0 in the order in
// which they should run, and a persistent kernel becomes
//
//     number = worker_id
//     while number < blocks {
//         x, y, z = the place of that number in the grid
//         the body, with those for its block_ids
//         number += num_workers
//     }
//
// Any other has as many workers as blocks, and no loop. Afterwards there is no BLOCK_ID.
#include "compiler/gpu/passes.h"

// Bands grow no higher for a GPU with more.
#define MOST_MULTIPROCESSORS 256
// About as many small blocks as run at once.
#define ADMITTING_BLOCKS 2048
// Of the tiles of packed blocks that start so seldom that all may admit, which is faster for them.
#define FEWEST_LASTING_WORDS 8192

// The grid has fewer than 2^31 blocks, so all of this arithmetic is on u32s and none wraps.
static ir_value *constant(ir_builder *at, int value)
{
    return ir_build_constant(at, TILE_U32, (scalar_bits)value);
}

static ir_value *with_constant(ir_builder *at, ir_op op, ir_value *left, int right)
{
    return ir_build_binary(at, op, left, constant(at, right));
}

static ir_value *is_odd(ir_builder *at, ir_value *value)
{
    return with_constant(at, IR_NE, with_constant(at, IR_AND, value, 1), 0);
}

// Counts from the far end if `flag` is odd.
static ir_value *mirror_if(ir_builder *at, ir_value *flag, ir_value *index, ir_value *count)
{
    ir_value *is_mirrored = is_odd(at, flag);
    ir_value *mirrored = with_constant(at, IR_SUB, ir_build_binary(at, IR_SUB, count, index), 1);
    return ir_build_select(at, is_mirrored, mirrored, index);
}

// The power of two with which the blocks that run at once cover about as many bytes of each
// operand.
static ir_value *choose_band_rows(const gpu_plan *plan, ir_builder *at)
{
    ir_value *together = gpu_build_query(at, IR_NUM_MULTIPROCESSORS, 0);
    int rows = plan->has_twins ? TWINS : 1;
    ir_value *chosen = constant(at, rows);
    for (; 32 * rows * rows / plan->band_aspect < MOST_MULTIPROCESSORS; rows *= 2) {
        ir_value *enough = constant(at, 32 * rows * rows / plan->band_aspect);
        ir_value *needs_more = ir_build_binary(at, IR_LT, enough, together);
        chosen = ir_build_select(at, needs_more, constant(at, 2 * rows), chosen);
    }
    return chosen;
}

// A band is a few rows of the first axis, and all columns of the second. Each is walked in the
// direction opposite to the last, whose final columns are still in the cache.
static void place_in_band(ir_builder *at, ir_value *most_rows, ir_value *number,
                          ir_value *const *extents, ir_value **place)
{
    ir_value *band_rows = ir_build_binary(at, IR_MIN, extents[0], most_rows);
    ir_value *band =
        gpu_build_divide(at, &number, ir_build_binary(at, IR_MUL, band_rows, extents[1]));
    ir_value *first_row = ir_build_binary(at, IR_MUL, band, band_rows);
    ir_value *rows_left = ir_build_binary(at, IR_SUB, extents[0], first_row);
    ir_value *column =
        gpu_build_divide(at, &number, ir_build_binary(at, IR_MIN, band_rows, rows_left));
    place[1] = mirror_if(at, band, column, extents[1]);
    place[0] = ir_build_binary(at, IR_ADD, first_row, number);
}

static void place_in_order(const gpu_plan *plan, ir_builder *at, ir_value *number,
                           ir_value *const *grid, ir_value **block)
{
    const int *axes = plan->grid_axes;
    ir_value *extents[] = {grid[axes[0]], grid[axes[1]]};
    ir_value *place[3];
    place[2] = gpu_build_divide(at, &number, ir_build_binary(at, IR_MUL, extents[0], extents[1]));
    if (plan->order == ORDER_BANDS) {
        place_in_band(at, choose_band_rows(plan, at), number, extents, place);
    } else {
        place[1] = gpu_build_divide(at, &number, extents[0]);
        place[0] = number;
    }
    if (plan->order == ORDER_PAIRS) {
        // The last, the first, the last but one, the second, and so on.
        ir_value *half = with_constant(at, IR_SHR, number, 1);
        place[0] = mirror_if(at, with_constant(at, IR_ADD, number, 1), half, extents[0]);
    }
    for (int i = 0; i < 3; i++) {
        block[axes[i]] = place[i];
    }
}

// One division is enough, unless the grid has a third axis all the same.
static void place_in_plane(const gpu_plan *plan, ir_builder *at, ir_value *number,
                           ir_value *const *grid, ir_value **block)
{
    const int *axes = plan->grid_axes;
    ir_builder flat = branch_open(at, with_constant(at, IR_EQ, grid[2], 1));
    block[axes[1]] = gpu_build_divide(&flat, &block[axes[0]], grid[axes[0]]);
    ir_builder deep = branch_turn(&flat, block, 3);
    place_in_order(plan, &deep, number, grid, block);
    branch_close(&deep, block, 3);
}

// Whether the body asks for the block's number along the second axis, and not along the third.
static bool is_in_plane(const ir_region *body)
{
    unsigned axes = 0;
    IR_WALK (inst, body) {
        axes |= inst->op == IR_BLOCK_ID ? 1U << inst->index : 0;
    }
    return axes >> 1 == 1;
}

static void place_block(const gpu_plan *plan, ir_builder *at, ir_value *number, bool is_plane,
                        ir_value *const *grid, ir_value **block)
{
    if (plan->producer || plan->order != ORDER_PLAIN) {
        place_in_order(plan, at, number, grid, block);
        return;
    }
    // A short block would feel the divisions, and a grid of one axis needs none.
    int first = plan->grid_axes[0];
    block[0] = block[1] = block[2] = constant(at, 0);
    block[first] = number;
    ir_builder in_first_row = branch_open(at, ir_build_binary(at, IR_LT, number, grid[first]));
    ir_builder beyond = branch_turn(&in_first_row, block, 3);
    if (is_plane && plan->grid_axes[2] == 2) {
        place_in_plane(plan, &beyond, number, grid, block);
    } else {
        place_in_order(plan, &beyond, number, grid, block);
    }
    branch_close(&beyond, block, 3);
}

// Moves a body, but for its yield, and tells what asks for the block which one it is.
static void move_body(ir_builder *at, ir_region *body, ir_value *const *block, ir_value *turn)
{
    IR_WALK (inst, body) {
        if (inst->op == IR_BLOCK_ID) {
            ir_add_operand(at->kernel, inst, block[inst->index]);
            gpu_become(inst, IR_CAST, inst->operands[0], NULL);
        } else if (inst->op == IR_JOIN_CLUSTER) {
            ir_add_operand(at->kernel, inst, turn);
        }
        for (int axis = 0; axis < 3 && inst->op == IR_ASSERT; axis++) {
            ir_add_operand(at->kernel, inst, block[axis]);
        }
    }
    while (body->first != body->last) {
        ir_inst *inst = body->first;
        ir_remove(inst);
        ir_insert(at, inst);
    }
}

typedef struct {
    const gpu_plan *plan;
    ir_region *body; // of one block
    ir_value *grid[3], *blocks;
} walk;

// `turn` is how many blocks the worker has run before.
static void run_block(const walk *state, ir_builder *at, ir_value *number, ir_value *turn)
{
    ir_value *block[3];
    place_block(state->plan, at, number, is_in_plane(state->body), state->grid, block);
    move_body(at, state->body, block, turn);
}

static ir_builder open_if_exists(const walk *state, ir_builder *at, ir_value *number)
{
    return branch_open(at, ir_build_binary(at, IR_LT, number, state->blocks));
}

// In the order of pairs a worker takes two numbers in a row, a long block and a short one, unless
// there are workers enough for one block each.
static ir_value *step_in_pairs(ir_builder *at, ir_value *number, ir_value *workers,
                               ir_value *takes_pairs)
{
    ir_value *to_next_pair = with_constant(at, IR_SUB, with_constant(at, IR_MUL, workers, 2), 1);
    ir_value *step = ir_build_select(at, is_odd(at, number), to_next_pair, constant(at, 1));
    return ir_build_select(at, takes_pairs, step, workers);
}

// `takes_pairs` is NULL in any other order.
static ir_value *next_number(ir_builder *at, ir_value *number, ir_value *workers,
                             ir_value *takes_pairs)
{
    ir_value *step = takes_pairs ? step_in_pairs(at, number, workers, takes_pairs) : workers;
    return ir_build_binary(at, IR_ADD, number, step);
}

static void run_many_blocks(const walk *state, ir_builder *at, ir_value *first)
{
    ir_value *workers = gpu_build_query(at, IR_NUM_WORKERS, 0);
    ir_value *takes_pairs = NULL;
    if (state->plan->order == ORDER_PAIRS) {
        takes_pairs = ir_build_binary(at, IR_LT, workers, state->blocks);
        first = ir_build_select(at, takes_pairs, with_constant(at, IR_MUL, first, 2), first);
    }
    ir_value *carried[] = {first, constant(at, 0)};
    // With the test at the loop's end instead, ptxas takes the producer off uniform registers.
    ir_builder each = loop_open(at, NULL, carried, 2);
    ir_builder exists = open_if_exists(state, &each, carried[0]);
    run_block(state, &exists, carried[0], carried[1]);
    IR_FOR_EACH (inst, exists.region) {
        if (inst->op == IR_ADMIT_LATER) {
            ir_builder here = ir_builder_before(at->kernel, inst);
            ir_value *after = next_number(&here, carried[0], workers, takes_pairs);
            ir_add_operand(at->kernel, inst, ir_build_binary(&here, IR_LE, state->blocks, after));
        }
    }
    ir_value *next[] = {next_number(&exists, carried[0], workers, takes_pairs), NULL, NULL};
    next[1] = with_constant(&exists, IR_ADD, carried[1], 1);
    next[2] = ir_build_constant(&exists, TILE_BOOL, 1);
    ir_builder done = branch_turn(&exists, next, 3);
    ir_value *last[] = {carried[0], carried[1], ir_build_constant(&done, TILE_BOOL, 0)};
    branch_close(&done, last, 3);
    loop_close(&each, last, last[2]);
}

// Admitting the next launch costs the GPU as much as starting a block does, so only the last blocks
// do it. The others have mostly ended by then, which admits it too.
static void run_one_block(const walk *state, ir_builder *at, ir_value *number)
{
    run_block(state, at, number, constant(at, 0));
    int packed = state->plan->entry.packed;
    if (packed > 1 && packed * state->plan->peak_words >= FEWEST_LASTING_WORDS) {
        return;
    }
    IR_FOR_EACH (inst, at->region) {
        if (inst->op == IR_ADMIT_LATER) {
            ir_builder here = ir_builder_before(at->kernel, inst);
            ir_value *after = with_constant(&here, IR_ADD, number, ADMITTING_BLOCKS);
            ir_value *workers = gpu_build_query(&here, IR_NUM_WORKERS, 0);
            ir_add_operand(at->kernel, inst, ir_build_binary(&here, IR_LE, workers, after));
        }
    }
}

static void wrap(const gpu_plan *plan, ir_kernel *kernel)
{
    walk state = {.plan = plan, .body = kernel->body};
    kernel->body = ARENA_NEW(plan->memory, ir_region, 1);
    ir_builder at = {kernel, kernel->body, NULL, kernel->span};
    for (int axis = 0; axis < 3; axis++) {
        state.grid[axis] = gpu_build_query(&at, IR_NUM_BLOCKS, axis);
        state.blocks =
            axis ? ir_build_binary(&at, IR_MUL, state.blocks, state.grid[axis]) : state.grid[0];
    }
    ir_value *worker = gpu_build_query(&at, IR_WORKER_ID, 0);
    if (plan->entry.persistent_blocks) {
        run_many_blocks(&state, &at, worker);
    } else if (plan->entry.packed > 1) {
        // The last thread block may have more warps than there are blocks left.
        ir_builder exists = open_if_exists(&state, &at, worker);
        run_one_block(&state, &exists, worker);
        ir_builder idle = branch_turn(&exists, NULL, 0);
        branch_close(&idle, NULL, 0);
    } else {
        run_one_block(&state, &at, worker);
    }
    ir_build(&at, IR_YIELD, NULL, 0);
}

int gpu_launched_cluster(const gpu_plan *plan)
{
    return plan->has_twins ? TWINS : plan->members ? plan->members : plan->entry.cluster;
}

void gpu_walk_grid(gpu_plan *plan)
{
    wrap(plan, plan->kernel);
    if (plan->producer) {
        wrap(plan, plan->producer);
    }
}
