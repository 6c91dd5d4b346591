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
#define B_PITCH (TILE_N / 4 | 1)  // in quads; odd, so that neighbouring lines start on other banks
#endif

#pragma optionNV(unroll all)

// The items take turns at a tile's quads. Surplus items of a last turn sit it out.
#define FOR_QUADS(QUADS, TURNS) \
    for (uint turn = 0u; turn < TURNS; turn++) if (QUADS % ITEMS == 0 || QUAD < QUADS)
#define QUAD (turn * ITEMS + gl_LocalInvocationIndex)

uniform int K, a_step, b_step, batch, k_part;
layout(std430, binding = 0) readonly buffer BufferA { stored A[]; };
layout(std430, binding = 0) readonly buffer BufferA4 { stored4 A4[]; };
layout(std430, binding = 1) readonly buffer BufferB { stored B[]; };
layout(std430, binding = 1) readonly buffer BufferB4 { stored4 B4[]; };

#if A_TRANSPOSED
shared vec4 a_tiles[2 * DEPTH * A_PITCH / 4];
#else
// Floats, not vec4: writing one run-time lane of a shared vec4 is slow.
shared float a_tiles[2 * DEPTH * A_PITCH];
#endif
#if B_TRANSPOSED
shared vec4 b_tiles[2 * DEPTH * B_PITCH];
#else
shared vec4 b_tiles[2 * B_QUADS];
#endif

vec4 next_a[A_TURNS], next_b[B_TURNS];
float slice_a[2][ROWS];
vec4 slice_b[2][COLUMNS / 4];
vec4 sums[ROWS][COLUMNS / 4];

// Rows and columns past the edge repeat the last ones: their sums are never written.
// Only a ragged last step pays for tests along K.
void fetch(int a_start, int b_start, int m0, int n0, int k_left, bool ragged) {
    FOR_QUADS(A_QUADS, A_TURNS) {
#if A_TRANSPOSED
        int k = int(QUAD / (TILE_M / 4)), m = min(m0 + int(QUAD % (TILE_M / 4)) * 4, (M - 1) & ~3);
        int left = ragged && k >= k_left ? 0 : M_ALIGNED == 1 ? 4 : M - m;
        next_a[turn] = LOAD_QUAD(A, A4, a_start + k * M + m, left, M_ALIGNED);
#else
#if FORM_SCALAR
        int k = int(QUAD % DEPTH), m = m0 + int(QUAD / DEPTH) * 4;
        for (int j = 0; j < 4; j++) {
            next_a[turn][j] = LOAD_IF(A, a_start + min(m + j, M - 1) * K + k, !ragged || k < k_left);
        }
#else
        int m = min(m0 + int(QUAD / (DEPTH / 4)), M - 1), k = int(QUAD % (DEPTH / 4)) * 4;
        next_a[turn] = LOAD_QUAD(A, A4, a_start + m * K + k, ragged ? k_left - k : 4, K_ALIGNED);
#endif
#endif
    }
    FOR_QUADS(B_QUADS, B_TURNS) {
#if FORM_SCALAR
        for (int j = 0; j < 4; j++) {
#if B_TRANSPOSED
            int k = int(QUAD % DEPTH), n = min(n0 + int(QUAD / DEPTH) + j * (TILE_N / 4), N - 1);
            next_b[turn][j] = LOAD_IF(B, b_start + n * K + k, !ragged || k < k_left);
#else
            int k = int(QUAD / (TILE_N / 4)), n = min(n0 + int(QUAD % (TILE_N / 4)) + j * (TILE_N / 4), N - 1);
            next_b[turn][j] = LOAD_IF(B, b_start + k * N + n, !ragged || k < k_left);
#endif
        }
#else
#if B_TRANSPOSED
        // Neighbouring items take neighbouring k, and each gathers its quad from four columns.
        int k = int(QUAD % DEPTH), n = n0 + int(QUAD / DEPTH) * 4;
        for (int j = 0; j < 4; j++) {
            next_b[turn][j] = LOAD_IF(B, b_start + min(n + j, N - 1) * K + k, !ragged || k < k_left);
        }
#else
        int k = int(QUAD / (TILE_N / 4)), n = min(n0 + int(QUAD % (TILE_N / 4)) * 4, (N - 1) & ~3);
        int left = ragged && k >= k_left ? 0 : N_ALIGNED == 1 ? 4 : N - n;
        next_b[turn] = LOAD_QUAD(B, B4, b_start + k * N + n, left, N_ALIGNED);
#endif
#endif
    }
}

void stash(uint tile) {
    FOR_QUADS(A_QUADS, A_TURNS) {
#if A_TRANSPOSED
        a_tiles[(tile * DEPTH + QUAD / (TILE_M / 4)) * (A_PITCH / 4) + QUAD % (TILE_M / 4)] = next_a[turn];
#else
#if FORM_SCALAR
        uint four = (tile * DEPTH + QUAD % DEPTH) * A_PITCH + QUAD / DEPTH * 4;
        for (uint j = 0u; j < 4u; j++) a_tiles[four + j] = next_a[turn][j];
#else
        uint column = (tile * DEPTH + QUAD % (DEPTH / 4) * 4) * A_PITCH + QUAD / (DEPTH / 4);
        a_tiles[column + 0 * A_PITCH] = next_a[turn].x;
        a_tiles[column + 1 * A_PITCH] = next_a[turn].y;
        a_tiles[column + 2 * A_PITCH] = next_a[turn].z;
        a_tiles[column + 3 * A_PITCH] = next_a[turn].w;
#endif
#endif
    }
#if B_TRANSPOSED
    FOR_QUADS(B_QUADS, B_TURNS) b_tiles[(tile * DEPTH + QUAD % DEPTH) * B_PITCH + QUAD / DEPTH] = next_b[turn];
#else
    FOR_QUADS(B_QUADS, B_TURNS) b_tiles[tile * B_QUADS + QUAD] = next_b[turn];
#endif
}

void take(uint slice, uint tile, uint k) {
    uint x = gl_LocalInvocationID.x, y = gl_LocalInvocationID.y;
#if A_TRANSPOSED
    for (uint r = 0u; r < ROWS / 4; r++) {
        vec4 four = a_tiles[(tile * DEPTH + k) * (A_PITCH / 4) + r * LOCAL_Y + y];
        for (uint j = 0u; j < 4u; j++) slice_a[slice][4 * r + j] = four[j];
    }
#else
    for (uint r = 0u; r < ROWS; r++) {
        slice_a[slice][r] = a_tiles[(tile * DEPTH + k) * A_PITCH + 4 * (r / 4 * LOCAL_Y + y) + r % 4];
    }
#endif
    for (uint c = 0u; c < COLUMNS / 4; c++) {
#if B_TRANSPOSED
        slice_b[slice][c] = b_tiles[(tile * DEPTH + k) * B_PITCH + c * LOCAL_X + x];
#else
        slice_b[slice][c] = b_tiles[tile * B_QUADS + k * (TILE_N / 4) + c * LOCAL_X + x];
#endif
    }
}

void multiply(uint slice) {
    for (int r = 0; r < ROWS; r++) {
#if SNAKE
        for (int j = 0; j < COLUMNS; j++) {
            int c = r % 2 == 1 ? COLUMNS - 1 - j : j;
            sums[r][c / 4][c % 4] = MAD(slice_a[slice][r], slice_b[slice][c / 4][c % 4], sums[r][c / 4][c % 4]);
        }
#else
        for (int c = 0; c < COLUMNS / 4; c++) sums[r][c] = MAD4(slice_a[slice][r], slice_b[slice][c], sums[r][c]);
#endif
    }
}

void main() {
    int m0 = GROUP_ID.y * TILE_M, n0 = GROUP_ID.x * TILE_N, z = GROUP_ID.z;
    int k0 = z / batch * k_part, k_left = min(k_part, K - k0);
#if A_TRANSPOSED
#if B_TRANSPOSED
    int a_start = z % batch * a_step + k0 * M, b_start = z % batch * b_step + k0;
#else
    int a_start = z % batch * a_step + k0 * M, b_start = z % batch * b_step + k0 * N;
#endif
#else
#if B_TRANSPOSED
    int a_start = z % batch * a_step + k0, b_start = z % batch * b_step + k0;
#else
    int a_start = z % batch * a_step + k0, b_start = z % batch * b_step + k0 * N;
#endif
#endif

    // Slice 1 is always the k that is taken but not yet multiplied: at first, zeros.
    for (int r = 0; r < ROWS; r++) for (int c = 0; c < COLUMNS / 4; c++) {
        sums[r][c] = slice_b[1][c] = vec4(slice_a[1][r] = 0.0);
    }

    fetch(a_start, b_start, m0, n0, k_left, true);
    stash(0u);
    barrier();

    uint now = 0u;
    do {
#if A_TRANSPOSED
        a_start += DEPTH * M;
#else
        a_start += DEPTH;
#endif
#if B_TRANSPOSED
        b_start += DEPTH;
#else
        b_start += DEPTH * N;
#endif
        k_left -= DEPTH;
        if (k_left >= DEPTH) fetch(a_start, b_start, m0, n0, k_left, false);
        else fetch(a_start, b_start, m0, n0, k_left, true);

        for (uint k = 0u; k < DEPTH; k++) {
            take(k % 2u, now, k);
            multiply(1u - k % 2u);
            if (k == DEPTH - 1 - LEAD) stash(now ^ 1u);
        }
        now ^= 1u;
        barrier();
    } while (k_left > 0);
    multiply(1u);

    for (int r = 0; r < ROWS; r++) for (int c = 0; c < COLUMNS / 4; c++) {
        int m = m0 + 4 * (LOCAL_Y * (r / 4) + LOCAL_ID.y) + r % 4;
#if FORM_SCALAR
        for (int j = 0; j < 4; j++) write_result(sums[r][c][j], z, m, n0 + TILE_N / 4 * j + LOCAL_X * c + LOCAL_ID.x);
#else
        write_result4(sums[r][c], z, m, n0 + 4 * (LOCAL_X * c + LOCAL_ID.x));
#endif
    }
}
