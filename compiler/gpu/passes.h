// The passes that turn tile IR into GPU tile IR, in the order of passes.c, and what they share.
#ifndef COMPILER_GPU_PASSES_H
#define COMPILER_GPU_PASSES_H

#include "compiler/analysis/live.h"
#include "compiler/gpu/plan.h"
#include "compiler/gpu/resources.h"

// Runs them all. False after setting the refusal, or after reporting a fault that it verifies.
bool gpu_run_passes(gpu_plan *plan);
bool gpu_run_pass(gpu_plan *plan, int index);
// Reports an internal error if the plan breaks a promise of the first `done` passes.
bool gpu_verify(const gpu_plan *plan, int done);

// verify.c
typedef const char *gpu_rule(const gpu_plan *plan, const ir_inst *inst);
gpu_rule gpu_rule_operations, gpu_rule_dot_notes, gpu_rule_access_notes, gpu_rule_places,
    gpu_rule_waits, gpu_rule_offsets, gpu_rule_blocks;

void gpu_relax_atomics(gpu_plan *plan);
void gpu_hoist_loads(gpu_plan *plan);
void gpu_swap_operands(gpu_plan *plan);
void gpu_shorten_steps(gpu_plan *plan);
void gpu_prepare_dots(gpu_plan *plan);
void gpu_settle_choices(gpu_plan *plan);
// A pass that gives false has set the plan's `refusal`.
bool gpu_choose_warps(gpu_plan *plan);
void gpu_split_picks(gpu_plan *plan);
bool gpu_check_expanded_size(gpu_plan *plan);
// Whether that would refuse the kernel on this many threads.
bool gpu_is_too_long(const ir_kernel *kernel, int threads);
void gpu_split_sums(gpu_plan *plan);
void gpu_realign_loads(gpu_plan *plan);
void gpu_guard_masks(gpu_plan *plan);
void gpu_plan_dots(gpu_plan *plan);
void gpu_plan_accesses(gpu_plan *plan);
void gpu_follow_rows(gpu_plan *plan);
void gpu_prefetch_blocks(gpu_plan *plan);
void gpu_prefetch_blocked(gpu_plan *plan);
void gpu_pipeline(gpu_plan *plan);
void gpu_load_scales_ahead(gpu_plan *plan);
// A table by value id of the loads which that pass would take from a region.
const bool *gpu_find_scales(const gpu_plan *plan, const ir_region *body);
void gpu_assign_layouts(gpu_plan *plan);
void gpu_defer_reductions(gpu_plan *plan);
void gpu_start_loads_early(gpu_plan *plan);
void gpu_group_loads(gpu_plan *plan);
void gpu_make_indices_late(gpu_plan *plan);
void gpu_scale_strips(gpu_plan *plan);
void gpu_join_siblings(gpu_plan *plan);
bool gpu_evict_buffers(gpu_plan *plan);
void gpu_delay_dots(gpu_plan *plan);
void gpu_place_waits(gpu_plan *plan);
void gpu_repeat_clusters(gpu_plan *plan);
bool gpu_allocate(gpu_plan *plan);
// With stages to spare, a loop starts its first dot before its fills and asserts, which then hide.
void gpu_sink_fills(gpu_plan *plan);
void gpu_place_barriers(gpu_plan *plan);
// Keeps ptxas from spending registers that would cost a multiprocessor one of its blocks.
void gpu_cap_registers(gpu_plan *plan);
void gpu_pack_blocks(gpu_plan *plan);
void gpu_multicast_fills(gpu_plan *plan);
void gpu_admit_later(gpu_plan *plan);
void gpu_walk_grid(gpu_plan *plan);
void gpu_await_earlier(gpu_plan *plan);

// plan.c
void gpu_report_refusal(compilation *context, const gpu_refusal *refusal);

// shortfalls.c. Tells `--stats` of a choice that fell short. The words say what was lost, then why
// or what the author could change: "the loop is not pipelined: it writes the array that it loads".
// The same words for the same line are kept once.
void gpu_fall_short(gpu_plan *plan, source_span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// "line 12", with the file's name if that is not the kernel's.
const char *gpu_line_text(const gpu_plan *plan, const ir_inst *inst);
// Records what a finished plan shows: slow accesses and dots, short rings, and unmet hints.
void gpu_find_shortfalls(gpu_plan *plan);
// The bytes that a thread moves at once in an access that is not by TMA.
int gpu_access_bytes(const ir_inst *inst);

// dots.c
// The instruction that a dot will get. These may be asked before dots have notes.
gpu_dot_kind gpu_dot_kind_for(const gpu_plan *plan, tile_dtype operand, const ir_type *result);
gpu_dot_kind gpu_dot_kind_of(const gpu_plan *plan, const ir_inst *dot);
bool gpu_is_wgmma(const ir_inst *inst);
// Gives the dot a note of its own, since copies of an instruction share theirs.
gpu_dot *gpu_dot_to_change(arena *memory, ir_inst *dot);
// The axis that is summed, of the left operand (0) or the right one (1).
int gpu_dot_k_axis(const ir_inst *dot, int operand);
// Whether its instruction can read the operand from a buffer in this format.
bool gpu_dot_reads_format(const ir_inst *dot, int operand, const shared_format *format);

// least.c
// The smallest format from which the dot can read the operand.
shared_format gpu_least_format(const ir_inst *dot, int operand);
// The layout in which it can take its left operand from registers, or NULL if there is none.
const layout *gpu_left_fragments(arena *memory, const ir_inst *dot);
// What an operand is, behind any view or transposes.
const ir_value *gpu_operand_source(const ir_inst *dot, int side, bool *flipped);
// The shared memory outside rings that an instruction cannot do without, if `ringed` had rings.
struct gpu_fetch;
int gpu_least_bytes(const gpu_plan *plan, const ir_inst *inst, struct gpu_fetch *const *ringed,
                    int count);

// access.c. A set of arrays has one bit for each group of parameters that may overlap.
typedef uint64_t array_set;
array_set gpu_arrays_read(const gpu_plan *plan, const ir_inst *inst);
array_set gpu_arrays_written(const gpu_plan *plan, const ir_inst *inst);
array_set gpu_arrays_written_in(const gpu_plan *plan, const ir_region *region);
// The layout in which an access is fastest.
const layout *gpu_access_layout(const gpu_plan *plan, const ir_inst *inst);
// Whether it is nearly as fast in this one.
bool gpu_access_tolerates(const gpu_plan *plan, const ir_inst *inst, const layout *in);

// owners.c
array_set gpu_find_owned_arrays(const gpu_plan *plan);

// tma.c
// Why TMA cannot move this access's tile, or NULL if it can.
const char *gpu_tma_obstacle(const gpu_plan *plan, const ir_inst *inst);
void gpu_use_tma(gpu_plan *plan, ir_inst *inst, int rows, int swizzle);
// Makes a TMA fill's boxes fall into two halves of one shape, if that is possible.
bool gpu_halve_boxes(gpu_plan *plan, ir_inst *fill);
// TMA can round f32 to tf32, so that such an operand need not pass through registers.
void gpu_fold_roundings(gpu_plan *plan);
// Makes a store or an atomic sum of a tile in this layout go through TMA, if that is possible.
bool gpu_try_tma_store(gpu_plan *plan, ir_inst *store, const layout *in);

// fetch.c: a load that could go straight into shared memory.
typedef struct gpu_fetch {
    ir_inst *load;
    const ir_inst *first_dot; // that reads it as it is, or NULL
    shared_format format;
    bool is_narrow;             // a vector that cp.async brings a word at a time
    bool is_skewed;             // cp.async is to bring whole chunks of its ragged rows
    bool needs_zeros;           // beyond the tile, along a dot's K
    bool needs_rewriting;       // for a dot that cannot read this format
    struct gpu_fetch *unskewed; // what would serve in less room, if it is skewed
} gpu_fetch;

bool gpu_is_fetchable(const ir_inst *inst, int rank);
// A table by the id of each load's result, with NULL for the loads that should stay.
gpu_fetch **gpu_find_fetches(gpu_plan *plan);
// Of its buffer.
int gpu_fetch_bytes(const gpu_fetch *fetch);
// For a load that feeds no dot. NULL if cp.async would not move it well.
gpu_fetch *gpu_fetch_for_stream(const gpu_plan *plan, ir_inst *load);
// Gives the fetches that are in no ring buffers of their own, and lets dots read all directly.
void gpu_finish_fetches(gpu_plan *plan, gpu_fetch **fetches, int value_count);
// Whether a producer would need none of its other threads for it.
bool gpu_takes_only_tma(const gpu_plan *plan, const gpu_fetch *fetch);
gpu_ring *gpu_ring_new(gpu_plan *plan, bool in_loop);
ir_inst *gpu_build_ring_op(ir_builder *builder, ir_op op, gpu_ring *ring);
// Gives the fetch a place in each slot of the wait's ring, and returns the wait's result for it.
ir_value *gpu_join_ring(gpu_plan *plan, const gpu_fetch *fetch, ir_inst *wait);
// Does to a spare ring what that would do to a producer's. In doubt, the copies count as plain.
void gpu_sketch_ring(const gpu_plan *plan, const gpu_fetch *fetch, gpu_ring *ring);
// Turns a copy of the load into the fill of `buffer`, and the load itself into a read of it.
void gpu_become_fill(ir_inst *load, const ir_value *buffer);
void gpu_become_read(ir_inst *load, ir_value *buffer);
// Whether an instruction may be run again, elsewhere and in any layout, given its operands.
bool gpu_can_run_ahead(const ir_inst *inst);

// order.c
// A table by value id, which is 0 for a value that is the same in all blocks. It guides only speed.
// Its bits GRID_AXES are the axes of the block's number on which the value depends.
#define GRID_AXES 7U
const unsigned *gpu_find_grid_axes(const ir_kernel *kernel);
void gpu_choose_order(gpu_plan *plan);

// classes.c
// A table by value id of the "free" tiles. They are made only of scalars, `arange` and broadcasts,
// so each user makes its own copy, in the layout that it needs, and no data moves.
bool *gpu_find_free_tiles(const ir_kernel *kernel);
// A table by value id of the layouts that tiles should have.
const layout **gpu_choose_layouts(const gpu_plan *plan, const bool *is_free);
// The layout that an operand of a shape operation needs for the result's, or NULL if there is none.
const layout *gpu_operand_layout(arena *memory, const ir_inst *inst, int operand,
                                 const layout *result);
// The layout of the result of a shape operation or a reduction, for its operand's, or NULL.
const layout *gpu_result_layout(arena *memory, const ir_inst *inst, const layout *operand);

// rewrite.c
// A table by value id.
int *gpu_count_uses(const ir_kernel *kernel);
// The 32-bit registers that a value with a layout takes of each thread.
int gpu_words_in(const ir_value *value);
// Whether its first `count` operands are scalars.
bool gpu_has_scalar_operands(const ir_inst *inst, int count);
// The innermost, or NULL.
ir_inst *gpu_loop_around(const ir_inst *inst);
bool gpu_is_in_loop(const ir_inst *inst);
// As that, but a loop around another loop of dots does not count: like the loop over blocks, it
// takes one tile of the result after another.
bool gpu_is_in_inner_loop(const ir_inst *inst);
// Whether it is a `for` whose step is the number of blocks.
bool gpu_steps_by_grid(const ir_inst *inst);
// Whether a reshape only adds and drops axes of extent 1.
bool gpu_keeps_axes(const ir_inst *reshape);
// The matrix behind any transposes, and whether they come to one.
ir_value *gpu_behind_transposes(ir_value *matrix, bool *flipped);
ir_builder gpu_builder_after(ir_kernel *kernel, ir_inst *inst);
gpu_note *gpu_note_new(arena *memory, ir_inst *inst);
const gpu_place *gpu_in_registers(arena *memory, const layout *in);
const gpu_place *gpu_in_buffer(arena *memory, gpu_buffer *buffer, const shared_format *format);
const gpu_place *gpu_in_new_buffer(arena *memory, const shared_format *format);
gpu_buffer *gpu_buffer_of(const ir_value *value);
ir_value *gpu_build_placed(ir_builder *builder, ir_op op, ir_type type, ir_value *operand,
                           const gpu_place *place);
// Combines the elements along a set of axes with `op`, which leaves those of extent 1.
ir_value *gpu_build_reduce(ir_builder *builder, ir_op op, ir_value *tile, unsigned axes);
// A block's number, or another fact of the launch that has no operands, as a u32.
ir_value *gpu_build_query(ir_builder *builder, ir_op op, int axis);
// Of u32s. Gives the quotient, and leaves the remainder in `value`.
ir_value *gpu_build_divide(ir_builder *builder, ir_value **value, ir_value *divisor);
// Changes an instruction into another with the same results.
void gpu_become(ir_inst *inst, ir_op op, ir_value *first, ir_value *second);

#endif
