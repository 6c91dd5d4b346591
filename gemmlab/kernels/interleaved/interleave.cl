// Interleave 4x4. Work-item (x, y) moves rows 4y.. and WIDTH columns of A into one run of A'.
//
//     A[m,k] -> A'[m/4, 4*k + m%4]        a0 a1 ..
//                                         b0 b1 ..   ->   a0 b0 c0 d0  a1 b1 c1 d1 ..
//                                         c0 c1 ..
//                                         d0 d1 ..
//
// A is padded to whole blocks, and a row of A' takes just the memory of its four rows of A.

KERNEL void interleave(int grid_x, int grid_y, int k_pitch,
                       __global const stored *restrict A, __global stored *restrict panels) {
    const int x = get_global_id(0), y = get_global_id(1), g = get_global_id(2);
    if (x >= grid_x || y >= grid_y) return;
    const int start = (g * grid_y + y) * 4 * k_pitch;

    UNROLL for (int quad = 0; quad < WIDTH / 4; quad++) {
        const int k = WIDTH * x + 4 * quad, from = start + k, to = start + 4 * k;
        const float4 a = LOAD4(A, from), b = LOAD4(A, from + k_pitch);
        const float4 c = LOAD4(A, from + 2 * k_pitch), d = LOAD4(A, from + 3 * k_pitch);
        STORE4(panels, to, ((float4)(a.x, b.x, c.x, d.x)));
        STORE4(panels, to + 4, ((float4)(a.y, b.y, c.y, d.y)));
        STORE4(panels, to + 8, ((float4)(a.z, b.z, c.z, d.z)));
        STORE4(panels, to + 12, ((float4)(a.w, b.w, c.w, d.w)));
    }
}
