"""The tabs. Only the one on show is drawn, after the verdict and on a thread of its own."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets
from matplotlib.figure import Figure

from gemmlab.errors import ConfigError
from gemmlab.runner import Run, job_of
from gemmlab.views.figures import base64_png
from gemmlab.views.pictures import ErrorPicture, LayoutPicture, Picture, TilingPicture
from gemmlab.widgets.explorer.fields import on_user_change, set_class, styled
from gemmlab.widgets.explorer.panel import Panel, render
from gemmlab.widgets.explorer.scheduler import Scheduler
from gemmlab.widgets.explorer.session import Drawing, Session, State
from gemmlab.widgets.grids import GridView
from gemmlab.widgets.subjects import subject_of

#: Drawing would slow a quick run and disturb its timing; a slower run gets its picture meanwhile.
_YIELD_SECONDS = 0.3


class Page:
    title: str

    def __init__(self) -> None:
        self.widget = styled(ipywidgets.VBox(), "gx-page")
        self._words = Panel()

    def draw(self, state: State, dark: bool) -> None:
        raise NotImplementedError

    def put(self, *children: Any) -> None:
        self.widget.children = children

    def say(self, words: str, *before: Any) -> None:
        self._words.html = render("hint", words=words)
        self.put(*before, self._words)


class GridPage(Page):
    def __init__(self) -> None:
        super().__init__()
        self._view: GridView | None = None
        self._subject: object = None

    def show(self, subject: object, picture: Callable[[], Picture], *, is_stale: bool) -> None:
        set_class(self.widget, "gx-stale", is_stale)
        if not self._view:
            self._view = GridView(picture())
        elif subject != self._subject:
            self._view.show(picture())
        self._subject = subject
        self.put(self._view)


class BlueprintPage(GridPage):
    #: Whether the result adds to the picture, which is then drawn again.
    needs_run: bool

    def picture(self, drawing: Drawing, run: Run | None) -> Picture:
        raise NotImplementedError

    def draw(self, state: State, dark: bool) -> None:
        if drawing := state.drawing:
            run = state.run if state.run and job_of(state.run).setting is drawing.setting else None
            is_stale = state.phase == "failed" and not state.is_drawn
            subject = drawing.setting, self.needs_run and run
            self.show(subject, lambda: self.picture(drawing, run), is_stale=is_stale)
        else:
            self.say("This is drawn once a configuration is accepted.")


class LayoutPage(BlueprintPage):
    title, needs_run = "Layout", True

    def picture(self, drawing: Drawing, run: Run | None) -> Picture:
        output = subject_of(run, "auto", None, {}).output if run else None
        return LayoutPicture(drawing.setting, drawing.blueprint, output)


class TilingPage(BlueprintPage):
    title, needs_run = "Tiling", False

    def picture(self, drawing: Drawing, run: Run | None) -> Picture:
        return TilingPicture(drawing.setting, drawing.blueprint)


class ErrorPage(GridPage):
    title = "Errors"

    def draw(self, state: State, dark: bool) -> None:
        if run := state.run:
            self.show(run, lambda: ErrorPicture(run), is_stale=state.phase != "done")
        else:
            self.say("The error map is drawn once a run has finished.")


class Tabs:
    def __init__(self, session: Session, is_dark: Callable[[], bool]) -> None:
        self._session, self._is_dark = session, is_dark
        self._scheduler = Scheduler("gemmlab drawing")
        self._pages: Sequence[Page] = ()
        self.widget = styled(ipywidgets.Tab(), "gx-tabs")

    def fill(self, pages: Sequence[Page]) -> None:
        self._pages = pages
        self.widget.children = [page.widget for page in pages]
        self.widget.titles = [page.title for page in pages]
        self.widget.observe(lambda _: self.refresh(), "selected_index")

    def select(self, title: str) -> None:
        titles = [page.title for page in self._pages]
        if (wanted := str(title).capitalize()) not in titles:
            raise ConfigError(f"there is no tab {title!r}; there are {', '.join(titles)}")
        self.widget.selected_index = titles.index(wanted)

    def refresh(self) -> None:
        self._scheduler.submit(self._draw)

    def wait(self, timeout: float | None = None) -> bool:
        return self._scheduler.wait(timeout)

    def _draw(self, _: threading.Event) -> None:
        state = self._session.settled(_YIELD_SECONDS)
        page = self._pages[self.widget.selected_index or 0]
        try:
            page.draw(state, self._is_dark())
        except Exception as error:  # whatever it is, the page must say so
            page.say(f"This cannot be drawn: {error or type(error).__name__}")


def switch(options: Sequence[str], switched: Callable[[], None]) -> Any:
    made = styled(ipywidgets.ToggleButtons(options=options), "gx-switch")
    on_user_change(made, "value", lambda _: switched())
    return made


def chart_html(figure: Figure) -> str:
    width = round(100 * figure.get_figwidth())
    return render("chart", png=base64_png(figure), width=width, label=figure.get_label())
