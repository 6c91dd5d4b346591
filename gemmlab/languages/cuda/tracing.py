"""CUDA, whose records come from the host compiler's instrumentation, on the emulation.

The compiler calls `tracing.cpp` at every access, call and basic block. So sites and arrays are
known only after a run, from a legend at the end of the log, and their lines from the debug info.
"""

import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.resources import files
from pathlib import PurePath
from typing import cast

from gemmlab.errors import ConfigError
from gemmlab.languages.cuda import CUDA
from gemmlab.languages.parsing import descendants, line_of, parse
from gemmlab.languages.preprocessing import Defines
from gemmlab.languages.rewriting.instrumented import (
    SWITCHES,
    Gap,
    Instrumented,
    Memory,
    Rules,
    Site,
    SiteKind,
    Switches,
    UntraceableError,
)
from gemmlab.languages.source import Source
from gemmlab.languages.text import code_of, line_at, line_text, mentions, rewritten
from gemmlab.languages.types import Space
from gemmlab.support.sizes import cdiv

_RULES = Rules(
    item_id="{local_id} of block {group_id}",
    warp_barrier="__syncwarp()",
    exits_arrive=True,
    has_one_order=True,
    unaligned="a GPU refuses that, so pad the rows or use a narrower type there",
)
_PREAMBLE = f"""{SWITCHES}
extern "C" const unsigned gemmlab_most_iterations = GEMMLAB_CUTS * GEMMLAB_MOST_ITERATIONS;
extern "C" const unsigned gemmlab_replaces_lanes = GEMMLAB_REPLACES_LANES;
extern "C" void gemmlab_returns(), gemmlab_poison(const volatile void *, size_t, int, unsigned);
extern "C" void *__tsan_memcpy(void *, const void *, size_t), *__tsan_memset(void *, int, size_t);
namespace std {{ using ::__tsan_memcpy, ::__tsan_memset; }}
#undef memcpy
#undef memset
#define memcpy __tsan_memcpy
#define memset __tsan_memset
#define GEMMLAB_POISON(name, number, bits) \\
    if (!__builtin_is_constant_evaluated()) gemmlab_poison(__builtin_addressof(name), \\
        sizeof name, gemmlab::number_bytes<decltype(name)>, GEMMLAB_POISONS(number) ? bits : 0);
"""
_RECORDER = ("tracing.cpp", "tracing_hooks.cpp")
#: As in tracing.cpp.
_LEGEND_BYTES = 1 << 20
#: What the compiler calls the body, and the emulation's header for `wmma`.
_UNIT, _MATRICES = "kernel.cu", "mma.h"
_DEVICE_VARIABLE = re.compile(r"\b__device__\b[\w\s*:<>,]*\w\s*(?:\[[^\]]*\]\s*)*[;=]")
_COPYING = re.compile(r"(\w+)(?:<.*>)?::(?:\1|operator=)\(.*&\)$")
_WITHOUT_PADDING = re.compile(r"[a-z]+[1-4]::|gemmlab::")


@dataclass(frozen=True)
class _Frame:
    """A line of a function, as the debug info has it."""

    function: str
    file: str
    line: int


@dataclass(frozen=True, kw_only=True)
class _Compiled(Instrumented):
    parameters: tuple[str, ...]

    def switched(self, switches: Switches) -> Source:
        """A loop that waits for another thread compares the same values, and yet may end."""
        may_wait = re.search(r"volatile|atomic", code_of(self.source.body))
        options = ("-fsanitize-coverage=trace-cmp",) if switches.cuts_loops and not may_wait else ()
        return replace(super().switched(switches), options=options)

    def completed(self, legend: bytes) -> Instrumented:
        text, is_whole, _ = legend.partition(b"\nend\n")
        if not is_whole:
            raise UntraceableError(Gap(self.filename, self.line, "it has too many accesses"))
        library, *rest = text.decode(errors="replace").split("\n")
        rows = [line.split("\t") for line in rest]
        sites = [row[1:] for row in rows if row[0] == "site"]
        addresses = sorted({int(each) for site in sites for each in " ".join(site[-2:]).split()})
        frames = dict(zip(addresses, _frames(library, tuple(addresses)), strict=True))

        def stack(listed: str) -> list[_Frame]:
            return [frame for each in listed.split()[::-1] for frame in frames[int(each)]]

        arrays = tuple(_array(self.parameters, row[1:]) for row in rows if row[0] == "array")
        made = [self._site(row[:-2], arrays, stack(row[-2]), stack(row[-1])) for row in sites]
        return replace(
            self,
            sites=tuple(site for site, _ in made),
            arrays=arrays,
            gaps=(*self.gaps, *dict.fromkeys(gap for _, gap in made if gap)),
        )

    def _site(
        self,
        facts: Sequence[str],
        arrays: Sequence[Memory],
        stack: Sequence[_Frame],
        loop: Sequence[_Frame],
    ) -> tuple[Site, Gap | None]:
        """The stacks begin with their innermost frame."""
        kind, operation, array, relays, has_stopped, column, array_type = facts
        line, gap = self._line(stack), None
        function = stack[0].function
        copies_struct = _COPYING.search(function) and not _WITHOUT_PADDING.match(function)
        may_be_padded = bool(copies_struct) or operation == "memcpy"
        site = Site(
            line,
            cast(SiteKind, kind.replace("_", " ")),
            "" if kind == "loop" else line_text(self.own_text, line),
            self._line(loop) if loop else None,
            operation.strip("-"),
            relays=relays == "1",
            least_set=int(may_be_padded),
            is_replaceable=True,
        )
        if kind == "index":
            length = re.search(r"\[(\d+)\]", array_type)
            name = _indexed(self.source.body, stack[0], int(column))
            site = replace(site, code=name, length=int(length[1]) if length else 0)
        elif has_stopped == "1":
            gap = Gap(self.filename, line, "threads that left an array here were stopped")
        elif kind in ("load", "store") and any(each.file == _MATRICES for each in stack):
            reason = "only the hardware knows which thread reaches which cell of a fragment"
            site, gap = replace(site, is_by_warp=True), Gap(self.filename, line, reason, "lanes")
        elif kind in ("load", "store") and int(array) < len(arrays):
            site = replace(site, code=_access(site.code, arrays[int(array)].name, kind))
        return site, gap

    def _line(self, stack: Sequence[_Frame]) -> int:
        """The innermost in the kernel's own file. A struct's copy belongs to where it is made."""
        for frame in stack:
            if frame.file == _UNIT and frame.line and not _COPYING.search(frame.function):
                filename, line = self.source.origin(frame.line)
                if filename == self.filename:
                    return line
        return self.line


def instrument(
    source: Source, entry: str, local_size: Sequence[int], defines: Defines
) -> Instrumented:
    code, name = code_of(source.body), re.findall(r"\w+", entry.partition("<")[0])[-1]
    start = re.search(rf"\b{name}\s*\(([^;{{]*)\)\s*\{{", code)
    filename, line = source.origin(line_at(code, start.start()) if start else 1)

    def own_line(number: int) -> int:
        return place[1] if (place := source.origin(number))[0] == filename else line

    unset = list(_unset_variables(code))
    edits = [
        (end, end, f" GEMMLAB_POISON({name}, {number}, {bits:#x})")
        for number, (name, _, end, bits) in enumerate(unset)
    ]
    returns = re.finditer(r"\breturn[ \t]*;", code)
    edits += [(*found.span(), "{ gemmlab_returns(); return; }") for found in returns]
    unfollowed = "accesses to a __device__ variable are not recorded"
    body = rewritten(source.body, edits)
    support = "".join((files(__package__) / each).read_text("utf-8") for each in _RECORDER)
    return _Compiled(
        source=replace(source, preamble=_PREAMBLE + source.preamble, body=body, support=support),
        parameters=tuple(re.findall(r"(\w+)[][\s]*(?:,|$)", start[1] if start else "")),
        filename=filename,
        own_text=source.text_of(filename),
        line=line,
        rules=_RULES,
        legend_bytes=_LEGEND_BYTES,
        gaps=tuple(
            Gap(filename, own_line(line_at(code, found.start())), unfollowed)
            for found in _DEVICE_VARIABLE.finditer(code)
            if not mentions(found[0], "(?:operator|__shared__|__constant__|const|constexpr)")
        ),
        poisoned=tuple((name, own_line(number)) for name, number, *_ in unset),
    )


def _unset_variables(code: str) -> Iterator[tuple[str, int, int, int]]:
    """Of each private one with no first value: its name, line, statement's end, and poison."""
    parsed = parse(code, CUDA)
    for node in descendants(parsed.root, "declaration"):
        written = parsed.before(node) + parsed.words(node)
        if (
            node.has_error
            or not (node.parent and node.parent.type == "compound_statement")
            or mentions(written, "(?:__shared__|static|extern)")
        ):
            continue
        for declarator in node.children_by_field_name("declarator"):
            if found := re.fullmatch(r"(\w+)\s*(?:\[.*\])?", parsed.words(declarator)):
                poison = _poison(found[1], code[node.end_byte : node.parent.end_byte])
                yield found[1], line_of(node), node.end_byte, poison


def _poison(name: str, code: str) -> int:
    """In floats of any width, NaN, or the huge number that a running maximum or minimum keeps."""
    own = rf"\b{name}\b"
    found = re.search(rf"{own}(?:\[[^;=]*\])?\s*=[^;]*?(?i:(max|min))f?\s*\([^;]*{own}", code)
    return {"max": 0x7B7B7B7B, "min": 0xFBFBFBFB}[found[1].lower()] if found else 0x7FF87FF8


def _array(parameters: Sequence[str], facts: Sequence[str]) -> Memory:
    position, name, described, element, nbytes, lengths = facts
    if position != "-1":
        name = "".join(parameters[int(position) :][:1])
        return Memory(name, Space.GLOBAL, (), 1, 0, "", int(position))
    shape, size = [int(each) for each in lengths.split()], int(element)
    if shape[:1] == [0]:  # the launch has sized it, perhaps in cells of another type
        shape = [cdiv(int(nbytes), size)]
    cell = re.search(r"T = ([^;\]]*)", described)
    return Memory(name, Space.LOCAL, tuple(shape), size, int(nbytes), cell[1] if cell else "")


def _access(line: str, array: str, kind: str) -> str:
    """The one subscript of this array that a line loads or stores, or else the line."""
    pattern = rf"(\b{array}(?:\[(?:[^][]|\[[^][]*\])*\])+)\s*([-+*/|&^]?=(?!=))?"
    found = {
        access
        for access, sign in re.findall(pattern, line)
        if (sign if kind == "store" else sign != "=")
    }
    return found.pop() if array and len(found) == 1 else line


def _indexed(text: str, frame: _Frame, column: int) -> str:
    """The array of the subscript at a column, where no macro hides it."""
    line = code_of(text).split("\n")[frame.line - 1] if frame.file == _UNIT else ""
    if found := re.compile(r"[\w.]+(?=\[)").match(line, column - 1):  # clang points at its start
        return found[0]
    depth, start = 0, column
    for start in range(min(column, len(line)) - 1, -1, -1):
        if not (depth := depth + {"]": 1, "[": -1}.get(line[start], 0)):
            break
    found = re.search(r"[\w.]+(?:\[[^\[\]]*\])*$", line[:start])
    return found[0] if found and line[start:].startswith("[") else ""


@lru_cache(maxsize=8)
def _frames(library: str, addresses: tuple[int, ...]) -> list[list[_Frame]]:
    """For each return address in a library, the functions inlined there, the innermost first."""
    tool = shutil.which("addr2line") or shutil.which("llvm-addr2line")
    if not tool:
        raise ConfigError("tracing CUDA needs addr2line, from binutils or LLVM; install either")
    asked = "".join(f"{each - 1:#x}\n" for each in addresses)
    command = [tool, "-e", library, "--addresses", "--inlines", "--functions", "--demangle"]
    told = subprocess.run(command, input=asked, capture_output=True, text=True, check=True).stdout
    return [
        [
            _Frame(function, PurePath(file).name, int(line or 0))
            for function, file, line in re.findall(r"(.*)\n(.*):(\d*).*\n", block)
        ]
        for block in re.split(r"(?m)^0x[0-9a-f]+\n", told)[1:]
    ]
