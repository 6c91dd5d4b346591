"""A CUDA kernel gets the same hints as any other, in CUDA's words."""

import re

import pytest

import gemmlab
from gemmlab import Gemm, Reduce, custom
from gemmlab.jobs.vocabulary import translated
from gemmlab.languages.cuda import CUDA
from gemmlab.runs.run import diagnosis_of
from gemmlab.views.run_card import run_card
from tests.own_kernels import changed, line_of

NAIVE = """\
__global__ void gemm(int M, int N, int K, const float *A, const float *B, float *C) {
    int n = blockIdx.x * blockDim.x + threadIdx.x, m = blockIdx.y * blockDim.y + threadIdx.y;
    if (m >= M || n >= N) return;
    float sum = 0;
    for (int k = 0; k < K; k++) sum += A[m * K + k] * B[k * N + n];
    C[m * N + n] = sum;
}
"""
TREE = """\
__global__ void reduce(int row_length, const float *X, float *Y) {
    __shared__ float part[64];
    int x = threadIdx.x;
    part[x] = 0;
    for (int i = x; i < row_length; i += blockDim.x) part[x] += X[i];
    for (int alive = blockDim.x / 2; alive > 0; alive /= 2) {
        __syncthreads();
        if (x < alive) part[x] += part[x + alive];
    }
    if (x == 0) Y[0] = part[0];
}
"""
PRODUCT = Gemm.random(13, 11, 9)


@pytest.fixture
def emulation():
    found = [each for each in gemmlab.devices() if each.is_emulation]
    return found[0] if found else pytest.skip("there is no C++ compiler")


def shown(run):
    diagnosis_of(run, seconds=300)
    text = repr(run)
    assert not re.search(r"(?i)\b(?:work-)?items?\b|group|local (?:memory|array|id)", text), text
    return text


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("k = 0", "k = 1", "the first term"),
        ("if (m >= M || n >= N) return;", "", "rounded up to whole blocks, 16×16 threads"),
        ("blockIdx.y * blockDim.y + ", "", "The blocks along launch axis 1 write the same"),
        ("float sum", "int sum", "right with `sum` as float"),
        ("k * N + n", "k * N + n / 2", "Thread ("),
    ],
)
def test_a_wrong_product(emulation, old, new, words):
    assert words in shown(
        gemmlab.run(PRODUCT, custom(changed(NAIVE, (old, new))), device=emulation)
    )


def test_an_uneven_tree(emulation):
    kernel = custom(TREE, grid=(1,), local_size=48)
    run = gemmlab.run(Reduce.random(100), kernel, device=emulation)
    assert "in blocks of 16 or 32 threads" in shown(run)
    assert run.hints[0].line == line_of(TREE, "alive /= 2")


def test_a_shuffle_that_is_taken_to_span_the_block(emulation):
    source = (
        TREE[: TREE.index("    for (int alive")]
        + """\
    float sum = part[x];
    for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_down_sync(~0u, sum, lanes);
    if (x == 0) Y[0] = sum;
}
"""
    )
    run = gemmlab.run(
        Reduce.random(100), custom(source, grid=(1,), local_size=64), device=emulation
    )
    assert "spans one warp" in shown(run)
    assert run.hints[0].line == line_of(source, "__shfl")


def test_a_kernel_that_combines_its_warps_is_not_told_to(emulation):
    source = """
    __device__ float of_warp(float sum) {
        for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_down_sync(~0u, sum, lanes);
        return sum;
    }
    __global__ void total(const float *X, float *Y, int row_length) {
        __shared__ float warps[32];
        float sum = 0;
        for (int i = threadIdx.x; i < row_length; i += blockDim.x) sum += X[i];
        sum = of_warp(sum);
        if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
        __syncthreads();
        if (threadIdx.x < 32) sum = of_warp(threadIdx.x < blockDim.x / 32 ? warps[threadIdx.x] : 0);
        if (threadIdx.x == 0) Y[0] = sum;
    }"""
    kernel = custom(source, grid=(1,), local_size=48)
    told = shown(gemmlab.run(Reduce.random(100), kernel, device=emulation))
    assert "wrong with 48, whose last warp is only part full" in told
    assert "spans one warp" not in told


def test_emulated_times_are_labelled(emulation):
    run = gemmlab.run(PRODUCT, custom(NAIVE), device=emulation)
    assert "a trace of all 4 blocks shows no fault" in shown(run)
    assert "whose times say nothing of a GPU's" in repr(run)
    assert "emulated on a CPU" in run_card(run)


def test_a_built_in_kernel_takes_the_same_hardware_through_another_api(emulation):
    study = gemmlab.compare(PRODUCT, [custom(NAIVE), "auto"], devices=emulation, progress=False)
    mine, automatic = study.trials
    assert (mine.ok, automatic.ok, mine.device.id) == (True, True, emulation.id)
    assert (automatic.device.kind, automatic.device.is_emulation) == ("cpu", False)


def test_code_in_a_message_stays_as_it_is():
    text = "Work-item 3 of a group reads `group` and group[2] in group.cu.\n   7 | int group = 1;"
    assert translated("An item's sum", CUDA.words) == "A thread's sum"
    assert translated(text, CUDA.words) == text.replace(
        "Work-item 3 of a group", "Thread 3 of a block"
    )
