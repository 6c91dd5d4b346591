"""A real Ctrl-C at a chosen line, so that no test depends on when a signal happens to land."""

import contextlib
import itertools
import signal
import sys


@contextlib.contextmanager
def ctrl_c_enabled():
    """A shell's background job starts with it ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


class CtrlC:
    """Sends it before line number `place` of all the lines that `functions` run."""

    def __init__(self, functions, place):
        self._codes = {function.__code__ for function in functions}
        self._lines, self.place, self.was_sent = itertools.count(), place, False

    @contextlib.contextmanager
    def armed(self):
        previous = sys.gettrace()
        with ctrl_c_enabled():
            sys.settrace(lambda frame, *_: self._trace if frame.f_code in self._codes else None)
            try:
                yield
            finally:
                sys.settrace(previous)

    def _trace(self, frame, event, _):
        if event == "line" and next(self._lines) == self.place:
            self.was_sent = True
            signal.raise_signal(signal.SIGINT)
        return self._trace


def at_each_line(*functions):
    """One `CtrlC` after another, until one comes too late to be sent."""
    for place in itertools.count():
        yield (ctrl_c := CtrlC(functions, place))
        if not ctrl_c.was_sent:
            assert place, "none of the functions ran"
            return
