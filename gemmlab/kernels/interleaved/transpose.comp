// Transpose 1xW. Work-item (x, y) copies WIDTH columns of row y of B to row x of B'.
//
//     B[k,n] -> B'[n/WIDTH, WIDTH*k + n%WIDTH]
//
// WIDTH elements are 16 bytes, so B' differs between float32 and half. It is a plain transpose
// of a matrix whose cells are those runs.

uniform int grid_x, grid_y;
layout(std430, binding = 0) readonly buffer BufferB { stored4 B[]; };
layout(std430, binding = 1) writeonly buffer BufferPanels { stored4 panels[]; };

void main() {
    int x = GLOBAL_ID.x, y = GLOBAL_ID.y, g = GLOBAL_ID.z;
    if (x >= grid_x || y >= grid_y) return;
    int from = ((g * grid_y + y) * grid_x + x) * WIDTH;
    int to = ((g * grid_x + x) * grid_y + y) * WIDTH;

    for (int s = 0; s < WIDTH; s += 4) STORE4(panels, to + s, LOAD4(B, from + s));
}
