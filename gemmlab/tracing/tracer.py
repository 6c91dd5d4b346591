"""From a job to a `Trace`."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from gemmlab.errors import ConfigError, DeviceError
from gemmlab.jobs.job import Job
from gemmlab.languages.rewriting.instrumented import Switches
from gemmlab.support.arrays import Array
from gemmlab.support.sizes import whole_number
from gemmlab.tracing.counting import BANKS, WARP
from gemmlab.tracing.faults import find_faults
from gemmlab.tracing.faults.barriers import absent_lanes
from gemmlab.tracing.recording import Recorder, Recording
from gemmlab.tracing.result import Trace, subject_of
from gemmlab.tracing.stage import Finding

# Zero, a huge number of each sign, and NaN, in every type of float. A maximum would drop a NaN.
_REPLACEMENTS = (0, 0x7B7B7B7B, 0xFBFBFBFB - 2**32, -1)


class UnfaithfulError(ConfigError):
    """The traced run left another result than the plain one, so its record is not shown."""

    def __init__(self, job: Job, array: str) -> None:
        filename = job.blueprint.main.launch.source.filename
        message = (
            f"with its accesses recorded, the kernel leaves other values in {array}; the usual "
            "causes are a private variable that is read before it is set, and other behaviour "
            "that the language leaves undefined"
        )
        super().__init__(f"{filename} cannot be traced: {message}")
        self.finding = Finding("other", None, message, filename, cause="differs", array=array)
        self.subject = subject_of(job)


def trace_job(
    job: Job,
    groups: Iterable[int | Sequence[int] | str] | None = None,
    *,
    warp: int = WARP,
    banks: int = BANKS,
    excerpts: bool = False,
) -> Trace:
    for name, count in (("warp", warp), ("banks", banks)):
        if whole_number(name, count, 1) > 1024:
            raise ConfigError(f"{name} can be at most 1024, not {count}")
    recorder = Recorder(job, excerpts=excerpts)
    recording = recorder.record(groups)
    faults = tuple(find_faults(recording, job.blueprint))
    # With a fault in it, the plain kernel may crash, or give something else each time.
    grave = {each.cause for each in faults if each.kind != "repeated"} - {"never"}
    is_suspect = grave == {"read"} or (not grave and _nans(job, recording.written))
    unset = _unset_variable(recorder, recording, job) if is_suspect else ()
    plain = None if grave or unset else recorder.plain()
    differing = _differing(job, recording.written, plain.arrays) if plain else []
    if differing and _is_repeatable(recording):
        unset = _unset_variable(recorder, recording, job)
        if not unset:
            raise UnfaithfulError(job, differing[0])
    matches = True if plain and not differing else None
    if not (grave or unset):
        unset = _absent_lane(recorder, recording, job)
    kept = replace(job, cancel=None)
    return Trace(kept, recording.stages, (*unset, *faults), matches, int(warp), int(banks))


def endless_loop(job: Job) -> Finding | None:
    """Why a job has timed out, if a loop can be blamed.

    The cause is "endless" where an item was seen to repeat itself, and otherwise "long".
    """
    return Recorder(job).long_loop()


def outside_reads_reach_result(trace: Trace) -> bool | None:
    """Whether the outputs of the groups that ran change with what lies outside the arrays.

    None if the trace has other faults too, or if some of those reads cannot be given a value.
    """
    if any((each.kind, each.cause) != ("overrun", "read") for each in trace.faults):
        return None
    for stage in trace.stages:
        outside = np.append(stage.events.site[stage.events.outside], stage.violations.site)
        if not stage.of_sites(lambda site: site.is_replaceable, bool)[outside].all():
            return None
    recorder = Recorder(trace.job)
    recorder.follow(trace.stages)
    runs = (recorder.written_with(Switches(replaces_outside=True), each) for each in _REPLACEMENTS)
    return _outputs_vary(trace.job, next(runs), runs)


def _unset_variable(recorder: Recorder, recording: Recording, job: Job) -> tuple[Finding, ...]:
    """The first private variable with no first value whose start changes the results, if any."""
    stage = recording.stages[job.blueprint.stages.index(job.blueprint.main)]
    if not stage.poisoned:
        return ()
    zeros = recorder.written_with(Switches(poisons=0))

    def matters(count: int | None) -> bool:
        written = recorder.written_with(Switches(poisons=count))
        if _is_repeatable(recording):
            return bool(_differing(job, written, zeros))
        return _nans(job, written) > _nans(job, zeros)

    if not matters(None):
        return ()
    name, line = stage.poisoned[bisect_left(range(1, len(stage.poisoned)), True, key=matters)]
    message = (
        f"the variable {name}, or a part of it, is read before it is set, and that reaches the "
        "result; a private variable starts with anything in it"
    )
    return (stage.finding("unset", "private", message, name, line),)


def _absent_lane(recorder: Recorder, recording: Recording, job: Job) -> tuple[Finding, ...]:
    """The first shuffle from a lane that takes no part whose value changes an output, if any."""
    found: dict[int, Finding] = {}
    for stage in recording.stages:
        found = absent_lanes(stage) | found
    lines = sorted(found)

    def matters(line: int) -> bool:
        run = partial(recorder.written_with, Switches(replaces_lanes=line))
        zeros = run(0)
        # A kernel that keeps something from one launch to the next varies by itself.
        varies = _outputs_vary(job, zeros, map(run, _REPLACEMENTS[1:3]))
        return varies and not _outputs_vary(job, zeros, [run(0)])

    with suppress(DeviceError):  # such a value may make a loop endless
        if lines and matters(lines[-1]):
            return (found[lines[bisect_left(lines[:-1], True, key=matters)]],)
    return ()


def _outputs_vary(
    job: Job, first: Mapping[str, Array], runs: Iterable[Mapping[str, Array]]
) -> bool:
    outputs = [each.name for each in job.blueprint.with_role("output")]
    return not all(_agree(job, n, run[n], first[n]) for run in runs for n in outputs)


def _nans(job: Job, written: Mapping[str, Array]) -> int:
    """Those that a kernel has stored: cells that nobody wrote hold a NaN of all ones."""
    return sum(
        int((np.isnan(held.decode(each)) & (each.view(f"i{each.itemsize}") != -1)).sum())
        for name, each in written.items()
        if (held := job.blueprint.tensor(name).format).is_float
    )


def _is_repeatable(recording: Recording) -> bool:
    """Not with atomics, whose order may vary, or where a race may lie in what ran untraced."""
    return not any(
        (any(site.kind == "atomic" for site in stage.sites) and not stage.rules.has_one_order)
        or stage.gaps
        or stage.excerpt
        or stage.groups.size < stage.checked_groups == stage.group_count
        for stage in recording.stages
    )


def _differing(job: Job, one: Mapping[str, Array], other: Mapping[str, Array]) -> list[str]:
    return [name for name in one if not _agree(job, name, one[name], other[name])]


def _agree(job: Job, name: str, one: Array, other: Array) -> bool:
    """Up to rounding: a compiler may fuse a product and a sum in one of two builds alone."""
    held, sums = job.blueprint.tensor(name).format, job.setting.precision.sums
    if not held.is_float:
        return bool(np.array_equal(one, other))
    one, other = held.decode(one), held.decode(other)
    digits = min(held.digits, sums.digits) if sums.is_float else held.digits
    with np.errstate(invalid="ignore"):  # NaNs of any kind may lie there
        differs = (one != other) & ~(np.isnan(one) & np.isnan(other))
        if not differs.any():
            return True
        largest = float(np.abs(other[np.isfinite(other)]).max(initial=0))
        apart = np.abs(one[differs].astype(np.float64) - other[differs].astype(np.float64))
        return bool((apart <= largest * 2.0 ** -(2 * digits // 3)).all())
