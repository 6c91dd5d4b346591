"""A list of layers whose operands are made only when they are wanted."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, overload

from gemmlab.errors import ConfigError
from gemmlab.problems import Problem, find_precision
from gemmlab.support.sizes import whole_number
from gemmlab.support.terminal import aligned
from gemmlab.workloads import networks
from gemmlab.workloads.from_csv import read_layers
from gemmlab.workloads.shapes import GemmShape, Model, Shape
from gemmlab.workloads.wording import layer_name, left_out_sentences

MOST_LAYERS = 10_000
_MOST_PRINTED = 60


@dataclass(frozen=True)
class Layer:
    """One problem, and every place in the network where it occurs."""

    source: Shape | Problem
    names: tuple[str, ...]
    count: int
    #: The precision in which the model holds it, if it says.
    precision: str | None = None

    @property
    def key(self) -> str:
        """Equal for equal problems, in every process."""
        if isinstance(source := self.source, Problem):
            words = [source.fingerprint, *source.transposed]
        else:
            words = [source.kind, str(source)]
        return " ".join([*words, self.precision] if self.precision else words)

    @property
    def title(self) -> str:
        return f"{self.source} in {self.precision}" if self.precision else str(self.source)

    @property
    def work(self) -> int:
        """Operations, by which layers are ordered before any has been timed."""
        return self.count * (self.source.flops or 0)

    def build(self) -> Problem:
        return self.source if isinstance(self.source, Problem) else self.source.build()


class Problems(Sequence[Problem]):
    """Makes a problem each time that it is asked for one, and keeps none."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._layers = layers

    def __len__(self) -> int:
        return len(self._layers)

    @overload
    def __getitem__(self, at: int) -> Problem: ...
    @overload
    def __getitem__(self, at: slice) -> "Problems": ...
    def __getitem__(self, at: int | slice) -> "Problem | Problems":
        return Problems(self._layers[at]) if isinstance(at, slice) else self._layers[at].build()

    def __repr__(self) -> str:
        return f"<problems: {'; '.join(str(layer.source) for layer in self._layers)}>"


class Workload:
    """Problems with names, counts and perhaps precisions, for `tune` and `compare`.

    A problem is a `Gemm`, a `Reduce`, a `Call`, or the sizes `(M, N, K)` of a product with random
    operands. Equal ones merge: their counts add up, and the first name stands for all.
    """

    def __init__(
        self,
        problems: Iterable[Problem | Shape | Sequence[int]],
        names: Iterable[str] | None = None,
        counts: Iterable[int] | None = None,
        precisions: Iterable[str | None] | None = None,
    ) -> None:
        advice = "; a file is read by Workload.from_csv, from_onnx or from_gguf"
        sources = [*map(_source, _listed("problems", problems, advice))]
        if not sources:
            raise ConfigError("a workload needs at least one problem")
        columns = (
            _column("names", names, [*map(str, sources)]),
            _column("counts", counts, [1 for _ in sources]),
            _column("precisions", precisions, [None for _ in sources]),
        )
        self.layers = _merged(map(_layer, sources, *columns))
        #: A model's operators that became no problem, each with its count.
        self.left_out: Mapping[str, int] = {}
        #: For each of a model's number formats that gemmlab lacks, the precision that stands in.
        self.stand_ins: Mapping[str, str] = {}
        self._notes: Sequence[str] = ()
        #: The call that makes it again, if it needs none of the user's arrays.
        self.recipe: str | None = None

    @classmethod
    def from_csv(cls, path: str | os.PathLike[str]) -> Self:
        """Read the columns `name, M, N, K, count`, and `batch` and `op` if they are there."""
        return cls._of(Model(read_layers(_file(path))), f"from_csv({_shown(path)})")

    @classmethod
    def from_onnx(
        cls, path: str | os.PathLike[str], sizes: Mapping[str, int] | None = None
    ) -> Self:
        """The products and the global poolings of a model. `sizes` sets its symbolic sizes."""
        try:
            from gemmlab.workloads.from_onnx import read_model
        except ModuleNotFoundError as error:
            raise ConfigError(f"{error}; install it with: pip install onnx") from None
        given = f", sizes={dict(sizes)}" if sizes else ""
        return cls._of(read_model(_file(path), sizes or {}), f"from_onnx({_shown(path)}{given})")

    @classmethod
    def from_gguf(cls, path: str | os.PathLike[str], tokens: int = 1) -> Self:
        """Each weight matrix of a model times so many tokens. The weights are not loaded."""
        try:
            from gemmlab.workloads.from_gguf import read_model
        except ModuleNotFoundError as error:
            raise ConfigError(f"{error}; install it with: pip install gguf") from None
        model = read_model(_file(path), whole_number("tokens", tokens, 1))
        return cls._of(model, f"from_gguf({_shown(path)}, tokens={tokens})")

    @classmethod
    def shipped(cls, name: str) -> Self:
        """ "resnet50" or "mobilenet" on one 224×224 image, or a block of a "transformer"."""
        if name not in networks.NETWORKS:
            known = ", ".join(networks.NETWORKS)
            raise ConfigError(f"gemmlab ships no workload {name!r}; it has {known}")
        return cls._of(Model(list(networks.NETWORKS[name]())), f"shipped({name!r})")

    @classmethod
    def _of(cls, model: Model, recipe: str) -> Self:
        names, shapes, counts, precisions = zip(*model.layers, strict=True)
        workload = cls(shapes, names, counts, precisions)
        workload.left_out = dict(model.left_out.most_common())
        workload.stand_ins, workload._notes = model.stand_ins, model.notes
        workload.recipe = f"gemmlab.Workload.{recipe}"
        return workload

    def without_precisions(self) -> Self:
        """For a call that names its own. Layers that differed in nothing else merge."""
        plain = copy.copy(self)
        plain.layers = _merged(replace(layer, precision=None) for layer in self.layers)
        plain.stand_ins = {}
        return plain

    @property
    def problems(self) -> Sequence[Problem]:
        return Problems(self.layers)

    @property
    def names(self) -> list[str]:
        return [layer.names[0] for layer in self.layers]

    @property
    def counts(self) -> list[int]:
        return [layer.count for layer in self.layers]

    @property
    def precisions(self) -> list[str | None]:
        return [layer.precision for layer in self.layers]

    @property
    def stand_in_note(self) -> str:
        listed = ", ".join(f"{name} as {precision}" for name, precision in self.stand_ins.items())
        return f"Formats that gemmlab lacks are timed as the nearest that it has: {listed}."

    @property
    def notes(self) -> list[str]:
        """What a reader of its times should know of how the model was read."""
        return [*self._notes, self.stand_in_note] if self.stand_ins else list(self._notes)

    @property
    def caveats(self) -> list[str]:
        products, others = left_out_sentences(self.left_out)
        return list(filter(None, (products, *self.notes, others)))

    def __len__(self) -> int:
        return len(self.layers)

    def __repr__(self) -> str:
        shown = self.layers[:_MOST_PRINTED]
        total = sum(self.counts)
        lines = [f"{total:,} layers, {len(self):,} of them different" if total > 1 else "1 layer"]
        rows = [(f"{x.count:,} ×", x.title, layer_name(x.names)) for x in shown]
        lines += aligned(rows, right=[0])
        if len(self) > len(shown):
            lines.append(f"and {len(self) - len(shown):,} more")
        return "\n".join([*lines, *self.caveats])


def _layer(source: Shape | Problem, name: object, count: object, precision: str | None) -> Layer:
    if not isinstance(name, str):
        raise ConfigError(f"a layer's name must be text, not {name!r}")
    times = whole_number(f"the count of {name!r}", count, 1)
    return Layer(source, (name,), times, precision and find_precision(precision).name)


def _merged(layers: Iterable[Layer]) -> tuple[Layer, ...]:
    equal: dict[str, list[Layer]] = {}
    for layer in layers:
        equal.setdefault(layer.key, []).append(layer)
    if len(equal) > MOST_LAYERS:
        raise ConfigError(f"a workload takes {MOST_LAYERS:,} problems, not {len(equal):,}")
    return tuple(
        replace(
            twins[0],
            names=tuple(dict.fromkeys(name for each in twins for name in each.names)),
            count=sum(each.count for each in twins),
        )
        for twins in equal.values()
    )


def _source(given: object) -> Shape | Problem:
    if isinstance(given, Problem | Shape):
        return given
    if isinstance(given, tuple | list) and len(given) == 3:
        m, n, k = (whole_number(f"each size in {given}", size, 1) for size in given)
        return GemmShape(m, n, k)
    raise ConfigError(f"a workload holds problems, or sizes (M, N, K), not {given!r:.80}")


def _listed(name: str, given: object, advice: str = "") -> list[Any]:
    if isinstance(given, str | os.PathLike) or not isinstance(given, Iterable):
        raise ConfigError(f"{name} must be a list, not {given!r:.80}{advice}")
    return list(given)


def _column(name: str, given: object, usual: list[Any]) -> list[Any]:
    """A value for each problem."""
    listed = usual if given is None else _listed(name, given)
    if len(listed) != len(usual):
        raise ConfigError(f"there are {len(usual):,} problems, but {len(listed):,} {name}")
    return listed


def _shown(path: str | os.PathLike[str]) -> str:
    """For code that is sent to others: the folders of an absolute path can name its user."""
    file = Path(path)
    return repr(file.name if file.is_absolute() or ".." in file.parts else os.fspath(path))


def _file(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ConfigError(f"expected the name of a file, not {path!r:.80}")
    if not (file := Path(path).expanduser()).is_file():
        raise ConfigError(f"there is no file {file}")
    if not os.access(file, os.R_OK):
        raise ConfigError(f"cannot read {file}: permission denied")
    return file
