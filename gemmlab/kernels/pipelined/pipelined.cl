// Pipelined GEMM. A group makes a TILE_M x TILE_N tile of C, an item ROWS x COLUMNS of that.
//
// While the items multiply step s out of one local buffer, step s+1 is on its way:
//
//     global --fetch--> registers --stash--> the other local buffer
//
// so a step needs one barrier, and nobody waits for memory. The same trick is played once more
// between local memory and the multiplications, one k ahead.
//
// An item's rows and columns come in runs of 4, which its neighbours continue:
//
//     row(r)    = 4*(LOCAL_Y*(r/4) + y) + r%4
//     column(c) = 4*(LOCAL_X*(c/4) + x) + c%4
//
// so that each read of local memory is 16 bytes wide and free of bank conflicts.
#if A_TRANSPOSED
//
// A is transposed: A[m,k] lies at k*M + m, so its quads go into the tile as they are.
#endif
#if B_TRANSPOSED
//
// B is transposed: B[k,n] lies at n*K + k, so it is turned on its way into the tile.
#endif
#if FORM_SCALAR
//
// Rows that do not start on 16 bytes cannot be loaded in quads. So each item gathers a quad from
// four places, and its neighbours read on from there. In B's tile a quad then holds columns that
// lie TILE_N/4 apart, which makes the column of a sum
//
//     column(c) = TILE_N/4 * (c%4) + LOCAL_X*(c/4) + x
#endif

#define ITEMS (LOCAL_X * LOCAL_Y)
#define TILE_M (LOCAL_Y * ROWS)
#define TILE_N (LOCAL_X * COLUMNS)
#define A_PITCH (TILE_M + 4)  // A is stored transposed; the padding spreads that over the banks
#define A_QUADS (TILE_M * DEPTH / 4)
#define B_QUADS (TILE_N * DEPTH / 4)
#define A_TURNS ((A_QUADS + ITEMS - 1) / ITEMS)
#define B_TURNS ((B_QUADS + ITEMS - 1) / ITEMS)
#if B_TRANSPOSED
#if FORM_SCALAR
#define B_LINE(k) ((k) * (TILE_N / 4 | 1))  // odd, so that neighbouring lines start on other banks
#else
#define B_LINE(k) ((k) * (TILE_N / 4) + (k) / 4 * (32 / DEPTH))  // every four start on other banks
#endif
#endif

// The items take turns at a tile's quads. Surplus items of a last turn sit it out.
#define FOR_QUADS(QUADS, TURNS)                                  \
    UNROLL for (uint turn = 0; turn < TURNS; turn++)             \
        if (QUADS % ITEMS == 0 || turn * ITEMS + item < QUADS)
#define QUAD (turn * ITEMS + item)

typedef struct { float4 a[A_TURNS], b[B_TURNS]; } InFlight;
typedef struct { float a[ROWS], b[COLUMNS]; } Slice;

#if FORM_SCALAR
// X[start + i * pitch] for four i that lie `gap` apart, up to the last of `count`.
#define AT(X, start, pitch, i, count) LOAD(X, (start) + min(i, (count) - 1) * (pitch))
#define GATHER(X, start, pitch, i, gap, count)                                             \
    (float4)(AT(X, start, pitch, i, count), AT(X, start, pitch, (i) + (gap), count),       \
             AT(X, start, pitch, (i) + 2 * (gap), count), AT(X, start, pitch, (i) + 3 * (gap), count))

#endif
// Rows and columns past the edge repeat the last ones: their sums are never written.
// Only a ragged last step pays for tests along K.
INLINE void fetch(InFlight *next, __global const stored *restrict A,
                  __global const stored *restrict B, int M, int N, int K, int m0, int n0,
                  int k_left, bool ragged, uint item) {
    FOR_QUADS(A_QUADS, A_TURNS) {
#if A_TRANSPOSED
        const int k = QUAD / (TILE_M / 4), m = min(m0 + (int)(QUAD % (TILE_M / 4)) * 4, (M - 1) & ~3);
        const int left = ragged && k >= k_left ? 0 : M_ALIGNED ? 4 : M - m;
        next->a[turn] = LOAD_QUAD(A, k * M + m, left, M_ALIGNED);
#else
#if FORM_SCALAR
        const int k = QUAD % DEPTH, m = m0 + QUAD / DEPTH * 4;
        next->a[turn] = ragged && k >= k_left ? (float4)(0.0f) : GATHER(A, k, K, m, 1, M);
#else
        const int m = min(m0 + (int)(QUAD / (DEPTH / 4)), M - 1), k = QUAD % (DEPTH / 4) * 4;
        next->a[turn] = LOAD_QUAD(A, m * K + k, ragged ? k_left - k : 4, K_ALIGNED);
#endif
#endif
    }
    FOR_QUADS(B_QUADS, B_TURNS) {
#if FORM_SCALAR
#if B_TRANSPOSED
        const int k = QUAD % DEPTH, n = n0 + QUAD / DEPTH;
        next->b[turn] = ragged && k >= k_left ? (float4)(0.0f) : GATHER(B, k, K, n, TILE_N / 4, N);
#else
        const int k = QUAD / (TILE_N / 4), n = n0 + QUAD % (TILE_N / 4);
        next->b[turn] = ragged && k >= k_left ? (float4)(0.0f) : GATHER(B, k * N, 1, n, TILE_N / 4, N);
#endif
#else
#if B_TRANSPOSED
        const int n = min(n0 + (int)(QUAD / (DEPTH / 4)), N - 1), k = QUAD % (DEPTH / 4) * 4;
        next->b[turn] = LOAD_QUAD(B, n * K + k, ragged ? k_left - k : 4, K_ALIGNED);
#else
        const int k = QUAD / (TILE_N / 4), n = min(n0 + (int)(QUAD % (TILE_N / 4)) * 4, (N - 1) & ~3);
        const int left = ragged && k >= k_left ? 0 : N_ALIGNED ? 4 : N - n;
        next->b[turn] = LOAD_QUAD(B, k * N + n, left, N_ALIGNED);
#endif
#endif
    }
}

INLINE void stash(const InFlight *next, __local float *a_tile, __local float4 *b_tile, uint item) {
    FOR_QUADS(A_QUADS, A_TURNS) {
#if A_TRANSPOSED
        ((__local float4 *)a_tile)[QUAD / (TILE_M / 4) * (A_PITCH / 4) + QUAD % (TILE_M / 4)] = next->a[turn];
#else
#if FORM_SCALAR
        ((__local float4 *)a_tile)[QUAD % DEPTH * (A_PITCH / 4) + QUAD / DEPTH] = next->a[turn];
#else
        __local float *column = a_tile + QUAD % (DEPTH / 4) * 4 * A_PITCH + QUAD / (DEPTH / 4);
        column[0 * A_PITCH] = next->a[turn].x;
        column[1 * A_PITCH] = next->a[turn].y;
        column[2 * A_PITCH] = next->a[turn].z;
        column[3 * A_PITCH] = next->a[turn].w;
#endif
#endif
    }
#if B_TRANSPOSED
#if FORM_SCALAR
    FOR_QUADS(B_QUADS, B_TURNS) b_tile[B_LINE(QUAD % DEPTH) + QUAD / DEPTH] = next->b[turn];
#else
    FOR_QUADS(B_QUADS, B_TURNS) {
        const uint k = QUAD % (DEPTH / 4) * 4;
        __local float *column = (__local float *)(b_tile + B_LINE(k)) + QUAD / (DEPTH / 4);
        column[0 * TILE_N] = next->b[turn].x;
        column[1 * TILE_N] = next->b[turn].y;
        column[2 * TILE_N] = next->b[turn].z;
        column[3 * TILE_N] = next->b[turn].w;
    }
#endif
#else
    FOR_QUADS(B_QUADS, B_TURNS) b_tile[QUAD] = next->b[turn];
#endif
}

INLINE void unfold(float *four, float4 quad) {
    four[0] = quad.x, four[1] = quad.y, four[2] = quad.z, four[3] = quad.w;
}

INLINE void take(Slice *slice, __local const float4 *a_tile, __local const float4 *b_tile, int k,
                 uint x, uint y) {
    UNROLL for (int r = 0; r < ROWS / 4; r++) unfold(slice->a + 4 * r, a_tile[k * (A_PITCH / 4) + r * LOCAL_Y + y]);
#if B_TRANSPOSED
    UNROLL for (int c = 0; c < COLUMNS / 4; c++) unfold(slice->b + 4 * c, b_tile[B_LINE(k) + c * LOCAL_X + x]);
#else
    UNROLL for (int c = 0; c < COLUMNS / 4; c++) unfold(slice->b + 4 * c, b_tile[k * (TILE_N / 4) + c * LOCAL_X + x]);
#endif
}

INLINE void multiply(float sums[ROWS][COLUMNS], const Slice *slice) {
    UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int j = 0; j < COLUMNS; j++) {
        const int c = SNAKE && r % 2 ? COLUMNS - 1 - j : j;
        sums[r][c] = MAD(slice->a[r], slice->b[c], sums[r][c]);
    }
}

KERNEL void pipelined(int M, int N, int K, int a_step, int b_step, int batch, int k_part,
                      __global const stored *restrict A, __global const stored *restrict B,
                      __global result *restrict C, EPILOGUE_PARAMETERS) {
#if B_TRANSPOSED
#if FORM_SCALAR
    __local float4 a_tiles[2][DEPTH * A_PITCH / 4], b_tiles[2][B_LINE(DEPTH)];
#else
    __local float4 a_tiles[2][DEPTH * A_PITCH / 4], b_tiles[2][B_QUADS + 8];
#endif
#else
    __local float4 a_tiles[2][DEPTH * A_PITCH / 4], b_tiles[2][B_QUADS];
#endif
    const uint x = get_local_id(0) % LOCAL_X, y = get_local_id(1) % LOCAL_Y, item = y * LOCAL_X + x;
    const int m0 = get_group_id(1) * TILE_M, n0 = get_group_id(0) * TILE_N, z = get_group_id(2);
    const int k0 = z / batch * k_part;
    int k_left = min(k_part, K - k0);
#if A_TRANSPOSED
    A += z % batch * a_step + k0 * M;
#else
    A += z % batch * a_step + k0;
#endif
#if B_TRANSPOSED
    B += z % batch * b_step + k0;
#else
    B += z % batch * b_step + k0 * N;
#endif

    // slices[1] is always the k that is taken but not yet multiplied: at first, zeros.
    float sums[ROWS][COLUMNS];
    Slice slices[2];
    UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int c = 0; c < COLUMNS; c++) {
        sums[r][c] = slices[1].a[r] = slices[1].b[c] = 0.0f;
    }

    InFlight next;
    fetch(&next, A, B, M, N, K, m0, n0, k_left, true, item);
    stash(&next, (__local float *)a_tiles[0], b_tiles[0], item);
    barrier(CLK_LOCAL_MEM_FENCE);

    int now = 0;
    do {
#if A_TRANSPOSED
        A += DEPTH * M;
#else
        A += DEPTH;
#endif
#if B_TRANSPOSED
        B += DEPTH;
#else
        B += DEPTH * N;
#endif
        k_left -= DEPTH;
        if (k_left >= DEPTH) fetch(&next, A, B, M, N, K, m0, n0, k_left, false, item);
        else fetch(&next, A, B, M, N, K, m0, n0, k_left, true, item);

        UNROLL for (int k = 0; k < DEPTH; k++) {
            take(&slices[k % 2], a_tiles[now], b_tiles[now], k, x, y);
            multiply(sums, &slices[1 - k % 2]);
            if (k == DEPTH - 1 - LEAD) stash(&next, (__local float *)a_tiles[now ^ 1], b_tiles[now ^ 1], item);
        }
        now ^= 1;
        barrier(CLK_LOCAL_MEM_FENCE);
    } while (k_left > 0);
    multiply(sums, &slices[1]);

#if FORM_SCALAR
    UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int c = 0; c < COLUMNS; c++) {
        const int m = m0 + 4 * (LOCAL_Y * (r / 4) + y) + r % 4;
        const int n = n0 + TILE_N / 4 * (c % 4) + LOCAL_X * (c / 4) + x;
        WRITE_RESULT(sums[r][c], z, m, n);
    }
#else
    UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int c = 0; c < COLUMNS; c += 4) {
        const int m = m0 + 4 * (LOCAL_Y * (r / 4) + y) + r % 4, n = n0 + LOCAL_X * c + 4 * x;
        const float4 quad = (float4)(sums[r][c], sums[r][c + 1], sums[r][c + 2], sums[r][c + 3]);
        WRITE_RESULT4(quad, z, m, n);
    }
#endif
}
