// Interleave 4x4. Work-item (x, y) moves rows 4y.. and WIDTH columns of A into one run of A'.
//
//     A[m,k] -> A'[m/4, 4*k + m%4]        a0 a1 ..
//                                         b0 b1 ..   ->   a0 b0 c0 d0  a1 b1 c1 d1 ..
//                                         c0 c1 ..
//                                         d0 d1 ..
//
// A is padded to whole blocks, and a row of A' takes just the memory of its four rows of A.

uniform int grid_x, grid_y, k_pitch;
layout(std430, binding = 0) readonly buffer BufferA { stored4 A[]; };
layout(std430, binding = 1) writeonly buffer BufferPanels { stored4 panels[]; };

void main() {
    int x = GLOBAL_ID.x, y = GLOBAL_ID.y, g = GLOBAL_ID.z;
    if (x >= grid_x || y >= grid_y) return;
    int start = (g * grid_y + y) * 4 * k_pitch;

    for (int quad = 0; quad < WIDTH / 4; quad++) {
        int k = WIDTH * x + 4 * quad, from = start + k, to = start + 4 * k;
        vec4 a = LOAD4(A, from), b = LOAD4(A, from + k_pitch);
        vec4 c = LOAD4(A, from + 2 * k_pitch), d = LOAD4(A, from + 3 * k_pitch);
        STORE4(panels, to, vec4(a.x, b.x, c.x, d.x));
        STORE4(panels, to + 4, vec4(a.y, b.y, c.y, d.y));
        STORE4(panels, to + 8, vec4(a.z, b.z, c.z, d.z));
        STORE4(panels, to + 12, vec4(a.w, b.w, c.w, d.w));
    }
}
