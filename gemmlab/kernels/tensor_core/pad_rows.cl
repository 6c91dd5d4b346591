// Copies a matrix so that each row starts on 32 bytes. One work-item moves 8 halves.

KERNEL void pad_rows(int chunks, int width, __global const ushort *restrict X,
                     __global uint4 *restrict padded) {
    const int chunk = get_global_id(0), per_row = (width + 15) / 16 * 2;
    if (chunk >= chunks) return;
    const int row = chunk / per_row, column = chunk % per_row * 8;
    uint bits[8];
    UNROLL for (int j = 0; j < 8; j++) bits[j] = column + j < width ? X[row * width + column + j] : 0;
    padded[chunk] = (uint4)(bits[0] | bits[1] << 16, bits[2] | bits[3] << 16,
                            bits[4] | bits[5] << 16, bits[6] | bits[7] << 16);
}
