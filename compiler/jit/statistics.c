// The text of --stats: the back end's account of each entry, and the registers that it ends up
// with.
#include "compiler/jit/emit.h"
#include "compiler/link/toolkit.h"
#include "runtime/module.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// The number that ends just before `words`, or -1.
static long number_before(const char *text, const char *words)
{
    const char *end = strstr(text, words);
    const char *start = end;
    while (start && start > text && isdigit((unsigned char)start[-1])) {
        start--;
    }
    return start != end ? strtol(start, NULL, 10) : -1;
}

static bool is_serialised(arena *memory, const char *log, const char *symbol)
{
    const char *name = arena_printf(memory, "'%s'", symbol);
    for (const char *at = log; (at = strstr(at, "instructions are serialized")); at++) {
        if (memmem(at, strcspn(at, "\n"), name, strlen(name))) {
            return true;
        }
    }
    return false;
}

static bool write_from_ptxas(text_buffer *out, const char *log, const char *symbol,
                             entry_resources *used)
{
    const char *part =
        log ? strstr(log, arena_printf(out->memory, "entry function '%s'", symbol)) : NULL;
    long registers = part ? number_before(part, " registers") : -1;
    if (registers >= 0) {
        const char *line = strstr(part, " registers");
        long own =
            number_before(arena_string(out->memory, line, strcspn(line, "\n")), " bytes smem");
        used->shared_bytes += own > 0 ? (int)own : 0;
        used->registers = (int)registers;
        long spilled = number_before(part, " bytes spill stores");
        text_printf(out, "  %ld registers, %ld bytes spilled (by ptxas)%s\n", registers, spilled,
                    spilled > 0 ? "; smaller tiles may avoid that" : "");
    }
    if (registers >= 0 && is_serialised(out->memory, log, symbol)) {
        text_printf(out, "  ptxas runs its wgmma one at a time; smaller tiles may avoid that\n");
    }
    return registers >= 0;
}

static bool write_from_driver(text_buffer *out, kernel_variant *variant, entry_resources *used)
{
    context_scope scope;
    if (tile_internal_enter_device(TILE_CURRENT_DEVICE, NULL, NULL, &scope)) {
        return false;
    }
    const cuda_driver *driver = scope.context->driver;
    const loaded_variant *loaded = NULL;
    int registers = 0;
    int local_bytes = 0;
    bool is_known =
        !tile_internal_load_variant(variant, scope.context, &loaded) &&
        !driver->cuFuncGetAttribute(&registers, FUNCTION_REGISTERS, loaded->function) &&
        !driver->cuFuncGetAttribute(&local_bytes, FUNCTION_LOCAL_BYTES, loaded->function);
    tile_internal_leave(&scope, TILE_OK);
    if (is_known) {
        used->registers = registers;
        text_printf(out, "  %d registers, %d bytes of local memory (by the driver)\n", registers,
                    local_bytes);
    }
    return is_known;
}

static const char *describe(arena *memory, const char *situation, bool is_alone)
{
    if (strcmp(situation, "usual") == 0) {
        return ", row-major and aligned arrays";
    }
    if (strcmp(situation, "general") == 0) {
        return is_alone ? ", any arrays"
                        : ", any arrays: only a fallback, for launches that suit no entry above";
    }
    return arena_printf(memory, ", entry %s", situation);
}

static void write_integers(text_buffer *out, const kernel_signature *signature, integer_facts facts)
{
    for (int i = 0; i < facts.count; i++) {
        const integer_fact *fact = &facts.items[i];
        text_printf(out, "%s%s is ", i ? ", " : "  assumes that ",
                    fact->is_extent ? signature->extent_names[fact->index]
                                    : signature->params[fact->index].name);
        text_printf(out, fact->is_one ? "1" : "a multiple of %d", fact->multiple);
    }
    text_printf(out, "%s", facts.count ? "\n" : "");
}

bool statistics_write(compilation *context, text_buffer *out, const emitted_file *file)
{
    const char *log = NULL;
    if (!toolkit_assemble(context, file->ptx, file->target, &log)) {
        return false;
    }
    for (int i = 0; i < file->kernel_count; i++) {
        const compiled_kernel *compiled = &file->kernels[i];
        const tile_kernel *kernel = file->loaded->instances[i];
        for (int j = 0; j < compiled->entry_count; j++) {
            const backend_result *entry = &compiled->entries[j];
            text_printf(out, "%s%s\n", out->length ? "\n" : "", kernel->described.text);
            text_printf(
                out, "  for %s%s\n", file->target->name,
                compiled->situations ? describe(out->memory, compiled->situations[j], j == 0) : "");
            write_integers(out, compiled->signature, entry->entry.facts.integers);
            entry_resources used = {entry->entry.threads, entry->entry.shared_bytes,
                                    .registers = 0};
            if (!write_from_ptxas(out, log, entry->entry.symbol, &used) &&
                !write_from_driver(out, &kernel->variants[j], &used)) {
                text_printf(
                    out,
                    "  registers are not known without ptxas for this target, or such a GPU\n");
            }
            const char *resources = entry->statistics + strspn(entry->statistics, " ");
            const char *paths = strchr(resources, '\n') + 1;
            text_printf(out, "  %.*s", (int)(paths - resources), resources);
            occupancy_write(out, file->target, &used);
            text_printf(out, "%s", paths);
        }
    }
    return true;
}
