"""Work off the caller's thread, where only the newest request matters."""

import logging
import threading
from collections.abc import Callable

#: A task is handed the event that asks it to stop.
Task = Callable[[threading.Event], None]

_log = logging.getLogger(__name__)


class Scheduler:
    """Runs one task at a time. A new task replaces the one that waits, and stops the one that runs.

    The running task first gets `grace` seconds to end by itself: stopping a kernel costs its
    worker, with the programs and operands that it holds. The thread ends when there is no work.
    """

    def __init__(self, name: str, grace: float = 0.0) -> None:
        self._name, self._grace = name, grace
        self._changed = threading.Condition()
        self._waiting: Task | None = None
        self._busy = False
        self._stop = threading.Event()
        self._deadline: threading.Timer | None = None

    def submit(self, task: Task) -> None:
        with self._changed:
            self._waiting = task
            if not self._busy:
                self._busy = True
                threading.Thread(target=self._work, name=self._name, daemon=True).start()
            elif not self._deadline:
                self._deadline = threading.Timer(self._grace, self._stop.set)
                self._deadline.daemon = True
                self._deadline.start()

    def cancel(self) -> None:
        """Drop the waiting task, and stop the running one now."""
        with self._changed:
            self._waiting = None
            self._stop.set()

    def wait(self, timeout: float | None = None) -> bool:
        """Block until there is no work left; False if the time ran out first."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._busy, timeout)

    def _work(self) -> None:
        while turn := self._next():
            task, stop = turn
            try:
                task(stop)
            except Exception:  # the tasks after it must still run
                _log.exception("%s failed", self._name)

    def _next(self) -> tuple[Task, threading.Event] | None:
        with self._changed:
            if self._deadline:
                self._deadline.cancel()
            task, self._waiting, self._deadline = self._waiting, None, None
            self._stop = threading.Event()
            if task:
                return task, self._stop
            self._busy = False
            self._changed.notify_all()
            return None
