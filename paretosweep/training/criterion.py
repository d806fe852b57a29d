"""What makes one checkpoint of a trial better than another. It needs no torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from paretosweep.front.bounds import Bound
from paretosweep.methods.pull import pulled_value
from paretosweep.methods.ray import Ray

WAYS = np.linspace(0, 1, 21)  # the fractions at which an interpolation of two checkpoints is considered


@dataclass(frozen=True)
class Criterion:
    """By default, the Chebyshev value of the ray.

    Attributes:
        pull: Softens that value, down to the weighted sum at infinity. See `methods/pull.py`.
        bounds: Bounds, each with the range of its value. With any, a checkpoint that keeps them is better
            than one that does not, and `minimise` names the objective that decides among those that do.
    """

    ray: Ray
    pull: float = 0.0
    bounds: Mapping[Bound, float] = field(default_factory=dict)
    minimise: str | None = None

    @property
    def names(self) -> list[str]:
        """The objectives, and any metrics that are bounded."""
        return list(dict.fromkeys([*self.ray.preference, *(bound.name for bound in self.bounds)]))

    def rank(self, values: Mapping[str, float]) -> tuple[float, float]:
        """Lower is better. It begins with infinity where a value is not finite."""
        chebyshev, weighted_sum = self.ray.rank(values)
        if chebyshev == math.inf:
            return math.inf, math.inf
        if self.minimise is not None:
            excess = [bound.excess(values[bound.name]) / unit for bound, unit in self.bounds.items()]
            return float(np.nan_to_num(excess, nan=1.0).clip(min=0).sum()), values[self.minimise]
        if self.pull:
            return pulled_value(np.array(self.ray.weighted_losses(values)), self.pull), weighted_sum
        return chebyshev, weighted_sum

    def best_way(self, first: Mapping[str, float], second: Mapping[str, float]) -> float:
        """The fraction of the way from one model to another that is best, if their values change linearly on it."""
        names = self.names
        line = np.linspace([first[name] for name in names], [second[name] for name in names], len(WAYS))
        if not np.isfinite(line).all():
            return 0.0
        ranks = [self.rank(dict(zip(names, point, strict=True))) for point in line.tolist()]
        return float(WAYS[ranks.index(min(ranks))])
