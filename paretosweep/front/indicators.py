"""Dominance and hypervolume. Points are rows, and every column is minimised."""

import moocore
import numpy as np

MARGIN = 0.1  # how far the default reference point lies beyond the front, as a fraction of its range
MOOCORE_COLUMNS = 31  # the most that it takes
MAX_EXACT_WORK = 2e6
MAX_POLAR_COLUMNS = 8  # beyond that, moocore's estimate of a hypervolume needs too many samples
SAMPLES = 20_000
MAX_COMPARISONS = 5e7


def non_dominated(points: np.ndarray) -> np.ndarray:
    """Which rows no other row dominates. Non-finite rows never count; of equal rows the first does."""
    mask = np.isfinite(points).all(axis=1)  # moocore misreads NaN, and can crash on it
    if mask.any():
        finite = points[mask]
        fits_moocore = 2 <= finite.shape[1] <= MOOCORE_COLUMNS
        mask[mask] = moocore.is_nondominated(finite) if fits_moocore else _non_dominated_by_sorting(finite)
    return mask


def _non_dominated_by_sorting(points: np.ndarray) -> np.ndarray:
    """In lexical order, a row can be dominated only by one that comes before it."""
    mask = np.zeros(len(points), dtype=bool)
    remaining = np.lexsort(points.T)
    while len(remaining):
        first = remaining[0]
        mask[first] = True
        remaining = remaining[(points[remaining] < points[first]).any(axis=1)]
    return mask


def spans(points: np.ndarray) -> np.ndarray:
    """Each column's range; where it has none, its size, or else 1."""
    size = np.abs(points).max(axis=0)
    span = np.ptp(points, axis=0)
    return np.where(span > 1e-12 * size, span, np.where(size > 0, size, 1.0))


def normalise(points: np.ndarray) -> np.ndarray:
    return (points - points.min(axis=0)) / spans(points)


def default_worst(front: np.ndarray) -> np.ndarray:
    """A hypervolume reference point a little beyond the front, so that its extreme points count too."""
    return front.max(axis=0) + MARGIN * spans(front)


def hypervolume(points: np.ndarray, worst: np.ndarray) -> float:
    """The volume that the points dominate, up to `worst`. Estimated where the exact one would take long."""
    inside = points[np.isfinite(points).all(axis=1) & (points < worst).all(axis=1)]
    inside = inside[non_dominated(inside)]
    n, m = inside.shape
    if n == 0 or m == 1:
        return float((worst - inside).sum())
    if n <= 12 and m > MOOCORE_COLUMNS:
        return _by_inclusion_exclusion(worst - inside)
    if m <= 4 or n <= 12 or float(n) ** (m / 2) <= MAX_EXACT_WORK:
        return float(moocore.hypervolume(inside, ref=worst))
    if m > MAX_POLAR_COLUMNS:
        return _by_sampling(worst - inside)
    span = worst - inside.min(axis=0)
    return float(moocore.hv_approx((inside - worst) / span + 1, ref=np.ones(m), nsamples=SAMPLES) * span.prod())


def _by_inclusion_exclusion(boxes: np.ndarray) -> float:
    """The exact volume of the union of boxes that begin at the origin. Each row holds a box's sides."""
    intersections = boxes[:0]
    signs = np.empty(0)
    for box in boxes:
        intersections = np.vstack([intersections, np.minimum(intersections, box), box])
        signs = np.concatenate([signs, -signs, [1]])
    return float(signs @ intersections.prod(axis=1))


def _by_sampling(boxes: np.ndarray) -> float:
    """The same volume by Karp and Luby's estimate: a point drawn from a box counts once over the boxes that hold it."""
    generator = np.random.default_rng(0)
    log_volumes = np.log(boxes).sum(axis=1)
    chances = np.exp(log_volumes - log_volumes.max())
    count = int(np.clip(MAX_COMPARISONS / boxes.size, SAMPLES / 20, SAMPLES))
    chosen = generator.choice(len(boxes), count, p=chances / chances.sum())
    samples = boxes[chosen] * generator.random((count, boxes.shape[1]))
    holders = sum((samples <= box).all(axis=1).astype(int) for box in boxes)
    return float(np.exp(log_volumes).sum() * np.mean(1 / holders))


def widest_hole(front: np.ndarray) -> float:
    """The longest step between neighbours on a front of two objectives."""
    ordered = front[np.argsort(front[:, 0])]
    return float(np.linalg.norm(np.diff(ordered, axis=0), axis=1).max(initial=0))
