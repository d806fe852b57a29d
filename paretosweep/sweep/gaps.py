"""Where a front has room. Geometry only: points are rows, scaled to about 0..1."""

import heapq

import numpy as np
from scipy.spatial import KDTree

NEIGHBOURS = 6
DISCOUNT = 0.6  # what is left of a gap's worth for each trial that aimed at it and did not fill it
BOX = 0.3  # how much of a gap's worth is the hypervolume that it holds, and not its length


def open_edges(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows with room between them; and that room, as the share of the pair's sphere that is empty."""
    curve = points.shape[1] <= 2
    if not curve:  # a chord runs above or below a surface, so look at it from the ideal point
        points = points - points.min(axis=0) + 0.1
        points = points / points.sum(axis=1, keepdims=True)
    tree, n = KDTree(points), len(points)
    near = tree.query(points, min(NEIGHBOURS if n > 60 else n, n - 1) + 1)[1]
    order = points.argsort(axis=0)  # neighbours along an axis also bridge the gaps between clusters
    first = np.concatenate([np.arange(n).repeat(near.shape[1]), order[:-1].ravel()])
    second = np.concatenate([near.ravel(), order[1:].ravel()])
    pairs = np.column_stack(np.divmod(np.unique(np.minimum(first, second) * n + np.maximum(first, second)), n))
    a, b = points[pairs[:, 0]], points[pairs[:, 1]]
    radius = np.linalg.norm(a - b, axis=1) / 2
    room = tree.query((a + b) / 2)[0] / np.maximum(radius, 1e-9)
    wide = (radius > 1e-9) & (room >= (0.999 if curve else 0.3))
    return pairs[wide], room[wide]


def worth(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The length of each gap, less for one that runs along an axis and so holds little hypervolume."""
    sides, length = np.abs(a - b), np.linalg.norm(a - b, axis=1)
    longest = sides.max(axis=1)
    return (1 - BOX) * length + BOX * np.sqrt(2 * longest * np.sqrt(np.maximum(length**2 - longest**2, 0)))


def discounts(a: np.ndarray, b: np.ndarray, aims: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A gap that is about as long as when a trial was aimed into it has not been filled."""
    if not len(aims):
        return np.ones(len(a))
    length = np.linalg.norm(a - b, axis=1)
    distance, nearest = KDTree(aims).query((a + b) / 2, k=list(range(1, min(len(aims), 6) + 1)))
    failed = (distance < 0.4 * length[:, None]) & (lengths[nearest] < 1.3 * length[:, None])
    return DISCOUNT ** failed.sum(axis=1)


def allot(worths: np.ndarray, trials: int) -> tuple[np.ndarray, float]:
    """Into how many parts each gap is cut if `trials` points make the largest part small; and that part."""
    parts = np.ones(len(worths), dtype=int)
    heap = [(-value, i) for i, value in enumerate(worths.tolist())]
    heapq.heapify(heap)
    for _ in range(trials):
        i = heap[0][1]
        parts[i] += 1
        heapq.heapreplace(heap, (-worths[i] / parts[i], i))
    return parts, -heap[0][0]
