"""Rays that are known in advance: the job's list, or evenly spread ones."""

from collections import Counter

import numpy as np

from paretosweep.job.schema import Stop
from paretosweep.methods.ray import Ray
from paretosweep.planning.sampler import Sampler, SamplerContext
from paretosweep.planning.simplex import even_points, farthest_first
from paretosweep.store.header import ProblemInfo
from paretosweep.store.trial import Trial, TrialSpec

FAN_INSET = 0.4  # rays from a baseline keep this far from the axes
MAX_SECTORS = 64


class FixedSampler(Sampler):
    """Trains each ray for all the job's steps. When a sweep is extended, it adds the rays that are missing."""

    def __init__(self, context: SamplerContext) -> None:
        super().__init__(context)
        self.rays = fixed_rays(context)
        self._missing: list[Ray] | None = None
        self._first_position = 0  # how many trials there were when `_missing` was worked out

    def propose(self, trials: list[Trial]) -> TrialSpec:
        ray = self._missing_rays(trials)[len(trials) - self._first_position]
        if self.context.method != "pmtl":
            return self.spec(ray)
        sectors = self.rays[:: len(self.rays) // MAX_SECTORS + 1]
        return self.spec(ray, options={"sectors": [other.preference for other in sectors]})

    def remaining(self, trials: list[Trial]) -> int:
        missing = self._missing_rays(trials)
        return len(missing) - (len(trials) - self._first_position)

    def _missing_rays(self, trials: list[Trial]) -> list[Ray]:
        if self._missing is None:
            self._missing = self._rays_to_train([trial.spec.ray for trial in trials])
            self._first_position = len(trials)
        return self._missing

    def _rays_to_train(self, trained: list[Ray]) -> list[Ray]:
        if isinstance(self.job.rays, list):
            return not_yet_trained(self.rays, trained)
        if trained:
            return _sparsest(self.rays, trained)
        if self.job.stop == Stop():
            return self.rays
        return self.rays[:1] + _sparsest(self.rays, self.rays[:1])  # they span the front, however early it stops


def fixed_rays(context: SamplerContext) -> list[Ray]:
    """The job's rays. With a baseline, its losses are the default reference point."""
    info = context.info
    rays = context.job.rays
    if isinstance(rays, list):
        baseline = {name: info.initial[name] for name in info.objectives} if info.baseline else {}
        return [Ray.of(given.preference, baseline | given.reference) for given in rays]
    if info.baseline:
        return fan(rays, info, FAN_INSET)
    return [Ray.of(info.named(point)) for point in even_points(rays, len(info.objectives))]


def fan(count: int, info: ProblemInfo, inset: float) -> list[Ray]:
    """Rays from the model's first losses, spread evenly once each loss is divided by its gradient's norm."""
    scales = info.losses(info.scales)
    return [ray_from_start(point / scales, info) for point in even_points(count, len(scales), inset)]


def ray_from_start(preference: np.ndarray, info: ProblemInfo) -> Ray:
    return Ray.of(info.named(preference / preference.sum()), info.named(info.losses(info.initial)))


def not_yet_trained(wanted: list[Ray], trained: list[Ray]) -> list[Ray]:
    """A ray that is wanted twice is trained twice."""
    unused = Counter(map(_key, trained))
    missing = []
    for ray in wanted:
        if unused[_key(ray)]:
            unused[_key(ray)] -= 1
        else:
            missing.append(ray)
    return missing


def _sparsest(wanted: list[Ray], trained: list[Ray]) -> list[Ray]:
    """As many of the wanted rays as are lacking in number, where the trained ones are sparsest."""
    names = list(wanted[0].preference)
    preferences = np.array([[ray.preference[name] for name in names] for ray in wanted + trained])
    points = preferences / preferences[: len(wanted)].mean(axis=0)
    points /= points.sum(axis=1, keepdims=True)
    lacking = max(len(wanted) - len(trained), 0)
    return [wanted[i] for i in farthest_first(points[: len(wanted)], points[len(wanted) :], lacking)]


def _key(ray: Ray) -> tuple:
    return tuple(sorted((name, weight, ray.reference[name]) for name, weight in ray.preference.items()))
