// Writes the two tensor maps, which tell the copy engine the shapes of A and B and of the boxes
// that it is to fetch. Item 0 describes A, item 1 describes B.

#define SET(field, type, values, ...)                                                      \
    asm volatile(SM_90A "tensormap.replace.tile." field ".shared::cta.b1024." type " [%0], " \
                 values ";" :: "r"(ADDRESS(map)), __VA_ARGS__ : "memory")
#define SET_AXIS(axis, size, box)                   \
    SET("global_dim", "b32", #axis ", %1", "r"(size)); \
    SET("box_dim", "b32", #axis ", %1", "r"(box));     \
    SET("element_stride", "b32", #axis ", %1", "r"(1))

KERNEL void describe(int M, int N, int K, int a_members, int b_members, int height,
                     __global const half *A, __global const half *B, __global uint4 *maps) {
    volatile __local uint4 map[MAP_BYTES / 16] __attribute__((aligned(128)));
    const bool is_a = get_global_id(0) == 0;
    const int columns = max(is_a ? K : N, 1), rows = max(is_a ? M : K, 1);
    const ulong pitch = (columns + 7) / 8 * 16;

    UNROLL for (int i = 0; i < MAP_BYTES / 16; i++) map[i] = 0;
    SET("global_address", "b64", "%1", "l"((ulong)(is_a ? A : B)));
    SET("rank", "b32", "%1", "r"(3 - 1));
    SET_AXIS(0, columns, DEPTH);
    SET_AXIS(1, rows, is_a ? height : DEPTH);
    SET_AXIS(2, is_a ? a_members : b_members, 1);
    SET("global_stride", "b64", "0, %1", "l"(pitch));
    SET("global_stride", "b64", "1, %1", "l"(pitch * rows));
    SET("elemtype", "b32", "%1", "n"(6));           // half
    SET("interleave_layout", "b32", "%1", "n"(0));  // none
    SET("swizzle_mode", "b32", "%1", "n"(3));       // 128 bytes
    SET("fill_mode", "b32", "%1", "n"(0));          // zeros
    UNROLL for (int i = 0; i < MAP_BYTES / 16; i++) maps[get_global_id(0) * MAP_BYTES / 16 + i] = map[i];
    asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
}
