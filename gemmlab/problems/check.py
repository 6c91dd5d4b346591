"""Judging a kernel's output against the reference (docs/precision.md)."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from gemmlab.formats import FLOAT16, INT32, SPLIT
from gemmlab.problems.reference import Cells, Reference, Tolerance
from gemmlab.support.arrays import Array, rounded

_CHUNK = 1 << 15  # cells judged at a time, so that the temporaries stay in cache
_MOST_SIMULATED_CELLS, _MOST_SIMULATED_TERMS = 4, 1 << 24


@dataclass(frozen=True)
class Check:
    """The verdict on one output."""

    status: Literal["pass", "warn", "fail"]
    reason: str
    #: ‖output − reference‖ / ‖reference‖; None where that is not a finite number.
    relative_error: float | None = None
    #: What the formats cost: the reference's own distance from the answer for the given operands.
    storage_error: float | None = None

    @property
    def ok(self) -> bool:
        return self.status != "fail"

    def __str__(self) -> str:
        return f"{self.status}: {self.reason}"


def failed(check: Check, reason: str) -> Check:
    return replace(check, status="fail", reason=reason)


def confirmed(check: Check, coverage: str = "") -> Check:
    """The same verdict once the exact probes have passed, as far as `coverage` says."""
    found = f"the exact probes found no fault{coverage}"
    if check.status == "warn":
        return replace(check, reason=f"{found}, but {check.reason}")
    return replace(check, reason=f"{check.reason}, and {found}")


def cell_errors(output: Array, expected: Array) -> Array:
    """Absolute errors: 0 where a NaN or infinity is matched in kind, infinite where it is not."""
    with np.errstate(invalid="ignore"):
        errors: Array = np.abs(output - expected)
    odd = np.isnan(errors)
    if odd.any():
        got, wanted = output[odd], expected[odd]
        errors[odd] = np.where((got == wanted) | (np.isnan(got) & np.isnan(wanted)), 0, np.inf)
    return errors


def error_ratios(output: Array, tolerance: Tolerance, cells: Cells = slice(None)) -> Array:
    """Error over the tight bound, for the chosen cells of the flattened output."""
    return _measure(output.reshape(-1), tolerance, cells)[2]


def judge(output: Array, tolerance: Tolerance) -> Check:
    """Pass within the tight bound, warn up to the worst one, fail beyond it."""
    reference, flat = tolerance.reference, output.reshape(-1)
    if not flat.size:
        return Check("pass", "the result is empty, as it should be", 0.0, 0.0)
    if reference.refusal:  # an error would be that of the few cells which are left finite
        return Check("fail", reference.refusal)
    ratios = np.empty(flat.size, np.float32)
    squared_error = widest_bound = 0.0
    for start in range(0, flat.size, _CHUNK):
        cells = slice(start, start + _CHUNK)
        errors, tight, chunk_ratios = _measure(flat, tolerance, cells)
        ratios[cells] = rounded(chunk_ratios, np.float32)
        squared_error += float(np.square(errors).sum())
        widest_bound = max(widest_bound, _widest(tight, tolerance, cells))
    norm = reference.root_mean_square * math.sqrt(flat.size)
    relative = math.sqrt(squared_error) / norm if norm else (math.inf if squared_error else 0.0)
    verdict = partial(
        Check,
        relative_error=relative if math.isfinite(relative) else None,
        storage_error=reference.storage_error,
    )

    suspects = np.flatnonzero(ratios > 1)
    if suspects.size:
        errors, worst = cell_errors(flat[suspects], reference.value[suspects]), ratios[suspects]
        cell = int(suspects[worst.argmax()])
        if excuse := reference.excuse(cell, float(errors[worst.argmax()])):
            return verdict("fail", f"{describe_cell(output, reference.value, cell)}: {excuse}")
        with np.errstate(invalid="ignore"):
            wrong = suspects[np.isinf(errors) | (errors > tolerance.worst(suspects))]
        if wrong.size:
            cell = int(wrong[np.argmax(ratios[wrong])])
            return verdict("fail", _failure(output, tolerance, wrong, cell))
        cause = _further_off(suspects.size, flat.size)
        return verdict("warn", f"{cause}; {_digits_lost(tolerance, relative)}")
    if np.isnan(flat[0]) and np.isnan(flat).all():
        cause = "the whole answer is NaN, which a kernel that wrote nothing would give too"
        return verdict("warn", cause)
    if tolerance.precision.a == SPLIT:  # the tolerance of a long sum can hide what its split loses
        cell = int(ratios.argmax())
        if excuse := reference.excuse(cell, float(abs(flat[cell] - reference.value[cell]))):
            return verdict("warn", f"{describe_cell(output, reference.value, cell)}: {excuse}")
    if _is_too_small(tolerance):
        cause = f"the data is too small for {tolerance.precision.name}"
        typical = reference.root_mean_square
        effect = (
            f"a typical result, {typical:.1g}, underflows"
            if typical
            else "the whole answer is zero"
        )
        return verdict("warn", f"{cause}, so {effect}; scale it up")
    if widest_bound > reference.root_mean_square / 10 and _sums_something(reference):
        cause = "its terms cancel, underflow, or differ greatly in size"
        if tolerance.precision.sums == FLOAT16:
            cause = _digits_lost(tolerance, relative)
        width = "the tolerance reaches over a tenth of a typical result here, so it decides little"
        return verdict("warn", f"{width}; {cause}")
    reason = f"the largest error is {ratios.max():.0%} of the tolerance"
    return verdict("pass", reason if squared_error else "the result is exact")


def excess_drift(output: Array, tolerance: Tolerance, may_truncate: bool) -> str | None:
    """Whether the cells that are furthest off are beyond what honest sums of their terms reach."""
    reference, ratios = tolerance.reference, error_ratios(output, tolerance)
    suspects = np.flatnonzero(ratios > 1)
    affordable = min(_MOST_SIMULATED_TERMS // max(reference.terms, 1), _MOST_SIMULATED_CELLS)
    for cell in map(int, suspects[np.argsort(-ratios[suspects])[:affordable]]):
        ceiling = tolerance.ceiling(cell, may_truncate)
        if abs(output.reshape(-1)[cell] - reference.value[cell]) > ceiling:
            return (
                f"{_further_off(suspects.size, output.size)}: "
                f"{describe_cell(output, reference.value, cell)}, while simulated sums of its "
                f"terms stay within {ceiling:.2g} of that"
            )
    return None


def describe_cell(output: Array, expected: Array, cell: int) -> str:
    index = [int(i) for i in np.unravel_index(cell, output.shape)]
    place = f"cell {index}" if index else "the result"
    return f"{place} is {output.reshape(-1)[cell]:.9g} and should be {expected[cell]:.9g}"


def overflows(output: Array, tolerance: Tolerance, cells: Array) -> Array:
    """Which of these cells are saturated where a right sum may be too."""
    reference, precision = tolerance.reference, tolerance.precision
    got, expected = output.reshape(-1)[cells], reference.value[cells]
    limit = precision.range.largest
    # A running sum or an unfinished result can overflow although the answer would fit.
    reach = np.abs(expected)
    if precision.sums.largest < 2 * limit:
        reach = np.maximum(reach, reference.magnitude[cells] / (reference.scale or 1))
    if tolerance.half_stores:
        reach = np.maximum(reach, np.abs(reference.product[cells]) + reach)
    saturated = ~np.isfinite(got) | (np.abs(got) == limit)
    return np.asarray(saturated & np.isfinite(expected) & (reach >= limit * 0.999))


def _measure(flat: Array, tolerance: Tolerance, cells: Cells) -> tuple[Array, Array, Array]:
    errors = cell_errors(flat[cells], tolerance.reference.value[cells])
    with np.errstate(invalid="ignore", over="ignore"):
        tight = tolerance.tight(cells)
        tight[~np.isfinite(tight)] = 1e-38  # such cells must match in kind
        return errors, tight, errors / tight


def _widest(tight: Array, tolerance: Tolerance, cells: Cells) -> float:
    """Without each cell's own last digit, which hides nothing however large the cell is."""
    last_digit = tolerance.precision.result.spacing * np.abs(tolerance.reference.value[cells])
    return float(np.fmax.reduce(tight - last_digit, initial=0))


def _is_too_small(tolerance: Tolerance) -> bool:
    """Whether the formats lose all the operands, or nearly all the digits of the result."""
    reference = tolerance.reference
    if not reference.root_mean_square:
        return reference.storage_error == 1
    least = tolerance.precision.range.least
    # A result that is small because large terms cancel is another matter.
    return reference.root_mean_square < 10 * least and 0 < reference.quadrature.max() < 1e3 * least


def _sums_something(reference: Reference) -> bool:
    """Whether any finite cell has a term that is not zero. The others are held to be exact."""
    return bool(reference.quadrature[np.isfinite(reference.value)].any())


def _failure(output: Array, tolerance: Tolerance, wrong: Array, cell: int) -> str:
    reference = tolerance.reference
    got = output.reshape(-1)[wrong]
    example = describe_cell(output, reference.value, cell)
    say = partial(_cells_that, wrong.size, output.size)
    can_overflow, limited = overflows(output, tolerance, wrong).all(), tolerance.precision.range
    if np.isnan(got).all():
        unwritten = f"{say('was', 'were')} never written, or came out as NaN: {example}"
        if can_overflow:  # infinity minus infinity
            return f"{unwritten}; the likely cause is {limited.overflow('their sums pass it')}"
        return unwritten
    if can_overflow:
        return limited.overflow(f"{say('overflows', 'overflow')} ({example})")
    return f"{say('is', 'are')} wrong by more than rounding can explain: {example}"


def _further_off(count: int, total: int) -> str:
    return f"{_cells_that(count, total, 'is', 'are')} further off than rounding usually is"


def _cells_that(count: int, total: int, singular: str, plural: str) -> str:
    subject = "the one cell" if total == 1 else f"{count:,} of {total:,} cells"
    return f"{subject} {singular if count == 1 else plural}"


def _digits_lost(tolerance: Tolerance, relative_error: float) -> str:
    sums, result = tolerance.precision.sums, tolerance.precision.result
    if sums == INT32:
        return "int32 sums are exact, so the kernel rounds on the way, as sums in floats do"
    available = round(min(sums.digits, result.digits) * math.log10(2), 1)
    kept = min(max(0.0, -math.log10(max(relative_error, 1e-300))), available)
    advice = " ('mixed' sums in float32)" if sums == FLOAT16 else ""
    return (
        f"{sums.title} sums over {tolerance.reference.terms:,} terms have cost "
        f"{available - kept:.1f} of {available} digits{advice}"
    )
