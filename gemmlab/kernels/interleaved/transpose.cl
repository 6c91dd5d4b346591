// Transpose 1xW. Work-item (x, y) copies WIDTH columns of row y of B to row x of B'.
//
//     B[k,n] -> B'[n/WIDTH, WIDTH*k + n%WIDTH]
//
// WIDTH elements are 16 bytes, so B' differs between float32 and half. It is a plain transpose
// of a matrix whose cells are those runs.

KERNEL void transpose(int grid_x, int grid_y,
                      __global const stored *restrict B, __global stored *restrict panels) {
    const int x = get_global_id(0), y = get_global_id(1), g = get_global_id(2);
    if (x >= grid_x || y >= grid_y) return;
    const int from = ((g * grid_y + y) * grid_x + x) * WIDTH;
    const int to = ((g * grid_x + x) * grid_y + y) * WIDTH;

    UNROLL for (int s = 0; s < WIDTH; s += 4) STORE4(panels, to + s, LOAD4(B, from + s));
}
