// Reads the declarations of registers, variables and parameters.
#include "tests/sim/heap.h"
#include "tests/sim/parser.h"

typedef struct {
    ptx_type type;
    uint32_t alignment;
} attributes;

const symbol *find_symbol(const parser *p, span name)
{
    for (int i = p->symbols.count - 1; i >= 0; i--) {
        if (span_equals(p->symbols.at[i].name, name)) {
            return &p->symbols.at[i];
        }
    }
    return NULL;
}

static void declare(parser *p, span name, symbol_kind kind, uint64_t value, uint32_t size)
{
    *LIST_ADD(p->symbols) = (symbol){name, kind, value, size, false};
}

static ptx_type expect_type(parser *p)
{
    span word = {p->token.start + 1, p->token.length - 1};
    for (ptx_type type = PRED; type < TYPE_COUNT; type++) {
        if (span_is(word, types[type].name)) {
            next_token(p);
            return type;
        }
    }
    parse_error(p, "'%.*s' is not a known type", p->token.length, p->token.start);
}

static attributes parse_attributes(parser *p)
{
    attributes found = {TYPE_NONE, 1};
    bool of_pointee = false;
    while (*p->token.start == '.') {
        if (accept_token(p, ".align")) {
            uint32_t alignment = expect_count(p);
            found.alignment = of_pointee ? found.alignment : alignment;
        } else if (accept_token(p, ".ptr")) {
            of_pointee = true;
        } else if (!of_pointee) {
            found.type = expect_type(p);
        } else {
            next_token(p);
        }
    }
    if (found.type == TYPE_NONE || found.alignment == 0) {
        parse_error(p, "the declaration needs a type and a valid alignment");
    }
    if (found.alignment < type_bytes(found.type)) {
        found.alignment = type_bytes(found.type);
    }
    return found;
}

// The bytes of a variable, from the extents after its name; 0 for [].
static uint32_t parse_size(parser *p, ptx_type type)
{
    uint64_t size = type_bytes(type);
    while (accept_token(p, "[")) {
        size *= at_literal(p) ? expect_count(p) : 0;
        expect_token(p, "]");
        if (size >= PARAM_START) {
            parse_error(p, "the variable is too large");
        }
    }
    return (uint32_t)size;
}

static uint32_t reserve_local(parser *p, uint32_t size, uint32_t alignment)
{
    uint32_t offset = (uint32_t)round_up(p->local_top, alignment);
    p->local_top = offset + size;
    if (p->local_top > 512 * 1024) {
        parse_error(p, "a thread may have 512 KiB of local memory");
    }
    if (p->local_top > p->module->local_bytes) {
        p->module->local_bytes = p->local_top;
    }
    return offset;
}

static uint64_t parse_initial_value(parser *p, ptx_type type)
{
    if (at_literal(p)) {
        literal value = expect_literal(p);
        if (!accept_token(p, "(")) {
            return literal_bits(value, type);
        }
        // 0xFF00(x) selects a byte of an address.
        uint64_t address = parse_initial_value(p, U64);
        expect_token(p, ")");
        return value.bits ? (address & value.bits) >> __builtin_ctzll(value.bits) : 0;
    }
    bool is_generic = accept_token(p, "generic") && accept_token(p, "(");
    span name = expect_name(p);
    const symbol *variable = find_symbol(p, name);
    if (!variable || variable->kind != SYMBOL_ADDRESS) {
        parse_error(p, "the address of '%.*s' cannot be taken", name.length, name.start);
    }
    if (is_generic) {
        expect_token(p, ")");
    }
    return variable->value + (accept_token(p, "+") ? expect_literal(p).bits : 0);
}

static void parse_initialiser(parser *p, ptx_type type)
{
    if (accept_token(p, "{")) {
        do {
            parse_initialiser(p, type);
        } while (accept_token(p, ","));
        expect_token(p, "}");
        return;
    }
    uint64_t bits = parse_initial_value(p, type);
    for (unsigned i = 0; i < type_bytes(type); i++) {
        *LIST_ADD(p->initialiser) = (uint8_t)(bits >> (8 * i));
    }
}

static void declare_global(parser *p, span name, attributes kind)
{
    uint32_t size = parse_size(p, kind.type);
    p->initialiser.count = 0;
    if (accept_token(p, "=")) {
        parse_initialiser(p, kind.type);
    }
    uint32_t given = (uint32_t)p->initialiser.count;
    size = size ? size : given;
    allocation *memory =
        size >= given ? heap_allocate(MEMORY_MODULE, size, p->owner, p->device) : NULL;
    if (!memory) {
        parse_error(p, "'%.*s' cannot be allocated as declared", name.length, name.start);
    }
    memset(memory->bytes, 0, size);
    if (given) {
        memcpy(memory->bytes, p->initialiser.at, given);
    }
    *LIST_ADD(p->module->globals) = (global_variable){name, memory->address, size};
    declare(p, name, SYMBOL_ADDRESS, memory->address, size);
}

static void declare_registers(parser *p, span name, ptx_type type)
{
    uint32_t count = 0;
    if (accept_token(p, "<")) {
        count = expect_count(p);
        expect_token(p, ">");
    }
    declare(p, name, SYMBOL_REGISTER, (uint64_t)p->function->register_count, count);
    p->symbols.at[p->symbols.count - 1].is_predicate = type == PRED;
    p->function->register_count += count ? (int)count : 1;
}

static void declare_variable(parser *p, span space, attributes kind)
{
    span name = expect_name(p);
    if (span_is(space, ".global") || span_is(space, ".const")) {
        declare_global(p, name, kind);
    } else if (span_is(space, ".shared")) {
        uint32_t size = parse_size(p, kind.type);
        declare(p, name, SYMBOL_SHARED, (uint64_t)p->module->shared.count, size);
        *LIST_ADD(p->module->shared) = (shared_variable){size, kind.alignment, size == 0};
    } else if (!p->function) {
        parse_error(p, "'%.*s' must be declared in a function", name.length, name.start);
    } else if (span_is(space, ".reg")) {
        declare_registers(p, name, kind.type);
    } else {
        uint32_t size = parse_size(p, kind.type);
        declare(p, name, SYMBOL_ADDRESS, reserve_local(p, size, kind.alignment), size);
    }
}

bool parse_variables(parser *p)
{
    static const char *const spaces[] = {".reg",    ".param",  ".local",
                                         ".shared", ".global", ".const"};
    span space = p->token;
    for (int i = 0; i < COUNT_OF(spaces); i++) {
        if (accept_token(p, spaces[i])) {
            attributes kind = parse_attributes(p);
            do {
                declare_variable(p, space, kind);
            } while (accept_token(p, ","));
            expect_token(p, ";");
            return true;
        }
    }
    return false;
}

// A kernel's parameters follow each other in its buffer; a function's get local memory.
parameter parse_parameter(parser *p, ptx_function *function)
{
    expect_token(p, ".param");
    attributes kind = parse_attributes(p);
    parameter found = {.name = expect_name(p)};
    found.size = parse_size(p, kind.type);
    if (function->is_kernel) {
        found.offset = (uint32_t)round_up(function->parameter_bytes, kind.alignment);
        function->parameter_bytes = found.offset + found.size;
    } else {
        found.offset = reserve_local(p, found.size, kind.alignment);
    }
    uint64_t base = function->is_kernel ? PARAM_START : 0;
    declare(p, found.name, SYMBOL_ADDRESS, base + found.offset, found.size);
    return found;
}
