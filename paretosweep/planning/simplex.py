"""Evenly spread points of the simplex, from which preferences are made."""

import functools
import itertools
import math

import numpy as np

EDGE = 0.02  # the weight that the most lopsided preference leaves to other objectives, so that none is left out


@functools.lru_cache(maxsize=4)
def even_points(count: int, dimensions: int, inset: float = EDGE) -> np.ndarray:
    """Exactly `count` evenly spread points, drawn towards the centre by `inset`. Callers must not change them."""
    if count == 1 or dimensions == 1:
        return np.full((count, dimensions), 1 / dimensions)
    level = next(level for level in itertools.count(1) if _lattice_size(level, dimensions) >= count)
    is_lattice = _lattice_size(level, dimensions) == count
    points = _lattice(level, dimensions) if is_lattice else _k_means(count, dimensions)
    return points * (1 - inset) + inset / dimensions


def farthest_first(candidates: np.ndarray, taken: np.ndarray, count: int) -> list[int]:
    """The `count` candidates that, one after another, lie furthest from all that is taken."""
    distance = np.full(len(candidates), np.inf)
    for point in taken:
        distance = np.minimum(distance, np.square(candidates - point).sum(axis=1))
    chosen = []
    for _ in range(count):
        best = int(distance.argmax())
        chosen.append(best)
        distance = np.minimum(distance, np.square(candidates - candidates[best]).sum(axis=1))
        distance[best] = -1
    return chosen


def _lattice_size(level: int, dimensions: int) -> int:
    return math.comb(level + dimensions - 1, dimensions - 1)


def _lattice(level: int, dimensions: int) -> np.ndarray:
    """All points whose coordinates are multiples of 1/level."""
    slots = level + dimensions - 1
    cuts = np.array(list(itertools.combinations(range(slots), dimensions - 1)))
    return (np.diff(cuts, prepend=-1, append=slots) - 1) / level


def _k_means(count: int, dimensions: int) -> np.ndarray:
    """The vertices, and points that k-means spreads between them."""
    from scipy.spatial import KDTree

    cloud = np.random.default_rng(0).dirichlet(np.full(dimensions, 0.5), min(200 * count, 2000 + 4 * count))
    vertices = np.eye(dimensions) if count > dimensions else np.empty((0, dimensions))
    fixed = len(vertices)
    points = np.vstack([vertices, cloud[sorted(farthest_first(cloud, vertices, count - fixed))]])
    for _ in range(min(20, 4000 // count)):
        _, nearest = KDTree(points).query(cloud)
        sums = points.copy()
        np.add.at(sums, nearest, cloud)
        points[fixed:] = (sums / sums.sum(axis=1, keepdims=True))[fixed:]
    return points
