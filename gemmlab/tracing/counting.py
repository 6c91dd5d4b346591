"""Requests, sectors and wavefronts, as Nsight Compute counts them.

A request is one warp at one site on one iteration of the loops round it. It takes a sector for each
aligned 32 bytes that it touches, and in local memory as many wavefronts as the most distinct words
in one bank. `tests/tracing/hardware-counts.json` has the measurements that this is held to.
"""

import itertools

import numpy as np

from gemmlab.languages.types import Space
from gemmlab.support.arrays import Array
from gemmlab.support.sizes import cdiv
from gemmlab.tracing.stage import PLACE, Events, TracedStage

#: NVIDIA's.
WARP = BANKS = 32
SECTOR_BYTES, BANK_BYTES = 32, 4
#: A wider access takes several instructions.
WIDEST_BYTES = 16
#: What a request's cost is counted in. Images and constants have no such unit.
UNITS = {Space.GLOBAL: "sectors", Space.LOCAL: "wavefronts"}
COUNTS = tuple(
    f"{space.name.lower()}_{way}_{unit}"
    for space, cost in UNITS.items()
    for way in ("load", "store")
    for unit in ("requests", cost)
)
#: "array" is a place in the stage's memories: one of them, if the items go to several.
_FIGURES = ("warp", "array", "items", "instructions", "bytes", "cost", "least")
REQUEST = np.dtype([*PLACE, *((name, np.int32) for name in _FIGURES)])
_EVENTS_AT_ONCE = 1 << 17
_LOW = np.int64(2**32 - 1)


def find_requests(stage: TracedStage, warp: int, banks: int) -> tuple[Array, Array]:
    """A stage's requests, by warp and then in order, and the request of each of its events."""
    # Whole warps at a time, so that the sorting fits in the cache.
    who = stage.events.who
    firsts = who[::_EVENTS_AT_ONCE] - who[::_EVENTS_AT_ONCE] % stage.items % warp
    cuts = np.unique([0, *np.searchsorted(who, firsts), who.size]).tolist()
    rows, request, count = [np.zeros(0, REQUEST)], np.empty(who.size, np.int32), 0
    for start, end in itertools.pairwise(cuts):
        found, own = _requests(stage, stage.events[start:end], warp, banks)
        rows.append(found)
        request[start:end], count = own + count, count + found.size
    return np.concatenate(rows), request


def _requests(stage: TracedStage, events: Events, warp: int, banks: int) -> tuple[Array, Array]:
    slot, item = np.divmod(events.who, stage.items)
    warps = slot * cdiv(stage.items, warp) + item // warp
    key = warps.astype(np.uint64) << np.uint64(16) | events.site
    for iterations in (events.iteration.view(np.uint32), events.inner):
        key *= np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(29)
        key += iterations
    by_key = key.argsort()
    is_first = _starts(key[by_key])
    first = np.minimum.reduceat(by_key, np.flatnonzero(is_first))
    in_order = np.lexsort((events.order[first], events.phase[first], warps[first]))
    request = np.empty(len(events), np.int32)
    request[by_key] = in_order.argsort().astype(np.int32)[is_first.cumsum(dtype=np.int32) - 1]
    first = first[in_order]

    rows, leading = np.zeros(first.size, REQUEST), events[first]
    stage.describe(rows, leading)
    rows["warp"] = item[first] // warp
    rows["array"][request] = events.array
    rows["items"] = np.bincount(request, minlength=first.size)
    rows["instructions"] = -(-leading.size.astype(np.int32) // WIDEST_BYTES)
    # Arrays are set apart, for a request whose items point into different ones.
    apart = np.cumsum([0, *(cdiv(each.nbytes, 4096) * 4096 for each in stage.memories)])
    start = (events.offset + apart[events.array]) & _LOW
    _add_costs(rows, request, start, events.size.astype(np.int32), item % warp, warp, banks)
    # Images, constants and atomics take other ways through a GPU, so no waste is claimed of them.
    is_other = ~np.isin(rows["space"], list(UNITS)) | rows["atomic"]
    rows["least"][is_other] = rows["cost"][is_other]
    return rows, request


def totals(requests: Array) -> dict[str, int]:
    found = {}
    for name in COUNTS:
        space, way, unit = name.split("_")
        chosen = plain_requests(requests, Space[space.upper()], way == "store")
        found[name] = int(chosen["instructions" if unit == "requests" else "cost"].sum())
    return found


def plain_requests(requests: Array, space: Space, write: bool) -> Array:
    """The loads or the stores, without atomics."""
    is_plain = (requests["space"] == space) & ~requests["atomic"]
    return np.asarray(requests[is_plain & (requests["write"] == write)])


def alike(requests: Array, *columns: str) -> list[Array]:
    """The requests that agree in these columns, for each set of values in ascending order."""
    ordered = requests[np.lexsort([requests[name] for name in reversed(columns)])]
    return np.split(ordered, np.flatnonzero(_starts(ordered[list(columns)])))[1:]


def _add_costs(
    rows: Array, request: Array, start: Array, size: Array, lane: Array, warp: int, banks: int
) -> None:
    count, is_local = rows.size, (rows["space"] == Space.LOCAL)[request]
    spans = _distinct(request.astype(np.int64) << 32 | start)
    owner, widths = spans >> 32, np.zeros(count, np.int32)
    widths[request] = size
    rows["bytes"] = np.bincount(
        owner, np.minimum(np.diff(spans, append=2**62), widths[owner]), count
    )
    unit = np.where(rows["space"] == Space.LOCAL, banks * BANK_BYTES, SECTOR_BYTES)
    for skip in range(0, int(size.max(initial=0)), WIDEST_BYTES):
        here = size > skip
        for local in (False, True):
            chosen = np.flatnonzero(here & (is_local == local))
            at, width = start[chosen] + skip, np.minimum(size[chosen] - skip, WIDEST_BYTES)
            if local:
                cost = _wavefronts(rows, request[chosen], lane[chosen], at, width, warp, banks)
            else:
                sectors = _units(request[chosen], at, width, SECTOR_BYTES)
                cost = np.bincount(sectors >> 32, minlength=count)
            rows["cost"] += cost
    rows["least"] = np.minimum(
        np.maximum(-(-rows["bytes"] // unit), rows["instructions"]), rows["cost"]
    )


def _wavefronts(
    rows: Array, request: Array, lane: Array, at: Array, width: Array, warp: int, banks: int
) -> Array:
    """Wide accesses go through the banks a part of a warp at a time, and only those can clash."""
    lanes = np.minimum(warp, np.maximum(banks * BANK_BYTES // np.maximum(width, BANK_BYTES), 1))
    lanes = np.where(width > BANK_BYTES, lanes, warp)
    wide = np.flatnonzero(width > BANK_BYTES)
    lanes[wide] <<= _reads_in_pairs(rows, request[wide], lane[wide], at[wide])[request[wide]]
    parts = cdiv(warp, int(lanes.min(initial=warp)))
    words = _units(request.astype(np.int64) * parts + lane // lanes, at, width, BANK_BYTES)
    in_banks = np.sort((words >> 32) * banks + (words & _LOW) % banks)
    starts = np.flatnonzero(_starts(in_banks))
    depth, part = np.diff(starts, append=in_banks.size), in_banks[starts] // banks
    starts = np.flatnonzero(_starts(part))
    deepest = np.maximum.reduceat(depth, starts) if starts.size else depth
    return np.bincount(part[starts] // parts, deepest, rows.size).astype(np.int32)


def _reads_in_pairs(rows: Array, request: Array, lane: Array, at: Array) -> Array:
    """Whether each lane reads what its neighbour does, or each what the one two away does."""
    found = np.zeros(rows.size, bool)
    for bit in (1, 2):
        pair = request.astype(np.int64) << 16 | lane & ~bit
        order = pair.argsort()
        differs = ~_starts(pair[order]) & _starts(at[order])
        found |= np.bincount(request[order][differs], minlength=rows.size) == 0
    return np.asarray(found & ~rows["write"])


def _units(owner: Array, at: Array, width: Array, unit: int) -> Array:
    """`owner << 32 | number` of each aligned unit that is touched, once."""
    first, last = at // unit, (at + width - 1) // unit
    keys, more = owner.astype(np.int64) << 32 | first, last - first
    further = [keys[more >= step] + step for step in range(1, int(more.max(initial=0)) + 1)]
    return _distinct(np.concatenate([keys, *further]))


def _distinct(keys: Array) -> Array:
    keys.sort()
    return np.asarray(keys[_starts(keys)])


def _starts(ordered: Array) -> Array:
    """Where each run of equal values begins."""
    starts = np.ones(ordered.size, bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    return starts
