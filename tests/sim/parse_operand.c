// Reads operands. Registers keep the numbers of their declarations until link.c packs them.
#include <ctype.h>
#include <stdlib.h>

#include "tests/sim/parser.h"

enum {
    MAX_ITEMS = 256
};

int constant_slot(parser *p, uint64_t bits)
{
    const char *key = memcpy(arena_take(&p->module->pool, sizeof bits), &bits, sizeof bits);
    int *known = name_table_at(&p->constants, (span){key, sizeof bits}, 0);
    if (!*known) {
        warp_value *value = LIST_ADD(p->module->constants);
        for (int lane = 0; lane < LANES; lane++) {
            value->lane[lane] = bits;
        }
        *known = ~(p->module->constants.count - 1);
    }
    return *known;
}

static int preset_slot(parser *p, int special, int variable)
{
    ptx_function *function = p->function;
    for (int i = 0; i < function->presets.count; i++) {
        const preset *known = &function->presets.at[i];
        if (known->special == special && known->variable == variable) {
            return known->slot;
        }
    }
    *LIST_ADD(function->presets) = (preset){function->register_count, special, variable};
    return function->register_count++;
}

// The register that a name such as %r12 stands for, given %r<20>; else -1.
static int numbered_register(const symbol *range, span name)
{
    int stem = range->name.length;
    if (name.length <= stem || !isdigit((unsigned char)name.start[stem]) ||
        memcmp(name.start, range->name.start, (size_t)stem) != 0) {
        return -1;
    }
    char *end;
    unsigned long number = strtoul(name.start + stem, &end, 10);
    bool inside = end == name.start + name.length && number < range->size;
    return inside ? (int)(range->value + number) : -1;
}

static int named_slot(parser *p, span name)
{
    for (int i = p->symbols.count - 1; i >= 0; i--) {
        const symbol *known = &p->symbols.at[i];
        p->named_predicate = known->is_predicate;
        if (known->kind == SYMBOL_REGISTER && known->size) {
            int slot = numbered_register(known, name);
            if (slot >= 0) {
                return slot;
            }
        } else if (span_equals(known->name, name)) {
            if (known->kind == SYMBOL_SHARED) {
                return preset_slot(p, -1, (int)known->value);
            }
            return known->kind == SYMBOL_REGISTER ? (int)known->value
                                                  : constant_slot(p, known->value);
        }
    }
    if (span_is(name, "_")) {
        return p->function->register_count++;
    }
    int special = special_named(name);
    if (special < 0) {
        parse_error(p, "'%.*s' is not declared", name.length, name.start);
    }
    return preset_slot(p, special, 0);
}

int parse_register(parser *p)
{
    span name = expect_name(p);
    int slot = named_slot(p, name);
    if (slot < 0) {
        parse_error(p, "'%.*s' is not a register", name.length, name.start);
    }
    return slot;
}

static int parse_item(parser *p, ptx_type type)
{
    if (at_literal(p)) {
        return constant_slot(p, literal_bits(expect_literal(p), type));
    }
    return named_slot(p, expect_name(p));
}

// Reads the rest of a list in braces.
static int parse_items(parser *p, ptx_type type, int *slots, int count)
{
    do {
        if (count == MAX_ITEMS) {
            parse_error(p, "the vector is too long");
        }
        slots[count++] = parse_item(p, type);
    } while (accept_token(p, ","));
    expect_token(p, "}");
    return count;
}

static int64_t parse_offset(parser *p)
{
    int64_t offset = 0;
    while (accept_token(p, "+") || *p->token.start == '-') {
        offset += (int64_t)expect_literal(p).bits;
    }
    return offset;
}

operand operand_of_slot(parser *p, int slot)
{
    operand made = {.slots = arena_take(&p->module->pool, sizeof slot), .count = 1};
    made.slots[0] = slot;
    return made;
}

operand parse_operand(parser *p, ptx_type type)
{
    int slots[MAX_ITEMS];
    operand found = {.count = 1};
    if (accept_token(p, "{")) {
        found.count = parse_items(p, type, slots, 0);
    } else if (accept_token(p, "[")) {
        found.is_address = true;
        slots[0] = parse_item(p, U64);
        found.offset = parse_offset(p);
        if (accept_token(p, ",")) {
            expect_token(p, "{");
            found.count = parse_items(p, S32, slots, 1);
        }
        expect_token(p, "]");
    } else {
        found.negated = accept_token(p, "!");
        slots[0] = parse_item(p, type);
        found.is_predicate = slots[0] >= 0 && p->named_predicate;
        if (accept_token(p, "|")) {
            slots[found.count++] = parse_register(p);
        }
        found.offset = parse_offset(p);
    }
    size_t size = (size_t)found.count * sizeof *slots;
    found.slots = memcpy(arena_take(&p->module->pool, size), slots, size);
    return found;
}
