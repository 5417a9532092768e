// PTX's tokens. An opcode with its modifiers is one token, and so is each directive.
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/parser.h"

void parse_error(parser *p, const char *format, ...)
{
    int used = snprintf(p->message, MESSAGE_BYTES, "PTX line %d: ", p->line);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(p->message + used, (size_t)(MESSAGE_BYTES - used), format, arguments);
    va_end(arguments);
    longjmp(p->failure, 1);
}

static bool is_name_character(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z') || c == '_' ||
           c == '$' || c == '%';
}

static const char *skip_blanks(parser *p, const char *at)
{
    for (;;) {
        if (*at == ' ' || *at == '\t' || *at == '\r' || *at == '\n') {
            p->line += *at++ == '\n';
        } else if (at[0] == '/' && at[1] == '/') {
            at += strcspn(at, "\n");
        } else if (at[0] == '/' && at[1] == '*') {
            const char *end = strstr(at + 2, "*/");
            if (!end) {
                parse_error(p, "the comment does not end");
            }
            while (at < end + 2) {
                p->line += *at++ == '\n';
            }
        } else {
            return at;
        }
    }
}

static const char *token_end(const char *at)
{
    if (*at == '"') {
        at += 1 + strcspn(at + 1, "\"\n");
        return at + (*at == '"');
    }
    bool is_directive = *at == '.';
    if (!is_directive && !is_name_character(*at)) {
        return at + (*at != '\0');
    }
    for (at++;; at++) {
        if (at[0] == ':' && at[1] == ':') {
            at++;
        } else if (!is_name_character(*at) && (*at != '.' || is_directive)) {
            return at;
        }
    }
}

span next_token(parser *p)
{
    span token = p->token;
    const char *start = skip_blanks(p, token.start + token.length);
    p->token = (span){start, (int)(token_end(start) - start)};
    return token;
}

bool accept_token(parser *p, const char *text)
{
    if (*p->token.start != *text || !span_is(p->token, text)) {
        return false;
    }
    next_token(p);
    return true;
}

static _Noreturn void unexpected(parser *p, const char *wanted)
{
    parse_error(p, "expected %s, but found '%.*s'", wanted, p->token.length, p->token.start);
}

void expect_token(parser *p, const char *text)
{
    if (!accept_token(p, text)) {
        unexpected(p, text);
    }
}

span expect_name(parser *p)
{
    if (!is_name_character(*p->token.start) || at_literal(p)) {
        unexpected(p, "a name");
    }
    return next_token(p);
}

bool at_literal(const parser *p)
{
    return isdigit((unsigned char)*p->token.start) || *p->token.start == '-';
}

static literal read_literal(span text, char **end)
{
    int base_letter = text.start[0] == '0' ? tolower((unsigned char)text.start[1]) : 0;
    if (base_letter == 'f' || base_letter == 'd') {
        return (literal){strtoull(text.start + 2, end, 16), base_letter == 'f' ? F32 : F64};
    }
    if (base_letter == 'b') {
        return (literal){strtoull(text.start + 2, end, 2), S64};
    }
    size_t digits = strspn(text.start, "0123456789");
    if (text.start[digits] == '.' || text.start[digits] == 'e') {
        return (literal){f64_bits(strtod(text.start, end)), F64};
    }
    return (literal){strtoull(text.start, end, 0), S64};
}

literal expect_literal(parser *p)
{
    bool negative = accept_token(p, "-");
    if (!isdigit((unsigned char)*p->token.start)) {
        unexpected(p, "a number");
    }
    char *end;
    literal value = read_literal(p->token, &end);
    int length = (int)(end - p->token.start) + (*end == 'U');
    if (length < p->token.length) {
        unexpected(p, "a number");
    }
    p->token.length = length; // 1.0e-5 goes on past the token's end
    next_token(p);
    if (negative) {
        uint64_t sign = UINT64_C(1) << (types[value.type].bits - 1);
        value.bits = value.type == S64 ? 0 - value.bits : value.bits ^ sign;
    }
    return value;
}

uint32_t expect_count(parser *p)
{
    literal value = expect_literal(p);
    if (value.type != S64 || value.bits >= PARAM_START) {
        parse_error(p, "the count is out of range");
    }
    return (uint32_t)value.bits;
}

uint64_t literal_bits(literal value, ptx_type type)
{
    if (value.type == S64 || value.type == type || (type != F32 && type != F64)) {
        return value.bits;
    }
    return float_bits(type, float_value(value.type, value.bits), ROUND_NEAREST, false);
}

// Skips debugging information and hints to ptxas.
bool skip_annotation(parser *p)
{
    if (*p->token.start != '.') {
        return false;
    }
    if (span_is(p->token, ".loc") || span_is(p->token, ".file")) {
        p->token.length = (int)strcspn(p->token.start, "\n");
        next_token(p);
        return true;
    }
    bool is_section = span_is(p->token, ".section");
    if (!is_section && !span_is(p->token, ".pragma")) {
        return false;
    }
    while (p->token.length && !accept_token(p, is_section ? "}" : ";")) {
        next_token(p);
    }
    return true;
}
