"""Where `fill` interpolates: evenly along the front, or ever closer to the boundary of some bounds."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from paretosweep.front.bounds import Bound
from paretosweep.front.certifying import excess
from paretosweep.front.indicators import non_dominated, spans
from paretosweep.front.table import Axes
from paretosweep.methods.ray import Ray
from paretosweep.planning.geometry import allot, neighbours
from paretosweep.store.trial import Trial, TrialSpec, as_matrix

BOUNDARY_DEPTH = 3.0  # standard errors inside a bound, since a model that can be certified lies about there


def families(trials: Sequence[Trial]) -> list[list[Trial]]:
    """The models, grouped by their common ancestor: the initial weights of one seed and architecture."""
    groups = defaultdict(list)
    for trial in trials:
        if trial.has_model:
            problem = {key: value for key, value in trial.spec.hyperparameters.items() if key.startswith("problem.")}
            groups[trial.spec.method, trial.spec.seed, json.dumps(problem), trial.result.frozen_digest].append(trial)
    return list(groups.values())


def propose_interpolations(trials: Sequence[Trial], axes: Axes, bounds: Sequence[Bound], count: int) -> list[TrialSpec]:
    """Up to `count` specs, which cut the holes between neighbours into parts that are as short as can be."""
    models = [trial for trial in trials if trial.has_model]
    span = spans(np.array([axes.point(trial.result.val) for trial in front_of(models, axes, bounds)]))
    holes = []
    for family in families(models):
        front = front_of(family, axes, bounds)
        points = np.array([axes.point(trial.result.val) for trial in front]) / span
        for a, b in neighbours(points):
            if not bounds or _meets_boundary(front[a], front[b], bounds):
                holes.append((front[a], front[b], float(np.linalg.norm(points[a] - points[b]))))
    uids = {trial.number: trial.uid for trial in models if not trial.interpolated}
    specs = []
    for (first, second, _), parts in zip(holes, allot([length for *_, length in holes], count), strict=True):
        specs += [_interpolation(first, second, i / parts, uids) for i in range(1, parts)]
    return specs


def front_of(models: Sequence[Trial], axes: Axes, bounds: Sequence[Bound]) -> list[Trial]:
    """The non-dominated models, where keeping further inside a bound counts as an axis too."""
    points = np.array([axes.point(trial.result.val) for trial in models])
    if bounds:
        points = np.hstack([points, _excess(models, bounds)])
    return [trial for trial, is_on_front in zip(models, non_dominated(points), strict=True) if is_on_front]


def _excess(models: Sequence[Trial], bounds: Sequence[Bound]) -> np.ndarray:
    values = as_matrix([trial.result.val for trial in models], [bound.name for bound in bounds])
    return excess(bounds, values)


def _meets_boundary(first: Trial, second: Trial, bounds: Sequence[Bound]) -> bool:
    """Whether the hole may hold a model that keeps all bounds, and lies at one of their limits or just inside it."""
    ends = _excess([first, second], bounds)
    errors = [trial.result.standard_errors.get("val", {}) for trial in (first, second)]
    noise = np.array([max(known.get(bound.name, 0.0) for known in errors) for bound in bounds])
    return bool((ends.min(axis=0) <= 0).all() and (ends.max(axis=0) >= -BOUNDARY_DEPTH * noise).any())


def _interpolation(first: Trial, second: Trial, fraction: float, uids: dict[int, str]) -> TrialSpec:
    """The model that lies `fraction` of the way from one to the other, in terms of trained models alone."""
    coefficients: dict[int, float] = defaultdict(float)
    for trial, weight in ((first, 1 - fraction), (second, fraction)):
        own = (
            zip(trial.spec.parents, trial.spec.coefficients, strict=True) if trial.interpolated else [(trial.number, 1)]
        )
        for number, coefficient in own:
            coefficients[number] += weight * coefficient
    parents = tuple(sorted(coefficients))
    return replace(
        first.spec,
        ray=_ray_between(first.spec.ray, second.spec.ray, fraction),
        role="interpolated",
        options={},
        parents=parents,
        coefficients=tuple(coefficients[number] for number in parents),
        fraction=0.0,
        starts=(),
        pilots=(),
        bounds={},
        minimise=None,
        milestones=(),
        sampler_attrs={"parent_uids": [uids[number] for number in parents]},
    )


def _ray_between(first: Ray, second: Ray, fraction: float) -> Ray:
    def between(a: dict[str, float], b: dict[str, float]) -> dict[str, float]:
        return {name: a[name] + fraction * (b[name] - a[name]) for name in a}

    return Ray(between(first.preference, second.preference), between(first.reference, second.reference))
