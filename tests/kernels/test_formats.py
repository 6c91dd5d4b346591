"""The narrow precisions on real drivers: honest kernels pass, and every mutant fails."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import gemmlab
from gemmlab import Gemm, Reduce
from gemmlab.jobs.job import prepare
from gemmlab.problems import PRECISIONS, USUAL_PRECISIONS
from gemmlab.runs.run import run_job

NARROW = [name for name in PRECISIONS if name not in USUAL_PRECISIONS]
#: What storing normal data costs in each, to within a factor of 1.5.
COSTS = {"bf16": 2.3e-3, "int8": 8e-3, "q8_0": 5e-3, "q4_0": 8.5e-2, "fp16x3": 0}


def everything_at_once():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 19, 70), "f4"), rng.standard_normal((21, 70), "f4").T
    return Gemm(a, b, alpha=0.5, beta=2, c=rng.standard_normal((19, 21), "f4"), bias=b[0])


@pytest.mark.parametrize("precision", NARROW)
def test_a_plain_kernel_is_right_and_exact_on_the_probes(any_device, precision):
    job = prepare(everything_at_once(), "register_tile", device=any_device, precision=precision)
    assert run_job(job).check.status == "pass"
    assert job.probe() is None


@pytest.mark.parametrize("precision", NARROW)
def test_auto_takes_any_shape_and_tells_what_the_format_cost(any_device, precision):
    problem = Gemm.random(20, 24, 100)
    run = gemmlab.run(problem, device=any_device, precision=precision)
    given = problem.a.astype(float) @ problem.b
    assert run.check.status == "pass"
    assert COSTS[precision] / 1.5 <= run.check.storage_error <= COSTS[precision] * 1.5
    both = run.check.storage_error + run.check.relative_error
    assert np.linalg.norm(run.output - given) / np.linalg.norm(given) <= 1.01 * both
    for shape in ((1, 1, 1), (3, 2, 0), (0, 2, 5), (1, 3, 33), (2, 3, 70_000)):
        check = gemmlab.run(Gemm.random(*shape), device=any_device, precision=precision).check
        assert check.status == "pass", (shape, check)


def mutated(job, old, new):
    """The job with a change anywhere in its programs' text, the preludes included."""

    def stage_of(stage):
        source = stage.launch.source
        texts = {part: getattr(source, part).replace(old, new) for part in ("preamble", "body")}
        return replace(stage, launch=replace(stage.launch, source=replace(source, **texts)))

    stages = tuple(map(stage_of, job.blueprint.stages))
    assert stages != job.blueprint.stages, f"{old!r} is no longer in the kernel"
    return replace(job, blueprint=replace(job.blueprint, stages=stages))


SCALE = "vload_half(0, (__global const half *)block) * ("
CUT_SCALE = "as_float(as_int(vload_half(0, (__global const half *)block)) & -(1 << 14)) * ("
STEP = "sum = MAD(a, b, sum);"
MUTANTS = {
    "a wrong zero point": ("q4_0", "& 15) - 8);", "& 15) - 7);"),
    "swapped nibbles": ("q4_0", "% 16] >> i / 16 * 4", "% 16] >> (1 - i / 16) * 4"),
    "nibbles side by side": ("q4_0", "2 + i % 16] >> i / 16 * 4", "2 + i / 2] >> i % 2 * 4"),
    "a neighbour's scale": ("q4_0", "weight(BLOCK_OF_B(g, k, n), (k) % 32)", "NEIGHBOUR"),
    "unsigned codes": ("q8_0", "(char)block[2 + i]", "block[2 + i]"),
    "the first block's scale": ("q8_0", "weight(BLOCK_OF_B(g, k, n), (k) % 32)", "FIRST"),
    **{f"a scale's last bit lost in {each}": (each, SCALE, CUT_SCALE) for each in ("q4_0", "q8_0")},
    "half sums": ("q8_0", STEP, f"{STEP} sum = as_float(as_int(sum) & -(1 << 13));"),
    "a neighbouring column's scale": ("int8", "b_scales_step + (n)]", "b_scales_step + (n) / 2]"),
    "16-bit sums": ("int8", STEP, "sum = (short)(MAD(a, b, sum));"),
    "A's low product dropped": ("fp16x3", "((a).y * (b).x + ", "("),
    "B's low product dropped": ("fp16x3", " + (a).x * (b).y", ""),
    "a low half cut short": ("fp16x3", "scaled - high)", "rint(scaled - high))"),
    "no scaling": ("fp16x3", "max((int)(peak >> 23) - 14, 1)", "127"),
    "the range of half": ("bf16", STEP, "sum += fabs(a) < 6e-8f ? 0.0f : a * b;"),
    "bfloat16 sums": ("bf16", STEP, f"{STEP} sum = as_float(as_int(sum) & -(1 << 16));"),
    "an operand's last bit lost": ("bf16", "(uint)(X)[i] << 16", "(uint)((X)[i] & ~1) << 16"),
    **{
        f"the last term dropped in {each}": (
            each,
            "k < K; k++) {\n        const f",
            "k < K - 1; k++) {\n        const f",
        )
        for each in NARROW
    },
}
RESCALED = (
    "(weight(BLOCK_OF_B(g, k, n), (k) % 32) / vload_half(0, (__global const half *)"
    "BLOCK_OF_B(g, k, n)) * vload_half(0, (__global const half *)BLOCK_OF_B(g, {}, n)))"
)
WRONG_SCALES = {"NEIGHBOUR": RESCALED.format("max(k - 32, 0)"), "FIRST": RESCALED.format(0)}


@pytest.mark.parametrize("fault", MUTANTS)
def test_the_probes_alone_find_a_mutant(opencl, fault):
    precision, old, new = MUTANTS[fault]
    for k in (70, 5000):
        problem = Gemm.random(3, 4, k)
        job = prepare(problem, "naive", device=opencl, precision=precision, local_size=(4, 4))
        found = []
        for probe in problem.probes(job.precision):
            twin = prepare(probe.problem, job.setting.config, device=opencl)
            found.append(probe.fault(mutated(twin, old, WRONG_SCALES.get(new, new)).compute()[0]))
        assert any(found), k


@pytest.mark.parametrize("precision", NARROW)
def test_the_probes_are_exact_for_an_honest_kernel_at_any_depth(opencl, precision):
    for k in (1, 2, 3, 70, 5000, 300_000):
        job = prepare(Gemm.random(3, 4, k), "naive", device=opencl, precision=precision)
        assert job.probe() is None, k


def awkward(length):
    rng = np.random.default_rng(length)
    normal, uniform = rng.standard_normal((3, length)), rng.random((3, length))
    yield from (uniform, 1e-2 * normal, normal * (uniform > 0.99), np.full_like(normal, 0.1))
    yield from (np.sort(normal), (1 + uniform) * (-1) ** np.arange(length))


@pytest.mark.parametrize("precision", NARROW)
def test_an_honest_kernel_never_fails_on_awkward_data(opencl, precision):
    for length in (1, 2, 77, 20_000):
        for x in awkward(length):
            check = gemmlab.run(Gemm(x, x.T), "naive", device=opencl, precision=precision).check
            assert check.ok, (length, check)


def test_int32_overflow_is_named(opencl):
    def check_of(k):
        problem = Gemm(np.ones((1, k)), np.ones((k, 2)))
        return gemmlab.run(problem, "naive", device=opencl, precision="int8").check

    assert check_of(133_144).status == "pass"
    assert check_of(133_145).status == "fail"
    assert "overflow of int32" in check_of(133_145).reason


def test_fp16x3_takes_any_size_of_row_and_names_a_row_that_is_too_wide(device):
    def check_of(a, b):
        return gemmlab.run(Gemm(a, b), "naive", device=device, precision="fp16x3").check

    a, b = Gemm.random(4, 3, 64).operands.values()
    far_apart = check_of(a * np.float32([[1e35], [1], [1e-3], [0]]), b * np.float32([1e-30, 1, 9]))
    assert far_apart.status == "pass"
    for small in (1e-8, 1e-15):
        wide = check_of([[1e0, small / 3]], [[0.0], [1.0]])
        assert wide.status == "fail"
        assert "too wide for 'fp16x3': a row of a holds" in wide.reason
    assert "cannot be split" in check_of([[np.inf]], [[1.0]]).reason


@pytest.mark.parametrize(
    ("k", "power", "status"),
    [(4096, 12, "pass"), (4096, 23, "warn"), (65536, 25, "warn"), (4096, 30, "fail")],
)
def test_digits_that_fp16x3_loses_within_the_tolerance_are_named_too(opencl, k, power, status):
    a, b = (each.copy() for each in Gemm.random(3, 3, k).operands.values())
    a[1, 0], b[0] = 2.0**power, 0
    check = gemmlab.run(Gemm(a, b), device=opencl, precision="fp16x3").check
    assert (check.status, "too wide for 'fp16x3'" in check.reason) == (status, status != "pass")


def test_a_tiny_term_that_float32_would_lose_too_is_no_fault_of_fp16x3(opencl):
    problem = Gemm([[1.0, 1e-15]], [[1.0], [1.0]])
    assert gemmlab.run(problem, device=opencl, precision="fp16x3").check.status == "pass"


@pytest.mark.parametrize("op", ["sum", "mean", "max", "min"])
def test_reductions_run_in_bfloat16(device, op):
    job = prepare(Reduce.random((5, 1001), op=op, axis=1), device=device, precision="bf16")
    assert run_job(job).check.status == "pass"
    assert job.probe() is None


@pytest.mark.parametrize(
    ("backend", "precision"),
    [("opencl", "bf16"), ("opengl", "q4_0"), ("vulkan", "int8"), ("opengl", "fp16x3")],
)
def test_an_export_runs_without_gemmlab(request, tmp_path, backend, precision):
    device = request.getfixturevalue(backend)
    gemmlab.run(everything_at_once(), "naive", device=device, precision=precision).export(tmp_path)
    done = subprocess.run([sys.executable, tmp_path / "run.py"], capture_output=True, text=True)
    assert (done.returncode, "pass: " in done.stdout) == (0, True), done.stdout + done.stderr
