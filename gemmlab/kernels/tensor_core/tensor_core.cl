// GEMM on Hopper's tensor cores. A group makes `tiles` tiles of TILE_M x COLUMNS, side by side.
//
// The work is shared by role. One work-item of the last warpgroup tells the copy engine what to
// fetch; each other warpgroup has the tensor cores multiply 64 rows. Between them lies a ring of
// STAGES slots in local memory, each with two gates:
//
//     loader --copy_box--> [ slot: A TILE_M x 64 | B 64 x COLUMNS ] --MULTIPLY--> sums
//        ^                          `filled` opens ^                  |
//        +-------------------------- `emptied` opens <----------------+
//
// The loader runs ahead, also into the next tile while the last one is being written.
#if A_TRANSPOSED
//
// A is transposed: a line of its boxes runs along m, and the tensor cores take it so.
#endif
#if B_TRANSPOSED
//
// B is transposed: a line of its boxes runs along k, and the tensor cores take it so.
#endif
#if FORM_SPLIT
//
// K is split: launch axis 2 counts z = part * batch + g. A part's sums go out unfinished, in
// float32, and the combine kernel adds the parts up.
#endif
#if FORM_STACKED
//
// A group makes `stacks` such rows of tiles, one below the other, so that a tall product pays
// for a group's start only once on each compute unit.
#endif

#define TEAMS (LOCAL_Y - 1)
#define TILE_M (64 * TEAMS)
#define BOX_BYTES (64 * DEPTH * 2)  // a team's rows of A, or 64 columns of B
#define SLOT_BYTES ((TEAMS + COLUMNS / 64) * BOX_BYTES)
#define OUTBOX_BYTES (16 * 64 * 2)  // two for each warp, after the ring
#if FORM_SPLIT
#else
// Only c and bias can be read out of bounds, so only they need the test.
#define RESULT(sum, m, n) (HAS_C || HAS_BIAS ? FINISH_IF(sum, g, m, n) : alpha * (sum))
#endif

KERNEL void tensor_core(int M, int N, int K, int a_members, int b_members, int tiles,
#if FORM_STACKED
                        int stacks,
#endif
                        __global const half *A, __global const half *B,  // read through the maps
#if FORM_SPLIT
                        __global const uchar *maps, __global float *restrict C, int batch, int k_part) {
#else
                        __global const uchar *maps, __global half *restrict C, EPILOGUE_PARAMETERS) {
#endif
    __local uchar ring[STAGES * SLOT_BYTES + 8 * TEAMS * OUTBOX_BYTES + 1024];
    __local ulong filled[STAGES], emptied[STAGES];
    const uint slots = (ADDRESS(ring) + 1023) & ~1023;  // the swizzle repeats every 1024 bytes
#if FORM_SPLIT
    const int lane = get_local_id(0), team = get_local_id(1), z = get_group_id(2), g = z % batch;
    const int k0 = z / batch * k_part;
    K = min(k_part, K - k0);
#else
    const int lane = get_local_id(0), team = get_local_id(1), g = get_group_id(2);
#endif
#if FORM_STACKED
    const int upper = get_group_id(1) * stacks * TILE_M, lower = upper + min(stacks * TILE_M, M - upper);
    const int first = get_group_id(0) * tiles * COLUMNS;
#else
    const int m0 = get_group_id(1) * TILE_M, first = get_group_id(0) * tiles * COLUMNS;
#endif
    const ulong a_map = (ulong)maps, b_map = a_map + MAP_BYTES, c_map = b_map + MAP_BYTES;
    const int end = first + min(tiles * COLUMNS, N - first);

    if (team == 0 && lane < STAGES) {
        gate_init(ADDRESS(filled + lane), 1);
        gate_init(ADDRESS(emptied + lane), TEAMS);
        SHOW_TO_COPY_ENGINE();
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    uint turn = 0;  // steps so far: slot turn % STAGES, on lap turn / STAGES of the ring
    if (team == TEAMS) {
        if (lane != 0) return;
        use_map(a_map);
        use_map(b_map);
#if FORM_STACKED
        for (int m0 = upper; m0 < lower; m0 += TILE_M)
#endif
#if FORM_SPLIT
        for (int n0 = first; n0 < end; n0 += COLUMNS) for (int k = k0; k < k0 + K; k += DEPTH, turn++) {
#else
        for (int n0 = first; n0 < end; n0 += COLUMNS) for (int k = 0; k < K; k += DEPTH, turn++) {
#endif
            const uint slot = slots + turn % STAGES * SLOT_BYTES, gate = ADDRESS(filled + turn % STAGES);
            gate_wait(ADDRESS(emptied + turn % STAGES), ~(turn / STAGES) & 1);
            gate_announce(gate, SLOT_BYTES);
#if A_TRANSPOSED
            UNROLL for (int box = 0; box < TEAMS; box++) {
                copy_box(slot + box * BOX_BYTES, a_map, m0 + 64 * box, k, min(g, a_members - 1), gate);
            }
#else
            copy_box(slot, a_map, k, m0, min(g, a_members - 1), gate);
#endif
            UNROLL for (int box = 0; box < COLUMNS / 64; box++) {
#if B_TRANSPOSED
                copy_box(slot + (TEAMS + box) * BOX_BYTES, b_map, k, n0 + 64 * box, min(g, b_members - 1), gate);
#else
                copy_box(slot + (TEAMS + box) * BOX_BYTES, b_map, n0 + 64 * box, k, min(g, b_members - 1), gate);
#endif
            }
        }
        return;
    }

#if FORM_SPLIT
#else
    uint sent = 0;
    if (lane % 32 == 0) use_map(c_map);
#endif
#if FORM_STACKED
    for (int m0 = upper; m0 < lower; m0 += TILE_M)
#endif
    for (int n0 = first; n0 < end; n0 += COLUMNS) {
        float sums[COLUMNS / 2];
        UNROLL for (int i = 0; i < COLUMNS / 2; i++) sums[i] = 0.0f;
        PIN(sums);
        for (int k = 0; k < K; k += DEPTH, turn++) {
            const uint slot = slots + turn % STAGES * SLOT_BYTES;
            gate_wait(ADDRESS(filled + turn % STAGES), turn / STAGES & 1);
            BEGIN_BATCH();
            UNROLL for (int j = 0; j < DEPTH; j += 16) {
#if A_TRANSPOSED
                MULTIPLY(sums, tile_at(slot + team * BOX_BYTES + 128 * j, BOX_BYTES),
#else
                MULTIPLY(sums, tile_at(slot + team * BOX_BYTES + 2 * j, BOX_BYTES),
#endif
#if B_TRANSPOSED
                         tile_at(slot + TEAMS * BOX_BYTES + 2 * j, BOX_BYTES));
#else
                         tile_at(slot + TEAMS * BOX_BYTES + 128 * j, BOX_BYTES));
#endif
            }
            END_BATCH();
            WAIT_FOR_ALL_BUT(1);  // so the step before this one is done with its slot
            if (k > 0 && lane == 0) gate_arrive(ADDRESS(emptied + (turn - 1) % STAGES));
        }
        WAIT_FOR_ALL_BUT(0);
        PIN(sums);
        if (K > 0 && lane == 0) gate_arrive(ADDRESS(emptied + (turn - 1) % STAGES));

        // Of every 8 columns, a lane holds a pair in one row and a pair 8 rows below.
        const int top = m0 + 64 * team + lane / 32 * 16, row = lane % 32 / 4, column = lane % 4 * 2;
#if FORM_SPLIT
        UNROLL for (int i = 0; i < COLUMNS / 2; i += 2) {
            const int m = top + row + i % 4 * 4, n = n0 + i / 4 * 8 + column;
            if (m >= M || n >= N) continue;
            __global float *pair = C + (z * M + m) * N + n;
#if N_IS_EVEN
            *(__global float2 *)pair = (float2)(sums[i], sums[i + 1]);
#else
            pair[0] = sums[i];
            if (n + 1 < N) pair[1] = sums[i + 1];
#endif
        }
    }
#else
#if C_BY_BOXES
        // Each warp gathers 16 x 64 results in local memory, and the copy engine takes them away.
        UNROLL for (int box = 0; box < COLUMNS / 64; box++, sent++) {
            const uint outbox = slots + STAGES * SLOT_BYTES + (8 * team + lane / 32 * 2 + sent % 2) * OUTBOX_BYTES;
            WAIT_UNTIL_SENT_BUT(1);
            WARP_BARRIER();
            UNROLL for (int i = 0; i < 32; i += 2) {
                const int r = row + i % 4 * 4, n = n0 + 64 * box + i / 4 * 8 + column;
                store_two_halves(outbox + 128 * r + 16 * (i / 4 ^ row) + 2 * column,
                                 RESULT(sums[32 * box + i], top + r, n),
                                 RESULT(sums[32 * box + i + 1], top + r, n + 1));
            }
            SHOW_TO_COPY_ENGINE();
            WARP_BARRIER();
            if (lane % 32 == 0) send_box(outbox, c_map, n0 + 64 * box, top, g);
        }
#else  // rows of C that do not start on 16 bytes are beyond the copy engine
        UNROLL for (int i = 0; i < COLUMNS / 2; i++) {
            const int m = top + row + i % 4 / 2 * 8, n = n0 + i / 4 * 8 + column + i % 2;
            if (m < M && n < N) STORE(C, (g * M + m) * N + n, FINISH(sums[i], g, m, n));
        }
#endif
    }
    WAIT_UNTIL_SENT_BUT(0);
#endif
}
