// The second stage of a split K: add up each cell's parts, and finish it.
// Axis 0 runs over the cells of C. The items of axis 1 share out a cell's parts.

uniform int cells, parts;
layout(std430, binding = 0) readonly buffer BufferPartial { float partial[]; };
layout(std430, binding = 1) buffer BufferC { stored C[]; };

shared float sums[LOCAL_Y][LOCAL_X];

void main() {
    int cell = GLOBAL_ID.x, x = LOCAL_ID.x, y = LOCAL_ID.y;
    float sum = 0.0;
    if (cell < cells) {
        for (int part = y; part < parts; part += LOCAL_Y) sum += partial[part * cells + cell];
    }
#if LOCAL_Y > 1
    sums[y][x] = sum;
    barrier();
    if (y == 0) for (int other = 1; other < LOCAL_Y; other++) sum += sums[other][x];
#endif
    if (y == 0 && cell < cells) {
        float finished = FINISH(sum, cell / N / M, cell / N % M, cell % N);
        STORE(C, cell, finished);
    }
}
