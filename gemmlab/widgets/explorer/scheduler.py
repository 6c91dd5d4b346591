"""Work off the caller's thread, where only the newest request matters."""

import atexit
import logging
import threading
from collections.abc import Callable
from weakref import WeakSet

#: A task is handed the event that asks it to stop.
Task = Callable[[threading.Event], None]

_EXIT_SECONDS = 5.0

_log = logging.getLogger(__name__)
_schedulers: WeakSet["Scheduler"] = WeakSet()
_exiting = threading.Event()


class Scheduler:
    """Runs one task at a time. A new task replaces the one that waits, and stops the one that runs.

    The running task first gets `grace` seconds to end by itself: stopping a kernel costs its
    worker, with the programs and operands that it holds. The thread ends when there is no work.
    """

    def __init__(self, name: str, grace: float = 0.0) -> None:
        self._name, self._grace = name, grace
        self._changed = threading.Condition()
        self._waiting: tuple[Task, threading.Event] | None = None
        self._busy = False
        self._stop = threading.Event()
        self._deadline: threading.Timer | None = None
        _schedulers.add(self)

    def submit(self, task: Task) -> None:
        if _exiting.is_set():
            return
        with self._changed:
            self._waiting = task, threading.Event()
            if not self._busy:
                self._busy = True
                threading.Thread(target=self._work, name=self._name, daemon=True).start()
            elif not self._deadline:
                self._deadline = threading.Timer(self._grace, self._stop.set)
                self._deadline.daemon = True
                self._deadline.start()

    def cancel(self) -> None:
        """Stop the running task now. The waiting one starts stopped, so it too can tidy up."""
        with self._changed:
            self._stop.set()
            if self._waiting:
                self._waiting[1].set()

    def wait(self, timeout: float | None = None) -> bool:
        """Block until there is no work left; False if the time ran out first."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._busy, timeout)

    def _work(self) -> None:
        while task := self._next():
            try:
                task(self._stop)
            except Exception:  # the tasks after it must still run
                _log.exception("%s failed", self._name)

    def _next(self) -> Task | None:
        with self._changed:
            if self._deadline:
                self._deadline.cancel()
                self._deadline = None
            if self._waiting:
                (task, self._stop), self._waiting = self._waiting, None
                return task
            self._busy = False
            self._changed.notify_all()
            return None


@atexit.register
def _finish() -> None:
    """A daemon thread that the interpreter's exit catches in C++ code aborts the process."""
    _exiting.set()
    for scheduler in list(_schedulers):
        scheduler.cancel()
    for scheduler in list(_schedulers):
        scheduler.wait(_EXIT_SECONDS)
