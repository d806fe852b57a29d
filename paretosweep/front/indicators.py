"""Dominance and hypervolume. Points are rows, and every column is minimised."""

import moocore
import numpy as np

MARGIN = 0.1  # how far the default `worst` corner lies beyond the front, as a share of its range


def non_dominated(points: np.ndarray) -> np.ndarray:
    """Which rows no other row dominates. Non-finite rows never count; of equal rows the first does."""
    mask = np.isfinite(points).all(axis=1)  # moocore misreads NaN, and can crash on it
    if mask.any():
        finite = points[mask]
        padded = finite if finite.shape[1] > 1 else np.hstack([finite, finite])
        mask[mask] = moocore.is_nondominated(padded)
    return mask


def spans(points: np.ndarray) -> np.ndarray:
    """Each column's range; where it has none, its size, or else 1."""
    size = np.abs(points).max(axis=0)
    span = np.ptp(points, axis=0)
    return np.where(span > 1e-12 * size, span, np.where(size > 0, size, 1.0))


def normalise(points: np.ndarray) -> np.ndarray:
    return (points - points.min(axis=0)) / spans(points)


def worst_corner(front: np.ndarray) -> np.ndarray:
    """A corner a little beyond the worst value of each column, so that the front's ends count too."""
    return front.max(axis=0) + MARGIN * spans(front)


def hypervolume(points: np.ndarray, worst: np.ndarray) -> float:
    """The volume that the points dominate, up to `worst`. Estimated where the exact one would take long."""
    inside = points[np.isfinite(points).all(axis=1) & (points < worst).all(axis=1)]
    inside = inside[non_dominated(inside)]
    n, m = inside.shape
    if n == 0 or m == 1:
        return float((worst - inside).sum())
    if m <= 4 or n <= 12 or float(n) ** (m / 2) <= 2e6:
        return float(moocore.hypervolume(inside, ref=worst))
    span = worst - inside.min(axis=0)
    return float(moocore.hv_approx((inside - worst) / span + 1, ref=np.ones(m), nsamples=20_000) * span.prod())


def widest_gap(front: np.ndarray) -> float:
    """The longest step between neighbours on a front of two objectives."""
    ordered = front[np.argsort(front[:, 0])]
    return float(np.linalg.norm(np.diff(ordered, axis=0), axis=1).max(initial=0))
