"""Finding the fewest familiar slips with which NumPy reproduces a wrong output."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from gemmlab.arrays import Array
from gemmlab.kernels.blueprint import Tensor
from gemmlab.problems import Gemm, Reduce
from gemmlab.runner import Job

#: The ways to take one step of the computation, by their hints. The right way has none.
Ways = dict[str, Any]

_SIZES = {"A": "K", "B": "N", "C": "N"}


def explaining_slips(job: Job, output: Array) -> list[str]:
    """One hint per slip; none if no combination of known slips gives this output."""
    problem = job.setting.problem
    steps, compute = _product_steps(job) if isinstance(problem, Gemm) else _reduction_steps(problem)
    combinations = itertools.product(*(ways.items() for ways in steps))
    for chosen in sorted(combinations, key=lambda ways: sum(bool(hint) for hint, _ in ways)):
        expected = compute(*(way for _, way in chosen)).reshape(output.shape)
        if np.allclose(output, expected, rtol=2e-3, atol=2e-3):
            return [hint for hint, _ in chosen if hint]
    return []


def _product_steps(job: Job) -> tuple[list[Ways], Callable[..., Array]]:
    problem: Gemm = job.setting.problem
    a, b, c = map(job.blueprint.tensor, "ABC")
    scales = {"": problem.alpha}
    addends: Ways = {"": problem.beta * problem.addend() if problem.beta else 0}
    biases: Ways = {"": 0 if problem.bias is None else problem.bias}
    whole_scales = {"": 1.0}
    if problem.alpha != 1:
        scales["The sum is not multiplied by alpha."] = 1.0
        whole_scales["Only the sum is to be scaled by alpha, not what is added."] = problem.alpha
    if problem.beta:
        addends["beta * C_in is not added."] = 0
        addends["C_in is added, but not multiplied by beta."] = problem.addend()
    if problem.bias is not None:
        biases["The bias is not added: each cell needs that of its column, bias[n]."] = 0

    def compute(left: Array, right: Array, terms: slice, *finish: Any) -> Array:
        alpha, addend, bias, addends_scale, stored = finish
        sums = left[..., terms] @ right[:, terms]
        result = np.broadcast_to(alpha * sums + addends_scale * (addend + bias), c.layout.shape)
        return np.asarray(stored(result))

    steps = [*(_readings(each, problem) for each in (a, b)), _spans(problem.k)]
    steps += [scales, addends, biases, whole_scales]
    return [*steps, _writings(c)], compute


def _readings(tensor: Tensor, problem: Gemm) -> Ways:
    name, layout = tensor.name, tensor.layout
    memory = tensor.packed().astype(np.float64)
    right = layout.unpack(memory)
    members, rows, columns = layout.shape
    ways = {"": right}
    if members > 1:
        hint = f"Every member reads the first {name}: move on by g * {name.lower()}_step."
        ways[hint] = right[:1]
    if layout.is_image:
        return ways
    cells = memory.reshape(-1)[: right.size]
    if layout.rearranges:
        ways[_as_row_major(tensor, "read")] = cells.reshape(layout.shape)
    else:
        hint = f"{name} is read as if transposed: in row-major order a row is {_SIZES[name]} cells."
        ways[hint] = cells.reshape(members, columns, rows).swapaxes(1, 2)
        for size, length in {"M": problem.m, "N": problem.n, "K": problem.k}.items():
            if members == 1 and length < columns:  # longer rows would run into the guard band
                hint = f"{name} is read as if a row were {size} cells, but it is {_SIZES[name]}."
                ways[hint] = cells[np.add.outer(length * np.arange(rows), np.arange(columns))][None]
    return ways


def _writings(tensor: Tensor) -> Ways:
    layout = tensor.layout
    ways: Ways = {"": lambda result: result}
    if layout.is_image:
        return ways
    if layout.rearranges:
        ways[_as_row_major(tensor, "written")] = lambda result: layout.unpack(result.reshape(-1))
    else:
        hint = "C is written as if transposed: cell (m, n) belongs at m * N + n."
        ways[hint] = lambda result: result.swapaxes(1, 2).reshape(layout.shape)
    return ways


def _as_row_major(tensor: Tensor, verb: str) -> str:
    layout = tensor.layout
    row, column = (
        " + ".join(str(term) for term in terms if term.axis != "g")
        for terms in layout.formulas.values()
    )
    return (
        f"{tensor.name} is {verb} as if it were row-major, but its cell "
        f"({', '.join(layout.axes[1:])}) lies in row {row} and column {column} of the memory."
    )


def _spans(k: int) -> Ways:
    ways = {
        "": slice(None),
        "The last term is missing: the loop ends one turn early.": slice(k - 1),
        "The first term is missing: k starts from 0.": slice(1, None),
        "Only the last term is left: add to the sum with +=, not =.": slice(k - 1, None),
        "Only the first term is added: go on through all of K.": slice(1),
        "Only every fourth term is added: each texel holds four.": slice(None, None, 4),
    }
    for step in (4, 8, 16, 32):
        if k > step and k % step:
            hint = f"The last {k % step} of {k} terms are missing: round the count of steps up."
            ways[hint] = slice(k - k % step)
    return ways


def _reduction_steps(problem: Reduce) -> tuple[list[Ways], Callable[..., Array]]:
    table = problem.table().astype(np.float64)
    spans = {
        "": slice(None),
        "Each row gives just its first value: the items' values are never joined.": slice(1),
    }
    divisors = {"": problem.length if problem.op == "mean" else 1}
    if problem.op == "mean":
        divisors["This is the sum, not the mean: divide what the group stores by divisor."] = 1
    return [spans, divisors], lambda terms, divisor: table[:, terms].sum(axis=1) / divisor
