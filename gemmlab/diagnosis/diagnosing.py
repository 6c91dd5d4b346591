"""From a run to its hints: the strongest evidence first, and nothing without any."""

import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gemmlab.diagnosis import drivers, experiments, limitations, other_launches, traced
from gemmlab.diagnosis.audit import audit
from gemmlab.diagnosis.dataflow import misread
from gemmlab.diagnosis.habits import behind_wrong_result
from gemmlab.diagnosis.hint import Hint
from gemmlab.diagnosis.inquiry import Deadline, Inquiry
from gemmlab.diagnosis.mistakes import reproduced_mistakes
from gemmlab.errors import CancelledError
from gemmlab.jobs.job import Job
from gemmlab.own.kernel import OwnKernel
from gemmlab.problems import Check
from gemmlab.problems.problem import Outputs
from gemmlab.problems.summation import Summation

SECONDS = 20.0
_MOST_HINTS = 3
#: With one of these the output is a matter of chance, and not worth reproducing.
NONDETERMINISTIC = ("divergence", "race", "unset local", "unset output", "unset private")
#: The check has said that the number format cannot hold the data, which no kernel could mend.
_BEYOND_THE_FORMAT = re.compile(r"(?:^|: )overflow of|too wide for|cannot (?:store|be split)")
_UNFAITHFUL = (
    "With its accesses recorded it gives another result, as a kernel may that reads a variable "
    "before it is set, or relies on something else that its language leaves undefined."
)


@dataclass(frozen=True)
class Diagnosis:
    hints: tuple[Hint, ...] = ()
    #: What else was tried, and what could not be, in sentences.
    notes: tuple[str, ...] = ()
    #: The check's reason, which is shown above the hints.
    reason: str = ""

    def __bool__(self) -> bool:
        return bool(self.hints or self.notes)

    def __str__(self) -> str:
        told = [hint.quote if self.repeats(hint) else f"Hint: {hint}" for hint in self.hints]
        return "\n".join(filter(None, [*told, *self.notes]))

    def repeats(self, hint: Hint) -> bool:
        """Whether the reason has this hint's words, so that only its line is left to show."""
        return bool(hint.text) and hint.words[1:-1] in self.reason


def find_causes(
    job: Job, outputs: Outputs, check: Check, seconds: float | None, cancel: threading.Event | None
) -> Diagnosis:
    """It never raises. A built-in kernel's right run costs nothing."""
    if check.ok and job.blueprint.trusted:
        return Diagnosis()
    seconds = SECONDS if seconds is None else seconds
    inquiry, hints = Inquiry(job, outputs, check, Deadline(seconds, cancel)), list[Hint]()
    try:
        with np.errstate(all="ignore"):
            (_of_right if check.ok else _of_wrong)(inquiry, hints)
    except CancelledError:
        inquiry.notes.append(
            f"The search for the cause stopped after {seconds:g} s; try a smaller problem, or "
            "`gemmlab.sanitize`."
        )
    except Exception as error:  # a run must still display
        inquiry.notes.append(f"The search for the cause failed: {error!r:.200}.")
    notes = () if check.ok else tuple(inquiry.notes)
    worded = (
        replace(hint, text=job.worded(hint.text), option=job.worded(hint.option))
        for hint in hints[:_MOST_HINTS]
    )
    return Diagnosis(tuple(worded), notes, check.reason)


def _of_wrong(inquiry: Inquiry, hints: list[Hint]) -> None:
    """`hints` holds the best so far at every step, in case the time runs out."""
    source, reason = inquiry.source, inquiry.check.reason
    if _BEYOND_THE_FORMAT.search(reason):
        return
    habit = behind_wrong_result(source.filename, source.body)
    if habit and not inquiry.job.blueprint.trusted:
        hints.append(habit)
        return
    trace = inquiry.trace
    if inquiry.cut_loop:
        hints.append(traced.hint_of(inquiry.cut_loop))
    if "loop cap" in reason:
        return
    hints += traced.of_faults(trace, inquiry.own.output) if trace else []
    causes = {traced.hint_of(each).cause for each in (trace.faults if trace else ())} - {"repeated"}
    if not _of_circumstances(inquiry, hints, causes):
        _of_code(inquiry, hints, causes)


def _of_circumstances(inquiry: Inquiry, hints: list[Hint], causes: set[str]) -> bool:
    """Whether the driver, the subgroup size, a tree's size or a narrow type is the whole cause."""
    subgroups, is_right_at_a_size = drivers.subgroup_sizes(inquiry) or (None, False)
    if subgroups:
        hints.insert(0, subgroups)
        if is_right_at_a_size or not causes:
            return True
    found = None
    if not causes and (inquiry.trace or inquiry.is_unfaithful):
        found = drivers.other_compilers(inquiry)
    if not found and inquiry.is_unfaithful:
        inquiry.notes.append(_UNFAITHFUL)
    if not found and not causes & {"race", "divergence"}:
        found = limitations.power_of_two(inquiry)
    if not found and not causes:
        reruns = drivers.one_warp, limitations.half_sums, limitations.integer_variables
        found = next(filter(None, (each(inquiry) for each in reruns)), None)
    if found:
        hints.insert(0, found)
    return bool(found)


def _of_code(inquiry: Inquiry, hints: list[Hint], causes: set[str]) -> None:
    trace, is_repeatable = inquiry.trace, causes.isdisjoint(NONDETERMINISTIC)
    told = reproduced_mistakes(inquiry) if is_repeatable else []
    hints[:0] = told
    mended = other_launches.other_launch(inquiry)
    mended = mended or (None if hints else other_launches.transposed_arrays(inquiry))
    if mended:
        # The mistakes say the same of the source, and on which lines.
        hints[:] = [replace(mended, text="", option=mended.words), *told] if told else [mended]
    elif causes == {"unset output"} and (cleared := experiments.from_zeros(inquiry)):
        hints[0] = replace(hints[0], option=cleared.option)
    if mended or told or not is_repeatable:
        return
    if padded := limitations.whole_blocks(inquiry):
        hints.insert(0, padded)
        return
    lacks_a_guard = any(hint.cause == "surplus items" for hint in hints)
    wrong_cell = misread(trace, inquiry.own.output) if trace and causes <= {"overrun"} else None
    if not hints:
        hints += _of_values(inquiry, wrong_cell)
    elif wrong_cell and wrong_cell.cause == "wrong cell" and not lacks_a_guard:
        hints.append(wrong_cell)
    misses_cells = "unwritten" in causes or inquiry.check.reason.startswith("overrun")
    if call := _of_call(inquiry, misses_cells and not lacks_a_guard):
        hints[_MOST_HINTS - 1 :] = [call]


def _of_values(inquiry: Inquiry, wrong_cell: Hint | None) -> Iterator[Hint]:
    """For a kernel that keeps to its arrays and its barriers, and makes no known mistake."""
    trace, is_sum = inquiry.trace, isinstance(inquiry.job.problem, Summation)
    if not trace and (unset := experiments.from_zeros(inquiry)):
        yield unset
        return
    if trace and (odd := traced.made_by_arithmetic(trace, inquiry.own.outputs)):
        yield odd
        return
    related = list(experiments.related_values(inquiry))
    unread = list(traced.unread_inputs(trace, is_sum)) if trace else []
    simple = experiments.on_simple_values(inquiry)
    if simple and simple.cause in ("zero start", "other op"):
        yield simple
    elif related or unread:
        # Work-items that repeat the work of others may be the ones that should have read the rest.
        repeated = traced.from_findings(trace) if trace and unread else []
        yield from (*repeated[:1], *related, *unread)
        if wrong_cell and wrong_cell.cause == "wrong cell":
            yield wrong_cell
    elif found := wrong_cell or simple:
        yield found


def _of_call(inquiry: Inquiry, misses_cells: bool) -> Hint | None:
    """How a user's kernel was called, where that is open to doubt and nothing else is settled."""
    kernel = inquiry.job.setting.variant
    if not isinstance(kernel, OwnKernel):
        return None
    remarks = kernel.remarks(inquiry.job.setting, True)
    options = kernel.options
    is_told = options.launch or options.block or options.layouts or options.arguments
    if misses_cells and not is_told and isinstance(inquiry.job.problem, Summation):
        remarks.append(
            "If it was written for another launch or layout than the default one, "
            "`gemmlab.adopt(source, problem)` looks for that."
        )
    return Hint("call", "", "read", option=" ".join(remarks)) if remarks else None


def _of_right(inquiry: Inquiry, hints: list[Hint]) -> None:
    job, kernel = inquiry.job, inquiry.job.setting.variant
    found = [traced.hint_of(each) for each in audit(job).findings]
    if isinstance(kernel, OwnKernel) and (remarks := kernel.remarks(job.setting, False)):
        # These say how to mend the repeated work that the trace shows too.
        found = [hint for hint in found if hint.cause != "repeated"]
        found += (Hint("repeated", "", "read", option=each) for each in remarks)
    hints += found
    if subgroups := drivers.subgroup_sizes(inquiry):
        hints.append(subgroups[0])
    if not hints and (swapped := other_launches.swapped_by_luck(inquiry)):
        hints.append(swapped)
