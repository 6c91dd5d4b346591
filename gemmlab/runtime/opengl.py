"""OpenGL 4.3 compute shaders, through moderngl."""

import itertools
import re
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import moderngl
import numpy as np

from gemmlab.errors import DeviceError
from gemmlab.runtime import glsl, opengl_context
from gemmlab.runtime.backend import DeviceMemory, Program, Span, Step, Timed
from gemmlab.runtime.device import Device
from gemmlab.runtime.guards import GUARD_BYTES, Fill, GuardedBuffer
from gemmlab.runtime.limits import OPENGL_UNIT_LOCAL_BYTES
from gemmlab.runtime.messages import Inspect, Usage
from gemmlab.runtime.opengl_context import Context
from gemmlab.runtime.plan import Block, Launch, Resource, Use, Value, typed
from gemmlab.support.arrays import Array

_BETWEEN_KERNELS = (
    moderngl.SHADER_STORAGE_BARRIER_BIT
    | moderngl.SHADER_IMAGE_ACCESS_BARRIER_BIT
    | moderngl.TEXTURE_FETCH_BARRIER_BIT
)


class Buffer(GuardedBuffer):
    def __init__(self, context: Context, resource: Resource) -> None:
        super().__init__(resource)
        self._context = context
        self._handle = context.gl.buffer(reserve=self.allocated_bytes)
        self.cleanup.callback(self._handle.release)

    def store(self, fills: Sequence[Fill], data: Array | None) -> None:
        for start, size, word in fills:
            self._handle.write(np.full(size // 4, word), offset=start)
        if data is not None:
            self._handle.write(data, offset=GUARD_BYTES)
        self._context.check(f"{'clearing' if data is None else 'uploading'} {self.resource.name}")

    def bind(self, use: Use) -> None:
        size = self.bound_bytes(use, self._context.gl.info["GL_MAX_SHADER_STORAGE_BLOCK_SIZE"])
        self._handle.bind_to_storage_buffer(use.binding, offset=GUARD_BYTES, size=size)

    def fetch(self, start: int, size: int) -> Array:
        # Through a copy: a driver may move a buffer that is read back into slow host memory.
        staging = self._context.gl.buffer(reserve=size, dynamic=True)
        self._context.gl.copy_buffer(staging, self._handle, size, read_offset=start)
        data = np.empty(size, np.uint8)
        staging.read_into(data)
        staging.release()
        self._context.check(f"reading {self.resource.name}")
        return data


class Image(DeviceMemory):
    def __init__(self, context: Context, resource: Resource) -> None:
        super().__init__(resource)
        self._context = context
        create = context.gl.texture if len(resource.extent) == 2 else context.gl.texture3d
        dtype = "f2" if resource.dtype == "float16" else "f4"
        self._handle = create(resource.extent, resource.shape[-1], dtype=dtype)
        self.cleanup.callback(self._handle.release)
        self._handle.filter = (moderngl.NEAREST, moderngl.NEAREST)

    def write(self, data: Array) -> None:
        self._handle.write(data)
        self._context.check(f"uploading {self.resource.name}")

    def read(self) -> Array:
        data = np.empty(self.resource.shape, self.resource.dtype)
        self._handle.read_into(data)
        self._context.check(f"reading {self.resource.name}")
        return data

    def bind(self, use: Use) -> None:
        """As an image, and as a sampler of the same number: a shader may declare either."""
        self._handle.bind_to_image(use.binding, read=True, write=use.writes)
        self._handle.use(use.binding)


class Shader(Program):
    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.cleanup.callback(handle.release)


class Dispatch:
    """One launch with its arguments worked out, so that Python keeps up with a GPU."""

    def __init__(self, step: Step, device: Device, cleanup: ExitStack) -> None:
        launch, shader, memory = step
        self._program = shader.handle
        self._setters: list[Callable[[], None]] = [
            partial(memory[use.resource].bind, use) for use in launch.uses
        ]
        for name, argument in launch.arguments.items():
            # The compiler drops uniforms that the shader does not use.
            value, member = typed(argument), self._program.get(name, None)
            if isinstance(value, Value) and member is not None:
                # And the end of an array, from the last element that is used.
                used = value.numbers[: member.array_length * member.dimension]
                data = np.array(used, member.fmt[-1]).tobytes()
                self._setters.append(partial(member.write, data))
            elif isinstance(value, Block) and (value.storage == "buffer" or member is not None):
                buffer = self._program.ctx.buffer(value.data)
                cleanup.callback(buffer.release)
                self._setters.append(partial(_bind_block, buffer, value, member))
        self._first_group = self._program.get("first_group", None)
        self._pieces = glsl.dispatches(launch, device, self._first_group is not None)

    def bind(self) -> None:
        for setter in self._setters:
            setter()

    def run(self) -> None:
        if not self._pieces:  # Mesa drops an empty dispatch before compiling, unless it is indirect
            no_groups = self._program.ctx.buffer(bytes(12))
            self._program.run_indirect(no_groups)
            no_groups.release()
        for first, groups in self._pieces:
            if self._first_group is not None:
                self._first_group.value = first
            self._program.run(*groups)


def _bind_block(buffer: Any, block: Block, member: Any) -> None:
    if block.storage == "buffer":
        buffer.bind_to_storage_buffer(block.binding)
    else:
        member.binding = block.binding
        buffer.bind_to_uniform_block(block.binding)


class OpenGL(glsl.GlslBackend):
    timer, wall_clock = "OpenGL timer queries", "wall clock around glFinish"

    def __init__(self, device: Device) -> None:
        self._context = Context(*device.locator)
        self._gl = self._context.gl
        super().__init__(device)

    def compile(self, launch: Launch) -> Shader:
        text, filename = glsl.with_sentinel(launch.source.text, self.device), launch.source.filename
        try:
            shader = self._gl.compute_shader(text)
        except moderngl.Error as error:
            raise launch.source.rejected(_log(error, filename)) from None
        self._context.check(f"compiling {filename}")
        return Shader(shader)

    def allocate(self, resource: Resource) -> DeviceMemory:
        memory = (Image if resource.is_image else Buffer)(self._context, resource)
        self._context.check(f"allocating {resource.name}")
        return memory

    def run(self, spans: Sequence[Span]) -> Timed:
        steps = {id(step): step for span in spans for part in span for step in part}
        with ExitStack() as cleanup:
            dispatches = {key: Dispatch(step, self.device, cleanup) for key, step in steps.items()}
            if self.device.limits.loop_cap:
                self.sentinel.bind(Use("", binding=glsl.SENTINEL_BINDING))
            self._gl.finish()
            start, numbers, bound = time.perf_counter(), itertools.count(), None
            for span in spans:
                for position, part in enumerate(span):
                    for place, step in enumerate(part):
                        self._gl.memory_barrier(_BETWEEN_KERNELS)
                        if (dispatch := dispatches[id(step)]) is not bound:
                            (bound := dispatch).bind()
                        if position == place == 0:
                            self._context.mark(next(numbers))
                        dispatch.run()
                    self._context.mark(next(numbers))
            self._gl.memory_barrier()  # for reading back
            queueing = time.perf_counter() - start
            self._gl.finish()
            wall = time.perf_counter() - start
        names = dict.fromkeys(launch.source.filename for launch, _, _ in steps.values())
        self._context.check(f"running {', '.join(names)}")
        self._require_alive()
        times = map(self._context.marked_nanoseconds, itertools.count())
        marks = [list(itertools.islice(times, len(span) + 1)) for span in spans]
        self._context.check("reading the timer")
        parts = [[(b - a) * 1e-9 for a, b in itertools.pairwise(span)] for span in marks]
        return Timed(parts, wall, queueing)

    def inspect(self, request: Inspect) -> Usage:
        room = OPENGL_UNIT_LOCAL_BYTES if "H100" in self.device.name else None
        return Usage(unit_warps=self._context.unit_warps(), unit_local_bytes=room)

    def close(self) -> None:
        self._context.close()

    def _require_alive(self) -> None:
        """A context that the driver has reset reports no error, and just stops running commands."""
        sent = b"a pulse."
        source, copy = self._gl.buffer(sent), self._gl.buffer(bytes(8))
        self._gl.copy_buffer(copy, source)
        came = copy.read()
        source.release()
        copy.release()
        if came != sent:
            raise DeviceError(
                f"the driver of {self.device.name} gave up on the kernel, as it does with one "
                "that runs for too long; look for an endless loop, or use a smaller problem"
            )


def _log(error: Exception, filename: str) -> str:
    """The compiler's own words, with Mesa's `0:12(5)` and NVIDIA's `0(12)` as `file:12:5`."""
    log = re.sub(r"(?s)^.*?\n=+\n", "", str(error))
    log = re.sub(r"(?m)^0:(\d+)\((\d+)\)", lambda m: f"{filename}:{m[1]}:{m[2]}", log)
    return re.sub(r"(?m)^0\((\d+)\) ?", lambda m: f"{filename}:{m[1]}", log).strip()


list_devices, open_device = opengl_context.list_devices, OpenGL
