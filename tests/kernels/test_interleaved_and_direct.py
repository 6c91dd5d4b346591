"""The two paths of the buffer toolkit, and the additions that follow either."""

import numpy as np
import pytest

import gemmlab
from gemmlab import Gemm
from tests.helpers import signs
from tests.kernels.cases import (
    assert_same,
    computed,
    job_for,
    output_of,
    sign_matrices,
    with_padding,
)

FORMS = ["scalar", "4x", "4x_optimized", "8x"]


@pytest.mark.parametrize("form", FORMS)
def test_alpha_reaches_every_row_in_every_half_form(device, form):
    problem = Gemm(np.ones((5, 1)), np.ones((1, 1)), alpha=2)
    output = computed(problem, "direct", device, precision="fp16", params={"form": form})
    assert_same(output, np.full((5, 1), 2))


@pytest.mark.parametrize(
    ("name", "precision", "params"),
    [
        ("interleaved", "fp32", {}),
        ("interleaved", "fp16", {}),
        *(("direct", "fp16", {"form": form, "rows": 4}) for form in FORMS),
        *(("direct", "fp32", {"form": f, "rows": 4 - i}) for i, f in enumerate(FORMS)),
    ],
    ids=str,
)
def test_every_tail_of_k_stops_short_of_nan_in_the_padding(device, name, precision, params):
    for k in range(18):
        a, b = sign_matrices(7, 11, k, (2,))
        job = job_for(Gemm(a, b), name, device, precision=precision, params=params)
        assert_same(output_of(with_padding(job, np.nan)), a @ b)


@pytest.mark.parametrize("name", ["interleaved", "direct"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("width", [4, 8, 16])
def test_the_additions_cover_every_column_at_each_width(device, name, precision, width):
    for n in (1, 9, 16, 67):
        (a, b), c, bias = sign_matrices(7, n, 5, (2,)), signs(2, 7, n), np.arange(n)
        problem = Gemm(a, b, alpha=2, beta=-3, c=c, bias=bias)
        job = job_for(problem, name, device, precision=precision, params={"bias_width": width})
        assert job.blueprint.stages[-1].launch.arguments["grid_x"] == -(-n // width)
        assert_same(output_of(with_padding(job, np.nan)), 2 * a @ b - 3 * c + bias)


@pytest.mark.parametrize(
    ("name", "first"),
    [("interleaved", ["interleave", "transpose", "product"]), ("direct", ["product"])],
)
def test_each_stage_has_its_own_time_and_runs_only_when_needed(device, name, first):
    rng = np.random.default_rng(0)
    a, b, c, bias = (rng.standard_normal(shape) for shape in ((9, 30), (30, 21), (9, 21), 21))
    for extras, more in (
        ({"c": c}, []),
        ({"c": c, "beta": 0.7}, ["scaled add"]),
        ({"c": c, "beta": 0.7, "bias": bias}, ["scaled add", "bias add"]),
    ):
        run = gemmlab.run(Gemm(a, b, **extras), name, device=device, precision="mixed")
        assert list(run.timing.stages) == first + more
        assert run.check.status == "pass"


@pytest.mark.parametrize(("m", "rows"), [(1, 1), (3, 3), (4, 4), (50, 4)])
def test_direct_takes_no_more_rows_than_there_are(device, m, rows):
    assert job_for(Gemm.random(m, 8, 8), "direct", device).setting.params["rows"] == rows
