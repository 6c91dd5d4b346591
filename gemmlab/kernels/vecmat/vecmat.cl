// A few rows times a large matrix. Each value of B is used only ROWS times, so tiles gain nothing:
// the aim is to keep the memory busy.
//
// Item (x, y) makes ROWS x 4 sums. Neighbours in x read neighbouring columns of B, and the items
// along y take turns at K, 4 at a time. A tree in local memory then adds their sums up.

KERNEL void vecmat(int M, int N, int K, int a_step, int b_step, int batch, int k_part,
                   __global const stored *restrict A, __global const stored *restrict B,
                   __global result *restrict C, EPILOGUE_PARAMETERS) {
    const int x = get_local_id(0), y = get_local_id(1), z = get_group_id(2);
    const int m0 = get_group_id(1) * ROWS, n = 4 * get_global_id(0);
    const int k0 = z / batch * k_part, k1 = n < N ? k0 + min(k_part, K - k0) : 0;
    A += z % batch * a_step;
    B += z % batch * b_step;

    float4 sums[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) sums[r] = 0.0f;
    int k = k0 + 4 * y;
#pragma unroll 2
    for (; k + 4 <= k1; k += 4 * LOCAL_Y) {
        float4 b[4];
        UNROLL for (int j = 0; j < 4; j++) b[j] = LOAD_QUAD(B, (k + j) * N + n, N_ALIGNED ? 4 : N - n, N_ALIGNED);
        UNROLL for (int r = 0; r < ROWS; r++) {
            const float4 a = LOAD_QUAD(A, min(m0 + r, M - 1) * K + k, 4, K_ALIGNED);
            sums[r] = MAD4(a.w, b[3], MAD4(a.z, b[2], MAD4(a.y, b[1], MAD4(a.x, b[0], sums[r]))));
        }
    }
    for (; k < k1; k++) {  // only the item whose turn meets a ragged end gets here
        const float4 b = LOAD_QUAD(B, k * N + n, N - n, N_ALIGNED);
        UNROLL for (int r = 0; r < ROWS; r++) sums[r] = MAD4(LOAD(A, min(m0 + r, M - 1) * K + k), b, sums[r]);
    }

#if LOCAL_Y > 1
    __local float4 handed[ROWS][LOCAL_Y][LOCAL_X];
    for (int alive = LOCAL_Y; alive > 1; alive = (alive + 1) / 2) {
        const int staying = (alive + 1) / 2;
        if (y >= staying && y < alive) UNROLL for (int r = 0; r < ROWS; r++) handed[r][y][x] = sums[r];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (y + staying < alive) UNROLL for (int r = 0; r < ROWS; r++) sums[r] += handed[r][y + staying][x];
    }
#endif
    if (y == 0) UNROLL for (int r = 0; r < ROWS; r++) WRITE_RESULT4(sums[r], z, m0 + r, n);
}
