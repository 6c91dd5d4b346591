"""The tabs. Only the one on show is drawn, after the verdict and on a thread of its own."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gemmlab.errors import CompileError, ConfigError, TimedOutError
from gemmlab.jobs.job import Job
from gemmlab.runs.run import job_of
from gemmlab.tracing import trace_once
from gemmlab.views.grids.traced import accesses_of
from gemmlab.views.pictures import ErrorPicture, Picture, TilingPicture, TracePicture
from gemmlab.widgets.explorer.background import BackgroundTask
from gemmlab.widgets.explorer.fields import Form, set_class
from gemmlab.widgets.explorer.panel import HtmlPanel, column, render
from gemmlab.widgets.explorer.scheduler import Scheduler
from gemmlab.widgets.explorer.searches import Searcher
from gemmlab.widgets.explorer.session import Drawing, ExplorerSession, ExplorerState
from gemmlab.widgets.grids import GridView
from gemmlab.widgets.subjects import layout_of

#: Drawing would slow a quick run and disturb its timing; a slower run gets its picture meanwhile.
_YIELD_SECONDS = 0.3
_UNDRAWN = "This is drawn once a configuration is accepted."


class Page:
    """A row of its own controls, over HTML whose buttons call `actions`, or over other widgets."""

    title: str

    def __init__(self, tabs: "Tabs", **actions: Callable[[str], None]) -> None:
        self._tabs, self._session, self._searcher = tabs, tabs.session, tabs.searcher
        self.task = BackgroundTask[Any](tabs.refresh)
        self.widget, self._bar, self._body = column("gx-page"), Form(), HtmlPanel(**actions)
        self._has_result = False

    def draw(self, state: ExplorerState) -> None:
        raise NotImplementedError

    def put(self, *children: Any, is_stale: bool = False) -> None:
        set_class(self.widget, "gx-stale", is_stale)
        self.widget.children, self._has_result = (self._bar, *children), True

    def write(self, html: str) -> None:
        self._body.html = html
        self.put(self._body)

    def say(self, words: str) -> None:
        self.write(render("hint", words=words))
        self._has_result = False

    def dim_or_say(self, words: str) -> None:
        """While the next result is worked out, the last one stays in sight."""
        if self._has_result:
            set_class(self.widget, "gx-stale", True)
        else:
            self.say(words)


class GridPage(Page):
    _view: GridView | None = None
    _subject: object = None

    def draw(self, state: ExplorerState) -> None:
        if state.drawing:
            self.draw_accepted(state, state.drawing)
        else:
            self.say(_UNDRAWN)

    def draw_accepted(self, state: ExplorerState, drawing: Drawing) -> None:
        raise NotImplementedError

    def show(self, subject: object, picture: Callable[[], Picture], *, is_stale: bool) -> None:
        if not self._view:
            self._view = GridView(picture())
        elif subject != self._subject:
            self._view.show(picture())
        self._subject = subject
        self.put(self._view, is_stale=is_stale)

    def show_traced(self, state: ExplorerState, picture: Callable[[Job], Picture]) -> None:
        """Once the run has ended."""
        assert state.drawing
        job = Job(state.drawing.setting, state.drawing.blueprint, self._session.timeout)

        def traced(stop: threading.Event) -> Picture:
            return picture(replace(job, cancel=stop))

        if not state.is_busy and not state.is_drawn:
            self.say(_UNDRAWN)
        elif state.phase == "cancelled" or isinstance(state.error, CompileError | TimedOutError):
            self.say("This is drawn from a trace, once the kernel has run to its end.")
        elif not state.is_busy and (found := self.task.result(state.drawing, traced)):
            self.show(found, lambda: found, is_stale=False)
        else:
            self.dim_or_say("Tracing the kernel…")


class LayoutPage(GridPage):
    title = "Layout"

    def draw_accepted(self, state: ExplorerState, drawing: Drawing) -> None:
        run = state.run if state.run and job_of(state.run).setting is drawing.setting else None
        picture = partial(layout_of, Job(drawing.setting, drawing.blueprint), run)
        self.show((drawing.setting, run), picture, is_stale=state.is_refused)


class TilingPage(GridPage):
    title = "Tiling"

    def draw_accepted(self, state: ExplorerState, drawing: Drawing) -> None:
        if drawing.blueprint.trusted:
            picture = partial(TilingPicture, drawing.setting, drawing.blueprint)
            self.show(drawing.setting, picture, is_stale=state.is_refused)
        else:
            self.show_traced(state, lambda job: TilingPicture(job.setting, job.blueprint, job))


class TracePage(GridPage):
    title = "Trace"

    def draw_accepted(self, state: ExplorerState, drawing: Drawing) -> None:
        if drawing.setting.device.locator:
            self.show_traced(state, lambda job: TracePicture(trace_once(job)))
        else:
            self.say("A trace needs a device to run the kernel on.")


class ErrorPage(GridPage):
    title = "Errors"

    def draw_accepted(self, state: ExplorerState, drawing: Drawing) -> None:
        run = state.run
        if not run or state.phase in ("failed", "cancelled"):
            self.say("The error map is drawn once a run of these settings has finished.")
        elif job_of(run).blueprint.trusted:
            self.show(run, lambda: ErrorPicture(run), is_stale=state.phase != "done")
        else:
            self.show_traced(state, lambda job: ErrorPicture(run, accesses_of(job)))


class Tabs:
    def __init__(
        self,
        session: ExplorerSession,
        searcher: Searcher,
        pages: Sequence[Callable[["Tabs"], Page]],
        title: str,
    ) -> None:
        self.session, self.searcher, self.is_dark = session, searcher, False
        self._scheduler = Scheduler("gemmlab drawing")
        self._lock = threading.Lock()
        self._pages = {page.title: page for page in (make(self) for make in pages)}
        self.tasks = [page.task for page in self._pages.values()]
        # Not `ipywidgets.Tab`, in which Colab shows no custom widget.
        self._bar, self._selected = HtmlPanel(tab=self.select), str(title).capitalize()
        self.widget = column("gx-pages", self._bar, *(x.widget for x in self._pages.values()))
        if self._selected not in self._pages:
            raise ConfigError(f"there is no tab {title!r}; there are {', '.join(self._pages)}")

    def select(self, title: str) -> None:
        self._selected = title
        self.refresh()

    def refresh(self) -> None:
        with self._lock:
            state, selected = self.session.state, self._selected
            variant = state.choice.variant or (state.tried and state.tried[0])
            # Each change is a message: in this order no two pages are ever on show together.
            for title in self._pages.keys() - {selected}:
                self._pages[title].widget.layout.display = "none"
            self._pages[selected].widget.layout.display = None
            self._bar.html = render("tabs", titles=self._pages, selected=selected, variant=variant)
        self._scheduler.submit(self._draw)

    def wait(self, timeout: float | None = None) -> bool:
        """Until the open tab is drawn, with whatever it had to trace."""
        waits = [self._scheduler.wait, *(each.wait for each in self.tasks), self._scheduler.wait]
        return all(wait(timeout) for wait in waits)

    def _draw(self, _: threading.Event) -> None:
        state = self.session.settled(_YIELD_SECONDS)
        page = self._pages[self._selected]
        try:
            page.draw(state)
        except Exception as error:  # whatever it is, the page must say so
            page.say(f"This cannot be drawn: {str(error) or type(error).__name__}")
