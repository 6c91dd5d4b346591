"""Which sums each lane of a warp holds on NVIDIA's tensor cores. The hardware fixes this."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from gemmlab.kernels.common.ptx import WARP
from gemmlab.planning.footprint import Cells, Footprint, Id, Owners
from gemmlab.problems import Gemm
from gemmlab.support.sizes import cdiv


@dataclass(frozen=True)
class Fragments(Footprint):
    """Of every 8 x 8 cells in its warp's block, lane l holds pair `l % 4` of row `l // 4`.

    Warps beyond `warps` only load, so they own nothing.
    """

    problem: Gemm
    #: Each of these is down, then across: a tile's warps, and a warp's cells.
    warps: tuple[int, int]
    block: tuple[int, int]
    local_x: int
    depth: int
    _: KW_ONLY
    #: The tiles that a group makes in turn.
    run: tuple[int, int] = (1, 1)
    staged: bool = True
    #: Whether the tensor cores make C's transpose. A lane then holds pairs of a column, and the
    #: warps take turns at 16 columns.
    swapped: bool = False
    #: Whether axis 0 of the groups runs down C, and axis 1 across.
    down_first: bool = False

    @property
    def tile(self) -> tuple[int, int]:
        return self.warps[0] * self.block[0], self.warps[1] * self.block[1]

    @property
    def groups(self) -> Id:
        problem, (height, width) = self.problem, self._extent
        x, y = self._as_axes(cdiv(problem.n, width), cdiv(problem.m, height))
        return x, y, problem.batch * self.parts

    @property
    def steps(self) -> int:
        return cdiv(min(self.k_part, self.problem.k), self.depth)

    @property
    def busy_items(self) -> int:
        busy = self.problem.batch * self.parts
        for axis, size in enumerate((self.problem.m, self.problem.n)):
            whole, rest = divmod(size, self._extent[axis])
            holders = self._holder(axis, np.arange(self.tile[axis]))
            busy *= whole * len(set(holders)) + len(set(holders[:rest]))
        return busy

    def owner(self, *cell: Any) -> Owners:
        (g, m, n), (height, width) = np.broadcast_arrays(*cell), self._extent
        y, x = divmod(self._holder(0, m) + self._holder(1, n), self.local_x)
        return np.stack([*self._as_axes(n // width, m // height), g]), np.stack([x, y, 0 * g])

    def writes(self, group: Id, local: Id | None = None) -> Cells:
        rows, columns = map(np.arange, self._extent)
        if local:
            item = local[1] * self.local_x + local[0]
            down, across = self._holder(0, rows), self._holder(1, columns)
            rows = rows[np.isin(item - down, across)]
            columns = columns[np.isin(item - across, down)]
        left, top = self._as_axes(group[0], group[1])
        rows, columns = rows + top * self._extent[0], columns + left * self._extent[1]
        return np.array([group[2]]), rows[rows < self.problem.m], columns[columns < self.problem.n]

    def reads(
        self, group: Id, local: Id | None = None, step: int | None = None
    ) -> dict[str, Cells]:
        z, m, n = self.writes(group, local)
        part, g = np.divmod(z, self.problem.batch)
        k = np.arange(self.k_part)
        k = (k if step is None else k[k // self.depth == step]) + part * self.k_part
        k = k[k < (self.problem.k if m.size and n.size else 0)]
        shapes = self.problem.left_shape, self.problem.right_shape
        a_member, b_member = (g % shape[0] for shape in shapes)
        return {self.inputs[0]: (a_member, m, k), self.inputs[1]: (b_member, k, n)}

    @property
    def _extent(self) -> tuple[int, int]:
        return self.run[0] * self.tile[0], self.run[1] * self.tile[1]

    def _as_axes(self, across: Any, down: Any) -> tuple[Any, Any]:
        """In the order of the groups' axes. Applied twice, it changes nothing."""
        return (down, across) if self.down_first else (across, down)

    def _holder(self, axis: int, index: Any) -> Any:
        """What a row, or a column, adds to the number of the item that holds a cell."""
        share = 16 if self.swapped and axis else self.block[axis]
        warp = index // share % self.warps[axis] * (1 if axis else self.warps[1])
        return WARP * warp + (index % 8 // 2 if axis != self.swapped else 4 * (index % 8))
