"""A worker of its own under Oclgrind, which stands in for the user's device."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gemmlab.errors import CompileError, ConfigError, DeviceError, TimedOutError
from gemmlab.kernels.catalogue import find_variant
from gemmlab.kernels.config import Config
from gemmlab.kernels.resolving import VariantLike, require_problem
from gemmlab.problems import Problem
from gemmlab.runner import Job, prepare
from gemmlab.runtime.device import Device
from gemmlab.runtime.messages import ListDevices
from gemmlab.runtime.worker import Worker
from gemmlab.sanitizing.findings import Finding, Findings, read_log, renumbered
from gemmlab.sanitizing.shrinking import shrunk

# Optimising merges accesses, which loses their lines. Inlining a function that has restrict
# pointers leaves an LLVM intrinsic that Oclgrind 21.10 cannot run.
_BUILD_OPTIONS = "-cl-opt-disable -Drestrict= -D__restrict= -D__restrict__="


def sanitize(
    problem: Problem,
    variant: VariantLike,
    *,
    device: Device | str | None = None,
    precision: str | None = None,
    local_size: int | Sequence[int] | str | None = None,
    params: Mapping[str, Any] | None = None,
    timeout: float = 120.0,
) -> list[Finding]:
    """Simulate an OpenCL kernel, and list its overruns, races and divergent barriers by line.

    The kernel is configured as `run` would configure it for this problem and `device`. A large
    problem is then cut down, each size keeping its remainder, since the simulator is slow.
    """
    require_problem(problem)
    _require_opencl(variant)
    options: dict[str, Any] = {"precision": precision, "local_size": local_size, "params": params}
    real = prepare(problem, variant, device=device or "opencl", timeout=timeout, **options)
    if real.setting.device.backend != "opencl":
        raise ConfigError(f"Oclgrind simulates OpenCL only, not {real.setting.device}")
    small = shrunk(problem)
    worker = _simulator(real.setting.device)
    try:
        found = _simulate(real, small, worker)
    except CompileError as error:
        # Oclgrind's compiler ignores #line, so the real driver's complaint is the better one.
        prepare(small, real.setting.config, device=real.setting.device, timeout=timeout).compute()
        raise CompileError(
            f"{real.setting.device.name} takes this kernel, but under Oclgrind {error}"
        ) from None
    except TimedOutError:
        raise TimedOutError(
            f"simulating {small} timed out after {timeout:g} s; look for an endless loop, or pass "
            "a smaller problem or a larger timeout"
        ) from None
    finally:
        worker.stop()
    return Findings(found, f"{real.setting.config} on {small}")


def _require_opencl(variant: VariantLike) -> None:
    if variant == "auto":
        return
    chosen = find_variant(variant.variant if isinstance(variant, Config) else variant)
    if "opencl" not in chosen.backends:
        raise ConfigError(
            f"{chosen.name} is GLSL, and Oclgrind simulates OpenCL only; `run` still reports its "
            "overruns, or write its twin in OpenCL C"
        )


def _simulator(device: Device) -> Worker:
    if not (oclgrind := shutil.which("oclgrind")):
        raise DeviceError(
            "sanitize needs Oclgrind, which is not on the PATH; on Debian or Ubuntu run "
            "`sudo apt install oclgrind`, and elsewhere see `gemmlab doctor`"
        )
    options = {
        "--build-options": _BUILD_OPTIONS,
        "--local-mem-size": device.limits.local_memory_bytes,
        "--max-wgsize": device.limits.max_local_items,
        "--max-errors": 5000,  # as many as `Worker.log` holds
        "--num-threads": 1,  # so that the same work-items are named every time
    }
    words = [str(word) for option in options.items() for word in option]
    # A cached binary has no source lines.
    return Worker(
        "opencl",
        wrapper=[oclgrind, "--data-races", *words],
        environment={"PYOPENCL_NO_CACHE": "1"},
    )


def _simulate(real: Job, problem: Problem, worker: Worker) -> list[Finding]:
    simulator = next(each for each in worker.ask(ListDevices()) if each.vendor == "Oclgrind")
    model = real.setting.device
    # Oclgrind has no half arithmetic, so half sums are emulated.
    stand_in = replace(
        model, locator=simulator.locator, features=model.features - {"half_arithmetic"}
    )
    setting = replace(real.setting, problem=problem, device=stand_in)
    blueprint = setting.variant.blueprint(setting)
    stages = tuple(
        replace(stage, launch=replace(stage.launch, source=renumbered(stage.launch.source)))
        for stage in blueprint.stages
    )
    Job(setting, replace(blueprint, stages=stages), real.timeout, worker=worker).execute()
    return read_log(worker.log, {s.launch.entry: s.launch.source for s in blueprint.stages})
