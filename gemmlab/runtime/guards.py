"""Guard bands: memory on each side of a buffer, watched for stray writes."""

import numpy as np

from gemmlab.arrays import Array

#: A multiple of every driver's offset alignment.
GUARD_BYTES = 4096
#: All bits set: a NaN in half and in float32, so that a stray read spoils the result.
NAN_WORD = np.uint32(0xFFFFFFFF)
#: Round outputs. A kernel that reads past an input and writes past its output hands NAN_WORD on
#: unchanged, so that would go unseen. This is a signalling NaN, which no arithmetic returns.
OUTPUT_GUARD_WORD = np.uint32(0x7FA57FA5)


def as_poison(band: Array, word: np.uint32) -> Array:
    """A band's bytes, recoded so that those which still hold `word` have all bits set."""
    recoded: Array = band.view(np.uint32) ^ word ^ NAN_WORD
    return recoded.view(np.uint8)
