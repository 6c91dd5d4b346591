"""A quantised operand that is unpacked wrongly is named, and no other fault is taken for that."""

import numpy as np
import pytest
from matplotlib.text import Text

import gemmlab
from gemmlab import Gemm, course
from gemmlab.runs.run import diagnosis_of
from gemmlab.views.run_card import run_card
from tests.helpers import with_bug

PRODUCT = Gemm.random(6, 9, 96)
BLOCK = "BLOCK_OF_B(g, k, n)"
SCALE, CODE = f"LOAD(blocks, {BLOCK} / 2)", f"code_in({BLOCK}, k % 32)"


def first_hint(device, precision, load):
    mutant = with_bug("naive", "LOAD_B(g, k, n)", load)
    run = gemmlab.run(PRODUCT, mutant, device=device, precision=precision)
    assert not run.check.ok
    return diagnosis_of(run, seconds=300).hints[0]


@pytest.mark.parametrize(
    ("precision", "load", "words"),
    [
        ("q4_0", "LOAD_B(g, k ^ 16, n)", "The nibbles of B are swapped"),
        ("q4_0", f"weight({BLOCK}, k % 32 / 2 + k % 2 * 16)", "two neighbouring values"),
        ("q4_0", f"{SCALE} * ({CODE} + 8)", "zero point of B is not subtracted"),
        ("q4_0", f"{SCALE} * ({CODE} + 1)", "taken to be 7"),
        ("q4_0", f"{SCALE} * (({CODE} & 15) - 8)", "read as signed numbers"),
        ("q4_0", f"LOAD(blocks, BLOCK_OF_B(g, 0, n) / 2) * {CODE}", "scale of the first of them"),
        ("q8_0", f"LOAD(blocks, {BLOCK} / 2 + 17) * {CODE}", "the scale of the next one"),
        ("q4_0", f"abs({SCALE}) * {CODE}", "lose their signs"),
        ("q8_0", f"{SCALE} * ({CODE} & 255)", "unsigned bytes"),
        ("int8", "(LOAD_B(g, k, n) & 255)", "codes of B are read as unsigned bytes"),
        ("fp16x3", "vec2(LOAD_B(g, k, n).x, 0)", "Only the high halves of B"),
        ("q4_0", "k < 64 ? LOAD_B(g, k, n) : 0.0", "The last 32 of 96 terms"),
        ("bf16", "LOAD(B, n * K + k)", "B is read as if it were column-major"),
    ],
)
def test_the_mistake_is_named(opengl, precision, load, words):
    assert words in first_hint(opengl, precision, load).text


OWN = """
typedef struct { ushort d; uchar qs[16]; } block;
__kernel void gemm(int M, int N, int K, __global const float *A, __global const block *B,
                   __global float *C) {
    int n = get_global_id(0), m = get_global_id(1);
    if (m >= M || n >= N) return;
    float sum = 0;
    for (int k = 0; k < K; k++) {
        block b = B[(n * K + k) / 32];
        float scale = vload_half(0, (half *)&b.d);
        sum += A[m * K + k] * ((b.qs[k % 16] >> k % 32 / 16 * 4 & 15) - 8) * scale;
    }
    C[m * N + n] = sum;
}"""
OWN_INT8 = """
__kernel void gemm(int M, int N, int K, __global const char *A, __global const char *B,
                   __global float *C, __global const float *A_scales,
                   __global const float *B_scales) {
    int n = get_global_id(0), m = get_global_id(1);
    if (m >= M || n >= N) return;
    float sum = 0;
    for (int k = 0; k < K; k++) sum += A[m * K + k] * A_scales[m] * B[k * N + n] * B_scales[n];
    C[m * N + n] = sum;
}"""
Q4_0, INT8 = {"B": "q4_0"}, {"A": "int8", "B": "int8"}


@pytest.mark.parametrize(
    ("source", "formats", "k", "words"),
    [
        (OWN.replace("- 8", "- 8u"), Q4_0, 96, "subtracted in unsigned numbers"),
        (OWN.replace("* scale", "* b.d"), Q4_0, 96, "read as an integer, but are a half"),
        (OWN.replace("* scale", "/ scale"), Q4_0, 96, "divided by their scales"),
        (OWN, Q4_0, 100, "each column of B is padded with zeros to 4 whole blocks"),
        (OWN.replace("- 8", "- 7"), Q4_0, 100, None),
        (OWN_INT8.replace("k * N + n", "n * K + k"), INT8, 96, "B is read as if it were column-"),
    ],
    ids=["unsigned", "bits", "divided", "padding", "two faults", "transposed"],
)
def test_the_mistake_in_a_users_kernel_is_named(opencl, source, formats, k, words):
    run = gemmlab.run(Gemm.random(6, 9, k), gemmlab.custom(source, formats=formats), device=opencl)
    hints = diagnosis_of(run, seconds=300).hints
    assert not run.check.ok
    assert words in hints[0].text if words else not hints


@pytest.mark.parametrize(
    ("source", "formats", "value", "words"),
    [
        (OWN.replace("* scale", "* fabs(scale)"), Q4_0, -8, "a code or its scale is read wrongly"),
        (OWN_INT8.replace(" * B_scales[n]", ""), INT8, 127, "a scale is left out"),
    ],
    ids=["sign", "no scale"],
)
def test_a_probe_suspects_a_scale_that_the_data_hides(opencl, source, formats, value, words):
    problem = Gemm(np.full((3, 32), value), np.full((32, 4), value))
    run = gemmlab.run(problem, gemmlab.custom(source, formats=formats), device=opencl)
    assert words in run.check.reason


def test_int32_sums_are_not_said_to_lose_digits(opencl):
    kernel = gemmlab.custom(OWN_INT8, formats=INT8)
    run = gemmlab.run(Gemm.random(8, 8, 4096), kernel, device=opencl)
    assert run.check.status == "warn"
    assert "int32 sums are exact, so the kernel rounds on the way" in run.check.reason


def test_operands_that_cannot_be_stored_have_no_error(opengl):
    check = gemmlab.run(Gemm(PRODUCT.a * 1e9, PRODUCT.b), device=opengl, precision="q4_0").check
    assert (check.status, check.relative_error, check.storage_error) == ("fail", None, None)


def test_the_chart_does_not_tell_a_users_formats_from_their_name(opencl):
    def keys(kernel):
        run = gemmlab.run(PRODUCT, kernel, device=opencl, precision="q4_0")
        figure = gemmlab.show_precision([run]).figure()
        return {text.get_text() for text in figure.findobj(Text)}

    assert "q4_0: 4-bit blocks of B, half A" in keys("naive")
    assert not any("half A" in key for key in keys(gemmlab.custom(OWN, formats=Q4_0)))


def test_a_byte_that_is_not_unpacked_is_named():
    grade = course.grade("nibbles", course.starter("nibbles", backend="cuda"))
    assert "A whole byte of B is taken as one value" in grade.hint


def test_a_run_shows_what_its_format_cost(opengl):
    run = gemmlab.run(PRODUCT, "naive", device=opengl, precision="q4_0")
    assert f"{run.check.storage_error:.2g} from storing the operands" in repr(run)
    assert "error of the format" in run_card(run)
    assert "storing" not in repr(gemmlab.run(PRODUCT, "naive", device=opengl))
