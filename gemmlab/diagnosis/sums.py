"""Some wrong cells of a product or a reduction, and the ways in which NumPy can work them out."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from gemmlab.diagnosis.decoding import Change, misreadings
from gemmlab.diagnosis.inquiry import Attempt
from gemmlab.formats import FLOAT16, FLOAT32, SPLIT, Quantised
from gemmlab.jobs.job import Job
from gemmlab.languages.text import code_of
from gemmlab.layouts import Layout
from gemmlab.problems import Gemm, Reduce
from gemmlab.problems.check import error_ratios
from gemmlab.problems.summation import held
from gemmlab.runtime.plan import Value
from gemmlab.support.arrays import Array

#: Rows of indices: the attempt, then (member, m, n) of a product, or (0, row, 0) of a reduction.
Cells = Array
#: From line to line of an array, and along a line.
Strides = tuple[int, int]


@dataclass(frozen=True)
class Mistake:
    cause: str
    text: str
    #: The array that is read or written amiss, and the layout in which that would be right.
    array: str = ""
    layout: str = ""


#: The ways to take one step of the computation. The right one has no mistake, and comes first.
Ways = list[tuple[Mistake | None, Any]]


@dataclass(frozen=True)
class Finish:
    """A cell is `scale * sum + beta * c + bias_scale * bias`."""

    scale: float
    beta: float = 0.0
    bias_scale: float = 0.0
    mistakes: tuple[Mistake, ...] = ()


#: For each array: the index of its lines and that along them, and what usually multiplies each.
_INDICES = {
    "A": {"m": "K", "k": "M"},
    "B": {"n": "K", "k": "N"},
    "C": {"m": "N", "n": "M"},
    "X": {"row": "row_length", "i": "rows"},
}


class Factor:
    """One operand of the sums in every attempt, as (members, lines, terms)."""

    def __init__(self, name: str, jobs: Sequence[Job], values: Sequence[Array]) -> None:
        self.name, self.values, self._jobs = name, values, jobs
        _, self.lines, self.depth = values[0].shape
        #: The column of `Cells` that picks its line.
        self.picked_by = 3 if name == "B" else 2
        self.format = jobs[0].precision.format_of(name.lower())
        found = [t for job in jobs for t in job.blueprint.tensors if t.name == name]
        shape = (self.depth, self.lines) if name == "B" else (self.lines, self.depth)
        is_whole = found and found[0].upload and found[0].layout.shape[-2:] == shape
        is_indexed = isinstance(problem := jobs[0].problem, Gemm) and problem.batching.index_lists
        #: Empty where the kernel's memory does not hold just this operand.
        self.tensors = found if is_whole and not is_indexed else []

    def right(self, cells: Cells) -> Array:
        return self._lines(self.values, cells)

    def decoded(self, codes: Change, scales: Change, cells: Cells) -> Array:
        wrong_codes = codes(self._lines([each for each, _ in self._quantised], cells))
        wrong_scales = self._lines([scales(each) for _, each in self._quantised], cells)
        return (wrong_codes * wrong_scales).reshape(len(cells), -1)[:, : self.depth]

    def high_halves(self, cells: Cells) -> Array:
        high, _, scales = SPLIT.split(self.right(cells))
        return np.asarray(high * scales, np.float64)

    def strided(self, step: int, strides: Strides, cells: Cells) -> Array:
        """NaN where that leaves the buffer, since anything may lie there."""
        along = strides[1] * np.arange(self.depth)
        found = np.full((len(cells), self.depth), np.nan)
        for row, cell in zip(found, cells, strict=True):
            memory = self._memories[cell[0]]
            at = step * cell[1] + strides[0] * cell[self.picked_by] + along
            if at[-1] < memory.size:
                row[:] = memory[at]
        if self.format.codes:
            found *= self._lines([each[..., 0] for _, each in self._quantised], cells)
        return found

    def _lines(self, arrays: Sequence[Array], cells: Cells) -> Array:
        lines = [arrays[cell[0]][cell[1] % len(arrays[0]), cell[self.picked_by]] for cell in cells]
        return np.array(lines, np.float64)

    @cached_property
    def _memories(self) -> list[Array]:
        return [each.format.decode(each.packed()).reshape(-1) for each in self.tensors]

    @cached_property
    def _quantised(self) -> list[tuple[Array, Array]]:
        assert isinstance(self.format, Quantised)
        return [
            self.format.quantise(job.setting.problem.factors()[self.name]) for job in self._jobs
        ]


class Sums:
    """Several attempts of one launch, on different values."""

    def __init__(self, attempts: Sequence[Attempt]) -> None:
        self.attempts, self.job = attempts, attempts[0].job
        self.problem: Gemm | Reduce = self.job.setting.problem
        self.depth, self.shape = self.problem.depth, self.problem.computed_shape
        self.sizes = {name: size for name, size in self.problem.numbers.items() if name != "batch"}
        self._got = np.stack([self._computed(each, each.output) for each in attempts])
        ratios = [self._computed(a, error_ratios(a.output, a.job.tolerance)) for a in attempts]
        self._wrong = np.stack(ratios) > 1

    def sample(self, count: int, *, wrong: bool = True) -> Cells:
        """Finite cells from all over the result."""
        spots = np.flatnonzero((self._wrong == wrong) & np.isfinite(self._got))
        chosen = np.random.default_rng(0).choice(spots, min(count, spots.size), replace=False)
        return np.stack(np.unravel_index(chosen, self._got.shape), axis=1)

    def got(self, cells: Cells) -> Array:
        return np.asarray(self._got[tuple(cells.T)], np.float64)

    def terms(self, cells: Cells) -> Array:
        return np.asarray(np.prod([factor.right(cells) for factor in self.factors], axis=0))

    def errors(self, cells: Cells) -> Array:
        right = self.finished(self.terms(cells).sum(axis=1), cells, self.finishes[0])
        return np.asarray(np.abs(self.got(cells) - right))

    def finished(self, sums: Array, cells: Cells, finish: Finish) -> Array:
        """`sums` has a row for each cell."""
        return np.asarray(finish.scale * sums.T + self._addends(cells, finish).sum(axis=0)).T

    def slack(self, terms: Array, sums: Array, cells: Cells, finish: Finish) -> Array:
        """How far rounding may take the device from `finished`."""
        precision, result = self.job.precision, self.job.precision.result
        unit = (self.depth**0.5 + 1) * precision.sums.roundoff + precision.term_error
        size = abs(finish.scale) * (np.sqrt(np.square(terms).sum(axis=1)) + np.abs(sums.T))
        addends = np.abs(self._addends(cells, finish)).sum(axis=0)
        stored = FLOAT16.spacing * (size + addends) * self.job.blueprint.half_stores
        stored += result.spacing * np.abs(self.finished(sums, cells, finish).T) + result.least
        return np.asarray(4 * (unit * size + FLOAT32.roundoff * addends) + stored).T

    @cached_property
    def factors(self) -> list[Factor]:
        jobs = [each.job for each in self.attempts]
        values = [job.setting.problem.factors(job.precision) for job in jobs]
        return [Factor(name, jobs, [each[name] for each in values]) for name in values[0]]

    @cached_property
    def finishes(self) -> list[Finish]:
        """The right one first."""
        problem = self.problem
        if isinstance(problem, Reduce):
            return _divisions(self.job, self.depth if problem.op == "mean" else 1)
        distinct: dict[tuple[float, ...], Finish] = {}
        for each in sorted(_epilogues(problem), key=lambda each: len(each.mistakes)):
            distinct.setdefault((each.scale, each.beta, each.bias_scale), each)
        return list(distinct.values())

    def readings(self, factor: Factor) -> Ways:
        """The ways to unpack it, and every pair of strides that the problem's sizes make."""
        ways: Ways = [(None, factor.right)]
        name, lines, depth = factor.name, factor.lines, factor.depth
        if factor.format.codes:
            for text, codes, scales in misreadings(name, factor.format):
                ways.append((Mistake("decoding", text), partial(factor.decoded, codes, scales)))
            if factor.format.block:
                return ways
        if factor.format == SPLIT:
            text = f"Only the high halves of {name} count: the product of its low ones is missing."
            ways.append((Mistake("decoding", text), factor.high_halves))
        if not factor.tensors or (layout := factor.tensors[0].layout).is_image:
            return ways
        members = layout.shape[0] if len(layout.shape) == 3 else 1
        step = layout.packed_size // members * (members > 1)
        is_tall = name == "B"  # its lines are columns
        own = _strides(layout, is_tall)
        if members > 1 and own:
            text = f"Every member of the batch reads the first {name}: move on by {step:,} cells "
            text += f"({name.lower()}_step) for each."
            ways.append((Mistake("batch", text, name), partial(factor.strided, 0, own)))
        orders = {"row_major": (depth, 1), "column_major": (1, lines)}
        if is_tall:
            orders = {"row_major": (1, lines), "column_major": (depth, 1)}
        seen = {_moving(own, lines, depth)} if own else set()
        choices = [1, *self.sizes.values()]
        for strides in (*orders.values(), *itertools.product([*choices, 0], choices)):
            if (moving := _moving(strides, lines, depth)) in seen:
                continue
            seen.add(moving)
            order = next((each for each in orders if orders[each] == strides), "")
            text = self._wrong_index(name, layout, order, strides, own)
            mistake = Mistake("read index", text, name, order)
            ways.append((mistake, partial(factor.strided, step, strides)))
        return ways

    @cached_property
    def writings(self) -> Ways:
        """Each way gives the cell that the kernel meant, for a cell of the output."""
        ways: Ways = [(None, lambda cells: cells)]
        tensors, (_, m, n) = self.job.blueprint.with_role("output"), self.shape
        layout = tensors[0].layout
        is_dense = layout.shape == self.shape and layout.packed_size == np.prod(self.shape)
        if len(tensors) > 1 or layout.is_image or not is_dense or min(m, n) < 2:
            return ways
        own = _strides(layout, False)

        def meant(order: str, cells: Cells) -> Cells:
            at = layout.address(*cells.T[1:]) % (m * n)
            pair = np.divmod(at, n) if order == "row_major" else np.divmod(at, m)[::-1]
            return np.stack([*cells.T[:2], *pair], axis=1)

        for order, strides in (("row_major", (n, 1)), ("column_major", (1, m))):
            if strides != own:
                text = self._wrong_index("C", layout, order, strides, own)
                ways.append((Mistake("write index", text, "C", order), partial(meant, order)))
        return ways

    def _wrong_index(
        self, name: str, layout: Layout, order: str, strides: Strides, own: Strides | None
    ) -> str:
        """`order` names the layout that has these strides, if one has."""
        verb = "written" if name == "C" else "read"
        as_if = f"as if it were {order.replace('_', '-')}, " if order else ""
        cell = ", ".join(reversed(_INDICES[name]) if name == "B" else _INDICES[name])
        lies = f"at {self._formula(name, own)}." if own else lies_at(layout)
        used = self._formula(name, strides)
        return f"{name} is {verb} {as_if}at {used}, but its cell ({cell}) lies {lies}"

    def _formula(self, name: str, strides: Strides) -> str:
        """Of sizes that are equal, the one that belongs in the formula gives its name."""
        parts = []
        for (index, usual), stride in zip(_INDICES[name].items(), strides, strict=True):
            size = next((n for n in (usual, *self.sizes) if self.sizes[n] == stride), str(stride))
            if stride:
                parts.append((stride, index if stride == 1 else f"{index} * {size}"))
        return " + ".join(text for _, text in sorted(parts, key=lambda part: -part[0]))

    def _computed(self, attempt: Attempt, values: Array) -> Array:
        return attempt.job.problem.as_computed(values, False).reshape(self.shape)

    def _addends(self, cells: Cells, finish: Finish) -> Array:
        found, precision = np.zeros((2, len(cells))), self.job.precision
        for number, attempt in enumerate(self.attempts if finish.beta or finish.bias_scale else ()):
            problem, here = attempt.job.setting.problem, cells[:, 0] == number
            if finish.beta:
                c = problem.addend()[tuple(cells[here].T[1:])]
                found[0, here] = finish.beta * held(c, precision.format_of("c"))
            if finish.bias_scale:
                bias = held(problem.bias[cells[here, 3]], precision.format_of("bias"))
                found[1, here] = finish.bias_scale * bias
        return found


_CAST = r"[ (]*(?:float[ ()]+)?"
_LOCAL_SIZE = r"(?:LOCAL_X|get_local_size|gl_WorkGroupSize)"


def _divisions(job: Job, divisor: int) -> list[Finish]:
    """A reduction's right scale, and those of a kernel that takes another number in each pass."""
    mistake = Mistake("no division", "This is the sum, not the mean: divide it by divisor.", "Y")
    found = {1 / divisor: Finish(1 / divisor)}
    found.setdefault(1.0, Finish(1.0, mistakes=(mistake,)))
    launches = [stage.launch for stage in job.blueprint.stages]
    numbers: dict[str, list[float]] = {}
    for name in ("divisor", "row_length", "outputs", "rows"):
        given = [each.arguments.get(name) for each in launches]
        numbers[name] = [each.numbers[0] for each in given if isinstance(each, Value)]
    numbers["the local size"] = [each.local_size[0] for each in launches]
    if len(numbers["divisor"]) < len(launches):
        return list(found.values())
    told = {name: ", then ".join(f"{n:,.0f}" for n in each) for name, each in numbers.items()}
    # One factor is all that there is to go by, so the source must hold that operation too.
    code = code_of(launches[-1].source.body)
    scales = []
    if re.search(r"\*=? *divisor", code):
        scales.append(("multiplies by divisor", float(divisor)))
    for name, each in numbers.items():
        written = _LOCAL_SIZE if " " in name else name
        if len(each) == len(launches) and all(each) and re.search(rf"/=?{_CAST}{written}", code):
            scales.append((f"divides by {name} ({told[name]})", 1 / math.prod(each)))
    for words, scale in scales:
        text = f"The result is what comes of it if each pass {words}. It is to divide by divisor "
        text += f"({told['divisor']})."
        found.setdefault(scale, Finish(scale, mistakes=(Mistake("wrong divisor", text, "Y"),)))
    return list(found.values())


def _epilogues(problem: Gemm) -> Iterator[Finish]:
    def mistake(text: str) -> Mistake:
        return Mistake("epilogue", text, "C")

    alpha, beta, has_bias = problem.alpha, problem.beta, problem.bias is not None
    scales: Ways = [(None, alpha), (mistake("The sum is not multiplied by alpha."), 1.0)]
    betas: Ways = [(None, beta), (mistake("beta * C_in is not added."), 0.0)]
    if beta:
        betas.append((mistake("C_in is added, but not multiplied by beta."), 1.0))
    no_bias = mistake("The bias is not added: each cell needs that of its column, bias[n].")
    biases: Ways = [(None, float(has_bias)), (no_bias, 0.0)]
    all_scaled = mistake("Only the sum is to be scaled by alpha, not what is added to it.")
    wholes: Ways = [(None, 1.0), (all_scaled, alpha)]
    for chosen in itertools.product(scales, betas, biases, wholes):
        scale, c, bias, whole = (value for _, value in chosen)
        yield Finish(scale, c * whole, bias * whole, tuple(each for each, _ in chosen if each))


def _strides(layout: Layout, is_tall: bool) -> Strides | None:
    """None if the layout has more to it than strides."""
    rows, columns = (np.unique(np.linspace(0, n - 1, 67, dtype=int)) for n in layout.shape[-2:])
    member = (0,) * (len(layout.shape) - 2)
    at = layout.address(*member, rows[:, None], columns)
    down = int(at[1, 0] // rows[1]) if rows.size > 1 else layout.shape[-1]
    across = int(at[0, 1] // columns[1]) if columns.size > 1 else 1
    if not np.array_equal(at, down * rows[:, None] + across * columns):
        return None
    return (across, down) if is_tall else (down, across)


def _moving(strides: Strides, lines: int, depth: int) -> Strides:
    """A stride along an axis of length 1 makes no difference."""
    return strides[0] * (lines > 1), strides[1] * (depth > 1)


def lies_at(layout: Layout) -> str:
    places = [
        f"{axis} = " + (" + ".join(str(term) for term in terms if term.axis != "g") or "0")
        for axis, terms in layout.formulas.items()
    ]
    return f"at {', '.join(places)} in memory.".replace("//", "/")  # it gets copied into C
