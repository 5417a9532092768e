// Calls a kernel as a typed C function. Its PTX is in the header, so the program reads no file.
//
//     tilec ../relu_square.tile --emit header --arch sm_80 -o relu_square.h
//     cc ahead_of_time.c $(pkg-config --cflags --libs tilert)
#include "relu_square.h"

#include <stdio.h>

int main(void)
{
    float values[] = {-2, -1, 0, 1, 2, 3};
    void *x = NULL;
    tile_status status = tile_buffer_alloc(0, sizeof values, &x);
    status = status ? status : tile_copy_to_device(x, values, sizeof values);
    status = status ? status : relu_square_launch_rectify(x, x, 6, NULL);
    status = status ? status : relu_square_launch_square(x, x, 6, NULL);
    status = status ? status : tile_copy_to_host(values, x, sizeof values);
    if (status != TILE_OK) {
        fprintf(stderr, "%s\n", tile_last_error());
        return 1;
    }
    for (int i = 0; i < 6; i++) {
        printf("%g%s", values[i], i < 5 ? " " : "\n");
    }
    return tile_buffer_free(x) != TILE_OK;
}
