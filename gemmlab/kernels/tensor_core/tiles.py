"""How a group's consumers share a tile, what that takes, and which tiles are worth weighing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gemmlab.kernels.common.ptx import WARP, cell_bytes, most_registers, planes
from gemmlab.kernels.common.split_k import transposed_on_device
from gemmlab.kernels.common.tile_models import UNIT_LOCAL_BYTES, Candidate, Tile, resident_groups
from gemmlab.kernels.tensor_core.operands import LINE_BYTES, is_copied
from gemmlab.kernels.tensor_core.splitting import as_split
from gemmlab.problems import Gemm, Precision
from gemmlab.support.sizes import cdiv, round_up

WARPGROUP = 4 * WARP
BOX = 64  # the columns of one wgmma
LOCAL_MEMORY_BYTES = 227 << 10  # what a static array may take, whatever OpenCL reports
MOST_TILES = 4096
_RESERVED_BYTES = 1 << 10  # the driver's, for each group
_STAGING_BYTES = 8 << 10  # where one consumer gathers results
_SPARE_REGISTERS = 32  # beside a consumer's sums; also all that the producer needs
# A taller tile is slower than the same one on its side.
_USEFUL_ROWS, _USEFUL_STAGES = 240, 12
#: Of the GPU, that tiles may fill before K is split.
_SHARES = (0.75, 0.625, 0.5, 0.25, 0.125)


@dataclass(frozen=True)
class Arrangement:
    """The consumers lie side by side as far as they divide the tile's boxes, and then down."""

    problem: Gemm
    precision: Precision
    consumers: int
    rows: int
    columns: int

    @property
    def across(self) -> int:
        return math.gcd(self.consumers, self.columns // BOX)

    @property
    def down(self) -> int:
        return self.consumers // self.across

    @property
    def height(self) -> int:
        return self.rows // self.down

    @property
    def depth(self) -> int:
        return LINE_BYTES // cell_bytes(self.precision)

    @property
    def row_multiple(self) -> int:
        if self.down > 1 and self._has_boxed_rows:
            return self.down * BOX  # a consumer's rows start a box
        return self.down * 16 // cell_bytes(self.precision)

    @property
    def packs_results(self) -> bool:
        """Halves are written eight at a time, if their rows start on 16 bytes."""
        return self.precision.result.bits == 16 and self.problem.n % 8 == 0

    @property
    def sums_small_apart(self) -> bool:
        """Whether the products with low halves have room for sums of their own."""
        room = self.first_registers - _SPARE_REGISTERS
        return planes(self.precision) == 2 and 3 * self._sums <= room

    @property
    def registers(self) -> int:
        """That a consumer's item needs."""
        return (planes(self.precision) + self.sums_small_apart) * self._sums + _SPARE_REGISTERS

    @property
    def first_registers(self) -> int:
        """That each item starts with."""
        return most_registers(WARPGROUP * (self.consumers + 1)) // 8 * 8

    @property
    def raised_registers(self) -> int:
        """That a consumer's item has once the producer gives up its own."""
        spare = (self.first_registers - _SPARE_REGISTERS) // self.consumers
        return min(self.first_registers + spare, 255) // 8 * 8

    @property
    def has_registers(self) -> bool:
        """The assembler also holds each wgmma to the registers at the start."""
        one_box = self.height // 2 + _SPARE_REGISTERS
        return self.registers <= self.raised_registers and one_box <= self.first_registers

    def local_bytes(self, stages: int) -> int:
        lines = round_up(self.rows, BOX if self._has_boxed_rows else 1) + self.columns
        slot = planes(self.precision) * LINE_BYTES * lines + 16  # with its two mbarriers
        return stages * slot + self.consumers * _STAGING_BYTES + 1024

    def stages(self, resident: int = 1) -> int:
        """As many as are of use, and let so many groups share a compute unit."""
        room = UNIT_LOCAL_BYTES // resident - _RESERVED_BYTES - self.local_bytes(0)
        return min(room // (self.local_bytes(1) - self.local_bytes(0)), _USEFUL_STAGES)

    @property
    def _sums(self) -> int:
        return self.rows * self.columns // (self.consumers * WARPGROUP)

    @property
    def _has_boxed_rows(self) -> bool:
        return "A" in transposed_on_device(as_split(self.problem, self.precision), self.precision)


def candidates(entry: Tile, problem: Gemm, precision: Precision, units: int) -> Iterator[Candidate]:
    """Of an entry of the menu, the heights whose tiles just fill the GPU, or a share of it."""
    consumers, columns, resident = entry.numbers
    tile = Arrangement(problem, precision, consumers, _USEFUL_ROWS, columns)
    while tile.rows > 0 and not _fits(tile, resident):
        tile = replace(tile, rows=tile.rows - tile.row_multiple)
    if tile.rows <= 0:
        return
    at_once, across = units * resident, max(problem.batch * cdiv(problem.n, columns), 1)
    fewest = max(cdiv(problem.m, tile.rows), 1)
    rounds = cdiv(fewest * across, at_once)
    downs = (max(int(s * at_once) // across, fewest) for s in (rounds, rounds + 1, *_SHARES))
    heights = {round_up(max(cdiv(problem.m, down), 1), tile.row_multiple) for down in downs}
    for rows in sorted(heights):
        yield from _schedules(entry, replace(tile, rows=rows), at_once)


def _fits(tile: Arrangement, resident: int) -> bool:
    by_registers = resident_groups(WARPGROUP * (tile.consumers + 1), tile.registers)
    return tile.has_registers and by_registers >= resident and tile.stages(resident) >= 3


def _schedules(entry: Tile, tile: Arrangement, at_once: int) -> Iterator[Candidate]:
    """Single tiles, a run that gives no unit a second round of groups, and splits of K."""
    problem, precision, resident = tile.problem, tile.precision, entry.numbers[2]
    params = {"rows": tile.rows, "columns": tile.columns, "stages": tile.stages(resident)}
    single = Candidate(
        entry,
        (WARPGROUP, tile.consumers + 1),
        params | {"tiles": 1, "stacks": 1},
        (tile.rows, tile.columns, tile.depth),
        items=tile.consumers * WARPGROUP,
        resident=resident,
        cell_bytes=planes(precision) * cell_bytes(precision),
        prefetched=params["stages"] - 1,
        stores=1 if tile.packs_results else 3 if problem.n % 4 == 0 else 6,
        copies=is_copied(problem, precision),
    )
    down, across = single.tiles(problem)

    def run_of(tiles: int) -> Candidate:
        side_by_side = problem.batch * cdiv(across, tiles)
        stacks = min(cdiv(down, max(at_once // side_by_side, 1)), MOST_TILES)
        lengths = {"stacks": stacks, "tiles": tiles}
        return replace(single, params=params | lengths, run=(stacks, tiles))

    def length(each: Candidate) -> tuple[int, ...]:
        """Among equals the most nearly square wins, since it finds the most in the cache."""
        return cdiv(each.groups(problem), at_once) * math.prod(each.run), sum(each.run), *each.run

    yield single
    if single.groups(problem) > at_once:
        yield min(map(run_of, range(1, min(across, 8) + 1)), key=length)
    split = replace(single, stores=max(single.stores, 3))
    yield from split.splits(problem, at_once, (0.75, 1), 2 * tile.depth)
