// Grid-stride reduction: X[row, i] -> Y[row, group].
//
// All the items along a row take turns, QUADS x 4 values at a time:
//
//     item   0    1    2    3    0    1    2    3    0 ...
//     X    |....|....|....|....|....|....|....|....|....
//
// so that neighbours read neighbouring memory, and nearly all the adding happens in registers.
// One tree per group then joins what is left. Axis 1 puts several short rows into one group.

uniform int rows, row_length, outputs;
layout(std430, binding = 0) readonly buffer BufferX { stored X[]; };
layout(std430, binding = 0) readonly buffer BufferX4 { stored4 X4[]; };
layout(std430, binding = 1) writeonly buffer BufferY { float Y[]; };

shared float totals[LOCAL_Y][LOCAL_X];

// Where the item's `turn`th quad lies.
uint quad(uint turn) {
    return (turn / QUADS * uint(outputs * LOCAL_X) + uint(GLOBAL_ID.x)) * QUADS + turn % QUADS;
}

real4 load(uint turn) {
    int i = GLOBAL_ID.y * row_length + 4 * int(quad(turn));
    return LOAD_QUAD(X, X4, i, 4, ROWS_ALIGNED);
}

void main() {
    int x = LOCAL_ID.x, y = LOCAL_ID.y, row = GLOBAL_ID.y;
    uint whole_quads = uint(row < rows ? row_length / 4 : 0);

    real4 sums[LOADS];
    for (int j = 0; j < LOADS; j++) sums[j] = real4(IDENTITY);
    uint turn = 0u;
    for (; quad(turn + LOADS - 1u) < whole_quads; turn += LOADS) {
        real4 loaded[LOADS];
        for (int j = 0; j < LOADS; j++) loaded[j] = load(turn + j);
        for (int j = 0; j < LOADS; j++) sums[j] = JOIN4(sums[j], loaded[j]);
    }
    for (; quad(turn) < whole_quads; turn++) sums[0] = JOIN4(sums[0], load(turn));
    for (int j = 1; j < LOADS; j++) sums[0] = JOIN4(sums[0], sums[j]);
    real total = JOIN(JOIN(sums[0].x, sums[0].y), JOIN(sums[0].z, sums[0].w));
    if (row < rows && quad(turn) == whole_quads) {  // the row's last, ragged quad is this item's
        for (int i = row_length / 4 * 4; i < row_length; i++) {
            total = JOIN(total, LOAD(X, row * row_length + i));
        }
    }

    totals[y][x] = float(total);
    for (int alive = LOCAL_X; alive > 1; alive = (alive + 1) / 2) {
        int partner = x + (alive + 1) / 2;
        barrier();
        if (partner < alive) totals[y][x] = float(JOIN(real(totals[y][x]), real(totals[y][partner])));
    }
    if (x == 0 && row < rows) Y[row * outputs + GROUP_ID.x] = FINISH(totals[y][0]);
}
