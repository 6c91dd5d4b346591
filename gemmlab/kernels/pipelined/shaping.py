"""Choosing the tile and the split of K for a shape."""

from gemmlab.kernels.common.products import parts_for_loop_cap
from gemmlab.kernels.variant import Choice
from gemmlab.problems import Gemm
from gemmlab.runtime.device import Device


def fit_to_shape(problem: Gemm, device: Device, tuned: Choice) -> Choice:
    local_size, params = tuned
    return local_size, params | {"split_k": parts_for_loop_cap(problem.k, device, 2)}
