// Strided, indexed batch GEMM. Nothing is packed: each operand says where its cells lie.
//
//     slot(g)              = index[g] if the operand has a list, else g
//     address(g, row, col) = offset + slot(g)*step + row*row_stride + col*column_stride
//
// Exchanged strides transpose, negative ones reverse, and zero repeats. A list gathers A or B,
// or scatters C; cells of C that no product addresses keep what they held.
//
// Work-item t makes one cell. m varies fastest, so neighbouring items write neighbouring
// cells only where C is column-major.

#if A_INDEXED
#define A_LIST __global const int *restrict a_index,
#define A_SLOT(g) a_index[g]
#else
#define A_LIST
#define A_SLOT(g) (g)
#endif
#if B_INDEXED
#define B_LIST __global const int *restrict b_index,
#define B_SLOT(g) b_index[g]
#else
#define B_LIST
#define B_SLOT(g) (g)
#endif
#if C_INDEXED
#define C_LIST __global const int *restrict c_index,
#define C_SLOT(g) c_index[g]
#else
#define C_LIST
#define C_SLOT(g) (g)
#endif

KERNEL void strided(
        int M, int N, int K, int G,
        __global const stored *restrict A, int a_offset, int a_step, int a_row, int a_column, A_LIST
        __global const stored *restrict B, int b_offset, int b_step, int b_row, int b_column, B_LIST
        __global stored *restrict C, int c_offset, int c_step, int c_row, int c_column, C_LIST
        EPILOGUE_PARAMETERS) {
    const int t = get_global_id(0);
    const int m = t % M, n = t / M % N, g = t / M / N;
    if (g >= G) return;

    const int a_start = a_offset + A_SLOT(g) * a_step + m * a_row;
    const int b_start = b_offset + B_SLOT(g) * b_step + n * b_column;
    real sum = (real)0;
    for (int k = 0; k < K; k++) {
        const real a = LOAD(A, a_start + k * a_column);
        const real b = LOAD(B, b_start + k * b_row);
        sum = MAD(a, b, sum);
    }

    const int address = c_offset + C_SLOT(g) * c_step + m * c_row + n * c_column;
    STORE(C, address, FINISH((float)sum, g, m, n));
}
