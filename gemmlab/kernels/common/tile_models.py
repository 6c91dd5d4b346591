"""Choosing a tile and a split of K for a shape, by a small model of the time that each takes.

The largest tile is the fastest on a large problem, but on others it leaves compute units idle
or works on padding. A variant's `tiles.json` has the model's constants and its menu of tiles,
each with a cost. `benchmarks/tile_sweep.py` times the candidates and fits both.
"""

import inspect
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from gemmlab.planning.variant import Choice, Variant
from gemmlab.problems import Gemm, Precision
from gemmlab.runtime.device import Device
from gemmlab.support.sizes import cdiv, round_up

# Of an H100: operands up to this size stay in its cache from one call to the next, and a compute
# unit has four schedulers, each of which runs one warp at a time out of 512 registers a lane.
_CACHED_BYTES = 30e6
#: Rows or columns, up to which its cache serves all of an operand to neighbouring groups at once.
_SHARED_LINES = 512
ITEMS_AT_ONCE, _REGISTERS_A_LANE, UNIT_LOCAL_BYTES = 128, 512, 228 << 10
#: A split that keeps the sums short is taken even if it is so much slower.
_WORTH_OF_ACCURACY = 1.15


@dataclass(frozen=True)
class Tile:
    """An entry of a menu: the numbers that its name lists, and what they cost there."""

    menu: str
    name: str
    #: A scheduler's cycles for each multiply-add of a work-item.
    cost: float

    @property
    def numbers(self) -> list[int]:
        return [int(word) for word in self.name.split()]


@dataclass(frozen=True)
class Candidate:
    """A configuration, with what the model needs to know of it."""

    tile: Tile
    local_size: tuple[int, int]
    params: Mapping[str, Any]
    #: A tile's rows and columns, and the length of K in one step.
    shape: tuple[int, int, int]
    #: The work-items that hold sums, and the groups that a compute unit runs at once.
    items: int
    resident: int
    #: Of a cell of the operands.
    cell_bytes: int
    #: Steps that are on their way while one is multiplied.
    prefetched: int = 1
    #: The tiles that a group makes in turn, down and across.
    run: tuple[int, int] = (1, 1)
    #: What storing a sum costs, against the cheapest way.
    stores: int = 1
    #: Whether an earlier stage copies the operands.
    copies: bool = False
    parts: int = 1

    @property
    def choice(self) -> Choice:
        return self.local_size, {**self.params, "split_k": self.parts}

    def tiles(self, problem: Gemm) -> tuple[int, int]:
        return cdiv(problem.m, self.shape[0]), cdiv(problem.n, self.shape[1])

    def groups(self, problem: Gemm) -> int:
        down, across = map(cdiv, self.tiles(problem), self.run)
        return max(problem.batch * down * across, 1) * self.parts

    def splits(
        self, problem: Gemm, units: int, groups_per_unit: Sequence[float], shortest: int
    ) -> Iterator["Candidate"]:
        """With K cut so that every unit gets one of these numbers of groups."""
        even = {int(groups * units) // self.groups(problem) for groups in groups_per_unit}
        return (replace(self, parts=p) for p in sorted(even) if 1 < p <= problem.k // shortest)


class Model(msgspec.Struct, omit_defaults=True, kw_only=True):
    """Times are in cycles. A term that is 0 was not fitted."""

    launch: float = 0
    #: What a group does outside its loop: in cycles, and as a length of K.
    start: float = 0
    start_and_end: float
    #: The least that a step can take, for each of these places where the operands may lie.
    cache_latency: float
    memory_latency: float
    #: What adds to that however many are on their way.
    step: float = 0
    #: The share of a warp's own work that adds to that.
    exposed: float
    #: For a byte to reach one compute unit, to leave the cache for any, and to leave the memory.
    load: float = 0
    cache: float = 0
    memory: float = 0
    #: More for a byte of a transposed B that comes from the memory in pieces of 32 bytes.
    scattered: float = 0
    #: More for a byte to leave the cache, once for all the groups that want it.
    first_read: float = 0
    #: The share more that loads take on a full GPU, where both operands are too wide to share.
    crowded: float = 0
    #: A line that only one group reads is kept in one half of the cache: the room that this saves.
    unshared: float = 0
    #: The power of the norm that joins bounds: the higher, the better they overlap.
    overlap: float = 2
    #: Storing one of an item's sums, and one of all that a compute unit holds.
    store: float
    write: float = 0
    copy_launch: float = 0
    copy_per_byte: float = 0
    combine_launch: float
    combine_per_sum: float
    #: A compiler treats a tile differently in each, so a menu is for one kind of product.
    menus: dict[str, dict[str, float]]

    def menu(self, menu: str) -> list[Tile]:
        return [Tile(menu, name, cost) for name, cost in self.menus[menu].items()]

    def time(self, problem: Gemm, candidate: Candidate, units: int) -> float:
        """That of the busiest compute unit, and of the stages before and after."""
        (rows, columns, depth), parts = candidate.shape, candidate.parts
        a_bytes, b_bytes = (
            candidate.cell_bytes * math.prod(shape)
            for shape in (problem.left_shape, problem.right_shape)
        )
        operand_bytes, readers = a_bytes + b_bytes, candidate.tiles(problem)[::-1]
        spared = self.unshared * (a_bytes * (readers[0] == 1) + b_bytes * (readers[1] == 1))
        is_far = operand_bytes - spared > _CACHED_BYTES
        sums = rows * columns / candidate.items
        work = sums * candidate.tile.cost
        latency = self.memory_latency if is_far else self.cache_latency
        least = (self.step + latency / candidate.prefetched) / depth + self.exposed * work
        lines = min(rows, problem.m), min(columns, problem.n)
        written, count = math.prod(lines), candidate.groups(problem)
        loading = candidate.cell_bytes * sum(
            each * (self.load + min(count, units) * (self.cache + self.first_read / max(many, 1)))
            for each, many in zip(lines, readers, strict=True)
        )
        if min(problem.m, problem.n) > _SHARED_LINES and count > 0.7 * units:
            loading *= 1 + self.crowded
        k_part = round_up(cdiv(problem.k, parts), depth)
        run = math.prod(map(min, candidate.run, candidate.tiles(problem)))

        def wave(groups: int) -> float:
            warps = cdiv(groups * candidate.items, ITEMS_AT_ONCE)
            per_k = self._longest(warps * work, groups * loading, least)
            stores = run * candidate.stores * (self.store * sums + self.write * groups * written)
            return self.start + (run * k_part + self.start_and_end) * per_k + stores

        waves, rest = divmod(cdiv(count, units), candidate.resident)
        time = waves * wave(candidate.resident) + (wave(rest) if rest else 0)
        results = problem.batch * problem.m * problem.n
        moved = candidate.cell_bytes * results
        # A matrix that the cache cannot hold comes from memory again for each tile of a run.
        down = min(candidate.run[0] * (waves + bool(rest)), candidate.tiles(problem)[0])
        for size, reads in ((a_bytes, candidate.run[1]), (b_bytes, down)):
            moved += size * (reads if size > problem.batch * _CACHED_BYTES / 2 else 1)
        fetching = self.memory * moved * (moved - spared > _CACHED_BYTES)
        if is_far and "B" in problem.transposed:
            fetching += self.scattered * b_bytes * (32 / (depth * candidate.cell_bytes)) ** 2
        time = self.launch + self._longest(time, fetching)
        if candidate.copies:
            time += self.copy_launch + self.copy_per_byte * operand_bytes
        if parts > 1:
            time += self.combine_launch + self.combine_per_sum * parts * results
        return time

    def _longest(self, *bounds: float) -> float:
        """The largest, and somewhat more where another is near it."""
        return float(sum(bound**self.overlap for bound in bounds) ** (1 / self.overlap))


class Tiled(Variant):
    """A variant whose defaults are the candidate that its model finds fastest."""

    #: Tensor cores truncate as they add, so that past so many terms a few cells make a run warn.
    longest_sum: float = 10240

    @abstractmethod
    def candidates(
        self, problem: Gemm, device: Device, precision: Precision
    ) -> Iterator[Candidate]: ...

    @property
    def models_file(self) -> Path:
        return Path(inspect.getfile(type(self))).with_name("tiles.json")

    def model_name(self, device: Device, precision: Precision) -> str:
        return device.backend

    def model(self, device: Device, precision: Precision) -> Model:
        return read_models(self.models_file)[self.model_name(device, precision)]

    def fastest(self, problem: Gemm, device: Device, precision: Precision) -> tuple[float, Choice]:
        """With the cycles that it should take."""
        model, units = self.model(device, precision), device.limits.compute_units
        longest = self.longest_sum if precision.result.bits == 16 else math.inf

        def cost(each: Candidate) -> float:
            is_accurate = problem.k <= longest * each.parts
            return model.time(problem, each, units) * (1 if is_accurate else _WORTH_OF_ACCURACY)

        best = min(self.candidates(problem, device, precision), key=cost)
        return cost(best), best.choice

    def suggest(self, problem: Gemm, device: Device, precision: Precision) -> Choice:
        return self.fastest(problem, device, precision)[1]


def resident_groups(
    items: int, registers: float, local_bytes: int = 1, room: int = UNIT_LOCAL_BYTES
) -> int:
    by_registers = int(_REGISTERS_A_LANE // min(registers, 255)) * ITEMS_AT_ONCE // items
    return max(min(by_registers, room // local_bytes), 1)


@cache
def read_models(file: Path) -> dict[str, Model]:
    return msgspec.json.decode(file.read_bytes(), type=dict[str, Model])
