"""The table under an explanation: each figure, and where it comes from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gemmlab.explaining.subjects import Subject, number, share
from gemmlab.support.sizes import format_bytes, format_seconds

_UNTOLD = "not told"
#: A name, a basis, and the figure of one run.
_Row = tuple[str, str, Callable[[Subject], str]]


@dataclass(frozen=True)
class SpeedFact:
    name: str
    #: One for each run.
    values: tuple[str, ...]
    #: "measured", "traced", "driver" or "modelled".
    basis: str


def facts_of(subjects: Sequence[Subject]) -> tuple[SpeedFact, ...]:
    first, gpu = subjects[0], subjects[0].gpu
    each = f"for each {first.unit}" if first.profile.main.multiply_adds else "in all"
    where = "" if gpu.is_present else f" on {gpu.name}"
    compiled = where if gpu.counts_registers else ""
    is_counted = not any(s.profile.obstacle for s in subjects)
    counts: list[_Row] = [
        ("Time by the model", "modelled", _modelled),
        (f"Global memory {each}", "traced", lambda s: s.moved(local=False)),
        ("Sectors a request", "traced", _sectors),
        (f"Local memory {each}", "traced", lambda s: s.moved(local=True)),
        ("Wavefronts lost to bank conflicts", "traced", _conflicts),
        ("Idle work-items", "traced", _idle),
        ("Idle lanes in a load", "traced", lambda s: share(1 - s.profile.main.lane_use)),
        ("Barriers a group", "traced", _barriers),
    ]
    rows: list[_Row] = [
        ("Time", "measured", lambda s: str(s.run.timing)),
        *(counts if is_counted else []),
        (
            "Local memory a group",
            "traced" if is_counted else "driver",
            lambda s: format_bytes(s.profile.main.local_bytes),
        ),
        (
            f"Registers an item{compiled}",
            "driver",
            lambda s: _told(s.profile.main.usage.registers, ""),
        ),
        (f"Spills{compiled}", "driver", lambda s: _told(s.profile.main.usage.spill_bytes, " B")),
        (f"Occupancy{where}", "modelled", _occupancy),
        (f"Waves of workgroups{where}", "modelled", _waves),
    ]
    found = (SpeedFact(name, tuple(map(figure, subjects)), basis) for name, basis, figure in rows)
    return tuple(fact for fact in found if set(fact.values) != {_UNTOLD})


def _modelled(subject: Subject) -> str:
    seconds = None if subject.is_misjudged or subject.has_queue else subject.modelled_seconds
    return format_seconds(seconds) if seconds else _UNTOLD


def _told(count: int | None, unit: str) -> str:
    return _UNTOLD if count is None else f"{count:,}{unit}"


def _sectors(subject: Subject) -> str:
    if not (far := subject.traffic(local=False)).requests:
        return "none"
    return f"{number(far.cost / far.requests)} ({number(far.least / far.requests)} at best)"


def _conflicts(subject: Subject) -> str:
    local = subject.traffic(local=True)
    return share(local.wasted) if local.cost else "none"


def _idle(subject: Subject) -> str:
    """Those that reach no memory, and those that work on what lies past the edge."""
    stage = subject.profile.main
    busy = stage.tally.work.busy_items / (stage.groups * stage.items)
    return share(max(round(1 - busy * stage.inside, 6), 0))


def _barriers(subject: Subject) -> str:
    return number(subject.profile.main.tally.work.barriers / subject.profile.main.groups)


def _occupancy(subject: Subject) -> str:
    held, gpu = subject.held(), subject.gpu
    text = f"{held.warps} of {held.most_warps} warps"
    if not (gpu.is_exact and gpu.counts_registers):
        text = f"at most {text}"
    return text if held.limit == "size" else f"{text}, by {held.limit}"


def _waves(subject: Subject) -> str:
    if not (subject.gpu.is_present or subject.gpu.is_h100):  # an architecture has no count of units
        return _UNTOLD
    held = subject.held()
    return f"{held.waves:,}, {'the last ' if held.waves > 1 else ''}{share(held.last_wave)} full"
