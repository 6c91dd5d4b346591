"""Real backends under a clock that the test sets, so that no machine's speed matters.

They run in a process of their own.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from gemmlab.runtime.backend import Timed
from gemmlab.runtime.messages import ONE_PASS, Execute, Sampling
from gemmlab.runtime.plan_runner import PlanRunner
from tests.runtime.plans import ramp, statement_plan

LAUNCH, MARKER, COMPILING = 20e-6, 5e-6, 4.0


def apart(function, *arguments, **options):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


def scaled(factor, later_factor, parts, is_calibrating):
    return [[each * (factor if is_calibrating else later_factor) for each in p] for p in parts]


def deferred(parts, is_calibrating):
    """Every marker but the first is written when all work is done."""
    told = [[0.0] * len(span) for span in parts]
    told[0][0] = sum(map(sum, parts))
    return told


def timed(device, timer=None, cache="warm", has_setup=False):
    """The outcome of two stages, and the memory that each launch of theirs was given."""
    runner, used, compiled = PlanRunner(device), [], set()
    really_run = runner.backend.run

    def cost(launch, program, memory):
        if launch.entry == "spin":
            return 1e-6 * launch.arguments["iterations"] * launch.groups[0]
        is_first = program not in compiled and runner.backend.compiles_at_dispatch
        compiled.add(program)
        used.append((launch.stage, memory.get("X")))
        return LAUNCH + (COMPILING if is_first and device.kind == "cpu" else 0)

    def run(spans):
        really_run(spans)
        parts = [[MARKER + sum(cost(*step) for step in part) for part in span] for span in spans]
        return Timed(timer(parts, not used) if timer else parts, sum(map(sum, parts)))

    runner.backend.run = run
    plan = statement_plan(device, "Y[i] = X[i];", stages=2)
    if has_setup:
        setup = replace(plan.launches[0], stage="setup", is_setup=True)
        plan = replace(plan, launches=(setup, *plan.launches))
    outcome = runner.execute(Execute(device, plan, (), Sampling(3, 3, cache=cache), {"X": ramp(8)}))
    return outcome, [(stage, id(memory)) for stage, memory in used]


def counted(device, passes):
    """What Y has gained after two spans of so many passes, each of which adds 1."""
    runner, plan = PlanRunner(device), statement_plan(device, "Y[i] += 1.0f;")
    memory = {each.name: runner.backend.allocate(each) for each in plan.resources}
    memory["Y"].write(ramp(8))
    step = plan.launches[0], runner.backend.compile(plan.launches[0]), memory
    runner._stopwatch.time([[[step] * passes]] * 2, queued_ahead=True)
    return memory["Y"].read() - ramp(8)


def timed_after_idling(device, rises):
    """A launch's seconds on a GPU that has slowed down, and speeds up after 0.3 s of work if it
    `rises`; and the work that a second run then starts with."""
    runner, clock = PlanRunner(replace(device, kind="gpu")), {"worked": 1.0}
    really_run = runner.backend.run

    def cost(launch, program, memory):
        seconds = 1e-6 * launch.arguments["iterations"] if launch.entry == "spin" else LAUNCH
        is_slow = clock["worked"] < 0.3 or ("is_hot" in clock)
        clock["worked"] += (seconds := seconds * (6 if is_slow else 1))
        return seconds

    def run(spans):
        really_run(spans)
        parts = [[sum(cost(*step) for step in part) for part in span] for span in spans]
        return Timed(parts, sum(map(sum, parts)))

    runner.backend.run = run
    plan = statement_plan(device, "Y[i] = X[i];")
    request = Execute(runner.device, plan, (), ONE_PASS, {"X": ramp(8)})
    runner.execute(request)
    clock |= {"worked": 0.0} if rises else {"is_hot": True}
    (seconds,) = runner.execute(request).timing.samples
    before = clock["worked"]
    runner.execute(request)
    return seconds, clock["worked"] - before
