"""The float64 answer, and how far an honest kernel may stray from it (docs/precision.md)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gemmlab.formats import FLOAT16, FLOAT32, INT8, INT32, SPLIT
from gemmlab.problems.drift import honest_drift
from gemmlab.problems.precision import Precision
from gemmlab.support.arrays import Array

Cells = slice | Array

# Alpha or a mean's divisor, beta, and two additions each round once in float32.
_EPILOGUE_ROUNDING = 4 * FLOAT32.roundoff
# An integer sum is exact. Making a float of it or of its parts, and two scales, each round once.
_ROUNDINGS_OF_AN_INTEGER_SUM = 4
# From here on the statistical bound is always the smaller, so S need not be computed.
_ROUNDINGS_WHERE_STATISTICS_WIN = 64


@dataclass(frozen=True)
class Reference:
    """Flat float64 arrays over the output's cells, for one choice of the operands' formats."""

    value: Array  # R, the whole answer
    product: Array  # the scaled sum alone, before c and bias
    quadrature: Array  # Q, the root of the sum of squared terms, scaled alike
    compute_magnitude: Callable[[], Array]  # S, the sum of absolute terms, scaled alike
    #: The terms of one cell's sum, with alpha's sign but before scaling.
    terms_of: Callable[[int], Array]
    terms: int
    scale: float = 1.0
    addends: Array | None = None  # |beta·c| + |bias|
    #: Why the formats cannot hold the operands, if they cannot.
    refusal: str | None = None
    #: ‖R − R₀‖ / ‖R₀‖, where R₀ is the answer for the operands as they were given.
    storage_error: float | None = None
    #: Given a cell and its error: why the formats allow no better, if that is so.
    excuse: Callable[[int, float], str | None] = lambda cell, error: None

    @cached_property
    def magnitude(self) -> Array:
        return self.compute_magnitude()

    @cached_property
    def root_mean_square(self) -> float:
        finite = np.isfinite(self.value)
        values = self.value if finite.all() else self.value[finite]
        return math.sqrt(float(values @ values) / max(values.size, 1))


@dataclass(frozen=True)
class Tolerance:
    """The two bounds on each cell's error: `tight` is expected, `worst` is possible."""

    reference: Reference
    precision: Precision
    half_stores: int = 0  # times that the kernel stores an unfinished result in half

    def tight(self, cells: Cells) -> Array:
        reference, precision = self.reference, self.precision
        quadrature = reference.quadrature[cells]
        size = quadrature + np.abs(reference.product[cells]) + self._start(cells)
        drift = 4 * math.sqrt(self._roundings) * (precision.sums.roundoff * size + self._underflow)
        if precision.term_error:
            drift += 4 * precision.term_error * quadrature
        if 0 < self._roundings < _ROUNDINGS_WHERE_STATISTICS_WIN:
            drift = np.minimum(drift, self._worst_drift(cells))
        bound: Array = drift + self._after_the_sum(cells)
        return bound

    def worst(self, cells: Cells) -> Array:
        bound: Array = self._worst_drift(cells) + self._after_the_sum(cells)
        return bound

    def ceiling(self, cell: int, may_truncate: bool) -> float:
        """What sums of this cell's own terms can be off by: often far less than `worst`."""
        reference, sums = self.reference, self.precision.sums
        if sums == INT32:
            return float(self.worst(np.array([cell]))[0])
        terms = reference.terms_of(cell)
        drift = reference.scale * honest_drift(terms, sums.name, may_truncate)
        if reference.scale != 1 or reference.addends is not None:
            # A kernel may as well scale each term, and start its sum from c and the bias.
            start = reference.value[cell] - reference.product[cell]
            scaled = np.append(start, reference.scale * terms)
            drift = max(drift, honest_drift(scaled, sums.name, may_truncate))
        drift += self.precision.term_error * reference.scale * float(np.abs(terms).sum())
        return float(self.tight(np.array([cell]))[0]) + drift + reference.terms * self._underflow

    @property
    def _roundings(self) -> int:
        """The most that any term goes through on its way into the sum."""
        if self.precision.sums == INT32:
            return _ROUNDINGS_OF_AN_INTEGER_SUM
        scales = (self.precision.a, self.precision.b).count(INT8) if self.reference.terms else 0
        return self.reference.terms * (3 if self.precision.a == SPLIT else 1) + scales

    @property
    def _underflow(self) -> float:
        # A half is rounded to its least value, and a float may be flushed to zero.
        lost = FLOAT16.least / 2 if self.precision.sums == FLOAT16 else FLOAT32.least
        return self.reference.scale * lost

    def _start(self, cells: Cells) -> Array | float:
        """The size of c and the bias: a sum that starts from them rounds them with every term."""
        return 0.0 if self.reference.addends is None else self.reference.addends[cells]

    def _worst_drift(self, cells: Cells) -> Array:
        reference, precision = self.reference, self.precision
        roundings = self._roundings + (reference.scale != 1)  # alpha may go into each term
        # Clamped: (1+u)^K overflows for long half sums.
        growth = math.expm1(min(roundings * math.log1p(precision.sums.roundoff), 200))
        drift: Array = (growth + precision.term_error) * reference.magnitude[cells]
        return drift + growth * self._start(cells) + self._roundings * self._underflow

    def _after_the_sum(self, cells: Cells) -> Array | float:
        reference, result = self.reference, self.precision.result
        bound: Array | float = 1e-38
        if result.digits < FLOAT32.digits:
            bound = result.spacing * np.abs(reference.value[cells])
            bound += result.least * (1 + self.half_stores)
        if reference.addends is None and reference.scale == 1 and not self.half_stores:
            return bound
        size = np.abs(reference.product[cells]) + self._start(cells)
        widened: Array = bound + (_EPILOGUE_ROUNDING + self.half_stores * FLOAT16.spacing) * size
        return widened
