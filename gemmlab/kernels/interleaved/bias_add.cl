// Bias add. Work-item (x, y) adds bias[n] to WIDTH columns of row y of C, in place.
// The bias and the rows of C are padded to a multiple of WIDTH.

KERNEL void bias_add(
        int grid_x, int grid_y, __global const stored *restrict bias,
        int c_pitch, int c_step, __global stored *restrict C) {
    const int x = get_global_id(0), y = get_global_id(1), g = get_global_id(2);
    if (x >= grid_x || y >= grid_y) return;

    UNROLL for (int quad = 0; quad < WIDTH / 4; quad++) {
        const int n = WIDTH * x + 4 * quad, cell = g * c_step + y * c_pitch + n;
        STORE4(C, cell, LOAD4(C, cell) + LOAD4(bias, n));
    }
}
