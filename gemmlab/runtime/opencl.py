"""OpenCL, through pyopencl."""

import ctypes
import itertools
import re
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyopencl as cl

from gemmlab.errors import CompileError, ConfigError, DeviceError
from gemmlab.languages.source import Source
from gemmlab.runtime.backend import Backend, DeviceMemory, Program, Span, Timed
from gemmlab.runtime.device import Device
from gemmlab.runtime.guards import GUARD_BYTES, Fill, GuardedBuffer
from gemmlab.runtime.limits import check_local_memory, too_many_items
from gemmlab.runtime.messages import Inspect, Usage
from gemmlab.runtime.opencl_devices import list_devices, version_in
from gemmlab.runtime.plan import (
    Argument,
    Block,
    Launch,
    LocalMemory,
    Resource,
    Use,
    passed_local_bytes,
    typed,
)
from gemmlab.runtime.ptxas import usage_in
from gemmlab.support.arrays import Array
from gemmlab.support.sizes import format_shape

_SM_90A_MARK = "//sm_90a "
_MACH_TICK_NANOSECONDS = 125 / 3
#: Profiling costs each launch a few microseconds. So many repay a detour through a plain queue.
_LONG_PART = 8
#: A kernel, its arguments, and its global and local sizes.
_Call = tuple[Any, list[Any], tuple[int, ...], tuple[int, ...]]


class Buffer(GuardedBuffer):
    def __init__(self, queue: Any, resource: Resource) -> None:
        # Oclgrind takes a sub-buffer for its parent, so guard bands would hide overruns from it.
        super().__init__(resource, 0 if queue.device.platform.name == "Oclgrind" else GUARD_BYTES)
        self._queue = queue
        self._whole = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, self.allocated_bytes)
        self.handle = self._whole.get_sub_region(self.band_bytes, self.padded_bytes)
        self.cleanup.callback(self._whole.release)
        self.cleanup.callback(self.handle.release)

    def store(self, fills: Sequence[Fill], data: Array | None) -> None:
        for start, size, word in fills:
            cl.enqueue_fill_buffer(self._queue, self._whole, word, start, size).wait()
        if data is not None:
            cl.enqueue_copy(self._queue, self.handle, data)

    def fetch(self, start: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        cl.enqueue_copy(self._queue, data, self._whole, src_offset=start)
        return data


class Image(DeviceMemory):
    def __init__(self, queue: Any, resource: Resource) -> None:
        super().__init__(resource)
        self._queue = queue
        order = cl.channel_order.RGBA if resource.shape[-1] == 4 else cl.channel_order.R
        kind = cl.channel_type.HALF_FLOAT if resource.dtype == "float16" else cl.channel_type.FLOAT
        self.handle = cl.create_image(
            queue.context, cl.mem_flags.READ_WRITE, cl.ImageFormat(order, kind), resource.extent
        )
        self.cleanup.callback(self.handle.release)
        self._all: dict[str, Any] = {"origin": (0, 0, 0), "region": (*resource.extent, 1)[:3]}

    def write(self, data: Array) -> None:
        cl.enqueue_copy(self._queue, self.handle, data, **self._all)

    def read(self) -> Array:
        data = np.empty(self.resource.shape, self.resource.dtype)
        cl.enqueue_copy(self._queue, data, self.handle, **self._all)
        return data


@dataclass(eq=False)
class Kernel(Program):
    #: pyopencl frees it, and its program, with the last reference.
    handle: Any
    #: The local memory of its own arrays, without that of its arguments.
    local_memory_bytes: int


class OpenCL(Backend):
    timer, wall_clock = "OpenCL events", "wall clock around clFinish"

    def __init__(self, device: Device) -> None:
        platform, index = device.locator
        self._device = device
        self._handle = cl.get_platforms()[platform].get_devices()[index]
        with _reporting("opening the device"):
            self._context = cl.Context([self._handle])
            profiling = cl.command_queue_properties.PROFILING_ENABLE
            self._queue = cl.CommandQueue(self._context, properties=profiling)
            self._plain_queue = cl.CommandQueue(self._context)
        if self._handle.platform.name == "Oclgrind":  # a simulator would take long to calibrate
            self.timer_scales = ()
        elif "Apple" in device.driver:
            self.timer_scales = (1.0, _MACH_TICK_NANOSECONDS)

    def compile(self, launch: Launch) -> Kernel:
        try:
            program = cl.Program(self._context, launch.source.text).build(
                [] if launch.source.is_optimized else ["-cl-opt-disable"]
            )
            if retargets := _SM_90A_MARK in launch.source.text:
                program = self._for_sm_90a(program)
        except cl.Error as error:
            log = _build_log(str(error), launch.source.filename)
            if "NVIDIA" in self._device.vendor:  # its messages ignore #line
                log = _counted_from_body(log, launch.source)
            raise launch.source.rejected(log) from None
        names = program.get_info(cl.program_info.KERNEL_NAMES).split(";")
        if launch.entry not in names:
            raise CompileError(
                f"{launch.source.filename} has no __kernel named {launch.entry}; "
                f"it has: {', '.join(names) or 'none'}"
            )
        kernel = cl.Kernel(program, launch.entry)
        used = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, self._handle)
        if not retargets:  # there the assembler has judged it, and OpenCL's figure is too low
            check_local_memory(used, self._device, launch.local_memory_limit)
        if kernel.num_args != len(launch.arguments):
            raise CompileError(
                f"{launch.source.filename}: as this driver reads it, {launch.entry} takes "
                f"{kernel.num_args} arguments, and not {len(launch.arguments)}; if an #if on one "
                "of the driver's own macros decides that, give the macro in `defines`"
            )
        return Kernel(kernel, used)

    def allocate(self, resource: Resource) -> DeviceMemory:
        with _reporting(f"allocating {resource.name}"):
            return (Image if resource.is_image else Buffer)(self._queue, resource)

    def run(self, spans: Sequence[Span]) -> Timed:
        steps = {id(step): step for span in spans for part in span for step in part}
        calls = {key: self._prepare(*step) for key, step in steps.items()}
        with _reporting("running the kernel"):
            start = time.perf_counter()
            events = [
                [self._enqueue_all([calls[id(step)] for step in part]) for part in span]
                for span in spans
            ]
            queueing = time.perf_counter() - start
            self._queue.finish()
            wall = time.perf_counter() - start
            marks = [
                [span[0][0].profile.start, *(last.profile.end for _, last in span)]
                for span in events
            ]
        parts = [[(b - a) * 1e-9 for a, b in itertools.pairwise(span)] for span in marks]
        return Timed(parts, wall, queueing)

    def inspect(self, request: Inspect) -> Usage:
        launch = request.launch
        if "cl_nv_compiler_options" not in self._handle.extensions:
            return Usage()
        # The assembler says nothing of a program that the driver has cached.
        text = f"{launch.source.text}\n__kernel void unique_{uuid.uuid4().hex}() {{}}\n"
        with _reporting("asking for the kernel's registers"):
            program = cl.Program(self._context, text).build(["-cl-nv-verbose"])
            log = program.get_build_info(self._handle, cl.program_build_info.LOG)
            ptx = program.get_info(cl.program_info.BINARIES)[0].decode(errors="replace")
        capability = (
            self._handle.compute_capability_major_nv,
            self._handle.compute_capability_minor_nv,
        )
        # The program that really runs is assembled again, with more in it.
        told = Usage() if _SM_90A_MARK in text else usage_in(log, launch.entry)
        ptx = re.sub(r"(?s)(//[^\n]*\n)?\.(visible \.)?entry unique_.*", "", ptx).rstrip("\0")
        return replace(told, capability=capability, assembly=ptx.replace(_SM_90A_MARK, ""))

    def close(self) -> None:
        self._queue.finish()

    def _for_sm_90a(self, program: Any) -> Any:
        """Load NVIDIA's PTX again, with the marked instructions that only this target has."""
        ptx = program.get_info(cl.program_info.BINARIES)[0].decode(errors="replace")
        version = re.search(r"\.version (.*)", ptx)
        # Assemblers before PTX 8.6 encode the strides of a tensor map wrongly.
        if not version or version_in(version[1]) < [8, 6] or ".target sm_90" not in ptx:
            raise CompileError("instructions for sm_90a need a Hopper GPU and PTX 8.6 or newer")
        ptx = ptx.replace(".target sm_90", ".target sm_90a").replace(_SM_90A_MARK, "")
        return cl.Program(self._context, [self._handle], [ptx.encode()]).build()

    def _prepare(self, launch: Launch, program: Kernel, memory: dict[str, Any]) -> _Call:
        kernel, local = program.handle, launch.local_size
        most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._handle)
        # NVIDIA answers 256 for any kernel, yet runs larger groups and refuses what it cannot.
        if np.prod(local) > most and "NVIDIA" not in self._device.vendor:
            raise too_many_items(
                f"local size {format_shape(local)} is {np.prod(local)} work-items; for this kernel "
                f"{self._device.name} allows {most}",
                most,
            )
        if passed := passed_local_bytes(launch.arguments):
            check_local_memory(program.local_memory_bytes + passed, self._device)
        arguments = [_argument(value, memory) for value in launch.arguments.values()]
        grid = tuple(groups * size for groups, size in zip(launch.groups, local, strict=True))
        return kernel, arguments, grid, local

    def _enqueue_all(self, calls: Sequence[_Call]) -> tuple[Any, Any]:
        """The first one's event and the last one's."""
        queues = [self._queue] * len(calls)
        if len(calls) >= _LONG_PART:
            queues[1:-1] = [self._plain_queue] * (len(calls) - 2)
        events: list[Any] = []
        latest: dict[int, _Call] = {}
        for number, (call, queue) in enumerate(zip(calls, queues, strict=True)):
            kernel, arguments, grid, local = call
            if latest.get(id(kernel)) is not call:
                latest[id(kernel)] = call
                for position, argument in enumerate(arguments):
                    kernel.set_arg(position, argument)
            is_inside = 1 < number < len(calls) - 2 and queue is self._plain_queue
            if is_inside and _enqueue_without_event(queue, kernel, grid, local):
                continue
            awaited = None
            if number and queue is not queues[number - 1]:
                queues[number - 1].flush()  # as waiting for another queue's event demands
                awaited = events[-1:]
            events.append(self._enqueue(queue, kernel, grid, local, awaited))
        return events[0], events[-1]

    def _enqueue(
        self, queue: Any, kernel: Any, grid: tuple[int, ...], local: tuple[int, ...], awaited: Any
    ) -> Any:
        try:
            return cl.enqueue_nd_range_kernel(queue, kernel, grid, local, None, awaited)
        except cl.Error as error:
            too_big = (cl.status_code.OUT_OF_RESOURCES, cl.status_code.INVALID_WORK_GROUP_SIZE)
            if error.code not in too_big:
                raise
            raise too_many_items(
                f"{self._device.name} lacks the registers to run this kernel with local size "
                f"{format_shape(local)} ({error})",
                int(np.prod(local)) // 2,
            ) from None


def _enqueue_without_event(
    queue: Any, kernel: Any, grid: tuple[int, ...], local: tuple[int, ...]
) -> bool:
    """Whether it was taken. pyopencl always asks for an event, which costs NVIDIA's GPUs 1.7 µs."""
    sizes = ctypes.c_size_t * len(grid)
    handles = ctypes.c_void_p(queue.int_ptr), ctypes.c_void_p(kernel.int_ptr)
    launch = len(grid), None, sizes(*grid), sizes(*local)
    return not _loader().clEnqueueNDRangeKernel(*handles, *launch, 0, None, None)


@cache
def _loader() -> ctypes.CDLL:
    """The OpenCL loader that pyopencl has loaded, which in a wheel is a copy of its own."""
    if sys.platform != "win32":  # a library's symbols include those of the libraries that it needs
        return ctypes.CDLL(cl._cl.__file__)
    mapped = (Path(each.path) for each in psutil.Process().memory_maps())
    loaders = [each for each in mapped if each.match("opencl*.dll")]
    return ctypes.CDLL(str(min(loaders, key=lambda each: "pyopencl" not in str(each))))


def _argument(argument: Argument, memory: dict[str, Any]) -> Any:
    match value := typed(argument):
        case Use(by_value=True):
            return memory[value.resource].read().tobytes()
        case Use():
            return memory[value.resource].handle
        case LocalMemory():
            return cl.LocalMemory(value.nbytes)
        case Block():
            return value.data
    return value.tobytes()


@contextmanager
def _reporting(doing: str) -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        if error.code == cl.status_code.IMAGE_FORMAT_NOT_SUPPORTED:  # only RGBA is promised
            raise ConfigError(
                f"the device lacks an image format, found {doing}; use buffers"
            ) from None
        raise DeviceError(f"OpenCL failed while {doing}: {error}") from None


def _build_log(message: str, filename: str) -> str:
    """The compiler's own words, without pyopencl's frame or the driver's temporary file."""
    log = re.sub(r"(?s)^.*?Build on <pyopencl.*?>:\n|\n\(options: .*", "", message)
    log = re.sub(r"(?m)^\d+(?=:\d+:\d+: )", "<source>", log)  # Intel numbers its programs
    log = re.sub(r" <Spelling=[^>]*>+", "", log)  # where a macro's text stands
    return re.sub(r"(?:\S*[/\\]\S*\.cl|<kernel>|<source>|input\.cl)(?=:\d)", filename, log).strip()


def _counted_from_body(log: str, source: Source) -> str:
    before = source.text.count("\n") - source.body.count("\n")

    def renumber(place: re.Match[str]) -> str:
        line = int(place[1])
        return f"{source.filename}:{line - before}" if line > before else f"prelude:{line}"

    return re.sub(rf"{re.escape(source.filename)}:(\d+)", renumber, log)


open_device = OpenCL
__all__ = ["list_devices", "open_device"]
