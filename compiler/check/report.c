// The checker's messages: the chain of calls, and help with names.
#include "compiler/check/checker.h"

#include <string.h>

#define MAX_ERRORS 100
#define MAX_SHOWN_CALLS 8
#define MAX_SHOWN_PARAMS 12

static const char *parameter_values(checker *check, const frame *shown)
{
    text_buffer out = {.memory = check->memory};
    for (int i = 0; i < shown->param_count && i < MAX_SHOWN_PARAMS; i++) {
        const variable *param = variable_at(check, shown->returned + 1 + i);
        text_printf(&out, "%s%s%s%s", i ? ", " : " with ", param->name->text,
                    is_compile_time(param->content) ? " = " : ": ",
                    value_text(check->memory, param->content));
    }
    return text_string(&out);
}

static void note_calls(checker *check)
{
    compilation *context = check->context;
    int shown_count = 0;
    for (const frame *shown = check->frame; shown; shown = shown->caller) {
        const char *name = shown->item->name->text;
        source_span nowhere = {0};
        if (shown->item->kind == ITEM_KERNEL) {
            if (shown->param_count) {
                report_context(context, nowhere, "in kernel `%s`%s", name,
                               parameter_values(check, shown));
            }
        } else if (is_library(shown->item->module)) {
            if (shown->call.start == check->library_call.start && name[0] != '_') {
                report_context(context, nowhere, "in the standard library's `%s`%s", name,
                               parameter_values(check, shown));
            }
        } else if (shown->call.start && shown_count++ < MAX_SHOWN_CALLS) {
            report_context(context, shown->call, "in `%s`, %s here%s", name,
                           shown->item->kind == ITEM_CONST ? "used" : "called",
                           parameter_values(check, shown));
        }
    }
}

static void report(checker *check, bool is_error, source_span span, const char *message)
{
    if (check->library_call.start) {
        span = check->library_call;
    }
    (is_error ? report_error : report_warning)(check->context, span.start ? span : here(check),
                                               "%s", message);
    if (!check->context->latest_dropped) {
        note_calls(check);
    }
}

value fail(checker *check, source_span span, const char *format, ...)
{
    if (has_given_up(check)) {
        check->context->latest_dropped = true;
        return POISON;
    }
    va_list arguments;
    va_start(arguments, format);
    report(check, true, span, arena_vprintf(check->memory, format, arguments));
    va_end(arguments);
    check->has_stopped = check->context->error_count - check->errors_before >= MAX_ERRORS;
    return POISON;
}

void warn(checker *check, source_span span, const char *format, ...)
{
    if (check->library_call.start || check->context->omitted_count) {
        check->context->latest_dropped = true;
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    report(check, false, span, arena_vprintf(check->memory, format, arguments));
    va_end(arguments);
}

value fail_expected(checker *check, value found, const char *what)
{
    if (is_poison(found)) {
        check->context->latest_dropped = true;
        return POISON;
    }
    fail(check, found.span, "expected %s, found %s", what, phrase(check, found));
    if (found.kind == VALUE_NONE && found.text) {
        report_help(check->context,
                    "`%s` may be left out, so use it inside `if %s != none { ... }`", found.text,
                    found.text);
    }
    return POISON;
}

bool has_failed(const checker *check)
{
    return check->context->error_count > check->errors_before;
}

// The library goes no further than its first error: the rest would be of no use to its caller.
bool has_given_up(const checker *check)
{
    return check->has_stopped || (check->library_call.start &&
                                  check->context->error_count > check->errors_before_library);
}

const char *phrase(checker *check, value operand)
{
    return value_phrase(check->memory, operand);
}

const char *type_text(checker *check, const ir_type *type)
{
    return ir_type_text(check->memory, type);
}

const char *plural(int count)
{
    return count == 1 ? "" : "s";
}

bool suggestion_offer(checker *check, const suggestion *nearest)
{
    if (nearest->best) {
        report_help(check->context, "did you mean `%s`?", nearest->best);
    }
    return nearest->best != NULL;
}

const char *foreign_name_hint(const char *name)
{
    // Each row's names are between spaces.
    static const struct {
        const char *names, *hint;
    } hints[] = {
        {" float float32 fp32 ", "the 32-bit float is `f32`, and a cast is written `x as f32`"},
        {" double float64 fp64 ", "the 64-bit float is `f64`"},
        {" half float16 fp16 __half ", "the 16-bit floats are `f16` and `bf16`"},
        {" bfloat16 __nv_bfloat16 ", "that type is `bf16`"},
        {" int8 int16 int32 int64 char short long ",
         "signed integers are `i8`, `i16`, `i32` and `i64`"},
        {" uint8 uint16 uint32 uint64 uint unsigned size_t usize ",
         "unsigned integers are `u8`, `u16`, `u32` and `u64`"},
        {" f8 fp8 float8 ", "the 8-bit floats are `f8e4m3` and `f8e5m2`"},
        {" True False ", "write `true` and `false`"},
        {" None NULL nullptr ", "write `none`"},
        {" INFINITY infinity ", "write `inf`"},
        {" threadIdx blockDim tid laneid ", "a kernel has no threads: it works on whole tiles, and "
                                            "`arange(n)` numbers their elements"},
        {" blockIdx program_id pid ", "the block's number along an axis is `bid(axis)`"},
        {" gridDim num_programs ", "the number of blocks along an axis is `num_blocks(axis)`"},
        {" num_sms NUM_SMS sm_count ", "a grid or a default may use `num_multiprocessors()`"},
        {" __syncthreads syncthreads barrier debug_barrier ",
         "leave it out: a block's accesses take effect in program order"},
        {" printf device_print ", "write `print(\"x = {}\", x)`"},
        {" device_assert assert_ ", "write `assert(c, \"text\")`"},
        {" matmul mma ", "a matrix product is written `dot(a, b)`"},
        {" not ", "`not` is written `!`"},
        {" expand_dims unsqueeze ", "a new axis is a `none` subscript: `t[:, none]`"},
        {" astype cast to ", "a cast is written `x as f32`"},
        {" concat concatenate ", "write `cat([a, b], axis = 0)`"},
        {" zeros_like ", "write `zeros(shape(t), dtype(t))`"},
        {" broadcast_to ", "write `broadcast(t, shape)`"},
        {" trans ", "write `transpose(t)`"},
        {" atomicAdd ", "write `atomic_add(a, [i], v)`"},
        {" range ", "`range` stands only in a `for`; the tile 0, 1, .., n - 1 is `arange(n)`"},
        {" static_range ", "write `@unroll for i in range(n)`"},
    };
    size_t length = strlen(name);
    for (size_t i = 0; i < sizeof hints / sizeof *hints; i++) {
        for (const char *at = strstr(hints[i].names, name); at; at = strstr(at + 1, name)) {
            if (at[-1] == ' ' && at[length] == ' ') {
                return hints[i].hint;
            }
        }
    }
    return NULL;
}
