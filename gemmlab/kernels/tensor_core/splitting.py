"""The stage that splits float32 operands into the halves that the copy engine reads."""

import numpy as np

from gemmlab.formats import SPLIT
from gemmlab.kernels.common.ptx import WARP, ptx_defines
from gemmlab.layouts import column_major, row_major
from gemmlab.planning.blueprint import Stage, Tensor
from gemmlab.planning.variant import Setting
from gemmlab.problems import Gemm, Precision
from gemmlab.runtime.plan import Argument, Launch, Use
from gemmlab.support.arrays import Array
from gemmlab.support.sizes import cdiv, next_power_of_two, round_up

_HELD = 32  # cells in a work-item's registers
_FEWEST_ITEMS, _MOST_ITEMS = 128, 512
_LINES = 8  # that a group takes where they lie across K: a sector of the cache at each k


def as_split(problem: Gemm, precision: Precision) -> Gemm:
    """The problem as the product reads it: halves lie along K."""
    return problem.read_as("B") if precision.a == SPLIT else problem


def halves_pitch(length: int) -> int:
    """Of a copy's lines. The copy engine is much slower if they do not start on 32 bytes."""
    return round_up(length, 16)


def halves_of(setting: Setting[Gemm], operand: Tensor) -> Tensor:
    def expected() -> Array:
        assert operand.upload
        return np.concatenate(SPLIT.split(operand.upload(), operand.summed_axis)[:2])

    order, axes = row_major if operand.name == "A" else column_major, operand.layout.sizes
    layout = order(axes | {"g": 2 * axes["g"]}, {"k": halves_pitch(setting.problem.k)})
    return Tensor(f"{operand.name} halves", "intermediate", layout, "float16", expected=expected)


def splitting(setting: Setting[Gemm]) -> Stage:
    problem = setting.problem
    members = {"A": problem.left_shape[0], "B": problem.right_shape[0]}
    along_k = {name: (name == "B") == (name in problem.transposed) for name in members}
    holding = next_power_of_two(cdiv(problem.k, _HELD))  # the items that hold a whole line
    wanted = holding * (1 if all(along_k.values()) else _LINES)
    items = min(max(wanted, _FEWEST_ITEMS), _MOST_ITEMS)
    defines, groups = ptx_defines(setting.precision) | {"K_ALIGNED": problem.k % 4 == 0}, {}
    buffers: dict[str, Argument] = {}
    for name, size in (("A", problem.m), ("B", problem.n)):
        if along_k[name]:
            share = items // min(max(holding, WARP), items)
        else:
            share = min(max(items // holding, _LINES), WARP)
        groups[name] = members[name] * cdiv(size, share)
        defines |= {f"{name}_SHARE": share, f"{name}_TRANSPOSED": name in problem.transposed}
        buffers[name] = Use(name)
        buffers |= {each: Use(each, writes=True) for each in (f"{name} halves", f"{name}_scales")}
    arguments: dict[str, Argument] = {"M": problem.m, "N": problem.n, "K": problem.k}
    arguments["pitch"] = halves_pitch(problem.k)
    arguments |= {"a_members": members["A"], "b_members": members["B"], "b_groups": groups["B"]}
    local, grid = (items, 1, 1), (sum(groups.values()), 1, 1)
    source = setting.source("split", defines, include=["operands", "ptx"], local_size=local)
    return Stage(Launch("split", source, "split", grid, local, arguments | buffers))
