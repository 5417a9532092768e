// Makes the buffers that cannot take rounds fit beside the rings. Where they would overflow, tiles
// wait in registers instead, until no instruction meets more than room.c has kept for it: its own
// operands in their least formats, or a window. A plan that fits is left as it is.
#include "compiler/gpu/memory/tenants.h"

typedef struct {
    gpu_plan *plan;
    const ir_inst **settled; // makers that cannot be brought any nearer to their readers
    int settled_count;
} evictor;

static void settle(evictor *state, const ir_inst *maker)
{
    ARENA_PUSH(state->plan->memory, state->settled, state->settled_count, maker);
}

static bool is_settled(const evictor *state, const ir_inst *maker)
{
    int count = state->settled_count;
    while (count && state->settled[count - 1] != maker) {
        count--;
    }
    return count;
}

static ir_value *build_read(const gpu_plan *plan, ir_builder *builder, ir_value *buffer,
                            const layout *in)
{
    return gpu_build_placed(builder, IR_FROM_SHARED, buffer->type, buffer,
                            gpu_in_registers(plan->memory, in));
}

static ir_value *build_write(const gpu_plan *plan, ir_builder *builder, ir_value *tile,
                             const layout *reader)
{
    shared_format format = shared_for_exchange(&tile->type, tile->place->layout, reader);
    return gpu_build_placed(builder, IR_TO_SHARED, tile->type, tile,
                            gpu_in_new_buffer(plan->memory, &format));
}

static bool reads(const ir_inst *inst, const gpu_buffer *buffer)
{
    bool found = false;
    for (int i = 0; i < inst->operand_count && inst->op != IR_VIEW; i++) {
        found |= gpu_buffer_of(inst->operands[i]) == buffer;
    }
    return found;
}

static void evict(evictor *state, ir_inst *writer)
{
    gpu_plan *plan = state->plan;
    ir_value *old = writer->results[0];
    const gpu_buffer *buffer = gpu_buffer_of(old);
    gpu_fall_short(plan, writer->span,
                   "this %s waits in registers, and is written to shared memory for each use: "
                   "there is no room to keep it there; use smaller tiles",
                   ir_type_text(plan->memory, &old->type));
    // A fill moves to a buffer of its own, from which it is read at once.
    if (writer->op == IR_FILL) {
        settle(state, writer);
        ir_builder after = gpu_builder_after(plan->kernel, writer);
        writer = ir_build(&after, IR_TO_SHARED, NULL, 0);
        const gpu_place *place = old->place;
        ir_value *filled = ir_hand_over(plan->kernel, old, writer);
        gpu_buffer *own = arena_copy(plan->memory, buffer, 1, sizeof *own);
        own->read_by_wgmma = false;
        filled->place = gpu_in_buffer(plan->memory, own, place->format);
        ir_builder before = ir_builder_before(plan->kernel, writer);
        ir_add_operand(plan->kernel, writer,
                       build_read(plan, &before, filled,
                                  layout_coalesced(plan->memory, &old->type, plan->space,
                                                   (layout_wishes){place->format->inner, 1, 0})));
    }
    for (ir_inst *inst = writer; inst; inst = ir_walk_next(inst, writer->parent)) {
        if (reads(inst, buffer)) {
            const ir_inst *before = inst->previous;
            gpu_copy_for_reader(plan, writer, inst);
            settle(state, before ? before->next : inst->parent->first);
        }
    }
    gpu_remove_buffer(writer);
}

// Moves the tiles of a reduction or a scan to a layout in which the fewest warps share its axes.
static void shrink_scratch(evictor *state, ir_inst *inst)
{
    gpu_plan *plan = state->plan;
    unsigned axes = inst->op == IR_SCAN ? 1U << inst->index : inst->axes;
    const layout *in = gpu_layout_of_least_scratch(plan, &inst->operands[0]->type, axes);
    const layout *out = inst->op == IR_SCAN ? in : layout_collapse(plan->memory, in, axes);
    ir_builder before = ir_builder_before(plan->kernel, inst);
    for (int i = 0; i < inst->operand_count; i++) {
        ir_value *buffer = build_write(plan, &before, inst->operands[i], in);
        inst->operands[i] = build_read(plan, &before, buffer, in);
    }
    for (int i = 0; i < inst->result_count; i++) {
        const layout *home = inst->results[i]->place->layout;
        ir_builder after = gpu_builder_after(plan->kernel, inst);
        ir_inst *read = ir_build(&after, IR_FROM_SHARED, NULL, 0);
        ir_value *made = ir_hand_over(plan->kernel, inst->results[i], read);
        made->place = gpu_in_registers(plan->memory, out);
        before = ir_builder_before(plan->kernel, read);
        ir_add_operand(plan->kernel, read, build_write(plan, &before, made, home));
    }
    settle(state, inst);
    gpu_fall_short(plan, inst->span,
                   "the tile moves between threads first, as shared memory has no room for all "
                   "the warps' partial results; use smaller tiles");
}

// Of a copy that only this dot reads. False if it is as small as can be.
static bool shrink_operand(const gpu_plan *plan, const ir_inst *dot, int side)
{
    static const int transposed[] = {1, 0};
    ir_value *seen = dot->operands[side];
    gpu_buffer *buffer = gpu_buffer_of(seen);
    shared_format least = gpu_least_format(dot, side);
    if (!buffer || buffer->ring || buffer == gpu_buffer_of(dot->operands[1 - side]) ||
        least.bytes >= buffer->bytes) {
        return false;
    }
    seen->place = gpu_in_new_buffer(plan->memory, &least);
    gpu_buffer_of(seen)->read_by_wgmma = buffer->read_by_wgmma;
    if (ir_match(seen, IR_VIEW)) {
        least = shared_permute(&least, transposed);
        seen->inst->operands[0]->place = gpu_in_buffer(plan->memory, gpu_buffer_of(seen), &least);
    }
    return true;
}

// Reads the left operand's copy into fragments, before the right one's is written.
static bool take_fragments(const gpu_plan *plan, ir_inst *dot)
{
    ir_value *left = dot->operands[0];
    const layout *fragments = gpu_left_fragments(plan->memory, dot);
    if (!fragments || !ir_match(left, IR_TO_SHARED)) {
        return false;
    }
    ir_inst *right = dot->operands[1]->inst;
    right = right->op == IR_VIEW ? right->operands[0]->inst : right;
    if (right == left->inst) {
        return false;
    }
    ir_builder builder = ir_builder_before(plan->kernel, right->op == IR_TO_SHARED ? right : dot);
    ir_value *buffer = build_write(plan, &builder, left->inst->operands[0], fragments);
    dot->operands[0] = build_read(plan, &builder, buffer, fragments);
    ir_remove(left->inst);
    return true;
}

// Frees some bytes where the placement overflowed. False if there is no way.
static bool relieve(evictor *state, const tenancy *found)
{
    const tenant *excess = found->excess;
    const tenant *longest = NULL;
    for (const tenant *each = found->tenants; each <= excess; each++) {
        bool can_move = each->kind == TENANT_NEEDED && each->last >= excess->first &&
                        (each->maker->op == IR_TO_SHARED || each->maker->op == IR_FILL);
        if (can_move && (!longest || each->last >= longest->last) &&
            !is_settled(state, each->maker)) {
            longest = each;
        }
    }
    if (longest) {
        evict(state, longest->maker);
        return true;
    }
    ir_inst *maker = excess->maker;
    if (maker && (maker->op == IR_REDUCE || maker->op == IR_SCAN) && !is_settled(state, maker)) {
        shrink_scratch(state, maker);
        return true;
    }
    ir_inst *dot = excess->reader;
    return dot && dot->op == IR_DOT &&
           (shrink_operand(state->plan, dot, 0) || shrink_operand(state->plan, dot, 1) ||
            take_fragments(state->plan, dot));
}

static tenancy place(const gpu_plan *plan, bool overlaps)
{
    tenancy found = {plan, overlaps, .stages = 1, .window = LEAST_WINDOW};
    tenancy_find(&found);
    tenancy_place(&found, gpu_target_own_shared(plan->options->target));
    return found;
}

bool gpu_evict_buffers(gpu_plan *plan)
{
    if (!place(plan, true).excess) {
        return true;
    }
    if (!gpu_check_least_room(plan)) {
        return false;
    }
    evictor state = {.plan = plan};
    tenancy found = place(plan, false);
    while (found.excess && relieve(&state, &found)) {
        found = place(plan, false);
    }
    // Even now there may be no room for the operands of one wgmma beside those of the next.
    const tenant *excess = place(plan, true).excess;
    plan->waits_at_once = excess != NULL;
    if (excess && excess->maker) {
        gpu_fall_short(plan, excess->maker->span,
                       "each dot is waited for at once: shared memory has no room for this beside "
                       "the operands of one in flight; use smaller tiles");
    }
    return true;
}
