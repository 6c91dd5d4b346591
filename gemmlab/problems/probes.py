"""Exact probes: operands whose sums involve no rounding, so that any error at all is a fault."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gemmlab.arrays import Array
from gemmlab.problems.precision import Precision
from gemmlab.sizes import cdiv

# Random walks of this many ±1 steps stay far inside ±2048, where half holds every integer.
_MOST_HALF_TERMS = 16384
# 4096 × 4095 is below 2²⁴, where float32 holds every integer.
_MOST_WIDE_TERMS = 4096
_MOST_CANCELLING_TERMS = 512
_LEAST_PROBED_CELLS = 12
_MOST_REPEATED_VALUES = 1 << 23


@dataclass(frozen=True)
class ProbeOperands:
    """Two factors, each with the summed axis last."""

    left: Array
    right: Array
    name: str
    suspect: str  # what a failure points to, given that the earlier probes passed


def probe_operands(
    left: tuple[int, ...], right: tuple[int, ...], precision: Precision, half_results: bool
) -> Iterator[ProbeOperands]:
    """The probes for factors of these shapes, mildest first."""
    rng = np.random.default_rng(0)
    terms = left[-1]

    def signs(shape: tuple[int, ...]) -> Array:
        return (rng.integers(0, 2, shape, dtype=np.int8) * 2 - 1).astype(np.float32)

    def odd(low: int, shape: tuple[int, ...]) -> Array:
        return rng.integers(low // 2, low, shape, dtype=np.int16) * 2 + 1

    for _ in range(_rounds_of_signs(left, right)):
        a = signs(left)
        if half_results and terms > _MOST_HALF_TERMS:
            a *= np.isin(np.arange(terms), _choose_terms(rng, terms, _MOST_HALF_TERMS))
        yield ProbeOperands(a, signs(right), "±1", "a term is dropped, repeated or misplaced")

    if precision.half_sums:
        return
    a, b = np.zeros(left, np.float32), signs(right)
    if precision.half_storage:
        # Each term meets its negative, so the answer fits half while the running sum does not.
        chosen = rng.permutation(_choose_terms(rng, terms, _MOST_CANCELLING_TERMS))
        pairs = len(chosen) // 2
        first, second = chosen[:pairs], chosen[pairs : 2 * pairs]
        a[..., first] = odd(1024, (*left[:-1], pairs)) * signs((*left[:-1], pairs))
        a[..., second], b[..., second] = -a[..., first], b[..., first]
        yield ProbeOperands(a, b, "cancelling", "the sums are narrower than float32")
    else:
        # Odd numbers past 2048 do not survive half. Each factor carries them for every other term.
        chosen = _choose_terms(rng, terms, _MOST_WIDE_TERMS)
        a[..., chosen] = signs((*left[:-1], len(chosen)))
        for factor, carried in ((a, chosen[::2]), (b, chosen[1::2])):
            factor[..., carried] *= odd(2048, (*factor.shape[:-1], len(carried)))
        yield ProbeOperands(a, b, "wide-integer", "values are rounded to less than float32")


def _rounds_of_signs(left: tuple[int, ...], right: tuple[int, ...]) -> int:
    """Two dropped ±1 terms cancel in every other cell, so a few cells need several draws."""
    cells = max(math.prod(left[:-1]) * math.prod(right[:-1]), 1)
    affordable = _MOST_REPEATED_VALUES // max(math.prod(left) + math.prod(right), 1)
    return max(min(cdiv(_LEAST_PROBED_CELLS, cells), affordable), 1)


def _choose_terms(rng: np.random.Generator, terms: int, most: int) -> Array:
    """At most `most` positions, with both ends among them: that is where loops go wrong."""
    if terms <= most:
        return np.arange(terms)
    ends = np.arange(most // 8)
    middle = rng.integers(0, terms, most - 2 * len(ends))
    return np.unique(np.concatenate([ends, middle, terms - 1 - ends]))
