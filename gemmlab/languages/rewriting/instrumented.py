"""What a language hands to the tracer: a kernel that records itself, and what its records mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gemmlab.errors import ConfigError
from gemmlab.languages.source import Source
from gemmlab.languages.types import Space

#: Sites that leave a record only where there is a fault.
Check = Literal["index", "unset", "mask"]
SiteKind = Literal[
    "load", "store", "atomic", "barrier", "warp barrier", "absent lane", "return", "loop", Check
]
#: With "lanes", the cells that a warp reaches are known, but not which of its items reaches each.
Hidden = Literal["accesses", "lanes", "overruns", "races", "divergence"]

#: The line of an instrumented text at which its `Switches` are defined.
SWITCHES = "// GEMMLAB_SWITCHES"
#: After so many iterations in all, an item's loops are cut. It is below Mesa's own cap.
MOST_ITERATIONS = 60_000


@dataclass(frozen=True)
class Site:
    """A place in the source. A helper function has its own sites for each call of it."""

    #: In the kernel's own file; for code from a prelude or a header, the line that calls it.
    line: int
    kind: SiteKind
    #: With its macros expanded. For a loop, the variables that decide when it ends, if known.
    code: str = ""
    #: The line of the outermost loop round it.
    loop: int | None = None
    #: The built-in function, where it is a call of one. For a loop, its step.
    operation: str = ""
    #: For an index, the length of the array.
    length: int = 0
    #: Whether a store may pass on something that was read from local memory.
    relays: bool = True
    #: How many of a load's bytes must have been set, where the rest may be padding; 0 for all.
    least_set: int = 0
    #: Whether `Switches.replaces_outside` gives this load another value.
    is_replaceable: bool = False
    #: Whether a GPU shares it out among a warp's lanes in its own way, so that it is not counted.
    is_by_warp: bool = False

    @property
    def compares(self) -> bool:
        """Whether it is a compare-and-swap."""
        return bool(re.search("(?i)cmpxchg|comp|cas", self.operation))

    @property
    def swaps(self) -> bool:
        """Whether it is an atomic that sets a cell, whatever was there."""
        return (
            bool(re.search("_xchg|Exch|exchange|_store|_init", self.operation))
            and not self.compares
        )


@dataclass(frozen=True)
class Memory:
    """An array as one stage sees it: a tensor in its packed shape, or a declared array."""

    name: str
    space: Space
    shape: tuple[int, ...]
    element_bytes: int
    nbytes: int
    type: str
    #: Its position among the arguments, or its binding; None if the kernel declares it.
    slot: int | None = None

    def cell_name(self, offset: int) -> str:
        name, element = self.name, int(offset) // self.element_bytes
        if self.space == Space.IMAGE:
            at = np.unravel_index(element, self.shape)[-2::-1]
            return f"texel {tuple(map(int, at))} of {name}"
        if " " in name:  # what one stage leaves for the next, which the source names otherwise
            return f"cell {element} of the results of {name}"
        if self.space != Space.LOCAL or not 0 <= offset < self.nbytes:
            return f"{name}[{element}]"
        return name + "".join(f"[{each}]" for each in np.unravel_index(element, self.shape))


@dataclass(frozen=True)
class Gap:
    """Something in a kernel that the trace cannot follow."""

    filename: str
    line: int
    reason: str
    #: What the trace lacks because of it.
    hides: Hidden = "accesses"

    def __str__(self) -> str:
        return f"{self.filename}:{self.line}: {self.reason}"


class UntraceableError(ConfigError):
    def __init__(self, gap: Gap) -> None:
        super().__init__(f"{gap.filename}:{gap.line} cannot be traced: {gap.reason}")
        self.gap = gap


@dataclass(frozen=True)
class Rules:
    """What findings depend on, where languages differ."""

    #: How an item is named, from its `global_id`, `local_id` and `group_id`.
    item_id: str = "{global_id}"
    #: The call that adds atomically.
    atomic_add: str = "atomicAdd"
    #: The call that orders the items of one warp, if there is one.
    warp_barrier: str = ""
    #: Whether an item that has ended counts as having reached every later barrier.
    exits_arrive: bool = False
    #: Whether items take their turns alike in every run, so that atomics do too.
    has_one_order: bool = False
    #: What to do in place of a misaligned access.
    unaligned: str = "use a narrower type there"


@dataclass(frozen=True)
class Switches:
    """The ways in which an instrumented kernel is varied. Each takes a compilation."""

    #: False leaves the barriers out, which are then only recorded.
    waits: bool = True
    #: Whether an item leaves its loops once one repeats itself, or after `MOST_ITERATIONS`.
    cuts_loops: bool = False
    #: How many of `Instrumented.poisoned` start as NaN or 1, if not all. The others start as 0.
    poisons: int | None = None
    #: Whether a read outside an array gives the value that the orders name.
    replaces_outside: bool = False
    #: Up to this line of the compiled text, a shuffle from an absent lane gives that value too.
    replaces_lanes: int = 0

    @property
    def macros(self) -> str:
        poisons = "true" if self.poisons is None else f"(variable < {self.poisons})"
        cut = "if (cuts) break; keep" if self.cuts_loops else ""
        return (
            f"#define GEMMLAB_WAITS {self.waits:d}\n"
            f"#define GEMMLAB_CUTS {self.cuts_loops:d}\n"
            f"#define GEMMLAB_CUT(cuts, keep) {cut}\n"
            f"#define GEMMLAB_MOST_ITERATIONS {MOST_ITERATIONS}u\n"
            f"#define GEMMLAB_POISONS(variable) {poisons}\n"
            f"#define GEMMLAB_REPLACES_LANES {self.replaces_lanes}\n"
            f"#define GEMMLAB_REPLACES {self.replaces_outside:d}"
        )


@dataclass(frozen=True, kw_only=True)
class Instrumented:
    """A kernel that takes two more buffers, which `tracing/protocol.py` describes."""

    #: The file that all lines refer to, its text, and the line where the kernel begins.
    filename: str
    own_text: str
    line: int
    #: What to compile, once it is `switched`. With `support` it runs on an emulation.
    source: Source
    rules: Rules
    sites: tuple[Site, ...] = ()
    #: A record names an array by its place here.
    arrays: tuple[Memory, ...] = ()
    gaps: tuple[Gap, ...] = ()
    #: Those of the two buffers, where arguments go by binding.
    bindings: tuple[int | None, int | None] = None, None
    #: The kernel reaches a buffer in whole words of this size.
    word_bytes: int = 1
    #: The room at the end of the log for what `completed` reads.
    legend_bytes: int = 0
    #: Whether a driver might meet a barrier that some items skip.
    may_diverge: bool = False
    #: The line of a loop, or a branch round a barrier, that hangs on what other work-items wrote.
    steered_at: int | None = None
    #: The name and the line of each private variable that is declared with no first value.
    poisoned: tuple[tuple[str, int], ...] = ()
    #: The body as it was written, before and after the kernel's opening brace.
    around_start: tuple[str, str] | None = None
    #: An expression for the group's flat number, to be formatted with the counts `x` and `y`.
    group_number: str = ""

    def switched(self, switches: Switches) -> Source:
        texts = self.source.preamble, self.source.body
        preamble, body = (each.replace(SWITCHES, switches.macros) for each in texts)
        return replace(self.source, preamble=preamble, body=body)

    def completed(self, legend: bytes) -> "Instrumented":
        """With the sites and arrays that only a run shows, where a compiler makes the records."""
        return self

    def body_running_only(self, groups: Sequence[int], counts: Sequence[int]) -> str | None:
        """The body as it was written, but with all other groups returning at once, if it can be."""
        own = self.group_number.format(x=counts[0], y=counts[1])
        others = " && ".join(f"gemmlab_group != {group}" for group in groups)
        guard = f" {{ int gemmlab_group = {own}; if ({others}) return; }} "
        return guard.join(self.around_start) if self.around_start else None
