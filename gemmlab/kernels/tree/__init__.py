"""A workgroup joins a stretch of a row pairwise, in local memory; passes repeat until done."""

from gemmlab.kernels.blueprint import Blueprint
from gemmlab.kernels.common.reductions import Pass, chain_passes
from gemmlab.kernels.footprint import Blocks, ReductionFootprint
from gemmlab.kernels.variant import Setting, Variant
from gemmlab.problems import Reduce


class Tree(Variant):
    name = "tree"
    kind = "reduce"
    rank = 2
    summary = "a group halves its values in local memory until one is left, pass after pass"
    axes = ("i",)
    default_local_size = (128,)

    def blueprint(self, setting: Setting[Reduce]) -> Blueprint:
        items, rows = setting.local_size[0], Blocks(setting.problem.rows, 1, 1)

        def one_pass(length: int) -> Pass:
            terms = Blocks(length, 0, items, block=2, run=1)
            footprint = ReductionFootprint(rows, terms, cooperative=True)
            return Pass(footprint, setting.local_size, 4 * items)

        passes = [one_pass(setting.problem.length)]
        while passes[-1].outputs > 1:
            passes.append(one_pass(passes[-1].outputs))
        return chain_passes(setting, passes)


VARIANT = Tree()
