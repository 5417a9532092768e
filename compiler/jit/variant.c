// Finding the code for a launch: in memory, else on disk, else by compiling it.
#include "compiler/jit/jit.h"

#include "compiler/analysis/integers.h"
#include "compiler/jit/cache.h"
#include "compiler/ptx/file.h"
#include "runtime/facts.h"

#include <stdlib.h>
#include <string.h>

tile_status jit_target_for(const jit_module *module, const tile_device_info *device,
                           gpu_target *target)
{
    const gpu_target *best = gpu_target_for_capability(device->capability);
    if (!best) {
        return FAIL(TILE_ERROR_MISMATCH, "device %d (%s) is sm_%d, and Tile needs sm_80 or later",
                    device->index, device->name, device->capability);
    }
    *target = module->arch ? *module->arch : *best;
    if (!gpu_target_runs_on(target, device->capability)) {
        return FAIL(TILE_ERROR_MISMATCH, "device %d (%s) is sm_%d, and cannot run code for %s",
                    device->index, device->name, device->capability, target->name);
    }
    target->shared_bytes = device->shared_bytes;
    target->multiprocessors = module->settings.splits ? device->multiprocessors : 0;
    gpu_target_fit_driver(target, device->driver_version, false);
    return TILE_OK;
}

bool jit_compile_entry(jit_job *job, const ir_kernel *kernel, backend_options options,
                       backend_result *result)
{
    options.line_info = job->module->flags & TILE_COMPILE_LINE_INFO;
    options.verifies = job->module->settings.verifies;
    if (!jit_add_links(job, kernel, &options) || !backend_compile(kernel, &options, result)) {
        return false;
    }
    const char *fault = options.after
                            ? NULL
                            : entry_find_fault(kernel->signature, &result->entry, &result->derived);
    if (fault) {
        report_error(job->context, kernel->span, "%s", fault);
    }
    return !fault;
}

static kernel_variant *code_of(const jit_variant *variant)
{
    return &variant->code->kernels[0]->variants[0];
}

// What a launch needs code for.
typedef struct {
    const binding *bound;
    launch_facts facts; // of the arrays
    const tile_device_info *device;
    int most_cluster;
} launch_case;

static bool suits_device(const jit_variant *variant, const launch_case *launch)
{
    return variant->capability == launch->device->capability &&
           variant->shared_bytes == launch->device->shared_bytes &&
           variant->multiprocessors == launch->device->multiprocessors &&
           variant->most_cluster >= launch->most_cluster &&
           code_of(variant)->entry->cluster <= launch->most_cluster;
}

// A variant suits any arrays that have the facts it relies on, and none that it was not offered.
static bool suits_arrays(const jit_variant *variant, const launch_case *launch)
{
    int count = launch->bound->signature->param_count;
    launch_facts relied = code_of(variant)->entry->facts;
    relied.integers.count = 0;
    return suits_device(variant, launch) && facts_imply(&variant->offered, &launch->facts, count) &&
           (facts_imply(&launch->facts, &variant->offered, count) ||
            facts_hold(launch->bound, &relied));
}

static bool has_same_answer(const jit_variant *variant, int index, const binding *bound)
{
    const integer_fact *question = &variant->questions[index];
    return integer_facts_agree(variant->answers[index],
                               integer_fact_narrow(*question, integer_value(bound, question)));
}

static bool has_same_premises(const jit_variant *variant, const binding *bound)
{
    return derivation_agrees(entry_derivation(code_of(variant)->entry), bound_numbers(bound));
}

static bool suits_integers(const jit_variant *variant, const binding *bound)
{
    for (int i = 0; i < variant->question_count; i++) {
        if (!has_same_answer(variant, i, bound)) {
            return false;
        }
    }
    return has_same_premises(variant, bound);
}

// A variant that is merely right will not do: it may add floats in another order, and a launch's
// bits must not depend on the launches before it.
static kernel_variant *find_known(const jit_instance *instance, const launch_case *launch)
{
    for (const jit_variant *variant = instance->variants; variant; variant = variant->next) {
        if (suits_arrays(variant, launch) && suits_integers(variant, launch->bound)) {
            return code_of(variant);
        }
    }
    return NULL;
}

typedef struct {
    const jit_instance *instance;
    const launch_case *launch;
    gpu_target target;
    jit_variant *variant;
} variant_request;

int64_t *jit_integer_values(arena *memory, const binding *bound)
{
    const kernel_signature *signature = bound->signature;
    int64_t *values = ARENA_NEW(memory, int64_t, signature->param_count + signature->extent_count);
    for (int i = 0; i < signature->param_count; i++) {
        values[i] = signature->params[i].kind == PARAM_SCALAR ? (int64_t)bound->scalars[i] : 0;
    }
    memcpy(values + signature->param_count, bound->extents,
           (size_t)signature->extent_count * sizeof *values);
    return values;
}

static integer_facts choose_integers(const variant_request *request, const ir_kernel *kernel)
{
    jit_variant *variant = request->variant;
    const int64_t *values = jit_integer_values(&kernel->context->memory, request->launch->bound);
    integer_choice choice = integers_choose(kernel, variant->arrays, values);
    variant->question_count = choice.questions.count;
    for (int i = 0; i < choice.questions.count; i++) {
        const integer_fact *question = &choice.questions.items[i];
        variant->questions[i] = *question;
        variant->answers[i] =
            integer_fact_narrow(*question, values[integer_number(kernel->signature, question)]);
    }
    for (int i = 0; i < choice.facts.count; i++) {
        variant->told.items[variant->told.count++] = choice.facts.items[i];
    }
    return choice.facts;
}

static bool was_told_the_same(const jit_variant *a, const jit_variant *b)
{
    bool is_same = a->told.count == b->told.count;
    for (int i = 0; is_same && i < a->told.count; i++) {
        integer_fact mine = a->told.items[i];
        integer_fact theirs = b->told.items[i];
        is_same = mine.is_extent == theirs.is_extent && mine.index == theirs.index &&
                  integer_facts_agree(mine, theirs);
    }
    return is_same;
}

// Different answers often leave the compiler the same facts.
static bool borrow_code(const variant_request *request)
{
    jit_variant *variant = request->variant;
    for (const jit_variant *other = request->instance->variants; other; other = other->next) {
        if (suits_arrays(other, request->launch) && was_told_the_same(variant, other) &&
            has_same_premises(other, request->launch->bound)) {
            variant->code = other->code;
            variant->is_borrowed = true;
            return true;
        }
    }
    return false;
}

// False if there is to be no cache.
static bool make_key(const variant_request *request, const backend_options *options, int slot,
                     digest *key)
{
    const jit_instance *instance = request->instance;
    hasher hash = hash_begin();
    if (!jit_module_of(&instance->base)->settings.uses_disk || !cache_hash_compiler(&hash)) {
        return false;
    }
    jit_hash_kernel(&hash, instance->generic);
    for (int i = 0; i <= instance->base.described.constant_count; i++) {
        hash_number(&hash, instance->decided[i]);
    }
    hash_text(&hash, options->target->name);
    hash_number(&hash, options->target->shared_bytes);
    hash_number(&hash, options->target->driver_ptx);
    hash_number(&hash, options->target->most_cluster);
    hash_number(&hash, options->target->multiprocessors);
    for (int i = 0; i < instance->base.described.param_count; i++) {
        const array_facts *facts = &options->facts.arrays[i];
        hash_number(&hash, facts->has_unit_axis ? facts->unit_axis : -1);
        hash_number(&hash, facts->aligned | facts->round_rows << 1 | facts->mappable << 2);
    }
    hash_number(&hash, options->facts.disjoint);
    hash_number(&hash, slot);
    hash_number(&hash, options->facts.integers.count);
    for (int i = 0; i < options->facts.integers.count; i++) {
        const integer_fact *fact = &options->facts.integers.items[i];
        hash_number(&hash, integer_number(instance->base.signature, fact));
        hash_number(&hash, fact->multiple);
    }
    // The PTX of a .cu file depends on its headers and on its compiler, too.
    for (int i = 0; i < options->linked_count; i++) {
        hash_field(&hash, options->linked[i].data, options->linked[i].size);
    }
    *key = hash_end(&hash);
    return true;
}

static bool load_cached(const digest *key, tile_module **code)
{
    size_t size = 0;
    char *text = cache_get(key, &size);
    bool is_loaded = text && tile_module_load(text, size, code) == TILE_OK;
    free(text);
    if (is_loaded && ((*code)->kernel_count != 1 || (*code)->kernels[0]->variant_count != 1)) {
        tile_module_free(*code);
        *code = NULL;
    }
    return *code != NULL;
}

// Only compiling shows what the premises are, so codes that differ in them take one slot after
// another. If no code is found, `*has_key` and `*key` say where to keep it.
static bool find_on_disk(const variant_request *request, const backend_options *options,
                         bool *has_key, digest *key)
{
    jit_variant *variant = request->variant;
    for (int slot = 0;; slot++) {
        *has_key = make_key(request, options, slot, key);
        if (!*has_key || !load_cached(key, &variant->code)) {
            return false;
        }
        if (has_same_premises(variant, request->launch->bound)) {
            return true;
        }
        tile_module_free(variant->code);
        variant->code = NULL;
    }
}

// The kernel is checked even when its code is on disk, which costs little and keeps its warnings.
static bool make_code(jit_job *job, void *data)
{
    variant_request *request = data;
    backend_result entry;
    compiled_kernel compiled = {.entries = &entry, .entry_count = 1};
    const ir_kernel *kernel = jit_check(job, &request->instance->base);
    launch_numbers numbers = bound_numbers(request->launch->bound);
    backend_options options = {
        .target = &request->target,
        .facts = request->variant->offered,
        .has_premises = true,
        .launch = &numbers,
        .symbol = request->instance->base.described.name,
        .stage = BACKEND_PTX,
    };
    if (!kernel || !jit_add_links(job, kernel, &options)) {
        return false;
    }
    options.facts.integers = choose_integers(request, kernel);
    digest key;
    bool has_key = false;
    if (borrow_code(request) || find_on_disk(request, &options, &has_key, &key)) {
        return true;
    }
    compiled.signature = kernel->signature;
    if (!jit_compile_entry(job, kernel, options, &entry)) {
        return false;
    }
    const char *text = ptx_file_write(&job->context->memory, &request->target, &compiled, 1);
    job->status = tile_module_load(text, strlen(text), &request->variant->code);
    if (has_key && !job->status) {
        cache_put(&key, text, strlen(text), job->module->settings.cache_bytes);
    }
    return !job->status;
}

// In one allocation with its facts.
static jit_variant *new_variant(const launch_case *launch)
{
    const kernel_signature *signature = launch->bound->signature;
    size_t arrays_size = (size_t)signature->param_count * sizeof(array_facts);
    size_t integers = (size_t)signature->param_count + (size_t)signature->extent_count;
    jit_variant *variant =
        calloc(1, sizeof *variant + arrays_size + 3 * integers * sizeof(integer_fact));
    if (!variant) {
        return NULL;
    }
    variant->capability = launch->device->capability;
    variant->shared_bytes = launch->device->shared_bytes;
    variant->multiprocessors = launch->device->multiprocessors;
    variant->most_cluster = launch->most_cluster;
    variant->offered.arrays = memcpy(variant->arrays, launch->facts.arrays, arrays_size);
    variant->offered.disjoint = launch->facts.disjoint;
    variant->questions = (integer_fact *)(variant->arrays + signature->param_count);
    variant->answers = variant->questions + integers;
    variant->told.items = variant->answers + integers;
    return variant;
}

void jit_free_variant(jit_variant *variant)
{
    tile_module_free(variant->is_borrowed ? NULL : variant->code);
    free(variant);
}

static tile_status add_variant(jit_instance *instance, const launch_case *launch,
                               kernel_variant **code)
{
    jit_module *module = jit_module_of(&instance->base);
    variant_request request = {.instance = instance, .launch = launch};
    TRY(jit_target_for(module, launch->device, &request.target));
    request.target.most_cluster = launch->most_cluster;
    jit_variant *variant = request.variant = new_variant(launch);
    if (!variant) {
        return FAIL_MEMORY();
    }
    tile_status status = jit_run(module, make_code, &request);
    if (status) {
        jit_free_variant(variant);
        return status;
    }
    variant->next = instance->variants;
    instance->variants = variant;
    *code = code_of(variant);
    return TILE_OK;
}

tile_status jit_find_variant(tile_kernel *kernel, const binding *bound,
                             const tile_device_info *device, int most_cluster,
                             kernel_variant **variant)
{
    jit_instance *instance = (jit_instance *)kernel;
    array_facts arrays[MAX_PARAMS];
    launch_case launch = {bound, {.arrays = arrays}, device, most_cluster};
    facts_measure(bound, &launch.facts);
    *variant = find_known(instance, &launch);
    if (*variant) {
        return TILE_OK;
    }
    pthread_mutex_lock(&instance->compiling);
    *variant = find_known(instance, &launch);
    tile_status status = *variant ? TILE_OK : add_variant(instance, &launch, variant);
    pthread_mutex_unlock(&instance->compiling);
    return status;
}
