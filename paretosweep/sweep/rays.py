"""Evenly spread rays: from the origin, or in a fan from the model's first values."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from paretosweep.methods.ray import Ray
from paretosweep.sweep.records import Findings, Trial

EDGE = 0.02  # the share of each preference that is spread equally, so that no objective is left out
# `min_share` around a baseline, halved for each trial that does not beat it. While the learning rate is
# high all losses lie above their final values, and the one with the least to gain would take all the weight.
FAN_SHARE = 0.4


def even_shares(count: int, m: int, inset: float = EDGE) -> np.ndarray:
    """Exactly `count` evenly spread points of the simplex, drawn towards its centre by `inset`."""
    if count == 1 or m == 1:
        return np.full((count, m), 1 / m)
    level = next(level for level in itertools.count(1) if math.comb(level + m - 1, m - 1) >= count)
    if math.comb(level + m - 1, m - 1) == count:  # a lattice has just that many
        cuts = np.array(list(itertools.combinations(range(level + m - 1), m - 1)))
        points = (np.diff(cuts, prepend=-1, append=level + m - 1) - 1) / level
    else:
        points = _relaxed(count, m)
    return points * (1 - inset) + inset / m


def _relaxed(count: int, m: int) -> np.ndarray:
    """The corners, and points that k-means spreads between them."""
    from scipy.spatial import KDTree

    cloud = np.random.default_rng(0).dirichlet(np.full(m, 0.5), min(200 * count, 2000 + 4 * count))
    corners = np.eye(m) if count > m else np.empty((0, m))
    points = np.vstack([corners, cloud[farthest_first(cloud, corners, count - len(corners))]])
    for _ in range(min(20, 4000 // count)):
        nearest, sums = KDTree(points).query(cloud)[1], points.copy()
        np.add.at(sums, nearest, cloud)
        points[len(corners) :] = (sums / sums.sum(axis=1, keepdims=True))[len(corners) :]
    return points


def farthest_first(candidates: np.ndarray, taken: np.ndarray, count: int) -> list[int]:
    """The `count` candidates that, one after another, lie furthest from all that is taken."""
    distance, chosen = np.full(len(candidates), np.inf), []
    for point in taken:
        distance = np.minimum(distance, np.square(candidates - point).sum(axis=1))
    for _ in range(count):
        chosen.append(best := int(distance.argmax()))
        distance = np.minimum(distance, np.square(candidates - candidates[best]).sum(axis=1))
        distance[best] = -1
    return sorted(chosen)


def even_rays(count: int, objectives: Sequence[str]) -> list[Ray]:
    return [Ray.of(dict(zip(objectives, row, strict=True))) for row in even_shares(count, len(objectives))]


def fan(count: int, findings: Findings, inset: float) -> list[Ray]:
    """Rays from the model's first values, spread evenly once each loss is measured by its gradient."""
    scales = findings.losses(findings.scales)
    return [_from_start(shares / scales, findings) for shares in even_shares(count, len(scales), inset)]


def next_in_fan(shares: np.ndarray, findings: Findings, trials: list[Trial]) -> Trial:
    """Along the row of `shares` that lies furthest from the trials, with each loss measured by its best gain so far.

    A gradient does not tell how much a loss can still fall, so the fan widens as models beat the baseline.
    """
    gains = [findings.losses(findings.initial) - findings.losses(trial.val) for trial in trials if trial.usable]
    better = [gain for gain in gains if (gain > 0).all()]
    scales = np.max(better, axis=0) if better else findings.losses(findings.scales)
    row = np.ones(len(scales))
    if trials:
        taken = np.array([findings.losses(trial.preference) for trial in trials]) * scales
        row = shares[farthest_first(shares, taken / taken.sum(axis=1, keepdims=True), 1)[0]]
    floor = FAN_SHARE / 2 ** min(len(gains) - len(better), 8)
    return Trial(options={"min_share": floor}, **vars(_from_start(row / scales, findings)))


def _from_start(preference: np.ndarray, findings: Findings) -> Ray:
    names = findings.objectives
    shares = dict(zip(names, preference / preference.sum(), strict=True))
    return Ray.of(shares, {name: findings.initial[name] for name in names})


def missing_rays(wanted: list[Ray], existing: list[Trial], listed: bool) -> list[Ray]:
    """What is left to train. A list is trained in full; a number is filled up where rays are sparsest."""
    if listed:
        have = Counter(_key(trial.ray) for trial in existing)
        missing = []
        for ray in wanted:
            have[_key(ray)] -= 1
            if have[_key(ray)] < 0:
                missing.append(ray)
        return missing
    if not existing:
        return wanted
    names = list(wanted[0].preference)
    size = np.mean([[ray.preference[name] for name in names] for ray in wanted], axis=0)

    def shares(rays: list[Ray]) -> np.ndarray:
        weights = np.array([[ray.preference[name] for name in names] for ray in rays]) / size
        return weights / weights.sum(axis=1, keepdims=True)

    taken = shares([trial.ray for trial in existing])
    return [wanted[i] for i in farthest_first(shares(wanted), taken, max(len(wanted) - len(existing), 0))]


def _key(ray: Ray) -> tuple:
    return tuple(sorted((name, r, ray.reference[name]) for name, r in ray.preference.items()))
