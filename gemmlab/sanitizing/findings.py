"""Reading Oclgrind's log: thousands of reports become one finding per fault and line."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from gemmlab.runtime.plan import Source

_PREAMBLE_LINE = 1_000_000
_REPORT = re.compile(r"(?m)^(?P<title>\S.*)\n\tKernel: +(?P<entry>\w+)\n(?P<rest>(?:\t.*\n)*)")
_LINE = re.compile(r"At line (\d+) ")
_ITEM = re.compile(r"Global\((\d+),(\d+),(\d+)\)")


@dataclass(frozen=True)
class Finding:
    """One fault, however many work-items commit it."""

    #: "overrun", "race", "divergence" or "other".
    kind: str
    #: The line of `filename`, from 1; None where the simulator names none.
    line: int | None
    message: str
    filename: str
    #: The text of that line.
    code: str = ""

    def __str__(self) -> str:
        place = f"{self.filename}:{self.line}" if self.line else self.filename
        quoted = f"\n{self.line:>6} | {self.code}" if self.code else ""
        return f"{place}: {self.kind}: {self.message}{quoted}"


class Findings(list[Finding]):
    """A list that shows itself as a compiler shows its errors, and says what was simulated."""

    def __init__(self, found: Iterable[Finding] = (), subject: str = "") -> None:
        super().__init__(found)
        self._subject = subject

    def __repr__(self) -> str:
        count = f"{len(self) or 'no'} finding{'' if len(self) == 1 else 's'}"
        return "\n".join([f"{count} in {self._subject}", *map(str, self)])


def read_log(log: str, sources: Mapping[str, Source]) -> list[Finding]:
    """The distinct findings, by file and line. `sources` are keyed by their kernels' names."""
    found: dict[tuple[str, str, int, str], Finding] = {}
    for report in _REPORT.finditer(log):
        source = sources[report["entry"]]
        body = source.body.split("\n")
        lines = [line for line in map(int, _LINE.findall(report["rest"])) if 0 < line <= len(body)]
        items = [f"({', '.join(ids)})" for ids in _ITEM.findall(report["rest"])]
        kind, message = _explain(report["title"], report["rest"], lines, items)
        line = min(lines, default=None)
        code = body[line - 1].strip() if line else ""
        fault = re.sub(r" \(.*| of size \d+|0x\w+", "", report["title"])
        finding = Finding(kind, line, message, source.filename, code)
        found.setdefault((source.filename, kind, line or 0, fault), finding)
    return [found[key] for key in sorted(found)]


def renumbered(source: Source) -> Source:
    """The same program, in which no line of the preamble shares its number with the file's."""
    return replace(source, preamble=f"#line {_PREAMBLE_LINE}\n{source.preamble}")


def _explain(title: str, rest: str, lines: list[int], items: list[str]) -> tuple[str, str]:
    who = f"work-item {items[0]}" if items else "a work-item"
    if access := re.match(r"Invalid (read|write) of size \d+ at (\w+) memory", title):
        where = "a global buffer" if access[2] == "global" else f"a {access[2]} array"
        return "overrun", f"{who} {access[1]}s outside {where}; check the index and its guard"
    if access := re.match(r"Index \(.*?(-?\d+)\) exceeds static array size \((\d+)\)", title):
        return "overrun", f"{who} uses index {access[1]} of an array of {access[2]}"
    if race := re.match(r"(Read|Write)-write data race at (\w+) memory", title):
        return "race", _race(race[1] == "Write", race[2], sorted(set(lines)), items)
    if title.startswith("Work-group divergence"):
        reached = re.search(r"Only (\d+) out of (\d+)", rest)
        cause = (
            f"only {reached[1]} of a group's {reached[2]} work-items reach this barrier"
            if reached
            else "a group's work-items wait at different barriers"
        )
        return "divergence", f"{cause}; none may return before it or branch round it"
    return "other", f"{who}: {title}"


def _race(both_write: bool, memory: str, lines: list[int], items: list[str]) -> str:
    who = f"work-items {' and '.join(items)}" if len(items) == 2 else "two work-items"
    where = f" (lines {lines[0]} and {lines[1]})" if len(lines) == 2 else ""
    if both_write:
        return f"{who} both write one cell of {memory} memory{where}; give each its own cell"
    cure = (
        "a barrier is missing between the two"
        if memory == "local"
        else "only a new launch orders the work of different groups"
    )
    return f"of {who}, one reads a cell of {memory} memory that the other writes{where}; {cure}"
