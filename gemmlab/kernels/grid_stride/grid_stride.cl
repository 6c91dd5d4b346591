// Grid-stride reduction: X[row, i] -> Y[row, group].
//
// All the items along a row take turns, QUADS x 4 values at a time:
//
//     item   0    1    2    3    0    1    2    3    0 ...
//     X    |....|....|....|....|....|....|....|....|....
//
// so that neighbours read neighbouring memory, and nearly all the adding happens in registers.
// One tree per group then joins what is left. Axis 1 puts several short rows into one group.

// Where the item's `turn`th quad lies.
#define QUAD(turn) (((turn) / QUADS * takers + taker) * QUADS + (turn) % QUADS)

KERNEL void grid_stride(int rows, int row_length, int outputs, float divisor,
                        __global const stored *restrict X, __global float *restrict Y) {
    __local float totals[LOCAL_Y][LOCAL_X];
    const int x = get_local_id(0), y = get_local_id(1), row = get_global_id(1);
    const uint taker = get_global_id(0), takers = outputs * LOCAL_X;
    const uint whole_quads = row < rows ? row_length / 4 : 0;
    X += min(row, rows - 1) * row_length;

    real4 sums[LOADS];
    UNROLL for (int j = 0; j < LOADS; j++) sums[j] = (real4)((real)IDENTITY);
    uint turn = 0;
    for (; QUAD(turn + LOADS - 1) < whole_quads; turn += LOADS) {
        real4 loaded[LOADS];
        UNROLL for (int j = 0; j < LOADS; j++) loaded[j] = LOAD_QUAD(X, 4 * QUAD(turn + j), 4, ROWS_ALIGNED);
        UNROLL for (int j = 0; j < LOADS; j++) sums[j] = JOIN4(sums[j], loaded[j]);
    }
    for (; QUAD(turn) < whole_quads; turn++) {
        const real4 loaded = LOAD_QUAD(X, 4 * QUAD(turn), 4, ROWS_ALIGNED);
        sums[0] = JOIN4(sums[0], loaded);
    }
    UNROLL for (int j = 1; j < LOADS; j++) sums[0] = JOIN4(sums[0], sums[j]);
    const real low = JOIN(sums[0].x, sums[0].y), high = JOIN(sums[0].z, sums[0].w);
    real total = JOIN(low, high);
    if (row < rows && QUAD(turn) == whole_quads) {  // the row's last, ragged quad is this item's
        for (int i = 4 * whole_quads; i < row_length; i++) total = JOIN(total, LOAD(X, i));
    }

#if LOCAL_X > 1
    totals[y][x] = total;
    for (int alive = LOCAL_X; alive > 1; alive = (alive + 1) / 2) {
        const int partner = x + (alive + 1) / 2;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (partner < alive) totals[y][x] = JOIN((real)totals[y][x], (real)totals[y][partner]);
    }
    total = totals[y][x];
#endif
    if (x == 0 && row < rows) Y[row * outputs + get_group_id(0)] = FINISH(total);
}
