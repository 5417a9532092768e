// Every name that a program declares, and the stretch of source in which a local one can be seen.
#include "compiler/check/names.h"
#include "compiler/query/answer.h"

#include <string.h>

typedef struct {
    FILE *out;
    const ast_item *item;
    source_span whole; // the item, with its attributes
    // By symbol id: the file's constant of that name, or else the latest kernel to declare it.
    const ast_item **taken_in;
} walker;

static void declare(FILE *out, const char *kind, const ast_node *name, source_span scope,
                    const ast_node *body)
{
    record_begin(out, "declaration", name->span);
    record_text(out, "name", name->name->text);
    record_text(out, "kind", kind);
    record_span(out, "scope", scope);
    record_span(out, "body", body ? body->span : (source_span){0});
    record_end(out);
}

static void declare_each(FILE *out, const char *kind, const ast_node *list, source_span scope)
{
    for (const ast_node *node = list; node; node = node->next) {
        if (node->name) {
            declare(out, kind, node, scope, NULL);
        }
    }
}

static void note_arguments(FILE *out, const ast_node *call)
{
    for (const ast_node *argument = call->second; argument; argument = argument->next) {
        if (argument->kind == AST_NAMED) {
            record_begin(out, "argument", argument->span);
            record_span(out, "callee", call->first->span);
            record_end(out);
        }
    }
}

// `end` is that of the innermost block.
static void walk(FILE *out, const ast_node *list, uint32_t end)
{
    for (const ast_node *node = list; node; node = node->next) {
        if (node->kind == AST_LET) {
            declare_each(out, "variable", node->first, (source_span){node->span.end, end});
        } else if (node->kind == AST_CONST) {
            declare(out, "constant", node, (source_span){node->first->span.end, end}, node->first);
        } else if (node->kind == AST_FOR) {
            declare(out, "variable", node->first, node->third->span, NULL);
        } else if (node->kind == AST_CALL) {
            note_arguments(out, node);
        }
        if (ast_has_children(node)) {
            walk(out, node->first, node->kind == AST_BLOCK ? node->span.end : end);
            walk(out, node->second, end);
            // A chain's third is the last of its links.
            walk(out, node->kind == AST_CHAIN ? NULL : node->third, end);
        }
    }
}

// False if the name has a meaning already, so that it cannot be a new extent.
static bool take(const walker *w, const symbol *name)
{
    const ast_item **owner = &w->taken_in[name->id];
    if (*owner && (*owner == w->item || (*owner)->kind == ITEM_CONST)) {
        return false;
    }
    *owner = w->item;
    return true;
}

static void take_each(const walker *w, const ast_node *list)
{
    for (const ast_node *node = list; node; node = node->next) {
        take(w, node->name);
    }
}

static void declare_extents(const walker *w, const ast_node *params)
{
    for (const ast_node *param = params; param; param = param->next) {
        for (const ast_node *at = param->second ? param->second->first : NULL; at; at = at->next) {
            const ast_node *name = at->kind == AST_CHAIN ? at->first : at;
            bool is_sum = at->kind == AST_CHAIN && at->second->op == OPERATOR_ADD;
            if ((name == at || is_sum) && name->kind == AST_NAME && !symbol_is(name->name, "_") &&
                take(w, name->name)) {
                declare(w->out, "extent", name, w->whole, NULL);
            }
        }
    }
}

static void declare_signature(const walker *w)
{
    const ast_item *item = w->item;
    declare_each(w->out, "constant", item->constants, w->whole);
    declare_each(w->out, "parameter", item->params, w->whole);
    declare_each(w->out, "parameter", item->results, w->whole);
    if (item->kind != ITEM_KERNEL) {
        return;
    }
    take_each(w, item->constants);
    take_each(w, item->params);
    take_each(w, item->results);
    declare_extents(w, item->params);
    declare_extents(w, item->results);
}

static source_span span_of_item(const ast_item *item)
{
    source_span whole = item->attributes ? item->attributes->span : item->span;
    whole.end = item->body ? item->body->span.end : item->span.end;
    for (const ast_node *param = item->params; param && !item->body; param = param->next) {
        whole.end = param->span.end;
    }
    return whole;
}

static void note_import(FILE *out, const ast_item *item)
{
    if (item->imported) {
        uint32_t start = item->imported->file->offset;
        record_begin(out, "import", item->span);
        record_span(out, "file", (source_span){start, start});
        record_end(out);
    }
}

void answer_names(FILE *out, arena *memory, const ast_program *program, const ast_module *module)
{
    static const char *const kinds[] = {[ITEM_CONST] = "constant",
                                        [ITEM_FUNCTION] = "function",
                                        [ITEM_EXTERN] = "extern",
                                        [ITEM_KERNEL] = "kernel"};
    const ast_item **taken_in = ARENA_NEW(memory, const ast_item *, program->symbols->count);
    for (int i = 0; i < module->item_count; i++) {
        if (module->items[i]->kind == ITEM_CONST) {
            taken_in[module->items[i]->name->id] = module->items[i];
        }
    }
    for (int i = 0; i < module->item_count; i++) {
        const ast_item *item = module->items[i];
        if (item->kind == ITEM_IMPORT) {
            note_import(out, item);
            continue;
        }
        declare(out, kinds[item->kind], &(ast_node){.span = item->span, .name = item->name},
                (source_span){0}, item->body);
        walker w = {out, item, span_of_item(item), taken_in};
        declare_signature(&w);
        walk(out, item->body, 0);
    }
}

static void predefine(FILE *out, const char *name, const char *kind, const char *const *params)
{
    int count = 0;
    while (params && count < MAX_BUILTIN_PARAMS && params[count]) {
        count++;
    }
    record_begin(out, "predefined", (source_span){0});
    record_text(out, "name", name);
    record_text(out, "kind", kind);
    record_texts(out, "parameters", params, count);
    record_end(out);
}

void answer_predefined(FILE *out)
{
    for (const builtin *const *table = builtin_tables; *table; table++) {
        for (const builtin *row = *table; row->name; row++) {
            predefine(out, row->name, "function", row->params);
        }
    }
    for (int type = 0; type < DTYPE_COUNT; type++) {
        predefine(out, dtype_name(type), "type", NULL);
    }
    for (const char *const *name = predefined_constants; *name; name++) {
        predefine(out, *name, strcmp(*name, "int") == 0 ? "type" : "constant", NULL);
    }
}
