"""Choosing the tile and the split of K for a shape."""

from gemmlab.kernels.tensor_core.fragments import DEPTH, WARPGROUP, WARPGROUP_ROWS
from gemmlab.kernels.variant import Choice
from gemmlab.problems import Gemm
from gemmlab.runtime.device import Device
from gemmlab.sizes import cdiv

LOCAL_MEMORY_BYTES = 227 << 10  # what a static array may take, whatever OpenCL reports
_OUTBOX_BYTES = 16 << 10  # where one warpgroup gathers results


def local_bytes(teams: int, columns: int, stages: int) -> int:
    slot = 2 * DEPTH * (teams * WARPGROUP_ROWS + columns)
    return stages * (slot + 16) + teams * _OUTBOX_BYTES + 1024


def fit_to_shape(problem: Gemm, device: Device) -> Choice:
    units = device.limits.compute_units

    def groups(teams: int, columns: int, tiles: int) -> int:
        down = cdiv(problem.m, teams * WARPGROUP_ROWS)
        return problem.batch * down * cdiv(problem.n, columns * tiles)

    def cost(option: tuple[int, int, int, int]) -> float:
        teams, columns, tiles, parts = option
        rows, across = teams * WARPGROUP_ROWS, cdiv(problem.n, columns)
        step = max(rows * columns / 32, 2.4 * (rows + columns))
        tile = cdiv(problem.k, DEPTH * parts) * step + 10 * columns
        waves = cdiv(groups(teams, columns, tiles) * parts, units)
        return waves * (min(tiles, across) * tile + 3000) + 6000 * (parts > 1)

    shapes = ((2, 256), (2, 192), (2, 128), (1, 128), (1, 64))
    options = [(*s, t, 1) for s in shapes for t in (1, 2, 4, 8)]
    options += [(*s, 1, max(units // max(groups(*s, 1), 1), 1)) for s in shapes]
    teams, columns, tiles, parts = min(options, key=cost)
    stages = 4 if columns >= 192 else 6
    params = {"columns": columns, "stages": stages, "tiles": tiles, "split_k": parts}
    return (WARPGROUP, teams + 1), params
