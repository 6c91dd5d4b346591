// Writes the tensor maps, which tell the copy engine the shapes of A, B and C and of the boxes
// that it is to move. One work-item describes each.

#define SET(field, type, values, ...)                                                      \
    asm volatile(SM_90A "tensormap.replace.tile." field ".shared::cta.b1024." type " [%0], " \
                 values ";" :: "r"(ADDRESS(map)), __VA_ARGS__ : "memory")
#define SET_AXIS(axis, size, box)                   \
    SET("global_dim", "b32", #axis ", %1", "r"(size)); \
    SET("box_dim", "b32", #axis ", %1", "r"(box));     \
    SET("element_stride", "b32", #axis ", %1", "r"(1))
#define EACH(a, b, c) (get_global_id(0) == 0 ? (a) : get_global_id(0) == 1 ? (b) : (c))

KERNEL void describe(int M, int N, int K, int a_members, int b_members, int batch, int height,
                     __global const half *A, __global const half *B, __global const half *C,
                     __global uint4 *maps) {
    volatile __local uint4 map[MAP_BYTES / 16] __attribute__((aligned(128)));
#if A_TRANSPOSED
#if B_TRANSPOSED
    const int columns = max(EACH(M, K, N), 1), rows = max(EACH(K, N, M), 1);
#else
    const int columns = max(EACH(M, N, N), 1), rows = max(EACH(K, K, M), 1);
#endif
#else
#if B_TRANSPOSED
    const int columns = max(EACH(K, K, N), 1), rows = max(EACH(M, N, M), 1);
#else
    const int columns = max(EACH(K, N, N), 1), rows = max(EACH(M, K, M), 1);
#endif
#endif
    const ulong pitch = (columns + 7) / 8 * 16;

    UNROLL for (int i = 0; i < MAP_BYTES / 16; i++) map[i] = 0;
    SET("global_address", "b64", "%1", "l"((ulong)EACH(A, B, C)));
    SET("rank", "b32", "%1", "r"(3 - 1));
    SET_AXIS(0, columns, DEPTH);
    SET_AXIS(1, rows, EACH(height, DEPTH, 16));
    SET_AXIS(2, EACH(a_members, b_members, batch), 1);
    SET("global_stride", "b64", "0, %1", "l"(pitch));
    SET("global_stride", "b64", "1, %1", "l"(pitch * rows));
    SET("elemtype", "b32", "%1", "n"(6));           // half
    SET("interleave_layout", "b32", "%1", "n"(0));  // none
    SET("swizzle_mode", "b32", "%1", "n"(3));       // 128 bytes
    SET("fill_mode", "b32", "%1", "n"(0));          // zeros
    UNROLL for (int i = 0; i < MAP_BYTES / 16; i++) maps[get_global_id(0) * MAP_BYTES / 16 + i] = map[i];
    asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
}
