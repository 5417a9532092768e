// Trains a fully connected network, with every step a kernel of mlp.tile, and prints its loss.
// It runs on a GPU if there is one, and otherwise on the interpreter.
//
//     mlp examples/applications/mlp.tile [STEPS]
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <tile/compiler.h>

#define LAYERS 3
#define BATCH 64
#define RATE 0.3

static const int widths[LAYERS + 1] = {2, 32, 32, 2};

typedef struct {
    tile_module *module;
    bool on_gpu;
    tile_arg weights[LAYERS], biases[LAYERS];
    tile_arg values[LAYERS + 1];    // the input, and each layer's output
    tile_arg gradients[LAYERS + 1]; // of those
    tile_arg labels, loss;
    void *buffers[(4 * LAYERS) + 4];
    int buffer_count;
} network;

static void check(tile_status status)
{
    if (status != TILE_OK) {
        fprintf(stderr, "%s\n", tile_last_error());
        exit(1);
    }
}

static void *allocate(network *net, size_t elements)
{
    void *buffer = NULL;
    if (net->on_gpu) {
        check(tile_buffer_alloc(TILE_CURRENT_DEVICE, elements * sizeof(float), &buffer));
    } else if (!(buffer = calloc(elements, sizeof(float)))) {
        perror("mlp");
        exit(1);
    }
    net->buffers[net->buffer_count++] = buffer;
    return buffer;
}

static tile_arg matrix(network *net, int rows, int columns)
{
    return tile_matrix(allocate(net, rows * columns), TILE_F32, rows, columns);
}

static void run(const network *net, const char *name, int count, const tile_arg *args)
{
    tile_kernel *kernel = NULL;
    check(tile_module_find_kernel(net->module, name, &kernel));
    check(net->on_gpu ? tile_launch(kernel, args, count, NULL)
                      : tile_interpret(kernel, args, count, NULL));
}

static void create(network *net, const char *path)
{
    int devices = 0;
    net->on_gpu = tile_device_count(&devices) == TILE_OK && devices > 0;
    check(tile_compile_file(path, NULL, &net->module));
    for (int i = 0; i <= LAYERS; i++) {
        net->values[i] = matrix(net, BATCH, widths[i]);
        net->gradients[i] = matrix(net, BATCH, widths[i]);
    }
    for (int i = 0; i < LAYERS; i++) {
        net->weights[i] = matrix(net, widths[i], widths[i + 1]);
        net->biases[i] = tile_vector(allocate(net, widths[i + 1]), TILE_F32, widths[i + 1]);
        run(net, "initialize", 3, (tile_arg[]){tile_int(i), net->weights[i], net->biases[i]});
    }
    net->labels = tile_vector(allocate(net, BATCH), TILE_I32, BATCH);
    net->loss = tile_array(allocate(net, 1), TILE_F32, 0, NULL, NULL);
}

static void destroy(network *net)
{
    for (int i = 0; i < net->buffer_count; i++) {
        if (net->on_gpu) {
            check(tile_buffer_free(net->buffers[i]));
        } else {
            free(net->buffers[i]);
        }
    }
    tile_module_free(net->module);
}

static void train_step(const network *net, int seed)
{
    const tile_arg *x = net->values, *dx = net->gradients, *w = net->weights, *b = net->biases;
    run(net, "make_batch", 3, (tile_arg[]){tile_int(seed), x[0], net->labels});
    for (int i = 0; i < LAYERS; i++) {
        run(net, "forward", 5, (tile_arg[]){x[i], w[i], b[i], tile_bool(i < LAYERS - 1), x[i + 1]});
    }
    run(net, "loss", 4, (tile_arg[]){x[LAYERS], net->labels, dx[LAYERS], net->loss});
    for (int i = LAYERS - 1; i >= 0; i--) {
        if (i > 0) {
            run(net, "backward", 4, (tile_arg[]){dx[i + 1], w[i], x[i], dx[i]});
        }
        run(net, "update", 5, (tile_arg[]){x[i], dx[i + 1], tile_float(RATE), w[i], b[i]});
    }
}

static float read_loss(const network *net)
{
    if (!net->on_gpu) {
        return *(const float *)net->loss.value.data;
    }
    float loss = 0;
    check(tile_copy_to_host(&loss, net->loss.value.data, sizeof loss));
    return loss;
}

int main(int argc, char **argv)
{
    long steps = argc > 2 ? strtol(argv[2], NULL, 10) : 200;
    if (argc < 2 || argc > 3 || steps < 1) {
        fprintf(stderr, "usage: mlp FILE.tile [STEPS]\n");
        return 2;
    }
    network net = {0};
    create(&net, argv[1]);
    for (int step = 0; step < steps; step++) {
        train_step(&net, LAYERS + step);
        if (step % 20 == 0 || step == steps - 1) {
            printf("step %4d  loss %.4f\n", step, read_loss(&net));
        }
    }
    destroy(&net);
    return 0;
}
