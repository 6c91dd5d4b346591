// Writing results to a row-major C, where K may be split into parts.
// Launch axis 2 counts z = part * batch + g. A part's sums go out unfinished, in float32,
// and the combine kernel adds the parts up. Cells outside the matrix are skipped.

#if PARTIAL_SUMS
layout(std430, binding = 2) buffer BufferC { float C[]; };
layout(std430, binding = 2) buffer BufferC4 { vec4 C4[]; };
#define PUT(i, sum, z, m, n) C[i] = (sum)
#define PUT4(i, sums, z, m, n) C4[(i) >> 2] = (sums)
#else
layout(std430, binding = 2) buffer BufferC { stored C[]; };
layout(std430, binding = 2) buffer BufferC4 { stored4 C4[]; };
#define PUT(i, sum, z, m, n) STORE(C, i, FINISH(sum, z, m, n))
#define PUT4(i, sums, z, m, n)                                              \
    STORE4(C4, i, vec4(FINISH(sums.x, z, m, n), FINISH(sums.y, z, m, n + 1), \
                       FINISH(sums.z, z, m, n + 2), FINISH(sums.w, z, m, n + 3)))
#endif

void write_result(float sum, int z, int m, int n) {
    if (m < M && n < N) PUT((z * M + m) * N + n, sum, z, m, n);
}

void write_result4(vec4 sums, int z, int m, int n) {
#if N_ALIGNED
    if (m < M && n < N) PUT4((z * M + m) * N + n, sums, z, m, n);
#else
    write_result(sums.x, z, m, n);
    write_result(sums.y, z, m, n + 1);
    write_result(sums.z, z, m, n + 2);
    write_result(sums.w, z, m, n + 3);
#endif
}
