"""An explanation as HTML that needs no script, and as a figure."""

from markupsafe import Markup
from matplotlib.figure import Figure

from gemmlab.explaining.explaining import Explanation
from gemmlab.explaining.subjects import share
from gemmlab.views.charts.frame import LINE, MARGIN, NORMAL, WIDE, Frame, wrapped
from gemmlab.views.templating import render
from gemmlab.views.theme import PALETTE

BASES = {
    "measured": "measured",
    "traced": "counted in a trace",
    "driver": "told by the driver",
    "modelled": "modelled",
}
_WORSE, _OFFSET = PALETTE[5], PALETTE[0]
_BAR, _GAP = 1.5, 0.12


def explanation_html(explanation: Explanation) -> Markup:
    return render(
        "views/templates/explanation.html",
        it=explanation,
        bases=BASES,
        share=share,
        meaning=_meaning(explanation),
        colours=(_WORSE, _OFFSET),
    )


def _meaning(explanation: Explanation) -> str:
    what = "difference" if len(explanation.names) > 1 else "loss"
    return f"Each bar is a {what}, as a share of the modelled time of {explanation.names[0]}"


def explanation_figure(explanation: Explanation, *, dark: bool = False) -> Figure:
    has_shares = explanation.has_shares
    left = MARGIN + _BAR + 0.15 if has_shares else MARGIN
    meaning = [f"{_meaning(explanation)}."] if has_shares else []
    rows = [
        (reason, colour, prefix, wrapped(reason.text, 0.94 * (WIDE - left)))
        for reasons, colour, prefix in (
            (explanation.reasons, _WORSE, ""),
            (explanation.offsets, _OFFSET, f"Worse in {explanation.names[-1]}: "),
        )
        for reason in reasons
    ]
    facts = [f"{f.name}: {' against '.join(f.values)}." for f in explanation.facts if not rows]
    frame = Frame(
        explanation.heading,
        explanation.verdict,
        dark=dark,
        width=WIDE,
        height=sum(LINE * (1 + len(words)) + _GAP for *_, words in rows) + _GAP,
        notes=[explanation.subtitle, *facts, *meaning, *explanation.notes],
    )
    top = _GAP / 2
    for reason, colour, prefix, words in rows:
        title = f"{prefix}{reason.title}"
        if has_shares:
            axes = frame.axes(MARGIN, top + 0.02, _BAR, LINE - 0.04, grid=None)
            axes.barh([0, 0], [1, reason.share], color=[frame.theme.surface, colour])
            axes.set(xlim=(0, 1))
            axes.set_axis_off()
            title += f", {share(reason.share)}"
        if reason.lines:
            title += f" ({', '.join(f'{line.filename}:{line.number}' for line in reason.lines)})"
        frame.write(left, top + LINE / 2, title, size=NORMAL, bold=True)
        for number, line in enumerate(words, 1):
            frame.write(left, top + LINE * (number + 0.5), line)
        top += LINE * (1 + len(words)) + _GAP
    return frame.finished()
