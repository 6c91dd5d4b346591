"""Two work-items at one cell with nothing to order them, where one of them writes."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gemmlab.languages.text import code_of, line_text
from gemmlab.languages.types import Space
from gemmlab.support.arrays import Array
from gemmlab.tracing.counting import WARP
from gemmlab.tracing.faults.cells import Cells, Ends, firsts
from gemmlab.tracing.stage import Finding, TracedStage

_FENCE = re.compile(r"\b(?:\w*mem_fence|\w*[mM]emoryBarrier\w*|__threadfence\w*)(?=\s*\()")
_MISSING = "a barrier is missing between the two"
#: The causes of races whose writes clash as a matter of course.
_UPDATES = ("needs atomic", "lock")


def clashes(cells: Cells) -> Iterator[Finding]:
    """Races, and cells that several items write with one and the same value."""
    slot = cells.slot
    in_group = (slot.astype(np.int64) * (int(cells.epoch.max()) + 1) + cells.epoch) * cells.count
    found = list(_clashes(cells, in_group + cells.cell, _units(cells.stage)[cells.who]))
    yield from _by_warps(cells, in_group) if found and cells.stage.rules.warp_barrier else found
    if cells.memory.space != Space.LOCAL and not _signals_between_groups(cells):
        yield from _clashes(cells, cells.cell, slot)


def with_one_cure(races: Sequence[Finding]) -> Sequence[Finding]:
    """Where whole warps race too, the group's barrier is what is missing within a warp as well."""
    if not (cause := next((e.cause for e in races if e.message.endswith(_MISSING)), None)):
        return races
    return [
        replace(each, cause=cause, message=f"{each.message.partition('; ')[0]}; {_MISSING}")
        if each.cause == "warp"
        else each
        for each in races
    ]


def _units(stage: TracedStage) -> Array:
    """For each item, the first of those with which it shares a barrier that is not followed."""
    units, waits = np.arange(stage.groups.size * stage.items), stage.warp_waits
    if stage.lacks("races"):
        subgroup = waits.who.astype(np.int64) // stage.items << 32 | waits.offset
        _, first, own = np.unique(subgroup, return_index=True, return_inverse=True)
        units[waits.who] = waits.who[first[own]]
    return units


def _by_warps(cells: Cells, in_group: Array) -> Iterator[Finding]:
    """Those between warps, and then those within ever smaller tiles that a barrier can join."""
    stage, item = cells.stage, cells.who % cells.stage.items
    yield from _clashes(cells, in_group + cells.cell, item // WARP)
    widths = sorted({WARP, 1, *stage.warp_waits.size.tolist()}, reverse=True)
    within: list[Finding] = []
    for width, narrower in itertools.pairwise(widths):
        tile = in_group // cells.count * stage.items + item // width
        stretch = np.unique(tile, return_inverse=True)[1]
        stretch = np.unique(stretch << 32 | _meetings(cells, width), return_inverse=True)[1]
        within += _clashes(cells, stretch * cells.count + cells.cell, item // narrower)
    # Each line of an unrolled last warp has the same fault.
    unordered = [each for each in within if each.cause == "warp"]
    lines = sorted({line for each in unordered for line in each.lines})
    yield from (replace(each, lines=tuple(lines)) for each in unordered[:1])
    yield from (each for each in within if each.cause != "warp")


def _meetings(cells: Cells, width: int) -> Array:
    """The number of each entry's last barrier over `width` lanes or more, since the group's last.

    No such barrier lies between two entries that have the same one.
    """
    events, waits = cells.stage.events[cells.event], cells.stage.warp_waits
    if not len(waits := waits[waits.size >= width]):
        return np.zeros(len(events), np.int64)
    times, own = (each.who.astype(np.int64) << 32 | each.order for each in (waits, events))
    last = waits[np.maximum(np.searchsorted(times, own) - 1, 0)]
    is_own = (last.who == events.who) & (last.order < events.order) & (last.phase == events.phase)
    return np.where(is_own, last.offset, 0)


def _clashes(cells: Cells, keys: Array, agents: Array) -> Iterator[Finding]:
    """Entries with one key clash if their agents differ. Agents ascend with the entries."""
    writes = cells.writes & ~cells.updates
    stores, updates = np.flatnonzero(writes), np.flatnonzero(cells.updates)
    reads, stored = np.flatnonzero(~cells.writes), Ends(keys, stores)
    # A loop round a compare-and-swap starts from a plain read, and copes with a stale one.
    swaps = cells.stage.of_sites(lambda site: site.compares, bool)
    counting = updates[~swaps[cells.stage.events.site[cells.event[updates]]]]
    races: list[Finding | None] = []
    for entries, ends in ((reads, stored), (updates, stored), (reads, Ends(keys, counting))):
        one, other = _against(ends, keys, agents, entries)
        for at in firsts(cells.lines(one) << 32 | cells.lines(other)):
            races.append(_race(cells, one[at], other[at]))
    yield from filter(None, races)
    explained = {n for each in races if each and each.cause in _UPDATES for n in each.lines}

    one, other = _against(stored, keys, agents, stores)
    values = cells.stage.events.value
    first, second = values[cells.event[one]], values[cells.event[other]]
    # Items that each store the same few values in turn agree, if their last ones do.
    is_last = _is_last(keys, agents, stores)
    differs = ((first != second) | (first == 0)) & is_last[one] & is_last[other]
    for at in firsts((cells.lines(one) << 32 | cells.lines(other))[differs]):
        race = _race(cells, one[differs][at], other[differs][at])
        if race and not explained.issuperset(race.lines):
            yield race
    if cells.memory.space != Space.LOCAL and not differs.any():
        for at in firsts(cells.lines(one)):
            yield _repeat(cells, one[at], other[at], stores)


def _against(ends: Ends, keys: Array, agents: Array, entries: Array) -> tuple[Array, Array]:
    """Those of `entries` that share their key with another agent's entry, and that entry."""
    found, first, last = ends.look_up(keys[entries])
    entries = entries[found]
    other = np.where(agents[last] != agents[entries], last, first)
    clash = agents[other] != agents[entries]
    return entries[clash], other[clash]


def _is_last(keys: Array, agents: Array, stores: Array) -> Array:
    ordered = stores[keys[stores].argsort(stable=True)]
    is_last = np.ones(keys.size, bool)
    is_last[ordered[:-1]] = (np.diff(keys[ordered]) != 0) | (np.diff(agents[ordered]) != 0)
    return is_last


def _signals_between_groups(cells: Cells) -> bool:
    """A fence and an atomic on another buffer can hand one group's results to another."""
    stage, events = cells.stage, cells.stage.events
    atomics = stage.are_atomic(events.site) & (events.size > 2)
    touched = [stage.memories[each] for each in np.unique(events.array[atomics])]
    has_flag = any(each.space == Space.GLOBAL and each != cells.memory for each in touched)
    # An atomic that left no access is on a variable that is not followed.
    has_flag |= sum(s.kind == "atomic" for s in stage.sites) > np.unique(events.site[atomics]).size
    return has_flag and bool(_FENCE.search(code_of(stage.text)))


def _race(cells: Cells, one: int, writer: int) -> Finding | None:
    stage, memory, cell = cells.stage, cells.memory, cells.name(one)
    lines = cells.site(one).line, cells.site(writer).line
    first, second = cells.item_name(one), cells.item_name(writer)
    both = f"work-items {first} and {second}"
    if (lock := _lock(cells, one)) and lock == _lock(cells, writer):
        if _FENCE.search(code_of(stage.text)):
            return None
        message = (
            f"{both} both reach {cell}{_on_lines(*lines)} while they hold {lock}, but atomics "
            "order no other memory; a lock needs a fence after it is taken and before it is freed"
        )
        return stage.finding("race", "lock", message, memory.name, *lines)
    if cells.writes[one] and not cells.updates[one]:
        message = f"{both} both write {cell}{_on_lines(*lines)}; give each its own cell"
        return stage.finding("race", "write-write", message, memory.name, *lines)
    if not cells.updates[one] and _both_update(cells, one, writer):
        message = (
            f"{both} both read {cell} and write it back{_on_lines(*lines)}, so one update can be "
            f"lost; use an atomic such as {stage.rules.atomic_add}, or give each its own cell"
        )
        return stage.finding("race", "needs atomic", message, memory.name, *lines)
    read, write = (stage.events[cells.event[each]] for each in (one, writer))
    is_later = 0 <= read.iteration < write.iteration
    is_later &= cells.site(one).loop == cells.site(writer).loop
    cause, cure = _cure(cells, one, writer)
    verb = "updates" if cells.updates[one] else "reads"
    message = (
        f"work-item {first} {verb} {cell} on line {lines[0]}, which work-item {second} writes on "
        f"line {lines[1]}{' in a later iteration of the loop' if is_later else ''}; {cure}"
    )
    return stage.finding("race", cause, message, memory.name, *lines)


def _lock(cells: Cells, entry: int) -> str:
    """The cell that an item last swapped, if it goes on to set it from another site."""
    stage, at = cells.stage, cells.event[entry]
    own = stage.events.of(cells.who[entry])
    order, swaps = stage.events.order[at], stage.of_sites(lambda s: s.compares or s.swaps, bool)
    if not len(taken := own[swaps[own.site] & (own.order <= order)][-1:]):
        return ""
    freed = own[(own.order >= order) & (own.array == taken.array) & (own.offset == taken.offset)]
    if not any(stage.sites[each].kind != "load" for each in freed.site[freed.site != taken.site]):
        return ""
    return stage.memories[int(taken.array[0])].cell_name(taken.offset[0])


def _both_update(cells: Cells, read: int, write: int) -> bool:
    """Whether each of two items reads the cell at the one's site and writes it at the other's."""
    events = cells.stage.events
    sites = events.site[cells.event[[read, write]]]
    for entry in (read, write):
        entries = slice(*np.searchsorted(cells.who, cells.who[entry] + np.arange(2, dtype="i4")))
        own = events[cells.event[entries][cells.cell[entries] == cells.cell[entry]]]
        given = events[cells.event[entry]]
        is_now = (own.phase == given.phase) & (own.iteration == given.iteration)
        steps = own.site[is_now & (own.inner == given.inner)].tolist()
        if tuple(sites) not in itertools.pairwise(steps):
            return False
    return not cells.updates[write]


def _cure(cells: Cells, reader: int, writer: int) -> tuple[str, str]:
    """The cause of a race between a read and a write, and what would order them."""
    stage, space = cells.stage, cells.memory.space
    read, write = (stage.events[cells.event[each]] for each in (reader, writer))
    slots, items = np.divmod([read.who, write.who], stage.items)
    warp_barrier = stage.rules.warp_barrier
    if slots[0] != slots[1]:
        return "groups", "only a new launch orders the work of different groups"
    if read.phase != write.phase:
        waits = stage.waits.of(cells.who[reader])
        number = stage.sites[waits.site[min(read.phase, write.phase)]].line
        fence = f"CLK_{space.name}_MEM_FENCE"
        return "read-write", f"the barrier between them (as on line {number}) needs {fence}"
    if warp_barrier and items[0] // WARP == items[1] // WARP:
        even = ", even with volatile" if "volatile" in code_of(stage.text) else ""
        return "warp", (
            f"they are in one warp, but since Volta a warp need not run in step{even}: put "
            f"{warp_barrier} or barrier() between each such read and write"
        )
    if stage.lacks("races"):
        return "subgroups", (
            "no subgroup's barrier joins the two on this device, so it takes barrier()"
        )
    steps = {(stage.sites[each.site].line, each.iteration, each.inner) for each in (read, write)}
    line = code_of(line_text(stage.text, stage.sites[read.site].line))
    is_one_statement = re.sub(r"\bfor\s*\(.*?;.*?;", "", line).count(";") <= 1
    if len(steps) == 1 and is_one_statement and read.order < write.order:
        # No barrier fits inside a statement, so the index or the guard is as likely at fault.
        return "same step", (
            "both do so in the very same step, so the read may get the old value or the new"
        )
    if any(site.kind == "barrier" for site in stage.sites):
        return "read-write", _MISSING
    if call := _FENCE.search(code_of(stage.text)):
        why = f"{call[0]}() is only a fence, and waits for nobody as barrier() does"
        return "no barrier", f"{_MISSING}: {why}"
    return "no barrier", _MISSING


def _repeat(cells: Cells, one: int, other: int, stores: Array) -> Finding:
    stage, memory = cells.stage, cells.memory
    own = stores[cells.cell[stores] == cells.cell[one]]
    writers, first = np.unique(cells.who[own], return_index=True)
    names = [cells.item_name(each) for each in own[first[:2]]]
    lines = cells.site(one).line, cells.site(other).line
    slots, items = np.divmod(writers, stage.items)
    groups = np.unravel_index(stage.groups[slots], stage.launch.groups, order="F")
    locals_ = np.unravel_index(items, stage.launch.local_size, order="F")
    who = f"{'' if stage.complete else 'at least '}{writers.size:,} work-items"
    axes = [str(axis) for axis in range(3) if np.ptp(groups[axis]) or np.ptp(locals_[axis])]
    message = (
        f"{who} write the same value to {cells.name(one)}, {names[0]} and "
        f"{names[1]} among them{_on_lines(*lines)}; the work is repeated along "
        f"launch axis {' and '.join(axes)}, so give each its own cell, or let only one write"
    )
    return stage.finding("repeated", "write", message, memory.name, *lines)


def _on_lines(first: int, second: int) -> str:
    low, high = sorted((first, second))
    return f" (lines {low} and {high})" if low != high else ""
