// The second stage of a split K, where N is a multiple of 4: add up the parts, and finish them.
// Axis 0 runs over C, four cells at a time. The items of axis 1 share out their parts.

#define IN_FLIGHT 4

KERNEL void combine_quads(int M, int N, int quads, int parts, __global const float4 *restrict partial,
                          __global half *restrict C, EPILOGUE_PARAMETERS) {
    const int quad = get_global_id(0), x = get_local_id(0), y = get_local_id(1);
    float4 sums = 0.0f;
    for (int first = y; first < parts && quad < quads; first += IN_FLIGHT * LOCAL_Y) {
        float4 loaded[IN_FLIGHT];
        UNROLL for (int j = 0; j < IN_FLIGHT; j++) {
            const int part = first + j * LOCAL_Y;
            loaded[j] = part < parts ? partial[part * quads + quad] : (float4)(0.0f);
        }
        UNROLL for (int j = 0; j < IN_FLIGHT; j++) sums += loaded[j];
    }
#if LOCAL_Y > 1
    __local float4 shares[LOCAL_Y][LOCAL_X];
    shares[y][x] = sums;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (y == 0) UNROLL for (int other = 1; other < LOCAL_Y; other++) sums += shares[other][x];
#endif
    const int cell = 4 * quad, g = cell / N / M, m = cell / N % M, n = cell % N;
    if (y == 0 && quad < quads) STORE4(C, cell, FINISH4(sums, g, m, n));
}
