// GEMM for a CPU, where a workgroup is a thread's task and a work-item should be large.
// A and B arrive as panels (pack_a.cl, pack_b.cl), so every read below is sequential.
//
//     for each DEPTH of K                 the item's panels of A stay in the L2 cache
//       for each of its panels of B       this one stays in the L1 cache
//         for each of its panels of A
//           ROWS x VECTORS sums           these stay in the vector registers
//
// Between depths the sums rest in local memory, which on a CPU is just more cache.

#define COLUMNS (VECTORS * WIDTH)
#define BLOCK (ROWS * VECTORS)

INLINE void multiply(floatw sums[BLOCK], __global const float *restrict a,
                     __global const floatw *restrict b, int depth) {
#pragma unroll 4
    for (int k = 0; k < depth; k++, a += ROWS, b += VECTORS) {
        UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int v = 0; v < VECTORS; v++) {
            sums[r * VECTORS + v] = MAD4(a[r], b[v], sums[r * VECTORS + v]);
        }
    }
}

KERNEL void cpu_packed(int M, int N, int K, int a_step, int b_step,
                       __global const float *restrict A, __global const float *restrict B,
                       __global stored *restrict C, EPILOGUE_PARAMETERS) {
    __local floatw all_resting[LOCAL_Y][LOCAL_X][COLUMN_PANELS * ROW_PANELS * BLOCK];
    __local floatw *resting = all_resting[get_local_id(1)][get_local_id(0)];
    const int g = get_global_id(2);
    const int m0 = get_global_id(1) * ROW_PANELS * ROWS, m1 = min(m0 + ROW_PANELS * ROWS, M);
    const int n0 = get_global_id(0) * COLUMN_PANELS * COLUMNS, n1 = min(n0 + COLUMN_PANELS * COLUMNS, N);
    A += g * a_step;
    B += g * b_step;

    for (int k0 = 0; k0 == 0 || k0 < K; k0 += DEPTH) {
        __local floatw *block = resting;
        for (int n = n0; n < n1; n += COLUMNS) for (int m = m0; m < m1; m += ROWS, block += BLOCK) {
            floatw sums[BLOCK];
            UNROLL for (int i = 0; i < BLOCK; i++) sums[i] = k0 ? block[i] : (floatw)0.0f;
            multiply(sums, A + m * K + k0 * ROWS, (__global const floatw *)(B + n * K + k0 * COLUMNS),
                     min(DEPTH, K - k0));
            UNROLL for (int i = 0; i < BLOCK; i++) block[i] = sums[i];
        }
    }

    const int high = (m1 - m0 + ROWS - 1) / ROWS;
    for (int m = m0; m < m1; m++) for (int n = n0; n < n1; n += COLUMNS) {
        __local const floatw *sums = resting + ((n - n0) / COLUMNS * high * ROWS + m - m0) * VECTORS;
        const int cell = (g * M + m) * N + n;
        if (!HAS_C && !HAS_BIAS && n + COLUMNS <= N) {
            UNROLL for (int v = 0; v < VECTORS; v++) STORE_WIDE(C, cell + v * WIDTH, alpha * sums[v]);
        } else {
            for (int c = 0; c < min(COLUMNS, N - n); c++) {
                STORE(C, cell + c, FINISH(((__local const float *)sums)[c], g, m, n + c));
            }
        }
    }
}
