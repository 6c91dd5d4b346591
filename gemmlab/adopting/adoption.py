"""`adopt`: from a kernel and a problem to the call of `custom` that is right for them."""

import contextlib
import inspect
import re
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from gemmlab.adopting.failures import nothing_ran, wrong_result
from gemmlab.diagnosis.audit import audit
from gemmlab.errors import ConfigError, DeviceError, GemmlabError
from gemmlab.jobs.job import prepare
from gemmlab.jobs.resolving import require_problem
from gemmlab.languages.interface import Entry
from gemmlab.languages.text import mentions
from gemmlab.launches.clues import Clues
from gemmlab.launches.entries import starting_points
from gemmlab.launches.harness import Candidate, Harness, Keywords, OutOfTimeError, shrunk
from gemmlab.launches.hosts import differences_from_host
from gemmlab.launches.layouts import shortest_layouts
from gemmlab.launches.refining import ONLY_SQUARE
from gemmlab.launches.search import best_call
from gemmlab.own.factory import SourceLike, build, custom, text_and_options
from gemmlab.own.kernel import OwnKernel
from gemmlab.own.user_source import UserSource
from gemmlab.problems import Gemm, Problem, Reduce
from gemmlab.runs.run import Run, job_of, run_job
from gemmlab.runtime.device import Device
from gemmlab.runtime.discovery import devices, matching_devices
from gemmlab.runtime.worker import Worker
from gemmlab.support.sizes import positive_seconds
from gemmlab.tracing.counting import WARP

_OPTIONS = list(inspect.signature(custom).parameters)[1:]
#: Of the time, the share for guessing; the rest is for the checked run.
_SEARCHING = 0.75
_MOST_TERMS = 1 << 28


def adopt(
    source: SourceLike,
    problem: Problem,
    *,
    device: Device | str | None = None,
    seconds: float = 30.0,
    quiet: bool = False,
    **known: Any,
) -> OwnKernel:
    """Work out how to call a kernel, print that call of `custom`, and return its variant.

    It finds the entry, which argument is which, the layouts, the launch and the local size, by
    exact runs on a CPU driver, or on `device`. `known` are options of `custom`, which it keeps to.
    If no call is right within `seconds`, the error's `.closest` is the nearest one's run.
    """
    require_problem(problem)
    if not isinstance(problem, Gemm | Reduce):
        raise ConfigError("adopt takes a Gemm or a Reduce; a Call names its arguments itself")
    for name in known.keys() - set(_OPTIONS):
        raise ConfigError(f"there is no option {name}; there are {', '.join(_OPTIONS)}")
    seconds = positive_seconds("seconds", seconds)
    deadline = time.monotonic() + seconds
    text, options = text_and_options(source, {"kind": problem.kind} | known)
    programs, starts = starting_points(text, options, problem)
    chosen = _device(programs[0], device)
    worker = Worker(chosen.backend)
    harness = Harness(text, options.file, chosen, _SEARCHING * seconds, worker)
    try:
        found = best_call(harness, starts, problem)
        if found and found.is_exact and not options.local_size:
            _widen_to_a_warp(harness, found)
    finally:
        worker.stop()
    if not found:
        raise nothing_ran(harness, programs, options, problem)
    entry = harness.program(found.keywords).reading.entry
    variant = custom(source, **_shortened(source, found.keywords, entry))
    trial = _affordable(problem, found)
    if trial is not problem:
        found.notes.append(f"It was checked on {trial}, which is quicker.")
    left = max(deadline - time.monotonic(), (1 - _SEARCHING) * seconds)
    try:
        run = run_job(prepare(trial, variant, device=chosen, timeout=round(left, 1) or left))
    except (ConfigError, DeviceError) as refusal:
        raise wrong_result(variant, found, trial, str(refusal), None) from None
    if not run.check.ok:
        raise wrong_result(variant, found, trial, run.check.reason, run)
    if not quiet:
        print("\n".join([variant.recipe, *(f"# {note}" for note in _notes(variant, found, run))]))
    return variant


def _device(program: UserSource, wanted: Device | str | None) -> Device:
    """Wrong guesses run out of bounds, which costs a CPU's worker and can cost a GPU's desktop."""
    able = [each for each in devices() if each.backend in program.backends]
    offered = able if able and not wanted else matching_devices(wanted or program.backend)
    suitable = [d for d in offered if d.backend in program.backends and (wanted or d.kind == "cpu")]
    if suitable:
        return suitable[0]
    if wanted:
        raise ConfigError(f"{program.filename} is for {program.backend}, and {offered[0]} is not")
    raise DeviceError(
        f"adopt tries wrong guesses on a CPU driver, and there is none for {program.backend}; "
        f"`gemmlab doctor` says what to install, or name the device to risk, as in "
        f"device={offered[0].id!r}, adopt={offered[0].id!r} or --adopt-on {offered[0].id}"
    )


def _widen_to_a_warp(harness: Harness, found: Candidate) -> None:
    """Lanes that a guessed block lacks shuffle 0 here, which makes a sum exact by luck."""
    first, *rest = found.keywords.get("local_size") or ("",)
    clues = Clues(harness.program(found.keywords))
    is_narrow = str(first).isdecimal() and int(first) < WARP and not clues.host_size()
    if is_narrow and mentions(clues.entry.code, r"__shfl\w+"):
        wider = found.keywords | {"local_size": (str(WARP), *rest)}
        with contextlib.suppress(OutOfTimeError):
            if harness.worst_score(wider, found.problems, 0) == 1:
                found.keywords = wider


def _shortened(source: SourceLike, keywords: Keywords, entry: Entry) -> Keywords:
    """Without what `custom` would do anyway."""
    arguments = keywords.get("arguments", {})
    told = {key: given for key, given in arguments.items() if key.lower() != str(given).lower()}
    keywords = keywords | {"arguments": told}
    if keywords.get("launch", ())[2:] == ("1",) and not keywords.get("local_size"):
        keywords["launch"] = keywords["launch"][:2]
    if keywords.get("launch") in (("N", "M"), ("rows",)):
        del keywords["launch"]
    launch = [re.sub(r"^1$", "1 * LOCAL_Z", str(each)) for each in keywords.get("launch", ())]
    grid = tuple(re.sub(r" \* LOCAL_[XYZ]$", "", each) for each in launch)
    if keywords.get("local_size") and launch and not any(map(str.__eq__, launch, grid)):
        keywords |= {"launch": None, "grid": grid}
    if keywords.get("layouts"):
        keywords["layouts"] = shortest_layouts(keywords["layouts"], entry)
    plain = keywords | {"kind": None}
    with contextlib.suppress(GemmlabError):
        if build(*text_and_options(source, plain)).kind == keywords["kind"]:
            return plain
    return keywords


def _affordable(problem: Gemm | Reduce, found: Candidate) -> Gemm | Reduce:
    """The problem, or a smaller one that is as ragged, if a CPU would take too long over it."""

    def smaller(name: str, unit: int) -> int:
        size: int = problem.numbers[name]
        return size if name in found.limited else shrunk(size, unit)

    if isinstance(problem, Reduce):
        if problem.rows * problem.length <= _MOST_TERMS >> 4:
            return problem
        shape = smaller("rows", 128), smaller("row_length", 1 << 15)
        return Reduce.random(shape, op=problem.op, axis=1)
    if problem.batch * problem.m * problem.n * problem.k <= _MOST_TERMS:
        return problem
    m, n, k = (smaller(name, 256) for name in "MNK")
    if ONLY_SQUARE not in found.notes:  # arrays and loops that are made for a short K are common
        k = max(k, shrunk(problem.k, max(_MOST_TERMS // (m * n) // 256, 1) * 256))
    small = Gemm.random(m, n, k, batch=2 if problem.batch > 1 else None)
    rng = np.random.default_rng(0)
    c = rng.standard_normal(small.shape) if problem.beta else None
    bias = None if problem.bias is None else rng.standard_normal(n)
    return Gemm(small.a, small.b, alpha=problem.alpha, beta=problem.beta, c=c, bias=bias)


def _notes(variant: OwnKernel, found: Candidate, run: Run) -> Iterator[str]:
    """What the search saw, and what a trace shows under the right result."""
    problem, traced = run.problem, audit(job_of(run))
    is_oblong = isinstance(problem, Gemm) and not problem.m == problem.n == problem.k
    yield from (note for note in found.notes if not (is_oblong and note == ONLY_SQUARE))
    if not found.is_exact:
        yield f"It is right on {problem}, but was not on all the other sizes that were tried."
    yield from differences_from_host(job_of(run), variant.program)
    for each in traced.findings:
        yield f"With this call, sanitize finds: {str(each).splitlines()[0]}."
    if not traced.findings and "no fault" not in traced.coverage:
        yield f"The result is right, but {traced.coverage}."
