"""Choosing the next point of a space that is too large to try in full."""

from collections.abc import Mapping

import numpy as np

from gemmlab.tuning.space import Point, Space


class Guide:
    def __init__(self, space: Space, seed: int) -> None:
        self._space, self._seed = space, seed
        self.shuffled = np.random.default_rng(seed).permutation(space.verdicts.size)

    def propose(self, seconds: Mapping[Point, float], spent: float) -> Point | None:
        return next(self._space.open_points(self.shuffled), None)
