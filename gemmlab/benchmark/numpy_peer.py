"""NumPy on the host's cores, by the wall clock."""

import time
from functools import partial

import numpy as np

from gemmlab.arrays import Array
from gemmlab.benchmark.peer import Peer, Task


class NumPy(Peer):
    label = f"NumPy {np.__version__}"

    def __init__(self, task: Task) -> None:
        function = np.matmul if task.op == "gemm" else partial(getattr(np, task.op), axis=1)
        self._output: Array = function(*task.operands)
        self._call = partial(function, *task.operands, out=self._output)

    def time(self, calls: int) -> list[float]:
        seconds = []
        for _ in range(calls):
            start = time.perf_counter()
            self._call()
            seconds.append(time.perf_counter() - start)
        return seconds

    def output(self) -> Array:
        return self._output
