"""A bar for each trial, stacked by stage."""

import statistics
import textwrap
from collections.abc import Mapping, Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from gemmlab.sizes import format_seconds
from gemmlab.tuning import Trial
from gemmlab.tuning.study import fastest_first
from gemmlab.views.charts.frame import NORMAL, SMALL, Frame, empty_chart, key
from gemmlab.views.theme import PALETTE, Theme
from gemmlab.views.wording import counted, differences, in_common, rate_text, shortened

_MOST_ROWS = 36
_ROWS_OF_MANY, _FAILURES_OF_MANY = 12, 2
#: A time this many times the middle one would flatten all the other bars.
_OFF_SCALE = 12
_BAR = 0.62
_HATCH = "/////"


def timings_chart(
    trials: Sequence[Trial],
    *,
    numpy_seconds: float | Mapping[Trial, float | None] | None = None,
    most: int = _MOST_ROWS,
    dark: bool = False,
) -> Figure:
    """The trials in the order given; of more than `most`, the fastest and the default.

    `numpy_seconds` is one time for all, or each trial's own where problems or machines differ.
    """
    if not trials:
        return empty_chart("Time on the device", "Nothing has run yet.", dark=dark)
    shown = list(trials) if len(trials) <= most else _selection(trials)
    references = [
        numpy_seconds.get(trial) if isinstance(numpy_seconds, Mapping) else numpy_seconds
        for trial in shown
    ]
    reach = _reach(shown, references)
    labels = _labels(shown)
    lines = max(label.count("\n") + 1 for label in labels)
    stages = list(dict.fromkeys(s for t in shown if t.ok and t.timing for s in t.timing.stages))
    frame = Frame(
        "Time on the device",
        in_common(trials),
        dark=dark,
        height=0.95 + 0.2 * (len(stages) // 5) + len(shown) * (0.13 + 0.16 * lines),
        notes=_notes(trials, shown, reach),
    )
    axes, theme = frame.axes(grid="x"), frame.theme
    colours = _stage_colours(shown)
    for row, trial in enumerate(shown):
        if trial.ok:
            _draw_bar(axes, row, trial, colours, reach, theme)
        else:
            _draw_failure(axes, row, trial, theme)
    axes.set(xlim=(0, reach), ylim=(len(shown) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda t, _: format_seconds(t) if t else "0"))
    if not any(trial.ok for trial in shown):
        axes.set_xticks([])
    axes.set_yticks(
        range(len(shown)), labels, color=theme.ink, size=NORMAL if lines == 1 else SMALL
    )
    handles: list[Artist] = [Patch(color=colours[stage], label=stage) for stage in stages]
    if any(trial.ok and trial.packs_on_host for trial in shown):
        handles.append(Patch(fill=False, hatch=_HATCH, color=theme.muted, label="host packing"))
    frame.legend(axes, handles + _draw_numpy(axes, references, reach, theme))
    return frame.finished()


def _selection(trials: Sequence[Trial]) -> list[Trial]:
    fastest = fastest_first(trials)[:_ROWS_OF_MANY]
    kept = {id(t) for t in (*fastest, *[t for t in trials if not t.ok][:_FAILURES_OF_MANY])}
    return [trial for trial in trials if id(trial) in kept or trial.is_default]


def _reach(trials: Sequence[Trial], references: Sequence[float | None]) -> float:
    right = [(trial, trial.timing) for trial in trials if trial.ok and trial.timing]
    if not right:
        return 1.0
    most = _OFF_SCALE * statistics.median(timing.median for _, timing in right)
    ends = [end for _, timing in right for end in (timing.median, timing.quartiles[1])]
    longest = max(end for end in ends if end <= most)
    # NumPy and the host's packing stretch the axis only so far: the bars are the subject.
    extras = [timing.median + timing.host_pack for trial, timing in right if trial.packs_on_host]
    extras += filter(None, references)
    return 1.04 * max([longest, *(end for end in extras if end <= 4 * longest)]) or 1e-6


def _labels(trials: Sequence[Trial]) -> list[str]:
    one_variant = len({trial.config.variant for trial in trials}) == 1
    labels = []
    for trial, (variant, *rest) in zip(trials, differences(trials), strict=True):
        words = rest if one_variant and len(rest) > 2 else [shortened(variant, 40), *rest]
        text = (
            ", ".join(word.replace(" ", "\xa0") for word in words) + "\xa0†" * trial.packs_on_host
        )
        labels.append(textwrap.fill(text, 46, max_lines=3, placeholder="…"))
    return labels


def _stage_colours(trials: Sequence[Trial]) -> dict[str, str]:
    """The stage that takes the most time gets the first colour."""
    totals: dict[str, float] = {}
    for timing in (trial.timing for trial in trials if trial.ok and trial.timing):
        for stage, seconds in timing.stages.items():
            totals[stage] = totals.get(stage, 0.0) + seconds
    order = sorted(totals, key=lambda stage: -totals[stage])
    return {stage: PALETTE[place % len(PALETTE)] for place, stage in enumerate(order)}


def _draw_bar(
    axes: Axes, row: int, trial: Trial, colours: Mapping[str, str], reach: float, theme: Theme
) -> None:
    timing = trial.timing
    assert timing
    # The stages' medians do not add up to the median of their sums.
    scale, left = timing.median / (sum(timing.stages.values()) or 1.0), 0.0
    for stage, seconds in timing.stages.items():
        axes.barh(row, seconds * scale, _BAR, left, color=colours[stage], label=stage, linewidth=0)
        left += seconds * scale
    if trial.packs_on_host:
        look = {"fill": False, "hatch": _HATCH, "edgecolor": theme.muted, "linewidth": 0}
        axes.barh(row, timing.host_pack, _BAR, left, label="host packing", **look)
    axes.plot(timing.quartiles, (row, row), color=theme.ink, linewidth=1, marker="|", markersize=5)
    if timing.median > reach:
        for place in (0.955, 0.97):
            slash = (reach * (place - 0.005), reach * (place + 0.005)), (row + 0.4, row - 0.4)
            axes.plot(*slash, color=theme.paper, linewidth=2)
    for offset, text, colour in (
        (52, format_seconds(timing.median), theme.ink),
        (134, rate_text(trial), theme.muted),
    ):
        axes.annotate(
            text,
            (1, row),
            (offset, 0),
            xycoords=axes.get_yaxis_transform(),
            textcoords="offset points",
            ha="right",
            va="center",
            size=NORMAL if colour == theme.ink else SMALL,
            color=colour,
        )


def _draw_failure(axes: Axes, row: int, trial: Trial, theme: Theme) -> None:
    axes.text(
        0.01,
        row,
        shortened(f"✕ {trial.status}: {trial.reason}", 72),
        transform=axes.get_yaxis_transform(),
        va="center",
        size=SMALL,
        color=theme.failed,
        bbox={"facecolor": theme.paper, "linewidth": 0, "pad": 1.5},
        in_layout=False,
        zorder=5,
    )


def _draw_numpy(
    axes: Axes, references: Sequence[float | None], reach: float, theme: Theme
) -> list[Artist]:
    times = set(filter(None, references))
    if not times:
        return []
    if len(times) == 1 and all(references):
        axes.axvline(min(times), color=theme.ink, linestyle="--", linewidth=1, label="NumPy")
    else:
        for row, seconds in enumerate(references):
            if seconds:
                axes.plot([seconds] * 2, (row - 0.5, row + 0.5), "--", color=theme.ink, linewidth=1)
    label = f"NumPy, {format_seconds(min(times))}" if len(times) == 1 else "NumPy"
    return [key(label + " (off the scale)" * (min(times) > reach), theme.ink, line="--", lw=1)]


def _notes(trials: Sequence[Trial], shown: Sequence[Trial], reach: float) -> list[str]:
    notes = []
    if any(trial.ok for trial in shown):
        notes.append("Bars are medians; whiskers span the middle half of the samples.")
    if any(trial.ok and trial.seconds > reach for trial in shown):
        notes.append("A broken bar runs off the scale.")
    if len(shown) < len(trials):
        notes.append(f"Shown: {len(shown)} of {counted(len(trials), 'trial')}.")
    packing = "† Packs its operands on the host, which the time and the rate leave out."
    return [" ".join(notes), *[packing] * any(trial.packs_on_host for trial in shown)]
