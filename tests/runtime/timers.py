"""Real backends whose timers or hosts misbehave. They run in a process of their own."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from gemmlab.runtime.backend import load_backend
from gemmlab.runtime.messages import Execute, Sampling
from gemmlab.runtime.plan_runner import PlanRunner
from gemmlab.runtime.stopwatch import Stopwatch
from tests.runtime.plans import ramp, statement_plan

SPIN = "float x = X[i]; for (int t = 0; t < number; t++) x = sin(x) + 1.0f; Y[i] = x;"


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def opened(device, statement, **options):
    backend, plan = (
        load_backend(device.backend)(device),
        statement_plan(device, statement, **options),
    )
    memory = {each.name: backend.allocate(each) for each in plan.resources}
    for each in memory.values():
        each.write(ramp(8))
    return backend, (plan.launches[0], backend.compile(plan.launches[0]), memory)


def with_scaled_timer(device, factor, later_factor):
    """The method, the seconds that were reported, and those that the driver and the clock told."""
    backend, step = opened(device, SPIN, number=20_000)
    honest, seen, factors = backend.run, [], [factor]

    def run(spans):
        seen.append(timed := honest(spans))
        return replace(timed, parts=[[each * factors[-1] for each in s] for s in timed.parts])

    backend.run = run
    stopwatch = Stopwatch(backend, device)
    factors.append(later_factor)
    ((seconds,),) = stopwatch.time([[[step]]])
    return stopwatch.method, seconds, seen[-1].parts[0][0], seen[-1].wall


def counted(device, passes):
    """What Y holds after two spans of so many passes, each of which adds 1."""
    backend, step = opened(device, "Y[i] += 1.0f;")
    seconds = Stopwatch(backend, device).time([[[step] * passes]] * 2, queued_ahead=True)
    return step[2]["Y"].read() - ramp(8), seconds


def after_a_burst(device, passes):
    """What X and Y have gained, where a set-up launch adds 1 to X and the main one to Y."""
    setup, main = (statement_plan(device, f"{name}[i] += 1.0f;", trusted=False) for name in "XY")
    resources = tuple(replace(each, content_key=each.name) for each in main.resources)
    launches = replace(setup.launches[0], is_setup=True), main.launches[0]
    plan, runner = replace(main, resources=resources, launches=launches), PlanRunner(device)
    uploads = dict.fromkeys("XY", ramp(8))
    runner.execute(Execute(device, plan, (), Sampling(1, 1, burst=passes), uploads))
    return [set(each.read() - ramp(8)) for each in runner._memory.values()]


def with_a_pause_between_stages(device, pause):
    backend, step = opened(device, "Y[i] += 1.0f;")
    stopwatch = Stopwatch(backend, device)

    class Late(list):
        def __iter__(self):
            step[2]["Y"].read()  # so that the first stage is done
            time.sleep(pause)
            return super().__iter__()

    return stopwatch.time([[[step], Late([step])]])[0]
