"""What a kernel was seen to do, and what follows from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gemmlab.jobs.job import Job
from gemmlab.languages.rewriting.instrumented import Gap
from gemmlab.support.arrays import Array
from gemmlab.tracing import summary
from gemmlab.tracing.counting import BANKS, REQUEST, WARP, alike, find_requests, totals
from gemmlab.tracing.faults import Findings
from gemmlab.tracing.stage import PLACE, Finding, TracedStage


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """Each access of the traced workgroups to global, local and image memory."""

    job: Job
    stages: tuple[TracedStage, ...]
    faults: tuple[Finding, ...]
    #: True if the traced run left what the plain one does; None if they were not compared.
    output_matches: bool | None
    warp: int = WARP
    banks: int = BANKS

    @property
    def main(self) -> TracedStage:
        return self.stages[self.job.blueprint.stages.index(self.job.blueprint.main)]

    @property
    def complete(self) -> bool:
        """Whether every access of every group was traced. Counts are never scaled up."""
        return all(stage.complete for stage in self.stages)

    @property
    def untraced(self) -> tuple[Gap, ...]:
        return tuple(dict.fromkeys(gap for stage in self.stages for gap in stage.gaps))

    @property
    def is_whole(self) -> bool:
        """Whether nothing at all was left out, so that no fault can have gone unseen."""
        return self.complete and not self.untraced

    @property
    def findings(self) -> list[Finding]:
        return Findings(self.faults, subject_of(self.job), "" if self.is_whole else self.coverage)

    @cached_property
    def coverage(self) -> str:
        """Which groups were traced, and what could not be, in words."""
        return self.job.worded(summary.coverage(self.stages, self.untraced))

    @cached_property
    def accesses(self) -> Array:
        longest = max((len(each.name) for s in self.stages for each in s.memories), default=1)
        dtype: list[Any] = [
            *PLACE,
            *((name, np.int32) for name in ("item", "size", "request")),
            ("array", f"U{longest}"),
            ("offset", np.int64),
            ("outside", bool),
        ]
        rows = np.empty(sum(len(stage.events) for stage in self.stages), dtype)
        start = earlier = 0
        for stage, (requests, request) in zip(self.stages, self._requests, strict=True):
            # In pieces that stay in the cache, since each column passes over all the rows.
            for first in range(0, len(stage.events), 8192):
                piece = slice(first, first + 8192)
                own = rows[start:][piece][: len(request[piece])]
                _fill(own, stage, piece)
                own["request"] = request[piece] + earlier
            start, earlier = start + len(stage.events), earlier + requests.size
        rows.flags.writeable = False
        return rows

    @cached_property
    def requests(self) -> Array:
        """One row for each warp at each site on each iteration of the loops round it."""
        return np.concatenate([np.zeros(0, REQUEST), *(rows for rows, _ in self._requests)])

    @cached_property
    def counts(self) -> dict[str, int]:
        return totals(self.requests)

    @cached_property
    def lines(self) -> dict[Any, dict[str, int]]:
        """The counts by line of the main stage's file; other files' keys are (filename, line)."""
        found: dict[Any, dict[str, int]] = {}
        for stage in self.stages:
            for line, counts in self.lines_of(stage.index).items():
                key = line if stage.filename == self.main.filename else (stage.filename, line)
                earlier = found.get(key, {})
                found[key] = {name: count + earlier.get(name, 0) for name, count in counts.items()}
        return found

    def requests_of(self, stage: int) -> tuple[Array, Array]:
        """A stage's requests, and for each of its events the number of its request among them."""
        return self._requests[stage]

    def lines_of(self, stage: int) -> dict[int, dict[str, int]]:
        return {int(own["line"][0]): totals(own) for own in alike(self._requests[stage][0], "line")}

    @cached_property
    def _requests(self) -> list[tuple[Array, Array]]:
        return [find_requests(stage, self.warp, self.banks) for stage in self.stages]

    def __repr__(self) -> str:
        count = sum(len(stage.events) for stage in self.stages)
        told = [f"trace of {subject_of(self.job)}: {count:,} accesses", self.coverage]
        told += summary.table(self.stages, self.requests, self.job.worded)
        whose = ", as on NVIDIA's GPUs" if (self.warp, self.banks) == (WARP, BANKS) else ""
        told.append(f"Counted for warps of {self.warp} and {self.banks} banks{whose}.")
        return "\n".join([*told, *map(str, self.faults)])


def subject_of(job: Job) -> str:
    return f"{job.setting.config} on {job.setting.problem}"


def _fill(rows: Array, stage: TracedStage, piece: slice) -> None:
    events = stage.events[piece]
    stage.describe(rows, events)
    rows["item"] = events.who % stage.items
    rows["array"] = np.array([each.name for each in stage.memories])[events.array]
    for name in ("offset", "size", "outside"):
        rows[name] = getattr(events, name)
