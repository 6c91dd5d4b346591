"""GEMM on the tensor cores of NVIDIA's Hopper GPUs, from OpenCL with inline PTX."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from gemmlab.errors import ConfigError
from gemmlab.kernels.common.products import dense_tensors
from gemmlab.kernels.common.ptx import cell_bytes, planes, ptx_defines, ptx_types
from gemmlab.kernels.common.ptx_fragments import Fragments
from gemmlab.kernels.common.split_k import SPLIT_K, Parts
from gemmlab.kernels.common.tile_models import Candidate, Tiled
from gemmlab.kernels.tensor_core.operands import describing, prepared, with_hopper
from gemmlab.kernels.tensor_core.splitting import as_split
from gemmlab.kernels.tensor_core.tiles import (
    BOX,
    LOCAL_MEMORY_BYTES,
    MOST_TILES,
    WARPGROUP,
    Arrangement,
    candidates,
)
from gemmlab.planning.blueprint import Blueprint, Stage, Tensor
from gemmlab.planning.config import Config
from gemmlab.planning.variant import Parameter, Setting, parameters
from gemmlab.problems import Gemm, Precision
from gemmlab.runtime.device import Device
from gemmlab.runtime.plan import Argument, Launch, Use

_MOST_CONSUMERS, _MOST_ROWS, _MOST_STAGES = 4, 256, 16
_RUNS, _STAGES = (1, 2, 4, 8, 16), (2, 3, 4, 5, 6, 8)


class TensorCore(Tiled):
    name = "tensor_core"
    kind = "gemm"
    rank = 23
    summary = "Hopper's tensor cores and copy engine, through inline PTX"
    precisions = ("mixed", "bf16", "int8", "fp16x3")
    axes = ("lane", "warpgroup")
    default_local_size = (WARPGROUP, 3)
    needs = frozenset({"ptx_wgmma"})
    lack = "it needs OpenCL on an NVIDIA Hopper GPU"
    parameters = parameters(
        Parameter("columns", (64, 128, 192, 256), 256, "columns of C in one tile"),
        Parameter("stages", _STAGES, 4, "steps of K that local memory holds at once", _MOST_STAGES),
        Parameter("tiles", _RUNS, 1, "tiles that a group makes", MOST_TILES, at_run_time=True),
        SPLIT_K,
        Parameter(
            "stacks", _RUNS, 1, "rows of tiles that a group makes", MOST_TILES, at_run_time=True
        ),
        Parameter("rows", (32, 64, 96, 128, 192, 256), 128, "rows of C in one tile", _MOST_ROWS),
    )

    def configure(
        self,
        problem: Any,
        device: Device,
        precision: Precision,
        local_size: object = None,
        params: Mapping[str, Any] | None = None,
    ) -> Config:
        """The model's `rows` and `stages` suit its own tile. Another gets 64 rows a consumer."""
        config = super().configure(problem, device, precision, local_size, params)
        given, consumers = dict(params or {}), max(config.local_size[1] - 1, 1)
        if local_size is None and not given.keys() & {"rows", "columns"}:
            return config
        values = dict(config.params)
        if "rows" not in given:
            values["rows"] = BOX * consumers
        if "stages" not in given:
            tile = Arrangement(problem, precision, consumers, values["rows"], values["columns"])
            values["stages"] = max(tile.stages(), 2)
        return replace(config, params=values)

    def model_name(self, device: Device, precision: Precision) -> str:
        return precision.name if precision.result.bits == 32 else "half"

    def candidates(
        self, problem: Gemm, device: Device, precision: Precision
    ) -> Iterator[Candidate]:
        for entry in self.model(device, precision).menu("any"):
            yield from candidates(entry, problem, precision, device.limits.compute_units)

    def blueprint(self, setting: Setting[Gemm]) -> Blueprint:
        params, precision = setting.params, setting.precision
        a, b, c = dense_tensors(setting, setting.problem.transposed)
        a_read, b_read, preparing = prepared(setting, a, b)
        setting = replace(setting, problem=(problem := as_split(setting.problem, precision)))
        tile = _checked_tile(setting)
        parts = Parts(setting, tile.depth)
        footprint = Fragments(
            problem,
            warps=(tile.down, 4 * tile.across),
            block=(tile.height, tile.columns // (4 * tile.across)),
            local_x=WARPGROUP,
            depth=tile.depth,
            swapped=True,
            run=(params["stacks"], params["tiles"]),
            # A value's two halves are not cells of one matrix, so pictures keep to A and B.
            inputs=(a_read.name, b_read.name) if planes(precision) == 1 else ("A", "B"),
        )
        # The cache serves neighbouring groups together, so they share what the fewest others want.
        across, down, _ = footprint.groups
        footprint = parts.cut(replace(footprint, down_first=down < across))
        maps, describe = describing(setting, footprint, a_read, b_read)
        tensors = tuple(dict.fromkeys((a, b, a_read, b_read, c, maps)))
        product = Stage(_product(setting, tile, footprint, parts, a_read, b_read), footprint)
        return parts.blueprint(tensors, (describe, *preparing, product))


def _checked_tile(setting: Setting[Gemm]) -> Arrangement:
    (lanes, warpgroups, _), params = setting.local_size, setting.params
    if lanes != WARPGROUP or not 1 <= warpgroups - 1 <= _MOST_CONSUMERS:
        raise ConfigError(
            f"tensor_core needs a local size of {WARPGROUP}×2 to {WARPGROUP}×5: one warpgroup "
            "that loads, and up to four that multiply"
        )
    rows, columns = params["rows"], params["columns"]
    tile = Arrangement(setting.problem, setting.precision, warpgroups - 1, rows, columns)
    if rows % tile.row_multiple:
        raise ConfigError(f"rows must be a multiple of {tile.row_multiple} here, and not {rows}")
    if not tile.has_registers:
        raise ConfigError(
            f"{warpgroups} warpgroups have too few registers for {rows} rows and {columns} columns"
        )
    return tile


def _product(
    setting: Setting[Gemm],
    tile: Arrangement,
    footprint: Fragments,
    parts: Parts,
    a: Tensor,
    b: Tensor,
) -> Launch:
    problem, params, precision = setting.problem, setting.params, setting.precision
    defines = parts.defines | ptx_defines(precision) | _wgmma_lists(tile)
    defines |= {"PLANES": planes(precision), "ACROSS": tile.across}
    defines["SMALL_APART"] = tile.sums_small_apart
    defines["PACKS_RESULTS"] = parts.count == 1 and tile.packs_results
    defines["CONSUMER_REGISTERS"] = tile.raised_registers * (tile.registers > tile.first_registers)
    source = setting.source("tensor_core", defines, include=["epilogue", "results", "ptx"])
    numbers = {"a_members": problem.left_shape[0], "b_members": problem.right_shape[0]}
    numbers |= {"tiles": params["tiles"], "stacks": params["stacks"]}
    numbers["down_first"] = int(footprint.down_first)
    arguments: dict[str, Argument] = {"maps": Use("maps", by_value=True)}
    arguments |= parts.arguments(numbers, {"A": a.name, "B": b.name})
    held = tile.local_bytes(params["stages"])
    kernel = with_hopper(setting, source), "tensor_core", footprint.groups, setting.local_size
    return Launch("product", *kernel, arguments, held, LOCAL_MEMORY_BYTES)


def _wgmma_lists(tile: Arrangement) -> dict[str, object]:
    """The instruction's shape, types and operands, which the preprocessor cannot count out."""
    (sums, cells), count = ptx_types(tile.precision), tile.height // 2
    registers = ",".join(f"%{i}" for i in range(count))
    tail = f"n{tile.height}k{32 // cell_bytes(tile.precision)}.{sums}.{cells}.{cells} "
    tail += f"{{{registers}}}, %{count}, %{count + 1}, %{count + 2}"
    if sums == "f32":  # the operands' signs, and whether each lies across K
        transposed = tile.problem.transposed
        tail += f", 1, 1, {int('B' not in transposed)}, {int('A' in transposed)}"
    constraint = "+f" if sums == "f32" else "+r"
    operands = ",".join(f'"{constraint}"(s[{i}])' for i in range(count))
    return {"WGMMA_TAIL": f'"{tail}"', "SUM_OPERANDS(s)": operands}
