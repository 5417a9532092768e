// Syntax errors, with hints for habits from Python, Triton and CUDA.
#include "lang/syntax.h"
#include "lang/utf8.h"

#include <ctype.h>
#include <string.h>

#define MAX_SYNTAX_ERRORS 20
#define MAX_QUOTED_BYTES 40

void syntax_error(parser *state, source_span span, const char *message, const char *help)
{
    bool is_echo = state->is_lost || span.start <= state->quiet_until;
    if (state->has_stopped || (is_echo && state->error_count)) {
        return;
    }
    state->quiet_until = span.start + (uint32_t)strcspn(syntax_text_at(state, span.start), "\r\n");
    report_error(state->context, span, "%s", message);
    if (help) {
        report_help(state->context, "%s", help);
    }
    state->has_stopped = ++state->error_count == MAX_SYNTAX_ERRORS;
}

void syntax_too_deep(parser *state, source_span span)
{
    syntax_error(state, span,
                 arena_printf(&state->context->memory,
                              "this is nested too deeply: the limit is %d levels", MAX_NESTING),
                 "give parts of it names with `let` or `fn`");
    state->has_stopped = true;
}

static bool token_is(const parser *state, int age, const char *text)
{
    source_span span = state->tokens[age];
    size_t length = span.end - span.start;
    return !text ||
           (strlen(text) == length && !strncmp(syntax_text_at(state, span.start), text, length));
}

#define TYPED_DECLARATION "a variable is declared with `let`, and takes the type of its value"
#define KERNEL_FORM "a kernel is written `kernel name(a: f32[N]) -> (b: f32[N]) grid(N) { ... }`"
#define RANGE_FORM "a range is written `range(start, stop)`, and a slice `low:high`"
#define ELLIPSIS \
    "in a subscript write `:` for each axis, as in `t[:, 0]`; in a signature, `x: f32[M..., N]`"
#define LOOP_FORM "a loop is written `for i in range(n) { ... }`"

// The unexpected token and the two before it; NULL matches any. The first row that fits wins.
static const struct {
    const char *earlier, *previous, *token, *help;
} habits[] = {
    {NULL, NULL, "def",
     "a function is written `fn name(x) { ... }`, and a kernel starts with `kernel`"},
    {NULL, "def", NULL, "a function is written `fn name(x) { ... }`, outside any other"},
    {NULL, NULL, "__global__", KERNEL_FORM},
    {NULL, NULL, "void", KERNEL_FORM},
    {NULL, NULL, "__device__", "a function is written `fn name(x) { ... }`"},
    {"@", NULL, ".", KERNEL_FORM},
    {"fn", NULL, "<", "a `fn` needs no `<...>`: pass types and constants as ordinary arguments"},
    {"@", NULL, "fn", "only a kernel has attributes"},
    {NULL, NULL, "from", "another file is read with `import \"file.tile\";`"},
    {NULL, "import", NULL, "write `import \"file.tile\";`; the standard library needs no import"},
    {NULL, NULL, "**", "there is no `**`: write `pow(x, y)`, or `x * x`"},
    {NULL, NULL, "and", "`and` is written `&&`"},
    {NULL, NULL, "or", "`or` is written `||`"},
    {NULL, "not", NULL, "`not` is written `!`"},
    {NULL, NULL, "is", "compare with `==` or `!=`"},
    {NULL, "elif", NULL, "`elif` is written `else if`"},
    {NULL, "lambda", NULL, "there are no lambdas: declare a `fn`, and pass its name"},
    {NULL, "assert", NULL, "write `assert(condition, \"text\");`"},
    {NULL, "pass", NULL, "an empty block is written `{}`"},
    {NULL, "threadIdx", ".",
     "a kernel has no threads: it works on whole tiles, and `arange(n)` numbers their elements"},
    {NULL, "blockDim", ".", "a kernel has no threads: choose the extents of its tiles instead"},
    {NULL, "blockIdx", ".", "`blockIdx.x` is written `bid(0)`"},
    {NULL, "gridDim", ".", "`gridDim.x` is written `num_blocks(0)`"},
    {NULL, "tl", ".", "operations need no prefix: write `load(...)`, not `tl.load(...)`"},
    {NULL, "ct", ".", "operations need no prefix: write `load(...)`, not `ct.load(...)`"},
    {NULL, NULL, ".",
     "there are no fields or methods: write `shape(x, 0)`, `transpose(x)`, `x as f32`"},
    {NULL, "[", "...", ELLIPSIS},
    {NULL, ",", "...", ELLIPSIS},
    {NULL, "{", "...", "an empty block is written `{}`"},
    {NULL, NULL, "...", RANGE_FORM},
    {NULL, NULL, "..", RANGE_FORM},
    {NULL, NULL, "?", "`c ? a : b` is written `where(c, a, b)`"},
    {NULL, "+", "+", "`i++` is written `i += 1`"},
    {"-", "-", ";", "`i--` is written `i -= 1`"},
    {NULL, "for", "(", LOOP_FORM},
    {NULL, "__shared__", NULL, "the compiler manages shared memory: keep the data in a tile"},
    {NULL, "float", NULL, TYPED_DECLARATION ": `let x = 1.0;` (`float` is `f32`)"},
    {NULL, "double", NULL, TYPED_DECLARATION ": `let x = 1.0 as f64;`"},
    {NULL, "auto", NULL, TYPED_DECLARATION},
    {"(", NULL, ":", "a `fn` declares no types: it is checked for each call"},
    {"let", NULL, ":", TYPED_DECLARATION ": `let x = 0 as f32;`"},
    {"mut", NULL, ":", TYPED_DECLARATION ": `let mut x = 0 as f32;`"},
    {"let", NULL, ";", "a variable needs a first value: `let mut x = 0;`"},
    {NULL, "let", "(", "several names are bound without parentheses: `let a, b = f(x);`"},
    {NULL, "=", "if", "`if` gives no value: write `where(condition, a, b)`"},
    {NULL, ":", "*", "there are no pointers: an array is written `a: f32[N]`"},
    {":", NULL, "*", "there are no pointers: an array is written `a: f32[N]`"},
};

static bool token_is_among(const parser *state, int age, const char *const *texts)
{
    for (; *texts; texts++) {
        if (token_is(state, age, *texts)) {
            return true;
        }
    }
    return false;
}

// Hints that hold only where the token goes on a line that has begun.
static const char *hint_within_line(const parser *state, const char *expected)
{
    static const char *const comparisons[] = {"<", "<=", ">", ">=", "==", "!=", NULL};
    static const char *const declarers[] = {"int", "var", "bool", "f32", "i32", "unsigned", NULL};
    bool expects_block = strstr(expected, "`{`") != NULL;
    if (token_is(state, 0, "@")) {
        return "a matrix product is written `dot(a, b)`";
    }
    if (token_is(state, 0, "if") && !expects_block) {
        return "`a if c else b` is written `where(c, a, b)`";
    }
    if (token_is(state, 0, ":") && expects_block) {
        return "a block stands between `{` and `}`";
    }
    if (token_is(state, 0, ",") && !strcmp(expected, "`)`")) {
        return "there are no tuples: a shape or an index is a list, as in `[i, j]`";
    }
    if (token_is(state, 0, "=") && expects_block) {
        return "`=` assigns; to compare, write `==`";
    }
    if (token_is(state, 0, "->") && !strcmp(expected, "`{`")) {
        return "a `fn` declares no types: it is checked for each call";
    }
    bool expects_operand = strstr(expected, "an expression") || strstr(expected, "a name");
    if (token_is_among(state, 0, comparisons) && !expects_operand) {
        return strcmp(expected, "`,`") ? "comparisons do not chain: write `a < b && b < c`"
                                       : "between `<` and `>`, a comparison needs parentheses";
    }
    return token_is_among(state, 1, declarers) && strstr(expected, "`;`") ? TYPED_DECLARATION
                                                                          : NULL;
}

static const char *find_habit(const parser *state)
{
    for (size_t i = 0; i < sizeof habits / sizeof *habits; i++) {
        if (token_is(state, 2, habits[i].earlier) && token_is(state, 1, habits[i].previous) &&
            token_is(state, 0, habits[i].token)) {
            return habits[i].help;
        }
    }
    return NULL;
}

// The comment that directly follows a token, if that token ends an operand; or NULL.
static const char *comment_after(const parser *state, source_span token, source_span *slashes)
{
    if (!token.start) {
        return NULL;
    }
    const char *after = syntax_text_at(state, token.end);
    const char *comment = after + strspn(after, " \t");
    bool ends_operand = isalnum((unsigned char)after[-1]) || strchr("_)]", after[-1]);
    slashes->start = token.end + (uint32_t)(comment - after);
    slashes->end = slashes->start + 2;
    return ends_operand && strncmp(comment, "//", 2) == 0 ? comment : NULL;
}

// Whether a comment that looks like the rest of the statement comes just before the error.
static bool hides_division(const parser *state, bool may_end, source_span *slashes)
{
    const char *comment = comment_after(state, state->tokens[1], slashes);
    if (comment) {
        return strcspn(comment, may_end ? ";" : ",)]{") < strcspn(comment, "\r\n");
    }
    // A bracket on the next line may have stood in for one that the comment took.
    comment = comment_after(state, state->tokens[2], slashes);
    return comment && strcspn(comment, ")]") < strcspn(comment, "([\r\n");
}

static const char *describe_token(const parser *state)
{
    source_span span = state->tokens[0];
    const char *text = syntax_text_at(state, span.start);
    int length = (int)(span.end - span.start);
    if (length == 0) {
        return state->module ? "the end of the file" : "nothing more";
    }
    if (*text == '"') {
        return "a string";
    }
    return arena_printf(&state->context->memory, "`%.*s`",
                        length < MAX_QUOTED_BYTES ? length : MAX_QUOTED_BYTES, text);
}

void syntax_unexpected(parser *state, const char *expected, bool expects_semicolon)
{
    compilation *context = state->context;
    const char *message =
        arena_printf(&context->memory, "expected %s, found %s", expected, describe_token(state));
    source_span span = state->tokens[0];
    source_span previous = state->tokens[1];
    source_span slashes = {0};
    if (hides_division(state, expects_semicolon, &slashes)) {
        syntax_error(state, slashes, message,
                     "`//` starts a comment; integer division is `/`, which rounds down");
        return;
    }
    const char *gap = syntax_text_at(state, previous.end);
    bool starts_line = strcspn(gap, "\r\n") < span.start - previous.end;
    bool is_at_end = span.start == span.end;
    source_span after_previous = {previous.end, previous.end};
    const char *help = find_habit(state);
    if (!help && expects_semicolon && (starts_line || is_at_end || token_is(state, 0, "}"))) {
        syntax_error(state, after_previous, "expected `;` at the end of the statement",
                     "add a semicolon: a line break does not end a statement");
        return;
    }
    if (!help && !starts_line) {
        help = hint_within_line(state, expected);
    }
    syntax_error(state, is_at_end && previous.start ? after_previous : span, message, help);
}

#define PASTED ", perhaps pasted from a page: "

static const struct {
    uint32_t first, last;
    const char *name, *help;
    bool is_space;
} strays[] = {
    {'#', '#', "`#`", "a comment starts with `//`; a constant is `const NAME = 1;`", false},
    {'\'', '\'', "`'`", "a string stands between double quotes", false},
    {'\\', '\\', "`\\`", "a statement may go on over several lines without it", true},
    {0xA0, 0xA0, "no-break space", "it looks like a space" PASTED "type a plain one", true},
    {0xD7, 0xD7, "multiplication sign", "write `*`", false},
    {0x2000, 0x200A, "Unicode space", "it looks like a space" PASTED "type a plain one", true},
    {0x200B, 0x200F, "zero-width character", "it is invisible" PASTED "delete it", true},
    {0x2010, 0x2015, "dash", "it looks like a minus" PASTED "type `-`", false},
    {0x2018, 0x201F, "curly quote", "it is typographic" PASTED "type straight `\"` quotes", false},
    {0x202F, 0x202F, "no-break space", "it looks like a space" PASTED "type a plain one", true},
    {0x2192, 0x2192, "arrow", "write `->`", false},
    {0x2212, 0x2212, "minus sign", "it is typographic" PASTED "type `-`", false},
    {0x3000, 0x3000, "ideographic space", "type a plain space", true},
    {0xFEFF, 0xFEFF, "byte-order mark", "it may stand only at the start of a file", true},
    {0xFF01, 0xFF5E, "full-width character", "type its ASCII form", false},
};

bool syntax_stray(parser *state)
{
    arena *memory = &state->context->memory;
    source_span span = state->tokens[0];
    uint32_t character = 0;
    int length = utf8_decode(syntax_text_at(state, span.start), &character);
    if (!length) {
        syntax_error(state, span, arena_printf(memory, "byte 0x%02X is not valid UTF-8", character),
                     "save the file as UTF-8");
        return false;
    }
    span.end = span.start + length;
    const char *code = character > ' ' && character < 0x7F
                           ? ""
                           : arena_printf(memory, " (U+%04X)", (unsigned)character);
    for (size_t i = 0; i < sizeof strays / sizeof *strays; i++) {
        if (character >= strays[i].first && character <= strays[i].last) {
            syntax_error(state, span, arena_printf(memory, "unexpected %s%s", strays[i].name, code),
                         strays[i].help);
            return strays[i].is_space || character == '#';
        }
    }
    const char *message = arena_printf(memory, "unexpected character `%.*s`%s", length,
                                       syntax_text_at(state, span.start), code);
    syntax_error(state, span, message,
                 length > 1 ? "outside comments and strings, source is ASCII" : NULL);
    return false;
}
