"""The fast kernels in the narrow precisions: right on random data, and exact on the probes."""

import numpy as np
import pytest

import gemmlab
from gemmlab import Gemm
from gemmlab.jobs.job import prepare
from gemmlab.runs.run import run_job
from tests.kernels.cases import by_columns
from tests.kernels.test_formats import NARROW, everything_at_once
from tests.kernels.test_hard_cases import PAST_THE_LOOP_CAP

FAST = ("matvec", "vecmat", "pipelined", "cpu_packed", "tensor_core", "mma", "quantised")
# Vulkan compiles the GLSL that OpenGL does.
BEST = {d.backend: d for d in reversed(gemmlab.devices()) if d.backend in ("opencl", "opengl")}


def cases():
    for variant in (each for each in gemmlab.variants("gemm") if each.name in FAST):
        for device in filter(variant.supports, BEST.values()):
            for precision in (each for each in variant.precisions if each in NARROW):
                name = f"{variant.name}-{device.backend}-{precision}"
                yield pytest.param(variant, device, precision, id=name)


@pytest.mark.parametrize(("variant", "device", "precision"), [*cases()])
def test_a_fast_kernel_is_right_whole_and_split(variant, device, precision):
    a, b = Gemm.random(72, 136, 320).operands.values()
    trials = [(everything_at_once(), 2)]
    if device.kind == "gpu":  # each order is another program, which a CPU's compiler is slow on
        trials += [(Gemm(a, b), 1), (Gemm(by_columns(a), b), 3), (Gemm(a[:9], by_columns(b)), 1)]
    for problem, parts in trials:
        params = {"split_k": parts} if "split_k" in variant.parameters else {}
        job = prepare(problem, variant, device=device, precision=precision, params=params)
        assert run_job(job).check.status == "pass"
        assert job.probe() is None


@pytest.mark.parametrize("precision", ["int8", "fp16x3"])
@pytest.mark.parametrize("transposed", ["", "A", "B", "AB"])
def test_each_row_and_column_keeps_its_own_scale(opencl, precision, transposed):
    rng = np.random.default_rng(0)
    shapes = [(2, 45, 37, 301)]
    if opencl.kind == "gpu":  # tall tiles, and more of K than the splitting items hold
        shapes += [(1, 2500, 1400, 72), (1, 43, 70, 2500), (1, 33, 9, 17001)]
    for batch, m, n, k in shapes:
        a = rng.standard_normal((batch, m, k)) * 10.0 ** rng.integers(-9, 9, (batch, m, 1))
        b = rng.standard_normal((k, n)) * 10.0 ** rng.integers(-9, 9, n)
        operands = (
            by_columns(x.astype("f4")) if name in transposed else x.astype("f4")
            for name, x in (("A", a), ("B", b))
        )
        run = gemmlab.run(Gemm(*operands), device=opencl, precision=precision)
        assert run.check.status == "pass"


@pytest.mark.parametrize("rows", [9, 15, 37])
def test_rows_past_a_matrix_of_eight_meet_every_width_of_weights(opencl, rows):
    for n in (1500, 3000, 5001) if opencl.kind == "gpu" else (50,):
        problem = Gemm.random(rows, n, 1696, transpose_b=True)
        assert gemmlab.run(problem, device=opencl, precision="q4_0").check.status == "pass"


@pytest.mark.parametrize("precision", NARROW)
def test_auto_is_right_on_a_very_long_product(opengl, precision):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 3, PAST_THE_LOOP_CAP), "f4")
    assert gemmlab.run(Gemm(a, b.T), device=opengl, precision=precision).check.status == "pass"
