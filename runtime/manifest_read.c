// Reads a manifest. After the first fault every step does nothing and gives zero, so the code
// reads like the grammar, and checks once at the end.
#include "runtime/error.h"
#include "runtime/host_step.h"
#include "runtime/manifest.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

// No line of a list is shorter, which bounds what a false count can make the reader allocate.
#define SHORTEST_LINE 8

typedef struct {
    pool *memory;
    const char *at, *end;
    const char *fault;
    int version;
} reader;

static void note_fault(reader *in, const char *fault)
{
    in->fault = in->fault ? in->fault : fault;
}

static bool take(reader *in, const char *text)
{
    size_t length = strlen(text);
    if (in->fault || strncmp(in->at, text, length) != 0) {
        return false;
    }
    in->at += length;
    return true;
}

// Takes a space and the word, if they are next.
static bool take_word(reader *in, const char *word)
{
    size_t length = strlen(word);
    if (in->fault || *in->at != ' ' || strncmp(in->at + 1, word, length) != 0 ||
        !isspace((unsigned char)in->at[1 + length])) {
        return false;
    }
    in->at += 1 + length;
    return true;
}

static void expect_word(reader *in, const char *word)
{
    if (!take_word(in, word)) {
        note_fault(in, "a word is wrong or missing");
    }
}

static void end_line(reader *in)
{
    if (!take(in, "\n") && !take(in, "\r\n")) {
        note_fault(in, "a line goes on too long");
    }
}

static void next_line(reader *in, const char *word)
{
    end_line(in);
    if (!take(in, "//")) {
        note_fault(in, "it ends too soon");
    }
    expect_word(in, word);
}

static int hex_digit(char digit)
{
    if (digit >= 'a' && digit <= 'f') {
        return digit - 'a' + 10;
    }
    return digit >= '0' && digit <= '9' ? digit - '0' : -1;
}

static uint64_t read_unsigned(reader *in, uint64_t most)
{
    unsigned base = take(in, " 0x") ? 16 : 10;
    if ((base == 10 && !take(in, " ")) || (unsigned)hex_digit(*in->at) >= base) {
        note_fault(in, "a number is missing");
    }
    uint64_t value = 0;
    for (; !in->fault && (unsigned)hex_digit(*in->at) < base; in->at++) {
        if (__builtin_mul_overflow(value, base, &value) ||
            __builtin_add_overflow(value, hex_digit(*in->at), &value) || value > most) {
            note_fault(in, "a number is too large");
        }
    }
    return in->fault ? 0 : value;
}

static int read_int(reader *in, int most)
{
    return (int)read_unsigned(in, (uint64_t)most);
}

static int read_labelled(reader *in, const char *label, int most)
{
    expect_word(in, label);
    return read_int(in, most);
}

static void *allocate(reader *in, size_t count, size_t size)
{
    void *items = in->fault ? NULL : pool_alloc(in->memory, count, size);
    if (!items) {
        note_fault(in, "out of memory");
    }
    return items;
}

static const char *read_string(reader *in)
{
    size_t length = take(in, " \"") ? strcspn(in->at, "\"\n") : 0;
    if (in->at[length] != '"') {
        note_fault(in, "a string is missing or has no end");
    }
    char *text = allocate(in, length + 1, 1);
    for (char *out = text; !in->fault && !take(in, "\""); out++) {
        if (!take(in, "\\x")) {
            *out = *in->at++;
        } else if (hex_digit(in->at[0]) >= 0 && hex_digit(in->at[1]) >= 0) {
            *out = (char)((hex_digit(in->at[0]) * 16) + hex_digit(in->at[1]));
            in->at += 2;
        } else {
            note_fault(in, "a string has a wrong escape");
        }
    }
    return in->fault ? "" : text;
}

// The line that starts a list, and room for its items.
static void *read_list(reader *in, const char *word, int *count, size_t item_size)
{
    next_line(in, word);
    *count = read_int(in, INT_MAX);
    if (*count > (in->end - in->at) / SHORTEST_LINE) {
        note_fault(in, "a list is longer than the file");
    }
    void *items = allocate(in, (size_t)*count, item_size);
    *count = items ? *count : 0;
    return items;
}

static tile_dtype read_type(reader *in)
{
    for (int type = 0; type < DTYPE_COUNT; type++) {
        if (take_word(in, dtype_table[type].name)) {
            return (tile_dtype)type;
        }
    }
    note_fault(in, "a type is not known");
    return TILE_BOOL;
}

static void read_step(reader *in, host_step *step)
{
    next_line(in, "step");
    int op = 0;
    while (op < HOST_OP_COUNT && !take_word(in, host_op_table[op].name)) {
        op++;
    }
    if (op == HOST_OP_COUNT) {
        note_fault(in, "an operation is not known");
        return;
    }
    step->op = (host_op)op;
    step->type = read_type(in);
    if (op == HOST_CONSTANT) {
        step->value = read_unsigned(in, UINT64_MAX);
    } else if (host_op_table[op].operand_count == 0) {
        step->index = read_int(in, INT_MAX);
    }
    for (int i = 0; i < host_op_table[op].operand_count; i++) {
        step->operands[i] = read_int(in, INT_MAX);
    }
}

static host_step *read_steps(reader *in, int *count)
{
    host_step *steps = read_list(in, "steps", count, sizeof *steps);
    for (int i = 0; i < *count; i++) {
        read_step(in, &steps[i]);
    }
    return steps;
}

static void read_footprint(reader *in, int rank, array_footprint *footprint)
{
    footprint->reads = take_word(in, "reads");
    footprint->writes = take_word(in, "writes");
    footprint->updates = take_word(in, "updates");
    footprint->by_offset = take_word(in, "viewed");
    if (take_word(in, "after")) {
        footprint->read_after = read_unsigned(in, UINT64_MAX);
        footprint->out_of_step = read_unsigned(in, UINT64_MAX);
    }
    if (take_word(in, "doubt")) {
        footprint->in_doubt = read_unsigned(in, UINT64_MAX);
        footprint->in_step = read_int(in, INT_MAX);
    }
    while (rank && take_word(in, "owned")) {
        axis_owner *owner = &footprint->owners[read_int(in, rank - 1)];
        owner->grid_axes = (unsigned)read_int(in, 7);
        owner->key = read_unsigned(in, UINT64_MAX);
        owner->is_half = take_word(in, "half");
        owner->is_measured = take_word(in, "measured");
        owner->length = owner->is_measured ? read_int(in, INT_MAX) : 0;
        owner->start = owner->is_measured ? read_int(in, INT_MAX) : 0;
    }
    footprint->widest_at = take_word(in, "at") ? read_string(in) : NULL;
    footprint->reread_at = take_word(in, "reread") ? read_string(in) : NULL;
}

static void read_param(reader *in, signature_param *param)
{
    next_line(in, "param");
    param->name = read_string(in);
    int kind = PARAM_SCALAR;
    while (kind <= PARAM_RESULT && !take_word(in, param_kind_names[kind])) {
        kind++;
    }
    if (kind > PARAM_RESULT) {
        note_fault(in, "a kind of parameter is not known");
        return;
    }
    param->kind = (param_kind)kind;
    param->is_list = take_word(in, "list");
    param->type = read_type(in);
    param->rank = read_labelled(in, "rank", TILE_MAX_RANK);
    for (int axis = 0; axis < param->rank; axis++) {
        param->extents[axis] = read_int(in, INT_MAX);
        param->extent_texts[axis] = read_string(in);
    }
    param->has_value = take_word(in, "value");
    param->value = param->has_value ? read_unsigned(in, UINT64_MAX) : 0;
    read_footprint(in, param->rank, &param->footprint);
}

static void read_requirement(reader *in, signature_require *requirement)
{
    next_line(in, "require");
    requirement->step = read_int(in, INT_MAX);
    requirement->text = read_string(in);
    requirement->is_rule = take_word(in, "rule");
    if (requirement->is_rule) {
        requirement->constant = read_int(in, INT_MAX);
        requirement->outcome = read_int(in, INT_MAX);
    }
}

static void read_names(reader *in, kernel_signature *kernel)
{
    next_line(in, "kernel");
    kernel->name = read_string(in);
    kernel->constants =
        read_list(in, "constants", &kernel->constant_count, sizeof *kernel->constants);
    for (int i = 0; i < kernel->constant_count; i++) {
        next_line(in, "constant");
        kernel->constants[i].name = read_string(in);
        kernel->constants[i].value = read_string(in);
        kernel->constants[i].is_default = take_word(in, "default");
    }
    kernel->extent_names =
        (const char **)read_list(in, "extents", &kernel->extent_count, sizeof(const char *));
    for (int i = 0; i < kernel->extent_count; i++) {
        next_line(in, "extent");
        kernel->extent_names[i] = read_string(in);
    }
}

static void read_signature(reader *in, kernel_signature *kernel)
{
    read_names(in, kernel);
    kernel->steps = read_steps(in, &kernel->step_count);
    kernel->params = read_list(in, "params", &kernel->param_count, sizeof *kernel->params);
    for (int i = 0; i < kernel->param_count; i++) {
        read_param(in, &kernel->params[i]);
        kernel->params[i].is_absent = signature_lacks_array(kernel, kernel->params[i].name);
    }
    kernel->requirements =
        read_list(in, "requires", &kernel->requirement_count, sizeof *kernel->requirements);
    for (int i = 0; i < kernel->requirement_count; i++) {
        read_requirement(in, &kernel->requirements[i]);
    }
    kernel->asserts = read_list(in, "asserts", &kernel->assert_count, sizeof *kernel->asserts);
    for (int i = 0; i < kernel->assert_count; i++) {
        next_line(in, "assert");
        kernel->asserts[i].file = read_string(in);
        kernel->asserts[i].line = read_int(in, INT_MAX);
        kernel->asserts[i].text = read_string(in);
        kernel->asserts[i].form = take_word(in, "shows") ? read_string(in) : NULL;
    }
    next_line(in, "grid");
    kernel->grid_rank = read_labelled(in, "rank", 3);
    for (int axis = 0; axis < kernel->grid_rank; axis++) {
        kernel->grid[axis] = read_int(in, INT_MAX);
    }
    if (take_word(in, "proves")) {
        kernel->proof_steps = read_steps(in, &kernel->proof_step_count);
    }
    note_fault(in, in->fault ? NULL : signature_find_fault(kernel));
}

static void read_facts(reader *in, array_facts *facts)
{
    next_line(in, "facts");
    facts->has_unit_axis = take_word(in, "unit");
    facts->unit_axis = facts->has_unit_axis ? read_int(in, TILE_MAX_RANK) : 0;
    facts->aligned = take_word(in, "aligned");
    facts->round_rows = take_word(in, "round");
    facts->mappable = take_word(in, "mappable");
}

static void read_integers(reader *in, integer_facts *facts)
{
    facts->items = read_list(in, "integers", &facts->count, sizeof *facts->items);
    for (int i = 0; i < facts->count; i++) {
        integer_fact *fact = &facts->items[i];
        next_line(in, "integer");
        fact->is_extent = take_word(in, "extent");
        fact->index =
            fact->is_extent ? read_int(in, INT_MAX) : read_labelled(in, "scalar", INT_MAX);
        fact->is_one = take_word(in, "one");
        fact->multiple = fact->is_one ? 0 : read_labelled(in, "multiple", INT_MAX);
    }
}

static void read_view(reader *in, view_recipe *view)
{
    next_line(in, "view");
    view->parent = read_int(in, INT_MAX);
    view->offset = read_labelled(in, "offset", INT_MAX);
    view->rank = read_labelled(in, "rank", TILE_MAX_RANK);
    for (int axis = 0; axis < view->rank; axis++) {
        view->extents[axis] = read_int(in, INT_MAX);
        view->strides[axis] = read_int(in, INT_MAX);
    }
}

static void read_derivation(reader *in, derivation *derived)
{
    derived->steps = read_steps(in, &derived->step_count);
    derived->conditions =
        read_list(in, "conditions", &derived->condition_count, sizeof *derived->conditions);
    for (int i = 0; i < derived->condition_count; i++) {
        next_line(in, "condition");
        derived->conditions[i].step = read_int(in, INT_MAX);
        derived->conditions[i].holds = !take_word(in, "unmet");
    }
    derived->views = read_list(in, "views", &derived->view_count, sizeof *derived->views);
    for (int i = 0; i < derived->view_count; i++) {
        read_view(in, &derived->views[i]);
    }
}

static void read_map(reader *in, tensor_map_recipe *map)
{
    next_line(in, "map");
    map->param = read_int(in, INT_MAX);
    map->swizzle_bytes = read_labelled(in, "swizzle", INT_MAX);
    map->rank = read_labelled(in, "rank", TENSOR_MAP_MAX_RANK);
    for (int dimension = 0; dimension < map->rank; dimension++) {
        map->axes[dimension] = read_int(in, INT_MAX);
        map->box[dimension] = read_int(in, INT_MAX);
    }
    map->rounds = take_word(in, "tf32");
}

static void read_entry(reader *in, const kernel_signature *signature, manifest_entry *whole)
{
    kernel_entry *entry = &whole->entry;
    next_line(in, "entry");
    entry->symbol = read_string(in);
    entry->threads = read_labelled(in, "threads", INT_MAX);
    entry->shared_bytes = read_labelled(in, "shared", INT_MAX);
    entry->cluster = read_labelled(in, "cluster", INT_MAX);
    entry->packed = read_labelled(in, "packed", INT_MAX);
    entry->persistent_blocks = read_labelled(in, "persistent", INT_MAX);
    entry->waits = take_word(in, "waits");
    entry->facts.disjoint = take_word(in, "disjoint");
    bool derives = take_word(in, "derives");
    entry->facts.arrays = allocate(in, (size_t)signature->param_count, sizeof(array_facts));
    for (int i = 0; !in->fault && i < signature->param_count; i++) {
        if (signature->params[i].kind != PARAM_SCALAR) {
            read_facts(in, &entry->facts.arrays[i]);
        }
    }
    if (in->version >= 2) {
        read_integers(in, &entry->facts.integers);
    }
    if (derives) {
        read_derivation(in, &whole->derived);
    }
    entry->maps = read_list(in, "maps", &entry->map_count, sizeof *entry->maps);
    for (int i = 0; i < entry->map_count; i++) {
        read_map(in, &entry->maps[i]);
    }
    note_fault(in, in->fault ? NULL : entry_find_fault(signature, entry, &whole->derived));
}

static void read_kernels(reader *in, manifest *result)
{
    result->kernels = read_list(in, "kernels", &result->kernel_count, sizeof *result->kernels);
    for (int i = 0; i < result->kernel_count; i++) {
        manifest_kernel *kernel = &result->kernels[i];
        read_signature(in, &kernel->signature);
        kernel->entries = read_list(in, "entries", &kernel->entry_count, sizeof *kernel->entries);
        for (int j = 0; j < kernel->entry_count; j++) {
            read_entry(in, &kernel->signature, &kernel->entries[j]);
        }
    }
}

// The first line from `from` on that starts with `start`, or NULL.
static const char *find_line(const char *from, const char *start)
{
    size_t length = strlen(start);
    while (from && strncmp(from, start, length) != 0) {
        from = strchr(from, '\n');
        from = from ? from + 1 : NULL;
    }
    return from;
}

// The entries' code follows the manifest, in its order.
static void find_code(reader *in, manifest_entry *entry)
{
    const char *start = in->fault ? NULL : find_line(in->at, ENTRY_START);
    const char *end = start ? find_line(start, ENTRY_END) : NULL;
    if (end) {
        in->at = start + strlen(ENTRY_START) - 1;
    }
    if (!end || !take_word(in, entry->entry.symbol)) {
        note_fault(in, "the code of an entry is missing or cut short");
        return;
    }
    entry->code = (text_span){start, (size_t)(end - start)};
    in->at = end;
}

static void read_header(reader *in, manifest *result)
{
    const char *version = find_line(result->header.start, ".version ");
    const char *target = find_line(result->header.start, ".target sm_");
    const char *end = result->header.start + result->header.size;
    if (!version || !target || version > end || target > end) {
        note_fault(in, "no .version and .target come before it");
        return;
    }
    char *rest = NULL;
    unsigned long major = strtoul(version + strlen(".version "), &rest, 10) % 1000;
    unsigned long minor = *rest == '.' ? strtoul(rest + 1, NULL, 10) % 10 : 0;
    result->ptx_version = (int)((major * 10) + minor);
    result->capability = (int)(strtoul(target + strlen(".target sm_"), &rest, 10) % 10000);
    if (*rest == 'a' || *rest == 'f') {
        result->suffix[0] = *rest;
    }
}

static tile_status report_fault(const reader *in, const char *text)
{
    if (in->memory->failed) {
        return FAIL_MEMORY();
    }
    int line = 1;
    for (; text < in->at; text++) {
        line += *text == '\n';
    }
    return FAIL(TILE_ERROR_MANIFEST, "the manifest is damaged at line %d: %s", line, in->fault);
}

tile_status manifest_read(pool *memory, const char *text, size_t size, manifest *result)
{
    const char *start = find_line(text, MANIFEST_START);
    if (!start) {
        return FAIL(TILE_ERROR_MANIFEST, "there is no manifest, so this is not PTX from tilec");
    }
    *result = (manifest){.header = {text, (size_t)(start - text)}};
    reader in = {memory, start + strlen(MANIFEST_START) - 1, text + size, NULL, 0};
    in.version = read_int(&in, INT_MAX);
    if (in.version > MANIFEST_VERSION) {
        return FAIL(TILE_ERROR_MANIFEST,
                    "the manifest is of version %d, and this library (" TILE_VERSION
                    ") reads up to version %d: use a newer libtilert",
                    in.version, MANIFEST_VERSION);
    }
    read_header(&in, result);
    read_kernels(&in, result);
    const char *last_line_end = in.at;
    next_line(&in, "end");
    uint64_t checksum = read_unsigned(&in, UINT32_MAX);
    result->matches_checksum =
        checksum == manifest_checksum(start, (size_t)(last_line_end - start));
    for (int i = 0; i < result->kernel_count; i++) {
        for (int j = 0; j < result->kernels[i].entry_count; j++) {
            find_code(&in, &result->kernels[i].entries[j]);
        }
    }
    return in.fault ? report_fault(&in, text) : TILE_OK;
}
