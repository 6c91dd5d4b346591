"""The one launch under every user's kernel. Each kind of problem adds its defaults to it."""

import hashlib
import math
import re
from collections.abc import Collection, Mapping
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, replace
from typing import Any

from gemmlab.errors import ConfigError
from gemmlab.kernels.catalogue import UsersVariant
from gemmlab.languages.arithmetic import evaluate
from gemmlab.languages.interface import Declared
from gemmlab.languages.source import Source
from gemmlab.languages.text import without_comments
from gemmlab.own.arguments import LaunchArguments
from gemmlab.own.options import LOCAL_MACROS, Given, Options, Size, as_literal, recipe_of
from gemmlab.own.user_source import ParsedSource, UserSource
from gemmlab.planning.blueprint import Tensor
from gemmlab.planning.config import Config
from gemmlab.planning.variant import Parameter, Setting
from gemmlab.problems import Precision, Problem
from gemmlab.runtime.device import Device
from gemmlab.runtime.plan import Launch, passed_local_bytes
from gemmlab.support.expressions import calculate, names_in
from gemmlab.support.sizes import cdiv, format_shape, parse_shape

#: For one launch axis, and for several.
_USUAL_LOCAL_SIZES = (64, 1, 1), (8, 8, 1)


def hashed_name(label: str, *content: object) -> str:
    """A study follows a kernel by its label, and tells its versions apart by the hash."""
    return f"{label}-{hashlib.sha256(repr(content).encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class Scope:
    """A kernel with every macro given its value, for one launch."""

    reading: ParsedSource
    source: Source
    local_size: tuple[int, int, int]
    #: What expressions may name.
    names: Mapping[str, Any]
    #: The specialization constants that `defines` and `constants` set.
    specialized: Mapping[Declared, Given]

    def groups(self, options: Options) -> tuple[int, int, int]:
        for each in options.grid or ():  # so that a fault is quoted as it was written
            calculate(str(each), self.names, "grid", whole=True)
        items = [calculate(str(e), self.names, "launch", whole=True) for e in options.launch or ()]
        if min(items) < 0:
            item = self.reading.entry.language.words.item
            raise ConfigError(f"launch comes to {format_shape(items)} {item}s, below zero")
        x, y, z = map(cdiv, (*items, 1, 1)[:3], self.local_size)
        return x, y, z

    def launch(
        self,
        stage: str,
        groups: tuple[int, int, int],
        bound: Mapping[Declared, Given],
        memory: Mapping[str, str],
        written: Collection[str],
    ) -> tuple[Launch, list[Tensor]]:
        """The launch, and the buffers that it needs for numbers. `memory` names the tensors."""
        entry, items = self.reading.entry, math.prod(self.local_size)
        bound = {**bound, **self.specialized}
        passing = LaunchArguments(entry, bound, self.names, memory, written, items, stage)
        arguments = passing.arguments()
        local_bytes = passed_local_bytes(arguments)
        body = self.source.body
        for name, value in passing.symbols.items():
            body = entry.language.initialised(body, name, [*map(repr, value.numbers)])
        source, name = replace(self.source, body=body), entry.instance or entry.name
        launch = Launch(stage, source, name, groups, self.local_size, arguments, local_bytes)
        return launch, passing.tensors


class OwnKernel(UsersVariant):
    """`axes` are those of the default launch, which the option `launch` replaces."""

    #: The contract's names that reach the kernel, by any way.
    takes: AbstractSet[str] = frozenset()

    def __init__(
        self,
        program: UserSource,
        axes: tuple[str, ...],
        block: tuple[int, ...],
        usual: tuple[int, ...] | None = None,
    ) -> None:
        self.program, self.options = program, (options := program.options)
        text = without_comments(program.body)
        self.name = hashed_name(options.label, program.backend, text, options)
        self.backends = program.backends
        self.summary = f"your own kernel, in {program.language.title}"
        self.axes = axes
        if options.launch:  # a grid's groups may have more axes than it has
            count = max(len(options.launch), len(options.local_size or ()) if options.grid else 0)
            self.axes = ("x", "y", "z")[:count]
        self._block = options.block or block
        if len(self._block) != len(block):
            wanted = "(rows, columns)" if len(block) == 2 else "one number, the terms per item"
            raise ConfigError(f"block must be {wanted}, not {options.block}")
        self._stated_size = self._find_local_size(usual or _USUAL_LOCAL_SIZES[len(self.axes) > 1])
        self._require_macros_used()
        self.parameters = {
            name: Parameter(name, choices, program.defaults[name], f"#define {name}")
            for name, choices in options.tunables.items()
        }
        self.default_local_size = self._tied_size(program.defaults)[: len(self.axes)]
        self._counts("block", self._block, program.defaults, self.default_local_size)

    @property
    def recipe(self) -> str:
        """The call of `custom` that makes this variant from `source`."""
        return recipe_of(self.options.keywords())

    @property
    def ties_local_size(self) -> bool:
        """Whether the local size follows the kernel's macros."""
        return any(isinstance(size, str) for size in self._stated_size)

    def read(self, filename: str) -> str:
        return self.program.text

    def remarks(self, setting: Setting[Any], is_wrong: bool) -> list[str]:
        """What a reader of the run should know of how the kernel was called."""
        return []

    def configure(
        self,
        problem: Problem,
        device: Device,
        precision: Precision,
        local_size: object = None,
        params: Mapping[str, Any] | None = None,
    ) -> Config:
        if local_size is None:
            values = super().configure(problem, device, precision, None, params).params
            local_size = self._tied_size(values)[: len(self.axes)]
        elif self.options.launch:  # the axes left out have one item
            size = parse_shape("local_size", local_size, 1)
            local_size = (*size, *[1] * (len(self.axes) - len(size)))
        return super().configure(problem, device, precision, local_size, params)

    def block(self, setting: Setting[Any]) -> tuple[int, ...]:
        """The work per item, where there is no `launch`."""
        return self._counts("block", self._block, setting.params, setting.local_size)

    def scope(
        self,
        setting: Setting[Any],
        numbers: Mapping[str, Any],
        precision: Precision,
        facts: Mapping[str, int] | None = None,
    ) -> Scope:
        """`numbers` are the problem's, and `facts` the macros that its kind defines."""
        self._require_tied_size(setting)
        local = dict(zip(LOCAL_MACROS, setting.local_size, strict=True))
        values: dict[str, object] = {**setting.params, **local, **(facts or {})}
        names = self._numbers(self.program.read(values, setting.device)) | dict(numbers)
        constants = {n: _constant(n, each, names) for n, each in self.options.constants.items()}
        values |= {name: as_literal(number) for name, number in constants.items()}
        values |= precision.macros(setting.native_half) if self.program.has_prelude else {}
        reading = self.program.read(values, setting.device)
        names = self._numbers(reading) | constants | dict(numbers)
        given = {**self.options.fixed, **setting.params, **constants}
        specialized = {
            slot: given[slot.name]
            for slot in reading.entry.slots
            if slot.is_constant and slot.name in given
        }
        source = self.program.source(values, setting.device)
        return Scope(reading, source, setting.local_size, names, specialized)

    def require_known_names(self, numbers: Collection[str]) -> None:
        """So that a misspelt name is refused by `custom`, and not at the first run."""
        known = dict.fromkeys(
            [*numbers, *self._numbers(self.program.reading), *self.options.constants], 1
        )
        for where, text in self.options.expressions():
            for name in names_in(text) - known.keys() - set("mnk" if where == "layouts" else ""):
                calculate(text, {**dict.fromkeys(names_in(text) - {name}, 1), **known}, where)

    def _numbers(self, reading: ParsedSource) -> dict[str, Any]:
        """The macros and constants that are integer arithmetic, worked out as C does."""
        values = {name: evaluate(name, reading.constants) for name in reading.constants}
        return {name: value for name, value in values.items() if value is not None}

    def _find_local_size(self, usual: tuple[int, ...]) -> tuple[Size, ...]:
        """A number is only a default; an expression ties the local size to the macros in it."""
        program, count = self.program, len(self.axes)
        # With a launch of its own, the axes that a stated local size leaves out have one item.
        rest: Size | None = None
        if self.options.local_size and self.options.launch:
            rest = "1" if isinstance(self.options.local_size[-1], str) else 1
        given = (*(self.options.local_size or ()), rest, rest, rest)
        # A macro that only stands for LOCAL_X leaves the size as free as LOCAL_X itself does.
        aliases = {**program.reading.constants, **self.options.constants}
        sizes: list[Size] = []
        for axis, written in enumerate(program.stated_size or LOCAL_MACROS):
            if written.isdecimal():
                sizes.append(given[axis] or int(written))
            elif LOCAL_MACROS[axis] in (written.strip("()"), aliases.get(written)):
                sizes.append(given[axis] or program.own_size(axis) or usual[axis])
            else:
                sizes.append(written)
        is_flat = usual[1] == 1 or self.options.launch
        too_few = self.options.local_size and len(self.options.local_size) < 2 and not is_flat
        extra = self._counts("local size", tuple(sizes[count:]), program.defaults)
        if too_few or any(size != 1 for size in extra):
            fewer = "; for a kernel with one axis, set launch or axes" if too_few else ""
            raise ConfigError(
                f"local size {'×'.join(map(str, self.options.local_size or sizes))} does not fit "
                f"this kernel, whose launch axes are ({', '.join(self.axes)}); try "
                f"{format_shape(usual[:count])}{fewer}"
            )
        return tuple(sizes)

    def _tied_size(self, params: Mapping[str, Any]) -> tuple[int, ...]:
        return self._counts("local size", self._stated_size, params)

    def _require_tied_size(self, setting: Setting[Any]) -> None:
        size, tied = setting.local_size, self._tied_size(setting.params)
        for axis, (stated, wanted) in enumerate(zip(self._stated_size, tied, strict=True)):
            if isinstance(stated, str) and wanted != size[axis]:
                shown = max(len(self.axes), axis + 1)
                written = "×".join(map(str, self._stated_size[:shown]))
                value, given = format_shape(tied[:shown]), format_shape(size[:shown])
                if written == value:
                    cause = f"{value} and not {given} (to vary it, give `local_size` as numbers)"
                else:
                    cause = f"{written}, which is {value} and not {given} (to vary it, list its "
                    cause += "macros in `defines`)"
                raise ConfigError(f"the local size of {self.name} is {cause}")

    def _require_macros_used(self) -> None:
        sizes = " ".join(map(str, (*self._block, *self._stated_size)))
        in_options = {*re.findall(r"\w+", sizes), *self.options.named()}
        # A host may give all its kernels the same macros, but a search over an unused one is idle.
        tunable = [name for name, choices in self.options.tunables.items() if len(choices) > 1]
        for option, names in (("defines", tunable), ("constants", self.options.constants)):
            for name in names:
                if not self.program.uses(name) and name not in in_options:
                    raise ConfigError(
                        f"{option} lists {name}, which {self.program.filename} never uses"
                    )

    def _counts(
        self,
        what: str,
        sizes: tuple[Size, ...],
        params: Mapping[str, Any],
        local_size: tuple[int, ...] = (),
    ) -> tuple[int, ...]:
        """`/` rounds down here, as in the source that these sizes mirror."""
        if all(isinstance(size, int) for size in sizes):
            return tuple(map(int, sizes))
        names = {
            n: v
            for n, v in self.program.read(params).constants.items()
            if n not in (*LOCAL_MACROS, *self.options.constants)
        }
        names |= dict(zip(LOCAL_MACROS, map(str, local_size), strict=False))
        counts = tuple(evaluate(str(size).replace("//", "/"), names) or 0 for size in sizes)
        for size, count in zip(sizes, counts, strict=True):
            if count < 1:
                raise ConfigError(
                    f"{size!r} in the {what} does not come to a positive whole number; it may use "
                    "numbers, + - * /, the source's own macros and those in `defines`"
                )
        return counts


def _constant(name: str, given: int | float | str, names: Mapping[str, Any]) -> Any:
    if not isinstance(given, str):
        return given
    number = calculate(given, names, f"constants[{name!r}]")
    # "N / 4" means a count where it comes to one, and "alpha" a float even where it is 1.
    is_count = "." not in given and all(isinstance(names[each], int) for each in names_in(given))
    return int(number) if is_count and number % 1 == 0 else number
