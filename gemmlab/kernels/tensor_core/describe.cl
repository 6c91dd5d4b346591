// Writes the tensor maps, which tell the copy engine the shapes of A and B and of the boxes
// that it is to move. Each is a stack of matrices of bytes, and its shape is
// (bytes in a line, lines, members, lines in a box).
//
// One work-item writes each of four: A, A's last tile, B, and B's last tile.

#define SET(field, type, values, ...)                                                      \
    asm volatile(SM_90A "tensormap.replace.tile." field ".shared::cta.b1024." type " [%0], " \
                 values ";" :: "r"((uint)(ulong)map), __VA_ARGS__ : "memory")
#define SET_AXIS(axis, size, box)                   \
    SET("global_dim", "b32", #axis ", %1", "r"(size)); \
    SET("box_dim", "b32", #axis ", %1", "r"(box));     \
    SET("element_stride", "b32", #axis ", %1", "r"(1))
#define MINE(a, b) (get_global_id(0) < 2 ? (a) : (b))

KERNEL void describe(int4 a_shape, int4 b_shape, __global const uchar *A, __global const uchar *B,
                     __global uint4 *maps) {
    volatile __local uint4 map[MAP_BYTES / 16] __attribute__((aligned(128)));
    const int4 shape = MINE(a_shape, b_shape);

    UNROLL for (int i = 0; i < MAP_BYTES / 16; i++) map[i] = 0;
    SET("global_address", "b64", "%1", "l"((ulong)MINE(A, B)));
    SET("rank", "b32", "%1", "r"(3 - 1));
    SET_AXIS(0, shape.x, LINE_BYTES);
    SET_AXIS(1, shape.y, get_global_id(0) % 2 ? (shape.y - 1) % shape.w + 1 : shape.w);
    SET_AXIS(2, shape.z, 1);
    SET("global_stride", "b64", "0, %1", "l"((ulong)shape.x));
    SET("global_stride", "b64", "1, %1", "l"((ulong)shape.x * shape.y));
    SET("elemtype", "b32", "%1", "n"(0));           // bytes
    SET("interleave_layout", "b32", "%1", "n"(0));  // none
    SET("swizzle_mode", "b32", "%1", "n"(3));       // 128 bytes
    SET("fill_mode", "b32", "%1", "n"(0));          // zeros
    UNROLL for (int i = 0; i < MAP_BYTES / 16; i++) maps[get_global_id(0) * MAP_BYTES / 16 + i] = map[i];
}
