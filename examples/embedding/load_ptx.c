// Launches a kernel from a PTX file. This needs only libtilert and the driver.
//
//     tilec ../add.tile -o add.ptx
//     cc load_ptx.c $(pkg-config --cflags --libs tilert) && ./a.out add.ptx
#include <stdio.h>
#include <tile/runtime.h>

#define COUNT 3000

// `memory` has room for three arrays.
static tile_status add(tile_module *module, float *memory, float values[COUNT])
{
    float *a = memory;
    float *b = a + COUNT;
    float *c = b + COUNT;
    tile_arg args[] = {
        tile_vector(a, TILE_F32, COUNT),
        tile_vector(b, TILE_F32, COUNT),
        tile_vector(c, TILE_F32, COUNT),
    };
    // Any CUstream or cudaStream_t will do; NULL is the default stream.
    tile_launch_options options = {.size = sizeof options, .stream = NULL};
    tile_kernel *kernel;
    tile_status status = tile_module_find_kernel(module, "add", &kernel);
    status = status ? status : tile_copy_to_device(a, values, COUNT * sizeof *a);
    status = status ? status : tile_copy_to_device(b, values, COUNT * sizeof *b);
    status = status ? status : tile_launch(kernel, args, 3, &options);
    status = status ? status : tile_synchronize(0, options.stream);
    return status ? status : tile_copy_to_host(values, c, COUNT * sizeof *c);
}

int main(int count, char **words)
{
    static float values[COUNT];
    for (int i = 0; i < COUNT; i++) {
        values[i] = (float)i;
    }
    tile_module *module = NULL;
    void *memory = NULL;
    tile_status status = tile_module_load_file(count > 1 ? words[1] : "add.ptx", &module);
    status = status ? status : tile_buffer_alloc(0, 3 * sizeof values, &memory);
    status = status ? status : add(module, memory, values);
    if (status == TILE_OK) {
        printf("%g %g ... %g\n", values[0], values[1], values[COUNT - 1]);
    } else {
        fprintf(stderr, "%s: %s\n", tile_status_name(status), tile_last_error());
    }
    tile_buffer_free(memory);
    tile_module_free(module);
    return status != TILE_OK;
}
