"""The GPU that is modelled, how many workgroups one of its units holds, and in how many waves."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gemmlab.errors import ConfigError
from gemmlab.explaining.profiling import UNIT_REGISTERS, StageProfile
from gemmlab.runtime.device import Device
from gemmlab.runtime.messages import Usage
from gemmlab.support.sizes import cdiv, round_up
from gemmlab.tracing.counting import WARP

Capability = tuple[int, int]
#: The warps, groups and KiB of local memory of one unit, as in libcu++'s arch_traits.
_UNITS = {
    (6, 0): (64, 32, 64),
    (6, 1): (64, 32, 96),
    (7, 0): (64, 32, 96),
    (7, 5): (32, 16, 64),
    (8, 0): (64, 32, 164),
    (8, 6): (48, 16, 100),
    (8, 7): (48, 16, 164),
    (8, 9): (48, 24, 100),
    (9, 0): (64, 32, 228),
    (10, 0): (64, 32, 228),
    (10, 3): (64, 32, 228),
    (11, 0): (48, 24, 228),
    (12, 0): (48, 24, 100),
    (12, 1): (48, 24, 100),
}
#: A unit has four schedulers, each with its own registers, which warps get 256 at a time.
_SCHEDULERS, _REGISTER_STEP = 4, 256


@dataclass(frozen=True)
class Gpu:
    """One of NVIDIA's. Other vendors' units are not alike: Intel's drivers count EUs."""

    #: As in "on an H100".
    name: str = "an H100"
    capability: Capability = (9, 0)
    units: int = 132
    #: Whether the runs were timed on it.
    is_present: bool = False
    #: False if only a unit's warps are known, and the capability is the roomiest with as many.
    is_exact: bool = True
    #: Whether those of every run were counted for it. One alone with a limit would look worse.
    counts_registers: bool = True

    @property
    def is_h100(self) -> bool:
        return "H100" in self.name


@dataclass(frozen=True)
class Occupancy:
    units: int
    group_warps: int
    most_warps: int
    #: The groups that fit one unit, and what stops more: "registers", "local memory" or "size".
    groups: int
    limit: str
    #: Of the whole launch.
    launched: int

    @property
    def warps(self) -> int:
        return self.groups * self.group_warps

    @property
    def waves(self) -> int:
        return cdiv(self.launched, self.groups * self.units)

    @property
    def filled(self) -> float:
        """The share of all its waves' places that are taken."""
        return self.launched / (self.groups * self.units * self.waves)

    @property
    def last_wave(self) -> float:
        """The share of its places that are taken."""
        return self.launched / (self.groups * self.units) - (self.waves - 1)


def gpu_named(architecture: object) -> Gpu:
    found = re.fullmatch(r"sm_(\d+)(\d)[af]?", str(architecture))
    if not found or (capability := (int(found[1]), int(found[2]))) not in _UNITS:
        known = ", ".join(f"sm_{major}{minor}" for major, minor in _UNITS)
        raise ConfigError(f"explain knows no architecture {architecture!r}; choose from {known}")
    return Gpu(found[0], capability)


def gpu_of(devices: Sequence[Device], usages: Sequence[Usage]) -> Gpu:
    """The one that they all are, if its driver tells enough; else an H100."""
    first = devices[0]
    is_nvidia = first.kind == "gpu" and "NVIDIA" in first.vendor
    if not is_nvidia or not all(is_same_device(first, each) for each in devices):
        return Gpu()
    told = [each.capability for each in usages] + [(9, 0) if "H100" in first.name else None]
    exact = next((each for each in told if each in _UNITS), None)
    warps = {each.unit_warps for each in usages}
    alike = [each for each, unit in _UNITS.items() if unit[0] in warps]
    capability = exact or max(alike, key=_UNITS.__getitem__, default=None)
    if not capability:
        return Gpu()
    return Gpu(first.name, capability, first.limits.compute_units, True, is_exact=bool(exact))


def is_same_device(one: Device, other: Device) -> bool:
    """OpenGL adds to a GPU's name."""
    return one.name.startswith(other.name) or other.name.startswith(one.name)


def occupancy(stage: StageProfile, gpu: Gpu) -> Occupancy:
    """Registers set no limit unless they are known."""
    warps = cdiv(stage.items, WARP)
    most_warps, most_groups, kibibytes = _UNITS[gpu.capability]
    fits = {"size": min(most_groups, most_warps // warps)}
    registers = stage.most_registers if stage.surplus_sums else None
    if gpu.counts_registers:
        registers = stage.usage.registers or registers
    if registers:
        each = round_up(registers * WARP, _REGISTER_STEP)
        fits["registers"] = _SCHEDULERS * (UNIT_REGISTERS // _SCHEDULERS // each) // warps
    if local := max(stage.local_bytes, stage.usage.local_bytes or 0):
        # From capability 8.0 on, the driver takes 1 KiB for each group.
        each = round_up(local + 1024, 128) if gpu.capability >= (8, 0) else round_up(local, 256)
        fits["local memory"] = (kibibytes << 10) // each
        if gpu.is_present and stage.usage.unit_local_bytes:
            fits["local memory"] = stage.usage.unit_local_bytes // local
    limit = min(fits, key=fits.__getitem__)
    return Occupancy(gpu.units, warps, most_warps, max(fits[limit], 1), limit, stage.groups)
