"""Exact probes: operands whose sums involve no rounding, so that any error at all is a fault.

Every term is a whole number of some power of two, the probe's unit, and no partial sum outgrows
the mantissa, whatever the order. No value is subnormal, since a driver may flush those to zero.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gemmlab.formats import FLOAT16, FLOAT32, Format
from gemmlab.problems.precision import Precision
from gemmlab.support.arrays import Array, rounded
from gemmlab.support.sizes import cdiv

Shape = tuple[int, ...]
#: A factor's shape and format.
Side = tuple[Shape, Format]
#: A probe's name, and what its failure points to.
Label = tuple[str, str]

# Random walks of this many ±1 steps stay far inside ±2048, where half holds every integer.
_MOST_HALF_TERMS = 16384
# 4096 × 4095 is below 2²⁴, where float32 holds every integer.
_MOST_WIDE_TERMS = 4096
_MOST_CANCELLING_TERMS = 512
# With a term of up to 1535 and the addends, this many ±1 stay below 2048.
_MOST_TERMS_BESIDE_A_FULL_HALF = 256
_LEAST_PROBED_CELLS = 12
_MOST_REPEATED_VALUES = 1 << 23
_LEAST_NORMAL_HALF = FLOAT16.least_normal

_MISPLACED = "a term is dropped, repeated or misplaced"
_CANCELLING = "cancelling", "the sums are narrower than float32"
_SCALE = "scale", "a scale is left out, or is that of another block, row or column"
_DIGITS = "last-digit", "values lose low bits, to a narrower type or a product left out"
_SCALE_DIGITS = "last-digit", "a block's scale loses low bits, as in a narrower type"
_RANGE = "range", "small or large values are lost, as in a type of shorter range"
_SMALL = "small-value", "small values or low bits are lost, as in an integer or fixed-point sum"
_LARGE = "large-value", "large values are cut, or a sum that fills its mantissa loses low bits"


@dataclass(frozen=True)
class ProbeOperands:
    """Two factors, each with the summed axis last."""

    left: Array
    right: Array
    name: str
    suspect: str  # what a failure points to, given that the earlier probes passed
    #: A few times this can be added to a result, which stays exact. 0 where nothing can.
    addend_unit: float = 1.0
    #: The size of a term, where the probe is to notice any single one that goes missing.
    term_size: float = math.inf


def probe_operands(
    left: Shape, right: Shape, precision: Precision, *, premultiplied: bool = False
) -> Iterator[ProbeOperands]:
    """The probes for factors of these shapes, mildest first.

    A reduction is given the terms `premultiplied`, so there it is all one which factor has what.
    """
    is_usual = precision.a == precision.b and {precision.a, precision.result} <= {FLOAT16, FLOAT32}
    draw = (_FloatDraw if is_usual else _CodeDraw)(left, right, precision)
    for _ in range(_rounds_of_signs(left, right)):
        yield draw.every_term()
    if left[-1]:
        yield from draw.sharper(premultiplied)


def slack_of(expected: Array, precision: Precision) -> Array | float:
    """Where the result's format cannot hold an exact sum, either neighbour will do."""
    inexact = precision.result.round(expected) != expected
    return precision.result.spacing * np.abs(expected * inexact).ravel() if inexact.any() else 0.0


class _Draw:
    """Seeded operands for one pair of shapes."""

    def __init__(self, left: Shape, right: Shape, precision: Precision) -> None:
        self._left, self._right, self._precision = left, right, precision
        self._terms, self._rng = left[-1], np.random.default_rng(0)

    def _signs(self, shape: Shape, most: float = math.inf) -> Array:
        """Random ±1, with zeros in place of all but `most` of each row."""
        count = math.prod(shape)
        bits = np.unpackbits(self._random((cdiv(count, 8),), np.uint8), count=count)
        signs = bits.view(np.int8).reshape(shape)
        signs += signs
        signs -= 1
        if shape[-1] > most:
            signs *= self._mask(int(most))
        return rounded(signs, np.float32)

    def _random(self, shape: Shape, dtype: type[np.integer]) -> Array:
        """Any values of the type, several times as fast as `integers` draws them."""
        count = math.prod(shape)
        words = self._rng.bit_generator.random_raw(cdiv(count * np.dtype(dtype).itemsize, 8))
        return words.view(dtype)[:count].reshape(shape)

    def _mask(self, most: int) -> Array:
        kept = np.zeros(self._terms, np.int8)
        kept[self._choose_terms(most)] = 1
        return kept

    def _odd(self, low: int, high: int, shape: Shape) -> Array:
        return self._rng.integers(low // 2, high // 2, shape, dtype=np.int32) * 2 + 1

    def _choose_terms(self, most: int) -> Array:
        """At most `most` positions, with both ends among them: that is where loops go wrong."""
        if self._terms <= most:
            return np.arange(self._terms)
        ends = np.arange(cdiv(most, 8))
        middle = self._rng.integers(0, self._terms, most - 2 * len(ends))
        return np.unique(np.concatenate([ends, middle, self._terms - 1 - ends]))


class _FloatDraw(_Draw):
    """For factors that are both float32 or both half. Every result fits its format."""

    def __init__(self, left: Shape, right: Shape, precision: Precision) -> None:
        super().__init__(left, right, precision)
        self._half_factors, self._half_sums, self._half_result = (
            each == FLOAT16 for each in (precision.a, precision.sums, precision.result)
        )
        self._most_signs = _MOST_HALF_TERMS if precision.range == FLOAT16 else self._terms

    def every_term(self) -> ProbeOperands:
        return ProbeOperands(*self.random_signs(), "±1", _MISPLACED, term_size=1.0)

    def sharper(self, premultiplied: bool) -> Iterator[ProbeOperands]:
        left, right = self._left, self._right
        if not (self._half_factors or self._half_result):
            yield self.wide_integers()
            yield _scaled(*self.full_mantissa(left, right), 2.0**-40, 2.0**-40, _SMALL)
            yield _scaled(*self.full_mantissa(right, left)[::-1], 2.0**20, 2.0**20, _LARGE)
            return
        # Half's range is too short for one probe to have both small values and a full mantissa.
        if not self._half_sums:
            yield self.cancelling_pairs()
        yield self.small_signs()
        yield ProbeOperands(*self.lone_small_value(left, right), *_SMALL, addend_unit=0.0)
        if not premultiplied:
            yield ProbeOperands(*self.lone_small_value(right, left)[::-1], *_SMALL, addend_unit=0.0)
        if not self._half_sums and not premultiplied:
            tiny = _scaled(*self.full_half(), 2.0**-12, 2.0**-12, _SMALL)
            yield replace(tiny, addend_unit=0.0)
        if self._half_result and not self._half_sums:
            yield _scaled(*self.full_half(), 1.0, 8.0, _LARGE)
        unit = 8.0 if self._half_sums else 2.0**-8
        yield _scaled(*self.full_mantissa(right, left)[::-1], 1.0, unit, _LARGE)

    def random_signs(self) -> tuple[Array, Array]:
        return self._signs(self._left, self._most_signs), self._signs(self._right)

    def wide_integers(self) -> ProbeOperands:
        """Odd numbers past 2048 do not survive half. Each factor has them for every other term."""
        a, b = np.zeros(self._left, np.float32), self._signs(self._right)
        chosen = self._choose_terms(_MOST_WIDE_TERMS)
        a[..., chosen] = self._signs((*self._left[:-1], len(chosen)))
        for factor, carried in ((a, chosen[::2]), (b, chosen[1::2])):
            factor[..., carried] *= self._odd(2048, 4096, (*factor.shape[:-1], len(carried)))
        return ProbeOperands(a, b, "wide-integer", "values are rounded to less than float32")

    def cancelling_pairs(self) -> ProbeOperands:
        """Each term meets its negative, so the answer fits half while the running sum does not."""
        a, b = np.zeros(self._left, np.float32), self._signs(self._right)
        chosen = self._rng.permutation(self._choose_terms(_MOST_CANCELLING_TERMS))
        pairs = len(chosen) // 2
        first, second, shape = chosen[:pairs], chosen[pairs : 2 * pairs], (*a.shape[:-1], pairs)
        a[..., first] = self._odd(1024, 2048, shape) * self._signs(shape)
        a[..., second], b[..., second] = -a[..., first], b[..., first]
        return ProbeOperands(a, b, *_CANCELLING)

    def small_signs(self) -> ProbeOperands:
        a, b = self.random_signs()
        a[..., 1::2] *= _LEAST_NORMAL_HALF
        b[..., ::2] *= _LEAST_NORMAL_HALF
        return ProbeOperands(a, b, *_SMALL, _LEAST_NORMAL_HALF, _LEAST_NORMAL_HALF)

    def lone_small_value(self, own: Shape, other: Shape) -> tuple[Array, Array]:
        """One term a cell, just above half's least normal number and with its last bit set."""
        carrier, rows = np.zeros(own, np.float32), (*own[:-1], 1)
        places = self._rng.integers(0, self._terms, rows)
        np.put_along_axis(carrier, places, self._odd(1024, 1088, rows) * 2.0**-24, -1)
        return carrier, self._signs(other)

    def full_half(self) -> tuple[Array, Array]:
        """±1 terms beside one that keeps each result between 1024 and 2048, with all 11 bits."""
        a = self._signs(self._left, _MOST_TERMS_BESIDE_A_FULL_HALF)
        a[..., 0] = self._odd(1280, 1536, self._left[:-1])
        return a, self._signs(self._right)

    def full_mantissa(self, own: Shape, other: Shape) -> tuple[Array, Array]:
        """±1 terms, and in the factor of shape `own` one so large that the sums need every bit."""
        rows = (*own[:-1], 1)
        most = _MOST_TERMS_BESIDE_A_FULL_HALF if self._half_sums else self._most_signs
        carrier, signs = self._signs(own, most), self._signs(other)
        if signs.size:  # some cells' last terms are all +1, so that lost ones cannot cancel
            last = slice(-_MOST_TERMS_BESIDE_A_FULL_HALF, None)
            first_signs = signs.reshape(-1, self._terms)[0]
            carrier[..., last] = np.abs(carrier[..., last]) * first_signs[last]
        large = self._odd(1024, 1536, rows)
        if not self._half_sums:
            low_bits = 0 if self._half_factors else self._odd(256, 8192, rows)
            large = large * 8192 + low_bits
        if self._half_sums or not self._half_result:
            # In the first half of the terms, so that a running sum has to carry it on.
            places = self._rng.integers(0, cdiv(self._terms, 2), rows)
            np.put_along_axis(carrier, places, large, -1)
            if self._terms > 1:  # an odd sum, so that the result needs its last bit too
                carrier[..., -1] *= 2 - carrier.sum(-1, np.float64) % 2
        elif self._terms > 1:  # the last term takes it away again, and the result fits half
            rest = 0 if self._half_factors else self._odd(0, 256, rows)
            carrier[..., :1], carrier[..., -1:], signs[..., -1] = large, rest - large, signs[..., 0]
        return carrier, signs


class _CodeDraw(_Draw):
    """For any other formats, from what each declares. The sums are exact; the store may round.

    A quantised factor is drawn as codes, with the one of largest size in every block, so that
    quantising finds the same codes again. A float factor's codes are ±1.
    """

    def __init__(self, left: Shape, right: Shape, precision: Precision) -> None:
        super().__init__(left, right, precision)
        self._sides = (left, precision.a), (right, precision.b)
        # A sum of n terms is a random walk, and stays within `reach` times √n: eight standard
        # deviations, with room for the differing scales.
        reach = 8 * 3 * math.prod(max(_peak(each) / math.sqrt(3), 1) for _, each in self._sides)
        most = max(int((2**precision.sums.digits / reach) ** 2), 4)
        self._kept = self._mask(most)
        highest = 2 * reach * math.sqrt(max(self._kept.sum(), 1))  # alpha may double a sum
        #: The largest unit for which the results stay in range.
        self._fitting = _power_below(precision.range.largest / highest)
        self._unit = min(self._fitting, 1.0)

    def every_term(self) -> ProbeOperands:
        a, b = self._codes(*self._sides[0], self._unit), self._codes(*self._sides[1])
        name, suspect = "±1", _MISPLACED
        if any(each.codes for _, each in self._sides):
            name, suspect = "every-code", f"{suspect}, or a code or its scale is read wrongly"
        return ProbeOperands(a, b, name, suspect, self._unit, self._unit)

    def sharper(self, premultiplied: bool) -> Iterator[ProbeOperands]:
        # Both factors' scales come first, since the other probes count on them.
        orders = (1,) if premultiplied else (1, -1)
        for probes, order in itertools.product((self._scaling, self._stressing), orders):
            for first, second, label in probes(*self._sides[::order]):
                left, right = (first, second)[::order]
                yield ProbeOperands(left, right, *label, addend_unit=0.0)

    def _scaling(self, own: Side, other: Side) -> Iterator[tuple[Array, Array, Label]]:
        if own[1].block != 1:
            scaled = self._codes(*own, self._unit * _differing_scales(*own))
            yield scaled, self._codes(*other), _SCALE

    def _stressing(self, own: Side, other: Side) -> Iterator[tuple[Array, Array, Label]]:
        """The probes that are hard on the factor `own`."""
        (shape, format), precision = own, self._precision
        # The digits of a sum that the other factor's codes leave free.
        room = precision.sums.digits - max(len(other[1].codes) - 1, 0).bit_length()
        if format.is_float and room > 1:
            yield self._last_digit(shape, min(format.digits, room)), self._level(*other), _DIGITS
        if format.codes and format.block and room >= format.digits and self._terms > 1:
            lone = self._level(*other) * (np.arange(self._terms) == 1)
            yield self._full_scales(*own), lone.astype(np.float32), _SCALE_DIGITS
        if format.is_float and precision.sums == FLOAT32 and self._terms > 2:
            values = self._signs(shape, _MOST_TERMS_BESIDE_A_FULL_HALF)
            values[..., 0], values[..., -1] = 2.0 ** (room - 2), -(2.0 ** (room - 2))
            values *= 2.0**-8
            yield values, self._level(*other), _CANCELLING
        large = _power_below(min(2.0**20, other[1].largest / _peak(other[1])))
        small = max(2.0**-40, format.least_normal, precision.range.least_normal / large)
        large = min(large, self._fitting / small)
        yield self._codes(*own, small), self._codes(*other, large), _RANGE

    def _codes(self, shape: Shape, format: Format, scales: Array | float = 1.0) -> Array:
        """Random codes times `scales`, which may have a value for each block."""
        terms, block = self._terms, format.block or self._terms or 1
        starts = np.arange(0, terms, block, dtype=np.uint32)
        blocks = (*shape[:-1], len(starts))
        if format.codes:
            codes = self._random((*shape[:-1], len(starts) * block), np.int8)
            codes >>= 8 - (len(format.codes) - 1).bit_length()
            codes += codes < format.codes.start
            codes[..., :terms] *= self._kept
            places = starts + self._random(blocks, np.uint32) % np.minimum(block, terms - starts)
            np.put_along_axis(codes, places, format.codes.start, -1)
            values, scales = rounded(codes, np.float32), scales * self._signs(blocks)
        else:
            values = self._signs(shape)
            values *= self._kept
        values.reshape(*blocks, block)[...] *= np.asarray(scales, np.float32)[..., None]
        return values[..., :terms]

    def _level(self, shape: Shape, format: Format) -> Array:
        """One value all along each line, so that the other factor's terms can cancel."""
        return np.broadcast_to(self._signs((*shape[:-1], 1)) * _peak(format), shape)

    def _full_scales(self, shape: Shape, format: Format) -> Array:
        """A line's first code makes its scale fill the mantissa, and its second is a power of two.

        So the second value stays exact where a kernel rounds code × scale to the scale's type.
        """
        values, digits = np.zeros(shape, np.float32), format.digits
        scales = self._odd(2 ** (digits - 1), 2**digits, (*shape[:-1], 1)) * 2.0 ** -(digits + 3)
        values[..., :2] = -scales * (_peak(format), _power_below(_peak(format)))
        return values

    def _last_digit(self, shape: Shape, digits: int) -> Array:
        """An odd number that fills the mantissa, and minus the one below: they add up to 1."""
        values, rows = np.zeros(shape, np.float32), (*shape[:-1], 1)
        odd = self._odd(2 ** (digits - 1), 2**digits, rows)
        places = self._rng.integers(0, self._terms, rows)
        np.put_along_axis(values, (places + 1) % self._terms, (1 - odd) / 1024, -1)
        np.put_along_axis(values, places, odd / 1024, -1)
        return values


def _peak(format: Format) -> int:
    return -format.codes.start or 1


def _power_below(limit: float) -> float:
    return float(2.0 ** math.floor(math.log2(limit)))


def _differing_scales(shape: Shape, format: Format) -> Array:
    """1, 2 or 4, so that no block has the scale of a neighbour, along its line or across."""
    lines = np.arange(math.prod(shape[:-1])).reshape(*shape[:-1], 1)
    blocks = np.arange(cdiv(shape[-1], format.block or shape[-1]))
    return np.array([1, 2, 4], np.float32).take((lines + blocks) % 3)


def _scaled(
    left: Array, right: Array, left_unit: float, right_unit: float, label: Label
) -> ProbeOperands:
    left *= left_unit
    right *= right_unit
    # Four units, because alpha may double the sum, and an odd sum is to stay odd.
    return ProbeOperands(left, right, *label, addend_unit=4 * left_unit * right_unit)


def _rounds_of_signs(left: Shape, right: Shape) -> int:
    """Two dropped ±1 terms cancel in every other cell, so a few cells need several draws."""
    cells = max(math.prod(left[:-1]) * math.prod(right[:-1]), 1)
    affordable = _MOST_REPEATED_VALUES // max(math.prod(left) + math.prod(right), 1)
    return max(min(cdiv(_LEAST_PROBED_CELLS, cells), affordable), 1)
