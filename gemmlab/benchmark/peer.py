"""What a peer library must do to be measured, and the process in which it does it."""

import importlib
import multiprocessing
from abc import ABC, abstractmethod
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

from gemmlab.arrays import Array
from gemmlab.errors import DeviceError
from gemmlab.runtime.device import Device


@dataclass(frozen=True)
class Task:
    """Contiguous operands in their storage type: (A, B) as stacks of matrices, or (X,) as rows."""

    op: str  # "gemm", "sum", "mean" or "max"
    operands: tuple[Array, ...]
    device: Device


class Peer(ABC):
    """Lives in a process of its own, like every user of a driver."""

    #: The library and its version.
    label: str

    @abstractmethod
    def __init__(self, task: Task) -> None:
        """Upload the operands."""

    @abstractmethod
    def time(self, calls: int) -> list[float]:
        """The seconds of each of so many calls, one straight after the other."""

    @abstractmethod
    def output(self) -> Array: ...


class PeerProcess:
    """`path` is "module:Class", imported in the other process only."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def load(self, task: Task) -> str:
        return str(self._call(_load, self._path, task))

    def time(self, calls: int) -> list[float]:
        return list(self._call(_ask, "time", calls))

    def output(self) -> Array:
        output: Array = self._call(_ask, "output")
        return output

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _call(self, function: Any, *arguments: object) -> Any:
        try:
            return self._pool.submit(function, *arguments).result()
        except BrokenExecutor:
            raise DeviceError("its process crashed") from None


_loaded: list[Peer] = []


def _load(path: str, task: Task) -> str:
    module, name = path.split(":")
    _loaded.clear()
    try:
        _loaded.append(getattr(importlib.import_module(module), name)(task))
    except Exception as error:  # whatever an optional library raises, it is just left out
        raise DeviceError(f"{type(error).__name__}: {error}") from None
    return _loaded[0].label


def _ask(method: str, *arguments: object) -> Any:
    return getattr(_loaded[0], method)(*arguments)
