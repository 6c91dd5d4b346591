"""Joining a problem, a kernel and a device into a checked, timed `Run`."""

import hashlib
import json
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from gemmlab.arrays import Array
from gemmlab.delegation import Delegated
from gemmlab.errors import ConfigError, WorkgroupError
from gemmlab.kernels.blueprint import Blueprint
from gemmlab.kernels.catalogue import find_variant
from gemmlab.kernels.config import Config
from gemmlab.kernels.resolving import VariantLike, draw_up, require_problem, resolve, within
from gemmlab.kernels.variant import Setting
from gemmlab.problems import Check, Precision, Problem
from gemmlab.problems.check import confirmed, failed
from gemmlab.problems.problem import Conditions, Outputs
from gemmlab.problems.reference import Tolerance
from gemmlab.problems.summation import Summation
from gemmlab.runtime.device import Device
from gemmlab.runtime.discovery import best_device, require_present
from gemmlab.runtime.messages import ONE_PASS, Execute, Outcome, Sampling
from gemmlab.runtime.plan import Plan, Source
from gemmlab.runtime.worker import Worker, worker_for
from gemmlab.sizes import format_seconds, positive_seconds
from gemmlab.timing import Timing, timing_of
from gemmlab.trial import Trial

if TYPE_CHECKING:
    from gemmlab.diagnosis import Diagnosis, Hint

# What packing each upload cost, remembered so that runs that reuse it still report it.
_pack_seconds: WeakKeyDictionary[Problem, dict[str | None, float]] = WeakKeyDictionary()
# What the exact probes found, by kernel, configuration, device and shape: a fault, or None.
_probed: OrderedDict[str, str | None] = OrderedDict()
_MOST_PROBED = 20_000


@dataclass(frozen=True)
class Job:
    """A configuration that the device accepts, ready to run any number of times."""

    setting: Setting[Any]
    blueprint: Blueprint
    timeout: float = 60.0
    #: Setting this stops the job, even in the middle of a kernel, with a `CancelledError`.
    cancel: threading.Event | None = None
    #: Another worker than the device's own.
    worker: Worker | None = None
    #: Whether `auto` chose it, and so `run` may choose again.
    is_automatic: bool = False

    @property
    def problem(self) -> Problem:
        problem: Problem = self.setting.problem
        return problem

    @cached_property
    def conditions(self) -> Conditions:
        setting = self.setting
        # Only float32 on a CPU is known to round to nearest.
        may_truncate = setting.device.kind != "cpu" or setting.precision.half_sums
        found = self.blueprint.conditions(self.problem, setting.precision)
        return replace(found, may_truncate=may_truncate)

    @property
    def precision(self) -> Precision:
        """The configuration's precision, with the types in which this kernel stores its arrays."""
        return self.conditions.precision

    @property
    def tolerance(self) -> Tolerance:
        """Of a product or a reduction."""
        problem: Summation = self.setting.problem
        return problem.tolerance(self.precision, self.blueprint.half_stores)

    @property
    def arithmetic(self) -> str:
        return self.problem.arithmetic(self.precision, self.setting.native_half)

    @property
    def bytes_moved(self) -> int:
        return self.problem.bytes_moved(self.precision)

    @property
    def packs_on_host(self) -> bool:
        return self.blueprint.packs_on_host(self.problem)

    @property
    def plan(self) -> Plan:
        """The precision names the uploads too: halves may travel as float32."""
        return self.blueprint.plan(f"{self.problem.identity} {self.setting.precision.storage}")

    @property
    def source_hash(self) -> str:
        text = "\0".join(source.text for source in self.blueprint.sources)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @property
    def facts(self) -> dict[str, Any]:
        """The fields of a `Trial` that are known before it runs."""
        return {
            "problem": self.problem,
            "config": self.setting.config,
            "device": self.setting.device,
            "bytes_moved": self.bytes_moved,
            "arithmetic": self.arithmetic,
            "packs_on_host": self.packs_on_host,
            "source_hash": self.source_hash,
        }

    def execute(self, read: Sequence[str] = (), sampling: Sampling = ONE_PASS) -> Outcome:
        """Run the plan, unchecked, and read back the named tensors as they lie in memory."""
        problem, device = self.setting.problem, self.setting.device
        plan = self.plan
        keys = {resource.name: resource.content_key for resource in plan.resources}

        def content(name: str) -> Array:
            start = time.perf_counter()
            packed = self.blueprint.tensor(name).packed()
            _pack_seconds.setdefault(problem, {})[keys[name]] = time.perf_counter() - start
            return packed

        if not self.worker:
            require_present(device)
        # A kernel that fits the time limit once must not fail for being timed several times.
        cutoff = min(sampling.cutoff, self.timeout / (2 * (sampling.least * sampling.burst + 1)))
        request = Execute(device, plan, tuple(read), replace(sampling, cutoff=cutoff))
        return (self.worker or worker_for(device)).execute(
            request, content, self.timeout, self.cancel
        )

    def time_back_to_back(self, passes: int) -> float:
        """The mean seconds of so many passes between two markers, after one that is not counted.

        They are queued ahead of a GPU. A timer costs each launch a few microseconds, which
        `Timing`'s samples include; here only the first and the last launch pay that.
        """
        return timing_of(self.execute(sampling=Sampling(1, 1, burst=passes))).median

    def compute(self, sampling: Sampling = ONE_PASS) -> tuple[Array, Timing, tuple[str, ...]]:
        """The unchecked output in the problem's shape, its timing, and the driver's faults."""
        outputs, timing, faults = self.compute_all(sampling)
        return next(iter(outputs.values())), timing, faults

    def compute_all(self, sampling: Sampling = ONE_PASS) -> tuple[Outputs, Timing, tuple[str, ...]]:
        """The same with every output, by name."""
        problem, blueprint = self.problem, self.blueprint
        outcome = self.execute([tensor.name for tensor in blueprint.with_role("output")], sampling)
        start = time.perf_counter()
        computed = blueprint.gather_outputs(outcome.arrays)
        outputs = problem.results(computed, self.precision, blueprint.scatters)
        host_pack = time.perf_counter() - start
        packed = _pack_seconds.get(problem, {})
        host_pack += sum(packed.get(r.content_key, 0.0) for r in self.plan.resources)
        return outputs, timing_of(outcome, host_pack), outcome.faults

    def probe(self, like: Problem | None = None) -> str | None:
        """Run the exact probes, in this problem's shape or in that of `like`; say what failed.

        It stops at the first fault, and the answer is remembered. A `Call` has no probes.
        """
        if like is not None:
            return self._on(like).probe()
        key = self._probe_key
        if key not in _probed:
            _probed[key] = self._first_fault()
            if len(_probed) > _MOST_PROBED:
                _probed.popitem(last=False)
        return _probed[key]

    def run(self, sampling: Sampling | None = None) -> "Run":
        try:
            outputs, timing, faults = self.compute_all(sampling or Sampling())
        except WorkgroupError as error:
            if not (self.is_automatic and error.most_items):
                raise
            found = within(self.setting, error.most_items)
            return replace(self, setting=found.setting, blueprint=found.blueprint).run(sampling)
        # Memory that a faulty kernel has run over is not to be trusted with a second pass.
        from_zeros = (lambda: outputs) if faults else self._outputs_from_zeros
        check = self.problem.judge(outputs, self.conditions, from_zeros)
        if faults:
            check = failed(check, "; ".join(faults))
        elif check.ok and self.problem.has_probes:
            if check.status == "warn" or not self.blueprint.trusted:
                fault = self.probe()  # first, since a probe can name the cause
                if not fault and check.status == "warn":
                    fault = self.problem.excess_drift(outputs, self.conditions)
                check = failed(check, fault) if fault else confirmed(check)
            elif fault := _probed.get(self._probe_key):
                check = failed(check, fault)
        status, job = "ok" if check.ok else "wrong", replace(self, cancel=None)
        return Run(
            **self.facts, status=status, timing=timing, check=check, outputs=outputs, _job=job
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # A blueprint holds functions that pack the operands, and is cheap to draw up again.
        return _redrawn, (self.setting, self.timeout, self.source_hash)

    def _on(self, problem: Problem) -> "Job":
        found = draw_up(replace(self.setting, problem=problem))
        return replace(self, setting=found.setting, blueprint=found.blueprint)

    def _first_fault(self) -> str | None:
        for probe in self.problem.probes(self.precision):
            output, _, faults = self._on(probe.problem).compute()
            if fault := faults[0] if faults else probe.fault(output):
                return fault
        return None

    @property
    def _probe_key(self) -> str:
        """Everything that decides what the probes find, which the operands' values do not."""
        setting, settings = self.setting, json.dumps(self.problem.settings())
        layouts = [tensor.layout for tensor in self.blueprint.with_role("output")]
        kernel = setting.config, self.blueprint.plan(), layouts
        facts = repr((kernel, setting.device, bool(self.worker), settings))
        return hashlib.sha256(facts.encode(errors="backslashreplace")).hexdigest()

    def _outputs_from_zeros(self) -> Outputs:
        return replace(self, blueprint=self.blueprint.starting_from_zeros()).compute_all()[0]


def _redrawn(setting: Setting[Any], timeout: float, source_hash: str) -> Job:
    job = Job(setting, draw_up(setting).blueprint, timeout)
    if job.source_hash != source_hash:
        raise ConfigError(
            f"this run was pickled with another version of {setting.config.variant}; load it with "
            "the gemmlab that made it, or keep results as studies, which every later one opens"
        )
    return job


class Intermediates(Mapping[str, Array]):
    """What each stage left on the device, as it lies in memory. Reading one runs the job again."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._names = [tensor.name for tensor in job.blueprint.with_role("intermediate")]

    def __getitem__(self, name: str) -> Array:
        if name not in self._names:
            raise KeyError(f"there is no intermediate {name!r}; there are {self._names}")
        return self._job.execute([name]).arrays[name].astype(np.float32, copy=False)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<intermediates {self._names}>"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run(Trial):
    """A trial with its output. A wrong result is a run too, so that it can be looked at."""

    problem: Problem
    timing: Timing
    check: Check
    #: The sums: "float32", "native half" or "emulated half"; a call's are "unknown".
    arithmetic: str
    #: By name: "C" of a product and "Y" of a reduction, as float32; a call's as they are stored.
    outputs: Outputs
    _job: Job

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @property
    def output(self) -> Array:
        """The only output, or the first of a call's."""
        return next(iter(self.outputs.values()))

    @property
    def sources(self) -> tuple[Source, ...]:
        """Every stage's program, the main one first."""
        return tuple(self._job.blueprint.sources)

    @property
    def source(self) -> str:
        """The main stage's source, exactly as it was compiled."""
        return self._job.blueprint.main.launch.source.text

    @cached_property
    def intermediates(self) -> Mapping[str, Array]:
        return Intermediates(self._job)

    @property
    def hints(self) -> "tuple[Hint, ...]":
        """Why it is wrong, or what is amiss though it is right. Finding out may run the kernel."""
        return self._diagnose().hints

    def export(self, folder: str | os.PathLike[str]) -> Path:
        """Write the exact source, and a host script that runs and checks it without gemmlab."""
        from gemmlab.exporting import export_kernel

        return export_kernel(self._job.setting, self._job.blueprint, Path(folder))

    _diagnose: ClassVar[Delegated["Diagnosis"]] = Delegated()
    _repr_mimebundle_ = Delegated[Any]()

    def __repr__(self) -> str:
        packing = f", after {format_seconds(self.timing.host_pack)} of packing on the host"
        sums = "" if self.problem.has_own_types else f", with {self.arithmetic} sums"
        return (
            f"{self.problem}: {self.config}\n"
            f"on {self.device}, a {self.device.kind.upper()}{sums}\n"
            f"{self.timing} ({self.timing.method}), {self.rate:,.1f} {self.rate_unit}"
            f"{packing * self.packs_on_host}\n{self.check}\n{self._diagnose()}"
        ).rstrip()


def job_of(run: Run) -> Job:
    """The job behind a run, for the views and the other layers above this one."""
    return run._job


def choose_device(variant: VariantLike, device: Device | str | None) -> Device:
    """The best of the devices asked for on which the variant can run."""
    if device is None and isinstance(variant, Config):
        device = variant.backend
    if variant == "auto":
        return best_device(device)
    chosen = find_variant(variant.variant if isinstance(variant, Config) else variant)
    return best_device(device, chosen.supports)


def prepare(
    problem: Problem,
    variant: VariantLike = "auto",
    *,
    device: Device | str | None = None,
    precision: str | None = None,
    local_size: object = None,
    params: Mapping[str, Any] | None = None,
    timeout: float = 60.0,
    cancel: threading.Event | None = None,
) -> Job:
    """Everything that `run` does before it touches a driver."""
    require_problem(problem)
    timeout = positive_seconds("timeout", timeout)
    chosen = choose_device(variant, device)
    found = resolve(
        problem, variant, chosen, precision=precision, local_size=local_size, params=params
    )
    return Job(found.setting, found.blueprint, timeout, cancel, is_automatic=variant == "auto")


def run(
    problem: Problem,
    variant: VariantLike = "auto",
    *,
    device: Device | str | None = None,
    precision: str | None = None,
    local_size: int | Sequence[int] | str | None = None,
    params: Mapping[str, Any] | None = None,
    timeout: float = 60.0,
) -> Run:
    """Run a kernel on a real driver, check its result against NumPy, and time it.

    `variant` is a name, a `Variant` or a `Config`, which the keywords override. `device` is a
    `Device`, an id or a backend's name; by default the best one present. `precision` is "fp32"
    (the default), "mixed" or "fp16". A wrong result does not raise: see `Run.check`.
    """
    options: dict[str, Any] = {"precision": precision, "local_size": local_size, "params": params}
    return prepare(problem, variant, device=device, timeout=timeout, **options).run()
