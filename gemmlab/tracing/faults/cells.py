"""The accesses of one array, cut into equal cells, so that any two either coincide or do not."""

from dataclasses import dataclass

import numpy as np

from gemmlab.languages.rewriting.instrumented import Memory, Site
from gemmlab.languages.types import Space
from gemmlab.support.arrays import Array
from gemmlab.tracing.stage import TracedStage, covered


@dataclass(frozen=True)
class Cells:
    """Each column has an entry for each cell of each access."""

    stage: TracedStage
    memory: Memory
    unit: int
    #: The place of the access among the stage's events.
    event: Array
    cell: Array
    who: Array
    #: The barriers passed that order this kind of memory.
    epoch: Array
    writes: Array
    #: An atomic that depends on what was there. It both reads and writes.
    updates: Array

    @classmethod
    def of(
        cls, stage: TracedStage, array: int, orderly: Array, even_unwritten: bool
    ) -> "Cells | None":
        events, memory = stage.events, stage.memories[array]
        event = np.flatnonzero((events.array == array) & ~events.outside).astype(np.int32)
        event = event[orderly[events.who[event] // stage.items]]
        # GLSL stores a half by clearing it and then setting its bits, which is one plain store.
        operation = stage.of_sites(lambda site: site.operation, "U16")
        is_half = events.size[event] == 2
        event = event[~(is_half & (operation == "atomicAnd")[events.site[event]])]
        site, size = events.site[event], events.size[event].astype(np.int32)
        writes, offset = stage.writes(site), events.offset[event]
        if not (writes.any() or (even_unwritten and event.size)):
            return None
        updates = stage.are_atomic(site) & ~((size == 2) & (operation == "atomicOr")[site])
        together = int(np.bitwise_or.reduce(offset | size))
        unit = together & -together
        which, cell = covered(offset, size, unit)
        columns = events.who[event], _epochs(stage, memory.space, event), writes, updates
        return cls(stage, memory, unit, event[which], cell, *(each[which] for each in columns))

    @property
    def slot(self) -> Array:
        return np.asarray(self.who // self.stage.items)

    @property
    def count(self) -> int:
        return int(self.cell.max()) + 1

    def site(self, at: int) -> Site:
        return self.stage.sites[int(self.stage.events.site[self.event[at]])]

    def name(self, at: int) -> str:
        return self.memory.cell_name(self.cell[at] * self.unit)

    def item_name(self, at: int) -> str:
        name = self.stage.item_name(self.who[at])
        return f"{name} (or another lane of its warp)" if self.site(at).is_by_warp else name

    def lines(self, chosen: Array) -> Array:
        return self.stage.lines(self.stage.events.site[self.event[chosen]])


class Ends:
    """For each key among some entries, the first and the last of them."""

    def __init__(self, keys: Array, entries: Array) -> None:
        entries = entries[keys[entries].argsort(stable=True)]
        self._keys, starts = np.unique(keys[entries], return_index=True)
        ends = np.append(starts, entries.size)[1:] - 1
        self._first, self._last = entries[starts], entries[ends]

    def look_up(self, keys: Array) -> tuple[Array, Array, Array]:
        """Which of these keys are there, and for those the first and the last entry."""
        if not self._keys.size:
            return np.zeros(keys.size, bool), self._first, self._last
        at = np.minimum(np.searchsorted(self._keys, keys), self._keys.size - 1)
        found = self._keys[at] == keys
        at = at[found]
        return found, self._first[at], self._last[at]


def firsts(keys: Array) -> list[int]:
    """The position of the first of each distinct key."""
    return [int(each) for each in np.unique(keys, return_index=True)[1]]


def _epochs(stage: TracedStage, space: Space, event: Array) -> Array:
    waits, phase = stage.waits, stage.events.phase[event]
    if (orders := waits.offset >> space & 1 == 0).all():  # OpenCL's order only what they name
        return np.asarray(phase)
    passed = np.append(0, orders.cumsum())
    first = np.searchsorted(waits.who, stage.events.who[event])
    return np.asarray(passed[first + phase] - passed[first])
