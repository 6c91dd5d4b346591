"""What one stage was seen to do."""

import math
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from gemmlab.jobs.vocabulary import translated
from gemmlab.languages.language import Language
from gemmlab.languages.rewriting.instrumented import Gap, Memory, Rules, Site
from gemmlab.languages.text import code_of, line_text, mentions
from gemmlab.languages.types import Space
from gemmlab.runtime.plan import Launch
from gemmlab.support.arrays import Array

_SHUFFLES = (
    r"(?:\w*sub_group\w*|work_group_(?!barrier)\w+|subgroup\w+|coopMat\w+|\w*shfl\w*|__reduce_\w+"
    r"|\w*mma_sync|cooperative_groups)"
)
#: The columns that say where and when an access or a request was made.
PLACE = (
    ("stage", np.int16),
    *((name, np.int32) for name in ("group", "site", "line", "phase", "iteration", "order")),
    ("space", np.uint8),
    ("write", bool),
    ("atomic", bool),
)


@dataclass(frozen=True)
class Finding:
    """One fault, however many work-items commit it."""

    #: "overrun", "race", "divergence", "unset", "repeated" or "other".
    kind: str
    #: The line of `filename`, from 1; None where no line is to blame.
    line: int | None
    message: str
    filename: str
    #: The text of that line.
    code: str = ""
    #: Which fault of its kind this is, such as "read" or "write" for an overrun.
    cause: str = ""
    array: str = ""
    #: Every line that takes part.
    lines: tuple[int, ...] = ()

    def __str__(self) -> str:
        place = f"{self.filename}:{self.line}" if self.line else self.filename
        quoted = f"\n{self.line:>6} | {self.code}" if self.code else ""
        return f"{place}: {self.kind}: {self.message}{quoted}"


@dataclass(frozen=True)
class Events:
    """Records as columns, by work-item and then in that item's order."""

    #: The work-item, counted through all the traced groups.
    who: Array
    order: Array
    site: Array
    #: A place in `TracedStage.memories`.
    array: Array
    offset: Array
    size: Array
    outside: Array
    misaligned: Array
    #: The barriers passed.
    phase: Array
    #: That of the outermost loop, or -1; and one number for those of the loops inside it.
    iteration: Array
    inner: Array
    #: A hash of what was stored; 0 where that is not known.
    value: Array

    @classmethod
    def none(cls) -> "Events":
        dtypes = {"outside": "?", "misaligned": "?", "site": "u2", "inner": "u4"}
        return cls(*(np.zeros(0, dtypes.get(each.name, "i4")) for each in fields(cls)))

    def __getitem__(self, chosen: Any) -> "Events":
        return Events(*(getattr(self, column.name)[chosen] for column in fields(self)))

    def of(self, who: int) -> "Events":
        return self[slice(*np.searchsorted(self.who, np.array([who, who + 1], "i4")))]

    def elements(self, size: int) -> Array:
        """The elements of `size` bytes that they touch."""
        return covered(self.offset, self.size, size)[1]

    def __len__(self) -> int:
        return len(self.who)


@dataclass(frozen=True, eq=False, repr=False)
class TracedStage:
    index: int
    launch: Launch
    language: Language
    filename: str
    #: The kernel's own file, which all lines refer to. A built-in one has its macros worked out.
    text: str
    #: The flat numbers of the groups that were traced, ascending.
    groups: Array
    gaps: tuple[Gap, ...] = ()
    rules: Rules = field(default_factory=Rules)
    sites: tuple[Site, ...] = ()
    memories: tuple[Memory, ...] = ()
    events: Events = field(default_factory=Events.none)
    #: Those and the accesses of whole warps, if there are any. Their lanes are the emulation's.
    with_fragments: Events | None = None
    waits: Events = field(default_factory=Events.none)
    warp_waits: Events = field(default_factory=Events.none)
    #: Shuffles from lanes that take no part, which are harmless if the value is not used.
    absences: Events = field(default_factory=Events.none)
    #: Each `return` that ended an item of a kernel with barriers.
    returns: Events = field(default_factory=Events.none)
    #: Indices out of range, unset variables, and private or constant arrays left by a pointer.
    violations: Events = field(default_factory=Events.none)
    #: How many groups were held to their arrays' bounds and their barriers, traced or not.
    checked_groups: int = 0
    #: How many records were kept of each item, if some made more. Later overruns are violations.
    excerpt: int = 0
    #: Traced groups whose items do not all pass the same barriers, within the excerpt or after it.
    diverging: tuple[int, ...] = ()
    #: The name and the line of each private variable that is declared with no first value.
    poisoned: tuple[tuple[str, int], ...] = ()

    @property
    def name(self) -> str:
        return self.launch.stage

    @property
    def items(self) -> int:
        return math.prod(self.launch.local_size)

    @property
    def group_count(self) -> int:
        return math.prod(self.launch.groups)

    @property
    def complete(self) -> bool:
        return self.groups.size == self.group_count and not self.lacks("accesses")

    @cached_property
    def arrays(self) -> dict[str, Memory]:
        return {each.name: each for each in self.memories if each.space != Space.PRIVATE}

    @property
    def local_bytes(self) -> int:
        return sum(each.nbytes for each in self.memories if each.space == Space.LOCAL)

    def by_warps(self) -> "TracedStage":
        """With the accesses of fragments too, each given to some lane of the warp."""
        if not self.with_fragments:
            return self
        gaps = tuple(gap for gap in self.gaps if gap.hides != "lanes")
        return replace(self, events=self.with_fragments, gaps=gaps)

    def lacks(self, what: str) -> bool:
        is_cut = what == "accesses" and (self.excerpt > 0 or self.lacks("lanes"))
        return is_cut or any(gap.hides == what for gap in self.gaps)

    @cached_property
    def shuffles(self) -> bool:
        """Whether items may hand values to one another where no trace sees them."""
        return mentions(code_of(self.text), _SHUFFLES)

    def of_sites(self, fact: Any, dtype: Any = np.int32) -> Array:
        """A table to be indexed by site."""
        return np.array([fact(site) for site in self.sites], dtype)

    def lines(self, sites: Array) -> Array:
        return np.asarray(self.of_sites(lambda site: site.line, np.int64)[sites])

    def writes(self, sites: Array) -> Array:
        return np.asarray(self.of_sites(lambda site: site.kind != "load", bool)[sites])

    def are_atomic(self, sites: Array) -> Array:
        return np.asarray(self.of_sites(lambda site: site.kind == "atomic", bool)[sites])

    def accesses(self, name: str, writes: bool, even_outside: bool = False) -> Events:
        """The reads or the writes of one array. An atomic is both."""
        events, excluded = self.events, "load" if writes else "store"
        own = np.array([each.name == name for each in self.memories], bool)[events.array]
        way = self.of_sites(lambda site: site.kind != excluded, bool)[events.site]
        return events[own & way & (even_outside | ~events.outside)]

    def sites_of(self, name: str, writes: bool) -> list[Site]:
        return [self.sites[each] for each in np.unique(self.accesses(name, writes).site)]

    def are_local(self, events: Events) -> Array:
        is_local = np.array([each.space == Space.LOCAL for each in self.memories], bool)
        return np.asarray(is_local[events.array])

    def describe(self, rows: Array, events: Events) -> None:
        """Fill in the columns of `PLACE`."""
        rows["stage"], rows["group"] = self.index, self.groups[events.who // self.items]
        rows["line"] = self.lines(events.site)
        rows["space"] = np.array([each.space for each in self.memories], np.uint8)[events.array]
        rows["write"], rows["atomic"] = self.writes(events.site), self.are_atomic(events.site)
        for name in ("site", "phase", "iteration", "order"):
            rows[name] = getattr(events, name)

    def group_id(self, flat: int) -> tuple[int, ...]:
        return _unflattened(flat, self.launch.groups)

    def local_id(self, item: int) -> tuple[int, ...]:
        return _unflattened(item, self.launch.local_size)

    def item_name(self, who: int) -> str:
        """A work-item's ids, as its language counts them."""
        slot, item = divmod(int(who), self.items)
        group, local = self.group_id(self.groups[slot]), self.local_id(item)
        ids = zip(group, self.launch.local_size, local, strict=True)
        whole = tuple(first * size + own for first, size, own in ids)
        return self.rules.item_id.format(global_id=whole, local_id=local, group_id=group)

    def finding(
        self, kind: str, cause: str, message: str, array: str, *lines: int, at: int = 0
    ) -> Finding:
        """It is placed `at` a line, or else at the first of its lines."""
        line, involved = at or min(lines, default=None), tuple(sorted({*lines, at} - {0}))
        message, code = translated(message, self.language.words), line_text(self.text, line)
        return Finding(kind, line, message, self.filename, code, cause, array, involved)

    def __repr__(self) -> str:
        return f"<stage {self.name}: {self.groups.size:,} of {self.group_count:,} groups traced>"


def covered(offset: Array, size: Array, unit: int) -> tuple[Array, Array]:
    """For each aligned `unit` of bytes that some accesses touch: which access, and which unit."""
    first, which = offset // unit, np.arange(offset.size, dtype=np.int32)
    spans = (offset + size - 1) // unit - first + 1
    if (spans == 1).all():
        return which, first
    which = which.repeat(spans)
    units = (first - (spans.cumsum(dtype=np.int32) - spans))[which]
    return which, units + np.arange(which.size, dtype=np.int32)


def _unflattened(flat: int, sizes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(int(each) for each in np.unravel_index(flat, sizes, order="F"))
