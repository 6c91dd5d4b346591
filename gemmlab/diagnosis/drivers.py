"""Is it the code or the driver? The same kernel unoptimised, elsewhere, and in other subgroups."""

import contextlib
import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gemmlab.diagnosis.hint import Hint
from gemmlab.diagnosis.inquiry import Attempt, Inquiry
from gemmlab.errors import CancelledError, DeviceError, GemmlabError, TimedOutError
from gemmlab.jobs.job import Job
from gemmlab.runtime.device import Device
from gemmlab.runtime.discovery import matching_devices, trouble_with
from gemmlab.runtime.subgroup_sizes import at_subgroup_sizes
from gemmlab.runtime.worker import Worker
from gemmlab.support.wording import joined
from gemmlab.tracing import endless_loop, trace_once

_SUBGROUPS = re.compile(r"\w*sub_group\w*|gl_(?:Num)?Subgroup\w+|\bsubgroup[A-Z]\w*")
_COLLECTIVE = re.compile(r"\b(?:sub_group_(?!barrier)\w+|subgroup(?!Elect|\w*Barrier)\w+)(?=\s*\()")
_SHUFFLE = re.compile(r"\b__(?:shfl|reduce)\w*")
#: Results that are closer than this may differ only in how their drivers round.
_ROUNDING = 1e-3


def other_compilers(inquiry: Inquiry) -> Hint | None:
    """For a wrong result with a clean trace. If no compiler does better, a note says so."""
    outcomes = {place: attempt for place, attempt in _recompiled(inquiry) if attempt}
    right = [place for place, attempt in outcomes.items() if inquiry.confirms(attempt)]
    wrong = joined([place for place in outcomes if place not in right])
    if not right:
        if wrong:
            inquiry.notes.append(f"It is also wrong {wrong}.")
        return None
    text = f"It is right {joined(right)}"
    text += f", but also wrong {wrong}. " if wrong else ". "
    if _distance(inquiry.own, outcomes[right[0]]) < _ROUNDING and not inquiry.own.check.ok:
        text += (
            "The results differ only in their last digits, as when compilers round differently or "
            "approximate a built-in function."
        )
        return Hint("rounding", text, "tried")
    trace, driver = inquiry.trace, inquiry.job.setting.device.driver
    if trace and trace.is_whole:
        text += (
            f"As a trace shows no fault, suspect the compiler of {driver}, unless the kernel "
            "relies on something that its language leaves undefined."
        )
    else:
        text += (
            "No trace covers all of this run, so it may be a race or an unset read as well as the "
            f"compiler of {driver}."
        )
    return Hint("driver", text, "tried")


def subgroup_sizes(inquiry: Inquiry) -> tuple[Hint, bool] | None:
    """Where the subgroup size matters: a hint, and whether the kernel is right at some size."""
    job, code = inquiry.job, inquiry.code
    if not (first := _COLLECTIVE.search(code) or _SUBGROUPS.search(code)) or not inquiry.has_device:
        return None
    outcomes: dict[int, Attempt] = {}
    right: list[int] = []
    for backend in job.setting.variant.backends:
        for device, worker in at_subgroup_sizes(backend):
            if attempt := _on(inquiry, device, worker):
                outcomes[size := device.limits.subgroup_size] = attempt
                if inquiry.confirms(attempt):
                    right.append(size)
    wrong = [size for size in outcomes if size not in right]
    is_same = all(_distance(inquiry.own, each) < _ROUNDING for each in outcomes.values())
    device = job.setting.device
    own = f"; this device has {size}" if (size := device.limits.subgroup_size) else ""
    if inquiry.check.ok and wrong:
        text = f"It is right here, but wrong with subgroups of {_sizes(wrong)}{own}."
    elif right and not inquiry.check.ok:
        others = f", and wrong with {_sizes(wrong)}" if wrong else ""
        text = f"It is right with subgroups of {_sizes(right)}{others}{own}."
    elif wrong and not is_same and device.kind == "cpu":
        text = f"Its result depends on the subgroup size, and is wrong with {_sizes(wrong)}{own}."
        untried = "AMD's 64" if max(wrong) == 32 else "NVIDIA's 32 and AMD's 64"
        text += f" {untried} cannot be tried here."
    else:
        return None
    items = math.prod(job.setting.local_size)
    if first.re is _COLLECTIVE and items > min(outcomes):
        text += f" `{first[0]}` spans one subgroup, which need not be all {items} work-items."
    return inquiry.hint_at("subgroup size", text, first.start()), bool(right)


def one_warp(inquiry: Inquiry) -> Hint | None:
    """CUDA's warps have one size, so it is the block that is made to fit them."""
    setting, shuffle = inquiry.job.setting, _SHUFFLE.search(inquiry.code)
    warp, threads = setting.device.limits.subgroup_size, setting.local_size[0]
    if not shuffle or threads <= warp or not inquiry.confirms(inquiry.attempt_in_groups(warp, 0)):
        return None
    if threads != 2 * warp and inquiry.confirms(inquiry.attempt_in_groups(2 * warp, 0)):
        # It does combine its warps.
        text = f"It is right with {warp} or {2 * warp} threads along x, and wrong with {threads}"
        text += ", whose last warp is only part full." if threads % warp else "."
        return inquiry.hint_at("local size", text, shuffle.start())
    text = (
        f"It is right with {warp} threads along x, and wrong with {threads}. `{shuffle[0]}` spans "
        "one warp: to combine several, pass their results through shared memory or an atomic."
    )
    return inquiry.hint_at("one warp", text, shuffle.start())


def with_cause(error: DeviceError, job: Job) -> DeviceError:
    """A user's kernel has hung or crashed its driver, and a trace may survive to tell why."""
    if job.blueprint.trusted or isinstance(error, CancelledError):
        return error
    with contextlib.suppress(GemmlabError):
        if isinstance(error, TimedOutError):
            found = endless_loop(job)
        else:
            faults = trace_once(job, excerpts=True).faults
            found = next((each for each in faults if each.kind != "repeated"), None)
        if found:
            return type(error)(f"{error}\nA trace finds:\n{found}")
    return error


def _recompiled(inquiry: Inquiry) -> Iterator[tuple[str, Attempt | None]]:
    job, here = inquiry.job, inquiry.job.setting.device
    if here.backend == "opencl" or here.is_emulation:  # the others ignore the request
        plain = replace(job, edit=lambda source: replace(source, is_optimized=False))
        yield "without the compiler's optimisations", inquiry.attempt(plain)
    for backend in job.setting.variant.backends:
        for device in () if trouble_with(backend) else matching_devices(backend):
            if device.id != here.id and job.setting.variant.supports(device):
                yield f"on {device}", _on(inquiry, device)


def _on(inquiry: Inquiry, device: Device, worker: Worker | None = None) -> Attempt | None:
    config = replace(inquiry.job.setting.config, backend=device.backend)
    return inquiry.attempt(replace(inquiry.job, worker=worker), config=config, device=device)


def _distance(one: Attempt, other: Attempt) -> float:
    """Relative to the larger values. Cells that are NaN in both count as equal."""
    first, second = (
        np.nan_to_num(np.concatenate([*map(np.ravel, each.outputs.values())]).astype(np.float32))
        for each in (one, other)
    )
    return float(np.abs(first - second).max(initial=0) / (np.abs(second).max(initial=0) or 1))


def _sizes(sizes: list[int]) -> str:
    return joined([str(size) for size in sorted(set(sizes))])
