// Scaled add. Work-item (x, y) adds beta * c to WIDTH columns of row y of C, in place.
// c is padded just as C is.

uniform int grid_x, grid_y, c_pitch, c_step;
uniform float beta;
layout(std430, binding = 0) readonly buffer BufferAddend { stored4 C_in[]; };
layout(std430, binding = 1) buffer BufferC { stored4 C[]; };

void main() {
    int x = GLOBAL_ID.x, y = GLOBAL_ID.y, g = GLOBAL_ID.z;
    if (x >= grid_x || y >= grid_y) return;

    for (int quad = 0; quad < WIDTH / 4; quad++) {
        int n = WIDTH * x + 4 * quad, cell = g * c_step + y * c_pitch + n;
        vec4 sums = LOAD4(C, cell) + beta * LOAD4(C_in, cell);
        STORE4(C, cell, sums);
    }
}
