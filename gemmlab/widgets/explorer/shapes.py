"""A problem as the controls describe it, and shapes taken from real networks."""

import re
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from gemmlab.errors import ConfigError
from gemmlab.problems import Gemm, Problem, Reduce
from gemmlab.sizes import format_shape, parse_shape


@dataclass(frozen=True)
class GemmShape:
    kind: ClassVar[str] = "gemm"

    m: int
    n: int
    k: int
    batch: int = 1
    #: The user's own problem. Without one, the operands are random.
    given: Gemm | None = None

    def revised(self, **fields: Any) -> Self:
        return replace(self, **fields, given=None)

    def build(self) -> Gemm:
        batch = None if self.batch == 1 else self.batch
        return self.given or Gemm.random(self.m, self.n, self.k, batch=batch)

    def __str__(self) -> str:
        batch = "" if self.batch == 1 else f", batch of {self.batch}"
        return format_shape((self.m, self.n, self.k)) + batch


@dataclass(frozen=True)
class ReduceShape:
    """`shape` and `axis` are kept as they were typed, so that a slip stays there to be mended."""

    kind: ClassVar[str] = "reduce"

    shape: str
    axis: str = "all"
    op: str = "sum"
    given: Reduce | None = None

    def revised(self, **fields: Any) -> Self:
        """Another op or axis applies to the user's own array; another shape cannot."""
        return replace(self, **fields, given=None if "shape" in fields else self.given)

    def build(self) -> Reduce:
        axis = parse_axes(self.axis)
        if not self.given:
            return Reduce.random(parse_shape("shape", self.shape), op=self.op, axis=axis)
        if self == shape_of(self.given):
            return self.given
        return Reduce(self.given.x, op=self.op, axis=axis)

    def __str__(self) -> str:
        over = "" if self.axis == "all" else f" over axis {self.axis}"
        return f"{self.op} of {self.shape}{over}"


Shape = GemmShape | ReduceShape


def shape_of(problem: Problem) -> Shape:
    if isinstance(problem, Gemm):
        return GemmShape(problem.m, problem.n, problem.k, problem.batch, problem)
    assert isinstance(problem, Reduce)
    every = len(problem.axis) == problem.x.ndim
    axis = "all" if every else ", ".join(map(str, problem.axis)) or "()"
    return ReduceShape(format_shape(problem.x.shape), axis, problem.op, problem)


def parse_axes(text: str) -> tuple[int, ...] | None:
    if text.strip().lower() in ("", "all", "none"):
        return None
    parts = re.findall(r"[^\s,()\[\]]+", text.replace("−", "-"))
    try:
        return tuple(map(int, parts))
    except ValueError:
        raise ConfigError(f"cannot read axis {text!r}; write 'all', 1, or 2, 3") from None


#: The first of each kind is its default. A convolution is its im2col product for one 224×224 image.
PRESETS: dict[str, Shape] = {
    "Square": GemmShape(256, 256, 256),
    "Small enough to read": GemmShape(12, 16, 8),
    "Ragged": GemmShape(37, 45, 29),
    "Large square": GemmShape(1024, 1024, 1024),
    "ResNet-50 first 7×7 convolution": GemmShape(112 * 112, 64, 3 * 7 * 7),
    "ResNet-50 3×3 convolution at 14×14": GemmShape(14 * 14, 256, 256 * 3 * 3),
    "ResNet-50 3×3 at 56×56 by Winograd": GemmShape(28 * 28, 64, 64, batch=16),
    "ResNet-50 classifier": GemmShape(1, 1000, 2048),
    "MobileNet v1 pointwise at 14×14": GemmShape(14 * 14, 512, 512),
    "BERT-base feed-forward, 128 tokens": GemmShape(128, 3072, 768),
    "BERT-base attention scores, 12 heads": GemmShape(128, 128, 64, batch=12),
    "Llama 2 7B projection, one token": GemmShape(1, 4096, 4096),
    "A million values": ReduceShape("1048576"),
    "A few short rows": ReduceShape("4×50", "1"),
    "Column sums": ReduceShape("1024×1024", "0"),
    "ResNet-50 global average pooling": ReduceShape("1×2048×7×7", "2, 3", "mean"),
    "BERT-base layer-norm means": ReduceShape("128×768", "1", "mean"),
    "GPT-2 softmax maxima, 8 tokens": ReduceShape("8×50257", "1", "max"),
}


def default_shape(kind: str) -> Shape:
    return next(shape for shape in PRESETS.values() if shape.kind == kind)
