// The functions that test_linking.py calls. `add` is also the name of a PTX instruction, and of a
// kernel there.

struct half_bits {
    unsigned short bits;
};

__device__ float steps[4] = {1, 10, 100, 1000};

static __device__ __noinline__ float step(int which)
{
    return steps[which];
}

extern "C" __device__ float add(float x, int which)
{
    return fabsf(x) + step(which);
}

extern "C" __device__ half_bits negate(half_bits x)
{
    x.bits ^= 0x8000;
    return x;
}

extern "C" __device__ double choose(bool first, signed char a, long long b)
{
    return first ? a : b;
}

extern "C" __device__ void reverse(float *out, const float *in)
{
    for (int i = threadIdx.x; i < 150; i += blockDim.x) {
        out[i] = in[149 - i];
    }
}

// One thread hands the sum of the tile's ends to another.
extern "C" __device__ void write_sum(float *out, long long extent, long long stride,
                                     const float *tile, long long at)
{
    __shared__ float passed;
    if (threadIdx.x == 1) {
        passed = tile[0] + tile[149];
    }
    __syncthreads();
    if (threadIdx.x == 0 && at < extent) {
        out[at * stride] = passed;
    }
}

// A file's own kernels are left out.
extern "C" __global__ void unrelated(float *x)
{
    *x = add(*x, 0);
}
