"""What `auto` tries, in order: rules on shape and device. The first that fits is used."""

from collections.abc import Iterator

from gemmlab.kernels.config import Config
from gemmlab.problems import Gemm, Precision, Problem
from gemmlab.runtime.device import Device

_preferred: dict[tuple[str, str, str, str], Config] = {}


def prefer(kind: str, device_name: str, config: Config) -> None:
    """Have `auto` try `config` first on devices of this name, for the rest of this process."""
    _preferred[kind, device_name, config.backend, config.precision] = config


def forget_preferences() -> None:
    _preferred.clear()


def candidates(problem: Problem, device: Device, precision: Precision) -> Iterator[str | Config]:
    if config := _preferred.get((problem.kind, device.name, device.backend, precision.name)):
        yield config
    if not isinstance(problem, Gemm):
        yield "grid_stride"
        return
    if device.kind == "cpu":
        yield "cpu_packed"
    yield from ("pipelined", "image_tile")
