// One of Hopper's warpgroup products, on ones, from the far end of a very large local array.
#define WORDS (226 * 256)

__kernel __attribute__((reqd_work_group_size(128, 1, 1))) void probe(int one, __global float *result) {
    __local uint ones[WORDS];
    for (int i = get_local_id(0); i < WORDS; i += 128) ones[i] = 0x3C003C00 * one;
    asm volatile("//sm_90a fence.proxy.async.shared::cta;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);

    const ulong tile = ((uint)(ulong)(ones + WORDS - 4096) & 0x3FF80) >> 4 | 8UL << 16 | 16UL << 32;
    float a = 0.0f, b = 0.0f, c = 0.0f, d = 0.0f;
    asm volatile("//sm_90a wgmma.fence.sync.aligned;\n"
                 "//sm_90a wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 "
                 "{%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;\n"
                 "//sm_90a wgmma.commit_group.sync.aligned;\n"
                 "//sm_90a wgmma.wait_group.sync.aligned 0;"
                 : "+f"(a), "+f"(b), "+f"(c), "+f"(d) : "l"(tile) : "memory");
    if (get_local_id(0) == 0) result[0] = a == 16.0f && b == 16.0f && c == 16.0f && d == 16.0f;
}
