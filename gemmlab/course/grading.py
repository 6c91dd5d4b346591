"""Grading an answer by what it does: a trace, a checked run with its probes, and the counts."""

import contextlib
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from html import escape
from pathlib import Path
from typing import Any, Literal

from gemmlab.apis import APIS
from gemmlab.course.exercise import Exercise, Text, names_for, text_of
from gemmlab.course.exercises import EXERCISES, find_exercise
from gemmlab.course.limits import miss
from gemmlab.diagnosis import Hint
from gemmlab.diagnosis.diagnosing import NONDETERMINISTIC
from gemmlab.diagnosis.habits import behind_compile_error, behind_wrong_result
from gemmlab.diagnosis.traced import from_findings, hint_of, of_faults
from gemmlab.errors import CompileError, ConfigError, DeviceError, GemmlabError, TimedOutError
from gemmlab.jobs.job import Job, prepare
from gemmlab.own import custom
from gemmlab.own.binding import ample_local_memory
from gemmlab.planning.variant import Variant
from gemmlab.problems.check import error_ratios
from gemmlab.runs.run import Run, diagnosis_of, job_of, run_job
from gemmlab.runtime.discovery import devices
from gemmlab.runtime.messages import ONE_PASS
from gemmlab.support.delegation import Delegated
from gemmlab.support.wording import joined
from gemmlab.tracing import Trace, endless_loop, trace_once
from gemmlab.views.printout import printout
from gemmlab.views.theme import LIGHT

_DIAGNOSIS_SECONDS = 60.0
_PATIENCE, _MOST_HINTS = 4, 4
_FAULTS = {
    "divergence": "a skipped barrier",
    "overrun": "an access outside an array",
    "race": "a race",
    "unset": "a value that is read before it is set",
    "unwritten": "cells that nobody writes",
    "repeated": "repeated work",
    "other": "a fault",
}
_NO_HINT = (
    "This is no mistake that gemmlab knows. Follow one item through your arithmetic, and mind each "
    "value's type and each operator's precedence."
)
_LISTING_STYLE = "font-family:monospace;white-space:pre-wrap;word-break:normal;margin:.5em 0"
_HINT_STYLE = "margin-top:.5em;white-space:pre-line"
_HEADINGS = {
    "passed": ("✓ Passed", LIGHT.passed),
    "failed": ("✗ Not yet", LIGHT.failed),
    "skipped": ("Skipped", LIGHT.muted),
}


class NotPassedError(GemmlabError, AssertionError):
    """From `Grade.require`. The message holds the reason and the hint."""


@dataclass(frozen=True, repr=False)
class Grade:
    """The verdict on an answer. In a notebook a partly right result shows its error map too."""

    #: "skipped" where the answer's language has no device here.
    status: Literal["passed", "failed", "skipped"]
    #: What was seen.
    reason: str
    #: What to try next.
    hint: str = ""
    #: The answer as a variant, unless its signature was refused.
    kernel: Variant | None = None
    #: The run that went wrong, if one did.
    run: Run | None = field(default=None, compare=False)

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def require(self) -> None:
        """Raise unless it passed, as a test cell must. An answer that was skipped raises too."""
        if not self.passed:
            raise NotPassedError(repr(self))

    def __repr__(self) -> str:
        return f"{self.status}: {self.reason}" + (f"\nHint: {self.hint}" if self.hint else "")

    def _repr_html_(self) -> str:
        heading, colour = _HEADINGS[self.status]
        first, _, listing = self.reason.partition("\n")
        parts = [f"<div><b>{heading}.</b> {escape(first)}</div>"]
        if listing:
            parts.append(f'<pre style="{_LISTING_STYLE}">{escape(listing)}</pre>')
        if self.hint:
            parts.append(f'<div style="{_HINT_STYLE}"><b>Hint.</b> {escape(self.hint)}</div>')
        style = f"border-left:4px solid {colour};padding:.4em .8em;max-width:52em"
        return f'<div style="{style}">{"".join(parts)}</div>'

    _error_map = Delegated[object]()

    def _ipython_display_(self) -> None:
        from IPython.display import display

        bundle = {"text/plain": repr(self), "text/html": self._repr_html_()}
        show: Any = display
        show(bundle, raw=True)
        if self.run and _has_a_pattern(self.run):
            show(self._error_map())


def grade(name: str | Exercise, source: Text, *, include: Sequence[Path] = ()) -> Grade:
    """Grade an answer in any language. No mistake in the kernel raises an error.

    `include` lists folders with its headers, beyond those in the exercise's options.
    """
    exercise, kernel, text = find_exercise(name), None, ""
    try:
        text = text_of(source)
        options: dict[str, Any] = {"kind": exercise.problems[0].kind} | exercise.options
        options["include"] = [*exercise.read_options.include, *include]
        make = partial(custom, text if "\n" in text else text + "\n", name=exercise.name)
        kernel = make(**options)
        # A host would size dynamic local memory to suit the kernel, and an answer has no host.
        if ample := ample_local_memory(kernel.program):
            options["arguments"] = {**(options.get("arguments") or {}), **ample}
            kernel = make(**options)
        if not any(map(kernel.supports, devices())):
            api = APIS[kernel.backends[0]].title
            reason = f"There is no {api} device here, so do the exercise in another language."
            return Grade("skipped", reason, kernel=kernel)
        return replace(_examine(exercise, kernel), kernel=kernel)
    except CompileError as error:
        log = re.sub(r"^\S+ does not compile:\n", "", str(error))
        hint = _worded(behind_compile_error(text, str(error)))
        if not hint and log.count("error:") > 1:
            hint = "Mend the first error first: the others often follow from it."
        elif "entry=" in log:  # which is not the student's to choose
            hint = "An answer is one kernel, so take the others out."
        return Grade("failed", f"It does not compile.\n{log}", hint, kernel)
    except GemmlabError as error:
        habit = behind_wrong_result("", text)  # a GPU may crash where a CPU gives wrong numbers
        hint = _worded([habit] if habit else [])
        return Grade("failed", f"It could not be run.\n{error}", hint, kernel)


def _examine(exercise: Exercise, kernel: Variant) -> Grade:
    """The limits come last, since they mean nothing for a wrong answer."""
    problems = *exercise.problems, *exercise.uncounted
    jobs = [
        prepare(
            problem, kernel, precision=exercise.precision, params=params, timeout=exercise.timeout
        )
        for params, problem in itertools.product(exercise.choices, problems)
    ]
    missed = None
    for job in jobs:
        if isinstance(found := _in_time(job), Grade):
            return found
        if job.problem not in exercise.uncounted:
            missed = missed or _beyond_limits(exercise, job, found)
    if missed:
        return missed
    runs = f"{len(jobs)} runs" if jobs[1:] else "its run"
    probes = ", and exact on the probes" if jobs[0].problem.has_probes else ""
    return Grade("passed", f"Right in {runs}{probes}. A trace finds no fault.{_printed(jobs[0])}")


def _beyond_limits(exercise: Exercise, job: Job, trace: Trace) -> Grade | None:
    names = names_for(job.problem, job.setting.params, job.setting.local_size)
    for limit in exercise.read_limits:
        if missed := miss(limit, trace, names):
            count, hints = missed
            is_ours = exercise in EXERCISES.values()  # a teacher's own words stay
            goal = job.worded(exercise.goal) if is_ours else exercise.goal
            reason = f"It is right, but misses the aim. {_on(job)}, {job.worded(count)}."
            return Grade("failed", reason, f"{_worded(hints)}\n{goal}".strip())
    return None


def _in_time(job: Job) -> Trace | Grade:
    """With no loop to blame for a timeout, the machine may just be busy, and gets more time."""
    patient = replace(job, timeout=_PATIENCE * job.timeout)
    if job.setting.device.kind == "cpu":  # a GPU is not even tried: an endless loop can freeze it
        with contextlib.suppress(TimedOutError):
            return _sound_trace(job)
    with contextlib.suppress(GemmlabError):
        if loop := endless_loop(patient):
            seen = "never leaves" if loop.cause == "endless" else "stays too long in"
            reason = f"{_on(job)}, it {seen} a loop."
            return Grade("failed", reason, _worded([hint_of(loop)]))
    try:
        return _sound_trace(patient)
    except TimedOutError:
        return Grade("failed", f"{_on(job)}, it timed out, and was stopped.")


def _sound_trace(job: Job) -> Trace | Grade:
    """The whole trace of a right run with no fault in it, or else why the answer fails."""
    try:
        trace = trace_once(job)
    except ConfigError as error:
        return _untraced(job, str(error))
    faults = of_faults(trace) or from_findings(trace)
    if any(each.kind == "divergence" for each in trace.faults):
        return _faulty(job, trace, faults)  # a driver may crash or hang there
    try:
        run = run_job(job, ONE_PASS, traces=False)
    except DeviceError:  # a trace survives what crashes or hangs the plain kernel
        if not faults:
            raise
        return _faulty(job, trace, faults)
    wrong = None if run.check.ok else run
    # What a faulty kernel computes may change from run to run, and what it is told must not.
    if any(hint_of(each).cause in NONDETERMINISTIC for each in trace.faults) or (
        faults and not wrong
    ):
        return _faulty(job, trace, faults, wrong)
    if any(each.kind == "overrun" for each in trace.faults):
        return _faulty(job, trace, _hints(run) or faults, run)
    if wrong:
        return _wrong(job, run)
    return trace if trace.is_whole else _untraced(job, trace.coverage)


def _faulty(job: Job, trace: Trace, hints: Sequence[Hint], run: Run | None = None) -> Grade:
    causes = (hint_of(each).cause.partition(" ")[0] for each in trace.faults)
    found = joined([*dict.fromkeys(_FAULTS[each] for each in causes)])
    reason = f"{_on(job)}, a trace finds {found}.{_printed(job) if run else ''}"
    told = [replace(hint, text=job.worded(hint.text)) for hint in hints[:_MOST_HINTS]]
    return Grade("failed", reason, _worded(told), run=run)


def _wrong(job: Job, run: Run) -> Grade:
    reason = f"{_on(job)}: {run.check.reason}.{_printed(job)}"
    return Grade("failed", reason, _worded(_hints(run)) or job.worded(_NO_HINT), run=run)


def _hints(run: Run) -> Sequence[Hint]:
    return [each for each in diagnosis_of(run, seconds=_DIAGNOSIS_SECONDS).hints if each.text]


def _untraced(job: Job, why: str) -> Grade:
    if not (run := run_job(job, ONE_PASS, traces=False)).check.ok:
        return _wrong(job, run)
    reason = f"{_on(job)}, it is right, but it passes only if all of it can be traced.\n{why}"
    return Grade("failed", reason)


def _on(job: Job) -> str:
    params = "".join(f" with {name} = {value}" for name, value in job.setting.params.items())
    return f"On {job.problem}{params}"


def _worded(hints: Sequence[Hint]) -> str:
    """Without their options: an exercise fixes how its kernel is launched."""
    told = [hint for hint in hints if hint.text]
    return "\n".join(f"Line {h.line}: {h.text}" if h.line else h.text for h in told)


def _printed(job: Job) -> str:
    text = printout(job)
    return text and f"\nOn {job.setting.problem} it printed:\n{text}"


def _has_a_pattern(run: Run) -> bool:
    if run.problem.why_undrawn:
        return False
    wrong = error_ratios(run.output, job_of(run).tolerance) > 1
    return bool(wrong.any() and not wrong.all())
