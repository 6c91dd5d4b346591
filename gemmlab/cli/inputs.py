"""From the command line's words to a problem, and to the kernels that are to run it."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from gemmlab.apis import backends_for
from gemmlab.cli.options import read_settings
from gemmlab.cli.own_kernel import OwnKernelFlags
from gemmlab.cli.printing import complain
from gemmlab.errors import ConfigError
from gemmlab.kernels.catalogue import find_variant
from gemmlab.planning.variant import Variant
from gemmlab.problems import Call, Gemm, Problem, Reduce
from gemmlab.support.arrays import Array
from gemmlab.support.sizes import format_shape, parse_shape
from gemmlab.workloads import Layer, Workload
from gemmlab.workloads.networks import NETWORKS
from gemmlab.workloads.shapes import parse_axes

_OF_PRODUCTS = "batch", "transpose_a", "transpose_b", "alpha", "beta", "c", "bias"
_SIZES = r"[-\d\sxX×*,.()\[\]]*"
#: Such files are taken for kernels, to be told how to port them.
_FOREIGN_SUFFIXES = (".wgsl", ".metal", ".hlsl")
_about_the_problem = partial(typer.Option, rich_help_panel="The problem")


@dataclass(frozen=True)
class Inputs(OwnKernelFlags):
    words: Annotated[
        list[str],
        typer.Argument(
            help="`a.npy b.npy`, or MxNxK for random operands (`512` is 512x512x512). With --op, "
            "one file or one shape. A network is `layers.csv`, `model.onnx`, `model.gguf`, "
            "`resnet50`, `mobilenet` or `transformer`. A kernel's file here is the one to run.",
            metavar="INPUTS",
            show_default=False,
        ),
    ]
    op: Annotated[
        str | None, _about_the_problem(help="Reduce instead of multiplying: sum, mean, max or min.")
    ] = None
    axis: Annotated[
        str | None, _about_the_problem(help="The axes to reduce, as in 1 or 0,2. By default all.")
    ] = None
    batch: Annotated[
        str | None, _about_the_problem(help="The batch of random products, as in 8 or 2x4.")
    ] = None
    transpose_a: Annotated[bool, _about_the_problem("--transpose-a", help="Use aᵀ.")] = False
    transpose_b: Annotated[bool, _about_the_problem("--transpose-b", help="Use bᵀ.")] = False
    alpha: Annotated[float, _about_the_problem(help="The factor of the product.")] = 1.0
    beta: Annotated[float | None, _about_the_problem(help="The factor of --c. By default 1.")] = (
        None
    )
    c: Annotated[Path | None, _about_the_problem("--c", help="A .npy file to add.")] = None
    bias: Annotated[Path | None, _about_the_problem(help="A .npy file, a value a column.")] = None
    seed: Annotated[int, _about_the_problem(help="Seeds random operands and a search.")] = 0
    size: Annotated[
        list[str] | None,
        _about_the_problem(
            help="Set an ONNX model's symbolic size, or a GGUF model's tokens. Repeatable.",
            metavar="NAME=VALUE",
        ),
    ] = None
    layer: Annotated[
        str | None, _about_the_problem(help="Take only the network's layer of this name.")
    ] = None
    expect: Annotated[
        list[str] | None,
        _about_the_problem(
            help="Makes it a call: an output and its right values. Each --argument is then a "
            ".npy file, a number or an expression.",
            metavar="NAME=FILE",
        ),
    ] = None
    rtol: Annotated[float | None, _about_the_problem(help="A call's relative tolerance.")] = None
    atol: Annotated[float | None, _about_the_problem(help="A call's absolute tolerance.")] = None
    flops: Annotated[float | None, _about_the_problem(help="A call's operations, for a rate.")] = (
        None
    )

    def subject(self) -> Problem | Workload:
        """The whole network, or else the one problem."""
        return self.workload if self.workload and self.layer is None else self.problem

    def layers_for(self, variants: Sequence[str | Variant]) -> list[Layer]:
        """The network's layers that all these kernels are for."""
        assert self.workload
        kinds = {find_variant(each).kind for each in variants if each != "auto"}
        if layers := [layer for layer in self.workload.layers if kinds <= {layer.source.kind}]:
            return layers
        raise ConfigError(f"the network has no layer for a {' and a '.join(sorted(kinds))} kernel")

    def precision(self, given: str | None) -> str | None:
        """The one asked for, or else that in which a model stores the chosen layer."""
        if given or not self.workload or self.layer is None:
            return given
        stored = _layer_of(self.workload, self.layer, self.kind).precision
        if (stored or "fp32") in self.workload.stand_ins.values():
            complain(self.workload.stand_in_note)
        return stored

    @cached_property
    def workload(self) -> Workload | None:
        words = [word for word in self.words if not _is_kernel_file(word)]
        if not any(map(names_a_network, words)):
            self._refuse("is for a network, such as model.onnx", "size", "layer")
            return None
        if len(words) > 1:
            raise ConfigError(f"name one network, and no operands beside it: {' '.join(words)}")
        self._refuse("is not for a network", "op", "axis", "expect", *_OF_PRODUCTS)
        suffix, sizes = Path(words[0]).suffix.lower(), read_settings("--size", self.size)
        if suffix == ".onnx":
            return Workload.from_onnx(words[0], sizes)
        if suffix == ".gguf":
            if sizes.keys() - {"tokens"}:
                raise ConfigError("a GGUF model has one size; write --size tokens=8")
            return Workload.from_gguf(words[0], **sizes)
        self._refuse("is for an ONNX model, or a GGUF one", "size")
        return (Workload.shipped if words[0] in NETWORKS else Workload.from_csv)(words[0])

    @cached_property
    def problem(self) -> Problem:
        if self.workload:
            return _layer_of(self.workload, self.layer, self.kind).build()
        words = [word for word in self.words if not _is_kernel_file(word)]
        if self.expect:
            return self._call(words)
        self._refuse("is for a call; add --expect y=y.npy", "rtol", "atol", "flops")
        if not words:
            raise ConfigError("name the operands too: a.npy b.npy, or a shape such as 64x64x64")
        shape = None
        others = [w for w in words if not re.fullmatch(_SIZES, w) or Path(w).is_file()]
        if others and len(others) < len(words) and not others[0].lower().endswith(".npy"):
            raise ConfigError(
                f"{others[0]} is neither part of a shape nor a kernel's file, whose name ends in "
                ".cl, .comp for GLSL, or .cu; rename it"
            )
        if not others:
            shape = parse_shape("the shape", " ".join(words))
        elif self.batch is not None:
            raise ConfigError("--batch is for random operands; a file's batch is its leading axes")
        return self._product(words, shape) if self.op is None else self._reduction(words, shape)

    def variants(self, names: list[str]) -> list[str | Variant]:
        """The named variants, and then the kernel files among the inputs."""
        names = names + [word for word in self.words if _is_kernel_file(word)]
        files = dict.fromkeys(filter(_is_kernel_file, names))
        if not files:
            flags = (each.name for each in fields(OwnKernelFlags))
            self._refuse("is for a .cl or .comp file, or a .cu one", *flags)
        kernels = {file: self.own_kernel(Path(file), self.problem, self.op) for file in files}
        return [kernels.get(name, name) for name in names]

    def variant(self, name: str | None) -> str | Variant:
        first, *others = self.variants([name] if name else []) or ["auto"]
        if others:
            raise ConfigError("this command takes one kernel; `gemmlab compare` takes several")
        return first

    def protect(self, variants: Sequence[str | None], *outputs: Path | None) -> None:
        """Refuse, before any work is done, to write over an input or twice to one file."""
        named = [text.partition("=")[2] for text in (*(self.expect or ()), *(self.argument or ()))]
        words = [word for word in self.words if word not in NETWORKS]
        kernels = [each for each in variants if each and _is_kernel_file(each)]
        inputs = (*words, *kernels, *named, self.c, self.bias)
        taken = {Path(each).expanduser().resolve() for each in inputs if each}
        for output in (each.expanduser() for each in outputs if each):
            if output.resolve() in taken:
                raise ConfigError(f"{output} is named twice, and would be overwritten; rename one")
            taken.add(output.resolve())

    def _product(self, words: list[str], shape: tuple[int, ...] | None) -> Gemm:
        self._refuse("is for a reduction; add --op sum", "axis")
        if shape is None:
            a, b = _load_each(words, 2, "a product takes two files, and --op reduces one")
            a, b = _transposed(a, self.transpose_a), _transposed(b, self.transpose_b)
        else:
            if len(shape) not in (1, 3):
                raise ConfigError(
                    f"a product's shape is MxNxK, or one size for all three, not "
                    f"{format_shape(shape)}; --batch adds a batch, and --op reduces any shape"
                )
            m, n, k = shape * (3 // len(shape))
            batch = None if self.batch is None else parse_shape("--batch", self.batch)
            lying = {"transpose_a": self.transpose_a, "transpose_b": self.transpose_b}
            random = Gemm.random(m, n, k, batch=batch, seed=self.seed, **lying)
            if (self.alpha, self.beta, self.c, self.bias) == (1, None, None, None):
                return random
            a, b = random.a, random.b
        c, bias = (None if path is None else _load(path) for path in (self.c, self.bias))
        beta = float(c is not None) if self.beta is None else self.beta
        return Gemm(a, b, alpha=self.alpha, beta=beta, c=c, bias=bias)

    def _reduction(self, words: list[str], shape: tuple[int, ...] | None) -> Reduce:
        assert self.op is not None
        self._refuse("is for a product, and --op asks for a reduction", *_OF_PRODUCTS)
        axis = parse_axes(self.axis or "all", "--axis")
        if shape is not None:
            return Reduce.random(shape, op=self.op, axis=axis, seed=self.seed)
        (x,) = _load_each(words, 1, "a reduction takes one file")
        return Reduce(x, op=self.op, axis=axis)

    def _call(self, words: list[str]) -> Call:
        self._refuse("is not for a call, which --expect asks for", "op", "axis", *_OF_PRODUCTS)
        if words:
            raise ConfigError(f"a call's arrays have names; write --argument NAME={words[0]}")
        arguments = {
            name: _load(Path(given)) if str(given).lower().endswith(".npy") else given
            for name, given in self.arguments.items()
        }
        files = read_settings("--expect", self.expect)
        expect = {name: _load(Path(str(file))) for name, file in files.items()}
        return Call(arguments, expect=expect, rtol=self.rtol, atol=self.atol, flops=self.flops)

    def _refuse(self, cause: str, *fields: str) -> None:
        for name in fields:
            if getattr(self, name) not in (getattr(Inputs, name), []):
                raise ConfigError(f"--{name.replace('_', '-')} {cause}")


def names_a_network(word: str) -> bool:
    return word in NETWORKS or Path(word).suffix.lower() in (".csv", ".tsv", ".onnx", ".gguf")


def _layer_of(workload: Workload, name: str | None, kind: str | None) -> Layer:
    """With no name, the heaviest of this kind, on which a kernel's call can be worked out."""
    if name is None:
        return max(workload.layers, key=lambda layer: (layer.source.kind == kind, layer.work))
    found = [layer for layer in workload.layers if name in layer.names]
    if len(found) > 1:
        raise ConfigError(f"{len(found)} different layers are called {name!r}; rename them")
    if not found:
        names = [each for layer in workload.layers for each in layer.names]
        near = difflib.get_close_matches(name, names, n=3, cutoff=0)
        raise ConfigError(f"the network has no layer {name!r}; the nearest are {', '.join(near)}")
    return found[0]


def _is_kernel_file(word: str) -> bool:
    suffix = Path(word).suffix.lower()
    return bool(backends_for(suffix)) or suffix in _FOREIGN_SUFFIXES


def _load_each(words: list[str], count: int, rule: str) -> list[Array]:
    arrays = [_load(Path(word)) for word in words]
    if len(arrays) != count:
        raise ConfigError(f"{rule}, but the command names {len(arrays)}: {' '.join(words)}")
    return arrays


def _load(path: Path) -> Array:
    """Mapped rather than read, so that a file too big for the host is refused in time."""
    try:
        mapped: Array = np.lib.format.open_memmap(path.expanduser(), "r")
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise ConfigError(
            f"{path} is not a whole .npy file of numbers ({error}); write one array to it with "
            "numpy.save"
        ) from None
    return mapped


def _transposed(operand: Array, wanted: bool) -> Array:
    return operand.mT if wanted and operand.ndim > 1 else operand
