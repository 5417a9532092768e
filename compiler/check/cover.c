// What a rule *covers*: the numbers that it is never below, as `N` in `max(16, next_pow2(N))`.
//
// A kernel takes a tile of that extent to hold them, so a value given in the rule's place must
// cover them too. There are many ways to spell rounding up, so the rule is tried on numbers.
// Any other number that a default reads is a *doubtful* cover, for whole.c to settle.
#include "compiler/check/checker.h"
#include "compiler/ir/scalar.h"

#include <string.h>

// Of trying one rule on one set of numbers.
#define MAX_STEPS 2000
// Past this, a rule on `i32` may wrap.
#define MAX_COVERED (1 << 26)

static const int samples[] = {1, 2, 3, 7, 20, 64, 65, 200, 1000, 4097, 100003, (1 << 24) + 1};
#define SAMPLE_COUNT ((int)(sizeof samples / sizeof *samples))

// Gives the run-time names every `stride`th sample from `first`.
typedef struct {
    int first, stride, steps;
} trial;

typedef struct {
    checker *check;
    const constant_default *replaced;
    value rule;
    value given;
} search;

static scalar_bits compute(trial *numbers, const ir_value *number)
{
    const ir_inst *inst = number->inst;
    tile_dtype type = number->type.element;
    scalar_bits bits = 0;
    if (++numbers->steps > MAX_STEPS || !inst || ir_is_constant(number, &bits)) {
        return bits;
    }
    if (inst->op == IR_EXTENT || inst->op == IR_PARAM) {
        int place = inst->index + (inst->op == IR_PARAM ? SAMPLE_COUNT / 2 + 1 : 0);
        int sample = samples[(numbers->first + place * numbers->stride) % SAMPLE_COUNT];
        return scalar_from_int(type, type == TILE_BOOL ? sample % 2 : sample);
    }
    scalar_bits operands[3] = {0};
    if (!ir_has_flag(inst, OP_ELEMENTWISE) || inst->op == IR_CALL || inst->op == IR_ASM) {
        numbers->steps = MAX_STEPS + 1;
        return 0;
    }
    for (int i = 0; i < inst->operand_count; i++) {
        operands[i] = compute(numbers, inst->operands[i]);
    }
    tile_dtype last = inst->operands[inst->operand_count - 1]->type.element;
    return scalar_evaluate(inst->op, type, last, operands);
}

static bool is_never_below(value rule, value least)
{
    bool is_tried = false;
    for (int i = 0; i < SAMPLE_COUNT * SAMPLE_COUNT; i++) {
        trial numbers = {i % SAMPLE_COUNT, i / SAMPLE_COUNT, 0};
        double low = scalar_to_double(least.type, compute(&numbers, least.ir));
        double high = scalar_to_double(rule.type, compute(&numbers, rule.ir));
        bool counts = low >= 1 && low <= MAX_COVERED;
        if (numbers.steps > MAX_STEPS || (counts && high < low)) {
            return false;
        }
        is_tried |= counts;
    }
    return is_tried;
}

// The parameter of this name, if it comes before `end` and follows from a launch.
static const constant_default *find_rule(const checker *check, const ast_node *node,
                                         const constant_default *end)
{
    for (const constant_default *each = check->defaults; each < end; each++) {
        if (node->kind == AST_NAME && each->node->name == node->name && each->is_rule) {
            return each;
        }
    }
    return NULL;
}

static bool reads_rule(const checker *check, const ast_node *node, const constant_default *end)
{
    for (int side = 0; side < 2 && ast_has_children(node); side++) {
        for (const ast_node *part = side ? node->second : node->first; part; part = part->next) {
            if (reads_rule(check, part, end)) {
                return true;
            }
        }
    }
    return find_rule(check, node, end);
}

static bool is_plain(const ast_node *node);

static bool is_plain_link(const ast_node *link)
{
    return link->op >= OPERATOR_ADD && link->op <= OPERATOR_MULTIPLY && is_plain(link->first);
}

// Made of sums and products, which round nothing.
static bool is_plain(const ast_node *node)
{
    if (node->kind != AST_CHAIN) {
        return node->kind == AST_NAME || node->kind == AST_INTEGER;
    }
    const ast_node *link = node->second;
    while (link && is_plain_link(link)) {
        link = link->next;
    }
    return !link && is_plain(node->first);
}

static void add_cover(search *found, cover added, source_span span)
{
    checker *check = found->check;
    const ast_node *constant = added.constant = found->replaced->node;
    added.text = arena_printf(check->memory, "%s >= %s, as its default is %s", constant->name->text,
                              source_excerpt(check->context, span),
                              source_excerpt(check->context, constant->first->span));
    for (int i = 0; i < check->cover_count; i++) {
        if (!strcmp(check->covers[i].text, added.text)) {
            return;
        }
    }
    ARENA_PUSH(check->memory, check->covers, check->cover_count, added);
}

static void consider(search *found, value least, source_span span)
{
    if (least.kind == VALUE_TILE && is_integer(least) && is_never_below(found->rule, least)) {
        add_cover(found, (cover){.least = least}, span);
    }
}

// In `N * K + 63`, these are `N * K` and the whole.
static void consider_beginnings(search *found, const ast_node *chain, const constant_default *owner)
{
    checker *check = found->check;
    if (!is_plain(chain->first) || reads_rule(check, chain->first, owner)) {
        return;
    }
    value sum = evaluate(check, chain->first);
    for (const ast_node *link = chain->second;
         link && is_plain_link(link) && !reads_rule(check, link, owner); link = link->next) {
        sum = evaluate_update(check, sum, link->op, link->span, link->first);
        consider(found, sum, (source_span){chain->first->span.start, link->first->span.end});
    }
}

static void consider_parts(search *found, const ast_node *node, const constant_default *owner)
{
    checker *check = found->check;
    bool is_call = node->kind == AST_CALL;
    for (int side = is_call; side < 2 && ast_has_children(node); side++) {
        for (const ast_node *part = side ? node->second : node->first; part; part = part->next) {
            consider_parts(found, part, owner);
        }
    }
    const symbol *called = is_call && node->first->kind == AST_NAME ? node->first->name : NULL;
    bool rounds = called && (symbol_is(called, "next_pow2") || symbol_is(called, "cdiv")) &&
                  node->second && node->second->kind != AST_NAMED;
    const ast_node *least = rounds ? node->second : node;
    if (node->kind == AST_CHAIN) {
        consider_beginnings(found, node, owner);
    } else if ((rounds || node->kind == AST_NAME) && !reads_rule(check, least, owner)) {
        consider(found, evaluate(check, least), least->span);
    }
}

static void doubt(search *found, const ast_node *name)
{
    cover added = {
        .least = evaluate(found->check, name), .is_doubtful = true, .usual = found->rule};
    exact_int least = 0;
    exact_int usual = 0;
    if (!is_scalar(added.least) || !is_integer(added.least) ||
        !get_integer(found->given, &added.given)) {
        return;
    }
    bool cannot_bind =
        get_integer(added.least, &least) &&
        (added.given >= least || (get_integer(added.usual, &usual) && usual < least));
    if (!cannot_bind) {
        add_cover(found, added, name->span);
    }
}

// Marks the parameters among the names, whose own defaults count too.
static void doubt_names(search *found, const ast_node *node, bool *is_read)
{
    checker *check = found->check;
    for (int side = node->kind == AST_CALL; side < 2 && ast_has_children(node); side++) {
        for (const ast_node *part = side ? node->second : node->first; part; part = part->next) {
            doubt_names(found, part, is_read);
        }
    }
    for (int i = 0; node->kind == AST_NAME && i < check->default_count; i++) {
        is_read[i] |= check->defaults[i].node->name == node->name;
    }
    if (node->kind == AST_NAME && !find_rule(check, node, found->replaced)) {
        doubt(found, node);
    }
}

static void cover_default(search *found, int index)
{
    checker *check = found->check;
    for (int i = 0; found->rule.kind == VALUE_TILE && i <= index; i++) {
        if (check->defaults[i].is_rule) {
            consider_parts(found, check->defaults[i].node->first, &check->defaults[i]);
        }
    }
    bool *is_read = ARENA_NEW(check->memory, bool, check->default_count);
    is_read[index] = true;
    for (int i = index; i >= 0; i--) {
        if (is_read[i] && check->defaults[i].node->first) {
            doubt_names(found, check->defaults[i].node->first, is_read);
        }
    }
}

void find_covers(checker *check)
{
    int needed = 0;
    for (int i = 0; i < check->default_count; i++) {
        constant_default *each = &check->defaults[i];
        each->is_rule |= each->node->first && reads_rule(check, each->node->first, each);
        needed = each->is_replaced ? i + 1 : needed;
    }
    int variable_count = check->variable_count;
    for (int i = 0; i < needed && !has_failed(check); i++) {
        const constant_default *each = &check->defaults[i];
        ast_node name = {AST_NAME, .span = each->node->span, .name = each->node->name};
        search found = {.check = check, .replaced = each, .rule = each->own};
        if (each->is_rule) {
            found.rule = evaluate(check, each->node->first);
            region_flatten(check, check->aside); // for `compute`
        }
        if (each->is_replaced && is_integer(found.rule)) {
            found.given = evaluate(check, &name);
            cover_default(&found, i);
        }
        if (each->is_rule) {
            // Later rules read this one, and not its outcome.
            variable_declare(check, name.name, name.span, found.rule);
        }
    }
    variables_drop(check, variable_count);
}
