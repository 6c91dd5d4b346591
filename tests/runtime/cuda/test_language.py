"""What CUDA's device language means. With a GPU, each test runs on it and on the emulation."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gemmlab.runtime.discovery import matching_devices
from gemmlab.runtime.messages import Inspect
from gemmlab.runtime.plan import Block, Use
from gemmlab.runtime.worker import worker_for
from tests.runtime.cuda.launches import launch_of, output_of

LANES = np.arange(64) % 32
I = np.arange(64)  # noqa: E741 - the kernels' i
HALVES = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
GROUPS = """#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
namespace cg = cooperative_groups;
"""


@pytest.fixture
def outputs():
    """Of each device. NVRTC must take the kernel too, so that the emulation invents no CUDA."""

    def run(launch, x=None):
        devices = matching_devices("cuda")
        assert worker_for(devices[0]).ask(Inspect(devices[0], launch, "sm_80")).registers
        return [output_of(device, launch, x) for device in devices]

    return run


def all_of(outputs, expressions, before="", setup=""):
    """Several expressions in one kernel, over two warps."""
    body = "".join(f"Y[{64 * n} + i] = {each};\n" for n, each in enumerate(expressions))
    launch = launch_of(setup + body, before, threads=(16, 4, 1))
    for found in outputs(launch, np.tile(I, len(expressions))):
        for row, (text, expected) in zip(found.reshape(-1, 64), expressions.items(), strict=True):
            assert_allclose(row, expected, rtol=1e-5, err_msg=text)


def test_a_loop_over_a_braced_list(outputs):
    setup = "int sum = 0; for (int k : {i, 2, 3}) sum += k;"
    all_of(outputs, {"sum": I + 5}, setup=setup)


def test_shuffles_and_votes(outputs):
    all_of(
        outputs,
        {
            "__shfl_sync(~0u, X[i], 35)": I - LANES + 3,
            "__shfl_sync(~0u, X[i], 1, 8)": I - I % 8 + 1,
            "__shfl_down_sync(~0u, X[i], 5)": np.where(LANES < 27, I + 5, I),
            "__shfl_down_sync(~0u, double(X[i]), 5, 16)": np.where(I % 16 < 11, I + 5, I),
            "__shfl_up_sync(~0u, i, 3, 8)": np.where(I % 8 >= 3, I - 3, I),
            "__shfl_xor_sync(~0u, X[i], 6)": I ^ 6,
            "__shfl_xor_sync(~0u, X[i], 8, 8)": np.where(I & 8, I - 8, I),
            "i % 32 < 4 ? __shfl_sync(15, i, 2) : -1": np.where(LANES < 4, I - LANES + 2, -1),
            "i % 32 < 8 ? __shfl_down_sync(255, X[i], 4) : 0": np.where(LANES < 4, I + 4, 0),
            "__ballot_sync(~0u, i % 32 < 3)": 7,
            "__any_sync(~0u, i == 40) + 2 * __all_sync(~0u, i < 40)": np.where(I < 32, 2, 1),
            "__popc(__match_any_sync(~0u, i / 3))": np.bincount(I // 3 + I // 32)[I // 3 + I // 32],
            "__reduce_add_sync(~0u, i) + __reduce_max_sync(~0u, i)": np.where(I < 32, 527, 1583),
            "__syncthreads_count(i % 3 == 0)": 22,
            "__syncthreads_and(i < 64) + 2 * __syncthreads_or(i == 64)": 1,
        },
    )


def test_cooperative_groups(outputs):
    setup = """auto block = cg::this_thread_block();
        cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
        auto eight = cg::tiled_partition<8>(warp);
        cg::thread_group four = cg::tiled_partition(block, 4);
        four.sync(); eight.sync(); cg::sync(block);"""
    expressions = {
        "block.thread_rank() + block.size()": I + 64,
        "10 * warp.meta_group_rank() + warp.meta_group_size()": I // 32 * 10 + 2,
        "10 * eight.meta_group_rank() + eight.meta_group_size()": LANES // 8 * 10 + 4,
        "four.thread_rank()": I % 4,
        "cg::reduce(warp, X[i], cg::plus<float>{})": np.where(I < 32, 496, 1520),
        "cg::reduce(eight, X[i], cg::greater<float>{})": I | 7,
        "eight.shfl_down(i, 2)": np.where(I % 8 < 6, I + 2, I),
        "eight.ballot(i % 2)": 0xAA,
        "cg::exclusive_scan(eight, 2)": I % 8 * 2,
        "cg::this_grid().thread_rank()": I,
    }
    all_of(outputs, expressions, GROUPS, setup)


def test_the_active_lanes_as_a_group(outputs):
    body = """Y[i] = 0;
        if (i % 4 == 1) {
            auto active = cg::coalesced_threads();
            const int rank = active.thread_rank(), next = active.shfl_down(i, 1);
            Y[i] = rank + 10 * next + 1000 * cg::reduce(active, 1, cg::plus<int>{});
        }"""
    for found in outputs(launch_of(body, GROUPS)):
        assert_array_equal(found[1::4], I[:8] + 10 * np.minimum(I[5:37:4], 29) + 8000)


def test_maths_and_the_standard_headers(outputs):
    before = "__constant__ float table[2] = {3, 5};\n"
    before += "template <class T, int N> __device__ constexpr T times(T x) { return x * N; }\n"
    expressions = {
        "__expf(X[i] / 64) + std::sqrt(X[i]) + rsqrtf(X[i] + 1)": (
            np.exp(I / 64) + np.sqrt(I) + (I + 1) ** -0.5
        ),
        "fmaxf(-INFINITY, min(i, 7u)) + max(-FLT_MAX, NAN) / FLT_MAX": np.minimum(I, 7) - 1,
        "pow(X[i], 2) + abs(-i) + std::min<uint32_t>(i, 3)": I**2 + I + np.minimum(I, 3),
        "ceil(i / 2) + pow(i, 2) + std::fmaxf(i, 3)": I // 2 + I**2 + np.maximum(I, 3),
        "table[i % 2] * times<float, 2>(1)": np.where(I % 2, 10, 6),
        "__dp4a(0x01FF0203, i, 1) + __byte_perm(0x0201, 0x0403, 0x7715)": 3 * I + 1 + 0x0204,
        "__float2int_rn(X[i] / 2) + __ldg(X + i)": np.rint(I / 2) + I,
        "reinterpret_cast<const float4 *>(X)[i / 4].w": I | 3,
        "[&] { float x; std::memcpy(&x, X + i, sizeof x); return x; }()": I,
        "std::numeric_limits<float>::lowest() == -FLT_MAX && sizeof(int64_t) == 8": 1,
    }
    all_of(outputs, expressions, before)


@pytest.mark.parametrize(
    ("name", "dtype"), [("half", np.float16), ("bfloat16", ml_dtypes.bfloat16)]
)
def test_narrow_floats_round_as_numpys_at_and_beside_every_tie(outputs, name, dtype):
    with np.errstate(all="ignore"):
        values = np.arange(1 << 16, dtype=np.uint16).view(dtype).astype("f4")
        ties = values / 2 + np.roll(values, -1) / 2
        x = np.concatenate([values, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
        expected = x.astype(dtype).astype("f4")
    body = f"Y[i] = __{name}2float(__float2{name}(X[i]));"
    for found in outputs(launch_of(body, HALVES, threads=(256, 1, 1), blocks=(1024, 1, 1)), x):
        assert_array_equal(found, expected)


def test_half_arithmetic(outputs):
    setup = "half h = X[i]; half2 two = __floats2half2_rn(i, 1); two *= two; nv_bfloat16 b = X[i];"
    expressions = {
        "float(h + half(2048.0f))": (I.astype("f2") + np.float16(2048)).astype("f4"),
        "__low2float(__hfma2(two, __half2half2(1.0f), two)) + float(two.y)": (
            2 * (I**2).astype("f2").astype("f4") + 1
        ),
        "float(b * b)": (I**2).astype(ml_dtypes.bfloat16).astype("f4"),
        "h > half(3.0f)": I > 3,
    }
    all_of(outputs, expressions, HALVES, setup)


def test_shared_memory_in_each_way_that_it_is_declared(outputs):
    before = """__shared__ int outside[64];
        #define TILE(name) \\
            __shared__ float name[2][32];
        template <class T, int N> struct Box { T cells[N]; };
        template <int N> __device__ float *scratch() { static __shared__ float s[N]; return s; }
        """
    body = """// __shared__ float commented[1];
        __shared__ __align__(16) float a[64],
                                       one;
        alignas(16) __shared__ Box<float, (2 > 1) * 64> box;
        volatile __shared__ float v[64];
        extern __shared__ float dynamic[];
        extern __shared__ __align__(16) unsigned char bytes[];
        TILE(first) TILE(second)
        a[i] = box.cells[i] = dynamic[i] = scratch<64>()[i] = outside[i] = i;
        v[i] = first[i / 32][i % 32] = second[i / 32][i % 32] = i;
        if (i == 9) one = sizeof a;
        __syncthreads();
        const int j = 63 - i;
        Y[i] = one + a[j] + box.cells[j] + ((float *)bytes)[j] + scratch<64>()[j] + outside[j]
             + v[j] + first[j / 32][j % 32] + second[j / 32][j % 32] + __LINE__;"""
    for found in outputs(launch_of(body, before, threads=(64, 1, 1), shared=100_000 // 2)):
        assert_array_equal(found, 256 + 8 * (63 - I) + 22)


def test_atomics_and_threads_that_leave_before_a_barrier(outputs):
    body = """__shared__ unsigned count, top;
        if (i == 0) count = top = Y[0] = 0;
        if (i >= 40) return;
        __syncthreads();
        atomicAdd(Y, X[i]); atomicInc(&count, 100); atomicMax(&top, unsigned(i));
        __syncthreads();
        if (i == 1) Y[1] = count, Y[2] = atomicCAS(&top, 39u, 7u), Y[3] = atomicExch(&top, 0u);"""
    for found in outputs(launch_of(body, threads=(64, 1, 1))):
        assert list(found[:4]) == [780, 40, 39, 7]


@pytest.mark.parametrize(("m", "n"), [(16, 16), (32, 8)])
def test_warp_matrices(outputs, m, n):
    body = f"""using namespace nvcuda;
        __shared__ __align__(32) half halves[1024];
        for (int j = i; j < 1024; j += 64) halves[j] = X[j];
        __syncthreads();
        wmma::fragment<wmma::matrix_a, {m}, {n}, 16, half, wmma::row_major> a;
        wmma::fragment<wmma::matrix_b, {m}, {n}, 16, half, wmma::col_major> b;
        wmma::fragment<wmma::accumulator, {m}, {n}, 16, float> c;
        wmma::fill_fragment(c, 1.0f);
        wmma::load_matrix_sync(a, halves, 16);
        wmma::load_matrix_sync(b, halves + 512 + i / 32 * 256, 16);
        for (int twice = 0; twice < 2; twice++) wmma::mma_sync(c, a, b, c);
        for (int e = 0; e < c.num_elements; e++) c.x[e] *= 3;
        wmma::store_matrix_sync(Y + i / 32 * 256, c, {n}, wmma::mem_row_major);"""
    x = np.random.default_rng(0).integers(-4, 5, 1024)
    a, b = x[: m * 16].reshape(m, 16), x[512:].reshape(2, 16, 16)[:, :n]
    for found in outputs(launch_of(body, "#include <mma.h>\n", threads=(64, 1, 1)), x):
        assert_array_equal(found[:512].reshape(2, m, n), 3 * (1 + 2 * a @ b.swapaxes(1, 2)))


def test_a_template_takes_a_struct_that_holds_a_pointer(outputs):
    text = """struct Row { int step; const float *cells; };
        namespace own { template <int N, class T> __global__ void add(Row row, T *Y) {
            Y[threadIdx.x] = row.cells[threadIdx.x] * row.step + N; } }"""
    launch = launch_of("")
    row = Block(np.array([3, 0, 0, 0], "i4").tobytes(), "value")
    arguments = {"row": row, "X": Use("X", member_offset=8), "Y": Use("Y", writes=True)}
    source = replace(launch.source, body=text)
    launch = replace(launch, source=source, entry="own::add<2, float>", arguments=arguments)
    for found in outputs(launch):
        assert_array_equal(found, 3 * I[:32] + 2)
