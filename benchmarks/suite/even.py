"""The preferences of `placement: even`, kept here so that the rival does not change with the library."""

import numpy as np

INSET = 0.02


def even_preferences(count, m):
    """`count` rows of `m` weights, for more rows than objectives."""
    points = np.linspace([0, 1], [1, 0], count) if m == 2 else _k_means(count, m)
    return points * (1 - INSET) + INSET / m


def _k_means(count, m):
    """The simplex's corners, and points that k-means spreads between them."""
    cloud = np.random.default_rng(0).dirichlet(np.full(m, 0.5), min(200 * count, 2000 + 4 * count))
    points = np.eye(m)
    chosen = []
    while len(points) < count:
        chosen.append(_distances(cloud, points).min(axis=1).argmax())
        points = np.vstack([np.eye(m), cloud[sorted(chosen)]])
    for _ in range(20):
        sums = points.copy()
        np.add.at(sums, _distances(cloud, points).argmin(axis=1), cloud)
        points[m:] = sums[m:] / sums[m:].sum(axis=1, keepdims=True)
    return points


def _distances(cloud, points):
    return np.linalg.norm(cloud[:, None] - points, axis=2)
