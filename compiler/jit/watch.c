// Shows the caller of tile_interpret each value that one block names.
#include "compiler/ir/scalar.h"
#include "compiler/jit/probe.h"

#include <string.h>

typedef struct {
    jit_probe base;
    const tile_interpret_options *options;
    const compilation *context;
    char *elements; // with room for the largest tile
} watcher;

static ir_kernel *make(jit_probe *self, const jit_job *job, const tile_kernel *instance)
{
    watcher *watching = (watcher *)self;
    arena *memory = &job->context->memory;
    check_options options = jit_check_options(memory, instance);
    options.watches = true;
    ir_kernel *kernel = jit_check_with(job, instance, &options);
    if (!kernel) {
        return NULL;
    }
    int64_t most = 1;
    IR_WALK (inst, kernel->body) {
        int64_t count = inst->op == IR_WATCH ? ir_element_count(&inst->operands[0]->type) : 0;
        most = count > most ? count : most;
    }
    watching->context = job->context;
    watching->elements = arena_alloc(memory, most, sizeof(scalar_bits));
    return kernel;
}

static void see(jit_probe *self, const ir_inst *inst, const int64_t *block, const scalar_bits *tile)
{
    const watcher *watching = (watcher *)self;
    if (memcmp(block, watching->options->block, sizeof watching->options->block) != 0) {
        return;
    }
    const ir_type *type = &inst->operands[0]->type;
    bool is_widened = type->element == TILE_BF16 || dtype_table[type->element].storage_only;
    tile_dtype given = is_widened ? TILE_F32 : type->element;
    size_t size = dtype_bytes(given);
    int64_t shape[TILE_MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++) {
        shape[axis] = type->shape[axis];
    }
    for (int64_t i = 0, count = ir_element_count(type); i < count; i++) {
        scalar_bits bits = is_widened ? scalar_cast(type->element, given, tile[i]) : tile[i];
        memcpy(watching->elements + (i * size), &bits, size);
    }
    source_place place = source_locate_line(watching->context, inst->span);
    tile_named_value named = {inst->text, place.file, place.line, type->element,
                              tile_array(watching->elements, given, type->rank, shape, NULL)};
    watching->options->on_value(&named, watching->options->user);
}

tile_status jit_watch(tile_kernel *kernel, const tile_arg *args, int count,
                      const tile_interpret_options *options)
{
    watcher watching = {{make, see}, .options = options};
    return jit_interpret(kernel, args, count, options, &watching.base);
}
