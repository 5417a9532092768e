// `assert`, `static_assert` and `static_print`.
#include "compiler/check/checker.h"

// The text that was given, else the condition as it is written. NULL after reporting an error.
static const char *assertion_text(checker *check, const call *site)
{
    value text = site->args[1];
    if (text.kind == VALUE_ABSENT) {
        source_span span = site->args[0].span;
        check->steps += (span.end - span.start) / 4;
        return source_excerpt(check->context, span);
    }
    if (text.kind != VALUE_STRING) {
        fail_expected(check, text, "a string");
        return NULL;
    }
    return text.text;
}

static value check_assert(checker *check, const call *site)
{
    value condition = site->args[0];
    if (!is_bool(condition)) {
        return fail_expected(check, condition, "a `bool` condition");
    }
    const char *text = assertion_text(check, site);
    if (!text || (condition.kind == VALUE_CONSTANT && condition.bits)) {
        return NOTHING;
    }
    kernel_signature *signature = check->signature;
    source_place place = source_locate(check->context, here(check));
    int count = signature->assert_count;
    const signature_assert *last = count ? &signature->asserts[count - 1] : NULL;
    if (!last || last->file != place.file || last->line != place.line || last->text != text) {
        signature_assert added = {place.file, text, .line = place.line};
        ARENA_PUSH(check->memory, signature->asserts, signature->assert_count, added);
        check->steps += place.column / 16;
    }
    ir_value *operand = emit_value(check, condition);
    emit_statement(check, IR_ASSERT, &operand, 1)->index = signature->assert_count - 1;
    return NOTHING;
}

static value check_static_assert(checker *check, const call *site)
{
    bool holds = false;
    if (check->library_call.start && site->args[0].kind == VALUE_TILE) {
        return fail(check, site->span, "%s, and a compile-time constant",
                    assertion_text(check, site));
    }
    if (!expect_flag(check, site->args[0], &holds)) {
        report_help(check->context, "`require` checks at each launch, and `assert` in the kernel");
        return POISON;
    }
    bool needs_text = !holds || site->args[1].kind != VALUE_ABSENT;
    const char *text = needs_text ? assertion_text(check, site) : NULL;
    if (text && !holds) {
        fail(check, site->span, "%s%s",
             check->library_call.start ? "" : "static assertion failed: ", text);
    }
    return NOTHING;
}

static value check_static_print(checker *check, const call *site)
{
    text_buffer out = {.memory = check->memory};
    for (int i = 0; i < site->count; i++) {
        value shown = site->args[i];
        if (is_poison(shown)) {
            return POISON;
        }
        bool follows_text = i && site->args[i - 1].kind == VALUE_STRING;
        text_printf(&out, "%s", !i ? "" : follows_text ? " " : ", ");
        if (shown.kind == VALUE_STRING) {
            text_printf(&out, "%s", shown.text);
            continue;
        }
        text_printf(&out, "%s%s%s", source_excerpt(check->context, shown.span),
                    is_compile_time(shown) ? " = " : ": ", value_text(check->memory, shown));
        if (shown.kind == VALUE_CONSTANT && !is_bool(shown) && shown.type != TILE_I64) {
            text_printf(&out, " as %s", dtype_name(shown.type));
        }
    }
    report_remark(check->context, site->span, "%s", text_string(&out));
    return spend(check, (int64_t)out.length) ? NOTHING : POISON;
}

void watch_value(checker *check, const symbol *name, source_span span, value content)
{
    bool fits = content.kind != VALUE_INTEGER || content.integer == (int64_t)content.integer;
    if (!check->watches || check->library_call.start || !is_number(content) || !fits) {
        return;
    }
    if (is_untyped(content)) {
        content = cast_value(check, content, is_float(content) ? TILE_F64 : TILE_I64);
    }
    ir_value *operand = emit_value(check, content);
    ir_inst *inst = emit_statement(check, IR_WATCH, &operand, 1);
    const ast_item *owner = check->frame->item;
    inst->span = span;
    inst->text = owner->kind == ITEM_KERNEL
                     ? name->text
                     : arena_printf(check->memory, "%s.%s", owner->name->text, name->text);
}

const builtin debug_builtins[] = {
    {"print", check_print, {"format", "end=", "rows=", "block=", "..."}, 0},
    {"static_print", check_static_print, {"..."}, 0},
    {"assert", check_assert, {"c", "text?"}, 0},
    {"static_assert", check_static_assert, {"c", "text?"}, 0},
    {0},
};
