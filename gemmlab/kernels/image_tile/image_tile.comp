// Tiled image GEMM. Work-item (i, j, g) makes the 4x4 block at rows 4i.., columns 4j.. of C[g].
//
//     operand     x                 y                 lane
//     A[g,m,k]    4*(k/4) + m%4     g*Mb + m/4        k%4
//     B[g,k,n]    k                 g*Nb + n/4        n%4
//     C[g,m,n]    g*Mb + m/4        4*(n/4) + m%4     n%4
//
// So four texels in a row of A or B are one 4x4 block, a texel for each of its rows.
// There is no tail loop: K is padded with zeros, which enter every sum.
//
// A problem too large for one image runs in pieces. (g0, m0, n0) is where this piece starts,
// and a piece of K starts from the sums that the one before it left in `carried`.

uniform int Mb, Nb, Kb, g0, m0, n0;
layout(binding = 0) uniform sampler2D A;
layout(binding = 1) uniform sampler2D B;
layout(binding = 2) writeonly uniform image2D C;
layout(binding = 3) uniform sampler2D carried;

#define FETCH(image, x, y) real4(texelFetch(image, ivec2(x, y), 0))

void main() {
    int i = GLOBAL_ID.x, j = GLOBAL_ID.y, g = GLOBAL_ID.z;
    if (i >= Mb || j >= Nb) return;

    real4 sums[4];
    for (int r = 0; r < 4; r++) {
#if FIRST_PIECE
        sums[r] = real4(0);
#else
        sums[r] = FETCH(carried, g * Mb + i, 4 * j + r);
#endif
    }

    for (int q = 0; q < Kb; q++) {
        real4 b[4];
        for (int k = 0; k < 4; k++) b[k] = FETCH(B, 4 * q + k, g * Nb + j);
        for (int r = 0; r < 4; r++) {
            real4 a = FETCH(A, 4 * q + r, g * Mb + i);
            sums[r] = MAD4(a.x, b[0], sums[r]);
            sums[r] = MAD4(a.y, b[1], sums[r]);
            sums[r] = MAD4(a.z, b[2], sums[r]);
            sums[r] = MAD4(a.w, b[3], sums[r]);
        }
    }

    for (int r = 0; r < 4; r++) {
#if LAST_PIECE
        vec4 texel = TEXEL(FINISH4(vec4(sums[r]), g0 + g, m0 + 4 * i + r, n0 + 4 * j));
#else
        vec4 texel = vec4(sums[r]);
#endif
        imageStore(C, ivec2(g * Mb + i, 4 * j + r), texel);
    }
}
