"""Cells that are read before anything is written to them, and outputs that never are."""

from collections.abc import Iterator

import numpy as np

from gemmlab.languages.types import Space
from gemmlab.planning.blueprint import Tensor
from gemmlab.support.arrays import Array
from gemmlab.tracing.faults.cells import Cells, Ends, firsts
from gemmlab.tracing.recording import Recording
from gemmlab.tracing.stage import Finding, TracedStage

_CURES = {
    "local": "local memory starts with anything in it, so set every cell that is read",
    "output": "an output starts as NaN, and even 0 * NaN is NaN, so write it before any read",
    "private": "a private variable starts with anything in it, so give it a first value",
}


def unset_reads(cells: Cells) -> Iterator[Finding]:
    """A read that another item's write may come before is a race, and is left out here."""
    stage, memory, slot = cells.stage, cells.memory, cells.slot
    is_local = memory.space == Space.LOCAL
    keys = slot.astype(np.int64) * cells.count + cells.cell if is_local else cells.cell
    swaps = stage.of_sites(lambda site: site.swaps, bool)
    sets = cells.writes & (~cells.updates | swaps[stage.events.site[cells.event]])
    reads, writes = np.flatnonzero(~sets), np.flatnonzero(sets)
    phase = stage.events.phase[cells.event]
    # Only the writes of a cell's earliest phase count.
    earliest = Ends(keys, writes[phase[writes].argsort(stable=True)]).look_up(keys[writes])[1]
    found, first, last = Ends(keys, writes[phase[writes] == phase[earliest]]).look_up(keys[reads])
    known, is_unset = reads[found], ~found
    is_own = (cells.who[first] == cells.who[known]) & (cells.who[last] == cells.who[known])
    comes_later = (phase[first] > phase[known]) | (is_own & (first > known))
    contested = (phase[first] == phase[known]) & ~is_own
    comes_later[contested] = _all_read_first(cells, keys, sets, known[contested])
    is_unset[found] = comes_later & (slot[first] == slot[known]) & (slot[last] == slot[known])
    unset = _beyond_padding(cells, reads[is_unset])
    if is_local and unset.size and not stage.shuffles:
        unset = unset[cells.event[unset] <= _last_relaying_store(stage)[cells.who[unset]]]
    for at in unset[firsts(cells.lines(unset))]:
        who, cell = cells.item_name(at), cells.name(at)
        cause = "local" if is_local else "output"
        message = f"work-item {who} reads {cell} before it is set; {_CURES[cause]}"
        yield stage.finding("unset", cause, message, memory.name, cells.site(at).line)


def _all_read_first(cells: Cells, keys: Array, sets: Array, reads: Array) -> Array:
    """Whether each read is an item's first access to a cell that no item sets before reading it."""
    entries = np.flatnonzero(np.isin(keys, keys[reads])) if reads.size else reads
    cell = np.unique(keys[entries], return_inverse=True)[1]
    first = entries[np.unique(cell << 32 | cells.who[entries], return_index=True)[1]]
    return np.asarray(np.isin(reads, first) & ~np.isin(keys[reads], keys[first[sets[first]]]))


def _beyond_padding(cells: Cells, unset: Array) -> Array:
    """Of these unset cells, those of reads that lack more than what may be padding."""
    stage = cells.stage
    event, of_cell, count = np.unique(cells.event[unset], return_inverse=True, return_counts=True)
    least = stage.of_sites(lambda site: site.least_set)[stage.events.site[event]]
    is_enough = (least > 0) & (stage.events.size[event] - count * cells.unit >= least)
    return np.asarray(unset[~is_enough[of_cell]])


def _last_relaying_store(stage: TracedStage) -> Array:
    """Each item's last store that could pass on what it has read; -1 if it makes none.

    A surplus item may well sum up cells that nobody set, so long as it keeps the sum to itself.
    """
    events, last = stage.events, np.full(stage.groups.size * stage.items, -1)
    relays = stage.of_sites(lambda site: site.relays, bool)[events.site]
    passes_on = stage.writes(events.site) & (relays | ~stage.are_local(events))
    np.maximum.at(last, events.who[passes_on], np.flatnonzero(passes_on))
    return last


def unset_variables(stage: TracedStage) -> Iterator[Finding]:
    for at in firsts(stage.violations.site):
        if (site := stage.sites[stage.violations.site[at]]).kind == "unset":
            who = stage.item_name(stage.violations.who[at])
            message = f"work-item {who} reads {site.code} before it is set; {_CURES['private']}"
            yield stage.finding("unset", "private", message, site.code, site.line)


def never_written(recording: Recording, tensor: Tensor) -> Iterator[Finding]:
    stages = [
        stage
        for stage in recording.stages
        if any(use.writes and use.resource == tensor.name for use in stage.launch.uses)
    ]
    size, layout = np.dtype(tensor.dtype).itemsize, tensor.layout
    if not stages or any(stage.checked_groups < stage.group_count for stage in recording.stages):
        return
    if any(stage.lacks("accesses") for stage in stages):
        return
    # What still holds the bits that it started with is unwritten, or was copied from what is.
    left = recording.written[tensor.name].ravel().view(np.uint8).reshape(-1, size)
    blank, lines = (left == 0xFF).all(axis=1), []
    for stage in stages:
        lines, was_blank = [site.line for site in stage.sites_of(tensor.name, True)], blank.copy()
        blank[np.minimum(stage.accesses(tensor.name, True).elements(size), blank.size - 1)] = False
        # Where the traced groups write those very bits, the others may do so too.
        if not stage.complete and ((was_blank != blank).any() or not tensor.format.is_float):
            return
    index = layout.cells_at(np.flatnonzero(blank))
    if count := index[0].size:
        first = ", ".join(
            f"{axis} = {along[0]}"
            for axis, along, length in zip(layout.axes, index, layout.shape, strict=True)
            if length > 1
        )
        message = (
            f"no work-item writes {count:,} of the "
            f"{np.prod(layout.shape):,} cells of {tensor.name}{first and f', the first at {first}'}"
        )
        yield stages[-1].finding("unset", "never", message, tensor.name, *lines)
