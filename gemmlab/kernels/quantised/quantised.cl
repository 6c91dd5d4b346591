// A few rows of halves times weights of 4 or 8 bits, on NVIDIA's tensor cores. Reading the weights
// is the whole cost, so a group's warps share out K, and between them keep many loads in flight.
//
// The weights take the wide side of mma.sync, which so makes 16 columns of C by 8 rows.
// Codes become halves exactly, a block of 32 is summed in float32, and only then comes its scale.
// A lane's 8 values of k are neighbours, in A and in the codes alike: any order gives the same sum.

#define WARPS (LOCAL_X * LOCAL_Y / 32)
#define PANELS (LOCAL_X / 16)  // of 16 columns
#define TILE_M (LOCAL_Y * ROWS)
#define QUADS (BITS / 4)       // of words, that a lane loads of a panel in one step
#define UNIT_QUADS (PANELS * (32 * QUADS + 4))  // see repack.cl
#define FOR_MATRICES UNROLL for (int p = 0; p < PANELS; p++) UNROLL for (int r = 0; r < ROW_MATRICES; r++)

// What a lane needs for one step of two blocks.
typedef struct {
    uint codes[PANELS][4 * QUADS];
    uint scales[PANELS][2];
    uint4 a[2][ROW_MATRICES];
} Step;

// Each is read once, so it is kept out of the L1 cache, where A stays.
INLINE void stream(uint *words, int count, __global const void *from) {
    if (count == 2) asm volatile("ld.global.nc.L1::no_allocate.v2.u32 {%0, %1}, [%2];"
                                 : "=r"(words[0]), "=r"(words[1]) : "l"((ulong)from));
    else asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                      : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "l"((ulong)from));
}

// Eight values of a row from `start` on, with zeros from the `left`th on.
INLINE uint4 eight_of(__global const stored *restrict A, int M, int K, int start, int left) {
    if (A_IN_CHUNKS) return WHOLE_STEPS || left > 0 ? *(__global const uint4 *)(A + A_AT(0, start)) : (uint4)(0);
    const float4 low = A_QUAD(0, start, left), high = A_QUAD(0, start + 4, left - 4);
    return (uint4)(packed(low.x, low.y), packed(low.z, low.w), packed(high.x, high.y), packed(high.z, high.w));
}

// `rows` are where the lane's first values of A lie, in each matrix of 8 rows. The later
// matrices skip the rows that A lacks, which spares their loads.
INLINE void fetch(Step *next, __global const uint4 *unit, __global const stored *const *rows, int M, int K, int k_left, uint lane) {
    UNROLL for (int q = 0; q < PANELS * QUADS; q++) stream(next->codes[q / QUADS] + q % QUADS * 4, 4, unit + 32 * q + lane);
    __global const uint2 *scales = (__global const uint2 *)(unit + 32 * PANELS * QUADS) + lane / 4 * PANELS;
    UNROLL for (int p = 0; p < PANELS; p += 2 - PANELS % 2) stream((uint *)next->scales + 2 * p, PANELS % 2 ? 2 : 4, scales + p);
    UNROLL for (int block = 0; block < 2; block++) UNROLL for (int r = 0; r < ROW_MATRICES; r++) {
        if (r == 0 || 8 * r + (int)lane / 4 < M) next->a[block][r] = eight_of(rows[r], M, K, 32 * block, k_left - 32 * block - (int)lane % 4 * 8);
    }
}

// Pair j of a column's 8 codes, as halves. Under the bits 0x6400, a byte's low nibble reads as
// 1024 + code, and its high nibble as 1024 + 16 * code. One multiply-add leaves the signed code.
INLINE uint pair_of(const uint *words, int j) {
    const uint bit = j * BITS % 16, is_high = bit % 8 / 4, mask = ((1 << BITS) - 1) << bit % 8;
    const uint times = is_high ? 0x2C00 : 0x3C00;                             // 1 / 16, or 1
    const uint plus = is_high ? 0xD480 : 0xE400 + (1 << (BITS - 1));  // -(64 + 8), or -(1024 + the zero point)
    uint pair;
    asm("lop3.b32 %0, %1, %2, 0x64006400, 0xEA;" : "=r"(pair) : "r"(words[j * BITS / 16] >> (bit & 8)), "r"(mask * 0x10001));
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(times * 0x10001), "r"(plus * 0x10001));
    return pair;
}

INLINE void multiply(float sums[PANELS][ROW_MATRICES][4], const Step *now) {
    UNROLL for (int block = 0; block < 2; block++) FOR_MATRICES {
        const uint *near = now->codes[p] + 2 * block * QUADS, *far = near + QUADS;  // 8 columns apart
        const uint4 a = now->a[block][r];
        float dots[4] = {0.0f};
        UNROLL for (int j = 0; j < 4; j += 2) {
            const uint4 b = (uint4)(pair_of(near, j), pair_of(far, j), pair_of(near, j + 1), pair_of(far, j + 1));
            mma_sync(dots, b, j ? a.zw : a.xy);
        }
        const float2 scale = unpacked_halves(now->scales[p][block]);
        UNROLL for (int i = 0; i < 4; i++) sums[p][r][i] += dots[i] * (i < 2 ? scale.x : scale.y);
    }
}

KERNEL void quantised(int M, int N, int K, int a_step, int b_step, int batch, int k_part,
                      __global const stored *restrict A, __global const uint4 *restrict repacked,
                      __global result *restrict C, EPILOGUE_PARAMETERS) {
    const uint x = get_local_id(0) % LOCAL_X, y = get_local_id(1) % LOCAL_Y;
    const uint warp = (y * LOCAL_X + x) / 32, lane = (y * LOCAL_X + x) % 32;
    const int m0 = get_group_id(1) * TILE_M, n0 = get_group_id(0) * LOCAL_X, z = get_group_id(2);
    const int g = PARTIAL_SUMS ? z % batch : z, k0 = PARTIAL_SUMS ? z / batch * k_part : 0;

    // These move on with each step. Rows past the edge repeat the last, and are not written.
    const uint first = (uint)k0 / 64 + warp, steps = ((uint)K + 63) / 64;
    int k_left = min(k_part, K - k0) - 64 * warp;
    __global const uint4 *unit = repacked + (ulong)(g * b_step + (uint)get_group_id(0) * steps + first) * UNIT_QUADS;
    __global const stored *rows[ROW_MATRICES];
    UNROLL for (int r = 0; r < ROW_MATRICES; r++) {
        rows[r] = A + g * a_step + A_AT(min(m0 + 8 * r + (int)lane / 4, M - 1), (int)(64 * first + lane % 4 * 8));
    }
    Step next = {0};
    float sums[PANELS][ROW_MATRICES][4] = {{{0.0f}}};
    if (k_left > 0) fetch(&next, unit, rows, M, K, k_left, lane);
    // While that is on its way, ask for what would be waited for later: the second step, A, and C's page.
    if (AHEAD == 2 && k_left > 64 * WARPS) PREFETCH("L2", unit + WARPS * UNIT_QUADS + min(8 * lane, UNIT_QUADS - 1u));
    const uint share = 32 * (get_group_id(0) + get_num_groups(0) * (y * LOCAL_X + x));
    if (share < M * K) PREFETCH("L2", A + g * a_step + share);
    if (m0 + y < M && n0 + x < N) PREFETCH("L2", C + (z * M + m0 + y) * N + n0 + x);
#pragma unroll 1
    while (k_left > 0) {
        const Step now = next;
        if (!AHEAD) multiply(sums, &now);
        UNROLL for (int r = 0; r < ROW_MATRICES; r++) rows[r] += A_AT(0, 64 * WARPS);
        unit += WARPS * UNIT_QUADS, k_left -= 64 * WARPS;
        if (k_left > 0) fetch(&next, unit, rows, M, K, k_left, lane);
        if (AHEAD) multiply(sums, &now);
    }

    // The padding puts a warp's 8 columns in 4 rows on different banks.
    __local float shares[WARPS][8 * ROW_MATRICES][LOCAL_X + 4];
    FOR_MATRICES UNROLL for (int i = 0; i < 4; i++) {
        shares[warp][8 * r + lane % 4 * 2 + i % 2][16 * p + i / 2 * 8 + lane / 4] = sums[p][r][i];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int row = y; row < min(TILE_M, M - m0); row += LOCAL_Y) {
        float sum = 0.0f;
        UNROLL for (int other = 0; other < WARPS; other++) sum += shares[other][row][x];
        WRITE_RESULT(sum, z, m0 + row, n0 + x);
    }
}
