"""A right kernel that is launched wrongly gets a hint, and following the hint mends it."""

import pytest

import gemmlab
from gemmlab import Gemm, course, custom
from gemmlab.runner import job_of
from gemmlab.views.advice import launch_advice
from gemmlab.views.embedding import embed
from gemmlab.views.pictures import TilingPicture
from tests.own_kernels import NAIVE, changed

RAGGED = Gemm.random(45, 19, 21)
TILED = course.solution("tiles", backend="opencl")
BY_MACRO = "#define SIDE 16\n" + TILED.replace("16", "SIDE")


@pytest.mark.parametrize(("source", "size"), [(TILED, (16, 16)), (BY_MACRO, ("SIDE", "SIDE"))])
def test_a_tile_with_no_stated_local_size(opencl, source, size):
    wrong = gemmlab.run(RAGGED, custom(source))
    option = f"local_size={size}".replace("'", '"')
    assert option in wrong._repr_mimebundle_()[0]["text/plain"]
    assert "<b>Hint.</b> It ran in groups of 8×8" in wrong._repr_mimebundle_()[0]["text/html"]
    assert gemmlab.run(RAGGED, custom(source, local_size=size)).check.ok


def test_a_tunable_tile_that_the_local_size_does_not_follow(opencl):
    kernel = custom(BY_MACRO, local_size=(16, 16), defines={"SIDE": [16, 32]})
    wrong = gemmlab.run(RAGGED, kernel, params={"SIDE": 32})
    assert 'local_size=("SIDE", "SIDE")' in launch_advice(wrong)


def test_swapped_ids(device):
    source = changed(NAIVE[device.backend], ("int n =", "int m ="), (", m =", ", n ="))
    assert 'axes=("m", "n")' in launch_advice(gemmlab.run(RAGGED, custom(source)))
    assert gemmlab.run(RAGGED, custom(source, axes=("m", "n"))).check.ok


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (changed(NAIVE["opencl"], ("n >= N", "n >= N - 1")), {}),
        (changed(TILED, ("k0 < K", "k0 < 1")), {"local_size": (16, 16)}),
        (changed(TILED, ("k0 < K", "k0 < 1"), ("16", "8")), {}),
    ],
    ids=["guard", "stated size", "the usual size"],
)
def test_other_bugs_are_not_blamed_on_the_launch(opencl, source, options):
    run = gemmlab.run(RAGGED, custom(source, **options))
    assert not run.check.ok
    assert launch_advice(run) is None


def test_the_tiling_names_a_kernels_own_local_arrays_and_guesses_no_loads(opencl):
    job = job_of(gemmlab.run(RAGGED, custom(TILED, local_size=(16, 16))))
    page = embed(TilingPicture(job.setting, job.blueprint))
    assert "a_tile, b_tile" in page
    assert "Loads per multiply-add" not in page
