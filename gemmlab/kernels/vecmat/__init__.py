"""A few rows times a large matrix, where the whole cost is reading B once."""

from gemmlab.kernels.common.products import product_footprint
from gemmlab.kernels.common.split_k import SPLIT_K, Parts, parts_for_loop_cap, split_product
from gemmlab.planning.blueprint import Blueprint
from gemmlab.planning.footprint import Blocks, Sweep
from gemmlab.planning.variant import Choice, Parameter, Setting, Variant, parameters
from gemmlab.problems import Gemm, Precision
from gemmlab.runtime.device import Device
from gemmlab.support.sizes import cdiv, next_power_of_two


class Vecmat(Variant):
    name = "vecmat"
    kind = "gemm"
    rank = 21
    summary = "few rows: streams B once, with the group's items sharing out K"
    precisions = ("fp32", "mixed", "bf16")
    axes = ("n", "k")
    default_local_size = (16, 16)
    parameters = parameters(
        Parameter("rows", (1, 2, 4, 8, 16), 1, "rows of C per work-item"), SPLIT_K
    )

    def suggest(self, problem: Gemm, device: Device, precision: Precision) -> Choice:
        rows = min(next_power_of_two(problem.m), 8)
        if device.kind == "cpu":
            parts = parts_for_loop_cap(problem.k, device, 1)
            return (16, 1), {"rows": rows, "split_k": parts}
        rows = 4 if problem.m > 8 else rows  # for more groups, and so no split
        # In a transposed B, 4 across leave a warp 8 items along K: 128 bytes of each column.
        widest, most_sharing = (4, 128) if "B" in problem.transposed else (8, 256)
        across = min(next_power_of_two(cdiv(problem.n, 4)), widest)
        items = min(1024 // rows, device.limits.max_local_items)
        sharing = min(items // across, next_power_of_two(cdiv(problem.k, 16)), most_sharing)
        across = max(across, min(64 // sharing, next_power_of_two(cdiv(problem.n, 4))))
        groups = problem.batch * cdiv(problem.m, rows) * cdiv(problem.n, 4 * across)
        wanted = items * device.limits.compute_units // (across * sharing)
        parts = min(wanted // max(groups, 1), problem.k // (16 * sharing))
        return (across, sharing), {"rows": rows, "split_k": max(parts, 1)}

    def blueprint(self, setting: Setting[Gemm]) -> Blueprint:
        problem, (x, y, _), rows = setting.problem, setting.local_size, setting.params["rows"]
        down, across = Blocks(problem.m, 1, 1, rows), Blocks(problem.n, 0, x, 4)
        shared_k = Sweep(Parts(setting, 4 * y).length, 1, y, takers=y, run=4)
        footprint = product_footprint(problem, down, across, k_step=4 * y, k_spread=shared_k)
        local_bytes = 16 * rows * x * y if y > 1 else 0
        return split_product(setting, footprint, local_bytes)
