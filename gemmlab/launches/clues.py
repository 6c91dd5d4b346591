"""What a kernel's text suggests. Clues only order the guesses; runs decide among them."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from gemmlab.languages.arithmetic import evaluate
from gemmlab.languages.identifiers import undefined_macros
from gemmlab.languages.interface import Declared, Entry
from gemmlab.languages.local_arrays import LocalArray, local_arrays
from gemmlab.languages.text import mentions
from gemmlab.launches.harness import Keywords, merged
from gemmlab.launches.hosts import asserted_sizes, host_launch
from gemmlab.launches.macros import is_function
from gemmlab.launches.names import TILE_WORDS, names_a_size, words_in
from gemmlab.own.binding import (
    ample_local_memory,
    as_told,
    is_view,
    name_for,
    unbound,
    unset_members,
    unsized_local_arrays,
)
from gemmlab.own.options import LOCAL_MACROS
from gemmlab.own.user_source import UserSource

Params = Mapping[str, object]
_SCALES = "A_scales", "B_scales"


@dataclass(frozen=True)
class Number:
    """A number that the host must supply: an argument, one lane of a vector, or a macro."""

    option: str
    key: str
    is_float: bool = False
    lane: int | None = None

    @property
    def words(self) -> set[str]:
        return words_in(self.key.rpartition(".")[2]) if self.lane is None else set()


def assignments(choices: Mapping[Number, Sequence[object]]) -> Iterator[Keywords]:
    """Every combination as options of `custom`, by how many values are not the first choice."""
    for count in range(len(choices) + 1):
        for changed in itertools.combinations(choices, count):
            each = (some[1:] if n in changed else some[:1] for n, some in choices.items())
            for values in itertools.product(*each):
                keywords: Keywords = {}
                for number, value in zip(choices, values, strict=True):
                    option = keywords.setdefault(number.option, {})
                    lanes = (*option.get(number.key, ()), value)
                    option[number.key] = value if number.lane is None else lanes
                yield keywords


class Clues:
    def __init__(
        self, program: UserSource, start: Keywords | None = None, params: Params | None = None
    ) -> None:
        """`params` gives tunable macros other values than their defaults."""
        self.program, self.entry, self._options = program, program.reading.entry, program.options
        self.params, self._reading = params, program.read(params or {})
        self.told = as_told(self.entry, self._options.arguments)
        # `custom` knows a quantised operand's scales by their name.
        self._open = [s for s in unbound(self.entry, self.told) if s.name not in _SCALES]
        stated = [axis for axis, size in enumerate(program.stated_size or ()) if _is_several(size)]
        self.axes = max((0, *self.entry.axes_read, *stated)) + 1
        #: The axes along which a group may have several items: others could only repeat work.
        self.item_axes = sorted(self.entry.item_axes - {2})
        self.uses_groups = self.entry.uses_groups or mentions(self.entry.code, "LOCAL_[XYZ]")
        if not self.item_axes and mentions(self.entry.code, "mma_sync"):
            self.item_axes = [0]  # it takes a whole warp, though no thread asks which it is
        self.has_launch = bool(self._options.launch or self._options.axes or self._options.block)
        self.has_local_size = bool(self._options.local_size) or any(
            size.strip("()") not in (*program.implied, *program.implied.values(), "LOCAL_Z")
            and not size.strip("()").startswith("LOCAL_")
            for size in program.stated_size or ()
        )
        self.local_arguments = unsized_local_arrays(program)
        #: The options that every guess keeps to.
        self.known = merged({"arguments": ample_local_memory(program)}, start or {})
        if len(size := self.known.get("local_size", ())) == 1 < self.axes:
            self.known["local_size"] = (*size, 1)

    def key(self, slot: Declared) -> str:
        return name_for(self.entry, slot)

    @cached_property
    def memories(self) -> list[Declared]:
        """One for each buffer or image that `arguments` leaves open."""
        slots = [slot for slot in self._open if slot.is_memory and not self._holds_sizes(slot)]
        return [slot for at, slot in enumerate(slots) if not is_view(slot, slots[:at])]

    @cached_property
    def numbers(self) -> list[Number]:
        slots = [s for s in self._open if not s.is_memory or self._holds_sizes(s)]
        slots += unset_members(self.entry, self.told)
        numbers = [number for slot in slots for number in self._numbers_of(slot)]
        is_sized = not all(each.is_float for each in numbers) or bool(self._options.named())
        numbers += [Number("arguments", self.key(s)) for s in self._specialized_sizes(is_sized)]
        macros = [
            name for name in undefined_macros(self.entry) if not is_function(self.entry, name)
        ]
        if not (macros or self._options.named()) and all(each.is_float for each in numbers):
            macros = [name for name in self._defined_sizes if name not in self._options.defines]
        scales = {"alpha", "beta"}
        return numbers + [Number("constants", name, name.lower() in scales) for name in macros]

    def outputs_first(self, slots: Iterable[Declared]) -> list[Declared]:
        """Those that can be written, the likeliest result first."""

        def evidence(slot: Declared) -> tuple[bool, bool]:
            assigned = rf"\b{slot.name}\s*\[[^;=]*\]\s*\+?=[^=]"
            return slot.access == "w", bool(re.search(assigned, self.entry.code))

        return sorted((slot for slot in slots if "w" in slot.access), key=evidence)[::-1]

    def macros(self) -> dict[str, int]:
        """The whole-number macros and constants that the kernel's own lines use."""
        reading = self._reading
        lines = enumerate(reading.entry.code.split("\n"), 1)
        used = {
            n for at, line in lines if line.strip() for n in reading.expanded.expanded.get(at, ())
        }
        used |= {name for name in reading.constants if mentions(reading.entry.code, name)}
        used -= {*self.program.implied, *self._options.constants, *LOCAL_MACROS}
        values = {name: evaluate(name, reading.constants) for name in sorted(used)}
        return {name: value for name, value in values.items() if value is not None}

    def terms(self) -> dict[str, int]:
        """The macros, and those expressions in them that may be a local size."""
        macros, given = self.macros(), self._options.defines
        if given:  # a constant that is worked out from those would only be in the way
            macros = {
                n: v for n, v in macros.items() if n in given or n not in self.entry.constants
            }
        sizes = [size for shape in self.tile_shapes() for size in shape]
        sizes = [size for size in sizes if macros.keys() >= set(re.findall(r"\w+", size))]
        if not sizes and len(self.item_axes) == 1 < self.axes:
            sizes = [f"{name} * {name}" for name in macros]
        return dict(zip(sizes, self.evaluated(sizes), strict=True)) | macros

    def spread(self, size: Sequence[int]) -> tuple[int, ...]:
        """A local size from a count for each of `item_axes`."""
        counts = dict(zip(self.item_axes, size, strict=False))
        return tuple(counts.get(axis, 1) for axis in range(self.axes))

    def evaluated(self, sizes: Iterable[str]) -> tuple[int, ...]:
        """0 for one that is no whole number."""
        return tuple(evaluate(size, self._reading.constants) or 0 for size in sizes)

    def host_size(self) -> tuple[int, ...] | None:
        """The local size with which its host launches it, or that it asserts."""
        _, block = host_launch(self._reading)
        for sizes in (block, *asserted_sizes(self._reading)):
            if sizes and all(size := self.evaluated(sizes)):
                return (*size, 1, 1)[: self.axes]
        return None

    def array_shapes(self, axes: int) -> Iterator[tuple[LocalArray, tuple[str, ...]]]:
        """The local size that has an item for each cell of a local array, less its padding."""
        for array in local_arrays(self.program.code, self.entry.language):
            if not mentions(self.entry.code, array.name):  # another kernel's
                continue
            sizes = tuple(re.sub(r"\s*\+\s*1$", "", size) for size in array.sizes[::-1])
            sides = tuple(map(str.strip, sizes[0].split("*")))
            if len(sizes) == 1 and len(sides) == axes:
                yield array, sides
            elif len(sizes) <= axes:
                yield array, (*sizes, "1", "1")[:axes]

    def tile_shapes(self) -> Iterator[tuple[str, ...]]:
        """Local sizes that cover a group's tile, such as BM × BN, with items' tiles, TM × TN."""
        macros = self.macros()
        tiles = [
            (name, twin if (twin := name[::-1].replace("M", "N", 1)[::-1]) in macros else "")
            for name in sorted(macros, key=lambda name: -macros[name])
            if re.search(r"(?:^|_)M(?:_|$)|M$", name) and name != "M"
        ]
        for (rows, columns), (high, wide) in itertools.combinations(tiles, 2):
            if columns:
                down, across = f"{rows} / {high}", f"{columns} / {wide}" if wide else columns
                block = f"({high} * {wide})" if wide else high
                yield from ((f"{rows} * {columns} / {block}",), (across, down), (down, across))

    def sides(self) -> list[int]:
        """Numbers that may be a side of the workgroup: local arrays' first, each kind ascending."""
        entry = self._reading.entry
        literals = map(int, re.findall(r"(?<![\w.])[1-9]\d*(?![\d.])", entry.code))
        kinds = self.evaluated(_lengths(entry)), self.macros().values(), literals
        ranked = [sorted(n for n in kind if 2 <= n <= 1024) for kind in kinds]
        return list(dict.fromkeys(itertools.chain(*ranked)))

    @property
    def _defined_sizes(self) -> list[str]:
        defined = self.program.reading.expanded.macros
        return [
            name
            for name, value in self.macros().items()
            if name in defined and value > 1 and names_a_size(name)
        ]

    def _specialized_sizes(self, is_sized: bool) -> Iterator[Declared]:
        """Specialization constants have defaults, so only a name or a lack of sizes tells."""
        sizes = *_lengths(self.entry), *(self.entry.local_size or ())
        tiles = " ".join((*sizes, *self._options.defines))
        for slot in self.entry.slots:
            is_open = slot.is_constant and slot not in self.told and _is_integer(slot)
            if is_open and self.entry.uses(slot) and not mentions(tiles, slot.name):
                is_tile = words_in(slot.name) & TILE_WORDS or re.fullmatch(r"[A-Z][MNK]", slot.name)
                if names_a_size(slot.name) or not (is_sized or is_tile):
                    yield slot

    def _holds_sizes(self, slot: Declared) -> bool:
        """Where operands have stated formats, a buffer of integers is likelier one of them."""
        return slot.form == "buffer" and _is_integer(slot) and not self._options.formats

    def _numbers_of(self, slot: Declared) -> list[Number]:
        lanes = slot.numeric.lanes * slot.count if slot.numeric else 1
        if slot.is_memory:
            places = re.findall(rf"\b{slot.name}\s*\[\s*(\d)\s*\]\s*[^\s=]", self.entry.code)
            lanes = max(map(int, places), default=0) + 1
        is_float = bool(slot.numeric) and not _is_integer(slot)
        each = range(lanes) if lanes > 1 else [None]
        return [Number("arguments", self.key(slot), is_float, lane) for lane in each]


def _lengths(entry: Entry) -> list[str]:
    """Of its local arrays' axes."""
    return [size for array in local_arrays(entry.code, entry.language) for size in array.sizes]


def _is_several(size: str) -> bool:
    return size.isdecimal() and int(size) > 1


def _is_integer(slot: Declared) -> bool:
    return bool(slot.numeric and slot.numeric.is_integer)
