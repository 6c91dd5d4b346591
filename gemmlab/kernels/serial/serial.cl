// Serial reduction: X[row, i] -> Y[row]. Each work-item walks one row from end to end.
//
// One long row keeps one item busy and the rest of the device idle. The running total also
// grows far beyond its terms, so this order rounds worst: in half, 2048 + 1 is 2048.

KERNEL void serial(int rows, int row_length, int outputs, float divisor,
                   __global const stored *restrict X, __global float *restrict Y) {
    const int row = get_global_id(0);
    if (row >= rows) return;

    real total = (real)IDENTITY;
    for (int i = 0; i < row_length; i++) total = JOIN(total, LOAD(X, row * row_length + i));

    Y[row] = FINISH(total);
}
