// A[m,k] -> panel m/ROWS, place ROWS*k + m%ROWS. One work-item packs one panel.
// Rows past the edge repeat the last one: their sums are never written.

KERNEL void pack_a(int M, int K, __global const stored *restrict A, __global float *restrict panels) {
    const int panel = get_global_id(0), g = get_global_id(2);
    A += g * M * K;
    panels += (g * get_global_size(0) + panel) * ROWS * K;
    for (long k = 0; k < K; k++) {
        UNROLL for (int r = 0; r < ROWS; r++) {
            panels[k * ROWS + r] = LOAD(A, min(panel * ROWS + r, M - 1) * K + k);
        }
    }
}
