// `print`. A format is spelled as in Python, and becomes a conversion of C's, so that the
// interpreter and a GPU hand the same one to a `printf`.
#include "compiler/check/checker.h"

#include <string.h>

#define DIGITS "0123456789"
#define MOST_DIGITS 3
// A larger tile is shown in rows.
#define MOST_ON_A_LINE 16
// The values come after `format`, `end`, `rows` and `block`.
#define FIRST_VALUE 4

// What stands between `{:` and `}`.
typedef struct {
    const char *text;  // all of it, for messages; "" for a plain `{}`
    const char *flags; // as C spells them, with the width and the precision
    char letter;       // or 0
    bool has_prefix;   // `#`
    bool only_pads;
} format_spec;

// Copies the format up to its next `{}` or `{:`, and gives that, or NULL at the end.
static const char *copy_piece(text_buffer *piece, const char *format)
{
    while (*format && strncmp(format, "{}", 2) != 0 && strncmp(format, "{:", 2) != 0) {
        bool is_doubled = (*format == '{' || *format == '}') && format[1] == *format;
        text_append(piece, format, 1);
        format += 1 + is_doubled;
    }
    return *format ? format : NULL;
}

static bool accept(const char **at, const char *among)
{
    bool is_there = **at && strchr(among, **at);
    *at += is_there;
    return is_there;
}

// Gives what follows the braces at `open`, or NULL after reporting an error.
static const char *read_spec(checker *check, value format, const char *open, format_spec *spec)
{
    const char *start = open + 1 + (open[1] == ':');
    const char *at = start;
    bool is_left = accept(&at, "<");
    if (!is_left) {
        accept(&at, ">");
    }
    accept(&at, "-");
    const char *flags = at;
    bool has_sign = at[-1] != '-' && accept(&at, "+ ");
    spec->has_prefix = accept(&at, "#");
    bool has_zeros = accept(&at, "0");
    size_t width = strspn(at, DIGITS);
    at += width;
    bool has_point = accept(&at, ".");
    size_t precision = strspn(at, DIGITS);
    at += precision;
    spec->flags =
        arena_printf(check->memory, "%s%.*s", is_left ? "-" : "", (int)(at - flags), flags);
    spec->only_pads = !has_sign && !spec->has_prefix && !has_zeros && !has_point;
    if (accept(&at, "dxXofeEgG")) {
        spec->letter = at[-1];
    }
    spec->text = arena_string(check->memory, start, strcspn(start, "}"));
    if (*at == '}' && width <= MOST_DIGITS && precision <= MOST_DIGITS &&
        has_point == (precision > 0)) {
        return at + 1;
    }
    fail(check, format.span, "`print` has no format `{:%s%s`", spec->text,
         strchr(start, '}') ? "}" : "");
    report_help(
        check->context,
        "its parts, each optional, are `<` or `>`, `+` or a space, `#`, `0`, a width, `.` and "
        "a precision (both below 1000), and one of `d x X o f e E g G`: `{:08.3f}`");
    return NULL;
}

// Converts the number to what its directive takes. NULL after reporting an error.
static const char *find_directive(checker *check, const format_spec *spec, value *number)
{
    static const tile_dtype unsigned_types[] = {
        [1] = TILE_U8, TILE_U16, [4] = TILE_U32, [8] = TILE_U64};
    arena *memory = check->memory;
    int letter = spec->letter ? spec->letter : is_float(*number) ? 'g' : 'd';
    if (is_bool(*number) && !spec->letter && spec->only_pads) {
        return arena_printf(memory, "%%%ss", spec->flags);
    }
    if (strchr("feEgG", letter)) {
        *number = is_float(*number) ? *number : cast_value(check, *number, TILE_F64);
        return arena_printf(memory, "%%%s%c", spec->flags, letter);
    }
    if (is_float(*number)) {
        fail(check, number->span, "`{:%s}` takes integers, not %s", spec->text,
             phrase(check, *number));
        report_help(check->context, "floats take `f`, `e` and `g`; `bitcast` gives their bits");
        return NULL;
    }
    if (letter == 'd' && spec->has_prefix) {
        fail(check, number->span, "`{:%s}` has `#`, but a decimal integer has no prefix",
             spec->text);
        return NULL;
    }
    if (letter != 'd' || is_bool(*number)) {
        *number = cast_value(check, *number, unsigned_types[dtype_bytes(number->type)]);
    }
    return arena_printf(memory, "%%%sll%c", spec->flags,
                        letter == 'd' && number->type == TILE_U64 ? 'u' : letter);
}

typedef struct {
    const char **pieces, **directives;
    ir_value **operands;
    int count;
    text_buffer piece; // the text since the last operand
    value rows;        // as it was given
} printed;

static bool goes_in_rows(const printed *out, value shown)
{
    ir_type type = type_of(shown);
    bool is_large = ir_element_count(&type) > MOST_ON_A_LINE;
    return type.rank > 1 && (out->rows.kind == VALUE_ABSENT ? is_large : out->rows.bits);
}

// Makes the text end with a line, so that the tile's first row stands over the others.
static void start_rows(printed *out)
{
    text_buffer *piece = &out->piece;
    while (piece->length && piece->data[piece->length - 1] == ' ') {
        piece->data[--piece->length] = '\0';
    }
    if (piece->length ? piece->data[piece->length - 1] != '\n' : out->count > 0) {
        text_printf(piece, "\n");
    }
}

static bool add_value(checker *check, printed *out, const format_spec *spec, value shown)
{
    bool is_text =
        shown.kind != VALUE_REAL && shown.kind != VALUE_CONSTANT && is_compile_time(shown);
    if (is_text && !*spec->text) {
        const char *text =
            shown.kind == VALUE_STRING ? shown.text : value_text(check->memory, shown);
        text_printf(&out->piece, "%s", text);
        return spend(check, shown.kind == VALUE_STRING ? (int64_t)strlen(text) : 1);
    }
    if (is_text && !is_number(shown)) {
        fail(check, shown.span, "`{:%s}` takes numbers, not %s", spec->text, phrase(check, shown));
        return false;
    }
    if (shown.kind == VALUE_INTEGER && shown.integer > INT64_MAX) {
        shown = adopt(check, shown, TILE_U64);
    }
    shown = shown.kind == VALUE_REAL ? cast_value(check, shown, TILE_F64) : settle(check, shown);
    if (is_poison(shown)) {
        return false;
    }
    bool in_rows = goes_in_rows(out, shown);
    format_spec columns = {"", is_float(shown) ? "10" : "5", .only_pads = true};
    const char *directive =
        find_directive(check, in_rows && !*spec->text ? &columns : spec, &shown);
    if (!directive) {
        return false;
    }
    if (in_rows) {
        start_rows(out);
        directive = arena_printf(check->memory, "\n%s", directive);
    }
    out->operands[out->count] = emit_value(check, shown);
    out->directives[out->count] = directive;
    out->pieces[out->count++] = text_string(&out->piece);
    out->piece = (text_buffer){.memory = check->memory};
    return spend(check, 1);
}

static value fail_count(checker *check, const call *site, const char *problem)
{
    fail(check, site->span, "`print` has %s", problem);
    report_help(
        check->context,
        "each value goes where `{}` or a format such as `{:5d}` stands: `print(\"x = {}\", x)`");
    return POISON;
}

// Whether this is the block that `block` names, by a number or a list of them; true if it is
// absent.
static value is_chosen_block(checker *check, value block)
{
    value is_chosen = value_bool(true);
    bool is_list = block.kind == VALUE_LIST;
    int count = is_list ? block.count : 1;
    if (count < 1 || count > 3) {
        return fail(check, block.span, "a block has 1 to 3 numbers, not %d", count);
    }
    for (int axis = 0; axis < 3 && block.kind != VALUE_ABSENT; axis++) {
        value number = axis >= count ? value_integer(0) : is_list ? block.items[axis] : block;
        if (!is_integer(number) || !is_scalar(number)) {
            return fail_expected(check, number, "a scalar integer, or a list of them, for `block`");
        }
        number = convert_index(check, number);
        if (is_poison(number)) {
            return number;
        }
        value own = emit_leaf(check, IR_BLOCK_ID, axis, TILE_I64);
        value is_same = apply_binary(check, IR_EQ, own, number);
        is_chosen = axis ? apply_binary(check, IR_AND, is_chosen, is_same) : is_same;
    }
    return is_chosen;
}

static value emit_chosen_print(checker *check, const printed *out, value block)
{
    value is_chosen = is_chosen_block(check, block);
    if (is_poison(is_chosen)) {
        return POISON;
    }
    branch choice;
    if (is_chosen.kind == VALUE_TILE) {
        branch_begin(check, &choice, is_chosen.ir);
    }
    ir_inst *inst = emit_statement(check, IR_PRINT, out->operands, out->count);
    inst->pieces = out->pieces;
    inst->directives = out->directives;
    if (is_chosen.kind == VALUE_TILE) {
        branch_else(check);
        branch_end(check);
    }
    return NOTHING;
}

value check_print(checker *check, const call *site)
{
    value format = site->args[0];
    value end = site->args[1];
    if (format.kind != VALUE_STRING) {
        fail_expected(check, format, "a string");
        report_help(check->context, "write `print(\"x = {}\", x)`");
        return POISON;
    }
    if (end.kind != VALUE_ABSENT && end.kind != VALUE_STRING) {
        return fail_expected(check, end, "a string");
    }
    printed out = {.piece = {.memory = check->memory}, .rows = site->args[2]};
    if (!expect_flag(check, out.rows, &(bool){false})) {
        return POISON;
    }
    out.pieces = ARENA_NEW(check->memory, const char *, site->count);
    out.directives = ARENA_NEW(check->memory, const char *, site->count);
    out.operands = ARENA_NEW(check->memory, ir_value *, site->count);
    const char *rest = format.text;
    for (int i = FIRST_VALUE; i < site->count; i++) {
        const char *open = copy_piece(&out.piece, rest);
        if (!open) {
            return fail_count(check, site, "more values than `{}`s");
        }
        format_spec spec = {0};
        rest = read_spec(check, format, open, &spec);
        if (!rest || !add_value(check, &out, &spec, site->args[i])) {
            return POISON;
        }
    }
    if (copy_piece(&out.piece, rest)) {
        return fail_count(check, site, "more `{}`s than values");
    }
    text_printf(&out.piece, "%s", end.kind == VALUE_STRING ? end.text : "\n");
    out.pieces[out.count] = text_string(&out.piece);
    return emit_chosen_print(check, &out, site->args[3]);
}
