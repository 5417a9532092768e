// The copy that staged_matmul.tile calls. All the block's threads enter together, and the compiler
// puts barriers around the call. An f16 is only moved here, so its bits will do.

constexpr int SIDE = 64;

// The result comes first, as dense rows in shared memory. The array follows as its pointer, extents
// and strides, and then come the kernel's block and loop indices.
extern "C" __device__ void stage_tile(unsigned short *tile, const unsigned short *a, long long rows,
                                      long long columns, long long row_stride,
                                      long long column_stride, long long i, long long k)
{
    for (int element = threadIdx.x; element < SIDE * SIDE; element += blockDim.x) {
        long long row = i * SIDE + element / SIDE;
        long long column = k * SIDE + element % SIDE;
        bool inside = row < rows && column < columns;
        tile[element] = inside ? a[row * row_stride + column * column_stride] : 0;
    }
}
