"""The top of the ladder: register blocks fed from two local buffers, loads ahead of their use."""

import math
from collections.abc import Iterator
from dataclasses import replace

from gemmlab.errors import ConfigError
from gemmlab.kernels.common.products import product_footprint
from gemmlab.kernels.common.split_k import SPLIT_K, parts_for_loop_cap, split_product
from gemmlab.kernels.common.tile_models import (
    ITEMS_AT_ONCE,
    UNIT_LOCAL_BYTES,
    Candidate,
    Tile,
    Tiled,
    resident_groups,
)
from gemmlab.planning.blueprint import Blueprint
from gemmlab.planning.defaults import device_class
from gemmlab.planning.footprint import Blocks
from gemmlab.planning.variant import Choice, Parameter, Setting, Variant, parameters
from gemmlab.problems import Gemm, Precision
from gemmlab.runtime.device import Device
from gemmlab.runtime.limits import OPENGL_UNIT_LOCAL_BYTES
from gemmlab.support.sizes import cdiv

# Beyond this the staging arrays cannot stay in registers, and compilers take minutes.
_MOST_QUADS_PER_ITEM = 32
#: What a tile's name lists after its local size.
_TILE_PARAMETERS = ("rows", "columns", "depth", "lead", "snake")
#: The tuned tile is kept unless the model clearly speaks against it.
_TRUST = 0.97
_SHORTEST_PART = 32


class Pipelined(Tiled):
    name = "pipelined"
    kind = "gemm"
    rank = 5
    summary = "register blocks, vector loads and double buffering: the fast GPU kernel"
    precisions = ("fp32", "mixed", "bf16")
    axes = ("n", "m")
    default_local_size = (16, 16)
    longest_sum = math.inf
    parameters = parameters(
        Parameter("rows", (4, 8, 12, 16), 4, "rows of C per work-item"),
        Parameter("columns", (4, 8, 12, 16), 4, "columns of C per work-item"),
        Parameter("depth", (4, 8, 16, 32), 8, "length of K that one local tile holds"),
        Parameter("lead", (0, 1, 2, 3), 0, "values of k still to go when the next tile is stashed"),
        Parameter("snake", (False, True), False, "odd rows run backwards, to reuse a register"),
        SPLIT_K,
        Parameter("scalar", (False, True), False, "single loads, for odd sizes of K and N"),
    )

    def suggest(self, problem: Gemm, device: Device, precision: Precision) -> Choice:
        if device.kind == "gpu":
            return super().suggest(problem, device, precision)
        local_size, params = Variant.suggest(self, problem, device, precision)
        return local_size, params | {"split_k": parts_for_loop_cap(problem.k, device, 2)}

    def candidates(
        self, problem: Gemm, device: Device, precision: Precision
    ) -> Iterator[Candidate]:
        model, units = self.model(device, precision), device.limits.compute_units
        room = OPENGL_UNIT_LOCAL_BYTES if device.backend == "opengl" else UNIT_LOCAL_BYTES
        order = "nt" if "B" in problem.transposed else "nn"
        is_scalar = problem.k % 4 > 0 or (problem.n % 4 > 0 and order == "nn")
        kind = f"{order} scalar" if is_scalar else order
        local_size, stored = Variant.suggest(self, problem, device, precision)
        tuned = self.default_params | stored

        def menu(name: str) -> list[Tile]:
            # No block much larger than the one that is known to suit this class of device.
            most = 1.2 * tuned["rows"] * tuned["columns"]
            fitting = (t for t in model.menu(name) if _held(t) <= device.limits.local_memory_bytes)
            return [tile for tile in fitting if tile.numbers[2] * tile.numbers[3] <= most]

        numbers = *local_size, *(int(tuned[name]) for name in _TILE_PARAMETERS)
        least = min((tile.cost for tile in menu("nn")), default=1)
        own = Tile("", " ".join(map(str, numbers)), _TRUST * least)
        # On NVIDIA's GPUs the other menus were timed, and the tuned tile on none of their shapes.
        if kind == "nn" or device_class(device) != "nvidia":
            yield _candidate(own, is_scalar, room)
        yield from (_candidate(tile, is_scalar, room) for tile in menu(kind))
        guessed = [] if device_class(device) == "nvidia" else [own]
        for tile in (*guessed, *menu(f"{kind} split")):
            whole = _candidate(tile, is_scalar, room)
            # Three or six groups of two warps land unevenly on the schedulers.
            counts = (1, 2, 4, 8) if whole.items < ITEMS_AT_ONCE else (1, 2, 3, 4, 6, 8)
            yield from whole.splits(problem, units, counts, _SHORTEST_PART)

    def blueprint(self, setting: Setting[Gemm]) -> Blueprint:
        problem, (x, y, _) = setting.problem, setting.local_size
        rows, columns, depth = (setting.params[name] for name in ("rows", "columns", "depth"))
        quads = cdiv(depth * (y * rows + x * columns), 4 * x * y)
        if quads > _MOST_QUADS_PER_ITEM:
            raise ConfigError(
                f"each work-item would carry {4 * quads} values from global to local memory per "
                f"step, and registers hold about {4 * _MOST_QUADS_PER_ITEM}"
            )
        is_scalar = setting.params["scalar"]
        footprint = product_footprint(
            problem,
            Blocks(problem.m, 1, y, rows, run=4),
            Blocks(problem.n, 0, x, columns, run=1 if is_scalar else 4),
            depth,
        )
        local_bytes = _local_bytes(y * rows, x * columns, depth)
        if "B" in problem.transposed:  # its tile is padded too, by so many quads
            is_along_k = setting.config.backend == "opencl" and not is_scalar
            gap = 8 if is_along_k else depth * (1 - x * columns // 4 % 2)
            local_bytes += 2 * 16 * gap
        return split_product(setting, replace(footprint, staged=True), local_bytes)


def _local_bytes(rows: int, columns: int, depth: int) -> int:
    return 2 * 4 * depth * (rows + 4 + columns)


def _held(tile: Tile) -> int:
    """With the most padding that B's tile gets."""
    x, y, rows, columns, depth, *_ = tile.numbers
    return _local_bytes(y * rows, x * columns + 4, depth)


def _candidate(tile: Tile, is_scalar: bool, room: int) -> Candidate:
    x, y, rows, columns, depth, *_ = numbers = tile.numbers
    params = dict(zip(_TILE_PARAMETERS, numbers[2:], strict=True)) | {"scalar": is_scalar}
    shape = y * rows, x * columns, depth
    resident = resident_groups(x * y, 1.2 * rows * columns + 48, _held(tile), room)
    return Candidate(tile, (x, y), params, shape, x * y, resident, 4, stores=2 if is_scalar else 1)
