"""Weights in ggml's blocks of 4 or 8 bits, on NVIDIA's tensor cores, for few rows."""

from dataclasses import replace

from gemmlab.errors import ConfigError
from gemmlab.kernels.common.products import dense_tensors, member_step, product_footprint
from gemmlab.kernels.common.ptx import WARP, most_registers, ptx_defines
from gemmlab.kernels.common.split_k import SPLIT_K, Parts
from gemmlab.kernels.mma import Mma
from gemmlab.layouts import row_major
from gemmlab.planning.blueprint import Blueprint, Stage, Tensor
from gemmlab.planning.footprint import Blocks
from gemmlab.planning.variant import Choice, Parameter, Setting, Variant, parameters
from gemmlab.problems import Gemm, Precision
from gemmlab.runtime.device import Device
from gemmlab.runtime.plan import Argument, Launch, Use
from gemmlab.support.sizes import cdiv, next_power_of_two

_PANEL, _STEP = 16, 64  # the columns of one mma.sync, and the length of K in two blocks


class Quantised(Variant):
    name = "quantised"
    kind = "gemm"
    rank = 26
    summary = "few rows: streams 4- or 8-bit weights through NVIDIA's tensor cores"
    precisions = ("q4_0", "q8_0")
    axes = ("n", "m")
    default_local_size = (32, 8)
    needs, lack = Mma.needs, Mma.lack
    parameters = parameters(
        Parameter("rows", (1, 2, 4, 8, 16), 1, "rows of C per work-item"),
        Parameter("ahead", (0, 1, 2), 0, "steps that are asked for before the first is multiplied"),
        SPLIT_K,
    )

    def suggest(self, problem: Gemm, device: Device, precision: Precision) -> Choice:
        units, steps = device.limits.compute_units, cdiv(problem.k, _STEP)
        tile_m = min(next_power_of_two(max(problem.m, 8)), 32)
        strips = max(problem.batch * cdiv(problem.m, tile_m), 1)
        panels_a_unit = cdiv(strips * cdiv(problem.n, _PANEL), units)
        # With 9 to 16 rows of 4 bits, multiplying takes so long that loads must go on meanwhile.
        ahead = (2 if panels_a_unit == 1 else 1) if (tile_m, precision.name) == (16, "q4_0") else 0
        if ahead and panels_a_unit == 3:  # one group a unit, with as many warps as have registers
            return (3 * _PANEL, 8), {"rows": 2, "ahead": ahead}
        # Wider tiles read A less often, and narrower ones are shared out more evenly.
        x = _PANEL if panels_a_unit == 1 else 2 * _PANEL
        # As many warps as are all resident at once, if each then has more than one step.
        resident = 32 if tile_m == 8 else 16 if ahead and x > _PANEL else 24
        room = resident // max(cdiv(panels_a_unit * _PANEL, x), 1)
        warps = max(min(next_power_of_two(room + 1), next_power_of_two(steps)) // 2, 4)
        y = min(WARP * warps // x, 8 if tile_m == 32 else 64)
        return (x, y), {"rows": cdiv(tile_m, y), "ahead": ahead}

    def blueprint(self, setting: Setting[Gemm]) -> Blueprint:
        problem, params, (x, y, _) = setting.problem, setting.params, setting.local_size
        bits, tile_m = int(setting.precision.b.bits), y * params["rows"]
        row_matrices = max(cdiv(min(problem.m, tile_m), 8), 1)
        _check(x, y, row_matrices, bits, params["ahead"])
        (a, b, c), parts = dense_tensors(setting, problem.transposed), Parts(setting, _STEP)
        rows, columns = Blocks(problem.m, 1, y, params["rows"], run=1), Blocks(problem.n, 0, x)
        footprint = product_footprint(problem, rows, columns, _STEP * x * y // WARP)
        footprint = parts.cut(replace(footprint, staged=True))
        defines = parts.defines | ptx_defines(setting.precision)
        defines |= {"BITS": bits, "ROW_MATRICES": row_matrices}
        defines["A_IN_CHUNKS"] = "A" not in problem.transposed and problem.k % 8 == 0
        defines["WHOLE_STEPS"] = problem.k % _STEP == 0
        defines["AMPERE"] = "ptx_ampere" in setting.device.features
        include = ["operands", "epilogue", "results", "ptx", "ptx_mma"]
        source = setting.source("quantised", defines, include=include)
        units = cdiv(problem.n, x) * cdiv(problem.k, _STEP)
        steps = {"a_step": member_step(a.layout), "b_step": units if b.layout.shape[0] > 1 else 0}
        arguments = parts.arguments(steps, {"A": "A", "repacked": "repacked"})
        held = 4 * (x * y // WARP) * 8 * row_matrices * (x + 4)
        launch = Launch("product", source, self.name, footprint.groups, (x, y, 1), arguments, held)
        repacked, repack = _repacking(setting, bits, problem.right_shape[0] * units)
        return parts.blueprint((a, b, c, repacked), (repack, Stage(launch, footprint)))


def _check(x: int, y: int, row_matrices: int, bits: int, ahead: int) -> None:
    if x % _PANEL or x * y % WARP:
        raise ConfigError(f"quantised needs whole warps, and a multiple of {_PANEL} on axis 0")
    panels = x // _PANEL
    step = panels * (bits + 2) + 8 * row_matrices
    registers = step * (2 if ahead else 1) + 4 * panels * row_matrices + 24
    if registers > most_registers(x * y):
        raise ConfigError(f"{x * y} work-items have too few registers for a tile of this size")


def _repacking(setting: Setting[Gemm], bits: int, units: int) -> tuple[Tensor, Stage]:
    """The weights in the kernel's order, and the stage that writes them once."""
    problem, panels, local = setting.problem, setting.local_size[0] // _PANEL, (256, 1, 1)
    layout = row_major({"unit": units, "word": panels * _PANEL * (_STEP * bits // 32 + 1)})
    arguments: dict[str, Argument] = {"N": problem.n, "blocks": cdiv(problem.k, 32), "units": units}
    arguments |= {"B": Use("B"), "repacked": Use("repacked", writes=True)}
    source = setting.source("repack", {"BITS": bits, "PANELS": panels}, local_size=local)
    groups = cdiv(WARP * panels * units, local[0]), 1, 1
    launch = Launch("repack", source, "repack", groups, local, arguments, is_setup=True)
    return Tensor("repacked", "scratch", layout, "uint32"), Stage(launch)
