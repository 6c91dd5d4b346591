"""Time a variant's candidates on your GPU, and fit its tile model to them.

    python benchmarks/tile_sweep.py sweep timings.jsonl mma --device opencl --precision mixed
    python benchmarks/tile_sweep.py fit timings.jsonl

`sweep` appends to the file, and checks every result. `fit` rewrites each swept variant's
`tiles.json`. Sweep and fit twice, since the model decides which candidates are worth timing.
The shapes are from other models than those of the published figures.
"""

import argparse
import collections
import contextlib
import json
import multiprocessing
import os
import re
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import msgspec
import numpy as np

import gemmlab
from gemmlab.benchmark import sets
from gemmlab.jobs.resolving import checked_blueprint
from gemmlab.kernels.catalogue import find_variant
from gemmlab.kernels.common.tile_models import read_models
from gemmlab.planning.variant import Setting
from gemmlab.problems import find_precision
from gemmlab.runtime.device import Device
from gemmlab.runtime.discovery import best_device
from gemmlab.runtime.messages import Execute, Missing, Sampling
from gemmlab.runtime.plan_runner import PlanRunner

CYCLES_A_SECOND = 1.75e9  # the models' unit of time, whatever the GPU's clock
SAMPLING = Sampling(least=2, most=2)
MOST_FOR_A_TILE, SLOWEST_WORTH_TIMING = 5, 2
#: How firmly a value stays where it was, against one timing's pull.
INERTIA, TILE_INERTIA = 0.1, 0.5
#: Not fitted. The two shares act at thresholds, and were set by the choices that they lead to.
KEPT = ("menus", "unshared", "crowded")
_gpu = contextlib.nullcontext()  # in a worker, the lock that gives it the GPU to itself


def shapes(seed, count):
    """Each with whether B is transposed."""
    models, share = list(sets.FITTED_MODELS.values()), max(count // 10, 1)
    words = [
        *sets.drawn(seed, 5 * share, sets.layer(models, 16, 4096)),
        *sets.drawn(seed, 3 * share, sets.attention(models)),
        *sets.drawn(seed, share, sets.convolution(sets.FITTED_CONVOLUTIONS)),
        *["4096x4096x4096", "128x192x40000", "1203x1101x1507", "640x640x640", "2048x2048x2048"][
            :share
        ],
    ]
    return [([1, *map(int, word.split("x"))][-4:], i % 2 == 1) for i, word in enumerate(words)]


def product(shape, is_transposed, cells):
    batch, m, n, k = shape
    b = cells((batch, n, k)).swapaxes(1, 2) if is_transposed else cells((batch, k, n))
    return gemmlab.Gemm(cells((batch, m, k)), b)


def worth_timing(variant, problem, device, precision, most):
    model, units = variant.model(device, precision), device.limits.compute_units
    candidates = list(variant.candidates(problem, device, precision))
    times = [model.time(problem, each, units) for each in candidates]
    taken, chosen = collections.Counter(), []
    for place in np.argsort(times):
        taken[tile := candidates[place].tile] += 1
        if taken[tile] <= MOST_FOR_A_TILE and times[place] <= SLOWEST_WORTH_TIMING * min(times):
            chosen.append(candidates[place])
    return chosen[:most]


def start_worker(lock):
    global _gpu
    _gpu = lock


@cache
def runner_for(device):
    return PlanRunner(device)


def time_shape(name, device, precision_name, most, case):
    """Operands of ±1 make every sum exact, so that a check is a comparison."""
    variant, precision, runner = (
        find_variant(name),
        find_precision(precision_name),
        runner_for(device),
    )
    rng = np.random.default_rng(0)
    problem = product(*case, lambda size: (2 * rng.integers(0, 2, size, np.int8) - 1).astype("f4"))
    expected = precision.result.round(problem.a @ problem.b).astype("f4")
    requests, uploads = [], {}
    for candidate in worth_timing(variant, problem, device, precision, most):
        config = variant.configure(problem, device, precision, *candidate.choice)
        with contextlib.suppress(gemmlab.ConfigError):
            blueprint = checked_blueprint(Setting(variant, problem, config, device))
            request = Execute(device, blueprint.plan(f"{case} {precision_name}"), ("C",), SAMPLING)
            runner.execute(replace(request, runs=False))  # compiles, while others have the GPU
            uploads = uploads or {each.name: each.packed() for each in blueprint.with_role("input")}
            requests.append((config, blueprint, replace(request, uploads=uploads)))
    with _gpu:
        for _, _, request in requests[:1]:  # uploads, and brings the clock up
            runner.execute(request)
        outcomes = [runner.execute(request) for _, _, request in requests]
    timings, right = [], None
    for (config, blueprint, _), outcome in zip(requests, outcomes, strict=True):
        assert not isinstance(outcome, Missing)
        if (memory := outcome.arrays["C"].tobytes()) != right or outcome.faults:
            output = blueprint.gather_outputs(outcome.arrays)["C"]
            if outcome.faults or not np.allclose(output, expected, 1e-5, 0.01):
                print(f"WRONG: {config} on {problem} {outcome.faults}")
                continue
            right = memory
        timings.append([config.local_size, config.params, min(outcome.timing.samples)])
    return {
        "variant": name,
        "precision": precision_name,
        "device": device,
        "case": case,
        "timings": timings,
    }


def sweep(options):
    device, context = best_device(options.device), multiprocessing.get_context("spawn")
    task = partial(time_shape, options.variant, device, options.precision, options.candidates)
    with (
        context.Pool(options.processes, start_worker, [context.Lock()]) as pool,
        options.file.open("ab", buffering=0) as file,
    ):
        for record in pool.imap_unordered(task, shapes(options.seed, options.shapes)):
            file.write(msgspec.json.encode(record) + b"\n")


def timed_candidates(record):
    """The problem, the GPU's compute units, and each candidate that was timed with its cycles."""
    variant, precision = find_variant(record["variant"]), find_precision(record["precision"])
    problem = product(*record["case"], partial(np.broadcast_to, np.float32(1)))
    problem = problem.read_as(("B",) if record["case"][1] else ())
    device, timed = record["device"], []
    for candidate in variant.candidates(problem, device, precision):
        local_size, params = candidate.choice
        seconds = [
            s for size, p, s in record["timings"] if (tuple(size), p) == (local_size, params)
        ]
        if seconds and candidate.tile.menu:
            timed.append((candidate, CYCLES_A_SECOND * seconds[0]))
    return problem, device.limits.compute_units, timed


def least_squares(residuals, values):
    """Levenberg and Marquardt's method."""
    damping, now = 1.0, residuals(values)
    for _ in range(12):
        steps = 1e-4 * np.eye(len(values))
        slopes = np.transpose([(residuals(values + step) - now) / 1e-4 for step in steps])
        for _ in range(8):
            curvature = slopes.T @ slopes + damping * np.eye(len(values))
            tried = values - np.linalg.solve(curvature, slopes.T @ now).clip(-1, 1)
            if (then := residuals(tried)) @ then < now @ now:
                values, now, damping = tried, then, damping / 4
                break
            damping *= 4
    return values


def fitted(model, cases):
    """The model whose logarithms of times are nearest those measured, the fast ones above all."""
    names = [name for name in model.__struct_fields__ if name not in KEPT and getattr(model, name)]
    tiles = list({each.tile: None for _, _, timed in cases for each, _ in timed})
    start = np.log([*(getattr(model, name) for name in names), *(tile.cost for tile in tiles)])

    @cache
    def log_time(constants, case, place, cost):
        problem, units, timed = cases[case]
        candidate = replace(timed[place][0], tile=replace(timed[place][0].tile, cost=cost))
        changed = msgspec.structs.replace(model, **dict(zip(names, constants, strict=True)))
        return np.log(changed.time(problem, candidate, units))

    def predicted(logs):
        values = np.exp(logs).tolist()
        constants, costs = (
            tuple(values[: len(names)]),
            dict(zip(tiles, values[len(names) :], strict=True)),
        )
        for case, (_, _, timed) in enumerate(cases):
            yield np.array(
                [log_time(constants, case, i, costs[c.tile]) for i, (c, _) in enumerate(timed)]
            )

    measured = [np.array([cycles for _, cycles in timed]) for _, _, timed in cases]

    inertia = np.repeat([INERTIA, TILE_INERTIA], [len(names), len(tiles)])

    def residuals(logs):
        parts = [inertia * (logs - start)]
        for guess, cycles in zip(predicted(logs), measured, strict=True):
            errors, weights = guess - np.log(cycles), (cycles.min() / cycles) ** 2
            # An error that a shape's candidates share changes no choice, so it counts for less.
            parts.append(weights * (errors - 0.5 * np.average(errors, weights=weights**2)))
        return np.concatenate(parts)

    best = least_squares(residuals, start)
    for title, logs in (("before", start), ("after", best)):
        short = [
            c[guess.argmin()] / c.min() - 1
            for guess, c in zip(predicted(logs), measured, strict=True)
        ]
        print(f"  {title}: {np.mean(short):.1%} behind the best timed, {max(short):.0%} at worst")
    values = [float(f"{value:.3g}") for value in np.exp(best)]
    menus = {name: dict(menu) for name, menu in model.menus.items()}
    for tile, cost in zip(tiles, values[len(names) :], strict=True):
        menus[tile.menu][tile.name] = cost
    return msgspec.structs.replace(model, menus=menus, **dict(zip(names, values, strict=False)))


def fit(options):
    groups = collections.defaultdict(list)
    for record in map(json.loads, options.file.read_text().splitlines()):
        record["device"] = device = msgspec.convert(record["device"], Device)
        variant = find_variant(record["variant"])
        name = variant.model_name(device, find_precision(record["precision"]))
        if (case := timed_candidates(record))[2]:
            groups[variant.models_file, name].append(case)
    for (file, name), cases in groups.items():
        count = sum(len(timed) for _, _, timed in cases)
        print(f"{file.parent.name}, {name}: {count} timings on {len(cases)} shapes")
        models = read_models(file)
        models[name] = fitted(models[name], cases)
        text = json.dumps(msgspec.to_builtins(models), indent=2)
        file.write_text(re.sub(r'(\n {8}".*,)\n {8}(".*,)\n {8}(".*)', r"\1 \2 \3", text) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    sweeping, fitting = commands.add_parser("sweep"), commands.add_parser("fit")
    for command, function in ((sweeping, sweep), (fitting, fit)):
        command.add_argument("file", type=Path)
        command.set_defaults(function=function)
    sweeping.add_argument("variant", help="pipelined, cooperative, mma or tensor_core")
    sweeping.add_argument("--device")
    sweeping.add_argument("--precision", default="mixed")
    sweeping.add_argument("--shapes", type=int, default=40)
    sweeping.add_argument("--candidates", type=int, default=24, help="the most for a shape")
    sweeping.add_argument("--seed", type=int, default=0)
    sweeping.add_argument("--processes", type=int, default=min(os.cpu_count(), 12))
    parsed = parser.parse_args()
    parsed.function(parsed)
