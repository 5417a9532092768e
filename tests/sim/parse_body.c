// Reads a function's statements. A call or a jump table becomes several instructions, whose
// opcodes start with # so that no PTX can spell them.
#include "tests/sim/parser.h"

enum {
    MAX_NESTING = 200,
    MAX_ARGUMENTS = 256
};

static const form *form_of(parser *p, span text)
{
    int *known = name_table_at(&p->spellings, text, 0);
    if (!*known) {
        form *decoded = arena_take(&p->module->pool, sizeof *decoded);
        const char *problem = form_decode(decoded, text, p->module);
        if (problem) {
            parse_error(p, "'%.*s' %s", text.length, text.start, problem);
        }
        *LIST_ADD(p->forms) = decoded;
        *known = p->forms.count;
    }
    return p->forms.at[*known - 1];
}

static const form *form_named(parser *p, const char *name)
{
    return form_of(p, (span){name, (int)strlen(name)});
}

// Appends an instruction with the guard and position of `statement`.
static instruction *emit(parser *p, const instruction *statement, const form *f,
                         const operand *operands, int count)
{
    size_t size = (size_t)count * sizeof *operands;
    instruction *in = LIST_ADD(p->module->code);
    *in = *statement;
    in->form = f;
    in->operand_count = count;
    in->operands = count ? memcpy(arena_take(&p->module->pool, size), operands, size) : NULL;
    return in;
}

static void use_label(parser *p, span label)
{
    *LIST_ADD(p->label_uses) = (label_use){label, p->scope, p->module->code.count - 1};
}

static void parse_jump_table(parser *p, const instruction *statement)
{
    int index = parse_register(p);
    expect_token(p, ",");
    const symbol *table = find_symbol(p, expect_name(p));
    if (!table || table->kind != SYMBOL_TARGETS) {
        parse_error(p, "brx.idx needs a .branchtargets list");
    }
    for (uint32_t i = 0; i < table->size; i++) {
        operand pair[] = {operand_of_slot(p, index), operand_of_slot(p, constant_slot(p, i))};
        emit(p, statement, form_named(p, "#case"), pair, 2);
        use_label(p, p->branch_targets.at[table->value + i]);
    }
    emit(p, statement, form_named(p, "trap"), NULL, 0);
}

// Reads (a, b, ...) into the local addresses of those parameters.
static int parse_arguments(parser *p, int *slots, int count)
{
    expect_token(p, "(");
    while (!accept_token(p, ")")) {
        const symbol *argument = find_symbol(p, expect_name(p));
        if (!argument || argument->kind != SYMBOL_ADDRESS || count == MAX_ARGUMENTS) {
            parse_error(p, "a call takes up to %d .param variables", MAX_ARGUMENTS);
        }
        slots[count++] = constant_slot(p, argument->value);
        accept_token(p, ",");
    }
    return count;
}

// Both steps of a call hold the addresses of its result and of its arguments, in one operand.
static void parse_call(parser *p, const instruction *statement)
{
    int slots[MAX_ARGUMENTS] = {constant_slot(p, 0)};
    bool has_result = *p->token.start == '(';
    if (has_result) {
        parse_arguments(p, slots, 0);
        expect_token(p, ",");
    }
    span name = expect_name(p);
    int callee = find_function(p, name);
    if (callee < 0 || p->module->functions.at[callee]->is_kernel) {
        parse_error(p, "'%.*s' is not a declared function", name.length, name.start);
    }
    operand addresses = {.count = accept_token(p, ",") ? parse_arguments(p, slots, 1) : 1};
    if (addresses.count - 1 != p->module->functions.at[callee]->parameters.count) {
        parse_error(p, "'%.*s' takes another number of arguments", name.length, name.start);
    }
    size_t size = (size_t)addresses.count * sizeof *slots;
    addresses.slots = memcpy(arena_take(&p->module->pool, size), slots, size);
    if (span_is(name, "vprintf") || span_is(name, "__assertfail")) {
        emit(p, statement, form_named(p, *name.start == 'v' ? "#print" : "trap"), &addresses, 1);
        return;
    }
    *LIST_ADD(p->function->callees) = callee;
    emit(p, statement, form_named(p, "#call"), &addresses, 1)->target = callee;
    if (has_result) {
        emit(p, statement, form_named(p, "#result"), &addresses, 1)->target = callee;
    }
}

static void check_operand(parser *p, const form *f, const operand *given, char role)
{
    if (given->is_address != (role == 'a') && role != '*') {
        parse_error(p, "%s has an operand of the wrong kind", f->op->name);
    }
    for (int i = 0; role == 'd' && i < given->count; i++) {
        if (given->slots[i] < 0) {
            parse_error(p, "the destination of %s is not a register", f->op->name);
        }
    }
    bool takes_offset = strcmp(f->op->name, "mov") == 0 || strcmp(f->op->name, "cvta") == 0;
    if (given->offset && !given->is_address && !takes_offset) {
        parse_error(p, "an operand of %s cannot have an offset", f->op->name);
    }
}

static void parse_operands(parser *p, const instruction *statement, const form *f)
{
    const char *roles = f->op->operands;
    if (*roles == 'l') {
        emit(p, statement, f, NULL, 0);
        use_label(p, expect_name(p));
        return;
    }
    operand operands[MAX_OPERANDS];
    int count = 0;
    bool optional = false;
    for (; *p->token.start != ';' && (count == 0 || accept_token(p, ",")); count++, roles++) {
        optional |= *roles == '?';
        roles += *roles == '?';
        if (!*roles) {
            parse_error(p, "%s has too many operands", f->op->name);
        }
        operands[count] = parse_operand(p, f->type[f->type_count ? f->type_count - 1 : 0]);
        operands[count].is_written = *roles == 'd';
        check_operand(p, f, &operands[count], *roles);
    }
    if (*roles && *roles != '?' && !optional) {
        parse_error(p, "%s has too few operands", f->op->name);
    }
    emit(p, statement, f, operands, count);
    if (f->op->then) {
        bool has_result = count && operands[0].is_written;
        operand result = operand_of_slot(p, has_result ? operands[0].slots[0] : 0);
        result.is_written = true;
        emit(p, statement, form_named(p, f->op->then), &result, has_result);
    }
}

static void parse_label(parser *p, span name)
{
    if (!accept_token(p, ".branchtargets")) {
        int *position = name_table_at(&p->labels, name, p->scope);
        if (*position) {
            parse_error(p, "the label '%.*s' is defined twice", name.length, name.start);
        }
        *position = p->module->code.count + 1;
        return;
    }
    symbol table = {name, SYMBOL_TARGETS, (uint64_t)p->branch_targets.count, 0, false};
    do {
        span label = expect_name(p);
        *LIST_ADD(p->branch_targets) = label;
        table.size++;
    } while (accept_token(p, ","));
    expect_token(p, ";");
    *LIST_ADD(p->symbols) = table;
}

static void parse_statement(parser *p)
{
    instruction statement = {.guard = -1, .target = -1, .line = p->line, .text = p->token.start};
    if (accept_token(p, "@")) {
        statement.guard_negated = accept_token(p, "!");
        statement.guard = parse_register(p);
    }
    span word = expect_name(p);
    if (accept_token(p, ":")) {
        parse_label(p, word);
        return;
    }
    if (span_is(word, "call") || span_is(word, "call.uni")) {
        parse_call(p, &statement);
    } else if (span_is(word, "brx.idx") || span_is(word, "brx.idx.uni")) {
        parse_jump_table(p, &statement);
    } else if (!p->function->is_kernel && (span_is(word, "ret") || span_is(word, "ret.uni"))) {
        operand link = operand_of_slot(p, p->function->link_slot);
        emit(p, &statement, form_named(p, "#return"), &link, 1);
    } else {
        parse_operands(p, &statement, form_of(p, word));
    }
    expect_token(p, ";");
}

static void parse_scope(parser *p, int depth)
{
    if (depth > MAX_NESTING) {
        parse_error(p, "the braces nest too deeply");
    }
    int outer_symbols = p->symbols.count;
    uint32_t outer_top = p->local_top;
    *LIST_ADD(p->scope_parents) = p->scope;
    p->scope = p->scope_parents.count - 1;
    while (!accept_token(p, "}")) {
        if (accept_token(p, "{")) {
            parse_scope(p, depth + 1);
        } else if (!accept_token(p, ";") && !skip_annotation(p) && !parse_variables(p)) {
            parse_statement(p);
        }
    }
    p->scope = p->scope_parents.at[p->scope];
    p->symbols.count = outer_symbols;
    p->local_top = outer_top;
}

static void resolve_labels(parser *p)
{
    for (int i = 0; i < p->label_uses.count; i++) {
        label_use use = p->label_uses.at[i];
        instruction *branch = &p->module->code.at[use.instruction];
        for (; use.scope >= 0 && branch->target < 0; use.scope = p->scope_parents.at[use.scope]) {
            branch->target = *name_table_at(&p->labels, use.label, use.scope) - 1;
        }
        if (branch->target < 0) {
            p->line = branch->line;
            parse_error(p, "there is no label '%.*s'", use.label.length, use.label.start);
        }
    }
    p->label_uses.count = 0;
}

void parse_body(parser *p)
{
    ptx_function *function = p->function;
    function->is_defined = true;
    function->first = p->module->code.count;
    function->link_slot = function->register_count++;
    expect_token(p, "{");
    parse_scope(p, 0);
    // Control may run off the end of a body.
    instruction last = {.guard = -1, .target = -1, .line = p->line, .text = "}"};
    operand link = operand_of_slot(p, function->link_slot);
    emit(p, &last, form_named(p, function->is_kernel ? "exit" : "#return"), &link, 1);
    function->end = p->module->code.count;
    resolve_labels(p);
}
