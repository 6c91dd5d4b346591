import pytest

import gemmlab

# One kernel that behaves as FAULT says. SPARE changes nothing, and so widens the space.
SOURCE = """
__kernel void gemm(int M, int N, int K, __global const float *A, __global const float *B,
                   __global float *C) {
    const int n = get_global_id(0), m = get_global_id(1);
    if (m >= M || n >= N) return;
    float sum = SPARE * 0;
    for (int k = FAULT == 1; k < K; k++) sum += A[m * K + k] * B[k * N + n];
#if FAULT == 2
#error on purpose
#elif FAULT == 3
    ((volatile __global float *)C)[-(1L << 44)] = 0;
#elif FAULT == 4
    while (((volatile __global const float *)A)[0] != 1e30f) {}
#elif FAULT == 5
    if (fabs(sum) > 2048) sum += 1;  // ordinary data never shows this
#elif FAULT == 6
    for (int turn = 0; turn < 500000; turn++) sum += 0 * ((volatile __global const float *)A)[0];
#endif
    C[m * N + n] = sum;
}
"""


@pytest.fixture(scope="session")
def make_kernel():
    def make(comment=""):
        defines = {"FAULT": range(7), "SPARE": range(16)}
        return gemmlab.custom(SOURCE + comment, backend="opencl", name="mine", defines=defines)

    return make


@pytest.fixture
def problem():
    return gemmlab.Gemm.random(12, 20, 9)


@pytest.fixture
def search(problem, opencl, make_kernel):
    """The arguments of a search of three right configurations."""
    space = {"local_size": "4x4", "FAULT": 0, "SPARE": [0, 1, 2]}
    return {"problem": problem, "variant": make_kernel(), "device": opencl, "space": space}
