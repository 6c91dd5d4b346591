"""Choosing the next point of a space that is too large to try in full.

Optuna's TPE sampler says where to look. Fast kernels lie in narrow valleys, which it alone finds
too slowly for a budget of some dozen trials, so its proposals and the leaders' neighbours form a
shortlist, and a model of the times so far picks one of them.
"""

import itertools
import math
from collections.abc import Iterator, Mapping

import numpy as np

from gemmlab.arrays import Array
from gemmlab.tuning.space import Point, Space, Verdict, is_unordered

_RANDOM_TRIALS = 8
_PROPOSALS, _NEAREST = 2, 20
_LEADERS = 3
#: The model's cost grows with the cube of the trials, so it learns from the fastest only.
_MOST_LESSONS = 200
#: How many doublings apart two points are still alike, and the share of variance that is noise.
_REACH, _NOISE = 3.0, 0.03
#: The standard deviations of hope that a point gets at first. None are left at the end.
_OPTIMISM = 2.5


class Guide:
    def __init__(self, space: Space, seed: int) -> None:
        self._space, self._seed = space, seed
        #: Every flat index of the space, in the seed's order.
        self.shuffled = np.random.default_rng(seed).permutation(space.verdicts.size)

    def propose(self, seconds: Mapping[Point, float], spent: float) -> Point | None:
        """An untried point, from each tried one's time and the share of the budget that is gone."""
        timed = {p: took for p, took in seconds.items() if p in self._space.traits}
        ranked = sorted(timed, key=timed.__getitem__)[:_MOST_LESSONS]
        if len(ranked) < _RANDOM_TRIALS or not 0 < timed[ranked[0]] < math.inf:
            return next(self._space.open_points(self.shuffled), None)
        # Speed relative to the best: how slow the slow ones are matters little, and a failure is 0.
        speeds = np.array([timed[ranked[0]] / timed[point] for point in ranked])
        near = [each for point in ranked[:_LEADERS] for each in self._neighbours(point)]
        shortlist = list(dict.fromkeys([*self._proposals(ranked, speeds, len(seconds)), *near]))
        if not shortlist:
            return None
        mean, doubt = _predict(self._describe(ranked), speeds, self._describe(shortlist))
        return shortlist[int(np.argmax(mean + _OPTIMISM * (1 - spent) * doubt))]

    def _proposals(self, tried: list[Point], speeds: Array, turn: int) -> Iterator[Point]:
        """The open points nearest to what TPE asks for. It is seeded anew, so a resume agrees."""
        import optuna  # slow to import, and needed by nothing but a guided search

        # A place in a sorted list of sizes is close to a logarithm.
        distributions: dict[str, optuna.distributions.BaseDistribution] = {
            str(axis): optuna.distributions.CategoricalDistribution(range(len(values)))
            if is_unordered(values)
            else optuna.distributions.IntDistribution(0, len(values) - 1)
            for axis, values in enumerate(self._space.dimensions)
        }
        seed = int(np.random.default_rng([self._seed, turn]).integers(2**31))
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=0)
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # it announces each study
        study = optuna.create_study(direction="maximize", sampler=sampler)
        optuna.logging.set_verbosity(verbosity)
        study.add_trials(
            optuna.trial.create_trial(
                params=dict(zip(distributions, point, strict=True)),
                distributions=distributions,
                value=speed,
            )
            for point, speed in zip(tried, speeds, strict=True)
        )
        for _ in range(_PROPOSALS):
            asked = study.ask(distributions).params
            # Far from every tried point most are refused, and each look costs a blueprint.
            wanted = np.clip(
                [asked[name] for name in distributions], np.min(tried, 0), np.max(tried, 0)
            )
            places = np.ix_(*map(np.arange, self._space.shape))
            distances = sum(np.square(each - wanted[axis]) for axis, each in enumerate(places))
            # As bytes, which NumPy sorts in linear time.
            capped = np.minimum(np.ravel(distances), 255).astype(np.uint8)
            order = self.shuffled[np.argsort(capped[self.shuffled], kind="stable")]
            yield from itertools.islice(self._space.open_points(order), _NEAREST)

    def _neighbours(self, point: Point) -> Iterator[Point]:
        """A step on one axis or on two: halving one size often pays only if another doubles."""
        steps = [(axis, step) for axis in range(len(point)) for step in (-1, 1)]
        for moves in (*zip(steps), *itertools.combinations(steps, 2)):
            near = tuple(place + dict(moves).get(axis, 0) for axis, place in enumerate(point))
            is_inside = all(0 <= at < n for at, n in zip(near, self._space.shape, strict=True))
            if is_inside and self._space.verdict(near) == Verdict.OPEN:
                yield near

    def _describe(self, points: list[Point]) -> Array:
        return np.array([(*point, *self._space.traits[point]) for point in points])


def _predict(known: Array, values: Array, wanted: Array) -> tuple[Array, Array]:
    """The mean and the standard deviation of a Gaussian process with a Matérn 3/2 kernel."""

    def likeness(these: Array) -> Array:
        apart = np.linalg.norm(these[:, None] - known, axis=-1) / _REACH
        alike: Array = (1 + apart) * np.exp(-apart)
        return alike

    across = likeness(wanted)
    weights = np.linalg.solve(likeness(known) + _NOISE * np.eye(len(known)), across.T).T
    variance = np.maximum(1 - np.sum(weights * across, axis=1), 0)
    return values.mean() + weights @ (values - values.mean()), values.std() * np.sqrt(variance)
