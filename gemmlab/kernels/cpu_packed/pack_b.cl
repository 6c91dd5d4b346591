// B[k,n] -> panel n/COLUMNS, place COLUMNS*k + n%COLUMNS, with zeros past the edge.
// One work-item packs K_ROWS rows of B.

#define COLUMNS (VECTORS * WIDTH)

KERNEL void pack_b(int N, int K, __global const stored *restrict B, __global float *restrict panels) {
    const int k0 = get_global_id(0) * K_ROWS, k1 = min(k0 + K_ROWS, K), g = get_global_id(2);
    const int count = (N + COLUMNS - 1) / COLUMNS;
    B += g * K * N;
    for (int panel = 0; panel < count; panel++) {
        const int n = panel * COLUMNS;
        for (int k = k0; k < k1; k++) {
            __global float *row = panels + ((g * count + panel) * K + k) * COLUMNS;
            if (n + COLUMNS <= N) {
                UNROLL for (int v = 0; v < VECTORS; v++) {
                    ((__global floatw *)row)[v] = LOAD_WIDE(B, k * N + n + v * WIDTH);
                }
            } else {
                for (int c = 0; c < COLUMNS; c++) row[c] = LOAD_IF(B, k * N + n + c, n + c < N);
            }
        }
    }
}
