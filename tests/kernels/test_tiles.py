"""The tiles of the fast GPU kernels, and how they follow the shape."""

import itertools

import numpy as np
import pytest

from gemmlab import Gemm
from gemmlab.jobs.resolving import checked_blueprint, resolve
from gemmlab.kernels.catalogue import find_variant
from gemmlab.planning.variant import Setting
from gemmlab.problems import find_precision
from gemmlab.views.grids.statistics import loads_per_multiply_add
from tests.kernels.cases import assert_same, by_columns, job_for, output_of, sign_matrices
from tests.kernels.test_auto import HOPPER, shaped
from tests.kernels.test_footprints import assert_traced_as_declared, assert_written_by_owners


@pytest.mark.parametrize("transposed", [False, True])
def test_scalar_loads_are_exact_and_touch_what_the_footprint_says(device, transposed):
    a, b = sign_matrices(23, 43, 35, (2,))
    params = {"scalar": True, "rows": 4, "columns": 8, "depth": 4, "split_k": 1}
    problem = Gemm(a, by_columns(b) if transposed else b)
    job = job_for(problem, "pipelined", device, local_size=(3, 2), params=params)
    assert_same(output_of(job), a @ b)
    assert assert_traced_as_declared(job).findings == []


def test_the_parameters_follow_the_shape():
    def chosen(problem, precision="fp32"):
        return resolve(problem, "auto", HOPPER, precision=precision).setting.config.params

    assert chosen(shaped(1001, 1003, 1005))["scalar"]
    assert not chosen(shaped(1001, 1004, 1008))["scalar"]
    assert not chosen(shaped(1001, 1003, 1008).read_as(("B",)))["scalar"]
    assert chosen(shaped(64, 64, 90_000), "mixed")["split_k"] > 16
    assert chosen(shaped(4096, 4096, 4096), "mixed")["split_k"] == 1


@pytest.mark.parametrize(("m", "n", "groups"), [(300, 70, (2, 2, 2)), (300, 130, (2, 3, 2))])
def test_the_groups_of_a_stacked_and_split_product_share_its_terms_out(m, n, groups):
    k = 150
    params = {"columns": 64, "stages": 2, "tiles": 1, "split_k": 2, "stacks": 2}
    found = resolve(
        shaped(m, n, k),
        "tensor_core",
        HOPPER,
        local_size=(128, 3),
        precision="mixed",
        params=params,
    )
    footprint, terms = found.blueprint.main.footprint, np.zeros((m, n, k), np.uint8)
    assert footprint.groups == groups  # the shorter side comes first
    for group in itertools.product(*map(range, groups)):
        (_, rows, ks), (_, _, columns) = footprint.reads(group).values()
        terms[np.ix_(rows, columns, ks)] += 1
        for item in ((0, 0, 0), (77, 1, 0)):
            cells = np.ix_(*footprint.writes(group, item))
            owning, items = (each.reshape(3, -1).T for each in footprint.owner(*cells))
            assert (owning == group).all()
            assert (items == item).all()
    assert (terms == 1).all()
    owners = np.concatenate(footprint.owner(*np.indices((2, m, n)))).reshape(6, -1)
    assert footprint.busy_items == np.unique(owners, axis=1).shape[1]
    assert loads_per_multiply_add(footprint) == 1 / 128 + 1 / 64  # B comes again for each tile


#: Consumers, rows and columns: side by side, one under another, both, and with several boxes each.
ARRANGEMENTS = [(1, 24, 64), (2, 152, 128), (3, 48, 128), (4, 80, 128), (2, 160, 256), (1, 8, 192)]


@pytest.mark.parametrize(("consumers", "rows", "columns"), ARRANGEMENTS)
def test_consumers_share_a_tile_as_its_picture_shows(opencl, consumers, rows, columns):
    chosen = {"local_size": (128, consumers + 1), "precision": "mixed"}
    chosen["params"] = {"rows": rows, "columns": columns, "tiles": 2, "stacks": 1, "split_k": 1}
    for n in (520, 516, 515):  # each is written in its own way
        a, b = sign_matrices(203, n, 136)
        found = resolve(Gemm(a, b), "tensor_core", HOPPER, **chosen)
        footprint = found.blueprint.main.footprint
        _, (x, y, _) = footprint.owner(*np.indices((1, 203, n)))
        held = np.bincount((x + 128 * y)[0, :rows, :columns].ravel())
        assert list(held) == [rows * columns // (128 * consumers)] * (128 * consumers)
        if "ptx_wgmma" in opencl.features:
            job = job_for(Gemm(a, b), "tensor_core", opencl, **chosen)
            assert_same(output_of(job), a @ b)
            assert_written_by_owners(job)


@pytest.mark.parametrize(
    ("chosen", "tile"),
    [
        ({"local_size": (128, 3), "params": {"columns": 256, "stages": 4}}, (128, 256)),
        ({"local_size": (128, 5), "params": {"columns": 128}}, (256, 128)),
        ({"params": {"columns": 192}}, (64, 192)),
        ({"params": {"rows": 200}}, (200, 64)),
    ],
)
def test_what_is_not_chosen_of_a_tile_suits_what_is(chosen, tile):
    found = resolve(shaped(40, 3000, 800), "tensor_core", HOPPER, precision="mixed", **chosen)
    assert found.blueprint.main.footprint.tile == tile


@pytest.mark.parametrize("precision", ["mixed", "int8", "fp16x3"])
@pytest.mark.parametrize("transposed", [(), ("A", "B")])
def test_every_tile_that_the_model_weighs_can_be_launched(precision, transposed):
    variant, numbers = find_variant("tensor_core"), find_precision(precision)
    for shape in ((9, 70, 5000), (333, 4100, 700), (5000, 3000, 64), (130, 130, 64, 200)):
        problem = shaped(*shape).read_as(transposed)
        for candidate in variant.candidates(problem, HOPPER, numbers):
            config = variant.configure(problem, HOPPER, numbers, *candidate.choice)
            blueprint = checked_blueprint(Setting(variant, problem, config, HOPPER))
            assert blueprint.main.footprint.tile == candidate.shape[:2]
