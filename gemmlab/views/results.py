"""Runs, studies and study files, brought into one form for charts and reports."""

import os
import statistics
from collections.abc import Iterable, Iterator, Sequence, ValuesView
from dataclasses import dataclass
from functools import cached_property

from gemmlab.errors import ConfigError
from gemmlab.problems import Problem
from gemmlab.runner import Run, job_of
from gemmlab.tuning import Study, Trial, load_study, study_of, trial_of
from gemmlab.tuning.measuring import time_numpy
from gemmlab.tuning.study import fastest_first

_BARS_OF_A_SEARCH = 12

Measured = Run | Study | str | os.PathLike[str]


@dataclass(frozen=True)
class Results:
    """A study, or some runs of one problem seen as a comparison."""

    study: Study
    #: The runs behind the study's trials, in their order; none for a real study.
    runs: tuple[Run, ...] = ()

    @cached_property
    def numpy_seconds(self) -> float | None:
        """A study recorded it on its own machine. For runs it is timed now, on this one."""
        if not self.runs:
            return self.study.numpy_seconds
        samples = time_numpy(self.runs[0].problem)
        return statistics.median(samples) if samples else None

    @property
    def charted(self) -> list[Trial]:
        """A comparison in the order that its author chose; the top of a search, ranked."""
        if self.study.kind == "tune":
            return leading(ranked_then_failed(self.study), _BARS_OF_A_SEARCH)
        return self.study.trials


def leading(trials: Sequence[Trial], most: int) -> list[Trial]:
    """In their order: all if they are few, or else the default, some failures and the fastest."""
    if len(trials) <= most:
        return list(trials)
    defaults, failures = [t for t in trials if t.is_default], [t for t in trials if not t.ok]
    preferred = dict.fromkeys(map(id, (*defaults, *failures[:2], *fastest_first(trials))))
    kept = set(list(preferred)[:most])
    return [trial for trial in trials if id(trial) in kept]


def ranked_then_failed(study: Study) -> list[Trial]:
    return study.ranked + [trial for trial in study.trials if not trial.ok]


def listed(items: object) -> list[object]:
    """One item or several, with lists inside lists laid flat."""
    if isinstance(items, list | tuple | set | Iterator | ValuesView):
        return [leaf for item in items for leaf in listed(item)]
    return [items]


def gather(items: Iterable[object], expected: str) -> list[Results]:
    """Each in the place where it first appears. `expected` names what the caller takes."""
    groups: dict[object, Study | list[Run]] = {}
    for item in items:
        if isinstance(item, Run):
            runs = groups.setdefault(item.problem.fingerprint, [])
            assert isinstance(runs, list)
            runs.append(item)
        elif isinstance(item, Study):
            groups[id(item)] = item
        elif isinstance(item, str | os.PathLike):
            study = load_study(item)
            groups[os.path.realpath(study.path or "")] = study
        else:
            raise ConfigError(f"expected {expected}, not {type(item).__name__}{_hint(item)}")
    return [
        Results(each) if isinstance(each, Study) else _of_runs(each) for each in groups.values()
    ]


def _of_runs(runs: Sequence[Run]) -> Results:
    sources = {job.source_hash: job.blueprint.sources for job in map(job_of, runs)}
    return Results(study_of([trial_of(run) for run in runs], sources), tuple(runs))


def _hint(item: object) -> str:
    if isinstance(item, Problem):
        return "; run it first, with gemmlab.run or gemmlab.compare"
    return "; pass the study that it belongs to" if isinstance(item, Trial) else ""
