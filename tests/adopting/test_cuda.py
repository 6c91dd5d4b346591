"""`adopt` on CUDA as it is written: a kernel, a template, or a whole program."""

import numpy as np
import pytest

import gemmlab
from gemmlab import Gemm, Reduce
from gemmlab.launches.clues import Clues
from gemmlab.own.options import read_options
from gemmlab.own.user_source import UserSource

PLAIN = """
__global__ void product(const float *x, const float *y, float *z, int high, int wide, int deep) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= high || j >= wide) return;
    float sum = 0;
    for (int p = 0; p < deep; p++) sum += x[i * deep + p] * y[p * wide + j];
    z[i * wide + j] = sum;
}
"""
TEMPLATE = """
template <typename T, int BM, int BN, int TM>
__global__ void strips(int M, int N, int K, const T *A, const T *B, T *C) {
    int top = blockIdx.y * BM + threadIdx.x / BN * TM, n = blockIdx.x * BN + threadIdx.x % BN;
    for (int m = top; m < top + TM; m++) {
        T sum = 0;
        for (int k = 0; k < K; k++) sum += A[m * K + k] * B[k * N + n];
        C[m * N + n] = sum;
    }
}
"""
HOST = """
int main() {
    const int rows = 16, columns = 32;
    dim3 grid(1024 / columns, 1024 / rows), block(rows * columns / 4);
    strips<float, rows, columns, 4><<<grid, block>>>(1024, 1024, 1024, a, b, c);
}
"""
TREE = """
__global__ void partial(const float *in, float *out, unsigned n) {
    extern __shared__ float sums[];
    unsigned me = threadIdx.x, at = blockIdx.x * blockDim.x + me;
    sums[me] = at < n ? in[at] : 0;
    for (unsigned alive = blockDim.x / 2; alive; alive /= 2) {
        __syncthreads();
        if (me < alive) sums[me] += sums[me + alive];
    }
    if (me == 0) out[blockIdx.x] = sums[0];
}
void launch(int n) { int threads = 128; partial<<<(n + 127) / 128, threads, 512>>>(x, y, n); }
"""


def adopt(source, problem, **known):
    return gemmlab.adopt(source, problem, seconds=600, **known)


@pytest.mark.parametrize(
    ("host", "size"),
    [
        ("product<<<dim3(4, 4), dim3(32, 4)>>>(a);", (32, 4)),
        ("int t = 8; dim3 g(1, 1), b(t, t / 2); product<<<g, b, 0, stream>>>(a);", (8, 4)),
        ("dim3 b = {16, 2}; product <<< grid_of(m, n), b >>> (a);", (16, 2)),
        ("dim3 b; b.x = 4; b.y = 8; product<<<g, b>>>(a);", (4, 8)),
        ("const dim3 b = dim3(SIDE, SIDE, 1); product<<<{2, 2}, b>>>(a);", (12, 12)),
        ("product<<<g, argc * 2>>>(a);", None),
    ],
)
def test_the_hosts_block_is_read(host, size):
    program = UserSource(
        f"#define SIDE 12\n{PLAIN}int main(int argc) {{ {host} }}", read_options(None, {})
    )
    assert Clues(program).host_size() == size


def test_a_program_keeps_its_hosts_block_and_hears_of_a_grid_that_is_swapped(capsys):
    host = """void f() {
        int wide = 64, high = 64;
        dim3 block(32, 4), grid((high + block.x - 1) / block.x, (wide + 3) / 4);
        product<<<grid, block>>>(a, b, c, wide, high, 8);
    }"""
    found = adopt(PLAIN + host, Gemm.random(70, 9, 29))
    assert 'launch=("M", "N")' in found.recipe
    assert found.default_local_size == (32, 4)
    assert "its host's grid would be 1×18×1, not 3×3×1" in capsys.readouterr().out
    adopt(PLAIN + host.replace("wide, high, 8", "high, wide, 8"), Gemm.random(70, 9, 29))
    assert "host" not in capsys.readouterr().out


def test_a_templates_arguments_are_guessed_to_suit_the_problem():
    found = adopt(TEMPLATE, Gemm.random(64, 64, 8))
    assert '"BM": 64, "BN": 64, "TM": 8, "T": "float"' in found.recipe
    assert 'grid=("cdiv(N, BN)", "cdiv(M, BM)")' in found.recipe


def test_a_templates_arguments_come_from_the_host_and_are_tunable():
    problem = Gemm.random(32, 64, 8)
    found = adopt(TEMPLATE + HOST, problem, defines={"TM": [4, 2]})
    assert '"BM": 16, "BN": 32' in found.recipe
    assert gemmlab.run(problem, found, params={"TM": 2}).config.local_size == (256, 1)


def test_a_tree_in_dynamic_shared_memory():
    found = adopt(TREE, Reduce.random(5000))
    assert found.default_local_size == (128,)
    assert gemmlab.run(Reduce.random(777), found).check.status == "pass"


@pytest.mark.parametrize(
    ("body", "op", "launch"),
    [
        ("if (i < n) atomicAdd(total, in[i]);", "sum", ("row_length",)),
        (
            """float sum = 0;
            for (int at = 16 * i; at < min(16 * i + 16, n); at++) sum += in[at];
            for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
            if (threadIdx.x % 32 == 0) atomicAdd(&total[0], sum);""",
            "sum",
            ("cdiv(row_length, 16)",),
        ),
        (  # every block of a larger launch would find the same minimum
            """float least = INFINITY;
            for (int at = 0; at < n && threadIdx.x == 0; at++) least = fminf(least, in[at]);
            if (threadIdx.x == 0) total[blockIdx.x] = least;""",
            "min",
            None,
        ),
    ],
    ids=["an atomic a term", "an atomic a warp", "one block"],
)
def test_a_reduction_gets_no_surplus_blocks(body, op, launch):
    source = f"""__global__ void all(float *total, const float *in, int n) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        {body}
    }}"""
    found = adopt(source, Reduce.random(50, op=op))
    assert found.options.launch == launch
    assert gemmlab.run(Reduce.random(77, op=op), found).check.status == "pass"


def test_a_warp_for_each_row_of_a_matrix_times_a_vector(capsys):
    source = """__global__ void mv(const float *a, const float *x, float *y, int M, int K) {
        int m = blockIdx.x * blockDim.y + threadIdx.y;
        if (m >= M) return;
        float sum = 0;
        for (int k = 0; k < K; k += 32) sum += a[m * K + k + threadIdx.x] * x[k + threadIdx.x];
        for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
        if (threadIdx.x == 0) y[m] = sum;
    }
    void launch(int M, int K) { mv<<<(M + 3) / 4, dim3(32, 4)>>>(a, x, y, M, K); }"""
    assert adopt(source, Gemm.random(8, 1, 32)).default_local_size == (32, 4)
    assert "but not on GEMM 45×1×29" in capsys.readouterr().out


def test_explain_has_an_architectures_registers_with_no_gpu():
    run = gemmlab.run(Gemm.random(32, 32, 32), adopt(PLAIN, Gemm.random(8, 9, 10), quiet=True))
    told = str(gemmlab.explain(run, architecture="sm_75"))
    assert "thread on sm_75" in told
    assert "of 32 warps" in told
    assert "at most" not in told


@pytest.mark.parametrize(
    "statement",
    [
        "fragment<accumulator, 16, 16, 16, float> c; load_matrix_sync(c, y, 16, mem_row_major);",
        "atomicAdd(&launches, 1);",
    ],
)
def test_explain_has_the_registers_of_a_kernel_whose_accesses_cannot_be_counted(statement):
    source = f"""#include <mma.h>
    using namespace nvcuda::wmma;
    __device__ int launches;
    __global__ void each(float *y) {{
        __shared__ float fixed[1024];
        extern __shared__ float given[];
        {statement}
        fixed[threadIdx.x] = given[threadIdx.x] = y[threadIdx.x];
        __syncthreads();
        y[threadIdx.x] = fixed[31 - threadIdx.x] + given[31 - threadIdx.x];
    }}"""
    y = np.zeros(256, np.float32)
    kernel = gemmlab.custom(source, kind="call", grid=(1,), local_size=32)
    run = gemmlab.run(gemmlab.Call({"y": y, "given": 3072}, expect={"y": y}), kernel)
    why = gemmlab.explain(run, architecture="sm_75")
    told = " ".join(str(why).split())
    assert not why.reasons
    assert "No reasons are ranked" in told
    assert "thread on sm_75" in told
    assert "Shared memory a block 16" in told
    assert "4 of 32 warps, by shared memory" in told  # 64 KiB over 4 and 12
    assert "Sectors" not in told
    assert why.figure().get_figheight() > 0


def test_a_block_of_one_axis_may_be_given_for_a_grid_of_two():
    source = PLAIN.replace("blockIdx.y * blockDim.y + threadIdx.y", "blockIdx.y")
    found = gemmlab.adopt(source, Gemm.random(45, 37, 29), local_size=32)
    run = gemmlab.run(Gemm.random(70, 9, 5), found)
    assert (run.check.status, run.config.local_size) == ("pass", (32, 1))


def test_a_warp_that_multiplies_matrices_need_not_read_its_ids():
    source = """
    #include <mma.h>
    using namespace nvcuda::wmma;
    __global__ void product(int M, int N, int K, const half *A, const half *B, float *C) {
        fragment<matrix_a, 16, 16, 16, half, row_major> a;
        fragment<matrix_b, 16, 16, 16, half, row_major> b;
        fragment<accumulator, 16, 16, 16, float> sums;
        fill_fragment(sums, 0.0f);
        for (int k = 0; k < K; k += 16) {
            load_matrix_sync(a, A + blockIdx.y * 16 * K + k, K);
            load_matrix_sync(b, B + k * N + blockIdx.x * 16, N);
            mma_sync(sums, a, b, sums);
        }
        store_matrix_sync(C + blockIdx.y * 16 * N + blockIdx.x * 16, sums, N, mem_row_major);
    }"""
    found = gemmlab.adopt(source, Gemm.random(32, 48, 64))
    assert gemmlab.run(Gemm.random(80, 16, 32), found).check.status == "pass"


def test_a_trees_launch_follows_the_macro_that_counts_its_terms():
    source = """
    __global__ void total(int rows, int row_length, const float *X, float *Y) {
        float sum = 0;
        for (int term = 0; term < TERMS; term++) {
            int i = (blockIdx.x * TERMS + term) * blockDim.x + threadIdx.x;
            if (i < row_length) sum += X[blockIdx.y * row_length + i];
        }
        atomicAdd(Y + blockIdx.y, sum);
    }"""
    problem = Reduce.random((3, 300), axis=1)
    found = gemmlab.adopt(source, problem, defines={"TERMS": [4, 2]})
    assert found.options.launch[0] == "cdiv(row_length, TERMS)"
    assert gemmlab.run(problem, found, params={"TERMS": 2}).check.status == "pass"


WARP_SUM = """
__global__ void total(const float *X, float *Y, int rows, int row_length) {
    float v = 0;
    for (int i = threadIdx.x; i < row_length; i += blockDim.x) v += X[blockIdx.x * row_length + i];
    for (int k = 16; k; k /= 2) v += __shfl_down_sync(~0u, v, k);
    if (threadIdx.x == 0) Y[blockIdx.x] = v;
}
"""


def test_a_kernel_that_shuffles_gets_a_whole_warp():
    problem = Reduce.random((5, 100), axis=1)
    found = adopt(WARP_SUM, problem)
    run = gemmlab.run(problem, found)
    assert (run.config.local_size, run.check.status) == ((32,), "pass")
    narrow = gemmlab.custom(WARP_SUM, grid=("rows",), local_size=16)
    (finding,) = gemmlab.sanitize(problem, narrow)
    assert "lane 16, which lies beyond the block's end" in finding.message


def test_a_call_that_is_exact_only_from_zeros_says_so():
    with pytest.raises(gemmlab.AdoptionError, match="small integers and an output of zeros"):
        adopt(WARP_SUM.replace("] = v", "] += v"), Reduce.random((5, 100), axis=1))
