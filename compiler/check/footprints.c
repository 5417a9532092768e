// Finds how a kernel uses each array, so that a launch can tell whether two may share memory.
#include "compiler/analysis/stretches.h"
#include "compiler/check/checker.h"

#include <stdlib.h>
#include <string.h>

// What holds along one axis of an array for every access so far.
typedef struct {
    place_form form; // not known once two accesses disagree
    int partner;     // the axis with the other half of a division, else this one
} axis_claim;

typedef struct {
    axis_claim axes[TILE_MAX_RANK];
    stretch *stretches[TILE_MAX_RANK]; // for the axes whose claims fail; NULL once these do too
    bool is_linked;                    // linked code may touch any part of it
    const ir_inst *widest;
    unsigned told; // the grid's axes that the accesses up to `widest` tell
} array_claims;

static bool is_half(place_form form)
{
    return form.kind == TERM_QUOTIENT || form.kind == TERM_REMAINDER;
}

// Equal for forms that give each block the same stretches of an axis, if their rests are too.
static uint64_t key_of(place_form form)
{
    uint64_t term = mix_keys(form.term, is_half(form) ? form.kind : 0);
    return mix_keys(term, mix_keys(form.base, (uint64_t)form.factor));
}

// -1 if the axis does not tell the block.
static int find_partner(const place_form *forms, int rank, int axis)
{
    place_form own = forms[axis];
    for (int other = 0; other < rank && is_half(own); other++) {
        if (forms[other].is_known && is_half(forms[other]) && forms[other].kind != own.kind &&
            forms[other].term == own.term && forms[other].turn == own.turn) {
            return other;
        }
    }
    return own.kind == TERM_BID || own.kind == TERM_TURN ? axis : -1;
}

static void add_claims(axis_claim *claims, bool is_first, const place_form *table,
                       const ir_inst *inst)
{
    int rank = inst->access->rank;
    place_form forms[TILE_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        forms[axis] = access_place_form(table, inst, axis);
    }
    for (int axis = 0; axis < rank; axis++) {
        axis_claim own = {forms[axis], find_partner(forms, rank, axis)};
        axis_claim *all = &claims[axis];
        *all = is_first ? own : *all;
        all->form.is_known &= own.form.is_known && own.partner >= 0 &&
                              own.partner == all->partner && key_of(own.form) == key_of(all->form);
        all->form.low = own.form.low < all->form.low ? own.form.low : all->form.low;
        all->form.high = own.form.high > all->form.high ? own.form.high : all->form.high;
    }
}

static bool keeps_blocks_apart(place_form form)
{
    return form.is_known && form.high - form.low < llabs(form.factor);
}

static axis_owner owner_of(const axis_claim *claims, int axis)
{
    place_form form = claims[axis].form;
    int partner = claims[axis].partner;
    if (!keeps_blocks_apart(form) || !keeps_blocks_apart(claims[partner].form) ||
        claims[partner].partner != axis) {
        return (axis_owner){0};
    }
    // A stretch starts at a multiple of its length if it can, so that a part of it has its key.
    int64_t length = llabs(form.factor);
    int64_t start = form.low - (form.low % length + length) % length;
    start = form.high < start + length ? start : form.low;
    return (axis_owner){form.axes, is_half(form), .key = mix_keys(key_of(form), (uint64_t)start)};
}

static void note_access(array_footprint *footprint, const ir_inst *inst)
{
    bool is_atomic = inst->op == IR_ATOMIC;
    footprint->reads |= inst->op == IR_LOAD || (is_atomic && inst->access->atomic == ATOMIC_LOAD);
    bool updates = is_atomic && inst->access->atomic != ATOMIC_LOAD;
    bool is_private = inst->access->scope == SCOPE_BLOCK; // to other blocks, a plain write
    footprint->writes |= inst->op == IR_STORE || (updates && is_private);
    footprint->by_offset |= inst->access->by_offset;
    footprint->updates |= updates && !is_private;
}

const char *footprint_place(checker *check, const ir_inst *access)
{
    source_place place =
        source_locate_line(check->context, access ? access->span : (source_span){0});
    const char *slash = place.line ? strrchr(place.file, '/') : NULL;
    return place.line
               ? arena_printf(check->memory, "%s:%d", slash ? slash + 1 : place.file, place.line)
               : NULL;
}

static void claim_accesses(checker *check, const place_form *forms, array_claims *claims)
{
    signature_param *params = check->signature->params;
    IR_WALK (inst, check->kernel->body) {
        if (inst->access) {
            array_footprint *footprint = &params[inst->access->param].footprint;
            add_claims(claims[inst->access->param].axes, !footprint_is_touched(footprint), forms,
                       inst);
            note_access(footprint, inst);
        }
        // Linked code may touch any part of an array.
        for (const ir_argument *given = inst->arguments;
             given && given < inst->arguments + inst->argument_count; given++) {
            if (given->is_array) {
                params[given->param].footprint.reads = true;
                params[given->param].footprint.writes |= given->is_written;
                claims[given->param].is_linked = true;
                claims[given->param].widest = inst;
            }
        }
    }
    for (int i = 0; i < check->signature->param_count; i++) {
        for (int axis = 0; axis < params[i].rank && !claims[i].is_linked; axis++) {
            params[i].footprint.owners[axis] = owner_of(claims[i].axes, axis);
            if (!params[i].footprint.owners[axis].grid_axes) {
                claims[i].stretches[axis] = ARENA_NEW(check->memory, stretch, 1);
            }
        }
        memset(claims[i].axes, 0, sizeof claims[i].axes);
    }
}

// Tries stretches of run-time lengths. The claims are made again, to see which access ends one.
static void measure_access(prover *by, array_claims *array, const ir_inst *inst)
{
    add_claims(array->axes, !array->widest, by->places, inst);
    unsigned told = 0;
    for (int axis = 0; axis < inst->access->rank; axis++) {
        stretch **kept = &array->stretches[axis];
        *kept = *kept && stretch_add_access(by, *kept, inst, axis) ? *kept : NULL;
        told |= owner_of(array->axes, axis).grid_axes | (*kept ? (*kept)->grid_axes : 0);
    }
    array->widest = !array->widest || told != array->told ? inst : array->widest;
    array->told = told;
}

// Leaves in the signature only the steps that its footprints name.
static void keep_proofs(checker *check, premises *given, const array_claims *claims)
{
    kernel_signature *signature = check->signature;
    int *copies = ARENA_NEW(check->memory, int, MAX_DERIVED_STEPS);
    derivation kept = {0};
    for (int i = 0; i < signature->param_count; i++) {
        array_footprint *footprint = &signature->params[i].footprint;
        footprint->in_step =
            footprint->in_doubt ? keep_step(given, &kept, copies, footprint->in_step) : 0;
        for (int axis = 0; axis < signature->params[i].rank; axis++) {
            const stretch *own = claims[i].stretches[axis];
            if (!own || !own->grid_axes) {
                continue;
            }
            host_step choice = {HOST_SELECT, TILE_I64,
                                .operands = {own->holds, own->length, step_int(given, 0)}};
            int length = step_add(given, choice);
            if (length != NO_STEP) {
                axis_owner *owner = &footprint->owners[axis];
                *owner = (axis_owner){own->grid_axes, .key = own->key, .is_measured = true};
                owner->length = keep_step(given, &kept, copies, length);
                owner->start = keep_step(given, &kept, copies, own->start);
            }
        }
        footprint->widest_at = footprint_place(check, claims[i].widest);
    }
    signature->proof_steps = kept.steps;
    signature->proof_step_count = kept.step_count;
}

void find_footprints(checker *check)
{
    prover *by = prover_new(check->kernel);
    array_claims *claims = ARENA_NEW(check->memory, array_claims, check->signature->param_count);
    claim_accesses(check, by->places, claims);
    IR_WALK (inst, check->kernel->body) {
        if (inst->access && !claims[inst->access->param].is_linked) {
            measure_access(by, &claims[inst->access->param], inst);
        }
    }
    find_rereads(check, by);
    keep_proofs(check, by->given, claims);
}
