// GEMM on Hopper's tensor cores. A group makes `stacks` x `tiles` tiles of ROWS x COLUMNS in turn.
//
// The warpgroups have roles. In the last, the producer, one work-item tells the copy engine what to
// load. The others are consumers, which have the tensor cores multiply. Between them lies a
// ring of STAGES slots in local memory, each with two mbarriers:
//
//     producer --load_box--> [ slot: A ROWS x DEPTH | B DEPTH x COLUMNS ] --WGMMA--> sums
//        ^                                `full` ^                           |
//        +------------------------------- `empty` <--------------------------+
//
// The producer runs ahead, also into the next tile while the last one is being written.
// Boxes keep their operand's order, since the tensor cores read either.
//
// One side of a WGMMA is 64, and the other any multiple of 8. The 64 go to B's columns, which in a
// model are a round number, so that the tiles can share out any number of rows evenly.

#define CONSUMERS (LOCAL_Y - 1)
#define HEIGHT (ROWS * ACROSS / CONSUMERS)  // a consumer's rows; ACROSS consumers have the same
#define BOXES (COLUMNS / 64 / ACROSS)       // of 64 columns, that a consumer has
#define DEPTH (LINE_BYTES / CELL_BYTES)
#define BOX_BYTES (64 * LINE_BYTES)
#define A_BYTES (A_TRANSPOSED ? (ROWS + 63) / 64 * BOX_BYTES : ROWS * LINE_BYTES)
#define PLANE_BYTES (A_BYTES + COLUMNS * LINE_BYTES)
#define SLOT_BYTES (PLANES * PLANE_BYTES)
#define STAGING_BYTES 4096  // two for each consumer, after the ring

// A slot holds four WGMMAs' worth of K, which lie 32 bytes apart in a line, or 16 lines apart.
#define A_SLICE(plane, j) descriptor(a, (plane) * PLANE_BYTES + (j) * (A_TRANSPOSED ? 16 * LINE_BYTES : 32))
#define B_SLICE(plane, j) \
    descriptor(b, (plane) * PLANE_BYTES + box * ACROSS * BOX_BYTES + (j) * (B_TRANSPOSED ? 32 : 16 * LINE_BYTES))
#define FOR_BOXES UNROLL for (int box = 0; box < BOXES; box++)
#define FOR_SUMS UNROLL for (int i = 0; i < HEIGHT / 2; i++)
#define CLEAR(to) { FOR_BOXES FOR_SUMS to[box][i] = 0; FOR_BOXES PIN(to[box]); }
#define ADD(to, more) { FOR_BOXES PIN(more[box]); FOR_BOXES FOR_SUMS to[box][i] += more[box][i]; }

// The copy engine is slow to fill lines past an edge with zeros. So a last tile loads only the
// `left` rows or columns that exist, by a map with shorter boxes or by fewer boxes, and what the
// slot held before goes into sums that are never written.
INLINE uint tile_bytes(bool along_k, int size, int left) {
    return (along_k ? min(size, left) : (min(size, left) + 63) / 64 * 64) * LINE_BYTES;
}

// `size` rows of A or columns of B from `first` on, for one step.
INLINE void load_tile(uint to, ulong map, bool along_k, int first, int size, int left, int k, int member, uint full) {
    if (along_k) load_box(to, map + (left < size ? MAP_BYTES : 0), k * CELL_BYTES, first, member, full);
    else UNROLL for (int line = 0; line < size; line += 64) {
        if (line < left) load_box(to + line * LINE_BYTES, map, (first + line) * CELL_BYTES, k, member, full);
    }
}

#define PRODUCT(to, a_plane, b_plane, adds) \
    UNROLL for (int j = 0; j < 4; j++) FOR_BOXES { \
        if (j || adds) WGMMA(to[box], A_SLICE(a_plane, j), B_SLICE(b_plane, j), 1); \
        else WGMMA(to[box], A_SLICE(a_plane, j), B_SLICE(b_plane, j), 0); }
typedef accumulator Sums[BOXES][HEIGHT / 2];

// A step's multiplications stay in flight while the next are issued.
#define STEPS_IN_FLIGHT (PLANES == 1 || SMALL_APART)
// With two planes, a value is a high half plus a low one; low * low is too small to matter. The
// tensor cores truncate as they add, so they sum high * high for one step only, and the steps are
// added up in ordinary float32. The two `small` products can bear truncation: where there are
// registers, they run on meanwhile in sums of their own.
INLINE void multiply(Sums sums, Sums small, uint a, uint b) {
    Sums step;
    WGMMA_FENCE();
    if (PLANES == 1) PRODUCT(sums, 0, 0, true)
    else if (SMALL_APART) {
        PRODUCT(step, 0, 0, false)
        WGMMA_COMMIT();
        PRODUCT(small, 1, 0, true) PRODUCT(small, 0, 1, true)
    } else {
        PRODUCT(step, 1, 0, false) PRODUCT(step, 0, 1, true) PRODUCT(step, 0, 0, true)
    }
    WGMMA_COMMIT();
    WGMMA_WAIT_FOR_ALL_BUT(STEPS_IN_FLIGHT);
    if (PLANES == 2) ADD(sums, step)
}

KERNEL void tensor_core(Maps maps, int M, int N, int K, int a_members, int b_members, int tiles, int stacks,
                        int down_first, int batch, int k_part,
                        __global const uchar *A, __global const uchar *B,  // read through the maps
                        __global result *restrict C, EPILOGUE_PARAMETERS) {
    __local uchar ring[STAGES * SLOT_BYTES + 2 * CONSUMERS * STAGING_BYTES + 1024];
    __local ulong full[STAGES], empty[STAGES];
    const uint slots = (ADDRESS(ring) + 1023) & ~1023;  // the swizzle repeats every 1024 bytes
    ulong a_map;
    asm("cvta.param.u64 %0, tensor_core_param_0;" : "=l"(a_map));  // `&maps` would be a private copy
    const ulong b_map = a_map + 2 * MAP_BYTES;
    const uint warp = uniform(4 * get_local_id(1) + get_local_id(0) / 32), warpgroup = warp / 4;
    const int lane = get_local_id(0) % 128, z = get_group_id(2);
    const int g = PARTIAL_SUMS ? z % batch : z;
    const int k0 = PARTIAL_SUMS ? z / batch * k_part : 0, k1 = k0 + min(k_part, K - k0);
    const int top = (down_first ? get_group_id(0) : get_group_id(1)) * stacks * ROWS;
    const int left = (down_first ? get_group_id(1) : get_group_id(0)) * tiles * COLUMNS;
    const int bottom = top + min(stacks * ROWS, M - top), right = left + min(tiles * COLUMNS, N - left);
#define ROLLED _Pragma("unroll 1")
#define FOR_TILES ROLLED for (int m0 = top; m0 < bottom; m0 += ROWS) ROLLED for (int n0 = left; n0 < right; n0 += COLUMNS)
#define FOR_STEPS ROLLED for (int k = k0; k < k1; k += DEPTH, slot = (slot + 1) * (slot + 1 < STAGES), phase ^= slot == 0)

    if (is_elected()) {
        if (warp < 4) prefetch_map(a_map + warp * MAP_BYTES);
        ROLLED for (uint slot = warp; slot < STAGES; slot += 4 * LOCAL_Y) {
            mbarrier_init(ADDRESS(full + slot), 1);
            mbarrier_init(ADDRESS(empty + slot), CONSUMERS);
        }
        FENCE_FOR_COPY_ENGINE();
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    uint slot = 0, phase = 0;  // they go on from tile to tile
    if (warpgroup == CONSUMERS) {
        if (CONSUMER_REGISTERS) SET_REGISTERS("dec", 32);
        if (warp % 4 == 0 && is_elected()) FOR_TILES FOR_STEPS {
            const uint filled = ADDRESS(full + slot);
            mbarrier_wait(ADDRESS(empty + slot), phase ^ 1);
            mbarrier_expect(filled, PLANES * (tile_bytes(!A_TRANSPOSED, ROWS, M - m0) + tile_bytes(B_TRANSPOSED, COLUMNS, N - n0)));
            UNROLL for (int plane = 0; plane < PLANES; plane++) {
                const uint a = slots + slot * SLOT_BYTES + plane * PLANE_BYTES, b = a + A_BYTES;
                load_tile(a, a_map, !A_TRANSPOSED, m0, ROWS, M - m0, k, plane * a_members + min(g, a_members - 1), filled);
                load_tile(b, b_map, B_TRANSPOSED, n0, COLUMNS, N - n0, k, plane * b_members + min(g, b_members - 1), filled);
            }
        }
        return;
    }

    if (CONSUMER_REGISTERS) SET_REGISTERS("inc", CONSUMER_REGISTERS);
    const uint down = warpgroup / ACROSS, across = warpgroup % ACROSS;
    uint chunks = 0;
    // A warp has 16 columns of a box. Of every 8 rows, a lane holds a pair in one column and a pair 8 further.
#define ROW_OF(i) ((i) / 4 * 8 + lane % 4 * 2 + (i) % 2)
#define COLUMN_OF(i) (lane / 32 * 16 + (i) % 4 / 2 * 8 + lane % 32 / 4)
#define FIRST_ROW (m0 + (int)down * HEIGHT)
#define FIRST_COLUMN (n0 + 64 * (box * ACROSS + (int)across))
    FOR_TILES {
#if (INT8 || FP16X3) && !PARTIAL_SUMS
        // The scales load while the sums are made. A warp's lanes hold those of the rows between them.
        float row_scales[(HEIGHT + 31) / 32], column_scales[BOXES][2];
        UNROLL for (int i = 0; i < HEIGHT; i += 32) row_scales[i / 32] = ROW_SCALE(g, min(FIRST_ROW + i + lane % 32, M - 1));
        FOR_BOXES UNROLL for (int i = 0; i < 2; i++) column_scales[box][i] = COLUMN_SCALE(g, min(FIRST_COLUMN + COLUMN_OF(2 * i), N - 1));
#define FINISHED(sum, m, n) FINISH_SCALED( \
    rescaled(sum, of_lane(row_scales[first / 32], first % 32 + ROW_OF(i)), column_scales[box][i % 4 / 2]), g, m, n)
#else
#define FINISHED(sum, m, n) RESULT(sum, g, m, n)
#endif
        Sums sums, small;
        CLEAR(sums)
        if (SMALL_APART) CLEAR(small)
        if (k0 < k1) {  // no path may join before the last wait, or the assembler waits after each WGMMA
            uint last = 0;  // the slot of the step before
            FOR_STEPS {
                const uint start = slots + slot * SLOT_BYTES;
                mbarrier_wait(ADDRESS(full + slot), phase);
                multiply(sums, small, start + down * HEIGHT * LINE_BYTES, start + A_BYTES + across * BOX_BYTES);
                if (lane == 0 && k >= k0 + STEPS_IN_FLIGHT) mbarrier_arrive(ADDRESS(empty + (STEPS_IN_FLIGHT ? last : slot)));
                last = slot;
            }
            WGMMA_WAIT_FOR_ALL_BUT(0);
            FOR_BOXES PIN(sums[box]);
            if (STEPS_IN_FLIGHT && lane == 0) mbarrier_arrive(ADDRESS(empty + last));
            if (SMALL_APART) ADD(sums, small)
        }

        // The results pass through local memory, a CHUNK of rows at a time, so that neighbouring lanes
        // write neighbouring runs of cells.
#define CHUNK (PACKS_RESULTS ? 32 : 16)
#define RUN (PACKS_RESULTS ? 8 : N_ALIGNED ? 4 : 1)
#define FOR_CHUNK(stride) UNROLL for (int i = 0; i < CHUNK / 2; i += stride) if (first + i / 4 * 8 < HEIGHT)
        FOR_BOXES UNROLL for (int first = 0; first < HEIGHT; first += CHUNK) {
            int m = FIRST_ROW + first, n = FIRST_COLUMN;
            asm volatile("" : "+r"(m), "+r"(n));  // else all addresses are worked out early, and spill
            if (m >= M || n >= N) continue;  // a `break` keeps NVIDIA's compiler from unrolling
            float results[CHUNK / 2];
            FOR_CHUNK(1) results[i] = FINISHED(sums[box][first / 2 + i], min(m + ROW_OF(i), M - 1), min(n + COLUMN_OF(i), N - 1));

            __local uchar *staging = ring + (slots - ADDRESS(ring)) + STAGES * SLOT_BYTES + (2 * warpgroup + chunks++ % 2) * STAGING_BYTES;
#if PACKS_RESULTS
#define STAGED(row, column) ((__local uint4 *)staging + 8 * (row) + ((column) / 8 ^ (row) % 8))
            FOR_CHUNK(4) store_transposed(ADDRESS(STAGED(2 * i + lane % 8, lane / 32 * 16 + (lane & 8))),
                                          packed(results[i], results[i + 1]), packed(results[i + 2], results[i + 3]));
#else
#define STAGED(row, column) ((__local float *)staging + 64 * (row) + ((column) ^ (row) / 2 % 4 * 8))
            FOR_CHUNK(1) *STAGED(ROW_OF(i), COLUMN_OF(i)) = results[i];
#endif
            WARPGROUP_BARRIER(warpgroup);
            FOR_CHUNK(RUN) {
                const int row = 2 * i + lane * RUN / 64, column = lane * RUN % 64, at = (z * M + m + row) * N + n + column;
                if (first + row >= HEIGHT || m + row >= M || n + column >= N) continue;
                if (RUN == 8) *(__global uint4 *)(C + at) = *(__local uint4 *)STAGED(row, column);
                else if (RUN == 4) STORE_RESULT4(at, *(__local float4 *)STAGED(row, column));
                else STORE_RESULT(at, *(__local float *)STAGED(row, column));
            }
        }
    }
}
