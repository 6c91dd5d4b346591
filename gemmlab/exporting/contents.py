"""What an exported script needs to know: its sources' names, the plan, and the arrays."""

import re
from collections.abc import Mapping
from numbers import Integral
from pathlib import PurePath
from typing import Any

import numpy as np

from gemmlab.apis import APIS
from gemmlab.languages.source import Source
from gemmlab.planning.blueprint import Blueprint, Tensor
from gemmlab.planning.variant import Setting
from gemmlab.problems.problem import Bounds
from gemmlab.runtime.plan import Block, Launch, LocalMemory, Use, Value
from gemmlab.support.arrays import Array


def name_sources(blueprint: Blueprint, backend: str) -> dict[Source, str]:
    """A file name for each program. One file that is compiled in two ways gives two."""
    names: dict[Source, str] = {}
    suffix = APIS[backend].language.suffix
    for source in blueprint.sources:
        stem = re.sub(r"\W+", "_", PurePath(source.filename).stem).strip("_") or "kernel"
        name, copies = stem + suffix, 1
        while name in names.values():
            copies += 1
            name = f"{stem}_{copies}{suffix}"
        names[source] = name
    return names


def plan_of(
    setting: Setting[Any], blueprint: Blueprint, names: Mapping[Source, str]
) -> dict[str, Any]:
    resources = [
        {
            "name": tensor.name,
            "role": tensor.role,
            "dtype": tensor.format.dtype,
            "format": tensor.format.name,
            "shape": [int(size) for size in tensor.layout.packed_shape],
            "image": tensor.layout.is_image,
            "layout": str(tensor.layout),
        }
        for tensor in blueprint.tensors
    ]
    launches = [stage.launch for stage in blueprint.stages if not stage.launch.is_empty]
    return {
        "problem": str(setting.problem),
        "config": setting.config.to_dict(),
        "device": setting.device.name,
        "resources": resources,
        "launches": [_launch(launch, names[launch.source]) for launch in launches],
    }


def _launch(launch: Launch, filename: str) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    bindings = (use.binding for use in launch.uses)
    for name, value in launch.arguments.items():
        match value:
            case Use():
                arguments[name] = {"resource": value.resource, "binding": next(bindings)}
                if value.member_offset is not None:
                    arguments[name]["member_offset"] = value.member_offset
                if value.by_value:
                    arguments[name]["by_value"] = True
            case Value():
                arguments[name] = {"dtype": value.dtype, "numbers": list(value.numbers)}
            case Block():
                place = {"storage": value.storage, "binding": value.binding}
                arguments[name] = {**place, "bytes": value.data.hex()}
            case LocalMemory():
                arguments[name] = {"local_bytes": value.nbytes}
            case _:
                arguments[name] = int(value) if isinstance(value, Integral) else float(value)
    return {
        "stage": launch.stage,
        "setup": launch.is_setup,
        "source": filename,
        "entry": launch.entry,
        "groups": [int(count) for count in launch.groups],
        "local_size": list(launch.local_size),
        "arguments": arguments,
    }


def arrays_of(setting: Setting[Any], blueprint: Blueprint) -> dict[str, Array]:
    """Everything as it lies in the device's memory, so that the script needs no layout code.

    Cells of an output that hold no result have a negative tolerance.
    """
    arrays = {tensor.name: tensor.packed() for tensor in blueprint.tensors if tensor.upload}
    problem, conditions = setting.problem, blueprint.conditions(setting.problem, setting.precision)
    bounds: Bounds | None = None
    for tensor in blueprint.with_role("output"):
        if not (bounds and tensor.origin):  # the pieces of one output share its bounds
            bounds = problem.bounds(tensor.name, conditions)
        for label, values, padding in (
            ("expected", bounds.expected, 0),
            ("usual error", bounds.usual, -1),
            ("worst error", bounds.worst, -1),
        ):
            whole = blueprint.as_computed(problem, values)
            part = whole[tensor.window] if tensor.origin else whole.reshape(tensor.layout.shape)
            arrays[f"{tensor.name} {label}"] = tensor.layout.pack(part, padding)
        if not tensor.upload:
            arrays |= _start_unlike(tensor, arrays[f"{tensor.name} expected"])
    return arrays


def _start_unlike(tensor: Tensor, expected: Array) -> dict[str, Array]:
    """Zeros where the usual fill, all bits set, is the answer and would hide an unwritten cell."""
    memory = np.frombuffer(b"\xff" * 8, tensor.format.dtype)
    fill = tensor.format.decode(memory)[0]
    hidden = np.isnan(expected) if np.isnan(fill) else expected == fill
    return (
        {tensor.name: np.where(hidden, 0, memory[0]).astype(memory.dtype)} if hidden.any() else {}
    )
