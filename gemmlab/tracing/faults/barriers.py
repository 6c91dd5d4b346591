"""Barriers that some of a group's items skip, and lanes that are left out of a shuffle."""

from collections.abc import Iterator

import numpy as np

from gemmlab.support.arrays import Array
from gemmlab.tracing.counting import WARP
from gemmlab.tracing.faults.cells import firsts
from gemmlab.tracing.stage import Events, Finding, TracedStage

_MOST_EXAMINED = 8


def same_barriers(stage: TracedStage) -> Array:
    """Whether all the items of each traced group pass the same barriers in the same iterations."""
    waits, hashes = stage.waits, np.zeros(stage.groups.size * stage.items, np.uint64)
    np.add.at(hashes, waits.who, _mixed(waits.phase, _identity(stage, waits)))
    by_group = hashes.reshape(-1, stage.items)
    return np.asarray((by_group == by_group[:, :1]).all(axis=1))


def harmless_exits(stage: TracedStage) -> Array:
    """Whether a group's barriers are missed only by items that have ended, where that is allowed.

    An item that skips one and goes on working has not ended.
    """
    if not stage.rules.exits_arrive:
        return np.zeros(stage.groups.size, bool)
    waits, events, count = stage.waits, stage.events, stage.groups.size * stage.items
    passed = np.bincount(waits.who, minlength=count)
    goes_on = np.zeros(count, bool)
    goes_on[events.who[events.phase == passed[events.who]]] = True
    goes_on[stage.returns.who] = False
    by_group = passed.reshape(-1, stage.items)
    is_early = by_group < by_group.max(axis=1, keepdims=True)
    is_harmless = ~(is_early & goes_on.reshape(by_group.shape)).any(axis=1)
    slot = waits.who // stage.items
    _, first, place = np.unique(_mixed(slot, waits.phase), return_index=True, return_inverse=True)
    is_harmless[slot[waits.site != waits.site[first][place]]] = False
    return np.asarray(is_harmless)


def divergences(stage: TracedStage, groups: Array) -> Iterator[Finding]:
    """The first barrier that is skipped in some of these groups, which are a mask."""
    slots, chosen = stage.waits.who // stage.items, np.flatnonzero(groups)
    for slot in np.unique([*chosen[:_MOST_EXAMINED], *chosen[-_MOST_EXAMINED:]]):
        waits = stage.waits[slots == slot]
        identity = _identity(stage, waits)
        _, first = np.unique(waits.phase, return_index=True)
        agreeing = np.bincount(waits.phase, identity == identity[first][waits.phase])
        yield _divergence(stage, slot, waits, identity, int(np.argmax(agreeing < stage.items)))


def late_divergence(stage: TracedStage) -> Finding:
    """For a barrier that is skipped past the end of an excerpt."""
    message = (
        f"the work-items of group "
        f"{stage.group_id(stage.diverging[0])} do not all reach the same barriers, late in their "
        "run; a smaller problem may show which"
    )
    lines = (site.line for site in stage.sites if site.kind == "barrier")
    return stage.finding("divergence", "barrier", message, "", *lines)


def wrong_masks(stage: TracedStage) -> Iterator[Finding]:
    """Lanes that shuffle, vote or wait under a mask which leaves them out."""
    violations = stage.violations
    strays = violations[stage.of_sites(lambda site: site.kind == "mask", bool)[violations.site]]
    for at in firsts(strays.site):
        who, mask = strays.who[at], int(strays.offset[at]) % 2**32
        lane = who % stage.items % WARP
        message = (
            f"work-item {stage.item_name(who)} is lane {lane} of its warp, but "
            f"the mask {mask:#x} leaves it out, so what it gets is undefined; a mask must name "
            "every lane that takes part, as 0xffffffff names a whole warp"
        )
        yield stage.finding("other", "mask", message, "", stage.sites[strays.site[at]].line)


def absent_lanes(stage: TracedStage) -> dict[int, Finding]:
    """By compiled line, what to say of a shuffle from an absent lane if its value matters."""
    reads, found = stage.absences, {}
    for at in firsts(reads.offset // WARP):
        who, (line, lane) = reads.who[at], divmod(int(reads.offset[at]), WARP)
        is_there = who % stage.items // WARP * WARP + lane < stage.items
        why = "takes no part" if is_there else "lies beyond the group's end"
        message = (
            f"work-item {stage.item_name(who)} shuffles from lane {lane}, which {why}, and such "
            "values reach the result; they are undefined, though the emulation and an H100 give 0, "
            "so let the whole warp take part, or leave them out"
        )
        site = stage.sites[reads.site[at]]
        found[line] = stage.finding("other", "absent lane", message, "", site.line)
    return found


def _divergence(
    stage: TracedStage, slot: int, waits: Events, identity: Array, phase: int
) -> Finding:
    """Of two barriers that are waited at together, one that others go on to is not to blame."""
    here = np.flatnonzero(waits.phase == phase)
    guilty = here[0]
    if (others := here[identity[here] != identity[guilty]]).size:
        later = identity[(waits.who == waits.who[others[0]]) & (waits.phase > phase)]
        guilty = others[0] if identity[guilty] in later else guilty
    present = waits.who[here[identity[here] == identity[guilty]]]
    absent = np.setdiff1d(slot * stage.items + np.arange(stage.items), present)[0]
    line = stage.sites[waits.site[guilty]].line
    elsewhere = [stage.sites[each].line for each in waits.site[here[waits.who[here] == absent]]]
    returns = [stage.sites[each].line for each in stage.returns.site[stage.returns.who == absent]]
    some = f"only {present.size} of a group's {stage.items} work-items reach"
    who = f"work-item {stage.item_name(absent)}"
    if returns and not elsewhere:
        message = (
            f"{who} returns here, so {some} the barrier on line {line}; keep it running until the "
            "last barrier, and guard its loads and stores instead"
        )
        return stage.finding("divergence", "barrier", message, "", line, at=returns[0])
    instead = "does not"
    if elsewhere == [line]:
        instead = "is in another iteration of the loop, or another call"
    elif elsewhere:
        instead = f"waits on line {elsewhere[0]}"
    message = (
        f"{some} this barrier, and {who} {instead}; none may return before a barrier or branch "
        "round it"
    )
    return stage.finding("divergence", "barrier", message, "", *elsewhere, at=line)


def _identity(stage: TracedStage, waits: Events) -> Array:
    """A hash that is equal for waits that may release one another."""
    if stage.rules.exits_arrive:  # such barriers only count arrivals
        return _mixed(waits.site)
    return _mixed(waits.site, waits.iteration, waits.inner)


def _mixed(*columns: Array) -> Array:
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed = (mixed + column.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return mixed
