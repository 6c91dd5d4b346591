"""Tuned configurations per class of device, kept as data in `defaults.json`."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from gemmlab.kernels.config import Config
from gemmlab.runtime.device import Device

SHIPPED = Path(__file__).with_name("defaults.json")


def device_class(device: Device) -> str:
    """Devices of one class share their defaults. Every unknown GPU is of class "gpu"."""
    if device.kind == "cpu":
        return f"cpu-{32 * device.limits.vector_width}bit" if device.backend == "opencl" else "cpu"
    return "nvidia" if "NVIDIA" in device.vendor else "gpu"


def stored_default(
    variant: str, device: Device, precision: str
) -> tuple[tuple[int, ...], dict[str, Any]] | None:
    """The entry for this precision, or else the one for fp32."""
    table = _load(SHIPPED)
    entry = table.get(_key(variant, device, precision)) or table.get(_key(variant, device, "fp32"))
    return (tuple(entry["local_size"]), dict(entry["params"])) if entry else None


def save_default(config: Config, device: Device) -> Path:
    """Make `config` the default of its variant on every device of this class."""
    table = _load(SHIPPED) | {
        _key(config.variant, device, config.precision): {
            "tuned_on": device.name,
            "local_size": list(config.local_size),
            "params": dict(config.params),
        }
    }
    rows = ",\n".join(f"  {json.dumps(key)}: {json.dumps(table[key])}" for key in sorted(table))
    SHIPPED.write_text(f"{{\n{rows}\n}}\n", "utf-8")
    _load.cache_clear()
    return SHIPPED


def _key(variant: str, device: Device, precision: str) -> str:
    return f"{variant} {device_class(device)} {device.backend} {precision}"


@cache
def _load(path: Path) -> dict[str, Any]:
    table: dict[str, Any] = json.loads(path.read_text("utf-8"))
    return table
