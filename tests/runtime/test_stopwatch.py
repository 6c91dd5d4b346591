from dataclasses import replace
from functools import partial

import pytest

from tests.runtime import timers
from tests.runtime.timers import LAUNCH, MARKER, apart

MACH_TICK = 3 / 125
TWO_LAUNCHES = pytest.approx([2 * LAUNCH] * 3, rel=0.02)


def test_a_sample_leaves_out_markers_set_up_and_compiling(device):
    outcome, _ = apart(timers.timed, device, has_setup=True)
    assert list(outcome.timing.samples) == TWO_LAUNCHES
    stage = pytest.approx(LAUNCH + MARKER)
    assert outcome.timing.stages == {"stage 0": stage, "stage 1": stage}
    assert outcome.timing.setup == stage
    assert not outcome.timing.method.startswith("wall clock")


def test_apples_ticks_are_turned_into_seconds(opencl):
    apple = replace(opencl, driver="Apple 1.2 1.0")
    outcome, _ = apart(timers.timed, apple, partial(timers.scaled, MACH_TICK, MACH_TICK))
    assert (outcome.timing.method, list(outcome.timing.samples)) == ("OpenCL events", TWO_LAUNCHES)


@pytest.mark.parametrize(
    "timer",
    [partial(timers.scaled, MACH_TICK, MACH_TICK), partial(timers.scaled, 1, -1), timers.deferred],
    ids=["slow", "wraps round", "defers its markers"],
)
def test_a_timer_that_lies_gives_way_to_the_wall_clock(vulkan, timer):
    outcome, _ = apart(timers.timed, vulkan, timer)
    assert outcome.timing.method.startswith("wall clock")
    assert list(outcome.timing.samples) == TWO_LAUNCHES


def test_no_cold_pass_meets_memory_that_was_used_since_the_last_eviction(device):
    outcome, used = apart(timers.timed, device, cache="cold", has_setup=True)
    assert (outcome.timing.cache, list(outcome.timing.samples)) == ("cold", TWO_LAUNCHES)
    prepared, warm, passes = set(), set(), 0
    first_eviction = [stage for stage, _ in used].index("evict")
    for number, (stage, memory) in enumerate(used):
        if stage == "evict":
            warm.clear()
        elif stage == "setup":
            prepared.add(memory)
        elif stage == "stage 0" and number > first_eviction:
            assert memory in prepared - warm
            warm.add(memory)
            passes += 1
    assert passes >= 30


def test_each_pass_of_a_long_burst_runs_once_and_sees_the_one_before(device):
    added = apart(timers.counted, replace(device, kind="gpu"), 150)  # with a head start
    assert list(added) == [300] * 8


@pytest.mark.parametrize(("rises", "slowed"), [(True, 1), (False, 6)])
def test_an_idle_gpu_is_timed_once_its_clock_has_risen_and_a_slow_one_is_waited_for_once(
    opencl, rises, slowed
):
    seconds, next_work = apart(timers.timed_after_idling, opencl, rises)
    assert seconds == pytest.approx(slowed * LAUNCH)
    assert next_work < 0.005
