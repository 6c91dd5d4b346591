// Tree reduction: X[row, i] -> Y[row, group]. A group joins 2 * LOCAL_X neighbouring values.
//
// Each item loads two. Then the upper half of the survivors is folded onto the lower half:
//
//     alive = 5    a      b      c      d      e
//     alive = 3    a+d    b+e    c
//     alive = 2    a+d+c  b+e
//
// Rounding the half up keeps the odd one out, so any local size works. Groups cannot wait for
// each other: the host launches this again on Y, until one value a row is left.

KERNEL void tree(int rows, int row_length, int outputs, float divisor,
                 __global const stored *restrict X, __global float *restrict Y) {
    __local float totals[LOCAL_X];
    const int x = get_local_id(0), group = get_group_id(0), row = get_global_id(1);
    const int i = group * 2 * LOCAL_X + x;

    real total = (real)IDENTITY;
    if (i < row_length) total = LOAD(X, row * row_length + i);
    if (i + LOCAL_X < row_length) total = JOIN(total, LOAD(X, row * row_length + i + LOCAL_X));

    totals[x] = (float)total;
    for (int alive = LOCAL_X; alive > 1; alive = (alive + 1) / 2) {
        const int partner = x + (alive + 1) / 2;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (partner < alive) totals[x] = (float)JOIN((real)totals[x], (real)totals[partner]);
    }

    if (x == 0) Y[row * outputs + group] = FINISH(totals[0]);
}
