// Splits float32 operands into halves: x = (high + low) * scale, with a power of two for each row
// of A and each column of B, which puts its largest value between 2^14 and 2^15.
//
// A group takes a few such rows or columns, and finds their peaks before it splits them. Its items
// stand `across` wide along the lines in memory, four values each. The first groups take B.
// All the high halves come first, then the low ones, in lines that start on 16 bytes.

#define HELD 8  // quads in an item's registers; any more are read twice
#define FOR_HELD UNROLL for (int j = 0; j < HELD; j++)
// Keeps the compiler from working out every quad's address before a loop, in twice the registers.
#define OPAQUE(step) asm volatile("" : "+r"(step))

INLINE float from_lane(float value, int gap) {
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;" : "+f"(value) : "r"(gap));
    return value;
}

// An item's quads from the `batch`th on. Its first has `cells` before the end of the line.
INLINE void hold(float4 *held, __global const float *restrict X, int batch, uint step, bool along_k, int cells, int quads, bool aligned) {
    if (!along_k) OPAQUE(step);
    X += (ulong)batch * step, cells -= along_k ? batch * step : 0, quads -= batch;
    FOR_HELD held[j] = LOAD_QUAD(X + (ulong)step * j, 0, along_k ? cells - j * (int)step : j < quads ? cells : 0, aligned);
}

INLINE void split_operand(__global const float *restrict X, __global uint2 *restrict halves,
                          __global float *restrict scales, __local float *peaks, uint size, uint K,
                          uint members, uint group, bool along_k, uint across, bool aligned) {
    const uint item = (uint)get_local_id(0) % LOCAL_X, x = item % across, y = item / across, down = LOCAL_X / across;
    const uint width = along_k ? K : size, lines = along_k ? size : K, pitch = (width + 7) / 8 * 2;  // in quads
    const uint share = along_k ? down : 4 * across, groups = (size + share - 1) / share;
    const uint member = members == 1 ? 0 : group / groups, first = (group - member * groups) * share;
    // This item's quads start at (line, place), and follow K in steps of `step`.
    const uint line = along_k ? first + y : y, place = along_k ? x : first / 4 + x, step = along_k ? across : down;
    const int quads = line >= lines || place >= pitch ? 0 : ((along_k ? pitch - place : lines - line) + step - 1) / step;
    const int cells = line < lines ? width - 4 * place : 0;
    uint x_step = step * (along_k ? 4 : width), halves_step = step * (along_k ? 1 : pitch);
    X += (ulong)(member * lines + line) * width + 4 * place;
    halves += (ulong)(member * lines + line) * pitch + place;

    float4 held[HELD], peak = 0.0f;
    int batch = max(quads - 1, 0) / HELD * HELD;
#pragma unroll 1
    for (;; batch -= HELD) {  // backwards, so that the first are still held, and the next in a cache
        hold(held, X, batch, x_step, along_k, cells, quads, aligned);
        FOR_HELD peak = fmax(peak, fabs(held[j]));
        if (batch == 0) break;
    }

    // The peaks of a warp's lanes, and then of the warps that have the same rows or columns.
    float found[4] = {peak.x, peak.y, peak.z, peak.w};
    if (along_k) found[0] = fmax(fmax(peak.x, peak.y), fmax(peak.z, peak.w));
    const uint kinds = along_k ? 1 : 4, nearest = along_k ? 1 : across, warps = (along_k ? across : LOCAL_X) / 32;
#define FOR_FOUND UNROLL for (int j = 0; j < kinds; j++)
#define JOIN(most) FOR_FOUND UNROLL for (int gap = nearest; gap < (most); gap *= 2) found[j] = fmax(found[j], from_lane(found[j], gap))
    JOIN(32);
    if (warps > 1) {
        if (item % 32 < nearest) FOR_FOUND peaks[(item / 32 * nearest + item % 32) * kinds + j] = found[j];
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (uint other = 0; other < warps * nearest; other += 32) FOR_FOUND {
            found[j] = fmax(found[j], peaks[(along_k * y * warps + (other + item % 32) % (warps * nearest)) * kinds + j]);
        }
        JOIN(min(warps * nearest, 32u));
    }

    float inverse[4];
    UNROLL for (int j = 0; j < 4; j++) {
        const uint exponent = max(as_uint(found[j % kinds]) >> 23, 15u) - 14;  // of the scale, with float32's bias
        const uint own = along_k ? line : 4 * place + j;
        if (j < kinds && (along_k ? x : y) == 0 && own < size) scales[member * size + own] = as_float(exponent << 23);
        inverse[j] = as_float((254 - exponent) << 23);
    }
#pragma unroll 1
    while (true) {
        if (!along_k) OPAQUE(halves_step);
        __global uint2 *highs = halves + (ulong)batch * halves_step, *lows = highs + (ulong)(members * lines) * pitch;
        FOR_HELD if (batch + j < quads) {
            const float4 scaled = held[j] * (float4)(inverse[0], inverse[1], inverse[2], inverse[3]);
            const uint2 high = (uint2)(packed(scaled.x, scaled.y), packed(scaled.z, scaled.w));
            const float4 low = scaled - (float4)(unpacked_halves(high.x), unpacked_halves(high.y));
            highs[(ulong)halves_step * j] = high;
            lows[(ulong)halves_step * j] = (uint2)(packed(low.x, low.y), packed(low.z, low.w));
        }
        if ((batch += HELD) >= quads) break;
        hold(held, X, batch, x_step, along_k, cells, quads, aligned);
    }
}

KERNEL void split(int M, int N, int K, int a_members, int b_members, int b_groups,
                  __global const float *restrict A, __global uint2 *restrict A_halves, __global float *restrict A_scales,
                  __global const float *restrict B, __global uint2 *restrict B_halves, __global float *restrict B_scales) {
    __local float peaks[LOCAL_X];
    const int group = get_group_id(0);
    if (group < b_groups) split_operand(B, B_halves, B_scales, peaks, N, K, b_members, group, B_TRANSPOSED, B_ACROSS, B_ALIGNED);
    else split_operand(A, A_halves, A_scales, peaks, M, K, a_members, group - b_groups, !A_TRANSPOSED, A_ACROSS, A_ALIGNED);
}
