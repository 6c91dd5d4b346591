"""The problems on which speeds are published, as the command line writes shapes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ProblemSet:
    shapes: tuple[str, ...]
    transpose_b: bool = False
    op: str | None = None
    axis: str | None = None


# No rule or constant may be fitted to these, or their figures say nothing about other shapes.
_HELD_OUT = (
    *("896", "1664"),  # mid-sized squares
    *("1531x1777x1289", "2999x2003x997"),  # odd sizes
    *("32x13824x5120", "96x7168x7168", "200x4096x14336"),  # few rows against large weights
    *("192x320x24576", "80x80x150000"),  # small results of a long K
    "100000x48x160",  # tall and thin
)
# Round and well-known sizes, which rules and defaults may have been fitted to.
_FITTED = (
    *("1024", "2048", "8192", "4095x4097x4093", "512x3072x768", "12544x64x576"),
    *("16x4096x4096", "1x4096x4096", "128x128x65536", "64x256x256x256"),
)

SETS = {
    "shapes": ProblemSet(_HELD_OUT),
    "linear": ProblemSet(("4096", *_HELD_OUT), transpose_b=True),
    "columns": ProblemSet(("8192x8192", "4000000x16", "10000000x3"), op="sum", axis="0"),
    "fitted": ProblemSet(_FITTED),
}
