#include "compiler/cli/peak.h"

// Of one multiprocessor in one clock, in each architecture's full-rate part, with dense operands.
static const struct {
    int capability;
    int f32, f64;         // without tensor cores
    int f16_dot, f64_dot; // tf32 is half as quick as f16, and 8-bit integers twice
    bool has_f8;          // as quick as those integers; else they go by way of f16
} rates[] = {
    {80, 128, 64, 2048, 128, false}, {86, 256, 4, 1024, 4, false},     {89, 256, 4, 1024, 4, true},
    {90, 256, 128, 4096, 256, true}, {100, 256, 128, 8192, 128, true}, {120, 256, 4, 1024, 4, true},
};

double peak_bytes(const tile_device_info *gpu)
{
    // Data moves on both edges of the clock.
    return 2e3 * gpu->memory_kilohertz * gpu->memory_bus_bits / 8;
}

static int rate_in(size_t row, tile_dtype type, bool is_dot)
{
    int f16 = rates[row].f16_dot;
    if (type == TILE_F64) {
        return is_dot ? rates[row].f64_dot : rates[row].f64;
    }
    if (!is_dot || type == TILE_F32) {
        return rates[row].f32;
    }
    if (!dtype_is_float(type)) {
        return dtype_bytes(type) == 1 ? 2 * f16 : 0;
    }
    if (dtype_bytes(type) == 1) {
        return rates[row].has_f8 ? 2 * f16 : f16;
    }
    return type == TILE_TF32 ? f16 / 2 : f16;
}

double peak_operations(const tile_device_info *gpu, tile_dtype type, bool is_dot)
{
    for (size_t row = 0; row < sizeof rates / sizeof *rates; row++) {
        if (rates[row].capability == gpu->capability) {
            return 1e3 * gpu->kilohertz * gpu->multiprocessors * rate_in(row, type, is_dot);
        }
    }
    return 0;
}
