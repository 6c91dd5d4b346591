"""The sentences round the reasons: what was measured, what is modelled, and how it was counted."""

import math
from collections.abc import Iterator, Sequence

from gemmlab.explaining.occupancy import is_same_device
from gemmlab.explaining.subjects import FLOORS, MODEL_ERROR, SAME, Subject, number, share
from gemmlab.explaining.tallies import total
from gemmlab.runs.run import Run, job_of
from gemmlab.runtime.device import imaginary_gpu
from gemmlab.studies.noise import difference
from gemmlab.support.sizes import format_seconds

#: Modelled ratios that lie further apart are given as a range.
_WIDE_RANGE = 1.15


def _times(ratio: float) -> str:
    return "about as long" if 1 / SAME < ratio < SAME else f"{number(ratio)}× as long"


def compared(slow: Subject, fast: Subject, by_rate: bool) -> str:
    measured = slow.seconds / fast.seconds if fast.seconds else math.inf
    ratio = slow.total_cycles / (fast.total_cycles or 1)
    low, high = sorted((ratio, slow.widened.total_cycles / (fast.widened.total_cycles or 1)))
    modelled = _times(ratio)
    if high > _WIDE_RANGE * low:
        modelled = f"{number(low)}× to {number(high)}× as long, as the compiler joins loads or not"
    each = f" for each {slow.unit}" if by_rate else ""
    times = " against ".join(format_seconds(s.run.timing.median) for s in (slow, fast))
    said = f"{slow.name} takes {_times(measured)} as {fast.name}{each} ({times}, measured)"
    noise = difference(slow.run, fast.run, scale=fast.work / slow.work)
    if noise == "unsteady":
        said = f"{slow.name} and {fast.name} have times too unsteady to compare ({times})"
    said += ", which is within the noise." if noise == "within noise" else "."
    if slow.has_queue or fast.has_queue:
        return f"{said} The model has no cost for atomics that queue, so it gives no ratio."
    # Of a small difference, the model must account for most; of a large one, for its size.
    nearest = min(max(measured, low), high)
    apart = abs(math.log(nearest / measured)) if 0 < measured < math.inf and low else math.inf
    follows = apart < 0.1 or apart < min(0.6 * abs(math.log(measured or 1)), math.log(MODEL_ERROR))
    if slow.gpu.is_present:
        if follows or noise == "unsteady":
            return f"{said} By the model it takes {modelled}."
        return (
            f"{said} By the model it takes {modelled}, so the counts are not the whole story: "
            "index arithmetic, the order of instructions and cache misses are not counted."
        )
    would = f"By the model, on an H100 that both fill, it would take {modelled}"
    if low < MODEL_ERROR and not 1 / SAME < low <= high < SAME:
        would += "; that is within the model's error, so either may be the faster"
    if not is_same_device(slow.run.device, fast.run.device):
        return f"{said} They ran on different devices, which that mostly shows. {would}."
    if slow.run.device.kind != "cpu":
        return f"{said} {would}."
    if follows or noise == "unsteady":
        cpu = "A CPU has no warps or banks, so its time may have other causes."
    else:
        cpu = "The CPU's time does not follow these counts: it has no warps, sectors or banks."
    return f"On this CPU, {said} {would}. {cpu}"


def alone(subject: Subject) -> str:
    needed = sum(subject.cycles.get(cause, 0) for cause in FLOORS)
    floor = share(needed / (subject.total_cycles or 1))
    needs = "arithmetic and memory" if subject.profile.main.multiply_adds else "memory"
    needs = f"the {needs} that the problem needs."
    said = f"{subject.name} takes {subject.run.timing} (measured)."
    if subject.has_queue:
        return f"{said} The model has no cost for atomics that queue, so it gives no shares."
    if subject.is_misjudged:
        return f"{said} The model does not account for that time, so the counts have no shares."
    if seconds := subject.modelled_seconds:
        return f"{said} By the model it takes {format_seconds(seconds)}; {floor} of that is {needs}"
    said += f" By the model, on an H100 that it fills, {floor} of its time would be {needs}"
    if subject.run.device.kind == "cpu":
        said += " A CPU's time need not follow the counts below."
    return said


def uncounted(subjects: Sequence[Subject]) -> str:
    told = ["No reasons are ranked."]
    told += (f"In {s.name}, {s.profile.obstacle}." for s in subjects if s.profile.obstacle)
    if any(each.run.device.kind == "cpu" for each in subjects):
        told.append("A CPU's time says nothing of a GPU's.")
    return " ".join(told)


def notes(subjects: Sequence[Subject]) -> Iterator[str]:
    for each in subjects:
        stage, depths = each.profile.main, each.profile.depths
        if stage.traced_groups < stage.groups or depths:
            shorter = f", on sums of {depths[0]:,} and {depths[1]:,} terms" if depths else ""
            yield (
                f"The counts of {each.name} are scaled up from {stage.traced_groups} of its "
                f"{stage.groups:,} groups{shorter}."
            )
        if each.run.device.kind == "cpu" and not _suits_a_gpu(each.run):
            yield f"{each.name} is made for CPUs, so what it would lose on a GPU is no fault."
        accesses = total(stage.tally.traffic).accesses
        if (repeats := stage.tally.work.repeated_loads) > 0.05 * accesses:
            yield (
                f"{share(repeats / (repeats + accesses))} of the accesses in {each.name} load what "
                "the item has just loaded. They are not counted, since a compiler that unrolls "
                "the loop keeps the value."
            )
        if total(stage.tally.traffic, local=True, kind="atomic").accesses:
            yield f"The model takes the atomics on local memory in {each.name} for stores."
        if stage.usage.stack_bytes and not stage.spill_bytes:
            what = "private arrays" + (" or spills" if stage.usage.spill_bytes is None else "")
            yield (
                f"The driver keeps {stage.usage.stack_bytes:,} bytes of each item's {what} "
                f"in memory in {each.name}, which the model leaves out."
            )
    if any(each.profile.main.usage.registers is None for each in subjects):
        yield "Registers are told by NVIDIA's OpenCL, some Vulkan drivers, and gemmlab[cuda]."
    yield "Counts are for warps of 32 and 32 banks, as on NVIDIA's GPUs; costs are an H100's."


def _suits_a_gpu(run: Run) -> bool:
    return job_of(run).setting.variant.supports(imaginary_gpu(run.config.backend))
