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

uniform int row_length, outputs;
layout(std430, binding = 0) readonly buffer BufferX { stored X[]; };
layout(std430, binding = 1) writeonly buffer BufferY { float Y[]; };

shared float totals[LOCAL_X];

void main() {
    int x = LOCAL_ID.x, group = GROUP_ID.x, row = GLOBAL_ID.y;
    int i = group * 2 * LOCAL_X + x;

    real total = real(IDENTITY);
    if (i < row_length) total = LOAD(X, row * row_length + i);
    if (i + LOCAL_X < row_length) total = JOIN(total, LOAD(X, row * row_length + i + LOCAL_X));

    totals[x] = float(total);
    for (int alive = LOCAL_X; alive > 1; alive = (alive + 1) / 2) {
        int partner = x + (alive + 1) / 2;
        barrier();
        if (partner < alive) totals[x] = float(JOIN(real(totals[x]), real(totals[partner])));
    }

    if (x == 0) Y[row * outputs + group] = FINISH(totals[0]);
}
