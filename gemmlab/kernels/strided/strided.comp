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

uniform int K, G;
uniform int a_offset, a_step, a_row, a_column;
uniform int b_offset, b_step, b_row, b_column;
uniform int c_offset, c_step, c_row, c_column;
layout(std430, binding = 0) readonly buffer BufferA { stored A[]; };
layout(std430, binding = 1) readonly buffer BufferB { stored B[]; };
layout(std430, binding = 2) buffer BufferC { stored C[]; };

#if A_INDEXED
layout(std430, binding = 3) readonly buffer BufferAIndex { int a_index[]; };
#define A_SLOT(g) a_index[g]
#else
#define A_SLOT(g) (g)
#endif
#if B_INDEXED
layout(std430, binding = 4) readonly buffer BufferBIndex { int b_index[]; };
#define B_SLOT(g) b_index[g]
#else
#define B_SLOT(g) (g)
#endif
#if C_INDEXED
layout(std430, binding = 5) readonly buffer BufferCIndex { int c_index[]; };
#define C_SLOT(g) c_index[g]
#else
#define C_SLOT(g) (g)
#endif

void main() {
    int t = GLOBAL_ID.x;
    int m = t % M, n = t / M % N, g = t / M / N;
    if (g >= G) return;

    int a_start = a_offset + A_SLOT(g) * a_step + m * a_row;
    int b_start = b_offset + B_SLOT(g) * b_step + n * b_column;
    real sum = real(0);
    for (int k = 0; k < K; k++) {
        real a = LOAD(A, a_start + k * a_column);
        real b = LOAD(B, b_start + k * b_row);
        sum = MAD(a, b, sum);
    }

    int address = c_offset + C_SLOT(g) * c_step + m * c_row + n * c_column;
    STORE(C, address, FINISH(float(sum), g, m, n));
}
