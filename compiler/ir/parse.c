// Makes a kernel of what print.c writes.
#include "compiler/ir/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    ir_type type;
    ir_limits *limits;
} definition;

typedef struct {
    definition *items;
    int count;
} definitions;

static void parse_region(ir_reader *r, ir_kernel *kernel, ir_region *region);

static arena *memory_of(const ir_reader *r)
{
    return &r->context->memory;
}

static int parse_extent(ir_reader *r)
{
    kernel_signature *signature = r->signature;
    const char *name = reader_name(r);
    for (int i = 0; i < signature->extent_count; i++) {
        if (strcmp(signature->extent_names[i], name) == 0) {
            return i;
        }
    }
    ARENA_PUSH(memory_of(r), signature->extent_names, signature->extent_count, name);
    return signature->extent_count - 1;
}

static void parse_axis(ir_reader *r, signature_param *param)
{
    if (param->rank == TILE_MAX_RANK) {
        reader_fail(r, "fewer axes");
    }
    host_step step = {.type = TILE_I64};
    if (reader_peek(r) == '"') {
        step.op = HOST_CAST; // stands for any expression
        param->extent_texts[param->rank] = reader_string(r);
    } else if (isdigit((unsigned char)reader_peek(r))) {
        step.op = HOST_CONSTANT;
        step.value = (scalar_bits)reader_number(r);
    } else {
        step.op = HOST_EXTENT;
        step.index = parse_extent(r);
    }
    param->extents[param->rank++] = r->signature->step_count;
    ARENA_PUSH(memory_of(r), r->signature->steps, r->signature->step_count, step);
}

static signature_param parse_param(ir_reader *r)
{
    signature_param param = {.name = reader_name(r), .kind = PARAM_INPUT};
    reader_expect(r, ":");
    for (int kind = 0; ir_param_kind_names[kind]; kind++) {
        param.kind = reader_accept(r, ir_param_kind_names[kind]) ? (param_kind)kind : param.kind;
    }
    param.is_list = reader_accept(r, "list");
    param.type = reader_element(r);
    if (!reader_accept(r, "[")) {
        param.kind = PARAM_SCALAR;
    }
    while (param.kind != PARAM_SCALAR && reader_has_more(r, param.rank, "]")) {
        parse_axis(r, &param);
    }
    return param;
}

static int parse_param_name(ir_reader *r)
{
    for (int i = 0; i < r->signature->param_count; i++) {
        if (reader_accept(r, r->signature->params[i].name)) {
            return i;
        }
    }
    reader_fail(r, "one of the kernel's parameters");
}

ir_value *ir_parse_value(ir_reader *r, bool must_be_in_scope)
{
    const char *start = r->at;
    reader_expect(r, "%");
    const char *name = reader_name(r);
    for (int i = r->value_count - 1; i >= 0; i--) {
        if ((r->values[i].in_scope || !must_be_in_scope) && strcmp(r->values[i].name, name) == 0) {
            return r->values[i].value;
        }
    }
    r->at = start;
    reader_fail(r, "a value that is defined here");
}

static void parse_operands(ir_reader *r, ir_kernel *kernel, ir_inst *inst)
{
    for (bool more = reader_peek(r) == '%'; more; more = reader_accept(r, ",")) {
        ir_add_operand(kernel, inst, ir_parse_value(r, true));
    }
}

static definitions parse_definitions(ir_reader *r, const char *closing)
{
    definitions list = {0};
    while (reader_has_more(r, list.count, closing)) {
        reader_expect(r, "%");
        definition next = {.name = reader_name(r)};
        reader_expect(r, ":");
        next.type.element = reader_element(r);
        next.type.rank = reader_peek(r) == '[' ? reader_numbers(r, next.type.shape) : 0;
        if (reader_accept(r, "from")) {
            next.limits = ARENA_NEW(memory_of(r), ir_limits, 1);
            next.limits->least = reader_number(r);
            reader_expect(r, "to");
            next.limits->greatest = reader_number(r);
        }
        ARENA_PUSH(memory_of(r), list.items, list.count, next);
    }
    return list;
}

static void define(ir_reader *r, const char *name, ir_value *value)
{
    ARENA_PUSH(memory_of(r), r->values, r->value_count, ((ir_named_value){name, value, true}));
}

static void parse_places(ir_reader *r, ir_value **values, int count)
{
    bool has_places = r->place && reader_accept(r, "in");
    for (int i = 0; has_places && i < count; i++) {
        if (i) {
            reader_expect(r, ",");
        }
        if (!reader_accept(r, "_")) {
            r->place(r, values[i]);
        }
    }
}

static ir_value *build_implied(ir_reader *r, ir_builder *builder, const ir_access *access,
                               int index)
{
    if (index == 3 * access->rank) {
        return ir_build_constant(builder, TILE_BOOL, 1);
    }
    if (index < 2 * access->rank) {
        return ir_build_int(builder, 0);
    }
    const signature_param *array = &r->signature->params[access->param];
    const host_step *step = &r->signature->steps[array->extents[index - 2 * access->rank]];
    if (step->op == HOST_CONSTANT) {
        return ir_build_constant(builder, TILE_I64, step->value);
    }
    if (step->op != HOST_EXTENT) {
        reader_fail(r, "the bounds of each axis whose extent is computed");
    }
    ir_inst *extent = ir_build(builder, IR_EXTENT, NULL, 0);
    extent->index = step->index;
    return ir_add_result(builder->kernel, extent, ir_scalar_type(TILE_I64));
}

// The first value that will do, or else a new one at the top of the kernel.
static ir_value *find_implied(ir_reader *r, ir_kernel *kernel, const ir_access *access, int index)
{
    for (int i = 0; i < r->value_count; i++) {
        if (r->values[i].in_scope &&
            ir_is_implied(r->signature, access, index, r->values[i].value)) {
            return r->values[i].value;
        }
    }
    ir_builder top = ir_builder_before(kernel, kernel->body->first);
    ir_value *value = build_implied(r, &top, access, index);
    define(r, "", value);
    return value;
}

// `%position + axis0 in %lower:%upper`
static void parse_position(ir_reader *r, ir_access *access, int axis, ir_value **operands)
{
    static const char *const axis_names[] = {"axis0", "axis1", "axis2", "axis3", "axis4",
                                             "axis5", "axis6", "axis7", NULL};
    operands[axis] = ir_parse_value(r, true);
    access->tile_axis[axis] = reader_accept(r, "+") ? reader_choice(r, axis_names) : -1;
    bool is_sliced = reader_accept(r, "in");
    access->sliced |= (unsigned)is_sliced << axis;
    if (is_sliced || reader_accept(r, "of")) {
        operands[access->rank + axis] = ir_parse_value(r, true);
        reader_expect(r, ":");
        operands[2 * access->rank + axis] = ir_parse_value(r, true);
    }
}

// The first of the names is meant if none is written.
static int parse_optional(ir_reader *r, const char *const *names)
{
    for (int i = 0; names[i]; i++) {
        if (reader_accept(r, names[i])) {
            return i;
        }
    }
    return 0;
}

static void parse_access(ir_reader *r, ir_kernel *kernel, ir_inst *inst)
{
    ir_access *access = ARENA_NEW(memory_of(r), ir_access, 1);
    inst->access = access;
    if (inst->op == IR_ATOMIC) {
        access->sync = (ir_sync)parse_optional(r, ir_sync_names);
        access->scope = (ir_scope)parse_optional(r, ir_scope_names);
        access->atomic = (ir_atomic_kind)reader_choice(r, ir_atomic_names);
    }
    access->param = parse_param_name(r);
    access->rank = r->signature->params[access->param].rank;
    ir_value *operands[3 * TILE_MAX_RANK + 1] = {0};
    reader_expect(r, "[");
    for (int axis = 0; axis < access->rank; axis++) {
        if (axis) {
            reader_expect(r, ",");
        }
        parse_position(r, access, axis, operands);
    }
    reader_expect(r, "]");
    access->by_offset = reader_accept(r, "by_offset");
    access->is_apart = reader_accept(r, "apart");
    int mask = 3 * access->rank;
    operands[mask] = reader_accept(r, "mask") ? ir_parse_value(r, true) : NULL;
    for (int i = 0; i <= mask; i++) {
        ir_add_operand(kernel, inst,
                       operands[i] ? operands[i] : find_implied(r, kernel, access, i));
    }
    reader_expect(r, inst->op != IR_STORE && inst->op != IR_ATOMIC ? "pad" : "data");
    parse_operands(r, kernel, inst);
}

static scalar_bits parse_constant(ir_reader *r, tile_dtype type)
{
    if (type == TILE_BOOL) {
        return (scalar_bits)reader_choice(r, (const char *const[]){"false", "true", NULL});
    }
    if (!dtype_is_float(type)) {
        return scalar_from_int(type, reader_number(r));
    }
    if (reader_accept(r, "nan")) {
        return (scalar_bits)reader_number(r);
    }
    char *end = NULL;
    double number = strtod(r->at, &end);
    if (end == r->at) {
        reader_fail(r, "a number");
    }
    r->at = end;
    return scalar_hold(TILE_F64, scalar_from_double(TILE_F64, number), type);
}

static void parse_assert(ir_reader *r, const ir_inst *inst)
{
    kernel_signature *signature = r->signature;
    while (signature->assert_count <= inst->index) {
        ARENA_PUSH(memory_of(r), signature->asserts, signature->assert_count,
                   ((signature_assert){"", "", .line = 0}));
    }
    if (inst->index >= 0) {
        signature->asserts[inst->index].text = reader_string(r);
        signature->asserts[inst->index].form = reader_peek(r) == '"' ? reader_string(r) : NULL;
    }
}

static void parse_strings(ir_reader *r, ir_inst *inst)
{
    if (inst->op == IR_ASSERT) {
        parse_assert(r, inst);
    } else if (inst->op == IR_PRINT) {
        inst->pieces = ARENA_NEW(memory_of(r), const char *, inst->operand_count + 1);
        inst->directives = ARENA_NEW(memory_of(r), const char *, inst->operand_count);
        for (int i = 0; i < inst->operand_count; i++) {
            inst->pieces[i] = reader_string(r);
            inst->directives[i] = reader_string(r);
        }
        inst->pieces[inst->operand_count] = reader_string(r);
    } else {
        inst->text = reader_string(r);
    }
}

static void parse_arguments(ir_reader *r, ir_inst *inst)
{
    static const char *const kinds[] = {"value", "reads", "writes", NULL};
    ir_argument *arguments = NULL;
    for (reader_expect(r, "("); reader_has_more(r, inst->argument_count, ")");) {
        int kind = reader_choice(r, kinds);
        ir_argument next = {.is_array = kind > 0, .is_written = kind == 2};
        if (next.is_array) {
            next.param = parse_param_name(r);
            next.rank = reader_numbers(r, next.axes);
            next.is_strided = reader_accept(r, "strided");
        }
        ARENA_PUSH(memory_of(r), arguments, inst->argument_count, next);
    }
    inst->arguments = arguments;
}

static bool parse_plain_attribute(ir_reader *r, ir_inst *inst)
{
    for (const ir_attribute *attribute = ir_attributes; attribute->name; attribute++) {
        void *member = (char *)inst + attribute->offset;
        if (!reader_accept(r, attribute->name)) {
            continue;
        }
        if (attribute->is_flag) {
            *(bool *)member = true;
        } else {
            *(int *)member = attribute->choice ? attribute->choice : (int)reader_number(r);
        }
        return true;
    }
    return false;
}

// False if none comes next.
static bool parse_attribute(ir_reader *r, ir_inst *inst)
{
    int numbers[TILE_MAX_RANK] = {0};
    if (reader_accept(r, "axis")) {
        inst->index = (int)reader_number(r);
    } else if (reader_accept(r, "axes")) {
        for (int i = reader_numbers(r, numbers) - 1; i >= 0; i--) {
            inst->axes |= 1U << (numbers[i] & 31);
        }
    } else if (reader_accept(r, "order")) {
        reader_numbers(r, numbers);
        inst->order = arena_copy(memory_of(r), numbers, 1, sizeof numbers);
    } else if (reader_accept(r, "arguments")) {
        parse_arguments(r, inst);
    } else if (reader_peek(r) == '"') {
        parse_strings(r, inst);
    } else {
        return parse_plain_attribute(r, inst);
    }
    return true;
}

static void parse_details(ir_reader *r, ir_kernel *kernel, ir_inst *inst)
{
    if (ir_has_flag(inst, OP_ACCESS)) {
        parse_access(r, kernel, inst);
    } else if (inst->op == IR_CONSTANT && inst->result_count) {
        inst->bits = parse_constant(r, inst->results[0]->type.element);
    } else if (inst->op == IR_PARAM || inst->op == IR_STRIDE) {
        inst->index = parse_param_name(r);
    } else if (inst->op == IR_ITEM_EXTENT || inst->op == IR_ITEM_STRIDE) {
        parse_operands(r, kernel, inst);
        inst->index = parse_param_name(r);
    } else if (inst->op == IR_EXTENT) {
        inst->index = parse_extent(r);
    } else {
        parse_operands(r, kernel, inst);
    }
    while (parse_attribute(r, inst)) {
    }
    parse_places(r, inst->results, inst->result_count);
    if (r->note && reader_accept(r, "with")) {
        r->note(r, inst);
    }
}

static ir_op parse_op(ir_reader *r)
{
    for (ir_op op = 0; ir_op_table[op].name; op++) {
        if (reader_accept(r, ir_op_table[op].name)) {
            return op;
        }
    }
    reader_fail(r, "an operation");
}

static void parse_inst(ir_reader *r, ir_kernel *kernel, ir_region *region)
{
    ir_builder end = {kernel, region, NULL, reader_span(r)};
    definitions results = reader_peek(r) == '%' ? parse_definitions(r, "=") : (definitions){0};
    ir_inst *inst = ir_build(&end, parse_op(r), NULL, 0);
    for (int i = 0; i < results.count; i++) {
        ir_add_result(kernel, inst, results.items[i].type)->limits = results.items[i].limits;
    }
    parse_details(r, kernel, inst);
    if (reader_peek(r) == '(' || reader_peek(r) == '{') {
        parse_region(r, kernel, ir_add_region(kernel, inst));
    }
    if (reader_accept(r, "else")) {
        parse_region(r, kernel, ir_add_region(kernel, inst));
    }
    for (int i = 0; i < results.count; i++) {
        define(r, results.items[i].name, inst->results[i]);
    }
    if (reader_peek(r) != '\n') {
        reader_fail(r, "the end of the line");
    }
}

static void parse_region(ir_reader *r, ir_kernel *kernel, ir_region *region)
{
    int first = r->value_count;
    definitions params = reader_accept(r, "(") ? parse_definitions(r, ")") : (definitions){0};
    for (int i = 0; i < params.count; i++) {
        ir_value *param = ir_add_param(kernel, region, params.items[i].type);
        param->limits = params.items[i].limits;
        define(r, params.items[i].name, param);
    }
    parse_places(r, region->params, region->param_count);
    reader_expect(r, "{");
    for (reader_skip_lines(r); !reader_accept(r, "}"); reader_skip_lines(r)) {
        parse_inst(r, kernel, region);
    }
    for (int i = first; i < r->value_count; i++) {
        r->values[i].in_scope &= ir_defining_region(r->values[i].value) != region;
    }
}

ir_kernel *ir_parse(ir_reader *r)
{
    kernel_signature *signature =
        r->signature ? r->signature : ARENA_NEW(memory_of(r), kernel_signature, 1);
    r->signature = signature;
    r->value_count = signature->param_count = 0;
    ir_kernel *kernel = ir_kernel_new(r->context, signature);
    reader_skip_lines(r);
    kernel->span = reader_span(r);
    reader_expect(r, "kernel");
    signature->name = reader_name(r);
    for (reader_expect(r, "("); reader_has_more(r, signature->param_count, ")");) {
        signature_param param = parse_param(r);
        ARENA_PUSH(memory_of(r), signature->params, signature->param_count, param);
    }
    kernel->fast = reader_accept(r, "fast");
    kernel->stays_inside = reader_accept(r, "inside");
    kernel->warps_hint = reader_accept(r, "warps") ? (int)reader_number(r) : 0;
    kernel->stages_hint = reader_accept(r, "stages") ? (int)reader_number(r) : 0;
    parse_region(r, kernel, kernel->body);
    reader_skip_lines(r);
    return kernel;
}
