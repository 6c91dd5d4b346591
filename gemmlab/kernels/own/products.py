"""A user's GEMM. What its kernel takes decides which problems it can serve."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from gemmlab.arrays import Array
from gemmlab.errors import ConfigError
from gemmlab.kernels.blueprint import Blueprint, Stage, Tensor
from gemmlab.kernels.common.products import product_footprint, result_axes
from gemmlab.kernels.footprint import Blocks
from gemmlab.kernels.own.kernel import Options, OwnKernel
from gemmlab.kernels.own.program import Program
from gemmlab.kernels.variant import Setting
from gemmlab.layouts import BlockedLayout, Digit, Layout, row_major
from gemmlab.layouts.panels import column_panels, row_panels
from gemmlab.layouts.tiles import tiled_a, tiled_b, tiled_c
from gemmlab.problems import Gemm
from gemmlab.runtime.plan import Argument, Launch, Use

_AXES = {"A": "gmk", "B": "gkn", "C": "gmn"}
_IMAGES: dict[str, Callable[..., Layout]] = {"A": tiled_a, "B": tiled_b, "C": tiled_c}
_PANELS: dict[str, Callable[..., Layout]] = {"A": row_panels, "B": column_panels}
_LAYOUTS = ("row_major", "column_major", "panels", "image")


class OwnProduct(OwnKernel):
    def __init__(self, program: Program, options: Options) -> None:
        self.axes = options.axes or ("n", "m")
        if sorted(self.axes) != ["m", "n"]:
            raise ConfigError(f"axes must be ('n', 'm') or ('m', 'n'), not {options.axes}")
        if options.op:
            raise ConfigError(f"op is for reductions, and {program.filename} is a GEMM")
        self._layouts = _choose_layouts(program, options.layouts)
        super().__init__(program, options, local_size=(8, 8), block=(1, 1))

    def blueprint(self, setting: Setting[Gemm]) -> Blueprint:
        problem, size = setting.problem, setting.local_size
        self._require_arguments(problem)
        down, across = self.axes.index("m"), self.axes.index("n")
        rows, columns = self.block(setting)
        footprint = product_footprint(
            problem,
            Blocks(problem.m, down, size[down], block=rows),
            Blocks(problem.n, across, size[across], block=columns),
            k_step=4 if self._layouts["A"] == "image" else 1,
        )
        a = self._operand(setting, "A", problem.left_shape, problem.left, "a_step")
        b = self._operand(setting, "B", problem.right_shape, problem.right, "b_step")
        c = self._operand(setting, "C", (problem.batch, problem.m, problem.n))
        tensors = (a, b, c, *self._addends(setting))
        offered: dict[str, Argument] = {
            "M": problem.m,
            "N": problem.n,
            "K": problem.k,
            "batch": problem.batch,
            "a_step": _step(a),
            "b_step": _step(b),
            "alpha": problem.alpha,
            "beta": problem.beta,
            **{tensor.name: Use(tensor.name, writes=tensor is c) for tensor in tensors},
        }
        source = self.program.source(setting, size, setting.precision)
        arguments = self.program.arguments(offered)
        launch = Launch("product", source, "gemm", footprint.groups, size, arguments)
        footprint = replace(footprint, batched=(_step(a) > 0, _step(b) > 0))
        return Blueprint(tensors, (Stage(launch, footprint),), trusted=False)

    def _require_arguments(self, problem: Gemm) -> None:
        takes = self.program.signature
        batches = any(name in takes for name in ("batch", "a_step", "b_step"))
        needs = {
            "a batch, whose members lie along launch axis 2": (
                problem.batch > 1 and not batches and ["int batch"]
            ),
            "an alpha": problem.alpha != 1 and ["float alpha"],
            "a beta": problem.beta and ["float beta", "the buffer C_in"],
            "a bias": problem.bias is not None and ["the buffer bias"],
        }
        for feature, declarations in needs.items():
            if missing := [each for each in declarations or () if each.split()[-1] not in takes]:
                raise ConfigError(
                    f"the problem has {feature}, so the kernel must take {' and '.join(missing)}"
                )

    def _operand(
        self,
        setting: Setting[Gemm],
        name: str,
        shape: tuple[int, int, int],
        values: Callable[[], Array] | None = None,
        step: str = "",
    ) -> Tensor:
        if step not in self.program.signature or self._layouts[name] == "image":
            shape = (setting.problem.batch, *shape[1:])  # even a shared one, once per member
        layout = _layout(self._layouts[name], name, shape)
        if values is None:
            return Tensor(name, "output", layout, setting.precision.storage)
        upload = lambda: np.broadcast_to(values(), shape)  # noqa: E731
        return Tensor(name, "input", layout, setting.precision.storage, upload)

    def _addends(self, setting: Setting[Gemm]) -> list[Tensor]:
        """Those that the kernel takes, as zeros where the problem has none."""
        problem, storage = setting.problem, setting.precision.storage
        whole, row = row_major(result_axes(problem)), row_major({"g": 1, "m": 1, "n": problem.n})
        addend = problem.addend if problem.beta else lambda: np.zeros(whole.shape, np.float32)
        bias = np.zeros(problem.n, np.float32) if problem.bias is None else problem.bias
        both = (
            Tensor("C_in", "input", whole, storage, addend),
            Tensor("bias", "input", row, storage, lambda: bias),
        )
        return [tensor for tensor in both if tensor.name in self.program.signature]


def _choose_layouts(program: Program, chosen: str | Mapping[str, str] | None) -> dict[str, str]:
    takes = program.signature.takes
    if isinstance(chosen, str):
        chosen = dict.fromkeys("AB" if chosen == "panels" else "ABC", chosen)
    layouts = {name: "image" if takes[name].form == "image" else "row_major" for name in _AXES}
    for name, layout in (chosen or {}).items():
        if name not in _AXES:
            raise ConfigError(f"layouts names {name!r}; the operands are A, B and C")
        if layout not in _LAYOUTS or (name, layout) == ("C", "panels"):
            allowed = [each for each in _LAYOUTS if (name, each) != ("C", "panels")]
            raise ConfigError(f"{name} has no layout {layout!r}; it takes {', '.join(allowed)}")
        if (layout == "image") != (takes[name].form == "image"):
            raise ConfigError(
                f"layouts makes {name} {layout!r}, but {program.filename} declares it as "
                f"{'a buffer' if layout == 'image' else 'an image'}"
            )
        layouts[name] = layout
    for name in takes.keys() & {"C_in", "bias"}:
        if takes[name].form == "image":
            raise ConfigError(f"{name} is always a row-major buffer, never an image")
    return layouts


def _layout(layout: str, operand: str, shape: tuple[int, int, int]) -> Layout:
    if layout == "image":
        return _IMAGES[operand](*shape)
    if layout == "panels":
        return _PANELS[operand](*shape, 4)
    logical = dict(zip(_AXES[operand], shape, strict=True))
    if layout == "row_major":
        return row_major(logical)
    member, row, column = (Digit(axis, size) for axis, size in logical.items())
    return BlockedLayout(logical, {"row": [member, column], "column": [row]})


def _step(tensor: Tensor) -> int:
    """The cells from one member to the next: 0 where all members share one matrix."""
    members = tensor.layout.shape[0]
    return tensor.layout.packed_size // members if members > 1 else 0
