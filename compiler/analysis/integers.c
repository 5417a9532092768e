// An access is wide if its position along the array's unit axis is a *run*, a term of consecutive
// numbers, plus multiples of 16 bytes, and if its bounds and its mask cut the run only at such
// multiples. So in
//
//     gather(x, [rows[:, none] * pitch + cols * step], mask = rows[:, none] < m && cols < n)
//
// it matters whether `step` is 1, and then whether `pitch` and `n` are multiples, but `m` does not.
// This walks back from each access to the integers that decide it. It only chooses what to tell the
// compiler, so a wrong guess costs a compile or some speed, and never a result.
#include "compiler/analysis/integers.h"

#include "compiler/analysis/ranges.h"
#include "compiler/ir/loop.h"
#include "runtime/facts.h"

#define VECTOR_BYTES 16

// A set of purposes has a bit for the starts of each array's rows, and a higher one for their ends.
#define ENDS 32

// What is known and wanted of a value.
typedef struct {
    const ir_value *value;
    const ir_value *run; // the `arange` that it has as a term, if any,
    int run_axis;        // and the axis along which that now lies, or -1
    int zero_bits;       // wanted of it, apart from its run,
    uint64_t purposes;   // and what for
    bool is_position;    // it is part of one along a unit axis,
    bool lacks_run;      // which has no run,
    bool is_last;        // and it spans the last axis of that tile
    uint64_t masked;     // the purposes of the masks and positions that it is part of,
    uint64_t *along;     // if any, those whose accesses run along each of its axes,
    int cut_bits;        // and the zero bits that a cut there should have
} integer_note;

typedef struct {
    const ir_kernel *kernel;
    const array_facts *arrays;
    const int64_t *values;
    integer_note *notes; // by value id
    // The ranges with no facts, with those of `values`, and with all.
    const value_range *plain, *actual, *best;
    uint64_t asking; // the purposes for which zero bits are now wanted
    bool changed;
} survey;

// Its place in `values`, or -1 if the instruction gives no integer argument or extent.
static int leaf_number(const ir_kernel *kernel, const ir_inst *inst)
{
    if (inst && inst->op == IR_EXTENT) {
        return kernel->signature->param_count + inst->index;
    }
    bool is_integer =
        inst && inst->op == IR_PARAM && dtype_is_integer(inst->results[0]->type.element);
    return is_integer ? inst->index : -1;
}

// The integer parameter that every element equals, or NULL.
static const ir_value *spread_parameter(const ir_value *value)
{
    while (dtype_is_integer(value->type.element) &&
           (ir_is_shaping(value->inst) || ir_match(value, IR_CAST))) {
        value = value->inst->operands[0];
    }
    return dtype_is_integer(value->type.element) && ir_match(value, IR_PARAM) ? value : NULL;
}

// Where control flow takes a value from. Gives how many places there are.
static int find_sources(const ir_value *value, const ir_value *sources[2])
{
    const ir_inst *owner = value->inst ? value->inst : value->region->owner;
    if (owner->op == IR_IF) {
        sources[0] = owner->regions[0]->last->operands[value->index];
        sources[1] = owner->regions[1]->last->operands[value->index];
    } else if (ir_is_loop(owner)) {
        int index = value->inst ? value->index : loop_index_of(value);
        sources[0] = index < 0 ? owner->operands[0] : loop_first(owner, index);
        sources[1] = index < 0 ? owner->operands[2] : loop_next(owner, index);
    }
    return ir_has_flag(owner, OP_CONTROL) ? 2 : 0;
}

// The values whose runs and common factors this one keeps.
static int find_terms(const ir_value *value, const ir_value *terms[2])
{
    const ir_inst *inst = value->inst;
    if (!inst || inst->regions[0]) {
        return find_sources(value, terms);
    }
    ir_op op = inst->op;
    bool is_binary = op == IR_ADD || op == IR_SUB || op == IR_MIN || op == IR_MAX || op == IR_MOD ||
                     op == IR_REM || op == IR_SELECT;
    bool is_unary = ir_is_shaping(inst) || op == IR_NEG || op == IR_CAST;
    int count = is_binary ? 2 : is_unary;
    for (int i = 0; i < count; i++) {
        terms[i] = inst->operands[i + (op == IR_SELECT)];
    }
    return count && !dtype_is_float(terms[0]->type.element) ? count : 0;
}

static integer_note *note_of(const survey *s, const ir_value *value)
{
    return &s->notes[value->id];
}

// The operand from which the value gets a run, or NULL.
static const ir_value *find_run_source(const survey *s, const ir_value *value)
{
    const ir_inst *product = ir_match(value, IR_MUL);
    for (int side = 0; product && side < 2; side++) {
        const ir_value *factor = spread_parameter(product->operands[side]);
        const ir_value *other = product->operands[1 - side];
        value_range range = s->plain[product->operands[side]->id];
        bool is_one =
            factor ? s->values[factor->inst->index] == 1 : range.min == 1 && range.max == 1;
        if (note_of(s, other)->run && is_one) {
            return other;
        }
    }
    const ir_value *terms[2];
    for (int i = find_terms(value, terms) - 1; i >= 0; i--) {
        if (note_of(s, terms[i])->run) {
            return terms[i];
        }
    }
    return NULL;
}

static void find_run(const survey *s, integer_note *note)
{
    const ir_value *value = note->value;
    const ir_value *source = find_run_source(s, value);
    if (!source) {
        note->run = ir_match(value, IR_ARANGE) && value->type.shape[0] > 1 ? value : NULL;
        return;
    }
    int before = note_of(s, source)->run_axis;
    note->run = note_of(s, source)->run;
    note->run_axis = ir_is_shaping(value->inst) ? -1 : before;
    for (int axis = 0; ir_is_shaping(value->inst) && before >= 0 && axis < value->type.rank;
         axis++) {
        note->run_axis = ir_source_axis(value->inst, axis) == before ? axis : note->run_axis;
    }
}

static void find_runs(survey *s)
{
    for (s->changed = true; s->changed;) {
        s->changed = false;
        for (int id = 0; id < s->kernel->value_count; id++) {
            integer_note *note = &s->notes[id];
            if (note->value && !note->run) {
                find_run(s, note);
                s->changed |= note->run != NULL;
            }
        }
    }
}

static void raise_flag(survey *s, bool *flag, bool value)
{
    s->changed |= value && !*flag;
    *flag |= value;
}

// Nothing is asked of a value that is sure to have the bits, or that cannot be known to.
static void want_zero_bits(survey *s, const ir_value *value, int bits)
{
    integer_note *note = note_of(s, value);
    bool is_open = s->plain[value->id].zero_bits < bits && s->best[value->id].zero_bits >= bits;
    if (bits > 0 && 1 << bits <= ROUND_INTEGER && (note->run || is_open)) {
        s->changed |= bits > note->zero_bits || s->asking & ~note->purposes;
        note->zero_bits = bits > note->zero_bits ? bits : note->zero_bits;
        note->purposes |= s->asking;
    }
}

// One factor is enough, so a row's number is left alone once its stride is round.
static void want_of_product(survey *s, const ir_inst *product, int bits)
{
    const ir_value *factors[] = {product->operands[1], product->operands[0]};
    int needs[2];
    for (int i = 0; i < 2; i++) {
        needs[i] = bits - s->plain[factors[1 - i]->id].zero_bits;
        if (s->actual[factors[i]->id].zero_bits >= needs[i]) {
            want_zero_bits(s, factors[i], needs[i]);
            return;
        }
    }
    bool has_run = note_of(s, product->results[0])->run;
    for (int i = 0; i < 2; i++) {
        if (has_run == (note_of(s, factors[i])->run != NULL)) {
            want_zero_bits(s, factors[i], needs[i]);
        }
    }
}

static bool divides(const ir_inst *inst)
{
    return inst->op == IR_DIV || inst->op == IR_QUOT;
}

static void want_of_operands(survey *s, const ir_inst *inst, int bits)
{
    if (inst->op == IR_MUL || inst->op == IR_MUL_SATURATE) {
        want_of_product(s, inst, bits);
    } else if (inst->op == IR_SHL || inst->op == IR_SHR || divides(inst)) {
        value_range by = s->plain[inst->operands[1]->id];
        int64_t shift = divides(inst) ? by.zero_bits : by.min;
        if (by.min == by.max && shift >= 0 && shift < 16) {
            want_zero_bits(s, inst->operands[0], bits + (int)(inst->op == IR_SHL ? -shift : shift));
        }
    }
}

// `axis` is the part's along which the accesses run, or -1.
static void add_to_mask(survey *s, const ir_value *part, uint64_t purposes, int axis, int bits)
{
    integer_note *note = note_of(s, part);
    if (!note->along) {
        note->along = ARENA_NEW(&s->kernel->context->memory, uint64_t, TILE_MAX_RANK);
    }
    uint64_t *along = axis < 0 ? &note->masked : &note->along[axis];
    s->changed |= (purposes & ~*along) || bits > note->cut_bits;
    note->masked |= purposes;
    *along |= purposes;
    note->cut_bits = bits > note->cut_bits ? bits : note->cut_bits;
}

// A comparison matters if it cuts the run of a position, or another along the same axis. A division
// cuts a run too, wherever its quotient changes.
static void follow_cut(survey *s, const ir_inst *inst, const integer_note *side)
{
    const integer_note *mask = note_of(s, inst->results[0]);
    const integer_note *run = note_of(s, side->run);
    s->asking = side->run_axis >= 0 ? mask->along[side->run_axis] : 0;
    int bits = s->asking ? mask->cut_bits : run->zero_bits;
    if (!s->asking && !divides(inst)) {
        s->asking = mask->masked & run->purposes << ENDS;
    }
    for (int i = 0; s->asking && i < 2; i++) {
        want_zero_bits(s, inst->operands[i], bits);
    }
}

static void follow_mask(survey *s, const ir_inst *inst)
{
    const integer_note *mask = note_of(s, inst->results[0]);
    for (int i = 0; i < (ir_has_flag(inst, OP_COMPARES) ? 2 : divides(inst)); i++) {
        if (note_of(s, inst->operands[i])->run) {
            follow_cut(s, inst, note_of(s, inst->operands[i]));
        }
    }
    for (int i = 0; i < inst->operand_count; i++) {
        const ir_value *part = inst->operands[i];
        if (!part->type.rank || dtype_is_float(part->type.element)) {
            continue;
        }
        add_to_mask(s, part, mask->masked, -1, mask->cut_bits);
        for (int axis = 0; axis < inst->results[0]->type.rank; axis++) {
            int source = ir_is_shaping(inst) ? ir_source_axis(inst, axis) : axis;
            add_to_mask(s, part, mask->along[axis], source, mask->cut_bits);
        }
    }
}

static bool spans_last_axis(const ir_value *value)
{
    return value->type.rank && value->type.shape[value->type.rank - 1] > 1;
}

static void follow(survey *s, const integer_note *note)
{
    const ir_inst *inst = note->value->inst;
    const ir_value *terms[2];
    s->asking = note->purposes;
    for (int i = find_terms(note->value, terms) - 1; i >= 0; i--) {
        integer_note *term = note_of(s, terms[i]);
        want_zero_bits(s, terms[i], note->zero_bits);
        raise_flag(s, &term->is_position, note->is_position);
        raise_flag(s, &term->lacks_run, note->lacks_run);
        raise_flag(s, &term->is_last, note->is_last && spans_last_axis(terms[i]));
    }
    if (inst && note->zero_bits) {
        want_of_operands(s, inst, note->zero_bits);
    }
    if (inst && note->masked && (ir_has_flag(inst, OP_ELEMENTWISE) || ir_is_shaping(inst))) {
        follow_mask(s, inst);
    }
}

static void start_at_access(survey *s, const ir_inst *inst)
{
    const array_facts *facts = &s->arrays[inst->access->param];
    if (!facts->has_unit_axis || ir_element_count(ir_access_type(inst)) == 1) {
        return;
    }
    int axis = facts->unit_axis;
    const ir_value *position = ir_access_position(inst, axis);
    integer_note *note = note_of(s, position);
    note->is_position = true;
    note->is_last = spans_last_axis(position);
    note->lacks_run = !note->run && inst->access->tile_axis[axis] < 0;
    int bits = __builtin_ctz(VECTOR_BYTES / dtype_bytes(ir_access_type(inst)->element));
    s->asking = (uint64_t)1 << inst->access->param % ENDS;
    if (note->lacks_run) {
        // Neighbours may still share a quotient, and the element that it picks.
        add_to_mask(s, position, s->asking, note->is_last ? position->type.rank - 1 : -1, bits);
        return;
    }
    int along = note->run ? note->run_axis : inst->access->tile_axis[axis];
    add_to_mask(s, position, s->asking, along, bits);
    want_zero_bits(s, position, bits);
    s->asking <<= ENDS;
    if (inst->access->sliced >> axis & 1) {
        want_zero_bits(s, ir_access_lower(inst, axis), bits);
        want_zero_bits(s, ir_access_upper(inst, axis), bits);
    }
    add_to_mask(s, ir_access_mask(inst), s->asking, along, bits);
}

// If `values` is NULL, all are round. A 0 is taken for a counter that has yet to start.
static const value_range *ranges_given(const ir_kernel *kernel, const int64_t *values)
{
    arena *memory = &kernel->context->memory;
    uint8_t *bits = ARENA_NEW(memory, uint8_t, kernel->value_count);
    IR_WALK (inst, kernel->body) {
        int number = leaf_number(kernel, inst);
        uint64_t value = number < 0 ? 0 : values ? (uint64_t)values[number] : ROUND_INTEGER;
        if (value) {
            bits[inst->results[0]->id] = (uint8_t)__builtin_ctzll(value | ROUND_INTEGER);
        }
    }
    value_range *ranges = ARENA_NEW(memory, value_range, kernel->value_count);
    ranges_solve(kernel, bits, ranges);
    return ranges;
}

static void list_values(const survey *s)
{
    IR_WALK (inst, s->kernel->body) {
        for (int i = 0; i < inst->result_count; i++) {
            note_of(s, inst->results[i])->value = inst->results[i];
        }
        for (int i = 0; ir_is_loop(inst) && i < inst->regions[0]->param_count; i++) {
            note_of(s, inst->regions[0]->params[i])->value = inst->regions[0]->params[i];
        }
    }
}

static survey take_survey(const ir_kernel *kernel, const array_facts *arrays, const int64_t *values)
{
    survey s = {.kernel = kernel, .arrays = arrays, .values = values, .plain = find_ranges(kernel)};
    s.actual = ranges_given(kernel, values);
    s.best = ranges_given(kernel, NULL);
    s.notes = ARENA_NEW(&kernel->context->memory, integer_note, kernel->value_count);
    list_values(&s);
    find_runs(&s);
    IR_WALK (inst, kernel->body) {
        if (ir_has_flag(inst, OP_ACCESS)) {
            start_at_access(&s, inst);
        }
    }
    for (s.changed = true; s.changed;) {
        s.changed = false;
        for (int id = kernel->value_count - 1; id >= 0; id--) {
            if (s.notes[id].value) {
                follow(&s, &s.notes[id]);
            }
        }
    }
    return s;
}

// The parameter by which a term of a position multiplies a run, or -1.
static int find_stride(const survey *s, const integer_note *note)
{
    const ir_inst *product = note->is_position ? ir_match(note->value, IR_MUL) : NULL;
    for (int side = 0; product && side < 2; side++) {
        const ir_value *factor = spread_parameter(product->operands[side]);
        if (factor && note_of(s, product->operands[1 - side])->run) {
            return factor->inst->index;
        }
    }
    return -1;
}

static int count_integers(const ir_kernel *kernel)
{
    return kernel->signature->param_count + kernel->signature->extent_count;
}

// One odd term defeats a purpose, and the others are then not worth telling. Nor are the ends of
// rows that start oddly.
static integer_facts answer(const ir_kernel *kernel, integer_facts questions,
                            const uint64_t *served, const int64_t *values)
{
    integer_facts facts = {ARENA_NEW(&kernel->context->memory, integer_fact, questions.count), 0};
    uint64_t ragged = 0;
    for (int i = 0; i < questions.count; i++) {
        int number = integer_number(kernel->signature, &questions.items[i]);
        integer_fact *fact = &facts.items[i];
        *fact = integer_fact_narrow(questions.items[i], values[number]);
        ragged |= fact->multiple || fact->is_one ? 0 : served[number];
    }
    ragged |= ragged << ENDS;
    for (int i = 0; i < questions.count; i++) {
        integer_fact fact = facts.items[i];
        fact.multiple =
            served[integer_number(kernel->signature, &fact)] & ~ragged ? fact.multiple : 0;
        if (fact.multiple || fact.is_one) {
            facts.items[facts.count++] = fact;
        }
    }
    return facts;
}

integer_choice integers_choose(const ir_kernel *kernel, const array_facts *arrays,
                               const int64_t *values)
{
    arena *memory = &kernel->context->memory;
    survey s = take_survey(kernel, arrays, values);
    integer_fact *all = ARENA_NEW(memory, integer_fact, count_integers(kernel));
    uint64_t *served = ARENA_NEW(memory, uint64_t, count_integers(kernel));
    for (const integer_note *note = s.notes; note < s.notes + s.kernel->value_count; note++) {
        int leaf = note->zero_bits ? leaf_number(kernel, note->value->inst) : -1;
        if (leaf >= 0) {
            int multiple = 1 << note->zero_bits;
            all[leaf].multiple = multiple > all[leaf].multiple ? multiple : all[leaf].multiple;
            served[leaf] |= note->purposes;
        }
        int stride = find_stride(&s, note);
        if (stride >= 0) {
            all[stride].is_one = true;
        }
    }
    integer_facts questions = {all, 0};
    for (int i = 0; i < count_integers(kernel); i++) {
        all[i].is_extent = i >= kernel->signature->param_count;
        all[i].index = i - (all[i].is_extent ? kernel->signature->param_count : 0);
        if (all[i].multiple || all[i].is_one) {
            all[questions.count++] = all[i];
        }
    }
    return (integer_choice){questions, answer(kernel, questions, served, values)};
}

static bool has_integer_parameter(const ir_kernel *kernel)
{
    IR_WALK (inst, kernel->body) {
        if (inst->op == IR_PARAM && leaf_number(kernel, inst) >= 0) {
            return true;
        }
    }
    return false;
}

bool *integers_guess_ones(const ir_kernel *kernel, const array_facts *arrays,
                          const bool *is_transposed)
{
    arena *memory = &kernel->context->memory;
    int count = kernel->signature->param_count;
    bool *is_one = ARENA_NEW(memory, bool, count);
    const int64_t *zeros = ARENA_NEW(memory, int64_t, count_integers(kernel));
    for (int turned = 0; turned < 2 && has_integer_parameter(kernel); turned++) {
        array_facts *some = arena_copy(memory, arrays, count, sizeof *arrays);
        for (int i = 0; i < count; i++) {
            some[i].has_unit_axis &= is_transposed[i] == turned;
        }
        survey s = take_survey(kernel, some, zeros);
        for (const integer_note *note = s.notes; note < s.notes + s.kernel->value_count; note++) {
            int stride = note->lacks_run && note->is_last != turned ? find_stride(&s, note) : -1;
            if (stride >= 0) {
                is_one[stride] = true;
            }
        }
    }
    return is_one;
}

void integers_assume(ir_kernel *kernel, integer_facts facts)
{
    IR_WALK (inst, kernel->body) {
        int number = leaf_number(kernel, inst);
        for (int i = 0; number >= 0 && i < facts.count; i++) {
            const integer_fact *fact = &facts.items[i];
            if (integer_number(kernel->signature, fact) != number) {
                continue;
            }
            inst->step = fact->multiple;
            if (fact->is_one) {
                inst->op = IR_CONSTANT;
                inst->index = 0;
                inst->bits = 1;
            }
        }
    }
}
