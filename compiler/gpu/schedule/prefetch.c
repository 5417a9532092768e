// A block that reduces what it loads has no loads in flight for most of its life, and its registers
// leave room for few others to cover that. So once its own tiles have come, it asks the L2 cache
// for those of the block that will take its place. That needs neither registers nor shared memory.
//
// A PREFETCH is a copy of the load with a later block's number, and keeps the load's bounds.
#include "compiler/gpu/schedule/ahead.h"

// How many instructions may be looked at for one load.
#define BUDGET 64

typedef struct {
    gpu_plan *plan;
    ir_builder builder;
    ir_value **later; // by value id: what the value is in the later block
    ir_value *exists; // that block
    int budget;
} copier;

// Whether the operands follow from the block's number, with no load.
static bool can_copy_operands(copier *state, const ir_inst *inst)
{
    bool can = --state->budget > 0;
    for (int i = 0; can && i < inst->operand_count; i++) {
        const ir_inst *source = inst->operands[i]->inst;
        can = state->later[inst->operands[i]->id] ||
              (source->op != IR_LOAD && gpu_can_run_ahead(source) &&
               can_copy_operands(state, source));
    }
    return can;
}

static ir_inst *copy_with_operands(copier *state, const ir_inst *inst)
{
    for (int i = 0; i < inst->operand_count; i++) {
        if (!state->later[inst->operands[i]->id]) {
            copy_with_operands(state, inst->operands[i]->inst);
        }
    }
    return ir_clone_with_limits(&state->builder, inst, state->later);
}

static void prefetch(copier *state, const ir_inst *load)
{
    ir_inst *copy = copy_with_operands(state, load);
    state->later[load->results[0]->id] = NULL;
    copy->op = IR_PREFETCH;
    gpu_mask_load(state->builder.kernel, copy, state->exists);

    // The wish for a layout with a sector to each lane.
    gpu_access *access = arena_copy(state->plan->memory, load->note->access, 1, sizeof *access);
    const ir_type *tile = ir_access_type(load);
    int sector = SECTOR_BYTES / dtype_bytes(tile->element);
    int row = tile->shape[access->fastest_axis];
    access->vector = row % sector ? row : sector;
    access->ragged_alignment = 0;
    gpu_note_new(state->plan->memory, copy)->access = access;
}

// Whether it loads contiguous rows of a sector or more.
static bool loads_rows(const ir_inst *inst)
{
    const gpu_access *access = inst->op == IR_LOAD ? inst->note->access : NULL;
    const ir_type *tile = access ? ir_access_type(inst) : NULL;
    return access && (access->vector > 1 || access->ragged_alignment) &&
           tile->shape[access->fastest_axis] * dtype_bytes(tile->element) >= SECTOR_BYTES;
}

// Gives the place of the block that comes `distance` later, and whether the grid has one.
static ir_value *place_later_block(ir_builder *at, ir_value *distance, int axes, ir_value **place)
{
    ir_value *carry = distance;
    for (int axis = 0;; axis++) {
        ir_value *extent = gpu_build_query(at, IR_NUM_BLOCKS, axis);
        ir_value *sum = ir_build_binary(at, IR_ADD, gpu_build_query(at, IR_BLOCK_ID, axis), carry);
        if (axis == axes - 1) {
            place[axis] = ir_build_cast(at, sum, TILE_I64);
            return ir_build_binary(at, IR_LT, sum, extent);
        }
        carry = gpu_build_divide(at, &sum, extent);
        place[axis] = ir_build_cast(at, sum, TILE_I64);
    }
}

// The blocks that run at once. Tiles that are asked for much earlier leave the cache unused, so it
// is half of that for a large cluster with more tiles to come, which is slow to end.
static ir_value *choose_distance(const gpu_plan *plan, ir_builder *at)
{
    int cluster = plan->entry.cluster;
    int share = cluster > 2 && plan->peak_words > plan->held_words ? 2 * cluster : cluster;
    ir_value *each = ir_build_constant(at, TILE_U32, (scalar_bits)gpu_resident_blocks(plan));
    ir_value *all =
        ir_build_binary(at, IR_MUL, gpu_build_query(at, IR_NUM_MULTIPROCESSORS, 0), each);
    return ir_build_binary(at, IR_DIV, all, ir_build_constant(at, TILE_U32, (scalar_bits)share));
}

void gpu_prefetch_blocks(gpu_plan *plan)
{
    ir_kernel *kernel = plan->kernel;
    ir_inst *meeting = kernel->body->first;
    while (meeting && meeting->op != IR_REDUCE && meeting->op != IR_SCAN) {
        meeting = meeting->next;
    }
    if (!meeting || ir_contains(kernel->body, IR_DOT) || plan->options->for_size) {
        return;
    }
    int axes = 1;
    IR_WALK (inst, kernel->body) {
        axes = inst->op == IR_BLOCK_ID && inst->index >= axes ? inst->index + 1 : axes;
    }
    const unsigned *grid_axes = gpu_find_grid_axes(kernel);
    copier state = {.plan = plan,
                    .builder = gpu_builder_after(kernel, meeting),
                    .later = ARENA_NEW(plan->memory, ir_value *, kernel->value_count)};
    ir_value *place[3];
    state.exists =
        place_later_block(&state.builder, choose_distance(plan, &state.builder), axes, place);
    for (const ir_inst *inst = kernel->body->first; inst != meeting; inst = inst->next) {
        state.budget = BUDGET;
        if (inst->op == IR_BLOCK_ID) {
            state.later[inst->results[0]->id] = place[inst->index];
        } else if (inst->result_count == 1 && !inst->results[0]->type.rank &&
                   !grid_axes[inst->results[0]->id]) {
            state.later[inst->results[0]->id] = inst->results[0];
        } else if (loads_rows(inst) && grid_axes[inst->results[0]->id] &&
                   can_copy_operands(&state, inst)) {
            prefetch(&state, inst);
        }
    }
    opt_dead_code(kernel);
}
