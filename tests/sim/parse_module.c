// Reads a module's directives and function headers.
#include <stdlib.h>

#include "tests/sim/heap.h"
#include "tests/sim/parser.h"

int find_function(const parser *p, span name)
{
    for (int i = 0; i < p->module->functions.count; i++) {
        if (span_equals(p->module->functions.at[i]->name, name)) {
            return i;
        }
    }
    return -1;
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

// The first PTX version that has a target, or 0 if none does.
static int first_version(span target)
{
    static const struct {
        const char *name;
        int version;
    } versions[] = {
        {"sm_75", 63},   {"sm_80", 70},   {"sm_86", 71},   {"sm_87", 74},   {"sm_89", 78},
        {"sm_90", 78},   {"sm_90a", 80},  {"sm_100", 86},  {"sm_100a", 86}, {"sm_100f", 88},
        {"sm_103", 88},  {"sm_103a", 88}, {"sm_103f", 88}, {"sm_110", 90},  {"sm_110a", 90},
        {"sm_110f", 90}, {"sm_120", 87},  {"sm_120a", 87}, {"sm_120f", 88}, {"sm_121", 88},
        {"sm_121a", 88}, {"sm_121f", 88},
    };
    for (int i = 0; i < COUNT_OF(versions); i++) {
        if (span_is(target, versions[i].name)) {
            return versions[i].version;
        }
    }
    return 0;
}

static void parse_preamble(parser *p)
{
    ptx_module *module = p->module;
    expect_token(p, ".version");
    module->version = (int)(as_f64(expect_literal(p).bits) * 10 + 0.5);
    expect_token(p, ".target");
    span target = expect_name(p);
    int needed = first_version(target);
    if (!needed) {
        parse_error(p, "'%.*s' is not a target", target.length, target.start);
    }
    if (module->version < needed) {
        parse_error(p, "this .target needs a later .version");
    }
    char *rest = NULL;
    module->target = (int)strtol(target.start + strlen("sm_"), &rest, 10);
    if (rest < target.start + target.length) {
        module->suffix[0] = *rest;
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
