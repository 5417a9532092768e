// Finishes a parsed module. LLVM declares a register for every value, and a warp's copy of them
// all would not fit a cache, so registers whose lives do not overlap share a slot.
#include <stdlib.h>

#include "tests/sim/parser.h"

// Functions rank below kernels, so that lanes return from a call before the others run on.
enum {
    KERNEL_RANK = 1 << 30
};

typedef struct {
    int first, last; // instructions, counted from the function's start; first is -1 if unused
    bool starts_written, is_watched;
    int slot;
    int next_starting, next_ending;
} life;

// What surrounds an instruction.
typedef struct {
    int loop_first, loop_last; // the extent of the overlapping loops around it
    int last_label;            // the nearest branch target at or before it
    int starting, ending;      // lists of the lives that start and end here
} position;

typedef struct {
    ptx_function *function;
    instruction *code;
    int count;
    life *lives;
    position *positions;
} packer;

static bool is_named(const instruction *in, const char *name)
{
    return strcmp(in->form->op->name, name) == 0;
}

static bool is_branch(const instruction *in)
{
    return in->target >= 0 && (is_named(in, "bra") || is_named(in, "#case"));
}

static void find_loops(packer *k)
{
    position *at = k->positions;
    for (int i = 0; i < k->count; i++) {
        at[i] = (position){i, i, 0, -1, -1};
    }
    for (int i = 0; i < k->count; i++) {
        if (is_branch(&k->code[i])) {
            int target = k->code[i].target - k->function->first;
            at[target].last_label = target;
            at[target].loop_last = i > at[target].loop_last ? i : at[target].loop_last;
        }
    }
    for (int i = 1; i < k->count; i++) {
        at[i].last_label = at[i].last_label ? at[i].last_label : at[i - 1].last_label;
        if (at[i - 1].loop_last >= i) {
            at[i].loop_first = at[i - 1].loop_first;
            if (at[i - 1].loop_last > at[i].loop_last) {
                at[i].loop_last = at[i - 1].loop_last;
            }
        }
    }
    for (int i = k->count - 2; i >= 0; i--) {
        if (at[i + 1].loop_first <= i) {
            at[i].loop_last = at[i + 1].loop_last;
        }
    }
}

static void note_use(packer *k, int slot, int index, bool overwrites)
{
    if (slot < 0) {
        return;
    }
    life *used = &k->lives[slot];
    if (used->first < 0) {
        used->first = index;
        used->starts_written = overwrites;
    } else if (used->first == index) {
        used->starts_written &= overwrites;
    }
    used->last = index;
}

static void find_lives(packer *k)
{
    for (int i = 0; i < k->function->register_count; i++) {
        k->lives[i].first = -1;
    }
    for (int i = 0; i < k->count; i++) {
        const instruction *in = &k->code[i];
        note_use(k, in->guard, i, false);
        for (int n = 0; n < in->operand_count; n++) {
            const operand *op = &in->operands[n];
            for (int item = 0; item < op->count; item++) {
                note_use(k, op->slots[item], i, op->is_written && in->guard < 0);
            }
        }
    }
}

static bool watch(packer *k, const operand *registers)
{
    bool changed = false;
    for (int item = 0; item < registers->count; item++) {
        if (registers->slots[item] >= 0) {
            changed |= !k->lives[registers->slots[item]].is_watched;
            k->lives[registers->slots[item]].is_watched = true;
        }
    }
    return changed;
}

// A wgmma owns its registers, and their copies, after their last mention in the text.
static void find_watched(packer *k)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (const instruction *in = k->code; in < k->code + k->count; in++) {
            if (in->operand_count > 2 && in->form->k && is_named(in, "wgmma.mma_async")) {
                k->function->uses_wgmma = true;
                changed |= watch(k, &in->operands[0]);
                changed |= in->operands[1].count > 1 && watch(k, &in->operands[1]);
            } else if (k->function->uses_wgmma && is_named(in, "mov")) {
                int from = in->operands[1].slots[0];
                changed |= from >= 0 && k->lives[from].is_watched && watch(k, &in->operands[0]);
            }
        }
    }
}

// A value that is not written and used up in one straight run may live round its loops.
static void widen_lives(packer *k)
{
    for (int i = 0; i < k->function->presets.count; i++) {
        life *fixed = &k->lives[k->function->presets.at[i].slot];
        *fixed = (life){.first = 0, .last = k->count - 1};
    }
    k->lives[k->function->link_slot] = (life){.first = 0, .last = k->count - 1};
    for (int i = 0; i < k->function->register_count; i++) {
        life *one = &k->lives[i];
        if (one->first < 0) {
            continue;
        }
        if (one->is_watched) {
            one->first = 0;
            one->last = k->count - 1;
        } else if (!one->starts_written || k->positions[one->last].last_label > one->first) {
            one->first = k->positions[one->first].loop_first;
            one->last = k->positions[one->last].loop_last;
        }
        one->next_starting = k->positions[one->first].starting;
        k->positions[one->first].starting = i;
        one->next_ending = k->positions[one->last].ending;
        k->positions[one->last].ending = i;
    }
}

static int assign_slots(packer *k, int next_slot)
{
    LIST(int) unused = {0};
    for (int i = 0; i < k->count; i++) {
        for (int r = k->positions[i].starting; r >= 0; r = k->lives[r].next_starting) {
            k->lives[r].slot = unused.count ? unused.at[--unused.count] : next_slot++;
        }
        for (int r = k->positions[i].ending; r >= 0; r = k->lives[r].next_ending) {
            *LIST_ADD(unused) = k->lives[r].slot;
        }
    }
    free(unused.at);
    return next_slot;
}

static void rename_slot(const packer *k, instruction *in, int *slot)
{
    if (*slot >= 0) {
        in->watched |= k->lives[*slot].is_watched;
        *slot = k->lives[*slot].slot;
    }
}

static void rename_slots(packer *k)
{
    ptx_function *function = k->function;
    for (int i = 0; i < k->count; i++) {
        instruction *in = &k->code[i];
        in->rank = function->first + i + (function->is_kernel ? KERNEL_RANK : 0);
        rename_slot(k, in, &in->guard);
        for (int n = 0; n < in->operand_count; n++) {
            for (int item = 0; item < in->operands[n].count; item++) {
                rename_slot(k, in, &in->operands[n].slots[item]);
            }
        }
    }
    for (int i = 0; i < function->presets.count; i++) {
        function->presets.at[i].slot = k->lives[function->presets.at[i].slot].slot;
    }
    function->link_slot = k->lives[function->link_slot].slot;
}

// Gives the function slots from `first_slot` on, and returns the first that it leaves free.
static int pack_registers(ptx_function *function, int first_slot)
{
    packer k = {function, function->module->code.at + function->first,
                function->end - function->first, NULL, NULL};
    k.lives = allocate_zeroed((size_t)function->register_count * sizeof *k.lives);
    k.positions = allocate_zeroed((size_t)k.count * sizeof *k.positions);
    find_loops(&k);
    find_lives(&k);
    find_watched(&k);
    widen_lives(&k);
    function->register_count = assign_slots(&k, first_slot);
    rename_slots(&k);
    free(k.lives);
    free(k.positions);
    return function->register_count;
}

typedef enum {
    UNSEEN,
    ENTERED,
    FINISHED,
} visit;

static void adopt_callees(parser *p, ptx_function *kernel, const ptx_function *caller,
                          visit *visits)
{
    for (int i = 0; i < caller->callees.count; i++) {
        int index = caller->callees.at[i];
        const ptx_function *callee = p->module->functions.at[index];
        if (!callee->is_defined || visits[index] == ENTERED) {
            parse_error(p, "'%.*s' %s", callee->name.length, callee->name.start,
                        callee->is_defined ? "is recursive, which is not simulated"
                                           : "is called but not defined");
        }
        if (visits[index] == UNSEEN) {
            visits[index] = ENTERED;
            adopt_callees(p, kernel, callee, visits);
            visits[index] = FINISHED;
            for (int n = 0; n < callee->presets.count; n++) {
                *LIST_ADD(kernel->presets) = callee->presets.at[n];
            }
        }
    }
}

// Static variables come first. All dynamic ones start at one address after them.
static void lay_out_shared(parser *p, ptx_function *kernel)
{
    ptx_module *module = p->module;
    uint32_t *offsets = arena_take(&module->pool, (size_t)module->shared.count * sizeof *offsets);
    uint32_t top = SHARED_START;
    uint32_t dynamic_alignment = 16;
    for (int i = 0; i < kernel->presets.count; i++) {
        const preset *use = &kernel->presets.at[i];
        if (use->special >= 0 || offsets[use->variable]) {
            continue;
        }
        const shared_variable *variable = &module->shared.at[use->variable];
        if (!variable->is_dynamic) {
            offsets[use->variable] = (uint32_t)round_up(top, variable->alignment);
            top = offsets[use->variable] + variable->size;
        } else if (variable->alignment > dynamic_alignment) {
            dynamic_alignment = variable->alignment;
        }
        if (top - SHARED_START > 48 * 1024) {
            parse_error(p, "a kernel may have 48 KiB of static shared memory");
        }
    }
    kernel->dynamic_start = (uint32_t)round_up(top, dynamic_alignment);
    kernel->static_shared = kernel->dynamic_start - SHARED_START;
    for (int i = 0; i < module->shared.count; i++) {
        offsets[i] = module->shared.at[i].is_dynamic ? kernel->dynamic_start : offsets[i];
    }
    kernel->shared_offsets = offsets;
}

void link_module(parser *p)
{
    ptx_module *module = p->module;
    int function_slots = 0;
    for (int i = 0; i < module->functions.count; i++) {
        ptx_function *function = module->functions.at[i];
        if (function->is_defined && !function->is_kernel) {
            function_slots = pack_registers(function, function_slots);
        }
    }
    for (int i = 0; i < module->functions.count; i++) {
        ptx_function *kernel = module->functions.at[i];
        if (kernel->is_defined && kernel->is_kernel) {
            pack_registers(kernel, function_slots);
            size_t size = (size_t)module->functions.count * sizeof(visit);
            adopt_callees(p, kernel, kernel, arena_take(&module->pool, size));
            lay_out_shared(p, kernel);
        }
    }
}
