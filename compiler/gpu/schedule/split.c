// Where a launch has too few blocks for the GPU, and each spends its time in a loop that only adds
// up what it loads, a cluster runs each block. Its members take the loop's iterations in turn:
//
//     for k in range(start + member * step, stop, members * step) { acc += dot(...) }
//     acc = sum_members(acc)
//
// The first member adds the others' sums in their order, so every run gives the same bits. It alone
// goes on from there, and therefore all the kernel's effects must come after the loop.
#include "compiler/analysis/premises.h"
#include "compiler/gpu/passes.h"

// What a multiprocessor loads in the time that a cluster takes to start and to meet.
#define CLUSTER_BYTES (512 << 10)
// The least that is worth a member.
#define MEMBER_BYTES (128 << 10)
// The first member reads this much of each of the others.
#define MOST_SUM_BYTES (64 << 10)

// Each is one more variant that a kernel may be compiled for.
static const int cluster_sizes[] = {2, 3, 4, 6, 8};

// The first loop on tiles, if nothing but arithmetic and loads can run before it.
static ir_inst *find_first_loop(const ir_kernel *kernel)
{
    IR_WALK (inst, kernel->body) {
        if (ir_is_loop(inst) && gpu_works_on_tiles(inst)) {
            return inst->op == IR_FOR && !gpu_is_in_loop(inst) ? inst : NULL;
        }
        if (ir_has_flag(inst, OP_EFFECT) || inst->op == IR_DOT) {
            return NULL;
        }
    }
    return NULL;
}

// Only the first member may reach an effect. Nor may a dot follow the loop, as the others'
// producers would load for it.
static bool ends_in_one_member(const ir_kernel *kernel, const ir_inst *loop)
{
    IR_WALK (inst, kernel->body) {
        bool is_inside = ir_region_within(inst->parent, loop->regions[0]);
        bool is_behind = !is_inside && ir_region_within(inst->parent, loop->parent);
        if (inst->op == IR_DOT ? !is_inside : ir_has_flag(inst, OP_EFFECT) && !is_behind) {
            return false;
        }
    }
    return true;
}

static bool adds_to(const ir_inst *inst, const ir_value *sum)
{
    if (inst->mode.flush || inst->mode.rounding != ROUND_NEAREST) {
        return false;
    }
    if (inst->op == IR_DOT || inst->op == IR_FMA || inst->op == IR_SUB) {
        return inst->operands[inst->op == IR_SUB ? 0 : 2] == sum;
    }
    return inst->op == IR_ADD && (inst->operands[0] == sum || inst->operands[1] == sum);
}

static bool is_sum(const ir_inst *loop, int index, const int *uses)
{
    const ir_value *sum = loop_param(loop, index);
    IR_FOR_EACH (inst, loop->regions[0]) {
        sum = uses[sum->id] == 1 && adds_to(inst, sum) ? inst->results[0] : sum;
    }
    return sum == loop_next(loop, index) && uses[sum->id] == 1 &&
           dtype_bytes(sum->type.element) >= 4 && sum->type.element != TILE_TF32;
}

// Of all that the loop carries, or 0 if any of that is not a sum.
static int64_t count_sum_bytes(const gpu_plan *plan, const ir_inst *loop)
{
    const int *uses = gpu_count_uses(plan->kernel);
    int64_t bytes = 0;
    for (int i = 0; i < loop->result_count; i++) {
        if (!is_sum(loop, i, uses)) {
            return 0;
        }
        bytes += ir_tile_bytes(&loop->results[i]->type);
    }
    return bytes;
}

static int64_t count_loaded_bytes(const ir_inst *loop)
{
    int64_t bytes = 0;
    IR_WALK (inst, loop->regions[0]) {
        bytes += inst->op == IR_LOAD ? ir_tile_bytes(&inst->results[0]->type) : 0;
    }
    return bytes;
}

static int step_blocks(premises *given)
{
    int blocks = step_int(given, 1);
    for (int axis = 0; axis < 3; axis++) {
        int along = step_add(given, (host_step){HOST_BLOCKS, TILE_I64, .index = axis});
        blocks = step_binary(given, HOST_MUL, blocks, along);
    }
    return blocks;
}

static int step_has_blocks(premises *given, int most)
{
    return step_with_int(given, HOST_LE, step_blocks(given), most);
}

static int step_trips(premises *given, const ir_inst *loop)
{
    int length = step_binary(given, HOST_SUB, launch_step(given, loop->operands[1]),
                             launch_step(given, loop->operands[0]));
    return step_binary(given, HOST_DIV, length, launch_step(given, loop->operands[2]));
}

// Of such clusters, that run at once. A cluster lies within one group of multiprocessors, which
// leaves some of those idle. But blocks without dots are small enough to share one.
static int count_places(const gpu_plan *plan, int members, bool has_dots)
{
    int eighths = !has_dots ? 12 : members > 2 ? 7 : 8;
    return plan->options->target->multiprocessors * eighths / 8 / members;
}

static int choose_members(const gpu_plan *plan, const ir_inst *loop, int64_t sum_bytes)
{
    premises *given = plan->kernel->premises;
    int trips = step_trips(given, loop);
    bool has_dots = ir_contains(loop->regions[0], IR_DOT);
    int64_t loaded = count_loaded_bytes(loop);
    int members = 0;
    for (size_t i = 0; loaded && i < sizeof cluster_sizes / sizeof *cluster_sizes; i++) {
        int next = cluster_sizes[i];
        int64_t least = next * (MEMBER_BYTES + next * sum_bytes);
        least = least > 2 * CLUSTER_BYTES ? least : 2 * CLUSTER_BYTES;
        int fits = step_has_blocks(given, count_places(plan, next, has_dots));
        int pays = step_and_ordered(given, fits, step_int(given, next + least / loaded), trips);
        if (next > gpu_largest_cluster(plan->options->target) || !premise_holds(given, pays)) {
            break;
        }
        members = next;
    }
    return members;
}

static void take_turns(ir_kernel *kernel, ir_inst *loop, int members)
{
    scalar_bits step = 0;
    ir_is_constant(loop->operands[2], &step);
    ir_builder before = ir_builder_before(kernel, loop);
    ir_value *member = ir_build_cast(&before, gpu_build_query(&before, IR_MEMBER_ID, 0), TILE_I64);
    // This tells the analysis of ranges that it is small.
    member = ir_build_binary(&before, IR_MIN, member, ir_build_int(&before, members - 1));
    ir_value **bounds = loop->operands;
    bounds[0] = ir_build_binary(&before, IR_ADD, bounds[0],
                                ir_build_binary(&before, IR_MUL, member, bounds[2]));
    bounds[2] = ir_build_int(&before, members * (int64_t)step);

    ir_value *is_first = ir_build_binary(&before, IR_EQ, member, ir_build_int(&before, 0));
    ir_builder after = gpu_builder_after(kernel, loop);
    ir_inst *meeting = ir_build(&after, IR_SUM_MEMBERS, NULL, 0);
    for (int i = 0; i < loop->result_count; i++) {
        ir_value *first = loop_first(loop, i);
        scalar_bits bits = 0;
        if (!ir_is_constant(first, &bits) || bits) {
            tile_dtype type = first->type.element;
            ir_value *zero = ir_build_constant(&before, type, scalar_from_double(type, -0.0));
            bounds[3 + i] =
                ir_build_select(&before, ir_build_broadcast(&before, is_first, &first->type), first,
                                ir_build_broadcast(&before, zero, &first->type));
        }
        ir_add_operand(kernel, meeting, ir_hand_over(kernel, loop->results[i], meeting));
    }
}

// Why members cannot share the loop, or NULL.
static const char *find_obstacle(const gpu_plan *plan, const ir_inst *loop, int64_t bytes)
{
    scalar_bits step = 0;
    if (!ir_is_constant(loop->operands[2], &step) || step < 1 || step > INT32_MAX ||
        !range_is_modest(find_ranges(plan->kernel)[loop->operands[0]->id])) {
        return "its step is not a constant, or its start could be any number";
    }
    if (!ends_in_one_member(plan->kernel, loop)) {
        return "a write, a print or the like comes before its end, or a dot after it";
    }
    if (!bytes) {
        return "it does more than add to totals of 32 or 64 bits";
    }
    bool fits = bytes <= MOST_SUM_BYTES &&
                bytes + 2 * count_loaded_bytes(loop) <= plan->options->target->shared_bytes * 7 / 8;
    return fits ? NULL : "its tiles are too large";
}

// This reads the launch but asks for no premise, since the code does not depend on it.
static void explain(gpu_plan *plan, const ir_inst *loop, const char *obstacle)
{
    premises *given = plan->kernel->premises;
    int blocks = step_blocks(given);
    int trips = step_trips(given, loop);
    int64_t loaded = count_loaded_bytes(loop);
    if (blocks != NO_STEP && trips != NO_STEP && loaded &&
        (int64_t)given->values[blocks] <= plan->options->target->multiprocessors / 2 &&
        (int64_t)given->values[trips] > 2 * CLUSTER_BYTES / loaded) {
        gpu_fall_short(plan, loop->span,
                       "most of the GPU is idle, and a cluster cannot share the loop: %s; "
                       "divide the work among more blocks",
                       obstacle);
    }
}

static bool loops_over_dots(const ir_kernel *kernel)
{
    IR_WALK (inst, kernel->body) {
        if (inst->op == IR_DOT && gpu_is_in_loop(inst)) {
            return true;
        }
    }
    return false;
}

// Whether the launch is so small that each block's rings must keep memory busy alone. Large blocks
// of dots have a multiprocessor to themselves anyway, and a short stream is over too soon to gain.
static bool is_sparse(const gpu_plan *plan, const ir_inst *first_loop)
{
    premises *given = plan->kernel->premises;
    int is_small = step_has_blocks(given, plan->options->target->multiprocessors);
    if (loops_over_dots(plan->kernel)) {
        return plan->warps <= WARPGROUP_WARPS && premise_holds(given, is_small);
    }
    int64_t loaded = first_loop ? count_loaded_bytes(first_loop) : 0;
    return loaded && premise_holds(given, step_and_ordered(given, is_small,
                                                           step_int(given, MEMBER_BYTES / loaded),
                                                           step_trips(given, first_loop)));
}

void gpu_split_sums(gpu_plan *plan)
{
    premises *given = plan->kernel->premises;
    const gpu_target *target = plan->options->target;
    if (!given || !given->launch || !target->multiprocessors || plan->entry.cluster > 1) {
        return;
    }
    premises_follow(given, plan->kernel);
    ir_inst *loop = find_first_loop(plan->kernel);
    plan->is_sparse = is_sparse(plan, loop);
    if (!loop || target->largest_cluster <= 1) {
        return;
    }
    int64_t sum_bytes = count_sum_bytes(plan, loop);
    const char *obstacle = find_obstacle(plan, loop, sum_bytes);
    plan->members = obstacle ? 0 : choose_members(plan, loop, sum_bytes);
    if (plan->members) {
        take_turns(plan->kernel, loop, plan->members);
    } else if (obstacle) {
        explain(plan, loop, obstacle);
    }
}

int gpu_member_bytes(const ir_inst *meeting, int count, int threads)
{
    int bytes = 0;
    for (int i = 0; i < count; i++) {
        bytes += threads * round_up(4 * gpu_words_in(meeting->operands[i]), CHUNK_BYTES);
    }
    return bytes;
}
