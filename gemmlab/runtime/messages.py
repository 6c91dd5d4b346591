"""What travels between a worker and its parent."""

from dataclasses import dataclass, field

from gemmlab.runtime.device import Device
from gemmlab.runtime.plan import Launch, Plan
from gemmlab.runtime.timing import Timing
from gemmlab.support.arrays import Array


@dataclass(frozen=True)
class Sampling:
    """How many samples follow the first pass, which warms up and gives the checked output."""

    least: int = 3
    most: int = 25
    #: Samples are added beyond `least` until they fill this time.
    seconds: float = 0.015
    #: A first pass slower than this is the only sample.
    cutoff: float = 3.0
    #: "cold" empties the device's caches of the plan's memory before each pass.
    cache: str = "warm"


ONE_PASS = Sampling(cutoff=0.0)


@dataclass(frozen=True)
class ListDevices:
    """Answered with a list of `Listing`s."""


@dataclass(frozen=True)
class Execute:
    device: Device
    plan: Plan
    read: tuple[str, ...]
    sampling: Sampling
    uploads: dict[str, Array] = field(default_factory=dict)
    #: False stops once the programs are compiled.
    runs: bool = True


@dataclass(frozen=True)
class Inspect:
    """Answered with the `Usage` of the launch's program."""

    device: Device
    launch: Launch
    #: For CUDA, such as "sm_75". By default the GPU's own.
    architecture: str | None = None


@dataclass(frozen=True)
class Usage:
    """What a driver tells of a compiled kernel; None where it does not tell."""

    #: Of one work-item, as the next two are.
    registers: int | None = None
    #: Values that did not fit its registers, and all that it keeps in memory: those and arrays.
    spill_bytes: int | None = None
    stack_bytes: int | None = None
    #: Of one workgroup, without its arguments'.
    local_bytes: int | None = None
    #: NVIDIA's compute capability, such as (9, 0).
    capability: tuple[int, int] | None = None
    #: The most warps that one of NVIDIA's multiprocessors holds.
    unit_warps: int | None = None
    #: The local memory of a compute unit, where the driver gives its groups less than it has.
    unit_local_bytes: int | None = None
    #: What the compiler made, as text: PTX or SPIR-V.
    assembly: str | None = None


@dataclass(frozen=True)
class Missing:
    """The answer to an `Execute` that lacks the contents of these resources."""

    names: tuple[str, ...]


@dataclass(frozen=True)
class Outcome:
    arrays: dict[str, Array]
    #: Without `host_pack`, which only the parent knows.
    timing: Timing
    #: Misbehaviour that makes the output untrustworthy whatever it holds.
    faults: tuple[str, ...] = ()
    #: Whether a kernel wrote outside its memory, after which the worker is not to be trusted.
    overran: bool = False
    #: Whether the driver ended loops before their time.
    cut_short: bool = False
