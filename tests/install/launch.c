// A user's program. With COMPILE it compiles the .tile file that it is given; else it loads PTX.
#include <stdio.h>
#include <tile/runtime.h>
#ifdef COMPILE
#include <tile/compiler.h>
#define LOAD(path, module) tile_compile_file(path, NULL, module)
#else
#define LOAD(path, module) tile_module_load_file(path, module)
#endif

int main(int argc, char **argv)
{
    float values[3] = {1, 2, 3};
    tile_module *module = NULL;
    tile_kernel *add = NULL;
    void *buffer = NULL;
    int failed = argc != 2 || LOAD(argv[1], &module) ||
                 tile_module_find_kernel(module, "add", &add) ||
                 tile_buffer_alloc(0, sizeof values, &buffer) ||
                 tile_copy_to_device(buffer, values, sizeof values);
    tile_arg array = tile_vector(buffer, TILE_F32, 3);
    tile_arg args[] = {array, array, array};
    if (failed || tile_launch(add, args, 3, NULL) ||
        tile_copy_to_host(values, buffer, sizeof values)) {
        fprintf(stderr, "%s\n", tile_last_error());
        return 1;
    }
    printf("%g %g %g\n", values[0], values[1], values[2]);
    tile_buffer_free(buffer);
    tile_module_free(module);
    return 0;
}
