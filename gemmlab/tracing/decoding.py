"""From a stage's log to its events."""

from typing import get_args

import numpy as np

from gemmlab.languages.rewriting.instrumented import Check
from gemmlab.languages.types import Space
from gemmlab.support.arrays import Array
from gemmlab.tracing.protocol import RECORDS, VALUE, Orders, Report
from gemmlab.tracing.stage import Events, TracedStage


def decode(index: int, orders: Orders, report: Report, counted: Report) -> TracedStage:
    traced, kernel, arrays = report.traced, report.traced.kernel, report.traced.arrays()

    def of_kind(*kinds: str) -> Array:
        return np.array([site.kind in kinds for site in kernel.sites], bool)

    barriers, checks = of_kind("barrier"), of_kind(*get_args(Check))
    events = _events(orders, report, barriers)
    is_late, excerpt = np.zeros(len(events), bool), 0
    if orders.is_excerpt:
        assert orders.counts is not None
        is_cut = report.summaries[..., RECORDS].ravel() > orders.counts
        is_barrier = barriers[events.site]
        is_late = _past_the_excerpt(events, is_barrier, is_cut, orders.counts, traced.items)
        is_fault = (events.outside | events.misaligned) & (events.size > 0)
        kept = ~is_late | is_fault | checks[events.site]
        events, is_late, excerpt = events[kept], is_late[kept], int(orders.counts.max())
    is_value = events.array == VALUE
    _attach_values(events, is_value, is_late)
    # Two blocks at one binding are one array.
    names = [each.name for each in arrays]
    same = np.zeros(256, np.uint8)
    same[: len(names)] = [names.index(name) for name in names]
    events.array[:] = same[events.array]
    is_access = of_kind("load", "store", "atomic")[events.site] & ~is_value
    is_access &= events.size > 0  # or else it met an image's border, which is no memory
    is_violation = checks[events.site] | is_late
    is_by_warp = np.array([site.is_by_warp for site in kernel.sites], bool)[events.site]
    is_violation |= is_by_warp & events.outside
    for number, memory in enumerate(arrays):
        if memory.space == Space.IMAGE:
            texels = is_access & (events.array == number)
            events.size[texels] = memory.shape[-1] * memory.element_bytes
            events.offset[texels] *= memory.shape[-1] * memory.element_bytes
        elif memory.slot is None and memory.space in (Space.PRIVATE, Space.CONSTANT):
            is_violation |= is_access & (events.array == number)
    return TracedStage(
        index,
        traced.launch,
        traced.language,
        kernel.filename,
        kernel.own_text,
        orders.watched,
        kernel.gaps,
        kernel.rules,
        kernel.sites,
        arrays,
        events=events[is_access & ~is_violation & ~is_by_warp],
        with_fragments=events[is_access & ~is_violation] if is_by_warp.any() else None,
        waits=events[np.flatnonzero(barriers[events.site])],
        warp_waits=events[np.flatnonzero(of_kind("warp barrier")[events.site])],
        absences=events[np.flatnonzero(of_kind("absent lane")[events.site])],
        returns=events[np.flatnonzero(of_kind("return")[events.site])],
        violations=events[np.flatnonzero(is_violation)],
        checked_groups=len(counted.summaries),
        excerpt=excerpt,
        diverging=tuple(orders.watched[report.diverges].tolist()),
        poisoned=kernel.poisoned,
    )


def _events(orders: Orders, report: Report, is_barrier: Array) -> Events:
    assert orders.counts is not None
    made, room, records = report.summaries[..., RECORDS].ravel(), orders.counts, report.records
    who = np.repeat(np.arange(room.size, dtype=np.int32), room)
    order = np.arange(who.size, dtype=np.int32) - (room.cumsum() - room).astype(np.int32)[who]
    if (made < room).any():
        used = order < made[who]
        who, order, records = who[used], order[used], records[used]
    tag, loop = np.ascontiguousarray(records[:, 0]), np.ascontiguousarray(records[:, 2])
    site = tag.astype(np.uint16)
    waits = is_barrier[site]
    passed = waits.cumsum(dtype=np.int32) - waits
    return Events(
        who,
        order,
        site,
        (loop >> 24).astype(np.uint8),
        records[:, 1].astype(np.int32),
        (tag >> 16 & 0x3FFF).astype(np.uint16),
        (tag >> 30 & 1).astype(bool),
        (tag >> 31).astype(bool),
        passed - passed[np.arange(who.size, dtype=np.int32) - order],
        (loop & 0xFFFFFF).astype(np.int32) - 1,
        records[:, 3],
        np.zeros(who.size, np.uint32),
    )


def _past_the_excerpt(
    events: Events, is_barrier: Array, is_cut: Array, room: Array, items: int
) -> Array:
    """Marks what has to go, so that each group ends in one phase and each store has its value."""
    who, is_value = events.who, events.array == VALUE
    has_values = np.bincount(events.site[is_value], minlength=1 << 16) > 0
    owed = np.where(is_value, -1, has_values[events.site]).cumsum()
    owed -= np.append(0, owed)[np.arange(who.size) - events.order]
    # An item's last record may be a later fault.
    can_end = (owed == 0) & (events.order < room[who] - 1)
    last = np.full(room.size, -1)
    np.maximum.at(last, who[can_end], np.flatnonzero(can_end))
    phases = np.where(is_cut, np.where(last < 0, 0, events.phase[last]), np.iinfo(np.int32).max)
    final_phase = phases.reshape(-1, items).min(axis=1)[who // items]
    is_late = is_cut[who] & (np.arange(who.size) > last[who])
    return np.asarray(is_late | (events.phase + is_barrier > final_phase))


def _attach_values(events: Events, is_value: Array, is_late: Array) -> None:
    """A site that records values records one with each store, so they pair off in order."""
    values = np.flatnonzero(is_value)
    has_values = np.bincount(events.site[values], minlength=1 << 16) > 0
    stores = np.flatnonzero(has_values[events.site] & ~is_value & ~is_late)
    if stores.size == values.size:
        stores, values = (each[events.site[each].argsort(stable=True)] for each in (stores, values))
        hashes = events.offset[values].view(np.uint32)
        events.value[stores] = np.where(hashes, hashes, 0x9E3779B1)
