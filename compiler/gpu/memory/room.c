// Whether shared memory has room for what a pass would like to spend on speed.
//
// The answers come from the plan as it stands: its rings, its staging, and what its instructions
// need besides. They are a promise only of the least that each can do with (least.c). evict.c and
// rounds.c bring the buffers down to that, should layouts make them more than is foreseen here.
#include "compiler/gpu/memory/tenants.h"

// Loads that are about to get rings.
typedef struct {
    gpu_fetch *const *fetches;
    int count;
} proposal;

static int bytes_of(const ir_type *type)
{
    return (int)ir_element_count(type) * dtype_bytes(type->element);
}

static int greater(int a, int b)
{
    return a > b ? a : b;
}

static int room_of(const gpu_plan *plan)
{
    return gpu_target_own_shared(plan->options->target) -
           (plan->staging ? plan->staging->bytes : 0);
}

static const ir_value *operand_tile(const ir_inst *dot, int side)
{
    bool flipped = false;
    return gpu_operand_source(dot, side, &flipped);
}

// Of the buffer, outside any ring, that an operand of a dot has or will need.
static int operand_bytes(const ir_inst *dot, int side, proposal added)
{
    const ir_value *tile = operand_tile(dot, side);
    const gpu_buffer *buffer = gpu_buffer_of(tile);
    if (buffer) {
        return buffer->ring ? 0 : buffer->bytes;
    }
    for (int i = 0; i < added.count; i++) {
        if (added.fetches[i]->load == tile->inst && !added.fetches[i]->needs_rewriting) {
            return 0;
        }
    }
    // Tensor cores can take from registers a left operand that is computed beside them.
    bool is_computed = ir_defining_region(tile) == dot->parent && !ir_match(tile, IR_LOAD);
    return side == 0 && is_computed && dot->note->dot->kind != DOT_FMA ? 0 : bytes_of(&tile->type);
}

static bool is_among(const ir_value *tile, const ir_value *const *tiles, int count)
{
    while (count && tiles[count - 1] != tile) {
        count--;
    }
    return count;
}

typedef struct {
    int bytes;       // the most that dots and exchanges need at once
    int alternating; // of those, the largest right operand that a loop computes
} passing;

// An operand from outside a dot's region is kept while the region's other dots run.
static passing find_passing(const gpu_plan *plan, const ir_region *scope, proposal added)
{
    const ir_value **kept = NULL;
    int kept_count = 0;
    int kept_bytes = 0;
    int most_own = 0;
    passing most = {0};
    IR_FOR_EACH (inst, scope) {
        int own = inst->op == IR_TO_SHARED ? gpu_buffer_of(inst->results[0])->bytes : 0;
        for (int side = 0; side < 2 && inst->op == IR_DOT; side++) {
            const ir_value *tile = operand_tile(inst, side);
            if (ir_defining_region(tile) == scope) {
                own = operand_bytes(inst, side, added) + (tile == operand_tile(inst, 0) ? 0 : own);
            } else if (!is_among(tile, kept, kept_count)) {
                ARENA_PUSH(plan->memory, kept, kept_count, tile);
                kept_bytes += operand_bytes(inst, side, added);
            }
        }
        if (inst->op == IR_DOT && gpu_is_in_loop(inst) && !gpu_buffer_of(inst->operands[1])) {
            most.alternating = greater(most.alternating, bytes_of(&inst->operands[1]->type));
        }
        most_own = greater(most_own, own);
        for (int i = 0; i < 2 && ir_has_flag(inst, OP_CONTROL) && inst->regions[i]; i++) {
            passing inner = find_passing(plan, inst->regions[i], added);
            most = (passing){greater(most.bytes, inner.bytes),
                             greater(most.alternating, inner.alternating)};
        }
    }
    most.bytes = greater(most.bytes, kept_bytes + most_own);
    return most;
}

// The most that any one instruction within `scope` must have. A `take` could do with less, but
// would then repeat its work in every round.
static int least_bytes(const gpu_plan *plan, const ir_region *scope, proposal added)
{
    int most = LEAST_WINDOW;
    IR_WALK (inst, scope) {
        int table = inst->op == IR_TAKE ? bytes_of(&inst->operands[0]->type) : 0;
        most = greater(most, table <= room_of(plan) ? table : 0);
        most = greater(most, gpu_least_bytes(plan, inst, added.fetches, added.count));
    }
    return most;
}

static int other_bytes(const gpu_plan *plan, const ir_region *scope, proposal added)
{
    return greater(find_passing(plan, scope, added).bytes, least_bytes(plan, scope, added));
}

// A producer's rings last for the whole kernel, so they meet all its other buffers.
static int bytes_beside_rings(const gpu_plan *plan, const ir_region *region)
{
    return other_bytes(plan, plan->producer ? plan->kernel->body : region, (proposal){0});
}

// Of the rings that last while a region runs. `stages` is for a producer's in loops.
static int ring_bytes(const gpu_plan *plan, const ir_region *region, int stages)
{
    int bytes = 0;
    for (int i = 0; plan->producer && i < plan->ring_count; i++) {
        const gpu_ring *ring = plan->rings[i];
        bytes += (ring->in_loop ? stages : 1) * (ring->slot_bytes + 2 * MBARRIER_BYTES);
    }
    for (; !plan->producer && region->owner; region = region->owner->parent) {
        IR_FOR_EACH (inst, region) {
            if (inst->op == IR_RING_WAIT) {
                bytes += inst->note->ring->fewest_stages * inst->note->ring->slot_bytes;
            }
        }
    }
    return bytes;
}

// Loops that follow each other are taken to share their bytes.
static int proposed_bytes(const gpu_plan *plan, gpu_fetch *const *fetches, int count, int stages)
{
    int outside = 0;
    int largest_slot = 0;
    for (int i = 0; i < count;) {
        const ir_inst *loop = gpu_loop_around(fetches[i]->load);
        int slot = 0;
        int alignment = 1;
        for (; i < count && gpu_loop_around(fetches[i]->load) == loop; i++) {
            alignment = greater(alignment, 8 * fetches[i]->format.swizzle);
            slot = round_up(slot + gpu_fetch_bytes(fetches[i]), alignment);
        }
        outside += loop ? 0 : slot;
        largest_slot = greater(largest_slot, loop ? slot : 0);
    }
    return outside + (plan->choices.stages == 1 ? 1 : stages) * largest_slot;
}

bool gpu_has_room_for_rings(const gpu_plan *plan, gpu_fetch *const *fetches, int count, int stages)
{
    return proposed_bytes(plan, fetches, count, stages) +
               find_passing(plan, plan->kernel->body, (proposal){fetches, count}).bytes <=
           room_of(plan);
}

bool gpu_has_room_for_stages(const gpu_plan *plan, const ir_inst *loop, gpu_fetch *const *fetches,
                             int count)
{
    const ir_region *body = loop->regions[0];
    return proposed_bytes(plan, fetches, count, 2) + ring_bytes(plan, body, 1) +
               other_bytes(plan, body, (proposal){fetches, count}) <=
           room_of(plan);
}

bool gpu_has_room_for_roles(const gpu_plan *plan, gpu_fetch *const *fetches, int count, int bytes)
{
    return bytes + least_bytes(plan, plan->kernel->body, (proposal){fetches, count}) <=
           room_of(plan);
}

bool gpu_has_room_to_fill(const gpu_plan *plan, const gpu_fetch *fetch)
{
    return ring_bytes(plan, fetch->load->parent, 1) +
               round_up(gpu_fetch_bytes(fetch), SWIZZLE_ALIGNMENT) <=
           room_of(plan);
}

bool gpu_has_room_for(const gpu_plan *plan, const ir_region *region, int bytes)
{
    if (plan->waits_at_once ||
        ring_bytes(plan, region, 2) + bytes_beside_rings(plan, region) + bytes > room_of(plan)) {
        return false;
    }
    tenancy state = {plan, true, region, bytes, .stages = 2, .window = LEAST_WINDOW};
    tenancy_find(&state);
    tenancy_place(&state, gpu_target_own_shared(plan->options->target));
    return !state.excess;
}

// Of the tiles that an instruction reads in shared memory, or else makes there. NULL if it has
// none.
static const ir_value *largest_tile(const ir_inst *inst)
{
    const ir_value *largest = inst->op == IR_FILL ? inst->results[0] : NULL;
    for (int i = 0; i < (inst->op == IR_DOT ? 2 : inst->operand_count); i++) {
        const ir_value *tile = inst->op == IR_DOT ? operand_tile(inst, i) : inst->operands[i];
        if (tile->type.rank && (!largest || bytes_of(&tile->type) > bytes_of(&largest->type))) {
            largest = tile;
        }
    }
    return largest;
}

void gpu_refuse_for_room(gpu_plan *plan, const ir_inst *inst, int bytes)
{
    const ir_value *largest = largest_tile(inst);
    const gpu_target *target = plan->options->target;
    plan->refusal = (gpu_refusal){
        largest && largest->inst ? largest->inst->span : inst->span,
        arena_printf(plan->memory,
                     "the tiles need at least %d bytes of shared memory at once, and %s has %d",
                     bytes, target->name, gpu_target_own_shared(target)),
        .help = "use smaller tiles; the operands of a dot, and tiles that are printed or passed to "
                "a function, lie in shared memory",
        .lacks_shared = true};
    if (target->shared_remark && !plan->options->launch) {
        plan->refusal.help =
            arena_printf(plan->memory, "%s. %s", plan->refusal.help, target->shared_remark);
    }
    if (largest) {
        plan->refusal.note =
            arena_printf(plan->memory, "the largest is this %s, of %d bytes",
                         ir_type_text(plan->memory, &largest->type), bytes_of(&largest->type));
    }
}

bool gpu_check_least_room(gpu_plan *plan)
{
    const ir_inst *neediest = NULL;
    int most = gpu_target_own_shared(plan->options->target);
    IR_WALK (inst, plan->kernel->body) {
        int bytes = gpu_least_bytes(plan, inst, NULL, 0);
        neediest = bytes > most ? inst : neediest;
        most = greater(most, bytes);
    }
    if (neediest) {
        gpu_refuse_for_room(plan, neediest, most);
    }
    return !neediest;
}

bool gpu_can_copy_whole(const gpu_plan *plan, const ir_type *tile)
{
    // Every block of a cluster would get a copy, written by all the others.
    if (plan->entry.cluster > 1) {
        return ir_element_count(tile) <= plan->space.count;
    }
    return bytes_of(tile) <= room_of(plan);
}

// A second stage is worth more than any staging, and so is the third of a producer's lone ring.
static bool costs_a_stage(const gpu_plan *plan, const ir_region *region, int bytes, bool lasts)
{
    int rings = ring_bytes(plan, region, plan->choices.stages == 1 ? 1 : 2);
    if (plan->producer && plan->ring_count == 1) {
        // A right operand that a loop computes passes through two buffers in turn.
        int spare =
            room_of(plan) - 2 * find_passing(plan, plan->kernel->body, (proposal){0}).alternating;
        int enough = plan->choices.stages ? rings : ring_bytes(plan, region, ENOUGH_STAGES);
        int kept = enough <= spare ? enough : rings;
        if (kept <= spare && kept + bytes > spare) {
            return true;
        }
    }
    int others = rings ? bytes_beside_rings(plan, region) : 0;
    return rings + (lasts ? bytes + others : greater(bytes, others)) > room_of(plan);
}

bool gpu_can_stage(gpu_plan *plan, const ir_inst *access, int bytes, bool lasts)
{
    bool fits = bytes <= room_of(plan);
    if (fits && plan->choices.staging && !costs_a_stage(plan, access->parent, bytes, lasts)) {
        return true;
    }
    gpu_fall_short(
        plan, access->span, "the %s of %s is not staged in shared memory, %s; use smaller tiles",
        ir_op_table[access->op].name, plan->kernel->signature->params[access->access->param].name,
        fits && plan->ring_count ? "where the loop needs the room for a stage"
                                 : "which is too small");
    return false;
}
