// Whether the body takes one tile of a parameter's extent to hold a whole number of elements.
//
// `min(next_pow2(N), 1024)` is below some N, and `next_pow2(D)` of a constant could be any tile
// size, so such a default does not tell what a value in its place must cover. The body does: it
// either steps through the row, or only ever starts at 0.
#include "compiler/check/checker.h"

// Of the operations between a number and a bound that is made of it.
#define MOST_DEPTH 4

// What the uses of a number as a bound say of its row. The greatest of them counts.
typedef enum {
    UNSEEN,
    WHOLE,
    STEPPED
} finding;

static finding greater(finding a, finding b)
{
    return a > b ? a : b;
}

// WHOLE if the bound is the number, but for clamps and casts; STEPPED for such as `N - i * W`.
static finding judge_bound(const ir_value *bound, value number, int depth)
{
    exact_int constant = 0;
    scalar_bits bits = 0;
    if (get_integer(number, &constant)) {
        return ir_is_constant(bound, &bits) && constant == (exact_int)bits ? WHOLE : UNSEEN;
    }
    const ir_inst *inst = bound->inst;
    if (!inst || depth > MOST_DEPTH) {
        return UNSEEN;
    }
    if (inst->op == number.ir->inst->op && inst->index == number.ir->inst->index) {
        return WHOLE;
    }
    bool is_shaping = ir_is_shaping(inst);
    finding found = UNSEEN;
    for (int i = 0; (is_shaping || ir_has_flag(inst, OP_ELEMENTWISE)) && i < inst->operand_count;
         i++) {
        found = greater(found, judge_bound(inst->operands[i], number, depth + !is_shaping));
    }
    bool keeps = is_shaping || inst->op == IR_CAST || inst->op == IR_MIN || inst->op == IR_MAX;
    return found == UNSEEN || keeps ? found : STEPPED;
}

// The n of `arange(n)`, or 0 for anything else.
static int count_from_zero(const ir_value *indices)
{
    while (ir_is_shaping(indices->inst) || ir_match(indices, IR_CAST)) {
        indices = indices->inst->operands[0];
    }
    return ir_match(indices, IR_ARANGE) ? indices->type.shape[0] : 0;
}

// The n of an access to the first n elements along an axis, or else 0.
static int reach_from_zero(const ir_inst *access, int axis)
{
    const ir_value *position = ir_access_position(access, axis);
    int along = access->access->tile_axis[axis];
    scalar_bits bits = 0;
    if (along < 0) {
        return count_from_zero(position);
    }
    return ir_is_constant(position, &bits) && bits == 0 ? ir_access_type(access)->shape[along] : 0;
}

// Of a tile that reaches so far from 0, and is cut off at `bound`.
static finding judge_tile(int reach, const ir_value *bound, const cover *covered)
{
    finding found = judge_bound(bound, covered->least, 0);
    if (found != WHOLE || reach == covered->given) {
        return found;
    }
    return reach > 0 && reach < covered->given ? UNSEEN : STEPPED;
}

static bool is_held_whole(const ir_kernel *kernel, const cover *covered)
{
    finding found = UNSEEN;
    IR_WALK (inst, kernel->body) {
        for (int axis = 0; ir_has_flag(inst, OP_ACCESS) && axis < inst->access->rank; axis++) {
            found = greater(found, judge_tile(reach_from_zero(inst, axis),
                                              ir_access_upper(inst, axis), covered));
        }
        if (inst->op == IR_LT && inst->results[0]->type.rank) {
            found = greater(
                found, judge_tile(count_from_zero(inst->operands[0]), inst->operands[1], covered));
        }
    }
    return found == WHOLE;
}

void settle_covers(checker *check)
{
    kernel_signature *signature = check->signature;
    for (int i = check->cover_count - 1; i >= 0; i--) {
        const cover *covered = &check->covers[i];
        if (!covered->is_doubtful) {
            continue;
        }
        if (!is_held_whole(check->kernel, covered)) {
            signature->requirement_count--;
            for (int k = covered->requirement; k < signature->requirement_count; k++) {
                signature->requirements[k] = signature->requirements[k + 1];
            }
        } else if (covered->least.kind != VALUE_TILE && covered->usual.kind != VALUE_TILE) {
            fail(check, covered->constant->span, "`%s` = %lld would drop part of a row of %s",
                 covered->constant->name->text, (long long)covered->given,
                 value_text(check->memory, covered->least));
            report_help(check->context, "the kernel takes the row as one tile, so it needs %s",
                        covered->text);
        }
    }
}
