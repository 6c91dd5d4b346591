"""A plan is plain data: the memory that a run needs, and its launches in order."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Literal

import numpy as np

from gemmlab.languages.source import Source


@dataclass(frozen=True)
class Resource:
    """A buffer, or an image of shape (y, x, lanes) or (z, y, x, lanes) with 1 or 4 lanes."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    is_image: bool = False
    #: Names the data to upload; equal keys promise equal data. None fills the memory with NaN.
    content_key: str | None = None
    #: Whether the upload is put back before every pass, for a kernel that updates it in place.
    restored: bool = False

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def extent(self) -> tuple[int, ...]:
        """An image's width, height and perhaps depth."""
        return self.shape[-2::-1]


@dataclass(frozen=True)
class Use:
    """A resource as a kernel's argument."""

    resource: str
    writes: bool = False
    #: The GLSL binding. By default, the position among the launch's resources.
    binding: int | None = None
    #: Whether a shader asks for the buffer's `.length()`, which must then leave out the guard band.
    is_measured: bool = False
    #: For a pointer inside a CUDA struct: the byte of the last `Block` at which its address goes.
    member_offset: int | None = None
    #: Whether an OpenCL kernel takes the contents as a struct. Only a set-up launch may write them.
    by_value: bool = False


@dataclass(frozen=True)
class Value:
    """A number, a vector or an array of them, in the type that the kernel declares."""

    dtype: str
    numbers: tuple[int | float, ...]

    def tobytes(self) -> bytes:
        return np.array(self.numbers, self.dtype).tobytes()


@dataclass(frozen=True)
class Block:
    """Members as they lie in memory: a GLSL block under its own name, or an OpenCL struct."""

    data: bytes
    storage: Literal["uniform", "buffer", "push_constant", "value"]
    binding: int = 0


@dataclass(frozen=True)
class LocalMemory:
    """What an OpenCL kernel's `__local` pointer points to."""

    nbytes: int


#: A plain number is an `int` or a `float` of 32 bits.
Argument = int | float | Value | Block | LocalMemory | Use


def typed(argument: Argument) -> Value | Block | LocalMemory | Use:
    if isinstance(argument, Value | Block | LocalMemory | Use):
        return argument
    if isinstance(argument, Integral):
        return Value("int32", (int(argument),))
    return Value("float32", (float(argument),))


def passed_local_bytes(arguments: Mapping[str, Argument]) -> int:
    return sum(each.nbytes for each in arguments.values() if isinstance(each, LocalMemory))


@dataclass(frozen=True)
class Launch:
    """One dispatch. OpenCL takes the arguments in order; GLSL takes them by name."""

    stage: str  # launches that share a stage are timed as one
    source: Source
    entry: str
    groups: tuple[int, int, int]
    local_size: tuple[int, int, int]
    arguments: Mapping[str, Argument]
    local_memory_bytes: int = 0
    #: Set where a probe has shown that the device holds more than it reports.
    local_memory_limit: int | None = None
    #: Whether it is needed only once for a set of buffers, and so runs first and is timed apart.
    is_setup: bool = False

    @property
    def uses(self) -> list[Use]:
        """Each with its binding."""
        uses = (argument for argument in self.arguments.values() if isinstance(argument, Use))
        return [replace(e, binding=at) if e.binding is None else e for at, e in enumerate(uses)]

    @property
    def is_empty(self) -> bool:
        return 0 in self.groups


@dataclass(frozen=True)
class Plan:
    resources: tuple[Resource, ...]
    launches: tuple[Launch, ...]
    #: False for users' kernels, which may write to their inputs: uploads are then not kept.
    trusted: bool = True
