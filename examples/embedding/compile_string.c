// Compiles a kernel from a string and runs it: on the GPU, or on the interpreter if there is none.
//
//     cc compile_string.c $(pkg-config --cflags --libs tilec)
#include <stdio.h>
#include <stdlib.h>
#include <tile/compiler.h>

static const char source[] = "kernel scale<T>(x: mut T[N], factor: T) grid(cdiv(N, 256)) {\n"
                             "    store(x, [bid(0)], load(x, [bid(0)], [256]) * factor);\n"
                             "}\n";

static void check(tile_status status)
{
    if (status != TILE_OK) {
        fprintf(stderr, "%s\n", tile_last_error());
        exit(1);
    }
}

int main(void)
{
    float x[] = {1, 2, 3, 4, 5};
    tile_arg args[] = {tile_vector(x, TILE_F32, 5), tile_float(2.5)};
    tile_module *module;
    tile_kernel *scale;
    check(tile_compile(source, NULL, &module));
    check(tile_module_find_kernel(module, "scale", &scale));

    int devices;
    if (tile_device_count(&devices) == TILE_OK) {
        check(tile_buffer_alloc(0, sizeof x, &args[0].value.data));
        check(tile_copy_to_device(args[0].value.data, x, sizeof x));
        check(tile_launch(scale, args, 2, NULL));
        check(tile_copy_to_host(x, args[0].value.data, sizeof x));
        check(tile_buffer_free(args[0].value.data));
    } else {
        check(tile_interpret(scale, args, 2, NULL));
    }
    printf("%g %g %g %g %g\n", x[0], x[1], x[2], x[3], x[4]);
    tile_module_free(module);
    return 0;
}
