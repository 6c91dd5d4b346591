"""What each precision costs in digits, and what it buys in time."""

import math
from collections.abc import Hashable, Sequence
from functools import partial

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import LineStyleType

from gemmlab.jobs.trial import Trial
from gemmlab.kernels.catalogue import variants
from gemmlab.problems import PRECISIONS
from gemmlab.studies import wording
from gemmlab.studies.ranking import winners
from gemmlab.support.sizes import format_seconds
from gemmlab.views.charts.frame import MARGIN, SMALL, WIDE, empty_chart, key, log_ticks
from gemmlab.views.charts.rows import MOST_ROWS, Label, RowFrame
from gemmlab.views.charts.series import PRECISION_MARKS, details, fastest_of_each, left_out
from gemmlab.views.theme import Theme, theme_for

_TITLE = "Error against time"
_KERNELS_ERROR = (
    "The kernel's error is ‖result − R‖ / ‖R‖, where R is the float64 result of the inputs as they "
    "are stored."
)
_FORMATS_ERROR = "The format's is how far R itself lies from the result of the inputs as given."
_ROUNDINGS: dict[str, tuple[float, LineStyleType]] = {
    "one rounding to float32": (2.0**-24, ":"),
    "one rounding to half": (2.0**-11, "--"),
}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
#: Up to so many points get a row each, with their values. More share their kernel's.
_FEW = 12
#: In inches.
_BETWEEN, _VALUE_WIDTH, _TICK_WIDTH, _LEAST_PANEL_WITH_VALUES = 0.3, 0.45, 0.42, 1.4


def precision_chart(trials: Sequence[Trial], *, dark: bool = False, width: float = WIDE) -> Figure:
    """The fastest right trial of each kernel in each precision: its time, and both errors."""
    points = fastest_of_each(trial for trial in trials if _kernels_error(trial) is not None)
    if not points:
        reason = "No right result with a finite error to show."
        return empty_chart(_TITLE, reason, dark=dark, width=width)
    kernels: dict[Hashable, list[Trial]] = {}
    for trial in points:
        kernels.setdefault(_kernel(trial), []).append(trial)
    groups = [sorted(each, key=_place_of_precision) for each in kernels.values()]
    errors = {"kernel's error": _kernels_error}
    notes = [_KERNELS_ERROR]
    if any(map(_formats_error, points)):
        errors["format's error"] = _formats_error
        notes.append(_FORMATS_ERROR)
    notes += left_out(trials)
    if len(groups) > MOST_ROWS:  # half the rows go to the fastest, and half to the least exact
        rest = sorted(groups[MOST_ROWS // 2 :], key=lambda group: -max(map(_whole_error, group)))
        hidden = rest[MOST_ROWS // 2 :]
        groups = [group for group in groups if group not in hidden]
        notes.append(f"Not shown: {wording.counted(len(hidden), 'slower, more exact kernel')}.")
    is_few = len(points) <= _FEW
    members = [[t] for group in groups for t in group] if is_few else groups
    shown = [trial for row in members for trial in row]
    theme = theme_for(dark)
    frame = RowFrame(
        _TITLE,
        wording.in_common(points),
        _labels(members, trials, is_few),
        dark=dark,
        width=width,
        keys=_keys(shown, theme),
        notes=[" ".join(notes)],
    )
    count = 1 + len(errors)
    panel = (width - MARGIN - frame.left - _BETWEEN * len(errors)) / count
    lefts = [frame.left + number * (panel + _BETWEEN) for number in range(count)]
    for_time, *for_errors = (frame.panel(left, panel) for left in lefts)
    for left, heading in zip(lefts, ("device time", *errors), strict=True):
        frame.heading(left, heading)
    has_values = is_few and panel > _LEAST_PANEL_WITH_VALUES
    # The share of each panel, at its right, that is kept for the values' text.
    reserved = _VALUE_WIDTH / panel if has_values else 0.0
    times = [trial.seconds for trial in shown]
    _scale(for_time, min(times) / 1.5, max(times) * 1.5, reserved)
    most = max(int(panel / 0.62), 1)
    log_ticks(for_time.xaxis, format_seconds, most)
    # A log axis has no zero, so exact results get a place of their own below the rest.
    found = [e for of in errors.values() for e in map(of, shown) if e is not None]
    lowest = math.floor(math.log10(min([1e-8, *(e / 5 for e in found if e)])))
    floor, top = 10.0**lowest, max(2e-3, *found) * 3
    decades = math.log10(top) - lowest
    step = math.ceil(decades * _TICK_WIDTH / (panel * (1 - reserved)))
    ticks = [10.0**power for power in range(lowest, lowest + int(decades) + 1, step)]
    exact_below = 0 if all(found) else 2 * floor
    for axes in for_errors:  # on one scale, so that the two can be compared
        _scale(axes, floor / 3, top, reserved)
        log_ticks(axes.xaxis, lambda e: "exact" if e < exact_below else _power_of_ten(e), most)
        axes.set_xticks(ticks)
        for level, line in _ROUNDINGS.values():
            axes.axvline(level, color=theme.muted, linestyle=line, linewidth=0.9)
    for row, group in enumerate(members):
        apart = frame.thickness(min(0.055, 0.16 / len(group)))
        for place, trial in enumerate(group):
            y = row + apart * (place - (len(group) - 1) / 2)
            marks, lines = [(for_time, trial.seconds, wording.time_text(trial))], []
            for axes, (name, error_of) in zip(for_errors, errors.items(), strict=True):
                if (error := error_of(trial)) is not None:
                    text = f"{error:.1e}" if error else "exact"
                    marks.append((axes, error or floor, text))
                    lines.append(f"The {name}: {text}")
            for number, (axes, x, text) in enumerate(marks):
                label = trial.config.precision + (" format" if number > 1 else "")
                _draw_point(axes, (x, y), trial, label, text if has_values else "", theme)
                frame.tip_at(axes, (x, y), partial(details, trial, *lines))
    return frame.finished()


def _scale(axes: Axes, low: float, high: float, reserved: float) -> None:
    axes.set(xscale="log", xlim=(low, low * (high / low) ** (1 / (1 - reserved))))


def _labels(members: Sequence[Sequence[Trial]], trials: Sequence[Trial], few: bool) -> list[Label]:
    best = set(map(id, winners(trials).values()))
    devices = wording.device_labels(row[0].device for row in members)
    has_problems = len({row[0].description.title for row in members}) > 1
    labels, last = [], None
    for row in members:
        first = row[0]
        facts = {
            first.description.title: has_problems,
            devices[first.device]: len(devices) > 1,
            wording.precision_text(first): few,
        }
        words = [text for text, is_told in facts.items() if is_told]
        is_winner = any(id(trial) in best for trial in row)
        labels.append(Label(first.config.variant, words, is_winner, _kernel(first) != last))
        last = _kernel(first)
    return labels


def _draw_point(
    axes: Axes, at: tuple[float, float], trial: Trial, label: str, text: str, theme: Theme
) -> None:
    colour, marker, _ = PRECISION_MARKS[trial.config.precision]
    face = theme.paper if trial.arithmetic == "emulated half" else colour
    axes.plot(*at, color=colour, marker=marker, ms=5.5, mfc=face, mew=1.2, label=label, zorder=3)
    if text:
        axes.annotate(
            text, at, (7, 0), textcoords="offset points", va="center", size=SMALL, color=theme.ink
        )


def _keys(points: Sequence[Trial], theme: Theme) -> list[Artist]:
    used = {trial.config.precision for trial in points if not trial.problem.has_own_types}
    # A user's kernel is named after its coarser factor, and may store the rest as it likes.
    built_in = {each.name for each in variants()}
    own = {trial.config.precision for trial in points if trial.config.variant not in built_in}
    keys: list[Artist] = [
        key(name if name in own else f"{name}: {each.summary}", *PRECISION_MARKS[name][:2], ms=5.5)
        for name, each in PRECISIONS.items()
        if name in used
    ]
    if any(trial.arithmetic == "emulated half" for trial in points):
        colour, marker, _ = PRECISION_MARKS["fp16"]
        keys.append(key("half sums emulated", colour, marker, ms=5.5, mfc=theme.paper))
    return keys + [
        key(name, theme.muted, line=line, lw=1) for name, (_, line) in _ROUNDINGS.items()
    ]


def _kernel(trial: Trial) -> Hashable:
    return trial.description, trial.config.variant, trial.device


def _kernels_error(trial: Trial) -> float | None:
    return trial.check.relative_error if trial.check else None


def _formats_error(trial: Trial) -> float | None:
    """None for a call, and in a study that is older than this figure."""
    return trial.check.storage_error if trial.check else None


def _whole_error(trial: Trial) -> float:
    return (_kernels_error(trial) or 0.0) + (_formats_error(trial) or 0.0)


def _place_of_precision(trial: Trial) -> int:
    return list(PRECISIONS).index(trial.config.precision)


def _power_of_ten(value: float) -> str:
    return "10" + str(round(math.log10(value))).translate(_SUPERSCRIPTS)
