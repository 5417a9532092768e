// Chooses how many warps, and how many blocks of a cluster, share the kernel's tiles. Afterwards no
// tile gives a thread more than MOST_ELEMENTS, which bounds the time to compile it.
#include "compiler/gpu/passes.h"

#define MOST_WARPS 32
#define MOST_ELEMENTS 256
#define PACKED_WARPS 4
#define MOST_PACKED_BYTES 2048
// Of each thread. Blocks that hold no more are over so soon that twice as many are packed.
#define MOST_TINY_WORDS 20
// The elements of a row that is reduced. A longer one is faster in a cluster of two small blocks.
#define MOST_IN_ONE_BLOCK 24576
// In a loop that spreads what it loads: the elements of its largest tile for each that it loads,
// and for each thread.
#define FEWEST_PAIRS 8
#define PAIRS_EACH 32

typedef struct {
    const ir_value *largest; // of the tiles in registers
    const ir_inst *dot;      // with the largest result, a wgmma before any other
    bool has_wgmma;
    bool crosses_threads; // a reduction or scan, which fewer threads make cheaper
    bool crosses_in_loop;
    // The largest tiles lie outside loops, and their threads never meet, or only in reductions.
    bool is_elementwise, reduces_rows;
    int own_loads; // of such tiles, that no other block loads
    bool is_slow_to_address;
    bool gathers;
    bool needs_one_block;
    const ir_type *heaviest, *heaviest_in_loop; // of the tiles that are accessed
} demands;

static bool is_larger(const ir_value *a, const ir_value *b)
{
    return !b || ir_element_count(&a->type) > ir_element_count(&b->type);
}

// Of equals, the one with more elements.
static const ir_type *heavier(const ir_type *a, const ir_type *b)
{
    if (b && ir_tile_bytes(a) == ir_tile_bytes(b)) {
        return ir_element_count(a) > ir_element_count(b) ? a : b;
    }
    return !b || ir_tile_bytes(a) > ir_tile_bytes(b) ? a : b;
}

// Whether each thread spends long on the access, however little it moves: in every iteration on the
// indices of a gather, or on the edges of rows that are realigned.
static bool is_slow_to_address(const gpu_plan *plan, const ir_inst *inst)
{
    const ir_access *access = inst->access;
    const ir_type *tile = ir_access_type(inst);
    const array_facts *facts = &plan->options->facts.arrays[access->param];
    if (tile->rank > 1 && gpu_is_in_loop(inst) && !gpu_has_scalar_operands(inst, access->rank)) {
        return true;
    }
    int along = facts->has_unit_axis ? access->tile_axis[facts->unit_axis] : -1;
    return along >= 0 && !facts->aligned && dtype_bytes(tile->element) < 4 &&
           tile->shape[along] >= SHORTEST_RAGGED_TILE &&
           tile->shape[along] < ir_element_count(tile);
}

// Whether no element need pass from one thread to another.
static bool stays_in_threads(const ir_inst *inst)
{
    return ir_has_flag(inst, OP_ELEMENTWISE | OP_ACCESS) || inst->op == IR_ARANGE ||
           inst->op == IR_BROADCAST || inst->op == IR_IF || inst->op == IR_YIELD ||
           (inst->op == IR_RESHAPE && gpu_keeps_axes(inst));
}

static void find_rows(const gpu_plan *plan, demands *found)
{
    const unsigned *grid_axes = gpu_find_grid_axes(plan->kernel);
    unsigned all_axes = 0;
    IR_WALK (inst, plan->kernel->body) {
        all_axes |= inst->op == IR_BLOCK_ID ? 1U << inst->index : 0;
    }
    bool is_plain = true;
    IR_WALK (inst, plan->kernel->body) {
        bool makes = inst->result_count && !is_larger(found->largest, inst->results[0]);
        bool takes = inst->operand_count && !is_larger(found->largest, inst->operands[0]);
        if (makes || takes) {
            is_plain &= !gpu_is_in_loop(inst) && (inst->op == IR_REDUCE || stays_in_threads(inst));
            found->reduces_rows |= inst->op == IR_REDUCE;
            found->own_loads +=
                inst->op == IR_LOAD && !(all_axes & ~grid_axes[inst->results[0]->id]);
        }
    }
    found->is_elementwise = is_plain && !found->reduces_rows;
    found->reduces_rows &= is_plain;
}

static demands find_demands(const gpu_plan *plan)
{
    demands found = {0};
    IR_WALK (inst, plan->kernel->body) {
        for (int i = 0; i < inst->result_count; i++) {
            if (is_larger(inst->results[i], found.largest)) {
                found.largest = inst->results[i];
            }
        }
        if (inst->op == IR_DOT) {
            bool wgmma = gpu_dot_kind_of(plan, inst) == DOT_WGMMA;
            if (!found.dot || wgmma > found.has_wgmma ||
                (wgmma == found.has_wgmma && is_larger(inst->results[0], found.dot->results[0]))) {
                found.dot = inst;
                found.has_wgmma = wgmma;
            }
        }
        if (ir_has_flag(inst, OP_ACCESS) && ir_access_type(inst)->rank) {
            found.heaviest = heavier(ir_access_type(inst), found.heaviest);
            found.gathers |=
                inst->op == IR_LOAD && !gpu_has_scalar_operands(inst, inst->access->rank);
            found.is_slow_to_address |= is_slow_to_address(plan, inst);
            if (gpu_is_in_loop(inst)) {
                found.heaviest_in_loop = heavier(ir_access_type(inst), found.heaviest_in_loop);
            }
        }
        if (inst->op == IR_REDUCE || inst->op == IR_SCAN) {
            found.crosses_threads = true;
            found.crosses_in_loop |= gpu_is_in_loop(inst);
        }
        found.needs_one_block |= inst->op == IR_DOT || inst->op == IR_BLOCK_CALL;
    }
    if (!found.dot && found.largest && found.largest->type.rank) {
        find_rows(plan, &found);
    }
    return found;
}

// Rounded down to a power of two.
static int clamp_warps(int64_t warps, int fewest, int most)
{
    if (warps <= fewest) {
        return fewest;
    }
    return warps >= most ? most : 1 << (log2_ceil(warps + 1) - 1);
}

static int warps_for_dot(const gpu_plan *plan, const demands *found)
{
    const ir_type *type = &found->dot->results[0]->type;
    bool is_heavy = !gpu_tiles_fit(plan, WARPGROUP_WARPS, WORDS_ONE_BLOCK);
    if (found->has_wgmma) {
        // A warpgroup takes 64 rows at a time.
        int row_tiles = round_up(type->shape[0], 64) / 64;
        if (row_tiles == 3 || row_tiles == 6) {
            return 3 * WARPGROUP_WARPS;
        }
        // Two small blocks overlap each other's ends, which one of two warpgroups cannot.
        if (row_tiles == 2 && type->shape[1] <= 64 &&
            gpu_tiles_fit(plan, WARPGROUP_WARPS, WORDS_TWO_BLOCKS)) {
            return WARPGROUP_WARPS;
        }
        return row_tiles > 1 || is_heavy ? 2 * WARPGROUP_WARPS : WARPGROUP_WARPS;
    }
    // Without tensor cores, more warps hide the wait for shared memory.
    bool is_fma = gpu_dot_kind_of(plan, found->dot) == DOT_FMA;
    if (!gpu_tiles_fit(plan, WARPGROUP_WARPS, is_fma ? WORDS_FMA : WORDS_TWO_BLOCKS)) {
        return 2 * WARPGROUP_WARPS;
    }
    return clamp_warps(ir_element_count(&found->largest->type) / 256, 1, WARPGROUP_WARPS);
}

// With no dot: enough that each thread has just a few 16-byte vectors of the largest tile.
// A loop in which the threads meet sets the pace, and not what is stored once at its end.
static int warps_for_streaming(const gpu_plan *plan, const demands *found, int64_t elements)
{
    int vectors = found->crosses_threads || found->is_slow_to_address ? 4 : 2;
    const ir_type *paced = found->crosses_in_loop && found->heaviest_in_loop
                               ? found->heaviest_in_loop
                               : found->heaviest;
    // Such a loop over all pairs of what it loads is bound by arithmetic, and each thread's share
    // of that is cheaper if it is large.
    if (found->crosses_in_loop && found->heaviest_in_loop &&
        elements >= FEWEST_PAIRS * ir_element_count(paced)) {
        return clamp_warps(elements / WARP_SIZE / PAIRS_EACH, 1, 8);
    }
    int bytes = paced ? dtype_bytes(paced->element) : 1;
    int each = vectors * 16 / (bytes < 2 ? 2 : bytes);
    int warps = clamp_warps(elements / WARP_SIZE / each, 1, 8);
    // Two warps with so little to move end sooner than the GPU starts the next, and one is packed.
    if (warps == 2 && !found->crosses_threads && !found->heaviest_in_loop && !found->gathers &&
        elements * bytes <= MOST_PACKED_BYTES) {
        warps = 1;
    }
    // More warps for a lone row would leave fewer rows on their way from memory.
    bool is_lone_row = found->reduces_rows && found->own_loads == 1;
    while (warps < 8 &&
           !(is_lone_row ? gpu_is_light(plan, warps)
                         : gpu_tiles_fit(plan, warps, WORDS_MANY_BLOCKS)) &&
           elements > WARP_SIZE * (int64_t)warps) {
        warps *= 2;
    }
    return warps;
}

static int warps_from_hint(int hint, const demands *found)
{
    if (found->has_wgmma && hint == 3 * WARPGROUP_WARPS) {
        return hint;
    }
    // Larger blocks leave too few registers for one wgmma.
    return clamp_warps(hint, 1, found->has_wgmma ? 8 : MOST_WARPS);
}

static const char *hint_obstacle(int hint, int warps, const demands *found)
{
    if (warps > hint) {
        return "with fewer, each thread would hold too much of the tiles";
    }
    return found->has_wgmma ? "wgmma takes 4, 8 or 12" : "a block has 1, 2, 4, 8, 16 or 32";
}

static void refuse(gpu_plan *plan, const ir_value *tile, int64_t most)
{
    const gpu_target *target = plan->options->target;
    plan->refusal = (gpu_refusal){
        tile->inst->span,
        arena_printf(plan->memory,
                     "a tile of %s has %lld elements, and this kernel can hold at most %lld on %s",
                     ir_type_text(plan->memory, &tile->type),
                     (long long)ir_element_count(&tile->type), (long long)most, target->name),
        .help = "use a smaller tile, and loop over the tiles or launch more blocks"};
    if (gpu_largest_cluster(target) < target->largest_cluster) {
        plan->refusal.note =
            arena_printf(plan->memory, "this CUDA context has room for a cluster of %d",
                         gpu_largest_cluster(target));
    }
}

// Whether this many warps are too few for the largest tile, which has `elements`.
static bool is_crowded(const gpu_plan *plan, int64_t elements, int warps)
{
    int each = gpu_is_light(plan, warps) ? WORDS_MANY_BLOCKS : 32;
    return elements > (int64_t)each * WARP_SIZE * warps;
}

static bool is_one_row(const ir_type *tile)
{
    int long_axes = 0;
    for (int axis = 0; axis < tile->rank; axis++) {
        long_axes += tile->shape[axis] > 1;
    }
    return long_axes == 1;
}

// Spreads tiles that would leave room for few blocks on a multiprocessor, or would spill.
static void spread_tiles(const gpu_plan *plan, const demands *found, int64_t elements,
                         int most_cluster, int *warps, int *cluster)
{
    bool has_hint = plan->choices.warps > 0;
    // A block that has a multiprocessor to itself leaves memory idle while it reduces or stores.
    bool is_alone = found->reduces_rows ? elements > MOST_IN_ONE_BLOCK
                                        : found->is_elementwise && !gpu_two_hold_loads(plan);
    // A matrix stays, since a cluster cannot stage an access that runs across its layout.
    bool prefers_cluster =
        is_alone && is_one_row(&found->largest->type) && most_cluster > 1 && *warps >= 8;
    if (!has_hint && !prefers_cluster && is_crowded(plan, elements, *warps) &&
        !is_crowded(plan, elements, 2 * *warps)) {
        *warps *= 2;
    }
    while (*warps >= 8 && *cluster < most_cluster &&
           is_crowded(plan, elements, *warps * *cluster)) {
        *cluster *= 2;
    }
    while (!has_hint && *warps < MOST_WARPS && is_crowded(plan, elements, *warps * *cluster)) {
        *warps *= 2;
    }
}

bool gpu_choose_warps(gpu_plan *plan)
{
    demands found = find_demands(plan);
    int64_t elements = found.largest ? ir_element_count(&found.largest->type) : 1;
    gpu_estimate_words(plan);
    int hint = plan->choices.warps;
    int warps = hint > 0    ? warps_from_hint(hint, &found)
                : found.dot ? warps_for_dot(plan, &found)
                            : warps_for_streaming(plan, &found, elements);

    int most_cluster = found.needs_one_block ? 1 : gpu_largest_cluster(plan->options->target);
    int most_warps = found.has_wgmma ? 8 : MOST_WARPS;
    int cluster = 1;
    if (!found.dot) {
        spread_tiles(plan, &found, elements, most_cluster, &warps, &cluster);
    }
    // These two limits hold whatever the hint says.
    while (elements > (int64_t)MOST_ELEMENTS * WARP_SIZE * warps * cluster) {
        if (warps < most_warps) {
            warps *= 2;
        } else if (cluster < most_cluster) {
            cluster *= 2;
        } else if (hint > 0 && found.has_wgmma && warps == most_warps) {
            warps = 3 * WARPGROUP_WARPS;
        } else {
            refuse(plan, found.largest, (int64_t)MOST_ELEMENTS * WARP_SIZE * warps * cluster);
            return false;
        }
    }
    while (2 * warps <= most_warps &&
           (!gpu_tiles_fit(plan, warps * cluster, WORDS_SPILLING) ||
            (hint > 0 && gpu_is_too_long(plan->kernel, WARP_SIZE * warps * cluster)))) {
        warps *= 2;
    }
    if (hint > 0 && hint != warps) {
        gpu_fall_short(plan, plan->kernel->span,
                       "the hint warps=%d does not suit this kernel, which takes %d: %s", hint,
                       warps, hint_obstacle(hint, warps, &found));
    }
    plan->warps = warps;
    plan->entry.cluster = cluster;
    plan->entry.threads = warps * WARP_SIZE;
    plan->space = thread_space_of(warps * WARP_SIZE * cluster);
    return true;
}

// A GPU starts thread blocks only so fast, and holds only 32 of them on a multiprocessor. So
// where a block of the grid needs just one warp and no shared memory, a thread block runs several.
void gpu_pack_blocks(gpu_plan *plan)
{
    bool packs = plan->space.count == WARP_SIZE && plan->entry.shared_bytes == 0 &&
                 !plan->options->for_size && !ir_contains(plan->kernel->body, IR_BLOCK_CALL);
    // Loops may end at different times, and a thread block keeps its place until the last has.
    bool has_loop =
        ir_contains(plan->kernel->body, IR_FOR) || ir_contains(plan->kernel->body, IR_LOOP);
    plan->entry.packed = !packs     ? 1
                         : has_loop ? 2
                         : plan->held_words <= (int64_t)MOST_TINY_WORDS * WARP_SIZE
                             ? 2 * PACKED_WARPS
                             : PACKED_WARPS;
    plan->entry.threads *= plan->entry.packed;
}
