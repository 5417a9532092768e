// What a name means: a variable of the current frame; else an item of its file, of the files that
// it imports, or of the standard library; else something built in.
#include "compiler/check/names.h"

#include <math.h>
#include <string.h>

const builtin *const builtin_tables[] = {
    math_builtins, shape_builtins,  access_builtins,  reduce_builtins, dot_builtins, debug_builtins,
    mode_builtins, device_builtins, strided_builtins, rule_builtins,   NULL,
};

const char *const predefined_constants[] = {"true", "false", "inf", "nan", "none", "int", NULL};

program_scope *scope_new(compilation *context, const ast_program *program)
{
    program_scope *scope = ARENA_NEW(&context->memory, program_scope, 1);
    scope->program = program;
    scope->globals = ARENA_NEW(&context->memory, global *, program->symbols->count);
    scope->kernels = ARENA_NEW(&context->memory, const ast_item *, program->symbols->count);
    return scope;
}

static global *global_in(const name_entry *entry, const ast_module *module)
{
    global *candidate = entry->globals;
    while (candidate && candidate->item->module != module) {
        candidate = candidate->next;
    }
    return candidate;
}

// A file's own item hides those of the files that it imports.
static void search_imports(name_table *table, name_entry *entry, const ast_module *module)
{
    if (table->visits[module->index] == table->search_count) {
        return;
    }
    table->visits[module->index] = table->search_count;
    global *own = global_in(entry, module);
    if (own) {
        *(entry->found ? &entry->rival : &entry->found) = own;
    }
    for (int i = 0; !own && i < module->import_count; i++) {
        search_imports(table, entry, module->imports[i]);
    }
}

static global *find_visible(checker *check, const symbol *name)
{
    name_entry *entry = entry_of(check, name);
    // Whoever defines a compile-time parameter sees the main file, which may import the kernel's.
    bool is_defining = check->is_defining && !check->frame->caller;
    const ast_module *module =
        is_defining ? check->scope->program->modules[0] : check->frame->item->module;
    if (entry->globals && entry->searched_from != module) {
        entry->searched_from = module;
        entry->found = entry->rival = NULL;
        if (!check->names->search_count++) {
            check->names->visits =
                ARENA_NEW(check->memory, int, check->scope->program->module_count);
        }
        search_imports(check->names, entry, module);
    }
    return entry->found;
}

static global *find_in_library(checker *check, const symbol *name)
{
    const ast_program *program = check->scope->program;
    return global_in(entry_of(check, name), program->modules[program->module_count - 1]);
}

static value content_of(checker *check, global *found, source_span use)
{
    const ast_item *item = found->item;
    if (item->kind != ITEM_CONST) {
        return (value){.kind = VALUE_FUNCTION, .item = item};
    }
    if (found->is_being_evaluated) {
        return fail(check, use, "`%s` is defined in terms of itself", item->name->text);
    }
    if (found->content.kind == VALUE_ABSENT) {
        frame own;
        found->is_being_evaluated = true;
        frame_enter(check, &own, item, use);
        float_mode outer = check->mode;
        check->mode = (float_mode){0};
        found->content = evaluate_constant(check, item->body);
        check->mode = outer;
        frame_leave(check);
        found->is_being_evaluated = false;
    }
    return found->content;
}

static value make_predefined(const char *name)
{
    const value constants[] = {
        value_bool(true), value_bool(false),    value_real(INFINITY),
        value_real(NAN),  {.kind = VALUE_NONE}, value_type(TILE_I64),
    };
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++) {
        if (!strcmp(name, predefined_constants[i])) {
            return constants[i];
        }
    }
    for (const builtin *const *table = builtin_tables; *table; table++) {
        for (const builtin *row = *table; row->name; row++) {
            if (!strcmp(name, row->name)) {
                return (value){.kind = VALUE_FUNCTION, .builtin = row};
            }
        }
    }
    tile_dtype type = TILE_BOOL;
    return dtype_from_name(name, &type) ? value_type(type) : (value){.kind = VALUE_ABSENT};
}

// From the standard library or built in; absent if neither. Names like `_this` are the library's.
static value find_standard(checker *check, const symbol *name)
{
    if (name->text[0] == '_' && !is_library(check->frame->item->module)) {
        return (value){.kind = VALUE_ABSENT};
    }
    global *found = find_in_library(check, name);
    if (found) {
        return content_of(check, found, here(check));
    }
    name_entry *entry = entry_of(check, name);
    if (!entry->is_predefined_known) {
        entry->is_predefined_known = true;
        entry->predefined = make_predefined(name->text);
    }
    return entry->predefined;
}

static void suggest_name(checker *check, const char *name, bool is_called)
{
    suggestion nearest = {.wanted = name};
    for (int i = check->variable_count - 1; i > check->frame->returned; i--) {
        const variable *local = variable_at(check, i);
        if (local->name && (!is_called || local->callable == i)) {
            suggestion_consider(&nearest, local->name->text);
        }
    }
    for (int id = 0; id < check->scope->program->symbols->count; id++) {
        const global *first = check->scope->globals[id];
        if (first && first->item->name->text[0] != '_') {
            suggestion_consider(&nearest, first->item->name->text);
        }
    }
    for (int type = 0; !is_called && type < DTYPE_COUNT; type++) {
        suggestion_consider(&nearest, dtype_name(type));
    }
    for (int i = 0; !is_called && predefined_constants[i]; i++) {
        suggestion_consider(&nearest, predefined_constants[i]);
    }
    for (const builtin *const *table = builtin_tables; *table; table++) {
        for (const builtin *row = *table; row->name; row++) {
            if (row->name[0] != '_') {
                suggestion_consider(&nearest, row->name);
            }
        }
    }
    if (!suggestion_offer(check, &nearest) && check->on_host && !is_called) {
        report_help(check->context,
                    "a run-time extent is declared by standing alone, as in `f32[%s]`", name);
    }
}

static value fail_unknown(checker *check, const ast_node *node, bool is_called)
{
    compilation *context = check->context;
    const char *name = node->name->text;
    fail(check, node->span, "unknown %s `%s`", is_called ? "function" : "name", name);
    if (context->latest_dropped) {
        return POISON;
    }
    const name_entry *entry = entry_of(check, node->name);
    const char *hint = foreign_name_hint(name);
    if (hint) {
        report_help(context, "%s", hint);
    } else if (entry->globals && !is_library(entry->globals->item->module)) {
        report_help(context, "it is defined in %s, which this file does not import",
                    entry->globals->item->module->file->name);
    } else if (is_called && is_in_program(check, node->name) &&
               check->scope->kernels[node->name->id]) {
        report_help(context, "a kernel cannot be called: move the shared part into a `fn`");
    } else if (entry->innermost >= 0) {
        report_help(context, "a `fn` does not see its caller's names: pass `%s` to it", name);
    } else {
        suggest_name(check, name, is_called);
    }
    return POISON;
}

static value visible_content(checker *check, const ast_node *node, global *found)
{
    const global *rival = entry_of(check, node->name)->rival;
    if (!rival) {
        return content_of(check, found, node->span);
    }
    fail(check, node->span, "`%s` is defined in two imported files", node->name->text);
    report_note(check->context, found->item->span, "one is here");
    report_note(check->context, rival->item->span, "the other is here");
    return POISON;
}

value look_up(checker *check, const ast_node *name)
{
    int index = variable_find(check, name->name);
    if (index >= 0) {
        return variable_at(check, index)->content;
    }
    global *found = find_visible(check, name->name);
    value content = found ? visible_content(check, name, found) : find_standard(check, name->name);
    return content.kind == VALUE_ABSENT ? fail_unknown(check, name, false) : content;
}

value look_up_function(checker *check, const ast_node *name)
{
    int index = variable_find(check, name->name);
    int callable = index < 0 ? -1 : variable_at(check, index)->callable;
    if (callable > check->frame->returned) {
        return variable_at(check, callable)->content;
    }
    global *found = find_visible(check, name->name);
    if (found && !found->is_being_evaluated) {
        value content = visible_content(check, name, found);
        if (content.kind == VALUE_FUNCTION || is_poison(content)) {
            return content;
        }
    }
    value standard = find_standard(check, name->name);
    if (standard.kind == VALUE_FUNCTION) {
        return standard;
    }
    bool is_known = index >= 0 || found || standard.kind != VALUE_ABSENT;
    return is_known ? look_up(check, name) : fail_unknown(check, name, true);
}

const symbol *known_symbol(const checker *check, const char *name)
{
    return symbol_find(check->scope->program->symbols, name, strlen(name));
}

value library_function(checker *check, const char *name)
{
    return content_of(check, find_in_library(check, known_symbol(check, name)), here(check));
}

const ast_item *find_own_item(checker *check, const symbol *name)
{
    const global *found = global_in(entry_of(check, name), check->frame->item->module);
    return found ? found->item : NULL;
}

bool is_global(checker *check, const symbol *name)
{
    return find_visible(check, name) || find_standard(check, name).kind != VALUE_ABSENT;
}

static void declare_item(checker *check, const ast_item *item)
{
    name_entry *entry = entry_of(check, item->name);
    const global *same = global_in(entry, item->module);
    const ast_item *earlier = same ? same->item : NULL;
    if (item->kind == ITEM_KERNEL) {
        earlier = check->scope->kernels[item->name->id];
    }
    if (earlier) {
        fail(check, item->span, "`%s` is defined twice", item->name->text);
        report_note(check->context, earlier->span, "the other definition is here");
    } else if (item->kind == ITEM_KERNEL) {
        check->scope->kernels[item->name->id] = item;
    } else {
        global *added = ARENA_NEW(check->memory, global, 1);
        *added = (global){item, .next = entry->globals};
        entry->globals = check->scope->globals[item->name->id] = added;
    }
}

void declare_items(checker *check)
{
    const ast_program *program = check->scope->program;
    for (int i = 0; i < program->module_count; i++) {
        for (int j = 0; j < program->modules[i]->item_count; j++) {
            if (program->modules[i]->items[j]->kind != ITEM_IMPORT) {
                declare_item(check, program->modules[i]->items[j]);
            }
        }
    }
    for (int i = 0; i < program->module_count; i++) {
        for (int j = 0; j < program->modules[i]->item_count; j++) {
            const ast_item *item = program->modules[i]->items[j];
            if (item->kind == ITEM_CONST) {
                global *own = global_in(entry_of(check, item->name), item->module);
                content_of(check, own, (source_span){0});
            }
        }
    }
}
