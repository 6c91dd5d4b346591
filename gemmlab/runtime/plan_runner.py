"""Carrying out plans inside a worker, with bounded caches of programs and memory."""

import itertools
import time
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

from gemmlab.languages.source import Source
from gemmlab.runtime.backend import DeviceMemory, Program, Step, load_backend
from gemmlab.runtime.device import Device
from gemmlab.runtime.local_memory import poison_local_memory, poisoning, uses_local_memory
from gemmlab.runtime.messages import Execute, Inspect, ListDevices, Missing, Outcome
from gemmlab.runtime.plan import Launch, Plan, Resource
from gemmlab.runtime.sampling import Sampler, eviction, timing_of_pass
from gemmlab.runtime.stopwatch import Stopwatch
from gemmlab.runtime.timing import Timing

_MOST_PROGRAMS = 96
_MOST_RESOURCES = 64

_runners: list["PlanRunner"] = []


def answer(backend: str, request: ListDevices | Execute | Inspect) -> object:
    """The other end of `Worker.ask`."""
    if isinstance(request, ListDevices):
        return load_backend(backend).list_devices()
    if _runners and _runners[0].device != request.device:  # other limits
        _runners.pop().close()
    if not _runners:
        _runners.append(PlanRunner(request.device))
    if isinstance(request, Inspect):
        return _runners[0].backend.inspect(request)
    return _runners[0].execute(request)


class PlanRunner:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.backend = load_backend(device.backend).open_device(device)
        self._programs: OrderedDict[tuple[Source, str], Program] = OrderedDict()
        self._memory: OrderedDict[Hashable, DeviceMemory] = OrderedDict()
        self._upload_seconds: dict[Hashable, float] = {}
        # A CPU device's memory is the host's, which the user needs for other things.
        spare = 256 << 20 if device.kind == "cpu" else 4 << 30
        self._most_bytes = min(spare, device.limits.memory_bytes // 4)

    def execute(self, request: Execute) -> Outcome | Missing:
        plan = request.plan
        launches = [launch for launch in plan.launches if not launch.is_empty]
        if not request.runs:
            self._compile(launches)
            return Outcome({}, Timing((), {}))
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
        steps: list[Step] = [
            (launch, program, memory) for launch, program in zip(launches, programs, strict=True)
        ]

        stopwatch = self._stopwatch
        stopwatch.wake()
        may_be_stale = not plan.trusted and self.backend.keeps_local_memory
        if may_be_stale and any(uses_local_memory(launch, self.device) for launch in launches):
            poison_local_memory(self.backend, self._poisoning)
        start = time.perf_counter()
        if self.device.kind == "cpu" and self.backend.compiles_at_dispatch and steps:
            empty = [(replace(one, groups=(0, 0, 0)), program, memory) for one, program, _ in steps]
            self.backend.run([[empty]])
        # Some drivers finish compiling between launches, so this pass leaves the gaps out.
        # A set-up must have ended before what it wrote is passed by value.
        alone = [
            seconds
            for _, phase in itertools.groupby(steps, lambda step: step[0].is_setup)
            for (seconds,) in stopwatch.time([[[step]] for step in phase])
        ]
        if is_new:
            compile_seconds += max(time.perf_counter() - start - sum(alone), 0.0)
        start = time.perf_counter()
        arrays = {name: memory[name].read() for name in request.read}
        transfer_seconds += time.perf_counter() - start
        cuts, overruns = self.backend.take_faults(), _overruns(plan, memory)
        faults = (*cuts, *overruns)

        timing = timing_of_pass(steps, alone)
        if timing.stages and not faults and sum(alone) < request.sampling.cutoff:
            evict = self._eviction if request.sampling.cache == "cold" else None
            sampler = Sampler(stopwatch, request, steps, evict)
            with sampler.cleanup:
                timing = sampler.sample()
        timing = replace(
            timing, transfer=transfer_seconds, compile=compile_seconds, method=stopwatch.method
        )
        return Outcome(arrays, timing, faults, bool(overruns), bool(cuts))

    def close(self) -> None:
        for each in (*self._programs.values(), *self._memory.values(), self.backend):
            each.release()
        self.backend.close()

    @cached_property
    def _eviction(self) -> Step:
        return eviction(self.backend, self.device)

    @cached_property
    def _stopwatch(self) -> Stopwatch:
        return Stopwatch(self.backend, self.device)

    @cached_property
    def _poisoning(self) -> Step:
        return poisoning(self.backend, self.device)

    def _compile(self, launches: list[Launch]) -> list[Program]:
        for launch in launches:
            if (key := _program_key(launch)) not in self._programs:
                self._programs[key] = self.backend.compile(launch)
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
                self._memory[key] = self.backend.allocate(resource)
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
            memory = self._memory.pop(key := idle.pop(0))
            self._upload_seconds.pop(key, None)
            held -= memory.resource.nbytes
            memory.release()


def _program_key(launch: Launch) -> tuple[Source, str]:
    return launch.source, launch.entry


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
        else replace(each, content_key=None)
        for each in plan.resources
    }


def _overruns(plan: Plan, memory: dict[str, DeviceMemory]) -> list[str]:
    return [
        f"overrun: the kernel wrote {count} values {side} of {resource.name}; "
        "check its indices, and that surplus work-items write nothing"
        for resource in _exposed(plan)
        for side, count in memory[resource.name].overruns().items()
    ]
