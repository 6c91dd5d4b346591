// A copy in 16-byte pieces. A workgroup takes one stretch of memory, its items side by side.

__kernel void copy(__global const uint4 *restrict source, __global uint4 *restrict target) {
    int first = get_group_id(0) * LOCAL_X * PIECES + get_local_id(0);
    for (int piece = 0; piece < PIECES; piece++)
        target[first + piece * LOCAL_X] = source[first + piece * LOCAL_X];
}
