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

__constant sampler_t NEAREST = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
#define FETCH(image, x, y) REAL4(read_imagef(image, NEAREST, (int2)(x, y)))

KERNEL void image_tile(int Mb, int Nb, int Kb,
                       __read_only image2d_t A, __read_only image2d_t B, __write_only image2d_t C,
#if !FIRST_PIECE
                       __read_only image2d_t carried,
#endif
                       int g0, int m0, int n0, int M, int N, EPILOGUE_PARAMETERS) {
    const int i = get_global_id(0), j = get_global_id(1), g = get_global_id(2);
    if (i >= Mb || j >= Nb) return;

    real4 sums[4];
    UNROLL for (int r = 0; r < 4; r++) {
#if FIRST_PIECE
        sums[r] = (real4)((real)0);
#else
        sums[r] = FETCH(carried, g * Mb + i, 4 * j + r);
#endif
    }

    for (int q = 0; q < Kb; q++) {
        real4 b[4];
        UNROLL for (int k = 0; k < 4; k++) b[k] = FETCH(B, 4 * q + k, g * Nb + j);
        UNROLL for (int r = 0; r < 4; r++) {
            const real4 a = FETCH(A, 4 * q + r, g * Mb + i);
            sums[r] = MAD4(a.x, b[0], sums[r]);
            sums[r] = MAD4(a.y, b[1], sums[r]);
            sums[r] = MAD4(a.z, b[2], sums[r]);
            sums[r] = MAD4(a.w, b[3], sums[r]);
        }
    }

    UNROLL for (int r = 0; r < 4; r++) {
#if LAST_PIECE
        const float4 texel = FINISH4(sums[r], g0 + g, m0 + 4 * i + r, n0 + 4 * j);
#else
        const float4 texel = convert_float4(sums[r]);
#endif
        write_imagef(C, (int2)(g * Mb + i, 4 * j + r), texel);
    }
}
