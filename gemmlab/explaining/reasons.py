"""Each cause of lost time in plain words, with the counts that show it and its lines."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gemmlab.explaining.profiling import StageProfile
from gemmlab.explaining.subjects import Subject, number, share
from gemmlab.explaining.tallies import Place, Traffic
from gemmlab.languages.text import line_text
from gemmlab.studies.wording import counted
from gemmlab.support.sizes import cdiv, format_bytes
from gemmlab.tracing import Space
from gemmlab.tracing.counting import SECTOR_BYTES, WARP

_MOST_LINES, _MOST_ARRAYS = 3, 2
#: Beyond this many sums an item, a larger block costs more in registers than it saves in loads.
_FULL_BLOCK = 64
#: The local memory that every API lets a group have on NVIDIA's GPUs.
_MOST_LOCAL_BYTES = 48 << 10


@dataclass(frozen=True)
class CostlyLine:
    filename: str
    number: int
    code: str


def words_for(cause: str, subject: Subject, other: Subject | None) -> str:
    """What is counted of `subject`, then of `other`, then what would help."""
    stage = subject.stage_of(cause)
    text = CAUSES[cause].words(subject, stage, other)
    if stage is not subject.profile.main and cause not in ("memory", "launches"):
        return f"In the stage {stage.launch.stage!r}: {text[:1].lower()}{text[1:]}"
    return text


def lines_for(cause: str, subject: Subject, other: Subject | None) -> tuple[CostlyLine, ...]:
    stage, places = subject.stage_of(cause), subject.places_of(cause, other)
    if cause in ("scattered", "conflicts"):
        named = {place[1:] for place in _arrays(subject, cause, other)}
        places = [place for place in places if place[1:] in named]
    elif cause == "atomics":
        places = [place for place in stage.tally.traffic if place.kind == "atomic"]
    elif cause == "waiting":
        far = {p: t for p, t in stage.tally.traffic.items() if p.space != Space.LOCAL}
        loads = {place: each.requests for place, each in far.items() if place.kind == "load"}
        places = [place for place in loads if loads[place] > 0.1 * sum(loads.values())]
    numbers = [] if cause == "idle" else list(dict.fromkeys(place.line for place in places))
    lines = numbers[:_MOST_LINES]
    return tuple(CostlyLine(stage.filename, each, line_text(stage.text, each)) for each in lines)


def next_steps(subject: Subject) -> str:
    """For a product with a tile in local memory and a large one in registers: what it lacks."""
    stage, steps = subject.profile.main, []
    if not (stage.local_bytes and stage.sums >= _FULL_BLOCK / 2) or stage.spill_bytes:
        return ""
    if (width := subject.traffic(local=False, kind="load").width) < 12:
        steps.append(f"wide loads, as it reads global memory {number(width)} bytes at a time")
    if stage.tally.work.bare_phases >= 2 * stage.groups:
        steps.append("double buffering, as it does nothing else while it fetches a tile")
    return f"After a register tile, try {'; and '.join(steps)}." if steps else ""


def _against(other: Subject | None, figure: Callable[[Subject], str]) -> str:
    return f", against {figure(other)} in {other.name}" if other else ""


def _traffic(subject: Subject, other: Subject | None, local: bool) -> str:
    where = "local" if local else "global"
    each = f" for each {subject.unit}" if subject.profile.main.multiply_adds else ""
    text = f"Its work-items move {subject.moved(local=local)} of {where} memory{each}"
    text += _against(other, lambda s: s.moved(local=local))
    own, theirs = (s.traffic(local=local).width if s else 0 for s in (subject, other))
    if theirs > 1.5 * own:
        text += f"; and {number(own)} bytes at a time, against {number(theirs)}"
    if "K" not in subject.run.problem.numbers:
        return f"{text}."
    return f"{text}. {_less_traffic(subject, local)}".strip()


def _less_traffic(subject: Subject, local: bool) -> str:
    """The next step for a product, of those that its trace shows to be still open."""
    stage = subject.profile.main
    loaded, stored = (subject.traffic(local=False, kind=kind).bytes for kind in ("load", "store"))
    if not local and stored > 2 * stage.bytes and stored > stage.multiply_adds:
        return "Keep each sum in a variable, and store it once."
    has_small_block = 2 * stage.sums <= min(_FULL_BLOCK, stage.most_registers // 2)
    has_small_tile = 2 * stage.local_bytes <= _MOST_LOCAL_BYTES
    is_reloaded = loaded > 2 * stage.bytes
    if local and has_small_block:
        return "A larger block of sums for each item uses each value more often."
    if not local and is_reloaded and not stage.local_bytes:
        block = ", or a block of sums for each item," if has_small_block else ""
        return f"A tile in local memory{block} uses each value more often."
    if not local and is_reloaded and has_small_tile and has_small_block:
        return "A larger tile for each group uses each value more often."
    if subject.traffic(local=local).width > 12:
        return ""
    if local and subject.widened.traffic(local=True).width > 12:
        return "An item's cells are neighbours, so a compiler may already load four at a time."
    return "Move 16 bytes at a time, as a float4 of neighbouring cells."


def _arrays(subject: Subject, cause: str, other: Subject | None) -> list[Place]:
    """The costliest place of each array that is loaded or stored wastefully."""
    found: dict[tuple[str, str], Place] = {}
    for place in subject.places_of(cause, other):
        found.setdefault((place.array, place.kind), place)
    return list(found.values())[:_MOST_ARRAYS]


def _scattered(subject: Subject, stage: StageProfile, other: Subject | None) -> str:
    told, places = [], _arrays(subject, "scattered", other)
    for place in places:
        t = stage.tally.traffic[place]
        if t.cost > 1.2 * t.least:
            how = f"touches {number(t.cost / t.requests)} sectors of 32 bytes, where "
            how += f"{number(t.least / t.requests)} would hold what it takes"
        else:
            how = f"lies in {number(t.lines / t.requests)} separate cache lines, and takes "
            how += f"{number(t.wavefronts / t.requests)} wavefronts through the cache's banks"
        told.append(f"A warp's {place.kind} of {place.array} {how}.")
    if other:
        own, theirs = (share(each.traffic(local=False).wasted) for each in (subject, other))
        told.append(f"In all, {own} of its sectors are wasted, against {theirs} in {other.name}.")
    width, t = stage.launch.local_size[0], stage.tally.traffic[places[0]]
    rows = min(WARP, stage.items) / width
    row_sectors = math.ceil(width * t.width / SECTOR_BYTES)
    if rows > 1 and width > 1 and t.cost / t.requests <= 1.1 * rows * row_sectors:
        told.append(f"A warp spans {number(rows)} rows of a group that is {width} wide.")
    else:
        told.append("Let consecutive work-items reach consecutive cells.")
    return " ".join(told)


def _conflicts(subject: Subject, stage: StageProfile, other: Subject | None) -> str:
    told, places = [], _arrays(subject, "conflicts", other)
    for place in places:
        t = stage.tally.traffic[place]
        told.append(
            f"A warp's {place.kind} of {place.array} takes {number(t.cost / t.requests)} "
            f"wavefronts, where {number(t.least / t.requests)} would do."
        )
    told.append("Its items reach different words of one bank, and take turns.")
    told += (_cure(stage, array) for array in dict.fromkeys(place.array for place in places))
    return " ".join(told)


def _cure(stage: StageProfile, array: str) -> str:
    if not (padding := stage.paddings.get(array)):
        return (
            f"Padding {array} would not cure that: let neighbouring items reach neighbouring cells."
        )
    cells = f"{padding.cells} unused cell{'s' if padding.cells > 1 else ''}"
    where = "each row" if padding.is_row else f"every {padding.period}"
    return (
        f"With {cells} after {where} of {array}, {share(min(padding.spared, 1))} of its traced "
        "conflicts vanish."
    )


def _idle(subject: Subject, stage: StageProfile, other: Subject | None) -> str:
    told = []
    if stage.lane_use < 0.95:
        lanes = f"{number(WARP * stage.lane_use)} of a warp's {WARP} lanes take part in a load"
        lanes += _against(other, lambda s: number(WARP * s.profile.main.lane_use))
        told.append(f"On average {lanes}.")
    if stage.items % WARP:
        told.append(f"A group of {stage.items} leaves {-stage.items % WARP} lanes empty.")
    if stage.inside < 0.95 or not told:
        told.append(f"{share(1 - stage.inside)} of its tiles' area lies outside the result.")
    return " ".join(told)


def _spills(subject: Subject, stage: StageProfile, other: Subject | None) -> str:
    usage, cure = stage.usage, "Let each item hold fewer values at once"
    is_crowded = stage.items > 256 and "NVIDIA" in subject.run.device.vendor
    cure += ", or give each group fewer items." if is_crowded else "."
    if stage.spill_bytes != usage.spill_bytes:
        return (
            f"A work-item holds {stage.sums:,} sums at once, and on {subject.gpu.name} it has at "
            f"most {stage.most_registers} registers, so the rest lie in memory. {cure}"
        )
    return (
        f"A work-item has {usage.registers} registers, and the compiler moves "
        f"{stage.spill_bytes:,} bytes that do not fit them to memory. {cure}"
    )


def _waiting(subject: Subject, stage: StageProfile, other: Subject | None) -> str:
    work = stage.tally.work
    phases, loads = work.bare_phases / stage.groups, work.bare_loads / stage.groups
    if phases < 2:
        text = (
            f"A warp waits for {number(loads)} load{'' if loads == 1 else 's'} from global memory"
        )
        if work.barriers:
            count = number(work.barriers / stage.groups)
            text += f" and at {count} barrier{'' if count == '1' else 's'}"
        return f"{text}, with too little other work to fill the time."
    text = f"{number(phases)} times, a group loads from global memory with nothing else to do"

    def between(each: StageProfile) -> str:
        return number(each.multiply_adds / (each.items * each.tally.work.bare_phases))

    if stage.multiply_adds:
        text += f": once for every {between(stage)} {subject.unit}s of an item"
        if other and (theirs := other.profile.main.tally.work).barriers and theirs.bare_phases:
            text += _against(other, lambda s: between(s.profile.main))
    if not stage.local_bytes or "K" not in subject.run.problem.numbers:
        return f"{text}."
    if 2 * stage.local_bytes > _MOST_LOCAL_BYTES:
        return f"{text}. Prefetch the next tile into registers while this one is in use."
    return (
        f"{text}. Double buffering, which fetches the next tile while this one is in use, hides "
        "that wait; deeper tiles make it rarer."
    )


def _occupancy(subject: Subject, stage: StageProfile, other: Subject | None) -> str:
    held = subject.held(stage)
    limit = {
        "registers": f"With {stage.usage.registers or stage.most_registers} registers an item",
        "local memory": f"With {format_bytes(stage.local_bytes)} of local memory a group",
        "size": f"With groups of {stage.items}",
    }[held.limit]
    return (
        f"{limit}, a compute unit of {subject.gpu.name} holds {held.warps} of its "
        f"{held.most_warps} warps"
        f"{_against(other, lambda s: str(s.held().warps))}: too few to work while others wait."
    )


def _waves(subject: Subject, stage: StageProfile, other: Subject | None) -> str:
    held = subject.held(stage)
    room = f"{held.units} compute units hold {held.units * held.groups:,} at a time"
    if held.waves == 1:
        groups = f"{held.launched:,} workgroups" if held.launched > 1 else "one workgroup"
        return f"It launches {groups}, and {room}. Share the work among more groups."
    return (
        f"It launches {held.launched:,} workgroups, and {room}: {held.waves} waves, of which the "
        f"last is {share(held.last_wave)} full."
    )


def _launches(subject: Subject, stage: StageProfile, other: Subject | None) -> str:
    count = len(subject.profile.stages)
    more = _against(other, lambda s: str(len(s.profile.stages)))
    launches = f"{count} launches" if count > 1 else "one launch"
    return f"It makes {launches}{more}, and each takes a microsecond or two."


def _starts(subject: Subject, stage: StageProfile, other: Subject | None) -> str:
    more = _against(other, lambda s: f"{s.profile.main.groups:,}")
    return (
        f"It launches {counted(stage.groups, 'workgroup')}{more}. Each ends about as soon as the "
        "GPU can start another, so on a problem that fills the GPU, give each more to do."
    )


def _atomics(subject: Subject, stage: StageProfile, other: Subject | None) -> str:
    return (
        f"{number(stage.atomics)} atomics meet on a cell, and are served one after another. "
        "Combine more terms first, in each work-item and then in its group."
    )


def _memory(subject: Subject, stage: StageProfile, other: Subject | None) -> str:
    def size(s: Subject) -> str:
        return format_bytes(sum(each.bytes for each in s.profile.stages))

    return f"Its stages take {size(subject)} of arrays{_against(other, size)}."


def _over_stages(count: Callable[[StageProfile], float]) -> Callable[[Subject], float]:
    return lambda s: sum(map(count, s.profile.stages)) / s.work


def _over_traffic(count: Callable[[Traffic], float], local: bool) -> Callable[[Subject], float]:
    return lambda s: count(s.traffic(local=local)) / s.work


def _waits(stage: StageProfile) -> float:
    return (stage.tally.work.bare_loads + stage.tally.work.barriers) * cdiv(stage.items, WARP)


class Cause(NamedTuple):
    title: str
    words: Callable[[Subject, StageProfile, Subject | None], str]
    #: A count that must be worse in one run, for it to be blamed against the other.
    measure: Callable[[Subject], float]


CAUSES = {
    "memory": Cause("Larger arrays", _memory, _over_stages(lambda s: s.bytes)),
    "global": Cause(
        "Traffic to global memory",
        lambda subject, _, other: _traffic(subject, other, local=False),
        _over_traffic(lambda t: t.bytes + 4 * t.accesses, local=False),
    ),
    "scattered": Cause(
        "Uncoalesced accesses",
        _scattered,
        _over_traffic(lambda t: t.cost - t.least + t.wavefronts - t.least_wavefronts, local=False),
    ),
    "local": Cause(
        "Traffic to local memory",
        lambda subject, _, other: _traffic(subject, other, local=True),
        _over_traffic(lambda t: t.bytes + 4 * t.accesses, local=True),
    ),
    "conflicts": Cause(
        "Bank conflicts", _conflicts, _over_traffic(lambda t: t.cost - t.least, local=True)
    ),
    "idle": Cause(
        "Idle work-items",
        _idle,
        lambda s: 1 / s.stage_of("idle").lane_use / s.stage_of("idle").inside,
    ),
    "spills": Cause(
        "Spilled registers", _spills, lambda s: sum(each.spill_bytes for each in s.profile.stages)
    ),
    "starts": Cause("Very short workgroups", _starts, _over_stages(lambda s: s.groups)),
    "waiting": Cause("Waiting for loads", _waiting, _over_stages(_waits)),
    "occupancy": Cause("Low occupancy", _occupancy, lambda s: 1 / s.held().warps),
    "atomics": Cause("Queueing atomics", _atomics, _over_stages(lambda s: s.atomics)),
    "waves": Cause("A GPU that is not filled", _waves, lambda s: 1 / s.held().filled),
    "launches": Cause("Launching", _launches, _over_stages(lambda _: 1)),
}
