// A kernel's attributes, and the candidates that `@tune` stands for.
#include "compiler/check/checker.h"

#include <string.h>

#define MAX_CANDIDATES 4096

// The values that one `@tune` lists, by compile-time parameter; absent where it lists none.
static value *evaluate_tuning(checker *check, const kernel_outline *kernel, const ast_node *tune)
{
    value *lists = new_values(check, kernel->constant_count);
    for (const ast_node *argument = tune->second; argument; argument = argument->next) {
        if (argument->kind != AST_NAMED) {
            fail(check, argument->span, "`@tune` takes lists by name: `@tune(BM = [64, 128])`");
            continue;
        }
        const char *name = argument->name->text;
        suggestion nearest = {.wanted = name};
        const ast_node *declared = kernel->item->constants;
        value *list = lists;
        for (; declared && declared->name != argument->name; declared = declared->next, list++) {
            suggestion_consider(&nearest, declared->name->text);
            check->steps++;
        }
        value given = evaluate_constant(check, argument->first);
        if (!declared) {
            fail(check, argument->span, "`%s` is not a compile-time parameter of `%s`", name,
                 kernel->name);
            suggestion_offer(check, &nearest);
        } else if (list->kind != VALUE_ABSENT) {
            fail(check, argument->span, "`%s` is given twice", name);
        } else if (given.kind != VALUE_LIST || !given.count) {
            fail_expected(check, given, "a list of candidates, such as `[64, 128]`");
        } else {
            value model = evaluate_default(check, declared);
            value *items = copy_values(check, given.items, given.count);
            for (int i = 0; i < given.count; i++) {
                items[i] = convert_constant(check, name, items[i], model);
            }
            *list = given;
            list->items = items;
        }
        if (check->has_stopped) {
            break;
        }
    }
    return lists;
}

static void apply_hint(checker *check, const ast_node *attribute, int *hint)
{
    const char *name = attribute->first->name->text;
    int64_t number = 0;
    if (ast_count(attribute->second) != 1) {
        fail(check, attribute->span, "`@%s` takes one integer: `@%s(4)`", name, name);
    } else if (expect_constant_int(check, evaluate(check, attribute->second), "a hint", &number)) {
        if (number < 1) {
            fail(check, attribute->second->span, "`@%s` must be at least 1", name);
        }
        *hint = number < UINT16_MAX ? (int)number : UINT16_MAX;
    }
}

void apply_attributes(checker *check, const kernel_outline *kernel)
{
    static const char *const known[] = {"fast", "tune", "warps", "stages"};
    for (const ast_node *node = kernel->item->attributes; node && spend(check, 1);
         node = node->next) {
        const symbol *name = node->first->name;
        focus(check, node->span);
        if (symbol_is(name, "fast")) {
            check->kernel->fast = true;
            if (node->second) {
                fail(check, node->span, "`@fast` takes no arguments");
            }
        } else if (symbol_is(name, "tune")) {
            evaluate_tuning(check, kernel, node);
        } else if (symbol_is(name, "warps")) {
            apply_hint(check, node, &check->kernel->warps_hint);
        } else if (symbol_is(name, "stages")) {
            apply_hint(check, node, &check->kernel->stages_hint);
        } else {
            fail(check, node->span, "unknown attribute `@%s`", name->text);
            suggestion nearest = {.wanted = name->text};
            for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
                suggestion_consider(&nearest, known[i]);
            }
            if (!suggestion_offer(check, &nearest)) {
                report_help(check->context, "a kernel takes `@fast`, `@tune`, `@warps`, `@stages`");
            }
        }
    }
}

static bool same_candidate(const tune_candidate *a, const tune_candidate *b)
{
    bool is_same = a->definition_count == b->definition_count;
    for (int i = 0; is_same && i < a->definition_count; i++) {
        is_same = a->definitions[i].name == b->definitions[i].name &&
                  !strcmp(a->definitions[i].value, b->definitions[i].value);
    }
    return is_same;
}

// The product's member of this number. The last parameter varies fastest.
static tune_candidate candidate_at(checker *check, const kernel_outline *kernel, const value *lists,
                                   int number, int size)
{
    tune_candidate made = {0};
    for (int i = 0; i < kernel->constant_count; i++) {
        if (lists[i].kind == VALUE_LIST) {
            size /= lists[i].count;
            value chosen = lists[i].items[number / size % lists[i].count];
            check_definition defined = {kernel->constants[i].name,
                                        value_text(check->memory, chosen)};
            ARENA_PUSH(check->memory, made.definitions, made.definition_count, defined);
        }
    }
    return made;
}

tune_candidate *list_candidates(checker *check, const kernel_outline *kernel,
                                const check_options *options, int *count)
{
    tune_candidate *candidates = NULL;
    int64_t total = 0;
    for (const ast_node *node = kernel->item->attributes; node; node = node->next) {
        if (!symbol_is(node->first->name, "tune")) {
            continue;
        }
        value *lists = evaluate_tuning(check, kernel, node);
        int64_t size = 1;
        for (int i = 0; i < kernel->constant_count && size <= MAX_CANDIDATES; i++) {
            if (find_definition(options, kernel->constants[i].name)) {
                lists[i].kind = VALUE_ABSENT;
            }
            size *= lists[i].kind == VALUE_LIST ? lists[i].count : 1;
        }
        total += size;
        if (total > MAX_CANDIDATES) {
            fail(check, node->span, "too many candidates: the limit is %d", MAX_CANDIDATES);
            break;
        }
        for (int number = 0; number < size && spend(check, 4 * kernel->constant_count); number++) {
            tune_candidate made = candidate_at(check, kernel, lists, number, (int)size);
            int earlier = 0;
            while (earlier < *count && !same_candidate(&candidates[earlier], &made)) {
                earlier++;
            }
            if (earlier == *count) {
                ARENA_PUSH(check->memory, candidates, *count, made);
            }
        }
    }
    if (!*count) {
        ARENA_PUSH(check->memory, candidates, *count, (tune_candidate){0});
    }
    return candidates;
}
