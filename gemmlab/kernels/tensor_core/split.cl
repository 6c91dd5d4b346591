// Splits float32 operands into halves: x = (high + low) * scale, with a power of two for each row
// of A and each column of B, which puts its largest value between 2^14 and 2^15.
//
// A group takes `share` such lines, and finds their peaks before it splits them. The first groups
// take B. However an operand lies, its halves lie along K and end in zeros: all the high ones, and
// then the low ones.

#define HELD 8  // quads in an item's registers; any more are read twice
// Neighbouring items read neighbouring cells. Where those are of different lines, an item takes a
// run of two quads, so that its writes are longer.
#define RUN (along_k ? 1 : 2)
#define SHARERS (LOCAL_X / share)  // the items that have one line
#define K_OF(j) (4 * ((j) / RUN * RUN * SHARERS + (j) % RUN))
#define FOR_HELD(stride) UNROLL for (int j = 0; j < HELD; j += stride)

// An item's quads from `k` on, of a line of `length` cells that lie `spacing` apart.
INLINE void hold(float4 *held, __global const float *restrict X, int k, int length, uint spacing, bool along_k, int share) {
    if (!along_k) asm volatile("" : "+r"(spacing));  // else all addresses are worked out early, in many registers
    X += (ulong)k * spacing, length -= k;
    FOR_HELD(1) {
        __global const float *quad = X + (ulong)spacing * K_OF(j);
        held[j] = along_k ? LOAD_QUAD(quad, 0, length - K_OF(j), K_ALIGNED) : LOAD_SPACED(quad, 0, spacing, length - K_OF(j));
    }
}

// The largest among the lanes whose numbers differ by multiples of `nearest`, within `span`.
INLINE float warp_peak(float peak, int nearest, int span) {
    UNROLL for (int gap = nearest; gap < span; gap *= 2) {
        float other;
        asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, 0xffffffff;" : "=f"(other) : "f"(peak), "r"(gap));
        peak = fmax(peak, other);
    }
    return peak;
}

INLINE void split_operand(__global const float *restrict X, __global ushort *restrict halves, __global float *restrict scales,
                          __local float *peaks, uint size, int K, int pitch, uint members, uint group, bool along_k, int share) {
    const uint item = (uint)get_local_id(0) % LOCAL_X, lane = item % 32, groups = (size + share - 1) / share;
    const uint own = along_k ? item / SHARERS : item % share, rank = along_k ? item % SHARERS : item / share;
    const uint member = members == 1 ? 0 : group / groups, line = (group - member * groups) * share + own;
    const int length = line < size ? K : 0, start = 4 * RUN * rank, batch = K_OF(HELD);
    const uint spacing = along_k ? 1 : size;
    X += (ulong)(member * size) * K + (ulong)line * (along_k ? K : 1);

    float4 held[HELD], peaks4 = 0.0f;
    int k = (uint)max(pitch - 1, 0) / batch * batch + start;
#pragma unroll 1
    for (;; k -= batch) {  // backwards, so that the first are still held, and the next in a cache
        hold(held, X, k, length, spacing, along_k, share);
        FOR_HELD(1) peaks4 = fmax(peaks4, fabs(held[j]));
        if (k < batch) break;
    }
    const uint lines_a_warp = along_k ? 1 : share, found = (along_k ? SHARERS : LOCAL_X) / 32 * lines_a_warp;
    float peak = warp_peak(fmax(fmax(peaks4.x, peaks4.y), fmax(peaks4.z, peaks4.w)), lines_a_warp, 32);
    if (found > 1) {  // the peaks of the warps that have these lines
        if (lane < lines_a_warp) peaks[item / 32 * lines_a_warp + lane] = peak;
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (uint i = 0; i < found; i += 32) peak = fmax(peak, peaks[along_k * own * found + (i + lane) % found]);
        peak = warp_peak(peak, lines_a_warp, min(found, 32u));
    }
    if (line >= size) return;

    const uint exponent = max(as_uint(peak) >> 23, 15u) - 14;  // of the scale, with float32's bias
    if (rank == 0) scales[member * size + line] = as_float(exponent << 23);
    __global ushort *highs = halves + (ulong)(member * size + line) * pitch, *lows = highs + (ulong)(members * size) * pitch;
#pragma unroll 1
    while (true) {
        FOR_HELD(RUN) if (k + K_OF(j) < pitch) {
            uint2 high[2], low[2];
            UNROLL for (int i = 0; i < RUN; i++) {
                float4 rest = held[j + i] * as_float((254 - exponent) << 23);
                high[i] = (uint2)(packed(rest.x, rest.y), packed(rest.z, rest.w));
                rest -= (float4)(unpacked_halves(high[i].x), unpacked_halves(high[i].y));
                low[i] = (uint2)(packed(rest.x, rest.y), packed(rest.z, rest.w));
            }
#define STORE_RUN(to, run) if (RUN == 1) *(__global uint2 *)(to) = run[0]; else *(__global uint4 *)(to) = (uint4)(run[0], run[1])
            STORE_RUN(highs + k + K_OF(j), high);
            STORE_RUN(lows + k + K_OF(j), low);
        }
        if ((k += batch) >= pitch) break;
        hold(held, X, k, length, spacing, along_k, share);
    }
}

KERNEL void split(int M, int N, int K, int pitch, int a_members, int b_members, int b_groups,
                  __global const float *restrict A, __global ushort *restrict A_halves, __global float *restrict A_scales,
                  __global const float *restrict B, __global ushort *restrict B_halves, __global float *restrict B_scales) {
    __local float peaks[LOCAL_X];
    const int group = get_group_id(0);
    if (group < b_groups) split_operand(B, B_halves, B_scales, peaks, N, K, pitch, b_members, group, B_TRANSPOSED, B_SHARE);
    else split_operand(A, A_halves, A_scales, peaks, M, K, pitch, a_members, group - b_groups, !A_TRANSPOSED, A_SHARE);
}
