// `&&` and `||`. They short-circuit only if both sides are scalars, which shows only once the right
// side is checked. So it goes into a region of its own, which is then dropped, inlined or guarded.
#include "compiler/check/checker.h"

static bool expect_bool(checker *check, value operand, ast_operator op)
{
    if (!is_bool(operand)) {
        fail_expected(check, operand,
                      arena_printf(check->memory, "a `bool` for `%s`", ast_operator_text(op)));
        report_help(check->context, "compare it, as in `x != 0`; `&` and `|` work on bits");
    }
    return is_bool(operand);
}

static bool is_harmless(const ir_region *region)
{
    IR_FOR_EACH (inst, region) {
        if (ir_has_flag(inst, OP_READS | OP_EFFECT | OP_CONTROL) || inst->op == IR_CALL ||
            inst->op == IR_ASM) {
            return false;
        }
    }
    return true;
}

static value emit_short_circuit(checker *check, value left, bool is_or, value right,
                                ir_region *aside)
{
    ir_inst *choice = emit_statement(check, IR_IF, &left.ir, 1);
    for (int side = 0; side < 2; side++) {
        ir_region *region = ir_add_region(check->kernel, choice);
        bool runs_right = side == is_or;
        if (runs_right) {
            region_splice(&(ir_builder){check->kernel, region, .before = NULL}, aside);
        }
        ir_value *result = runs_right ? emit_value(check, right) : emit_bool(check, is_or);
        ir_add_operand(check->kernel, emit_yield(check, region), result);
    }
    return value_tile(ir_add_result(check->kernel, choice, left.ir->type));
}

value evaluate_logic(checker *check, value left, ast_operator op, source_span span,
                     const ast_node *right_node)
{
    bool is_or = op == OPERATOR_OR;
    ir_region *aside = arena_alloc(check->memory, 1, sizeof *aside);
    ir_region *outer = region_enter(check, aside);
    value right = evaluate(check, right_node);
    region_leave(check, outer);
    focus(check, span);
    if (!expect_bool(check, left, op) || !expect_bool(check, right, op)) {
        return POISON;
    }
    bool are_scalars = is_scalar(left) && is_scalar(right);
    if (are_scalars && left.kind == VALUE_CONSTANT && left.bits == is_or) {
        return left;
    }
    if (are_scalars && left.kind == VALUE_TILE && !is_harmless(aside)) {
        return emit_short_circuit(check, left, is_or, right, aside);
    }
    region_splice(&check->builder, aside);
    if (left.kind == VALUE_CONSTANT && left.bits != is_or) {
        return right;
    }
    return apply_binary(check, is_or ? IR_OR : IR_AND, left, right);
}
