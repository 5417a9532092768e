#include "compiler/jit/tuned.h"

#include "compiler/jit/cache.h"
#include "compiler/jit/winner.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define RECORD_HEADER "tile-tuning 1\n"

// What is known of one size class. A newer entry hides an older.
struct tuned_class {
    struct tuned_class *next;
    const tile_device_info *device;
    uint64_t size_class;
    bool has_record;
    tuning_record record;
    tile_kernel *winner; // NULL if that is the kernel as it is
    const char *label;
};

// The rest of the line, if it starts with `word`.
static char *after(char *line, const char *word)
{
    return strncmp(line, word, strlen(word)) == 0 ? line + strlen(word) : NULL;
}

bool record_parse(pool *memory, const char *text, tuning_record *record)
{
    size_t length = strlen(text);
    char *copy = pool_string(memory, text, length);
    tile_define *defines = POOL_NEW(memory, tile_define, length / strlen("define a b"));
    char *line = copy && defines ? after(copy, RECORD_HEADER) : NULL;
    *record = (tuning_record){.winner.defines = defines};
    while (line && *line) {
        char *end = strchr(line, '\n');
        if (!end) {
            return false;
        }
        *end = '\0';
        char *rest = NULL;
        if ((rest = after(line, "among "))) {
            record->among = strtoull(rest, NULL, 16);
        } else if ((rest = after(line, "nanoseconds "))) {
            record->nanoseconds = strtoull(rest, NULL, 10);
        } else if ((rest = after(line, "define "))) {
            char *space = strchr(rest, ' ');
            if (!space || space == rest || !space[1]) {
                return false;
            }
            *space = '\0';
            defines[record->winner.define_count++] = (tile_define){rest, space + 1};
        }
        line = end + 1;
    }
    return line != NULL;
}

static const char *record_format(pool *memory, const tuning_record *record)
{
    const char *text =
        pool_printf(memory, RECORD_HEADER "among %016" PRIx64 "\nnanoseconds %" PRIu64 "\n",
                    record->among, record->nanoseconds);
    for (int i = 0; i < record->winner.define_count; i++) {
        const tile_define *define = &record->winner.defines[i];
        text = pool_printf(memory, "%sdefine %s %s\n", text, define->name, define->value);
    }
    return text;
}

static uint64_t mix(uint64_t hash, int value)
{
    return (hash ^ (uint64_t)value) * 0x100000001b3; // FNV-1a
}

static int ceiling_log2(int64_t size)
{
    return size <= 1 ? 0 : 64 - __builtin_clzll((uint64_t)size - 1);
}

static int dense_axis(const tile_arg *array)
{
    int axis = array->rank - 1;
    while (axis >= 0 && (array->strides[axis] != 1 || array->shape[axis] == 1)) {
        axis--;
    }
    return axis;
}

static uint64_t size_class_of(const binding *bound)
{
    const kernel_signature *signature = bound->signature;
    uint64_t hash = mix(0xcbf29ce484222325, ceiling_log2(bound->block_count));
    for (int i = 0; i < signature->extent_count; i++) {
        hash = mix(hash, ceiling_log2(bound->extents[i]));
    }
    for (int i = 0; i < signature->param_count; i++) {
        if (signature->params[i].kind != PARAM_SCALAR) {
            hash = mix(hash, dense_axis(bound->args[i]) + 1);
        }
    }
    return hash;
}

// Unlike the key of the code, this leaves out the files' names and -g, and does not tell a
// parameter that the caller fixed from one that the arguments decided.
static digest disk_key(const jit_instance *instance, const struct tuned_class *entry)
{
    const jit_module *module = jit_module_of(&instance->base);
    const jit_kernel *generic = instance->generic;
    hasher hash = hash_begin();
    hash_text(&hash, "tuning " TILE_VERSION);
    for (int i = 0; i < module->parsed->file_count; i++) {
        hash_field(&hash, module->parsed->files[i]->text, module->parsed->files[i]->size);
    }
    for (int i = 0; i < module->link_count; i++) {
        hash_field(&hash, module->links[i].code.data, module->links[i].code.size);
    }
    const gpu_target *arch =
        module->arch ? module->arch : gpu_target_for_capability(entry->device->capability);
    hash_text(&hash, arch ? arch->name : NULL);
    hash_text(&hash, instance->base.described.name);
    for (int i = 0; i < instance->base.described.constant_count; i++) {
        bool is_set =
            generic->base.described.constants[i].value || instance->decided[i] != UNDECIDED;
        hash_text(&hash, is_set ? instance->base.described.constants[i].value : NULL);
    }
    hash_number(&hash, generic->warps);
    hash_number(&hash, generic->stages);
    hash_text(&hash, entry->device->name);
    hash_number(&hash, entry->device->multiprocessors);
    hash_number(&hash, (int64_t)entry->size_class);
    return hash_end(&hash);
}

static bool uses_disk(const jit_instance *instance)
{
    return !(jit_module_of(&instance->base)->flags & TILE_COMPILE_NO_DISK_CACHE);
}

const char *candidate_label(pool *memory, const tile_candidate *candidate)
{
    const char *label = "defaults";
    for (int i = 0; i < candidate->define_count; i++) {
        tile_define define = candidate->defines[i];
        label = i ? pool_printf(memory, "%s %s=%s", label, define.name, define.value)
                  : pool_printf(memory, "%s=%s", define.name, define.value);
    }
    return label;
}

// `text` is a record, or NULL for none. Gives NULL if memory is out.
static const struct tuned_class *add_class(jit_instance *instance, struct tuned_class entry,
                                           const char *text)
{
    jit_module *module = jit_module_of(&instance->base);
    pthread_mutex_lock(&module->lock);
    entry.has_record = text && record_parse(&module->memory, text, &entry.record);
    entry.label = candidate_label(&module->memory, &entry.record.winner);
    pthread_mutex_unlock(&module->lock);

    const tile_candidate *winner = &entry.record.winner;
    if (entry.has_record && winner->define_count) {
        entry.has_record = tile_kernel_specialize(&instance->generic->base, winner->defines,
                                                  winner->define_count, &entry.winner) == TILE_OK;
    }

    pthread_mutex_lock(&module->lock);
    struct tuned_class *added = POOL_NEW(&module->memory, struct tuned_class, 1);
    if (added) {
        *added = entry;
        added->next = instance->tuned;
        instance->tuned = added;
    }
    pthread_mutex_unlock(&module->lock);
    return added;
}

static const struct tuned_class *find_class(jit_instance *instance, const binding *bound,
                                            const tile_device_info *device, bool reread)
{
    uint64_t size_class = size_class_of(bound);
    const struct tuned_class *found = instance->tuned;
    while (found && (found->size_class != size_class || found->device != device)) {
        found = found->next;
    }
    if (found && (found->has_record || !reread)) {
        return found;
    }
    struct tuned_class entry = {.device = device, .size_class = size_class};
    char *text = NULL;
    if (uses_disk(instance)) {
        size_t size = 0;
        digest key = disk_key(instance, &entry);
        text = cache_get(&key, &size);
    }
    if (text || !found) {
        found = add_class(instance, entry, text);
    }
    free(text);
    return found;
}

const tuning_record *tuned_recall(jit_instance *instance, const binding *bound,
                                  const tile_device_info *device)
{
    const struct tuned_class *found = find_class(instance, bound, device, true);
    return found && found->has_record ? &found->record : NULL;
}

tile_status tuned_remember(jit_instance *instance, const binding *bound,
                           const tile_device_info *device, const tuning_record *record)
{
    pool memory = {0};
    const char *text = record_format(&memory, record);
    struct tuned_class entry = {.device = device, .size_class = size_class_of(bound)};
    bool is_kept = !memory.failed && add_class(instance, entry, text);
    if (is_kept && uses_disk(instance)) {
        digest key = disk_key(instance, &entry);
        cache_put(&key, text, strlen(text));
    }
    pool_free(&memory);
    return is_kept ? TILE_OK : FAIL_MEMORY();
}

tile_kernel *jit_find_tuned(tile_kernel *instance, const binding *bound,
                            const tile_device_info *device)
{
    const struct tuned_class *found = find_class((jit_instance *)instance, bound, device, false);
    return found ? found->winner : NULL;
}

// As for a launch, but that the arrays need no memory.
static tile_status bind_shapes(tile_kernel *kernel, const tile_arg *args, int count, binding *bound,
                               tile_kernel **instance)
{
    TRY(kernel_arrange(kernel, args, count, bound, instance));
    TRY(bind_values(bound, (*instance)->signature));
    memset(bound->ranges, 0, (size_t)bound->signature->param_count * sizeof *bound->ranges);
    return bind_launch(bound, 0, NULL);
}

stored_winner tile_internal_find_winner(tile_kernel *kernel, const tile_arg *args, int count,
                                        const tile_device_info *device)
{
    binding bound;
    tile_kernel *instance = NULL;
    if (!device || !kernel->module->operations->find_tuned ||
        bind_shapes(kernel, args, count, &bound, &instance)) {
        return (stored_winner){0};
    }
    const struct tuned_class *found = find_class((jit_instance *)instance, &bound, device, false);
    if (!found || !found->winner || bind_shapes(found->winner, args, count, &bound, &instance) ||
        !bound.block_count) {
        return (stored_winner){0};
    }
    return (stored_winner){instance, found->label};
}
