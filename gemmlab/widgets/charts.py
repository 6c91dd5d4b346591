"""`show_timings`, `show_precision` and `show_roofline`."""

from collections.abc import Callable, Iterable
from functools import partial
from html import escape
from typing import Any

from matplotlib.figure import Figure

from gemmlab.ceilings import Ceilings, measure_ceilings
from gemmlab.errors import ConfigError
from gemmlab.runtime.device import Device
from gemmlab.runtime.discovery import devices
from gemmlab.tuning import Trial
from gemmlab.views.charts import precision_chart, results_chart, roofline_chart
from gemmlab.views.figures import base64_png
from gemmlab.views.results import Measured, Results, gather, listed
from gemmlab.widgets.view import Bundle, View

# Where styles are stripped, as on GitHub, the light picture stays.
_FOLLOW_THEME = (
    '<style>:is([data-jp-theme-light="false"], .vscode-dark) .gemmlab-chart'
    "{content:var(--dark)}</style>"
)


class ChartView(View):
    def __init__(self, name: str, draw: Callable[..., Figure]) -> None:
        self._name, self._draw = name, draw

    def figure(self, *, dark: bool = False) -> Figure:
        return self._draw(dark=dark)

    def _repr_mimebundle_(self, **_: Any) -> Bundle:
        content, metadata = super()._repr_mimebundle_()
        prefix = "data:image/png;base64,"
        content["text/html"] = (
            f'{_FOLLOW_THEME}<img class="gemmlab-chart" alt="{escape(self._name)}" '
            f'width="{metadata["image/png"]["width"]}" src="{prefix}{content["image/png"]}" '
            f'style="max-width:100%;--dark:url({prefix}{base64_png(self.figure(dark=True))})">'
        )
        return content, metadata

    def __repr__(self) -> str:
        return f"<{self._name}>"


def show_timings(results: Measured | Iterable[Measured]) -> View:
    """A bar for each run or trial, stacked by stage, with NumPy's time as a line.

    `results` is a run, a study, the path of a study file, or a list of them.
    """
    return ChartView("Chart of timings", partial(results_chart, _gather(results)))


def show_precision(results: Measured | Iterable[Measured]) -> View:
    """Each kernel's error against its time, in every precision that `results` hold."""
    draw = partial(precision_chart, _trials(_gather(results)))
    return ChartView("Chart of error against time", draw)


def show_roofline(results: Measured | Iterable[Measured]) -> View:
    """Each kernel's rate under its device's multiply-add rate and copy bandwidth.

    The first call for a device measures those two, which takes a few seconds. A study from a
    device that this machine lacks is drawn without roofs.
    """
    trials = _trials(_gather(results))
    ceilings: dict[Device, Ceilings] = {}
    for recorded in {trial.device for trial in trials if trial.ok}:
        # An id such as "opencl:0" means another device on every machine.
        twins = [device for device in devices() if _identity(device) == _identity(recorded)]
        if twins:
            twin = next((device for device in twins if device.id == recorded.id), twins[0])
            ceilings[recorded] = measure_ceilings(twin)
    return ChartView("Roofline chart", partial(roofline_chart, trials, ceilings))


def _gather(results: object) -> list[Results]:
    found = gather(listed(results), "a run, a study or a study file's path")
    if not found:
        raise ConfigError("there is nothing to chart: the list is empty")
    return found


def _trials(found: Iterable[Results]) -> list[Trial]:
    return [trial for each in found for trial in each.study.trials]


def _identity(device: Device) -> tuple[object, ...]:
    return device.backend, device.name, device.driver, device.limits.compute_units
