"""What only CUDA's traces have: warps, threads that exit, and sites that a compiler makes."""

import numpy as np
import pytest

from gemmlab import Call, Reduce, custom, sanitize, trace
from gemmlab.jobs.job import prepare
from gemmlab.tracing import endless_loop, outside_reads_reach_result, recording
from tests.tracing.cuda_faults import HEAD, RIGHT, WRONG, case
from tests.tracing.test_accesses import spelt

BEFORE = HEAD.count("\n")


@pytest.mark.parametrize("body", RIGHT)
def test_a_right_kernel_has_no_findings(body):
    seen = trace(*case(body))
    assert (seen.findings, seen.complete, seen.output_matches) == ([], True, True)


@pytest.mark.parametrize("body", list(WRONG))
def test_a_fault_is_found_with_its_line_and_its_threads(body):
    (kind, cause, line, words), (found, *effects) = WRONG[body], sanitize(*case(body))
    assert (found.kind, found.cause, found.line) == (kind, cause, BEFORE + line)
    assert words in found.message
    assert [each.cause for each in effects] == (["local"] if "returns" in words else [])


STATEMENTS = {
    "y[i] += x[i + 1];": "x@12 y@8 y@8!",
    "{ float &own = y[3]; own = own * 2; }": "y@12 y@12!",
    "((float4 *)y)[1] = ((const float4 *)x)[i];": "x@32:16 y@16:16!",
    "((float2 *)y)[5] = make_float2(s, s);": "y@40:8!",
    "s += ((const float4 *)x)[1].z;": "x@24",
    "s += first(((const float4 *)x)[3]);": "x@48:16",
    "{ float3 v = ((const float3 *)x)[1]; s += v.x; }": "x@12 x@16 x@20",
    "{ Wide w = ((const Wide *)x)[1]; s += w.all[0]; }": "x@32:16 x@48:16",
    "((half *)y)[33] = __float2half(__half2float(((const half *)x)[3]));": "x@6:2 y@66:2!",
    "s += __ldg(x + 7);": "x@28",
    "memcpy(y + 20, x + 4, 8);": "x@16:8 y@80:8!",
    "atomicMax(n + 1, 3);": "n@4~",
    "tile[1][i] = s; s += tile[1][2];": "tile@24! tile@24",
    "extra[i] = s; s += ((float *)more)[2];": "extra@8! extra@8",
    "{ float own[4] = {}; own[i] = s; s += own[2]; }": "",
}


def test_each_statement_touches_just_its_bytes():
    head = """#include <cuda_fp16.h>
struct __align__(16) Wide { float all[8]; };
__device__ float first(float4 v) { return v.x; }
__global__ void each(const float *x, float *y, int *n) {
__shared__ float tile[2][4]; extern __shared__ float extra[]; extern __shared__ char more[];
int i = threadIdx.x + 2; float s = 1;
"""
    x, n = np.arange(64, dtype=np.float32), np.zeros(2, np.int32)
    call = Call({"x": x, "y": x, "n": n, "extra": 4}, expect={"y": x, "n": n})
    source = head + "\n".join(STATEMENTS) + "\n}"
    seen = trace(call, custom(source, kind="call", grid=(1,), local_size=1))
    assert (seen.untraced, seen.findings, seen.output_matches) == ((), [], True)
    assert (seen.main.arrays["tile"].shape, seen.main.arrays["tile"].type) == ((2, 4), "float")
    for line, (statement, wanted) in enumerate(STATEMENTS.items(), head.count("\n") + 1):
        found = map(spelt, seen.accesses[seen.accesses["line"] == line])
        assert sorted(found) == sorted(wanted.split()), statement


@pytest.mark.parametrize(
    ("loop", "cause"),
    [
        ("for (int k = 0; k < 4; k += n[0])", "endless"),
        ("for (int k = 0; k < 70000; k++)", "long"),
        ("for (int k = 0; k < 5000; k++)", None),
    ],
)
def test_only_a_loop_that_repeats_itself_is_called_endless(loop, cause):
    found = endless_loop(prepare(*case(f"y[i] = 0; if (i == 70)\n{loop} y[i] += x[i];")))
    assert (found and (found.cause, found.line)) == (cause and (cause, BEFORE + 2))


@pytest.mark.parametrize(
    ("body", "reaches"),
    [
        ("y[i] = fmaxf(x[i], x[i + 1]);", True),
        ("float t = x[i + 1]; y[i] = i < 99 ? t : 0;", False),
    ],
)
def test_whether_an_outside_read_reaches_the_result(body, reaches):
    assert outside_reads_reach_result(trace(*case(body))) is reaches


def test_a_missing_barrier_is_not_blamed_on_the_warp():
    body = "__shared__ float t[64]; s[me] = x[i];\nt[me] = x[i];\ny[i] = s[me ^ 1] + t[me ^ 32];"
    seen = trace(*case(body))
    assert [each.cause for each in seen.findings] == ["no barrier", "no barrier"]
    codes = [site.code for site in seen.main.sites if site.line == BEFORE + 3]
    assert sorted(codes) == ["s[me ^ 1]", "t[me ^ 32]", "y[i]"]


@pytest.mark.parametrize(
    ("change", "expected"),
    [(("", ""), []), ((" | }", " }"), ["race"]), (("x[k % 64]", "x[k / 899 * 128]"), ["overrun"])],
)
def test_a_block_that_is_too_long_is_traced_in_part(monkeypatch, change, expected):
    for limit in ("MOST_FOR_ALL", "MOST_RECORDS"):
        monkeypatch.setattr(recording, limit, 10_000)
    body = "y[i] = 0; for (int k = 0; k < 900; k++) { s[me] = x[k % 64]; | y[i] += s[63 - me]; | }"
    findings = sanitize(*case(body.replace(*change)))
    assert [each.kind for each in findings] == expected
    assert "only the first 78 accesses of each thread" in repr(findings)


def test_each_pass_of_a_reduction_has_its_own_arrays():
    source = """__global__ void sum(int rows, int row_length, const float *X, float *Y,
                                  int outputs) {
    __shared__ float s[32];
    int me = threadIdx.x, i = blockIdx.x * 32 + me;
    s[me] = i < row_length ? X[i] : 0;
    for (int step = 16; __syncwarp(), step; step /= 2) if (me < step) s[me] += s[me + step];
    if (!me) Y[blockIdx.x] = s[0];
}"""
    seen = trace(Reduce.random(100), custom(source, local_size=32))
    assert (seen.findings, seen.output_matches) == ([], True)
    assert [stage.group_count for stage in seen.stages] == [4, 1]
    last = seen.accesses[seen.accesses["stage"] == 1]
    assert last[last["line"] == 7][["array", "write"]].tolist() == [("s", False), ("Y", True)]


def test_what_is_not_followed_is_named():
    source = """#include <mma.h>
using namespace nvcuda::wmma;
__device__ int launches;
__global__ void each(const float *x, float *y) {
    fragment<accumulator, 16, 16, 16, float> tile;
    load_matrix_sync(tile, x + 8, 16, mem_row_major);
    store_matrix_sync(y, tile, 16, mem_row_major);
    atomicAdd(&launches, 1);
}"""
    x = np.zeros(256, np.float32)
    seen = trace(
        Call({"x": x}, expect={"y": x}), custom(source, kind="call", grid=(1,), local_size=32)
    )
    assert ([gap.line for gap in seen.untraced], seen.accesses.size) == ([3, 6, 7], 0)
    assert [(each.kind, each.line) for each in seen.findings] == [("overrun", 6)]


def test_an_absent_lane_is_not_blamed_for_what_a_kernel_keeps_between_launches():
    source = """__device__ int launches;
__global__ void each(float *y) { __shfl_down_sync(~0u, 1, 1); y[0] = launches++; }"""
    kernel = custom(source, kind="call", grid=(1,), local_size=1)
    assert sanitize(Call({}, expect={"y": np.ones(1, np.float32)}), kernel) == []


FRAGMENTS = """#include <mma.h>
using namespace nvcuda::wmma;
__global__ void each(const float *x, float *y) {
    __shared__ float s[256];
    fragment<accumulator, 16, 16, 16, float> tile, sum;
    fill_fragment(sum, 0);
    for (int i = threadIdx.x; i < 256; i += 64) s[i] = x[i];
    __syncthreads();
    load_matrix_sync(tile, s, 16, mem_row_major);
    for (int e = 0; e < tile.num_elements; e++) sum.x[e] += tile.x[e];
    store_matrix_sync(y + threadIdx.x / 32 * 256, sum, 16, mem_row_major);
}"""


@pytest.mark.parametrize(
    ("change", "expected", "words"),
    [
        (("", ""), [], ""),
        (
            ("__syncthreads", "__syncwarp"),
            [("race", (7, 9))],
            "(or another lane of its warp) reads",
        ),
        (("32 * 256", "32 * 128"), [("race", (11,))], "both write y[128]"),
        (("fill_fragment(sum, 0);", ""), [("unset", (5,))], "the variable sum"),
        (("i < 256", "i < 240"), [("unset", (9,))], "reads s[240] before it is set"),
    ],
)
def test_faults_with_fragments(change, expected, words):
    x = np.arange(256, dtype=np.float32)
    kernel = custom(FRAGMENTS.replace(*change), kind="call", grid=(1,), local_size=64)
    findings = sanitize(Call({"x": x}, expect={"y": np.tile(x, 2)}), kernel)
    assert [(each.kind, each.lines) for each in findings] == expected
    assert all(words in each.message for each in findings)


def test_a_race_is_found_where_dynamic_shared_memory_ends_within_a_wider_cell():
    source = """extern __shared__ float4 wide[];
__global__ void each(float *y) {
    if (threadIdx.x == 0) wide[0] = make_float4(0, 0, 0, 0);
    extern __shared__ float narrow[];
    narrow[5] = threadIdx.x; y[threadIdx.x] = narrow[5];
}"""
    y = np.zeros(8, np.float32)
    call = Call({"y": y, "narrow": 6}, expect={"y": y})
    (found,) = sanitize(call, custom(source, kind="call", grid=(1,), local_size=8))
    assert (found.kind, found.line) == ("race", 5)
    assert "wide[1]" in found.message
