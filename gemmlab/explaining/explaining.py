"""Ranking what makes a run slow, or slower than another."""

import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from gemmlab.errors import ConfigError
from gemmlab.explaining.facts import SpeedFact, facts_of
from gemmlab.explaining.occupancy import Gpu, gpu_named, gpu_of
from gemmlab.explaining.profiling import Profile, profile, with_usage
from gemmlab.explaining.reasons import CAUSES, CostlyLine, lines_for, next_steps, words_for
from gemmlab.explaining.subjects import FLOORS, SAME, Subject, share
from gemmlab.explaining.verdicts import alone, compared, notes, uncounted
from gemmlab.runs.run import Run, job_of
from gemmlab.support.sizes import format_shape
from gemmlab.support.terminal import aligned

#: Smaller shares of the modelled time are not worth a reason.
_LEAST_SHARE = 0.04
#: A cause that a larger one dwarfs is still told, if it comes to this share of the faster run.
_LEAST_SHARE_OF_FASTER = 0.15
_profiles: WeakKeyDictionary[Run, Profile] = WeakKeyDictionary()


@dataclass(frozen=True)
class Reason:
    #: Such as "scattered", "conflicts" or "waves".
    cause: str
    title: str
    text: str
    #: Of the modelled time of the run that it is held against.
    share: float
    lines: tuple[CostlyLine, ...]
    #: Where its counts come from: "traced", "driver" or "modelled".
    basis: str


@dataclass(frozen=True)
class Explanation:
    #: The slower first.
    names: tuple[str, ...]
    subtitle: str
    #: The measured times, and whether the model follows them.
    verdict: str
    heading: str
    #: The largest first.
    reasons: tuple[Reason, ...]
    #: What the other run does worse.
    offsets: tuple[Reason, ...]
    facts: tuple[SpeedFact, ...]
    notes: tuple[str, ...]
    #: False where the time refutes the model, or it lacks a cost. It then only orders the reasons.
    has_shares: bool

    def __str__(self) -> str:
        told = [
            self.verdict,
            "",
            f"{self.heading}:" if self.reasons else "",
            *self._listed(self.reasons),
        ]
        if self.offsets:
            told += ["", f"What {self.names[1]} does worse:", *self._listed(self.offsets)]
        rows = [("", *self.names, ""), *((f.name, *f.values, f.basis) for f in self.facts)]
        return "\n".join([*told, "", *aligned(rows), "", *self.notes]).replace("\n\n\n", "\n")

    def _listed(self, reasons: Sequence[Reason]) -> Iterator[str]:
        for place, reason in enumerate(reasons, 1):
            part = f" ({share(reason.share)} of the modelled time)" if self.has_shares else ""
            yield f"{place}. {reason.title}{part}. {reason.text}"
            yield from (f"     {at.filename}:{at.number} | {at.code}" for at in reason.lines)


def explanation(
    run: Run,
    other: Run | None = None,
    *,
    architecture: str | None = None,
    cancel: threading.Event | None = None,
    names: Sequence[str] = (),
) -> Explanation:
    runs, profiles = [run] if other is None else [run, other], []
    _require_comparable(runs)
    gpu = None if architecture is None else gpu_named(architecture)
    for each in runs:
        job = replace(job_of(each), cancel=cancel)
        _profiles[each] = _profiles.get(each) or profile(job)
        profiles.append(found := with_usage(_profiles[each], job, architecture))
        if found.obstacle and not found.main.usage.registers:
            raise ConfigError(f"{each.config.variant} cannot be explained: {found.obstacle}")
    return explained(runs, profiles, gpu, names)


def explained(
    runs: Sequence[Run],
    profiles: Sequence[Profile],
    gpu: Gpu | None = None,
    names: Sequence[str] = (),
) -> Explanation:
    gpu = gpu or gpu_of([each.device for each in runs], [each.main.usage for each in profiles])
    by_rate = len({(each.problem.flops, str(each.problem)) for each in runs}) > 1
    usages = [each.main.usage for each in profiles]
    is_counted = all(
        u.registers and (gpu.is_present or u.capability == gpu.capability) for u in usages
    )
    gpu = replace(gpu, counts_registers=is_counted)
    subjects = [
        Subject(run, name, counted, gpu, counted.main.multiply_adds if by_rate else 1.0)
        for run, name, counted in zip(runs, names or _names(runs), profiles, strict=True)
    ]
    is_modelled = not any(each.obstacle for each in profiles)
    by_model = is_modelled and not gpu.is_present
    subjects.sort(key=lambda each: -(each.total_cycles if by_model else each.seconds))
    slow, fast = subjects[0], subjects[1] if len(subjects) > 1 else None
    reasons: tuple[Reason, ...] = ()
    offsets: tuple[Reason, ...] = ()
    if not is_modelled:
        heading = f"The registers and occupancy of {' and '.join(s.name for s in subjects)}"
        verdict = uncounted(subjects)
    elif fast:
        gaps = _differences(slow, fast)
        least = min(_LEAST_SHARE * slow.total_cycles, _LEAST_SHARE_OF_FASTER * fast.total_cycles)
        # What only a compiler's choice of wide loads decides is no reason.
        for cause in gaps.keys() & {"local", "conflicts"}:
            gap = slow.widened.cycles.get(cause, 0) - fast.widened.cycles.get(cause, 0)
            if gap * gaps[cause] <= 0 or abs(gap) < least / 2:
                del gaps[cause]
        reasons = _ranked(gaps, least, slow, fast)
        offsets = _ranked({cause: -gap for cause, gap in gaps.items()}, least, fast, slow, slow)
        heading = f"Why {slow.name} {'is' if gpu.is_present else 'would be'} slower"
        verdict = compared(slow, fast, by_rate)
        if not reasons:
            verdict += " Nothing that is counted here is much worse in it."
    else:
        losses = {cause: cycles for cause, cycles in slow.cycles.items() if cause not in FLOORS}
        reasons = _ranked(losses, _LEAST_SHARE * slow.total_cycles, slow, None)
        heading = f"Where {slow.name} {'loses' if gpu.is_present else 'would lose'} time"
        verdict = f"{alone(slow)} {next_steps(slow)}".strip()
    shared = dict.fromkeys([*(str(r.problem) for r in runs), *(str(r.device) for r in runs)])
    if len({each.config.variant for each in runs}) < len(runs):
        shared = {runs[0].config.variant: None} | shared
    worded = job_of(slow.run).worded
    return Explanation(
        tuple(each.name for each in subjects),
        " · ".join(shared),
        verdict,
        heading if gpu.is_present else f"{heading} on a GPU",
        reasons,
        offsets,
        tuple(
            replace(fact, name=worded(fact.name), values=tuple(map(worded, fact.values)))
            for fact in facts_of(subjects)
        ),
        tuple(dict.fromkeys(map(worded, notes(subjects) if is_modelled else ()))),
        is_modelled and not any(each.is_misjudged or each.has_queue for each in subjects),
    )


def _require_comparable(runs: Sequence[Run]) -> None:
    for each in runs:
        if not isinstance(each, Run):
            raise ConfigError(
                f"explain takes runs, not {type(each).__name__}; make one with gemmlab.run, to "
                "which you may pass a trial's config"
            )
        if not each.check.ok:
            raise ConfigError(
                f"{each.config.variant} is wrong, so its speed says nothing; `run.hints` says why"
            )
        if job_of(each).blueprint.main.launch.is_empty:
            raise ConfigError(f"{each.problem} launches no work-item, so it cannot be explained")
    first, last = runs[0].problem, runs[-1].problem
    if str(first) != str(last) and not (first.kind == last.kind and first.flops and last.flops):
        raise ConfigError(f"{first} and {last} have no rate in common; explain each by itself")


def _differences(slow: Subject, fast: Subject) -> dict[str, float]:
    """By cause, in cycles. Waves multiply the other costs, so each gets its logarithmic share."""
    steady, whole = (
        [
            sum(n for cause, n in each.cycles.items() if cause not in left_out)
            for each in (slow, fast)
        ]
        for left_out in (("waves", "launches"), ("launches",))
    )
    if not min(steady):
        return {}
    scale = _log_mean(*whole) / _log_mean(*steady)
    gaps = {c: scale * (slow.cycles.get(c, 0) - fast.cycles.get(c, 0)) for c in CAUSES}
    gaps["launches"] /= scale
    gaps["waves"] = _log_mean(*whole) * math.log(whole[0] / steady[0] * steady[1] / whole[1])

    def is_shown(cause: str) -> bool:
        worse, better = (slow, fast) if gaps[cause] > 0 else (fast, slow)
        return CAUSES[cause].measure(worse) > SAME * CAUSES[cause].measure(better)

    # Waits cost more with few warps, but with as many as the other run the waits are to blame.
    if not is_shown("occupancy"):
        gaps["waiting"] += gaps.pop("occupancy")
    return {cause: gap for cause, gap in gaps.items() if is_shown(cause)}


def _log_mean(one: float, other: float) -> float:
    return one if math.isclose(one, other) else (one - other) / math.log(one / other)


def _ranked(
    cycles: dict[str, float],
    least: float,
    subject: Subject,
    other: Subject | None,
    whole: Subject | None = None,
) -> tuple[Reason, ...]:
    bases = {"occupancy": "modelled", "waves": "modelled"}
    if any(each.usage.spill_bytes == each.spill_bytes for each in subject.profile.stages):
        bases["spills"] = "driver"
    worded = job_of(subject.run).worded
    return tuple(
        Reason(
            cause,
            worded(CAUSES[cause].title),
            worded(words_for(cause, subject, other)),
            min(cycles[cause] / (whole or subject).total_cycles, 1.0),
            lines_for(cause, subject, other),
            bases.get(cause, "traced"),
        )
        for cause in sorted(cycles, key=lambda cause: -cycles[cause])
        if cycles[cause] > least and subject.cycles.get(cause)
    )


def _names(runs: Sequence[Run]) -> list[str]:
    """The variants', or else what tells the two apart."""
    if len({each.config.variant for each in runs}) == len(runs):
        return [each.config.variant for each in runs]
    facets = [
        {
            "": str(each.problem),
            "device": each.device.id,
            "precision": each.config.precision,
            "local": f"local {format_shape(each.config.local_size)}",
            **{f" {name}": f"{name}={value}" for name, value in each.config.params.items()},
        }
        for each in runs
    ]
    differing = [key for key in facets[0] if facets[0][key] != facets[1].get(key)]
    if not 0 < len(differing) <= 2:
        return ["the first run", "the second run"]
    return [", ".join(own.get(key, "") for key in differing) for own in facets]
