// The rules of ops.h and ir.h that concern one instruction.
#include "compiler/ir/rules.h"

#include "compiler/ir/rounding.h"
#include "compiler/ir/scalar.h"

static const char *unless(bool holds, const char *fault)
{
    return holds ? NULL : fault;
}

static const ir_type *operand_type(const ir_inst *inst, int index)
{
    return &inst->operands[index]->type;
}

static bool is_scalar(const ir_type *type, tile_dtype element)
{
    return type->rank == 0 && type->element == element;
}

static bool same_types(ir_value *const *a, ir_value *const *b, int count)
{
    for (int i = 0; i < count; i++) {
        if (!ir_same_type(&a[i]->type, &b[i]->type)) {
            return false;
        }
    }
    return true;
}

// Whether the shapes agree, leaving out the axes in the bit set `ignored`.
static bool same_shape_but(const ir_type *a, const ir_type *b, unsigned ignored)
{
    for (int axis = 0; axis < a->rank; axis++) {
        if (!(ignored >> axis & 1) && a->shape[axis] != b->shape[axis]) {
            return false;
        }
    }
    return a->rank == b->rank;
}

static const char *check_scalar_source(const kernel_signature *signature, const ir_inst *inst)
{
    const ir_type *type = &inst->results[0]->type;
    if (inst->op == IR_CONSTANT) {
        int width = type->element == TILE_BOOL ? 1 : 8 * dtype_bytes(type->element);
        return unless(type->rank == 0 && (width == 64 || inst->bits >> width == 0),
                      "a constant must be a scalar with zero-extended bits");
    }
    if (inst->op == IR_PARAM) {
        return unless(inst->index >= 0 && inst->index < signature->param_count &&
                          signature->params[inst->index].kind == PARAM_SCALAR &&
                          is_scalar(type, signature->params[inst->index].type),
                      "the signature has no such scalar");
    }
    if (inst->op >= IR_STRIDE && inst->op <= IR_ITEM_STRIDE) {
        bool is_item = inst->op != IR_STRIDE;
        return unless(inst->index >= 0 && inst->index < signature->param_count &&
                          signature->params[inst->index].is_list == is_item &&
                          (!is_item || is_scalar(operand_type(inst, 0), TILE_I64)) &&
                          inst->start >= is_item &&
                          inst->start < signature->params[inst->index].rank &&
                          is_scalar(type, TILE_I64),
                      "the signature has no array with such an axis");
    }
    int limit = inst->op == IR_EXTENT ? signature->extent_count : 3;
    return unless(is_scalar(type, TILE_I64) && inst->index >= 0 && inst->index < limit,
                  "it must be an i64 scalar with a valid index");
}

// ops.h lists arithmetic, then integer operations, then float ones.
static bool takes_element(ir_op op, tile_dtype element)
{
    if (op == IR_SELECT) {
        return true;
    }
    if (dtype_table[element].storage_only) {
        return false;
    }
    if (op >= IR_ADD && op <= IR_ABS) {
        return element != TILE_BOOL;
    }
    if (op >= IR_AND && op <= IR_NOT) {
        return !dtype_is_float(element);
    }
    if (op >= IR_SHL && op <= IR_CLZ) {
        return op == IR_MUL_SATURATE ? element == TILE_I64 : dtype_is_integer(element);
    }
    return op < IR_FMA || op > IR_ERFC || dtype_is_float(element);
}

static const char *check_elementwise(const ir_inst *inst)
{
    const ir_type *result = &inst->results[0]->type;
    for (int i = 0; i < inst->operand_count; i++) {
        if (!ir_same_shape(operand_type(inst, i), result)) {
            return "an operand's shape is not the result's";
        }
    }
    float_mode allowed = scalar_modes_of(inst->op, result->element);
    if (inst->mode.approx > allowed.approx || inst->mode.flush > allowed.flush) {
        return "the operation has no such mode for its type";
    }
    if (inst->op == IR_CALL || inst->op == IR_ASM) {
        return unless(inst->text, "the text is missing");
    }
    if (inst->mode.rounding &&
        (inst->mode.approx ||
         !rounding_applies(inst->op, result->element, operand_type(inst, 0)->element))) {
        return "the operation cannot round in a direction";
    }
    if (inst->op == IR_CAST || inst->op == IR_BITCAST) {
        int bytes = dtype_bytes(operand_type(inst, 0)->element);
        return unless(inst->op == IR_CAST || bytes == dtype_bytes(result->element),
                      "the sizes differ");
    }
    bool compares = ir_has_flag(inst, OP_COMPARES);
    tile_dtype element = compares ? operand_type(inst, 0)->element : result->element;
    for (int i = 0; i < inst->operand_count; i++) {
        tile_dtype expected = inst->op == IR_SELECT && i == 0 ? TILE_BOOL : element;
        if (operand_type(inst, i)->element != expected) {
            return "an operand has the wrong element type";
        }
    }
    if (compares && result->element != TILE_BOOL) {
        return "a comparison must give bool";
    }
    return unless(takes_element(inst->op, element), "it does not take this element type");
}

static bool is_broadcast(const ir_type *from, const ir_type *to)
{
    unsigned stretched = 0;
    for (int axis = 0; axis < from->rank; axis++) {
        stretched |= (unsigned)(from->shape[axis] == 1) << axis;
    }
    return from->rank == 0 || same_shape_but(from, to, stretched);
}

static bool is_permutation(const ir_type *from, const ir_type *to, const int *order)
{
    unsigned seen = 0;
    for (int axis = 0; order && axis < to->rank; axis++) {
        int source = order[axis];
        if (source < 0 || source >= from->rank || from->shape[source] != to->shape[axis]) {
            return false;
        }
        seen |= 1U << source;
    }
    return from->rank == to->rank && seen == (1U << to->rank) - 1;
}

static bool is_slice(const ir_inst *inst, const ir_type *from, const ir_type *to)
{
    int axis = inst->index;
    int64_t last = inst->start + (int64_t)(to->shape[axis] - 1) * inst->step;
    return same_shape_but(from, to, 1U << axis) && inst->start >= 0 && last >= 0 &&
           inst->start < from->shape[axis] && last < from->shape[axis];
}

static bool is_concatenation(const ir_inst *inst, const ir_type *to)
{
    int64_t total = 0;
    for (int i = 0; i < inst->operand_count; i++) {
        const ir_type *part = operand_type(inst, i);
        if (part->element != to->element || !same_shape_but(part, to, 1U << inst->index)) {
            return false;
        }
        total += part->shape[inst->index];
    }
    return total == to->shape[inst->index];
}

static bool shapes_fit(const ir_inst *inst, const ir_type *from, const ir_type *to)
{
    bool has_axis = inst->index >= 0 && inst->index < to->rank;
    switch (inst->op) {
    case IR_BROADCAST:
        return is_broadcast(from, to);
    case IR_RESHAPE:
        return ir_element_count(from) == ir_element_count(to);
    case IR_PERMUTE:
        return is_permutation(from, to, inst->order);
    case IR_SLICE:
        return has_axis && is_slice(inst, from, to);
    case IR_CAT:
        return has_axis && is_concatenation(inst, to);
    default:
        return has_axis && same_shape_but(from, to, 1U << inst->index) &&
               operand_type(inst, 1)->element == TILE_I64 &&
               ir_same_shape(operand_type(inst, 1), to);
    }
}

static const char *check_shape_operation(const ir_inst *inst)
{
    const ir_type *to = &inst->results[0]->type;
    if (inst->op == IR_ARANGE) {
        return unless(to->rank == 1 && (to->element == TILE_I32 || to->element == TILE_I64),
                      "it must give i32 or i64 of rank 1");
    }
    if (inst->operand_count == 0 || operand_type(inst, 0)->element != to->element) {
        return "the element type changes";
    }
    return unless(shapes_fit(inst, operand_type(inst, 0), to), "the shapes do not fit");
}

static const char *check_dot(const ir_inst *inst)
{
    const ir_type *a = operand_type(inst, 0);
    const ir_type *b = operand_type(inst, 1);
    const ir_type *c = operand_type(inst, 2);
    int rank = c->rank;
    if ((rank != 2 && rank != 3) || a->rank != rank || b->rank != rank) {
        return "the operands must all be of rank 2 or 3";
    }
    if (!same_shape_but(a, c, 1U << (rank - 1)) || !same_shape_but(b, c, 1U << (rank - 2)) ||
        a->shape[rank - 1] != b->shape[rank - 2]) {
        return "the shapes do not fit";
    }
    return unless(ir_same_type(c, &inst->results[0]->type), "the result is not as the accumulator");
}

static const char *check_combination(const ir_inst *inst)
{
    int count = inst->operand_count;
    const ir_region *region = inst->regions[0];
    if (count == 0 || inst->result_count != count || !region || region->param_count != 2 * count ||
        region->last->operand_count != count) {
        return "n tiles need n results, and a region that takes 2n scalars and yields n";
    }
    ir_type shape = *operand_type(inst, 0);
    if (inst->op == IR_SCAN ? inst->index < 0 || inst->index >= shape.rank
                            : inst->axes >> shape.rank != 0) {
        return "the tile has no such axis";
    }
    for (int axis = 0; inst->op == IR_REDUCE && axis < shape.rank; axis++) {
        shape.shape[axis] = inst->axes >> axis & 1 ? 1 : shape.shape[axis];
    }
    for (int i = 0; i < count; i++) {
        tile_dtype element = operand_type(inst, i)->element;
        ir_type result = ir_with_element(shape, element);
        if (!ir_same_shape(operand_type(inst, i), operand_type(inst, 0)) ||
            !ir_same_type(&inst->results[i]->type, &result)) {
            return "the tiles and results do not fit";
        }
        if (!is_scalar(&region->params[i]->type, element) ||
            !is_scalar(&region->params[count + i]->type, element) ||
            !is_scalar(&region->last->operands[i]->type, element)) {
            return "the region's types are not the tiles'";
        }
    }
    return NULL;
}

static bool is_row_of_i32(const ir_type *type)
{
    return type->rank == 1 && type->element == TILE_I32;
}

static const char *check_top(const ir_inst *inst)
{
    const ir_type *row = operand_type(inst, 0);
    if (row->rank != 1 || inst->result_count != 2 || inst->regions[0]) {
        return "it takes a tile of rank 1, and has two results and no region";
    }
    ir_type values = {row->element, 1, {inst->results[0]->type.shape[0]}};
    ir_type positions = ir_with_element(values, TILE_I32);
    return unless(values.shape[0] <= row->shape[0] &&
                      ir_same_type(&inst->results[0]->type, &values) &&
                      ir_same_type(&inst->results[1]->type, &positions),
                  "the tile and the results do not fit");
}

static bool is_scalar_or_tile(const ir_value *value, tile_dtype element, const ir_type *tile)
{
    return value->type.element == element &&
           (value->type.rank == 0 || ir_same_shape(&value->type, tile));
}

static const char *check_places(const ir_inst *inst, const ir_type *tile)
{
    unsigned used = 0;
    for (int axis = 0; axis < inst->access->rank; axis++) {
        if (!is_scalar_or_tile(ir_access_position(inst, axis), TILE_I64, tile)) {
            return "a position must be i64, and a scalar or of the tile's shape";
        }
        if (!is_scalar(&ir_access_lower(inst, axis)->type, TILE_I64) ||
            !is_scalar(&ir_access_upper(inst, axis)->type, TILE_I64)) {
            return "bounds must be i64 scalars";
        }
        int tile_axis = inst->access->tile_axis[axis];
        if (tile_axis >= tile->rank || (tile_axis >= 0 && used >> tile_axis & 1)) {
            return "a tile axis is missing or used twice";
        }
        used |= tile_axis >= 0 ? 1U << tile_axis : 0;
    }
    return unless(is_scalar_or_tile(ir_access_mask(inst), TILE_BOOL, tile),
                  "the mask must be bool, and a scalar or of the tile's shape");
}

static const char *check_access(const kernel_signature *signature, const ir_inst *inst)
{
    const ir_access *access = inst->access;
    if (!access || access->param < 0 || access->param >= signature->param_count) {
        return "it names no parameter";
    }
    const signature_param *array = &signature->params[access->param];
    bool swaps = inst->op == IR_ATOMIC && access->atomic == ATOMIC_CAS;
    if (array->kind == PARAM_SCALAR || array->rank != access->rank ||
        inst->operand_count != 3 * access->rank + 2 + swaps ||
        inst->result_count != (inst->op != IR_STORE)) {
        return "its operands or results do not fit the array's rank";
    }
    bool is_load = inst->op != IR_STORE && inst->op != IR_ATOMIC;
    bool reads_only = is_load || (inst->op == IR_ATOMIC && access->atomic == ATOMIC_LOAD);
    if (!reads_only && array->kind == PARAM_INPUT) {
        return "it writes a read-only array";
    }
    const ir_type *tile = ir_access_type(inst);
    // A back end may have a load round what it reads, and says so in its note.
    bool rounds = is_load && inst->note && array->type == TILE_F32 && tile->element == TILE_TF32;
    if ((tile->element != array->type && !rounds) ||
        (is_load && !is_scalar(&ir_access_data(inst, 0)->type, array->type)) ||
        (inst->op == IR_ATOMIC && !ir_same_type(&inst->results[0]->type, tile)) ||
        (swaps && !ir_same_type(&ir_access_data(inst, 1)->type, tile))) {
        return "its data is not of the array's type";
    }
    if (access->sync && (inst->op != IR_ATOMIC || access->scope == SCOPE_BLOCK)) {
        return "only an atomic that reaches other blocks can synchronise";
    }
    if (array->is_list && !access->by_offset &&
        (access->tile_axis[0] >= 0 || ir_access_position(inst, 0)->type.rank)) {
        return "an access keeps to one item of a list";
    }
    return check_places(inst, tile);
}

static const char *check_branch(const ir_inst *inst)
{
    for (int i = 0; i < 2; i++) {
        const ir_region *region = inst->regions[i];
        if (!region || region->param_count || region->last->operand_count != inst->result_count ||
            !same_types(region->last->operands, inst->results, inst->result_count)) {
            return "both regions must yield the results";
        }
    }
    return unless(is_scalar(operand_type(inst, 0), TILE_BOOL), "it needs a scalar bool");
}

static const char *check_loop(const ir_inst *inst)
{
    const ir_region *body = inst->regions[0];
    int carried = inst->result_count;
    int counters = inst->op == IR_FOR;
    int bounds = 3 * counters;
    if (!body || inst->operand_count != bounds + carried ||
        body->param_count != counters + carried ||
        body->last->operand_count != carried + !counters) {
        return "the numbers of carried values differ";
    }
    if (carried && (!same_types(inst->operands + bounds, inst->results, carried) ||
                    !same_types(body->params + counters, inst->results, carried) ||
                    !same_types(body->last->operands, inst->results, carried))) {
        return "a carried value changes its type";
    }
    if (inst->op == IR_LOOP) {
        return unless(is_scalar(operand_type(body->last, carried), TILE_BOOL),
                      "the region must yield a scalar bool last");
    }
    bool counts = is_scalar(&body->params[0]->type, TILE_I64);
    for (int i = 0; i < bounds; i++) {
        counts = counts && is_scalar(operand_type(inst, i), TILE_I64);
    }
    return unless(counts, "the bounds and the counter must be i64 scalars");
}

// Operations with one result and no region. ops.h lists the scalars first, and shapes together.
static const char *check_plain(const kernel_signature *signature, const ir_inst *inst)
{
    bool is_source = inst->op <= IR_NUM_BLOCKS;
    bool is_shape = inst->op >= IR_ARANGE && inst->op <= IR_TAKE;
    if (!is_source && !is_shape && inst->op != IR_DOT && !ir_has_flag(inst, OP_ELEMENTWISE)) {
        return NULL;
    }
    if (inst->result_count != 1 || inst->regions[0]) {
        return "it must have one result and no region";
    }
    if (is_source) {
        return check_scalar_source(signature, inst);
    }
    if (is_shape) {
        return check_shape_operation(inst);
    }
    return inst->op == IR_DOT ? check_dot(inst) : check_elementwise(inst);
}

static const char *check_assertion(const ir_kernel *kernel, const ir_inst *inst)
{
    if (!inst->operand_count || operand_type(inst, 0)->element != TILE_BOOL || inst->index < 0 ||
        inst->index >= kernel->signature->assert_count) {
        return "it needs a bool, and an entry in the signature";
    }
    int count = 1 + ir_shown_count(kernel, inst);
    bool fits = inst->operand_count == count || inst->operand_count == count + 3;
    const char *form = kernel->signature->asserts[inst->index].form;
    tile_dtype type = TILE_BOOL;
    for (int i = 1; fits && form_next_value(&form, &type); i++) {
        const ir_type *shown = operand_type(inst, i);
        fits =
            shown->element == type && (!shown->rank || ir_same_shape(shown, operand_type(inst, 0)));
    }
    return unless(fits, "its operands are not those of its form");
}

const char *ir_broken_rule(const ir_kernel *kernel, const ir_inst *inst)
{
    if (ir_has_flag(inst, OP_ACCESS)) {
        return check_access(kernel->signature, inst);
    }
    switch (inst->op) {
    case IR_REDUCE:
    case IR_SCAN:
        return check_combination(inst);
    case IR_TOP:
        return check_top(inst);
    case IR_COUNT:
        return unless(inst->result_count == 1 && is_row_of_i32(operand_type(inst, 0)) &&
                          is_row_of_i32(&inst->results[0]->type),
                      "it takes and gives an i32 tile of rank 1");
    case IR_IF:
        return check_branch(inst);
    case IR_FOR:
    case IR_LOOP:
        return check_loop(inst);
    case IR_PRINT:
        return unless(inst->pieces && inst->directives, "the text is missing");
    case IR_ASSERT:
        return check_assertion(kernel, inst);
    default:
        return check_plain(kernel->signature, inst);
    }
}
