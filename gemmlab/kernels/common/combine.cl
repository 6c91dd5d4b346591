// The second stage of a split K: add up each cell's parts, and finish it.
// Axis 0 runs over the cells of C. The items of axis 1 share out a cell's parts.

KERNEL void combine(int M, int N, int cells, int parts, __global const float *restrict partial,
                    __global stored *restrict C, EPILOGUE_PARAMETERS) {
    const int cell = get_global_id(0), x = get_local_id(0), y = get_local_id(1);
    float sum = 0.0f;
    if (cell < cells) {
#pragma unroll 8
        for (int part = y; part < parts; part += LOCAL_Y) sum += partial[part * cells + cell];
    }
#if LOCAL_Y > 1
    __local float sums[LOCAL_Y][LOCAL_X];
    sums[y][x] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (y == 0) for (int other = 1; other < LOCAL_Y; other++) sum += sums[other][x];
#endif
    if (y == 0 && cell < cells) STORE(C, cell, FINISH(sum, cell / N / M, cell / N % M, cell % N));
}
