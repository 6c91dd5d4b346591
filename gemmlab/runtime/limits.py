"""Refusing a plan that a device cannot run, before any driver sees it.

Drivers are poor at this: PoCL aborts on too much local memory, and Mesa accepts an image over
its limit and hands back stale memory.
"""

import math
import re

from gemmlab.errors import ConfigError, WorkgroupError
from gemmlab.runtime.device import Device
from gemmlab.runtime.plan import Launch, Plan, Resource
from gemmlab.support.sizes import MOST_CELLS, format_bytes, format_shape

#: On an H100, OpenGL gives all the groups of a compute unit no more than one of them may have.
OPENGL_UNIT_LOCAL_BYTES = 48 << 10


def check_limits(plan: Plan, device: Device) -> None:
    for launch in plan.launches:
        _check_launch(launch, device)
    for resource in plan.resources:
        _check_resource(resource, device)
    total = sum(resource.nbytes for resource in plan.resources)
    if total > device.limits.memory_bytes:
        raise ConfigError(
            f"the run needs {format_bytes(total)} of device memory; {device.name} has "
            f"{format_bytes(device.limits.memory_bytes)}"
        )


def check_local_size(local_size: tuple[int, ...], device: Device) -> None:
    limits, items = device.limits, math.prod(local_size)
    if items > limits.max_local_items:
        raise ConfigError(
            f"local size {format_shape(local_size)} is {items} work-items; {device.name} allows "
            f"{limits.max_local_items}"
        )
    for axis, (size, most) in enumerate(zip(local_size, limits.max_local_size, strict=False)):
        if size > most:
            raise ConfigError(
                f"local size {format_shape(local_size)} has {size} work-items on axis {axis}; "
                f"{device.name} allows {most} there"
            )


def check_local_memory(needed: int, device: Device, limit: int | None = None) -> None:
    limit = limit or device.limits.local_memory_bytes
    if needed > limit:
        raise ConfigError(
            f"a workgroup needs {format_bytes(needed)} of local memory; {device.name} has "
            f"{format_bytes(limit)}"
        )


def _check_launch(launch: Launch, device: Device) -> None:
    check_local_size(launch.local_size, device)
    check_local_memory(launch.local_memory_bytes, device, launch.local_memory_limit)
    items = max(g * size for g, size in zip(launch.groups, launch.local_size, strict=True))
    if items >= 2**31:
        raise ConfigError(f"{items:,} work-items on one axis cannot be numbered in 32 bits")


def _check_resource(resource: Resource, device: Device) -> None:
    limits = device.limits
    if resource.is_image:
        most = limits.max_image_2d if len(resource.extent) == 2 else limits.max_image_3d
        if not all(most):
            raise ConfigError(f"{resource.name} is an image, and {device.name} has no images")
        # Old PoCL lists this format, and then reads and writes garbage through it.
        is_single_half = resource.shape[-1] == 1 and resource.dtype == "float16"
        if is_single_half and re.match(r"Portable Computing Language [0-3]\.", device.driver):
            raise ConfigError(f"{resource.name} is a single-lane half image, which PoCL 3 garbles")
        if any(size > limit for size, limit in zip(resource.extent, most, strict=True)):
            raise ConfigError(
                f"{resource.name} needs an image of {format_shape(resource.extent)} texels; "
                f"{device.name} allows {format_shape(most)}"
            )
    elif resource.nbytes > limits.max_buffer_bytes:
        raise ConfigError(
            f"{resource.name} needs a buffer of {format_bytes(resource.nbytes)}; {device.name} "
            f"allows {format_bytes(limits.max_buffer_bytes)}"
        )
    elif math.prod(resource.shape) > MOST_CELLS:
        raise ConfigError(
            f"{resource.name} has {math.prod(resource.shape):,} cells; kernels index with 32 bits "
            f"and reach {MOST_CELLS:,}"
        )


def too_many_items(cause: str, most: int) -> WorkgroupError:
    error = WorkgroupError(f"{cause}; use a smaller local size or block")
    error.most_items = most
    return error
