"""Timing launches by a device's timer, once that has been held against the wall clock.

OpenCL on Apple Silicon counts ticks of 42 ns as nanoseconds, and MoltenVK may put off timestamps
until the end of its encoder, which is right for a single span only.
"""

import time
from collections.abc import Sequence

from gemmlab.errors import CompileError, ConfigError
from gemmlab.runtime.backend import Backend, Span, Step
from gemmlab.runtime.device import Device
from gemmlab.runtime.plan import Launch, Resource
from gemmlab.runtime.utilities import row_launch, utility_source
from gemmlab.support.sizes import cdiv

#: A busy host adds to the wall clock's time only, which matters less in a longer run.
_CALIBRATION_SECONDS = (0.004, 0.004, 0.015, 0.05, 0.1)
_MOST_ITERATIONS = 2**28
_ITERATIONS_UNDER_LOOP_CAP = 50_000
_LONGEST_HEAD_START = 0.1
#: A marker takes the host far longer to queue than a step within a part does.
_QUEUEING_PER_MARKER = 1.5e-4
#: The spin by which a GPU's clock is read, and the most to wait for that clock to rise.
_READING_SECONDS, _WAKING_SECONDS = 2e-4, 1.0


class Stopwatch:
    def __init__(self, backend: Backend, device: Device) -> None:
        self.backend, self._device = backend, device
        self._iterations_per_second = 0.0
        self._queueing_per_step = 1e-4
        try:
            #: The seconds in what the timer calls one; None if it is not to be believed.
            self._scale = self._calibrate() if backend.timer_scales else None
        except (CompileError, ConfigError):
            self._scale = None
        #: How the latest spans were timed.
        self.method = backend.timer if self._scale else backend.wall_clock
        self._reading = int(_READING_SECONDS * self._iterations_per_second) + 1
        self._full_pace = 0.0
        self.wake()  # opening a device raises its clock

    def wake(self) -> None:
        """Keep a GPU busy until its clock is as high as it has been.

        With only OpenGL or Vulkan open, an H100 falls to a sixth of its clock within two idle
        seconds, and needs a third of a second of work to rise again.
        """
        if self._device.kind != "gpu" or not self._scale:
            return
        pace, deadline = self._pace(2), time.perf_counter() + _WAKING_SECONDS
        while pace < 0.75 * self._full_pace:
            pace = self._pace(16)
            if time.perf_counter() > deadline:  # it is hot, or on a battery now
                self._full_pace = pace
        self._full_pace = max(self._full_pace, pace)

    def time(self, spans: Sequence[Span], *, queued_ahead: bool = False) -> list[list[float]]:
        """Run the spans once, and give the seconds of each of their parts.

        Where they are `queued_ahead`, a GPU is held up until Python has queued them all.
        """
        if not self._scale or not spans:
            return [[self.backend.run([[part]]).wall for part in span] for span in spans]
        steps = sum(len(part) for span in spans for part in span)
        if queued_ahead and self._device.kind == "gpu" and self.backend.starts_while_queueing:
            markers = 1 + sum(map(len, spans))
            queueing = 2 * steps * self._queueing_per_step + markers * _QUEUEING_PER_MARKER
            head_start = min(queueing, _LONGEST_HEAD_START)
            iterations = min(int(head_start * self._iterations_per_second) + 1, _MOST_ITERATIONS)
            timed = self.backend.run([[[self._spin(iterations)]], *spans])
            (spun,), *parts = timed.parts
            self._queueing_per_step = timed.queueing / (steps + 1)
            if spun > 0:  # the GPU's clock rises and falls
                self._iterations_per_second = iterations / (spun * self._scale)
        else:
            parts = (timed := self.backend.run(spans)).parts
        seconds = [[each * self._scale for each in span] for span in parts]
        if all(0 <= each <= 1.1 * timed.wall for span in seconds for each in span):
            self.method = self.backend.timer
            return seconds
        # A counter wrapped round. Running again could change the output, so the time is shared out.
        self.method = self.backend.wall_clock
        return [[timed.wall * len(part) / steps for part in span] for span in spans]

    def _pace(self, readings: int) -> float:
        """By the quickest, since another process may take the GPU during any one."""
        (seconds,) = self.backend.run([[[self._spin(self._reading)]] * readings]).parts
        return 1 / max(min(seconds), 1e-9)

    def _launch(self, iterations: int) -> Launch:
        may_be_capped = self._device.kind == "cpu" or self._device.limits.loop_cap
        groups = cdiv(iterations, _ITERATIONS_UNDER_LOOP_CAP) if may_be_capped else 1
        source = utility_source("spin", self._device.backend)
        return row_launch(source, groups, 1, "result", iterations=iterations // groups)

    def _spin(self, iterations: int) -> Step:
        return self._launch(iterations), self._program, self._memory

    def _calibrate(self) -> float | None:
        iterations, result = 1000, Resource("result", "float32", (1,))
        _, self._program, self._memory = self.backend.load(self._launch(1), result)
        self.backend.run([[[self._spin(iterations)]]])  # some drivers finish compiling only now
        for attempt, least in enumerate(_CALIBRATION_SECONDS):
            while True:
                part = [self._spin(iterations)]
                timed = self.backend.run([[part, part], [part]])
                if timed.wall >= least or iterations >= _MOST_ITERATIONS:
                    break
                iterations *= 4
            parts = [each for span in timed.parts for each in span]
            told = sum(parts)
            for scale in self.backend.timer_scales:
                # The three parts are equal work, so each must have a share of the time.
                if 0.6 < told * scale / timed.wall < 1.1 and min(parts) > told / 20:
                    self._iterations_per_second = len(parts) * iterations / (told * scale)
                    return scale
            if attempt and told < iterations * 1e-13:  # no machine is that fast, busy or not
                break
        return None
