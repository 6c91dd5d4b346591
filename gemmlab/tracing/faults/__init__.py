"""Reading faults from a trace: millions of accesses become one finding for each kind and line."""

from collections.abc import Iterable

from gemmlab.languages.types import Space
from gemmlab.planning.blueprint import Blueprint
from gemmlab.tracing.faults.barriers import (
    divergences,
    harmless_exits,
    late_divergence,
    same_barriers,
    wrong_masks,
)
from gemmlab.tracing.faults.bounds import overruns
from gemmlab.tracing.faults.cells import Cells
from gemmlab.tracing.faults.races import clashes, with_one_cure
from gemmlab.tracing.faults.unset import never_written, unset_reads, unset_variables
from gemmlab.tracing.recording import Recording
from gemmlab.tracing.stage import Finding

#: Causes come before their effects.
KINDS = ("divergence", "overrun", "race", "unset", "repeated", "other")


class Findings(list[Finding]):
    """A list that shows itself as a compiler shows its errors, and says what was looked at."""

    def __init__(self, found: Iterable[Finding] = (), subject: str = "", caveat: str = "") -> None:
        super().__init__(found)
        self._subject, self._caveat = subject, caveat

    def __repr__(self) -> str:
        count = f"{len(self) or 'no'} finding{'' if len(self) == 1 else 's'}"
        lines = [f"{count} in {self._subject}", *map(str, self), self._caveat]
        return "\n".join(filter(None, lines))


def find_faults(recording: Recording, blueprint: Blueprint) -> list[Finding]:
    distinct: dict[tuple[int, str, int], Finding] = {}
    for each in _all(recording, blueprint):
        distinct.setdefault((KINDS.index(each.kind), each.filename, each.line or 0), each)
    return [distinct[key] for key in sorted(distinct)]


def _all(recording: Recording, blueprint: Blueprint) -> list[Finding]:
    blank = {each.name for each in blueprint.with_role("output") if not each.upload}
    untouched, is_whole = set(blank), True
    found: list[Finding] = []
    exits: list[Finding] = []
    for stage in recording.stages:
        found += [*overruns(stage), *unset_variables(stage), *wrong_masks(stage)]
        is_same, is_harmless = same_barriers(stage), harmless_exits(stage)
        diverging = list(divergences(stage, ~is_same & ~is_harmless))
        if stage.diverging and is_same.all() and not stage.rules.exits_arrive:
            diverging.append(late_divergence(stage))
        found += diverging
        exits += divergences(stage, ~is_same & is_harmless)
        races: list[Finding] = []
        whole = stage.by_warps()
        for number, memory in enumerate(stage.memories):
            is_local = memory.space == Space.LOCAL
            starts_unset = (is_local or memory.name in untouched) and not whole.lacks("accesses")
            if cells := Cells.of(whole, number, is_same | is_harmless, starts_unset):
                races += clashes(cells)
                found += unset_reads(cells) if starts_unset else ()
        found += with_one_cure(races)
        untouched -= {use.resource for use in stage.launch.uses if use.writes}
        is_whole &= not diverging
    for name in sorted(blank) if is_whole else ():
        found += never_written(recording, blueprint.tensor(name))
    # An item may end early, unless the others needed what it would have stored.
    return found + exits if any(each.cause == "local" for each in found) else found
