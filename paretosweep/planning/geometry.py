"""Neighbours on a front, and cutting the holes between them. Points are rows, scaled to about 0..1."""

import heapq

import numpy as np

CANDIDATES = 8  # nearest points that are considered as each point's neighbours


def neighbours(points: np.ndarray) -> np.ndarray:
    """Pairs of rows with no other row between them, that is, inside the sphere that they span."""
    from scipy.spatial import KDTree

    if len(points) < 2:
        return np.empty((0, 2), dtype=int)
    tree = KDTree(points)
    _, nearest = tree.query(points, min(CANDIDATES + 1, len(points)))
    along_axes = points.argsort(axis=0)  # these also bridge the holes between clusters
    first = np.concatenate([np.arange(len(points)).repeat(nearest.shape[1]), along_axes[:-1].ravel()])
    second = np.concatenate([nearest.ravel(), along_axes[1:].ravel()])
    codes = np.unique(np.minimum(first, second) * len(points) + np.maximum(first, second))
    pairs = np.column_stack(np.divmod(codes, len(points)))

    a = points[pairs[:, 0]]
    b = points[pairs[:, 1]]
    radius = np.linalg.norm(a - b, axis=1) / 2
    free_radius, _ = tree.query((a + b) / 2)
    return pairs[(radius > 0) & (free_radius >= radius * (1 - 1e-6))]


def allot(lengths: list[float], count: int) -> list[int]:
    """Into how many parts each hole is cut by `count` points in all, so that the longest part is short."""
    parts = [1] * len(lengths)
    longest = [(-length, i) for i, length in enumerate(lengths)]
    heapq.heapify(longest)
    for _ in range(count if lengths else 0):
        _, i = longest[0]
        parts[i] += 1
        heapq.heapreplace(longest, (-lengths[i] / parts[i], i))
    return parts
