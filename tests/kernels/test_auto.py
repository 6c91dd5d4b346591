from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmlab
from gemmlab.jobs.resolving import resolve
from gemmlab.kernels.auto import best_api
from gemmlab.problems import PRECISIONS
from gemmlab.runtime.device import imaginary_gpu
from tests.helpers import signs


def gpu(backend="opencl", vendor="", features=(), **limits):
    typical = imaginary_gpu(backend)
    limits = replace(typical.limits, **limits)
    return replace(typical, vendor=vendor, features=frozenset(features), limits=limits)


TURING = gpu(vendor="NVIDIA", features=["ptx_mma"], compute_units=40)
AMPERE = replace(TURING, features=TURING.features | {"ptx_ampere"})
HOPPER = gpu(vendor="NVIDIA", features=[*AMPERE.features, "ptx_wgmma"], compute_units=132)
SMALL = {"max_local_items": 64, "local_memory_bytes": 8 << 10, "max_local_size": (64, 64, 64)}
GPUS = [
    HOPPER,
    AMPERE,
    TURING,
    gpu("opengl", "NVIDIA"),
    gpu(),
    gpu(**SMALL),
    gpu("opengl", **SMALL),
]


def shaped(m, n, k, batch=1):
    one = np.float32(1)
    return gemmlab.Gemm(np.broadcast_to(one, (batch, m, k)), np.broadcast_to(one, (k, n)))


def sizes(most):
    return st.integers(0, 20) | st.integers(0, most)


@settings(max_examples=150)
@given(
    st.sampled_from(GPUS),
    st.sampled_from(list(PRECISIONS)),
    st.tuples(sizes(2000), sizes(2000), sizes(9000), st.integers(1, 3)),
)
def test_auto_finds_a_product_within_any_gpus_limits(device, precision, shape):
    for stage in resolve(shaped(*shape), "auto", device, precision=precision).blueprint.stages:
        launch = stage.launch
        assert np.prod(launch.local_size) <= device.limits.max_local_items
        most = launch.local_memory_limit or device.limits.local_memory_bytes
        assert launch.local_memory_bytes <= most


@pytest.mark.parametrize(
    ("shape", "precision", "variant"),
    [
        ((3000, 2000, 1000), "fp32", "pipelined"),
        ((3000, 2000, 1000), "mixed", "tensor_core"),
        ((3000, 2000, 1000), "bf16", "tensor_core"),
        ((3000, 2000, 1000), "int8", "tensor_core"),
        ((3000, 2000, 1000), "fp16x3", "tensor_core"),
        ((37, 64, 37, 90), "mixed", "mma"),
        ((1, 5000, 3000), "q4_0", "quantised"),
        ((2, 5000, 3000), "fp32", "vecmat"),
        ((5000, 2, 3000), "fp32", "matvec"),
    ],
)
def test_the_variant_follows_the_shape(shape, precision, variant):
    config = resolve(shaped(*shape), "auto", HOPPER, precision=precision).setting.config
    assert config.variant == variant


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        (
            TURING,
            {"mixed": "mma", "bf16": "pipelined", "int8": "register_tile", "q8_0": "quantised"},
        ),
        (AMPERE, {"mixed": "mma", "bf16": "mma", "int8": "mma", "fp16x3": "register_tile"}),
        (replace(TURING, name="NVIDIA GeForce GTX 1660 Ti"), {"mixed": "pipelined"}),
        (replace(TURING, name="Tesla T4"), {"mixed": "mma"}),
        (gpu("opengl"), {"mixed": "pipelined", "bf16": "pipelined", "q4_0": "register_tile"}),
    ],
)
def test_each_gpu_gets_the_tensor_cores_that_it_has(device, expected):
    def chosen(precision):
        return resolve(shaped(900, 800, 700), "auto", device, precision=precision).setting.config

    assert {precision: chosen(precision).variant for precision in expected} == expected


def test_mma_leaves_the_driver_its_share_of_48_kib():
    launch = resolve(
        shaped(4096, 4096, 4096), "auto", AMPERE, precision="mixed"
    ).blueprint.main.launch
    assert launch.local_memory_bytes <= 48 << 10
    whole = {"rows": 4, "columns": 8, "depth": 32, "stages": 3, "split_k": 1}
    with pytest.raises(gemmlab.ConfigError, match=r"needs 48\.12 KiB"):
        resolve(shaped(256, 256, 256), "mma", AMPERE, local_size=(64, 2), params=whole)


def vulkan(vendor, name, driver="", matrices=(16, 16, 16)):
    typical = gpu("vulkan", vendor, ["vulkan_matrices"], matrix_shape=matrices)
    return replace(typical, name=name, driver=f"Vulkan 1.3, {driver}")


@pytest.mark.parametrize(
    ("device", "variant"),
    [
        (vulkan("NVIDIA", "NVIDIA GeForce RTX 3060"), "cooperative"),
        (vulkan("AMD", "AMD Radeon RX 7900 XTX", "AMD proprietary driver"), "cooperative"),
        (vulkan("AMD", "AMD Radeon Graphics (RADV PHOENIX)", "radv Mesa 25"), "cooperative"),
        (vulkan("AMD", "AMD Radeon RX 6800 XT", "AMD proprietary driver"), "pipelined"),
        (vulkan("Intel", "Intel(R) Arc(TM) B580", matrices=(8, 16, 16)), "cooperative"),
        (vulkan("Intel", "Intel(R) Arc(TM) A770", matrices=(8, 8, 16)), "pipelined"),
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_cooperative_matrices_are_taken_only_where_they_are_hardware(device, variant):
    config = resolve(shaped(900, 800, 700), "auto", device, precision="mixed").setting.config
    assert config.variant == variant


def test_another_api_is_taken_only_to_reach_the_same_gpus_matrices():
    opencl = replace(gpu(vendor="Advanced Micro Devices, Inc."), name="gfx1100")
    same, other = vulkan("AMD", "AMD Radeon RX 7900 XTX", "radv"), vulkan("NVIDIA", "NVIDIA T4")
    mixed, fp32 = PRECISIONS["mixed"], PRECISIONS["fp32"]
    assert best_api(opencl, mixed, lambda: [opencl, other, same]) == same
    assert best_api(opencl, mixed, lambda: [opencl, other]) == opencl
    assert best_api(opencl, mixed, lambda: [same, replace(same, name="AMD 780M")]) == opencl
    assert best_api(opencl, fp32, pytest.fail) == opencl
    assert best_api(TURING, mixed, pytest.fail) == TURING


@pytest.mark.parametrize(("rows", "variant"), [(1, "matvec"), (8, "matvec"), (9, "cpu_packed")])
def test_a_cpu_does_not_pack_transposed_weights_for_a_few_rows(rows, variant):
    problem = gemmlab.Gemm.random(rows, 50, 60, transpose_b=True)
    assert resolve(problem, "auto", replace(gpu(), kind="cpu")).setting.config.variant == variant


@pytest.mark.parametrize("shape", [(100, 100, 50000), (24, 3000, 3000), (700, 700, 700)])
def test_a_small_output_is_spread_over_the_whole_gpu(shape):
    groups = resolve(shaped(*shape), "auto", HOPPER).blueprint.main.launch.groups
    assert np.prod(groups) >= 0.75 * HOPPER.limits.compute_units


@pytest.mark.parametrize("local_size", [(1, 1), (2, 2), (32, 32)])
@pytest.mark.parametrize("shape", [(64, 64, 64), (3000, 64, 500), (3000, 3000, 3000)])
def test_what_is_suggested_gives_way_to_the_callers_local_size(shape, local_size):
    config = resolve(shaped(*shape), "pipelined", HOPPER, local_size=local_size).setting.config
    assert config.local_size == local_size
    with pytest.raises(gemmlab.ConfigError, match="registers hold"):
        resolve(shaped(*shape), "pipelined", HOPPER, local_size=(1, 1), params={"depth": 32})


def test_tensor_cores_are_offered_only_where_the_probe_ran():
    with pytest.raises(gemmlab.ConfigError, match=r"Hopper.*'pipelined' can do it"):
        resolve(shaped(512, 512, 512), "tensor_core", gpu(vendor="NVIDIA"), precision="mixed")


@pytest.mark.parametrize(("m", "n", "k"), [(37, 41, 1003), (3, 70, 2051), (70, 3, 2051)])
def test_a_gpus_choices_are_right_on_this_device_too(device, m, n, k):
    a, b = signs(m, k), signs(k, n)
    config = resolve(gemmlab.Gemm(a, b), "auto", gpu(device.backend)).setting.config
    run = gemmlab.run(gemmlab.Gemm(a, b), config, device=device)
    np.testing.assert_array_equal(run.output, a @ b)


def wide_cpu(cores):
    limits = {"vector_width": 16, "local_memory_bytes": 1 << 20, "compute_units": cores}
    return replace(gpu(**limits), kind="cpu")


@pytest.mark.parametrize("shape", [(900, 700, 800), (900, 70, 800), (16, 64, 27)])
def test_a_wide_cpu_multiplies_float32_in_one_launch(shape):
    def chosen(problem, precision):
        return resolve(problem, "auto", wide_cpu(6), precision=precision).setting.config.variant

    problem = shaped(*shape)
    assert chosen(problem, "fp32") == chosen(problem.read_as(("B",)), "fp32") == "cpu_blocked"
    assert chosen(problem, "mixed") == chosen(problem.read_as(("A",)), "fp32") == "cpu_packed"


@pytest.mark.parametrize("cores", [2, 4, 6, 16])
@pytest.mark.parametrize(("rows", "n"), [(389, 901), (500, 1100), (650, 700), (1024, 2048)])
def test_a_wide_cpus_cores_end_together(cores, rows, n):
    m = rows * cores
    launch = resolve(shaped(m, n, 900), "auto", wide_cpu(cores)).blueprint.main.launch
    high, wide = launch.arguments["high"], launch.arguments["wide"]
    cells = [
        min(high, m - i) * min(wide, n - j) for i in range(0, m, high) for j in range(0, n, wide)
    ]
    assert max(map(sum, np.array_split(cells, cores))) <= (rows + 6) * n  # a block of rows


@pytest.mark.parametrize("shape", [(30, 4000, 9000), (700, 900, 300), (25, 9000, 2500)])
def test_a_gpu_with_the_least_local_memory_that_opengl_allows_gets_pipelined(shape):
    device = gpu("opengl", local_memory_bytes=32 << 10)
    for transposed in ((), ("B",)):
        assert resolve(shaped(*shape).read_as(transposed), "pipelined", device).blueprint


def test_a_small_product_takes_one_launch_under_opengl():
    nvidia = gpu("opengl", "NVIDIA", compute_units=132)
    assert len(resolve(shaped(56, 384, 1536), "auto", nvidia).blueprint.stages) == 1


@pytest.mark.parametrize("shape", [(31, 3600, 19000), (80, 8400, 14000)])
def test_tensor_cores_get_a_long_sum_in_parts_where_that_costs_little(shape):
    problem = shaped(*shape).read_as(("B",))
    config = resolve(problem, "auto", HOPPER, precision="mixed").setting.config
    assert config.params["split_k"] > 1
