"""A format for each operand of a user's kernel."""

import pytest

import gemmlab
from gemmlab import CompileError, ConfigError, Gemm, Reduce, custom
from tests.own_kernels import TREE

PROBLEM = Gemm.random(5, 7, 64)


def product(a, b, term, c="float", more="", store="C[m * N + n] = sum"):
    return f"""
    typedef struct {{ ushort d; uchar qs[16]; }} block_q4_0;
    __kernel void gemm(int M, int N, int K, __global const {a} *A, __global const {b} *B,
                       __global {c} *C{more}) {{
        int n = get_global_id(0), m = get_global_id(1);
        if (m >= M || n >= N) return;
        float sum = 0;
        for (int k = 0; k < K; k++) sum += {term};
        {store};
    }}"""


BLOCK = "B[(n * K + k) / 32]"
NIBBLE = f"(({BLOCK}.qs[k % 16] >> k % 32 / 16 * 4 & 15) - 8)"
SCALE = f"vload_half(0, (__global const half *)&{BLOCK}.d)"
Q4_0 = product("float", "block_q4_0", f"A[m * K + k] * {SCALE} * {NIBBLE}")
CODES = "A[m * K + k] * B[k * N + n]"
SCALES = ", __global const float *A_scales, __global const float *B_scales"
INT8 = product(
    "char", "char", CODES, more=SCALES, store="C[m * N + n] = sum * A_scales[m] * B_scales[n]"
)
HALF_A = product("half", "float", "vload_half(m * K + k, A) * B[k * N + n]")
HALF_C = product("float", "float", CODES, "half", store="vstore_half(sum, m * N + n, C)")
BITS_OF_B = product("float", "ushort", "A[m * K + k] * as_float((uint)B[k * N + n] << 16)")


@pytest.mark.parametrize(
    ("source", "formats", "precision"),
    [
        (HALF_A, {}, "mixed"),
        (HALF_C, {}, "fp32"),
        (BITS_OF_B, {"b": "bf16"}, "bf16"),
        (Q4_0, {"B": "q4_0"}, "q4_0"),
        (INT8, {"A": "int8", "B": "int8"}, "int8"),
    ],
    ids=["half A", "half C", "bfloat16", "q4_0", "int8"],
)
def test_each_operand_has_its_own_format(source, formats, precision):
    run = gemmlab.run(PROBLEM, custom(source, formats=formats))
    assert (run.check.status, run.config.precision) == ("pass", precision), run.check


@pytest.mark.parametrize("k", [1, 2])
def test_a_scale_of_int8_weights_is_one_more_rounding(k):
    term, scales = "A[m * K + k] * (B[k * N + n] * B_scales[n])", ", __global const float *B_scales"
    kernel = custom(product("float", "char", term, more=scales), formats={"B": "int8"})
    assert gemmlab.run(Gemm.random(60, 70, k), kernel).check.status == "pass"


def test_a_wrong_zero_point_fails():
    assert not gemmlab.run(
        PROBLEM, custom(Q4_0.replace("- 8", "- 7"), formats={"B": "q4_0"})
    ).check.ok


@pytest.mark.parametrize(
    ("source", "formats"),
    [
        (HALF_A, {}),
        (BITS_OF_B, {"B": "bf16"}),
        (Q4_0, {"B": "q4_0"}),
        (INT8, {"A": "int8", "B": "int8"}),
    ],
    ids=["half", "bfloat16", "q4_0", "int8"],
)
def test_a_wrong_launch_is_found_in_every_format(source, formats):
    swapped = source.replace("n = get_global_id(0), m =", "m = get_global_id(0), n =")
    run = gemmlab.run(Gemm.random(5, 40, 64), custom(swapped, formats=formats))
    assert "cause failed" not in str(run)
    assert run.hints[0].cause == "axes"


@pytest.mark.parametrize(
    ("source", "formats"),
    [(Q4_0, {"B": "q4_0"}), (INT8, {"A": "int8", "B": "int8"})],
    ids=["q4_0", "int8"],
)
def test_a_kernel_with_stated_formats_is_adopted(source, formats, capsys):
    swapped = source.replace("n = get_global_id(0), m =", "m = get_global_id(0), n =")
    found = gemmlab.adopt(swapped, PROBLEM, formats=formats)
    assert "defines" not in found.recipe
    assert "all the other sizes" not in capsys.readouterr().out
    assert gemmlab.run(Gemm.random(3, 50, 96), found).check.status == "pass"


def test_a_short_sum_of_codes_is_told_to_be_an_int():
    source = INT8.replace("float sum", "short sum")
    run = gemmlab.run(PROBLEM, custom(source, formats={"A": "int8", "B": "int8"}))
    assert run.hints[0].text == "A short holds only 16 bits. It is right with `sum` as int."


def test_a_precision_that_a_kernel_lacks_is_not_blamed_on_the_size():
    source = "__global__ void k(int M, int N, int K, float *A, float *B, float *C) { C[0] = 0; }"
    with pytest.raises(ConfigError, match=r"comes in fp32, not in q4_0$"):
        gemmlab.run(PROBLEM, custom(source), precision="q4_0")


def test_the_recipe_has_the_formats():
    assert 'formats={"B": "q4_0"}' in custom(Q4_0, formats={"B": "Q4_0"}).recipe


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (Q4_0, {}, 'not a buffer of block_q4_0 .say what it holds, as in formats={"B"'),
        (Q4_0, {"formats": "q4_0"}, "formats must be a dict"),
        (Q4_0, {"formats": {"B": "q5_1"}}, "there is no format 'q5_1'"),
        (Q4_0, {"formats": {"B": "q4_0", "W": "q4_0"}}, "names 'W', and the kernel takes A, B, C"),
        (Q4_0, {"formats": {"B": "q4_0", "C": "q4_0"}}, "only a product's A and B"),
        (Q4_0, {"formats": {"B": "q4_0"}, "layouts": "row_major"}, "always run along K"),
        (Q4_0, {"formats": {"B": "q4_0"}, "precisions": "fp32"}, "cannot run in fp32"),
        (Q4_0, {"formats": {"B": "int8"}}, "must take the floats B_scales"),
    ],
    ids=lambda each: str(each)[-20:],
)
def test_formats_that_cannot_be(source, options, message):
    with pytest.raises((CompileError, ConfigError), match=message):
        gemmlab.run(PROBLEM, custom(source, **options))


def test_a_reduction_may_store_half_unless_it_is_a_tree():
    source = """
    __kernel void reduce(int rows, int row_length, __global const float *X, __global half *Y) {
        int row = get_global_id(0);
        float sum = 0;
        for (int i = 0; i < row_length && row < rows; i++) sum += X[row * row_length + i];
        if (row < rows) vstore_half(sum, row, Y);
    }"""
    assert gemmlab.run(Reduce.random((3, 70), axis=1), custom(source)).check.status == "pass"
    with pytest.raises(ConfigError, match="partial results are float32"):
        custom(TREE["opencl"], formats={"Y": "half"})
