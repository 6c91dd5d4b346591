// Scaled add. Work-item (x, y) adds beta * c to WIDTH columns of row y of C, in place.
// c is padded just as C is.

KERNEL void scaled_add(
        int grid_x, int grid_y, float beta, __global const stored *restrict C_in,
        int c_pitch, int c_step, __global stored *restrict C) {
    const int x = get_global_id(0), y = get_global_id(1), g = get_global_id(2);
    if (x >= grid_x || y >= grid_y) return;

    UNROLL for (int quad = 0; quad < WIDTH / 4; quad++) {
        const int n = WIDTH * x + 4 * quad, cell = g * c_step + y * c_pitch + n;
        STORE4(C, cell, LOAD4(C, cell) + beta * LOAD4(C_in, cell));
    }
}
