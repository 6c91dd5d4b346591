"""What `auto` tries, in order: rules on shape and device. The first that fits is used."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gemmlab.errors import ConfigError
from gemmlab.formats import INT8
from gemmlab.kernels.catalogue import find_variant
from gemmlab.kernels.common.tile_models import Tiled
from gemmlab.planning.config import Config
from gemmlab.problems import Gemm, Precision, Problem, Reduce
from gemmlab.runtime.device import Device

_FEW_ROWS = 8
_TILE_ITERATIONS_PER_K = 40  # of `register_tile`'s loops, if none is unrolled
# RDNA 3 and later: RX 7000 and 9000, PRO W7000 and R9000, and the 700M, 800M and 8000S.
_AMD_WITH_MATRICES = re.compile(r"\b(RX ?[79]\d{3}|W7\d{3}|R9\d{3}|[78]\d0M|80\d0S)")
# Turing's smallest chips take the tensor cores' instructions, but have none.
_WITHOUT_TENSOR_CORES = re.compile(r"\b(GTX 16\d\d|MX[45]50|T[456][05]0|T(10|12|20)00)\b")
# By kind, device name, backend and precision; then by the problem's settings, the latest last.
_preferred: dict[tuple[str, str, str, str], dict[str, Config]] = {}


def prefer(kind: str, device_name: str, config: Config, *, settings: Mapping[str, Any]) -> None:
    """Have `auto` use `config` on devices of this name, for the rest of this process.

    A winner is proven only on the problem with these `settings`. On other shapes it stands in
    where the rules choose its variant anyway, with its run-time parameters fitted anew.
    """
    winners = _preferred.setdefault((kind, device_name, config.backend, config.precision), {})
    winners.pop(_key(settings), None)
    winners[_key(settings)] = config


def forget_preferences() -> None:
    _preferred.clear()


def candidates(problem: Problem, device: Device, precision: Precision) -> Iterator[str | Config]:
    winners = _preferred.get((problem.kind, device.name, device.backend, precision.name), {})
    if winners and (proven := winners.get(_key(problem.settings()))):
        yield proven
    latest = {config.variant: config for config in winners.values()}
    if problem.kind not in _RULES:
        raise ConfigError(
            f"no built-in kernel knows what {problem} computes; pass your own, as in "
            f"gemmlab.custom(source, kind={problem.kind!r}, launch=...)"
        )
    for name in _RULES[problem.kind](problem, device, precision):
        if config := latest.get(name):
            declared = find_variant(name).parameters
            compiled = {n: v for n, v in config.params.items() if not declared[n].at_run_time}
            yield replace(config, params=compiled)
        yield name


def _products(problem: Gemm, device: Device, precision: Precision) -> Iterator[str]:
    """Variants that lack the precision or the device are passed over by the caller."""
    on_a_cpu = _on_opencl_cpus if device.backend == "opencl" else _on_mesa_cpus
    yield from (_on_gpus if device.kind == "gpu" else on_a_cpu)(problem, device, precision)
    yield from ("image_tile", "direct", "register_tile", "naive")


def _on_gpus(problem: Gemm, device: Device, precision: Precision) -> Iterator[str]:
    yield "quantised"
    if precision.b.block == 1:  # tensor cores read the other formats faster, however thin
        if _has_few_columns(problem):
            yield "matvec"
        if problem.m <= _FEW_ROWS:
            yield "vecmat"
    yield from _on_tensor_cores(problem, device, precision)
    if device.backend == "opengl" and _is_short_but_split(problem):
        yield "vecmat"
    yield "pipelined"
    if _has_few_columns(problem) or problem.m <= _FEW_ROWS:
        yield "matvec"


def _on_opencl_cpus(problem: Gemm, device: Device, precision: Precision) -> Iterator[str]:
    # Packing A pays only where it is used several times. B is worth it even for one row.
    # But a B that lies along K is read by a few rows faster than it is packed.
    is_along_k = problem.transposed == ("B",) or precision.b.codes
    if _has_few_columns(problem) or (problem.m <= _FEW_ROWS and is_along_k):
        yield "matvec"
    # With AVX-512 the multiplying is so quick that stages for packing hold a product up.
    is_wide = device.limits.vector_width >= 16 and device.limits.local_memory_bytes >= 512 << 10
    if is_wide and "A" not in problem.transposed:
        yield "cpu_blocked"
    yield from ("cpu_packed", "vecmat")
    if problem.m <= _FEW_ROWS or precision.b == INT8:  # whose loads cost too little to share
        yield "matvec"


def _on_mesa_cpus(problem: Gemm, device: Device, precision: Precision) -> Iterator[str]:
    if problem.n == 1:
        yield "matvec"
    # Images are read far faster than buffers there, but are padded to blocks of 4.
    yield from ("image_tile", "vecmat")
    cap = device.limits.loop_cap
    if problem.m <= _FEW_ROWS or (cap and _TILE_ITERATIONS_PER_K * problem.k > cap):
        yield "matvec"  # which can split K


def _has_few_columns(problem: Gemm) -> bool:
    return problem.n <= min(4, problem.m)


def _is_short_but_split(problem: Gemm) -> bool:
    """`pipelined` would split its K, and OpenGL's barrier before the second launch takes 4 µs."""
    work = problem.batch * problem.m * problem.n * problem.k
    return problem.m <= 64 and problem.k >= 1024 and work <= 2**26 and not problem.transposed


def _on_tensor_cores(problem: Gemm, device: Device, precision: Precision) -> Iterator[str]:
    """On Hopper, `mma` is the faster on tiny products and on batches of odd sizes."""
    if _WITHOUT_TENSOR_CORES.search(device.name):
        return
    able = [
        variant
        for variant in map(find_variant, ("tensor_core", "mma"))
        if isinstance(variant, Tiled)
        and variant.supports(device)
        and precision.name in variant.precisions
    ]
    if len(able) > 1 and precision.result.bits == 16:  # what both models were fitted on
        able.sort(key=lambda variant: variant.fastest(problem, device, precision)[0])
    yield from (variant.name for variant in able)
    if has_matrix_units(device):
        yield "cooperative"


def _reductions(problem: Reduce, device: Device, precision: Precision) -> Iterator[str]:
    if problem.transposed:
        yield "columnwise"
    yield "grid_stride"


_RULES: dict[str, Callable[[Any, Device, Precision], Iterable[str]]] = {
    "gemm": _products,
    "reduce": _reductions,
}


def has_matrix_units(device: Device) -> bool:
    """Whether its cooperative matrices are hardware worth using. Some drivers offer them anyway."""
    if device.kind != "gpu" or "vulkan_matrices" not in device.features:
        return False
    if device.vendor == "Intel":  # before Xe2, whose matrices are 16 wide, they are slower
        return device.limits.matrix_shape[1] >= 16
    if device.vendor == "AMD" and "radv" not in device.driver.lower():  # it claims them for all
        return bool(_AMD_WITH_MATRICES.search(device.name))
    return True


def best_api(first: Device, precision: Precision, others: Callable[[], Sequence[Device]]) -> Device:
    """The same GPU through Vulkan, if only that reaches its matrix units. Else `first` itself.

    Listing the `others` starts their drivers, so it is done only where it could matter.
    """
    is_served = "ptx_mma" in first.features or has_matrix_units(first)
    if (
        first.kind != "gpu"
        or is_served
        or precision.name not in find_variant("cooperative").precisions
    ):
        return first
    # APIs name a GPU differently, so failing that it is known by being its maker's only one.
    kin = [each for each in others() if each.backend == "vulkan" and _is_same_maker(each, first)]
    twins = [each for each in kin if first.name.startswith(each.name)] or (
        kin if len(kin) == 1 else []
    )
    return next(filter(has_matrix_units, twins), first)


def _is_same_maker(vulkan: Device, other: Device) -> bool:
    told = f"{other.vendor} {other.name}".replace("Advanced Micro Devices", "AMD")
    return vulkan.kind == "gpu" and vulkan.vendor.lower() in told.lower()


def _key(settings: Mapping[str, Any]) -> str:
    return json.dumps(settings, sort_keys=True)
