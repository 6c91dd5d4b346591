"""What the variants' models of time share."""

import math
from collections.abc import Iterable

from gemmlab.problems import Gemm

#: Operands up to this size stay in an H100's cache from one call to the next.
CACHED_BYTES = 30e6


def operand_cells(problem: Gemm) -> int:
    return math.prod(problem.left_shape) + math.prod(problem.right_shape)


def even_splits(tiles: int, units: int, groups_per_unit: Iterable[int], most: int) -> list[int]:
    """The parts of K, from 2 to `most`, that give every unit one of these numbers of groups."""
    even = {groups * units // tiles for groups in groups_per_unit}
    return sorted(parts for parts in even if 1 < parts <= most)
