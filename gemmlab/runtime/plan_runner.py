"""Carrying out plans inside a worker, with bounded caches of programs and memory."""

import itertools
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np

from gemmlab.runtime.backend import POISON, DeviceMemory, Program, Span, Step, load_backend
from gemmlab.runtime.device import Device
from gemmlab.runtime.local_memory import poisoning, uses_local_memory
from gemmlab.runtime.messages import Execute, Missing, Outcome, Sampling, Usage
from gemmlab.runtime.plan import Launch, Plan, Resource
from gemmlab.runtime.stopwatch import Stopwatch

_MOST_PROGRAMS = 96
_MOST_RESOURCES = 64
_MOST_POISONINGS = 8


class PlanRunner:
    def __init__(self, device: Device) -> None:
        self.device = device
        self._backend = load_backend(device.backend)(device)
        self._programs: OrderedDict[tuple[str, str], Program] = OrderedDict()
        self._memory: OrderedDict[Hashable, DeviceMemory] = OrderedDict()
        self._upload_seconds: dict[Hashable, float] = {}
        self._poisoner: tuple[Program, DeviceMemory] | None = None
        # A CPU device's memory is the host's, which the user needs for other things.
        spare = 256 << 20 if device.kind == "cpu" else 4 << 30
        self._most_bytes = min(spare, device.limits.memory_bytes // 4)

    def execute(self, request: Execute) -> Outcome | Missing:
        plan = request.plan
        launches = [launch for launch in plan.launches if not launch.is_empty]
        if not request.runs:
            self._compile(launches)
            return Outcome({}, [], "", 0.0, 0.0, ())
        keys = _cache_keys(plan)
        missing = tuple(
            resource.name
            for resource in plan.resources
            if resource.content_key
            and resource.name not in request.uploads
            and keys[resource.name] not in self._upload_seconds
        )
        if missing:
            return Missing(missing)

        start = time.perf_counter()
        is_new = any(_program_key(launch) not in self._programs for launch in launches)
        programs = self._compile(launches)
        compile_seconds = time.perf_counter() - start if is_new else 0.0
        memory, transfer_seconds = self._provide(request, keys)
        steps = [(one, program, memory) for one, program in zip(launches, programs, strict=True)]

        stopwatch = self._stopwatch
        if not plan.trusted and any(map(uses_local_memory, launches)):
            self._poison_local_memory()
        start = time.perf_counter()
        # Some drivers finish compiling at a kernel's first launch, so this pass leaves gaps out.
        alone = stopwatch.time([[[step]] for step in steps])
        first = _by_stage([[step] for step in steps], [seconds for (seconds,) in alone])
        if is_new:
            compile_seconds += max(time.perf_counter() - start - sum(first.values()), 0.0)
        start = time.perf_counter()
        arrays = {name: memory[name].read() for name in request.read}
        transfer_seconds += time.perf_counter() - start
        cuts, overruns = self._backend.take_faults(), _overruns(plan, memory)
        faults = (*cuts, *overruns)

        restored = [each.name for each in plan.resources if each.restored]
        burst = 1 if restored else request.sampling.burst
        repeated = [step for step in steps if not step[0].is_setup]
        span = [steps + repeated * (burst - 1)] if burst > 1 else _stages(steps)

        def timed(count: int) -> list[dict[str, float]]:
            samples = []
            for spans in [[span]] * count if restored else [[span] * count]:
                for name in restored:
                    memory[name].write(request.uploads[name])
                samples += stopwatch.time(spans, queued_ahead=True)
            return [_by_stage(span, [each / burst for each in parts]) for parts in samples]

        passes = [first] if faults or not steps else _sample(timed, first, request.sampling)
        seconds = compile_seconds, transfer_seconds
        method = stopwatch.method
        return Outcome(arrays, passes, method, *seconds, faults, bool(overruns), bool(cuts))

    def inspect(self, launch: Launch) -> Usage:
        return self._backend.inspect(launch)

    def close(self) -> None:
        held: list[Program | DeviceMemory] = [*self._programs.values(), *self._memory.values()]
        held += self._poisoner or ()
        for each in held:
            each.release()
        if "_stopwatch" in vars(self):
            self._stopwatch.close()
        self._backend.close()

    @cached_property
    def _stopwatch(self) -> Stopwatch:
        return Stopwatch(self._backend, self.device)

    def _poison_local_memory(self) -> None:
        launch, counter = poisoning(self.device)
        self._poisoner = self._poisoner or (
            self._backend.compile(launch),
            self._backend.allocate(counter),
        )
        program, memory = self._poisoner
        for _ in range(_MOST_POISONINGS):  # a busy host can hold a thread back
            memory.write(np.zeros(counter.shape, counter.dtype))
            self._backend.run([[[(launch, program, {counter.name: memory})]]])
            if not memory.read()[-1]:
                break
        self._backend.take_faults()  # its waiting may have met Mesa's loop cap

    def _compile(self, launches: list[Launch]) -> list[Program]:
        for launch in launches:
            if (key := _program_key(launch)) not in self._programs:
                self._programs[key] = self._backend.compile(launch)
            self._programs.move_to_end(key)
        while len(self._programs) > max(_MOST_PROGRAMS, len(launches)):
            self._programs.popitem(last=False)[1].release()
        return [self._programs[_program_key(launch)] for launch in launches]

    def _provide(
        self, request: Execute, keys: dict[str, Hashable]
    ) -> tuple[dict[str, DeviceMemory], float]:
        """The plan's memory, filled, and the time that its uploads took when they were made."""
        self._make_room(request.plan, keys)
        memory, seconds = {}, 0.0
        for resource in request.plan.resources:
            key = keys[resource.name]
            if key not in self._memory:
                self._memory[key] = self._backend.allocate(resource)
            self._memory.move_to_end(key)
            memory[resource.name] = self._memory[key]
            if resource.content_key is None:
                self._memory[key].poison()
            elif key in self._upload_seconds:
                seconds += self._upload_seconds[key]
            else:
                start = time.perf_counter()
                self._memory[key].write(request.uploads[resource.name])
                seconds += (took := time.perf_counter() - start)
                if isinstance(key, str):
                    self._upload_seconds[key] = took
        return memory, seconds

    def _make_room(self, plan: Plan, keys: dict[str, Hashable]) -> None:
        wanted = set(keys.values())
        idle = [key for key in self._memory if key not in wanted]
        held = sum(resource.nbytes for resource in plan.resources)
        held += sum(self._memory[key].resource.nbytes for key in idle)
        while idle and (held > self._most_bytes or len(idle) > _MOST_RESOURCES):
            held -= self._forget(idle.pop(0))

    def _forget(self, key: Hashable) -> int:
        memory = self._memory.pop(key)
        self._upload_seconds.pop(key, None)
        memory.release()
        return memory.resource.nbytes


def _sample(
    timed: Callable[[int], list[dict[str, float]]], first: dict[str, float], sampling: Sampling
) -> list[dict[str, float]]:
    if sum(first.values()) >= sampling.cutoff:
        return [first]
    start = time.perf_counter()
    passes = timed(sampling.least)
    affordable = int(sampling.seconds * sampling.least / (time.perf_counter() - start))
    more = min(affordable, sampling.most) - sampling.least
    return passes + timed(more) if more > 0 else passes


def _program_key(launch: Launch) -> tuple[str, str]:
    return launch.source.text, launch.entry


def _exposed(plan: Plan) -> list[Resource]:
    """The resources that a kernel may write to."""
    written = {use.resource for launch in plan.launches for use in launch.uses if use.writes}
    return [each for each in plan.resources if each.name in written or not plan.trusted]


def _cache_keys(plan: Plan) -> dict[str, Hashable]:
    """Read-only contents are kept by their key; other memory is kept only to be filled anew."""
    exposed = {each.name for each in _exposed(plan)}
    return {
        each.name: each.content_key
        if each.content_key and each.name not in exposed
        else (each.name, each.dtype, each.shape, each.is_image)
        for each in plan.resources
    }


def _stages(steps: list[Step]) -> Span:
    return [list(part) for _, part in itertools.groupby(steps, lambda step: step[0].stage)]


def _by_stage(span: Span, seconds: list[float]) -> dict[str, float]:
    stages: dict[str, float] = {}
    for part, took in zip(span, seconds, strict=True):
        name = " + ".join(dict.fromkeys(launch.stage for launch, _, _ in part))
        stages[name] = stages.get(name, 0.0) + took
    return stages


def _overruns(plan: Plan, memory: dict[str, DeviceMemory]) -> list[str]:
    faults = []
    for resource in _exposed(plan):
        size, bands = np.dtype(resource.dtype).itemsize, memory[resource.name].guards()
        for side, band in zip(("before the start", "past the end"), bands, strict=False):
            if touched := np.unique(np.flatnonzero(band != POISON) // size).size:
                faults.append(
                    f"overrun: the kernel wrote {touched} values {side} of {resource.name}; "
                    "check its indices, and that surplus work-items write nothing"
                )
    return faults
