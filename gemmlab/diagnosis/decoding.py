"""The familiar ways to unpack a quantised operand wrongly."""

from collections.abc import Callable, Iterator

import numpy as np

from gemmlab.formats import Format
from gemmlab.support.arrays import Array

#: From the right codes, as (..., blocks, block), or scales, as (..., blocks, 1), to the wrong ones.
Change = Callable[[Array], Array]


def unchanged(values: Array) -> Array:
    return values


def misreadings(name: str, format: Format) -> Iterator[tuple[str, Change, Change]]:
    """What to say, and what becomes of the codes and of the scales."""
    for text, change in (_of_nibbles if len(format.codes) == 16 else _of_bytes)(name).items():
        yield text, change, unchanged
    unit = "block" if format.block else "row" if name == "A" else "column"
    of_scales: dict[str, Change] = {
        f"The codes of {name} are not multiplied by their scales.": np.ones_like,
        f"The codes of {name} are divided by their scales, not multiplied.": np.reciprocal,
        f"Each {unit} of {name} takes the scale of the next one.": lambda s: _shifted(s, 1),
        f"Each {unit} of {name} takes the scale of the one before.": lambda s: _shifted(s, -1),
        f"Every {unit} of {name} takes the very first scale.": lambda s: np.full_like(s, s.flat[0]),
    }
    if format.block:
        text = f"All blocks along k of {name} take the scale of the first of them."
        of_scales[text] = lambda s: np.broadcast_to(s[..., :1, :], s.shape)
        text = f"The two bytes of a scale of {name} are read as an integer, but are a half."
        of_scales[text] = lambda s: s.view(np.uint16)
    if len(format.codes) == 16:
        of_scales[f"The scales of {name} lose their signs, and may be negative."] = np.abs
    for text, change in of_scales.items():
        yield text, unchanged, change


def _of_nibbles(name: str) -> dict[str, Change]:
    order = "byte j of a block holds value j in its low nibble, and value j + 16 in its high one."
    zero = "a value is (nibble - 8) * scale."
    pairs = np.arange(32).reshape(2, 16).T.ravel()
    return {
        f"The nibbles of {name} are swapped: {order}": lambda c: np.roll(c, 16, -1),
        f"A byte of {name} is read as two neighbouring values, but {order}": lambda c: c[
            ..., pairs
        ],
        f"A whole byte of {name} is taken as one value, but {order} Then {zero}": _whole_bytes,
        f"The zero point of {name} is not subtracted: {zero}": lambda c: c + 8,
        f"The zero point of {name} is taken to be 7: {zero}": lambda c: c + 1,
        f"The zero point of {name} is subtracted in unsigned numbers, which wrap round below 0.": (
            lambda c: c % 2**32
        ),
        f"The nibbles of {name} are read as signed numbers: {zero}": lambda c: c % 16 - 8,
    }


def _whole_bytes(codes: Array) -> Array:
    low, high = np.split(codes + 8, 2, axis=-1)
    return np.concatenate([low + 16 * high, np.zeros_like(high)], axis=-1)


def _of_bytes(name: str) -> dict[str, Change]:
    return {f"The codes of {name} are read as unsigned bytes, but are signed.": lambda c: c % 256}


def _shifted(scales: Array, step: int) -> Array:
    """In the order of memory. NaN stands for whatever lies beyond it."""
    padded = np.pad(scales.ravel().astype(np.float64), 1, constant_values=np.nan)
    return padded[1 + step :][: scales.size].reshape(scales.shape)
