"""The stages that make the operands fit for Hopper's copy engine, and describe them to it."""

from dataclasses import replace

from gemmlab.formats import SPLIT
from gemmlab.kernels.common.ptx import cell_bytes, line_bytes, planes
from gemmlab.kernels.common.ptx_fragments import Fragments
from gemmlab.kernels.common.split_k import transposed_on_device
from gemmlab.kernels.tensor_core.splitting import halves_of, halves_pitch, splitting
from gemmlab.languages.source import Source
from gemmlab.layouts import column_major, row_major
from gemmlab.planning.blueprint import Stage, Tensor
from gemmlab.planning.variant import Setting
from gemmlab.problems import Gemm, Precision
from gemmlab.runtime.plan import Argument, Launch, Use, Value
from gemmlab.support.sizes import cdiv

LINE_BYTES = 128  # of a box
_ALIGNMENT = 16  # the copy engine needs lines to start on so many bytes
_MAPS = 4


def with_hopper(setting: Setting[Gemm], source: Source) -> Source:
    return replace(source, preamble=f"{source.preamble}\n{setting.variant.read('hopper.cl')}")


def is_copied(problem: Gemm, precision: Precision) -> bool:
    lines = line_bytes(problem, precision)
    return precision.a == SPLIT or any(line % _ALIGNMENT for line in lines)


def prepared(setting: Setting[Gemm], a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, list[Stage]]:
    """What the copy engine reads in place of A and of B, and the stages that write it."""
    if setting.precision.a == SPLIT:
        return halves_of(setting, a), halves_of(setting, b), [splitting(setting)]
    a_line, b_line = line_bytes(setting.problem, setting.precision)
    (a_read, pad_a), (b_read, pad_b) = _padded(setting, a, a_line), _padded(setting, b, b_line)
    return a_read, b_read, pad_a + pad_b


def describing(
    setting: Setting[Gemm], footprint: Fragments, a: Tensor, b: Tensor
) -> tuple[Tensor, Stage]:
    """The tensor maps, and the stage that writes them once for a set of buffers."""
    problem, precision, (rows, columns) = setting.problem, setting.precision, footprint.tile
    transposed = transposed_on_device(problem, precision)
    a_line, b_line = (each.layout.packed_shape[-1] * cell_bytes(precision) for each in (a, b))
    a_members, b_members = (
        planes(precision) * s[0] for s in (problem.left_shape, problem.right_shape)
    )
    across_k = problem.k, footprint.depth

    def shape(line: int, members: int, lines: int, box_lines: int) -> Value:
        return Value("int32", (max(line, _ALIGNMENT), max(lines, 1), members, box_lines))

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


def _padded(setting: Setting[Gemm], operand: Tensor, line: int) -> tuple[Tensor, list[Stage]]:
    if line % _ALIGNMENT == 0:
        return operand, []
    is_transposed = operand.name in setting.problem.transposed
    pitch = {operand.layout.axes[-2 if is_transposed else -1]: halves_pitch(line // 2)}
    layout = (column_major if is_transposed else row_major)(operand.layout.sizes, pitch)
    name = f"{operand.name} padded"
    padded = Tensor(name, "intermediate", layout, operand.dtype, expected=operand.upload)
    local, chunks = (256, 1, 1), 2 * layout.packed_size // _ALIGNMENT
    arguments: dict[str, Argument] = {"chunks": chunks, "width": line // 2}
    arguments |= {"X": Use(operand.name), "padded": Use(name, writes=True)}
    source, groups = setting.source("pad_rows", local_size=local), (cdiv(chunks, local[0]), 1, 1)
    launch = Launch(f"pad {operand.name}", source, "pad_rows", groups, local, arguments)
    return padded, [Stage(launch)]
