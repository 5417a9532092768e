// Reads a module's directives, variables and function headers.
#include <stdlib.h>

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

int find_function(const parser *p, span name)
{
    for (int i = 0; i < p->module->functions.count; i++) {
        if (span_equals(p->module->functions.at[i]->name, name)) {
            return i;
        }
    }
    return -1;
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
static parameter parse_parameter(parser *p, ptx_function *function)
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

static void parse_extents(parser *p, uint32_t extents[3])
{
    for (int i = 0; i < 3; i++) {
        extents[i] = i == 0 || accept_token(p, ",") ? expect_count(p) : 1;
    }
}

static void parse_tuning(parser *p, ptx_function *function)
{
    for (;;) {
        if (accept_token(p, ".reqntid")) {
            parse_extents(p, function->required_threads);
        } else if (accept_token(p, ".maxntid")) {
            parse_extents(p, function->max_threads);
        } else if (accept_token(p, ".reqnctapercluster")) {
            parse_extents(p, function->required_cluster);
        } else if (accept_token(p, ".maxnreg")) {
            function->max_registers = expect_count(p);
        } else if (accept_token(p, ".minnctapersm")) {
            function->min_blocks = expect_count(p);
        } else if (accept_token(p, ".maxclusterrank")) {
            function->max_cluster = expect_count(p);
        } else if (accept_token(p, ".explicitcluster")) {
            function->needs_cluster = true;
        } else if (!accept_token(p, ".noreturn") && !skip_annotation(p)) {
            break;
        }
    }
    if (function->required_threads[0] && function->max_threads[0]) {
        parse_error(p, ".reqntid and .maxntid exclude each other");
    }
    if (function->required_cluster[0] && p->module->target < 90) {
        parse_error(p, "clusters are not available on this .target");
    }
    if (function->parameter_bytes > (p->module->version >= 81 ? 32764 : 4352)) {
        parse_error(p, "the parameters take too many bytes for this .version");
    }
}

// A definition takes the place of its declaration, which calls name by its index.
static void name_function(parser *p, ptx_function *function)
{
    span name = expect_name(p);
    int earlier = find_function(p, name);
    function->name = name;
    if (earlier < 0) {
        return;
    }
    ptx_function **all = p->module->functions.at;
    if (all[earlier]->is_defined) {
        parse_error(p, "'%.*s' is defined twice", name.length, name.start);
    }
    free(all[earlier]->parameters.at);
    all[earlier] = function;
    p->module->functions.count--;
}

static void parse_function(parser *p, bool is_kernel)
{
    int outer_symbols = p->symbols.count;
    ptx_function *function = arena_take(&p->module->pool, sizeof *function);
    *function = (ptx_function){.module = p->module, .name = {"", 0}, .is_kernel = is_kernel};
    *LIST_ADD(p->module->functions) = function;
    p->local_top = p->module->local_bytes;
    if (!is_kernel && accept_token(p, "(")) {
        function->result = parse_parameter(p, function);
        expect_token(p, ")");
    }
    name_function(p, function);
    if (accept_token(p, "(") && !accept_token(p, ")")) {
        do {
            parameter found = parse_parameter(p, function);
            *LIST_ADD(function->parameters) = found;
        } while (accept_token(p, ","));
        expect_token(p, ")");
    }
    parse_tuning(p, function);
    if (!accept_token(p, ";")) {
        p->function = function;
        parse_body(p);
        p->function = NULL;
    }
    p->symbols.count = outer_symbols;
}

static void parse_preamble(parser *p)
{
    static const struct {
        int target, version;
    } first_versions[] = {{80, 70}, {86, 71}, {87, 74}, {89, 78}, {90, 78}, {100, 86}};
    ptx_module *module = p->module;
    expect_token(p, ".version");
    module->version = (int)(as_f64(expect_literal(p).bits) * 10 + 0.5);
    expect_token(p, ".target");
    span target = expect_name(p);
    if (strncmp(target.start, "sm_", 3) != 0) {
        parse_error(p, "'%.*s' is not a target", target.length, target.start);
    }
    module->target = (int)strtol(target.start + 3, NULL, 10);
    module->arch_specific = target.start[target.length - 1] == 'a';
    for (int i = 0; i < COUNT_OF(first_versions); i++) {
        int needed = module->arch_specific ? 80 : first_versions[i].version;
        if (module->target >= first_versions[i].target && module->version < needed) {
            parse_error(p, "this .target needs a later .version");
        }
    }
    while (accept_token(p, ",")) {
        expect_name(p);
    }
    expect_token(p, ".address_size");
    expect_token(p, "64");
}

static void parse_module(parser *p)
{
    next_token(p);
    parse_preamble(p);
    while (p->token.length) {
        if (accept_token(p, ".visible") || accept_token(p, ".extern") || accept_token(p, ".weak") ||
            accept_token(p, ".common") || skip_annotation(p) || parse_variables(p)) {
            continue;
        }
        bool is_kernel = accept_token(p, ".entry");
        if (!is_kernel && !accept_token(p, ".func")) {
            parse_error(p, "'%.*s' is an unknown directive", p->token.length, p->token.start);
        }
        parse_function(p, is_kernel);
    }
    link_module(p);
}

static bool parse_guarded(parser *p)
{
    if (setjmp(p->failure)) {
        return false;
    }
    parse_module(p);
    return true;
}

ptx_module *ptx_load(const char *text, void *owner, int device, char message[MESSAGE_BYTES])
{
    ptx_module *module = allocate_zeroed(sizeof *module);
    size_t size = strlen(text) + 1;
    module->text = memcpy(reallocate(NULL, size), text, size);
    message[0] = '\0';
    parser p = {.module = module, .owner = owner, .device = device, .message = message, .line = 1};
    p.token = (span){module->text, 0};
    *LIST_ADD(p.scope_parents) = -1;
    bool loaded = parse_guarded(&p);
    name_table_free(&p.labels);
    name_table_free(&p.spellings);
    name_table_free(&p.constants);
    free(p.symbols.at);
    free(p.scope_parents.at);
    free((void *)p.forms.at);
    free(p.label_uses.at);
    free(p.branch_targets.at);
    free(p.initialiser.at);
    if (!loaded) {
        ptx_free(module);
        return NULL;
    }
    return module;
}

void ptx_free(ptx_module *module)
{
    for (int i = 0; i < module->functions.count; i++) {
        free(module->functions.at[i]->parameters.at);
        free(module->functions.at[i]->presets.at);
        free(module->functions.at[i]->callees.at);
    }
    for (int i = 0; i < module->globals.count; i++) {
        heap_free(heap_find(module->globals.at[i].address));
    }
    free(module->code.at);
    free(module->constants.at);
    free((void *)module->functions.at);
    free(module->shared.at);
    free(module->globals.at);
    free(module->text);
    arena_free(&module->pool);
    free(module);
}
