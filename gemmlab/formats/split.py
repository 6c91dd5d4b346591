"""Float32 that the device splits into two halves, so that half arithmetic can multiply it."""

import numpy as np

from gemmlab.formats.format import FLOAT16, FLOAT32, Format
from gemmlab.support.arrays import Array, rounded

# A line's largest value is scaled to between 2¹⁴ and 2¹⁵, just inside half's range.
_PEAK_EXPONENT = 14


class SplitHalves(Format):
    """x ≈ (high + low) × scale, with a power of two for each row of A or column of B.

    Memory holds float32, and the split is the kernel's work: so its loss is the kernel's error.
    """

    def scales(self, values: Array, axis: int = -1) -> Array:
        peaks = np.abs(self.round(values)).max(axis, keepdims=True, initial=self.least_normal)
        exponents = np.frexp(peaks)[1] - 1 - _PEAK_EXPONENT
        return np.asarray(np.maximum(np.ldexp(np.float32(1), exponents), self.least_normal))

    def split(self, values: Array, axis: int = -1) -> tuple[Array, Array, Array]:
        """The high halves, the low ones, and the scales."""
        scales = self.scales(values, axis)
        with np.errstate(all="ignore"):
            scaled = self.round(values) / scales
            high = rounded(scaled, np.float16)
            return high, rounded(scaled - high, np.float16), scales

    def parts(self, lines: Array) -> dict[str, Array]:
        high, low, scales = np.broadcast_arrays(*self.split(lines))
        return super().parts(lines) | {"high": high, "low": low, "scale": scales}

    def refusal(self, name: str, values: Array) -> str | None:
        if np.isinf(values).any():
            return f"{name} holds infinity, which cannot be split into two halves; use 'fp32'"
        return super().refusal(name, values)

    def excuse(self, row: Array, column: Array, error: float) -> str | None:
        given = [self.round(line).astype(np.float64) for line in (row, column)]
        held = [(high.astype(np.float64) + low) * s for high, low, s in map(self.split, given)]
        # What each term loses beyond the low half's last digit, which the tolerance allows for.
        lost = [
            np.where(np.abs(x - y) > self.roundoff * np.abs(x), x - y, 0) * other
            for x, y, other in zip(given, held, given[::-1], strict=True)
        ]
        loss, terms = _usual_sum(lost[0] + lost[1]), given[0] * given[1]
        if not loss > max(error / 2, self.roundoff * _usual_sum(terms)):
            return None
        side = int(_usual_sum(lost[1]) > _usual_sum(lost[0]))
        worst = np.abs(lost[side]).argmax()
        line, where = given[side], ("a row of a", "a column of b")[side]
        return (
            f"the data is too wide for 'fp16x3': {where} holds {line[worst]:.3g} "
            f"beside {line[np.abs(line).argmax()]:.3g}, and two halves keep all their digits only "
            "down to 2⁻¹⁷ of the largest value; use 'fp32'"
        )


def _usual_sum(terms: Array) -> float:
    """The size of the sum, or what it would be if the terms did not happen to cancel."""
    return max(abs(float(terms.sum())), float(np.linalg.norm(terms)))


_DIGITS = 2 * FLOAT16.digits
SPLIT = SplitHalves(
    "float32",
    "float32",
    32,
    _DIGITS,
    FLOAT32.largest,
    FLOAT32.least_normal,
    FLOAT32.least,
    # Its own rounding, and its share of low × low, the fourth product, which is left out.
    term_error=1.5 * 2.0**-_DIGITS,
    macro="FP16X3",
    block=None,
)
