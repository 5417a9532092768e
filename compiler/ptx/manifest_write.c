// The mirror of runtime/manifest_read.c.
#include "compiler/ptx/file.h"
#include "runtime/host_step.h"
#include "runtime/manifest.h"

#include <inttypes.h>

// Each line starts with its own line break, so that words can be added to it.
#define LINE "\n// "

// ptxas takes only ASCII, even in comments.
static void write_string(text_buffer *out, const char *text)
{
    text_append(out, " \"", 2);
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\') {
            text_printf(out, "\\x%02x", byte);
        } else {
            text_append(out, text, 1);
        }
    }
    text_append(out, "\"", 1);
}

static void write_bits(text_buffer *out, tile_dtype type, scalar_bits bits)
{
    bool is_plain = !dtype_is_float(type) && bits <= INT32_MAX;
    text_printf(out, is_plain ? " %" PRIu64 : " 0x%" PRIx64, bits);
}

static void write_step(text_buffer *out, const host_step *step)
{
    text_printf(out, LINE "step %s %s", host_op_table[step->op].name, dtype_table[step->type].name);
    if (step->op == HOST_CONSTANT) {
        write_bits(out, step->type, step->value);
    } else if (host_op_table[step->op].operand_count == 0) {
        text_printf(out, " %d", step->index);
    }
    for (int i = 0; i < host_op_table[step->op].operand_count; i++) {
        text_printf(out, " %d", step->operands[i]);
    }
}

static void write_optional(text_buffer *out, const char *word, const char *text)
{
    if (text) {
        text_printf(out, " %s", word);
        write_string(out, text);
    }
}

static void write_footprint(text_buffer *out, int rank, const array_footprint *footprint)
{
    text_printf(out, "%s%s%s%s", footprint->reads ? " reads" : "",
                footprint->writes ? " writes" : "", footprint->updates ? " updates" : "",
                footprint->by_offset ? " viewed" : "");
    if (footprint->read_after) {
        text_printf(out, " after 0x%" PRIx64 " 0x%" PRIx64, footprint->read_after,
                    footprint->out_of_step);
    }
    if (footprint->in_doubt) {
        text_printf(out, " doubt 0x%" PRIx64 " %d", footprint->in_doubt, footprint->in_step);
    }
    for (int axis = 0; axis < rank; axis++) {
        const axis_owner *owner = &footprint->owners[axis];
        if (owner->grid_axes) {
            text_printf(out, " owned %d %u 0x%" PRIx64 "%s", axis, owner->grid_axes, owner->key,
                        owner->is_half ? " half" : "");
        }
        if (owner->is_measured) {
            text_printf(out, " measured %d %d", owner->length, owner->start);
        }
    }
    write_optional(out, "at", footprint->widest_at);
    write_optional(out, "reread", footprint->reread_at);
}

static void write_param(text_buffer *out, const signature_param *param)
{
    text_printf(out, LINE "param");
    write_string(out, param->name);
    text_printf(out, " %s%s %s rank %d", param_kind_names[param->kind],
                param->is_list ? " list" : "", dtype_table[param->type].name, param->rank);
    for (int axis = 0; axis < param->rank; axis++) {
        text_printf(out, " %d", param->extents[axis]);
        write_string(out, param->extent_texts[axis]);
    }
    if (param->has_value) {
        text_printf(out, " value");
        write_bits(out, param->type, param->value);
    }
    write_footprint(out, param->rank, &param->footprint);
}

static void write_names(text_buffer *out, const kernel_signature *kernel)
{
    text_printf(out, LINE "kernel");
    write_string(out, kernel->name);
    text_printf(out, LINE "constants %d", kernel->constant_count);
    for (int i = 0; i < kernel->constant_count; i++) {
        text_printf(out, LINE "constant");
        write_string(out, kernel->constants[i].name);
        write_string(out, kernel->constants[i].value);
        text_printf(out, "%s", kernel->constants[i].is_default ? " default" : "");
    }
    text_printf(out, LINE "extents %d", kernel->extent_count);
    for (int i = 0; i < kernel->extent_count; i++) {
        text_printf(out, LINE "extent");
        write_string(out, kernel->extent_names[i]);
    }
}

static void write_signature(text_buffer *out, const kernel_signature *kernel)
{
    write_names(out, kernel);
    text_printf(out, LINE "steps %d", kernel->step_count);
    for (int i = 0; i < kernel->step_count; i++) {
        write_step(out, &kernel->steps[i]);
    }
    text_printf(out, LINE "params %d", kernel->param_count);
    for (int i = 0; i < kernel->param_count; i++) {
        write_param(out, &kernel->params[i]);
    }
    text_printf(out, LINE "requires %d", kernel->requirement_count);
    for (int i = 0; i < kernel->requirement_count; i++) {
        const signature_require *requirement = &kernel->requirements[i];
        text_printf(out, LINE "require %d", requirement->step);
        write_string(out, requirement->text);
        if (requirement->is_rule) {
            text_printf(out, " rule %d %d", requirement->constant, requirement->outcome);
        }
    }
    text_printf(out, LINE "asserts %d", kernel->assert_count);
    for (int i = 0; i < kernel->assert_count; i++) {
        text_printf(out, LINE "assert");
        write_string(out, kernel->asserts[i].file);
        text_printf(out, " %d", kernel->asserts[i].line);
        write_string(out, kernel->asserts[i].text);
        write_optional(out, "shows", kernel->asserts[i].form);
    }
    text_printf(out, LINE "grid rank %d", kernel->grid_rank);
    for (int axis = 0; axis < kernel->grid_rank; axis++) {
        text_printf(out, " %d", kernel->grid[axis]);
    }
    if (kernel->proof_step_count) {
        text_printf(out, " proves" LINE "steps %d", kernel->proof_step_count);
    }
    for (int i = 0; i < kernel->proof_step_count; i++) {
        write_step(out, &kernel->proof_steps[i]);
    }
}

static void write_facts(text_buffer *out, const array_facts *facts)
{
    text_printf(out, LINE "facts");
    if (facts->has_unit_axis) {
        text_printf(out, " unit %d", facts->unit_axis);
    }
    text_printf(out, "%s%s%s", facts->aligned ? " aligned" : "", facts->round_rows ? " round" : "",
                facts->mappable ? " mappable" : "");
}

static void write_integers(text_buffer *out, integer_facts facts)
{
    text_printf(out, LINE "integers %d", facts.count);
    for (int i = 0; i < facts.count; i++) {
        const integer_fact *fact = &facts.items[i];
        text_printf(out, LINE "integer %s %d", fact->is_extent ? "extent" : "scalar", fact->index);
        text_printf(out, fact->is_one ? " one" : " multiple %d", fact->multiple);
    }
}

static void write_derivation(text_buffer *out, const derivation *derived)
{
    text_printf(out, LINE "steps %d", derived->step_count);
    for (int i = 0; i < derived->step_count; i++) {
        write_step(out, &derived->steps[i]);
    }
    text_printf(out, LINE "conditions %d", derived->condition_count);
    for (int i = 0; i < derived->condition_count; i++) {
        launch_condition condition = derived->conditions[i];
        text_printf(out, LINE "condition %d%s", condition.step, condition.holds ? "" : " unmet");
    }
    text_printf(out, LINE "views %d", derived->view_count);
    for (int i = 0; i < derived->view_count; i++) {
        const view_recipe *view = &derived->views[i];
        text_printf(out, LINE "view %d offset %d rank %d", view->parent, view->offset, view->rank);
        for (int axis = 0; axis < view->rank; axis++) {
            text_printf(out, " %d %d", view->extents[axis], view->strides[axis]);
        }
    }
}

static void write_entry(text_buffer *out, const kernel_signature *signature,
                        const backend_result *compiled)
{
    const kernel_entry *entry = &compiled->entry;
    bool derives = compiled->derived.step_count > 0;
    text_printf(out, LINE "entry");
    write_string(out, entry->symbol);
    text_printf(out, " threads %d shared %d cluster %d packed %d persistent %d%s%s%s",
                entry->threads, entry->shared_bytes, entry->cluster, entry->packed,
                entry->persistent_blocks, entry->waits ? " waits" : "",
                entry->facts.disjoint ? " disjoint" : "", derives ? " derives" : "");
    for (int i = 0; i < signature->param_count; i++) {
        if (signature->params[i].kind != PARAM_SCALAR) {
            write_facts(out, &entry->facts.arrays[i]);
        }
    }
    write_integers(out, entry->facts.integers);
    if (derives) {
        write_derivation(out, &compiled->derived);
    }
    text_printf(out, LINE "maps %d", entry->map_count);
    for (int i = 0; i < entry->map_count; i++) {
        const tensor_map_recipe *map = &entry->maps[i];
        text_printf(out, LINE "map %d swizzle %d rank %d", map->param, map->swizzle_bytes,
                    map->rank);
        for (int dimension = 0; dimension < map->rank; dimension++) {
            text_printf(out, " %d %d", map->axes[dimension], map->box[dimension]);
        }
        text_printf(out, "%s", map->rounds ? " tf32" : "");
    }
}

void manifest_write(text_buffer *out, const compiled_kernel *kernels, int count)
{
    size_t start = out->length;
    text_printf(out, MANIFEST_START "%d" LINE "kernels %d", MANIFEST_VERSION, count);
    for (int i = 0; i < count; i++) {
        write_signature(out, kernels[i].signature);
        text_printf(out, LINE "entries %d", kernels[i].entry_count);
        for (int j = 0; j < kernels[i].entry_count; j++) {
            write_entry(out, kernels[i].signature, &kernels[i].entries[j]);
        }
    }
    uint32_t checksum = manifest_checksum(out->data + start, out->length - start);
    text_printf(out, LINE "end 0x%08" PRIx32 "\n", checksum);
}
