// A libFuzzer target. Whatever the reader accepts must also be safe to bind arguments with.
#include "runtime/describe.h"
#include "runtime/facts.h"
#include "runtime/manifest.h"

static void bind_kernel(pool *memory, const manifest_kernel *kernel, int64_t extent)
{
    static tile_arg args[MAX_PARAMS];
    const kernel_signature *signature = &kernel->signature;
    int64_t shape[TILE_MAX_RANK] = {extent, extent, extent, extent, 1, 1, 1, 1};
    for (int i = 0; i < signature->param_count; i++) {
        const signature_param *param = &signature->params[i];
        args[i] = param->kind == PARAM_SCALAR
                      ? tile_int(extent)
                      : tile_array(args, param->type, param->rank, shape, NULL);
    }
    tile_signature described;
    binding bound;
    describe_signature(memory, signature, &described);
    if (bind_arrange(&bound, &described, args, signature->param_count) ||
        bind_values(&bound, signature) || bind_launch(&bound, 0, NULL)) {
        return;
    }
    for (int i = 0; i < kernel->entry_count; i++) {
        facts_hold(&bound, &kernel->entries[i].entry.facts);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    pool memory = {0};
    manifest file;
    const char *text = pool_string(&memory, (const char *)data, size);
    if (manifest_read(&memory, text, size, &file) == TILE_OK) {
        for (int i = 0; i < file.kernel_count; i++) {
            bind_kernel(&memory, &file.kernels[i], (int64_t)(size % 9));
        }
    }
    pool_free(&memory);
    return 0;
}
