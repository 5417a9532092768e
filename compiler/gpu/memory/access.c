// Works out, from the facts and the ranges of positions, how wide each access can be. Every access
// gets a note, and the entry's facts grow to include those that were relied on.
#include "compiler/analysis/runs.h"
#include "compiler/analysis/trends.h"
#include "compiler/gpu/passes.h"

// Of a ragged access: fewer neighbours go as fast one by one, and shorter rows are mostly edges.
#define FEWEST_RAGGED 4
#define SHORTEST_RAGGED_ROW 256
// Of each thread: fewer strided loads cost less than a barrier.
#define FEWEST_STRIDED 8
// How many instructions the search for a division may look at.
#define SEARCH_BUDGET 100

typedef struct {
    gpu_plan *plan;
    const value_range *ranges;
    const unsigned *varies; // by value id: the axes along which a tile may vary
    const int *uses;
    array_set written;
} survey;

// Arrays that may overlap share one bit.
static array_set set_of(const gpu_plan *plan, int param)
{
    const signature_param *array = &plan->kernel->signature->params[param];
    param = array->is_view ? array->parent : param;
    return plan->entry.facts.disjoint ? (array_set)1 << (param % 64) : 1;
}

static array_set arrays_of_call(const gpu_plan *plan, const ir_inst *call, bool only_written)
{
    array_set set = 0;
    for (int i = 0; i < call->argument_count; i++) {
        const ir_argument *argument = &call->arguments[i];
        if (argument->is_array && (argument->is_written || !only_written)) {
            set |= set_of(plan, argument->param);
        }
    }
    return set;
}

array_set gpu_arrays_read(const gpu_plan *plan, const ir_inst *inst)
{
    if (inst->op == IR_BLOCK_CALL) {
        return arrays_of_call(plan, inst, false);
    }
    return ir_has_flag(inst, OP_READS) ? set_of(plan, inst->access->param) : 0;
}

array_set gpu_arrays_written(const gpu_plan *plan, const ir_inst *inst)
{
    if (inst->op == IR_BLOCK_CALL) {
        return arrays_of_call(plan, inst, true);
    }
    // The host or another GPU, with which it takes turns, may write any array.
    if (ir_sync_of(inst) && inst->access->scope == SCOPE_SYSTEM) {
        return UINT64_MAX;
    }
    return inst->op == IR_STORE || inst->op == IR_ATOMIC ? set_of(plan, inst->access->param) : 0;
}

array_set gpu_arrays_written_in(const gpu_plan *plan, const ir_region *region)
{
    array_set set = 0;
    IR_WALK (inst, region) {
        set |= gpu_arrays_written(plan, inst);
    }
    return set;
}

static unsigned *find_varying_axes(const gpu_plan *plan)
{
    unsigned *varies = ARENA_NEW(plan->memory, unsigned, plan->kernel->value_count);
    IR_WALK (inst, plan->kernel->body) {
        for (int i = 0; ir_is_loop(inst) && i < inst->regions[0]->param_count; i++) {
            const ir_value *param = inst->regions[0]->params[i];
            varies[param->id] = (1U << param->type.rank) - 1;
        }
        for (int i = 0; i < inst->result_count; i++) {
            const ir_value *result = inst->results[i];
            bool inherits = inst->op == IR_BROADCAST || ir_has_flag(inst, OP_ELEMENTWISE);
            for (int axis = 0; axis < result->type.rank && !inherits; axis++) {
                varies[result->id] |= (unsigned)(result->type.shape[axis] > 1) << axis;
            }
            for (int k = 0; k < inst->operand_count && inherits; k++) {
                varies[result->id] |= varies[inst->operands[k]->id];
            }
        }
    }
    return varies;
}

// The greatest power of two, up to `most`, that divides every value of the range.
static int common_factor(const value_range *range, int most)
{
    return range->zero_bits >= log2_ceil(most) ? most : 1 << range->zero_bits;
}

// The most neighbours that are contiguous in memory, however the positions change between them.
static int find_run(const survey *state, const ir_inst *inst, int unit, int along)
{
    int run = CHUNK_BYTES / dtype_bytes(ir_access_type(inst)->element);
    for (int axis = 0; axis < inst->access->rank; axis++) {
        const ir_value *position = ir_access_position(inst, axis);
        bool has_tile_axis = inst->access->tile_axis[axis] == along;
        if (has_tile_axis && axis != unit) {
            return 1;
        }
        run = axis == unit && !has_tile_axis ? run_consecutive(position, along, state->ranges, run)
                                             : run_equal(position, along, state->ranges, run);
    }
    return run;
}

// About how many neighbours along an axis of the tile lie close together along one of the array.
static int count_close(const survey *state, const ir_inst *inst, int array_axis, int along)
{
    int length = LINE_BYTES;
    for (int axis = 0; axis < inst->access->rank; axis++) {
        trend own = trend_along(ir_access_position(inst, axis), along, state->ranges);
        if (own.rises != (axis == array_axis) || inst->access->tile_axis[axis] == along) {
            return 1;
        }
        length = own.length < length ? own.length : length;
    }
    return length;
}

// Of the tile's axes along which the indices vary. Vectors count first, and the last wins a tie.
static int find_closest_axis(const survey *state, const ir_inst *inst, int array_axis,
                             unsigned varies)
{
    int best = 0;
    int most = 0;
    for (int along = 0; varies >> along; along++) {
        int score = find_run(state, inst, array_axis, along) * LINE_BYTES +
                    count_close(state, inst, array_axis, along);
        if (varies >> along & 1 && score >= most) {
            best = along;
            most = score;
        }
    }
    return best;
}

static int find_fastest_axis(const survey *state, const ir_inst *inst, const array_facts *facts)
{
    const ir_access *access = inst->access;
    const ir_type *type = ir_access_type(inst);
    for (int i = facts->has_unit_axis ? -1 : 0; i < access->rank; i++) {
        int axis = i < 0 ? facts->unit_axis : access->rank - 1 - i;
        int along = access->tile_axis[axis];
        unsigned varies = state->varies[ir_access_position(inst, axis)->id];
        if (along >= 0 && type->shape[along] > 1) {
            return along;
        }
        if (varies) {
            return find_closest_axis(state, inst, axis, varies);
        }
    }
    return type->rank ? type->rank - 1 : 0;
}

static const char *vector_obstacle(const survey *state, const ir_inst *inst,
                                   const array_facts *facts, int along)
{
    if (!facts->has_unit_axis || inst->access->tile_axis[facts->unit_axis] != along) {
        return facts->has_unit_axis && ir_access_position(inst, facts->unit_axis)->type.rank
                   ? "the indices are not known to be consecutive; if they are, give one "
                     "position in their place"
                   : "no axis of the tile is known to be contiguous; let the tile span the array's "
                     "axis of stride 1";
    }
    for (int axis = 0; axis < inst->access->rank; axis++) {
        if (state->varies[ir_access_position(inst, axis)->id] >> along & 1) {
            return "the indices vary along the contiguous axis; gather whole rows if you can";
        }
    }
    return NULL;
}

// A vector is the neighbours that one instruction moves. It must be aligned, and its elements must
// be in bounds all or none: either that is sure, or a check at run time picks narrower code.
static void find_aligned_vectors(const survey *state, const ir_inst *inst, int run,
                                 gpu_access *found)
{
    const ir_access *access = inst->access;
    const ir_type *type = ir_access_type(inst);
    const array_facts *facts = &state->plan->options->facts.arrays[access->param];
    array_facts *relied = &state->plan->entry.facts.arrays[access->param];
    if (!facts->aligned) {
        found->why = "the array or its rows are not known to be aligned to 16 bytes; pad the rows";
        return;
    }

    int along = found->fastest_axis;
    int unit = facts->unit_axis;
    int widest = CHUNK_BYTES / dtype_bytes(type->element);
    int vector =
        access->tile_axis[unit] == along ? common_factor(&found->position[unit], run) : run;
    if (vector < widest) {
        found->why = "the position is not known to be a multiple of 16 bytes; write it as a "
                     "product with a constant";
    }
    while (type->shape[along] % vector) {
        found->why = "the tile's rows are not a multiple of 16 bytes; use a wider tile";
        vector /= 2;
    }
    relied->aligned |= vector > 1;

    int start = common_factor(&found->lower[unit], vector);
    int sure = start;
    if (common_factor(&found->upper[unit], sure) < sure) {
        bool is_round = facts->round_rows && !(access->sliced >> unit & 1);
        relied->round_rows |= is_round;
        sure = is_round ? sure : common_factor(&found->upper[unit], sure);
    }
    if (state->varies[ir_access_mask(inst)->id] >> along & 1) {
        start = run_equal(ir_access_mask(inst), along, state->ranges, start);
        sure = sure < start ? sure : start;
    }
    // The check that a wider access then needs is made once, and so only for a scalar position.
    bool can_check = ir_access_position(inst, unit)->type.rank == 0;
    found->vector = can_check ? vector : sure;
    found->sure_start = can_check ? start : sure;
    found->sure_vector = sure;
}

// Contiguous rows that those vectors do not fit can still move in chunks, and be realigned.
static void find_raggedness(const survey *state, const ir_inst *inst, gpu_access *found)
{
    const ir_type *type = ir_access_type(inst);
    const array_facts *facts = &state->plan->options->facts.arrays[inst->access->param];
    int unit = facts->unit_axis;
    int widest = CHUNK_BYTES / dtype_bytes(type->element);
    bool is_round = facts->round_rows && !(inst->access->sliced >> unit & 1);
    bool ends_oddly = common_factor(&found->lower[unit], widest) < widest ||
                      (!is_round && common_factor(&found->upper[unit], widest) < widest);
    // What a mask leaves out of a written array may be another block's to write.
    bool may_race = inst->op == IR_LOAD && !found->read_only &&
                    state->varies[ir_access_mask(inst)->id] >> found->fastest_axis & 1;
    if (inst->op == IR_ATOMIC || may_race || widest < FEWEST_RAGGED ||
        type->shape[found->fastest_axis] < 2 * widest || (found->vector == widest && !ends_oddly)) {
        return;
    }
    found->ragged_alignment = facts->aligned ? common_factor(&found->position[unit], widest) : 1;
    state->plan->entry.facts.arrays[inst->access->param].aligned |= found->ragged_alignment > 1;
}

static void find_vectors(const survey *state, const ir_inst *inst, gpu_access *found)
{
    const array_facts *facts = &state->plan->options->facts.arrays[inst->access->param];
    array_facts *relied = &state->plan->entry.facts.arrays[inst->access->param];
    relied->has_unit_axis = facts->has_unit_axis;
    relied->unit_axis = facts->unit_axis;
    found->why = vector_obstacle(state, inst, facts, found->fastest_axis);
    if (!found->why) {
        find_aligned_vectors(state, inst, CHUNK_BYTES / dtype_bytes(ir_access_type(inst)->element),
                             found);
        find_raggedness(state, inst, found);
        return;
    }
    int run =
        facts->has_unit_axis ? find_run(state, inst, facts->unit_axis, found->fastest_axis) : 1;
    if (run > 1) {
        found->why = NULL;
        find_aligned_vectors(state, inst, run, found);
    }
}

// Whether its indices along the axis are level for a while, as for a table of scales.
static bool is_lookup(const survey *state, const ir_inst *inst, int along)
{
    bool gathers = false;
    for (int axis = 0; axis < inst->access->rank && ir_access_type(inst)->rank; axis++) {
        const ir_value *position = ir_access_position(inst, axis);
        trend own = trend_along(position, along, state->ranges);
        if (own.rises || own.length < 2 || inst->access->tile_axis[axis] == along) {
            return false;
        }
        gathers |= position->type.rank > 0;
    }
    return gathers;
}

// Whether neighbours along the axis could share a division by a number that is not a constant.
// That saves more than coalescing a gather would.
static bool shares_quotient(const survey *state, const ir_value *index, int along, int *budget)
{
    const ir_inst *inst = index->inst;
    if (!inst || !index->type.rank || --*budget < 0 || !ir_has_flag(inst, OP_ELEMENTWISE)) {
        return false;
    }
    bool shares = false;
    if (inst->op == IR_DIV) {
        const value_range *divisor = &state->ranges[inst->operands[1]->id];
        shares = divisor->min != divisor->max &&
                 run_equal(index, along, state->ranges, FEWEST_RAGGED) == FEWEST_RAGGED;
    }
    for (int i = 0; !shares && i < inst->operand_count; i++) {
        shares = shares_quotient(state, inst->operands[i], along, budget);
    }
    return shares;
}

static void plan_access(const survey *state, ir_inst *inst)
{
    gpu_plan *plan = state->plan;
    gpu_access *found = ARENA_NEW(plan->memory, gpu_access, 1);
    for (int axis = 0; axis < inst->access->rank; axis++) {
        found->position[axis] = state->ranges[ir_access_position(inst, axis)->id];
        found->lower[axis] = state->ranges[ir_access_lower(inst, axis)->id];
        found->upper[axis] = state->ranges[ir_access_upper(inst, axis)->id];
    }
    found->read_only = !(state->written & set_of(plan, inst->access->param));
    found->result_used = inst->result_count && state->uses[inst->results[0]->id];
    found->vector = found->sure_start = found->sure_vector = 1;
    found->fastest_axis =
        find_fastest_axis(state, inst, &plan->options->facts.arrays[inst->access->param]);
    if (ir_element_count(ir_access_type(inst)) > 1) {
        find_vectors(state, inst, found);
    }
    found->is_lookup = found->vector == 1 && is_lookup(state, inst, found->fastest_axis);
    bool is_narrow = found->vector * dtype_bytes(ir_access_type(inst)->element) < CHUNK_BYTES;
    for (int axis = 0, budget = SEARCH_BUDGET; is_narrow && axis < inst->access->rank; axis++) {
        found->is_lookup |=
            shares_quotient(state, ir_access_position(inst, axis), found->fastest_axis, &budget);
    }
    if (inst->op == IR_ATOMIC) {
        bool has_vectors = plan->options->target->has_vector_atomics &&
                           gpu_target_allows(plan->options->target, 81) && !found->result_used &&
                           inst->access->atomic == ATOMIC_ADD &&
                           !(inst->access->sync & SYNC_ACQUIRE) &&
                           dtype_is_float(ir_access_type(inst)->element) &&
                           dtype_bytes(ir_access_type(inst)->element) <= 4;
        found->vector = found->sure_vector = has_vectors ? found->sure_vector : 1;
    }
    gpu_note_new(plan->memory, inst)->access = found;
}

// A flat array that only ends oddly does so in just one tile, unless it goes with ragged rows, as
// their weights do. But that tile can be told from the others only by a scalar position.
static void spare_flat_arrays(const gpu_plan *plan)
{
    IR_WALK (inst, plan->kernel->body) {
        const gpu_access *access = ir_has_flag(inst, OP_ACCESS) ? inst->note->access : NULL;
        if (access && access->ragged_alignment &&
            (access->why || inst->access->rank > 1 || inst->access->sliced ||
             (ir_access_position(inst, 0)->type.rank && access->vector == 1))) {
            return;
        }
    }
    IR_WALK (inst, plan->kernel->body) {
        if (ir_has_flag(inst, OP_ACCESS)) {
            inst->note->access->ragged_alignment = 0;
        }
    }
}

static bool has_long_ragged_rows(const gpu_plan *plan, const ir_inst *inst)
{
    const gpu_access *access = inst->note->access;
    const ir_type *type = ir_access_type(inst);
    int unit = plan->entry.facts.arrays[inst->access->param].unit_axis;
    return access->ragged_alignment && access->upper[unit].max >= SHORTEST_RAGGED_ROW &&
           type->shape[access->fastest_axis] >= SHORTEST_RAGGED_TILE &&
           ir_element_count(type) >= FEWEST_RAGGED * (int64_t)plan->space.count;
}

// Accesses of a word for each lane keep memory busy with fewer instructions than realigning takes.
// So ragged ones ask for vectors only if some would be narrower, and then all do, as any of them
// may be the one that chooses a layout.
static void wish_for_vectors(const gpu_plan *plan)
{
    bool has_narrow = false;
    IR_WALK (inst, plan->kernel->body) {
        has_narrow |= ir_has_flag(inst, OP_ACCESS) && has_long_ragged_rows(plan, inst) &&
                      inst->note->access->vector * dtype_bytes(ir_access_type(inst)->element) < 4;
    }
    IR_WALK (inst, plan->kernel->body) {
        if (has_narrow && ir_has_flag(inst, OP_ACCESS) && has_long_ragged_rows(plan, inst)) {
            gpu_access *access = inst->note->access;
            int widest = CHUNK_BYTES / dtype_bytes(ir_access_type(inst)->element);
            int extent = ir_access_type(inst)->shape[access->fastest_axis];
            // A wish must divide the row. For the whole row, the layout picks a length.
            access->vector = extent % widest ? extent : widest;
        }
    }
}

void gpu_plan_accesses(gpu_plan *plan)
{
    survey state = {plan, find_ranges(plan->kernel), find_varying_axes(plan),
                    gpu_count_uses(plan->kernel), gpu_arrays_written_in(plan, plan->kernel->body)};
    IR_WALK (inst, plan->kernel->body) {
        if (ir_has_flag(inst, OP_ACCESS)) {
            plan_access(&state, inst);
        }
    }
    spare_flat_arrays(plan);
    wish_for_vectors(plan);
}

int gpu_ragged_width(const ir_inst *inst, const layout *in)
{
    const gpu_access *access = inst->note->access;
    if (!access->ragged_alignment || access->rounds) {
        return 0;
    }
    unsigned limits = in->thread_mask[access->fastest_axis] |
                      (unsigned)(CHUNK_BYTES / dtype_bytes(ir_access_type(inst)->element));
    int width = (int)(limits & -limits);
    return width >= FEWEST_RAGGED && width > access->sure_vector ? width : 0;
}

bool gpu_may_read_late(const gpu_plan *plan, const ir_inst *load)
{
    const gpu_access *access = load->note->access;
    return access->ragged_alignment &&
           (access->read_only || !gpu_arrays_written_in(plan, load->parent));
}

bool gpu_may_collide(const ir_inst *inst)
{
    const ir_type *type = ir_access_type(inst);
    int64_t distinct = 1;
    for (int axis = 0; axis < inst->access->rank; axis++) {
        int along = inst->access->tile_axis[axis];
        if (ir_access_position(inst, axis)->type.rank) {
            return true;
        }
        distinct *= along < 0 ? 1 : type->shape[along];
    }
    return distinct < ir_element_count(type);
}

int gpu_plain_width(const ir_inst *inst)
{
    const gpu_access *access = inst->note->access;
    if (!access->ragged_alignment) {
        return access->vector;
    }
    return gpu_has_scalar_operands(inst, inst->access->rank) ? access->ragged_alignment
                                                             : access->sure_vector;
}

const layout *gpu_access_layout(const gpu_plan *plan, const ir_inst *inst)
{
    const gpu_access *access = inst->note->access;
    layout_wishes wishes = {access->fastest_axis, access->vector, 0};
    return layout_coalesced(plan->memory, ir_access_type(inst), plan->space, wishes);
}

// The neighbours of a thread that reach memory together, or nearly so.
static int count_adjacent(const gpu_plan *plan, const ir_inst *inst, const layout *in)
{
    int ragged = gpu_ragged_width(inst, in);
    int run = layout_run(in, inst->note->access->fastest_axis);
    if (inst->op == IR_ATOMIC && !plan->options->facts.arrays[inst->access->param].aligned) {
        return 1;
    }
    return ragged > run ? ragged : run;
}

// A load whose elements lie apart takes the L1 cache a step for each line that a warp touches. If
// every warp loads many that the others load too, one copy in shared memory is cheaper.
static bool is_repeated_and_strided(const gpu_plan *plan, const ir_inst *inst, const layout *in)
{
    const array_facts *facts = &plan->options->facts.arrays[inst->access->param];
    const gpu_access *access = inst->note->access;
    return inst->op == IR_LOAD && in->register_count >= FEWEST_STRIDED &&
           in->copy_mask >> LANE_BITS && !gpu_is_in_loop(inst) && facts->has_unit_axis &&
           access->vector == 1 && !access->is_lookup &&
           inst->access->tile_axis[facts->unit_axis] < 0;
}

// Whether a layout uses whole sectors, so that going through shared memory would not pay. The cache
// joins the parts of a sector that one thread loads, but not those that it stores.
bool gpu_access_tolerates(const gpu_plan *plan, const ir_inst *inst, const layout *in)
{
    const ir_type *type = ir_access_type(inst);
    const gpu_access *access = inst->note->access;
    if (plan->options->for_size || plan->entry.cluster > 1) {
        return true;
    }
    if (ir_element_count(type) <= 2 * (int64_t)plan->space.count) {
        return !is_repeated_and_strided(plan, inst, in);
    }
    int axis = access->fastest_axis;
    int element = dtype_bytes(type->element);
    int row_bytes = type->shape[axis] * element;
    int adjacent = count_adjacent(plan, inst, in);
    bool has_lanes = row_bytes <= SECTOR_BYTES;
    for (int bit = 0; element << bit < LINE_BYTES && element << bit < row_bytes; bit++) {
        int owner = layout_thread_bit(in, axis, bit);
        if (owner >= LANE_BITS && element << bit < SECTOR_BYTES) {
            return false;
        }
        if (owner >= 0 && owner < LANE_BITS) {
            has_lanes = true;
            adjacent <<= adjacent == 1 << bit;
        }
    }
    bool fills_sectors = adjacent * element >= SECTOR_BYTES || row_bytes <= SECTOR_BYTES;
    return has_lanes && (inst->op == IR_LOAD || fills_sectors);
}
