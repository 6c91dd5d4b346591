"""What a launch means in CUDA, on either device."""

import ctypes
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

from gemmlab.errors import CompileError, ConfigError
from gemmlab.languages.source import Source
from gemmlab.runtime.device import Device
from gemmlab.runtime.plan import Block, Launch, LocalMemory, Use, Value, passed_local_bytes, typed
from gemmlab.support.sizes import format_bytes, format_shape

#: What the compilers call the text that they are given.
UNIT = "kernel.cu"
#: The most that `__shared__` declarations of a fixed size may take, on every GPU.
STATIC_SHARED_BYTES = 48 << 10
STANDARD = (files(__package__) / "standard.h").read_text("utf-8")
_MOST_LOG_LINES = 30
#: Patterns for a compiler's complaint, and what it leaves unsaid.
_CURES = {
    r"""["']__(?:shfl(?:_up|_down|_xor)?|any|all|ballot)["']|'vote' without""": (
        "Since Volta, shuffles and votes take a mask, as in __shfl_down_sync(0xffffffff, x, 1)."
    ),
    r"""namespace "std" has no member|member (?:of|named .* namespace) 'std'""": (
        "Of the C++ library, kernels have only some limits, types, maths and traits here."
    ),
}


def rejected(source: Source, log: str) -> CompileError:
    """With NVRTC's `kernel.cu(12)` and the host compilers' `kernel.cu:12` as the user's line."""
    place = re.compile(rf"\b{re.escape(UNIT)}(?:\((\d+)\))?")
    log = place.sub(lambda at: source.filename + (f":{at[1]}" if at[1] else ""), log)
    lines = log.strip().splitlines()[:_MOST_LOG_LINES]
    cures = [cure for complaint, cure in _CURES.items() if re.search(complaint, log)]
    return source.rejected("\n".join([*lines, *cures]))


class Arguments:
    """A launch's arguments as a kernel takes them: an array of pointers to their values."""

    def __init__(self, launch: Launch, memory: Mapping[str, Any], sizes: Sequence[int]) -> None:
        """`sizes` are those of the compiled kernel's parameters."""
        given = {name: typed(each) for name, each in launch.arguments.items()}
        self.shared_bytes = passed_local_bytes(given)
        passed = {n: a for n, a in given.items() if not isinstance(a, LocalMemory)}
        self._values: list[ctypes.Array[ctypes.c_char]] = []
        places, own = [], []
        for name, argument in passed.items():
            data = _bytes_of(argument, memory)
            if isinstance(argument, Use) and argument.member_offset is not None:
                places.append(ctypes.addressof(self._values[-1]) + argument.member_offset)
                ctypes.memmove(places[-1], data, len(data))
                continue
            self._values.append(ctypes.create_string_buffer(data, len(data)))
            places.append(ctypes.addressof(self._values[-1]))
            if not name.startswith("gemmlab_"):  # those come last, and are the tracer's
                own.append(len(data))
        if own != list(sizes):
            raise CompileError(
                f"{launch.source.filename}: as it was compiled, {launch.entry} takes arguments of "
                f"{list(sizes)} bytes, and not {own}; if an #if on one of the compiler's own "
                "macros decides that, give the macro in `defines`"
            )
        #: Where the value of each parameter lies, and of each argument, which may be a member.
        self.parameters = _pointers([ctypes.addressof(each) for each in self._values])
        self.pointers = _pointers(places)
        #: For each, the size of the buffer that it points to, or 0.
        self.buffer_bytes = [
            memory[each.resource].resource.nbytes if isinstance(each, Use) else 0
            for each in passed.values()
        ]


def _pointers(addresses: Sequence[int]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(addresses))(*addresses)


def _bytes_of(argument: Value | Block | Use, memory: Mapping[str, Any]) -> bytes:
    if isinstance(argument, Use):
        return bytes(ctypes.c_void_p(memory[argument.resource].address))
    return argument.data if isinstance(argument, Block) else argument.tobytes()


def check_grid(launch: Launch, device: Device) -> None:
    limits = device.limits.max_groups
    if any(count > most for count, most in zip(launch.groups, limits, strict=True)):
        raise ConfigError(
            f"the grid has {format_shape(launch.groups)} blocks, and CUDA allows "
            f"{format_shape(limits)}; use larger blocks, or put the longest side on x"
        )


def check_shared_memory(static: int, dynamic: int, device: Device) -> None:
    if static > STATIC_SHARED_BYTES:
        raise ConfigError(
            f"a block declares {format_bytes(static)} of shared memory, and CUDA allows "
            f"{format_bytes(STATIC_SHARED_BYTES)}; more must be `extern __shared__`"
        )
    if static + dynamic > device.limits.local_memory_bytes:
        raise ConfigError(
            f"a block needs {format_bytes(static + dynamic)} of shared memory; {device.name} has "
            f"{format_bytes(device.limits.local_memory_bytes)}"
        )
