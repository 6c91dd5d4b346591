"""One sentence on where the wrong cells lie, which is often enough to name the bug."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gemmlab.arrays import Array

_HALF_LIMIT = 65504.0
_ORDINALS = {2: "second", 3: "third", 4: "fourth", 8: "eighth"}
#: A wrong sum can come out right by chance, so patterns need not be perfect.
_MOSTLY = 0.9


@dataclass(frozen=True)
class Evidence:
    """Arrays of shape (members, rows, columns). A reduction's results are one column."""

    output: Array
    expected: Array
    wrong: Array
    unwritten: Array
    uses_half: bool
    #: The heights and widths at which a kernel may stop short: an item's block, a group's tile.
    tiles: Sequence[tuple[int, int]] = ()


def describe_pattern(evidence: Evidence) -> str:
    """There must be a wrong cell."""
    wrong = evidence.wrong
    count = int(np.count_nonzero(wrong))
    never = count == np.count_nonzero(evidence.unwritten)
    state = "unwritten or NaN" if never else "over the tolerance"
    if not never and (overflow := _overflow(evidence, count)):
        return overflow
    if wrong.size == 1:
        return f"The one result is {state}."
    if count >= _MOSTLY * wrong.size and (count == wrong.size or not _place(evidence, count)):
        share = "Every cell is" if count == wrong.size else "Nearly every cell is"
        return f"{share} {state}{_relation(evidence)}."
    if count == 1:
        return f"A single cell is {state}."
    if wrong.shape[1] > 2 and not wrong[:, 0].any() and wrong[:, 1:].mean() >= _MOSTLY:
        return f"Only the first row is right; the others are {state}{_relation(evidence)}."
    if place := _place(evidence, count):
        return f"Cells are {state} only in {place}{_relation(evidence)}."
    if count > wrong.size / 2 and (hint := _relation(evidence)):
        return f"Most cells are {state}{hint}."
    return f"{count:,} of {wrong.size:,} cells are {state}, in no pattern of rows or columns."


def _overflow(evidence: Evidence, count: int) -> str | None:
    got = np.abs(evidence.output[evidence.wrong])
    saturated = ~np.isfinite(got) | (evidence.uses_half & (got == _HALF_LIMIT))
    if saturated.mean() < _MOSTLY or np.isnan(got).all():
        return None
    cells = "1 cell has" if count == 1 else f"{count:,} cells have"
    if evidence.uses_half:
        return f"Half overflow: {cells} gone past 65504, the largest value that half can hold."
    return f"Overflow: {cells} become infinite."


def _place(evidence: Evidence, count: int) -> str | None:
    wrong = evidence.wrong
    hit = [np.asarray(wrong.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    members = None if hit[0].all() else _lines(hit[0], "batch member")
    suffix = f" of {members}" if members else ""
    if edge := _ragged_edge(wrong[hit[0]], count, evidence.tiles):
        return edge + suffix
    if count < _MOSTLY * np.prod([int(each.sum()) for each in hit]):
        return None
    named = [_lines(h, n) for h, n in zip(hit[1:], ("row", "column"), strict=True) if not h.all()]
    return " and ".join(named) + suffix if named else members


def _ragged_edge(wrong: Array, count: int, tiles: Sequence[tuple[int, int]]) -> str | None:
    _, height, width = wrong.shape
    for tile in tiles:
        spare = [s % t if s > t else 0 for s, t in zip((height, width), tile, strict=True)]
        for rows, columns in ((spare[0], 0), (0, spare[1]), spare):
            inner = wrong[:, : height - rows, : width - columns]
            if (rows or columns) and count >= (wrong.size - inner.size) / 2 and not inner.any():
                parts = [_last(n, noun) for n, noun in ((rows, "row"), (columns, "column")) if n]
                return f"the ragged edge ({' and '.join(parts)})"
    return None


def _lines(hit: Array, noun: str) -> str:
    """Name the rows, columns or members at which `hit` is true."""
    at = np.flatnonzero(hit)
    first, last = int(at[0]), int(at[-1])
    if last - first + 1 == at.size:
        if last == hit.size - 1:
            return _last(at.size, noun)
        return f"{noun} {first}" if at.size == 1 else f"{noun}s {first} to {last}"
    for period in range(2, min(hit.size - 1, 256) + 1):
        repeats = hit.size >= 2 * period or (at.size > 1 and period == at[1] - first)
        if repeats and np.array_equal(hit[period:], hit[:-period]):
            within = np.flatnonzero(hit[:period])
            if within.size == 1:
                every = f"every {_ORDINALS[period]} {noun}" if period in _ORDINALS else None
                return f"{every or f'one {noun} in {period}'} ({_listed(at)})"
            return f"{within.size} {noun}s of every {period} ({_listed(at)})"
    return f"{noun}s {_listed(at)}" if at.size <= 4 else f"{at.size:,} {noun}s ({_listed(at)})"


def _last(count: int, noun: str) -> str:
    return f"the last {noun}" if count == 1 else f"the last {count:,} {noun}s"


def _listed(numbers: Array) -> str:
    return ", ".join(map(str, numbers[:4])) + (", …" if numbers.size > 4 else "")


def _relation(evidence: Evidence) -> str:
    """How the wrong values relate to the right ones, if simply."""
    spots = np.flatnonzero(evidence.wrong)
    index = np.unravel_index(spots[:: spots.size // 4096 + 1], evidence.wrong.shape)
    got, expected = evidence.output[index].astype(np.float64), evidence.expected[index]
    if got.size < 3 or not (np.isfinite(got).all() and np.isfinite(expected).all()):
        return ""
    if not got.any():
        return ": they hold zero"

    def matches(guess: Array) -> bool:
        return bool(np.linalg.norm(got - guess) < 0.01 * np.linalg.norm(got - expected))

    _, height, width = evidence.wrong.shape
    if height == width and matches(evidence.expected[index[0], index[2], index[1]]):
        return ": the result is transposed"
    if expected.any() and matches((factor := got @ expected / (expected @ expected)) * expected):
        return f": they are {factor:.4g} times what they should be"
    if matches(expected + (offset := np.mean(got - expected))):
        return f": they are all off by {offset:.4g}"
    return ""
