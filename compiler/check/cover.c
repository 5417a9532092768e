// What a rule *covers*: the numbers that it is never below, as `N` in `max(16, next_pow2(N))`.
//
// A kernel takes a tile of that extent to hold them, so a value given in the rule's place must
// cover them too. There are many ways to spell rounding up, so the rule is tried on numbers.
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
    cover *covers;
    int count;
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

static void consider(search *found, value least, source_span span)
{
    checker *check = found->check;
    if (least.kind != VALUE_TILE || !is_integer(least) || !is_never_below(found->rule, least)) {
        return;
    }
    const ast_node *constant = found->replaced->node;
    cover added = {constant, least,
                   arena_printf(check->memory, "%s >= %s, as its default is %s",
                                constant->name->text, source_excerpt(check->context, span),
                                source_excerpt(check->context, constant->first->span))};
    for (int i = 0; i < found->count; i++) {
        if (!strcmp(found->covers[i].text, added.text)) {
            return;
        }
    }
    ARENA_PUSH(check->memory, found->covers, found->count, added);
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

cover *find_covers(checker *check, int *count)
{
    search found = {.check = check};
    int needed = 0;
    for (int i = 0; i < check->default_count; i++) {
        constant_default *each = &check->defaults[i];
        each->is_rule |= each->node->first && reads_rule(check, each->node->first, each);
        needed = each->is_rule && each->is_replaced ? i + 1 : needed;
    }
    int variable_count = check->variable_count;
    for (int i = 0; i < needed && !has_failed(check); i++) {
        const constant_default *each = found.replaced = &check->defaults[i];
        if (!each->is_rule) {
            continue;
        }
        found.rule = evaluate(check, each->node->first);
        region_flatten(check, check->aside); // for `compute`
        bool may_cover =
            each->is_replaced && found.rule.kind == VALUE_TILE && is_integer(found.rule);
        for (const constant_default *owner = check->defaults; may_cover && owner <= each; owner++) {
            if (owner->is_rule) {
                consider_parts(&found, owner->node->first, owner);
            }
        }
        // Later rules read this one, and not its outcome.
        variable_declare(check, each->node->name, each->node->span, found.rule);
    }
    variables_drop(check, variable_count);
    *count = found.count;
    return found.covers;
}
