// Epilogue. FINISH turns the sum of cell (g, m, n) into alpha * sum + beta * c + bias.
// A kernel ends its parameters with EPILOGUE_PARAMETERS, and has M and N in scope.

#if HAS_C
#define C_PARAMETERS , float beta, __global const stored *restrict C_in
#define PLUS_C(g, m, n) + beta * (float)LOAD(C_in, ((g) * M + (m)) * N + (n))
#else  // with beta = 0, c is not even read, so its NaNs stay out
#define C_PARAMETERS
#define PLUS_C(g, m, n)
#endif

#if HAS_BIAS
#define BIAS_PARAMETERS , __global const stored *restrict bias
#define PLUS_BIAS(n) + (float)LOAD(bias, n)
#else
#define BIAS_PARAMETERS
#define PLUS_BIAS(n)
#endif

#if INT8 || FP16X3
// The scales of the sum's row and column. The smaller goes first, so that only a result overflows.
INLINE float rescaled(float sum, float a, float b) { return sum * fmin(a, b) * fmax(a, b); }
#define SCALE_PARAMETERS , int a_scales_step, int b_scales_step, __global const float *A_scales, __global const float *B_scales
#define ROW_SCALE(g, m) A_scales[(g) * a_scales_step + (m)]
#define COLUMN_SCALE(g, n) B_scales[(g) * b_scales_step + (n)]
#define SCALED(sum, g, m, n) rescaled(sum, ROW_SCALE(g, m), COLUMN_SCALE(g, n))
#else
#define SCALE_PARAMETERS
#define SCALED(sum, g, m, n) (float)(sum)
#endif

#define EPILOGUE_PARAMETERS float alpha C_PARAMETERS BIAS_PARAMETERS SCALE_PARAMETERS
#define FINISH_SCALED(scaled, g, m, n) (alpha * (scaled) PLUS_C(g, m, n) PLUS_BIAS(n))
#define FINISH(sum, g, m, n) FINISH_SCALED(SCALED(sum, g, m, n), g, m, n)

// Four columns from n on. Cells outside the matrix become zero.
#define FINISH_IF(sum, g, m, n) ((m) < M && (n) < N ? FINISH(sum, g, m, n) : 0.0f)
#define FINISH4(sums, g, m, n)                                                  \
    (float4)(FINISH_IF((sums).x, g, m, n), FINISH_IF((sums).y, g, m, (n) + 1),  \
             FINISH_IF((sums).z, g, m, (n) + 2), FINISH_IF((sums).w, g, m, (n) + 3))
