"""The stages that make the operands fit for Hopper's copy engine, and describe them to it."""

from dataclasses import replace

import numpy as np

from gemmlab.formats import SPLIT
from gemmlab.kernels.common.ptx import WARP, line_bytes, planes, ptx_defines
from gemmlab.kernels.common.ptx_fragments import Fragments
from gemmlab.kernels.common.split_k import transposed_on_device
from gemmlab.languages.source import Source
from gemmlab.layouts import Layout, column_major, row_major
from gemmlab.planning.blueprint import Stage, Tensor
from gemmlab.planning.variant import Setting
from gemmlab.problems import Gemm, Precision
from gemmlab.runtime.plan import Argument, Launch, Use, Value
from gemmlab.support.arrays import Array
from gemmlab.support.sizes import cdiv, next_power_of_two, round_up

LINE_BYTES = 128  # of a box
_ALIGNMENT = 16  # the copy engine needs lines to start on so many bytes
_SPLITTING_ITEMS, _MAPS = 512, 4


def with_hopper(setting: Setting[Gemm], source: Source) -> Source:
    return replace(source, preamble=f"{source.preamble}\n{setting.variant.read('hopper.cl')}")


def is_copied(problem: Gemm, precision: Precision) -> bool:
    return precision.a == SPLIT or any(line % _ALIGNMENT for line in line_bytes(problem, precision))


def prepared(setting: Setting[Gemm], a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, list[Stage]]:
    """What the copy engine reads in place of A and of B, and the stages that write it."""
    if setting.precision.a == SPLIT:
        return _halves(setting, a, -1), _halves(setting, b, -2), [_splitting(setting)]
    a_line, b_line = line_bytes(setting.problem, setting.precision)
    (a_read, pad_a), (b_read, pad_b) = _padded(setting, a, a_line), _padded(setting, b, b_line)
    return a_read, b_read, pad_a + pad_b


def describing(
    setting: Setting[Gemm], footprint: Fragments, a: Tensor, b: Tensor
) -> tuple[Tensor, Stage]:
    """The tensor maps, and the stage that writes them once for a set of buffers."""
    problem, precision, (rows, columns) = setting.problem, setting.precision, footprint.tile
    transposed = transposed_on_device(problem, precision)
    a_line, b_line = line_bytes(problem, precision)
    a_members, b_members = (
        planes(precision) * s[0] for s in (problem.left_shape, problem.right_shape)
    )
    across_k = problem.k, footprint.depth

    def shape(line: int, members: int, lines: int, box_lines: int) -> Value:
        pitch = round_up(max(line, 1), _ALIGNMENT)
        return Value("int32", (pitch, max(lines, 1), members, box_lines))

    arguments: dict[str, Argument] = {
        "a_shape": shape(
            a_line, a_members, *(across_k if "A" in transposed else (problem.m, rows))
        ),
        "b_shape": shape(
            b_line, b_members, *((problem.n, columns) if "B" in transposed else across_k)
        ),
    }
    arguments |= {"A": Use(a.name), "B": Use(b.name), "maps": Use("maps", True)}
    source = with_hopper(setting, setting.source("describe", local_size=(1, 1, 1)))
    groups = 0 if 0 in footprint.groups else _MAPS, 1, 1
    launch = Launch("describe", source, "describe", groups, (1, 1, 1), arguments, is_setup=True)
    maps = Tensor("maps", "scratch", row_major({"map": _MAPS, "word": 32}), "float32")
    return maps, Stage(launch)


def _aligned_layout(setting: Setting[Gemm], operand: Tensor) -> Layout:
    """Of halves in the operand's order, with lines that the copy engine takes."""
    axes = dict(zip(operand.layout.axes, operand.layout.shape, strict=True))
    axes["g"] *= planes(setting.precision)
    is_transposed = operand.name in setting.problem.transposed
    along = operand.layout.axes[-2 if is_transposed else -1]
    pitch = {along: round_up(axes[along], _ALIGNMENT // 2)}
    return (column_major if is_transposed else row_major)(axes, pitch)


def _padded(setting: Setting[Gemm], operand: Tensor, line: int) -> tuple[Tensor, list[Stage]]:
    if line % _ALIGNMENT == 0:
        return operand, []
    name, layout = f"{operand.name} padded", _aligned_layout(setting, operand)
    padded = Tensor(name, "intermediate", layout, operand.dtype, expected=operand.upload)
    local, chunks = (256, 1, 1), 2 * layout.packed_size // _ALIGNMENT
    arguments: dict[str, Argument] = {"chunks": chunks, "width": line // 2}
    arguments |= {"X": Use(operand.name), "padded": Use(name, writes=True)}
    source, groups = setting.source("pad_rows", local_size=local), (cdiv(chunks, local[0]), 1, 1)
    launch = Launch(f"pad {operand.name}", source, "pad_rows", groups, local, arguments)
    return padded, [Stage(launch)]


def _halves(setting: Setting[Gemm], operand: Tensor, k_axis: int) -> Tensor:
    def expected() -> Array:
        assert operand.upload
        return np.concatenate(SPLIT.split(operand.upload(), k_axis)[:2])

    layout = _aligned_layout(setting, operand)
    return Tensor(f"{operand.name} halves", "intermediate", layout, "float16", expected=expected)


def _splitting(setting: Setting[Gemm]) -> Stage:
    problem, units = setting.problem, setting.device.limits.compute_units
    members = {"A": problem.left_shape[0], "B": problem.right_shape[0]}
    along_k = {name: (name == "B") == (name in problem.transposed) for name in members}
    # So many items hold a line along K in registers. Smaller groups are shared out more evenly.
    holding = min(max(next_power_of_two(cdiv(problem.k, 32)), WARP), _SPLITTING_ITEMS)
    items = max(holding, _SPLITTING_ITEMS // 2) if all(along_k.values()) else _SPLITTING_ITEMS
    defines, groups = ptx_defines(setting.precision), {}
    buffers: dict[str, Argument] = {}
    for name, size in (("A", problem.m), ("B", problem.n)):
        if along_k[name]:
            across, share, line = holding, items // holding, problem.k
        else:  # whole lines of the cache, if that still gives most units a group
            across = 8 if members[name] * size >= 24 * units else 4
            share, line = 4 * across, size
        groups[name] = members[name] * cdiv(size, share)
        defines |= {f"{name}_ACROSS": across, f"{name}_ALIGNED": line % 4 == 0}
        defines[f"{name}_TRANSPOSED"] = name in problem.transposed
        buffers[name] = Use(name)
        buffers |= {each: Use(each, writes=True) for each in (f"{name} halves", f"{name}_scales")}
    arguments: dict[str, Argument] = {"M": problem.m, "N": problem.n, "K": problem.k}
    arguments |= {"a_members": members["A"], "b_members": members["B"], "b_groups": groups["B"]}
    local, grid = (items, 1, 1), (sum(groups.values()), 1, 1)
    source = setting.source("split", defines, include=["ptx"], local_size=local)
    return Stage(Launch("split", source, "split", grid, local, arguments | buffers))
