"""What a study found, and what went wrong in it: for its sentence, its cell and its report."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gemmlab.jobs.trial import Trial
from gemmlab.kernels.catalogue import label_of
from gemmlab.studies import wording
from gemmlab.studies.noise import difference, is_unsteady
from gemmlab.studies.ranking import current, fault_of
from gemmlab.support.sizes import format_seconds, format_shape

if TYPE_CHECKING:
    from gemmlab.studies.study import Study


@dataclass(frozen=True)
class Headline:
    """One large number, and what it is."""

    value: str
    meaning: str


@dataclass(frozen=True)
class Verdict:
    """The fastest right trial, against what there is to hold it against."""

    best: Trial | None
    lead: str
    headlines: Sequence[Headline] = ()
    caveats: Sequence[str] = ()


@dataclass(frozen=True)
class Failure:
    """Trials that failed, or are unsafe, for one reason, give or take the numbers in it."""

    status: str
    reason: str
    trials: list[Trial]


def sentence_of(study: "Study") -> str:
    best = study.best
    if not best:
        return " ".join([_no_winner(study), *_reliability(study)])
    lead = "Fastest so far" if study.stopped_early else "Fastest"
    text = f"{lead}: {best.config} on {best.device.id}, {best.timing}"
    if best.role:
        text += f", which is the {best.role}"
    elif rival := _rival(study, best):
        ratio = wording.three_digits(rival.seconds / best.seconds)
        text += f", {ratio} times as fast as {_name(rival, best)}"
    return " ".join([f"{text}.", *_ties(study, best), *_warnings(best), *_reliability(study)])


def verdict_of(study: "Study") -> Verdict:
    best = study.best
    if not best or not best.timing:
        causes = [
            f"{f.status.capitalize()}: {wording.shortened(f.reason, 240)}"
            for f in failures_of(study.trials)[:1]
        ]
        return Verdict(None, _no_winner(study), caveats=[*causes, *_reliability(study)])
    count = len(best.timing.samples)
    spread = f"median of {count:,} samples" if count > 1 else "timed once"
    headlines = [
        Headline(format_seconds(best.seconds), spread),
        Headline(wording.three_digits(best.rate), best.rate_unit),
    ]
    if rival := _rival(study, best):
        headlines.append(_ratio(rival.seconds, best, _name(rival, best)))
    if best.is_like_numpy and study.numpy_seconds and best.seconds:
        headlines.append(_ratio(study.numpy_seconds, best, "NumPy"))
    lead = "Fastest correct result" if len(study.trials) > 1 else "Result"
    caveats = [*_ties(study, best), *_about_winner(study, best), *_reliability(study)]
    if study.stopped_early:
        lead += " so far"
    return Verdict(best, lead, headlines, caveats)


def untried_caveats(untried: Mapping[str, Sequence[Any]]) -> list[str]:
    listed = [
        f"{name}={format_shape(value) if isinstance(value, list) else value}"
        for name, values in untried.items()
        for value in values
    ]
    if not listed:
        return []
    return [f"Of the listed values, no trial has {wording.first_few(listed, 'other')}."]


def failures_of(trials: Iterable[Trial]) -> list[Failure]:
    """The commonest first. Those of earlier versions of a kernel are left out."""
    groups: dict[tuple[str, str], Failure] = {}
    for trial in current(trials):
        if fault := fault_of(trial):
            gist = re.sub(r"-?\d[\d,.e+-]*", "#", trial.reason.partition("; try ")[0])
            failure = groups.setdefault((fault, gist), Failure(fault, trial.reason, []))
            failure.trials.append(trial)
    return sorted(groups.values(), key=lambda failure: -len(failure.trials))


def _no_winner(study: "Study") -> str:
    if not study.trials:
        return "No trial has ended."
    right = [trial for trial in study.trials if trial.ok]
    if any(trial.is_unsafe and not trial.barred for trial in right):
        return "No trial was both right and safe."
    if any(trial.barred == "excluded" for trial in right):
        return "No trial in its space gave a right result."
    return f"No trial{' of the current version' if right else ''} gave a right result."


def _rival(study: "Study", best: Trial) -> Trial | None:
    """The baseline, or the runner-up where a comparison's baseline won; one that is slower."""
    unclear = [*study.ties, *study.leaders_that_are("unsteady")]
    is_first_entry = study.baseline is best and study.kind == "compare"
    rivals = study.ranked if is_first_entry else [study.baseline]
    others = (each for each in rivals if each and each is not best and each not in unclear)
    slower = (each for each in others if each.rounds or difference(each, best) == "slower")
    return next(slower, None) if best.seconds else None


def _name(trial: Trial, other: Trial, *, briefly: bool = False) -> str:
    """Its role, or else its variant's name with what else sets it apart."""
    if trial.role:
        return f"the {trial.role}"
    mine, theirs = trial.config, other.config
    if (mine, trial.device) == (theirs, other.device):
        return "its other run"
    precision = "" if mine.precision == theirs.precision else f" in {mine.precision}"
    device = "" if trial.device == other.device else f" on {trial.device.id}"
    is_clear = precision or device or mine.variant != theirs.variant
    if is_clear:
        return f"{mine.variant}{precision}{device}"
    variant, *settings = wording.differences([trial, other])[0]
    return f"{variant} ({', '.join(settings)})" if briefly else str(mine)


def _ratio(seconds: float, best: Trial, name: str) -> Headline:
    ratio, against = seconds / best.seconds, f"{name} ({format_seconds(seconds)})"
    if ratio >= 1:
        return Headline(f"{wording.three_digits(ratio)}×", f"as fast as {against}")
    return Headline(wording.percent(ratio), f"of the speed of {against}")


def _ties(study: "Study", best: Trial) -> list[str]:
    def named(trials: Sequence[Trial]) -> str:
        with_role_first = sorted(trials, key=lambda trial: not trial.role)
        return wording.first_few([_name(t, best, briefly=True) for t in with_role_first], "other")

    return noise_caveats(named(study.ties), named(study.leaders_that_are("unsteady")))


def noise_caveats(ties: str, unsteady: str) -> list[str]:
    """Each argument names some rivals of the winner, or is empty."""
    caveats = [f"The best ties within noise with {ties}."] if ties else []
    if unsteady:
        caveats.append(
            f"The times were too unsteady to rank it against {unsteady}; measure again on a quiet "
            "machine."
        )
    return caveats


def _warnings(best: Trial) -> list[str]:
    warnings = []
    if best.timing and is_unsteady(best.timing):
        warnings.append("Its samples are unsteady, as on a busy machine or a tiny problem.")
    if best.check and best.check.status == "warn":
        warnings.append(f"Its check warns: {best.check.reason.rstrip('.')}.")
    return warnings


def _about_winner(study: "Study", best: Trial) -> list[str]:
    caveats = []
    if best.role and len(study.ranked) > 1:
        caveats.append(f"This is the {best.role}: no other trial was confirmed faster.")
    caveats += _warnings(best)
    if best.timing and best.timing.setup:
        setup = format_seconds(best.timing.setup)
        caveats.append(f"It prepares its operands once, which takes {setup} more.")
    if best.packs_on_host and best.timing:
        packing = format_seconds(best.timing.host_pack)
        caveats.append(f"It packs its operands on the host, which takes {packing} more.")
    return caveats


def _reliability(study: "Study") -> list[str]:
    """How far the ranking can be trusted."""
    caveats = []
    if study.stopped_early and study.best:
        what = "search" if study.kind == "tune" else "comparison"
        caveats.append(f"The {what} stopped early, so its leaders were not timed again.")
    if study.is_of_separate_runs and len(study.ranked) > 1:
        caveats.append("Each run was timed on its own, so a small gap may be noise.")
    if study.cache == "cold":
        caveats.append(wording.COLD)
    if study.finished:
        caveats += untried_caveats(study.untried)
    return caveats + _unranked(study.trials)


def _unranked(trials: Sequence[Trial]) -> list[str]:
    caveats, barred = [], Counter(trial.barred for trial in trials)
    if unsafe := [trial for trial in trials if trial.ok and trial.is_unsafe and not trial.barred]:
        first = min(unsafe, key=lambda trial: trial.seconds)
        caveats.append(
            f"{wording.counted(len(unsafe), 'trial')} cannot win, being right only by luck; in "
            f"{first.config.variant}, {wording.shortened(first.reason, 240).rstrip('.')}."
        )
    if count := barred["unconfirmed"]:
        caveats.append(
            f"{wording.counted(count, 'trial')} looked faster but {'were' if count > 1 else 'was'} "
            "not timed again with the leaders, and so cannot win."
        )
    if count := barred["excluded"]:
        caveats.append(
            f"The latest call's space and constraints exclude {count:,} of the "
            f"{wording.counted(len(trials), 'trial')}."
        )
    if count := barred["outdated"]:
        caveat = f"{wording.counted(count, 'trial')} of earlier versions cannot win"
        if right := [t for t in trials if t.barred == "outdated" and not fault_of(t)]:
            fastest = min(right, key=lambda trial: trial.seconds)
            caveat += (
                f"; the fastest, version {fastest.version} of {label_of(fastest.config.variant)}, "
                f"took {format_seconds(fastest.seconds)}"
            )
        caveats.append(f"{caveat}.")
    emulated = [t.config.variant for t in current(trials) if t.ok and t.device.is_emulation]
    if emulated:
        names = wording.first_few(list(dict.fromkeys(emulated)), "other")
        caveats.append(f"An emulation ran {names}: {wording.EMULATION}.")
    return caveats
