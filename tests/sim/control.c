// Branches, calls and exits, and the instructions that change nothing in a simulator.
#include "tests/sim/machine.h"

static const instruction *instruction_at(const warp *w, int index)
{
    return &w->launch->module->code.at[index];
}

static void run_branch(warp *w, const instruction *in)
{
    warp_jump(w, w->active, instruction_at(w, in->target));
}

// Sends the active lanes whose first operand equals `value` to `target`.
static uint32_t jump_if_equal(warp *w, const instruction *in, uint32_t value, int target)
{
    const uint64_t *values = source(w, in, 0);
    uint32_t lanes = 0;
    for (int lane = 0; lane < LANES; lane++) {
        lanes |= (uint32_t)((uint32_t)values[lane] == value) << lane;
    }
    if (lanes & w->active) {
        warp_jump(w, lanes & w->active, instruction_at(w, target));
    }
    return lanes;
}

static void run_case(warp *w, const instruction *in)
{
    jump_if_equal(w, in, (uint32_t)source(w, in, 1)[0], in->target);
}

static void copy_local(warp *w, uint64_t to, uint64_t from, uint32_t size)
{
    for (uint32_t rest = w->active; rest; rest &= rest - 1) {
        int lane = first_lane(rest);
        memmove(place_at(w, lane, SPACE_LOCAL, to, size, 1).bytes,
                place_at(w, lane, SPACE_LOCAL, from, size, 1).bytes, size);
    }
}

static void run_call(warp *w, const instruction *in)
{
    const ptx_function *callee = w->launch->module->functions.at[in->target];
    for (int i = 0; i < callee->parameters.count; i++) {
        const parameter *to = &callee->parameters.at[i];
        copy_local(w, to->offset, item(w, &in->operands[0], i + 1)[0], to->size);
    }
    for (uint32_t rest = w->active; rest; rest &= rest - 1) {
        w->own.registers[callee->link_slot].lane[first_lane(rest)] =
            (uint64_t)(in + 1 - instruction_at(w, 0));
    }
    warp_jump(w, w->active, instruction_at(w, callee->first));
}

static void run_result(warp *w, const instruction *in)
{
    const parameter *result = &w->launch->module->functions.at[in->target]->result;
    copy_local(w, source(w, in, 0)[0], result->offset, result->size);
}

static void run_return(warp *w, const instruction *in)
{
    for (uint32_t rest = w->active; rest;) {
        uint32_t link = (uint32_t)source(w, in, 0)[first_lane(rest)];
        rest &= ~jump_if_equal(w, in, link, (int)link);
    }
}

static void run_exit(warp *w, const instruction *in)
{
    (void)in;
    warp_exit(w, w->active);
}

static void run_trap(warp *w, const instruction *in)
{
    (void)in;
    fault(w, first_lane(w->active), CUDA_ERROR_LAUNCH_FAILED, "the kernel traps");
}

static void run_sleep(warp *w, const instruction *in)
{
    (void)in;
    warp_pause(w, PATH_YIELDED);
}

static void run_nothing(warp *w, const instruction *in)
{
    (void)w;
    (void)in;
}

// The registers that a block is launched with are a pool, which its warps give to and take from.
static void run_set_registers(warp *w, const instruction *in)
{
    uint32_t wanted = uniform_value(w, in, 0);
    uint32_t held = w->register_limit;
    if (wanted < 24 || wanted > 256 || wanted % 8) {
        fault_illegal(w, "the register count must be a multiple of 8 from 24 to 256");
    }
    if (!held || w->index / 4 * 4 + 4 > w->launch->warps_per_block) {
        fault_illegal(w, "setmaxnreg needs whole warpgroups, and .maxnreg or .reqntid");
    }
    if (has(in->form, MOD_INC) ? wanted < held : wanted > held) {
        fault_illegal(w, "setmaxnreg goes the wrong way from %u registers", held);
    }
    if (wanted > held + w->block->spare_registers) {
        warp_retry_later(w);
        return;
    }
    w->block->spare_registers += held - wanted;
    w->register_limit = wanted;
    cluster_signal(w->cluster);
}

// Launches run one after another, so there is nothing to wait for. It is only noted who has asked.
static void run_await_launches(warp *w, const instruction *in)
{
    (void)in;
    w->unordered &= ~w->active;
    w->block->is_unordered = false;
}

const opcode control_opcodes[] = {
    {"bra", "l", NO_TYPE, "uni", .run = run_branch},
    {"ret", "", NO_TYPE, "uni", .run = run_exit},
    {"exit", "", NO_TYPE, "", .run = run_exit},
    {"trap", "", NO_TYPE, "", .run = run_trap},
    {"#case", "", NO_TYPE, "", .run = run_case},
    {"#call", "", NO_TYPE, "", .run = run_call},
    {"#result", "", NO_TYPE, "", .run = run_result},
    {"#return", "", NO_TYPE, "", .run = run_return},
    {"#print", "", NO_TYPE, "", .run = run_print},
    {"nanosleep", "s", ONLY(U32), "", .run = run_sleep},
    {"setmaxnreg", "s", ONLY(U32), "inc dec sync aligned", .run = run_set_registers},
    {"griddepcontrol.wait", "", NO_TYPE, "", .run = run_await_launches},
    {"griddepcontrol.launch_dependents", "", NO_TYPE, "", .run = run_nothing},
    {"prefetch", "a", NO_TYPE, "global local const param tensormap hints", .run = run_nothing},
    {"cp.async.bulk.prefetch.L2.global", "as?s", NO_TYPE, CACHE_HINTS, .run = run_nothing},
    {"cp.async.bulk.prefetch.tensor", "a?s", NO_TYPE, "1d 2d 3d 4d 5d global tile" CACHE_HINTS,
     .run = run_nothing},
    {"createpolicy", "d?s", ONLY(B64), "hints", .run = run_nothing},
    {0},
};
